import copy
from dataclasses import replace

import pytest

from tdtui.errors import InputError
from tdtui.worlds.formats import serialization
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.grid import RandomReward, Rewards, Symbol, Wind, World

RELEASED_DATA = {
    "name": "river.toml",
    "rows": ["STG"],
    "title": "River",
    "about": "Wet",
    "moves": 8,
    "stay": True,
    "winds": [{"direction": "up", "per": "column", "strengths": [0, 1, 0]}],
    "gusts": 0.5,
    "slip": 0.25,
    "rewards": {
        "step": {"values": (0.0, 4.0), "chances": (0.75, 0.25)},
        "goal": 1.0,
        "forbidden": -2.0,
        "cliff": -3.0,
        "hole": -4.0,
        "edge": -5.0,
        "wall": -6.0,
    },
    "symbols": [{"letter": "T", "reward": 7.0, "ends": True, "name": "treasure"}],
    "goal_ends": False,
    "defaults": {"alpha": 0.25},
    "transitions": None,
}
WORLD = World(
    "river.toml",
    ("STG",),
    title="River",
    description="Wet",
    move_count=8,
    can_stay=True,
    winds=(Wind("up", "column", (0, 1, 0)),),
    gusts=0.5,
    slip=0.25,
    rewards=Rewards(RandomReward((0, 4), (0.75, 0.25)), 1, -2, -3, -4, -5, -6),
    symbols=(Symbol("T", 7, is_terminal=True, name="treasure"),),
    is_goal_terminal=False,
    defaults={"alpha": 0.25},
)


def test_world_round_trips_through_released_keys():
    assert deserialize_world(RELEASED_DATA) == WORLD
    assert serialize_world(WORLD) == RELEASED_DATA


@pytest.mark.parametrize(
    ("record_type", "key", "get_record", "expected"),
    [
        (World, "stay", lambda data: data, replace(WORLD, can_stay=False)),
        (
            Rewards,
            "hole",
            lambda data: data["rewards"],
            replace(WORLD, rewards=replace(WORLD.rewards, hole=-100)),
        ),
        (
            Symbol,
            "ends",
            lambda data: data["symbols"][0],
            replace(WORLD, symbols=(Symbol("T", 7, name="treasure"),)),
        ),
    ],
)
def test_file_without_optional_key_gets_default(
    monkeypatch, record_type, key, get_record, expected
):
    """Simulate a field added after the release by moving `key` to the optional keys."""
    older_data = copy.deepcopy(RELEASED_DATA)
    del get_record(older_data)[key]
    with pytest.raises(InputError, match="must have exactly the keys"):
        deserialize_world(older_data)

    required_keys = dict(serialization._REQUIRED_KEYS[record_type])
    monkeypatch.setitem(serialization._OPTIONAL_KEYS, record_type, {key: required_keys.pop(key)})
    monkeypatch.setitem(serialization._REQUIRED_KEYS, record_type, required_keys)
    assert deserialize_world(older_data) == expected
    assert deserialize_world(serialize_world(WORLD)) == WORLD
