"""A world: its definition, and the table of outcomes that follows from it."""

import re
from bisect import bisect_right
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.cell_kinds import CLIFF, FLOOR, FORBIDDEN, GOAL, HOLE, START, SYMBOL_BY_KIND, WALL
from tdtui.worlds.definition import (
    EXIT_ACTION,
    MAX_SIDE_LENGTH,
    MOVE_OFFSETS,
    Cell,
    MapChange,
    RandomReward,
    Reward,
    Rewards,
    Symbol,
    Transition,
    Transitions,
    Wind,
    WorldDefinition,
)
lazy from tdtui.worlds.transition_builder import build_transition_table, select_states
lazy from tdtui.worlds.transitions import BoolArray, TransitionTable

__all__ = [
    "CLIFF",
    "EXIT_ACTION",
    "FLOOR",
    "FORBIDDEN",
    "GOAL",
    "HOLE",
    "MAX_SIDE_LENGTH",
    "MOVE_OFFSETS",
    "START",
    "SYMBOL_BY_KIND",
    "WALL",
    "Cell",
    "MapChange",
    "RandomReward",
    "Reward",
    "Rewards",
    "Symbol",
    "Transition",
    "Transitions",
    "Wind",
    "World",
]


class World(WorldDefinition):
    """A grid as an `MDP`: each cell is a state, numbered row by row."""

    @property
    def state_count(self) -> int:
        return self.size

    @property
    def state_noun(self) -> str:
        return "cell"

    def format_state(self, state: int) -> str:
        return "({},{})".format(*self.cell(state))

    def format_action(self, state: int, action: int) -> str:
        is_exit = self.has_exits and self.get_state_kind(state).is_exit
        return "exit" if is_exit else self.actions[action]

    def find_state(self, name: str) -> int:
        """Return the state of the cell `name`, written as "row,column"."""
        if match := re.fullmatch(r"[\s(]*(\d{1,9})[\s,]+(\d{1,9})[\s)]*", name):
            row, column = map(int, match.groups())
            if row < self.height and column < self.width:
                return self.to_state((row, column))
        raise InputError(
            f"{format_repr(name)} is not a cell. Write row,column, "
            f"from 0,0 to {self.height - 1},{self.width - 1}."
        )

    @cached_property
    def table(self) -> TransitionTable:
        # Built on first use, so that listing worlds does not load NumPy.
        return build_transition_table(self)

    @cached_property
    def change_steps(self) -> tuple[int, ...]:
        return tuple(change.step for change in self.changes)

    @property
    def stages(self) -> tuple[World, ...]:
        """This world, then for each change a world with its map and no schedule."""
        return self, *self._later_stages

    @cached_property
    def _later_stages(self) -> tuple[World, ...]:
        return tuple(replace(self, rows=change.rows, changes=()) for change in self.changes)

    def get_stage_index(self, step_count: int) -> int:
        """Return the number of changes that have happened after `step_count` steps."""
        return bisect_right(self.change_steps, step_count)

    def get_stage(self, step_count: int) -> World:
        return self.stages[self.get_stage_index(step_count)]

    @cached_property
    def has_moves(self) -> BoolArray:
        """Per state: does an agent choose a direction here? In exits and teleports it does not."""
        return select_states(self, lambda kind: kind.has_moves)

    @cached_property
    def accepts_arrow(self) -> BoolArray:
        """Per state: does it have moves in any stage? One policy serves all of them."""
        return reduce(or_, (stage.has_moves for stage in self.stages))

    @cached_property
    def needs_arrow(self) -> BoolArray:
        """Per state: does it have moves in a stage in which it is reachable?"""
        return reduce(or_, (stage.has_moves & stage.table.is_reachable for stage in self.stages))
