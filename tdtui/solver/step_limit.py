"""Optimal returns within the step limit, which the infinite-horizon values ignore."""

from dataclasses import replace

import numpy as np

from tdtui.formatting import format_significant
from tdtui.solver import exact
from tdtui.solver.exact import CancelCheck, NoFiniteSolutionError, Solution
from tdtui.worlds.transitions import REACHED_GOAL, TERMINAL, FloatArray, TransitionTable
lazy from tdtui.solver.backward_induction import BudgetExceededError, compute_optimal_returns

MIN_GOAL_PROBABILITY = 0.01
_RETURN_TOLERANCE = 1e-9  # relative
_SAFETY_FACTOR = 50  # by which the cost of reaching the limit must exceed any optimal value
_MAX_STEP_LIMIT = 10_000_000  # steps: the most that the setting takes
_LARGE_STATE_COUNT = 2_000  # states, from which solving with no limit is quicker than induction


def compute_best_return(
    table: TransitionTable,
    max_steps: int,
    is_cancelled: CancelCheck = None,
    solution: Solution | None = None,
) -> float | None:
    """Compute the optimal expected undiscounted return within `max_steps`.

    The policy may depend on the steps left. Return None if that takes more than a few seconds.
    `solution` is the optimum at γ 1 and ε 0, if the caller has it.
    """
    if table.is_reachable.sum() > _LARGE_STATE_COUNT:
        unlimited_return = _solve_if_limit_is_irrelevant(table, max_steps, is_cancelled, solution)
        if unlimited_return is not None:
            return unlimited_return
    try:
        returns = compute_optimal_returns(
            exact.to_sparse_mdp(table, is_cancelled), table.is_reachable, max_steps
        )
    except BudgetExceededError:
        return None
    return table.average_over_starts(returns)


def _solve_if_limit_is_irrelevant(
    table: TransitionTable, max_steps: int, is_cancelled: CancelCheck, solution: Solution | None
) -> float | None:
    """Return the optimal start value at γ 1 if `max_steps` provably cannot change it, else None."""
    outcomes = table.outcomes
    is_reachable_outcome = table.is_reachable[table.pair_index // table.shape[1]]
    rewards = outcomes.reward[is_reachable_outcome]
    terminates = outcomes.events[is_reachable_outcome] & TERMINAL != 0
    min_step_cost = -rewards[~terminates].max(initial=-np.inf)
    if rewards.min() < 0 and min_step_cost <= 0:
        return None
    try:
        # The policy is used only if no reward is negative.
        solution = solution or exact.solve_mdp(
            table, 1.0, 0.0, is_cancelled, break_ties=bool(rewards.min() >= 0)
        )
    except NoFiniteSolutionError:
        return None
    if rewards.min() >= 0:  # a limit can only lower the return, so attaining it in time suffices
        limited_return = exact.compute_expected_return(
            table, solution.policy, max_steps, is_cancelled
        )
        is_attained = limited_return >= solution.start_value * (1 - _RETURN_TOLERANCE)
        return solution.start_value if is_attained else None
    # Every step costs. If lasting to the limit costs far more than ending, no good policy does.
    value_bound = np.abs(solution.V[table.is_reachable]).max() + np.abs(rewards[terminates]).max()
    return (
        solution.start_value if min_step_cost * max_steps >= _SAFETY_FACTOR * value_bound else None
    )


def describe_unreachable_goal(
    table: TransitionTable,
    max_steps: int,
    is_cancelled: CancelCheck = None,
    policy: FloatArray | None = None,
) -> str:
    """Return a warning if even the best policy rarely reaches a goal in `max_steps`, else an empty
    string. If `policy` reaches a goal often enough, the best one is not computed.
    """
    outcomes = table.outcomes
    reaches_goal = outcomes.events & REACHED_GOAL != 0
    if not table.is_reachable[table.pair_index[reaches_goal] // table.shape[1]].any():
        return ""  # the world's own warning covers that
    # In this table, a policy's return is its probability of reaching a goal.
    events = outcomes.events | TERMINAL * reaches_goal
    goal_table = replace(
        table, outcomes=outcomes._replace(reward=reaches_goal.astype(float), events=events)
    )
    if policy is not None and (
        exact.compute_expected_return(goal_table, policy, max_steps, is_cancelled)
        >= MIN_GOAL_PROBABILITY
    ):
        return ""
    probability = compute_best_return(goal_table, max_steps, is_cancelled)
    if probability is None or probability >= MIN_GOAL_PROBABILITY:
        return ""

    limit = f"within the step limit of {max_steps:,}"
    if probability == 0:
        message = f"No policy can reach a goal {limit}"
    else:
        percentage = (
            f"only {format_significant(100 * probability, 2)}%"
            if probability >= 1e-6
            else "under 0.0001%"
        )
        message = f"Even the best policy reaches a goal {limit} in {percentage} of episodes"
    best_return = compute_best_return(table, max_steps, is_cancelled)
    if best_return is not None:
        message += f", and the best possible return is {format_significant(best_return, 3)}"
    unlimited_probability = compute_best_return(goal_table, _MAX_STEP_LIMIT, is_cancelled)
    if unlimited_probability is not None and unlimited_probability < MIN_GOAL_PROBABILITY:
        return f"{message}. A higher limit would not help: this world is too dangerous."
    return f"{message}. Raise the step limit."
