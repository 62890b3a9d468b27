"""Policy iteration, with modified policy iteration between the exact evaluations."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tdtui.solver.linear_system import IllConditionedError, evaluate_chain
from tdtui.solver.sparse_mdp import (
    ROUNDING_TOLERANCE,
    MarkovChain,
    SparseMDP,
    can_reach,
    has_any_action,
)
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

STOP_ACTION = -1  # in place of an action
_MAX_ITERATIONS = 150
_APPROXIMATION_GAMMA = 1 - 1e-10
# Between exact evaluations, a round is one greedy sweep and then these cheaper sweeps.
_EVALUATION_SWEEPS = 12
_MIN_ROUNDS, _EXTRA_ROUNDS_PER_ITERATION, _MAX_ROUNDS = 4, 8, 400
_MIN_IMPROVEMENT = 1e-290  # absolute, for values so small that the relative margin underflows
# For the shortest-path search that chooses the initial policy.
_BASE_STEP_COST = 1e-6  # relative to the largest |reward|, so that every edge has a positive cost
_MIN_EDGE_PROBABILITY = 1e-3  # bounds an edge's cost, which is divided by its probability


class PositiveRewardCycleError(Exception):
    """At γ 1, improving a policy made it stay among `states` forever: their cycle is positive."""

    def __init__(self, states: BoolArray) -> None:
        self.states = states


@dataclass(frozen=True)
class ControlProblem:
    mdp: SparseMDP
    gamma: float
    epsilon: float
    is_allowed: BoolArray  # the pairs that the policy may choose
    # Per state, the value of STOP_ACTION; −∞ where stopping is not allowed.
    stop_values: FloatArray

    def build_policy(self, actions: IntArray) -> FloatArray:
        """Return the ε-greedy policy [action, state] whose greedy action in each state is
        `actions`.
        """
        is_chosen = np.arange(len(self.is_allowed))[:, None] == actions
        exploring = self.epsilon / self.mdp.action_counts * self.mdp.is_available
        policy: FloatArray = ((1 - self.epsilon) * is_chosen + exploring) * (actions != STOP_ACTION)
        return policy

    @cached_property
    def exploration_chain(self) -> MarkovChain:
        """The part of each ε-greedy policy's chain that explores, of total probability ε."""
        mdp = self.mdp
        return mdp.build_chain(self.epsilon / mdp.action_counts * mdp.is_available)


def optimize_values(problem: ControlProblem) -> tuple[FloatArray, FloatArray]:
    """Return the optimal V of `problem` and its magnitude (V for absolute rewards).

    At γ 1, every state must have allowed actions that lead to termination or a stop.
    """
    initial_actions = _compute_initial_actions(problem)
    try:
        return run_policy_iteration(problem, initial_actions.copy())
    except IllConditionedError:
        if problem.gamma <= _APPROXIMATION_GAMMA:
            raise
    actions = solve_discounted_approximation(problem, initial_actions)
    return run_policy_iteration(
        problem, np.where(_find_nonterminating_states(problem, actions), initial_actions, actions)
    )


def solve_discounted_approximation(problem: ControlProblem, initial_actions: IntArray) -> IntArray:
    """Improve `initial_actions` at a γ just below 1, where very slow policies can be evaluated."""
    actions = initial_actions.copy()
    run_policy_iteration(replace(problem, gamma=_APPROXIMATION_GAMMA), actions)
    return actions


