"""Compiling a user's rule. The result raises wherever Python might raise or differ."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
lazy import numba
lazy from llvmlite import ir
lazy from numba import types
lazy from numba.core import cgutils
lazy from numba.extending import intrinsic, overload, register_jitable

from tdtui.algorithms import Algorithm
from tdtui.learning.user_rules import adapter
from tdtui.learning.user_rules.adapter import PROBABILITY_SUM_TOLERANCE
from tdtui.learning.user_rules.translation import guards
from tdtui.learning.user_rules.translation.expressions import LOCAL_PREFIX
from tdtui.learning.user_rules.user_rule import UserRule, get_user_rule
lazy from tdtui.learning.jit.inlining import add_pipeline

# Unlike the rest of the loop, it may allocate arrays.
_OPTIONS = {"_nrt": True, "forceinline": True, "boundscheck": True, "error_model": "python"}
_MAX_CACHE_FILES = 200  # every save of a rule file adds a few
_adapter_cache: dict[str, adapter.RuleAdapters] = {}


class RuleCompilationError(Exception):
    """A rule cannot be compiled. The message is the reason."""


def get_compiled_adapters(
    rule: UserRule, is_ragged: bool, register: Callable[[Any], None]
) -> adapter.RuleAdapters:
    """Return the cached adapters of `rule`. `register` makes a function callable from numba."""
    name = rule.compiled_name + "_ragged" * is_ragged
    if name not in _adapter_cache:
        _adapter_cache[name] = _build_compiled_adapters(rule, name, is_ragged, register)
    return _adapter_cache[name]


def _build_compiled_adapters(
    rule: UserRule, name: str, is_ragged: bool, register: Callable[[Any], None]
) -> adapter.RuleAdapters:
    """Build the loop's adapters around the translated, numba-compiled functions of `rule`."""
    # numba's cache tells functions apart by module and name, so each version has its own module.
    module = sys.modules[f"tdtui_{name}"] = ModuleType(f"tdtui_{name}")

    def move_to_module(function: Any) -> Any:
        """Add `function` to `module` under a unique name, and return it."""
        function.__module__ = module.__name__
        function.__qualname__ = f"{function.__name__}_{name}_{len(vars(module))}"
        setattr(module, function.__qualname__, function)
        return function

    def compile_in_module(function: Any) -> Any:
        return _make_dispatcher(move_to_module(function))

    _register_guards()
    translation = rule.ragged_translation if is_ragged else rule.translation
    functions = translation.build_functions(compile_in_module)
    prefix = f"{adapter.ACTIONS_EXPRESSION}, " if is_ragged else ""
    calls = [f"user_function({prefix}{text})" for text in rule.format_argument_lists(is_ragged)]
    calls = [re.sub(r"ragged\((.*?), table\(.*?\)\)", r"\1", call) for call in calls]
    calls = [re.sub(r"\b(?=\w+=)", LOCAL_PREFIX, call) for call in calls]
    namespace = vars(guards) | dict.fromkeys(("table", "read_only"), _make_dispatcher(_to_array))
    update = f"def call({adapter.UPDATE_ARGUMENTS}): {calls[0]}"
    call_update, call_policy = (
        compile_in_module(
            adapter.define_function(update, namespace | {"user_function": functions[0]})
        ),
        None,
    )
    if len(functions) > 1:
        store = _store_ragged_probabilities if is_ragged else _store_probabilities
        destination = f"{prefix}S, " if is_ragged else ""
        policy = f"def call(agent, S): store({destination}table(agent.workspace.pi), {calls[1]})"
        call_policy = compile_in_module(
            adapter.define_function(
                policy,
                namespace | {"user_function": functions[1], "store": _make_dispatcher(store)},
            )
        )
    adapters = adapter.build_adapters(rule.signatures[0], call_update, call_policy)
    for function in adapters:
        if function.__module__ == adapter.__name__:
            register(move_to_module(function))
    return adapters


@cache
def _make_dispatcher(function: Any) -> Any:
    """Wrap `function` in a numba dispatcher that only compiled code can call."""
    options = add_pipeline(_OPTIONS)
    return numba.njit(no_cpython_wrapper=True, **options)(function)


