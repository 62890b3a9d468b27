"""The expected return of thousands of greedy policies, such as one for each episode of a run.

With a long step limit, `state_elimination` evaluates most of them at once. The rest are reduced to
the states that they visit, where many are duplicates.
"""

from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tdtui.solver import horizon
from tdtui.solver.sparse_mdp import MarkovChain, SparseMDP
from tdtui.solver.state_elimination import StateEliminator, order_states
from tdtui.solver.vector_program import Executor
from tdtui.worlds.transitions import BoolArray, FloatArray, TransitionTable

# [policy, state], with a bit set for each greedy action.
type PolicyBits = NDArray[np.uint32]

_MAX_ITERATED_STEPS = 1_000  # up to this step limit, taking every step is quickest
_MAX_ELIMINATED_STATES = 2_000
_MIN_ELIMINATED_POLICIES = 16  # fewer do not repay NumPy's overhead for each instruction
# The size of one elimination. Compiled code gains from the cache, and NumPy from long vectors.
_COMPILED_CHUNK_POLICIES, _NUMPY_CHUNK_ELEMENTS = 128, 2**22
_CHAIN_CHUNK_STATES = 2**15  # visited states in one combined chain, so that it stays in the cache

# Each batch of an experiment makes its own evaluator, for the same table.
_eliminators = WeakKeyDictionary[TransitionTable, StateEliminator | None]()


