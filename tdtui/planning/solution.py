"""The result of `solve --sweeps`, shared by the command line and the Python API."""

from dataclasses import dataclass

import numpy as np

from tdtui.planning.methods import find_greedy_actions
from tdtui.planning.planner import run_sweeps
from tdtui.planning.problem import Problem
from tdtui.planning.settings import SWEEP_COUNT, PlanSettings
from tdtui.settings import Settings
from tdtui.solver.exact import Solution
from tdtui.worlds.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False)
class SweepSolution(Solution):
    """The values after some sweeps from zero. Q is that of the last sweep's backups."""

    settings: PlanSettings
    policy_name: str  # of the evaluated policy; empty for value iteration
    sweeps: int
    max_change: float  # in the last sweep
    warning: str  # why the sweeps do not lead to the exact values, if that is known


def solve_by_sweeps(
    world: MDP, variant: Settings, sweep_count: object, has_policy: bool, is_in_place: bool
) -> SweepSolution:
    """Run `sweep_count` sweeps: of policy evaluation if `has_policy`, else of value iteration."""
    count = int(SWEEP_COUNT.parse(sweep_count))
    method = "policy-evaluation" if has_policy else "value-iteration"
    settings = PlanSettings.from_variant(variant, method, is_in_place)
    settings.validate_epsilon()
    problem = Problem(world, settings)
    table, sweep = problem.table, run_sweeps(problem, count)
    Q = np.where(table.is_missing, np.nan, np.where(np.isfinite(sweep.Q.T), sweep.Q.T, 0))
    chosen = sweep.policy if count or has_policy else table.is_available
    return SweepSolution(
        table,
        Q,
        sweep.V,
        policy=problem.get_probabilities(chosen).T,
        best=find_greedy_actions(sweep.Q) if count else table.is_available,
        chosen=chosen,
        settings=settings,
        policy_name=problem.policy_name,
        sweeps=count,
        max_change=sweep.max_change,
        warning=next(iter(problem.describe_warning(sweep)), ""),
    )
