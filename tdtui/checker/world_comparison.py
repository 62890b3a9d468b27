"""Comparing the transitions, rewards and terminations of a trace with those of a world."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from tdtui.checker.parsing.agent_history import CONTINUING, TERMINATED, AgentHistory, number_rows
from tdtui.checker.parsing.world_mapping import WorldMapping
from tdtui.formatting import format_significant
from tdtui.worlds.grid import (
    MOVE_OFFSETS,
    Reward,
    World,
)
from tdtui.worlds.mdp import MDP, split_by_stage
from tdtui.worlds.transitions import BUMPED, TERMINAL, FloatArray, IntArray

_REWARD_TOLERANCE = 1e-6  # relative: an environment may return float32 rewards
_MAX_STANDARD_DEVIATIONS = 5.0
_SMALL_SAMPLE_MARGIN = 4  # in steps, for counts too small for the normal approximation


@dataclass(frozen=True)
class WorldComparison:
    labelled_world: MDP  # for display: a contradicted reward is the recorded one, or NaN
    contradiction: str  # the first one, as a clause; empty if there is none
    has_transition_mismatch: bool  # next states, their frequencies or terminations
    has_start_mismatch: bool


def find_nearest_outcome(world: MDP, S: int, A: int, R: float, S2: int) -> int | None:
    """Return the index of the outcome of `S` and `A` that reaches `S2` with reward nearest `R`."""
    outcomes = world.table.outcomes
    candidates = (
        i
        for i in world.table.get_outcome_range(S, A)
        if S2 in (outcomes.next_state[i], outcomes.landing_state[i])
    )
    return min(
        candidates,
        key=lambda i: (outcomes.next_state[i] != S2, abs(outcomes.reward[i] - R)),
        default=None,
    )


def compare_with_world(history: AgentHistory, world_mapping: WorldMapping) -> WorldComparison:
    """Compare each distinct step of `history` with the transitions of `world_mapping.world`."""
    world = world_mapping.world
    stages = split_by_stage(world, 0, len(history))
    states = world_mapping.states[history.S]
    next_states = world_mapping.states[history.S2]
    actions = world_mapping.actions[history.A]
    pairs = states * len(world.actions) + actions
    keys = number_rows(history.transition_ids, history.ending)
    first_steps = [
        (step + steps.start, stage)
        for stage, steps in stages
        for step in sorted(np.unique(keys[steps], return_index=True)[1].tolist())
        if step + steps.start + 1 not in world.change_steps  # a change can move the agent
    ]

    contradiction, transitions_differ = "", False
    recorded_rewards: dict[str, set[float]] = defaultdict(set)
    contradicted_fields: set[str] = set()
    for step, stage in first_steps:
        S, A, S2 = states.item(step), actions.item(step), next_states.item(step)
        R = history.R.item(step)
        outcome = find_nearest_outcome(stage, S, A, R, S2)
        difference = _describe_transition_difference(stage, outcome, S2, history.ending.item(step))
        transitions_differ |= bool(difference)
        if outcome is not None:
            field = _get_reward_field(stage, S, A, outcome) if isinstance(stage, World) else ""
            recorded_rewards[field].add(R)
            expected = stage.table.outcomes.reward.item(outcome)
            if not math.isclose(R, expected, rel_tol=_REWARD_TOLERANCE):
                contradicted_fields.add(field)
                difference = difference or (
                    f"has reward {format_significant(R, 7)}, not {format_significant(expected, 7)}"
                )
        if difference and not contradiction:
            move = f"{world.actions[A]} from {world.format_state(S)}"
            contradiction = f"step {step + 1:,}, {move}, {difference}"

    is_first_step, starts_differ = np.isin(np.arange(len(history)), history.episode_offsets), False
    for stage, steps in stages:
        if not transitions_differ and (
            difference := _compare_transition_frequencies(stage, pairs[steps], next_states[steps])
        ):
            contradiction, transitions_differ = contradiction or difference, True
        if not contradiction and stage.table.has_random_rewards:
            contradiction = _compare_mean_reward(stage, pairs[steps], history.R[steps])
            contradicted_fields.update(recorded_rewards if contradiction else ())
        first_states = states[steps][is_first_step[steps]]
        starts_differ |= not np.isin(first_states, stage.table.outcomes.start_states).all()

    labels = {
        field: values.pop() if len(values := recorded_rewards[field]) == 1 else math.nan
        for field in contradicted_fields
    }
    if isinstance(world, World):
        world = _relabel_world(world, labels, transitions_differ)
    return WorldComparison(world, contradiction, transitions_differ, starts_differ)


def _describe_transition_difference(world: MDP, outcome: int | None, S2: int, ending: int) -> str:
    """Describe how `S2` and `ending` differ from `outcome`. Return "" if they do not."""
    outcomes = world.table.outcomes
    if outcome is not None:
        is_terminal = bool(outcomes.events[outcome] & TERMINAL)
        if ending == (CONTINUING if is_terminal else TERMINATED):
            return f"{'does not end' if is_terminal else 'ends'} the episode"
        if outcomes.next_state[outcome] == S2:
            return ""
    return f"leads to {world.format_state(S2)}"


def _get_reward_field(world: World, S: int, A: int, outcome: int) -> str:
    """Return the field of `Rewards`, or the letter of the symbol, that sets `outcome`'s reward."""
    outcomes = world.table.outcomes
    if outcomes.events[outcome] & BUMPED:
        row, column = np.add(world.cell(S), MOVE_OFFSETS[world.actions[A]])
        field = "wall" if 0 <= row < world.height and 0 <= column < world.width else "edge"
        if getattr(world.rewards, field) is not None:
            return field
    if not (kind := world.get_state_kind(S)).is_rewarded_on_leaving:
        kind = world.get_state_kind(outcomes.landing_state.item(outcome))
        if kind.is_rewarded_on_leaving:
            return "step"
    return kind.reward_key or kind.symbol


