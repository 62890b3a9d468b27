"""Stepping, phases of a step, and the messages that playback shows."""

import re

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.algorithms import ALGORITHMS
from tdtui.worlds.load import load_world


@pytest.mark.parametrize("algo", ALGORITHMS)
@run_async_test
async def test_phases_follow_the_algorithms_order_and_total_one_step(algo):
    expected = ["choose", "move", "target", "error", "update"]
    if algo in ("sarsa", "n-step-sarsa", "sarsa-lambda", "q-lambda"):
        expected.insert(2, "choose next")
    if algo in ("dyna-q", "dyna-q-plus", "prioritized-sweeping"):
        expected.append("plan")
    if algo == "monte-carlo":  # it updates only when an episode ends
        del expected[3:]
    async with launch_app(algo=algo) as driver:
        await driver.jump("20")
        before = driver.session.lane.values.copy()
        for index, phase in enumerate(expected, 1):
            await driver.press("m")
            assert f"{phase}, {index} of {len(expected)}" in driver.text
            assert driver.read_counter("step") == 20 + (index == len(expected))
            updated = phase in ("update", "plan")
            assert (before == driver.session.playback.displayed_lanes[0].values).all() != updated


@run_async_test
async def test_the_planning_phase_shows_the_bonus():
    async with launch_app(algo="dyna-q-plus") as driver:
        await driver.press("s m m m m m")
        assert "√" not in driver.text.partition("target =")[2]
        await driver.press("m")
        assert "target = R + κ·√τ + γ·max Q(S′,·)" in driver.text and "0.001·√2 " in driver.text


@run_async_test
async def test_phases_show_action_probabilities_and_the_n_step_flush():
    async with launch_app(algo="n-step-sarsa", epsilon=0.2, size=(120, 40)) as driver:
        await driver.press("m")
        assert driver.text.count("0.250") == 4
        await driver.jump("e 40")
        await driver.press("m")
        assert (driver.text.count("0.850"), driver.text.count("0.050")) == (1, 3)
        await driver.press("n S m m m")
        assert "Terms of the return" in driver.text
        await driver.press("m m")
        assert "4 updates" in driver.text


@pytest.mark.parametrize("algo", ALGORITHMS)
@run_async_test
async def test_no_phase_is_clipped_at_80x24(algo):
    async with launch_app(algo=algo) as driver:
        await driver.jump("e 9")
        await driver.press("S m")
        while not driver.session.playback.phased_step.is_complete:
            await driver.press("m")
            assert not re.search(r"\S…", driver.text.replace("+…", ""))
            assert re.search(r"reward −|\d rewards", driver.text)
            assert "▸" in driver.text


@run_async_test
async def test_long_n_step_return_shows_the_bootstrap_term():
    async with launch_app(algo="n-step-sarsa", n=20) as driver:
        await driver.jump("30")
        await driver.press("m m m m")
        assert "and 16 more" in driver.text  # of 20 rewards, with 4 listed
        assert re.search(r"Q\(S[₀-₉]+,A[₀-₉]+\) +−?\d", driver.text)


@run_async_test
async def test_status_message_expires_only_during_playback():
    async with launch_app(speed=2) as driver:
        await driver.press("n r")
        driver.advance_frames(12, fps=4)
        assert "u brings back" in driver.text
        await driver.press("n space r")
        driver.advance_frames(5, fps=4)
        assert "u brings back" in driver.text
        driver.advance_frames(6, fps=4)
        assert "u brings back" not in driver.text


@run_async_test
async def test_step_message_names_the_updated_value():
    async with launch_app(algo="q-learning") as driver:
        await driver.press("d right d")
        assert (
            driver.status_text
            == "The agent was driven right and fell, so → drops. The cell shows max Q."
        )
        assert "= −50.00" in driver.text
    async with launch_app(world="windy", algo="q-learning", size=(120, 40)) as driver:
        await driver.press("d right right right right d")
        assert "the wind pushed it" in driver.status_text
        assert "→ drops" in driver.status_text
        assert "Reach the goal" in driver.text


@run_async_test
async def test_status_reports_a_step_limit_that_makes_the_goal_unreachable():
    async with launch_app(world="maze", max_steps=10) as driver:
        await driver.jump("e 3")
        await driver.wait_until(lambda: "step limit of 10" in driver.text)
        assert "No policy can reach a goal" in driver.status_text


@run_async_test
async def test_move_animation_ends_and_is_skipped_when_seeking_back():
    async with launch_app(world=load_world("cliff"), size=(120, 40)) as driver:
        driver.app.animation_level = "full"
        lanes, frames = driver.app.main_screen.renderer.lanes, set()
        await driver.press("d up")
        while lanes.is_animating:
            frames.add(str(driver.app.main_screen.panes.lines_by_pane["lane0"]))
            driver.advance_frames(0.05)
            assert driver.session.clock.now < 1
        assert len(frames) >= 4
        await driver.press("S")
        assert not lanes.is_animating
