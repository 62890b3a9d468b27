"""Copies of a race to replay from: dense near the current tick, evenly spaced elsewhere."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from copy import copy
from operator import attrgetter

import numpy as np

from tdtui.timeline.jobs import TIME_SLICE_SECONDS
from tdtui.timeline.race import Race

CHECKPOINT_BUDGET_BYTES = 128 * 2**20
MAX_CHECKPOINTS = 600
_MIN_CHECKPOINTS = 2  # the first, and one near the present
_REPLAY_SECONDS_PER_BYTE = 1e-8  # about twenty times what copying takes
_get_tick = attrgetter("tick")


def _count_bytes(race: Race) -> int:
    return sum(lane.nbytes for lane in race.lanes)


class CheckpointStore:
    """Copies of a race in tick order, limited in number and in total size."""

    def __init__(self, first: Race) -> None:
        self.races: list[Race] = []
        self.byte_sizes: list[int] = []
        self.focus_tick = first.tick  # the current tick, or the target of a seek
        self.add(first)

    def copy_for(self, present: Race) -> CheckpointStore:
        """Return a copy whose checkpoints share the episode totals of `present`."""
        other = copy(self)
        other.races = [race.copy_sharing_totals(present) for race in self.races]
        other.byte_sizes = list(self.byte_sizes)
        return other

    def find_by_tick(self, tick: int) -> Race:
        """Return the last checkpoint at or before `tick`, or else the first."""
        return self.races[max(0, bisect_right(self.races, tick, key=_get_tick) - 1)]

    def find_before_episode(self, episode_count: int) -> Race:
        """Return the last checkpoint before `episode_count` episodes, or else the first."""
        return self.races[
            max(0, bisect_left(self.races, episode_count, key=attrgetter("episode_count")) - 1)
        ]

    def add_if_due(self, race: Race) -> None:
        """Add `race` if replaying up to it would take much longer than copying it."""
        if race.seconds_since_checkpoint > max(
            TIME_SLICE_SECONDS / 2, self.byte_sizes[-1] * _REPLAY_SECONDS_PER_BYTE
        ):
            self.add(race)

    def add(self, race: Race) -> None:
        """Insert a copy of `race`, unless its tick has a checkpoint, and reset its replay timer."""
        race.seconds_since_checkpoint = 0.0
        index = bisect_right(self.races, race.tick, key=_get_tick)
        if index and self.races[index - 1].tick == race.tick:
            return
        self.races.insert(index, race.copy())
        self.byte_sizes.insert(index, _count_bytes(race))
        self._enforce_limits()

    def extend(self, races: Sequence[Race]) -> None:
        """Append `races` without copying them. The caller must not advance them afterwards."""
        self.races += races
        self.byte_sizes += [_count_bytes(race) for race in races]
        self._enforce_limits()

    def _enforce_limits(self) -> None:
        while len(self.races) > MAX_CHECKPOINTS or (
            sum(self.byte_sizes) > CHECKPOINT_BUDGET_BYTES and len(self.races) > _MIN_CHECKPOINTS
        ):
            self._drop_least_useful()

    def drop_after(self, tick: int) -> None:
        index = bisect_right(self.races, tick, key=_get_tick)
        del self.races[index:], self.byte_sizes[index:]

    def _drop_least_useful(self) -> None:
        """Drop the checkpoint whose removal leaves the smallest gap in ticks.

        The first is exempt, and so are those just before `focus_tick`, up to a fifth of all.
        """
        ticks = np.array(
            [*map(_get_tick, self.races), max(self.races[-1].tick, self.focus_tick)], float
        )
        gaps = ticks[2:] - ticks[:-2]  # for all but the first, which always stays
        focus_index = max(0, bisect_right(self.races, self.focus_tick, key=_get_tick) - 1)
        gaps[max(0, focus_index - 1 - len(self.races) // 5) : focus_index] = np.inf
        index = 1 + int(gaps.argmin())
        del self.races[index], self.byte_sizes[index]
