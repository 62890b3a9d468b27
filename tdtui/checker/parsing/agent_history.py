"""A trace as arrays: every step, and the value of any table entry at any time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdtui.checker.parsing.key_mapping import KeyMapping
from tdtui.checker.parsing.trace import Label, Trace
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

# How a step ends. AMBIGUOUS_DONE is a `done` that may be a truncation; STOPPED is a reset that
# follows a step with no end flag.
CONTINUING, TERMINATED, TRUNCATED, AMBIGUOUS_DONE, STOPPED = range(5)


class RoundingTolerance(NamedTuple):
    """The rounding error to allow for a floating-point type."""

    relative: float = 1e-12  # of a value
    absolute: float = 1e-300  # near 0


_ROUNDING = {"float32": RoundingTolerance(4e-7, 1e-43), "float16": RoundingTolerance(2e-3, 2e-7)}


@dataclass(frozen=True, eq=False)
class AgentHistory:
    """The steps and table changes of one recorded run. Steps are indexed from 0.

    A table entry is identified by its pair index, S·column_count + A. A V table has one column.
    """

    trace: Trace
    value_kind: str  # "Q" or "V"
    states: list[Label]  # the environment's name for each, or else the table's
    actions: list[Label]
    key_mapping: KeyMapping
    state_keys: list[Label]  # each state's key in the table
    S: IntArray
    A: IntArray
    R: FloatArray
    S2: IntArray
    ending: IntArray
    episode_offsets: IntArray  # each episode's first step, and then the number of steps
    initial_values: FloatArray  # by pair; NaN where the trace does not show it
    is_default_assumed: bool  # a dict's default does not show in the trace
    # Each change, in order: change_pairs[i] became new_values[i] after step change_steps[i].
    change_steps: IntArray
    change_pairs: IntArray
    new_values: FloatArray
    known_step_count: int  # the steps whose update is in the trace
    has_table_reset: bool  # the trace continues with a reinitialized table
    gamma: float  # used to decide whether an episode had any non-zero TD error
    may_evaluate: bool = True

    def __len__(self) -> int:
        return len(self.S)

    @property
    def column_count(self) -> int:
        return len(self.actions) if self.value_kind == "Q" else 1

    @property
    def rounding(self) -> RoundingTolerance:
        return _ROUNDING.get(self.trace.number_type, RoundingTolerance())

    @cached_property
    def step_pairs(self) -> IntArray:
        """Each step's pair."""
        return self.S * self.column_count + self.A if self.value_kind == "Q" else self.S

    @cached_property
    def transition_ids(self) -> IntArray:
        """An identifier for each step, shared by steps with equal S, A, R, S′ and termination."""
        _, reward_ids = np.unique(self.R, return_inverse=True)
        return number_rows(self.S, self.A, self.S2, reward_ids, self.ending == TERMINATED)

    @cached_property
    def was_tried(self) -> BoolArray:
        """A [state, action] mask of the pairs that were ever visited."""
        visits = np.bincount(self.step_pairs, minlength=len(self.initial_values))
        return visits.reshape(-1, self.column_count) > 0

    @cached_property
    def episode(self) -> IntArray:
        """Each step's episode."""
        return np.repeat(np.arange(len(self.episode_offsets) - 1), np.diff(self.episode_offsets))

    @cached_property
    def episode_start(self) -> IntArray:
        """The index of the first step of each step's episode."""
        return self.episode_offsets[self.episode]

    @cached_property
    def is_learning(self) -> BoolArray:
        """A mask by step that is False in evaluation episodes.

        Those are the episodes that had a non-zero TD error but changed no value.
        """
        updates = self.change_steps[
            ~np.isnan(self.old_values) | (self.change_pairs == self.step_pairs[self.change_steps])
        ]
        idle_steps = np.flatnonzero(~np.isin(self.episode, self.episode[updates]))
        if not self.may_evaluate or len(idle_steps) == len(self):
            return np.ones(len(self), bool)
        R = self.R[idle_steps]
        ending = self.ending[idle_steps]
        value = self.get_values(self.step_pairs[idle_steps], idle_steps)
        # Values that already equal their targets need no update.
        next_value = self.get_values(self.step_pairs.take(idle_steps + 1, mode="clip"), idle_steps)
        estimates = np.array(
            [next_value, self.get_rows(self.S2[idle_steps], idle_steps).max(axis=1)]
        )
        targets = R + self.gamma * estimates * (ending != TERMINATED)
        is_converged = np.isclose(targets, value, rtol=self.rounding.relative, atol=0).any(axis=0)
        # With γ 1, which may only be assumed, a table that is still uniform looks converged too.
        should_change = ~is_converged | ((ending > TERMINATED) & (value != 0) & (self.gamma == 1))
        return ~np.isin(self.episode, self.episode[idle_steps[should_change]])

    @cached_property
    def order_by_pair(self) -> IntArray:
        """The indices that sort the changes by pair, and then by time."""
        return sort_indices(self.change_pairs)

    @cached_property
    def old_values(self) -> FloatArray:
        """The value that each change replaced."""
        order = self.order_by_pair
        old_values = self.initial_values[self.change_pairs]
        is_repeat = np.diff(self.change_pairs[order]) == 0
        old_values[order[1:][is_repeat]] = self.new_values[order[:-1][is_repeat]]
        return old_values

    @cached_property
    def is_update(self) -> BoolArray:
        """A mask of the changes that are learning updates.

        It excludes a dict's new entry with a random value, a write of an unchanged value, and a
        write to a terminal state, such as an auto-reset step makes.
        """
        is_update: BoolArray = ~np.isnan(self.old_values) & (self.old_values != self.new_values)
        terminal = find_terminal_states(
            len(self.states), self.S, self.S2[self.ending == TERMINATED]
        )
        return is_update & ~terminal[self.change_pairs // self.column_count]

    @cached_property
    def max_values(self) -> FloatArray:
        """The maximum of the table at the start of each step."""
        table = np.nan_to_num(self.initial_values, nan=-np.inf)
        maxima, items = [best := table.max().item()], table.data  # a memoryview indexes faster
        for pair, value in zip(self.change_pairs.tolist(), self.new_values.tolist(), strict=True):
            was_best, items[pair] = items[pair] == best, value
            best = value if value >= best else table.max().item() if was_best else best
            maxima.append(best)
        return np.array(maxima)[np.searchsorted(self.change_steps, np.arange(len(self)))]

    @cached_property
    def _value_index(self) -> tuple[IntArray, FloatArray]:
        """The sorted (pair, step) keys of all changes and their new values, for binary search."""
        keys = self.change_pairs * (len(self) + 1) + self.change_steps
        order = self.order_by_pair
        return np.append(-1, keys[order]), np.append(np.nan, self.new_values[order])

    def get_values(self, pairs: IntArray, steps: IntArray | int) -> FloatArray:
        """Return the values of `pairs` at the start of `steps`."""
        keys, values = self._value_index
        first_key = pairs * (len(self) + 1)
        latest = np.searchsorted(keys, first_key + steps) - 1
        return np.where(keys[latest] >= first_key, values[latest], self.initial_values[pairs])

    @cached_property
    def _change_offsets(self) -> list[int]:
        return list(np.searchsorted(self.change_steps, np.arange(len(self) + 1)).tolist())

    def get_changes_after(self, step: int) -> tuple[list[int], list[float], list[float]]:
        """Return the pairs, old values and new values of the changes that follow `step`."""
        span = slice(self._change_offsets[step], self._change_offsets[step + 1])
        return (
            self.change_pairs[span].tolist(),
            self.old_values[span].tolist(),
            self.new_values[span].tolist(),
        )

    def get_rows(self, states: IntArray, steps: IntArray) -> FloatArray:
        """Return the [i, action] values of `states[i]` at the start of `steps[i]`."""
        return self.get_values(
            states[:, None] * self.column_count + np.arange(self.column_count), steps[:, None]
        )

    def get_table_at(self, step: int) -> FloatArray:
        """Return the [state, action] table at the start of `step`."""
        return self.get_values(np.arange(len(self.initial_values)), step).reshape(
            -1, self.column_count
        )


def sort_indices(numbers: IntArray) -> IntArray:
    """Return a stable argsort of `numbers`. NumPy sorts 16-bit integers several times faster."""
    fits_int16 = numbers.max(initial=0) < 2**15
    return np.argsort(numbers.astype(np.int16) if fits_int16 else numbers, kind="stable")


def number_rows(*columns: IntArray | BoolArray) -> IntArray:
    """Number the distinct rows of the non-negative `columns` from 0, in lexicographic order."""
    ids = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, ids = np.unique(ids * (int(column.max(initial=0)) + 1) + column, return_inverse=True)
    return ids


def find_first_indices(numbers: IntArray, size: int) -> IntArray:
    """Return where each integer below `size` first occurs in `numbers`, or else `len(numbers)`."""
    first = np.full(size, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    return first


def find_terminal_states(
    state_count: int, source_states: IntArray, final_states: IntArray
) -> BoolArray:
    """Return a mask of the states that are in `final_states` and not in `source_states`."""
    terminal = np.zeros(state_count, bool)
    terminal[final_states] = True
    terminal[source_states] = False
    return terminal
