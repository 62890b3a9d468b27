"""Building an `Algorithm` from a user's file or function. No other module runs a user's file.

Call it only for a file that the user has named, and never for one that another file names.
"""

import ast
import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from itertools import count
from pathlib import Path
from types import FunctionType
from typing import Any

from tdtui.algorithms import ALGORITHMS, VERSIONS, Algorithm, MemoryKind, RuleId, register_algorithm
from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path
from tdtui.formatting import sanitize_text
from tdtui.learning.jit import engine
from tdtui.learning.user_rules import watchdog
from tdtui.learning.user_rules.errors import RuleSource
from tdtui.learning.user_rules.user_rule import UserRule, get_user_rule
lazy from tdtui.learning.user_rules.cloning import clone_functions
lazy from tdtui.learning.user_rules.fingerprint import read_globals
lazy from tdtui.learning.user_rules.importer import (
    PREDEFINED_GLOBALS,
    RuleImporter,
    preserve_sys_path,
)
lazy from tdtui.learning.user_rules.signature import list_ast_nodes, validate_inplace_update
lazy from tdtui.learning.user_rules.sources import (
    FileStamps,
    RuleSources,
    compute_digest,
    read_file_stamp,
)
lazy from tdtui.learning.user_rules.static_analysis import StaticAnalysis

DEFAULT_FUNCTION_NAME = "update"
_FILE_SPEC_PATTERN = re.compile(r"(.+\.py)(?::(\w*))?", re.IGNORECASE | re.DOTALL)
_ARGUMENT_BY_SETTING_KEY = {"lambda": "lam", "epsilon": "epsilon"}
_OPTIONAL_ARRAYS: tuple[MemoryKind, ...] = ("z", "M", "prob")
_function_counter = count()
# By file and function, at the last attempt to load.
_loaded_stamps: dict[tuple[Path, str], FileStamps] = {}


def is_rule_file_spec(value: object) -> bool:
    """Return whether `value` has the form FILE.py or FILE.py:NAME."""
    return isinstance(value, str | os.PathLike) and bool(
        _FILE_SPEC_PATTERN.fullmatch(os.fspath(value))
    )


def load_rules_in_settings(
    values_by_key: Mapping[str, Sequence[object]],
) -> dict[str, Sequence[object]]:
    """Load each file or function in `values_by_key['algo']`, and replace it with its name."""
    return {
        key: [_resolve_algorithm_name(value) for value in values] if key == "algo" else values
        for key, values in values_by_key.items()
    }


def _resolve_algorithm_name(value: object) -> object:
    """Load `value` if it is a rule file or a function, and return its algorithm's name."""
    if is_rule_file_spec(value):
        return load_rule(str(value)).name
    if (
        isinstance(value, str)
        and value.strip().lower() not in VERSIONS
        and read_file_stamp(expand_user_path(f"{value}.py"))
    ):
        raise InputError(f"unknown algorithm {value!r}. Did you mean {value}.py?")
    if isinstance(value, Algorithm):
        return value.name
    return register_rule_functions(value).name if callable(value) else value


def load_rule(file_spec: str | os.PathLike[str]) -> Algorithm:
    """Load and register the rule at `file_spec`, which is FILE.py or FILE.py:NAME.

    Raise InputError, or its subclass UserRuleError.
    """
    match = _FILE_SPEC_PATTERN.fullmatch(os.fspath(file_spec))
    if not match:
        raise InputError(f"a rule's file ends in .py, which {os.fspath(file_spec)!r} does not.")
    return _load_file(expand_user_path(match[1]), match[2] or DEFAULT_FUNCTION_NAME)


def reload_rule(algorithm: Algorithm) -> Algorithm:
    """Load the file of `algorithm` again. If it is unchanged, the result is the same algorithm."""
    return _load_file(*_locate_rule(algorithm))


def get_loaded_stamps(algorithm: Algorithm) -> FileStamps:
    """Return the files that the last attempt to load `algorithm` depended on, even if it failed."""
    return _loaded_stamps[_locate_rule(algorithm)]


