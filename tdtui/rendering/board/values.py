"""A layer on the grid: each tile's colour, arrow and value, or the values of its actions."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product

import numpy as np

from tdtui.formatting import format_to_width
from tdtui.rendering.board.board import LegendEntry
from tdtui.rendering.board.canvas import SOFT, STRONG, Canvas, Mark, to_rgb
from tdtui.rendering.board.colours import fade, get_fills
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.board.overlay import BoardOverlay, Highlight
from tdtui.rendering.board.paths import draw_path_arrows
from tdtui.rendering.colormaps import ColourScale, get_colormap
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler
from tdtui.rendering.views import Layer
from tdtui.solver.path import GreedyPath
from tdtui.worlds.cell_kinds import CELL_KINDS
from tdtui.worlds.transitions import IntArray
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

TIE_GLYPH = "·"
_MAX_FADE = 0.6  # of the highlight of a value whose trace is near 0


@lru_cache(maxsize=8192)
def format_value(value: float, width: int, is_integer: bool = False) -> str:
    """Format `value` in at most `width` columns, with few decimals. NaN gives ""."""
    if not math.isfinite(value):
        return ""
    if value and abs(value) < 0.995:  # one format for all fractions, so that they compare
        decimals = 3 if width >= 6 else 2
        for text in (f"{value:.{decimals}f}", f"{value:.2f}", f"{value:.1f}"):
            if not float(text):
                return "≈0" if width >= 2 else ""
            for form in (text, text.replace("0.", ".")):
                if len(form) <= width:
                    return form.replace("-", "−")
    calm_width = (value < 0) + (4 if width >= 5 else 2 + (abs(value) < 9.95))
    return format_to_width(value, min(width, calm_width), is_integer) or format_to_width(
        value, width, is_integer
    )


@cache
def _format_arrows(actions: tuple[str, ...], bits: int, max_count: int) -> str:
    text = "".join(ARROW_BY_MOVE.get(name, name) for i, name in enumerate(actions) if bits >> i & 1)
    return text if len(text) <= max_count else TIE_GLYPH


@cache
def get_rgb_colormap(display: DisplayOptions, is_diverging: bool) -> IntArray:
    """Return the RGB of each shade, and last −1 for the shade of NaN."""
    return np.array([*map(to_rgb, get_colormap(display, is_diverging)), -1])


def compute_tile_colours(
    viewport: Viewport, layer: Layer, scale: ColourScale, display: DisplayOptions
) -> IntArray:
    """Return each visible tile's RGB, or −1 where it keeps the colour of its terrain."""
    shades = scale.to_shades(layer.values[viewport.states])
    hazards = [kind.symbol for kind in CELL_KINDS.values() if kind.is_hazard]
    shades[np.isin(viewport.symbols, [*hazards, *viewport.world.terminal_symbols])] = -1
    return get_rgb_colormap(display, scale.is_diverging)[shades]


def draw_colours(canvas: Canvas, viewport: Viewport, layer: Layer, scale: ColourScale) -> None:
    """Fill each tile with the colour of its value."""
    if canvas.display.colour_count:
        (left, top), (right, bottom), size = viewport.origin, viewport.end, viewport.size
        colours = compute_tile_colours(viewport, layer, scale, canvas.display)
        colours = colours.reshape(viewport.row_count, -1)
        colours = colours.repeat(size.height, axis=0).repeat(size.width, axis=1)
        np.copyto(canvas.backgrounds[top:bottom, left:right], colours, where=colours >= 0)


def get_highlight_colour(display: DisplayOptions, highlight: Highlight) -> str:
    fills = get_fills(display)
    return fade(display, fills.updated, fills.floor, _MAX_FADE * (1 - highlight.weight))


def _lay_out_values(
    viewport: Viewport, layer: Layer, states: IntArray
) -> tuple[IntArray, IntArray, list[str]]:
    """Return the offsets from its tile's corner, and the text, of the value of each state."""
    size, (arrow_x, arrow_y) = viewport.size, viewport.size.arrow_slot
    texts = [
        # A value too long for its slot spreads into the tile, rather than disappear.
        format_value(value, size.value_width, layer.is_integer)
        or format_value(value, size.width - 1 if size.height > 1 else 0, layer.is_integer)
        for value in layer.values[states].tolist()
    ]
    lengths = np.array([len(text) for text in texts], np.int64)
    is_centred = size.is_single_row and size.height > 1
    xs = arrow_x - lengths // 2 if is_centred else arrow_x - lengths
    if size.is_staggered:
        return size.width - lengths, np.where(states % 2, 0, 2), texts
    return xs.clip(0), np.full(len(states), arrow_y + (size.height > 1)), texts


