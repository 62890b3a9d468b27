"""The values at fixed, geometrically spaced episodes, for curves that are the same at any speed."""

import math
from bisect import bisect_right
from copy import copy
from dataclasses import dataclass

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import SolverRequest
from tdtui.settings import MAX_EPISODES, Settings
from tdtui.timeline.race import Race
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray

SAMPLE_BUDGET_BYTES = 48 * 2**20  # bytes of values, over the longest run
_MIN_RATIO, _MAX_RATIO = 1.05, 16.0  # between consecutive samples' episode counts


@dataclass(frozen=True, eq=False)
class ValueSample:
    """A lane's values on reaching `episode_count` episodes, before any edit at that tick."""

    episode_count: int
    values: FloatArray
    action_preferences: FloatArray
    solver_request: SolverRequest
    settings: Settings
    world: MDP

    @classmethod
    def from_learner(cls, lane: Learner, episode_count: int) -> ValueSample:
        values = lane.values.copy()
        # Any other preferences belong to a fixed policy, and are immutable.
        preferences = values if lane.action_preferences is lane.values else lane.action_preferences
        return cls(
            episode_count, values, preferences, lane.solver_request, lane.settings, lane.world
        )


class SampleStore:
    """Copies of each lane's values, taken at increasingly distant episode counts."""

    def __init__(self, first: Race) -> None:
        self._samples: list[list[ValueSample]] = []  # by episodes, then lane
        self.record_sample(first)

    def copy(self) -> SampleStore:
        other = copy(self)
        other._samples = list(self._samples)
        return other

    def record_sample(self, race: Race) -> None:
        self._samples.append(
            [ValueSample.from_learner(lane, race.episode_count) for lane in race.lanes]
        )
        self._schedule_next_sample()

    def list_up_to(self, episode_count: int, lane: int) -> list[ValueSample]:
        """Return the samples of `lane` that were taken at or before `episode_count` episodes."""
        return [row[lane] for row in self._samples[: self._count_up_to(episode_count)]]

    def extend(self, later: SampleStore) -> None:
        """Append the samples of `later`, whose history begins where this one ends."""
        self._samples += later._samples[1:]
        self._schedule_next_sample()

    def drop_after(self, episode_count: int) -> None:
        del self._samples[self._count_up_to(episode_count) :]
        self._schedule_next_sample()

    def _count_up_to(self, episode_count: int) -> int:
        return bisect_right(self._samples, episode_count, key=lambda row: row[0].episode_count)

    def _schedule_next_sample(self) -> None:
        """Set `next_sample_episode` to a multiple of the last sample's episode count.

        The ratio is chosen so that the samples of the longest run fit `SAMPLE_BUDGET_BYTES`.
        """
        row = self._samples[-1]
        size = sum(sample.values.nbytes + len(sample.solver_request.policy) for sample in row)
        ratio = min(max(MAX_EPISODES ** min(1, size / SAMPLE_BUDGET_BYTES), _MIN_RATIO), _MAX_RATIO)
        self.next_sample_episode = max(
            row[0].episode_count + 1, math.floor(row[0].episode_count * ratio)
        )
