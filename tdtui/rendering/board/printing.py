"""A board for the command line."""

from rich.segment import Segment

from tdtui.rendering.board.board import Board
from tdtui.rendering.board.geometry import CellSize, compute_extent, fit_cell_size
from tdtui.rendering.board.grid_board import GridBoard
from tdtui.rendering.board.legend import describe_path
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import DisplayOptions, Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.rendering.views import VALUES, Layer
from tdtui.solver.path import GreedyPath
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
lazy from tdtui.rendering.board.slice_board import SliceBoard
lazy from tdtui.rendering.board.table_board import TableBoard
lazy from tdtui.rendering.slicing import infer_slicing

_MAX_TABLE_ROWS, _MAX_SLICE_COUNT = 100, 4
_MAX_TILE_WIDTH = 11
_MAX_TWO_LINE_ROWS = 20  # a taller world gets one line a row


def _choose_cell_size(world: World, width: int) -> CellSize:
    """Return tiles of two lines if those hold a value, and otherwise of one line."""
    size = fit_cell_size(world, width, world.height * 8 + 2, allow_overview=False)
    if size.is_staggered:
        return size
    size = size._replace(width=min(size.width, _MAX_TILE_WIDTH), height=2)
    return (
        size if size.value_width and world.height <= _MAX_TWO_LINE_ROWS else size._replace(height=1)
    )


def _create_printed_boards(
    world: MDP, width: int, display: DisplayOptions
) -> tuple[list[Board], str]:
    """Return the boards to print one below the other, and a note on what they omit."""
    if isinstance(world, World):
        size = _choose_cell_size(world, width)
        grid_width, grid_height = compute_extent(world, size)
        grid = GridBoard(world, min(grid_width, width), grid_height, display, size)
        return [grid], f"first {grid.viewport.column_count} columns shown" * grid.is_scrollable
    boards: list[Board] = []
    if slicing := infer_slicing(world):
        row_count, slices = slicing.shape[0], slicing.occupiable_slices
        height = 2 + row_count * (2 if row_count <= _MAX_TWO_LINE_ROWS else 1)
        starts = world.table.outcomes.start_states
        states = [starts.item(0)]
        if 1 < len(slices) <= _MAX_SLICE_COUNT:
            states = [(slicing.slice_indices == index).argmax().item() for index in slices]
        for state in states:
            boards.append(SliceBoard(slicing, width, height, display))
            boards[-1].follow(state)
        note = f"one of {len(slices):,} slices shown" * (len(states) < len(slices))
    else:
        height, note = 1 + min(world.state_count, _MAX_TABLE_ROWS), ""
        boards.append(TableBoard(world, width, height, display, has_diagram=False))
    for board in boards:
        board.available_size = board.extent  # no margins
    return boards, boards[0].describe_position() if boards[0].is_scrollable else note


def render_printed_grid(
    world: MDP,
    layer: Layer,
    path: GreedyPath | None,
    display: DisplayOptions,
    width: int,
    scale: ColourScale | None = None,
    legend: bool = True,
) -> list[Line]:
    """Return the board's lines. The last has the colour scale, if `legend`, and the path's end."""
    scale = scale or VALUES.compute_scale([layer])
    boards, omission_note = _create_printed_boards(world, width, display)
    # A slice draws the path from its first state, which is the start only if it is alone.
    overlay = BoardOverlay(path if len(boards) == 1 else None)
    lines = [line for board in boards for line in (*board.draw(layer, scale, overlay), [])][:-1]
    notes = [describe_path(world, path)] if path and isinstance(world, World) else []
    if not isinstance(world, World):
        entries = boards[0].list_legend_entries(TextStyler(display), layer)
        notes += [f"{sample.text} {name}" for sample, name in entries]
    notes += [omission_note] if omission_note else []
    footer: Line = []
    if legend and display.colour_count and scale.low < scale.high:
        footer = [*scale.render_legend(display, 8), Segment("   ")]
    return [*lines, [*footer, Segment(", ".join(notes))]]
