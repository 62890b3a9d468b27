"""Infers how to lay out tuple states: two components form a grid, and the rest select a slice."""

import re
import string
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tdtui.worlds.grid import MOVE_OFFSETS, Cell
from tdtui.worlds.mdp import MDP
from tdtui.worlds.tabular import StateComponent, TabularMDP
from tdtui.worlds.transitions import (
    TERMINAL,
    BoolArray,
    FloatArray,
    IntArray,
)

NO_STATE = -1
_MAX_CELLS_PER_STATE = 16  # a sparser grid is drawn as a table
_MIN_AXIS_CONTROL = 0.25  # the difference between two actions' mean steps along a component
_MIN_MOVE_SHARE = 0.25  # of an action's displacements
_MIN_MOVE_PROBABILITY = 0.1
_MAX_JUMP_RATIO = 1.5  # of longer displacements in a move's direction, to those by one cell
_MOVE_BY_OFFSET = {offset: move for move, offset in MOVE_OFFSETS.items() if any(offset)}
_FIRST_WORD = re.compile(r"[^\s_-]+[\s_-]")
_MOVE_BY_WORD = {"north": "up", "east": "right", "south": "down", "west": "left"}


class ListedOutcomes(NamedTuple):
    """Parallel arrays over the outcomes of the available actions."""

    state: IntArray
    action: IntArray
    next_state: IntArray
    probability: FloatArray
    reward: FloatArray
    is_terminated: BoolArray


@dataclass(frozen=True, eq=False)
class Slicing:
    world: TabularMDP
    row_axis: StateComponent
    column_axis: StateComponent
    others: tuple[StateComponent, ...]  # their values select a slice
    moves: tuple[str | None, ...]  # by action: a key of MOVE_OFFSETS, or None if it is no move
    outcomes: ListedOutcomes

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_axis.labels), len(self.column_axis.labels)

    @cached_property
    def cell_indices(self) -> IntArray:
        """By state, the index of its cell, counted row by row."""
        rows: IntArray = np.array(self.row_axis.indices)
        return rows * self.shape[1] + self.column_axis.indices

    @cached_property
    def slice_indices(self) -> IntArray:
        """By state, the index of its slice, in the order of the components' values."""
        indices = np.zeros(self.world.state_count, np.int64)
        for component in self.others:  # renumbered each time, so that no product overflows
            combined = indices * len(component.labels) + np.array(component.indices)
            indices = np.unique(combined, return_inverse=True)[1]
        return indices

    @cached_property
    def is_occupiable(self) -> BoolArray:
        """By state: whether an agent can be there while its episode goes on."""
        table = self.world.table
        return (table.is_reachable | table.is_estimated) & table.is_actionable

    @cached_property
    def occupiable_slices(self) -> IntArray:
        """The slices that the user pages through."""
        return np.unique(self.slice_indices[self.is_occupiable])

    @cached_property
    def usual_reward(self) -> float:
        """The median reward of a step that goes on. An end with a higher one counts as a goal."""
        rewards = self.outcomes.reward[~self.outcomes.is_terminated]
        return float(np.median(rewards)) if len(rewards) else 0.0

    @cached_property
    def action_marks(self) -> tuple[str, ...]:
        """By action, the name of its move, or else a distinct letter or digit from its name."""
        actions = zip(self.world.actions, self.moves, strict=True)
        first_words = [_FIRST_WORD.match(name) for name, move in actions if not move]
        prefixes = {match[0] if match else "" for match in first_words}
        # As in "bet low" and "bet high", a shared first word tells nothing.
        start = len(prefixes.pop()) if len(prefixes) == 1 < len(first_words) else 0
        marks: list[str] = []
        alphabet = string.ascii_uppercase + string.digits
        for name, move in zip(self.world.actions, self.moves, strict=True):
            letters = name[start:].upper()
            candidates = [*re.findall(r"\d$", letters), *letters, *alphabet]
            marks.append(move or next(c for c in candidates if c in alphabet and c not in marks))
        return tuple(marks)

    def get_cell(self, state: int) -> Cell:
        return self.row_axis.indices[state], self.column_axis.indices[state]

    def list_states(self, slice_index: int) -> IntArray:
        """Return the state in each cell of a slice, row by row, or NO_STATE."""
        states = np.full(self.shape[0] * self.shape[1], NO_STATE)
        members = np.flatnonzero(self.slice_indices == slice_index)
        states[self.cell_indices[members]] = members
        return states

    def find_adjacent_state(self, state: int, direction: str) -> int:
        """Return the nearest state of the same slice toward `direction`, or `state` if none."""
        states = np.flatnonzero(self.slice_indices == self.slice_indices[state])
        (row, column), (down, right) = self.get_cell(state), MOVE_OFFSETS[direction]
        rows, columns = np.divmod(self.cell_indices[states], self.shape[1])
        ahead = (rows - row) * down + (columns - column) * right
        aside = np.abs((rows - row) * right + (columns - column) * down)
        distances = np.where(ahead > 0, ahead + aside * max(self.shape), np.inf)
        return int(states[distances.argmin()]) if (ahead > 0).any() else state

    def find_state_in_adjacent_slice(self, state: int, offset: int) -> int:
        """Return the state nearest to `state` in the next (1) or the previous (−1) slice."""
        slices = self.occupiable_slices
        index = np.searchsorted(
            slices, self.slice_indices[state], "right" if offset > 0 else "left"
        )
        states = np.flatnonzero(self.slice_indices == slices[(index - (offset < 0)) % len(slices)])
        (rows, columns), (row, column) = (
            np.divmod(self.cell_indices[states], self.shape[1]),
            self.get_cell(state),
        )
        return int(states[(np.abs(rows - row) + np.abs(columns - column)).argmin()])


