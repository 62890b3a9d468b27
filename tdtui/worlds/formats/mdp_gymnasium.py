"""Convert a Gymnasium environment with a transition table `P` into an MDP with named states."""

import math
import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy from gymnasium import spaces
lazy from gymnasium.envs.toy_text import TaxiEnv

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.formats.gym_names import (
    StateNaming,
    find_action_names,
    find_state_naming,
    format_label,
)
from tdtui.worlds.formats.mdp_builder import (
    RowError,
    build_mdp,
    check_transition_count,
    find_absorbing_states,
    make_transition_list,
    select_rows,
)
from tdtui.worlds.formats.mdp_names import NameIndex, check_count
from tdtui.worlds.tabular import TabularMDP, TransitionList
from tdtui.worlds.transitions import FloatArray

_TABLE_FORMAT = "P[state][action] must list (probability, next_state, reward, terminated)"
_RESET_COUNT = 2_000  # samples of the start state, for an environment that does not declare it
_PROBE_STEP_COUNT, _PROBE_EPISODE_LENGTH = 1_000, 100


def convert_table_env(env: Any) -> TabularMDP:
    """Convert `env` by its table `P`, or raise InputError. Integer states keep their indices."""
    base = env.unwrapped
    if not isinstance(env.action_space, spaces.Discrete):
        raise InputError(f"its actions must be Discrete, not {format_repr(env.action_space)}.")
    if getattr(base, "P", None) is None:
        raise InputError(
            "it has no transition table P. To watch an agent on it, record one with tdtui.record."
        )
    if getattr(base, "fickle_passenger", False):
        raise InputError(
            "with fickle_passenger, step changes the destination in a way that P does not list, "
            "so exact values from P would be wrong. Leave it out, or record an agent on it."
        )
    check_count("action", int(env.action_space.n))
    first_action = int(env.action_space.start)
    action_keys = range(first_action, first_action + int(env.action_space.n))
    index_by_state, transitions = _read_table(base.P, action_keys)
    starts, warnings = _read_starts(env, index_by_state)
    class_name = "TaxiEnv" if isinstance(base, TaxiEnv) and len(index_by_state) == 500 else ""
    keys = list(index_by_state)
    naming = find_state_naming(class_name, keys) or StateNaming(lambda state: state)
    states = _clean_names("state", map(naming.decode, keys))
    actions = find_action_names(class_name, len(action_keys)) or _read_action_names(
        base, action_keys
    )
    transitions = _drop_terminal_rows(transitions, starts)
    for state in np.setdiff1d(np.flatnonzero(starts), transitions.state)[:1]:
        raise InputError(f"the start state {states[state]} has no transitions in P.")
    try:
        mdp = build_mdp("", states, actions, transitions, starts)
    except RowError as error:
        state = list(index_by_state)[transitions.state[error.row]]
        action = action_keys[transitions.action[error.row]]
        raise InputError(f"P[{format_repr(state)}][{action}]: {error}") from None
    components = naming.build_components(keys if class_name else states)
    return replace(mdp, components=components, parse_warnings=(*warnings, *mdp.parse_warnings))


def _to_key(state: Any) -> Hashable:
    """Convert an observation or a key of `P` to plain Python values, with tuples for sequences."""
    if isinstance(state, np.ndarray | np.generic):
        state = state.tolist()
    return tuple(map(_to_key, state)) if isinstance(state, list | tuple) else state


def _list_items(table: Any) -> list[tuple[Any, Any]]:
    return list(table.items() if isinstance(table, Mapping) else enumerate(table))


def _read_table(P: Any, action_keys: range) -> tuple[dict[Hashable, int], TransitionList]:
    """Return the index of each state, and the transitions of `P`, a nested dict or list."""
    rows, location = [], "P"
    try:
        check_count("state", len(P))
        for state, outcomes_by_action in _list_items(P):
            location = f"P[{format_repr(state := _to_key(state))}]"
            for action, outcomes in _list_items(outcomes_by_action):
                if isinstance(outcomes_by_action, Mapping):
                    action = operator.index(action) - action_keys.start
                if action not in range(len(action_keys)):
                    raise InputError(f"{location} has an action that is not in action_space.")
                rows += [
                    (state, action, float(probability), _to_key(target), float(reward), bool(done))
                    for probability, target, reward, done in outcomes
                ]
            check_transition_count(len(rows))
        sources, actions, probabilities, targets, rewards, terminated = zip(*rows, strict=True)
        listed_states = dict.fromkeys(_to_key(state) for state, _ in _list_items(P))
        states: list[Any] = list(listed_states | dict.fromkeys(targets))
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{_TABLE_FORMAT}, but {location} does not.") from error
    check_count("state", len(states))
    for source, target, is_terminated in zip(sources, targets, terminated, strict=True):
        if not is_terminated and target not in listed_states:
            raise InputError(
                f"P[{format_repr(source)}] leads to {format_repr(target)}, which is not in P."
            )
    if all(type(state) is int for state in states):
        states.sort()
    index_by_state = {state: index for index, state in enumerate(states)}
    return index_by_state, make_transition_list(
        [index_by_state[state] for state in sources],
        actions,
        probabilities,
        [index_by_state[state] for state in targets],
        rewards,
        terminated,
    )


