"""Build an `AgentHistory` from a trace: index its states and infer what it does not record."""

from collections import Counter

import numpy as np

from tdtui.checker.parsing.agent_history import (
    AMBIGUOUS_DONE,
    CONTINUING,
    STOPPED,
    TERMINATED,
    TRUNCATED,
    AgentHistory,
    find_first_indices,
    find_terminal_states,
)
from tdtui.checker.parsing.key_mapping import has_state_values, infer_key_mapping
from tdtui.checker.parsing.trace import MAX_ACTIONS, Trace
from tdtui.errors import InputError
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

MAX_TABLE_ENTRIES = 20_000_000
MAX_VALUE_READS = 100_000_000  # steps times actions
_MIN_DEFAULT_FRACTION = 0.3  # of a dict's inserted values; if the mode is rarer, they are random
_MIN_REWRITTEN_FRACTION = 0.8  # of the table's entries, for a change to be a reinitialization


def build_history(trace: Trace, default_value: float = 0.0, gamma: float = 1.0) -> AgentHistory:
    """Convert `trace` to arrays, up to any reinitialization of its table.

    `default_value` is the value of a dict's missing entries, if the trace does not show it. `gamma`
    is used to detect evaluation episodes.
    """
    trace, key_mapping = infer_key_mapping(trace)
    _, to_key, columns, action_indices = key_mapping
    keys = {state: to_key(state) for state in dict.fromkeys(trace.S + trace.S2)}
    value_kind = "V" if has_state_values(trace) else "Q"
    action_labels = {index: action for action, index in action_indices.items()}
    actions = list(action_indices)
    if value_kind == "Q":
        actions = [action_labels.get(index, action) for index, action in enumerate(columns)]
    names = {key: state for state, key in keys.items()}
    for key, _ in trace.keys:
        names.setdefault(key, key)
    column_count, step_count = len(columns), len(trace.S)
    _validate_size(trace, len(names), column_count)

    row = {key: i for i, key in enumerate(names)}
    column = {action: i for i, action in enumerate(columns)}
    state_indices = {state: row[key] for state, key in keys.items()}
    S, S2 = (
        np.array(list(map(state_indices.__getitem__, labels))) for labels in (trace.S, trace.S2)
    )
    A = np.array(list(map(action_indices.__getitem__, trace.A)))
    pair_by_entry = np.array(
        [row[s] * column_count + column.get(a, 0) for s, a in trace.keys], np.int64
    )
    pairs = pair_by_entry[np.array(trace.entries, np.int64)]
    values = np.array(trace.values)
    change_steps = np.repeat(np.arange(-1, step_count), np.diff([0, *trace.change_offsets]))
    first_visits = find_first_indices(
        S * column_count + A if value_kind == "Q" else S, len(names) * column_count
    )
    ending = _classify_endings(trace)

    # Zeroing a terminal state's values is no update, whenever it is done.
    terminal = find_terminal_states(
        len(names), S, S2[(ending == TERMINATED) | (ending == AMBIGUOUS_DONE)]
    )
    is_initial = (change_steps < 0) | (terminal[pairs // column_count] & (values == 0))
    fill = trace.fill_value
    if fill is None:
        fill, is_insertion = _infer_dict_default(
            pairs, values, change_steps, first_visits, is_initial
        )
        is_initial |= is_insertion
    initial = np.full(len(first_visits), default_value if fill is None else fill)
    initial[pairs[is_initial]] = values[is_initial]
    change_steps = change_steps[~is_initial]
    pairs = pairs[~is_initial]
    values = values[~is_initial]

    episode_offsets = np.array([*trace.episode_offsets, step_count])
    stop = (
        _find_table_reset(episode_offsets, change_steps, pairs, values, initial, first_visits)
        or step_count
    )
    known_step_count = stop if trace.is_complete and stop == step_count else stop - 1
    is_known = change_steps < known_step_count
    return AgentHistory(
        trace,
        value_kind,
        list(names.values()),
        actions,
        key_mapping=key_mapping,
        state_keys=list(names),
        S=S[:stop],
        A=A[:stop],
        R=np.array(trace.R[:stop]),
        S2=S2[:stop],
        ending=ending[:stop],
        episode_offsets=episode_offsets[episode_offsets <= stop],
        initial_values=initial,
        is_default_assumed=fill is None,
        change_steps=change_steps[is_known],
        change_pairs=pairs[is_known],
        new_values=values[is_known],
        known_step_count=known_step_count,
        has_table_reset=trace.was_restarted or stop < step_count,
        gamma=gamma,
    )


def _validate_size(trace: Trace, state_count: int, action_count: int) -> None:
    """Raise InputError if the table or the step count of `trace` is too large to analyze."""
    if action_count > MAX_ACTIONS or state_count * action_count > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{trace.name} has {state_count:,} states and {action_count:,} actions. "
            f"The limits are {MAX_ACTIONS:,} actions and {MAX_TABLE_ENTRIES:,} values."
        )
    if len(trace.S) * action_count > MAX_VALUE_READS:
        raise InputError(
            f"{trace.name} has {len(trace.S):,} steps. With {action_count:,} actions the most is "
            f"{MAX_VALUE_READS // action_count:,}. Record fewer episodes."
        )


def _classify_endings(trace: Trace) -> IntArray:
    """Return how each step ends: CONTINUING, TERMINATED, TRUNCATED, AMBIGUOUS_DONE or STOPPED."""
    ending = np.full(len(trace.S), CONTINUING)
    stops = [*trace.episode_offsets[1:], len(ending)]
    lengths = {
        stop - 1: stop - start for start, stop in zip(trace.episode_offsets, stops, strict=True)
    }
    longest, source_states = max(lengths.values()), set(trace.S)
    early_final_states = {
        trace.S2[step] for step in trace.end_flags if lengths.get(step, longest) < longest
    }
    # A step limit is likely if the longest length is a round number or is repeated.
    has_step_limit = longest % 10 == 0 or list(lengths.values()).count(longest) > 1
    for step, length in lengths.items():
        end_flag, S2 = trace.end_flags.get(step), trace.S2[step]
        may_be_truncated = S2 in source_states or (has_step_limit and S2 not in early_final_states)
        if end_flag is None:
            ending[step] = STOPPED
        elif end_flag == "truncated":
            ending[step] = TRUNCATED
        elif end_flag == "done" and length == longest and may_be_truncated:
            ending[step] = AMBIGUOUS_DONE
        else:
            ending[step] = TERMINATED
    return ending


def _mask_first_changes(pairs: IntArray) -> BoolArray:
    """Return a mask of the first occurrence of each pair in `pairs`."""
    first = find_first_indices(pairs, int(pairs.max(initial=0)) + 1)
    is_first: BoolArray = first[pairs] == np.arange(len(pairs))
    return is_first


def _infer_dict_default(
    pairs: IntArray,
    values: FloatArray,
    change_steps: IntArray,
    first_visits: IntArray,
    is_initial: BoolArray,
) -> tuple[float | None, BoolArray]:
    """Return a dict table's default value, and a mask of the changes that only insert an entry.

    The default is NaN if it is random, and None if the trace does not show it.
    """
    is_first = _mask_first_changes(pairs)
    is_unvisited = is_first & ~is_initial & (first_visits[pairs] > change_steps)
    if not is_unvisited.any() or np.bincount(change_steps[~is_initial]).max() < 2:
        # Entries come only with their first update, as with Q.get(key, default), or with none.
        are_all_equal = (
            len(pairs) > 1 and not np.ptp(values) and (is_unvisited.any() or values[0] == 0)
        )
        return (float(values[0]), is_first) if are_all_equal else (None, is_initial)
    inserted_values = values[is_unvisited & np.isfinite(values)]
    mode, count = Counter(inserted_values.tolist() or [0.0]).most_common(1)[0]
    if count < len(inserted_values) and count < max(
        2, _MIN_DEFAULT_FRACTION * len(inserted_values)
    ):
        return np.nan, is_unvisited
    return mode, is_first & (values == mode)


def _find_table_reset(
    episode_offsets: IntArray,
    change_steps: IntArray,
    pairs: IntArray,
    values: FloatArray,
    initial: FloatArray,
    first_visits: IntArray,
) -> int | None:
    """Return the first step after the table was reset or re-randomized between episodes, if any."""
    stops = episode_offsets[1:-1]
    low = np.searchsorted(change_steps, stops - 1)
    high = np.searchsorted(change_steps, stops)
    # How many entries had changed.
    changed_counts = np.append(0, np.cumsum(_mask_first_changes(pairs)))[low]
    for i in np.flatnonzero(high - low >= np.maximum(2, changed_counts - 1)):
        span = slice(low[i], high[i])
        is_restored = changed_counts[i] > 1 and (initial[pairs[span]] == values[span]).all()
        is_mostly_rewritten = high[i] - low[i] > _MIN_REWRITTEN_FRACTION * len(initial)
        if is_restored or (is_mostly_rewritten and (first_visits[pairs[span]] >= stops[i]).any()):
            return int(stops[i])
    return None
