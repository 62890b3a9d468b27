"""The length of a run, in episodes or in steps, and the points at which it is measured."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tdtui.formatting import format_count
from tdtui.worlds.transitions import IntArray

MAX_STEP_SAMPLES = 1_000  # so that memory does not grow with a budget of steps


@dataclass(frozen=True)
class Budget:
    """A run's length. Its curves have a point for each episode, or at regular step counts."""

    count: int
    unit: Literal["episode", "step"] = "episode"

    @property
    def is_in_steps(self) -> bool:
        return self.unit == "step"

    @cached_property
    def interval(self) -> int:
        """The units between two points: 1, 2 or 5 times a power of 10. The last may be fewer."""
        if not self.is_in_steps:
            return 1
        sizes = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
        return int(next(size for size in sizes if size * MAX_STEP_SAMPLES >= self.count))

    @property
    def point_count(self) -> int:
        return math.ceil(self.count / self.interval)

    @property
    def axis(self) -> IntArray:
        """The episode or step count at each point. It ends at `count`."""
        return np.minimum(np.arange(1, self.point_count + 1) * self.interval, self.count)

    def count_units(self, point_count: int) -> int:
        """Return the episodes or steps up to the end of the first `point_count` points."""
        return min(point_count * self.interval, self.count)

    def describe(self) -> str:
        return format_count(self.count, self.unit)