def draw_layer(
    canvas: Canvas, viewport: Viewport, layer: Layer, overlay: BoardOverlay, path: GreedyPath | None
) -> None:
    """Draw each tile's arrow and value, the highlighted ones first."""
    draw_suboptimal_arrows(canvas, viewport, layer)
    if layer.is_learned:
        draw_updated(canvas, viewport, layer, overlay.updated)
    draw_successors(canvas, viewport, layer, overlay.successors)
    if path:
        draw_path_arrows(canvas, viewport, path)
    draw_arrows(canvas, viewport, layer)
    draw_values(canvas, viewport, layer)


def draw_updated(
    canvas: Canvas, viewport: Viewport, layer: Layer, updated: Sequence[Highlight]
) -> None:
    """Highlight the value of each updated state."""
    colours = [(item.state, get_highlight_colour(canvas.display, item)) for item in updated]
    _highlight_values(canvas, viewport, layer, colours, Mark.UPDATED)


def draw_successors(
    canvas: Canvas, viewport: Viewport, layer: Layer, states: Sequence[int]
) -> None:
    """Highlight the value of each of `states`, in the colour of S′."""
    colours = [(state, canvas.display.palette.next_state) for state in states]
    _highlight_values(canvas, viewport, layer, colours, Mark.SUCCESSOR)


def _highlight_values(
    canvas: Canvas, viewport: Viewport, layer: Layer, colours: Sequence[tuple[int, str]], mark: Mark
) -> None:
    """Highlight the value of each (state, colour), or its arrow in a tile that has no value."""
    if not (visible := [item for item in colours if viewport.is_visible(item[0])]):
        return
    states = np.array([state for state, _ in visible], np.int64)
    xs, ys, texts = _lay_out_values(viewport, layer, states)
    for (state, colour), x, y, text in zip(visible, xs.tolist(), ys.tolist(), texts, strict=True):
        if not viewport.size.value_width:
            x, y = viewport.size.arrow_slot
            bits = int(layer.arrows[state])
            text = _format_arrows(viewport.world.actions, bits, 1) or " "
        left, top = viewport.get_corner(state)
        canvas.put_text(left + x, top + y, text, mark, STRONG, colour, is_bold=True)


def draw_values(canvas: Canvas, viewport: Viewport, layer: Layer) -> None:
    """Write each tile's value, if tiles have a slot for one."""
    if viewport.size.value_width:
        xs, ys = viewport.corners
        x_offsets, y_offsets, texts = _lay_out_values(viewport, layer, viewport.states)
        canvas.put_texts(xs + x_offsets, ys + y_offsets, texts, Mark.VALUE, SOFT)


def draw_arrows(canvas: Canvas, viewport: Viewport, layer: Layer) -> None:
    """Draw each tile's greedy arrow, or a dot where learned values tie."""
    size, (xs, ys), bits = viewport.size, viewport.corners, layer.arrows[viewport.states]
    arrow_x, arrow_y = size.arrow_slot
    max_count = 3 if layer.lists_ties and size.width >= 5 and size.height > 1 else 1
    for tile_bits in np.unique(bits[bits > 0]).tolist():
        text = _format_arrows(viewport.world.actions, tile_bits, max_count)
        x, has_bits = arrow_x - len(text) // 2, bits == tile_bits
        mark = Mark.TIE if text == TIE_GLYPH else Mark.ARROW
        canvas.put_texts(xs[has_bits] + x, ys[has_bits] + arrow_y, text, mark, SOFT)


