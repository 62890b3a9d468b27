"""The Bellman backup of every state, synchronous or in place.

An in-place sweep takes the states in order, and each reads the new values of those before it. A
Python loop over states would be slow, so states that do not read each other's new values form a
batch, which NumPy backs up at once with the same result. A synchronous sweep is a single batch.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tdtui.worlds.transitions import TERMINAL, FloatArray, IntArray, TransitionTable

# Given some states and their Q, by [action, state], it returns their new values.
type ValueRule = Callable[[IntArray, FloatArray], FloatArray]


class _Batch(NamedTuple):
    """Some states, and parallel arrays of their outcomes that do not terminate."""

    states: IntArray
    mean_reward: FloatArray  # by [action, state]; −∞ for a missing action
    pair: IntArray  # the outcome's flat index in `mean_reward`
    probability: FloatArray
    source: IntArray  # the index of V(S′) in the old values followed by the new ones

    def compute_action_values(self, values: FloatArray, gamma: float) -> FloatArray:
        """Q(S,A) = Σ p(S′,R|S,A)·[R + γ·V(S′)]"""
        R = self.mean_reward
        next_value = np.bincount(self.pair, self.probability * values[self.source], R.size)
        return R + gamma * next_value.reshape(R.shape)


class Sweeper:
    """Backs up the actionable states of `table`, in index order."""

    def __init__(self, table: TransitionTable, is_in_place: bool) -> None:
        self.table, self.is_in_place = table, is_in_place
        self._batches = _build_batches(table, is_in_place)

    def sweep_states(
        self, V: FloatArray, gamma: float, compute_values: ValueRule
    ) -> tuple[FloatArray, FloatArray]:
        """Return the values after one sweep from `V`, and each backup's Q by [action, state]."""
        values, Q = np.concatenate([V, V]), np.full(self.table.shape[::-1], -np.inf)
        new_values = values[len(V) :]
        for batch in self._batches:
            Q[:, batch.states] = batch_Q = batch.compute_action_values(values, gamma)
            new_values[batch.states] = compute_values(batch.states, batch_Q)
        return new_values.copy(), Q


def _build_batches(table: TransitionTable, is_in_place: bool) -> list[_Batch]:
    outcomes, (state_count, action_count) = table.outcomes, table.shape
    mean_reward = np.bincount(table.pair_index, outcomes.probability * outcomes.reward)
    mean_reward = np.where(table.is_available, mean_reward.reshape(table.shape), -np.inf)

    is_read = (outcomes.events & TERMINAL == 0) & table.is_available.ravel()[table.pair_index]
    state, action = np.divmod(table.pair_index[is_read], action_count)
    probability, next_state = outcomes.probability[is_read], outcomes.next_state[is_read]
    reads_new_value = (next_state < state) & is_in_place
    source = next_state + state_count * reads_new_value
    level = _compute_levels(state_count, state[reads_new_value], next_state[reads_new_value])

    def group_by_level(indices: IntArray, levels: IntArray) -> list[IntArray]:
        order = np.argsort(levels, kind="stable")
        ends = np.searchsorted(levels[order], np.arange(level.max() + 2)).tolist()
        return [indices[order[start:end]] for start, end in pairwise(ends)]

    actionable_states, batches = np.flatnonzero(table.is_actionable), []
    for states, rows in zip(
        group_by_level(actionable_states, level[actionable_states]),
        group_by_level(np.arange(len(state)), level[state]),
        strict=True,
    ):
        pair = action[rows] * len(states) + np.searchsorted(states, state[rows])
        batch_reward = np.ascontiguousarray(mean_reward[states].T)
        batches.append(_Batch(states, batch_reward, pair, probability[rows], source[rows]))
    return batches


def _compute_levels(state_count: int, readers: IntArray, sources: IntArray) -> IntArray:
    """Return each state's batch index: one more than that of any state whose new value it reads.

    `readers` is sorted, and `readers[i]` reads the lower state `sources[i]`.
    """
    levels = [0] * state_count
    for reader, source in zip(readers.data, sources.data, strict=True):
        if levels[reader] <= levels[source]:
            levels[reader] = levels[source] + 1
    return np.array(levels, np.int64)
