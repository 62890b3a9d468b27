"""User rules in the app: reloading, stepping through source lines, and errors."""

import asyncio
import sys
import time

import numpy as np
import pytest
from support.app_driver import launch_app, make_run, run_async_test
from support.pseudoterminal import Terminal, build_command

from tdtui.algorithms import ALGORITHMS, VERSIONS
from tdtui.learning.user_rules import templates
from tdtui.timeline.jobs import finish
from tdtui.timeline.saved import open_saved, save_run

SARSA, Q_LEARNING = templates.read_template("sarsa"), templates.read_template("q-learning")

pytestmark = pytest.mark.usefixtures("disable_background_compilation")


async def wait_until(driver, predicate, timeout_seconds=60):
    """Poll `predicate` until it is true. Fail with the screen text after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline, driver.text
        await asyncio.sleep(0.03)
        await driver.wait_until_idle()


def get_screen_text(driver):
    """Return the screen text with wrapped lines joined."""
    return " ".join(driver.text.replace("▌", " ").split())


def train_values(algo, episodes):
    run = make_run(algo=algo)
    finish(run.seek_episode(episodes))
    return run.lanes[0].values


@run_async_test
async def test_saving_replays_the_run_and_an_error_keeps_the_last_valid_rule(
    load_source, write_source
):
    async with launch_app(algo=load_source(SARSA).name) as driver:
        session = driver.session
        await driver.jump("e 31")
        write_source(Q_LEARNING)
        await wait_until(driver, lambda: "Replayed to episode 31" in get_screen_text(driver))
        assert np.array_equal(session.lane.values, train_values("q-learning", 30))
        assert "before" in driver.text

        valid_run = session.run
        for text, expected in [
            (Q_LEARNING + "    oops(\n", "mine.py, line 5: SyntaxError"),
            (Q_LEARNING.replace("[S2]", "[S2 + 1]"), "S2 = 47 (3,11)"),
        ]:
            write_source(text)
            await wait_until(driver, lambda expected=expected: expected in get_screen_text(driver))
            assert session.run is valid_run and "The last good rule is kept" in get_screen_text(
                driver
            )
        assert valid_run.lanes[0].algorithm.name in ALGORITHMS

        await driver.press("u S")
        await driver.jump("e 31")
        assert np.array_equal(session.lane.values, train_values("sarsa", 30))


@run_async_test
async def test_saving_a_helper_replays_the_run(load_source, write_source):
    write_source("def get_target(Q, S2, A2): return Q[S2, A2]", "helpers.py")
    source = """
        from helpers import get_target
        def update(Q: Unresolved, S, A, R, S2, A2, alpha, gamma):
            Q[S, A] += alpha * (R + gamma * get_target(Q, S2, A2) - Q[S, A])
    """
    async with launch_app(algo=load_source(source).name) as driver:
        await driver.jump("e 6")
        assert np.array_equal(driver.session.lane.values, train_values("sarsa", 5))
        write_source("from targets import get_target", "helpers.py")
        await wait_until(driver, lambda: "No module named 'targets'" in get_screen_text(driver))
        write_source("def get_target(Q, S2, A2): return 1000", "targets.py")
        await wait_until(driver, lambda: "Replayed to episode 6" in get_screen_text(driver))
        assert driver.session.lane.values.max() > 400


@run_async_test
async def test_run_stopped_by_a_rule_error_resumes_after_a_fix(load_source, write_source):
    async with launch_app(algo=load_source(SARSA.replace("gamma *", "gama *")).name) as driver:
        await driver.press("s")
        assert "✖ mine.py, line 3, at step 1" in driver.text and "gama" in driver.text
        write_source(SARSA)
        await wait_until(driver, lambda: "Replayed to step 1" in get_screen_text(driver))
        await driver.press("s")
        assert driver.read_counter("step") == 2 and "✖ mine.py" not in driver.text


@run_async_test
async def test_phase_key_steps_through_source_lines_and_updates_the_board(load_source):
    rule = load_source("""
        def update(Q, S, A, R, k=0.25):
            share = k * R
            print("share", share)
            Q[S, A] += share
            Q[0, 0] = 7
    """)
    async with launch_app(algo=rule.name) as driver:
        session = driver.session
        await driver.press("m m m")
        step = session.lane.record.step
        assert "▸2 " in driver.text and "Line 2 sets share to −25" in driver.text
        await driver.press("m")
        assert "prints: share -25.0" in driver.text
        assert not session.playback.displayed_lanes[0].values.any()
        await driver.press("m")
        assert "0 → −25" in driver.text and session.playback.displayed_lanes[0].values[0, 0] == 0
        assert session.playback.displayed_lanes[0].values[step.S, step.A] == -25
        await driver.press("m")
        assert "▸5 " in driver.text and session.playback.displayed_lanes[0].values[0, 0] == 7


@run_async_test
async def test_nondeterministic_rule_reports_why_it_cannot_rewind(load_source):
    async with launch_app(algo=load_source(SARSA + "    np.random.rand()\n").name) as driver:
        await driver.press("s s S")
        assert driver.read_counter(
            "step"
        ) == 2 and "draws random numbers of its own" in get_screen_text(driver)


@run_async_test
async def test_load_dialog_supplies_a_saved_runs_rule_and_watches_the_file(
    load_source, write_source
):
    rule = load_source(SARSA)
    saved = make_run(algo=rule.name)
    saved.forward(100)
    save_run(saved, "a.tdrun")
    del ALGORITHMS[rule.name], VERSIONS[rule.name]
    async with launch_app(open_saved("a.tdrun")) as driver:
        assert "needs the rule mine.py" in get_screen_text(driver)
        await driver.press("O")
        await driver.submit_text("mine.py")
        await wait_until(driver, lambda: driver.session.run.earliest_tick == 0)
        write_source(Q_LEARNING)
        await wait_until(driver, lambda: "with the new mine.py" in get_screen_text(driver))


@run_async_test
async def test_lab_reruns_after_an_edit_and_keeps_its_variants_after_an_error(
    load_source, write_source
):
    async with launch_app(
        algo=["q-learning", load_source(SARSA).name], max_steps=30, size=(120, 40)
    ) as driver:
        await driver.press("l")
        lab = driver.app.screen
        lab.run_and_redraw(lambda: lab.plan._experiment_values.update(seeds=3, episodes=20))

        def get_entry_values(attribute):
            return [getattr(entry, attribute) for entry in lab.runner.list_entries()]

        await wait_until(driver, lambda: lab.runner.is_done)
        old = get_entry_values("result")[1]
        write_source(Q_LEARNING)
        await wait_until(
            driver, lambda: lab.runner.is_done and get_entry_values("previous")[1] is old
        )
        built_in, user_defined = (
            entry.curve("return").mean for entry in get_entry_values("result")
        )
        assert np.array_equal(built_in, user_defined) and "before" in driver.text

        valid_variants = lab.plan.variants
        write_source(Q_LEARNING + "    1 / 0\n")
        await wait_until(driver, lambda: "ZeroDivisionError" in driver.text)
        assert lab.plan.variants == valid_variants and not lab.runner.failure


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_ctrl_c_interrupts_a_hung_rule_without_exiting(write_source, tmp_path):
    file = write_source(SARSA + "    open('entered', 'w').close()\n    while True: pass\n")
    with Terminal(build_command("--paused", "--algo", file), cwd=tmp_path) as terminal:
        terminal.wait_for("paused")
        terminal.press("s")
        deadline = time.monotonic() + 60
        while not (tmp_path / "entered").exists():
            assert time.monotonic() < deadline, "the rule was never called"
            terminal.iterate_frames(0.05)
        terminal.iterate_frames(1)
        terminal.send("\x03")
        terminal.wait_for("did not return", timeout=1.5)
        terminal.press("r")
        terminal.wait_for("step 0")


@run_async_test
async def test_saving_replays_the_lesson_run_and_then_the_main_run(load_source, write_source):
    def uses_algorithm(session, algo):
        return not session.tasks.foreground_task and session.lane.algorithm.name == algo.name

    async with launch_app(algo=load_source(SARSA).name) as driver:
        main_session = driver.session
        await driver.press("L enter")
        driver.session = driver.app.main_screen.session
        await driver.press("O")
        await driver.submit_text("mine.py")
        await driver.press("s")
        write_source(Q_LEARNING)
        await wait_until(driver, lambda: "Replayed to step 1" in get_screen_text(driver))
        edited = driver.session.lane.algorithm
        assert not uses_algorithm(main_session, edited)
        driver.session = main_session
        await driver.press("escape")
        await wait_until(driver, lambda: uses_algorithm(main_session, edited))


@run_async_test
async def test_value_whose_square_overflows_renders_without_warnings(load_source, recwarn):
    rule = load_source("""
        def update(Q, S, A, R):
            Q[S, A] += R
            if Q[S, A] < -150:
                Q[S, A] = 1e200
    """)
    async with launch_app(algo=[rule.name, "sarsa"], size=(120, 40)) as driver:
        await driver.press("n n n n n n")
        for key in ("E", "g", "g", "g", "escape", "tab", "enter"):
            await driver.press(key)
            await driver.wait_for_solver()
        assert driver.session.run.lanes[0].values.max() == 1e200
        assert driver.session.update_search.history
    assert not [warning for warning in recwarn if "overflow" in str(warning.message)]
