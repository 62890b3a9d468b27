"""Sparklines: solid bars of block characters, beside the bounds of their scale."""

from collections.abc import Collection

import numpy as np

from tdtui.rendering.charts.axes import MARK_LABEL, locate_mark_label
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.worlds.transitions import FloatArray

_BARS = " ▁▂▃▄▅▆▇█"
SCALE_WIDTH = 5  # columns to the left of the bars


def _format_bound(value: float) -> str:
    """Format `value`, which has one significant digit, in as few columns as possible."""
    divisor, suffix = (
        (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    )
    text = f"{value / divisor + 0.0:g}{suffix}"
    if len(text) >= SCALE_WIDTH:
        text = min(text.replace("0.", "."), f"{value:.0e}".replace("e-0", "e-"), key=len)
    return text.replace("-", "−")


def render_sparkline(
    styler: TextStyler,
    values: FloatArray,
    y_range: tuple[float, float],
    row_count: int,
    colour: str,
    marked_columns: Collection[int] = (),
    is_logarithmic: bool = False,
    mark_label: str = MARK_LABEL,
) -> list[Line]:
    """Render a bar for each of `values`, clamped to `y_range`, and a ┃ at `marked_columns`."""
    low, high = y_range
    fractions = (values.clip(low, high) - low) / (high - low)
    if is_logarithmic:
        fractions = np.log(values.clip(low, high) / low) / np.log(high / low)
    eighths = np.where(np.isnan(values), 0, np.maximum(1, np.rint(fractions * 8 * row_count)))
    labels = {row_count - 1: _format_bound(low), 0: _format_bound(high)}
    lines = []
    for row in range(row_count):
        levels = (eighths - 8 * (row_count - 1 - row)).clip(0, 8).astype(int).tolist()
        bars = "".join(_BARS[level] for level in levels)
        label = labels.get(row, "").rjust(SCALE_WIDTH - 1).ljust(SCALE_WIDTH)
        line, start = [styler.style_dim(label)], 0
        marks = dict.fromkeys(marked_columns if row == 0 else (), "┃")
        marks |= locate_mark_label(marks, [not level for level in levels], mark_label)
        for column, glyph in sorted(marks.items()):
            line += [styler(bars[start:column], colour), styler(glyph, styler.palette.explore)]
            start = column + 1
        lines.append([*line, styler(bars[start:], colour)])
    return lines
