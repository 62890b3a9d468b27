"""What learning never changes: the kinds of cell, the wind and the rulers."""

import math
from collections.abc import Iterable, Mapping
from itertools import filterfalse, groupby

import numpy as np
from rich.cells import cell_len

from tdtui.formatting import sanitize_text
from tdtui.rendering.board.canvas import BORDER, SOFT, STRONG, Canvas, Mark, to_rgb
from tdtui.rendering.board.colours import fade, get_fills, get_tag_colour
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.colormaps import choose_foreground
from tdtui.rendering.styles import DisplayOptions
from tdtui.worlds.cell_kinds import CELL_KINDS, CLIFF, FLOOR, GOAL, START
from tdtui.worlds.formats.reward_text import format_reward
from tdtui.worlds.grid import MOVE_OFFSETS, Reward, World
from tdtui.worlds.transitions import compute_wind_field
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

TOP_BORDER, RIGHT_BORDER = "▔", "▕"
_CHEVRONS = {"up": "^", "right": "›", "down": "˅", "left": "‹"}
_DIRECTION_BY_OFFSET = {offset: name for name, offset in MOVE_OFFSETS.items()}


def format_signed_reward(reward: Reward) -> str:
    """Format `reward` with its sign. NaN stands for a reward that is not known."""
    return "?" if math.isnan(reward) else format_reward(reward, signed=True)


def get_cell_name(world: World, symbol: str) -> str:
    """Return the name of a kind of cell, or its symbol if the name has wide characters."""
    names = {kind.symbol: kind.name for kind in CELL_KINDS.values()}
    names |= {custom.letter: custom.name for custom in world.symbols}
    name = sanitize_text(names.get(symbol, "")).replace("\n", " ")
    return name if name and all(cell_len(letter) == 1 for letter in name) else symbol


def get_cell_glyph(symbol: str, display: DisplayOptions) -> str:
    """Return the one character for a kind of cell. The start avoids S, which means the state."""
    return symbol if display.needs_textures else {START: "⌂", GOAL: "★"}.get(symbol, symbol)


def get_cell_colour(viewport: Viewport, symbol: str, display: DisplayOptions) -> str:
    """Return the background of a kind of cell."""
    world, fills = viewport.world, get_fills(display)
    if symbol in world.goal_symbols:
        return fills.goal
    kind = CELL_KINDS.get(symbol, CELL_KINDS[FLOOR])
    if kind.blocks_movement:
        # In the overview, grey would be lost among the values.
        is_black = viewport.size.is_overview and display.is_dark and display.colour_count > 16
        return "#000000" if is_black else fills.wall
    if kind.is_hazard:
        return fills.hazard if kind.is_fall else fills.forbidden
    return fills.terminal if symbol in world.terminal_symbols else fills.floor


def is_unoccupiable(symbol: str) -> bool:
    """Return whether no agent stays on `symbol`, so that neighbouring tiles form one shape."""
    return symbol in CELL_KINDS and not CELL_KINDS[symbol].is_occupiable


def get_texture(symbol: str, display: DisplayOptions) -> str:
    """Return the character that fills an unoccupiable cell on a terminal with no colours."""
    return "╲" if CELL_KINDS[symbol].is_fall else "#" if display.is_ascii else "█"


def get_chevron(direction: str) -> str:
    return _CHEVRONS.get(direction, ARROW_BY_MOVE[direction])


def describe_wind(down: int, right: int) -> tuple[str, int]:
    """Return the direction and strength of a push by (down, right) cells."""
    direction = _DIRECTION_BY_OFFSET[int(np.sign(down)), int(np.sign(right))]
    return direction, max(abs(down), abs(right))


def select_first_fitting(width: int, texts: Iterable[str]) -> str:
    return next((text for text in texts if len(text) <= width), "")


