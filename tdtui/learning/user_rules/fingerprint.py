"""Serializing all the state that is reachable from a value, to detect that a rule modifies it."""

import gc
import io
import pickle
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import _lru_cache_wrapper
from numbers import Number
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np

from tdtui.learning.user_rules.ast_transform import walk_code_objects
from tdtui.learning.user_rules.importer import MODULE_PREFIX
from tdtui.learning.user_rules.sources import LIBRARY_DIRECTORIES

_PROTOCOL = 4


class Fingerprint(pickle.Pickler):
    """A pickle that includes the contents of the user's functions, classes and modules.

    `data` is only compared, and never unpickled.
    """

    def __init__(self, value: object) -> None:
        buffer = io.BytesIO()
        super().__init__(buffer, _PROTOCOL)
        self.functions: list[FunctionType] = []  # the user's, that `value` refers to
        self.has_definitions = False  # a class, module or cache, which clones would share
        self.has_iterator = False  # one whose position cannot be read
        self.is_incomplete = False  # some of the state cannot be read
        try:
            self.dump(value)
        except Exception:  # a user's __reduce__ or __repr__ can raise anything
            self.is_incomplete = True
        self.data = buffer.getvalue()
        self.clear_memo()

    def reducer_override(self, value: Any) -> Any:
        """Pickle any `value` as a placeholder dict whose state is the contents of `value`."""
        if value is dict:
            return NotImplemented
        if isinstance(value, FunctionType | ModuleType | type | _lru_cache_wrapper):
            return dict, (), self._read_definition(value)
        if isinstance(value, property | staticmethod | classmethod):
            return dict, (), gc.get_referents(value)
        if "py_func" in getattr(value, "__dict__", ()):  # numba's decorator
            return dict, (), [value.py_func]
        with suppress(TypeError, pickle.PicklingError):
            reduced: str | tuple[Any, ...] = value.__reduce_ex__(_PROTOCOL)
            if isinstance(reduced, str):
                return dict, (), reduced
            _, arguments, state, items, pairs, *_ = [*reduced, None, None, None]
            return dict, (), [type(value), arguments, state, list(items or ()), list(pairs or ())]
        self.is_incomplete = True
        self.has_iterator |= hasattr(value, "__next__") and not isinstance(value, io.IOBase)
        return dict, (), [repr(value), getattr(value, "__dict__", None)]

    def _read_definition(self, value: Any) -> object:
        """Return the state reachable from `value`: a function, module, class or `lru_cache`."""
        if isinstance(value, _lru_cache_wrapper):
            self.has_definitions |= is_user_function(value.__wrapped__)
            return [value.__wrapped__, *_list_mutable_results(value)]
        if is_user_function(value):
            self.functions.append(value)
            names = sorted(
                {name for code in walk_code_objects(value.__code__) for name in code.co_names}
            )
            defaults = value.__defaults__, value.__kwdefaults__
            return [
                read_globals(value.__globals__, names),
                get_closure_variables(value),
                defaults,
                vars(value),
            ]
        if is_user_module(value):
            self.has_definitions = True
            return read_globals(vars(value), [name for name in vars(value) if name[:2] != "__"])
        if isinstance(value, type) and _is_user_class(value):
            self.has_definitions = True
            members = {
                name: member
                for name, member in vars(value).items()
                if is_user_function(member) or not name.startswith(("__", "_abc_"))
            }
            return [members, value.__bases__]
        # A library's decorator may wrap a function of the user's.
        wrapped = vars(value).get("__wrapped__")
        self.has_definitions |= is_user_function(wrapped)
        return [id(value), wrapped]


def is_user_function(value: object) -> bool:
    """Return whether `value` is a function of the user's, not a library's."""
    if not isinstance(value, FunctionType):
        return False
    return not value.__code__.co_filename.startswith((*LIBRARY_DIRECTORIES, "<frozen"))


def is_user_module(value: object) -> bool:
    """Return whether `value` is a module of the user's, not a library's."""
    if not isinstance(value, ModuleType) or value.__name__.partition(".")[0] in ("tdtui", "numpy"):
        return False
    filename = vars(value).get("__file__") or ""
    is_user_file = filename.endswith(".py") and not filename.startswith(LIBRARY_DIRECTORIES)
    return is_user_file or value.__name__ == "__main__"


def _is_user_class(value: type) -> bool:
    name = str(value.__module__)
    return name.startswith(MODULE_PREFIX) or is_user_module(sys.modules.get(name))


def is_constant(value: object) -> bool:
    """Return whether `value` is an immutable number, string or tuple of them."""
    if type(value) is tuple:
        return all(map(is_constant, value))
    return value is None or isinstance(value, Number | str | np.generic)


def get_closure_variables(function: FunctionType) -> dict[str, Any]:
    """Return the free variables of `function` that are bound, by name."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def read_globals(namespace: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return those of `names` that are in `namespace`, with lazy imports resolved.

    An import that fails is omitted. It raises again on the line that uses it.
    """
    values = {}
    for name in names:
        if isinstance(namespace.get(name), LazyImportType):
            with suppress(Exception):
                values[name] = eval(name, namespace)
        elif name in namespace:
            values[name] = namespace[name]
    return values


def _list_mutable_results(cache: object) -> list[object]:
    """Return the results in `cache` that a caller could modify. Constant results are no state."""
    values: list[object] = []
    for referent in gc.get_referents(cache):
        if referent is not vars(cache):
            values += referent.values() if type(referent) is dict else [referent]
    internal_types = "object", "_lru_list_elem"
    return [
        value
        for value in values
        if not (is_constant(value) or type(value).__name__ in internal_types)
    ]
