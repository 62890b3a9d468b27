"""The marks of exits and teleports: cells that have a value, but no direction to choose."""

from tdtui.rendering.board.canvas import SOFT, Canvas, Mark
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.board.terrain import format_signed_reward, get_cell_glyph, select_first_fitting
from tdtui.worlds.cell_kinds import GOAL, CellKind


def format_destination(kind: CellKind) -> str:
    """Return the mark of the destination of the teleport `kind`: A′ for A, as in the textbook."""
    return f"{kind.symbol}′"


def draw_source_labels(canvas: Canvas, viewport: Viewport, width: int, has_cards: bool) -> None:
    """Label exits and teleports in the arrow's slot, in tiles that are `width` wide."""
    world, size, (xs, ys) = viewport.world, viewport.size, viewport.corners
    for kind in world.used_cell_kinds:
        if not kind.is_rewarded_on_leaving:
            continue
        reward = format_signed_reward(world.reward_by_symbol[kind.symbol])
        glyph = get_cell_glyph(kind.symbol, canvas.display)
        if kind.is_exit:
            wordings = [f"{glyph} exit {reward}"] * (kind.symbol == GOAL) + [
                f"exit {reward}",
                reward,
            ]
        else:  # the values of its actions fill a card
            wordings = [] if has_cards else [f"{glyph} {reward}"]
        text, (x, y) = glyph, size.arrow_slot
        if size.height > 1 or not size.value_width:
            text = select_first_fitting(width - 2, wordings) or glyph
            x = width // 2 - len(text) // 2
        is_symbol = viewport.symbols == kind.symbol
        canvas.put_texts(xs[is_symbol] + x, ys[is_symbol] + y, text, Mark.LABEL, is_bold=True)


def draw_destinations(canvas: Canvas, viewport: Viewport) -> None:
    """Mark each teleport's destination in the top left corner of its tile."""
    world = viewport.world
    for kind in world.used_cell_kinds:
        if kind.destination and viewport.is_visible(state := world.to_state(kind.destination)):
            (left, y), text = viewport.get_corner(state), format_destination(kind)
            # Teleports that share a destination are listed side by side.
            for x in range(left, left + viewport.size.width - len(text), len(text)):
                if canvas.put_text(x, y, text, Mark.LABEL, SOFT, is_bold=True):
                    break
