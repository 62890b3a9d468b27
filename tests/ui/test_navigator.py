"""Seeking, breakpoints, and rebuilding the history of a saved run."""

import time
from pathlib import Path

import numpy as np
import pytest
from support.app_driver import TIMEOUT_SECONDS, launch_app, make_run, run_async_test

import tdtui
from tdtui.checker.replay.learner import open_trace
from tdtui.learning.jit import engine
from tdtui.timeline.breakpoints import parse_breakpoint
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_saved, save_run
from tdtui.ui.session import Session

RELEASED_RUNS = Path(__file__).parents[1] / "timeline" / "released"


def get_strips_above_timeline(driver):
    return driver.strips[:-3]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("algo", ["sarsa", ["sarsa-lambda", "dyna-q"]], ids=str)
@run_async_test
async def test_seeking_restores_the_screen_of_that_step(algo):
    async with launch_app(algo=algo, size=(120, 40)) as driver:
        await driver.jump("1500")
        await driver.wait_for_solver()
        earlier_strips = get_strips_above_timeline(driver)
        await driver.press("s S")
        await driver.wait_for_solver()
        assert get_strips_above_timeline(driver) == earlier_strips
        await driver.press("n down right up n n")
        await driver.wait_for_solver()
        end_step, later_strips = driver.read_counter("step"), get_strips_above_timeline(driver)
        await driver.jump("1500")
        await driver.wait_for_solver()
        assert get_strips_above_timeline(driver) == earlier_strips
        await driver.press("end")
        await driver.wait_for_solver()
        assert (driver.read_counter("step"), get_strips_above_timeline(driver)) == (
            end_step,
            later_strips,
        )


@run_async_test
async def test_clicking_the_curve_or_the_timeline_seeks():
    async with launch_app() as driver:
        await driver.jump("e 201")
        end = driver.read_counter("step")
        await driver.click(40, driver.find("j jump")[1])
        assert driver.read_counter("step") == pytest.approx(end / 2, rel=0.1)
        await driver.press("end g")
        x, y = driver.find(" 100 ")
        await driver.click(x + 2, y - 3)
        assert driver.read_counter("episode") == pytest.approx(100, abs=4)


@run_async_test
async def test_breakpoints_fire_in_both_directions_and_can_be_removed():
    async with launch_app() as driver:
        await driver.press("b enter c")
        first = driver.read_counter("step")
        assert "Stopped at a fall" in driver.text
        assert driver.session.lane.fall_count == 1
        await driver.press("c")
        assert driver.session.lane.fall_count == 2
        await driver.press("C")
        assert driver.read_counter("step") == first
        await driver.press("C")
        assert "No breakpoint fired before" in driver.text
        await driver.press("b up enter tab up up up right B c")
        assert "entering (0,1)" in driver.text
        assert driver.session.lane.state == 1


@run_async_test
async def test_update_search_lists_outcomes_and_seeks_to_an_update():
    async with launch_app(size=(100, 30)) as driver:
        await driver.jump("e 10")
        await driver.press("tab enter")
        assert "(3,0) −100" in driver.text
        assert "0.925" in driver.text
        update = driver.session.update_search.history.updates[1]
        await driver.press("down enter")
        assert driver.read_counter("step") == update.tick
        assert driver.session.lane.values[36, update.action] == update.new
        await driver.press("S")
        assert driver.session.lane.values[36, update.action] == update.old


@run_async_test
async def test_verdict_key_seeks_to_the_first_incorrect_update_of_a_trace(tmp_path):
    import gymnasium

    Q, rng = np.zeros((48, 4)), np.random.default_rng(0)
    env = tdtui.record(gymnasium.make("CliffWalking-v1"), Q, tmp_path / "a.trace")
    S, A = env.reset(seed=0)[0], 0
    for _ in range(300):
        S2, R, done, _, _ = env.step(A)
        A2 = int(rng.integers(4))
        Q[S, A] += 0.5 * (R + Q[S2].max() * (not done) - Q[S, A])
        S, A = (env.reset()[0], 0) if done else (S2, A2)
    env.close()
    replay = open_trace(tmp_path / "a.trace", setting_values={"algo": ["sarsa"], "alpha": ["0.5"]})
    async with launch_app(Run([replay])) as driver:
        await driver.press("exclamation_mark")
        assert "max-in-target" in driver.text
        await driver.press("escape")
        assert driver.read_counter("step") == replay.verdict.step
        assert "but it wrote" in driver.text
        await driver.press("S")
        assert "but it wrote" not in driver.text
        await driver.press("a")
        assert "cannot be changed" in driver.text
        await driver.press("end")
        assert (driver.read_counter("step"), driver.session.lane.values.tolist()) == (
            300,
            Q.tolist(),
        )


@run_async_test
async def test_open_at_breakpoint_stops_one_step_before_the_first_hit():
    def prepare(session):
        session.run.add_breakpoint(parse_breakpoint("fall", session.run.world))
        session.navigator.open_at_breakpoint()

    async with launch_app(seed=2, prepare=prepare) as driver:
        await driver.wait_until_idle()
        assert "just before a fall" in driver.text
        assert driver.session.lane.fall_count == 0
        await driver.press("s")
        assert driver.session.lane.fall_count == 1


def test_saved_run_shows_its_values_before_its_history_is_rebuilt(monkeypatch):
    monkeypatch.setattr(engine, "_compiled", {})  # compiled, it would be rebuilt at once
    run = make_run(algo="dyna-q", planning=200)
    run.forward(1500)
    save_run(run, "long.tdrun")
    session = Session(open_saved("long.tdrun"))
    assert session.lane.values.tolist() == run.lanes[0].values.tolist()
    assert session.rebuilder.progress is not None
    session.navigator.seek_step(5)
    assert session.playback.tick == 1500
    assert "still being rebuilt" in session.status.message.text
    session.playback.take_step()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while session.is_active:
        assert time.monotonic() < deadline
        session.playback.advance_frame()
    assert (session.playback.tick, session.run.earliest_tick) == (1501, 0)
    assert not session.rebuilder.has_mismatch


@run_async_test
async def test_replay_mismatch_offers_a_replay_with_the_current_rule():
    async with launch_app(open_saved(RELEASED_RUNS / "monte-carlo.tdrun")) as driver:
        await driver.wait_until_idle()
        session = driver.session
        tick, values = session.playback.tick, session.lane.values.tolist()
        assert "! replays" in session.status.message.text
        await driver.press("!")
        assert (session.playback.tick, session.run.earliest_tick) == (tick, 0)
        assert session.lane.values.tolist() != values
        await driver.press("u")
        assert session.lane.values.tolist() == values
