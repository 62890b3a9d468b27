"""The app on a trace that has no map, whole or while it grows."""

from contextlib import asynccontextmanager, closing

import gymnasium
import pytest
from support.app_driver import launch_app, run_async_test
from support.recorded_agents import KeyAndDoor, record_q_learning

from tdtui.checker.parsing.trace import read_trace
from tdtui.checker.replay.follower import TraceFollower
from tdtui.checker.replay.learner import open_trace
from tdtui.checker.replay.recording import TraceOptions
from tdtui.timeline.run import Run
from tdtui.ui.live_trace import LiveTrace


@asynccontextmanager
async def launch_following(path):
    with closing(TraceFollower(path, TraceOptions(None, None, {}))) as follower:
        live_trace = LiveTrace(follower, follower.poll())
        async with launch_app(live_trace.run) as driver:
            live_trace.start_session(driver.session)
            live_trace.start_polling(driver.app.main_screen)
            driver.session.playback.play()
            yield driver


async def wait_for_step(driver, step):
    def has_reached_step():
        driver.advance_frames(0.2)
        return driver.read_counter("step") == step

    await driver.wait_until(has_reached_step)


@run_async_test
async def test_followed_trace_can_be_paused_rewound_and_restarted(tmp_path):
    path, whole = tmp_path / "mine.trace", tmp_path / "whole.trace"
    record_q_learning(KeyAndDoor(), whole, 4, 20)
    lines, step_count = whole.read_text().splitlines(keepends=True), len(read_trace(whole).S)
    path.write_text("".join(lines[:12]))  # the header, a reset and 10 steps
    async with launch_following(path) as driver:
        await wait_for_step(driver, 9)
        assert "live" in driver.strips[0].text

        await driver.press("space S S")
        with path.open("a") as file:
            file.writelines(lines[12:])
        await driver.wait_until(lambda: "The script has finished. ok" in driver.text)
        assert driver.read_counter("step") == 7
        assert driver.session.playback.last_tick == step_count
        await driver.press("space")
        await wait_for_step(driver, step_count)

        await driver.press("space")
        record_q_learning(KeyAndDoor(), path, 4, 1, epsilon=1)
        await driver.wait_until(lambda: "space follows the new one" in driver.text)
        assert driver.read_counter("step") == step_count
        await driver.press("space")
        await wait_for_step(driver, len(read_trace(path).S))


@pytest.mark.parametrize(
    ("make_env", "action_count", "expected"),
    [
        (KeyAndDoor, 4, "Estimated from the trace's transitions"),
        (lambda: gymnasium.make("Blackjack-v1"), 2, "No estimated values: too few states"),
    ],
)
@run_async_test
async def test_estimated_values_are_labelled_or_withheld(
    make_env, action_count, expected, tmp_path
):
    record_q_learning(make_env(), tmp_path / "mine.trace", action_count, 60)
    async with launch_app(Run([open_trace(tmp_path / "mine.trace")])) as driver:
        await driver.press("s s E")
        await driver.wait_for_solver()
        assert expected in driver.text
