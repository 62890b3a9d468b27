"""Computes the regions of the lab's panels for any terminal size."""

from dataclasses import dataclass

from textual.geometry import Region

from tdtui.rendering.board import compute_extent, create_board, fit_cell_size
from tdtui.rendering.styles import DisplayOptions
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_TWO_CHARTS_MIN_WIDTH = 170  # columns
_GAP = 3  # columns between panels
_SEED_LIST_HEIGHT = 5
_MIN_SETTINGS_HEIGHT = 7  # below this, the seed list is omitted
_MIN_CHART_HEIGHT = 19  # below this, the grids are omitted
_INTERPRETATION_HEIGHT = 2  # rows


@dataclass(frozen=True)
class LabLayout:
    chart: Region
    second_chart: Region | None
    settings: Region
    seeds: Region | None
    interpretation: Region
    summary: Region
    grids: dict[int, Region]  # by variant index


def compute_layout(
    world: MDP,
    variant_count: int,
    selected_index: int,
    width: int,
    height: int,
    needs_values: bool = False,
) -> LabLayout:
    """Lay out the panels of a `width` x `height` screen between its status line and footer.

    With `needs_values`, a grid is shown only if its cells are large enough for their numbers.
    """
    remaining = Region(1, 1, width - 2, height - 2)
    summary_rows = variant_count + 3  # two headings above, and a blank line below
    free_rows = remaining.height - summary_rows - _INTERPRETATION_HEIGHT - _MIN_CHART_HEIGHT
    grid_count, grid_rows = _fit_grids(
        world, variant_count, remaining.width, free_rows, needs_values
    )
    grids = {}
    if grid_count:
        remaining, row = remaining.split_horizontal(-grid_rows)
        first_index = min(selected_index // grid_count * grid_count, variant_count - grid_count)
        for column in range(grid_count):
            pitch = (row.width + _GAP) // grid_count
            left = row.x + column * pitch
            grids[first_index + column] = Region(left, row.y, pitch - _GAP, row.height)
    remaining, summary = remaining.split_horizontal(-summary_rows)
    remaining, interpretation = remaining.split_horizontal(-_INTERPRETATION_HEIGHT)

    chart, settings = remaining.split_vertical(-max(26, min(44, width * 2 // 7)))
    chart, _ = chart.split_vertical(-_GAP)
    second_chart = seeds = None
    if width >= _TWO_CHARTS_MIN_WIDTH:
        chart, second_chart = chart.split_vertical(chart.width * 5 // 8)
        chart, _ = chart.split_vertical(-_GAP)
    if settings.height >= _SEED_LIST_HEIGHT + _MIN_SETTINGS_HEIGHT:
        settings, seeds = settings.split_horizontal(-_SEED_LIST_HEIGHT)
        settings, _ = settings.split_horizontal(-1)
    return LabLayout(chart, second_chart, settings, seeds, interpretation, summary, grids)


def _fit_grids(
    world: MDP, variant_count: int, width: int, height: int, needs_values: bool
) -> tuple[int, int]:
    """Return how many complete grids fit side by side in `width` x `height`, and their height."""
    for grid_count in range(variant_count, 0, -1) if height > 2 else ():
        inner_width = (width + _GAP) // grid_count - _GAP
        if not isinstance(world, World):
            board = create_board(
                world, inner_width, height - 2, DisplayOptions(), has_diagram=False
            )
            if inner_width >= 28 and not board.is_scrollable and board.fits_values:
                return grid_count, board.extent[1] + 2
            continue
        size = fit_cell_size(world, inner_width, height - 2, allow_overview=False)
        grid_width, grid_height = compute_extent(world, size)
        if (
            inner_width >= 28
            and size.width > 1
            and (size.value_width or not needs_values)
            and grid_width <= inner_width
            and grid_height <= height - 2
        ):
            return grid_count, grid_height + 2
    return 0, 0
