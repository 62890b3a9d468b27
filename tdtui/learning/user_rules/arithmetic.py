"""Replacements for NumPy operations that round exactly as compiled code does.

NumPy adds in blocks, multiplies through BLAS and has its own exp and log. Compiled code adds from
left to right and calls the C library. A run switches between the two, so both must round
identically. The functions have NumPy's names.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tdtui.learning.user_rules.ragged import to_array


def _is_float_array(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype == np.float64 and x.size > 0


def _is_row(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim == 1


def sum(x: Any) -> Any:
    """Return `np.sum(x)`, adding from left to right if `x` is a float array."""
    if _is_float_array(x := to_array(x)):
        return np.add.accumulate(x.ravel())[-1]
    return np.sum(x)


def mean(x: Any) -> Any:
    x = to_array(x)
    return sum(x) / x.size if _is_float_array(x) else np.mean(x)


def _are_compatible_rows(a: Any, b: Any) -> bool:
    """Return whether `a` and `b` are 1-D arrays of one length, at least one of them of floats."""
    return (
        _is_row(a)
        and _is_row(b)
        and len(a) == len(b)
        and (_is_float_array(a) or _is_float_array(b))
    )


def matmul(a: Any, b: Any) -> Any:
    """Return `a @ b`, adding from left to right if both are vectors."""
    a, b = to_array(a), to_array(b)
    return np.add.accumulate(a * b)[-1] if _are_compatible_rows(a, b) else a @ b


def dot(a: Any, b: Any) -> Any:
    """Return `np.dot(a, b)`, adding from left to right if both are vectors."""
    a, b = to_array(a), to_array(b)
    return matmul(a, b) if _are_compatible_rows(a, b) else np.dot(a, b)


def _apply_elementwise(math_function: Callable[[float], float], ufunc: np.ufunc, x: Any) -> Any:
    """Apply `math_function` to the elements of `x`. Fall back to `ufunc` where it fails."""

    def apply_scalar(number: float) -> Any:
        try:
            return math_function(number)
        except OverflowError, ValueError:  # NumPy gives inf or NaN
            return ufunc(number)

    if isinstance(x, int | float | np.integer):
        return np.float64(apply_scalar(float(x)))
    if type(x := to_array(x)) is np.ndarray and x.dtype in (np.float64, np.int64):
        return np.array([apply_scalar(number) for number in x.ravel().tolist()]).reshape(x.shape)
    return ufunc(x)


def exp(x: Any) -> Any:
    return _apply_elementwise(math.exp, np.exp, x)


def log(x: Any) -> Any:
    return _apply_elementwise(math.log, np.log, x)
