"""An opened trace displays only what its recording supports."""

import random
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from support.app_driver import launch_app, run_async_test

from tdtui import Recorder, record
from tdtui.checker.replay.learner import open_trace
from tdtui.timeline.run import Run
from tdtui.worlds.grid import RandomReward, Rewards, Symbol, World

MAP = World("small", ("....", "....", "SCCG"), rewards=Rewards(step=-1.0, goal=5.0, cliff=-100.0))


def record_agent(path, world, noise=0.0, step_count=600, table="Q", action_weights=(1, 1, 1, 1)):
    """Record Q-learning or TD(0) in `world`, with Gaussian `noise` added to each target."""
    rng, outcomes = random.Random(1), world.table.outcomes
    values = np.zeros((world.size, 4) if table == "Q" else world.size)
    with Recorder(values, path) as recorder:
        recorder.reset(S := int(outcomes.start_states[0]))
        for _ in range(step_count):
            (A,) = rng.choices(range(4), action_weights)
            span = world.table.get_outcome_range(S, A)
            (i,) = rng.choices(span, outcomes.probability[span])
            R, S2 = float(outcomes.reward[i]), int(outcomes.next_state[i])
            recorder.step(A, R, S2, done := bool(world.table.is_terminal[S2]), False)
            index = (S, A) if table == "Q" else S
            values[index] += 0.25 * (
                R + 0.9 * values[S2].max() + rng.gauss(0, noise) - values[index]
            )
            S = S2
            if done:
                recorder.reset(S := int(outcomes.start_states[0]))
    return path


def change_rewards(**rewards):
    return replace(MAP, rewards=replace(MAP.rewards, **rewards))


@pytest.mark.parametrize(
    "world",
    [MAP, replace(MAP, slip=0.3), change_rewards(step=RandomReward((-3.0, 1.0), (0.5, 0.5)))],
)
def test_a_trace_does_not_contradict_its_own_world(world, tmp_path):
    replay = open_trace(record_agent(tmp_path / "a.trace", world), world)
    assert (replay.contradiction, replay.no_reference_reason) == ("", "")
    assert replay.world is world


@pytest.mark.parametrize(
    ("recorded", "opened", "expected"),
    [
        (change_rewards(cliff=-20.0), MAP, "has reward −20, not −100"),
        (replace(MAP, slip=0.05), MAP, "leads to"),
        (MAP, replace(MAP, slip=0.3), "0 steps slip or meet a gust, not about"),
        (replace(MAP, is_goal_terminal=False), MAP, "down from (1,3), does not end the episode"),
        (MAP, replace(MAP, is_goal_terminal=False), "down from (1,3), ends the episode"),
        (
            replace(
                MAP, rows=("....", "....", "SPPG"), symbols=(Symbol("P", -100.0, is_terminal=True),)
            ),
            MAP,
            "ends the episode",
        ),
        (
            change_rewards(step=RandomReward((-300.0, 100.0), (0.9, 0.1))),
            change_rewards(step=RandomReward((-300.0, 100.0), (0.5, 0.5))),
            "the mean reward is",
        ),
    ],
)
def test_the_first_contradiction_is_named(recorded, opened, expected, tmp_path):
    replay = open_trace(record_agent(tmp_path / "a.trace", recorded), opened, opened.actions)
    assert expected in replay.no_reference_reason


def test_a_contradicted_slip_probability_is_not_labelled(tmp_path):
    path = record_agent(tmp_path / "a.trace", MAP)
    assert open_trace(path, replace(MAP, slip=0.3), MAP.actions).world.slip == 0


@pytest.mark.parametrize(("reward_scale", "expected_best"), [(1, -13), (0.1, None)])
def test_the_best_return_is_given_only_for_the_recorded_rewards(
    reward_scale, expected_best, tmp_path
):
    env = TransformReward(gymnasium.make("CliffWalking-v1"), lambda reward: reward * reward_scale)
    with record(env, np.zeros((48, 4)), path := tmp_path / "a.trace") as recorded_env:
        recorded_env.reset(seed=0)
        for action in (0, 1, 3, 2):
            recorded_env.step(action)
    score = open_trace(path).verdict.score
    assert (score and score.best) == expected_best


def test_true_state_values_need_a_uniform_policy(tmp_path):
    uniform_path = record_agent(tmp_path / "a.trace", MAP, table="V")
    biased_path = record_agent(tmp_path / "b.trace", MAP, table="V", action_weights=(4, 4, 1, 1))
    assert open_trace(uniform_path, MAP).no_reference_reason == ""
    assert "policy is unknown" in open_trace(biased_path, MAP).no_reference_reason


@pytest.mark.parametrize("algorithm", ["dyna-q", "double-q", "sarsa-lambda", "monte-carlo"])
def test_stated_settings_are_kept_when_the_verdict_is_undecided(algorithm, tmp_path):
    path = record_agent(tmp_path / "a.trace", MAP, noise=1.0, step_count=100)
    replay = open_trace(path, MAP, setting_values={"algo": [algorithm], "gamma": ["0.7"]})
    for _ in range(replay.total_step_count):
        replay.advance(1)
        assert not replay.record.updates
    assert (replay.settings.gamma, "alpha" in replay.unknown_keys) == (0.7, True)
    assert "algo" not in replay.unknown_keys


async def collect_screens(driver):
    """Return the text of each phase, view, curve and cell panel, and of the help."""
    screens = [driver.text]
    await driver.jump("step 500")
    keys = "m m m m s A I D T E W tab enter escape g g g g question_mark escape"
    for key in keys.split():
        await driver.press(key)
        await driver.wait_for_solver()
        screens.append(driver.text)
    return "\n".join(screens)


@run_async_test
async def test_contradicted_rewards_and_true_values_are_not_shown(tmp_path):
    recorded = change_rewards(cliff=-20.0, step=RandomReward((-2.0, -3.0), (0.5, 0.5)))
    replay = open_trace(record_agent(tmp_path / "a.trace", recorded), MAP)
    async with launch_app(Run([replay]), size=(120, 40)) as driver:
        text = await collect_screens(driver)
        for expected in ("−20", "differs from this map", "No true values", "Recorded outcome"):
            assert expected in text
        for unexpected in ("−100", "if Q were exact:", "Solved exactly", "truly", "nan"):
            assert unexpected not in text
        await driver.press("e")
        assert "needs a map that fits" in driver.text


@run_async_test
async def test_placeholder_settings_are_not_shown(tmp_path):
    replay = open_trace(record_agent(tmp_path / "a.trace", MAP, noise=1.0), MAP)
    assert {"algo", "alpha", "gamma"} <= replay.unknown_keys
    async with launch_app(Run([replay]), size=(120, 40)) as driver:
        await driver.press("l")
        assert "cannot be run again" in driver.text
        text = await collect_screens(driver)
        for expected in ("unknown algorithm", "by an unknown rule", "No true values: unknown γ"):
            assert expected in text
        for unexpected in ("SARSA", "Q-learning", "target ←", "if Q were exact:", "truly", "nan"):
            assert unexpected not in text
