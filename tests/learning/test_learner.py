"""Followers (learners fed a leader's transitions) whose settings differ from the leader's."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import compute_reference_solution
from tdtui.settings import Settings, share_transitions
from tdtui.timeline.edits import Freeze, SetValue
from tdtui.timeline.run import Run
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world

RIGHT = 1
CLIFF, CORRIDOR = load_world("cliff"), World("corridor", ("S...G",))


@pytest.mark.parametrize("limit", [3, 500])
def test_follower_uses_leader_step_limit(limit):
    leader = Settings("td", policy="random", max_steps=20)
    standalone = Learner(CLIFF, replace(leader, algo="monte-carlo"))
    follower = Learner(CLIFF, Settings("n-step-td", n=math.inf, max_steps=limit, leader=leader))
    for learner in (standalone, follower):
        learner.advance(target_episode_count=5)
    assert follower.step_count == 100 and np.array_equal(follower.values, standalone.values)
    assert (
        compute_reference_solution(follower.solver_request).expected_return
        == compute_reference_solution(standalone.solver_request).expected_return
    )
    follower.advance(1)
    assert "waits for the episode's end" in follower.record.no_update_reason


def test_follower_stops_when_leader_diverges():
    leader = Settings("sarsa-lambda", alpha=1, lam=1, trace="accumulating")
    standalone, follower = Learner(CLIFF, leader), Learner(CLIFF, Settings("td", leader=leader))
    for learner in (standalone, follower):
        learner.advance(50_000)
    assert (
        standalone.has_diverged
        and follower.has_diverged
        and follower.step_count == standalone.step_count
    )


@pytest.mark.parametrize("policy", ["own", "random"])
def test_v_follower_reports_leader_policy(policy):
    follower = Settings("td", policy=policy, leader=Settings(policy="optimal"))
    assert Learner(CORRIDOR, follower).action_preferences[:4].tolist() == [[0, 1, 0, 0]] * 4
    follower = Settings("td", policy="optimal", leader=Settings(policy=policy))
    assert Learner(CORRIDOR, follower).action_preferences.all()


def test_follower_reference_uses_leader_frozen_policy():
    run = Run.of(
        CORRIDOR, share_transitions([Settings(gamma=0.5, epsilon=0), Settings("td", gamma=0.5)])
    )
    run.apply(SetValue(0, 0, 1, lane=0))  # up, into the wall forever
    run.apply(SetValue(3, RIGHT, 1, lane=0))
    run.apply(Freeze(True, lane=0))
    assert compute_reference_solution(run.lanes[1].solver_request).values[
        [0, 3], 0
    ] == pytest.approx([-2, -1])


def test_follower_uses_leader_start_state_and_episode_epsilon():
    world = World("two starts", ("S.G.S",))
    leader = Settings(epsilon_decay="episode", max_steps=3)
    standalone, follower = (
        Learner(world, leader),
        Learner(world, Settings("double-q", leader=leader)),
    )
    for step_count in [1, 2, 1, 7] * 10:
        for learner in (standalone, follower):
            learner.advance(step_count)
        assert follower.state == standalone.state
        assert follower.solver_request.leader.epsilon == 0.1 / (1 + standalone.episode_count)
