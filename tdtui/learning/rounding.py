"""Rounding of an update for display, such that the displayed operands give the displayed results.

Stored values (the old, the bootstrapped and the new one) are rounded as usual, because they also
appear elsewhere. The target and δ are recomputed from the displayed operands. The precision is the
lowest at which these also give the new value.
"""

from dataclasses import dataclass
from math import isfinite

from tdtui.formatting import format_decimal, format_significant
from tdtui.learning.step_record import Update

MAX_REWARD_TERMS = 3  # more rewards are displayed as their discounted sum
_MAX_RESOLVING_DECIMALS = 5  # a δ below this precision is displayed as 0
_MAX_EXTRA_DECIMALS = 2
_MAX_FIXED_POINT = 1e6  # larger values are displayed with two significant digits


@dataclass(frozen=True)
class RoundedUpdate:
    """The precision of an update, with its target and δ as they are displayed."""

    decimals: int
    target: float
    delta: float
    is_exact: bool  # if false, the equations are written with ≈

    def format_value(self, value: float, show_sign: bool = False) -> str:
        """Format `value` with `decimals` places, and with a plus sign if `show_sign` is true."""
        value = round(value, self.decimals)
        return format_decimal(value, self.decimals, show_sign and value != 0)


def sum_rewards(update: Update) -> float:
    """Return the discounted sum of the rewards in the target of `update`."""
    return sum(term.weight * term.value for term in update.terms if term.kind == "reward")


def round_update(update: Update) -> RoundedUpdate:
    """Choose the precision of `update`: enough to resolve δ, and for its equations to hold."""
    magnitude = max(abs(update.old), abs(update.target))
    default_decimals = 4 if 0 < magnitude < 1 else 2
    if not isfinite(update.delta) or magnitude >= _MAX_FIXED_POINT:
        return RoundedUpdate(default_decimals, update.target, update.delta, is_exact=False)
    resolving = range(default_decimals, _MAX_RESOLVING_DECIMALS + 1)
    min_decimals = next((n for n in resolving if abs(update.delta) >= 10**-n), default_decimals)
    step_size = _round_factor(update.alpha) * _round_factor(
        1 if update.weight is None else update.weight
    )
    for decimals in range(min_decimals, min_decimals + _MAX_EXTRA_DECIMALS + 1):
        unit, old = 10**-decimals, round(update.old, decimals)
        exact_target = _compute_displayed_target(update, decimals)
        target = round(exact_target, decimals)
        new_error = max(
            abs(old + step_size * (operand - old) - round(update.new, decimals))
            for operand in (exact_target, target)
        )
        if new_error <= 0.50001 * unit and abs(target - update.target) <= 1.5 * unit:
            return RoundedUpdate(decimals, target, target - old, is_exact=True)
    target = round(update.target, min_decimals)
    return RoundedUpdate(min_decimals, target, target - round(update.old, min_decimals), False)


def _round_factor(value: float) -> float:
    """Return `value` as `format_significant` displays it."""
    return float(format_significant(value).replace("−", "-").replace(",", ""))


def _compute_displayed_target(update: Update, decimals: int) -> float:
    """Return the sum of the terms of `update`, each as displayed with `decimals` places."""
    rewards = [term for term in update.terms if term.kind == "reward"]
    if len(rewards) > MAX_REWARD_TERMS:
        total = round(sum_rewards(update), decimals)
    else:
        total = sum(_round_factor(term.weight) * _round_factor(term.value) for term in rewards)
    total += sum(
        _round_factor(term.weight) * term.value for term in update.terms if term.kind == "bonus"
    )
    return total + sum(
        _round_factor(term.weight) * round(term.value, decimals)
        for term in update.terms
        if term.kind == "estimate"
    )
