"""A transition table as sparse matrices. Arrays over pairs are [action, state], for fast sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra

from tdtui.worlds.transitions import TERMINAL, BoolArray, FloatArray, IntArray, TransitionTable

type SparseMatrix = Any  # SciPy ships no types
ROUNDING_TOLERANCE = 4e-15  # relative to the magnitude of a sum's terms
_ALL_STATES = slice(None)


class MarkovChain(NamedTuple):
    """What one step of a fixed policy does from each state."""

    P: SparseMatrix  # to the next state, if the episode goes on
    R: FloatArray
    mean_abs_reward: FloatArray  # the mean of |reward|, which sets the size of rounding errors
    termination_probability: FloatArray


@dataclass(frozen=True)
class SparseMDP:
    """A missing action has no outcomes, so all its entries are 0."""

    P: SparseMatrix  # [action·states + state, next state]
    R: FloatArray
    mean_abs_reward: FloatArray
    termination_probability: FloatArray
    is_available: BoolArray  # false only for a missing action, so no state has none
    check_cancelled: Callable[[], None]  # raises if the caller has cancelled

    @cached_property
    def action_counts(self) -> IntArray:
        counts: IntArray = self.is_available.sum(axis=0)
        return counts

    @cached_property
    def P_transposed(self) -> SparseMatrix:
        return self.P.T.tocsr()

    def compute_expectation(self, V: FloatArray | BoolArray) -> FloatArray:
        """Compute the expectation of `V` over next states, per pair. Termination counts as 0."""
        mean: FloatArray = (self.P @ V).reshape(self.R.shape)
        return mean

    def build_state_matrix(
        self, weights: FloatArray | BoolArray, states: IntArray | slice = _ALL_STATES
    ) -> SparseMatrix:
        """Build the matrix from `states` to all states, with `weights` [action, row] on pairs."""
        row, action = np.nonzero(weights.T)
        pairs = action * self.R.shape[1] + np.arange(self.R.shape[1])[states][row]
        row_offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(weights, axis=0))])
        csr_parts = weights[action, row].astype(float), pairs, row_offsets
        return csr_array(csr_parts, shape=(weights.shape[1], self.R.size)) @ self.P

    def build_chain(
        self, policy: FloatArray, states: IntArray | slice = _ALL_STATES
    ) -> MarkovChain:
        """Build the Markov chain of `policy` [action, row], with a row for each of `states`."""
        R, mean_abs_reward, termination_probability = (
            (policy * per_pair[:, states]).sum(axis=0)
            for per_pair in (self.R, self.mean_abs_reward, self.termination_probability)
        )
        return MarkovChain(
            self.build_state_matrix(policy, states),
            _remove_rounding_noise(R, mean_abs_reward),
            mean_abs_reward,
            termination_probability,
        )


def build_sparse_mdp(table: TransitionTable, check_cancelled: Callable[[], None]) -> SparseMDP:
    """Convert `table` to a SparseMDP, whose `P` omits the outcomes that terminate the episode."""
    outcomes, (state_count, action_count) = table.outcomes, table.shape
    terminates = outcomes.events & TERMINAL != 0
    row = table.pair_index % action_count * state_count + table.pair_index // action_count
    probability = np.where(table.is_missing.flat[table.pair_index], 0.0, outcomes.probability)

    def compute_pair_mean(values: FloatArray | BoolArray) -> FloatArray:
        """Return the expectation of the per-outcome `values`, as [action, state]."""
        sums = np.bincount(row, probability * values, state_count * action_count)
        return np.asarray(sums, float).reshape(action_count, state_count)

    continues = ~terminates & (probability > 0)
    indices = row[continues].astype(np.int32), outcomes.next_state[continues].astype(np.int32)
    entries = probability[continues], indices
    P = csr_array(entries, shape=(action_count * state_count, state_count))
    mean_abs_reward = compute_pair_mean(np.abs(outcomes.reward))
    return SparseMDP(
        P,
        _remove_rounding_noise(compute_pair_mean(outcomes.reward), mean_abs_reward),
        mean_abs_reward,
        compute_pair_mean(terminates),
        np.ascontiguousarray(~table.is_missing.T),
        check_cancelled,
    )


def _remove_rounding_noise(R: FloatArray, mean_abs_reward: FloatArray) -> FloatArray:
    """Set `R` to 0 where it is rounding error, so cancelling rewards form no positive cycle."""
    return np.where(np.abs(R) > ROUNDING_TOLERANCE * mean_abs_reward, R, 0.0)


def has_any_action(pairs: FloatArray | BoolArray) -> BoolArray:
    """Test, for each state, whether any of its entries in `pairs` is nonzero."""
    return np.asarray(pairs.any(axis=0))


def make_diagonal_matrix(entries: FloatArray | BoolArray) -> SparseMatrix:
    return diags_array(entries.astype(float), format="csr")


def compute_distances(adjacency: SparseMatrix, roots: BoolArray) -> FloatArray:
    """Compute each state's edge count from the nearest of `roots`; infinite if unreachable."""
    if roots.all() or not roots.any():
        return np.where(roots, 0.0, np.inf)
    graph = adjacency.tocsr()
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    distances: FloatArray = dijkstra(
        graph, indices=np.flatnonzero(roots), unweighted=True, min_only=True
    )
    return distances


def can_reach(adjacency: SparseMatrix, goals: BoolArray) -> BoolArray:
    """Test, for each state, whether `adjacency` has a path from it to one of `goals`."""
    return np.isfinite(compute_distances(adjacency.T, goals))
