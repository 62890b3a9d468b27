"""`slip` and `step-reward`, which override a grid's own rules for one variant."""

import json

import numpy as np
import pytest
from support.app_driver import launch_app, run_async_test

import tdtui
from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.settings import SETTINGS, make_default_settings
from tdtui.timeline.edits import Change, EditWorld
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, save_run
from tdtui.ui.lab.plan import LabPlan
from tdtui.worlds import editing
from tdtui.worlds.load import load_world
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.variant_builder import build_variants

WORLD_TEMPLATE = """slip = {slip}
map = "S~aG"
[rewards]
step = {step}
goal = -1
[symbols]
"~" = {{ name = "grass" }}
a = {{ reward = -1 }}
"""
# The step rewards at which the optimal policy of Russell and Norvig's grid changes.
POLICY_THRESHOLDS = (-1.6497, -1.5643, -0.7311, -0.4526, -0.0850, -0.0448, -0.0274, -0.0221)


def write_world(path, slip, step):
    path.write_text(WORLD_TEMPLATE.format(slip=slip, step=step))
    return load_world(path)


def make_run(world_name="cliff", same_steps=False, **values):
    world = load_world(world_name)
    return Run.of(world, build_variants(world, values, same_steps))


def test_overrides_equal_editing_the_file(tmp_path):
    original = write_world(tmp_path / "original.toml", 0, -1)
    edited = write_world(tmp_path / "edited.toml", 0.25, -3)
    [actual] = tdtui.run(original, slip="1/4", step_reward=-3, episodes=5, measure="error")
    [expected] = tdtui.run(edited, episodes=5, measure="error")
    assert actual.world.reward_by_symbol["~"] == -3 and actual.world.reward_by_symbol["A"] == -1
    assert np.array_equal(actual.q, expected.q)
    assert np.array_equal(actual.mean_error, expected.mean_error)


def test_goal_keeps_its_own_reward(capsys):
    assert main(["solve", "cliff", "--step-reward", "-2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["start_value"] == pytest.approx(12 * -2 - 1)


def test_gymnasium_grid_is_rebuilt_from_its_rules():
    solution = tdtui.solve("gym:CliffWalking-v1", slip=2 / 3)
    assert solution.start_value == pytest.approx(-64.709, abs=1e-3)  # CliffWalkingSlippery-v1


def test_step_reward_presets_give_each_optimal_policy():
    presets = [preset for preset in SETTINGS["step-reward"].presets if -2 <= preset < 0]
    assert np.searchsorted(POLICY_THRESHOLDS, presets).tolist() == list(range(9))
    solutions = [tdtui.solve("four-by-three", step_reward=preset) for preset in presets]
    assert len({solution.chosen.tobytes() for solution in solutions}) == 9


def test_sweep_has_the_worlds_own_value_and_a_csv_column():
    results = tdtui.run("four-by-three", slip=[0, "own", 0.5], episodes=2, sweep="slip")
    assert [result.label for result in results] == [f"Q-learning, slip {x}" for x in (0, 0.2, 0.5)]
    assert [row["slip"] for row in results.rows()[::2]] == [0, 0.2, 0.5]


def test_lanes_have_their_own_worlds_through_rewinding_and_saving(tmp_path):
    run = make_run(slip=[0, 0.5])
    run.forward(40)
    run.apply(Change("step-reward", -3, lane=1))
    run.forward(40)
    expected = [lane.values.copy() for lane in run.lanes]
    save_run(run, tmp_path / "race.tdrun")

    opened = finish(open_run(tmp_path / "race.tdrun"))
    assert opened.world == load_world("cliff")
    assert [(lane.world.slip, lane.world.rewards.step) for lane in opened.lanes] == [
        (0, -1),
        (0.5, -3),
    ]
    finish(opened.seek(10))
    assert opened.lanes[1].world.rewards.step == -1
    finish(opened.seek(80))
    assert np.array_equal([lane.values for lane in opened.lanes], expected)


def test_same_steps_share_one_world():
    with pytest.raises(InputError, match="share a slip"):
        make_run(same_steps=True, slip=[0, 0.5])
    run = make_run(same_steps=True, algo=["sarsa", "q-learning"], slip=[0.5])
    run.apply(Change("step-reward", -3, lane=0))
    assert run.lanes[1].world is run.lanes[0].world


def test_editing_a_value_drops_only_its_override():
    run = make_run(slip=[0.5], step_reward=[-3])
    run.apply(EditWorld(editing.set_slip(run.world, 0.1)))
    [lane] = run.lanes
    assert (lane.world.slip, lane.world.rewards.step, run.world.rewards.step) == (0.1, -3, -1)
    assert lane.settings.world_overrides == {"step-reward": -3}


def test_unchanged_values_keep_the_world():
    world = load_world("cliff")
    settings = make_default_settings(world).replace_values({"slip": 0, "step-reward": -1})
    assert get_effective_world(world, settings) is world


def test_world_file_cannot_default_an_override(tmp_path):
    path = tmp_path / "world.toml"
    path.write_text('map = "S.G"\n[defaults]\nstep-reward = -2')
    with pytest.raises(InputError, match=r"step under \[rewards\]"):
        load_world(path)


def test_rule_parameters_with_these_names_stay_the_rules(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "def update(Q, slip=1.0, step_reward=2.0, epsilon_min=3.0):\n"
        "    Q[36] = slip + step_reward + epsilon_min\n"
    )
    [result] = tdtui.run(algo=str(path), slip=10, episodes=1, max_steps=20)
    assert result.q[3, 0, 0] == 15 and result.world.slip == 0


@run_async_test
async def test_true_values_follow_the_slider_in_the_same_frame():
    async with launch_app(make_run("four-by-three"), size=(120, 40)) as driver:
        await driver.press("$")
        await driver.wait_for_solver()
        driver.session.change_setting("step-reward", -2)
        driver.app.screen.redraw()
        assert "−10.8" in driver.text


def test_lab_varies_an_override_from_the_worlds_own_value():
    world = load_world("four-by-three")
    plan = LabPlan(world, build_variants(world, {"algo": ["sarsa", "q-learning"]}))
    plan.setting_key = "slip"
    plan.add_variant()
    assert [variant.slip for variant in plan.variants] == [0.2, 0.2, 0.3]
    with pytest.raises(InputError, match="cannot differ in slip"):
        plan.toggle_shared_steps()
