"""Match the environment's state and action labels to the keys of Q.

They are usually equal, but some agents convert (row, column) to one index, or the reverse.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import Placeholder, partial
from itertools import islice, starmap
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tdtui.checker.parsing.trace import Label, Trace
from tdtui.errors import InputError

_SAMPLE_SIZE = 400
_CANDIDATE_WIDTHS = range(1, 257)  # column counts to try when the grid's is unknown
_MIN_LAYOUT_SCORE = 0.9  # per sampled key, to prefer another layout to Q[state, action]
_MAX_UPDATE_LAG = 64  # steps to search back for the visit that a change belongs to

type KeyLayout = Callable[[Label, Label], tuple[Label, Label]]  # a key's state and action
type KeyConverter = Callable[[Any], Label]  # from the environment's state to the table's


class KeyMapping(NamedTuple):
    """How a trace's labels index its table. It is picklable, and applies to later steps too."""

    split_key: KeyLayout
    to_key: KeyConverter
    columns: list[Label]  # the table's action keys, in order. V has only None.
    action_indices: dict[Label, int]  # of each action that was taken


def _iter_changes(trace: Trace) -> Iterator[tuple[int, Label, Label]]:
    """Yield each change's step, state and action. Skip dict insertions if other changes exist."""
    keys, offsets = list(trace.keys), trace.change_offsets
    seen = set(trace.entries[: offsets[0]])
    skips_insertions = trace.fill_value is None and len(trace.entries) > len(keys)
    for step in range(len(trace.S)):
        for entry in trace.entries[offsets[step] : offsets[step + 1]]:
            if entry in seen or not skips_insertions:
                yield step, *keys[entry]
            seen.add(entry)


def _is_cell(state: Any) -> bool:
    return isinstance(state, tuple) and len(state) == 2 and all(type(i) is int for i in state)


def infer_key_mapping(trace: Trace) -> tuple[Trace, KeyMapping]:
    """Return `trace` with each key as (state, action), and the mapping of its labels to keys."""
    layout, shape = _infer_key_layout(trace)
    if layout is not _keep_key:
        keys = {layout(*key): entry for key, entry in trace.keys.items()}
        trace = replace(trace, keys=keys, shape=shape)
    to_key = _infer_key_converter(trace)
    if has_state_values(trace):
        actions = sorted(set(trace.A), key=lambda action: (len(str(action)), str(action)))
        action_indices = {action: index for index, action in enumerate(actions)}
        return trace, KeyMapping(layout, to_key, [None], action_indices)
    return trace, KeyMapping(layout, to_key, *_map_action_keys(trace, to_key))


def _infer_key_layout(trace: Trace) -> tuple[KeyLayout, tuple[int, ...]]:
    """Return the layout that best fits the keys of `trace`, and the table's shape under it."""
    if trace.shape[1:] == (1,) and len(set(trace.A)) > 1:
        return _split_single_column_key, trace.shape[:1]
    sample = [(state, action) for _, state, action in islice(_iter_changes(trace), _SAMPLE_SIZE)]
    visited_pairs = {*zip(trace.S, trace.A, strict=True), *((S, None) for S in trace.S)}
    states, actions = {*trace.S, *trace.S2}, {*trace.A, None}

    def count_matches(layout: KeyLayout) -> int:
        """Score `layout`: per sampled key, 1 for known labels and 1 for a visited pair."""
        pairs = starmap(layout, sample)
        return sum(((S, A) in visited_pairs) + (S in states and A in actions) for S, A in pairs)

    shapes: dict[KeyLayout, tuple[int, ...]] = {
        _split_cell_key: (),
        _split_action_first_key: trace.shape[1:] + trace.shape[:1],
        _split_cell_action_key: (),
    }
    best = max(shapes, key=count_matches)
    threshold = max(count_matches(_split_action_last_key), _MIN_LAYOUT_SCORE * len(sample))
    return (best, shapes[best]) if count_matches(best) > threshold else (_keep_key, trace.shape)


def _keep_key(state: Label, action: Label) -> tuple[Label, Label]:
    return state, action


def _split_action_last_key(state: Label, action: Label) -> tuple[Label, Label]:
    """Split the key of Q[state, action]."""
    return _unwrap_singleton(_flatten_key(state, action)[:-1]), action


def _split_action_first_key(state: Label, action: Label) -> tuple[Label, Label]:
    """Split the key of Q[action, state]."""
    first, *rest = _flatten_key(state, action)
    return _unwrap_singleton(tuple(rest)), first


def _split_cell_action_key(state: Label, action: Label) -> tuple[Label, Label]:
    """Split the key of Q[board][row, column], whose actions are cells."""
    indices = _flatten_key(state, action)
    return _unwrap_singleton(indices[:-2]), indices[-2:]


def _split_cell_key(state: Label, action: Label) -> tuple[Label, Label]:
    """Split the key of V[row, column]."""
    return _flatten_key(state, action), None


def _split_single_column_key(state: Label, action: Label) -> tuple[Label, Label]:
    """Split the key of V[state, 0]."""
    return _flatten_key(state, action)[0], None


def _flatten_key(state: Label, action: Label) -> tuple[Label, ...]:
    return (*state, action) if isinstance(state, tuple) else (state, action)


def _unwrap_singleton(indices: tuple[Label, ...]) -> Label:
    return indices[0] if len(indices) == 1 else indices


