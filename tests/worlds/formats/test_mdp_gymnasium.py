"""Gymnasium environments that are not grids, and when their modules are imported."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformReward
from support.app_driver import launch_app, make_run, run_async_test

import tdtui
from tdtui.checker.replay.learner import open_trace
from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.gym import GridEnv
from tdtui.lessons.parser import parse_lesson
from tdtui.timeline.saved import open_saved, save_run
from tdtui.worlds.load import load_world

MODULE_NAME = "my_corridor"
WORLD_NAME = f"gym:{MODULE_NAME}:Corridor-v0"
LESSON = f"""
format = "tdtui lesson"
version = 1
title = "Import"
about = "Names a module"

[[page]]
title = "Start"
start = {{ world = "{WORLD_NAME}" }}
text = "Nothing is imported."
"""
MODULE_SOURCE = """
import gymnasium

print("importing")

class Corridor(gymnasium.Env):
    action_space, observation_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(9)

    def __init__(self, length=2):
        self.P = [[[(1, state + 1, -1, state + 1 == length)]] for state in range(length)]

    def reset(self, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        [(_, self.state, reward, terminated)] = self.P[self.state][action]
        return self.state, reward, terminated, False, {}

gymnasium.register("Corridor-v0", Corridor, max_episode_steps=7)
"""


class CoinEnv(gymnasium.Env):
    """Has tuple states, actions numbered from 1, and a random start that it does not declare."""

    action_space, observation_space = spaces.Discrete(2, start=1), spaces.MultiDiscrete([2, 2])
    action_names = ("stop", "flip")

    def __init__(self):
        self.P = {
            (0, side): {1: [(1, (1, side), side, True)], 2: [(1, (0, 1 - side), -0.25, False)]}
            for side in (0, 1)
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0, int(self.np_random.integers(2))
        return np.array(self.state), {}

    def step(self, action):
        [(_, self.state, reward, terminated)] = self.P[self.state][action]
        return np.array(self.state), reward, terminated, False, {}


@pytest.fixture
def local_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(f"{MODULE_NAME}.py").write_text(MODULE_SOURCE)
    yield
    sys.modules.pop(MODULE_NAME, None)
    gymnasium.registry.pop("Corridor-v0", None)


@pytest.mark.parametrize("arguments", [{}, {"is_rainy": True}])
def test_taxi_values_match_value_iteration_on_its_table(arguments):
    env = gymnasium.make("Taxi-v4", **arguments).unwrapped
    rows = [(S, A, *outcome) for S in env.P for A in env.P[S] for outcome in env.P[S][A]]
    S, A, probability, S2, R, terminated = map(np.array, zip(*rows, strict=True))
    V = np.zeros(500)
    for _ in range(200):
        targets = R + 0.9 * V[S2] * ~terminated
        V = np.bincount(S * 6 + A, probability * targets).reshape(500, 6).max(axis=1)
    world = load_world("gym:Taxi-v4", gym_args=arguments)
    solution = tdtui.solve(world, gamma=0.9)
    np.testing.assert_allclose(solution.V, V, atol=1e-6)
    assert solution.start_value == pytest.approx(env.initial_state_distrib @ V)
    assert (world.defaults["max-steps"], world.parse_warnings) == (200, ())
    state = env.encode(3, 1, 4, 2)
    assert {part.name: part.labels[part.indices[state]] for part in world.components} == {
        "row": "3",
        "column": "1",
        "passenger": "in taxi",
        "destination": "yellow",
    }


def test_env_object_with_tuple_states_loads():
    env = CoinEnv()
    assert "estimates" in load_world(env).parse_warnings[0]
    env.initial_state_distrib = np.array([[0.2, 0.8], [0, 0]])
    world = load_world(TimeLimit(env, 9))
    assert (world.actions, world.states[1], len(world.components)) == (("stop", "flip"), "(0,1)", 2)
    assert (world.defaults, world.parse_warnings) == ({"max-steps": 9}, ())
    assert tdtui.solve(env).start_value == pytest.approx(0.2 * 0.75 + 0.8)


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1"])
def test_step_that_contradicts_the_table_gets_a_warning(name):
    world = load_world(TransformReward(gymnasium.make(name), lambda reward: reward - 0.5))
    assert world.parse_warnings[0].startswith("P does not describe step")


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(0.5, (0, 0), 0, False)], r"P\[\(0, 1\)\]\[2\].*sum to 0.5"),
        ([(1, (5, 5), 0, False)], r"\(5, 5\), which is not in P"),
        ([(1, (0, 0), 0)], r"must list \(probability.*P\[\(0, 1\)\]"),
    ],
)
def test_invalid_table_is_rejected(outcomes, message):
    env = CoinEnv()
    env.initial_state_distrib, env.P[0, 1][2] = {(0, 0): 1}, outcomes
    with pytest.raises(InputError, match=message):
        load_world(env)


def test_command_line_imports_module_from_current_directory(local_module, capsys):
    search_path = list(sys.path)
    assert main(["solve", WORLD_NAME, "--gym-arg", "length=3", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert (data["values"], data["max_steps"]) == ([-3, -2, -1, 0], 7)
    assert sys.path == search_path


@run_async_test
async def test_no_data_file_imports_a_module(local_module):
    world = replace(load_world("student"), name=WORLD_NAME)
    save_run(make_run(world), "saved.tdrun")
    async with launch_app(open_saved("saved.tdrun")) as driver:
        await driver.press("s w")
        await driver.pilot.press(*"gym:my_corridor:X", "enter")
        assert "command line" in driver.text
    Path("world.toml").write_text(f'name = "{WORLD_NAME}"\nmap = "SG"')
    assert load_world("world.toml").title == WORLD_NAME
    with pytest.raises(InputError, match="no file"):
        load_world(Path(WORLD_NAME))
    with pytest.raises(InputError, match="unknown world"):
        parse_lesson(LESSON, "lesson.toml")
    env = tdtui.record(GridEnv(world), np.zeros((5, 5)), path="mine.trace")
    env.reset(seed=0)
    for _ in range(3):
        env.step(0)
    env.close()
    assert WORLD_NAME in Path("mine.trace").read_text("utf-8")
    assert open_trace(Path("mine.trace")).world.state_count == 5
    assert MODULE_NAME not in sys.modules
