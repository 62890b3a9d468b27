"""The lines on the grid: the greedy path, the agent's trail and a push by the wind."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from tdtui.learning.step_record import Step
from tdtui.rendering.board.canvas import STRONG, Canvas, Mark
from tdtui.rendering.board.colours import fade, get_fills
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.board.motion import find_push_origin
from tdtui.solver.path import GreedyPath
from tdtui.worlds.transitions import IntArray
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

type Position = tuple[int, int]  # the x and y of a character cell

TRAIL_GLYPH = "•"
# Not ▶ and ◀, which some terminals draw as wide emoji.
SOLID_ARROW_BY_MOVE = ARROW_BY_MOVE | {"up": "▲", "right": "►", "down": "▼", "left": "◄"}
_MOVE_BY_OFFSET = {(0, -1): "up", (1, 0): "right", (0, 1): "down", (-1, 0): "left"}
_BIT_BY_OFFSET = {offset: 1 << index for index, offset in enumerate(_MOVE_BY_OFFSET)}
# Indexed by a bit for each neighbour that the line joins.
_THIN_LINES, _HEAVY_LINES = " │─╰││╭├─╯─┴╮┤┬┼", " ┃━┗┃┃┏┣━┛━┻┓┫┳╋"
_ASCII_LINES = " |=+||++=+=+++++"  # - would read as a minus sign


def _trace_move(viewport: Viewport, state: int, next_state: int) -> list[Position]:
    """Return the positions from one tile's centre to another's, turning on a tile border."""
    (x, y), (end_x, end_y) = viewport.get_centre(state), viewport.get_centre(next_state)
    border_x = viewport.get_corner(state)[0] + (viewport.size.width if end_x > x else 0) - 1
    turn_x = border_x if end_x != x and viewport.size.width > 2 else end_x
    positions = [(x, y)]
    for corner_x, corner_y in ((turn_x, y), (turn_x, end_y), (end_x, end_y)):
        while (x, y) != (corner_x, corner_y):
            x, y = x + (corner_x > x) - (corner_x < x), y + (corner_y > y) - (corner_y < y)
            positions.append((x, y))
    return positions


def _join_positions(lines: Sequence[Sequence[Position]]) -> dict[Position, int]:
    """Return, for each position on `lines`, the bits of the neighbours that it joins."""
    bits: dict[Position, int] = defaultdict(int)
    for line in lines:
        for (x, y), (next_x, next_y) in pairwise(line):
            bits[x, y] |= _BIT_BY_OFFSET[next_x - x, next_y - y]
            bits[next_x, next_y] |= _BIT_BY_OFFSET[x - next_x, y - next_y]
    return bits


@lru_cache(maxsize=8)
def _lay_out_path(viewport: Viewport, path: GreedyPath) -> tuple[IntArray, IntArray]:
    """Return rows of (x, y, action) for the arrows and of (x, y, join bits) for the line."""
    has_moves = viewport.world.has_moves  # a teleport leaves a gap in the line
    arrows = [
        (*viewport.get_centre(state), action)
        for state, action in zip(path.states, path.actions, strict=False)
        if viewport.is_visible(state) and has_moves[state]
    ]
    joins = _join_positions(
        [_trace_move(viewport, *move) for move in pairwise(path.states) if has_moves[move[0]]]
    )
    goal_cell = viewport.world.cell(path.states[-1])  # the line stops at its edge
    line = [
        (*position, bits)
        for position, bits in joins.items()
        if viewport.get_cell_at(*position) not in (None, goal_cell)
    ]
    return np.array(arrows, np.int64).reshape(-1, 3), np.array(line, np.int64).reshape(-1, 3)


def draw_path_arrows(canvas: Canvas, viewport: Viewport, path: GreedyPath) -> None:
    """Draw the arrows along `path` solid."""
    xs, ys, actions = _lay_out_path(viewport, path)[0].T
    arrows = [SOLID_ARROW_BY_MOVE[viewport.world.actions[action]] for action in actions.tolist()]
    canvas.put_texts(xs, ys, arrows, Mark.PATH, STRONG, is_bold=True)


def draw_path_line(canvas: Canvas, viewport: Viewport, path: GreedyPath) -> None:
    """Join the arrows along `path` with a thin line, unless values stand in its way."""
    if viewport.size.height > 1 or not viewport.size.value_width:
        xs, ys, joins = _lay_out_path(viewport, path)[1].T
        glyphs = _ASCII_LINES if canvas.display.is_ascii else _THIN_LINES
        canvas.put_texts(xs, ys, [glyphs[bits] for bits in joins.tolist()], Mark.PATH, STRONG)


def draw_trail(canvas: Canvas, viewport: Viewport, steps: Sequence[Step]) -> None:
    """Put a dot halfway along each of `steps`, fainter with age."""
    fills = get_fills(canvas.display)
    for age, step in enumerate(reversed(steps)):
        push_origin = find_push_origin(viewport.world, step)
        end_state = step.landing_state if push_origin is None else push_origin
        positions = _trace_move(viewport, step.S, end_state)
        # In a vertical move, the line above the lower arrow is clear of values.
        is_vertical = positions[0][0] == positions[-1][0]
        lower_x, lower_y = max(positions)
        position = (lower_x, lower_y - 1) if is_vertical else positions[len(positions) // 2]
        if len(positions) > 2 and viewport.world.has_moves[step.S] and viewport.contains(*position):
            colour = fade(canvas.display, fills.agent, fills.floor, 0.12 * age)
            canvas.put_text(*position, TRAIL_GLYPH, Mark.TRAIL, colour, is_bold=True)


def draw_push(canvas: Canvas, viewport: Viewport, step: Step) -> None:
    """Tint the tile that the action aimed at, and draw a bold arrow from it to the agent."""
    display, size = canvas.display, viewport.size
    origin = find_push_origin(viewport.world, step)
    if origin is None or not all(map(viewport.is_visible, (origin, step.landing_state))):
        return
    tint = fade(display, display.palette.wind, display.palette.background, 0.5)
    canvas.fill(*viewport.get_corner(origin), size.width, size.height, tint)
    positions = _trace_move(viewport, origin, step.landing_state)
    landing_cell = viewport.world.cell(step.landing_state)
    shaft = [position for position in positions if viewport.get_cell_at(*position) != landing_cell]
    glyphs = {
        position: (_ASCII_LINES if display.is_ascii else _HEAVY_LINES)[bits]
        for position, bits in _join_positions([positions]).items()
    }
    (x, y), (next_x, next_y) = positions[len(shaft) - 1 : len(shaft) + 1]
    glyphs[x, y] = SOLID_ARROW_BY_MOVE[_MOVE_BY_OFFSET[next_x - x, next_y - y]]
    for position in shaft:
        if viewport.contains(*position):
            canvas.put_text(*position, glyphs[position], Mark.PUSH, STRONG, tint, is_bold=True)
