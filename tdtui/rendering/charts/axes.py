"""The ranges and round-number ticks of a chart."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tdtui.worlds.transitions import FloatArray

MARK_LABEL = "edit"


def locate_mark_label(
    marked_columns: Collection[int], is_free: Sequence[bool], label: str = MARK_LABEL
) -> dict[int, str]:
    """Map columns to the characters of one label, next to the last of `marked_columns` with space.

    `is_free` tells which columns may be overwritten. The result is empty if the label does not fit.
    """
    text = f" {label} "
    for mark in sorted(marked_columns, reverse=True):
        for start in (mark + 1, mark - len(text)):
            columns = range(start, start + len(text))
            if all(
                0 <= c < len(is_free) and is_free[c] and c not in marked_columns for c in columns
            ):
                return dict(zip(columns, text, strict=True))
    return {}


def compute_robust_range(arrays: Iterable[ArrayLike]) -> tuple[float, float]:
    """Return (low, high), with low < high, that covers `arrays` except for far outliers."""
    bounds: list[float] = []
    for array in arrays:
        values = np.asarray(array, float).ravel()
        values = np.sort(values[np.isfinite(values)])
        if not len(values):
            continue
        trim = math.ceil(len(values) / 20) if len(values) >= 5 else 0
        low, high = values[trim], values[-1 - trim]
        tolerance = (high - low) * max(0.6, 6 / len(values)) or math.inf
        bounds += [max(values[0], low - tolerance), min(values[-1], high + tolerance)]
    return ensure_nonempty_range(float(min(bounds)), float(max(bounds))) if bounds else (0.0, 1.0)


def ensure_nonempty_range(low: float, high: float) -> tuple[float, float]:
    if high - low > max(abs(high) * 1e-9, 1e-100):
        return low, high
    margin = abs(high) / 10 if abs(high) > 1e-90 else 1.0
    return low - margin, high + margin


def round_range_outward(low: float, high: float) -> tuple[float, float]:
    """Round `low` <= 0 and `high` >= 0 away from zero, to 1, 2 or 5 times a power of ten."""
    return -list_tick_steps(-low)[0] if low else 0.0, list_tick_steps(high)[0] if high else 0.0


def list_tick_steps(min_step: float, is_integer: bool = False) -> list[float]:
    """List the multiples 1, 2 and 5 of powers of ten from `min_step` up, for two decades."""
    min_step = max(min_step, 1.0) if is_integer else min_step
    power = 10.0 ** math.floor(math.log10(min_step))
    return [power * m for m in (1, 2, 5, 10, 20, 50, 100) if power * m >= min_step * (1 - 1e-9)]


def format_tick(value: float, step: float) -> str:
    if abs(value) < step / 2:
        return "0"
    if abs(value) >= 1e12 or step < 1e-5:
        text = f"{value:.3g}"
    elif step >= 1000 and abs(value) >= 1e4:
        text = f"{value / 1e6:,g}M" if abs(value) >= 1e6 else f"{value / 1e3:g}k"
    else:
        text = f"{value:,.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"
    return text.replace("-", "−")


@dataclass(frozen=True)
class YAxis:
    """A y axis whose ticks fall exactly on the middles of evenly spaced rows."""

    top: float
    row_height: float  # in data units
    ticks: dict[int, str]

    def to_rows(self, y: FloatArray) -> FloatArray:
        """Convert `y` to fractional rows from the top edge."""
        return (self.top - y) / self.row_height


def fit_y_axis(low: float, high: float, row_count: int) -> YAxis:
    """Return the finest axis with round ticks that shows `low` to `high` in `row_count` rows."""
    low, high = ensure_nonempty_range(low, high)
    if row_count < 4:
        unit = (high - low) / max(row_count - 1, 0.99)
        precision = (high - low) / 10
        ticks = (
            {row_count - 1: format_tick(low, precision), 0: format_tick(high, precision)}
            if row_count > 1
            else {}
        )
        return YAxis(high + (unit / 2 if row_count > 1 else 0.0), unit, ticks)
    gaps = range(max(2, row_count // 9), max(3, row_count // 3 + 2))
    choices = sorted(
        (step / gap, gap, step)
        for step in list_tick_steps((high - low) / row_count)
        for gap in gaps
    )
    for unit, gap, step in choices:
        first, last = math.floor(low / unit + 0.499), math.ceil(high / unit - 0.499)
        if (unused_rows := row_count - (last - first + 1)) < 0:
            continue
        # Spare rows go to both sides, but do not take an axis across zero.
        top = last + unused_rows // 2
        top = min(top, 0) if high <= 0 else max(top, row_count - 1) if low >= 0 else top
        labelled = range(top % gap, row_count, gap)
        ticks = {row: format_tick((top - row) * unit, step) for row in labelled}
        break
    return YAxis((top + 0.5) * unit, unit, ticks)


@dataclass(frozen=True)
class XAxis:
    low: float
    high: float
    is_logarithmic: bool
    column_count: int

    def _get_scaled_bounds(self) -> tuple[float, float]:
        return (
            (math.log(self.low), math.log(self.high))
            if self.is_logarithmic
            else (self.low, self.high)
        )

    def to_fraction(self, x: FloatArray) -> FloatArray:
        """Convert `x` to a position from 0 at the left end to 1 at the right."""
        low, high = self._get_scaled_bounds()
        return ((np.log(np.maximum(x, 1e-300)) if self.is_logarithmic else x) - low) / (high - low)

    def to_column(self, x: float) -> int | None:
        fraction = float(self.to_fraction(np.array([x]))[0])
        return (
            round(fraction * (2 * self.column_count - 1)) // 2
            if -1e-9 <= fraction <= 1 + 1e-9
            else None
        )

    def to_value(self, column: int) -> float:
        low, high = self._get_scaled_bounds()
        x = low + (high - low) * column / max(1, self.column_count - 1)
        return math.exp(x) if self.is_logarithmic else x

    def select_ticks(self, labels: Mapping[float, str]) -> list[tuple[float, str]]:
        """Return every nth item of `labels`, with n chosen so that they fit."""
        required_width = len(labels) * (max(map(len, labels.values())) + 2)
        return sorted(labels.items())[:: math.ceil(required_width / self.column_count)]

    def compute_ticks(self, is_integer: bool) -> list[tuple[float, str]]:
        if self.is_logarithmic and self.high >= 10 * self.low:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            is_wide = self.column_count >= 24 * math.log10(self.high / self.low)
            steps = [10.0**power for power in powers]
            factors = (1, 2, 5) if is_wide else (1,)
            return [(k * step, format_tick(k * step, step)) for step in steps for k in factors]
        step = list_tick_steps(
            (self.high - self.low) / max(2, min(12, self.column_count / 9)), is_integer
        )[0]
        multiples = range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
        return [(i * step, format_tick(i * step, step)) for i in multiples]
