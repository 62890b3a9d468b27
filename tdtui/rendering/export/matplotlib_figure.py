"""A report as a matplotlib figure. Call it through `figure_export`, which sets the rc params."""

import math
import textwrap
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import to_rgb
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from tdtui.experiments.plots import GridPlot, Plot, PlotLine
from tdtui.experiments.report import Report
from tdtui.experiments.result import Curve
from tdtui.formatting import format_count, format_to_width, sanitize_text
from tdtui.rendering.charts.axes import compute_robust_range, ensure_nonempty_range
from tdtui.rendering.export.matplotlib_table import ROW_HEIGHT, draw_value_table, select_states
from tdtui.rendering.styles import LIGHT
from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE
from tdtui.worlds.grid import CLIFF, FLOOR, FORBIDDEN, GOAL, HOLE, MOVE_OFFSETS, START, WALL, World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray
lazy from tdtui.rendering.export.notebook_figure import NotebookFigure

_MAX_POINTS = 2_000  # of a line; more are averaged
_MAX_MARKED_POINTS = 25  # of a line, which then get markers
_MAX_TICKS = 22
_MAX_LABELLED_CELLS = 600  # cells
_WIDTH = 9.0  # inches
_MARKERS = "osD^v<>p"
_CUSTOM_CELL_COLOUR = "#ddd3ee"
_CELLS = {
    FLOOR: "#f4f3ee",
    WALL: "#4c5260",
    CLIFF: "#e5a9a9",
    HOLE: "#e5a9a9",
    FORBIDDEN: "#f3d08a",
    GOAL: "#a9dcb8",
    START: "#cfe0f5",
}


