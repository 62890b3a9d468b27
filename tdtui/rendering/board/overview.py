"""A world too large for a line a row, drawn as colours only, two rows to a line."""

import numpy as np

from tdtui.rendering.board.canvas import STRONG, Canvas, Mark, to_rgb
from tdtui.rendering.board.colours import get_fills
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.board.terrain import get_cell_colour, get_cell_glyph
from tdtui.rendering.board.values import compute_tile_colours
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.views import Layer
from tdtui.solver.path import GreedyPath
from tdtui.worlds.cell_kinds import START

_MAX_LANDMARKS = 20  # of one kind: more would hide the map


def draw_overview(
    canvas: Canvas, viewport: Viewport, layer: Layer, scale: ColourScale, path: GreedyPath | None
) -> None:
    """Draw each cell as half a character, and the start and the goals as whole ones."""
    world, display, states = viewport.world, canvas.display, viewport.states
    colours = compute_tile_colours(viewport, layer, scale, display)
    for symbol in set("".join(world.rows)):
        colour = get_cell_colour(viewport, symbol, display)
        colours[(viewport.symbols == symbol) & (colours < 0)] = to_rgb(colour)
    if layer.optimal_arrows is not None:
        colours[layer.optimal_arrows[states] > 0] = to_rgb(get_fills(display).warning)
    if path:
        colours[np.isin(states, path.states)] = to_rgb(display.palette.foreground)
    rows = colours.reshape(viewport.row_count, -1)
    area = slice(0, viewport.end[1]), slice(0, viewport.end[0])
    is_free, backgrounds = canvas.marks[area] == 0, canvas.backgrounds[area]
    np.copyto(canvas.foregrounds[area], rows[::2], where=is_free)
    np.copyto(backgrounds[: len(rows) // 2], rows[1::2], where=is_free[: len(rows) // 2])
    canvas.glyphs[area][is_free] = np.where(rows[::2] == backgrounds, ord(" "), ord("▀"))[is_free]
    for symbol in (START, *world.goal_symbols):
        mark, colour = Mark.LABEL, get_fills(display).goal
        if symbol == START:
            mark, colour = Mark.START, display.palette.foreground
        for state in states[viewport.symbols == symbol][:_MAX_LANDMARKS].tolist():
            glyph = get_cell_glyph(symbol, display)
            canvas.put_text(*viewport.get_corner(state), glyph, mark, STRONG, colour, is_bold=True)
