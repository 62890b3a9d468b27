"""Facts: the named quantities that a lesson's expressions read from a lane or the solver."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tdtui.errors import InputError
from tdtui.experiments.limits import compute_default_window
from tdtui.experiments.theory import compute_target_distributions
from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import ReferenceSolution, compute_reference_solution
from tdtui.learning.step_record import Step, Update
from tdtui.planning.backup import list_outcomes
from tdtui.planning.expected_backup import find_bootstrap, list_lane_branches
from tdtui.solver import exact
from tdtui.solver.path import find_greedy_path
from tdtui.worlds.grid import Cell, World
from tdtui.worlds.mdp import MDP, find_action, find_optional_state, list_actions
from tdtui.worlds.transitions import REACHED_GOAL, TERMINAL, FloatArray

_MAX_RETURN_STEPS = 2_000  # truncates the return for an infinite n
_MAX_OUTCOME_UPDATES = 200_000_000  # steps times outcomes, in one n-step fact


type StateReference = Cell | str  # how an expression holds a state: a cell, or else a name


def refer_to_state(world: MDP, state: int) -> StateReference:
    return world.cell(state) if isinstance(world, World) else world.format_state(state)


def resolve_state(world: MDP, reference: object) -> int:
    """Return the state that the value `reference` names, or raise InputError."""
    if isinstance(reference, str) or not isinstance(world, World):
        return world.find_state(str(reference))
    if (state := find_optional_state(world, str(reference))) is None:
        raise InputError(f"{reference} is not a cell of this world.")
    return state


def _to_state(lane: Learner, state: StateReference) -> int:
    return resolve_state(lane.world, state)


def _to_pair(lane: Learner, state: StateReference, action: str) -> tuple[int, int]:
    world, S = lane.world, _to_state(lane, state)
    if action in world.actions and not world.table.is_actionable[S]:
        return S, world.actions.index(action)  # its placeholder entry
    return S, find_action(world, S, str(action))


def _require_q(lane: Learner) -> None:
    if lane.algorithm.value_kind != "Q":
        raise InputError(f"{lane.algorithm.title} learns no Q. Use v({lane.world.state_noun}).")


def _to_state_action(lane: Learner, state: StateReference, action: str) -> tuple[int, int]:
    _require_q(lane)
    return _to_pair(lane, state, action)


def _get_last_step(lane: Learner) -> Step:
    if lane.record is None:
        raise InputError("no step has been taken here.")
    return lane.record.step


def _get_last_update(lane: Learner) -> Update:
    if lane.record is None or not lane.record.updates:
        raise InputError("the last step made no update.")
    return lane.record.updates[0]


def _compute_reference(lane: Learner) -> ReferenceSolution:
    return compute_reference_solution(lane.solver_request)


def _compute_recent_mean(lane: Learner, measure: str, episode_count: int | None = None) -> float:
    """Return the mean of `measure` over the last `episode_count` episodes of `lane`."""
    episode_count = (
        compute_default_window(lane.episode_count) if episode_count is None else episode_count
    )
    if not (isinstance(episode_count, int) and 1 <= episode_count <= lane.episode_count):
        raise InputError(
            "the episode count must be from 1 to the number of finished episodes "
            f"({lane.episode_count:,}), not {episode_count}."
        )
    totals = lane.get_totals(measure)
    return (
        float(totals[lane.episode_count] - totals[lane.episode_count - episode_count])
        / episode_count
    )


def _find_goal_state(lane: Learner) -> StateReference:
    outcomes = lane.world.table.outcomes
    return refer_to_state(
        lane.world, outcomes.landing_state[outcomes.events & REACHED_GOAL != 0].item(0)
    )


def _count_changed_values(lane: Learner) -> int:
    """Count the values that the last step of `lane` changed."""
    _get_last_step(lane)
    assert lane.record
    return sum(change.new != change.old for change in lane.record.changes)


def _compute_action_probability(lane: Learner, state: StateReference, action: str) -> float:
    S, A = _to_pair(lane, state, action)
    return lane.compute_action_probabilities(S).item(A)


def _get_nominal_reward(lane: Learner, state: StateReference, action: str) -> float:
    """Return the mean reward for `action` in `state`, in its nominal outcome."""
    table = lane.world.table
    return table.mean_reward.item(table.nominal_outcome[_to_pair(lane, state, action)])


def _get_nominal_landing_state(lane: Learner, state: StateReference, action: str) -> StateReference:
    """Return the state that `action` leads to from `state`, in its nominal outcome."""
    table = lane.world.table
    outcome = table.nominal_outcome[_to_pair(lane, state, action)]
    return refer_to_state(lane.world, table.outcomes.landing_state.item(outcome))


def _compute_optimal_path_length(lane: Learner, epsilon: float) -> int:
    """Return the step count of the greedy path of the optimal ε-greedy policy for `epsilon`."""
    settings = lane.settings.replace_values({"epsilon": epsilon})
    return exact.solve_mdp(lane.world.table, settings.gamma, settings.epsilon).path.steps or 0


def _compute_expected_q(lane: Learner, state: StateReference) -> float:
    _require_q(lane)
    actions = list_actions(lane.world, S := _to_state(lane, state))
    return float(lane.compute_action_probabilities(S)[actions] @ lane.values[S, actions])


def _get_last_action(lane: Learner) -> str:
    step = _get_last_step(lane)
    return lane.world.format_action(step.S, step.A)


def _find_greedy_action(lane: Learner, state: StateReference) -> str:
    S = _to_state(lane, state)
    return lane.world.format_action(S, int(lane.action_preferences[S].argmax()))


def _compute_transition_probability(
    lane: Learner, state: StateReference, action: str, next_state: StateReference
) -> float:
    outcomes = list_outcomes(lane.world.table, *_to_pair(lane, state, action))
    S2 = _to_state(lane, next_state)
    return math.fsum(outcome.probability for outcome in outcomes if outcome.next_state == S2)


def _compute_expected_backup(lane: Learner, state: StateReference, action: str) -> float:
    """Return the mean of the target of `lane` for `action` in `state`, on its current values."""
    pair, bootstrap = _to_state_action(lane, state, action), find_bootstrap(lane.algorithm)
    if bootstrap is None:
        raise InputError(f"the target of {lane.algorithm.title} is not a one-step backup.")
    branches = list_lane_branches(lane, *pair, bootstrap)
    return sum(branch.probability * branch.target for branch in branches)


def _compute_sarsa_target_sd(lane: Learner, state: StateReference, action: str) -> float:
    return _compute_target_sds(lane, state, action)["sarsa"]


def _compute_expected_sarsa_target_sd(lane: Learner, state: StateReference, action: str) -> float:
    return _compute_target_sds(lane, state, action)["expected-sarsa"]


def _compute_target_sds(lane: Learner, state: StateReference, action: str) -> dict[str, float]:
    """Return, by algorithm, the standard deviation of the TD target for `action` in `state`."""
    table, gamma, pair = (
        lane.world.table,
        lane.settings.gamma,
        _to_state_action(lane, state, action),
    )
    distributions = compute_target_distributions(
        table, lane.values, lane.compute_action_probabilities, gamma, *pair
    )
    return {distribution.algo: distribution.sd for distribution in distributions}


def _compute_n_step_mean(lane: Learner, state: StateReference, n: float) -> float:
    return _compute_n_step_moments(lane, n)[0].item(_to_state(lane, state))


def _compute_n_step_sd(lane: Learner, state: StateReference, n: float) -> float:
    mean, square = (
        values.item(_to_state(lane, state)) for values in _compute_n_step_moments(lane, n)
    )
    return math.sqrt(max(0.0, square - mean**2))


def _compute_n_step_moments(lane: Learner, n: float) -> tuple[FloatArray, FloatArray]:
    """Return each state's mean and mean square of the `n`-step return, on the values of `lane`."""
    if lane.algorithm.value_kind != "V":
        raise InputError(
            "n-step means and spreads need an algorithm that learns V, "
            f"but {lane.algorithm.title} learns Q."
        )
    table, gamma, outcomes = lane.world.table, lane.settings.gamma, lane.world.table.outcomes
    weight = (
        _compute_reference(lane).behaviour_policy.ravel()[table.pair_index] * outcomes.probability
    )
    source, is_nonterminal = table.pair_index // table.shape[1], outcomes.events & TERMINAL == 0
    mean, square = lane.state_values, lane.state_values**2
    step_count, max_step_count = int(min(n, _MAX_RETURN_STEPS)), _MAX_OUTCOME_UPDATES // len(weight)
    if step_count > max_step_count:
        raise InputError(f"n is at most {max_step_count:,} in a world of this size, not {n}.")
    for _ in range(step_count):
        bootstrap = gamma * is_nonterminal * mean[outcomes.next_state]
        bootstrap_square = gamma**2 * is_nonterminal * square[outcomes.next_state]
        squares = outcomes.reward**2 + 2 * outcomes.reward * bootstrap + bootstrap_square
        mean = np.bincount(source, weight * (outcomes.reward + bootstrap)).astype(float)
        square = np.bincount(source, weight * squares).astype(float)
    return mean, square