def build_figure(report: Report) -> Figure:

    world, grids, plots = report.world, report.grids, report.plots
    footnote_lines = [
        line for note in _list_footnotes(report) for line in textwrap.wrap(sanitize_text(note), 145)
    ]
    column_count = max(1, len(grids) if len(grids) <= 4 else len(grids) // 2)
    row_count = math.ceil(len(grids) / column_count)
    grid_width = _WIDTH / column_count
    if isinstance(world, World):
        grid_height = min(2.6, grid_width * world.height / world.width)
    else:
        state_count = max((len(select_states(world, grid)[0]) for grid in grids), default=0)
        grid_height = ROW_HEIGHT * (state_count + 2)
    plot_height = 4.0 if len(plots) == 1 else 2.9
    is_sequence = any(grid.shows_policy for grid in grids)  # such grids come first, row by row
    plot_heights = [2.4 if is_sequence else plot_height] * len(plots)
    grid_heights = [grid_height + 0.6] * row_count
    heights = grid_heights + plot_heights if is_sequence else plot_heights + grid_heights
    top, bottom = 0.5, 0.15 + 0.16 * len(footnote_lines)
    height = top + sum(heights) + bottom
    figure = NotebookFigure(figsize=(_WIDTH, height), facecolor="white")
    figure.set_layout_engine(
        "constrained", rect=(0.01, bottom / height, 0.98, sum(heights) / height), hspace=0.05
    )
    title = sanitize_text(report.title)
    figure.text(
        0.015, 1 - 0.14 / height, title, size=13, weight="bold", color=LIGHT.foreground, va="top"
    )
    figure.text(
        0.015, 0.1 / height, "\n".join(footnote_lines), size=8, color=LIGHT.dim, linespacing=1.4
    )
    layout = figure.add_gridspec(len(heights), column_count, height_ratios=heights)
    for row, plot in enumerate(plots, row_count * is_sequence):
        _draw_plot(figure.add_subplot(layout[row, :]), plot, plot_height)
    for i, grid in enumerate(grids):
        row, column = len(plots) + i % row_count, i // row_count
        axes = figure.add_subplot(layout[divmod(i, column_count) if is_sequence else (row, column)])
        note = ""
        if isinstance(world, World):
            _draw_grid(axes, world, grid, grid_width, grid_height)
        else:
            note = draw_value_table(axes, world, grid, grid_width)
        caption = grid.caption or _describe_path_outcome(world, grid)
        lines = filter(None, [grid.title, caption, grid.footnote, note])
        title = "\n".join(
            textwrap.fill(sanitize_text(line), int(13 * grid_width)) for line in lines
        )
        axes.set_title(title, size=9, color=LIGHT.series[grid.colour_index])
    return figure


def _list_footnotes(report: Report) -> list[str]:
    notes = [*report.descriptions, report.warning]
    if report.has_intervals:
        notes.append("Bands are 95% confidence intervals of the mean.")
    if report.world.table.has_random_moves and any(grid.path for grid in report.grids):
        is_grid = isinstance(report.world, World)
        notes.append(
            f"Paths are those with {'no slip or gust' if is_grid else 'the likeliest outcomes'}."
        )
    return [*notes, *report.notes, report.figure.citation if report.figure else ""]


def _draw_plot(axes: Axes, plot: Plot, height_inches: float) -> None:
    lines = [_downsample_line(line) for line in plot.clipped_lines]
    low, high = ensure_nonempty_range(
        *plot.y_range or compute_robust_range(line.y.mean for line in lines)
    )
    for label, level in plot.reference_levels:
        low, high = min(low, level), max(high, level)
        axes.axhline(level, color=LIGHT.dim, ls="--", lw=1, label=label)
    margin = (high - low) * 0.04
    low, high = low - margin if low else low, high + margin if high else high
    for index, line in enumerate(lines):
        _draw_line(
            axes,
            line,
            index,
            has_markers=bool(plot.point_labels) or len(line.x) <= _MAX_MARKED_POINTS,
        )
    axes.set_ylim(low, high)
    if plot.point_labels:  # also those where every run diverged
        axes.update_datalim([(x, low) for x in plot.point_labels])
    axes.margins(x=0.02 if plot.point_labels or len(lines[0].x) <= _MAX_MARKED_POINTS else 0)
    if plot.has_log_x:
        axes.set_xscale("log")
        axes.minorticks_off()
    if plot.point_labels:
        ticks = plot.select_ticks(_MAX_TICKS)
        axes.set_xticks(list(ticks), [text.replace("inf", "∞") for text in ticks.values()])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5], integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel(plot.x_label, color=LIGHT.dim)
    axes.set_ylabel(textwrap.fill(plot.y_label, int(11 * height_inches)), color=LIGHT.dim)
    axes.set_title(plot.title, loc="left", size=11, color=LIGHT.foreground)
    axes.grid(axis="y", color=LIGHT.panel)
    axes.set_axisbelow(True)
    axes.tick_params(colors=LIGHT.border, labelcolor=LIGHT.dim, labelsize=9, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(LIGHT.border)
    legend_options: dict[str, Any] = {"loc": "best"}
    if len(lines) > 4:  # among so many lines, it would hide some
        legend_options = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    axes.legend(edgecolor="none", labelcolor="linecolor", fontsize=10, **legend_options)


def _draw_line(axes: Axes, line: PlotLine, index: int, has_markers: bool) -> None:
    label, x, y = sanitize_text(line.label), line.x, line.y
    if line.is_exact:
        axes.plot(x, y.mean, color=LIGHT.foreground, label=label, lw=1.2, ls="--")
        return
    if not np.isfinite(y.mean).any():
        label += " (every run diverged)"
    colour, marker = LIGHT.series[index], _MARKERS[index] if has_markers else None
    width = 1.7 if y.low is not None or len(x) < 200 else 1.1
    axes.plot(x, y.mean, color=colour, label=label, lw=width, marker=marker, ms=4)
    if y.low is not None and y.high is not None:
        axes.fill_between(x, y.low, y.high, color=colour, alpha=0.14, lw=0)


def _downsample_line(line: PlotLine) -> PlotLine:
    size = len(line.x)
    if size <= _MAX_POINTS:
        return line
    starts = np.arange(0, size, math.ceil(size / _MAX_POINTS))

    def compute_bin_means(values: FloatArray) -> FloatArray:
        return np.asarray(np.add.reduceat(values, starts) / np.diff(starts, append=size))

    low, high = (None if edge is None else compute_bin_means(edge) for edge in line.y[1:])
    return line._replace(
        x=compute_bin_means(line.x), y=Curve(compute_bin_means(line.y.mean), low, high)
    )


def _draw_grid(axes: Axes, world: World, grid: GridPlot, width: float, height: float) -> None:
    """Draw `world` and the policy of `grid` on `axes`, of `width` by `height` inches."""
    colour_by_symbol = {
        kind: to_rgb(_CELLS.get(kind, _CUSTOM_CELL_COLOUR)) for kind in set("".join(world.rows))
    }
    axes.imshow(
        [[colour_by_symbol[kind] for kind in row] for row in world.rows], interpolation="none"
    )
    colour = LIGHT.series[grid.colour_index]
    if grid.path:
        points: list[tuple[float, float]] = []
        for state in grid.path.states:  # NaN leaves a gap in the line after a teleport
            points += [world.cell(state)] + [(math.nan, math.nan)] * (not world.has_moves[state])
        rows, columns = zip(*points, strict=True)
        axes.plot(columns, rows, color=colour, lw=5, alpha=0.4, solid_capstyle="round", zorder=2.5)
    if world.size <= _MAX_LABELLED_CELLS:
        axes.hlines(np.arange(world.height) + 0.5, -0.5, world.width - 0.5, "white", lw=0.8)
        axes.vlines(np.arange(world.width) + 0.5, -0.5, world.height - 0.5, "white", lw=0.8)
        cell = min(width / world.width, height / world.height)
        _draw_cell_labels(axes, world, grid, font_size=min(11, 35 * cell))
    axes.set(xlim=(-0.5, world.width - 0.5), ylim=(world.height - 0.5, -0.5), xticks=[], yticks=[])
    for wind in world.winds if world.size <= _MAX_LABELLED_CELLS else ():
        ticks = axes.set_xticks if wind.axis == "column" else axes.set_yticks
        texts = [
            f"{ARROW_BY_MOVE[wind.direction]}{strength}" if strength else ""
            for strength in wind.strengths
        ]
        ticks(range(len(texts)), texts)
    axes.tick_params(length=0, labelsize=8, labelcolor=LIGHT.wind)
    axes.spines[:].set_visible(False)


def _draw_cell_labels(axes: Axes, world: World, grid: GridPlot, font_size: float) -> None:
    """Draw greedy arrows in the visited cells, or values for V and in cells with no moves."""
    tables = grid.tables
    text_options: dict[str, Any] = {"ha": "center", "va": "center", "color": LIGHT.foreground}
    for source in world.used_cell_kinds:
        if source.destination:
            x, y = source.destination[1] + 0.27, source.destination[0] - 0.27
            axes.text(x, y, f"{source.symbol}′", size=0.7 * font_size, **text_options)
    for state, kind in enumerate("".join(world.rows)):
        row, column = world.cell(state)
        letter = "" if kind in (FLOOR, WALL) else kind
        if not (tables.visits[state].any() and world.table.is_actionable[state]):
            axes.text(column, row, letter, size=font_size, **text_options)
            continue
        if letter:  # it moves to a corner, so that the cell is known without colour too
            axes.text(column - 0.3, row - 0.27, letter, size=0.7 * font_size, **text_options)
        if grid.shows_policy:
            for action in np.flatnonzero(tables.action_preferences[state]):
                down, right = 0.36 * np.array(MOVE_OFFSETS[world.actions[action]])
                marker = 3, 0, math.degrees(math.atan2(-right, -down))  # a rotated triangle
                axes.plot(column + right, row + down, marker=marker, ms=5, c=LIGHT.series[0])
        if tables.values.shape[1] == 1 or not world.has_moves[state]:
            axes.text(
                column,
                row,
                format_to_width(np.nanmax(tables.values[state]), 4),
                size=0.72 * font_size,
                **text_options,
            )
            continue
        best = np.flatnonzero(
            tables.action_preferences[state] == tables.action_preferences[state].max()
        )
        arrows = "".join(ARROW_BY_MOVE[world.actions[A]] for A in best) if len(best) < 3 else "·"
        axes.text(column, row, arrows, size=font_size, **text_options)


def _describe_path_outcome(world: MDP, grid: GridPlot) -> str:
    if grid.path is None:
        return ""
    if grid.path.steps:
        return f"greedy path: {format_count(grid.path.steps, 'step')}"
    if grid.path.outcome == "ends":
        return f"greedy path ends at {world.format_state(grid.path.end_state)}"
    return "greedy path loops" if grid.path.outcome == "loops" else "greedy path reaches no goal"
