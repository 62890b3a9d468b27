"""A report for the command line. Its words keep the terminal's own foreground colour."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from tdtui.experiments.plots import GridPlot, Plot
from tdtui.experiments.report import Report
from tdtui.formatting import sanitize_text, transliterate_symbols
from tdtui.rendering.board import render_printed_grid
from tdtui.rendering.charts.line_chart import ReferenceLine, Series, render_chart
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import DisplayOptions, Line, make_style
from tdtui.rendering.text_layout import align_table, get_plain_text, measure_width, wrap_text
from tdtui.rendering.views import Layer, build_value_layer
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_MAX_WIDTH = 120
_WORD = re.compile("[a-z]{3}")  # a column with words in it is aligned to the left
_BOLD, _DIM = Style(bold=True), Style(dim=True)


def _prepare_text(text: str, display: DisplayOptions) -> str:
    return sanitize_text(transliterate_symbols(text) if display.is_ascii else text)


def render_report(report: Report, display: DisplayOptions, width: int) -> Iterator[Line]:
    def wrap_paragraph(text: str, style: Style | None = None) -> list[Line]:
        text = _prepare_text(text, display).replace("\n", " ")
        rows = wrap_text(text, min(width, _MAX_WIDTH), break_on_hyphens=True)
        return [[Segment(row, style)] for row in rows if row]

    yield from wrap_paragraph(report.title, _BOLD)
    for description in report.descriptions:
        yield from wrap_paragraph(description)
    if report.warning:
        yield []
        yield from wrap_paragraph(report.warning, _BOLD)
    yield from _render_grids(report, display, width)
    for plot in report.plots:
        if any(len(line.x) for line in plot.lines) and not (report.warning and _is_flat(plot)):
            yield []
            yield from wrap_paragraph(plot.title, _BOLD)
            yield from _render_plot(
                plot, display, min(width, _MAX_WIDTH), 17 if len(report.plots) == 1 else 14
            )
        for table in plot.tables:
            yield []
            yield from _render_table(table, display, width)
    if report.has_intervals:
        yield from wrap_paragraph(
            "Means over the runs; ± and bands are 95% confidence intervals.", _DIM
        )
    figure = report.figure
    for note in (*report.notes, *([figure.explanation, figure.citation] if figure else [])):
        yield []
        yield from wrap_paragraph(note)


def _is_flat(plot: Plot) -> bool:
    return all(line.y.mean.min() == line.y.mean.max() for line in plot.lines if len(line.x))


def build_series(plot: Plot, display: DisplayOptions) -> list[Series]:
    palette = display.palette
    return [
        Series(
            line.label,
            palette.foreground if line.is_exact else colour,
            line.x,
            *line.y,
            line.is_exact,
        )
        for line, colour in zip(plot.clipped_lines, palette.series, strict=False)
    ]


def _render_plot(plot: Plot, display: DisplayOptions, width: int, height: int) -> Iterator[Line]:
    """Render `plot` on the palette's background, for which its colours were chosen."""
    chart = render_chart(
        build_series(plot, display),
        width - 2,
        height + len(plot.lines) // 3 + sum(len(line.label) for line in plot.lines) // width,
        display,
        x_label=transliterate_symbols(plot.x_label) if display.is_ascii else plot.x_label,
        y_label=plot.y_label,
        levels=[ReferenceLine(label, display.palette.dim, y) for label, y in plot.reference_levels],
        log_x=plot.has_log_x,
        y_range=plot.y_range,
        x_ticks=plot.select_ticks(width // 8) if plot.point_labels else None,
    )
    background = make_style(None, display.palette.background)
    margin = Segment(" ", background)
    for line in chart.lines:
        yield [margin, *Segment.apply_style(line, background), margin]


def _render_grids(report: Report, display: DisplayOptions, width: int) -> Iterator[Line]:
    """Render the grids of `report` side by side, as many per row as fit, on one colour scale."""
    grids, world = report.grids, report.world
    if not grids:
        return
    # A V table has no arrows, so its cells must be wide enough for the values.
    cell_width = 6 if any(grid.tables.has_state_values for grid in grids) else 3
    min_width = (
        cell_width * world.width if isinstance(world, World) else 20 + 9 * len(world.actions)
    )
    grids_per_row = max(1, min(len(grids), (width + 2) // max(38, min_width + 2)))
    if (
        grids_per_row > 2
        and not grids[0].shows_policy
        and len(grids) in (4, 6)
        and grids_per_row < len(grids)
    ):
        grids_per_row = 2  # they come in pairs
    grid_width = min((width + 2) // grids_per_row - 2, _MAX_WIDTH)
    layers = [_build_layer(world, grid) for grid in grids]
    scale, blocks = ColourScale.from_values([layer.values for layer in layers]), []
    for grid, layer in zip(grids, layers, strict=True):
        title = [Segment(_prepare_text(grid.title, display), _BOLD)]
        *lines, footer = render_printed_grid(
            world, layer, grid.path, display, grid_width, scale, legend=False
        )
        blocks.append([title, *lines, [Segment(grid.caption)] if grid.caption else footer])
    pitch = max(measure_width(line) for block in blocks for line in block) + 2
    grids_per_row = max(1, min(grids_per_row, (width + 2) // pitch))
    for first in range(0, len(blocks), grids_per_row):
        yield []
        for parts in zip_longest(*blocks[first : first + grids_per_row], fillvalue=[]):
            line: Line = []
            for i, part in enumerate(parts):
                line += [Segment(" " * (i * pitch - measure_width(line))), *part]
            yield line
    if display.colour_count and scale.low < scale.high:
        yield [Segment("value "), *scale.render_legend(display, 8)]


def _build_layer(world: MDP, grid: GridPlot) -> Layer:
    tables = grid.tables
    tried = None if grid.shows_policy else tables.visits > 0
    return build_value_layer(world, tables.values, tried, tables.action_preferences)


def _render_table(
    rows: Sequence[Sequence[str]], display: DisplayOptions, width: int
) -> Iterator[Line]:
    """Render `rows`. Columns that exceed `width` continue below, with the first one repeated."""
    names, *columns = zip(
        *([_prepare_text(cell, display) for cell in row] for row in rows), strict=True
    )
    groups = [[names]]
    for column in columns:
        if len(groups[-1]) > 1 and _measure_columns([*groups[-1], column]) > width:
            groups.append([names])
        groups[-1].append(column)
    for group_index, group in enumerate(groups):
        if group_index:
            yield []
        align = "".join("<" if any(map(_WORD.search, cells[1:])) else ">" for cells in group[1:])
        cell_rows = [list(map(Segment, row)) for row in zip(*group, strict=True)]
        for row_index, line in enumerate(align_table(cell_rows, f"<{align}")):
            yield [Segment(get_plain_text(line).rstrip(), None if row_index else _BOLD)]


def _measure_columns(columns: Sequence[Sequence[str]]) -> int:
    return sum(max(map(cell_len, column)) + 2 for column in columns) - 2
