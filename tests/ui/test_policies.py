"""Prediction in the app: fixed and painted policies, shared steps, and state-value algorithms."""

from pathlib import Path

import pytest
from support.app_driver import launch_app, make_run, run_async_test

from tdtui.algorithms import ALGORITHMS
from tdtui.worlds.grid import World

SMALL_WORLD = World("room", ("..G", "S#."), "Room")
UP, RIGHT = 0, 1


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@run_async_test
async def test_painted_policy_is_followed_saved_and_reloaded():
    async with launch_app(
        make_run(SMALL_WORLD, algo="td", policy="random", epsilon=0, alpha=1, gamma=1)
    ) as driver:
        await driver.press("e p d u")
        assert driver.session.lane.settings.policy == "random"
        await driver.press("left w d a u right d")
        assert "POLICY" in driver.text
        assert driver.session.describe_unsaved_work() == "the policy you painted"
        await driver.press("ctrl+s enter escape escape n n n")
        assert driver.session.describe_unsaved_work() is None
        assert driver.session.run.tick == 9
        rewards = SMALL_WORLD.rewards
        assert driver.session.lane.values[3, 0] == 2 * rewards.step + rewards.goal
    assert Path("room-policy.txt").read_text().split()[:4] == ["→", "→", "G", "↑"]

    async with launch_app(make_run(SMALL_WORLD, epsilon=0)) as driver:
        await driver.press("p down down down enter enter n")
        assert [step.A for step in driver.session.lane.recent_steps] == [UP, RIGHT, RIGHT]
        await driver.press("w")
        await driver.submit_text("windy")  # the policy file matches only SMALL_WORLD
        assert driver.session.lane.settings.policy == "own"


@run_async_test
async def test_q_learner_with_a_policy_file_names_the_options_that_show_its_arrows():
    async with launch_app(make_run(SMALL_WORLD, policy="given.txt\n→ → .\n↑ . ↑")) as driver:
        assert "--algo td --epsilon 0" in driver.text


@run_async_test
async def test_invalid_or_non_terminating_policy_error_names_the_cell():
    Path("gap.txt").write_text(">.G\n^#^\n")
    async with launch_app(make_run(SMALL_WORLD, epsilon=0, gamma=1)) as driver:
        await driver.press("p down down down enter enter")
        assert "(0,1)" in driver.text
        await driver.press("escape e p a escape")
        assert "never ends once it reaches (1,0)" in driver.text


@run_async_test
async def test_shared_steps_toggle_persists_across_restarts():
    def get_distinct_trajectories():
        return {
            tuple((step.S, step.A) for step in lane.recent_steps)
            for lane in driver.session.run.lanes
        }

    async with launch_app(algo=["sarsa", "q-learning", "td"]) as driver:
        for keys, expected_count in [("", 3), ("y", 1), ("R", 1), ("1 X", 1), ("x", 1), ("y", 3)]:
            await driver.press(keys)
            await driver.jump("300")
            assert len(get_distinct_trajectories()) == expected_count, keys
    async with launch_app(seed=[1, 2]) as driver:
        await driver.press("y")
        assert "only in their seed" in driver.text


@pytest.mark.parametrize("world", ["cliff", "random-walk"])
@pytest.mark.parametrize(
    "algo", [name for name, algorithm in ALGORITHMS.items() if algorithm.value_kind == "V"]
)
@run_async_test
async def test_manual_control_supports_state_value_algorithms(algo, world):
    async with launch_app(world=world, algo=algo) as driver:
        session = driver.session
        await driver.press("n tab =")
        await driver.submit_text("7.5")
        state = session.run.world.to_state(session.selection.cursor)
        assert session.lane.values[state].tolist() == [7.5]
        await driver.press("enter")
        assert session.update_search.history.updates[0].new == 7.5
        await driver.press("escape f")
        assert "never changes" in driver.text
        tick = session.playback.tick
        await driver.press("d left")
        assert session.run.world.actions[session.lane.recent_steps[-1].A] == "left"
        assert session.playback.tick == tick + 1
