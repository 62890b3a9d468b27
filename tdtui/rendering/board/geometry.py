"""The size of a tile, the slot of each mark in it, and the position of each tile.

Marks have these slots:

    A′▔▔▔▔▔▔◆    a teleport's destination in the top left corner, a tag in the top right
        →   ▕    the arrow, on the centre lines, along which the path runs
     −17  ^^▕    the value below and to its left, the wind below and to its right
    start   ▕    a label
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tdtui.worlds.grid import MOVE_OFFSETS, Cell, World
from tdtui.worlds.transitions import IntArray

_MAX_WIDTH_BY_HEIGHT = (0, 3, 7, 9, 11, 13, 15, 17, 19)  # keeps a tile about square
_ROW_WIND_MARGIN = 4  # columns
_MIN_WIND_TILE_WIDTH = 5  # a narrower tile cannot show the wind's strength
_OVERVIEW_ROWS_PER_LINE = 1.3  # above this, two rows share a line


class CellSize(NamedTuple):
    """A tile's size in characters, and what surrounds the grid."""

    width: int
    height: int
    has_row_numbers: bool = False
    has_column_numbers: bool = False
    has_wind_margins: bool = False  # they list the wind's strengths
    is_overview: bool = False  # a tile is half a line high, and has only a colour
    is_single_row: bool = False  # no line runs vertically, so the value can be centred

    @property
    def arrow_slot(self) -> tuple[int, int]:
        """The (x, y) of the arrow, from the tile's corner."""
        if self.height == 1 and self.value_width:
            return self.width - 1, 0
        # In a wide tile, the longest value stays clear of the left border.
        is_shifted = self.width >= 9 and not self.is_single_row
        return (self.width + is_shifted) // 2, (self.height - 1) // 2

    @property
    def value_width(self) -> int:
        """The columns for the value, or 0 if the tile is too small for one."""
        if self.is_staggered:
            return self.width
        if self.is_single_row and self.height > 1:
            return min(self.width - 1, 6) if self.width >= 4 else 0
        if self.width < 6:
            return 0
        return self.width - 2 if self.height == 1 else min(self.width // 2, 6)

    @property
    def is_staggered(self) -> bool:
        """Whether the values of neighbours alternate between two lines, to stay apart."""
        return self.is_single_row and self.width == self.height == 3

    @property
    def card_size(self) -> tuple[int, int]:
        """The width and height of a tile in the action view, where tiles stand apart."""
        return (self.width - 2) | 1, self.height - (self.height > 3)

    def get_filled_size(self, has_cards: bool) -> tuple[int, int]:
        """Return the width and height of the part of a tile that has its colour."""
        return self.card_size if has_cards else (self.width, self.height)

    def get_action_slots(self, actions: Sequence[str]) -> list[tuple[int, int]]:
        """Return each action's line and side (−1, 0 or 1) on a card, or [] if they do not fit."""
        offsets = [MOVE_OFFSETS[action] for action in actions]
        width, height = self.card_size
        middle = (height - 1) // 2
        if width >= 5 and (height >= 3 or not any(down for down, _ in offsets)):
            return [(middle + down * min(middle, 2), right) for down, right in offsets]
        return []

    def get_action_value_width(self, actions: Sequence[str]) -> int:
        """Return the columns for each action's value, or 0 if only its arrow fits."""
        lines = [line for line, _ in self.get_action_slots(actions)]
        per_line = max(map(lines.count, lines), default=self.width)
        width = (self.card_size[0] + 1) // per_line - 1
        return min(width, 5) if width >= 3 else 0


def _measure_margins(world: World, size: CellSize) -> tuple[int, int, int, int]:
    """Return the characters that rulers and wind margins take: left, top, right and bottom."""
    axes = {wind.axis for wind in world.winds if any(wind.strengths) and size.has_wind_margins}
    left = len(str(world.height - 1)) + 1 if size.has_row_numbers else 0
    right = _ROW_WIND_MARGIN if "row" in axes else 0
    return left, int(size.has_column_numbers), right, int("column" in axes)


def fit_tiles(world: World, width: int, height: int, size: CellSize) -> CellSize:
    """Return `size` with the largest tiles that fit beside its margins."""
    left, top, right, bottom = _measure_margins(world, size)
    tile_width = max((width - left - right) // world.width, 1)
    tile_height = max((height - top - bottom) // world.height, 1)
    max_height = 1 if tile_width < 3 else max(2, (tile_width + 1) // 2)
    if tile_width == 3 and world.height == 1:
        max_height = 3
    tile_height = min(tile_height, max_height, len(_MAX_WIDTH_BY_HEIGHT) - 1)
    tile_width = min(tile_width, _MAX_WIDTH_BY_HEIGHT[tile_height])
    return size._replace(width=tile_width, height=tile_height)


def fit_cell_size(world: World, width: int, height: int, allow_overview: bool = True) -> CellSize:
    """Return the largest tiles that show all of `world`, with the margins that cost nothing."""
    if allow_overview and world.height > _OVERVIEW_ROWS_PER_LINE * height:
        return CellSize(1, 1, has_wind_margins=True, is_overview=True)
    size = fit_tiles(world, width, height, CellSize(1, 1, is_single_row=world.height == 1))
    if size.width < _MIN_WIND_TILE_WIDTH:
        size = fit_tiles(world, width, height, size._replace(has_wind_margins=True))
    for candidate in (
        {"has_column_numbers": size.width >= 2},
        {"has_row_numbers": size.width >= 2 and world.height > 1},
        {"has_wind_margins": True},
    ):
        fitted = fit_tiles(world, width, height, size._replace(**candidate))
        used_width, used_height = compute_extent(world, fitted)
        is_large = fitted.width >= 9 and fitted.height >= 4
        if used_width <= width and used_height <= height and (is_large or fitted[:2] == size[:2]):
            size = fitted
    return size


def compute_extent(world: World, size: CellSize) -> tuple[int, int]:
    """Return the columns and lines that all of `world` takes, with its rulers and margins."""
    return Viewport(world, size, world.height, world.width).extent


@dataclass(frozen=True)
class Viewport:
    """The visible part of a world, from cell (top, left), and where its tiles are on the canvas."""

    world: World
    size: CellSize
    row_count: int
    column_count: int
    top: int = 0
    left: int = 0
    offset: tuple[int, int] = (0, 0)  # the x and y of the margins on the canvas

    @classmethod
    def from_area(cls, world: World, size: CellSize, width: int, height: int) -> Self:
        """Return the viewport with as many tiles as fit in `width` by `height` characters."""
        left, top, right, bottom = _measure_margins(world, size)
        line_count = height - top - bottom
        row_count = 2 * line_count if size.is_overview else line_count // size.height
        column_count = (width - left - right) // size.width
        return cls(
            world,
            size,
            min(world.height, max(1, row_count)),
            min(world.width, max(1, column_count)),
        )

    @cached_property
    def origin(self) -> tuple[int, int]:
        """The first tile's corner."""
        left, top = _measure_margins(self.world, self.size)[:2]
        return self.offset[0] + left, self.offset[1] + top

    @cached_property
    def end(self) -> tuple[int, int]:
        """The position just past the last tile."""
        (x, y), size = self.origin, self.size
        line_count = (self.row_count + 1) // 2 if size.is_overview else self.row_count * size.height
        return x + self.column_count * size.width, y + line_count

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The canvas's width and height."""
        right_margin, bottom_margin = _measure_margins(self.world, self.size)[2:]
        return self.end[0] + right_margin, self.end[1] + bottom_margin

    @cached_property
    def states(self) -> IntArray:
        """The visible states, row by row."""
        rows, columns = np.indices((self.row_count, self.column_count))
        states: IntArray = ((rows + self.top) * self.world.width + columns + self.left).ravel()
        return states

    @cached_property
    def symbols(self) -> np.ndarray[tuple[int], np.dtype[np.str_]]:
        """The map's symbol for each of `states`."""
        return np.array(self.world.rows).view("U1")[self.states]

    @cached_property
    def corners(self) -> tuple[IntArray, IntArray]:
        """The x and y of the tile of each of `states`."""
        rows, columns = np.indices((self.row_count, self.column_count)).reshape(2, -1)
        lines = rows // 2 if self.size.is_overview else rows * self.size.height
        return self.origin[0] + columns * self.size.width, self.origin[1] + lines

    def is_visible(self, state: int) -> bool:
        row, column = self.world.cell(state)
        return 0 <= row - self.top < self.row_count and 0 <= column - self.left < self.column_count

    def contains(self, x: int, y: int) -> bool:
        """Return whether the character cell (x, y) belongs to a tile."""
        return self.origin[0] <= x < self.end[0] and self.origin[1] <= y < self.end[1]

    def get_corner(self, state: int) -> tuple[int, int]:
        """Return the (x, y) of the tile of `state`, which may lie off the canvas."""
        (row, column), (x, y), size = self.world.cell(state), self.origin, self.size
        line = (row - self.top) // 2 if size.is_overview else (row - self.top) * size.height
        return x + (column - self.left) * size.width, y + line

    def get_centre(self, state: int) -> tuple[int, int]:
        """Return the (x, y) of the arrow slot of `state`."""
        (x, y), (arrow_x, arrow_y) = self.get_corner(state), self.size.arrow_slot
        return x + arrow_x, y + arrow_y

    def get_cell_at(self, x: int, y: int) -> Cell | None:
        """Return the cell whose tile holds the character cell (x, y)."""
        line, column = y - self.origin[1], (x - self.origin[0]) // self.size.width
        row = 2 * line if self.size.is_overview else line // self.size.height
        return (self.top + row, self.left + column) if self.contains(x, y) else None
