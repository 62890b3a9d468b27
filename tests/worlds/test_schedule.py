"""Worlds whose map changes after a number of steps."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from support.app_driver import make_run
from support.small_worlds import parse_toml_text

import tdtui
import tdtui.gym
from tdtui.algorithms import ALGORITHMS
from tdtui.checker.replay.learner import open_trace
from tdtui.errors import InputError
from tdtui.learning.learner import Learner
from tdtui.learning.seed_runs import run_seeds
from tdtui.settings import make_default_settings
from tdtui.timeline.jobs import finish
from tdtui.timeline.saved import open_saved, save_run
from tdtui.worlds import editing
from tdtui.worlds.formats.writer import save_world
from tdtui.worlds.load import load_world
from tdtui.worlds.variant_builder import build_variants

RIGHT = 1


def make_world(first_map, *changes):
    """Parse a world from `first_map` and (step, map) pairs. Each map is a row or a list of rows."""
    tables = [f"[[change]]\nstep = {step}\nmap = {rows!r}\n" for step, rows in changes]
    return parse_toml_text(f"map = {first_map!r}\n{''.join(tables)}")


def make_learner(world, **settings):
    return Learner(world, make_default_settings(world).replace_values(settings))


@cache
def make_shifting_world():
    """Return a world whose walls and start move so often that the agent is often displaced."""
    maps = ["S.#.", ".#..", "...G"], ["..S.", "#...", ".#.G"]
    return make_world(maps[0], *((7 * index, maps[index % 2]) for index in range(1, 30)))


def test_change_applies_after_exactly_its_step():
    learner, states = make_learner(make_world("S#.G", (3, "S..G"))), []
    for _ in range(5):
        learner.force_next_action(RIGHT)
        learner.advance(1)
        states.append(learner.state)
    assert states == [0, 0, 0, 1, 2]


@pytest.mark.parametrize("later_map", ["S.#.G", "S.C.G", "S.H.G"])
def test_displaced_agent_returns_to_start_in_the_same_episode(later_map):
    learner = make_learner(make_world("S...G", (2, later_map)))
    for _ in range(2):
        learner.force_next_action(RIGHT)
        learner.advance(1)
    assert (learner.state, learner.episode_count, learner.episode_return) == (0, 0, -2)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_batches_equal_single_steps(algo):
    world = make_shifting_world()
    batched, stepped = make_learner(world, algo=algo), make_learner(world, algo=algo)
    batched.advance(100)
    for _ in range(100):
        stepped.advance(1)
        assert stepped.world.table.is_actionable[stepped.state]
    assert batched.state == stepped.state and np.array_equal(batched.values, stepped.values)


def test_follower_takes_its_leaders_steps_across_changes():
    world = make_shifting_world()
    variants = build_variants(world, {"algo": ["q-learning", "n-step-sarsa"]}, same_steps=True)
    leader, follower = (Learner(world, settings) for settings in variants)
    leader.advance(150)
    follower.advance(150)
    assert np.array_equal(leader.visits, follower.visits) and follower.world is leader.world


def test_each_seed_restarts_the_schedule():
    world = make_shifting_world()
    runs = run_seeds(world, make_default_settings(world), [0, 1], 10)
    learner = make_learner(world, seed=1)
    learner.advance(target_episode_count=10)
    assert np.array_equal(runs.values[1], learner.values)


def test_overrides_apply_to_later_maps():
    learner = make_learner(make_world("S#.G", (3, "S..G")), slip=0.5)
    learner.advance(3)
    assert (learner.world.rows, learner.world.slip) == (("S..G",), 0.5)


def test_saved_run_resumes_and_rewinds_on_the_right_map(tmp_path):
    run = make_run(make_shifting_world(), algo=["sarsa", "dyna-q"])
    run.forward(40)
    save_run(run, tmp_path / "run.tdrun")
    opened = open_saved(tmp_path / "run.tdrun")
    for run_results in (run, opened):
        run_results.forward(60)
    assert opened.world.changes == run.world.changes
    for lane, opened_lane in zip(run.lanes, opened.lanes, strict=True):
        assert np.array_equal(lane.values, opened_lane.values)
    finish(run.seek(6))
    assert run.lanes[0].world.rows == run.world.rows


def test_environment_counts_steps_across_resets():
    env = gymnasium.make("tdtui/Grid-v0", world=make_world("S#.G", (2, "S..G"), (4, "S.#G")))
    env.reset(seed=0)
    assert env.step(RIGHT)[0] == 0
    env.reset()
    assert env.unwrapped.P[0][RIGHT][0][1] == 0
    assert [env.step(RIGHT)[0] for _ in range(3)] == [0, 1, 0]
    assert env.unwrapped.P[0][RIGHT][0][1] == 1


def test_trace_of_a_changing_world_does_not_contradict_it(tmp_path):
    env = gymnasium.make("tdtui/Grid-v0", world=make_world("S#.G", (100, "S..G")))
    Q = np.zeros((4, 4))
    env = tdtui.record(env, Q, tmp_path / "door.trace")
    S, terminated = env.reset(seed=0)[0], False
    while not terminated:
        S2, R, terminated, _, _ = env.step(RIGHT)
        Q[S, RIGHT] += 0.5 * (R - Q[S, RIGHT])
        S = S2
    env.close()
    learner = open_trace(tmp_path / "door.trace")
    learner.advance(103)
    assert (learner.contradiction, learner.world.rows) == ("", ("S..G",))


@pytest.mark.parametrize(
    ("name", "step", "path_steps"),
    [("blocking-maze", 1000, (10, 16)), ("shortcut-maze", 3000, (16, 10))],
)
def test_builtin_maze_changes_its_shortest_path(name, step, path_steps):
    solutions = [tdtui.solve(name, at_step=at_step) for at_step in (step - 1, step)]
    assert tuple(solution.path.steps for solution in solutions) == path_steps


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([(0, "S.G")], "line 3, column 8: step must be a whole number from 1"),
        ([(1.5, "S.G")], "line 3, column 8: step must be a whole number"),
        ([(5, "S.G"), (5, "S.G")], "line 6, column 8: step must be a whole number from 6"),
        ([(5, "S..G")], "line 4, column 7: after step 5, the map is 1x4. It must be 1x3"),
        ([(5, "S?G")], "line 4, column 9: "),
        ([(5, "..G")], "line 4, .*start"),
        ([(step, "S.G") for step in range(1, 102)], "line 302, .*at most 100 times"),
    ],
)
def test_invalid_schedule_is_reported_at_its_line(changes, message):
    with pytest.raises(InputError, match=message):
        make_world("S.G", *changes)


def test_moving_an_exit_is_refused():
    with pytest.raises(InputError, match="exits must stay in the same cells"):
        editing.set_exits(make_world("S.G", (5, "SG.")), True)


def test_edits_keep_the_schedule(tmp_path):
    world = editing.paint_cells(make_world("S.G", (5, "S#G")), [(0, 1)], "X", step_count=5)
    world = editing.resize_world(editing.set_change_steps(world, [8]), 1, 4)
    save_world(world, tmp_path / "door.toml")
    loaded = load_world(tmp_path / "door.toml")
    assert [loaded.get_stage(step).rows for step in (7, 8)] == [("S.G.",), ("SXG.",)]
    with pytest.raises(InputError, match="cannot hold this world's scheduled changes"):
        save_world(world, tmp_path / "door.txt")


def test_policy_file_must_cover_cells_that_open_later(tmp_path):
    (tmp_path / "policy.txt").write_text("v#G\n>>^\n")
    with pytest.raises(InputError, match=r"\(0,1\), which needs an arrow"):
        tdtui.solve(make_world(["S#G", "..."], (5, ["S.G", "..."])), policy=tmp_path / "policy.txt")
