"""Turn a world's rules into its table of outcomes. All dynamics are coded only here."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tdtui.errors import InputError
from tdtui.worlds.cell_kinds import START, CellKind
from tdtui.worlds.definition import (
    EXIT_ACTION,
    MOVE_OFFSETS,
    RandomReward,
    Reward,
    Transition,
    Transitions,
    WorldDefinition,
)
from tdtui.worlds.transitions import (
    BLOWN,
    BUMPED,
    FELL,
    GUST,
    LULL,
    REACHED_GOAL,
    SLIPPED,
    TERMINAL,
    BoolArray,
    FloatArray,
    IntArray,
    Outcomes,
    TransitionTable,
    compute_wind_field,
)

MAX_OUTCOMES = 8_000_000


def build_transition_table(world: WorldDefinition) -> TransitionTable:
    """Compute every outcome of each state and action in `world`: probability, next state, reward
    and event bits. An explicit `world.transitions` takes precedence over the rules.
    """
    symbols = _get_symbol_array(world)
    is_exit = select_states(world, lambda kind: kind.is_exit)
    is_terminal = select_states(world, lambda kind: kind.is_terminal) & ~is_exit
    is_actionable = select_states(world, lambda kind: kind.is_actionable)
    is_goal = select_states(world, lambda kind: kind.symbol in world.goal_symbols)
    is_fall = select_states(world, lambda kind: kind.is_fall)
    cell_events = TERMINAL * (is_terminal | is_exit) + REACHED_GOAL * is_goal + FELL * is_fall
    arrival_events = cell_events * ~is_exit
    start_states = np.flatnonzero(symbols == START)
    if world.transitions is not None:
        outcomes = _convert_explicit_transitions(
            world.transitions, len(world.actions), arrival_events, start_states
        )
        return TransitionTable(outcomes, is_actionable, is_terminal, outcomes.reward)

    has_moves = select_states(world, lambda kind: kind.has_moves)
    offsets, probability, landing, events, at_edge, at_wall = _compute_landings(
        world, has_moves, select_states(world, lambda kind: kind.blocks_movement)
    )
    # A state without moves has one outcome for each action index, which so far leads to itself.
    first_outcomes = offsets[:-1].reshape(world.size, -1)
    for kind in world.used_cell_kinds:
        if kind.destination:
            landing[first_outcomes[symbols == kind.symbol]] = world.to_state(kind.destination)
    events |= arrival_events[landing]
    events[first_outcomes[is_exit]] = cell_events[is_exit, None]
    placeholders = first_outcomes[~is_actionable]
    events[placeholders] = TERMINAL
    is_reset = select_states(world, lambda kind: kind.resets_to_start)[landing]
    is_reset[placeholders] = False

    # Each outcome has one reward, identified by its index in `rewards`.
    rewards: list[Reward] = [0.0]  # for the states that no agent acts from
    cell_reward_indices = np.zeros(world.size, np.int32)
    for letter, reward in world.reward_by_symbol.items():
        cell_reward_indices[symbols == letter] = len(rewards)
        rewards.append(reward)
    is_rewarded_on_leaving = select_states(world, lambda kind: kind.is_rewarded_on_leaving)
    step_reward_index = cell_reward_indices[start_states[0]]
    reward_indices = np.where(is_rewarded_on_leaving, step_reward_index, cell_reward_indices)[
        landing
    ]
    for bumped, bump_reward in ((at_edge, world.rewards.edge), (at_wall, world.rewards.wall)):
        if bump_reward is not None:
            reward_indices[bumped & is_actionable[landing]] = len(rewards)
            rewards.append(bump_reward)
    reward_indices[first_outcomes[is_rewarded_on_leaving]] = cell_reward_indices[
        is_rewarded_on_leaving, None
    ]
    reward_indices[placeholders] = 0
    means = np.array([float(reward) for reward in rewards])
    outcomes = Outcomes(
        offsets, probability, landing.copy(), means[reward_indices], events, landing, start_states
    )

    if len(start_states) == 1:
        outcomes.next_state[is_reset] = start_states[0]
    elif is_reset.any():  # a reset becomes one outcome for each start that it may return to
        outcomes, source = _repeat_outcomes(outcomes, is_reset, len(start_states))
        is_reset, reward_indices = is_reset[source], reward_indices[source]
        outcomes.probability[is_reset] /= len(start_states)
        outcomes.next_state[is_reset] = np.resize(start_states, is_reset.sum())
    mean_reward = outcomes.reward
    for reward_index, reward in enumerate(rewards):
        if isinstance(reward, RandomReward):  # one outcome for each of its values
            outcomes, source = _repeat_outcomes(
                outcomes, reward_indices == reward_index, len(reward.values)
            )
            reward_indices, mean_reward = reward_indices[source], mean_reward[source]
            drawn = reward_indices == reward_index
            outcomes.probability[drawn] *= np.resize(reward.probabilities, drawn.sum())
            outcomes.reward[drawn] = np.resize(reward.values, drawn.sum())
    action_mask = None
    if is_exit.any():
        action_mask = np.repeat((is_actionable & ~is_exit)[:, None], len(world.actions), axis=1)
        action_mask[is_exit, EXIT_ACTION] = True
    return TransitionTable(outcomes, is_actionable, is_terminal, mean_reward, action_mask)


def select_states(world: WorldDefinition, predicate: Callable[[CellKind], bool]) -> BoolArray:
    """Mark the states of `world` whose kind of cell satisfies `predicate`."""
    symbols = [kind.symbol for kind in world.used_cell_kinds if predicate(kind)]
    return np.isin(_get_symbol_array(world), symbols)


def _get_symbol_array(world: WorldDefinition) -> NDArray[np.str_]:
    """Return the symbol of each state."""
    return np.array(["".join(world.rows)]).view("U1")


def _compute_landings(
    world: WorldDefinition, has_moves: BoolArray, is_blocked: BoolArray
) -> tuple[IntArray, FloatArray, IntArray, IntArray, BoolArray, BoolArray]:
    """Return each pair's offset, then per outcome its probability, landing state and events, and
    whether it hit the edge or a blocked cell.
    """
    # These arrays are by [state, action, slip, gust], in narrow types: a large world has millions.
    probability, (down, right), events = _compute_displacements(world, has_moves)
    state = np.arange(world.size, dtype=np.int32)[:, None, None, None]
    row, column = state // world.width + down, state % world.width + right
    clipped = row.clip(0, world.height - 1), column.clip(0, world.width - 1)
    at_edge = (row != clipped[0]) | (column != clipped[1])
    destination = clipped[0] * world.width + clipped[1]
    at_wall = is_blocked[destination]
    events = events | (at_edge | at_wall) * np.uint8(BUMPED)

    possible = probability > 0
    return (
        np.concatenate([[0], possible.sum(axis=(2, 3)).cumsum()]),
        probability[possible],
        np.where(at_wall, state, destination)[possible].astype(np.int64),
        events[possible].astype(np.int64),
        at_edge[possible],
        at_wall[possible],
    )


def _repeat_outcomes(
    outcomes: Outcomes, is_repeated: BoolArray, copy_count: int
) -> tuple[Outcomes, IntArray]:
    """Repeat each outcome in `is_repeated` `copy_count` times. Also return each one's old index."""
    copies = np.where(is_repeated, copy_count, 1)
    if copies.sum() > MAX_OUTCOMES:
        raise InputError(
            f"this world has over {MAX_OUTCOMES:,} outcomes. "
            "Use fewer starts, less cliff, or fewer values in its random rewards."
        )
    source = np.repeat(np.arange(len(is_repeated)), copies)
    repeated = Outcomes(
        np.searchsorted(source, outcomes.offsets),
        outcomes.probability[source],
        outcomes.next_state[source],
        outcomes.reward[source],
        outcomes.events[source],
        outcomes.landing_state[source],
        outcomes.start_states,
    )
    return repeated, source


