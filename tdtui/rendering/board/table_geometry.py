"""The positions of a table's rows and columns, and of the transition diagram beside or below it.

[agent] [name] [tag] [state's value] [a column for each action]   [diagram]
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from tdtui.rendering.board.transition_diagram import measure_diagram_width
from tdtui.worlds.mdp import MDP

_TAG_WIDTH = 3  # a closing bracket, and a tag of two characters
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 7, 13
_MIN_NAME_WIDTH, _MAX_NAME_WIDTH = len("state"), 28
_MAX_ROW_HEIGHT = 4
_MIN_SCROLLED_COLUMN_COUNT = 4
_MIN_COLUMN_COUNT_BESIDE_DIAGRAM = 6
_SMALL_AGENT_WIDTH, _AGENT_WIDTH = 4, 8  # with an opening bracket
_DIAGRAM_GAP = 3  # columns
_MIN_DIAGRAM_HEIGHT = 4  # with its heading
_MIN_ROWS_ABOVE_DIAGRAM = 5
_MAX_DIAGRAM_NAME_WIDTH = 14


class Area(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class _Content(NamedTuple):
    """The sizes that show everything of an MDP."""

    name_width: int
    action_width: int
    diagram_height: int


@dataclass(frozen=True)
class TableGeometry:
    name_width: int
    column_width: int
    column_count: int  # of visible actions
    row_height: int
    row_count: int  # of visible states
    agent_width: int
    tag_width: int = _TAG_WIDTH
    policy_width: int = 0  # of the greedy action's name, which replaces the actions' columns
    diagram: Area | None = None
    has_diagram_per_row: bool = False  # every state's outcomes fit beside its row
    shows_all_actions: bool = True  # both in the table and in the diagram

    @property
    def has_one_column(self) -> bool:
        """Whether a state's tile must show either its value or its greedy action."""
        return not (self.column_count or self.policy_width)

    @property
    def value_width(self) -> int:
        return 6 if self.column_width >= 11 else 5

    @property
    def value_end(self) -> int:
        """The offset in a cell just past its number. Numbers are aligned on the right."""
        return min((self.column_width + self.value_width + 2) // 2, self.column_width - 1)

    @property
    def mark_offset(self) -> int:
        """The offset in a cell of the greedy action's mark."""
        return max(0, self.value_end - self.value_width - 2)

    @property
    def value_x(self) -> int:
        """The x of the column of the states' values."""
        return self.agent_width + self.name_width + self.tag_width

    @property
    def actions_x(self) -> int:
        """The x of the first action's column."""
        return self.value_x + self.column_width + (not self.has_one_column)

    @property
    def table_size(self) -> tuple[int, int]:
        width = self.actions_x + self.column_count * self.column_width + self.policy_width
        return width, 1 + self.row_count * self.row_height

    @property
    def extent(self) -> tuple[int, int]:
        (width, height), area = self.table_size, self.diagram or Area(0, 0, 0, 0)
        return max(width, area.x + area.width), max(height, area.y + area.height)

    def get_text_y(self, row: int) -> int:
        """Return the line on which the visible `row` has its text."""
        return 1 + row * self.row_height + (self.row_height - 1) // 2


@lru_cache(maxsize=4)
def _measure_content(world: MDP) -> _Content:
    names, table = map(world.format_state, range(world.state_count)), world.table
    outcome_counts = np.diff(table.outcomes.offsets).reshape(table.shape) * table.is_available
    return _Content(
        max(_MIN_NAME_WIDTH, max(map(cell_len, names))),
        max(map(cell_len, world.actions)),
        1 + max(1, int(outcome_counts.sum(axis=1).max())),
    )


def _fit_table(world: MDP, width: int, height: int) -> TableGeometry:
    """Return the largest table for the area. Names are truncated before columns are hidden."""
    content, action_count = _measure_content(world), len(world.actions)
    row_height = min(max(1, (height - 1) // world.state_count), _MAX_ROW_HEIGHT)
    name_width = min(content.name_width, _MAX_NAME_WIDTH)
    fixed_width = _TAG_WIDTH + 1
    unused_width = width - fixed_width - (action_count + 1) * _MIN_COLUMN_WIDTH
    has_face = row_height > 1 and unused_width >= name_width + _AGENT_WIDTH
    agent_width = _AGENT_WIDTH if has_face else _SMALL_AGENT_WIDTH
    name_width = min(name_width, max(unused_width - agent_width, width // 4, _MIN_NAME_WIDTH))
    columns_width = width - fixed_width - agent_width - name_width
    preferred_width = max(content.action_width + 1, _MIN_COLUMN_WIDTH + 2 * row_height)
    column_width = min(columns_width // (action_count + 1), preferred_width, _MAX_COLUMN_WIDTH)
    if column_width < _MIN_COLUMN_WIDTH:  # the columns scroll, so their headings can be wider
        column_width = min(max(content.action_width + 1, _MIN_COLUMN_WIDTH), _MIN_COLUMN_WIDTH + 3)
    column_count = min(action_count, columns_width // column_width - 1)
    row_count = min(world.state_count, max(1, (height - 1) // row_height))
    table = TableGeometry(
        name_width, column_width, column_count, row_height, row_count, agent_width
    )
    if column_count < min(action_count, _MIN_SCROLLED_COLUMN_COUNT):
        return _replace_actions_with_policy(table, content, width)
    return table


def _replace_actions_with_policy(
    table: TableGeometry, content: _Content, width: int
) -> TableGeometry:
    """Return a table for a narrow lane, with only each state's value and greedy action."""
    table = replace(table, column_count=0, column_width=_MIN_COLUMN_WIDTH)
    policy_width = max(content.action_width, len("action"))
    names_width = width - _SMALL_AGENT_WIDTH - _TAG_WIDTH - _MIN_COLUMN_WIDTH - 1
    if names_width >= 2 * len("action"):
        name_width = min(content.name_width, max(names_width - policy_width, names_width // 2))
        policy_width = min(policy_width, names_width - name_width)
        return replace(
            table, agent_width=_SMALL_AGENT_WIDTH, name_width=name_width, policy_width=policy_width
        )
    agent_width, tag_width, column_width = 2, 1, _MIN_COLUMN_WIDTH - (width < 18)
    name_width = max(1, min(content.name_width, width - agent_width - tag_width - column_width))
    return replace(
        table,
        name_width=name_width,
        column_width=column_width,
        agent_width=agent_width,
        tag_width=tag_width,
    )


def fit_table(world: MDP, width: int, height: int, has_diagram: bool = True) -> TableGeometry:
    """Return the geometry for an area of `width` by `height`."""
    geometry = (_fit_with_diagram if has_diagram else _fit_table)(world, width, height)
    area, needed_height = geometry.diagram, _measure_content(world).diagram_height
    is_complete = geometry.column_count == len(world.actions)
    is_complete &= area is None or area.height >= needed_height
    return replace(geometry, shows_all_actions=is_complete)


def _fit_with_diagram(world: MDP, width: int, height: int) -> TableGeometry:
    """Return the geometry with the diagram beside the table, or else below it, or else omitted."""
    content = _measure_content(world)
    diagram_width = measure_diagram_width(
        min(content.name_width, _MAX_DIAGRAM_NAME_WIDTH),
        min(content.action_width, _MAX_DIAGRAM_NAME_WIDTH),
    )
    table_width = width - diagram_width - _DIAGRAM_GAP
    beside = _fit_table(world, table_width, height)
    is_complete = (
        beside.column_count == len(world.actions)
        or beside.column_count >= _MIN_COLUMN_COUNT_BESIDE_DIAGRAM
    )
    if is_complete and beside.table_size[0] <= table_width and height >= _MIN_DIAGRAM_HEIGHT:
        used_width, used_height = beside.table_size
        diagram_height = min(height, max(used_height, content.diagram_height))
        area = Area(used_width + _DIAGRAM_GAP, 0, diagram_width, diagram_height)
        is_per_row = beside.row_height >= max(2, content.diagram_height - 1)
        return replace(beside, diagram=area, has_diagram_per_row=is_per_row)

    unused_height = height - 1 - min(world.state_count, _MIN_ROWS_ABOVE_DIAGRAM)
    is_narrow = width < min(diagram_width, measure_diagram_width(_MIN_NAME_WIDTH + 2, 0))
    if is_narrow or unused_height < min(_MIN_DIAGRAM_HEIGHT, content.diagram_height):
        return _fit_table(world, width, height)
    share = max(height - 1 - world.state_count, height // 3, _MIN_DIAGRAM_HEIGHT) + 1
    diagram_height = min(content.diagram_height + 1, share, unused_height)
    if world.state_count + 1 + _MIN_DIAGRAM_HEIGHT <= height:  # rather than scroll a few rows
        diagram_height = min(diagram_height, height - 1 - world.state_count)
    above = _fit_table(world, width, height - diagram_height)
    gap = int(diagram_height > min(_MIN_DIAGRAM_HEIGHT, content.diagram_height))
    full_width = measure_diagram_width(above.name_width, content.action_width)
    x = above.agent_width if above.agent_width + diagram_width <= width else 0
    area = Area(x, above.table_size[1] + gap, min(full_width, width - x), diagram_height - gap)
    return replace(above, diagram=area)
