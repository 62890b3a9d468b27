"""The path that an agent takes if it never explores."""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from tdtui.worlds.transitions import (
    FELL,
    REACHED_GOAL,
    TERMINAL,
    FloatArray,
    IntArray,
    TransitionTable,
)


@dataclass(frozen=True)
class GreedyPath:
    states: tuple[int, ...]  # from the start to where it ends
    actions: tuple[int, ...]
    outcome: Literal["goal", "ends", "falls", "loops", "undecided"]
    end_state: int  # the state where that happens

    @property
    def steps(self) -> int | None:
        """The number of actions to the goal, or None if the path reaches no goal."""
        return len(self.actions) if self.outcome == "goal" else None


def get_path_start(table: TransitionTable) -> int:
    """Return the most probable start state of `table`, or the first of those that tie."""
    return table.outcomes.start_states.item(table.start_probabilities.argmax())


def _is_teleport(table: TransitionTable, state: int) -> bool:
    """Return whether all actions lead from `state` to the same other state."""
    next_states = set(table.outcomes.landing_state[table.nominal_outcome[state]].tolist())
    return len(next_states) == 1 and state not in next_states


def _is_tie(Q: FloatArray, state: int, best_action: int) -> bool:
    """Return whether `state` has several actions, all with the `Q` of `best_action`."""
    values = [value for value in Q[state].tolist() if value != -inf]
    return len(values) > 1 and min(values) == Q.item(state, best_action)


def find_greedy_path(table: TransitionTable, Q: FloatArray, start: int | None = None) -> GreedyPath:
    """Follow argmax `Q` through nominal outcomes (no slip or gust), ignoring missing actions.

    `start` defaults to `get_path_start(table)`.
    """
    if table.action_mask is not None:
        Q = np.where(table.is_missing, -inf, Q)
    # Python reads a memoryview much faster than an array.
    outcomes, best_action = table.outcomes, Q.argmax(axis=1).data
    nominal_outcome = table.nominal_outcome.data
    landing = outcomes.landing_state.data
    outcome_events = outcomes.events.data
    S, events = get_path_start(table) if start is None else start, 0
    action_by_state: dict[int, int] = {}  # the action in each state so far
    while S not in action_by_state and not events & (REACHED_GOAL | FELL | TERMINAL):
        A = action_by_state[S] = best_action[S]
        outcome = nominal_outcome[S, A]
        S, events = landing[outcome], outcome_events[outcome]

    states, actions = (*action_by_state, S), tuple(action_by_state.values())
    # If every action on the way ties, only the order of the actions led to the goal.
    if events & REACHED_GOAL and not all(_is_tie(Q, *pair) for pair in action_by_state.items()):
        return GreedyPath(states, actions, "goal", S)
    for step, (state, A) in enumerate(action_by_state.items()):
        is_unsampled = table.is_estimated and not table.is_known[state, A]
        if is_unsampled or (_is_tie(Q, state, A) and not _is_teleport(table, state)):
            return GreedyPath(states[: step + 1], actions[:step], "undecided", state)
    if events & REACHED_GOAL:
        return GreedyPath(states, actions, "goal", S)
    if events & FELL:
        return GreedyPath(states, actions, "falls", S)
    return GreedyPath(states, actions, "ends" if events & TERMINAL else "loops", S)


def find_paths_to_goal(table: TransitionTable, Q: FloatArray) -> tuple[IntArray, IntArray]:
    """Follow the greedy paths of all of `Q[run]` at once. Return their lengths and end states.

    The length is 0 for a path that reaches no goal, that has only tied steps, or that is quicker to
    follow singly because it has more steps than there are runs.
    """
    outcomes, is_missing = table.outcomes, table.is_missing
    lengths, end_states = np.zeros((2, len(Q)), np.int64)
    is_visited = np.zeros(Q.shape[:2], bool)
    is_all_tied = np.ones(len(Q), bool)
    runs, S = np.arange(len(Q)), np.full(len(Q), get_path_start(table))
    for length in range(1, len(Q) + 1):
        is_visited[runs, S] = True
        rows = (
            Q[runs, S] if table.action_mask is None else np.where(is_missing[S], -inf, Q[runs, S])
        )
        if is_all_tied.any():  # rarely, after the first step
            best_counts = (rows == rows.max(axis=1, keepdims=True)).sum(axis=1)
            is_all_tied[runs] &= (best_counts > 1) & (best_counts == (rows > -inf).sum(axis=1))
        outcome = table.nominal_outcome[S, rows.argmax(axis=1)]
        S, events = outcomes.landing_state[outcome], outcomes.events[outcome]
        lengths[runs], end_states[runs] = np.where(events & REACHED_GOAL, length, 0), S
        is_active = (events & (REACHED_GOAL | FELL | TERMINAL) == 0) & ~is_visited[runs, S]
        runs, S = runs[is_active], S[is_active]
        if not len(runs):
            break
    return np.where(is_all_tied, 0, lengths), end_states
