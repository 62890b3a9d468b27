"""Which reference values an estimated world supports, and the part of it that is solved."""

from dataclasses import dataclass, replace

import numpy as np

from tdtui.checker.empirical_mdp import EmpiricalMDP
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.checker.replay.estimated_world import EstimatedWorld
from tdtui.worlds.formats.mdp_builder import select_rows
from tdtui.worlds.tabular import TabularMDP, TransitionList, build_tabular_table
from tdtui.worlds.transitions import BoolArray, IntArray

MIN_SAMPLE_COUNT = 30  # of each action in a state, where outcomes or rewards are random
MIN_RELIABLE_STEP_FRACTION = 0.8  # of all steps, taken from states with enough samples
_MIN_REPEAT_COUNT = 100  # steps that repeat a pair with the same result, to assume determinism


@dataclass(frozen=True, eq=False)
class EstimatedReference:
    transitions: TransitionList  # those that the solver may use
    is_reliable: BoolArray  # by state: whether each of its actions has enough samples
    shortage: str  # why no value is reliable, as a clause; empty if some are

    def build_mdp(self, world: TabularMDP) -> TabularMDP:
        """Return `world` with only the usable transitions."""
        starts = np.zeros(world.state_count)
        starts[world.table.outcomes.start_states] = world.table.start_probabilities
        starts[np.setdiff1d(np.arange(len(starts)), self.transitions.state)] = 0
        return replace(
            world, table=build_tabular_table(self.transitions, len(world.actions), starts)
        )


def assess_estimate(
    history: AgentHistory, model: EmpiricalMDP, world: EstimatedWorld
) -> EstimatedReference:
    """Decide which values of `world`, which was built from `model`, have enough data."""
    transitions = world.transitions
    is_deterministic = (
        len(model.counts) == len(model.pair_counts)
        and len(history) - len(model.counts) >= _MIN_REPEAT_COUNT
        and bool((model.mean_rewards[model.step_rows] == history.R).all())
    )
    required_count = 1 if is_deterministic else MIN_SAMPLE_COUNT
    visits = np.zeros(world.is_available.shape, np.int64)
    np.add.at(visits, (transitions.state, transitions.action), model.counts)
    has_enough = visits >= required_count

    # The solver would exploit a lucky sample, so it gets one only where there is nothing better.
    is_usable = has_enough | ~has_enough.any(axis=1, keepdims=True)
    is_kept = _drop_dead_ends(transitions, is_usable[transitions.state, transitions.action])
    kept = select_rows(transitions, is_kept)
    pairs: IntArray = kept.state * visits.shape[1] + kept.action
    totals = np.bincount(pairs, kept.probability, minlength=visits.size)
    has_enough &= totals.reshape(visits.shape) > 0
    is_reliable = (has_enough | ~world.is_available).all(axis=1)

    shortage = ""
    has_start = world.start_counts[kept.state].any()
    if not has_start or visits[is_reliable].sum() < MIN_RELIABLE_STEP_FRACTION * len(history):
        times = "" if is_deterministic else f" {required_count} times"
        shortage = f"too few states have had every action tried{times}"
    kept = kept._replace(probability=kept.probability / totals[pairs])
    return EstimatedReference(kept, is_reliable, shortage)


def _drop_dead_ends(transitions: TransitionList, is_kept: BoolArray) -> BoolArray:
    """Narrow the row mask `is_kept` until every row terminates or leads to a state with a row.

    The solver would otherwise take a state that the agent never left for a terminal one.
    """
    while True:
        continues = np.isin(transitions.next_state, transitions.state[is_kept])
        narrowed = is_kept & (transitions.terminated | continues)
        if (narrowed == is_kept).all():
            return is_kept
        is_kept = narrowed
