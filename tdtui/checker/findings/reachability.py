"""Where episodes start, and whether they can reach a goal from there."""

import math
from collections.abc import Sequence

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import dijkstra

from tdtui.checker.empirical_mdp import EmpiricalMDP
from tdtui.checker.findings.finding import Finding
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.formatting import format_count, format_significant
from tdtui.worlds.transitions import BoolArray, IntArray

_MIN_TERMINAL_ENTRY_COUNT = 3
_MIN_TERMINAL_FRACTION = 0.9  # of the terminations, for them to be a property of S′
_MIN_DETERMINISTIC_VISITS, _MIN_STOCHASTIC_VISITS = 3, 20  # to call a pair explored
_MAX_LISTED_STATES = 4


def detect_terminal_starts(history: AgentHistory, mdp: EmpiricalMDP) -> Finding | None:
    """Report episodes that start in a state whose entry always terminates."""
    # Blackjack and many grids terminate without moving, which says nothing about the state.
    termination_counts, continuation_counts = (
        np.bincount(mdp.S2, mdp.counts * mask, mdp.state_count)
        for mask in (mdp.is_terminated & (mdp.S != mdp.S2), ~mdp.is_terminated & (mdp.S != mdp.S2))
    )
    is_terminal = (termination_counts >= _MIN_TERMINAL_ENTRY_COUNT) & (continuation_counts == 0)
    is_start = mdp.start_counts > 0
    if (
        not (is_terminal & is_start).any()
        or termination_counts[is_terminal].sum() < _MIN_TERMINAL_FRACTION * termination_counts.sum()
        or (is_terminal == is_start).all()  # the last step returns a start as a placeholder
    ):
        return None

    first_steps = history.episode_offsets[:-1]
    faulty_steps = first_steps[is_terminal[history.S[first_steps]]]
    state = int((mdp.start_counts * is_terminal).argmax())
    evidence = (
        f"{len(faulty_steps):,} of {format_count(len(first_steps), 'episode')} started in a "
        f"terminal state. State {history.states[state]} began {mdp.start_counts[state]:,}, though "
        f"all {termination_counts[state]:,.0f} moves into it ended the episode."
    )
    if (history.S[faulty_steps] != history.S2[faulty_steps - 1]).any():
        advice = "Make reset choose only among the states that are not terminal."
        return Finding("starts-in-terminal", evidence, advice)
    return Finding(
        "starts-in-terminal",
        f"{evidence} Each started where the one before had ended.",
        "Make reset set the state to the start, and return that new state.",
        ("non-markov", "alpha-too-high", "too-short"),
    )


def detect_unreachable_goal(history: AgentHistory, mdp: EmpiricalMDP) -> Finding | None:
    """Report starts from which every reachable pair is explored, and none leads to a goal."""
    action_count = int(history.trace.header.get("actions", mdp.action_count))
    step_reward = mdp.ordinary_reward
    if action_count < 2 or not step_reward <= 0:
        return None
    is_deterministic = len(mdp.pair_counts) == len(mdp.counts)
    min_visits = _MIN_DETERMINISTIC_VISITS if is_deterministic else _MIN_STOCHASTIC_VISITS
    is_explored = mdp.visit_counts >= min_visits
    may_lead_to_goal = is_explored.sum(axis=1) < action_count
    # Single steps count, because a mean can hide a reward that is only sometimes paid.
    ends_cost = mdp.is_terminated[mdp.step_rows] & (history.R + mdp.step_cost >= 0)
    may_lead_to_goal[history.S[(step_reward < history.R) | (ends_cost & (mdp.step_cost > 0))]] = (
        True
    )
    is_start = mdp.start_counts > 0
    open_starts = history.S[history.episode_start[may_lead_to_goal[history.S]]]
    if len(np.unique(open_starts)) == is_start.sum():  # the usual case, which needs no search
        return None

    continues = ~mdp.is_terminated
    graph = csr_array(
        (mdp.counts[continues], (mdp.S[continues], mdp.S2[continues])), (mdp.state_count,) * 2
    )
    is_enclosed = is_start & ~_mask_reachable(graph.T, may_lead_to_goal)
    if (is_enclosed != is_start).any():  # a start that can only lose may be part of a game
        can_terminate = np.bincount(mdp.S, mdp.is_terminated, mdp.state_count) > 0
        is_enclosed &= ~_mask_reachable(graph.T, can_terminate)
    region = _mask_reachable(graph, is_enclosed)
    rows = region[mdp.S]
    if not rows.any() or _is_avoidance_task(history, mdp):
        return None

    counts = mdp.pair_counts[mdp.pair_ids[rows]]
    endings = np.unique(mdp.S2[rows & mdp.is_terminated])
    ending_text = (
        f"the only terminations, in {format_states(history, endings)}, paid no more"
        if len(endings)
        else "none terminated"
    )
    return Finding(
        "goal-unreachable",
        f"{mdp.start_counts[is_enclosed].sum():,} of "
        f"{format_count(int(mdp.start_counts.sum()), 'episode')} started in a closed region of "
        f"{format_states(history, np.flatnonzero(region))}, which has no goal. All {action_count} "
        f"actions were tried at least {counts[counts >= min_visits].min():,} times in each state. "
        f"No step paid more than {format_significant(step_reward)}, and {ending_text}.",
        "Look for a wall or a bound that cuts the goal off, and check that step recognises the "
        "goal and rewards it. More episodes will not help. If the task has no goal, ignore this.",
        ("no-reward", "first-action-ties", "too-short"),
    )


def _is_avoidance_task(history: AgentHistory, mdp: EmpiricalMDP) -> bool:
    """Return whether the task may be only to avoid penalties, with no row of Q left for a goal."""
    shape = history.trace.shape
    is_table_covered = shape and len(np.union1d(mdp.S, mdp.S2)) >= math.prod(shape[:-1])
    is_meant_to_continue = mdp.ordinary_reward == 0 or not mdp.is_terminated.any()
    return bool(is_table_covered and is_meant_to_continue and np.ptp(mdp.mean_rewards))


def _mask_reachable(graph: csr_array, sources: BoolArray) -> BoolArray:
    """Return a mask of the states that `graph` connects to any of `sources`, these included."""
    distances = dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.asarray(np.isfinite(distances))


def format_states(history: AgentHistory, states: Sequence[int] | IntArray) -> str:
    """Format the count of `states` and the labels of the first few, as in: 2 states [3, 7]."""
    labels = [str(history.states[state]) for state in states[:_MAX_LISTED_STATES]]
    if len(states) == 1:
        return f"state {labels[0]}"
    return f"{len(states):,} states [{', '.join(labels)}{', …' * (len(states) > len(labels))}]"
