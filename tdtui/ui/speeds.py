"""The playback speed presets. `--help` imports this module, so it must not import NumPy."""

import math
from contextlib import suppress

from tdtui.errors import InputError

SPEEDS = (1, 2, 5, 10, 30, 60, 200, 1_000, 5_000, 20_000, 100_000, 1_000_000, math.inf)
AUTO = 0.0  # a sentinel: SpeedController chooses the speed


def parse_speed(text: str) -> float:
    """Parse `text` as `auto`, `max` or a number of steps per second."""
    named_speeds = {"auto": AUTO, "max": math.inf}
    with suppress(ValueError):
        speed = named_speeds[text.lower()] if text.lower() in named_speeds else float(text)
        if speed >= 1 or text.lower() == "auto":
            return speed
    raise InputError(f"speed must be auto, max or at least 1 step a second, not {text!r}")
