"""The chart of learned and true state values, for a world of one row."""

from collections.abc import Sequence

import numpy as np

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.rendering.charts.axes import round_range_outward
from tdtui.rendering.charts.line_chart import Series, get_series_marker, render_chart
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, select_first_fitting

_Y_AXIS_WIDTH = 6
_MIN_PLOT_WIDTH = 30


def render_value_profile(
    styler: TextStyler,
    lanes: Sequence[Learner],
    labels: Sequence[str],
    references: Sequence[ReferenceSolution | None],
    width: int,
    height: int,
    grid_span: tuple[int, int],
) -> list[Line]:
    """Chart each lane's state values, and each distinct one of `references` as a dashed line.

    `grid_span` is the first column and the width of the tiles below, with which the plot aligns.
    """
    palette = styler.palette
    cells = np.flatnonzero(lanes[0].world.table.is_actionable)
    learned = [
        Series(label if len(lanes) > 1 else "learned", colour, cells, lane.state_values[cells])
        for lane, label, colour in zip(lanes, labels, palette.series, strict=False)
    ]
    true: list[Series] = []
    for reference, line in zip(references, learned, strict=True):
        if reference is None:
            continue
        values = reference.state_values[cells]
        if not any(np.allclose(values, series.y, equal_nan=True) for series in true):
            true.append(
                Series(
                    "true",
                    line.colour if true else palette.foreground,
                    cells,
                    values,
                    is_dashed=True,
                )
            )
    # The true values set a round scale, so that it stays still while the estimates move.
    low, high = round_range_outward(*_compute_bounds(true))
    learned_low, learned_high = _compute_bounds(learned)

    left, plot_width = grid_span
    x_range = -0.5, lanes[0].world.state_count - 0.5
    if left < _Y_AXIS_WIDTH:  # the axis takes the columns of the first tile
        hidden_width = _Y_AXIS_WIDTH - left
        x_range = x_range[0] + hidden_width / plot_width * lanes[0].world.state_count, x_range[1]
        left, plot_width = _Y_AXIS_WIDTH, plot_width - hidden_width
    if not _MIN_PLOT_WIDTH <= plot_width <= width - left or (len(cells) and x_range[0] > cells[0]):
        left, plot_width = _Y_AXIS_WIDTH, width - _Y_AXIS_WIDTH
        x_range = -0.5, x_range[1]
    chart_width, gap = plot_width + _Y_AXIS_WIDTH, int(height >= 12)
    chart = render_chart(
        learned + true,
        chart_width,
        height - 1 - 2 * gap,
        styler.display,
        x_label="cell",
        x_range=x_range,
        y_range=(min(low, learned_low), max(high, learned_high)),
        legend=False,
    )

    def render_legend(names: Sequence[str]) -> Line:
        legend = []
        for index, series in enumerate(learned + true[:1]):
            marker = get_series_marker(index, styler.display) or ("╌" if series.is_dashed else "━")
            legend.append(styler(f" {marker * 2} {[*names, 'true'][index]}", series.colour))
        return legend

    title = [styler.style_bold("State values")]
    legend = select_first_fitting(
        chart_width - 15,
        render_legend([series.label for series in learned]),
        render_legend([str(lane + 1) for lane in range(len(learned))]),
    )
    body = [styler.apply_base_style(line) for line in chart.lines]
    lines = styler.draw_panel(title, body, chart_width, height, legend)
    margin = styler(" " * (left - _Y_AXIS_WIDTH))
    return [styler.fit([margin, *line], width) for line in [*[[]] * gap, *lines]]


def _compute_bounds(series: Sequence[Series]) -> tuple[float, float]:
    """Return the minimum and maximum of zero and the finite values of `series`."""
    values = np.concatenate([[0.0], *(line.y for line in series)])
    values = values[np.isfinite(values)].round(9)
    return float(values.min()), float(values.max())
