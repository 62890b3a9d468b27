"""Solve at γ 1, where a value is finite only if the episode terminates or its rewards become 0."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from tdtui.solver.linear_system import IllConditionedError
from tdtui.solver.policy_iteration import (
    STOP_ACTION,
    ControlProblem,
    PositiveRewardCycleError,
    optimize_values,
    run_policy_iteration,
    solve_discounted_approximation,
)
from tdtui.solver.sparse_mdp import SparseMatrix, SparseMDP, can_reach, has_any_action
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

# Why a state has no finite value, where it has none.
type NonfiniteCauses = dict[str, BoolArray]
_CYCLE_TOLERANCE = 1e-12  # relative difference below which a cycle's rewards count as cancelling
POSITIVE_CYCLE_CAUSE = "a loop has a positive total reward, so the return is unbounded"
NONTERMINATION_CAUSE = "an episode can go on forever, and its rewards never stop adding up"
OSCILLATION_CAUSE = "a loop's rewards cancel out, so their sum oscillates forever"


def classify_states(
    adjacency: SparseMatrix, can_terminate: BoolArray, has_reward: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Return two masks for a policy that takes every edge of `adjacency`: the states with no reward
    ahead, and those whose rewards may never stop.
    """
    is_reward_free = ~can_reach(adjacency, has_reward)
    is_trapped = ~can_reach(adjacency, can_terminate | is_reward_free)
    return is_reward_free, can_reach(adjacency, is_trapped)


def solve_epsilon_greedy(
    mdp: SparseMDP, epsilon: float
) -> tuple[FloatArray, FloatArray, NonfiniteCauses]:
    """Return the best `epsilon`-greedy V, its magnitude and the non-finite states by cause.

    The magnitude is V for absolute rewards, which scales rounding tolerances. The reachable states
    do not depend on which action is greedy.
    """
    all_pairs = mdp.is_available
    is_reward_free, is_nonterminating = classify_states(
        mdp.build_state_matrix(all_pairs),
        has_any_action(mdp.termination_probability),
        has_any_action(mdp.R),
    )
    is_fixed = is_reward_free | is_nonterminating
    V, magnitude = optimize_values(
        ControlProblem(mdp, 1.0, epsilon, all_pairs & ~is_fixed, np.where(is_fixed, 0.0, -np.inf))
    )
    return V, magnitude, {NONTERMINATION_CAUSE: is_nonterminating}


def solve_greedy(mdp: SparseMDP) -> tuple[FloatArray, FloatArray, NonfiniteCauses]:
    """Return the optimal V, its magnitude (V for absolute rewards) and the non-finite states."""
    is_unbounded, peak_sum = _find_positive_cycles(mdp)
    allowed = mdp.is_available & ~is_unbounded
    # Where the agent can go on forever at no cost, it may as well stop with 0.
    stop_values = np.where(
        has_any_action(_prune_dead_ends(mdp, allowed & (mdp.R == 0))), 0.0, -np.inf
    )
    V, magnitude, is_nonterminating = _solve_proper_policies(mdp, allowed, stop_values)
    oscillates = np.zeros_like(is_unbounded)
    if np.isfinite(peak_sum).any():
        # Such a cycle has no sum. It matters wherever its peak partial sum would exceed V.
        peak_V, peak_magnitude, is_still_nonterminating = _solve_proper_policies(
            mdp, allowed, np.maximum(stop_values, peak_sum)
        )
        oscillates = ~is_still_nonterminating & (
            is_nonterminating | (peak_V > V + _CYCLE_TOLERANCE * (magnitude + peak_magnitude))
        )
    return (
        V,
        magnitude,
        {
            POSITIVE_CYCLE_CAUSE: is_unbounded,
            OSCILLATION_CAUSE: oscillates,
            NONTERMINATION_CAUSE: is_nonterminating,
        },
    )


