"""Which number did the agent's source contain, given noisy measurements of it?

If most measurements of γ are near 0.9499999, `estimate_mode` ignores the outliers, and
`list_roundings` proposes 0.95 before any longer decimal.
"""

import numpy as np

from tdtui.checker.analysis.precision import (
    FIT_TOLERANCE,
    NOISE_RATIO,
    RELIABLE_DIGITS,
    find_minima,
    round_significant,
)
from tdtui.worlds.transitions import FloatArray, IntArray

_MIN_DETERMINANT = 1e-10  # of a normalized Gram matrix; below it the terms count as collinear


def estimate_mode(values: FloatArray) -> float:
    """Return the middle of the densest sixth of `values`, which is robust to outliers."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return np.nan
    span = max(len(values) // 6, min(len(values) - 1, 1))
    widths = values[span:] - values[: len(values) - span]
    # Of equally dense windows, the median one favours the value that is measured most often.
    starts = np.flatnonzero(find_minima(widths, FIT_TOLERANCE))
    return float(values[starts[(len(starts) - 1) // 2] + span // 2])


def list_roundings(*settings: float) -> list[tuple[float, ...]]:
    """List roundings of the tuple `settings`, shortest first. Empty if any is not finite."""
    reliable = np.round(settings, RELIABLE_DIGITS) + 0.0  # −0.0 becomes 0.0
    roundings = [np.round(reliable, digits) for digits in (2, 3, 4, 6)]
    roundings.append(np.where(reliable == roundings[-1], reliable, np.round(settings, 13)))
    candidates = dict.fromkeys(tuple(rounding.tolist()) for rounding in roundings)
    return list(candidates) if np.isfinite(settings).all() else []


def find_shortest_decimal(low: float, high: float) -> float:
    """Return the number from `low` to `high` that has the fewest significant digits."""
    middle = float(low + high) / 2
    values = (round_significant(middle, digits) for digits in range(1, 16))
    return next((value for value in values if low <= value <= high), middle)


def solve_in_groups(starts: IntArray, terms: list[FloatArray], total: FloatArray) -> FloatArray:
    """Solve `total` = Σ weight·term by least squares, in each group of rows from `starts`.

    Return the weights as [term, group]. A weight is NaN if its group does not determine it, and 0
    if it is only rounding error.
    """
    table = np.column_stack([*terms, total])
    table[~np.isfinite(table).all(axis=1)] = 0
    sums = np.add.reduceat(table[:, :, None] * table[:, None, :], starts)
    norms = np.sqrt(np.diagonal(sums, axis1=1, axis2=2))[:, :-1]
    gram = np.nan_to_num(sums[:, :-1, :-1] / norms[:, :, None] / norms[:, None, :])
    gram = np.where(np.eye(len(terms)), 1, gram)  # so that a term of zeros spoils no other
    moments = np.nan_to_num(sums[:, :-1, -1:] / norms[:, :, None])

    weights, is_solvable = np.full(norms.shape, np.nan), np.linalg.det(gram) > _MIN_DETERMINANT
    solution = np.linalg.solve(gram[is_solvable], moments[is_solvable])[:, :, 0]
    noise = NOISE_RATIO * np.abs(solution).max(axis=1, keepdims=True)
    weights[is_solvable] = np.where(np.abs(solution) > noise, solution, 0) / norms[is_solvable]
    return weights.T
