"""One backup, broken down into the terms that are displayed."""

from collections import defaultdict
from typing import NamedTuple

from tdtui.planning.planner import Planner
from tdtui.planning.problem import Stage
from tdtui.worlds.transitions import TERMINAL, TransitionTable


class MergedOutcome(NamedTuple):
    probability: float
    next_state: int
    reward: float
    is_terminal: bool


class ActionBackup(NamedTuple):
    action: int
    outcomes: list[MergedOutcome]
    next_values: list[float]  # the V(S′) that was read for each outcome
    value: float  # Q(S,A)
    probability: float  # π(A|S), under the policy that the backup evaluates or produces


class Backup(NamedTuple):
    state: int
    stage: Stage
    gamma: float
    actions: list[ActionBackup]
    old_value: float
    new_value: float
    old_actions: list[int]  # those of the policy before the backup
    is_done: bool  # otherwise the current sweep has yet to reach the state


def list_outcomes(table: TransitionTable, state: int, action: int) -> list[MergedOutcome]:
    """List the outcomes of `action` in `state`, most probable first, with duplicates merged."""
    outcomes, probabilities = table.outcomes, defaultdict[tuple[int, float, bool], float](float)
    for row in table.get_outcome_range(state, action):
        is_terminal = bool(outcomes.events[row] & TERMINAL)
        key = outcomes.next_state.item(row), outcomes.reward.item(row), is_terminal
        probabilities[key] += outcomes.probability.item(row)
    merged = [MergedOutcome(probability, *key) for key, probability in probabilities.items()]
    return sorted(merged, key=lambda outcome: -round(outcome.probability, 12))


def describe_backup(planner: Planner, state: int) -> Backup:
    """Describe the backup of `state` in the current sweep of `planner`."""
    problem, old, new = planner.problem, planner.previous, planner.sweep

    def read_value(outcome: MergedOutcome) -> float:
        is_new = problem.settings.is_in_place and outcome.next_state < state
        return 0.0 if outcome.is_terminal else (new if is_new else old).V.item(outcome.next_state)

    is_available, is_chosen = problem.table.is_available[state], new.policy[state]
    pi = (1 - problem.epsilon) * is_chosen / max(1, is_chosen.sum())
    pi += problem.epsilon / max(1, is_available.sum())
    actions = []
    for action in is_available.nonzero()[0].tolist():
        outcomes = list_outcomes(problem.table, state, action)
        next_values = list(map(read_value, outcomes))
        value = sum(
            outcome.probability * (outcome.reward + problem.gamma * next_value)
            for outcome, next_value in zip(outcomes, next_values, strict=True)
        )
        actions.append(ActionBackup(action, outcomes, next_values, value, float(pi[action])))
    return Backup(
        state,
        new.stage,
        problem.gamma,
        actions,
        old.V.item(state),
        new.V.item(state),
        old.policy[state].nonzero()[0].tolist(),
        is_done=state < planner.pending_state,
    )
