"""Opening a trace that has no map."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from support.recorded_agents import KeyAndDoor, record_q_learning

from tdtui import Recorder
from tdtui.checker.replay.learner import open_trace
from tdtui.errors import InputError
from tdtui.learning.reference_solution import compute_reference_solution
from tdtui.worlds.formats.gym_names import format_label
from tdtui.worlds.load import load_world


def hide_class(env):
    """Return `env` with only `reset` and `step`, so that the header says nothing about it."""
    return SimpleNamespace(reset=env.reset, step=env.step)


def bin_observation(observation):
    return tuple(int(value) for value in np.round(observation * [1, 1, 10, 1]))


def get_coordinates(world, name):
    state = world.find_state(name)
    return tuple(part.labels[part.indices[state]] for part in world.components)


@pytest.mark.parametrize(
    ("make_env", "action_count", "state"),
    [
        (lambda: gymnasium.make("Taxi-v4"), 6, None),
        (lambda: gymnasium.make("Blackjack-v1"), 2, None),
        (lambda: gymnasium.make("CartPole-v1"), 2, bin_observation),
        (KeyAndDoor, 4, None),
    ],
)
def test_replay_ends_with_the_agents_table(make_env, action_count, state, path):
    Q = record_q_learning(make_env(), path, action_count, 8, state=state)
    learner = open_trace(path)
    learner.advance()
    assert (learner.episode_count, learner.verdict.kind) == (8, "ok")
    assert learner.world.components
    for label, row in Q.items():
        assert learner.values[learner.world.find_state(format_label(label))].tolist() == row


@pytest.mark.parametrize(
    ("env_id", "action_count", "width"),
    [("FrozenLake8x8-v1", 4, 8), ("CliffWalking-v1", 4, 12), ("Taxi-v4", 6, 5)],
)
def test_layout_of_indices_is_inferred_from_moves(env_id, action_count, width, path):
    env = gymnasium.make(env_id, max_episode_steps=100)
    record_q_learning(hide_class(env), path, action_count, 15)
    world = open_trace(path).world
    for name in world.states:
        expected = (
            tuple(env.unwrapped.decode(int(name)))[:2] if width == 5 else divmod(int(name), width)
        )
        assert get_coordinates(world, name)[:2] == tuple(map(str, expected))


def test_indices_without_geometry_have_no_layout(path):
    order = np.random.default_rng(0).permutation(48)
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=100)
    record_q_learning(hide_class(env), path, 4, 15, state=lambda index: int(order[index]))
    assert open_trace(path).world.components == ()


def test_taxi_is_named_from_its_header_or_a_given_world(path):
    record_q_learning(gymnasium.make("Taxi-v4"), path, 6, 3)
    estimated, given = open_trace(path), open_trace(path, load_world("gym:Taxi-v4"))
    assert estimated.world.actions == given.world.actions
    assert not (given.contradiction or given.no_reference_reason)
    assert get_coordinates(estimated.world, str(given.state)) == get_coordinates(
        given.world, given.world.format_state(given.state)
    )


def test_reference_values_are_estimated_and_match_the_shortest_path(path):
    record_q_learning(KeyAndDoor(), path, 4, 60)
    learner = open_trace(path)
    reference = compute_reference_solution(learner.solver_request)
    assert (learner.no_reference_reason, reference.is_estimated) == ("", True)
    # 3 steps to the key, and 6 from there through the door to the goal.
    assert reference.state_values[learner.state] == pytest.approx(-(1 - 0.9**9) / (1 - 0.9))


def test_reference_values_are_withheld_where_data_are_few(path):
    record_q_learning(gymnasium.make("Blackjack-v1"), path, 2, 300)
    assert "too few states" in open_trace(path).no_reference_reason

    with Recorder(np.zeros((3, 2)), path) as recorder:
        for S, A in [(0, 0), (0, 1)] * 100 + [(1, 0)]:  # action 1 is never tried in state 1
            recorder.reset(S)
            recorder.step(A, -1 - A, 2, True, False)
    learner = open_trace(path, setting_values={"algo": ["q-learning"], "gamma": ["1"]})
    values = compute_reference_solution(learner.solver_request).values
    np.testing.assert_array_equal(values[:2], [[-1, -2], [np.nan, np.nan]])
    assert not learner.world.table.is_known[1, 1]


def test_state_that_was_never_left_is_not_solved_as_terminal(path):
    with Recorder(np.zeros((3, 2)), path) as recorder:
        for _ in range(150):
            recorder.reset(0)
            recorder.step(0, -5, 2, True, False)
        recorder.reset(0)
        recorder.step(1, -1, 1, False, True)
    learner = open_trace(path, setting_values={"algo": ["q-learning"], "gamma": ["1"]})
    assert "too few states" in learner.no_reference_reason


def test_labels_become_distinct_printable_names(path):
    with Recorder({}, path) as recorder:
        recorder.reset(1)
        recorder.step("go", 0, "1")
        recorder.step("go", 0, "[red]\x1b[2J")
    states = open_trace(path).world.states
    assert len(set(states)) == 3
    assert all(name.isprintable() for name in states)


def test_actions_can_be_named(path):
    record_q_learning(KeyAndDoor(), path, 4, 1)
    assert open_trace(path, actions=["n,e", "s", "w"]).world.actions == ("n", "e", "s", "w")
    with pytest.raises(InputError, match="4 actions once"):
        open_trace(path, actions=["n", "e"])


def test_too_many_actions_are_refused(path):
    with Recorder(np.zeros((2, 33)), path) as recorder:
        recorder.reset(0)
        recorder.step(0, 0, 1)
    with pytest.raises(InputError, match="at most 32"):
        open_trace(path)


def test_action_that_the_agent_masks_is_never_greedy(path):
    Q, rng = np.zeros((5, 3)), np.random.default_rng(0)
    with Recorder(Q, path) as recorder:
        for _ in range(30):
            recorder.reset(0)
            for S in range(4):
                A = int(rng.integers(2))  # action 2 is illegal, and keeps the highest value, 0
                recorder.step(A, -1 - A, S + 1, S == 3, False)
                Q[S, A] += 0.5 * (-1 - A + 0.9 * Q[S + 1, :2].max() - Q[S, A])
    learner = open_trace(path, setting_values={"algo": ["q-learning"]})
    learner.advance(119)
    learner.advance(1)
    assert learner.values[:4].argmax(axis=1).tolist() == [0] * 4
    assert learner.record.updates[0].recorded_value is None
