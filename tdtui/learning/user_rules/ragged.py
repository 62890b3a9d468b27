"""A rule's view of an MDP whose states have different actions.

A row holds only its state's own actions, numbered from 0, so `Q[S2].mean()` and `len(Q[S])` are
right with no mask. An operation that needs rows of one length raises RaggedTableError.
translation/ragged.py compiles the same view.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from tdtui.worlds.transitions import BoolArray, IntArray

CAUSE = "this world's states have different actions"
_LITERAL_TYPES = ast.List, ast.Tuple, ast.Dict
_REDUCTIONS = ("max", "min", "sum", "mean", "any", "all")
# An action used in another state's row, or compared with another state's action or with a number.
_FOREIGN_ACTION_PATTERN = re.compile(
    r"\w+\[(S2(, |\]\[)A|S(, |\]\[)A2)\]|A [=!]= A2|A2 [=!]= A|A2? ([=!]= |(not )?in [(\[{])\d.*"
)


class RaggedTableError(Exception):
    def __init__(self, operation: str) -> None:
        super().__init__(
            f"{operation} is undefined, because {CAUSE}. "
            "Use one state's row, as in Q[S] or len(Q[S])."
        )


class RaggedRow(NDArrayOperatorsMixin):
    """A live view of the entries `columns` of `array`, which acts as a 1-D array."""

    def __init__(self, array: NDArray[Any], columns: IntArray) -> None:
        self._array, self._columns = array, columns

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        values = np.asarray(self._array[self._columns], dtype)
        values.flags.writeable = bool(copy)  # a write to it would not reach the table
        return values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        target = (
            options.pop("out")[0] if isinstance(options.get("out", [0])[0], RaggedRow) else None
        )
        if target is not None:
            options["out"] = np.array(target)
        result = getattr(ufunc, method)(*map(to_array, inputs), **options)
        if target is None:
            return result
        target[:] = result
        return target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__array__(), name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return RaggedRow(self._array, self._columns[index])
        return self._array[self._columns[index]]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[self._columns[index]] = to_array(value)

    def __len__(self) -> int:
        return len(self._columns)

    def __iter__(self) -> Iterator[Any]:
        return (self._array[column] for column in self._columns)

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __repr__(self) -> str:
        return str(self.__array__())

    def fill(self, value: Any) -> None:
        self[:] = value


class RaggedTable(NDArrayOperatorsMixin):
    """A live view of `array` [state, action], whose rows are given by `Workspace.actions`."""

    def __init__(self, array: NDArray[Any], actions: IntArray) -> None:
        self._array, self._actions = array, actions

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        raise RaggedTableError("a whole table as a 2-D array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        target = options.pop("out", [None])[0]
        if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
            raise RaggedTableError(f"this call of np.{ufunc.__name__}")
        result = RaggedTable(ufunc(*map(self._get_operand, inputs)), self._actions)
        if target is None:
            return result
        target[:] = result
        return target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _REDUCTIONS:
            raise RaggedTableError(f"a whole table's {name}")

        def reduce_entries(*arguments: Any, **options: Any) -> Any:
            if any(value is not None for value in (*arguments, *options.values())):
                raise RaggedTableError(f"{name} along an axis")
            return getattr(self._array[self._build_mask()], name)()

        return reduce_entries

    def __getitem__(self, index: Any) -> Any:
        if _is_full_slice(index):
            return self
        row, row_index = self._split_index(index)
        return row if row_index is None else row[row_index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if _is_full_slice(index) or isinstance(index, RaggedTable):
            mask = self._build_mask() & (index._array if isinstance(index, RaggedTable) else True)
            np.copyto(self._array, self._get_operand(value), where=mask)
        else:
            row, row_index = self._split_index(index)
            row[slice(None) if row_index is None else row_index] = value

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def copy(self) -> RaggedTable:
        return RaggedTable(self._array.copy(), self._actions)

    def fill(self, value: Any) -> None:
        self[:] = value

    def _split_index(self, index: Any) -> tuple[RaggedRow, Any]:
        """Return the row that `index` selects, and the index within it, if there is one."""
        S, row_index = index if isinstance(index, tuple) and len(index) == 2 else (index, None)
        if not isinstance(S, Integral):
            raise RaggedTableError("an index with several states")
        row, actions = self._array[int(S)], self._actions[int(S) % len(self._array)]
        return RaggedRow(row, actions[1 : 1 + actions[0]]), row_index

    def _build_mask(self) -> BoolArray:
        """Return the mask of the entries that are in a row."""
        actions, mask = self._actions[: len(self._array)], np.empty(self._array.shape, bool)
        is_listed = np.arange(mask.shape[1]) < actions[:, :1]
        np.put_along_axis(mask, actions[:, 1:], is_listed, axis=1)
        return mask

    @staticmethod
    def _get_operand(value: Any) -> Any:
        """Return the array of `value` if it is a RaggedTable, or `value` if it is a scalar."""
        if isinstance(value, RaggedTable):
            return value._array
        if np.ndim(value):
            raise RaggedTableError("combining a whole table with an array")
        return value


def _is_full_slice(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in parts)


def to_array(value: Any) -> Any:
    """Return the entries of `value` if it is a RaggedRow, or else `value`."""
    return value.__array__() if type(value) is RaggedRow else value


def find_foreign_action(nodes: Sequence[ast.AST]) -> ast.expr | None:
    """Return the first of `nodes` that assumes that an action has one number in every state."""
    local_names = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
        ast.unparse(target)
        for node in nodes
        if isinstance(node, ast.Assign) and not isinstance(node.value, _LITERAL_TYPES)
        for target in node.targets
    }

    def is_foreign(node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left=ast.Name("A" | "A2")) | ast.BinOp(right=ast.Name("A" | "A2")):
                return True
            case ast.Subscript(value, ast.Name("A" | "A2") | ast.Tuple([_, ast.Name("A" | "A2")])):
                while isinstance(value, ast.Subscript):
                    value = value.value
                is_global = isinstance(value, ast.Name) and value.id not in local_names
                if is_global or isinstance(value, _LITERAL_TYPES):  # such as COST[A]
                    return True
        is_candidate = isinstance(node, ast.Subscript | ast.Compare)
        return is_candidate and bool(_FOREIGN_ACTION_PATTERN.fullmatch(ast.unparse(node)))

    return next((node for node in nodes if isinstance(node, ast.expr) and is_foreign(node)), None)
