"""Copying functions that have no file to execute again, such as closures and a notebook's."""

import io
import pickle
from collections.abc import Mapping
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tdtui.learning.user_rules.static_analysis import StaticAnalysis, is_random_function

_PICKLE_PROTOCOL = 4
_PICKLED_TYPES = (type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset)


def clone_functions(
    analysis: StaticAnalysis, predefined: Mapping[str, Any] = {}
) -> list[FunctionType]:
    """Copy the roots of `analysis` with their globals, closures, defaults and attributes.

    `predefined` supplies globals that are missing. Classes, modules and values that cannot be
    pickled are shared with the originals.
    """
    clones: dict[FunctionType, FunctionType] = {}
    namespaces: dict[int, dict[str, Any]] = {}
    cells: dict[int, CellType] = {}
    cell_values: dict[int, Any] = {}
    for function in analysis.globals_by_function:
        original = function.__globals__
        namespace = namespaces.setdefault(id(original), {**predefined, **original})
        closure = [cells.setdefault(id(cell), CellType()) for cell in function.__closure__ or ()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # the variable is unbound
                cell_values[id(cell)] = cell.cell_contents
        clone = FunctionType(function.__code__, namespace, function.__name__, None, tuple(closure))
        clones[function], clone.__doc__ = clone, function.__doc__
        if function.__annotate__:
            clone.__annotate__ = function.__annotate__
        else:
            clone.__annotations__ = function.__annotations__

    states = [
        (function, used_globals, vars(function), function.__defaults__, function.__kwdefaults__)
        for function, used_globals in analysis.globals_by_function.items()
    ]
    states, cell_values = _copy_value((states, cell_values), clones)
    for clone, used_globals, attributes, defaults, keyword_defaults in states:
        clone.__globals__.update(used_globals)
        clone.__dict__ = attributes
        clone.__defaults__, clone.__kwdefaults__ = defaults, keyword_defaults
    for key, value in cell_values.items():
        cells[key].cell_contents = value
    return [clones[function] for function in analysis.root_functions]


def _copy_value(value: Any, clones: Mapping[FunctionType, FunctionType]) -> Any:
    """Deep-copy `value`, replacing each function in `clones`, which `deepcopy` cannot do."""
    shared: list[object] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            if _is_copyable(item):
                return None
            shared.append(clones.get(item, item) if isinstance(item, FunctionType) else item)
            return len(shared) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    buffer = io.BytesIO()
    Pickler(buffer, _PICKLE_PROTOCOL).dump(value)
    buffer.seek(0)
    return Unpickler(buffer).load()


def _is_copyable(value: Any) -> bool:
    """Return whether to copy `value` by pickling. Otherwise the clone shares it."""
    if type(value) in _PICKLED_TYPES or type(value) is np.ndarray:
        return True
    if isinstance(value, FunctionType | ModuleType | type) or is_random_function(value):
        return False
    if isinstance(getattr(value, "__self__", None), ModuleType | type):  # such as math.exp
        return False
    try:
        return not isinstance(value.__reduce_ex__(_PICKLE_PROTOCOL), str)  # a string names a global
    except Exception:  # a user's __reduce__ can raise anything
        return False