def _compare_transition_frequencies(world: MDP, pairs: IntArray, next_states: IntArray) -> str:
    """Test how often `next_states` is the no-slip outcome of `pairs`. Return "" if it fits."""
    table, outcomes = world.table, world.table.outcomes
    nominal_states = outcomes.next_state[table.nominal_outcome.ravel()]
    is_nominal = outcomes.next_state == nominal_states[table.pair_index]
    probabilities = np.bincount(table.pair_index, outcomes.probability * is_nominal)[pairs]
    observed = int((next_states == nominal_states[pairs]).sum())
    expected = probabilities.sum()
    deviation = math.sqrt(max(0.0, (probabilities * (1 - probabilities)).sum()))
    if abs(observed - expected) <= _MAX_STANDARD_DEVIATIONS * deviation + _SMALL_SAMPLE_MARGIN:
        return ""
    return (
        f"{len(pairs) - observed:,} steps slip or meet a gust, "
        f"not about {len(pairs) - expected:,.0f}"
    )


def _compare_mean_reward(world: MDP, pairs: IntArray, rewards: FloatArray) -> str:
    """Test the sum of `rewards` against that expected of `pairs`. Return "" if it fits."""
    table, outcomes = world.table, world.table.outcomes
    means = np.bincount(table.pair_index, outcomes.probability * outcomes.reward)
    errors = outcomes.reward - means[table.pair_index]
    deviation = math.sqrt(
        np.bincount(table.pair_index, outcomes.probability * errors**2)[pairs].sum()
    )
    limit = _MAX_STANDARD_DEVIATIONS * deviation + _SMALL_SAMPLE_MARGIN * np.abs(errors).max()
    if abs((rewards - means[pairs]).sum()) <= limit:
        return ""
    observed = format_significant(rewards.mean())
    expected = format_significant(means[pairs].mean())
    return f"the mean reward is {observed}, not about {expected}"


def _relabel_world(world: World, labels: dict[str, float], transitions_differ: bool) -> World:
    """Return `world` for display, with the rewards in `labels` and its original outcome table.

    If `transitions_differ`, it also omits the probabilities of slips and gusts.
    """
    if not labels and not transitions_differ:
        return world
    fields: dict[str, Reward] = {f: R for f, R in labels.items() if hasattr(world.rewards, f)}
    symbols = (replace(s, reward=labels.get(s.letter, s.reward)) for s in world.symbols)
    labelled = replace(world, rewards=replace(world.rewards, **fields), symbols=tuple(symbols))
    if transitions_differ:
        labelled = replace(labelled, slip=0.0, gusts=0.0)
    # Both are cached properties.
    vars(labelled).update(table=world.table, goal_symbols=world.goal_symbols)
    return labelled