def _drop_terminal_rows(transitions: TransitionList, starts: FloatArray) -> TransitionList:
    """Drop the self-loops that `P` lists for states where every episode has already terminated."""
    is_terminal = find_absorbing_states(transitions, len(starts)) & (starts == 0)
    is_entry = (transitions.state != transitions.next_state) & ~transitions.terminated
    is_terminal[transitions.next_state[is_entry]] = False
    return select_rows(transitions, ~is_terminal[transitions.state])


def _read_starts(env: Any, index_by_state: dict[Hashable, int]) -> tuple[FloatArray, list[str]]:
    """Return each state's start probability, and a warning if it had to be estimated."""
    base, warnings = env.unwrapped, []
    source = "initial_state_distrib"
    declared = getattr(base, source, getattr(base, "isd", None))
    starts = np.zeros(len(index_by_state))
    try:
        if declared is None:
            source = "reset"
            counts = Counter(_to_key(base.reset(seed=seed)[0]) for seed in range(_RESET_COUNT))
            declared = {state: count / _RESET_COUNT for state, count in counts.items()}
            if len(counts) > 1:
                warnings.append(
                    f"The start probabilities are estimates, from {_RESET_COUNT:,} resets. "
                    "For exact values, give the environment an initial_state_distrib."
                )
        if not isinstance(declared, Mapping):
            array = np.asarray(declared, float)
            keys: Iterable[Hashable] = index_by_state
            if array.shape != starts.shape:
                keys = np.ndindex(array.shape) if array.ndim > 1 else range(array.size)
            declared = dict(zip(keys, array.flat, strict=True))
        for state, probability in declared.items():
            if probability:
                if _to_key(state) not in index_by_state:
                    raise InputError(f"{source} gives {format_repr(state)}, which is not in P.")
                starts[index_by_state[_to_key(state)]] = probability
    except InputError:
        raise
    except Exception as error:  # a third-party reset may raise any exception
        raise InputError(f"cannot get the start states from {source}: {error!r:.200}.") from None
    if not (starts.min() >= 0 and np.isclose(starts.sum(), 1)):
        raise InputError(f"{source} must be probabilities that sum to 1, not {starts.sum():.10g}.")
    return starts, warnings


def _clean_names(kind: str, keys: Iterable[Hashable]) -> list[str]:
    """Return a distinct, printable name for each of `keys`. `kind` is "state" or "action"."""
    index = NameIndex(kind)
    for expected_index, key in enumerate(keys):
        if index.add(format_label(key)) != expected_index:
            raise InputError(f"two {kind}s have the name {format_repr(format_label(key))}.")
    return index.names


def _read_action_names(env: Any, action_keys: range) -> list[str]:
    """Return the `action_names` of `env` if it has one for each action, or else their numbers."""
    names = getattr(env, "action_names", None)
    if not isinstance(names, list | tuple) or len(names) != len(action_keys):
        names = action_keys
    return _clean_names("action", names)


def describe_step_mismatch(env: Any) -> list[str]:
    """Take random steps in `env`, and return a warning if one is impossible according to `P`.

    This finds wrappers and overridden methods that change outcomes, but not wrong probabilities.
    """
    P, rng, state = env.unwrapped.P, np.random.default_rng(0), None
    try:
        for step in range(_PROBE_STEP_COUNT):
            if state is None or step % _PROBE_EPISODE_LENGTH == 0:
                state = _to_key(env.reset(seed=step)[0])
            offset = 0 if isinstance(P[state], Mapping) else int(env.action_space.start)
            choices = [item for item in _list_items(P[state]) if len(item[1])]
            action, outcomes = choices[rng.integers(len(choices))]
            observation, reward, terminated, truncated, _ = env.step(action + offset)
            next_state = _to_key(observation)
            if not any(
                outcome[0]
                and (_to_key(outcome[1]), bool(outcome[3])) == (next_state, bool(terminated))
                and math.isclose(outcome[2], reward, rel_tol=1e-6)
                for outcome in outcomes
            ):
                return [
                    f"P does not describe step: action {action + offset} in state "
                    f"{format_repr(state)} gave state {format_repr(next_state)}, reward "
                    f"{float(reward):g} and terminated={bool(terminated)}, which P does not list. "
                    "Everything shown is for P."
                ]
            state = None if terminated or truncated else next_state
    except Exception as error:  # a third-party step may raise any exception
        return [f"P could not be compared with step: {error!r:.200}. Everything shown is for P."]
    return []