def _locate_rule(algorithm: Algorithm) -> tuple[Path, str]:
    """Return the file path and function name that `algorithm` was loaded from."""
    rule = get_user_rule(algorithm)
    assert rule and rule.path and algorithm.rule_id
    return rule.path, algorithm.rule_id.function_name or DEFAULT_FUNCTION_NAME


def _load_file(path: Path, function_name: str) -> Algorithm:
    """Execute the file at `path`, and register its function `function_name` as a rule."""
    stamps = _loaded_stamps[path.absolute(), function_name] = {}
    sources = RuleSources(path, stamps)
    path = path.absolute()
    with _report_errors(sources.rule_source):
        with preserve_sys_path():
            namespace = RuleImporter(sources).execute_rule()
            sources.scan_imports()
        source = sources.rule_source
        if function_name not in namespace:
            defined_names = [
                name for name, value in namespace.items() if _is_defined_in(value, source)
            ]
            candidates = [name for name in defined_names if name != "policy"]
            hint = "See tdtui new"
            if candidates:
                hint = f"To use {candidates[0]}, write {path.name}:{candidates[0]}"
            raise source.make_error(f"it has no function named {function_name}. {hint}.")
        functions = _select_functions(namespace, function_name)
        rule = UserRule(functions, source, path, partial(_execute_again, sources, function_name))
        suffix = "" if function_name == DEFAULT_FUNCTION_NAME else function_name
        rule_id = RuleId(_find_unique_suffix(path), suffix)
        return _register_rule(rule, functions[0], rule_id, sources.identity)


def _select_functions(namespace: dict[str, Any], function_name: str) -> list[FunctionType]:
    """Return the update, named `function_name`, and the policy if `namespace` has one."""
    policy = read_globals(namespace, ["policy"]).get("policy")
    update = read_globals(namespace, [function_name]).get(function_name, namespace[function_name])
    return [
        _unwrap_function(function)
        for function in ([update, policy] if callable(policy) else [update])
    ]


def _execute_again(sources: RuleSources, function_name: str) -> list[FunctionType]:
    """Execute `sources` silently, and return a new instance of the rule's functions."""
    with preserve_sys_path():
        return _select_functions(RuleImporter(sources).execute_rule(is_silent=True), function_name)


def register_rule_functions(
    update: Callable[..., Any], policy: Callable[..., Any] | None = None
) -> Algorithm:
    """Register copies of the functions `update` and `policy` as a rule, without calling them."""
    originals = [
        _unwrap_function(function) for function in (update, policy) if function is not None
    ]
    source = RuleSource("", "").find_source(originals[0])
    with _report_errors(source):
        functions = clone_functions(StaticAnalysis(originals), PREDEFINED_GLOBALS)
        rule = UserRule(functions, source)
        # A self-contained rule is identified by its code. Any other may differ between calls.
        identity = (
            rule.compiled_name if rule.serialized else f"{id(update)} {next(_function_counter)}"
        )
        rule_id = RuleId(rule.name.strip("<>"))
        return _register_rule(rule, functions[0], rule_id, identity + repr(rule.rule_parameters))


@contextmanager
def _report_errors(source: RuleSource) -> Iterator[None]:
    """Convert any exception from executing or inspecting the code in `source` to InputError."""
    try:
        with (
            watchdog.track_execution() as execution,
            warnings.catch_warnings(),
            redirect_stdout(sys.stderr),
        ):
            warnings.simplefilter("ignore", SyntaxWarning)
            execution.call_token = source
            yield
    except InputError, KeyboardInterrupt:
        raise
    except BaseException as error:
        raise source.wrap_exception(error) from None


def _is_defined_in(value: object, source: RuleSource) -> bool:
    return isinstance(value, FunctionType) and value.__code__.co_filename == source.filename


def _unwrap_function(value: Any) -> FunctionType:
    """Return the Python function behind `value`. Raise InputError if there is none."""
    function = getattr(value, "py_func", value)  # numba's decorator is not needed
    if not isinstance(function, FunctionType):
        raise InputError(
            f"a rule must be a Python function, not {sanitize_text(repr(value)[:80])}."
        )
    return function


