"""A self-contained copy of a user's functions, to execute or to send to another process."""

import builtins
import marshal
from collections.abc import Mapping
from importlib import import_module
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tdtui.learning.user_rules.ast_transform import rewrite_code
from tdtui.learning.user_rules.errors import RuleSource
from tdtui.learning.user_rules.fingerprint import get_closure_variables, is_user_function
from tdtui.learning.user_rules.static_analysis import StaticAnalysis


class _ModuleReference(NamedTuple):
    name: str


class _FunctionReference(NamedTuple):
    position: int


class _SerializedFunction(NamedTuple):
    code: bytes
    names: dict[str, Any]
    closure: tuple[Any, ...]
    defaults: tuple[Any, ...] | None
    keyword_defaults: dict[str, Any] | None


class SerializedRule:
    """The functions of a `StaticAnalysis` in picklable form, with their arithmetic rewritten."""

    def __init__(self, analysis: StaticAnalysis, source: RuleSource) -> None:
        indices = {function: index for index, function in enumerate(analysis.globals_by_function)}

        def pack(value: Any) -> Any:
            """Replace `value` with a picklable reference if it is a module or a user's function."""
            if isinstance(value, ModuleType):
                return _ModuleReference(value.__name__)
            return _FunctionReference(indices[value]) if is_user_function(value) else value

        self.root_indices = [indices[function] for function in analysis.root_functions]
        self._functions: list[_SerializedFunction] = []
        for function, used_globals in analysis.globals_by_function.items():
            code, closure = function.__code__, get_closure_variables(function)
            text = source.find_source(function).text
            code = rewrite_code(code, text, used_globals | closure) or code
            packed = _SerializedFunction(
                marshal.dumps(code),
                {name: pack(value) for name, value in used_globals.items() if name != "print"},
                tuple(map(pack, closure.values())),
                function.__defaults__,
                function.__kwdefaults__,
            )
            self._functions.append(packed)

    def build_functions(self, extra_globals: Mapping[str, Any]) -> list[Any]:
        """Deserialize the root functions. `extra_globals` are added to them and their helpers."""
        functions = []
        for packed in self._functions:
            code = marshal.loads(packed.code)
            cells = tuple(CellType() for _ in packed.closure)
            function = FunctionType(
                code, {"__builtins__": builtins, **extra_globals}, None, packed.defaults, cells
            )
            function.__kwdefaults__ = packed.keyword_defaults
            functions.append(function)

        def unpack(value: Any) -> Any:
            if isinstance(value, _ModuleReference):
                return import_module(value.name)
            return functions[value.position] if isinstance(value, _FunctionReference) else value

        for function, packed in zip(functions, self._functions, strict=True):
            function.__globals__.update(
                {name: unpack(value) for name, value in packed.names.items()}
            )
            for cell, value in zip(function.__closure__ or (), packed.closure, strict=True):
                cell.cell_contents = unpack(value)
        return [functions[index] for index in self.root_indices]