def _list_outcomes(world: MDP) -> ListedOutcomes:
    table, outcomes = world.table, world.table.outcomes
    is_listed = table.is_known.ravel()[table.pair_index]
    states, actions = np.divmod(table.pair_index[is_listed], table.shape[1])
    return ListedOutcomes(
        states,
        actions,
        outcomes.next_state[is_listed],
        outcomes.probability[is_listed],
        outcomes.reward[is_listed],
        outcomes.events[is_listed] & TERMINAL > 0,
    )


def _compute_steps(outcomes: ListedOutcomes, component: StateComponent) -> IntArray:
    """Return how far each outcome changes the index of `component`."""
    indices = np.array(component.indices)
    steps: IntArray = indices[outcomes.next_state] - indices[outcomes.state]
    return steps


def _measure_control(outcomes: ListedOutcomes, component: StateComponent) -> float:
    """Return how differently the actions move `component` by one. A clock scores 0."""
    steps = _compute_steps(outcomes, component)
    weights = np.bincount(outcomes.action, outcomes.probability)
    sums = np.bincount(outcomes.action, outcomes.probability * steps * (np.abs(steps) == 1))
    return float(np.ptp(sums[weights > 0] / weights[weights > 0]))


def _choose_move(weights: FloatArray, total_weight: float) -> str | None:
    """Return an action's move, given the probability mass of each displacement from −2 to 2."""
    displaced_weight = weights.sum() - weights[2, 2]
    threshold = max(_MIN_MOVE_SHARE * displaced_weight, _MIN_MOVE_PROBABILITY * total_weight)
    weight_by_offset = {offset: weights[offset[0] + 2, offset[1] + 2] for offset in _MOVE_BY_OFFSET}
    frequent = [offset for offset, weight in weight_by_offset.items() if weight > threshold]
    frequent = [offset for offset in frequent if not all(offset)] or frequent  # wind adds diagonals
    # Slips to both sides cancel, and so does a drift that the action does not control.
    net_weights = {
        (down, right): weight_by_offset[down, right] - weight_by_offset[-down, -right]
        for down, right in frequent
    }
    best = max(net_weights, key=net_weights.__getitem__, default=None)
    if best is None or net_weights[best] <= threshold / 2:
        return None
    jump_weight = weights[2 * best[0] + 2, 2 * best[1] + 2]  # as when a card is drawn
    return _MOVE_BY_OFFSET[best] if jump_weight <= _MAX_JUMP_RATIO * net_weights[best] else None


