"""The numbers of a backup as text, such that the displayed operands give the displayed results."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from tdtui.formatting import format_significant
from tdtui.planning.backup import ActionBackup, Backup

_MAX_DECIMALS = 6


class Precision(NamedTuple):
    decimals: int  # of Q and of the new value
    operand_decimals: int  # of V(S′): the same, or one more if the sums need it


@lru_cache(maxsize=256)
def format_factor(value: float) -> str:
    """Format a probability, a reward or γ: as a short decimal, or else as a simple fraction."""
    text = format_significant(value, 6)
    if math.isclose(_parse_number(text), value, rel_tol=1e-12):
        return text
    fraction = Fraction(value).limit_denominator(100)
    if math.isclose(fraction, value, rel_tol=1e-12):
        return str(fraction).replace("-", "−")
    return format_significant(value)


def format_fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}".replace("-", "−")


@lru_cache(maxsize=1024)
def _parse_number(text: str) -> float:
    return float(Fraction(text.replace("−", "-").replace(",", "")))


def _round_factor(value: float) -> float:
    return _parse_number(format_factor(value))


def _rounds_to(total: float, result: float, decimals: int) -> bool:
    return abs(total - round(result, decimals)) <= 0.50001 * 10.0**-decimals


def is_action_sum_exact(action: ActionBackup, gamma: float, precision: Precision) -> bool:
    """Return whether the displayed outcomes of `action` add up to its displayed Q."""
    total = sum(
        _round_factor(outcome.probability)
        * (
            _round_factor(outcome.reward)
            + _round_factor(gamma) * round(next_value, precision.operand_decimals)
        )
        for outcome, next_value in zip(action.outcomes, action.next_values, strict=True)
    )
    return _rounds_to(total, action.value, precision.decimals)


def is_weighted_sum_exact(terms: Iterable[tuple[float, float]], result: str, decimals: int) -> bool:
    """Return whether `terms` (probability, value), as displayed, add up to the text `result`."""
    total = sum(_round_factor(weight) * round(value, decimals) for weight, value in terms)
    return _rounds_to(total, _parse_number(result), decimals)


def choose_precision(backup: Backup, magnitude: float) -> Precision:
    """Choose the decimals for `backup`, in a sweep whose largest absolute value is `magnitude`."""
    decimals = 2 if magnitude >= 10 else 3
    if 0 < (largest := max(abs(action.value) for action in backup.actions)) < 0.01:
        decimals = min(1 - math.floor(math.log10(largest)), _MAX_DECIMALS)
    precision = Precision(decimals, decimals)
    if all(is_action_sum_exact(action, backup.gamma, precision) for action in backup.actions):
        return precision
    return Precision(decimals, decimals + 1)
