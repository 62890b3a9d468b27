"""Describe a world's dynamics and its problems in sentences for the user."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tdtui.formatting import format_count, format_probability
from tdtui.worlds.cell_kinds import CELL_KINDS, GOAL, START, WALL, CellKind
from tdtui.worlds.formats.reward_text import format_reward
from tdtui.worlds.grid import RandomReward, Reward, Wind, World
from tdtui.worlds.load import BUILTIN_WORLDS
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import BoolArray, TransitionTable, find_reachable_states
lazy from tdtui.worlds.mdp_description import (
    describe_named_dynamics,
    describe_named_problems,
    summarize_mdp,
)


def describe_world(world: MDP) -> list[str]:
    """Return the description of `world`, if any, with the textbook's authors spelled out."""
    return (
        [f"{world.description.replace('(S&B ', '(Sutton & Barto ')}."] if world.description else []
    )


def describe_dynamics(world: MDP) -> list[str]:
    if not isinstance(world, World):
        return describe_named_dynamics(world)
    return _describe_movement(world) + _describe_rewards(world) + describe_schedule(world)


def describe_schedule(world: World) -> list[str]:
    """Return a sentence that lists the steps at which the map of `world` changes, if it does."""
    if not world.changes:
        return []
    steps = [f"{step:,}" for step in world.change_steps]
    if len(steps) > 3:
        return [f"The map changes {len(steps)} times, from step {steps[0]} to step {steps[-1]}."]
    return [f"The map changes after step {' and after step '.join(steps)}."]


def describe_map_difference(old: World, new: World) -> str:
    """Return a clause that names the cells of `new` that differ from `old`, or counts them."""
    symbol_pairs = zip("".join(old.rows), "".join(new.rows), strict=True)
    states = [state for state, (before, after) in enumerate(symbol_pairs) if before != after]
    if not 1 <= len(states) <= 2:
        return f"{format_count(len(states), 'cell')} differ"
    return " and ".join(
        f"{new.format_state(state)} is now {new.get_state_kind(state).name}" for state in states
    )


def describe_edit_losses(old: World, new: World) -> list[str]:
    """List the teleports and scheduled changes that an edit from `old` to `new` removed."""
    letters = {symbol.letter for symbol in new.symbols}
    teleports = [
        kind.symbol
        for kind in old.used_cell_kinds
        if kind.destination and kind.symbol not in letters
    ]
    losses = [f"the teleport {', '.join(teleports)}"] if teleports else []
    if (change_count := len(old.changes) - len(new.changes)) > 0:
        losses.append(format_count(change_count, "scheduled change"))
    return losses


def _describe_movement(world: World) -> list[str]:
    moves = "left or right" if world.move_count == 2 else "up, right, down or left"
    if world.move_count == 8:
        moves += ", or diagonally"
    if world.can_stay:
        moves += ", or stays where it is"
    sentences = [f"The agent moves {moves}."]
    start_count = "".join(world.rows).count(START)
    if start_count > 1:
        sentences.append(
            f"An episode begins at one of the {start_count:,} starts, drawn at random."
        )
    if world.slip:
        sentences.append(
            f"With probability {format_probability(world.slip)} a move slips a quarter turn, "
            "as often to one side as to the other."
        )
    winds = [wind for wind in world.winds if any(wind.strengths)]
    sentences += map(_describe_wind, winds)
    if winds and world.gusts:
        sentences.append(
            f"With probability {format_probability(world.gusts)} a wind is off by one cell, "
            "as often weaker as stronger."
        )
    return sentences


def _describe_rewards(world: World) -> list[str]:
    cells, rewards = "".join(world.rows), world.rewards

    step_reward = _describe_reward(rewards.step)
    sentences = [f"A step's reward is {step_reward}, unless a rule below replaces it."]
    if any(kind.is_exit for kind in world.used_cell_kinds):
        sentences.append("Entering an exit is an ordinary step. Its only action is to exit.")
    for kind in world.used_cell_kinds:
        if kind.reward_key == "step" or kind.blocks_movement:
            continue
        name = "a goal" if kind.symbol == GOAL and cells.count(GOAL) > 1 else kind.noun_phrase
        reward_text = _describe_reward(world.reward_by_symbol[kind.symbol])
        effect = _describe_effect(world, kind)
        if kind.symbol not in CELL_KINDS:  # a world's own kind is identified by its symbol
            name += f" ({kind.symbol})"
        sentences.append(f"{name[0].upper()}{name[1:]} gives reward {reward_text}{effect}.")
    if WALL in cells:
        reward_text = (
            "" if rewards.wall is None else f", with reward {_describe_reward(rewards.wall)}"
        )
        sentences.append(f"A move that lands on a wall leaves the agent where it was{reward_text}.")
    reward_text = "" if rewards.edge is None else f", with reward {_describe_reward(rewards.edge)}"
    sentences.append(f"The boundary stops the agent{reward_text}.")
    return sentences


