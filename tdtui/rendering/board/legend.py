"""The legend: what each colour and mark on the grid means."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rich.segment import Segment

from tdtui.formatting import format_count
from tdtui.rendering.board.agent import FALL_GLYPH
from tdtui.rendering.board.board import Board
from tdtui.rendering.board.canvas import END_GLYPH, Mark
from tdtui.rendering.board.colours import fade, get_fills, get_tag_colour
from tdtui.rendering.board.paths import TRAIL_GLYPH
from tdtui.rendering.board.terrain import get_cell_glyph, get_chevron
from tdtui.rendering.board.values import TIE_GLYPH
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import DisplayOptions, Line
from tdtui.rendering.text_layout import TextStyler, measure_width
from tdtui.rendering.views import Layer
from tdtui.solver.path import GreedyPath
from tdtui.worlds.cell_kinds import START
from tdtui.worlds.mdp import MDP


def describe_path(world: MDP, path: GreedyPath, is_brief: bool = False) -> str:
    """Describe where `path` ends, or how long it is if it reaches a goal."""
    condition = " with no slip or gust" if world.table.has_random_moves and not is_brief else ""
    name = "path" if is_brief else "greedy path"
    if path.outcome == "goal":
        return f"{name}: {format_count(len(path.actions), 'step')}{condition}"
    return f"{name} {path.outcome} at {world.format_state(path.end_state)}{condition}"


@lru_cache(maxsize=16)
def _build_mark_entries(
    display: DisplayOptions, wind_direction: str = "up"
) -> dict[Mark, tuple[Segment, str, str]]:
    """Return each mark's sample, name and explanation. The steadiest marks come first."""
    styler, fills, palette = TextStyler(display), get_fills(display), display.palette

    def make_tag(mark: Mark, text: str) -> Segment:
        return styler.highlight(text, get_tag_colour(display, mark))

    push_colour = fade(display, palette.wind, palette.background, 0.5)
    return {
        Mark.WIND: (
            styler(get_chevron(wind_direction), palette.wind),
            "wind",
            "a move from here is pushed one cell for each chevron",
        ),
        Mark.SUBOPTIMAL: (
            styler.highlight("↓≠→", fills.warning),
            "greedy ≠ optimal",
            "the greedy action, and an optimal one",
        ),
        Mark.PATH: (
            styler("=>=" if display.is_ascii else "─►─"),
            "greedy path",
            "the way to the goal with no exploration",
        ),
        Mark.UPDATED: (
            styler.highlight(" ", fills.updated),
            "just updated",
            "the last step updated a value of this cell",
        ),
        Mark.SUCCESSOR: (
            styler.highlight(" ", palette.next_state),
            "successor",
            "in planning: the backup reads this value",
        ),
        Mark.END: (
            styler.style_dim(END_GLYPH),
            "episode ends",
            "in a transition diagram, or a small cell of a slice",
        ),
        Mark.WALL: (
            styler("#" if display.is_ascii else "▐", palette.path),
            "wall",
            "in a slice: it has blocked a move, and none has crossed it",
        ),
        Mark.START: (styler.style_bold(get_cell_glyph(START, display)), "start", "in a small cell"),
        Mark.TIE: (styler(TIE_GLYPH), "tie", "several actions share the highest value"),
        Mark.TRAIL: (styler(TRAIL_GLYPH, palette.agent), "trail", "the agent's last few moves"),
        Mark.BREAKPOINT: (make_tag(Mark.BREAKPOINT, "◆"), "breakpoint", "set on this cell"),
        Mark.PUSH: (
            styler.highlight("▲", push_colour),
            "pushed",
            "the agent aimed at this cell, and the wind moved it on",
        ),
        Mark.FALL: (styler.style_bold(FALL_GLYPH), "fell", "the last step ended here"),
        Mark.WINDOW: (make_tag(Mark.WINDOW, "1"), "n-step window", "in phases: oldest step first"),
        Mark.EXPLORED: (make_tag(Mark.EXPLORED, "?"), "explored", "in phases: a random action"),
        Mark.SLIPPED: (make_tag(Mark.SLIPPED, "~"), "slipped", "in phases: the move went sideways"),
    }


def render_legend(
    boards: Sequence[Board],
    layer: Layer,
    scale: ColourScale,
    width: int,
    path_name: str = "greedy path",
) -> Line:
    """Return the colour scale and an entry for each mark on `boards`, as far as they fit."""
    board, styler = boards[0], TextStyler(boards[0].display)
    marks = frozenset().union(*(lane_board.marks for lane_board in boards))
    mark_entries = _build_mark_entries(board.display, board.wind_direction)
    entries = [
        (sample, path_name if mark is Mark.PATH else name)
        for mark, (sample, name, _) in mark_entries.items()
        if mark in marks
    ]
    gap, swatch_count = ("   ", 12) if width >= 100 else ("  ", 6)
    line = _render_scale(styler, layer, scale, swatch_count)
    is_quantity_shown = board.fits_values or (board.display.colour_count and scale.low < scale.high)
    if measure_width(line) > width or not is_quantity_shown:
        line = []
    for sample, name in (*board.list_legend_entries(styler, layer), *entries):
        entry = [styler(gap if line else ""), sample, styler.style_dim(f" {name}")]
        if measure_width(line) + measure_width(entry) <= width:
            line += entry
    return line


def _render_scale(styler: TextStyler, layer: Layer, scale: ColourScale, swatch_count: int) -> Line:
    if not np.isfinite(layer.values).any():
        return []
    quantity = (layer.pairs or layer).quantity
    if not styler.display.colour_count or scale.low == scale.high:
        return [styler.style_dim(f"cells show {quantity}")]
    colour_bar = styler.apply_base_style(scale.render_legend(styler.display, swatch_count))
    return [styler.style_dim(f"{quantity} "), *colour_bar]


def render_full_legend(display: DisplayOptions) -> list[Line]:
    """Return a line for every mark, for the help."""
    styler = TextStyler(display)
    entries = [
        (styler.highlight("• •", get_fills(display).agent), "agent", "it hides its own cell"),
        (styler("→"), "arrow", "the greedy action; the number below it is that action's value"),
        *_build_mark_entries(display).values(),
        (styler.style_bold("A′"), "destination", "every action in the teleport A leads here"),
    ]
    rows = [(sample, styler(name), styler.style_dim(text)) for sample, name, text in entries]
    return styler.format_table(rows, "><<")