def has_state_values(trace: Trace) -> bool:
    """Return whether the table in `trace` is V, which has no action index, rather than Q."""
    return len(trace.shape) == 1 or any(action is None for _, action in trace.keys)


def _infer_key_converter(trace: Trace) -> KeyConverter:
    """Return the function from a state label of the environment to its key in Q."""
    states: list[Any] = list(dict.fromkeys(trace.S + trace.S2))
    sample = list(islice(_iter_changes(trace), _SAMPLE_SIZE))
    first_visits: dict[Label, int] = {}
    for step in range(sample[-1][0] + 1 if sample else 0):
        first_visits.setdefault(trace.S[step], step)
        first_visits.setdefault(trace.S2[step], step)

    steps = {step for step, _, _ in sample}

    def count_mismatches(to_key: KeyConverter) -> int:
        """Count the steps that change no state visited so far, if `to_key` maps states to keys."""
        first_visit_by_key = {to_key(state): step for state, step in reversed(first_visits.items())}
        return len(
            steps
            - {step for step, state, _ in sample if first_visit_by_key.get(state, step + 1) <= step}
        )

    converters: list[KeyConverter] = [_keep_state, str]
    if count_mismatches(converters[0]):
        converters += _list_key_converters(states, trace)
    best = min(converters, key=count_mismatches)
    if count_mismatches(best) > len(steps) // 2:
        raise InputError(
            f"{trace.name}: the environment's states, such as {states[0]!r}, are not the keys "
            f"of Q, such as {sample[0][1]!r}. Record again with the function that turns one "
            "into the other: tdtui.record(env, Q, path, state=your_function)"
        )
    return best


def _list_key_converters(states: list[Any], trace: Trace) -> list[KeyConverter]:
    """List candidate functions from a label in `states` to a key of the table in `trace`.

    They convert an index to (row, column) or the reverse, swap the two, or format a tuple as a
    string.
    """
    if all(type(state) is int for state in states):
        widths = trace.shape[1:-1] or _CANDIDATE_WIDTHS
        return [partial(divmod, Placeholder, width) for width in widths]
    converters: list[KeyConverter] = []
    if any(map(_is_numeric_tuple, states)):
        converters += [
            partial(_format_tuple, container, number_type)
            for container in (list, tuple, np.array)
            for number_type in (int, float)
        ]
    if all(map(_is_cell, states)):
        converters.append(itemgetter(slice(None, None, -1)))
        converters += [
            partial(_flatten_cell, width, order) for order in (1, -1) for width in _CANDIDATE_WIDTHS
        ]
    return converters


def _keep_state(state: Label) -> Label:
    return state


def _flatten_cell(width: int, order: int, cell: Any) -> int:
    """Return the index of `cell`. `order` is 1 for (row, column), and -1 for (x, y)."""
    return int(cell[::order][0] * width + cell[::order][1])


def _format_tuple(container: Callable[[Any], object], number_type: type, state: Any) -> str:
    """Format `state`, if it is a numeric tuple, as a `container` of `number_type`."""
    return str(container([*map(number_type, state)]) if _is_numeric_tuple(state) else state)


def _is_numeric_tuple(state: Label) -> bool:
    return isinstance(state, tuple) and all(type(part) in (int, float) for part in state)


def _map_action_keys(trace: Trace, to_key: KeyConverter) -> tuple[list[Label], dict[Label, int]]:
    """Return Q's action keys in column order, and the column of each action that was taken."""
    taken_actions = list(dict.fromkeys(trace.A))
    action_keys = list(dict.fromkeys(action for _, action in trace.keys))
    action_count = trace.shape[-1] if trace.shape else int(trace.header.get("actions", 0))
    are_integers = all(type(action) is int for action in action_keys or taken_actions)
    if trace.shape or are_integers:
        default_keys = (
            range(action_count)
            if trace.shape or set(action_keys) <= set(range(action_count))
            else ()
        )
        action_keys = sorted(
            {*default_keys, *action_keys}, key=lambda a: (0, a) if type(a) is int else (1, 0)
        )
    if not trace.keys or not set(taken_actions).isdisjoint(action_keys):
        action_keys += [action for action in taken_actions if action not in action_keys]
        return action_keys, {action: action_keys.index(action) for action in taken_actions}

    # The labels differ from the keys: the agent passes "up" but stores it in column 0.
    state_keys = {state: to_key(state) for state in set(trace.S)}
    votes: Counter[tuple[Label, Label]] = Counter()
    for step, state, action in islice(_iter_changes(trace), 20 * _SAMPLE_SIZE):
        recent = (
            j
            for j in range(step, max(step - _MAX_UPDATE_LAG, -1), -1)
            if state_keys[trace.S[j]] == state
        )
        votes.update((trace.A[j], action) for j in islice(recent, 1))
    columns: dict[Label, int] = {}
    for (action, key), _ in votes.most_common():
        if action not in columns and action_keys.index(key) not in columns.values():
            columns[action] = action_keys.index(key)
    unmapped_actions = [action for action in taken_actions if action not in columns]
    free_columns = [column for column in range(len(action_keys)) if column not in columns.values()]
    if len(unmapped_actions) > len(free_columns):
        raise InputError(
            f"{trace.name}: the actions taken, such as {unmapped_actions[0]!r}, "
            "are not those of Q, "
            f"such as {action_keys[0]!r}. Record the wrapper that turns one into the other."
        )
    return action_keys, columns | dict(zip(unmapped_actions, free_columns, strict=False))
