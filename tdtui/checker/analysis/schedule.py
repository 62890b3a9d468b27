"""Which schedule of α, or of Expected SARSA's ε, agrees with every update?

Under a candidate target, each update implies α = change / δ. If that is 0.5 throughout the first
episode and 0.25 throughout the second, α is a decreasing function of the counter "episode". A wrong
target implies values that follow no counter.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdtui.checker.analysis.estimation import find_shortest_decimal
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.worlds.transitions import FloatArray, IntArray

_MAX_INFORMATIVE_WIDTH = 0.5  # wider bounds do not constrain a setting
_MAX_EXACT_WIDTH = 1e-4  # narrower bounds determine it
_MIN_NONZERO_ALPHA = 1e-9
_MIN_COUNT_FOR_INCREASE = 20  # informative updates needed to fit an increasing schedule
_MIN_COUNT_PER_EPISODE = 3  # informative updates needed to fit any value in each episode
_MIN_REVISIT_COUNT = 30  # exact updates of a pair that had one before, for a per-pair schedule
_MIN_DECREASING_FRACTION = 0.9  # of those updates

type Bounds = tuple[FloatArray, FloatArray]  # lower and upper
type Constraint = Callable[[FloatArray, FloatArray], Bounds]  # enforces a schedule's shape

# The counters that a setting may depend on, the simplest first.
_COUNTERS: dict[str, Callable[[UpdateTable], IntArray]] = {
    "constant": lambda updates: np.zeros(len(updates), int),
    "episode": lambda updates: updates.episode,
    "visits": lambda updates: updates.visits,
    "state visits": lambda updates: updates.state_visits,
    "step": lambda updates: updates.update_step,
    "step of the episode": lambda updates: updates.step_in_episode,
    "per-pair visits": lambda updates: updates.step,  # each pair's α decays independently
}


@dataclass(frozen=True, eq=False)
class Schedule:
    """Lower and upper bounds on a setting, at each value of the counter that it depends on."""

    counter: str
    low: FloatArray
    high: FloatArray

    @classmethod
    def from_constant(cls, value: float) -> Schedule:
        return cls("constant", np.array([value]), np.array([value]))

    @property
    def is_constant(self) -> bool:
        return self.counter == "constant"

    @property
    def depends_on_visits(self) -> bool:
        return self.counter in ("visits", "state visits", "per-pair visits")

    @property
    def complexity(self) -> int:
        """The rank of the counter. A fit with a higher rank is weaker evidence."""
        return list(_COUNTERS).index(self.counter)

    @property
    def is_observed(self) -> bool:
        """Whether any update constrains the value."""
        return bool((self.high - self.low < _MAX_INFORMATIVE_WIDTH).any())

    def get_bounds(self, updates: UpdateTable) -> Bounds:
        """Return the lower and upper bounds on the setting in each of `updates`."""
        indices = _COUNTERS[self.counter](updates)
        return self.low.take(indices, mode="clip"), self.high.take(indices, mode="clip")

    def estimate_values(self, updates: UpdateTable) -> tuple[FloatArray, FloatArray]:
        """Return the value in each of `updates`, and its uncertainty."""
        low, high = self.get_bounds(updates)
        return (low + high) / 2, (high - low) / 2

    def interpolate_by_step(self, updates: UpdateTable) -> FloatArray:
        """Return the value at each step of the history, interpolated between `updates`."""
        values, _ = self.estimate_values(updates)
        return np.interp(np.arange(len(updates.history)), updates.last_reward_step, values)

    def estimate_first_value(self, updates: UpdateTable) -> float:
        """Return the shortest decimal within the bounds at the first of `updates`."""
        low, high = self.get_bounds(updates[:1])
        return find_shortest_decimal(low[0], high[0])

    def scale(self, factor: float) -> Schedule:
        return Schedule(self.counter, self.low * factor, self.high * factor)


def compute_implied_alpha(change: FloatArray, errors: FloatArray, tolerance: FloatArray) -> Bounds:
    """Return [row, option] bounds on the α for which `change` = α·`errors`, within `tolerance`."""
    change, tolerance = change[:, None], tolerance[:, None]
    first, second = (change - tolerance) / errors, (change + tolerance) / errors
    low, high = np.minimum(first, second), np.maximum(first, second)
    unknown = ~np.isfinite(change + tolerance + errors)
    return np.where(unknown, -np.inf, low), np.where(unknown, np.inf, high)


def find_schedule(
    updates: UpdateTable,
    change: FloatArray,
    errors: FloatArray,
    tolerance: FloatArray,
    upper_bound: float = 1.0,
) -> Schedule | None:
    """Return the simplest schedule of α up to `upper_bound` for which `change` = α·`errors`.

    `errors` has a column for each candidate TD error, and each update may have used any of them.
    Return None if no schedule fits.
    """
    low, high = compute_implied_alpha(change, errors, tolerance)
    low, high = np.maximum(low, 0), np.minimum(high, upper_bound)
    if not (low <= high).any(axis=1).all():
        return None

    is_informative = (np.where(low <= high, high - low, 0) < _MAX_INFORMATIVE_WIDTH).all(axis=1)
    for counter, read_counter in list(_COUNTERS.items())[:-1]:
        counter_values = read_counter(updates)
        size = 1 if counter == "constant" else counter_values.max(initial=0) + 2
        for constrain in _list_constraints(counter, counter_values[is_informative]):
            initial_bounds = np.zeros(size), np.full(size, upper_bound)
            bounds = _propagate_bounds(counter_values, (low, high), initial_bounds, constrain)
            # An α of 0 is a defect, not a schedule, unless it has decayed to 0 over time.
            is_time = counter in ("constant", "episode", "step")
            may_reach_0 = is_time and constrain is _constrain_decreasing
            if bounds and (may_reach_0 or bounds[1].min() > _MIN_NONZERO_ALPHA):
                return Schedule(counter, *bounds)
    return _fit_per_pair_schedule(updates, low[:, 0], high[:, 0], upper_bound)


def _list_constraints(counter: str, informative_values: IntArray) -> list[Constraint]:
    """List the shapes to try. A looser one needs more informative updates, or it fits anything."""
    count = len(informative_values)
    if count < _MIN_COUNT_FOR_INCREASE or counter in ("constant", "step of the episode"):
        return [_constrain_decreasing]
    if counter != "episode" or count < _MIN_COUNT_PER_EPISODE * len(np.unique(informative_values)):
        return [_constrain_decreasing, _constrain_increasing]
    return [_constrain_decreasing, _constrain_increasing, lambda low, high: (low, high)]


def _propagate_bounds(
    counter_values: IntArray, options: Bounds, bounds: Bounds, constrain: Constraint
) -> Bounds | None:
    """Tighten `bounds` and eliminate `options` alternately, until neither changes.

    Return None if the bounds become inconsistent.
    """
    (low, high), (lower, upper) = options, bounds
    possible = low <= high
    while (lower <= upper).all():
        np.maximum.at(lower, counter_values, np.where(possible, low, np.inf).min(axis=1))
        np.minimum.at(upper, counter_values, np.where(possible, high, -np.inf).max(axis=1))
        lower, upper = constrain(lower, upper)
        still_possible = (
            possible & (low <= upper[counter_values, None]) & (high >= lower[counter_values, None])
        )
        if (still_possible == possible).all() and (lower <= upper).all():
            return lower, upper
        possible = still_possible
    return None


def _constrain_decreasing(low: FloatArray, high: FloatArray) -> Bounds:
    """Tighten the bounds `low` and `high` of a sequence that never increases."""
    return np.maximum.accumulate(low[::-1])[::-1], np.minimum.accumulate(high)


def _constrain_increasing(low: FloatArray, high: FloatArray) -> Bounds:
    """Tighten the bounds `low` and `high` of a sequence that never decreases."""
    return np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]


def _fit_per_pair_schedule(
    updates: UpdateTable, low: FloatArray, high: FloatArray, upper_bound: float
) -> Schedule | None:
    """Fit an α that decreases slowly at nearly every visit to each pair, or return None.

    A wrong target can also make α appear to decrease, but quickly.
    """
    order = np.argsort(updates.pair, kind="stable")
    exact = order[(high - low)[order] < _MAX_EXACT_WIDTH]
    earlier, later = exact[:-1], exact[1:]
    is_decreasing = (high[later] < low[earlier])[updates.pair[earlier] == updates.pair[later]]
    is_slow = (high * updates.visits**2)[exact] >= 0.1 * high[exact].max(initial=0)
    if (
        len(is_decreasing) < _MIN_REVISIT_COUNT
        or is_decreasing.mean() <= _MIN_DECREASING_FRACTION
        or not is_slow.all()
        or high.min() < _MIN_NONZERO_ALPHA
    ):
        return None

    pairs = updates.history.step_pairs
    lower, upper = np.zeros(len(pairs)), np.full(len(pairs), upper_bound)
    lower[updates.step], upper[updates.step] = low, high
    # Offset each pair below the previous one, so that one pass handles all pairs.
    order = np.argsort(pairs, kind="stable")
    shift = 2 * upper_bound * pairs[order]
    lows, highs = _constrain_decreasing(lower[order] - shift, upper[order] - shift)
    lower[order], upper[order] = lows + shift - 1e-9, highs + shift + 1e-9
    return Schedule("per-pair visits", lower, upper) if (lower <= upper).all() else None
