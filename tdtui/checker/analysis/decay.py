"""Which settings describe a fitted schedule, and are they the declared ones?

An α of 0.5, 0.45 and 0.405 in the first three episodes is `DecayFit(0.5, 0.9)`: --alpha 0.5 with
--alpha-decay 0.9. `build_declared_schedule` is the inverse.
"""

from typing import Any, NamedTuple

import numpy as np

from tdtui.checker.analysis.estimation import find_shortest_decimal, list_roundings
from tdtui.checker.analysis.schedule import Schedule
from tdtui.checker.analysis.updates import MIN_CHANGE_COUNT, UpdateTable
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.worlds.transitions import FloatArray, IntArray

_TOLERANCE_FACTOR = 1 + 1e-9
_MAX_PRECISE_WIDTH = 0.02  # the relative width of bounds from which a decay factor is measured
_MIN_DECAY_FACTOR = 0.05  # per episode
_MIN_EXACT_EPISODE_COUNT = 5  # episodes with changes, for a fitted decay to fix the initial value

type Decay = str | float  # a value of --alpha-decay, "other" (decreasing) or "varies"


class DecayFit(NamedTuple):
    initial_value: float | None  # None if no update shows it
    decay: Decay = "none"
    matches_declared: bool = True

    @property
    def has_named_decay(self) -> bool:
        return self.decay not in ("other", "varies")

    def to_settings(self, key: str) -> dict[str, Any]:
        """Return the setting `key` and, unless it is constant, its decay setting."""
        if self.decay == "none":
            return {key: self.initial_value}
        return {key: self.initial_value, f"{key}-decay": self.decay}


def fit_decay(
    schedule: Schedule, updates: UpdateTable, key: str, declared_settings: DeclaredSettings
) -> DecayFit:
    """Describe `schedule` as the setting `key`, and compare it with `declared_settings`."""
    initial_value = declared_settings.get(key)
    decay = declared_settings.get(f"{key}-decay")
    if not schedule.is_observed or not len(updates):
        return DecayFit(initial_value, decay or "none")
    fit = _match_named_decay(schedule, updates, initial_value, decay)
    start_matches = initial_value is None or _may_start_at(initial_value, schedule, updates, fit)
    may_be_miscounted = not fit.has_named_decay and _may_hide_evaluation(updates)
    decay_matches = decay is None or _are_decays_equivalent(decay, fit.decay) or may_be_miscounted
    return fit._replace(matches_declared=bool(start_matches and decay_matches))


def _are_decays_equivalent(first: Decay, second: Decay) -> bool:
    """Test whether `first` and `second` match, for factors within 1% of 1 − `first`.

    The tolerance is needed because exp(−x) is often declared as 1 − x.
    """
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return abs(first - second) <= (1 - first) / 100


def _match_named_decay(
    schedule: Schedule, updates: UpdateTable, initial_value: float | None, decay: Decay | None
) -> DecayFit:
    """Find a named decay that fits `schedule`, trying `initial_value` and `decay` first."""
    low, high = schedule.get_bounds(updates)
    episodes = _count_prior_learning_episodes(updates.history)[updates.episode]
    width = np.nan_to_num((high - low) / high)
    precise_rows = np.flatnonzero(width <= max(_MAX_PRECISE_WIDTH, width.min()))
    first, last = precise_rows[0], precise_rows[-1]
    factor = (high[last] / high[first]) ** (1 / (episodes[last] - episodes[first]))
    factors = [rounded for (rounded,) in list_roundings(factor) if _MIN_DECAY_FACTOR < rounded < 1]

    def compute_initial_bounds(candidate: Decay, extra_decays: int = 0) -> tuple[float, float]:
        """Return bounds on the initial value, if it decays `extra_decays` times before use."""
        multiplier = compute_decay_multiplier(
            candidate, episodes + extra_decays, updates.visits + extra_decays
        )
        lower = np.nanmax(low / multiplier) / _TOLERANCE_FACTOR
        upper = np.nanmin(high / multiplier) * _TOLERANCE_FACTOR
        return lower, min(upper, 1)

    for candidate in (decay or "none", "none", "visits", "episode", *factors):
        lower, upper = compute_initial_bounds(candidate)
        lower_early, upper_early = compute_initial_bounds(candidate, extra_decays=1)
        if initial_value and (
            lower <= initial_value <= upper or lower_early <= initial_value <= upper_early
        ):
            return DecayFit(initial_value, candidate)
        if lower <= upper:
            return DecayFit(find_shortest_decimal(lower, upper), candidate)
    is_decreasing = (np.diff(schedule.high) <= 0).all() or schedule.counter == "per-pair visits"
    first_value = find_shortest_decimal(low[first], high[first])
    return DecayFit(first_value, "other" if is_decreasing else "varies")


