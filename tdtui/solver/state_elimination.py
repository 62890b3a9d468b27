"""The returns of many policies at once, where the step limit is far beyond their mixing time.

Gaussian elimination removes one state at a time. Every policy of an MDP fits one sparsity pattern,
so the arithmetic is recorded once, as a program whose registers have an element for each policy.
"""

import heapq
from collections import defaultdict

import numpy as np

from tdtui.solver.sparse_mdp import SparseMDP
from tdtui.solver.vector_program import Executor, VectorProgram
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

_MAX_MULTIPLICATIONS = 50_000  # for one policy; more is slower than evaluating it separately
_MAX_TRUNCATION_ERROR = 1e-11  # relative to the largest |reward|
_EXIT, _DEVIATION = -1, -2  # extra columns: the probability of leaving, and |R − loop reward|

type _Neighbours = tuple[int, list[int], list[int]]  # a state, its predecessors and successors


def order_states(mdp: SparseMDP, states: IntArray) -> list[_Neighbours] | None:
    """Order `states` for little fill-in (Markowitz's rule), with each one's neighbours at its turn.

    `states` must be closed under transitions. Return None if the elimination would be too costly.
    """
    adjacency = mdp.build_state_matrix(mdp.is_available)
    offsets, columns = adjacency.indptr.tolist(), adjacency.indices.tolist()
    successors = {S: set(columns[offsets[S] : offsets[S + 1]]) - {S} for S in states.tolist()}
    predecessors: dict[int, set[int]] = {S: set() for S in successors}
    for S, next_states in successors.items():
        for S2 in next_states:
            predecessors[S2].add(S)

    def count_multiplications(S: int) -> int:
        return len(predecessors[S]) * (len(successors[S]) + 2)

    heap = sorted((count_multiplications(S), S) for S in successors)
    order, total_count = [], 0
    while heap:
        count, S = heapq.heappop(heap)
        if S not in successors or count != count_multiplications(S):
            continue  # a stale heap entry
        if (total_count := total_count + count) > _MAX_MULTIPLICATIONS:
            return None
        sources, destinations = predecessors.pop(S), successors.pop(S)
        order.append((S, sorted(sources), sorted(destinations)))
        for source in sources:
            successors[source] = (successors[source] | destinations) - {S, source}
        for destination in destinations:
            predecessors[destination] = (predecessors[destination] | sources) - {S, destination}
        for neighbour in sources | destinations:
            heapq.heappush(heap, (count_multiplications(neighbour), neighbour))
    return order


