from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pytest
from support.synthetic_agents import AgentConfig

from tdtui import Recorder
from tdtui.checker.empirical_mdp import estimate_mdp
from tdtui.checker.parsing.history_builder import build_history
from tdtui.checker.parsing.trace import read_trace


def list_transitions(history, mdp):
    """Return the (S, A, S′, terminated) of each row of `mdp`, with the trace's labels."""
    return [
        (history.states[S], history.actions[A], history.states[S2], is_terminated)
        for S, A, S2, is_terminated in zip(mdp.S, mdp.A, mdp.S2, mdp.is_terminated, strict=True)
    ]


@pytest.mark.parametrize("result_length", [3, 5])
def test_estimate_equals_plain_counts_and_omits_time_limit(result_length, path):
    trace = read_trace(AgentConfig(slip=0.3, limit=12, result_length=result_length).train(path))
    mdp = estimate_mdp(history := build_history(trace))
    rewards = defaultdict(list)
    for S, A, R, S2 in zip(trace.S, trace.A, trace.R, trace.S2, strict=True):
        rewards[S, A, S2, S2 == 11].append(R)
    visits = Counter(zip(trace.S, trace.A, strict=True))

    transitions = list_transitions(history, mdp)
    assert sorted(transitions) == sorted(rewards)
    assert mdp.counts.tolist() == [len(rewards[key]) for key in transitions]
    assert mdp.mean_rewards == pytest.approx([fmean(rewards[key]) for key in transitions])
    assert mdp.probabilities.tolist() == [
        len(rewards[key]) / visits[key[:2]] for key in transitions
    ]
    assert mdp.visit_counts[mdp.S, mdp.A].tolist() == [visits[key[:2]] for key in transitions]
    assert mdp.start_counts[history.states.index(8)] == mdp.start_counts.sum() == 25
    assert (mdp.S2[mdp.step_rows] == history.S2).all()


@pytest.mark.parametrize(
    ("limit_flags", "goal_flags"),
    [((True, False), (True, False)), ((True,), (True,)), ((), ())],
    ids=["terminated", "done", "no flag"],
)
def test_time_limit_is_not_termination_however_it_is_flagged(limit_flags, goal_flags, path):
    with Recorder(np.zeros((2, 2)), path) as recorder:
        for _ in range(3):
            recorder.reset(0)
            recorder.step(0, 0.1, 0)
            recorder.step(0, 0.1, 0, *limit_flags)
            recorder.reset(0)
            recorder.step(1, 1, 1, *goal_flags)
    mdp = estimate_mdp(history := build_history(read_trace(path)))
    assert list_transitions(history, mdp) == [(0, 0, 0, False), (0, 1, 1, True)]
    assert mdp.mean_rewards.tolist() == [0.1, 1]


def test_move_seen_only_at_a_limit_flagged_as_terminated_continues(path):
    with Recorder(np.zeros((2, 1)), path) as recorder:
        for last_state in (0, 0, 1):
            recorder.reset(0)
            recorder.step(0, 1, 0, False, False)
            recorder.step(0, 1, last_state, True, False)
    assert not estimate_mdp(build_history(read_trace(path))).is_terminated.any()
