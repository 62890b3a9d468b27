"""At γ 1: finds the states whose values never converge, or depend on the initial ones."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tdtui.formatting import format_count
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import (
    TERMINAL,
    BoolArray,
    FloatArray,
    TransitionTable,
    find_reachable_states,
)
lazy from tdtui.solver import action_values, exact, linear_system, policy_iteration

_OVERESTIMATE_TOLERANCE = 1e-3  # relative; it allows for the error that remains at convergence


class Divergence(NamedTuple):
    is_unbounded: BoolArray  # by state
    cause: str  # that of `example_state`
    example_state: int

    def describe(self, world: MDP) -> str:
        other_count = int(self.is_unbounded.sum()) - 1
        others = f" and {format_count(other_count, 'other state')}" if other_count else ""
        return (
            f"Diverges at {world.format_state(self.example_state)}{others}: {self.cause}. "
            "Use a γ below 1."
        )


def find_divergence(table: TransitionTable, policy: FloatArray | None) -> Divergence | None:
    """Find the states with no finite value at γ 1, for `policy` [state, action] or the best one."""
    if _is_surely_finite(table, policy):
        return None
    mdp, causes = exact.to_sparse_mdp(table, None), {}
    # The values are then finite but huge, and the sweep limit ends the run.
    with suppress(linear_system.IllConditionedError, policy_iteration.PositiveRewardCycleError):
        if policy is None:
            causes = action_values.solve_optimal_values(mdp, 1.0, 0.0).nonfinite_causes
        else:
            causes = action_values.solve_policy_values(mdp, policy, 1.0).nonfinite_causes
    for cause, has_cause in causes.items():
        if has_cause.any():
            is_unbounded = np.any(list(causes.values()), axis=0)
            return Divergence(is_unbounded, cause, int(has_cause.argmax()))
    return None


def _is_surely_finite(table: TransitionTable, policy: FloatArray | None) -> bool:
    """Test whether every state can terminate, and no choice of actions can collect rewards forever.

    This holds in most worlds, and spares them the exact solver.
    """
    is_allowed = table.is_available if policy is None else policy > 0
    terminates = table.outcomes.events & TERMINAL != 0
    if policy is None and (table.outcomes.reward[~terminates] > 0).any():
        return False
    return bool(_can_reach(table, is_allowed, terminates)[table.is_actionable].all())


def find_overestimate(table: TransitionTable, V: FloatArray) -> tuple[int, float] | None:
    """Return the state where `V`, the limit of value iteration at γ 1, most exceeds the optimal
    value, and that value. Return None if `V` is optimal.

    After k sweeps, V is the best return in k steps. An agent that can loop at no cost can time a
    reward for the last step and never pay the cost that follows it, however large k is.
    """
    reward, continues = table.outcomes.reward, table.outcomes.events & TERMINAL == 0
    if not reward.min() < 0 < reward.max():
        return None
    if not (reward[continues] > 0).any() and not find_reward_free_actions(table, V > 0).any():
        return None
    with suppress(linear_system.IllConditionedError, policy_iteration.PositiveRewardCycleError):
        optimal = action_values.solve_optimal_values(exact.to_sparse_mdp(table, None), 1.0, 0.0).V
        excess = np.nan_to_num((V - optimal) / np.maximum(1, np.abs(optimal)))
        if excess[state := int(excess.argmax())] > _OVERESTIMATE_TOLERANCE:
            return state, float(optimal[state])
    return None


def find_reward_free_loops(table: TransitionTable, policy: BoolArray) -> BoolArray:
    """Mark the states from which the actions in `policy` never terminate and expect no reward."""
    outcomes = table.outcomes
    mean_reward = np.bincount(table.pair_index, outcomes.probability * outcomes.reward)
    has_effect = (mean_reward != 0)[table.pair_index] | (outcomes.events & TERMINAL != 0)
    return table.is_actionable & ~_can_reach(table, policy, has_effect)


def find_reward_free_actions(table: TransitionTable, states: BoolArray) -> BoolArray:
    """Mark the pairs by which an agent can stay among `states` forever, and expect no reward."""
    outcomes = table.outcomes

    def sum_by_pair(values: FloatArray | BoolArray) -> FloatArray:
        return np.bincount(table.pair_index, outcomes.probability * values).reshape(table.shape)

    is_allowed = table.is_available & states[:, None] & (sum_by_pair(outcomes.reward) == 0)
    while is_allowed.any():
        leaves = (outcomes.events & TERMINAL != 0) | ~is_allowed.any(axis=1)[outcomes.next_state]
        if not (can_leave := is_allowed & (sum_by_pair(leaves) > 0)).any():
            break
        is_allowed &= ~can_leave
    return np.asarray(is_allowed)


def _can_reach(table: TransitionTable, is_allowed: BoolArray, is_target: BoolArray) -> BoolArray:
    """Mark the states from which `is_allowed` pairs can lead to an `is_target` outcome."""
    outcomes, state = table.outcomes, table.pair_index // table.shape[1]
    is_possible = is_allowed.ravel()[table.pair_index] & (outcomes.probability > 0)
    is_root = np.bincount(state[is_possible & is_target], minlength=table.shape[0]) > 0
    is_edge = is_possible & (outcomes.events & TERMINAL == 0) & ~is_root[state]
    if not is_edge.any():
        return is_root
    order = np.argsort(outcomes.next_state[is_edge], kind="stable")
    offsets = np.searchsorted(outcomes.next_state[is_edge][order], np.arange(table.shape[0] + 1))
    roots = np.flatnonzero(is_root).tolist()
    return find_reachable_states(roots, offsets.tolist(), state[is_edge][order].data)
