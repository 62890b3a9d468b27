"""Finding what a user's functions depend on: helpers, constants, mutable state and randomness."""

import dis
import random
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tdtui.learning.user_rules.ast_transform import OPERATION_PREFIX, walk_code_objects
from tdtui.learning.user_rules.fingerprint import (
    Fingerprint,
    get_closure_variables,
    is_constant,
    is_user_function,
    is_user_module,
    read_globals,
)
from tdtui.learning.user_rules.importer import RuleImporter

_RANDOM_MODULES = ("numpy.random", "random", "secrets", "uuid")
_CLOCK_MODULES = ("time", "datetime")
_PURE_MODULES = ("numpy", "math")
_REFLECTION_BUILTINS = ("globals", "eval", "exec")


class StaticAnalysis:
    """The dependencies of the functions `roots`, found by scanning their bytecode recursively."""

    def __init__(self, roots: Sequence[FunctionType]) -> None:
        self.root_functions = roots
        self.globals_by_function: dict[FunctionType, dict[str, Any]] = {}
        self.nondeterminism_reason = ""  # why the same step may not give the same result twice
        self.external_dependency = ""  # what it uses that cannot be serialized
        self.calls_print = False
        self.is_partial = False  # it calls code that is not analyzed, such as a library's
        self.state_name = ""  # a variable that it assigns to, or has been seen to modify
        self.is_incomplete = False  # it has state that `find_modified` cannot read
        self.has_definitions = False  # it uses a class, module or cache of the user's
        self._mutable: dict[int, tuple[str, object]] = {}  # names and values, by id
        for function in roots:
            self._visit_function(function)
        may_set_attributes = any(map(_may_set_attributes, self.globals_by_function))
        for function in list(self.globals_by_function):
            if may_set_attributes or vars(function):
                self._track(f"the attributes of {function.__name__}", vars(function))
        self._initial_fingerprints = [
            Fingerprint(value).data for _, value in self._mutable.values()
        ]

    @property
    def is_stateless(self) -> bool:
        """Whether it reaches nothing that a call could modify."""
        return not (self._mutable or self.nondeterminism_reason or self.is_incomplete)

    def find_modified(self) -> str:
        """Return the name of a variable modified since the analysis, or an empty string."""
        for (name, value), initial in zip(
            self._mutable.values(), self._initial_fingerprints, strict=True
        ):
            if Fingerprint(value).data != initial:
                return name
        return ""

    def detect_state_mutation(self) -> None:
        """Record whether calls of the functions have modified any state that they can read."""
        if not self.state_name and (name := self.find_modified()):
            self._record_state(name)

    def _record_state(self, name: str) -> None:
        """Record that the variable `name` holds state, which makes the rule nondeterministic."""
        self.state_name = name
        if not self.nondeterminism_reason:
            self.nondeterminism_reason = (
                f"it keeps state of its own, in {name}. Keep it in M or z instead"
            )

    def _record_external_dependency(self, name: str) -> None:
        """Record that the rule uses `name`, which cannot be serialized, if it is the first."""
        self.external_dependency = (
            self.external_dependency or f"it uses {name}, from outside the function"
        )

    def _visit_function(self, function: FunctionType) -> None:
        """Analyze the globals, closure, defaults and attributes of `function`, once."""
        if function in self.globals_by_function:
            return
        used_globals = self.globals_by_function[function] = {}
        closure = get_closure_variables(function)
        for code in walk_code_objects(function.__code__):
            self._scan_bytecode(code, function, used_globals)
        for name, value in (*used_globals.items(), *closure.items()):
            self._visit_value(name, value)
        for name in set(function.__code__.co_freevars) - set(closure):
            self._record_external_dependency(name)
        for name, value in _read_defaults(function).items():
            self._visit_value(f"the default of {name}", value)
            if callable(value) or isinstance(value, ModuleType):
                self._record_external_dependency(f"the default of {name}")
        for name, value in vars(function).items():
            self._visit_value(f"{function.__name__}.{name}", value)

    def _scan_bytecode(
        self, code: CodeType, function: FunctionType, used_globals: dict[str, Any]
    ) -> None:
        """Scan `code`, a part of `function`, and add the globals it loads to `used_globals`."""
        closure, previous_value = get_closure_variables(function), None
        instructions = [
            instruction
            for instruction in dis.get_instructions(code)
            if instruction.opname != "EXTENDED_ARG"
        ]
        imported: dict[str, Any] = {}  # local variables that an import statement has bound
        module = None  # of the latest import statement
        for index, instruction in enumerate(instructions):
            opname, name, value = instruction.opname, instruction.argval, None
            if opname == "LOAD_GLOBAL" and name == "print":
                self.calls_print = True
            if opname == "LOAD_GLOBAL" and not name.startswith(OPERATION_PREFIX):
                used_globals |= read_globals(function.__globals__, [name])
                value = used_globals.get(name)
                # A failed lazy import.
                if name not in used_globals and name in function.__globals__:
                    self._record_external_dependency(name)
                elif name not in used_globals and name in _REFLECTION_BUILTINS:
                    self._record_state(f"the variables that {name}() can reach")
            elif opname == "LOAD_DEREF":
                value = closure.get(name)
            elif opname.startswith("LOAD_FAST"):
                value = imported.get(name[-1] if isinstance(name, tuple) else name)
            elif opname == "STORE_FAST" and previous_value is not None:
                imported[name] = previous_value
            elif opname == "LOAD_ATTR" and isinstance(previous_value, ModuleType):
                value = self._read_attribute(previous_value, name)
            elif opname == "IMPORT_NAME":
                level, fromlist = (operand.argval for operand in instructions[index - 2 : index])
                value = module = self._read_import(function, name, fromlist, level)
            elif opname == "IMPORT_FROM" and module:
                value = self._read_attribute(module, name)
            elif opname in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
                opname == "STORE_DEREF" and name in function.__code__.co_freevars
            ):
                self._record_state(name)
            elif opname == "STORE_ATTR" and isinstance(
                previous_value, FunctionType | ModuleType | type
            ):
                self._record_state(f"{previous_value.__name__.rpartition('.')[2]}.{name}")
            previous_value = value

    def _read_attribute(self, module: ModuleType, name: str) -> Any:
        """Return the attribute `name` of `module`, and analyze it if the module is the user's."""
        if is_user_module(module):
            value = read_globals(vars(module), [name]).get(name)
            self._visit_value(f"{module.__name__.rpartition('.')[2]}.{name}", value)
        else:
            value = getattr(module, name, None)
            self._check_module_determinism(_get_module_name(value))
        return value

    def _read_import(self, function: FunctionType, name: str, fromlist: Any, level: int) -> Any:
        """Return the module that an import statement in `function` yields, or None if it fails."""
        self.is_partial = True
        self.external_dependency = (
            self.external_dependency or f"it imports {name} inside a function"
        )
        importer = function.__builtins__["__import__"]
        if not (isinstance(importer, RuleImporter) and importer.is_helper_import(name, level)):
            self._check_module_determinism(name)
        with suppress(Exception):  # it is raised again if the statement runs
            module = importer(name, function.__globals__, None, fromlist, level)
            self._visit_value(name, module)
            return module
        return None

    def _visit_value(self, name: str, value: Any) -> None:
        """Classify `value`, called `name`, as a constant, a helper, a library or mutable state."""
        if name == "print" or is_constant(value):
            return
        if is_user_function(value):
            self._visit_function(value)
            return
        module_name = _get_module_name(value)
        self._check_module_determinism(module_name)
        is_module = isinstance(value, ModuleType)
        is_code = callable(value) or is_module
        is_array_method = isinstance(getattr(value, "__self__", None), np.ndarray)
        if is_code and module_name.partition(".")[0] in _PURE_MODULES and not is_array_method:
            return
        self.is_partial = self.is_partial or is_code
        if type(value) is not np.ndarray:
            self._record_external_dependency(name)
        if is_user_module(value) or not (is_module or is_random_function(value)):
            self._track(name, value)

    def _track(self, name: str, value: Any) -> None:
        """Watch `value`, called `name`, for modification, and analyze the functions in it."""
        if id(value) in self._mutable:
            return
        self._mutable[id(value)] = name, value
        if type(value) is not np.ndarray:
            self._record_external_dependency(name)
        fingerprint = Fingerprint(value)
        self.is_incomplete |= fingerprint.is_incomplete
        self.has_definitions |= fingerprint.has_definitions
        if not isinstance(value, ModuleType):  # of a module, only the attributes in use count
            if fingerprint.has_iterator:
                self._record_state(name)
            for function in fingerprint.functions:
                self._visit_function(function)

    def _check_module_determinism(self, module_name: str) -> None:
        """Record nondeterminism if `module_name` provides random numbers or the time."""
        if _is_random_module(module_name):
            self.nondeterminism_reason = "it draws random numbers of its own. Ask for rng instead"
        elif module_name in _CLOCK_MODULES:
            self.nondeterminism_reason = "it reads the clock"


def is_random_function(value: object) -> bool:
    """Return whether `value` draws from a library's global generator, as `random.gauss` does."""
    if not (callable(value) and _is_random_module(_get_module_name(value))):
        return False
    name = getattr(value, "__name__", "")
    return any(getattr(module, name, None) is value for module in (random, np.random))


def _is_random_module(name: str) -> bool:
    return f"{name}.".startswith(tuple(f"{module_name}." for module_name in _RANDOM_MODULES))


def _may_set_attributes(function: FunctionType) -> bool:
    """Return whether the bytecode of `function` could assign an attribute of any object."""
    return any(
        {"setattr", "vars", "__dict__"} & set(code.co_names)
        or dis.opmap["STORE_ATTR"] in code.co_code[::2]
        for code in walk_code_objects(function.__code__)
    )


def _read_defaults(function: FunctionType) -> dict[str, Any]:
    """Return the default values of the parameters of `function`, by name."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def _get_module_name(value: Any) -> str:
    """Return the name of the module that defines `value`."""
    if isinstance(value, ModuleType):
        return value.__name__
    if (owner := getattr(value, "__self__", None)) is not None:
        return _get_module_name(owner)
    return str(getattr(value, "__module__", None) or type(value).__module__)
