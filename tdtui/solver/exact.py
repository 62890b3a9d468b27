"""Compute true values from a transition table, with no learning and no sampling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_significant
from tdtui.solver.path import GreedyPath, find_greedy_path, get_path_start
from tdtui.worlds.transitions import (
    FELL,
    REACHED_GOAL,
    TERMINAL,
    BoolArray,
    FloatArray,
    TransitionTable,
)
lazy from tdtui.solver.action_values import (
    SolverResult,
    select_fastest_actions,
    solve_optimal_values,
    solve_policy_values,
)
lazy from tdtui.solver.greedy_evaluation import GreedyPolicyEvaluator
lazy from tdtui.solver.horizon import build_start_distribution, compute_horizon_return
lazy from tdtui.solver.linear_system import IllConditionedError
lazy from tdtui.solver.policy_iteration import PositiveRewardCycleError
lazy from tdtui.solver.sparse_mdp import SparseMDP, build_sparse_mdp

type CancelCheck = Callable[[], bool] | None

_FAILURE_STEP_COST = 1e6  # in tie-breaking, the cost of terminating outside a goal


class NoFiniteSolutionError(InputError):
    """A start has no finite value, or none that can be computed."""


class SolverCancelledError(Exception):
    """The caller's `is_cancelled` returned True."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Q and V are NaN for a missing action or no finite value, and 0 where no agent acts."""

    table: TransitionTable
    Q: FloatArray
    V: FloatArray  # Σπ·Q
    policy: FloatArray  # π(a|S)
    best: BoolArray  # the actions with the highest Q
    chosen: BoolArray  # those that the policy takes when it does not explore

    def __repr__(self) -> str:
        value = format_significant(self.start_value, 6, noise=0).replace("−", "-")
        return f"<Solution: start_value {value}, with Q, V, policy, best and path>"

    @property
    def start_value(self) -> float:
        """The expectation of V under the start distribution."""
        return self.table.average_over_starts(self.V)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the policy chooses every available action in every state."""
        return bool((self.chosen | self.table.is_missing).all())

    @cached_property
    def path(self) -> GreedyPath:
        """The shortest walk to a goal on chosen actions, if there is one."""
        outcomes, nominal_outcome = self.table.outcomes, self.table.nominal_outcome
        # Preferences: 4 on the shortest route (found below by breadth-first search), 3 for another
        # chosen action that moves, and 2 for one that does not. The lower action index wins a tie.
        changes_state = (
            outcomes.landing_state[nominal_outcome] != np.arange(len(nominal_outcome))[:, None]
        )
        preference = self.chosen * (2.0 + changes_state) - np.arange(nominal_outcome.shape[1]) / 100
        predecessors: dict[int, tuple[int, int] | None] = {get_path_start(self.table): None}
        queue = list(predecessors)
        for S in queue:
            for A in np.flatnonzero(self.chosen[S]).tolist():
                S2 = outcomes.landing_state.item(nominal_outcome[S, A])
                events = outcomes.events.item(nominal_outcome[S, A])
                if events & REACHED_GOAL:
                    step: tuple[int, int] | None = S, A
                    while step:
                        preference[step], step = 4.0, predecessors[step[0]]
                    return find_greedy_path(self.table, preference)
                if S2 not in predecessors and not events & (FELL | TERMINAL):
                    predecessors[S2] = S, A
                    queue.append(S2)
        return find_greedy_path(self.table, preference)


def compute_greedy_mask(Q: FloatArray) -> BoolArray:
    """Mark the actions with the highest `Q` in each state."""
    tied: BoolArray = np.fmax.reduce(Q, axis=1, keepdims=True) == Q
    return tied


def compute_epsilon_greedy_policy(
    best: BoolArray, epsilon: float, is_missing: BoolArray | None = None
) -> FloatArray:
    """Return π(a|S), with the `best` actions sharing 1 − `epsilon`. Where none is best, all are.

    The actions in `is_missing`, which is the table's mask for the same states, get probability 0.
    """
    is_available = np.ones_like(best) if is_missing is None else ~is_missing
    best = best & is_available
    best = np.where(best.any(axis=1, keepdims=True), best, is_available)
    greedy_policy = best / best.sum(axis=1, keepdims=True)
    exploring = epsilon / is_available.sum(axis=1, keepdims=True) * is_available
    policy: FloatArray = (1 - epsilon) * greedy_policy + exploring
    return policy


def solve_mdp(
    table: TransitionTable,
    gamma: float,
    epsilon: float = 0.0,
    is_cancelled: CancelCheck = None,
    break_ties: bool = True,
) -> Solution:
    """Solve `table` at discount `gamma` for the best `epsilon`-greedy policy and its values.

    With `break_ties`, it chooses the tied actions that terminate soonest. The others may never
    terminate: at γ 1 waiting can be free, and at a lower γ a distant goal's value rounds to 0.
    """
    with _translate_numerical_errors():
        result = solve_optimal_values(to_sparse_mdp(table, is_cancelled), gamma, epsilon)
        _check_finite(table, result)
        chosen = result.is_optimal
        if break_ties and (chosen[table.is_actionable].sum(axis=1) > 1).any():
            step_cost_table = _build_step_cost_table(table, gamma)
            if gamma < 1 or not _has_same_rewards(table, step_cost_table):
                step_cost_mdp = to_sparse_mdp(step_cost_table, is_cancelled)
                chosen = select_fastest_actions(step_cost_mdp, chosen, epsilon)
    return Solution(
        table,
        result.Q,
        result.V,
        compute_epsilon_greedy_policy(chosen, epsilon, table.is_missing),
        result.is_optimal,
        chosen,
    )


def _build_step_cost_table(table: TransitionTable, gamma: float) -> TransitionTable:
    """Return `table` with rewards that count the steps to a goal, or else to termination."""
    events = table.outcomes.events
    reaches_goal = events & REACHED_GOAL != 0
    is_failure = (events & TERMINAL != 0) & ~reaches_goal
    if gamma < 1:  # at γ 1, a cycle through a nonterminal goal could defer a reward forever
        events = events | TERMINAL * reaches_goal
    costs = np.where(is_failure, _FAILURE_STEP_COST, 1.0)
    return replace(table, outcomes=table.outcomes._replace(reward=-costs, events=events))


def _has_same_rewards(table: TransitionTable, other: TransitionTable) -> bool:
    """Return whether two tables with the same outcomes agree on every reward an agent can get."""
    is_available = table.is_available.flat[table.pair_index]
    return bool((table.outcomes.reward == other.outcomes.reward)[is_available].all())


def evaluate_policy(
    table: TransitionTable, policy: FloatArray, gamma: float, is_cancelled: CancelCheck = None
) -> Solution:
    """Compute the values of `policy` [state, action] in `table` at discount `gamma`."""
    with _translate_numerical_errors():
        result = solve_policy_values(to_sparse_mdp(table, is_cancelled), policy, gamma)
    _check_finite(table, result)
    return Solution(
        table, result.Q, result.V, policy, result.is_optimal, compute_greedy_mask(policy)
    )


def compute_expected_return(
    table: TransitionTable, policy: FloatArray, max_steps: int, is_cancelled: CancelCheck = None
) -> float:
    """Compute the mean undiscounted return of `policy` within `max_steps`, over the starts."""
    mdp = to_sparse_mdp(table, is_cancelled)
    chain, distribution = mdp.build_chain(policy.T), build_start_distribution(table)
    return compute_horizon_return(chain, distribution, max_steps, mdp.check_cancelled)


def make_greedy_evaluator(
    table: TransitionTable, max_steps: int, is_cancelled: CancelCheck = None
) -> GreedyPolicyEvaluator:
    """Return a batched `compute_expected_return` for greedy policies.

    Its argument is indexed [policy, state], and has one bit set for each greedy action.
    """
    return GreedyPolicyEvaluator(to_sparse_mdp(table, is_cancelled), table, max_steps)


def to_sparse_mdp(table: TransitionTable, is_cancelled: CancelCheck) -> SparseMDP:
    """Convert `table` to a SparseMDP that raises SolverCancelledError once `is_cancelled()`."""

    def check_cancelled() -> None:
        if is_cancelled and is_cancelled():
            raise SolverCancelledError

    check_cancelled()
    return build_sparse_mdp(table, check_cancelled)


@contextmanager
def _translate_numerical_errors() -> Iterator[None]:
    """Convert the solver's numerical failures to NoFiniteSolutionError."""
    try:
        yield
    # A positive cycle that escaped earlier detection has a reward below rounding error.
    except IllConditionedError, PositiveRewardCycleError:
        raise NoFiniteSolutionError(
            "no exact answer: episodes here last too long for their values to be computed. "
            "Use a lower γ, such as 0.99."
        ) from None


def _check_finite(table: TransitionTable, result: SolverResult) -> None:
    """Raise NoFiniteSolutionError if a start state of `table` has no finite value in `result`."""
    for cause, states in result.nonfinite_causes.items():
        if states[table.outcomes.start_states].any():
            raise NoFiniteSolutionError(
                f"no finite answer at γ 1: {cause}. Use a γ below 1, such as 0.99."
            )