# The keys are the names in lesson files. Each function takes a lane, then the fact's arguments.
FACTS: dict[str, Callable[..., Any]] = {
    # The settings, after any decay.
    "alpha": lambda lane: lane.alpha,
    "gamma": lambda lane: lane.settings.gamma,
    "epsilon": lambda lane: lane.epsilon,
    "n": lambda lane: lane.settings.n,
    "lam": lambda lane: lane.settings.lam,
    "q0": lambda lane: lane.settings.q0,
    "step_limit": lambda lane: lane.settings.max_steps,
    # The run so far.
    "steps": lambda lane: lane.step_count,
    "episodes": lambda lane: lane.episode_count,
    "falls": lambda lane: lane.fall_count,
    "goals": lambda lane: lane.goal_count,
    "here": lambda lane: refer_to_state(lane.world, lane.state),
    "recent": lambda lane: compute_default_window(lane.episode_count),
    "earns": lambda lane, *episodes: _compute_recent_mean(lane, "return", *episodes),
    "length": lambda lane, *episodes: _compute_recent_mean(lane, "length", *episodes),
    "learned": lambda lane: int(
        (np.isfinite(lane.values) & (lane.values != lane.settings.q0)).sum()
    ),
    # The last step.
    "S": lambda lane: refer_to_state(lane.world, _get_last_step(lane).S),
    "A": _get_last_action,
    "R": lambda lane: _get_last_step(lane).R,
    "S2": lambda lane: refer_to_state(lane.world, _get_last_step(lane).S2),
    "old": lambda lane: _get_last_update(lane).old,
    "next_value": lambda lane: _get_last_update(lane).terms[-1].value,
    "target": lambda lane: _get_last_update(lane).target,
    "delta": lambda lane: _get_last_update(lane).delta,
    "new": lambda lane: _get_last_update(lane).new,
    "changed": _count_changed_values,
    # Learned values, and the reference solution.
    "q": lambda lane, state, action: lane.values.item(_to_state_action(lane, state, action)),
    "v": lambda lane, state: lane.state_values.item(_to_state(lane, state)),
    "arrow": _find_greedy_action,
    "path": lambda lane: find_greedy_path(lane.world.table, lane.action_preferences).steps or 0,
    "loops": lambda lane: (
        find_greedy_path(lane.world.table, lane.action_preferences).outcome == "loops"
    ),
    "path_end": lambda lane: refer_to_state(
        lane.world, find_greedy_path(lane.world.table, lane.action_preferences).end_state
    ),
    "true_q": lambda lane, state, action: _compute_reference(lane).values.item(
        _to_state_action(lane, state, action)
    ),
    "true_v": lambda lane, state: _compute_reference(lane).state_values.item(
        _to_state(lane, state)
    ),
    "true_earns": lambda lane: _compute_reference(lane).expected_return,
    "error": lambda lane: _compute_reference(lane).compute_rms_error(lane.values),
    "chance": _compute_action_probability,
    "expected_q": _compute_expected_q,
    "best_path": _compute_optimal_path_length,
    # The distributions of targets.
    "backup": _compute_expected_backup,
    "sarsa_spread": _compute_sarsa_target_sd,
    "expected_spread": _compute_expected_sarsa_target_sd,
    "n_step_mean": _compute_n_step_mean,
    "n_step_spread": _compute_n_step_sd,
    # The world.
    "start": lambda lane: refer_to_state(
        lane.world, lane.world.table.outcomes.start_states.item(0)
    ),
    "actions": lambda lane: len(lane.world.actions),
    "goal": _find_goal_state,
    "p": _compute_transition_probability,
    "reward": _get_nominal_reward,
    "lands": _get_nominal_landing_state,
}