def _describe_effect(world: World, kind: CellKind) -> str:
    """Return the clause that says what entering a cell of `kind` does, apart from its reward."""
    if kind.resets_to_start:
        start = "a start" if "".join(world.rows).count(START) > 1 else "the start"
        return f" and sends the agent back to {start}; the episode goes on"
    if kind.destination:
        return " for any action from it, which leads to ({},{})".format(*kind.destination)
    if kind.is_exit:
        return " on exit, which ends the episode"
    if kind.is_terminal:
        return " and is terminal"
    if kind.is_hazard:
        return ", but it can be entered"
    return " each time a step ends there, and the episode goes on"


def describe_parse_result(world: MDP) -> list[str]:
    """Summarize `world` if it was read from a file, then list its parse warnings."""
    if world.name in BUILTIN_WORLDS or world.name.startswith("gym:"):
        return [*world.parse_warnings]
    if not isinstance(world, World):
        return [f"Read {world.base_name} as {summarize_mdp(world)}.", *world.parse_warnings]
    cells = Counter("".join(world.rows))
    kinds = [
        format_count(cells[kind.symbol], kind.noun)
        if kind.symbol in CELL_KINDS
        else f"{format_count(cells[kind.symbol], 'cell')} of {kind.noun}"
        for kind in world.used_cell_kinds
    ]
    size = f"{format_count(world.height, 'row')} by {format_count(world.width, 'column')}"
    summary = f"Read {world.base_name} as {size}: {', '.join(kinds)}."
    return [" ".join([summary, *describe_schedule(world)]), *world.parse_warnings]


def describe_reachability_problems(world: MDP) -> list[str]:
    """List warnings about goals that are missing or unreachable, and starts that reach none."""
    if not isinstance(world, World):
        return describe_named_problems(world)
    sentences = _describe_stage_problems(world)
    seen = set(sentences)
    for step, stage in zip(world.change_steps, world.stages[1:], strict=True):
        problems = [problem for problem in _describe_stage_problems(stage) if problem not in seen]
        sentences += [f"After step {step:,}: {problem}" for problem in problems]
        seen.update(problems)
    return sentences


def _describe_stage_problems(world: World) -> list[str]:
    """List the reachability warnings for the first map of `world`."""
    table = world.table
    cells = list("".join(world.rows))
    goals = np.isin(cells, list(world.goal_symbols))
    step_limit_note = (
        ""
        if (np.isin(cells, list(world.terminal_symbols)) & table.is_reachable).any()
        else " Only the step limit ends an episode."
    )
    if not goals.any():
        if any(kind.destination for kind in world.used_cell_kinds):  # a continuing task
            return []
        return [f"This world has no goal (G).{step_limit_note}"]
    unreachable_goals = np.flatnonzero(goals & ~table.is_reachable).tolist()
    if len(unreachable_goals) == goals.sum():
        subject = "The goal cannot" if len(unreachable_goals) == 1 else "No goal can"
        start = "the start" if len(table.outcomes.start_states) == 1 else "any start"
        return [f"{subject} be reached from {start}.{step_limit_note}"]
    sentences = (
        [f"The {_format_cell_list(world, 'goal', unreachable_goals)} cannot be reached."]
        if unreachable_goals
        else []
    )
    starts = table.outcomes.start_states
    if len(starts) > 1 and (
        isolated_starts := starts[~_find_states_reaching(table, goals)[starts]].tolist()
    ):
        sentences.append(
            f"No goal can be reached from the {_format_cell_list(world, 'start', isolated_starts)}."
        )
    return sentences


def _find_states_reaching(table: TransitionTable, goals: BoolArray) -> BoolArray:
    """Mark the states from which `table` has a path to one of `goals`."""
    order = np.argsort(table.outcomes.next_state, kind="stable")
    sources = (table.pair_index[order] // table.shape[1]).data
    offsets = [0, *np.bincount(table.outcomes.next_state, minlength=len(goals)).cumsum().tolist()]
    return find_reachable_states(np.flatnonzero(goals).tolist(), offsets, sources)


def _format_cell_list(world: World, noun: str, states: Sequence[int]) -> str:
    """Format up to three of `states` as, for example, 'goals at (0,1), (2,3)'."""
    cells = ", ".join(map(world.format_state, states[:3]))
    remainder = f" and {format_count(len(states) - 3, 'other')}" if len(states) > 3 else ""
    return f"{noun}{'s' if len(states) > 1 else ''} at {cells}{remainder}"


def _describe_wind(wind: Wind) -> str:
    strengths = " ".join(map(str, wind.strengths))
    if len(wind.strengths) > 20:
        strengths = f"{min(wind.strengths)} to {max(wind.strengths)}"
    return (
        f"Wind pushes {wind.direction} by the strength of the {wind.axis} being left: "
        f"{strengths.replace('-', '−')}."
    )


def _describe_reward(reward: Reward) -> str:
    text = format_reward(reward, signed=True)
    return f"{text} at random" if isinstance(reward, RandomReward) else text
