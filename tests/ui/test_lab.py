"""The lab: its plan, its background runner and its screen."""

import asyncio
import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.app_driver import launch_app, make_run, run_async_test

from tdtui import subprocesses
from tdtui.errors import InputError
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.rendering.styles import DisplayOptions
from tdtui.settings import Settings, format_labels, make_default_settings, variants
from tdtui.timeline.edits import Freeze
from tdtui.ui.lab import jobs, runner
from tdtui.ui.lab import plan as lab_plan
from tdtui.ui.lab.interpretation import interpret_results
from tdtui.ui.lab.plan import LabPlan
from tdtui.ui.lab.screen import LabScreen
from tdtui.worlds.load import load_world

CLIFF = load_world("cliff")
EPISODES, SEEDS = 20, 5


@pytest.fixture(autouse=True)
def use_small_experiment(monkeypatch):
    """Keep experiments below the size at which the engine compiles."""
    monkeypatch.setattr(lab_plan, "_DEFAULT_COUNTS", {"episodes": EPISODES, "seeds": SEEDS})


async def wait_for_lab(driver):
    """Wait until the lab's runner is idle, and return the lab screen."""
    lab = next(screen for screen in driver.app.screen_stack if isinstance(screen, LabScreen))
    while lab.runner.is_busy:
        await asyncio.sleep(0.01)
    await driver.pilot.pause()
    return lab


def train_learner(settings, seed, episode_count=EPISODES, world=CLIFF):
    learner = Learner(world, replace(settings, seed=seed))
    learner.advance(target_episode_count=episode_count)
    return learner


def compute_returns(settings, seed):
    return np.diff(train_learner(settings, seed).get_totals("return")[: EPISODES + 1])


def read_summary_row(driver, number):
    """Return the decimal numbers in row `number` of the summary table."""
    line = re.search(rf"(?m)^ [▸ ]{number}  \w.*", driver.text)[0]
    return [float(text.replace("−", "-")) for text in re.findall(r"−?\d+\.\d+", line)]


def get_plan_labels(**settings):
    return format_labels(make_plan(**settings).variants)


def make_plan(**settings):
    return LabPlan(CLIFF, variants(CLIFF, settings))


@run_async_test
async def test_summary_matches_independent_runs_of_each_seed():
    async with launch_app(size=(120, 40)) as driver:
        await driver.press("l right")
        await wait_for_lab(driver)
        for number, (algo, reference_level) in enumerate(
            [("sarsa", -20.7), ("q-learning", -50.8), ("expected-sarsa", -20.7)], 1
        ):
            settings = replace(make_default_settings(CLIFF), algo=algo, alpha=0.6)
            returns = np.array([compute_returns(settings, seed) for seed in range(SEEDS)])
            early, late = returns[:, :4].mean(axis=1), returns[:, -4:].mean(axis=1)
            margins = [2.7764 * part.std(ddof=1) / SEEDS**0.5 for part in (early, late)]
            expected = [early.mean(), margins[0], late.mean(), margins[1], reference_level]
            assert read_summary_row(driver, number)[:5] == pytest.approx(expected, abs=0.06)
        assert "with true values: −50.8" in driver.text
        await driver.press("g")
        assert "mean steps per episode" in driver.text and "with true values" not in driver.text
        await driver.press("escape")
        assert (
            driver.session.variants == [make_default_settings(CLIFF)]
            and driver.read_counter("step") == 0
        )


