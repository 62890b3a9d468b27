"""The results of one variant over its runs. Diverged runs are counted, but excluded from means."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdtui.errors import InputError
from tdtui.experiments.batch import (
    DIVERGED_CODE,
    GOAL_CODE,
    LOOPS_CODE,
    PATH_OUTCOMES,
    LearnedTables,
)
from tdtui.experiments.curves import CurveSums
from tdtui.experiments.measures import MEASURES, parse_measure_names
from tdtui.learning.budget import Budget
from tdtui.settings import Settings
from tdtui.worlds.grid import Cell, World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray, IntArray

# Two-sided 95% critical values: Student's t for 1 to 4 degrees of freedom, and the normal z.
_T_CRITICAL_TABLE = (12.7062, 4.3027, 3.1824, 2.7764)
_Z_CRITICAL = 1.959964


def compute_t_critical(degrees_of_freedom: int) -> float:
    """Return Student's t for a 95% interval: tabulated, or from the Cornish-Fisher series."""
    if degrees_of_freedom <= len(_T_CRITICAL_TABLE):
        return _T_CRITICAL_TABLE[degrees_of_freedom - 1]
    z = _Z_CRITICAL
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / degrees_of_freedom**power for power, term in enumerate(terms, 1))


class Estimate(NamedTuple):
    """A mean over runs, and half the width of its 95% confidence interval (None for one run)."""

    mean: float
    margin: float | None


def estimate_mean(values: FloatArray) -> Estimate | None:
    """Return the mean of `values` with its 95% margin, or None if it is undefined."""
    run_count = 0 if np.isnan(values).any() else len(values)
    if run_count < 2:
        return Estimate(float(values[0]), None) if run_count else None
    return Estimate(
        float(values.mean()),
        compute_t_critical(run_count - 1) * math.sqrt(values.var(ddof=1) / run_count),
    )


class Curve(NamedTuple):
    """Each point's mean over runs, inside its 95% confidence band (None for one run)."""

    mean: FloatArray
    low: FloatArray | None = None
    high: FloatArray | None = None

    def get_estimate(self, index: int) -> Estimate | None:
        """Return the estimate at `index`, or None if the curve is empty or NaN there."""
        mean = float(self.mean[index]) if len(self.mean) else math.nan
        if math.isnan(mean):
            return None
        margin = math.nan if self.high is None else float(self.high[index]) - mean
        return Estimate(mean, None if math.isnan(margin) else margin)


def _build_curve(sums: CurveSums) -> Curve:
    """Compute the per-point mean from `sums`, with a 95% band if there are two or more runs."""
    run_count = sums.run_count
    if run_count < 2:
        return Curve(sums.total)
    mean = sums.total / run_count
    variance = sums.squared_deviations / (run_count - 1)
    margin = compute_t_critical(run_count - 1) * np.sqrt(variance / run_count)
    return Curve(mean, mean - margin, mean + margin)


class RankedSeeds(NamedTuple):
    """Three seeds, ranked by a measure's mean over the whole run."""

    best: int
    median: int
    worst: int


