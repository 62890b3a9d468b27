"""Rewards, fixed or random, as text: "-1", "-12 or 10", "0 (0.9) or 10 (0.1)"."""

import re

from tdtui.errors import InputError
from tdtui.formatting import format_float, format_probability, format_repr, normalize_symbol
from tdtui.worlds.grid import RandomReward, Reward
from tdtui.worlds.value_validation import validate_reward


def format_reward(reward: Reward, signed: bool = False) -> str:
    """Format `reward` as `parse_reward` accepts it. `signed` gives −12 or +10, for display."""

    def format_value(value: float) -> str:
        text = format_float(value + 0.0)  # −0.0 becomes 0.0
        if not signed:
            return text
        return f"+{text}" if value > 0 else text.replace("-", "−")

    if not isinstance(reward, RandomReward):
        return format_value(reward)
    if reward.is_uniform:
        return " or ".join(map(format_value, reward.values))
    pairs = zip(reward.values, reward.probabilities, strict=True)
    return " or ".join(
        f"{format_value(value)} ({format_probability(probability)})" for value, probability in pairs
    )


def parse_reward(text: str) -> Reward:
    """Parse `text`, a fixed or random reward as typed in the editor."""
    values, probabilities = [], []
    for part in normalize_symbol(text).replace("−", "-").split("OR"):
        value, bracket, probability = part.partition("(")
        try:
            values.append(float(value))
        except ValueError:
            raise InputError(
                "a reward is a number, or a random one such as -12 or 10, "
                f"or 0 (0.9) or 10 (0.1). {format_repr(text)} is neither."
            ) from None
        if bracket:
            probabilities.append(re.sub(r"\)\s*$", "", probability))
    if probabilities:
        return validate_reward({"values": values, "chances": probabilities}, "reward")
    return validate_reward(values, "reward")
