"""The expected backup, against the mean of targets that the learner really samples."""

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.learning.learner import Learner
from tdtui.planning.expected_backup import find_expected_backup
from tdtui.settings import Settings
from tdtui.worlds.load import load_world


def take_step(learner):
    """Advance `learner` by one step, and return the expected backup of that step."""
    before = learner.copy()
    learner.advance(1)
    return find_expected_backup(before, learner.record)


@pytest.mark.parametrize(
    ("algo", "world"),
    [
        ("sarsa", "four-by-three"),
        ("sarsa", "student"),
        ("sarsa-lambda", "noisy"),
        ("expected-sarsa", "student"),
        ("q-learning", "four-by-three"),
        ("dyna-q", "student"),
        ("td", "student"),
    ],
)
def test_sampled_targets_average_to_the_expected_backup(algo, world):
    settings = Settings(algo, alpha=0.1, gamma=0.9, epsilon=0.4, epsilon_decay=0.99, max_steps=20)
    learner, error, variance = Learner(load_world(world), settings), 0, 0
    for _ in range(250):
        backup = take_step(learner)
        branches = [backup.sampled, *backup.others]
        assert sum(branch.probability for branch in branches) == pytest.approx(1)
        error += learner.record.updates[0].target - backup.value
        variance += sum(item.probability * (item.target - backup.value) ** 2 for item in branches)
    assert abs(error) < 3.5 * variance**0.5


def test_sarsa_backup_weights_outcomes_and_next_actions():
    world = load_world("four-by-three")
    learner = Learner(world, Settings("sarsa", gamma=0.5, epsilon=0.2))
    up, start, above = world.actions.index("up"), world.to_state((2, 0)), world.to_state((1, 0))
    learner.set_value(above, up, 1.0)
    learner.set_value(start, up, 2.0)
    backup = take_step(learner)
    assert up == learner.record.step.A
    # It moves up with 0.8 and stays with 0.1. The greedy action has probability 0.85.
    assert backup.value == pytest.approx(-0.04 + 0.5 * 0.85 * (0.8 * 1 + 0.1 * 2))


@pytest.mark.parametrize(
    "algo", ["n-step-sarsa", "double-q", "monte-carlo", "prioritized-sweeping"]
)
def test_other_targets_have_no_expected_backup(algo):
    learner = Learner(load_world("four-by-three"), Settings(algo))
    assert not any(take_step(learner) for _ in range(40))


@run_async_test
async def test_phases_show_the_expected_backup_beside_the_target():
    async with launch_app(world="student", algo="td", policy="random") as driver:
        await driver.press("m m m")
        assert "the expected backup, is −1.50" in driver.status_text  # rewards −2 and −1
        await driver.press("m")
        assert "Expected backup" in driver.text and "−1.50" in driver.text
