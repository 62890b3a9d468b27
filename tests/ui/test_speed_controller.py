"""The auto speed schedule, and the messages that accompany it."""

import itertools
import re

import pytest
from support.app_driver import launch_app, make_run, run_async_test

from tdtui.learning.learner import Learner
from tdtui.solver.path import find_greedy_path
from tdtui.ui.main.result_messages import explain_missing_path
from tdtui.ui.session import Session
from tdtui.worlds.grid import Symbol, World
from tdtui.worlds.load import BUILTIN_WORLDS


async def play_until_paused(driver):
    """Play until auto speed pauses, and return every status line that was shown."""
    await driver.press("space")
    lines = []
    for _ in range(200):
        driver.advance_frames(0.25, fps=4)
        lines += [
            line[1].text.strip() for line in driver.app.main_screen.panes.lines_by_pane["narrator"]
        ]
        if not driver.session.playback.is_playing:
            await driver.wait_for_solver()
            return lines
    pytest.fail("auto speed did not pause within 200 frames")


@pytest.mark.usefixtures("auto_compilation")
@pytest.mark.parametrize("world", BUILTIN_WORLDS)
def test_auto_speed_ramps_up_and_pauses_within_40_seconds_with_same_values(world):
    session = Session(make_run(world), clock=itertools.count(0, 0.1).__next__)
    session.playback.play()
    ticks = []
    while session.playback.is_playing and len(ticks) < 400:
        session.playback.advance_frame()
        ticks.append(session.run.tick)
    assert ticks[35] == 0 < ticks[70] < 10
    assert not session.playback.is_playing
    assert len(ticks) > 100
    reference = Learner(session.run.world, session.lane.settings)
    reference.advance(session.run.tick)
    assert reference.values.tobytes() == session.lane.values.tobytes()


@run_async_test
async def test_auto_speed_reports_the_task_first_fall_first_goal_and_result():
    async with launch_app() as driver:
        all_messages = " ".join(await play_until_paused(driver))
        pattern = (
            "face is the agent.*first fall.*best action.*tried actions.*found the goal"
            ".*Learning is paused"
        )
        assert re.search(pattern, all_messages)
        paused_step = driver.read_counter("step")
        assert "avoids the cliff, where exploration risks a fall" in driver.status_text
        assert "x races" in driver.status_text
        assert not driver.app.main_screen.renderer.lanes.is_animating
        await driver.press("s")
        assert driver.read_counter("step") == paused_step + 1
        assert driver.status_text.startswith("The agent ")


def test_auto_speed_rises_gradually_from_the_current_rate_after_a_setting_changes():
    session = Session(make_run(), clock=itertools.count(0, 0.1).__next__)
    controller = session.speed_controller
    session.playback.play()
    while session.playback.is_playing:
        session.playback.advance_frame()
    rate = controller.rate
    session.change_setting("epsilon", 0.2)
    assert controller.rate == pytest.approx(rate)
    controller.compute_due_steps(1.0)
    assert rate < controller.rate < 2 * rate

    controller.speed = 30
    controller.enable_auto_speed(session.run)
    assert controller.rate == pytest.approx(30)


def test_path_animation_waits_for_a_path_that_reaches_the_goal():
    run = make_run()
    session = Session(run)
    run.forward(10**6, 500)

    def run_until(end):
        while find_greedy_path(run.world.table, run.lanes[0].values).outcome != end:
            run.forward(1)
        session.speed_controller.observe(run)

    run_until("loops")
    assert session.speed_controller.get_path_animation(run) is None
    run_until("goal")
    assert session.speed_controller.get_path_animation(run).is_running
    assert session.speed_controller.compute_due_steps(0.1) == 0


@pytest.mark.parametrize(
    ("settings", "expected_pattern"),
    [
        ({"algo": ["sarsa", "q-learning"]}, "SARSA"),
        ({"world": "random-walk"}, "E compares its estimates with the true values"),
        ({"world": "frozen-lake"}, "allow for slips"),
        ({"world": "windy"}, "passes the goal and turns back"),
        ({"algo": "q-learning"}, "walks by the cliff"),
        ({"gamma": 0}, "with γ at 0, later rewards hardly count"),
    ],
    ids=str,
)
@run_async_test
async def test_final_message_describes_the_result(settings, expected_pattern):
    async with launch_app(**settings) as driver:
        await play_until_paused(driver)
        assert re.search(expected_pattern, driver.status_text)


def test_final_message_names_a_suboptimal_terminal_state():
    symbols = Symbol("A", 1.0, True), Symbol("B", 2.0, True)
    run = make_run(World("exits", ("AS.....B",), symbols=symbols), algo="q-learning")
    run.forward(200)
    lane = run.lanes[0]
    sentence = explain_missing_path(
        lane, find_greedy_path(lane.world.table, lane.action_preferences)
    )[0]
    assert sentence.startswith("Its greedy path ends in a terminal cell with reward +1")