def _to_array(view: Any) -> Any:
    """Return an ArrayView as an ordinary array, which checks its indices."""
    return numba.carray(view.data, view.shape)


def _store_probabilities(pi: Any, probabilities: Any) -> None:
    """Copy `probabilities` to `pi`. Raise ValueError unless they are a distribution."""
    if len(probabilities) != len(pi):
        raise ValueError
    total = 0.0
    for a in range(len(pi)):
        pi[a] = probabilities[a]
        total += pi[a]
        if not pi[a] >= 0:
            raise ValueError
    if not abs(total - 1) <= 0.999 * PROBABILITY_SUM_TOLERANCE:  # Python's sum rounds differently
        raise ValueError


def _store_ragged_probabilities(actions: Any, S: int, pi: Any, probabilities: Any) -> None:
    """Copy `probabilities`, one for each action of state `S`, to their columns of `pi`."""
    columns = guards.get_columns(actions, S)
    _store_probabilities(np.empty(len(columns)), probabilities)  # to validate them
    pi.fill(0.0)
    for index in range(len(columns)):
        pi[columns[index]] = probabilities[index]


@cache
def _register_guards() -> None:
    """Make the functions in guards.py callable from compiled code."""

    def generate_pow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit LLVM code that calls the C library's pow."""
        function_type = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        function = cgutils.get_or_insert_function(builder.module, function_type, "pow")
        # Otherwise LLVM turns pow(x, 2) into x * x, which can differ in the last bit.
        function.attributes.add("nobuiltin")
        return builder.call(function, arguments)

    def type_pow(context: Any, base: Any, exponent: Any) -> Any:
        """Return the signature and the code generator, as numba's `intrinsic` requires."""
        return types.float64(types.float64, types.float64), generate_pow

    pow_intrinsic: Any = intrinsic(type_pow)

    def select_pow(base: Any, exponent: Any) -> Any:
        """Return the implementation of `guards.call_pow`, as numba's `overload` requires."""
        return call_intrinsic

    def call_intrinsic(base: Any, exponent: Any) -> Any:
        return pow_intrinsic(base, exponent)

    options = add_pipeline(_OPTIONS)
    register_jitable(**options)(_store_probabilities)
    overload(guards.call_pow, jit_options=options)(select_pow)
    for function in vars(guards).values():
        if inspect.isfunction(function) and function is not guards.call_pow:
            register_jitable(**options)(function)


@contextmanager
def cache_compilation_errors(
    algorithm: Algorithm, is_ragged: bool, cache_directory: Path | None, kernel_name: str
) -> Iterator[None]:
    """Convert any failure to compile `algorithm` to RuleCompilationError.

    The reason is stored in `cache_directory` under `kernel_name`, so that other processes do not
    retry.
    """
    rule = get_user_rule(algorithm)
    assert rule
    if reason := rule.find_uncompilable_reason(is_ragged):
        raise RuleCompilationError(reason)
    failure_file = (
        cache_directory / f"refused.{kernel_name}-{version('numba')}.nbr"
        if cache_directory
        else None
    )
    if failure_file and failure_file.exists():
        raise RuleCompilationError(failure_file.read_text("utf-8", "replace"))
    try:
        yield
    except Exception as error:  # numba can raise anything for code that it does not support
        reason = "numba cannot compile it"
        if failure_file and not isinstance(error, OSError | MemoryError):
            with suppress(OSError):
                failure_file.write_text(reason, "utf-8")
        raise RuleCompilationError(reason) from None
    finally:
        if cache_directory:
            _prune_cache(cache_directory)


def _prune_cache(cache_directory: Path) -> None:
    """Delete the oldest compiled rules in `cache_directory` beyond `_MAX_CACHE_FILES`."""
    with suppress(OSError):
        files = sorted(cache_directory.glob("*.rule_*.nb?"), key=lambda file: file.stat().st_mtime)
        for file in files[:-_MAX_CACHE_FILES]:
            file.unlink()
