import json
import re
import sys
from collections import Counter
from dataclasses import replace

import gymnasium
import pytest

from tdtui.errors import InputError
from tdtui.gym import GridEnv
from tdtui.worlds.editing import drop_explicit_transitions, paint_cells
from tdtui.worlds.formats.gymnasium import convert_gym_table
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.grid import Rewards
from tdtui.worlds.load import load_world

# Gymnasium's indices for up, right, down and left
CLIFF_ACTION_ORDER, LAKE_ACTION_ORDER = (0, 1, 2, 3), (3, 2, 1, 0)


def merge_outcomes(outcomes):
    probabilities = Counter()
    for probability, state, reward, terminated in outcomes:
        probabilities[int(state), float(reward), bool(terminated)] += probability
    return {outcome: probability for outcome, probability in probabilities.items() if probability}


def assert_same_table(world, env, order):
    grid_env = GridEnv(world)
    assert grid_env.initial_state_distrib == pytest.approx(env.unwrapped.initial_state_distrib)
    for S in world.table.is_actionable.nonzero()[0]:
        for A, gym_action in enumerate(order):
            assert merge_outcomes(grid_env.P[S][A]) == pytest.approx(
                merge_outcomes(env.unwrapped.P[S][gym_action])
            )


def test_builtin_cliff_and_lake_match_gymnasium():
    cliff = load_world("cliff")
    assert_same_table(cliff, gymnasium.make("CliffWalking-v1"), CLIFF_ACTION_ORDER)
    assert_same_table(
        replace(cliff, slip=2 / 3), gymnasium.make("CliffWalkingSlippery-v1"), CLIFF_ACTION_ORDER
    )
    assert_same_table(load_world("frozen-lake"), gymnasium.make("FrozenLake-v1"), LAKE_ACTION_ORDER)


@pytest.mark.parametrize(
    ("name", "arguments", "limit"),
    [
        ("CliffWalking-v1", {}, None),
        ("CliffWalking-v1", {"is_slippery": True, "max_episode_steps": 30}, 30),
        ("CliffWalkingSlippery-v1", {}, None),
        ("FrozenLake-v1", {}, 100),
        ("FrozenLake8x8-v1", {}, 200),
        ("FrozenLake-v1", {"is_slippery": False, "max_episode_steps": -1}, None),
        ("FrozenLake-v1", {"success_rate": 0.8, "reward_schedule": (10, -5, -0.1)}, 100),
        ("FrozenLake-v1", {"success_rate": 1}, 100),
        ("FrozenLake-v1", {"desc": ["SFS", "HFG"], "success_rate": 0}, 100),
    ],
)
def test_environment_loads_with_table_and_step_limit(name, arguments, limit):
    world = load_world(f"gym:{name}", gym_args=arguments)
    env, order = (
        gymnasium.make(name, **arguments),
        LAKE_ACTION_ORDER if "Lake" in name else CLIFF_ACTION_ORDER,
    )
    assert_same_table(world, env, order)
    assert_same_table(drop_explicit_transitions(world), env, order)
    assert world.defaults.get("max-steps") == limit
    assert deserialize_world(json.loads(json.dumps(serialize_world(world)))) == world


@pytest.mark.parametrize("name", ["CliffWalkingSlippery-v1", "FrozenLake-v1"])
def test_explicit_table_has_same_events_as_derived_table(name):
    def collect_events(world):
        table = world.table
        events = table.outcomes.events, table.outcomes.landing_state
        nominal_events = [column[table.nominal_outcome].tolist() for column in events]
        return nominal_events, sorted(zip(table.pair_index, *events, strict=True))

    world = load_world(f"gym:{name}")
    assert collect_events(world) == collect_events(replace(world, transitions=None))


def test_explicit_table_overrides_rewards_and_blocks_edits():
    world = load_world("gym:FrozenLake-v1")
    misdescribed = replace(world, rewards=Rewards(goal=7))
    assert misdescribed.table.outcomes.reward.max() == 1
    with pytest.raises(InputError, match="cannot be edited"):
        paint_cells(misdescribed, [(0, 1)], "#")


def test_gym_args_parse_from_strings():
    def load_lake(*gym_args):
        return load_world("gym:FrozenLake-v1", gym_args=gym_args)

    assert load_lake("is_slippery=false").slip == 0
    assert load_lake("map_name=8x8").size == 64
    assert load_lake("success_rate=3/4").slip == 0.25
    assert load_lake("reward_schedule=(5,-1,0)").rewards.goal == 5
    assert load_lake("desc=[SF,HG]").rows == load_lake('desc=["SF", "HG"]').rows == ("S.", "HG")


@pytest.mark.parametrize(
    ("name", "gym_args", "message"),
    [
        ("Taxi-v4", ["fickle_passenger=True"], "P does not list"),
        ("Pendulum-v1", [], "must be Discrete"),
        ("Blackjack-v1", [], "no transition table P"),
        ("no_such_module:Mine-v0", [], "no module 'no_such_module'"),
        ("FrozenLak-v1", [], "FrozenLake-v1"),
        ("FrozenLake-v1", ["is_slippery"], "KEY=VALUE"),
        ("FrozenLake-v1", ["is_slippery=no"], "True or False"),
        ("FrozenLake-v1", ["slippery=False"], "Did you mean is_slippery?"),
        ("FrozenLake-v1", ["map_name=5x5"], "4x4"),
        ("FrozenLake-v1", ["success_rate=2"], "success_rate must be from 0 to 1"),
        ("FrozenLake-v1", ["desc=FF,FG"], "no start"),
        ("FrozenLake-v1", ["desc=S#,FG"], "S, F, H and G"),
        ("FrozenLake-v1", ["reward_schedule=1"], "--gym-arg"),
    ],
)
def test_invalid_environment_or_argument_is_rejected(name, gym_args, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_world(f"gym:{name}", gym_args=gym_args)


def test_saved_world_loads_without_gymnasium(monkeypatch):
    data = serialize_world(load_world("gym:FrozenLake-v1"))
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert deserialize_world(data).table.has_random_moves
    with pytest.raises(InputError, match="gym extra"):
        load_world("gym:FrozenLake-v1")


def test_convert_gym_table_accepts_json_table():
    P = gymnasium.make("FrozenLake-v1", desc=["SF", "HG"]).unwrapped.P
    stored = json.loads(json.dumps([[P[S][A] for A in range(4)] for S in range(4)]))
    world = convert_gym_table(["SF", "HG"], stored)
    assert (world.rows, world.slip) == (("S.", "HG"), 2 / 3)
    for desc, table in [(None, stored), (["SF", "HG"], stored[:1]), (7, stored), (["SG"], "?")]:
        with pytest.raises(InputError):
            convert_gym_table(desc, table)