def draw_suboptimal_arrows(canvas: Canvas, viewport: Viewport, layer: Layer) -> None:
    """Draw a wrong greedy arrow as `↓≠→`: the learned action, and then an optimal one."""
    if layer.optimal_arrows is None:
        return
    actions, colour = viewport.world.actions, get_fills(canvas.display).warning
    for state in viewport.states[layer.optimal_arrows[viewport.states] > 0].tolist():
        optimal_bits = int(layer.optimal_arrows[state])
        learned, optimal = (
            _format_arrows(actions, bits & -bits, 1)
            for bits in (int(layer.arrows[state]) & ~optimal_bits, optimal_bits)
        )
        text = f"{learned}≠{optimal}" if viewport.size.width >= 3 else learned
        x, y = viewport.get_centre(state)
        canvas.put_text(x - len(text) // 2, y, text, Mark.SUBOPTIMAL, STRONG, colour, is_bold=True)


def list_card_entries(styler: TextStyler, layer: Layer) -> Iterator[LegendEntry]:
    """Yield the legend's entries for the colours of the action view."""
    yield styler.highlight(" ", styler.palette.foreground), "greedy action"
    if styler.display.colour_count and layer.is_outlier is not None and layer.is_outlier.any():
        yield styler.highlight(" ", get_fills(styler.display).hazard), "far below the best"


def draw_card_gaps(canvas: Canvas, viewport: Viewport) -> None:
    """Set the tiles of states apart, so that their numbers do not run together."""
    size, (width, height) = viewport.size, viewport.size.card_size
    (left, top), (right, bottom) = viewport.origin, viewport.end
    is_gap = np.ones((size.height, size.width), np.int8)
    is_gap[:height, :width] = 0
    table = viewport.world.table
    has_card = (table.is_actionable | table.is_terminal)[viewport.states]
    has_card = has_card.reshape(viewport.row_count, -1)
    area, gaps = (slice(top, bottom), slice(left, right)), np.kron(has_card, is_gap) > 0
    canvas.backgrounds[area][gaps] = to_rgb(canvas.display.palette.background)
    canvas.glyphs[area][gaps] = ord(" ")
    if height < size.height:  # the gaps replace the borders
        canvas.glyphs[area][np.kron(has_card, np.ones_like(is_gap)) > 0] = ord(" ")


def draw_action_values(
    canvas: Canvas,
    viewport: Viewport,
    layer: Layer,
    scale: ColourScale,
    updated: Sequence[Highlight],
) -> None:
    """Draw each action toward the side that it leads to: its value, or else its arrow."""
    assert layer.action_values is not None and layer.is_outlier is not None
    size, actions, fills = viewport.size, viewport.world.actions, get_fills(canvas.display)
    (xs, ys), states = viewport.corners, viewport.states
    value_width, card_width = size.get_action_value_width(actions), size.card_size[0]
    colormap = get_rgb_colormap(canvas.display, scale.is_diverging)
    is_exit = np.isin(viewport.symbols, list(viewport.world.terminal_symbols))
    if size.height > 1:  # an exit's only action has no side, so its value goes under its label
        texts = [
            format_value(value, card_width) for value in layer.values[states[is_exit]].tolist()
        ]
        gaps = card_width - np.array([len(text) for text in texts], np.int64)
        y = ys[is_exit] + size.arrow_slot[1] + 1
        canvas.put_texts(xs[is_exit] + gaps // 2, y, texts, Mark.VALUE, SOFT)
    for action, (line, side) in enumerate(size.get_action_slots(actions)):
        values, move = layer.action_values[states, action], actions[action]
        colours = colormap[scale.to_shades(layer.values[states])]
        colours[layer.is_outlier[states, action]] = to_rgb(fills.hazard)
        is_greedy = layer.arrows[states] >> action & 1 > 0
        colours[is_greedy] = to_rgb(canvas.display.palette.foreground)
        is_updated = np.isin(states, [item.state for item in updated if item.action == action])
        colours[is_updated] = to_rgb(fills.updated)
        for is_bold, mark in product((True, False), (Mark.UPDATED, Mark.VALUE)):
            is_drawn = np.isfinite(values) & (is_greedy == is_bold) & ~is_exit
            is_drawn &= is_updated == (mark is Mark.UPDATED)
            if value_width:
                texts = [
                    format_value(value, value_width) or format_value(value, value_width + 1)
                    for value in values[is_drawn].tolist()
                ]
            else:
                texts = [ARROW_BY_MOVE[move]] * int(is_drawn.sum())
            gaps = card_width - np.array([len(text) for text in texts], np.int64)
            x, y = xs[is_drawn] + gaps * (side + 1) // 2, ys[is_drawn] + line
            if value_width and size.width - card_width >= 2:  # a long number spreads into the gap
                x = (x + side * (card_width - gaps > value_width)).clip(0)
            foreground = STRONG if is_bold else SOFT
            canvas.put_texts(x, y, texts, mark, foreground, colours[is_drawn], is_bold)