def draw_terrain(viewport: Viewport, display: DisplayOptions, extent: tuple[int, int]) -> Canvas:
    """Return a canvas of `extent` with the tiles' backgrounds, and thin borders between them."""
    canvas, size = Canvas(*extent, display), viewport.size
    if size.is_overview:
        return canvas
    (left, top), (right, bottom) = viewport.origin, viewport.end
    area = slice(top, bottom), slice(left, right)
    symbols = viewport.symbols.reshape(viewport.row_count, -1)
    symbols = symbols.repeat(size.height, axis=0).repeat(size.width, axis=1)
    glyphs, (ys, xs) = canvas.glyphs[area], np.indices(symbols.shape)
    has_borders = not display.needs_textures  # at full strength they would drown the marks
    if has_borders and size.height > 1:
        glyphs[(ys % size.height == 0) & (ys > 0)] = ord(TOP_BORDER)
    if has_borders and size.width > 2:
        glyphs[((xs + 1) % size.width == 0) & (xs + 1 < right - left)] = ord(RIGHT_BORDER)
    if display.colour_count:
        canvas.foregrounds[area] = BORDER
    else:
        arrow_x, arrow_y = size.arrow_slot
        glyphs[(xs % size.width == arrow_x) & (ys % size.height == arrow_y)] = ord(".")
    for symbol in np.unique(viewport.symbols).tolist():
        is_symbol = symbols == symbol
        if display.colour_count:
            colour = get_cell_colour(viewport, symbol, display)
            canvas.backgrounds[area][is_symbol] = to_rgb(colour)
        if is_unoccupiable(symbol):
            glyphs[is_symbol] = ord(" " if display.colour_count else get_texture(symbol, display))
    for depth in range(size.height if display.can_blend else 0):  # a cliff darkens with depth
        colour = fade(display, get_fills(display).hazard, "#14060a", 0.75 * depth / size.height)
        canvas.backgrounds[area][(symbols == CLIFF) & (ys % size.height == depth)] = to_rgb(colour)
    return canvas


def draw_terminal_labels(canvas: Canvas, viewport: Viewport, width: int) -> None:
    """Label each terminal tile, `width` wide, with its name and any reward but a step's."""
    world, size, (xs, ys) = viewport.world, viewport.size, viewport.corners
    for symbol in () if world.has_exits else world.terminal_symbols:
        name, glyph = get_cell_name(world, symbol), get_cell_glyph(symbol, canvas.display)
        names = [f"{glyph} {name}"] * (symbol == GOAL) or [name, *name.split()[-1:]]
        lines = [select_first_fitting(width - 1, [*names, glyph]) or glyph]
        if size.height > 1 and world.reward_by_symbol[symbol] != world.rewards.step:
            reward = format_signed_reward(world.reward_by_symbol[symbol])
            wordings = [f"reward {reward}", f"R {reward}", reward]
            lines.append(select_first_fitting(width - 1, wordings))
        is_symbol = viewport.symbols == symbol
        for index, text in enumerate(lines):
            x, y = width // 2 - len(text) // 2, size.arrow_slot[1] + index
            canvas.put_texts(
                xs[is_symbol] + x, ys[is_symbol] + y, text, Mark.LABEL, is_bold=not index
            )