@pytest.mark.parametrize(("keys", "rank"), [("up", -1), ("", 2), ("down", 0)])
@run_async_test
async def test_opened_seed_reproduces_its_run_and_history(keys, rank):
    async with launch_app(seed=7) as driver:
        await driver.press("l 2")
        await wait_for_lab(driver)
        settings = replace(make_default_settings(CLIFF), algo="q-learning")
        seed = sorted(
            range(7, 7 + SEEDS), key=lambda candidate: compute_returns(settings, candidate).sum()
        )[rank]
        await driver.press(f"o {keys} enter")
        lane = driver.session.lane
        assert driver.app.screen is driver.app.main_screen
        assert driver.session.variants == [replace(settings, seed=seed)]
        assert lane.episode_count == EPISODES and f"Seed {seed}, the" in driver.text
        curve = np.diff(lane.get_totals("return")[: EPISODES + 1])
        assert curve.tolist() == compute_returns(settings, seed).tolist()
        await driver.press("home")
        assert driver.read_counter("step") == 0
        await driver.press("l")
        assert [variant.seed for variant in (await wait_for_lab(driver)).plan.variants] == [7, 7, 7]


@run_async_test
async def test_stale_results_stay_displayed_but_cannot_be_opened(monkeypatch):
    monkeypatch.setattr(runner.LabRunner, "prefetch", lambda *_: None)
    async with launch_app() as driver:
        await driver.press("l")
        lab, unblocked, stream_progress = (
            await wait_for_lab(driver),
            threading.Event(),
            jobs.stream_progress,
        )
        monkeypatch.setattr(
            jobs, "stream_progress", lambda *args: unblocked.wait(20) and stream_progress(*args)
        )
        before = read_summary_row(driver, 1)
        try:
            await driver.press("right o")
            assert read_summary_row(driver, 1) == before and "0 of 5 seeds" in driver.text
            assert "No seed of this variant has finished yet" in driver.text
        finally:
            unblocked.set()
        await wait_for_lab(driver)
        assert read_summary_row(driver, 1) != before and not any(
            entry.is_stale for entry in lab.page.entries
        )


@run_async_test
async def test_adjacent_value_is_prefetched_and_displayed_in_one_frame(monkeypatch):
    monkeypatch.setattr(runner, "engine", SimpleNamespace(is_compiled=lambda _: True))
    monkeypatch.setattr(jobs, "_MAX_PREFETCH_CPU_SECONDS", 1000)
    async with launch_app() as driver:
        await driver.press("l")
        lab = await wait_for_lab(driver)
        variants = list(lab.plan.variants)
        await driver.wait_until(lambda: len(lab.runner._prefetched) == 2)
        assert lab.plan.variants == variants
        lab.handle_key_press("right")
        assert lab.runner.is_done and lab.plan.variants != variants
        for entry in lab.page.entries:
            assert not entry.is_stale and entry.reference_level is not None
            assert lab.runner.get_median_run(entry.result)
        expected = replace(lab.plan.experiment, variants=lab.plan.variants[-1:]).run()[0]
        assert np.array_equal(entry.result.each, expected.each)


def test_slow_experiment_is_not_prefetched(monkeypatch):
    monkeypatch.setattr(jobs, "_MAX_PREFETCH_CPU_SECONDS", 0)
    monkeypatch.setattr(jobs, "_UPDATE_INTERVAL_SECONDS", 0)
    experiment = lab_plan.LabPlan(CLIFF, [Settings()]).experiment
    requests = [(experiment, list(experiment.variants))]
    assert not list(jobs.prefetch_experiments(requests, threading.Event()))


@pytest.mark.parametrize("key", ["escape", "q", "ctrl+c"])
@run_async_test
async def test_uncompiled_experiment_reports_progress_and_stops_with_the_lab(key, monkeypatch):
    monkeypatch.setattr(engine, "can_compile", lambda: False)
    disable_numba = "import sys; sys.modules['numba'] = None"
    monkeypatch.setattr(subprocesses, "_BOOTSTRAP", disable_numba + subprocesses._BOOTSTRAP)
    monkeypatch.setattr(lab_plan, "_DEFAULT_COUNTS", {"episodes": 20, "seeds": 10_000})
    async with launch_app() as driver:
        await driver.press("l")
        lab = driver.app.screen
        while not re.search(r"[1-9]\d* of 10,000 seeds", driver.text):
            await asyncio.sleep(0.05)
        await driver.pilot.press(key)
    assert not lab.runner.is_done and not lab.runner.is_busy


