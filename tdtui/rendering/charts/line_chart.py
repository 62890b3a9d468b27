"""Line charts in braille dots, with confidence bands, axes and a legend."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from rich.segment import Segment

from tdtui.rendering.charts.axes import (
    XAxis,
    compute_robust_range,
    ensure_nonempty_range,
    fit_y_axis,
    locate_mark_label,
)
from tdtui.rendering.charts.plot_area import (
    PlotArea,
    ReferenceLine,
    Series,
    get_series_marker,
    resample_to_dots,
)
from tdtui.rendering.styles import DisplayOptions, Line, blend, convert_to_ascii, make_style
from tdtui.rendering.text_layout import measure_width
from tdtui.worlds.transitions import FloatArray

__all__ = [
    "Chart",
    "ReferenceLine",
    "Series",
    "compute_robust_range",
    "get_series_marker",
    "render_chart",
]

_MIN_GRID_WIDTH = 48  # columns of the plot


@dataclass(frozen=True)
class Chart:
    lines: list[Line]  # without a background, except in confidence bands
    left: int = 0  # the plot's first column
    x_axis: XAxis | None = None

    def get_x_value(self, column: int) -> float | None:
        if self.x_axis is None or not 0 <= column - self.left < self.x_axis.column_count:
            return None
        return self.x_axis.to_value(column - self.left)


def render_chart(
    series: Sequence[Series],
    width: int,
    height: int,
    display: DisplayOptions,
    *,
    x_label: str = "",
    y_label: str = "",
    levels: Sequence[ReferenceLine] = (),
    marks: Iterable[float] = (),
    log_x: bool = False,
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float] | None = None,
    cursor: float | None = None,
    legend: bool = True,
    label_lines: bool = False,
    x_ticks: Mapping[float, str] | None = None,
) -> Chart:
    """Render `series` in exactly `height` lines of `width` cells, averaging points per dot.

    `levels` are horizontal reference lines, and `marks` are x values to mark on the axis. With
    `label_lines`, each curve is named at its right end instead of in a legend, if the names fit.
    """
    palette = display.palette
    dim, border = make_style(palette.dim), make_style(palette.border)
    names = [_render_series_name(curve, index, display) for index, curve in enumerate(series)]
    margin = _compute_name_margin(names, width, height) if label_lines else 0
    legend, full_width, width = legend and not margin, width, width - margin
    max_header_height = max(0, (height - 3) // 3)
    header = _render_header(series if legend else [], y_label, width, display)[:max_header_height]
    row_count = height - len(header) - 2
    if row_count < 1 or width < 12:
        return Chart([[Segment(" " * max(0, full_width), dim)] for _ in range(height)])

    low, high = x_range or _compute_x_range(series, log_x)
    if log_x:
        low = low if low > 0 else 1.0
    low, high = (low, high) if high > low else (low, low + max(1.0, abs(low) * 1e-6))
    levels = [level for level in levels if np.isfinite(level.y)]
    # The y labels set the plot's width, which sets the means, which set the y labels.
    if y_range is None:
        provisional_axis = XAxis(low, high, log_x, width - 6)
        means = [
            resample_to_dots(curve.x, curve.y, provisional_axis, join=False) for curve in series
        ]
        y_range = _compute_y_range(means, [level.y for level in levels])
    y_axis = fit_y_axis(*y_range, row_count)
    left = min(width - 4, max(4, *map(len, y_axis.ticks.values()), 0) + 2)
    x_axis = XAxis(low, high, log_x, width - left)

    area = PlotArea(row_count, x_axis.column_count, display)
    # No grid dots in a narrow plot, or among markers, where they would look like data.
    has_grid = x_axis.column_count >= _MIN_GRID_WIDTH and not get_series_marker(0, display)
    for row in y_axis.ticks if has_grid else ():
        area.fill_row(row, 1, "·", palette.border, stride=4)
    if cursor is not None and (column := x_axis.to_column(cursor)) is not None:
        area.glyphs[:, column] = ord("│")
        area.foregrounds[:, column] = area.get_colour_index(palette.accent)
    level_rows = [int(np.floor(y_axis.to_rows(np.array(level.y)))) for level in levels]
    for level, row in zip(levels, level_rows, strict=True):
        if 0 <= row < row_count:
            area.fill_row(row, 0, "╌", blend(palette.background, level.colour, 0.65), stride=1)
    for curve in series:
        area.draw_band(curve, x_axis, y_axis)
    area.draw_curves(series, x_axis, y_axis)
    for level, row in zip(levels, level_rows, strict=True):
        area.label_reference_line(row, level)

    body = []
    for row, cells in enumerate(area.to_lines()):
        tick = y_axis.ticks.get(row, "")[: left - 2]
        axis = Segment("┤" if tick else "│", border)
        body.append([Segment(f"{tick:>{left - 2}} ", dim), axis, *cells])
    if margin:
        ends = {index: end for index, end in area.line_end_rows.items() if series[index].label}
        for index, row in _assign_distinct_rows(ends, row_count).items():
            body[row].append(names[index])
    is_integer = all(not (curve.x[:64] % 1).any() for curve in series)
    ticks = x_axis.select_ticks(x_ticks) if x_ticks else x_axis.compute_ticks(is_integer)
    lines = [*header, *body, *_render_x_axis(x_axis, ticks, left, x_label, marks, cursor, display)]
    if margin:
        lines = [[*line, Segment(" " * (full_width - measure_width(line)), dim)] for line in lines]
    if display.is_ascii:
        lines = [convert_to_ascii(line) for line in lines]
    return Chart(lines, left, x_axis)


def _render_series_name(series: Series, index: int, display: DisplayOptions) -> Segment:
    if not series.label:
        return Segment("")
    return Segment(
        f" {get_series_marker(index, display) or ''}{series.label}",
        make_style(series.colour, bold=True),
    )


def _compute_name_margin(names: Sequence[Segment], width: int, height: int) -> int:
    """Return the width that `names` need, or 0 if too little would remain for the plot."""
    needed = max((name.cell_length for name in names), default=0)
    rows_needed = sum(1 for name in names if name.text)
    return needed if needed <= width // 3 and rows_needed <= height - 3 else 0


def _assign_distinct_rows(heights: Mapping[int, float], row_count: int) -> dict[int, int]:
    """Map each key of `heights` to a distinct row near its height, preserving the order."""
    order = sorted(heights, key=heights.__getitem__)
    assigned, next_free = [], 0
    for index in order:
        assigned.append(max(next_free, int(heights[index])))
        next_free = assigned[-1] + 1
    last = row_count - 1
    for rank in reversed(range(len(assigned))):
        assigned[rank] = min(assigned[rank], last)
        last = assigned[rank] - 1
    return dict(zip(order, assigned, strict=True))


def _compute_x_range(series: Sequence[Series], log_x: bool) -> tuple[float, float]:
    xs = [x for curve in series if len(x := curve.x[curve.x > 0] if log_x else curve.x)]
    if not xs:
        return (1.0, 10.0) if log_x else (0.0, 10.0)
    low, high = float(min(x[0] for x in xs)), float(max(x[-1] for x in xs))
    return (0.0 if not log_x and 0 < low <= high / 30 else low), high


def _compute_y_range(means: list[FloatArray], levels: list[float]) -> tuple[float, float]:
    if not any(np.isfinite(values).any() for values in means):
        return ensure_nonempty_range(min(levels), max(levels)) if levels else (0.0, 1.0)
    low, high = compute_robust_range(means)
    return min([low, *levels]), max([high, *levels])


def _render_header(
    series: Sequence[Series], y_label: str, width: int, display: DisplayOptions
) -> list[Line]:
    """Render `y_label` and the legend of `series`, on as many lines as they need."""
    dim = make_style(display.palette.dim)
    entries = []
    for index, curve in enumerate(series):
        if curve.label:
            marker = get_series_marker(index, display) or ("╌" if curve.is_dashed else "━")
            entries.append(Segment(f"{marker}{marker} {curve.label}", make_style(curve.colour)))
    rows: list[Line] = [[]]
    available_width = width - len(y_label) - 2 if y_label else width
    if sum(entry.cell_length + 2 for entry in entries) - 2 > available_width and y_label:
        available_width = 0
    for entry in entries:
        if entry.cell_length > available_width and (rows[-1] or (y_label and len(rows) == 1)):
            rows.append([])
            available_width = width
        rows[-1].append(entry)
        available_width -= entry.cell_length + 2
    lines = []
    for i, row in enumerate(rows):
        label = Segment("" if i else y_label, dim)
        legend = [segment for entry in row for segment in (Segment("  ", dim), entry)][1:]
        padding = width - measure_width([label, *legend])
        line = [label, Segment(" " * max(0, padding), dim), *legend]
        if padding < 0:
            line = [*Segment.adjust_line_length(line, max(0, width - 1)), Segment("…", dim)]
        lines.append(line)
    if len(lines) > 1 and not rows[0]:  # the axis's name goes next to the axis
        lines.append(lines.pop(0))
    return lines if y_label or entries else []


def _render_x_axis(
    axis: XAxis,
    ticks: list[tuple[float, str]],
    left: int,
    x_label: str,
    marks: Iterable[float],
    cursor: float | None,
    display: DisplayOptions,
) -> list[Line]:
    """Render the axis line, with `marks` and `cursor`, and the line of tick labels."""
    palette, width = display.palette, left + axis.column_count
    glyphs, tick_labels = ["─"] * axis.column_count, ""
    name = x_label if len(x_label) <= axis.column_count // 2 else ""
    label_spans = []
    for x, text in ticks:
        if (column := axis.to_column(x)) is None:
            continue
        start = min(left + column - (len(text) - 1) // 2, width - len(text))
        if start > len(tick_labels):
            tick_labels = tick_labels.ljust(start) + text
            glyphs[column] = "┬"
            label_spans.append((start, len(tick_labels)))
    if name:
        tick_labels = _insert_axis_name(tick_labels.ljust(width), name, label_spans)
    marked_columns = {column for x in marks if (column := axis.to_column(x)) is not None}
    label = locate_mark_label(marked_columns, [True] * axis.column_count)
    marker_by_column = {
        column: Segment(glyph, make_style(palette.explore))
        for column, glyph in (dict.fromkeys(marked_columns, "┃") | label).items()
    }
    if cursor is not None and (column := axis.to_column(cursor)) is not None:
        marker_by_column[column] = Segment("▲", make_style(palette.accent))
    border = make_style(palette.border)
    line, start = [Segment(" " * (left - 1) + "╰", border)], 0
    for column in sorted(marker_by_column):
        line += [Segment("".join(glyphs[start:column]), border), marker_by_column[column]]
        start = column + 1
    line.append(Segment("".join(glyphs[start:]), border))
    return [line, [Segment(tick_labels.ljust(width), make_style(palette.dim))]]


def _insert_axis_name(tick_labels: str, name: str, label_spans: list[tuple[int, int]]) -> str:
    """Replace the first of `tick_labels`, as far as needed, by the axis's `name`."""
    end = max([len(name), *(stop for start, stop in label_spans if start < len(name) + 2)])
    return name.ljust(end) + tick_labels[end:]
