"""Which TD targets might the agent use, and what δ does each give?

`TargetRule(Bootstrap.MAX, 0.9)` is Q-learning's R + 0.9·max Q(S′,·). The candidates also include
common errors in n-step returns, such as an estimate that is discounted by γ instead of γⁿ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdtui.checker.analysis.schedule import Schedule
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.declared_settings import SUPPORTED_ALGORITHMS, Bootstrap, DeclaredSettings
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray


class ReturnForm(NamedTuple):
    """A form of n-step return: target = sum_rewards(…) + γ^get_exponent(n)·estimate."""

    cause: str = ""
    detail: str = ""
    sum_rewards: Callable[[UpdateTable, float], FloatArray] = UpdateTable.compute_returns
    get_exponent: Callable[[IntArray], IntArray] = lambda n: n


def _sum_without_newest(updates: UpdateTable, gamma: float) -> FloatArray:
    """Return the discounted reward sum of each of `updates`, omitting its last reward."""
    newest = gamma ** (updates.reward_count - 1) * updates.rewards[updates.last_reward_step]
    return updates.compute_returns(gamma) - newest


def _sum_without_nth(updates: UpdateTable, gamma: float) -> FloatArray:
    """Return each discounted reward sum, omitting the last reward only if the window has all n."""
    is_full = updates.reward_count == updates.timing.n
    return np.where(is_full, _sum_without_newest(updates, gamma), updates.compute_returns(gamma))


def _sum_one_step_early(updates: UpdateTable, gamma: float) -> FloatArray:
    """Return each discounted reward sum over a window that starts and ends one step too early."""
    return updates.previous_reward + gamma * _sum_without_newest(updates, gamma)


def _sum_with_extra_discount(updates: UpdateTable, gamma: float) -> FloatArray:
    return gamma * updates.compute_returns(gamma)


TEXTBOOK_RETURN = ReturnForm()
_DISCOUNT_MISSING, _OFF_BY_ONE = "discount-missing", "n-step-off-by-one"
_DEFECTIVE_RETURNS = (
    ReturnForm(_DISCOUNT_MISSING, "The estimate is not discounted.", get_exponent=np.zeros_like),
    ReturnForm(
        _DISCOUNT_MISSING, "The estimate is discounted by γ, not γⁿ.", get_exponent=np.ones_like
    ),
    ReturnForm(
        _DISCOUNT_MISSING,
        "The rewards are not discounted.",
        lambda updates, _: updates.compute_returns(1.0),
    ),
    ReturnForm(
        _OFF_BY_ONE, "The estimate is discounted n − 1 times.", get_exponent=lambda n: n - 1
    ),
    ReturnForm(
        _OFF_BY_ONE, "The estimate is discounted n + 1 times.", get_exponent=lambda n: n + 1
    ),
    ReturnForm(_OFF_BY_ONE, "Each reward is discounted once too often.", _sum_with_extra_discount),
    ReturnForm(
        _OFF_BY_ONE,
        "Everything is discounted once too often.",
        _sum_with_extra_discount,
        lambda n: n + 1,
    ),
    ReturnForm(_OFF_BY_ONE, "The newest reward is left out.", _sum_without_newest),
    ReturnForm(_OFF_BY_ONE, "The n-th reward is left out.", _sum_without_nth),
    ReturnForm(_OFF_BY_ONE, "The rewards start one step early.", _sum_one_step_early),
)
_GREEDY = Schedule.from_constant(0.0)


@dataclass(frozen=True)
class TargetRule:
    """A formula for the TD target: discounted rewards plus a discounted `bootstrap` estimate."""

    bootstrap: Bootstrap
    gamma: float = 1.0
    epsilon: Schedule = _GREEDY
    return_form: ReturnForm = TEXTBOOK_RETURN
    is_masked: bool = False  # the max is over the allowed actions, which include all that are tried

    def compute_estimates(
        self, values: FloatArray, epsilon: FloatArray | float, was_tried: BoolArray
    ) -> FloatArray:
        """Return the bootstrap estimate for each A′, from Q(S′,·) on the last axis of `values`."""
        if self.bootstrap in (Bootstrap.NEXT, Bootstrap.ANY):
            return values
        allowed_values = np.where(was_tried, values, -np.inf) if self.is_masked else values
        best: FloatArray = allowed_values.max(axis=-1, keepdims=True)
        if self.bootstrap is Bootstrap.EXPECTED:
            best -= epsilon * (best - values.mean(axis=-1, keepdims=True))
        return np.maximum(values, best, dtype=float) if self.is_masked else best

    def _list_estimates(self, updates: UpdateTable) -> FloatArray:
        """Return the [row, option] estimates that `updates` may have used, likeliest first."""
        was_tried = updates.history.was_tried[updates.next_state]
        epsilon, _ = self.epsilon.estimate_values(updates)
        options = self.compute_estimates(updates.next_values, epsilon[:, None], was_tried)
        if self.bootstrap is Bootstrap.NEXT:
            options = np.take_along_axis(options, updates.next_action[:, None], axis=1)
        options = np.sort(options) if self.is_masked else -np.sort(-options)
        return np.where(updates.is_continuing[:, None], options, 0)

    def compute_discount(self, updates: UpdateTable) -> FloatArray:
        """Return the factor on the bootstrap estimate in each of `updates`: γⁿ if correct."""
        exponent = self.return_form.get_exponent(updates.reward_count)
        return np.power(self.gamma, exponent, dtype=float)

    def compute_td_errors(self, updates: UpdateTable) -> FloatArray:
        """Return δ as [row, option], with an option for each candidate estimate."""
        partial_errors = self.return_form.sum_rewards(updates, self.gamma) - updates.old
        discounts = self.compute_discount(updates)
        return partial_errors[:, None] + discounts[:, None] * self._list_estimates(updates)

    def compute_tolerance(self, updates: UpdateTable) -> FloatArray:
        """Return the tolerance of each change, from rounding and from the uncertainty of ε."""
        if self.bootstrap is not Bootstrap.EXPECTED:
            return updates.tolerance
        _, uncertainty = self.epsilon.estimate_values(updates)
        return updates.tolerance + uncertainty * compute_max_mean_gap(updates)


def list_candidate_bootstraps(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> list[Bootstrap]:
    """List the bootstraps that `updates` may use, the declared algorithm's first."""
    if updates.history.value_kind == "V" or updates.timing.n == np.inf:
        return [Bootstrap.NEXT]
    if updates.trace_rule and updates.trace_rule.watkins_cut:
        return [Bootstrap.MAX]
    declared = SUPPORTED_ALGORITHMS[declared_settings.get("algo", "sarsa")].bootstrap
    return list(dict.fromkeys([declared, Bootstrap.NEXT, Bootstrap.MAX, Bootstrap.EXPECTED]))


def list_candidate_targets(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> list[TargetRule]:
    """List the target rules to fit to `updates`, correct ones before defective ones."""
    targets = []
    for bootstrap in list_candidate_bootstraps(updates, declared_settings):
        targets.append(TargetRule(bootstrap))
        if bootstrap is Bootstrap.MAX and not updates.history.was_tried[updates.history.S].all():
            targets.append(TargetRule(bootstrap, is_masked=True))
    if updates.timing.n > 1:
        targets += [TargetRule(Bootstrap.NEXT, return_form=form) for form in _DEFECTIVE_RETURNS]
    return targets


def compute_max_mean_gap(updates: UpdateTable) -> FloatArray:
    """Return max − mean of Q(S′,·). The ε-greedy expectation is the max minus ε times this."""
    values = updates.next_values
    return np.where(updates.is_continuing, values.max(axis=1) - values.mean(axis=1), 0)
