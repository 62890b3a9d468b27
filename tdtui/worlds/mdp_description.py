"""Describe any MDP from its transition table alone, for worlds that have no map."""

import numpy as np

from tdtui.formatting import format_count, format_significant
from tdtui.worlds.formats.mdp_names import format_names
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import TERMINAL, BoolArray, IntArray

_MAX_LISTED_STATES = 4


def summarize_mdp(world: MDP) -> str:
    """Return a phrase with the size, the starts and the terminal states of `world`."""
    table = world.table
    terminal_states = np.flatnonzero(table.is_terminal)
    return (
        f"{format_count(world.state_count, 'state')}, {format_count(len(world.actions), 'action')} "
        f"and {format_count(int(_mark_listed_outcomes(world).sum()), 'transition')}; "
        f"start: {_format_states(world, table.outcomes.start_states)}; "
        f"terminal: {_format_states(world, terminal_states) or 'none'}"
    )


def describe_named_dynamics(world: MDP) -> list[str]:
    """Return sentences on the states, actions, starts, rewards and endings of `world`."""
    table, outcomes = world.table, world.table.outcomes
    subset_clause = "" if table.action_mask is None else ", though not every state has them all"
    sentences = [
        f"It has {format_count(world.state_count, 'state')}. "
        f"The actions are {format_names(world.actions)}{subset_clause}."
    ]
    if len(starts := outcomes.start_states) == 1:
        sentences.append(f"An episode begins in {_format_states(world, starts)}.")
    else:
        sentences.append(f"An episode begins in one of {len(starts):,} states, drawn at random.")
    if table.has_random_moves:
        sentences.append("Some actions have several possible next states.")
    is_listed = _mark_listed_outcomes(world)
    low, high = (format_significant(pick(outcomes.reward[is_listed])) for pick in (np.min, np.max))
    sentences.append(f"Every reward is {low}." if low == high else f"Rewards are {low} to {high}.")
    is_ending = is_listed & (outcomes.events & TERMINAL != 0)
    if table.is_terminal.any():
        terminal_states = _format_states(world, np.flatnonzero(table.is_terminal))
        sentences.append(f"Terminal: {terminal_states}.")
    if count := int((is_ending & ~table.is_terminal[outcomes.next_state]).sum()):
        sentences.append(f"An episode ends on {format_count(count, 'particular transition')}.")
    return sentences


def describe_named_problems(world: MDP) -> list[str]:
    """Return warnings if no episode can terminate, and if a file has unreachable states."""
    table, warnings = world.table, []
    unreachable_states = np.flatnonzero(table.is_actionable & ~table.is_reachable)
    if len(unreachable_states) and not world.name.startswith("gym:"):
        warnings.append(f"No episode reaches {_format_states(world, unreachable_states)}.")
    is_reachable = table.is_reachable[table.pair_index // table.shape[1]]
    if not (table.outcomes.events[is_reachable & _mark_listed_outcomes(world)] & TERMINAL).any():
        problem = "No terminal state can be reached"
        if not table.is_terminal.any():
            problem = "This world has no terminal state"
        warnings.append(f"{problem}. Only the step limit ends an episode.")
    return warnings


def _mark_listed_outcomes(world: MDP) -> BoolArray:
    """Mark the outcomes of available, sampled actions. The others are placeholders."""
    return world.table.is_known.ravel()[world.table.pair_index]


def _format_states(world: MDP, states: IntArray) -> str:
    return format_names([*map(world.format_state, states.tolist())], _MAX_LISTED_STATES)
