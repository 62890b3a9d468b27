"""The functions that translated code calls. Each equals Python's operation or raises.

The exception's type does not matter, because the interpreter repeats the step.
"""

import math
from typing import Any

import numpy as np

INTEGER_LIMIT = 2**53  # below this magnitude int64, float64 and Python's int agree exactly
MAX_ITERATIONS = 1_000_000  # of one loop, because compiled code cannot be interrupted


def check_integer(value: Any) -> Any:
    """Return `value` if its magnitude is below INTEGER_LIMIT, which excludes NaN."""
    if not -INTEGER_LIMIT < value < INTEGER_LIMIT:
        raise OverflowError
    return value


def check_number(value: Any) -> Any:
    """Return `value` if integer arithmetic, which has no -0.0, would give the same result."""
    if value == 0 and math.copysign(1.0, value) < 0:
        raise ValueError
    return check_integer(value)


def check_finite(value: Any) -> Any:
    """Return `value` unless it is NaN or infinite, where `math` and `**` may raise."""
    if not math.isfinite(value):
        raise ValueError
    return value


def check_nonnegative(value: Any) -> Any:
    """Return `value` unless it is negative, -0.0 or NaN."""
    if not value >= 0 or math.copysign(1.0, value) < 0:
        raise ValueError
    return value


def check_shape(target: Any, value: Any) -> Any:
    """Return the array `value` if its shape is the trailing part of `target.shape`."""
    for axis in range(value.ndim):
        if value.shape[axis] != target.shape[target.ndim - value.ndim + axis]:
            raise ValueError
    return value


def force_evaluation(array: Any) -> Any:
    """Return `array`. The call stops numba from fusing its expression with a later one."""
    return array


def make_range(start: int, stop: int, step: int) -> range:
    """Return the range, if it has at most MAX_ITERATIONS elements."""
    if (stop - start) // step > MAX_ITERATIONS:
        raise OverflowError
    return range(start, stop, step)


def multiply_integers(left: Any, right: Any) -> Any:
    """Return `left * right` without int64 overflow."""
    return int(check_integer(1.0 * left * right))


def call_pow(base: float, exponent: float) -> float:
    """Call the C library's pow. compilation.py stops LLVM from substituting other operations."""
    return math.pow(base, exponent)


def select_maximum(first: Any, second: Any) -> Any:
    """Return the built-in `max(first, second)`, whose result with NaN depends on the order."""
    return second if second > first else first


def select_minimum(first: Any, second: Any) -> Any:
    """Return the built-in `min(first, second)`."""
    return second if second < first else first


def find_maximum(row: Any) -> Any:
    """Return the built-in `max(row)`."""
    result = row[0]
    for index in range(1, len(row)):
        result = select_maximum(result, row[index])
    return result


def find_minimum(row: Any) -> Any:
    """Return the built-in `min(row)`."""
    result = row[0]
    for index in range(1, len(row)):
        result = select_minimum(result, row[index])
    return result


def sum_floats(array: Any) -> Any:
    """Add the elements of the non-empty `array` in the order of `arithmetic.sum`."""
    if array.size == 0:
        raise ValueError
    total = -0.0
    for value in array.flat:
        total += value
    return total


def average_floats(array: Any) -> Any:
    """Return `arithmetic.mean(array)`."""
    return sum_floats(array) / array.size


def multiply_rows(left: Any, right: Any) -> Any:
    """Return the dot product of `left` and `right` in the order of `arithmetic.matmul`."""
    if len(left) != len(right) or len(left) == 0:
        raise ValueError
    total = -0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


def convert_list(items: Any) -> Any:
    """Return `items` as an array, unless it is empty, where NumPy's dtype would differ."""
    if len(items) == 0:
        raise ValueError
    return np.array(items)


def find_mask_indices(row: Any, mask: Any) -> Any:
    """Return the indices of `row` that the boolean array `mask` selects."""
    return np.flatnonzero(check_shape(row, mask))


def get_columns(actions: Any, S: int) -> Any:
    """Return the columns of the actions of state `S`. `actions` is `Workspace.actions`."""
    if S < 0:  # tables with and without a spare row would differ
        raise IndexError
    return actions[S, 1 : 1 + actions[S, 0]]


def find_action_index(actions: Any, S: int, A: int) -> int:
    """Return the index of the action `A` among the actions of state `S`."""
    index = 0
    while index + 1 < actions[S, 0] and actions[S, 1 + index] != A:
        index += 1
    return index


def gather_entries(row: Any, actions: Any, S: int) -> Any:
    """Return a copy of the entries of `row` that are for the actions of state `S`."""
    columns = get_columns(actions, S)
    entries = np.empty(len(columns), row.dtype)
    for index in range(len(columns)):  # this compiles faster than row[columns]
        entries[index] = row[columns[index]]
    return entries


def gather_row(table: Any, actions: Any, S: int) -> Any:
    """Return a copy of row `S` of the ragged `table`."""
    return gather_entries(table[S], actions, S)


def get_entry(table: Any, actions: Any, S: int, index: int) -> Any:
    """Return entry `index` of row `S` of the ragged `table`."""
    return table[S, get_columns(actions, S)[index]]


def store_table(table: Any, actions: Any, values: Any) -> None:
    """Copy the ragged table `values` to `table`, leaving the missing actions as they are."""
    check_shape(table, values)
    for S in range(len(table)):
        for A in get_columns(actions, S):
            table[S, A] = values[S, A]


def draw_integer(generator: Any, low: int, high: int) -> Any:
    """Return `generator.integers(low, high)`."""
    if low >= high:
        raise ValueError
    return generator.integers(low, high)


def draw_uniform(generator: Any, low: float, high: float) -> Any:
    """Return `generator.uniform(low, high)`."""
    check_nonnegative(check_finite(high - low))
    return generator.uniform(low, high)
