"""Convert a world to and from JSON data, so that a saved run needs no file and no Gymnasium."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.grid import MapChange, RandomReward, Rewards, Symbol, Transition, Wind, World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.validation import validate_world
lazy from tdtui.worlds.formats.mdp_serialization import deserialize_mdp, serialize_mdp
lazy from tdtui.worlds.tabular import TabularMDP

type Record = World | Wind | Rewards | Symbol | RandomReward | MapChange

# For each record type: the key in the file, and the attribute that holds its value. These are the
# keys of the released format, so a file must have all of them.
_REQUIRED_KEYS: Mapping[type, Mapping[str, str]] = {
    World: {
        "name": "name",
        "rows": "rows",
        "title": "title",
        "about": "description",
        "moves": "move_count",
        "stay": "can_stay",
        "winds": "winds",
        "gusts": "gusts",
        "slip": "slip",
        "rewards": "rewards",
        "symbols": "symbols",
        "goal_ends": "is_goal_terminal",
        "defaults": "defaults",
        "transitions": "transitions",
    },
    Wind: {"direction": "direction", "per": "axis", "strengths": "strengths"},
    Rewards: {
        "step": "step",
        "goal": "goal",
        "forbidden": "forbidden",
        "cliff": "cliff",
        "hole": "hole",
        "edge": "edge",
        "wall": "wall",
    },
    Symbol: {"letter": "letter", "reward": "reward", "ends": "is_terminal", "name": "name"},
    RandomReward: {"values": "values", "chances": "probabilities"},
    MapChange: {"step": "step", "rows": "rows"},
}
# Keys added since. Each is written only if its value is truthy, and has a dataclass default.
_OPTIONAL_KEYS: dict[type, Mapping[str, str]] = {
    World: {"exits": "has_exits", "changes": "changes"},
    Symbol: {"to": "destination", "inherits_reward": "inherits_reward"},
}
# An outcome is saved as a list, in this order.
_OUTCOME_COLUMNS = ("probability", "next_state", "reward", "landing", "slipped", "bumped")


def serialize_world(world: MDP) -> dict[str, Any]:
    """Return `world` as JSON data."""
    if not isinstance(world, World):
        assert isinstance(world, TabularMDP)
        return serialize_mdp(world)
    data = _serialize_record(world) | {
        "name": world.base_name,
        "rows": list(world.rows),
        "winds": [
            _serialize_record(wind) | {"strengths": list(wind.strengths)} for wind in world.winds
        ],
        "symbols": [_serialize_record(symbol) for symbol in world.symbols],
        "defaults": dict(world.defaults),
    }
    if world.changes:
        data["changes"] = [_serialize_record(change) for change in world.changes]
    if world.transitions is not None:
        data["transitions"] = [
            [[list(outcome) for outcome in outcomes] for outcomes in actions]
            for actions in world.transitions
        ]
    return data


def deserialize_world(data: object) -> World | TabularMDP:
    """Build and validate the world in `data`. Raise InputError if it is malformed."""
    try:
        if isinstance(data, dict) and "states" in data:
            return deserialize_mdp(data)
        return validate_world(_build_world(data))
    except InputError as error:
        raise InputError(f"'world' is invalid: {error}") from None


def _get_key_map(record_type: type) -> dict[str, str]:
    """Return the attribute name for each JSON key of `record_type`, required or optional."""
    return {**_REQUIRED_KEYS[record_type], **_OPTIONAL_KEYS.get(record_type, {})}


def _serialize_record(record: Record) -> dict[str, Any]:
    """Return the attributes of `record` by file key, with nested records serialized too."""
    values = {key: getattr(record, name) for key, name in _get_key_map(type(record)).items()}
    return {
        key: _serialize_record(value) if type(value) in _REQUIRED_KEYS else value
        for key, value in values.items()
        if value or key in _REQUIRED_KEYS[type(record)]
    }


def _read_attributes(data: object, record_type: type) -> dict[str, Any]:
    """Return the values in `data` by attribute name, as keyword arguments for `record_type`."""
    required_keys, key_map = _REQUIRED_KEYS[record_type].keys(), _get_key_map(record_type)
    if not isinstance(data, dict) or not required_keys <= data.keys() <= key_map.keys():
        raise InputError(
            f"{record_type.__name__.lower()} must have exactly the keys {', '.join(key_map)}."
        )
    return {key_map[key]: value for key, value in data.items()}


def _build_world(data: object) -> World:
    """Build an unvalidated world from the JSON `data`. Raise InputError if it is malformed."""
    attributes = _read_attributes(data, World)
    winds = [_read_attributes(wind, Wind) for wind in _read_list(attributes["winds"], "winds")]
    changes = [
        _read_attributes(change, MapChange)
        for change in _read_list(attributes.get("changes", ()), "changes")
    ]
    if not isinstance(attributes["defaults"], dict):
        raise InputError(f"defaults must be a table, not {format_repr(attributes['defaults'])}.")
    attributes |= {
        "rows": _read_list(attributes["rows"], "rows"),
        "winds": tuple(
            replace(Wind(**wind), strengths=_read_list(wind["strengths"], "strengths"))
            for wind in winds
        ),
        "changes": tuple(
            MapChange(change["step"], _read_list(change["rows"], "rows")) for change in changes
        ),
        "rewards": Rewards(**_read_attributes(attributes["rewards"], Rewards)),
        "symbols": tuple(
            Symbol(**_read_attributes(symbol, Symbol))
            for symbol in _read_list(attributes["symbols"], "symbols")
        ),
    }
    if attributes["transitions"] is not None:
        attributes["transitions"] = tuple(
            tuple(
                tuple(map(_read_outcome, _read_list(outcomes, "outcomes")))
                for outcomes in _read_list(actions, "actions")
            )
            for actions in _read_list(attributes["transitions"], "transitions")
        )
    return World(**attributes)


def _read_list(data: object, name: str) -> tuple[Any, ...]:
    if not isinstance(data, list | tuple):
        raise InputError(f"{name} must be a list, not {format_repr(data)}.")
    return tuple(data)


def _read_outcome(data: object) -> Transition:
    values = _read_list(data, "outcomes")
    if len(values) != len(_OUTCOME_COLUMNS):
        raise InputError(
            f"an outcome must list {', '.join(_OUTCOME_COLUMNS)}, not {format_repr(data)}."
        )
    return Transition(*values)
