"""The sparkline of the largest change in each sweep, on a logarithmic scale."""

import math

import numpy as np

from tdtui.formatting import format_significant
from tdtui.planning.settings import THETA
from tdtui.rendering.charts.sparkline import SCALE_WIDTH, render_sparkline
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width
from tdtui.worlds.transitions import FloatArray

_MAX_BAR_ROWS = 8
_INLINE_LABEL, _INLINE_VALUE_WIDTH = "  change ", 7


def render_convergence(
    styler: TextStyler, changes: FloatArray, width: int, height: int
) -> list[Line]:
    """Render `changes`, in which NaN is a policy improvement. A `height` of 1 has no heading."""
    known = changes[np.isfinite(changes)]
    last = [styler(format_significant(known[-1], 2, noise=0))] if len(known) else []
    high = 10.0 ** math.ceil(math.log10(max(known.max(initial=0), 1e-3)))
    smallest = known.min(initial=high / 10, where=known > 0)
    low = max(THETA, 10.0 ** math.floor(math.log10(smallest)))

    def render_bars(column_count: int, row_count: int) -> list[Line]:
        # Each column shows the largest of its sweeps, so that no peak is lost.
        starts = np.arange(0, len(changes), max(1, -(-len(changes) // column_count)))
        values = np.fmax.reduceat(changes, starts)
        marks = np.flatnonzero(np.isnan(np.maximum.reduceat(changes, starts))).tolist()
        return render_sparkline(
            styler,
            values,
            (low, high),
            row_count,
            styler.palette.positive,
            marks,
            is_logarithmic=True,
            mark_label="improved",
        )

    if height == 1:
        if not last:
            return []
        column_count = width - len(_INLINE_LABEL) - _INLINE_VALUE_WIDTH
        line = [styler.style_dim(_INLINE_LABEL), *render_bars(column_count, 1)[0][1:]]
        return [styler.align_ends(line, last, width)]
    body = [[styler.style_dim("No sweep has ended.")]]
    if last:
        has_axis = height > 4
        body = render_bars(width - SCALE_WIDTH, min(height - 1 - has_axis, _MAX_BAR_ROWS))
        first_label = [styler.style_dim(" " * SCALE_WIDTH + "sweep 1 ")]
        last_label = [styler.style_dim(f"{len(changes):,}")]
        end = measure_width(body[-1])
        if end < measure_width(first_label + last_label) + 2:
            last_label = [styler.style_dim(f"to {len(changes):,}")] * (len(changes) > 1)
            end = measure_width(first_label + last_label)
        body += [styler.align_ends(first_label, last_label, end)] * has_axis
    return styler.draw_panel([styler.style_bold("Largest change")], body, width, height, last)