@run_async_test
async def test_diverged_seeds_are_counted_and_can_be_opened():
    divergent_settings = {
        "algo": ["sarsa-lambda", "sarsa"],
        "lambda": 1,
        "alpha": 1,
        "trace": "accumulating",
    }
    async with launch_app(make_run(max_steps=300, **divergent_settings)) as driver:
        await driver.press("l")
        await wait_for_lab(driver)
        assert "5 of 5 seeds diverged" in driver.text
        await driver.press("o enter")
        assert driver.session.lane.has_diverged and "Diverged" in driver.text


@run_async_test
async def test_clicks_and_dialogs_edit_the_plan():
    async with launch_app() as driver:
        await driver.press("l")
        lab = await wait_for_lab(driver)
        await driver.click(*driver.find("3  Expected SARSA"))
        assert lab.plan.variant_index == 2
        for _ in range(2):
            await driver.click(*driver.find("seeds   "))
        await driver.submit_text("0")
        assert "from 1 to 10,000" in driver.text
        await driver.press("backspace")
        await driver.submit_text("1")
        await driver.press("a enter")
        await wait_for_lab(driver)
        assert "1 seed × 20 episodes" in driver.text and "▸4  n-step SARSA" in driver.text
        await driver.click(*driver.find("help"))
        assert "Open its best, median or worst seed" in driver.text


@pytest.mark.parametrize(
    "display", [DisplayOptions(), DisplayOptions(is_dark=False, colour_count=0, is_ascii=True)]
)
@run_async_test
async def test_layout_fills_every_terminal_size_with_eight_variants(display):
    async with launch_app(display=display, world="forbidden", max_steps=20) as driver:
        await driver.press("l x x x x x x")
        lab = await wait_for_lab(driver)
        assert "holds 8 variants" in driver.text
        for size in [(1, 1), (60, 20), (80, 24), (120, 45), (200, 50)]:
            await driver.pilot.resize_terminal(*size)
            await driver.press("g")
            if size[0] >= 60:
                assert [len(strip.text) for strip in driver.strips] == [size[0]] * size[1]
                boxed = [strip for strip in driver.strips[1:-1] if strip.text[0] in "│╭╰|+"]
                assert all(strip.text[-1] != " " for strip in boxed if strip.text[1] != " ")
                assert "esc back" in driver.text and driver.text.isascii() == display.is_ascii
        assert driver.app.screen is lab


def test_default_algorithms_are_added_only_to_a_single_variant():
    assert get_plan_labels(algo=["dyna-q"]) == ["Dyna-Q", "SARSA", "Q-learning", "Expected SARSA"]
    assert get_plan_labels(seed=[3, 4]) == ["SARSA", "Q-learning", "Expected SARSA"]
    assert get_plan_labels(alpha=[0.1, 0.2]) == ["SARSA, α 0.1", "SARSA, α 0.2"]


def test_plan_rejects_duplicate_variants_and_removing_the_last():
    plan = make_plan(alpha=[0.1, 0.2])
    plan.adjust_setting(1)
    assert [variant.alpha for variant in plan.variants] == [0.3, 0.2]
    with pytest.raises(InputError, match="already"):
        plan.change_setting("alpha", 0.2)
    with pytest.raises(InputError, match="needs one"):
        plan.toggle_algorithm("sarsa")
    plan.remove_variant()
    assert [variant.alpha for variant in plan.variants] == [0.2]


@run_async_test
async def test_opening_a_seed_needs_no_confirmation_and_can_be_undone():
    async with launch_app() as driver:
        await driver.press("d up d l")
        await wait_for_lab(driver)
        await driver.press("o enter")
        assert (
            driver.app.screen is driver.app.main_screen
            and driver.session.run.episode_count == EPISODES
        )
        await driver.press("u")
        assert driver.session.run.has_manual_edits and driver.read_counter("step") == 1


