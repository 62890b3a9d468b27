"""How is a decision on computed floats kept independent of their rounding error?

The last bits of a fit vary with the CPU and the BLAS kernel, so 0.125 may arrive as 0.125 + 1e-16
or 0.125 − 1e-16. Values within a tolerance are therefore ties, which are broken by index, and a
value loses its last digits before it is rounded or compared with a boundary.
"""

import numpy as np

from tdtui.worlds.transitions import BoolArray, FloatArray

RELIABLE_DIGITS = 10  # of a setting or a weight that was fitted
FIT_TOLERANCE = 10.0**-RELIABLE_DIGITS
# A component of a fit that is smaller than this fraction of the largest is rounding error.
NOISE_RATIO = 1e-14


def find_minima(values: FloatArray, tolerance: FloatArray | float) -> BoolArray:
    """Return a mask of the `values` within `tolerance` of the minimum along the last axis."""
    is_minimum: BoolArray = values <= values.min(axis=-1, keepdims=True) + tolerance
    return is_minimum


def remove_noise(value: float) -> float:
    """Round `value` to `RELIABLE_DIGITS` significant digits."""
    return float(f"{value:.{RELIABLE_DIGITS}g}")


def round_significant(value: float, digits: int) -> float:
    """Round `value` to `digits` significant digits, the same way on either side of a midpoint."""
    return float(f"{remove_noise(value) if digits < RELIABLE_DIGITS else value:.{digits}g}")


def solve_least_squares(matrix: FloatArray, target: FloatArray) -> FloatArray:
    """Return the minimum-norm `weights` that minimise |`matrix` @ `weights` − `target`|.

    NumPy's default rank cutoff is within a few ulps of 0 for a matrix with few rows.
    """
    cutoff = max(NOISE_RATIO, np.finfo(float).eps * max(matrix.shape))
    return np.asarray(np.linalg.lstsq(matrix, target, rcond=cutoff)[0], float)
