"""Colour scales: sequential colormaps for magnitudes, and diverging ones for signed values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from rich.color import Color
from rich.segment import Segment

from tdtui.formatting import format_to_width
from tdtui.rendering.styles import DisplayOptions, Line, blend, make_style
from tdtui.worlds.transitions import FloatArray, IntArray

SHADE_COUNT = 33  # odd, so that zero maps to the middle shade
_MIN_POSITIVE_SHADE = 8  # the shade of the least value above 0, on a scale that starts at 0
DARK_FOREGROUND, LIGHT_FOREGROUND = "#0b0e14", "#ffffff"

# Keyed by (is_dark, is_diverging). Interpolated shades would merge on a terminal with 256 or 16
# colours, so `_LOW_COLOUR_STOPS` lists exact palette entries, by (colour_count, is_diverging).
_STOPS = {
    (True, False): ("#271f57", "#28377a", "#21518a", "#186885", "#13797a", "#1d8657"),
    (False, False): ("#a59be0", "#96aeea", "#8cc4e6", "#8fd9d4", "#a5e6b8", "#cdf0a6"),
    (True, True): ("#ff9d4d", "#9a5426", "#2a303d", "#2a6399", "#62b6ff"),
    (False, True): ("#d9690f", "#f5bd8a", "#f1efe8", "#9cc6f0", "#2a7ad4"),
}
_LOW_COLOUR_STOPS = {
    (256, False): ("#00005f", "#000087", "#005f87", "#008787", "#00875f", "#00af5f"),
    (256, True): ("#ff8700", "#d75f00", "#875f00", "#585858", "#005f87", "#0087d7", "#5fafff"),
    (16, False): ("#0000aa", "#00aaaa", "#00aa00"),
    (16, True): ("#ffff55", "#aa5500", "#555555", "#0000aa", "#55ffff"),
}
_LIGHT_256 = ("#afafff", "#87afff", "#87d7ff", "#87d7d7", "#afffd7", "#d7ffaf")


@cache
def get_colormap(display: DisplayOptions, is_diverging: bool) -> tuple[str, ...]:
    """Return `SHADE_COUNT` hex colours that `display` can show, from lowest to highest."""
    if discrete_colours := _LOW_COLOUR_STOPS.get((display.colour_count, is_diverging)):
        if (display.colour_count, display.is_dark, is_diverging) == (256, False, False):
            discrete_colours = _LIGHT_256
        return tuple(
            discrete_colours[shade * len(discrete_colours) // SHADE_COUNT]
            for shade in range(SHADE_COUNT)
        )
    stops = _STOPS[display.is_dark, is_diverging]
    positions = np.linspace(0, len(stops) - 1, SHADE_COUNT).tolist()
    return tuple(blend(stops[int(x)], stops[math.ceil(x)], x % 1) for x in positions)


@cache
def _compute_luminance(colour: str) -> float:
    red, green, blue = (part**2.2 for part in Color.parse(colour).get_truecolor().normalized)
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


def compute_contrast(colour: str, other: str) -> float:
    """Return the WCAG contrast ratio of two colours, from 1 to 21."""
    darker, lighter = sorted((_compute_luminance(colour), _compute_luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


@cache
def choose_foreground(background: str) -> str:
    """Return the dark or the light foreground, whichever contrasts more with `background`."""
    return max(
        DARK_FOREGROUND,
        LIGHT_FOREGROUND,
        key=lambda foreground: compute_contrast(foreground, background),
    )


def ensure_contrast(foreground: str, background: str, min_ratio: float = 4.5) -> str:
    """Lighten or darken `foreground` until its contrast with `background` is `min_ratio`."""
    shades = (blend(foreground, choose_foreground(background), step / 5) for step in range(5))
    return next(
        (shade for shade in shades if compute_contrast(shade, background) >= min_ratio),
        choose_foreground(background),
    )


@dataclass(frozen=True)
class ColourScale:
    low: float = 0.0
    high: float = 0.0
    is_diverging: bool = False
    is_logarithmic: bool = False
    clipped_ends: tuple[bool, bool] = (False, False)
    # The limits before rounding. They affect only the legend.
    data_range: tuple[float, float] | None = field(default=None, compare=False)

    @classmethod
    def from_values(
        cls, layers: Sequence[FloatArray], is_diverging: bool = False, is_logarithmic: bool = False
    ) -> ColourScale:
        """Fit one scale to all `layers`, ignoring NaN and a few far outliers."""
        values = np.concatenate(layers)
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(is_diverging=is_diverging)
        if is_diverging:
            values = np.abs(values)
        outlier_count = 0 if is_logarithmic or len(values) < 12 else max(1, len(values) // 25)
        ranks = [0, outlier_count, len(values) - 1 - outlier_count, len(values) - 1]
        minimum, low, high, maximum = np.partition(values, ranks)[ranks].tolist()
        tolerance = 2 * (high - low) or math.inf
        clips_low, clips_high = minimum < low - tolerance, maximum > high + tolerance
        low, high = low if clips_low else minimum, high if clips_high else maximum
        if is_diverging:
            high = _round_outward(0, high)[1]
            return cls(-high, high, True, clipped_ends=(clips_high, clips_high))
        start, end = (low, high) if is_logarithmic else _round_outward(low, high)
        return cls(start, end, False, is_logarithmic, (clips_low, clips_high), (low, high))

    def to_shades(self, values: FloatArray) -> IntArray:
        """Map `values` to colormap indices, and NaN to −1."""
        low, high = self.low, self.high
        if self.is_logarithmic:
            values, low, high = np.log(values), math.log(low or 1), math.log(high or 1)
        if high > low:
            fraction = (values - low) / (high - low)
        else:
            fraction = np.where(np.isnan(values), np.nan, 0.5)
        shades = np.rint(fraction.clip(0, 1) * (SHADE_COUNT - 1))
        if low == 0 and not self.is_logarithmic:  # keep tiny positive values visible
            shades = np.where(
                values > 0,
                _MIN_POSITIVE_SHADE + shades * (1 - _MIN_POSITIVE_SHADE / (SHADE_COUNT - 1)),
                shades,
            )
        return np.where(np.isnan(shades), -1, shades).astype(np.int64)

    def render_legend(self, display: DisplayOptions, swatch_count: int) -> Line:
        """Render `swatch_count` colours over the range of the data, with no background."""
        if self.low == self.high:
            return []
        ends = self.data_range or (self.low, self.high)
        low, high = (format_to_width(end, 5) or format_to_width(end, 7) for end in ends)
        low, high = (end.rstrip("0").rstrip(".") if "." in end else end for end in (low, high))
        if self.clipped_ends[0]:
            low = f"≤{low}"
        if self.clipped_ends[1]:
            high = f"≥{high}"
        dim, colours = make_style(display.palette.dim), get_colormap(display, self.is_diverging)
        first, last = self.to_shades(np.array(ends)).tolist()
        shades = np.linspace(first, last, swatch_count).round().astype(int).tolist()
        swatches = [Segment("▄", make_style(colours[shade])) for shade in shades]
        return [Segment(f"{low} ", dim), *swatches, Segment(f" {high}", dim)]


def _round_outward(low: float, high: float) -> tuple[float, float]:
    """Widen the range to round numbers, so that the colours are stable between frames."""
    if high - low < 1e-12:
        return low, high
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    return math.floor(low / unit) * unit, math.ceil(high / unit) * unit