class GreedyPolicyEvaluator:
    """Computes expected returns within `max_steps`. Tied actions are equally likely."""

    def __init__(self, mdp: SparseMDP, table: TransitionTable, max_steps: int) -> None:
        self._mdp, self._table, self._max_steps = mdp, table, max_steps
        self._start_distribution = horizon.build_start_distribution(table)
        self._action_bits = (1 << np.arange(len(mdp.R))).astype(np.uint32)

    def __call__(self, policies: PolicyBits, executor: Executor | None = None) -> FloatArray:
        """Return the expected return of each row of `policies`. `executor` changes no bit."""
        is_new = np.ones(len(policies), bool)
        is_new[1:] = (policies[1:] != policies[:-1]).any(axis=1)
        policies = np.maximum(policies[is_new], 1)  # a diverged run can have no greedy action
        returns = self._evaluate_by_elimination(policies, executor)
        if (is_pending := np.isnan(returns)).any():
            returns[is_pending] = self._evaluate_on_visited_states(policies[is_pending])
        return np.asarray(returns[np.cumsum(is_new) - 1])

    def _unpack_bits(self, bits: PolicyBits) -> BoolArray:
        """Return whether each action is set in `bits`, with the action as a new first axis."""
        is_greedy: BoolArray = np.bitwise_and.outer(self._action_bits, bits) != 0
        return is_greedy

    def _evaluate_by_elimination(
        self, policies: PolicyBits, executor: Executor | None
    ) -> FloatArray:
        """Return the expected returns of `policies`, with NaN where elimination does not apply."""
        returns = np.full(len(policies), np.nan)
        if self._max_steps <= _MAX_ITERATED_STEPS or len(policies) < _MIN_ELIMINATED_POLICIES:
            return returns
        if eliminator := self._get_eliminator():
            chunk_size = _COMPILED_CHUNK_POLICIES
            if executor is None:
                chunk_size = max(chunk_size, _NUMPY_CHUNK_ELEMENTS // eliminator.register_count)
            for first in range(0, len(policies), chunk_size):
                self._mdp.check_cancelled()
                chunk = slice(first, first + chunk_size)
                is_greedy = self._unpack_bits(policies[chunk].T.copy())
                returns[chunk] = eliminator.compute_returns(is_greedy, self._max_steps, executor)
        return returns

    def _get_eliminator(self) -> StateEliminator | None:
        """Return the table's cached eliminator, or None if its elimination is too costly."""
        if self._table not in _eliminators:
            states = np.flatnonzero(self._table.is_reachable)
            order = len(states) <= _MAX_ELIMINATED_STATES and order_states(self._mdp, states)
            _eliminators[self._table] = (
                StateEliminator(self._mdp, order, self._start_distribution) if order else None
            )
        return _eliminators[self._table]

    def _evaluate_on_visited_states(self, policies: PolicyBits) -> FloatArray:
        """Return the expected returns of `policies`. Those that differ only in states that they
        never visit are evaluated once.
        """
        policies = np.where(self._find_visited_states(policies), policies, 0)
        rows = policies.view((np.void, policies[0].nbytes)).ravel()
        _, unique_indices, inverse = np.unique(rows, return_index=True, return_inverse=True)
        policies = policies[unique_indices]
        chunk_indices = np.cumsum(np.count_nonzero(policies, axis=1)) // _CHAIN_CHUNK_STATES
        chunks = np.split(policies, np.flatnonzero(np.diff(chunk_indices)) + 1)
        return np.concatenate([self._evaluate_chunk(chunk) for chunk in chunks])[inverse]

    def _find_visited_states(self, policies: PolicyBits) -> BoolArray:
        """Mark [policy, state] where a policy can visit a state, by one breadth-first search."""
        P, state_count = self._mdp.P, policies.shape[1]
        is_visited = np.tile(self._start_distribution > 0, len(policies))
        frontier = np.flatnonzero(is_visited)  # as policy·state_count + state
        while len(frontier):
            self._mdp.check_cancelled()
            index, action = np.nonzero(policies.take(frontier)[:, None] & self._action_bits)
            node = frontier[index]
            state = node % state_count
            pair = action * state_count + state
            counts = P.indptr[pair + 1] - P.indptr[pair]
            entries = np.repeat(P.indptr[pair + 1] - np.cumsum(counts), counts)
            entries += np.arange(len(entries))
            successors = np.repeat(node - state, counts) + P.indices[entries]
            frontier = np.unique(successors[~is_visited[successors]], sorted=False)
            is_visited[frontier] = True
        return is_visited.reshape(policies.shape)

    def _evaluate_chunk(self, policies: PolicyBits) -> FloatArray:
        """Return the expected returns of `policies`, which are 0 in the states they never visit."""
        mdp, step_count = self._mdp, self._max_steps
        policy, state = np.nonzero(policies)
        # One block-diagonal chain, with a state for each visited state of each policy.
        is_greedy = self._unpack_bits(policies[policy, state])
        chain = mdp.build_chain(is_greedy / is_greedy.sum(axis=0), state)
        node_index = np.zeros(policies.shape, np.int32)
        node_index[policy, state] = np.arange(len(state))
        row = np.repeat(np.arange(len(state)), np.diff(chain.P.indptr))
        column = node_index[policy[row], chain.P.indices]
        P = csr_array((chain.P.data, column, chain.P.indptr), shape=(len(state), len(state)))
        distribution = self._start_distribution[state]
        if step_count <= _MAX_ITERATED_STEPS:
            visits, _ = horizon.count_visits(
                P, chain.R, distribution, step_count, mdp.check_cancelled
            )
            return np.asarray(np.bincount(policy, visits * chain.R, len(policies)), float)

        returns = []
        for first, last in pairwise(np.searchsorted(policy, np.arange(len(policies) + 1))):
            block, size = slice(first, last), last - first
            if size <= horizon.MAX_DENSE_STATES:
                entries, dense_P = slice(P.indptr[first], P.indptr[last]), np.zeros((size, size))
                dense_P[row[entries] - first, column[entries] - first] = P.data[entries]
                V = horizon.sum_by_squaring(
                    dense_P, chain.R[block], step_count, mdp.check_cancelled
                )
                returns.append(float(distribution[block] @ V))
            else:
                block_chain = MarkovChain(P[block, block], *(array[block] for array in chain[1:]))
                returns.append(
                    horizon.compute_horizon_return(
                        block_chain, distribution[block], step_count, mdp.check_cancelled
                    )
                )
        return np.array(returns)
