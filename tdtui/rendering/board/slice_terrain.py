"""What the transitions reveal about a slice: walls, terminal cells and landmarks."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tdtui.rendering.slicing import NO_STATE, Slicing
from tdtui.worlds.tabular import StateComponent
from tdtui.worlds.transitions import BoolArray, IntArray

_MAX_LANDMARK_COUNT = 2  # of one action in one slice; more would be ordinary


class Landmark(NamedTuple):
    """A cell in which an action that is no move changes the slice, or ends the episode."""

    cell_index: int
    action: int
    is_terminating: bool
    component: StateComponent | None  # the one whose value names this cell, if any


class _Event(NamedTuple):
    action: int
    is_terminating: bool
    states: IntArray  # those in which it can happen
    component: StateComponent | None


class SliceTerrain:
    def __init__(self, slicing: Slicing) -> None:
        self.slicing, outcomes = slicing, slicing.outcomes
        self._cells = slicing.cell_indices[outcomes.state]
        self._next_cells = slicing.cell_indices[outcomes.next_state]
        self._slices = slicing.slice_indices[outcomes.state]
        self._cell_count = slicing.shape[0] * slicing.shape[1]

    def _select_cells(self, cells: IntArray) -> BoolArray:
        """Return a mask by [row, column] of the indices `cells`."""
        return (np.bincount(cells, minlength=self._cell_count) > 0).reshape(self.slicing.shape)

    def _gather_evidence(self, is_included: BoolArray, axis: int) -> tuple[BoolArray, BoolArray]:
        """Return whether each cell's far edge on `axis` has blocked a move, and been crossed."""
        slicing, outcomes = self.slicing, self.slicing.outcomes
        cells, next_cells = self._cells[is_included], self._next_cells[is_included]
        stride = 1 if axis else slicing.shape[1]
        is_crossed = self._select_cells(
            np.minimum(cells, next_cells)[np.abs(next_cells - cells) == stride]
        )
        has_stayed = (cells == next_cells) & ~outcomes.is_terminated[is_included]
        actions = outcomes.action[is_included]
        forward, backward = (
            self._select_cells(cells[has_stayed & (np.array(slicing.moves) == move)[actions]])
            for move in (("down", "up"), ("right", "left"))[axis]
        )
        backward = np.roll(backward, -1, axis)
        # A random move may have been blocked elsewhere, so both sides must agree.
        is_random = slicing.world.table.has_random_moves
        return forward & backward if is_random else forward | backward, is_crossed

    @cached_property
    def _permanent_walls(self) -> list[BoolArray]:
        everything = np.ones(len(self._cells), bool)
        evidence = (self._gather_evidence(everything, axis) for axis in (0, 1))
        return [is_blocked & ~is_crossed for is_blocked, is_crossed in evidence]

    def find_walls(self, slice_index: int, axis: int) -> IntArray:
        """Return the cells with a wall below them (`axis` 0) or on their right (1).

        A wall has blocked a move, and nothing has crossed it: in any slice, or else in this one.
        """
        slicing = self.slicing
        is_blocked, is_crossed = self._gather_evidence(self._slices == slice_index, axis)
        is_wall = self._permanent_walls[axis] | (is_blocked & ~is_crossed)
        is_open = self._select_cells(slicing.cell_indices[slicing.is_occupiable])
        is_wall &= is_open & np.roll(is_open, -1, axis)
        np.moveaxis(is_wall, axis, 0)[-1] = False
        return np.flatnonzero(is_wall)

    @cached_property
    def _is_end(self) -> BoolArray:
        """By state: whether only the last step of an episode leads there."""
        outcomes, is_end = self.slicing.outcomes, np.zeros(self.slicing.world.state_count, bool)
        is_end[outcomes.next_state[outcomes.is_terminated]] = True
        return is_end & ~self.slicing.is_occupiable

    def find_ends(self, states: IntArray) -> dict[int, float | None]:
        """Return, for each cell of `states` that ends an episode, its reward if it has only one."""
        outcomes, cells = self.slicing.outcomes, self.slicing.cell_indices
        ends = states[(states != NO_STATE) & self._is_end[states]]
        is_entry = np.isin(outcomes.next_state, ends) & self.slicing.is_occupiable[outcomes.state]
        rewards: dict[int, float | None] = {}
        entries = zip(cells[outcomes.next_state[is_entry]], outcomes.reward[is_entry], strict=True)
        for cell, reward in entries:
            rewards[int(cell)] = float(reward) if rewards.get(cell, reward) == reward else None
        return rewards

    @cached_property
    def _events(self) -> list[_Event]:
        slicing, outcomes, events = self.slicing, self.slicing.outcomes, []
        if not any(slicing.moves):  # the cells are not locations
            return []
        changes_slice = slicing.slice_indices[outcomes.next_state] != self._slices
        is_possible = slicing.is_occupiable[outcomes.state]
        for action in (action for action, move in enumerate(slicing.moves) if not move):
            is_action = is_possible & (outcomes.action == action)
            # An action that can end the episode is marked only where it does.
            is_terminating = bool(outcomes.is_terminated[is_action].any())
            is_event = is_action & (outcomes.is_terminated if is_terminating else changes_slice)
            states, next_states = outcomes.state[is_event], outcomes.next_state[is_event]
            components = (
                component
                for component in slicing.others
                if self._is_location(component, states)
                and (is_terminating or _is_changed(component, states, next_states))
            )
            events.append(_Event(action, is_terminating, np.unique(states), next(components, None)))
        return events

    def _is_location(self, component: StateComponent, states: IntArray) -> bool:
        """Return whether, among `states`, the values of `component` and the cells pair off."""
        values, cells = np.array(component.indices)[states], self.slicing.cell_indices[states]
        pair_count = len(np.unique(values * self._cell_count + cells))
        return 1 < pair_count == len(np.unique(values)) == len(np.unique(cells))

    def find_landmarks(self, state: int) -> list[Landmark]:
        """Return the landmarks of the slice of `state`."""
        slicing, landmarks = self.slicing, []
        for action, is_terminating, states, component in self._events:
            groups = np.array(component.indices) if component else slicing.slice_indices
            cells = np.unique(slicing.cell_indices[states[groups[states] == groups[state]]])
            if len(cells) <= _MAX_LANDMARK_COUNT:
                landmarks += [Landmark(int(i), action, is_terminating, component) for i in cells]
        return landmarks


def _is_changed(component: StateComponent, states: IntArray, next_states: IntArray) -> bool:
    indices = np.array(component.indices)
    return bool((indices[states] != indices[next_states]).all())


@lru_cache(maxsize=4)
def get_slice_terrain(slicing: Slicing) -> SliceTerrain:
    """Return the terrain that all boards of `slicing` share."""
    return SliceTerrain(slicing)
