"""Validate single values in a file: rewards, probabilities, flags and text."""

import math
from typing import Any

from tdtui.errors import InputError
from tdtui.formatting import format_count, format_repr, normalize_symbol, sanitize_line
from tdtui.settings import MAX_VALUE
from tdtui.worlds.grid import (
    RandomReward,
    Reward,
)

KeyPath = tuple[str | int, ...]

MAX_REWARD_VALUES = 20


class ValidationError(InputError):
    """An invalid part of a world. `key_path` is that part's path in a TOML file."""

    def __init__(self, message: str, key_path: KeyPath = ()) -> None:
        super().__init__(message)
        self.key_path = key_path


class UnknownKeyError(ValidationError):
    """The key itself is invalid, not its value."""


def is_number_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high


def validate_reward(raw_value: object, *key_path: str) -> Reward:
    """Parse `raw_value`: a number, a list of equally likely numbers, or a table of `values` and
    `chances`. `key_path` locates it in errors.
    """
    if isinstance(raw_value, RandomReward):
        raw_value = {"values": raw_value.values, "chances": raw_value.probabilities}
    if isinstance(raw_value, list):
        raw_value = {"values": raw_value, "chances": [1 / len(raw_value) for _ in raw_value]}
    if not isinstance(raw_value, dict):
        return _validate_reward_value(raw_value, *key_path)
    values, probabilities = raw_value.get("values"), raw_value.get("chances")
    if not (
        raw_value.keys() == {"values", "chances"}
        and isinstance(values, list | tuple)
        and isinstance(probabilities, list | tuple)
    ):
        raise ValidationError(
            "write a random reward as [-12, 10], or as { values = [0, 10], chances = [0.9, 0.1] }.",
            key_path,
        )
    if not 1 <= len(values) <= MAX_REWARD_VALUES:
        raise ValidationError(
            f"a random reward has 1 to {MAX_REWARD_VALUES} values, not {len(values):,}.", key_path
        )
    if len(probabilities) != len(values):
        raise ValidationError(
            f"this reward has {format_count(len(values), 'value')}, but chances has "
            f"{format_count(len(probabilities), 'number')}. Give one probability for each value.",
            key_path,
        )
    amounts = [_validate_reward_value(value, *key_path) for value in values]
    probabilities = [
        parse_probability(probability, *key_path, "chances") for probability in probabilities
    ]
    if not math.isclose(sum(probabilities), 1, rel_tol=1e-12):
        raise ValidationError(
            f'chances must add up to 1, not {sum(probabilities):.13g}. Write a third as "1/3".',
            key_path,
        )
    possible = tuple(
        value for value, probability in zip(amounts, probabilities, strict=True) if probability
    )
    if len(set(possible)) == 1:
        return possible[0]
    return RandomReward(
        possible, tuple(probability for probability in probabilities if probability)
    )


def _validate_reward_value(value: Any, *key_path: str) -> float:
    if not is_number_between(value, -MAX_VALUE, MAX_VALUE):
        expected = f"a number from -{MAX_VALUE:,} to {MAX_VALUE:,}"
        if isinstance(value, str):
            expected += ", without quotes"
        raise make_value_error(value, expected, *key_path)
    return float(value)


def parse_probability(value: Any, *key_path: str) -> float:
    """Parse `value`, a number or text such as 2/3, from 0 to 1. `key_path` locates it in errors."""
    number = value
    if isinstance(value, str):
        numerator, slash, denominator = normalize_symbol(value).partition("/")
        try:
            number = float(numerator) / float(denominator if slash else 1)
        except ValueError, ZeroDivisionError:
            number = None
    if not is_number_between(number, 0, 1):
        raise make_value_error(value, 'a probability from 0 to 1, such as 0.2 or "2/3"', *key_path)
    return abs(float(number))  # no -0.0


def validate_boolean(value: object, *key_path: str) -> bool:
    if not isinstance(value, bool):
        raise make_value_error(value, "true or false, without quotes", *key_path)
    return value


def validate_text(value: object, *key_path: str) -> str:
    if not isinstance(value, str):
        raise make_value_error(value, "text in quotes", *key_path)
    return sanitize_line(value)


def make_value_error(value: object, expected: str, *key_path: str | int) -> ValidationError:
    """Build the error 'KEY must be `expected`, not `value`' for the last key of `key_path`."""
    return ValidationError(
        f"{sanitize_line(str(key_path[-1]))[:40]} must be {expected}, not {format_repr(value)}.",
        key_path,
    )
