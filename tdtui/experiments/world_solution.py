"""The result of `solve`, shared by the command line and the Python API."""

from dataclasses import dataclass, fields
from functools import cached_property

from tdtui.formatting import format_count, format_decimal
from tdtui.learning.fixed_policy import resolve_fixed_policy, validate_policy_terminates
from tdtui.settings import Settings
from tdtui.solver import exact, step_limit
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.transitions import FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class WorldSolution(exact.Solution):
    """The exact values of a policy, and its returns within the step limit."""

    max_steps: int
    policy_name: str  # of a fixed policy; empty for the optimal one
    is_undiscounted_optimum: bool  # solved for the best policy at γ 1 and ε 0

    @cached_property
    def expected_return(self) -> float:
        """The policy's expected undiscounted return within `max_steps` steps."""
        return exact.compute_expected_return(self.table, self.policy, self.max_steps)

    @cached_property
    def best_return(self) -> float | None:
        """The highest `expected_return` of any policy, or None if it is too costly to compute."""
        solution = self if self.is_undiscounted_optimum else None
        return step_limit.compute_best_return(self.table, self.max_steps, solution=solution)


def solve_world(world: MDP, settings: Settings) -> WorldSolution:
    """Solve for the best ε-greedy policy, or evaluate the fixed policy that `settings` names."""
    world = get_effective_world(world, settings)
    table, fixed_policy = world.table, resolve_fixed_policy(world, settings)
    if fixed_policy is None:
        solution = exact.solve_mdp(table, settings.gamma, settings.epsilon)
    else:
        policy = exact.compute_epsilon_greedy_policy(
            fixed_policy.action_mask, settings.effective_epsilon, table.is_missing
        )
        try:
            solution = exact.evaluate_policy(table, policy, settings.gamma)
        except exact.NoFiniteSolutionError:
            _report_nontermination(world, fixed_policy.name, policy, settings.max_steps)
            raise
    field_values = {field.name: getattr(solution, field.name) for field in fields(solution)}
    if fixed_policy:
        # At ε 1 the probabilities do not identify the policy's actions.
        field_values["chosen"] = fixed_policy.action_mask
    return WorldSolution(
        **field_values,
        max_steps=settings.max_steps,
        policy_name=fixed_policy.name if fixed_policy else "",
        is_undiscounted_optimum=not fixed_policy and settings.gamma == 1 and not settings.epsilon,
    )


def _report_nontermination(world: MDP, name: str, policy: FloatArray, max_steps: int) -> None:
    """If `policy` loops forever, raise an error with a state on the loop and the finite return."""
    try:
        validate_policy_terminates(world, name, policy)
    except exact.NoFiniteSolutionError as error:
        expected_return = exact.compute_expected_return(world.table, policy, max_steps)
        raise exact.NoFiniteSolutionError(
            f"{error} Its expected return within {format_count(max_steps, 'step')} is "
            f"{format_decimal(expected_return, 4)}."
        ) from None
