"""Convert an MDP with named states to and from JSON data that holds its whole table."""

import base64
import zlib
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.formats.mdp_builder import MAX_TRANSITIONS, build_mdp, make_transition_list
from tdtui.worlds.formats.mdp_names import MAX_ACTIONS, MAX_NAME_LENGTH, MAX_STATES, clean_name
from tdtui.worlds.tabular import StateComponent, TabularMDP
from tdtui.worlds.transitions import TERMINAL, TransitionTable
from tdtui.worlds.validation import validate_defaults
from tdtui.worlds.value_validation import validate_text

# The arrays under "transitions", in the order of TransitionList's fields.
_DTYPE_BY_COLUMN = {
    "state": "<u2",
    "action": "<u1",
    "probability": "<f8",
    "next_state": "<u2",
    "reward": "<f8",
    "terminated": "<u1",
}
_INDEX_DTYPE, _FLOAT_DTYPE = "<u2", "<f8"


def serialize_mdp(mdp: TabularMDP) -> dict[str, Any]:
    """Return `mdp` as JSON data. Each array is a string: little-endian, deflated, in base64."""
    starts = np.zeros(mdp.state_count)
    starts[mdp.table.outcomes.start_states] = mdp.table.start_probabilities
    return {
        "name": mdp.base_name,
        "title": mdp.title,
        "about": mdp.description,
        "defaults": dict(mdp.defaults),
        "states": list(mdp.states),
        "actions": list(mdp.actions),
        "components": [
            {
                "name": component.name,
                "labels": list(component.labels),
                "indices": _encode_array(component.indices, _INDEX_DTYPE),
            }
            for component in mdp.components
        ],
        "start": _encode_array(starts, _FLOAT_DTYPE),
        "transitions": dict(_encode_transitions(mdp.table)),
    }


@lru_cache(maxsize=1)  # every snapshot and autosave of a run holds its world
def _encode_transitions(table: TransitionTable) -> dict[str, str]:
    outcomes, is_listed = table.outcomes, table.is_available.ravel()[table.pair_index]
    columns = (
        *np.divmod(table.pair_index, table.shape[1]),
        outcomes.probability,
        outcomes.next_state,
        outcomes.reward,
        outcomes.events & TERMINAL != 0,
    )
    return {
        key: _encode_array(column[is_listed], dtype)
        for (key, dtype), column in zip(_DTYPE_BY_COLUMN.items(), columns, strict=True)
    }


def _encode_array(values: Any, dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.asarray(values, dtype).tobytes(), 1)).decode()


def deserialize_mdp(data: dict[str, Any]) -> TabularMDP:
    """Build and validate the MDP in `data`. Raise InputError if it is malformed."""
    states = _read_names(data, "states", MAX_STATES)
    actions = _read_names(data, "actions", MAX_ACTIONS)
    encoded_columns = _read_field(data, "transitions", dict)
    transitions = make_transition_list(
        *(
            _decode_array(encoded_columns, key, dtype, MAX_TRANSITIONS)
            for key, dtype in _DTYPE_BY_COLUMN.items()
        )
    )
    if len(set(map(len, transitions))) != 1:
        raise InputError("the arrays in transitions must have one length.")
    if max(transitions.state.max(), transitions.next_state.max()) >= len(states):
        raise InputError(f"transitions has a state index past the {len(states):,} states.")
    if transitions.action.max() >= len(actions):
        raise InputError(f"transitions has an action index past the {len(actions)} actions.")
    starts = _decode_array(data, "start", _FLOAT_DTYPE, len(states))
    if not (
        len(starts) == len(states)
        and ((starts >= 0) & (starts <= 1)).all()
        and np.isclose(starts.sum(), 1, rtol=1e-9)
        and np.isin(np.flatnonzero(starts), transitions.state).all()
    ):
        raise InputError("start must be probabilities that sum to 1, over states with actions.")
    mdp = build_mdp(validate_text(data.get("name"), "name"), states, actions, transitions, starts)
    table = mdp.table
    if table.start_weights is not None:  # normalizing them again could change their last bits
        table = replace(table, start_weights=starts[table.outcomes.start_states])
    return replace(
        mdp,
        table=table,
        title=validate_text(data.get("title"), "title"),
        description=validate_text(data.get("about"), "about"),
        components=_read_components(_read_field(data, "components", list), len(states)),
        defaults=validate_defaults(_read_field(data, "defaults", dict)),
    )


def _read_field[T](data: object, key: str, expected_type: type[T]) -> T:
    value = data.get(key) if isinstance(data, dict) else None
    if not isinstance(value, expected_type):
        raise InputError(
            f"{key} must be of type {expected_type.__name__}, not {format_repr(value)}."
        )
    return value


def _read_names(data: object, key: str, max_count: int) -> tuple[str, ...]:
    names = _read_field(data, key, list)
    if not (
        1 <= len(names) <= max_count
        and all(isinstance(name, str) and 1 <= len(name) <= MAX_NAME_LENGTH for name in names)
        and len(set(names)) == len(names)
    ):
        raise InputError(f"{key} must be 1 to {max_count:,} distinct names.")
    return tuple(map(clean_name, names))


def _decode_array(data: object, key: str, dtype: str, max_length: int) -> np.ndarray:
    """Decode `data[key]`, without inflating more than `max_length` items."""
    encoded, inflater = _read_field(data, key, str), zlib.decompressobj()
    try:
        raw = inflater.decompress(
            base64.b64decode(encoded, validate=True), max_length * np.dtype(dtype).itemsize + 1
        )
        array = np.frombuffer(raw, dtype)
    except ValueError, zlib.error:
        array = np.zeros(0)
    if not (inflater.eof and 1 <= len(array) <= max_length):
        raise InputError(f"{key} must be an encoded array of 1 to {max_length:,} numbers.")
    return array


def _read_components(records: list[Any], state_count: int) -> tuple[StateComponent, ...]:
    if len(records) == 1 or len(records) > MAX_NAME_LENGTH // 2:
        raise InputError(f"components must have 0, or 2 to {MAX_NAME_LENGTH // 2}, items.")
    components = []
    for record in records:
        labels = _read_names(record, "labels", state_count)
        indices = _decode_array(record, "indices", _INDEX_DTYPE, state_count)
        if len(indices) != state_count or indices.max() >= len(labels):
            raise InputError("a component's indices must give one of its labels for each state.")
        name = validate_text(record.get("name"), "name")
        components.append(StateComponent(name, labels, tuple(indices.tolist())))
    if records and len(set(zip(*(part.indices for part in components), strict=True))) < state_count:
        raise InputError("two states have the same components.")
    return tuple(components)