def _infer_moves(
    world: MDP, outcomes: ListedOutcomes, rows: StateComponent, columns: StateComponent
) -> tuple[str | None, ...]:
    """Return each action's move. Actions that share one get none, so that their marks differ."""
    down, right = (_compute_steps(outcomes, axis).clip(-2, 2) + 2 for axis in (rows, columns))
    codes = (outcomes.action * 5 + down) * 5 + right
    weights = np.bincount(codes, outcomes.probability, len(world.actions) * 25).reshape(-1, 5, 5)
    moves = [_choose_move(action_weights, action_weights.sum()) for action_weights in weights]
    moves = [move if moves.count(move) == 1 else None for move in moves]
    is_planar = np.array([MOVE_OFFSETS[move or "stay"] for move in moves]).any(axis=0).all()
    # Random motion along one axis is more likely a binned velocity than a position.
    return tuple(moves) if is_planar or not world.table.has_random_moves else (None,) * len(moves)


def _choose_axes(world: TabularMDP, outcomes: ListedOutcomes) -> list[StateComponent]:
    """Return the two components that actions move along, or else those with the most values."""
    control = [_measure_control(outcomes, component) for component in world.components]
    indices = range(len(control))
    pair = sorted(indices, key=lambda index: -control[index])[:2]
    moves = _infer_moves(world, outcomes, *(world.components[index] for index in pair))
    spatial = [
        index
        for index, axis_moves in zip(pair, ({"up", "down"}, {"left", "right"}), strict=True)
        if control[index] >= _MIN_AXIS_CONTROL and axis_moves & set(moves)
    ]
    by_size = sorted(indices, key=lambda index: -len(world.components[index].labels))
    chosen = list(dict.fromkeys([*spatial, *by_size]))[:2]
    # Without two spatial components, the first choice lies along the terminal's long side.
    order = sorted(chosen) if len(spatial) == 2 else chosen[::-1]
    return [world.components[index] for index in order]


def _reverse_axis(axis: StateComponent) -> StateComponent:
    last = len(axis.labels) - 1
    return StateComponent(axis.name, axis.labels[::-1], tuple(last - i for i in axis.indices))


def _orient_axes(
    world: MDP, outcomes: ListedOutcomes, axes: list[StateComponent]
) -> list[StateComponent]:
    """Transpose and reverse `axes` so that an action named north or up points up, and so on."""
    agreement = np.zeros((2, 2), np.int64)  # by [named axis, inferred axis]
    for name, move in zip(world.actions, _infer_moves(world, outcomes, *axes), strict=True):
        words = (_MOVE_BY_WORD.get(word, word) for word in re.findall("[a-z]+", name.lower()))
        named_move = "-".join(word for word in words if word in MOVE_OFFSETS)
        if move and named_move in MOVE_OFFSETS:
            agreement += np.outer(MOVE_OFFSETS[named_move], MOVE_OFFSETS[move])
    if np.abs(agreement[:, ::-1]).trace() > np.abs(agreement).trace():
        axes, agreement = axes[::-1], agreement[:, ::-1]
    return [_reverse_axis(axis) if agreement[i, i] < 0 else axis for i, axis in enumerate(axes)]


def _merge_terminal_values(axis: StateComponent, is_actionable: BoolArray) -> StateComponent:
    """Merge the outer values of `axis` that only terminal states have: Blackjack's 22 to 31."""
    indices = np.array(axis.indices)
    first = max(int(indices[is_actionable].min()) - 1, 0)
    last = min(int(indices[is_actionable].max()) + 1, len(axis.labels) - 1)
    labels = list(axis.labels[first : last + 1])
    if first > 0:
        labels[0] = "…"
    if last < len(axis.labels) - 1:
        labels[-1] = "…"
    return StateComponent(
        axis.name, tuple(labels), tuple((indices.clip(first, last) - first).tolist())
    )


@lru_cache(maxsize=4)
def infer_slicing(world: MDP) -> Slicing | None:
    """Return the layout of `world`, or None if its states are not tuples that fill a grid."""
    if not isinstance(world, TabularMDP) or len(world.components) < 2:
        return None
    outcomes = _list_outcomes(world)
    axes = _choose_axes(world, outcomes)
    if len(axes[0].labels) * len(axes[1].labels) > _MAX_CELLS_PER_STATE * world.state_count:
        return None
    others = tuple(part for part in world.components if all(part is not axis for axis in axes))
    rows, columns = _orient_axes(world, outcomes, axes)
    moves = _infer_moves(world, outcomes, rows, columns)
    rows, columns = (
        _merge_terminal_values(axis, world.table.is_actionable) for axis in (rows, columns)
    )
    return Slicing(world, rows, columns, others, moves, outcomes)
