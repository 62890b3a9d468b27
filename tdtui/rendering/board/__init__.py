"""An MDP, a layer of values and an overlay, as lines of text. Start at `create_board`."""

from tdtui.rendering.board.board import Board
from tdtui.rendering.board.canvas import Mark
from tdtui.rendering.board.factory import create_board, find_adjacent_state
from tdtui.rendering.board.geometry import CellSize, compute_extent, fit_cell_size
from tdtui.rendering.board.grid_board import GridBoard
from tdtui.rendering.board.legend import describe_path, render_full_legend, render_legend
from tdtui.rendering.board.overlay import (
    BoardOverlay,
    Stage,
    build_path_overlay,
    build_phase_overlay,
    build_step_overlay,
)
from tdtui.rendering.board.printing import render_printed_grid

__all__ = [
    "Board",
    "BoardOverlay",
    "CellSize",
    "GridBoard",
    "Mark",
    "Stage",
    "build_path_overlay",
    "build_phase_overlay",
    "build_step_overlay",
    "compute_extent",
    "create_board",
    "describe_path",
    "find_adjacent_state",
    "fit_cell_size",
    "render_full_legend",
    "render_legend",
    "render_printed_grid",
]
