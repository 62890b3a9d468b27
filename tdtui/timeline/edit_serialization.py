"""The JSON form of an edit in a saved run."""

import math
import sys
from typing import Any

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.settings import MAX_VALUE, find_setting
from tdtui.timeline.archive import (
    read_field,
    read_float,
    read_int,
)
from tdtui.timeline.edits import (
    Change,
    ChooseStart,
    ClearMemory,
    Drive,
    Edit,
    EditWorld,
    Freeze,
    SetValue,
)
from tdtui.timeline.outcomes import Outcome
from tdtui.timeline.race import MAX_LANES
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.grid import World

_MAX_INDEX = 2**31  # of a state or an action; `validate_edit` checks it against the world


def serialize_edit(edit: Edit) -> dict[str, object]:
    data: dict[str, object]
    match edit:
        case Change():
            setting = find_setting(edit.key)
            value = setting.parse(edit.value)
            data = {"kind": "change", "flag": setting.key}
            data["value"] = "inf" if value == math.inf else value
        case Drive():
            data = {"kind": "drive", "action": int(edit.action)}
            if outcome := edit.outcome:
                data["outcome"] = {"state": outcome.next_state, "reward": outcome.reward}
        case ChooseStart():
            data = {"kind": "start", "state": int(edit.state)}
        case SetValue():
            data = {"kind": "set", "state": int(edit.state), "action": int(edit.action)}
            data["value"] = float(edit.value)
        case Freeze():
            data = {"kind": "freeze", "frozen": bool(edit.is_frozen)}
        case ClearMemory():
            data = {"kind": "forget"}
        case EditWorld():
            data = {"kind": "world", "world": serialize_world(edit.world)}
    return data | {"lane": edit.lane}


def deserialize_edit(data: Any) -> Edit:
    kind = read_field(data, "kind", str)
    lane = None if data.get("lane") is None else read_int(data, "lane", 0, MAX_LANES - 1)
    match kind:
        case "change":
            setting = find_setting(read_field(data, "flag", str))
            return Change(setting.key, setting.parse(data.get("value")), lane)
        case "drive":
            outcome = _deserialize_outcome(data["outcome"]) if "outcome" in data else None
            return Drive(read_int(data, "action", 0, _MAX_INDEX), lane, outcome)
        case "start":
            return ChooseStart(read_int(data, "state", 0, _MAX_INDEX), lane)
        case "set":
            state = read_int(data, "state", 0, _MAX_INDEX)
            action = read_int(data, "action", 0, _MAX_INDEX)
            return SetValue(state, action, read_float(data, "value", -MAX_VALUE, MAX_VALUE), lane)
        case "freeze":
            return Freeze(read_field(data, "frozen", bool), lane)
        case "forget":
            return ClearMemory(lane)
        case "world":
            if not isinstance(world := deserialize_world(data.get("world")), World):
                raise InputError("the 'world' of an edit must be a grid.")
            return EditWorld(world, lane)
    raise InputError(f"'edits' has an entry of the unknown kind {format_repr(kind)}.")


def _deserialize_outcome(data: object) -> Outcome:
    reward = read_float(data, "reward", -sys.float_info.max, sys.float_info.max)
    return Outcome(read_int(data, "state", 0, _MAX_INDEX), reward)
