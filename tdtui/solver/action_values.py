"""Compute Q and V, the optimal actions, and the cause of each value that is not finite."""

from typing import NamedTuple

import numpy as np

from tdtui.solver import undiscounted
from tdtui.solver.linear_system import evaluate_chain
from tdtui.solver.policy_iteration import ControlProblem, optimize_values
from tdtui.solver.sparse_mdp import ROUNDING_TOLERANCE, SparseMDP
from tdtui.worlds.transitions import BoolArray, FloatArray

_TIE_TOLERANCE = 1e-13  # relative difference in Q below which actions tie
_ABSOLUTE_TIE_TOLERANCE = 1e-280  # for values so small that the relative tolerance underflows
_UNDERFLOW_THRESHOLD = 1e-300  # a smaller |V| is set to 0
_TIE_BREAK_GAMMA = 1 - 1e-9  # a policy that never terminates costs 1e9 steps


class SolverResult(NamedTuple):
    Q: FloatArray  # [state, action], NaN for a missing action
    V: FloatArray
    is_optimal: BoolArray
    nonfinite_causes: undiscounted.NonfiniteCauses


def solve_optimal_values(mdp: SparseMDP, gamma: float, epsilon: float) -> SolverResult:
    """Solve `mdp` for the values of the best `epsilon`-greedy policy at discount `gamma`."""
    if gamma < 1:
        no_stop_values = np.full(mdp.R.shape[1], -np.inf)
        V, magnitude = optimize_values(
            ControlProblem(mdp, gamma, epsilon, mdp.is_available, no_stop_values)
        )
        return _build_result(mdp, gamma, V, magnitude, {})
    solution = (
        undiscounted.solve_epsilon_greedy(mdp, epsilon)
        if epsilon
        else undiscounted.solve_greedy(mdp)
    )
    return _build_result(mdp, gamma, *solution)


def select_fastest_actions(
    step_cost_mdp: SparseMDP, is_optimal: BoolArray, epsilon: float
) -> BoolArray:
    """Return the subset of `is_optimal` [state, action] that is also optimal in `step_cost_mdp`,
    where each step costs 1.
    """
    allowed = (is_optimal | ~is_optimal.any(axis=1, keepdims=True)).T & step_cost_mdp.is_available
    no_stop_values = np.full(len(is_optimal), -np.inf)
    V, magnitude = optimize_values(
        ControlProblem(step_cost_mdp, _TIE_BREAK_GAMMA, epsilon, allowed, no_stop_values)
    )
    Q = np.where(
        allowed, step_cost_mdp.R + _TIE_BREAK_GAMMA * step_cost_mdp.compute_expectation(V), -np.inf
    )
    return _find_maximal_actions(step_cost_mdp, _TIE_BREAK_GAMMA, Q, magnitude).T & is_optimal


def solve_policy_values(mdp: SparseMDP, policy: FloatArray, gamma: float) -> SolverResult:
    """Solve `mdp` for the values of `policy` [state, action] at discount `gamma`."""
    chain = mdp.build_chain(policy.T)
    is_reward_free = is_nonterminating = np.zeros(len(policy), bool)
    if gamma == 1:
        is_reward_free, is_nonterminating = undiscounted.classify_states(
            chain.P, chain.termination_probability > 0, chain.R != 0
        )
    V, magnitude = evaluate_chain(
        chain, gamma, is_reward_free | is_nonterminating, np.zeros(len(policy)), mdp.check_cancelled
    )
    return _build_result(
        mdp, gamma, V, magnitude, {undiscounted.NONTERMINATION_CAUSE: is_nonterminating}
    )


def _build_result(
    mdp: SparseMDP,
    gamma: float,
    V: FloatArray,
    magnitude: FloatArray,
    causes: undiscounted.NonfiniteCauses,
) -> SolverResult:
    """Derive Q and the optimal actions from `V`, with NaN in the states that `causes` marks.

    `magnitude` is V with every reward taken as positive, which scales the rounding error.
    """
    # Rewards that cancel leave rounding noise, and subnormal numbers have lost their digits.
    V = np.where(np.abs(V) < ROUNDING_TOLERANCE * magnitude + _UNDERFLOW_THRESHOLD, 0.0, V)
    for states in causes.values():
        V = np.where(states, np.nan, V)
    Q = np.where(mdp.is_available, mdp.R + gamma * mdp.compute_expectation(V), np.nan)
    is_optimal = _find_maximal_actions(mdp, gamma, Q, magnitude) & ~np.isnan(V)
    # Ties are made exact, so that whatever reads Q sees them as ties.
    Q = np.where(is_optimal, np.fmax.reduce(Q, axis=0), Q)
    return SolverResult(Q.T.copy() + 0.0, V + 0.0, is_optimal.T.copy(), causes)


def _find_maximal_actions(
    mdp: SparseMDP, gamma: float, Q: FloatArray, magnitude: FloatArray
) -> BoolArray:
    """Mark pairs whose `Q` is maximal in their state, within a tolerance scaled by `magnitude`."""
    tolerance = (
        _TIE_TOLERANCE
        * (mdp.mean_abs_reward + gamma * mdp.compute_expectation(magnitude) + magnitude)
        + _ABSOLUTE_TIE_TOLERANCE
    )
    is_maximal: BoolArray = np.fmax.reduce(Q, axis=0) - tolerance <= Q
    return is_maximal