def draw_cell_labels(canvas: Canvas, viewport: Viewport, has_cards: bool) -> None:
    """Label the cliff, the start and the other nonterminal cells that are not plain floor."""
    world, size, (xs, ys) = viewport.world, viewport.size, viewport.corners
    arrow_x, arrow_y = size.arrow_slot
    symbols = set(np.unique(viewport.symbols).tolist()) - world.terminal_symbols - {FLOOR}
    symbols -= {kind.symbol for kind in world.used_cell_kinds if kind.destination}
    if CLIFF in symbols:
        _draw_cliff_labels(canvas, viewport)
    for symbol in filterfalse(is_unoccupiable, symbols):
        is_symbol, glyph = viewport.symbols == symbol, get_cell_glyph(symbol, canvas.display)
        text, mark = glyph, Mark.START if symbol == START else Mark.LABEL
        x, y = min(arrow_x + 2, size.width - 1), arrow_y + 1
        reward = format_signed_reward(world.reward_by_symbol[symbol])
        label = "start" if symbol == START else f"{glyph} {reward}"
        if has_cards or size.height == 1:
            x, y = 0, size.card_size[1] - 1
        elif size.height >= 4 and len(label) < size.width:
            text, mark, y = label, Mark.LABEL, size.height - 1
            x = max(0, arrow_x - (len(label) // 2 if size.is_single_row else len(label)))
        elif size.is_single_row:
            x, y = arrow_x - 1, arrow_y
        canvas.put_texts(xs[is_symbol] + x, ys[is_symbol] + y, text, mark, is_bold=text == glyph)


def _draw_cliff_labels(canvas: Canvas, viewport: Viewport) -> None:
    size, (xs, ys), index = viewport.size, viewport.corners, 0
    reward = format_signed_reward(viewport.world.reward_by_symbol[CLIFF])
    for (symbol, y), run in groupby(zip(viewport.symbols.tolist(), ys.tolist(), strict=True)):
        tile_count = len(list(run))
        if symbol == CLIFF:
            width = tile_count * size.width
            text = select_first_fitting(width, [f" cliff {reward} ", reward])
            x = int(xs[index]) + (width - len(text)) // 2
            canvas.put_text(x, y + size.height // 2, text, Mark.LABEL, SOFT)
        index += tile_count


def draw_wind(canvas: Canvas, viewport: Viewport) -> None:
    """Draw a chevron in each windy tile for each cell of its push."""
    world, size, (xs, ys) = viewport.world, viewport.size, viewport.corners
    arrow_x, arrow_y = size.arrow_slot
    if not world.winds or not (width := size.width - arrow_x - 1):
        return
    pushes = compute_wind_field(world).reshape(-1, 2)[viewport.states]
    is_windy = pushes.any(axis=1) & world.has_moves[viewport.states]
    for push in set(map(tuple, pushes[is_windy].tolist())):
        direction, strength = describe_wind(*push)
        chevron, has_push = get_chevron(direction), is_windy & (pushes == push).all(axis=1)
        text = select_first_fitting(width, [chevron * strength, f"{chevron}{strength}", chevron])
        x = max(arrow_x + 1, min(arrow_x + 2, size.width - 1 - len(text)))
        y, colour = min(arrow_y + 1, size.height - 1), canvas.display.palette.wind
        canvas.put_texts(xs[has_push] + x, ys[has_push] + y, text, Mark.WIND, colour)


def draw_wind_margins(canvas: Canvas, viewport: Viewport) -> None:
    """List the wind's strength under each column and beside each row, as the textbook does."""
    world, colour = viewport.world, canvas.display.palette.wind
    for wind in world.winds if viewport.size.has_wind_margins else ():
        for index, strength in enumerate(wind.strengths):
            cell = (viewport.top, index) if wind.axis == "column" else (index, viewport.left)
            if strength and viewport.is_visible(state := world.to_state(cell)):
                (x, y), text = viewport.get_centre(state), str(abs(strength))
                x, y = (x, viewport.end[1]) if wind.axis == "column" else (viewport.end[0] + 1, y)
                canvas.put_text(x, y, text, Mark.WIND, colour, is_bold=True)
    if canvas.height > viewport.end[1]:
        canvas.put_text(viewport.origin[0], viewport.end[1], "wind ", Mark.WIND, colour)


def draw_rulers(canvas: Canvas, viewport: Viewport) -> None:
    """Number the rows and columns, where the size has space for that."""
    size, colour = viewport.size, canvas.display.palette.dim
    (left, top), (arrow_x, arrow_y) = viewport.origin, size.arrow_slot
    if size.has_column_numbers:
        interval = 1 if len(str(viewport.world.width - 1)) < size.width else 5
        for column in range(0, viewport.column_count, interval):
            canvas.put_text(
                left + column * size.width + arrow_x, 0, str(column), Mark.LABEL, colour
            )
    if size.has_row_numbers:
        for row in range(viewport.row_count):
            text = str(row).rjust(left - 1)
            canvas.put_text(0, top + row * size.height + arrow_y, text, Mark.LABEL, colour)


def draw_tags(canvas: Canvas, viewport: Viewport, tags: Mapping[int, tuple[Mark, str]]) -> None:
    """Write each state's tag in the top right corner of its tile."""
    for state, (mark, text) in tags.items():
        if viewport.is_visible(state) and len(text) <= viewport.size.width:
            (x, y), colour = viewport.get_corner(state), get_tag_colour(canvas.display, mark)
            right = x + viewport.size.width - len(text)
            if not canvas.put_text(right, y, text, mark, STRONG, colour, is_bold=True):
                canvas.put_text(right - 1, y, text, mark, STRONG, colour, is_bold=True)


def draw_frames(canvas: Canvas, viewport: Viewport, states: Iterable[int], has_cards: bool) -> None:
    """Bracket the tile of each of `states`."""
    size = viewport.size
    line, width = 0 if has_cards else size.arrow_slot[1], size.get_filled_size(has_cards)[0]
    for state in filter(viewport.is_visible, states):
        _draw_frame(canvas, viewport, state, line, width)


def _draw_frame(canvas: Canvas, viewport: Viewport, state: int, line: int, width: int) -> None:
    """Bracket `width` columns on `line` of the tile of `state`, or invert a narrow tile."""
    size, (x, y) = viewport.size, viewport.get_corner(state)
    colour = choose_foreground(f"#{canvas.backgrounds[y, x]:06x}")
    if size.width < 3:
        canvas.backgrounds[y : y + size.height, x : x + size.width] = to_rgb(colour)
        return
    fill = colour if width == size.width else None  # on a card, a fill means a greedy action
    for bracket_x, bracket in ((x, "["), (x + width - 1, "]")):
        canvas.put_text(bracket_x, y + line, bracket, Mark.CURSOR, STRONG, fill, is_bold=True)
