"""The world of a trace that has no map: its observed transitions, as a `TabularMDP`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tdtui.checker.empirical_mdp import EmpiricalMDP
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.checker.parsing.trace import Label
from tdtui.checker.parsing.world_mapping import UNMAPPED
from tdtui.checker.replay.state_layout import infer_state_naming
from tdtui.errors import InputError
from tdtui.worlds.formats.gym_names import (
    StateNaming,
    find_action_names,
    find_state_naming,
    format_label,
)
from tdtui.worlds.formats.mdp_names import MAX_ACTIONS, MAX_NAME_LENGTH, clean_name
from tdtui.worlds.tabular import TabularMDP, TransitionList, build_tabular_table
from tdtui.worlds.transitions import BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class EstimatedWorld:
    """The parts of an estimated world, from which it can be rebuilt with more states."""

    name: str
    labels: list[Label]  # by state
    actions: tuple[str, ...]
    naming: StateNaming
    transitions: TransitionList
    start_counts: IntArray
    is_available: BoolArray  # [S, A], tried or not

    def add_states(self, labels: Sequence[Label]) -> EstimatedWorld:
        """Return a copy with more states, whose transitions are all unknown."""
        new_rows = np.ones((len(labels), len(self.actions)), bool)
        return replace(
            self,
            labels=[*self.labels, *labels],
            start_counts=np.pad(self.start_counts, (0, len(labels))),
            is_available=np.concatenate([self.is_available, new_rows]),
        )

    def build_mdp(self) -> TabularMDP:
        """Build the MDP to display. A pair that was never tried is available, and unknown."""
        is_unknown = self.is_available.copy()
        is_unknown[self.transitions.state, self.transitions.action] = False
        S, A = np.nonzero(is_unknown)
        placeholders = S, A, np.ones(len(S)), S, np.zeros(len(S)), np.zeros(len(S), bool)
        columns = zip(self.transitions, placeholders, strict=True)
        table = build_tabular_table(
            TransitionList._make(map(np.concatenate, columns)),
            len(self.actions),
            self.start_counts.astype(float),
        )
        return TabularMDP(
            self.name,
            _format_distinct_names(self.labels),
            self.actions,
            replace(table, unknown_mask=is_unknown),
            title=clean_name(Path(self.name).name),
            description="The world is estimated from the trace",
            components=self.naming.build_components(self.labels),
        )


def estimate_world(
    history: AgentHistory, model: EmpiricalMDP, action_names: Sequence[str] | None, is_masked: bool
) -> tuple[EstimatedWorld, IntArray]:
    """Return the world that `model` describes, and its index of each state of `history`.

    States are sorted by label. Those that were neither visited nor updated are UNMAPPED. If the
    agent `is_masked`, a state has only the actions that were tried in it.
    """
    trace, action_count = history.trace, len(history.actions)
    if action_count > MAX_ACTIONS:
        raise InputError(
            f"{trace.name} has {action_count:,} actions, and at most {MAX_ACTIONS} can be shown. "
            "tdtui check still works."
        )
    updated = history.change_pairs[history.is_update] // history.column_count
    used = np.unique(np.concatenate([model.S, model.S2, updated])).tolist()
    used.sort(key=lambda state: _make_sort_key(history.states[state]))
    labels = [history.states[state] for state in used]
    states = np.full(len(history.states), UNMAPPED)
    states[used] = np.arange(len(used))
    S, S2 = states[model.S], states[model.S2]

    is_terminal = np.zeros(len(used), bool)
    is_terminal[S2[model.is_terminated]] = True
    is_terminal[S2[~model.is_terminated]] = is_terminal[S] = False
    is_available = np.repeat(~is_terminal[:, None], action_count, axis=1)
    if history.value_kind == "Q":  # some agents mask an action by starting it at −∞
        is_available &= ~np.isneginf(history.initial_values.reshape(-1, action_count)[used])
    if is_masked:
        is_available[S] = False
    is_available[S, model.A] = True

    class_name = str(trace.header.get("environment"))
    rewards = np.nan_to_num(model.mean_rewards, posinf=0, neginf=0)
    world = EstimatedWorld(
        trace.name,
        labels,
        _select_action_names(history, action_names, class_name),
        find_state_naming(class_name, labels) or infer_state_naming(labels, S, S2),
        TransitionList(S, model.A, model.probabilities, S2, rewards, model.is_terminated),
        model.start_counts[used],
        is_available,
    )
    return world, states


def _select_action_names(
    history: AgentHistory, given_names: Sequence[str] | None, class_name: str
) -> tuple[str, ...]:
    """Name the actions by `given_names`, or else by the trace's header or its own labels."""
    labels: Sequence[Label] = history.actions
    if given_names:
        names = [name for text in given_names for name in text.replace(",", " ").split()]
        if len(names) != len(labels) or len(set(names)) < len(names):
            raise InputError(
                f"--actions must name each of the agent's {len(labels)} actions once, in its order."
            )
        labels = names
    elif list(labels) == list(range(len(labels))):
        directions = history.trace.header.get("directions")
        if isinstance(directions, list) and len(directions) == len(labels):
            labels = list(map(str, directions))
        else:
            labels = find_action_names(class_name, len(labels)) or labels
    return _format_distinct_names(labels)


def _format_distinct_names(labels: Sequence[Label]) -> tuple[str, ...]:
    """Format `labels` as printable names. A repeated name, as of 1 and "1", gets a number."""
    counts: Counter[str] = Counter()
    names = []
    for label in labels:
        name = clean_name(format_label(label))[:MAX_NAME_LENGTH] or '""'
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return tuple(names)


def _make_sort_key(label: Label) -> tuple[object, ...]:
    """Return a key that orders labels of mixed types: numbers, then tuples, then strings."""
    if isinstance(label, tuple):
        return 1, tuple(map(_make_sort_key, label))
    return (2 if isinstance(label, str) else 0), label