@dataclass(frozen=True, eq=False)
class Result:
    """The records and mean curves of one variant over all its runs."""

    label: str
    settings: Settings = field(repr=False)
    budget: Budget
    window: int = field(repr=False)  # the number of early, and of late, points
    smoothing_window: int = field(repr=False)  # in points
    world: MDP = field(repr=False)
    measures: tuple[str, ...] = field(repr=False)  # those to display, primary first
    each: np.ndarray = field(repr=False)  # a record for each run so far
    sums: Mapping[tuple[str, int], CurveSums] = field(repr=False)
    first_run: LearnedTables = field(repr=False)  # what the first run learned

    @property
    def runs(self) -> int:
        return len(self.each)

    @cached_property
    def finite_runs(self) -> np.ndarray:
        """The runs that did not diverge."""
        return self.each[self.each["end"] != DIVERGED_CODE]  # type: ignore[no-any-return]

    @property
    def diverged(self) -> int:
        """The number of runs that diverged."""
        return self.runs - len(self.finite_runs)

    @property
    def diverged_seeds(self) -> list[int]:
        return list(map(int, self.each["seed"][self.each["end"] == DIVERGED_CODE]))

    @property
    def steps(self) -> int:
        """The total number of steps in all runs."""
        return int(self.each["steps"].sum())

    @property
    def episodes(self) -> int:
        """The episodes in a run. With a budget of steps, the rounded mean of the finished ones."""
        if not self.budget.is_in_steps:
            return self.budget.count
        estimate = self.estimate_field("episodes")
        return round(estimate.mean) if estimate else 0

    @property
    def step_axis(self) -> IntArray | None:
        """The step count at each point of the curves, or None if the points are episodes."""
        return self.budget.axis if self.budget.is_in_steps else None

    @property
    def window_sizes(self) -> tuple[int, int]:
        """The episodes or steps in the early and in the late window."""
        budget = self.budget
        late_start = budget.count_units(budget.point_count - self.window)
        return budget.count_units(self.window), budget.count - late_start

    @property
    def final_world(self) -> MDP:
        """`world` as it was at the first run's last step."""
        return self.world.get_stage(int(self.each["steps"][0]) - 1)

    def has_measure(self, measure: str) -> bool:
        """Return whether `measure` was recorded. Its unsmoothed sums have a window of 1."""
        return (measure, 1) in self.sums

    def _parse_recorded_measure(self, measure: str) -> str:
        """Return the canonical name of `measure`. Raise InputError if it was not recorded."""
        (name,) = parse_measure_names([measure])
        if not self.has_measure(name):
            raise InputError(f"{name} was not measured. Run again with measure={name!r}.")
        return name

    def curve(self, measure: str = "return", smoothed: bool = False) -> Curve:
        """Return the mean of `measure` at each point. The curve is empty if every run diverged.

        With a budget of steps, a measure of episodes is NaN until every run has finished one.
        """
        name = self._parse_recorded_measure(measure)
        return _build_curve(self.sums[name, self.get_smoothing_window(name) if smoothed else 1])

    def get_smoothing_window(self, measure: str) -> int:
        """Return the number of points that `measure`'s smoothed curve averages."""
        return self.smoothing_window if (measure, self.smoothing_window) in self.sums else 1

    def after(self, measure: str, episode: int) -> Estimate | None:
        """Return the estimate of `measure` in `episode`, counted from 1, or at a sampled step."""
        budget = self.budget
        if not 1 <= episode <= budget.count:
            raise InputError(f"{budget.unit} must be from 1 to {budget.count:,}, not {episode}.")
        if episode % budget.interval and episode != budget.count:
            raise InputError(f"step must be a multiple of {budget.interval:,}, not {episode}.")
        return self.curve(measure).get_estimate((episode - 1) // budget.interval)

    def get_run_means(self, measure: str, part: str = "mean") -> FloatArray:
        """Return each finite run's mean of `measure` over `part`: mean (all), early or late.

        For a cumulative measure, it is the sum over that part.
        """
        return self.finite_runs[f"{part}_{MEASURES[self._parse_recorded_measure(measure)].key}"]

    def estimate(self, measure: str, part: str = "mean") -> Estimate | None:
        """Return the mean of `get_run_means` with its margin, or None if every run diverged."""
        return estimate_mean(self.get_run_means(measure, part))

    def get_seed_mean(self, measure: str, seed: int) -> float:
        """Return the mean of `measure` in the run with `seed`, which must not have diverged."""
        return float(self.get_run_means(measure)[np.searchsorted(self.finite_runs["seed"], seed)])

    def ranked(self, measure: str) -> RankedSeeds | None:
        """Return the best, median and worst seed. For a neutral `measure`, best is highest."""
        name = self._parse_recorded_measure(measure)
        scores = self.get_run_means(name) * (MEASURES[name].direction or 1)
        seeds = self.finite_runs["seed"][np.argsort(-scores, kind="stable")]
        return RankedSeeds(*seeds[[0, len(seeds) // 2, -1]].tolist()) if len(seeds) else None

    @property
    def mean_return(self) -> FloatArray:
        return self.curve("return").mean

    @property
    def mean_length(self) -> FloatArray:
        return self.curve("length").mean

    @property
    def mean_falls(self) -> FloatArray:
        return self.curve("falls").mean

    @property
    def mean_error(self) -> FloatArray:
        return self.curve("error").mean

    @property
    def mean_start_value(self) -> FloatArray:
        return self.curve("start-value").mean

    @property
    def mean_greedy_return(self) -> FloatArray:
        return self.curve("greedy-return").mean

    @property
    def mean_cumulative_reward(self) -> FloatArray:
        return self.curve("cumulative-reward").mean

    @property
    def _state_shape(self) -> tuple[int, ...]:
        """The axes that index a state in `q` and `v`: row and column on a grid, else just one."""
        world = self.world
        return (world.height, world.width) if isinstance(world, World) else (world.state_count,)

    @property
    def q(self) -> FloatArray | None:
        """The first run's Q by state and action, with NaN where one is missing. None for V."""
        if self.settings.algorithm.value_kind == "V":
            return None
        values = np.where(self.world.table.is_missing, np.nan, self.first_run.values)
        return values.reshape(*self._state_shape, -1)

    @property
    def v(self) -> FloatArray:
        """The first run's V, or max Q, by row and column, or by state."""
        best: FloatArray = self.first_run.values.max(axis=1)
        return best.reshape(self._state_shape)

    def estimate_field(self, name: str) -> Estimate | None:
        """Estimate the mean of the record field `name`. Return None if every run diverged."""
        return estimate_mean(self.finite_runs[name])

    @property
    def early(self) -> Estimate | None:
        """The return per episode in the first `window` episodes."""
        return self.estimate_field("early_return")

    @property
    def late(self) -> Estimate | None:
        """The return per episode in the last `window` episodes."""
        return self.estimate_field("late_return")

    @property
    def overall(self) -> Estimate | None:
        """The return per episode over all episodes."""
        return self.estimate_field("mean_return")

    @property
    def falls(self) -> Estimate | None:
        """The number of falls per run."""
        return self.estimate_field("falls")

    @property
    def has_paths(self) -> bool:
        """Whether greedy paths exist, which requires deterministic moves and action values.

        Only a grid may have several starts: one path says little about Taxi's 300.
        """
        table = self.world.table
        if not isinstance(self.world, World) and len(table.outcomes.start_states) > 1:
            return False
        return not table.has_random_moves and self.settings.algorithm.value_kind == "Q"

    @property
    def greedy_steps(self) -> list[int | None] | None:
        """Each run's greedy path length (None if it reaches no goal). None unless `has_paths`."""
        if not self.has_paths:
            return None
        paths = zip(self.each["end"].tolist(), self.each["path_steps"].tolist(), strict=True)
        return [steps if outcome_code == GOAL_CODE else None for outcome_code, steps in paths]

    @property
    def greedy_ends(self) -> list[Cell | str | None] | None:
        """Return, per run, the cell or state name where its greedy path terminates, or None.

        The whole list is None if there are no paths.
        """
        if not self.has_paths:
            return None
        ends = zip(self.each["end"].tolist(), self.each["path_end_state"].tolist(), strict=True)
        identify = self.world.cell if isinstance(self.world, World) else self.world.format_state
        return [
            identify(state) if PATH_OUTCOMES[outcome_code] in ("goal", "ends") else None
            for outcome_code, state in ends
        ]

    @cached_property
    def non_goal_terminal_counts(self) -> Counter[str]:
        """Count the greedy paths that end in each terminal state that is not a goal, by name."""
        states = self.each["path_end_state"][self.each["end"] == PATH_OUTCOMES.index("ends")]
        return Counter(map(self.world.format_state, states.tolist()))

    @cached_property
    def paths(self) -> dict[int | str, int]:
        """How many greedy paths take each number of steps, or end another way; commonest first."""
        if not self.has_paths:
            return {}
        paths = zip(
            self.finite_runs["end"].tolist(), self.finite_runs["path_steps"].tolist(), strict=True
        )
        counts: Counter[int | str] = Counter(
            steps if outcome_code == GOAL_CODE else PATH_OUTCOMES[outcome_code]
            for outcome_code, steps in paths
        )
        return dict(counts.most_common())

    @property
    def loop_share(self) -> float | None:
        """The fraction of finite runs whose greedy path loops, or None if there are no paths."""
        return float(np.mean(self.finite_runs["end"] == LOOPS_CODE)) if self.paths else None

    @property
    def seeds(self) -> RankedSeeds | None:
        """The best, median and worst seed by the primary measure."""
        return self.ranked(self.measures[0])

    @property
    def typical_seed(self) -> int:
        """The first seed whose greedy path to the goal has the most common length."""
        records = self.finite_runs
        for steps in self.paths:
            if isinstance(steps, int):
                is_match = (records["end"] == GOAL_CODE) & (records["path_steps"] == steps)
                return int(records["seed"][is_match][0])
        return int(records["seed"][0]) if len(records) else self.settings.seed