def _find_unique_suffix(path: Path) -> str:
    """Return the shortest suffix of `path` that no other rule's file uses."""
    files = {
        algorithm.rule_id.source: rule.path
        for algorithm in ALGORITHMS.values()
        if algorithm.rule_id
        and (rule := get_user_rule(algorithm))
        and rule.path
        and rule.path.exists()
    }
    suffixes = ["/".join(path.parts[-depth:]) for depth in range(1, len(path.parts))]
    return sanitize_text(
        next(suffix for suffix in suffixes if suffix not in files or files[suffix].samefile(path))
    )


def _register_rule(
    rule: UserRule, update: FunctionType, rule_id: RuleId, identity: str
) -> Algorithm:
    """Validate `rule` and register its algorithm, whose version is the digest of `identity`."""
    update = _unwrap_function(update)
    _validate_rule(rule, update)
    argument_names = rule.signatures[0].argument_names
    description = sanitize_text(
        (inspect.getdoc(update) or "Your own rule").partition("\n")[0].rstrip(".")
    )
    algorithm = Algorithm(
        name=f"{rule_id}@{compute_digest(identity)}",
        title=str(rule_id),
        description=description,
        next_value_formula="",
        is_on_policy=_is_on_policy(rule, update),
        needs_next_action="A2" in argument_names,
        value_kind="V" if "V" in argument_names else "Q",
        setting_keys=tuple(
            key for key, name in _ARGUMENT_BY_SETTING_KEY.items() if name in rule.argument_names
        ),
        memory_kinds=(
            "workspace",
            *(name for name in _OPTIONAL_ARRAYS if name in rule.argument_names),
        ),
        pseudocode_overrides=(
            ("update", f"{rule.name}(…), in {rule_id}" if rule.path else f"{rule_id}(…)"),
        ),
        rule=rule,
        rule_id=rule_id,
        rule_parameters=rule.rule_parameters,
        has_policy=len(rule.signatures) > 1,
    )
    existing = get_user_rule(VERSIONS.get(algorithm.name, algorithm))
    if existing and existing is not rule and _is_equivalent(existing, rule):
        algorithm = VERSIONS[algorithm.name]  # it may be compiled already
    elif names := sorted(
        {name for signature in rule.signatures for name in signature.ignored_defaults}
    ):
        message = f"takes {' and '.join(names)} from the settings, not from its own default."
        engine.warn_once(algorithm, "default", message)
    register_algorithm(algorithm)
    return algorithm


def _is_equivalent(existing: UserRule, candidate: UserRule) -> bool:
    """Return whether the loaded rule `existing` can be reused in place of `candidate`."""
    is_reusable = existing.serialized is not None and not existing.nondeterminism_reason
    return is_reusable and (existing.compiled_name, existing.path) == (
        candidate.compiled_name,
        candidate.path,
    )


def _validate_rule(rule: UserRule, update: FunctionType) -> None:
    """Raise UserRuleError unless `rule` takes exactly one of Q and V, and updates it in place."""
    argument_names, message = rule.signatures[0].argument_names, ""
    if "Q" in argument_names and "V" in argument_names:
        message = "a rule learns Q or V, not both. For a second table, ask for M."
    elif "Q" not in argument_names and "V" not in argument_names:
        message = f"{rule.name} asks for neither Q nor V, so it can change nothing."
    elif "V" in argument_names and len(rule.signatures) > 1:
        message = (
            "a rule that learns V evaluates --policy, so its file can have no policy function."
        )
    if message:
        raise rule.source.make_error(message, rule.first_line)
    validate_inplace_update(update, rule.source)


def _is_on_policy(rule: UserRule, update: FunctionType) -> bool:
    """Infer from its source whether `update` is on-policy. This selects its reference solution."""
    argument_names = rule.signatures[0].argument_names
    if {"V", "pi", "epsilon"} & set(argument_names):
        return True
    calls = (node for node in list_ast_nodes(update, rule.source) if isinstance(node, ast.Call))
    takes_maximum = any("max" in (text := ast.unparse(call)) and "S2" in text for call in calls)
    return "A2" in argument_names and not takes_maximum