@run_async_test
async def test_maze_defaults_to_steps_and_tied_seeds_are_not_ranked():
    async with launch_app(world="maze", algo="dyna-q", planning=[0, 2]) as driver:
        await driver.press("l")
        await wait_for_lab(driver)
        assert "mean steps per episode" in driver.text and "worst" in driver.text
        await driver.click(*driver.find("return"))
        await wait_for_lab(driver)
        assert "all 5 score this" in driver.text and "worst" not in driver.text
        assert "long and short paths have the same return" in driver.text


@run_async_test
async def test_measure_key_cycles_through_all_measures():
    async with launch_app(size=(120, 40), algo=["sarsa", "q-learning"]) as driver:
        await driver.press("l")
        for name in ["steps per", "falls per", "RMS error", "learned value", "return of the"]:
            await driver.press("g")
            await wait_for_lab(driver)
            assert f"mean {name}" in driver.text
        await driver.press("G")
        await wait_for_lab(driver)
        settings = replace(make_default_settings(CLIFF), algo="q-learning")
        start = np.mean([train_learner(settings, seed).values[36].max() for seed in range(SEEDS)])
        *_, final_value, _, true_value, _ = read_summary_row(driver, 2)
        assert (final_value, true_value) == (pytest.approx(start, abs=0.06), -13)


@run_async_test
async def test_prediction_defaults_to_rms_error_and_supports_shared_steps():
    world = load_world("random-walk")
    async with launch_app(world=world, size=(120, 40)) as driver:
        await driver.press("l")
        lab = await wait_for_lab(driver)
        assert format_labels(lab.plan.variants) == ["TD(0)", "n-step TD", "Monte Carlo"]
        assert "mean RMS error" in driver.text
        final_values = [
            train_learner(make_default_settings(world), seed, 4, world).values[1:6, 0]
            for seed in range(SEEDS)
        ]
        errors = np.sqrt(np.mean((np.array(final_values) - np.arange(1, 6) / 6) ** 2, axis=1))
        assert read_summary_row(driver, 1)[2] == pytest.approx(errors.mean(), abs=0.001)

        await driver.press("y 3")
        await wait_for_lab(driver)
        assert "all on TD(0)'s steps" in driver.text
        median_run = lab.runner.get_median_run(lab.page.entries[2].result)
        await driver.press("o enter")
        leader, follower = driver.session.run.lanes
        assert driver.session.lane is follower and follower.step_count == leader.step_count
        assert follower.values.tolist() == median_run.values.tolist()


@run_async_test
async def test_frozen_policy_becomes_a_fixed_policy():
    run = make_run(algo="q-learning", epsilon=0.1, max_steps=60)
    run.forward(10**6, target_episode_count=300)
    run.apply(Freeze(True))
    async with launch_app(run, size=(120, 40)) as driver:
        await driver.press("l")
        lab = await wait_for_lab(driver)
        assert re.search(r"policy +frozen", driver.text) and "mean RMS error" in driver.text
        fresh = Learner(CLIFF, lab.plan.variants[1])
        for state in range(37):
            assert (
                fresh.compute_action_probabilities(state).tolist()
                == run.lanes[0].compute_action_probabilities(state).tolist()
            )


@run_async_test
async def test_world_without_finite_solution_has_curves_and_reports_the_error_measure():
    async with launch_app(world="forbidden-continuing", gamma=[1, 0.9], max_steps=10) as driver:
        await driver.press("l")
        undiscounted, discounted = (await wait_for_lab(driver)).page.entries
        assert undiscounted.reference_level is None and discounted.reference_level is not None
        assert undiscounted.result.runs == SEEDS
        await driver.press("g g g")
        lab = await wait_for_lab(driver)
        assert "γ" in str(lab.runner.failure) and str(lab.runner.failure)[1:30] in driver.text


def test_no_first_seeds_are_announced_before_any_has_finished():
    compiling_runner = SimpleNamespace(failure=None, is_compiling=True)
    plan, entries = SimpleNamespace(variant_index=0), [SimpleNamespace(result=None)]
    sentences, _ = interpret_results(plan, compiling_runner, entries)
    assert sentences == ["The seeds follow once the fast engine is compiled."]
