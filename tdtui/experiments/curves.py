"""Turn the running totals of runs into curves, and reduce those over the runs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tdtui.worlds.transitions import FloatArray


class CurveSums(NamedTuple):
    """Per-point sufficient statistics for the mean and variance over `run_count` runs."""

    run_count: int
    total: FloatArray
    squared_deviations: FloatArray | float  # summed over the runs, from the mean

    def merge(self, other: CurveSums) -> CurveSums:
        """Return the sums over the runs of both `self` and `other` (Chan's parallel formula)."""
        if not (self.run_count and other.run_count):
            return self if self.run_count else other
        run_count = self.run_count + other.run_count
        mean_difference = other.total / other.run_count - self.total / self.run_count
        between_groups = mean_difference**2 * (self.run_count * other.run_count / run_count)
        return CurveSums(
            run_count,
            self.total + other.total,
            self.squared_deviations + other.squared_deviations + between_groups,
        )


EMPTY_SUMS = CurveSums(0, np.zeros(0), 0.0)


def compute_curve_sums(values: FloatArray) -> CurveSums:
    """Reduce `values[run, point]` over the runs. `values` is overwritten."""
    run_count = len(values)
    if run_count < 2:
        return CurveSums(1, values[0], 0.0) if run_count else EMPTY_SUMS
    total = values.sum(axis=0)
    values -= total / run_count
    return CurveSums(run_count, total, np.einsum("ij,ij->j", values, values))


class RunCurves(NamedTuple):
    """One measure of several runs. Each run is smoothed separately, so that a confidence band
    matches the smoothed mean."""

    values: FloatArray  # [run, point]
    smoothed: FloatArray | None  # None if it would equal `values`
    parts: Mapping[str, FloatArray]  # [run]: the score of the whole run, and of each window


def build_mean_curves(
    values: FloatArray, totals: FloatArray | None, window: int, smoothing_window: int
) -> RunCurves:
    """Return the curves of `values[run, point]`. `totals` are their prefix sums, if known."""
    point_count = values.shape[1]
    if totals is None:
        totals = np.zeros((len(values), point_count + 1))
        values.cumsum(axis=1, out=totals[:, 1:])
    parts = {
        "mean": totals[:, -1] / point_count,
        "early": totals[:, window] / window,
        "late": values[:, -window:].mean(axis=1),
    }
    smoothed = None
    if smoothing_window > 1:
        smoothed = _sum_centred_ranges(totals, smoothing_window)
        smoothed /= _sum_centred_ranges(np.arange(point_count + 1.0)[None], smoothing_window)
    return RunCurves(values, smoothed, parts)


def build_cumulative_curves(totals: FloatArray, window: int) -> RunCurves:
    """Return the prefix sums `totals` as curves, whose parts are sums. They need no smoothing."""
    parts = {
        "mean": totals[:, -1],
        "early": totals[:, window],
        "late": totals[:, -1] - totals[:, -1 - window],
    }
    return RunCurves(totals[:, 1:].copy(), None, parts)


def build_sampled_episode_curves(
    totals: FloatArray, episode_counts: FloatArray, window: int, smoothing_window: int
) -> RunCurves:
    """Return the curves of a per-episode measure, from its `totals` at sampled steps.

    A range of points has the mean of the episodes that ended in it. If none did, it has the value
    before it, which is NaN until the first episode ends.
    """

    def compute_means(sum_ranges: Callable[[FloatArray], FloatArray]) -> FloatArray:
        with np.errstate(invalid="ignore"):  # 0/0 where no episode ended
            return sum_ranges(totals) / sum_ranges(episode_counts)

    values = _fill_forward(compute_means(np.diff))
    starts, stops = [0, 0, -1 - window], [-1, window, -1]
    mean, early, late = compute_means(lambda sums: sums[:, stops] - sums[:, starts]).T
    parts = {"mean": mean, "early": early, "late": np.where(np.isnan(late), values[:, -1], late)}
    smoothed = None
    if smoothing_window > 1:
        smoothed = _fill_forward(compute_means(partial(_sum_centred_ranges, size=smoothing_window)))
    return RunCurves(values, smoothed, parts)


def _sum_centred_ranges(totals: FloatArray, size: int) -> FloatArray:
    """Return the sum of `size` points (fewer at the ends) around each, from their prefix sums."""
    point_count, before, after = totals.shape[1] - 1, size // 2, (size + 1) // 2
    sums = np.empty((len(totals), point_count))
    sums[:, : point_count + 1 - after] = totals[:, after:]
    sums[:, point_count + 1 - after :] = totals[:, -1:]
    sums[:, before:] -= totals[:, : point_count - before]  # the first prefix sum is 0
    return sums


def _fill_forward(values: FloatArray) -> FloatArray:
    """Replace each NaN in `values` by the last number before it in its row, if there is one."""
    indices = np.where(np.isnan(values), 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(indices, axis=1), axis=1)
