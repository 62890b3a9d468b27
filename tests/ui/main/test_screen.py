"""Stepping, playback, races and views on the main screen, driven by keys."""

import math
import re

import numpy as np
import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.solver.path import find_greedy_path
from tdtui.ui.actions.catalogue import ACTION_TABLE
from tdtui.ui.dialogs.command_palette import list_commands
from tdtui.worlds.load import load_world


def train_headless_learner(lane, steps):
    learner = Learner(lane.world, lane.settings)
    learner.advance(steps)
    return learner


@run_async_test
async def test_stepping_and_playback_match_a_headless_learner():
    async with launch_app(speed=200) as driver:
        await driver.press("s s s n space")
        driver.advance_frames(2)
        await driver.press("space")
        steps, lane = driver.read_counter("step"), driver.session.lane
        assert steps > 400
        assert lane.values.tobytes() == train_headless_learner(lane, steps).values.tobytes()
        assert driver.read_counter("episode") == lane.episode_count + 1 > 1


@run_async_test
async def test_step_panel_shows_the_numbers_of_the_first_update():
    async with launch_app(q0=2, gamma=0.5, alpha=0.25) as driver:
        await driver.press("d up")
        assert "waits for A′" in driver.text
        await driver.press("up")
        assert "= 2.00+0.25[−1+0.5·2.00−2.00]" in driver.text
        assert "= 1.50" in driver.text and "target 0.00" in driver.text


FORMULAS = {
    "sarsa": "R + γ·Q(S′,A′)",
    "q-learning": "max Q(S′,·)",
    "dyna-q": "10 by planning",
    "dyna-q-plus": "10 by planning",
    "prioritized-sweeping": "Update by planning",
    "expected-sarsa": "Σπ·Q(S′,·)",
    "n-step-sarsa": "γ⁴·Q(S₄,A₄)",
    "sarsa-lambda": "α·z[",
    "q-lambda": "α·z[",
    "double-q": "argmax Q",
    "td": "R + γ·V(S′)",
    "n-step-td": "γ⁴·V(S₄)",
    "td-lambda": "α·z[",
    "monte-carlo": "R₁ + γ·R₂ + …",
}


@pytest.mark.parametrize("algo", ALGORITHMS)
@run_async_test
async def test_update_panel_shows_the_formula_of_the_algorithm(algo):
    async with launch_app(algo=algo, gamma=0.9, size=(200, 50)) as driver:
        await driver.jump("e 4")
        await driver.press("S s" if algo == "monte-carlo" else "s s s s s s")
        assert FORMULAS[algo] in driver.text


@run_async_test
async def test_setting_change_keeps_q_and_marks_the_curves():
    async with launch_app() as driver:
        await driver.jump("e 40")
        before = driver.session.lane.values.copy()
        assert "┃" not in driver.text
        await driver.press("down right a")
        settings = driver.session.lane.settings
        assert (settings.alpha, settings.algo) == (0.6, "q-learning")
        assert (before == driver.session.lane.values).all()
        assert driver.text.count("┃") == 2  # on the curve and on the timeline
        await driver.press("down down down enter")
        await driver.submit_text("1.5")
        assert "epsilon must be a number from 0 to 1" in driver.text
        await driver.press("ctrl+u")
        await driver.submit_text("0.37")
        assert driver.session.lane.epsilon == 0.37
        assert "probability of" in driver.text
        await driver.press("s")
        assert "probability of" not in driver.text


@run_async_test
async def test_cliff_race_fits_80x24_and_learns_different_paths():
    async with launch_app() as driver:
        await driver.press("x")
        await driver.jump("e 400")
        assert not any(
            board.is_scrollable for board in driver.app.main_screen.renderer.lanes.boards
        )
        sarsa, q_learning = driver.session.run.lanes
        assert "13 steps" in driver.text
        assert (find_greedy_path(sarsa.world.table, sarsa.values).steps or math.inf) > 13
        assert sarsa.episode_count == q_learning.episode_count == 399
        lengths = np.diff([lane.get_totals("length")[:400] for lane in (sarsa, q_learning)])
        assert driver.read_counter("step") == lengths.max(axis=0).sum()


@run_async_test
async def test_race_changes_differing_settings_per_lane_and_others_for_all():
    async with launch_app(alpha=[0.1, 0.5]) as driver:
        await driver.press("2 down right down left")
        assert [(s.alpha, s.gamma) for s in driver.session.variants] == [(0.1, 0.99), (0.6, 0.99)]
        await driver.press("X")
        assert [s.alpha for s in driver.session.variants] == [0.1]


@run_async_test
async def test_divergence_pauses_with_its_cause_and_a_remedy():
    settings = {"algo": "sarsa-lambda", "trace": "accumulating", "lam": 0.99, "alpha": 0.9}
    async with launch_app(**settings, speed=math.inf) as driver:
        await driver.press("space")
        while driver.session.playback.is_playing:
            driver.advance_frames(0.05)
        await driver.wait_until_idle()
        text = " ".join(driver.text.split())
        assert "Diverged" in text
        assert "Choose replacing traces" in text
        assert not re.search(r"\b(nan|inf)\b", text)