def _may_start_at(
    initial_value: float, schedule: Schedule, updates: UpdateTable, fit: DecayFit
) -> bool:
    """Return whether `fit` starts at `initial_value`, or is too imprecise to rule that out."""
    if initial_value == fit.initial_value:
        return True
    low, high = schedule.get_bounds(updates)
    if fit.decay == "varies":
        return bool(low[low > 0].min(initial=1) / 2 <= initial_value <= 2 * high.max())
    episodes = np.unique(updates.episode[updates.has_changed])
    is_observed_late = len(episodes) and episodes[0] > 0
    is_brief = updates.change_count < MIN_CHANGE_COUNT or (is_observed_late and len(episodes) == 1)
    is_exact = (
        fit.has_named_decay
        and len(episodes) >= _MIN_EXACT_EPISODE_COUNT
        and not _may_hide_evaluation(updates)
    )

    if is_brief and is_observed_late:
        upper = 1.0
    elif is_brief or (fit.decay != "none" and not is_exact):
        upper = 2.01 * high[0]  # as if it had been halved before its first use
    else:
        upper = high[0]
    return bool(low.max() / _TOLERANCE_FACTOR <= initial_value <= upper * _TOLERANCE_FACTOR)


def select_expected_schedule(
    actual: Schedule, updates: UpdateTable, key: str, declared_settings: DeclaredSettings
) -> Schedule:
    """Return the `actual` schedule of `key`, or the declared one if the two conflict."""
    fit = fit_decay(actual, updates, key, declared_settings)
    if not fit.matches_declared:
        settings = {key: fit.initial_value or 0.0, **declared_settings}
        return build_declared_schedule(updates.history, key, settings)
    if actual.is_constant and fit.initial_value:
        return Schedule.from_constant(fit.initial_value)
    return actual


def build_declared_schedule(
    history: AgentHistory, key: str, declared_settings: DeclaredSettings
) -> Schedule:
    """Return the schedule that `declared_settings` specify for `key`, alpha or epsilon."""
    initial_value = declared_settings.get(key, 0.0)
    decay = declared_settings.get(f"{key}-decay", "none")
    if decay == "none":
        return Schedule.from_constant(initial_value)
    visits = np.arange(len(history) + 1).clip(1)
    episodes = _count_prior_learning_episodes(history)
    values = initial_value * compute_decay_multiplier(decay, episodes, visits)
    return Schedule("visits" if decay == "visits" else "episode", values, values)


def compute_decay_multiplier(
    decay: Decay | None, episodes: IntArray, visits: IntArray
) -> FloatArray:
    """Return the factor by which `decay` scales a setting after `episodes` or `visits`."""
    if decay == "visits":
        return 1 / visits
    if decay == "episode":
        return 1 / (episodes + 1)
    return np.power(decay if isinstance(decay, float) else 1.0, episodes, dtype=float)


def _count_prior_learning_episodes(history: AgentHistory) -> IntArray:
    """Count, for each episode, the earlier episodes that were not evaluation."""
    learning = history.is_learning[history.episode_offsets[:-1]]
    return np.cumsum(learning) - learning


def _may_hide_evaluation(updates: UpdateTable) -> bool:
    """Return whether some episode changed no value, and so may not have advanced a decay."""
    return len(np.unique(updates.episode)) > len(np.unique(updates.episode[updates.change != 0]))