def _convert_explicit_transitions(
    transitions: Transitions, action_count: int, arrival_events: IntArray, start_states: IntArray
) -> Outcomes:
    """Convert `transitions` to Outcomes.

    `arrival_events` has the event bits of entering each state.
    """
    offsets = [0]
    rows: list[Transition] = []
    placeholders = []
    for state, state_outcomes in enumerate(transitions):
        for action in range(action_count):
            if state_outcomes:
                rows += state_outcomes[action]
            else:
                placeholders.append(len(rows))
                rows.append(Transition(1.0, state, 0.0, state, slipped=False, bumped=False))
            offsets.append(len(rows))
    columns = np.array(rows, float).T.copy()
    probability, reward = columns[0], columns[2]
    next_state, landing, slipped, bumped = columns[[1, 3, 4, 5]].astype(np.int64)
    events = arrival_events[landing] + SLIPPED * slipped + BUMPED * bumped
    events[placeholders] = TERMINAL
    return Outcomes(
        np.array(offsets), probability, next_state, reward, events, landing, start_states
    )


def _compute_displacements(
    world: WorldDefinition, has_moves: BoolArray
) -> tuple[FloatArray, list[NDArray[np.int16]], NDArray[np.uint8]]:
    """Compute probability, (down, right) displacement and events by [state, action, slip, gust]."""
    slip_count, gust_count = 3 if world.slip else 1, 3 if world.gusts else 1
    intended_moves = np.array([MOVE_OFFSETS[action] for action in world.actions])
    sideways = intended_moves[:, ::-1] * (1, -1)
    wind = compute_wind_field(world).reshape(-1, 2)
    windy = wind.any(axis=1) & has_moves

    slip = (float(world.slip) * np.outer(has_moves, intended_moves.any(axis=1)))[:, :, None, None]
    gust = (world.gusts * windy)[:, None, None, None]
    probability = np.concatenate(
        [1 - slip, slip / 2, slip / 2][:slip_count], axis=2
    ) * np.concatenate([1 - gust, gust / 2, gust / 2][:gust_count], axis=3)

    attempted_moves = np.stack([intended_moves, sideways, -sideways][:slip_count], axis=1).astype(
        np.int16
    )
    push = np.stack([wind, wind - np.sign(wind), wind + np.sign(wind)][:gust_count], axis=1)
    push = push[:, None, None].astype(np.int16)
    move = [
        (attempted_moves[:, :, None, i] + push[..., i]) * has_moves[:, None, None, None]
        for i in (0, 1)
    ]
    slipped = np.array([0, SLIPPED, SLIPPED][:slip_count])[:, None]
    events = (
        slipped
        + BLOWN * push.any(axis=-1) * has_moves[:, None, None, None]
        + np.array([0, LULL, GUST][:gust_count])
    )
    return probability, move, events.astype(np.uint8)
