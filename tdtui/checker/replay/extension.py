"""Append a trace's new steps to its recording, in time proportional to their number."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdtui.checker.parsing.agent_history import CONTINUING, TERMINATED, TRUNCATED
from tdtui.checker.parsing.trace import Label, Trace
from tdtui.checker.parsing.world_mapping import UNMAPPED, find_world_state
from tdtui.checker.replay.recording import (
    CHANGE_TYPE,
    STEP_TYPE,
    Recording,
    assign_events,
    clamp_to_finite,
)
from tdtui.worlds.transitions import IntArray


class RecordingExtender:
    """Converts new steps as the diagnosed ones were. It does not check their updates."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.is_blocked = recording.has_table_reset  # the next step needs a new diagnosis
        index = self._index = recording.label_index
        self._state_by_key = dict(index.state_by_key)
        self._change_count = index.change_count
        self._steps, self._changes = recording.steps, recording.changes  # with spare capacity
        columns = {label: column for column, label in enumerate(index.key_mapping.columns)}
        actions = index.mapping.actions.tolist()
        self._action_by_label = {
            label: actions[column]
            for label, column in (columns | index.key_mapping.action_indices).items()
        }
        self._column_by_key = {key: actions[i] for key, i in columns.items()} | {None: 0}

    def append_steps(self, trace: Trace) -> None:
        """Extend `recording` by the steps of `trace` whose updates have been written."""
        first, stop = len(self.recording.steps), len(trace.S) - (not trace.is_complete)
        if self.is_blocked or stop <= first:
            return
        steps = np.zeros(stop - first, STEP_TYPE)
        steps["S2"] = self._convert_states(trace.S2[first:stop])
        steps["S"] = self._convert_states(trace.S[first:stop])
        actions = [self._action_by_label.get(A, UNMAPPED) for A in trace.A[first : stop + 1]]
        steps["A"] = actions[: len(steps)]
        steps["A2"][: len(actions) - 1] = np.maximum(actions[1:], 0)
        if min(steps[name].min() for name in ("S", "A", "S2")) == UNMAPPED:
            self.is_blocked = True
            return
        recording = self.recording
        rates = recording.steps[-1] if first else recording.settings.to_data()
        steps["alpha"], steps["epsilon"] = rates["alpha"], rates["epsilon"]
        steps["R"], steps["is_learning"] = trace.R[first:stop], True
        steps["td_error"] = np.nan
        world = None if recording.estimate else recording.world
        assign_events(steps, _classify_endings(trace, first, stop), world, first)

        change_stops = [*trace.change_offsets[first + 1 : stop + 1], len(trace.values)][
            : len(steps)
        ]
        changes = self._convert_changes(trace, self._change_count, change_stops[-1])
        is_mapped = changes["pair"] != UNMAPPED
        mapped_counts = np.append(0, is_mapped.cumsum()) + len(recording.changes)
        steps["change_stop"] = mapped_counts[np.subtract(change_stops, self._change_count)]
        self._change_count = change_stops[-1]
        self._steps = _write_rows(self._steps, first, steps)
        self._changes = _write_rows(self._changes, len(recording.changes), changes[is_mapped])
        self.recording = replace(
            recording, steps=self._steps[:stop], changes=self._changes[: mapped_counts[-1]]
        )

    def _convert_states(self, labels: list[Label]) -> list[int]:
        """Return the world's index of each of `labels`. An estimated world gains any new ones."""
        recording, index = self.recording, self._index
        keys = {label: index.key_mapping.to_key(label) for label in dict.fromkeys(labels)}
        new_labels = [label for label, key in keys.items() if key not in self._state_by_key]
        for offset, label in enumerate(new_labels):
            self._state_by_key[keys[label]] = (
                recording.world.state_count + offset
                if recording.estimate
                else find_world_state(recording.world, label, index.mapping.is_transposed)
            )
        if recording.estimate and new_labels:
            estimate = recording.estimate.add_states(new_labels)
            default_row = np.full(recording.initial_values.shape[1], recording.settings.q0)
            rows = [index.initial_rows.get(keys[label], default_row) for label in new_labels]
            self.recording = replace(
                recording,
                estimate=estimate,
                world=estimate.build_mdp(),
                initial_values=np.concatenate([recording.initial_values, rows]),
            )
        states = {label: self._state_by_key[key] for label, key in keys.items()}
        return list(map(states.__getitem__, labels))

    def _convert_changes(self, trace: Trace, first: int, stop: int) -> NDArray[Any]:
        """Convert the changes of `trace` from `first` to `stop`. An unknown pair is UNMAPPED."""
        entries, inverse = np.unique(trace.entries[first:stop], return_inverse=True)
        keys, column_count = list(trace.keys), self.recording.initial_values.shape[1]
        pairs = []
        for entry in entries.tolist():
            state_key, action_key = self._index.key_mapping.split_key(*keys[entry])
            state = self._state_by_key.get(state_key, UNMAPPED)
            column = self._column_by_key.get(action_key, UNMAPPED)
            pairs.append(UNMAPPED if UNMAPPED in (state, column) else state * column_count + column)
        changes = np.zeros(stop - first, CHANGE_TYPE)
        changes["pair"] = np.array(pairs, np.int64)[inverse]
        changes["value"] = clamp_to_finite(np.array(trace.values[first:stop]))
        changes["is_nan"] = np.isnan(trace.values[first:stop])
        return changes


def _classify_endings(trace: Trace, first: int, stop: int) -> IntArray:
    """Return how the steps from `first` to `stop` end. Every `done` counts as a termination."""
    ending = np.full(stop - first, CONTINUING)
    episode_stops = trace.episode_offsets[bisect_left(trace.episode_offsets, first + 1) :]
    if stop == len(trace.S) and stop - 1 in trace.end_flags:
        episode_stops.append(stop)
    for episode_stop in episode_stops:
        is_truncated = trace.end_flags.get(episode_stop - 1, "truncated") == "truncated"
        ending[episode_stop - 1 - first] = TRUNCATED if is_truncated else TERMINATED
    return ending


def _write_rows(buffer: NDArray[Any], first: int, rows: NDArray[Any]) -> NDArray[Any]:
    """Write `rows` to `buffer` from index `first`, and return it or a larger copy."""
    stop = first + len(rows)
    if stop > len(buffer):
        buffer, old = np.empty(2 * stop, buffer.dtype), buffer
        buffer[:first] = old[:first]
    buffer[first:stop] = rows
    return buffer
