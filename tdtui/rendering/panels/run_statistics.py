"""Statistics of a run's lanes: means over ranges of episodes, and comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tdtui.experiments.limits import compute_default_window
from tdtui.learning.learner import Learner
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.worlds.transitions import FloatArray, IntArray
lazy from tdtui.experiments.result import Estimate
lazy from tdtui.rendering.performance_summary import PerformanceSummary, describe_comparison


@dataclass(frozen=True)
class ReferenceMetrics:
    """What the solver has found so far for one lane, at the sampled episodes."""

    expected_return: float | None = None
    episodes: FloatArray = field(default_factory=lambda: np.zeros(0))
    error: FloatArray = field(default_factory=lambda: np.zeros(0))
    greedy_return: FloatArray = field(default_factory=lambda: np.zeros(0))

    def remove_returns(self) -> ReferenceMetrics:
        """Return a copy that has the errors, but no expected returns."""
        return ReferenceMetrics(
            None, self.episodes, self.error, np.full_like(self.greedy_return, np.nan)
        )

    def append_current_error(self, episode_count: int, error: float) -> ReferenceMetrics:
        """Return a copy that ends with `error` at `episode_count`, since samples lag the run."""
        before = self.episodes < episode_count
        sampled_now = self.greedy_return[~before][:1]
        return ReferenceMetrics(
            self.expected_return,
            np.append(self.episodes[before], episode_count),
            np.append(self.error[before], error),
            np.append(self.greedy_return[before], sampled_now if len(sampled_now) else np.nan),
        )


@dataclass(frozen=True)
class RunStatistics:
    lanes: Sequence[Learner]
    labels: Sequence[str]
    references: Sequence[ReferenceMetrics]
    episode_count: int  # finished by all lanes
    # By lane, from before a rule edit.
    previous: Mapping[int, Learner] = field(default_factory=dict)

    @property
    def recent_episode_count(self) -> int:
        """How many episodes count as recent. Never more than a fifth of them."""
        return compute_default_window(self.episode_count)

    def compute_means(
        self, lane: int, measure: str, starts: IntArray, ends: IntArray
    ) -> FloatArray:
        """Return the mean of `measure` over each episode range (start, end], in O(1) per range."""
        if measure == "error":
            reference = self.references[lane]
            if not len(reference.episodes):
                return np.full(len(ends), np.nan)
            return np.asarray(np.interp(ends, reference.episodes, reference.error))
        totals = self.lanes[lane].get_totals(measure)
        return np.asarray((totals[ends] - totals[starts]) / (ends - starts), float)

    def compute_previous_means(
        self, lane: int, measure: str, starts: IntArray, ends: IntArray
    ) -> FloatArray:
        """Compute the means of the run before the rule was edited, with NaN beyond its end."""
        means = np.full(len(ends), np.nan)
        if (previous := self.previous.get(lane)) and measure in CUMULATIVE_MEASURES:
            known, totals = ends <= previous.episode_count, previous.get_totals(measure)
            means[known] = (totals[ends[known]] - totals[starts[known]]) / (ends - starts)[known]
        return means

    def compute_mean(self, lane: int, measure: str, start: int, end: int) -> float:
        return float(self.compute_means(lane, measure, np.array([start]), np.array([end]))[0])

    def compute_recent_means(self, measure: str) -> list[float]:
        """Return each lane's recent mean. For the error, return the latest value, or NaN."""
        start = self.episode_count - self.recent_episode_count
        return [
            self.compute_mean(lane, measure, start, self.episode_count)
            for lane in range(len(self.lanes))
        ]

    def describe_race(self, measure: str, focus_index: int = 0) -> list[str]:
        """Return sentences that compare the lanes, or none if there are too few episodes."""
        if len(self.lanes) < 2 or not self.episode_count:
            return []
        summaries = [self._summarize_lane(lane, measure) for lane in range(len(self.lanes))]
        available = [summary for summary in summaries if summary is not None]
        return (
            describe_comparison(available, measure, focus_index)
            if len(available) == len(summaries)
            else []
        )

    def _summarize_lane(self, lane: int, measure: str) -> PerformanceSummary | None:
        label, expected_return = self.labels[lane], self.references[lane].expected_return
        if measure != "error":
            return PerformanceSummary.from_learner(
                label, self.lanes[lane], measure, self.episode_count, expected_return
            )
        ends = np.arange(self.episode_count - self.recent_episode_count, self.episode_count + 1)
        errors = self.compute_means(lane, measure, ends, ends)
        if not np.isfinite(errors).all():
            return None
        # The standard deviation serves as the margin when two errors are compared.
        latest = Estimate(float(errors[-1]), float(errors.std()))
        return PerformanceSummary(label, latest, None, None, None, None)
