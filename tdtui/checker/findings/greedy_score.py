"""The return of the agent's greedy policy beside the optimum, where the trace holds its world."""

from dataclasses import dataclass

import numpy as np

from tdtui.checker.parsing.action_selections import ActionSelections
from tdtui.checker.parsing.agent_history import TRUNCATED, AgentHistory
from tdtui.checker.parsing.world_mapping import infer_world_mapping
from tdtui.checker.world_comparison import compare_with_world
from tdtui.errors import InputError
from tdtui.formatting import format_significant
from tdtui.settings import make_default_settings
from tdtui.solver import exact
from tdtui.solver.step_limit import compute_best_return

_MAX_SCORED_CELLS = 2_500


@dataclass(frozen=True)
class GreedyScore:
    """The expected undiscounted return within `step_limit`, of the greedy and optimal policies."""

    greedy: float
    best: float
    step_limit: int

    @property
    def is_good(self) -> bool:
        return self.best - self.greedy <= 0.2 * abs(self.best)

    def __str__(self) -> str:
        return (
            f"Its greedy policy has a return of {format_significant(self.greedy)} in an "
            f"episode of up to {self.step_limit:,} steps. "
            f"The optimal return is {format_significant(self.best)}."
        )


def compute_greedy_score(history: AgentHistory, selections: ActionSelections) -> GreedyScore | None:
    """Evaluate the final table's greedy policy, or return None if the world is not known."""
    try:
        world_mapping = infer_world_mapping(history, None, None)
    except InputError:
        return None
    world = world_mapping.world
    Q = world_mapping.map_table(history.get_table_at(len(history)))
    if history.value_kind == "V" or world.state_count > _MAX_SCORED_CELLS:
        return None
    comparison = compare_with_world(history, world_mapping)
    if comparison.contradiction or comparison.has_start_mismatch:  # a wrapper may have changed them
        return None
    truncated_lengths = np.diff(history.episode_offsets)[
        history.ending[history.episode_offsets[1:] - 1] == TRUNCATED
    ]
    limit = (
        int(truncated_lengths.max())
        if len(truncated_lengths)
        else min(make_default_settings(world).max_steps, 1_000)
    )
    best = compute_best_return(world.table, limit)
    is_best = exact.compute_greedy_mask(Q)
    if selections.detect_first_action_bias():
        order = world_mapping.map_table(
            np.tile(-np.arange(history.column_count), (len(history.states), 1))
        )
        is_best = exact.compute_greedy_mask(np.where(is_best, order, np.nan))
    policy = exact.compute_epsilon_greedy_policy(is_best, 0, world.table.is_missing)
    greedy = exact.compute_expected_return(world.table, policy, limit)
    return None if best is None else GreedyScore(round(greedy, 10), round(best, 10), limit)