def run_policy_iteration(
    problem: ControlProblem, actions: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Improve `actions` (one per state) in place until optimal. Return V and its magnitude."""
    mdp = problem.mdp
    for iteration in range(_MAX_ITERATIONS):
        if (
            problem.gamma == 1
            and (is_nonterminating := _find_nonterminating_states(problem, actions)).any()
        ):
            raise PositiveRewardCycleError(is_nonterminating)
        chain = mdp.build_chain(problem.build_policy(actions))
        V, magnitude = evaluate_chain(
            chain,
            problem.gamma,
            actions == STOP_ACTION,
            problem.stop_values,
            mdp.check_cancelled,
        )
        if not _improve_actions(problem, actions, V.copy(), magnitude, iteration):
            return V, magnitude
    raise IllConditionedError


def _find_nonterminating_states(problem: ControlProblem, actions: IntArray) -> BoolArray:
    """Mark the states from which following `actions` can neither terminate nor stop."""
    mdp, policy = problem.mdp, problem.build_policy(actions)
    exits = (actions == STOP_ACTION) | has_any_action(policy * mdp.termination_probability)
    return ~can_reach(mdp.build_state_matrix(policy), exits)


def _improve_actions(
    problem: ControlProblem,
    actions: IntArray,
    V: FloatArray,
    magnitude: FloatArray,
    iteration: int,
) -> bool:
    """Run modified policy iteration in place, from `actions` and their exact values `V`.

    Return whether any action changed. `V` only rises, so each change is an improvement.
    """
    mdp, gamma, epsilon = problem.mdp, problem.gamma, problem.epsilon
    # Only a gain beyond rounding counts, or ties could close a loop that never ends.
    margin = (
        ROUNDING_TOLERANCE
        * (mdp.mean_abs_reward + gamma * mdp.compute_expectation(magnitude) + magnitude)
        + _MIN_IMPROVEMENT
    )
    penalty = np.where(problem.is_allowed, (1 - epsilon) * margin, np.inf)
    previous_actions = actions.copy()
    stops = problem.stop_values > V + ROUNDING_TOLERANCE * magnitude
    V[stops], actions[stops] = problem.stop_values[stops], STOP_ACTION
    # An exact evaluation of a grid costs about as much as a sweep for each cell along its side.
    round_count = max(_MIN_ROUNDS, isqrt(len(V)) // 4) + _EXTRA_ROUNDS_PER_ITERATION * iteration
    last_change_round = 0
    for round_index in range(min(round_count, _MAX_ROUNDS) if epsilon < 1 else 0):
        mdp.check_cancelled()
        Q = mdp.compute_expectation(gamma * V)
        Q += mdp.R
        if epsilon:
            exploration_value = epsilon * (Q.sum(axis=0) / mdp.action_counts)
            Q *= 1 - epsilon
            Q += exploration_value
        Q -= penalty
        best = Q.max(axis=0)
        improved = np.flatnonzero(best > V + ROUNDING_TOLERANCE * np.abs(V))
        best_actions = Q[:, improved].argmax(axis=0)
        if (best_actions != actions[improved]).any():
            last_change_round = round_index
        V[improved], actions[improved] = best[improved], best_actions
        if (actions == previous_actions).all() or round_index - last_change_round > iteration:
            break
        _run_evaluation_sweeps(problem, actions, V)
    return bool((actions != previous_actions).any())


def _run_evaluation_sweeps(problem: ControlProblem, actions: IntArray, V: FloatArray) -> None:
    """Raise `V` in place towards the values of `actions`."""
    gamma, epsilon = problem.gamma, problem.epsilon
    pairs = np.maximum(actions, 0) * len(V) + np.arange(len(V))
    P, R = problem.mdp.P[pairs], (1 - epsilon) * problem.mdp.R.take(pairs)
    P.data *= gamma * (1 - epsilon)
    if epsilon:
        P, R = P + gamma * problem.exploration_chain.P, R + problem.exploration_chain.R
    R[actions == STOP_ACTION] = -np.inf  # so that the stop value stays
    for _ in range(_EVALUATION_SWEEPS):
        np.maximum(V, R + P @ V, out=V)


def _compute_initial_actions(problem: ControlProblem) -> IntArray:
    """Choose for each state the action on the cheapest path to the best exit.

    Sweeps alone would propagate a reward along a corridor by only one state each.
    """
    mdp, allowed = problem.mdp, problem.is_allowed
    state_count, R = allowed.shape[1], mdp.R
    exits = allowed & ((mdp.termination_probability > 0) | ((R > 0) & (problem.gamma < 1)))
    exit_rewards = np.vstack([np.where(exits, R, -np.inf), problem.stop_values])
    best_exit_reward = exit_rewards.max(axis=0)
    exit_states = np.flatnonzero(np.isfinite(best_exit_reward))
    if not len(exit_states):
        return np.asarray(np.where(allowed, R, -np.inf).argmax(axis=0))

    # Searched backwards from an extra node, whose link to each exit costs what the exit gives up.
    step_cost = np.maximum(-R, 0) + _BASE_STEP_COST * (np.abs(R).max() or 1.0)
    entries = mdp.P.tocoo()
    is_allowed_entry = allowed.ravel()[entries.row]
    pair, next_state = entries.row[is_allowed_entry], entries.col[is_allowed_entry].astype(np.int64)
    cost = step_cost.ravel()[pair] / np.maximum(
        entries.data[is_allowed_entry], _MIN_EDGE_PROBABILITY
    )
    order = np.argsort(cost)
    link, cheapest = np.unique(
        (next_state * state_count + pair % state_count)[order], return_index=True
    )
    extra_node = np.full(len(exit_states), state_count)
    heads = np.concatenate([link // state_count, extra_node]).astype(np.int32)
    tails = np.concatenate([link % state_count, exit_states]).astype(np.int32)
    exit_costs = best_exit_reward.max() - best_exit_reward[exit_states] + step_cost.min()
    costs = np.concatenate([cost[order[cheapest]], exit_costs])
    graph = csr_array((costs, (heads, tails)), shape=(state_count + 1, state_count + 1))
    mdp.check_cancelled()
    distance, parent = dijkstra(graph, indices=state_count, return_predecessors=True)
    distance, parent = distance[:-1], parent[:-1]

    # Of the actions that can get nearer, so that the policy ends, take the nearest on average.
    is_closer = np.zeros(allowed.size, bool)
    is_closer[pair[distance[next_state] < distance[pair % state_count]]] = True
    mean_distance = (
        step_cost
        + mdp.compute_expectation(np.nan_to_num(distance, posinf=0))
        + mdp.termination_probability * distance.clip(max=1e300)
    )
    closer_pairs = is_closer.reshape(R.shape)
    actions = np.where(closer_pairs, mean_distance, np.inf).argmin(axis=0)
    actions = np.where(has_any_action(closer_pairs), actions, mdp.is_available.argmax(axis=0))
    actions = np.where(parent == state_count, exit_rewards.argmax(axis=0), actions)
    return np.where(actions == len(R), STOP_ACTION, actions)