@run_async_test
async def test_each_view_shows_its_data():
    async with launch_app(algo="sarsa-lambda", size=(200, 50)) as driver:
        await driver.jump("e 20")
        await driver.press("s s s v")
        lane = driver.session.lane
        up, right, down, left = (f"{q:.1f}".replace("-", "−") for q in lane.values[0])
        assert re.search(rf"(?s)\n +{up} .*?\n +{left} +{right} .*?\n +{down} ", driver.text)
        await driver.press("v")
        assert f" {lane.visits[24].sum()} " in driver.text
        await driver.press("v v")
        assert "traces" in driver.text
        assert "0.60" in driver.text
        await driver.press("v")
        await driver.wait_for_solver()
        assert "best ε-greedy values, ε 0.1" in driver.text
        assert "greedy path: 15 steps" in driver.text
        assert "if Q were exact: −20.7" in driver.text
        await driver.press("v")
        await driver.wait_for_solver()
        assert "≠" in driver.text
        driver.session.change_setting("algo", "q-learning")
        await driver.press("V")
        await driver.wait_for_solver()
        assert "optimal values" in driver.text
        assert "if Q were exact: −50.8" in driver.text


@run_async_test
async def test_true_values_view_reports_a_missing_finite_solution():
    async with launch_app(world="forbidden-continuing", gamma=1) as driver:
        await driver.press("V")
        await driver.wait_for_solver()
        assert "finite" in driver.text


@run_async_test
async def test_graph_key_cycles_through_the_curves():
    async with launch_app(world="windy") as driver:
        await driver.jump("e 50")
        for title in ("Return per", "Steps per", "Episodes against time steps", "Value error (RMS"):
            await driver.press("g")
            await driver.wait_for_solver()
            assert title in driver.text
            assert "┤" in driver.text
        await driver.press("g")
        assert "^ wind" in driver.text


@run_async_test
async def test_reseeding_and_changing_world_keep_the_algorithm_and_seed():
    async with launch_app(algo="q-learning") as driver:
        await driver.press("n R")
        assert (driver.read_counter("step"), driver.session.lane.settings.seed) == (0, 1)
        await driver.press("w")
        await driver.submit_text("forbidden")
        settings = driver.session.lane.settings
        assert "Forbidden Cells" in driver.text
        assert (settings.algo, settings.gamma, settings.seed) == ("q-learning", 0.9, 1)


@run_async_test
async def test_help_describes_the_world_and_the_palette_lists_every_action():
    async with launch_app(size=(160, 120)) as driver:
        names = " ".join(item.name for item in list_commands(driver.app.main_screen))
        applicable_actions = [
            a for a in ACTION_TABLE if a.is_applicable("settings", driver.session)
        ]
        assert [a.description for a in applicable_actions if a.description not in names] == []
        await driver.press("?")
        assert "reward −100" in driver.text
        assert "only in the limit" in driver.text
        await driver.press("escape ctrl+p")
        await driver.submit_text("Take one step")
        assert driver.read_counter("step") == 1


@run_async_test
async def test_world_title_is_not_parsed_as_markup_or_escape_codes(tmp_path):
    (tmp_path / "a.txt").write_text("[/bold] step 9 \x1b[31m\n\nS.G\n")
    async with launch_app(world=load_world(tmp_path / "a.txt")) as driver:
        assert "[/bold] step #9" in driver.text
        assert "\x1b" not in driver.text
        assert driver.read_counter("step") == 0


@run_async_test
async def test_large_world_scrolls_to_the_agent_and_reports_no_reward(tmp_path):
    rows = ["." * 150] * 99 + ["." * 148 + "SG"]
    toml = 'map = """\nG' + "\n".join(rows)[1:-1] + '."""\n[rewards]\nstep = 0\ngoal = 1\n'
    (tmp_path / "a.toml").write_text(toml)
    async with launch_app(world=load_world(tmp_path / "a.toml")) as driver:
        await driver.jump("300")
        row, column = driver.session.run.world.cell(driver.session.lane.state)
        top, left = map(int, re.search(r"from \((\d+),(\d+)\)", driver.text).groups())
        board = driver.app.main_screen.renderer.lanes.boards[0]
        assert (top, left) == (board.top, board.left) != (0, 0)
        assert board.viewport.is_visible(driver.session.run.world.to_state((row, column)))
        assert "Every reward so far was 0" in driver.text


@pytest.mark.parametrize("lane_count", [3, 4])
@run_async_test
async def test_race_shows_every_grid_and_mean_at_80x24(lane_count):
    async with launch_app(algo=list(ALGORITHMS)[:lane_count], alpha=0.2) as driver:
        await driver.jump("e 201")
        renderer = driver.app.main_screen.renderer
        assert not any(board.is_scrollable for board in renderer.lanes.boards)
        panel = renderer.regions["curves"]
        panel_text = "".join(
            strip.text[panel.x : panel.right] for strip in driver.strips[panel.y :]
        )
        numbers = [-float(text) for text in re.findall(r"−([\d.]+)", panel_text)[:lane_count]]
        totals = [lane.get_totals("return") for lane in driver.session.run.lanes]
        assert "Mean return" in panel_text
        assert numbers == pytest.approx(
            [(total[200] - total[160]) / 40 for total in totals], abs=0.5
        )
