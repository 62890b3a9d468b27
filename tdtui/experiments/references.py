"""The exact reference solutions that an experiment's curves are compared with."""

import math
from collections.abc import Sequence

from tdtui.experiments.measures import MEASURES
from tdtui.learning.budget import Budget
from tdtui.learning.fixed_policy import find_greedy_action_source, resolve_fixed_policy
from tdtui.learning.reference_solution import (
    ReferenceSolution,
    SolverRequest,
    compute_reference_solution,
)
from tdtui.settings import Settings
from tdtui.solver import exact, step_limit
from tdtui.solver.exact import CancelCheck, NoFiniteSolutionError
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world


def get_final_world[M: MDP](world: M, settings: Settings, budget: Budget) -> M:
    """Return the effective world at the end of `budget`. Episodes may outlast every change."""
    last_step = budget.count - 1 if budget.is_in_steps else max(world.change_steps, default=0)
    return get_effective_world(world, settings).get_stage(last_step)


def build_final_solver_request(world: MDP, settings: Settings, budget: Budget) -> SolverRequest:
    """Describe the values that `settings` converges to, with the last episode's ε.

    A budget of steps has no fixed last episode, so a decaying ε has its limit.
    """
    world = get_final_world(world, settings, budget)
    leader = build_final_solver_request(world, settings.leader, budget) if settings.leader else None
    epsilon, decay = settings.effective_epsilon, settings.epsilon_decay
    episode = math.inf if budget.is_in_steps else budget.count
    if decay == "episode":
        epsilon /= episode
    elif decay != "none":
        epsilon *= float(decay) ** (episode - 1)
    epsilon = max(epsilon, settings.effective_epsilon_min)
    return SolverRequest.from_settings(world, settings, epsilon, leader=leader)


def compute_final_references(
    world: MDP, variants: Sequence[Settings], budget: Budget, is_cancelled: CancelCheck = None
) -> list[ReferenceSolution]:
    """Return a reference solution for each of `variants`, solving equal requests once."""
    requests = [build_final_solver_request(world, variant, budget) for variant in variants]
    solution_by_request = {
        request: compute_reference_solution(request, is_cancelled)
        for request in dict.fromkeys(requests)
    }
    return [solution_by_request[request] for request in requests]


def compute_reference_level(
    world: MDP, settings: Settings, budget: Budget, measure: str, is_cancelled: CancelCheck = None
) -> float | None:
    """Return the value of `measure` under the reference solution, or None if it has none."""
    if not MEASURES[measure].has_reference_level:
        return None
    world = get_final_world(world, settings, budget)
    if measure == "greedy-return":
        settings = find_greedy_action_source(world, settings) or settings
    try:
        reference = compute_reference_solution(
            build_final_solver_request(world, settings, budget), is_cancelled
        )
    except NoFiniteSolutionError:
        return None
    if measure == "return":
        return reference.expected_return
    if measure == "start-value":
        return world.table.average_over_starts(reference.state_values)
    fixed_policy, action_mask = resolve_fixed_policy(world, settings), reference.solution.chosen
    if fixed_policy and settings.algorithm.value_kind == "V":
        action_mask = fixed_policy.action_mask
    elif settings.algorithm.is_on_policy and (fixed_policy or settings.leader):
        action_mask = reference.is_optimal  # greedy on that policy's values, which improves on it
    policy = exact.compute_epsilon_greedy_policy(action_mask, 0.0, world.table.is_missing)
    return exact.compute_expected_return(
        world.table, policy, settings.actor.max_steps, is_cancelled
    )


def describe_unreachable_goal(
    world: MDP, variants: Sequence[Settings], is_cancelled: CancelCheck = None
) -> str:
    """Return a warning if the goal is out of reach for `variants`, unless their worlds differ."""
    if len({(variant.actor.slip, variant.actor.step_reward) for variant in variants}) > 1:
        return ""
    table = get_effective_world(world, variants[0]).table
    max_steps = max(variant.actor.max_steps for variant in variants)
    return step_limit.describe_unreachable_goal(table, max_steps, is_cancelled)