def _solve_proper_policies(
    mdp: SparseMDP, allowed: BoolArray, stop_values: FloatArray
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Optimize over the policies in `allowed` that terminate or stop with probability 1.

    Return V, its magnitude, and a mask of the states that have no such policy.
    """
    can_stop = np.isfinite(stop_values)
    while True:
        exits = can_stop | has_any_action(allowed & (mdp.termination_probability > 0))
        can_exit = can_reach(mdp.build_state_matrix(allowed), exits)
        safe = _prune_dead_ends(mdp, allowed & can_exit, can_stop)
        if (safe == allowed).all():
            break
        allowed = safe
    V, magnitude = optimize_values(
        ControlProblem(mdp, 1.0, 0.0, allowed, np.where(can_exit, stop_values, 0.0))
    )
    return V, magnitude, ~can_exit


def _find_positive_cycles(mdp: SparseMDP) -> tuple[BoolArray, FloatArray]:
    """Return a mask of the states that can reach a positive-reward cycle, and per state the peak
    partial sum of a cycle whose rewards cancel (−∞ outside such cycles).
    """
    R, state_count = mdp.R, mdp.R.shape[1]
    is_unbounded, peak_sum = np.zeros(state_count, bool), np.full(state_count, -np.inf)
    continues = mdp.is_available & (mdp.termination_probability == 0)
    if not (continues & (R > 0)).any():
        return is_unbounded, peak_sum
    adjacency = mdp.build_state_matrix(mdp.is_available)
    is_unbounded = can_reach(
        adjacency, has_any_action(_find_end_components(mdp, continues & (R >= 0))[0] & (R > 0))
    )

    # A cycle with mixed rewards is positive if continuing beats stopping with 0.
    cycle_pairs, label = _find_end_components(mdp, continues & ~is_unbounded)
    cycle_pairs &= np.isin(label, label[has_any_action(cycle_pairs & (R > 0))])
    problem = ControlProblem(mdp, 1.0, 0.0, cycle_pairs, np.zeros(state_count))
    actions, retried = np.full(state_count, STOP_ACTION), False
    while True:
        try:
            W, magnitude = run_policy_iteration(problem, actions)
            break
        except PositiveRewardCycleError as error:
            is_unbounded |= can_reach(adjacency, error.states)
            actions[is_unbounded] = STOP_ACTION
            problem = replace(problem, is_allowed=cycle_pairs & ~is_unbounded)
        except IllConditionedError:  # the policy rarely leaves a cycle, which is probably positive
            if retried:
                raise
            actions, retried = solve_discounted_approximation(problem, actions), True

    tolerance = _CYCLE_TOLERANCE * (
        mdp.mean_abs_reward + mdp.compute_expectation(magnitude) + magnitude
    )
    zero_gain_pairs, label = _find_end_components(
        mdp, problem.is_allowed & (R + mdp.compute_expectation(W) >= W - tolerance)
    )
    oscillates = np.isin(label, label[has_any_action(zero_gain_pairs & (R != 0))])
    lowest = np.full(state_count, np.inf)
    np.minimum.at(lowest, label, W)
    return is_unbounded, np.where(oscillates, W - lowest[label], peak_sum)


def _find_end_components(mdp: SparseMDP, allowed: BoolArray) -> tuple[BoolArray, IntArray]:
    """Find the maximal end components within `allowed`: the pairs that can repeat forever, and each
    state's component label.
    """
    entries = mdp.P.tocoo()
    state = entries.row % allowed.shape[1]
    self_loops = allowed.copy()
    self_loops.flat[entries.row[entries.col != state]] = False
    # Exclude self-loops, or each pass would remove only one state of a corridor.
    moving = allowed & ~self_loops
    while True:
        moving = _prune_dead_ends(mdp, moving)
        label = connected_components(mdp.build_state_matrix(moving), connection="strong")[1]
        leaving = entries.row[label[entries.col] != label[state]]
        if not moving.flat[leaving].any():
            return moving | self_loops, label
        moving.flat[leaving] = False


def _prune_dead_ends(
    mdp: SparseMDP, allowed: BoolArray, can_stop: BoolArray | bool = False
) -> BoolArray:
    """Return the pairs of `allowed` that never lead to a state with no allowed pair, unless that
    state is in `can_stop`.
    """
    mdp.check_cancelled()
    state_count = allowed.shape[1]
    is_viable = has_any_action(allowed) | can_stop
    safe_pairs: BoolArray = allowed & (mdp.compute_expectation(~is_viable) == 0)
    option_counts = safe_pairs.sum(axis=0) + can_stop
    dead_ends = np.flatnonzero(is_viable & (option_counts == 0)).tolist()
    offsets, pairs = mdp.P_transposed.indptr.data, mdp.P_transposed.indices.data
    safe_view, count_view = safe_pairs.reshape(-1).data, option_counts.data
    while dead_ends:
        state = dead_ends.pop()
        for pair in pairs[offsets[state] : offsets[state + 1]]:
            if safe_view[pair]:
                safe_view[pair] = False
                count_view[pair % state_count] -= 1
                if not count_view[pair % state_count]:
                    dead_ends.append(pair % state_count)
    return safe_pairs
