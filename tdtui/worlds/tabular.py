"""An MDP that is given as a list of transitions between named states."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.settings import SettingValue
from tdtui.worlds.names import strip_directories
from tdtui.worlds.transitions import (
    REACHED_GOAL,
    TERMINAL,
    BoolArray,
    FloatArray,
    IntArray,
    Outcomes,
    TransitionTable,
)


@dataclass(frozen=True)
class StateComponent:
    """One position of a state that is a tuple, such as Taxi's passenger."""

    name: str
    labels: tuple[str, ...]  # the name of each value, in order
    indices: tuple[int, ...] = field(repr=False)  # by state, the index of its value in `labels`


class TransitionList(NamedTuple):
    """Parallel arrays with one row for each outcome, in any order."""

    state: IntArray
    action: IntArray
    probability: FloatArray
    next_state: IntArray
    reward: FloatArray
    terminated: BoolArray


@dataclass(frozen=True)
class TabularMDP:
    """An `MDP` with named states and actions. Two are equal if their contents are."""

    name: str
    states: tuple[str, ...] = field(repr=False)
    actions: tuple[str, ...]
    table: TransitionTable = field(compare=False, repr=False)
    title: str = ""
    description: str = ""
    components: tuple[StateComponent, ...] = ()  # empty unless the states are tuples
    defaults: Mapping[str, SettingValue] = field(default_factory=dict, hash=False)
    parse_warnings: tuple[str, ...] = field(default=(), compare=False, repr=False)
    _table_digest: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        table = self.table
        digest = hashlib.blake2b(digest_size=16)
        for array in (*table.outcomes, table.is_available, table.start_probabilities):
            digest.update(array.tobytes())
        object.__setattr__(self, "_table_digest", digest.digest())

    @property
    def base_name(self) -> str:
        return strip_directories(self.name)

    @property
    def state_count(self) -> int:
        return len(self.states)

    @property
    def change_steps(self) -> tuple[int, ...]:
        return ()

    def get_stage(self, step_count: int) -> TabularMDP:
        return self

    @property
    def state_noun(self) -> str:
        return "state"

    def format_state(self, state: int) -> str:
        return self.states[state]

    def format_action(self, state: int, action: int) -> str:
        return self.actions[action]

    def find_state(self, name: str) -> int:
        """Return the state called `name`. Spaces and case count only if they tell two apart."""
        if name in self._state_by_name:
            return self._state_by_name[name]
        key = _normalize_name(name)
        matches = [state for state, text in enumerate(self.states) if _normalize_name(text) == key]
        if len(matches) != 1:
            examples = " or ".join(self.states[state] for state in (matches or [0])[:2])
            raise InputError(f"no state is named {format_repr(name)}. Write one as {examples}.")
        return matches[0]

    @cached_property
    def _state_by_name(self) -> dict[str, int]:
        return {name: state for state, name in enumerate(self.states)}


def _normalize_name(name: str) -> str:
    return "".join(name.split()).strip("()").casefold()


def build_tabular_table(
    transitions: TransitionList, action_count: int, start_probabilities: FloatArray
) -> TransitionTable:
    """Build the table of `transitions`. `start_probabilities` has one entry for each state.

    A state has only the actions that are listed for it, and is terminal if there are none. Each
    pair's outcomes are sorted from the most probable, and keep their order on a tie.
    """
    state_count = len(start_probabilities)
    listed_pairs = transitions.state * action_count + transitions.action
    is_available = np.zeros((state_count, action_count), bool)
    is_available.flat[listed_pairs] = True
    is_actionable = is_available.any(axis=1)
    terminated = transitions.terminated | ~is_actionable[transitions.next_state]

    # An unavailable pair has one terminal placeholder outcome, so that no range is empty.
    missing_pairs = np.flatnonzero(~is_available)
    pair = np.concatenate([listed_pairs, missing_pairs])
    probability = np.concatenate([transitions.probability, np.ones(len(missing_pairs))])
    next_state = np.concatenate([transitions.next_state, missing_pairs // action_count])
    reward = np.concatenate([transitions.reward, np.zeros(len(missing_pairs))])
    events = np.concatenate(
        [terminated * (TERMINAL | REACHED_GOAL), np.full(len(missing_pairs), TERMINAL)]
    )

    order = np.lexsort((-probability, pair))
    start_states = np.flatnonzero(start_probabilities)
    weights = start_probabilities[start_states]
    outcomes = Outcomes(
        offsets=np.searchsorted(pair[order], np.arange(is_available.size + 1)),
        probability=probability[order],
        next_state=next_state[order],
        reward=reward[order],
        events=events[order],
        landing_state=next_state[order],
        start_states=start_states,
    )
    return TransitionTable(
        outcomes,
        is_actionable,
        is_terminal=~is_actionable,
        mean_reward=outcomes.reward,
        action_mask=None if is_available[is_actionable].all() else is_available,
        start_weights=None if (weights == weights[0]).all() else weights / weights.sum(),
    )
