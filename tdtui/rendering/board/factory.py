"""Chooses the kind of board for an MDP."""

from collections.abc import Sequence

from tdtui.rendering.board.board import Board
from tdtui.rendering.board.grid_board import GridBoard
from tdtui.rendering.styles import DisplayOptions
from tdtui.worlds.grid import MOVE_OFFSETS, World
from tdtui.worlds.mdp import MDP
lazy from tdtui.rendering.board.slice_board import SliceBoard
lazy from tdtui.rendering.board.table_board import TableBoard
lazy from tdtui.rendering.slicing import infer_slicing


def create_board(
    world: MDP, width: int, height: int, display: DisplayOptions, has_diagram: bool = True
) -> Board:
    """Return the board that suits `world`, in an area of `width` by `height` characters.

    `has_diagram` allows a table to show transitions beside its values.
    """
    if isinstance(world, World):
        return GridBoard(world, width, height, display)
    if slicing := infer_slicing(world):
        return SliceBoard(slicing, width, height, display)
    return TableBoard(world, width, height, display, has_diagram)


def get_move_actions(world: MDP) -> dict[str, int]:
    """Map each direction in which the agent moves on the board of `world` to its action."""
    moves: Sequence[str | None] = ()
    if isinstance(world, World):
        moves = world.actions
    elif slicing := infer_slicing(world):
        moves = slicing.moves
    return {move: action for action, move in enumerate(moves) if move}


def find_adjacent_state(world: MDP, state: int, direction: str) -> int:
    """Return the state beside `state` on its board, or `state` at the edge.

    `direction` is "up", "right", "down" or "left".
    """
    down, right = MOVE_OFFSETS[direction]
    if isinstance(world, World):
        row, column = world.cell(state)
        is_inside = 0 <= row + down < world.height and 0 <= column + right < world.width
        return world.to_state((row + down, column + right)) if is_inside else state
    if slicing := infer_slicing(world):
        return slicing.find_adjacent_state(state, direction)
    return min(max(state + down, 0), world.state_count - 1)
