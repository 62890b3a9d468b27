"""What the app says about a trace whose world is estimated."""

import math
import random

import numpy as np
import pytest
from support.app_driver import launch_app, run_async_test

from tdtui import Recorder
from tdtui.checker.replay.learner import open_trace
from tdtui.rendering.board.slice_terrain import get_slice_terrain
from tdtui.rendering.slicing import infer_slicing
from tdtui.timeline.run import Run
from tdtui.ui.main.messages import describe_last_step
from tdtui.ui.main.task_line import list_task_wordings
from tdtui.worlds.mdp_description import describe_named_dynamics


def record_corridor(path, episode_count, epsilon=0.2, nan_step=None):
    """Record Q-learning with α 0.5 and γ 0.9. Action 1 advances, and action 0 returns to 0."""
    rng, Q, step_count = random.Random(0), np.zeros((4, 2)), 0
    Q[:3, 0] = -10
    with Recorder(Q, path) as recorder:
        for _ in range(episode_count):
            recorder.reset(S := 0)
            while S != 3:
                A = rng.randrange(2) if rng.random() < epsilon else int(Q[S].argmax())
                S2, step_count = A * (S + 1), step_count + 1
                recorder.step(A, -1, S2, S2 == 3, False)
                Q[S, A] += 0.5 * (-1 + 0.9 * Q[S2].max() - Q[S, A])
                if step_count == nan_step:
                    Q[S, A] = math.nan
                    return path
                S = S2
    return path


def test_converged_episodes_count_as_learning_at_an_inferred_gamma(tmp_path):
    replay = open_trace(record_corridor(tmp_path / "a.trace", 500))
    assert replay.settings.epsilon == pytest.approx(0.2, abs=0.04)
    replay.advance(replay.total_step_count - 100)
    for _ in range(100):
        replay.advance(1)
        assert replay.record.updates


def test_nan_is_not_reported_as_zero_or_as_an_overflow(tmp_path):
    path = record_corridor(tmp_path / "a.trace", 20, nan_step=30)
    replay = open_trace(path, setting_values={"algo": ["q-learning"]})
    replay.advance(29)
    replay.advance(1)
    assert "wrote NaN" in describe_last_step(replay, replay.record)[0]
    assert "becomes NaN at step 30" in str(replay.verdict)
    assert "overflows" not in str(replay.verdict)


def test_untried_actions_add_no_reward_to_the_descriptions(tmp_path):
    replay = open_trace(record_corridor(tmp_path / "a.trace", 5, epsilon=0))
    assert "Each reward is −1." in list_task_wordings(replay)[0]
    assert "Every reward is −1." in describe_named_dynamics(replay.world)


def test_one_update_shows_no_algorithm(tmp_path):
    Q = np.zeros((3, 2))
    with Recorder(Q, tmp_path / "a.trace") as recorder:
        recorder.reset(0)
        recorder.step(1, 1, 1, False)
        Q[0, 1] = 0.5
    replay = open_trace(tmp_path / "a.trace")
    replay.advance(1)
    assert "algo" in replay.unknown_keys
    assert describe_last_step(replay, replay.record)[1] == "The agent took action 1. No formula."


def test_slices_without_moves_have_no_landmarks(tmp_path):
    rng = random.Random(0)
    with Recorder(np.zeros((3, 3, 2)), tmp_path / "a.trace") as recorder:
        for _ in range(50):
            recorder.reset(S := (rng.randrange(3), rng.randrange(3)))
            recorder.step(rng.randrange(2), 1, (rng.randrange(3), rng.randrange(3)), S == (0, 0))
    slicing = infer_slicing(open_trace(tmp_path / "a.trace").world)
    assert not any(slicing.moves)
    assert get_slice_terrain(slicing).find_landmarks(0) == []


@run_async_test
async def test_driving_and_saving_are_refused_before_any_prompt(tmp_path):
    replay = open_trace(record_corridor(tmp_path / "a.trace", 5))
    async with launch_app(Run([replay])) as driver:
        await driver.press("d")
        assert "cannot be changed" in driver.text
        assert driver.session.selection.mode != "drive"
        await driver.press("ctrl+s")
        assert "cannot be saved" in driver.text