class StateEliminator:
    """Evaluates policies that soon terminate, or enter a loop whose every step has the loop reward.

    That is the MDP's most frequent reward, such as a grid's step reward. A loop is a closed class
    of the policy's chain. The chain is stopped at the loop's last state in `order`.
    """

    def __init__(
        self, mdp: SparseMDP, order: list[_Neighbours], start_distribution: FloatArray
    ) -> None:
        self._order, self._start_distribution = order, start_distribution
        rewards, counts = np.unique(mdp.R[:, [S for S, _, _ in order]], return_counts=True)
        self._loop_reward = rewards[counts.argmax()]

        self._program = program = VectorProgram()
        self._policy = program.allocate_registers(mdp.R.size)
        (
            self._reward,
            self._inverse_pivot,  # 0 at a loop's last state
            self._is_loop,
            self._arrivals,  # the expected number, from other states or at the start
            self._visits,
            self._timed_arrivals,  # each weighted by the number of steps before it
            self._timed_visits,
        ) = (program.allocate_registers(len(start_distribution)) for _ in range(7))
        # The register of each matrix entry, by (row, column).
        self._entries = defaultdict[tuple[int, int], int](lambda: program.allocate_registers(1)[0])
        self._record_policy(len(start_distribution))
        self._record_matrix(mdp)
        self._record_factorization()
        self._record_solve(self._arrivals, self._visits)
        for S, _, _ in order:
            program.add_multiple(self._timed_arrivals[S], self._visits[S])
        self._record_solve(self._timed_arrivals, self._timed_visits)
        self._totals = program.allocate_registers(5)
        self._record_totals()

    @property
    def register_count(self) -> int:
        return self._program.register_count

    def _record_policy(self, state_count: int) -> None:
        """Record the division of each state's greedy flags by their sum."""
        for S, _, _ in self._order:
            inverse_count, is_zero = self._program.allocate_registers(2)
            for flag in self._policy[S::state_count]:
                self._program.add_multiple(inverse_count, flag)
            self._program.invert(inverse_count, is_zero)
            for flag in self._policy[S::state_count]:
                self._program.scale(flag, inverse_count)

    def _record_matrix(self, mdp: SparseMDP) -> None:
        """Record the policy's rewards and transitions. Self-transitions are implied by the rest."""
        program, entries, P = self._program, self._entries, mdp.P
        deviation = np.abs(mdp.R - self._loop_reward)
        deviation[deviation <= 1e-14 * mdp.mean_abs_reward] = 0  # rounding in the expected reward
        for S, _, _ in self._order:
            for pair in range(S, mdp.R.size, mdp.R.shape[1]):
                outcomes = slice(P.indptr[pair], P.indptr[pair + 1])
                row = dict(
                    zip(P.indices[outcomes].tolist(), P.data[outcomes].tolist(), strict=True)
                )
                row[_EXIT] = mdp.termination_probability.item(pair)
                row[_DEVIATION] = deviation.item(pair)
                for column, factor in row.items():
                    if factor and column != S:
                        program.add_multiple(entries[S, column], self._policy[pair], factor)
                program.add_multiple(self._reward[S], self._policy[pair], mdp.R.item(pair))

    def _record_factorization(self) -> None:
        """Record the LU factorization of I − P, in place.

        A pivot is the sum of the rest of its row. With no subtraction, it is exactly 0 for a loop.
        """
        program, entries = self._program, self._entries
        for S, predecessors, successors in self._order:
            inverse_pivot = self._inverse_pivot[S]
            for column in (*successors, _EXIT):
                program.add_multiple(inverse_pivot, entries[S, column])
            program.invert(inverse_pivot, self._is_loop[S])
            # The deviation is only compared with 0, so it needs no scaling.
            for column in (*successors, _EXIT):
                program.scale(entries[S, column], inverse_pivot)
            program.add_multiple(entries[S, _EXIT], self._is_loop[S])
            columns = [*successors, _EXIT] + [_DEVIATION] * ((S, _DEVIATION) in entries)
            for row in predecessors:
                for column in columns:
                    if column != row:
                        program.add_product(
                            entries[row, column], entries[row, S], entries[S, column]
                        )

    def _record_solve(self, arrivals: range, visits: range) -> None:
        """Record the solution of `visits`·(I − P) = b, where `arrivals` initially holds b."""
        program, entries = self._program, self._entries
        for S, _, successors in self._order:
            for successor in successors:
                program.add_product(arrivals[successor], arrivals[S], entries[S, successor])
        for S, predecessors, _ in reversed(self._order):
            for predecessor in predecessors:
                program.add_product(arrivals[S], visits[predecessor], entries[predecessor, S])
            program.add_product(visits[S], arrivals[S], self._inverse_pivot[S])

    def _record_totals(self) -> None:
        """Record the sums over states that `compute_returns` reads."""
        program = self._program
        reward, loop_probability, steps_before_loop, loop_deviation, timed_visits = self._totals
        for S, _, _ in self._order:
            program.add_product(reward, self._visits[S], self._reward[S])
            program.add_product(steps_before_loop, self._is_loop[S], self._timed_arrivals[S])
            program.add_multiple(timed_visits, self._timed_visits[S])
            loop_arrivals = self._is_loop[S]  # which is no longer needed
            program.scale(loop_arrivals, self._arrivals[S])
            program.add_multiple(loop_probability, loop_arrivals)
            if (S, _DEVIATION) in self._entries:
                program.add_product(loop_deviation, loop_arrivals, self._entries[S, _DEVIATION])

    @np.errstate(all="ignore")  # an overflow makes the error bound infinite or NaN
    def compute_returns(
        self, is_greedy: BoolArray, step_count: int, executor: Executor | None
    ) -> FloatArray:
        """Compute the expected returns within `step_count` steps of the policies that `is_greedy`
        [action, state, policy] marks. One is NaN if its error could exceed rounding error.
        """
        policy_count = is_greedy.shape[2]
        registers = self._program.create_registers(policy_count)

        def get_rows(indices: range) -> FloatArray:
            return registers[indices.start : indices.stop, :policy_count]

        get_rows(self._policy)[:] = is_greedy.reshape(-1, policy_count)
        get_rows(self._arrivals)[:] = self._start_distribution[:, None]
        self._program.run(registers, executor)
        reward, loop_probability, steps_before_loop, loop_deviation, timed_visits = get_rows(
            self._totals
        )
        returns = reward + self._loop_reward * (step_count * loop_probability - steps_before_loop)

        # timed_visits·P = timed_visits − visits, so each step shrinks it by at least this fraction.
        decay = np.fmin.reduce(get_rows(self._visits) / get_rows(self._timed_visits), initial=1.0)
        is_exact = timed_visits * (1 - decay) ** step_count < _MAX_TRUNCATION_ERROR
        return np.where(is_exact & (loop_deviation == 0), returns, np.nan)
