"""Experiments with a budget of steps, compared with a learner that is stepped one at a time."""

import json

import numpy as np
import pytest
from support.app_driver import launch_app, make_run, run_async_test

import tdtui
from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.experiments.measures import MEASURES
from tdtui.learning.budget import Budget
from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import compute_greedy_return


@pytest.mark.parametrize(
    ("count", "first", "length"),
    [(1, 1, 1), (1_000, 1, 1_000), (1_001, 2, 501), (6_000, 10, 600), (10**10, 10**7, 1_000)],
)
def test_axis_is_bounded_and_ends_at_the_budget(count, first, length):
    axis = Budget(count, "step").axis
    assert (axis[0], len(axis), axis[-1]) == (first, length, count)


def test_measures_match_a_learner_stepped_singly():
    options = {"algo": "q-learning", "max_steps": 40, "smooth": 1}
    [result] = tdtui.run("cliff", steps=1_001, measure=list(MEASURES), **options)
    learner, exact_q = Learner(result.world, result.settings), tdtui.solve("cliff").Q
    is_counted = result.world.table.is_actionable & result.world.table.is_reachable
    episode_steps, reward, expected = [], 0.0, {name: [] for name in MEASURES}
    last_episode = dict.fromkeys(("return", "length", "falls"), np.nan)
    while learner.step_count < 1_001:
        learner.advance(1)
        episode_steps.append(step := learner.record.step)
        reward += step.R
        if step.is_done:  # no two episodes end between two samples, which are two steps apart
            last_episode = {
                "return": sum(step.R for step in episode_steps),
                "length": len(episode_steps),
                "falls": sum(step.has_fallen for step in episode_steps),
            }
            episode_steps = []
        if learner.step_count in result.step_axis:
            sample = last_episode | {
                "cumulative-reward": reward,
                "error": np.sqrt(np.mean((learner.values - exact_q)[is_counted] ** 2)),
                "start-value": learner.values[36].max(),
            }
            for name, value in sample.items():
                expected[name].append(value)
    del expected["greedy-return"]
    for name, values in expected.items():
        assert result.curve(name).mean == pytest.approx(values, nan_ok=True), name
    assert result.mean_greedy_return[-1] == pytest.approx(
        compute_greedy_return(result.world, learner.values, 40)
    )
    assert result.estimate("cumulative-reward").mean == reward
    assert (result.episodes, result.steps) == (learner.episode_count, 1_001)


def test_cumulative_reward_by_episode_sums_the_returns():
    [result] = tdtui.run(episodes=6, runs=2, measure="cumulative-reward")
    assert result.mean_cumulative_reward == pytest.approx(result.mean_return.cumsum())


def test_followers_and_user_rules_collect_the_same_reward(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "def update(Q, S, A, R, S2, A2, done, alpha, gamma):\n"
        "    Q[S, A] += alpha * (R + (0 if done else gamma * Q[S2, A2]) - Q[S, A])\n"
    )
    leader, follower = tdtui.run(algo=["sarsa", "double-q"], same_steps=True, steps=2_500, runs=2)
    [rule] = tdtui.run(algo=str(path), steps=2_500, runs=2)
    assert np.array_equal(leader.mean_cumulative_reward, follower.mean_cumulative_reward)
    assert np.array_equal(leader.mean_cumulative_reward, rule.mean_cumulative_reward)


def test_rule_parameter_named_steps_is_not_a_budget():
    def update(Q, steps=2):
        Q[36] = steps

    [result] = tdtui.run(algo=update, steps=7, episodes=1, max_steps=20)
    assert result.step_axis is None and result.q[3, 0, 0] == 7


def test_unfinished_episode_has_null_returns(capsys):
    command = "run forbidden-continuing --steps 50 --runs 2 --measure return cumulative-reward"
    assert main([*command.split(), "--json"]) == 0
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert result["step_axis"] == list(range(1, 51)) and result["mean_return"] == [None] * 50
    assert None not in result["mean_cumulative_reward"]
    assert main(command.split()) == 0
    assert "finished no episode" in capsys.readouterr().out


def test_two_budgets_are_rejected():
    with pytest.raises(InputError, match="episodes or of steps"):
        tdtui.run(episodes=5, steps=5)


@run_async_test
async def test_lab_runs_a_changing_world_by_steps_and_opens_a_seed():
    async with launch_app(make_run("blocking-maze", planning=0), size=(120, 40)) as driver:
        await driver.press("l")
        lab = driver.app.screen
        lab.plan.change_setting("seeds", 2)
        lab.run_and_redraw(lambda: lab.plan.change_setting("step-count", 1_200))
        await driver.wait_until(lambda: lab.runner.is_done)
        assert "2 seeds × 1,200 steps" in driver.text and "cumulative reward" in driver.text
        await driver.press("o enter")
        await driver.wait_until(lambda: driver.session.run.tick == 1_200)
