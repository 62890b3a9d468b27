"""Learning on MDPs with missing actions, a start distribution and termination per outcome."""

import numpy as np
import pytest

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError
from tdtui.learning import serialization
from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import compute_reference_solution
from tdtui.learning.seed_runs import MetricOptions, run_seeds
from tdtui.settings import Settings
from tests.support.mdps import COMMUTE
from tests.support.random_mdps import make_random_mdp

BUILT_IN_NAMES = [name for name, algorithm in ALGORITHMS.items() if not algorithm.is_user_defined]
# One problem: every state has three actions, which in SPARSE are among 32 columns.
DENSE, SPARSE = make_random_mdp(0, (3,)), make_random_mdp(0, (3,), 32)
HOME, QUEUE, GATE = range(3)
WALK, BUS, WAIT = range(3)


def make_settings(**values):
    return Settings().replace_values({"epsilon": 0.3, "gamma": 0.9, **values})


def remove_missing(values):
    return values[values != -np.inf].reshape(len(values), -1)


@pytest.mark.parametrize("policy", ["own", "random", "optimal"])
@pytest.mark.parametrize("algo", BUILT_IN_NAMES)
def test_missing_actions_change_no_value(algo, policy):
    settings = make_settings(algo=algo, policy=policy)
    dense, sparse = Learner(DENSE, settings), Learner(SPARSE, settings)
    for learner in (dense, sparse):
        learner.advance(100)
        learner.set_policy_frozen(True)
        learner.advance(30)
        learner.advance(1)
    assert np.array_equal(remove_missing(sparse.values), dense.values)
    assert [u.target for u in sparse.record.updates] == [u.target for u in dense.record.updates]
    for update in sparse.record.updates:
        assert sum(term.weight * term.value for term in update.terms) == pytest.approx(
            update.target
        )
    is_available = SPARSE.table.is_available[sparse.record.step.S]
    probabilities = np.array(sparse.record.selection.probabilities)
    assert tuple(probabilities[is_available]) == dense.record.selection.probabilities
    assert not probabilities[~is_available].any()
    assert sparse.compute_action_probabilities(0)[SPARSE.table.is_available[0]] == pytest.approx(
        dense.compute_action_probabilities(0)
    )


def test_a_follower_takes_the_steps_of_its_leader():
    leader = Learner(SPARSE, make_settings(algo="sarsa"))
    follower = Learner(SPARSE, make_settings(algo="sarsa"))
    follower.follow_leader(leader)
    for step_count in (200, 1):
        leader.advance(step_count)
        follower.advance(step_count)
    assert np.array_equal(follower.values, leader.values)
    assert follower.record.selection == leader.record.selection


@pytest.mark.parametrize("algo", ["expected-sarsa", "double-q", "td"])
def test_metrics_ignore_missing_actions_and_weight_the_starts(algo):
    settings = make_settings(algo=algo)
    reference = compute_reference_solution(Learner(SPARSE, settings).solver_request)
    runs = run_seeds(SPARSE, settings, [0, 1], 20, MetricOptions(reference, True))
    dense_reference = compute_reference_solution(Learner(DENSE, settings).solver_request)
    values = remove_missing(runs.values[1])
    assert runs.rms_error[1, -1] == pytest.approx(dense_reference.compute_rms_error(values))
    assert runs.start_value[1, -1] == pytest.approx(values.max(axis=1)[:3] @ [0.125, 0.625, 0.25])
    assert reference.expected_return == pytest.approx(dense_reference.expected_return)


def test_starts_follow_their_distribution():
    learner = Learner(DENSE, make_settings(max_steps=1))
    learner.advance(4000)
    assert learner.visits.sum(axis=1) / 4000 == pytest.approx(
        [0.125, 0.625, 0.25, 0, 0, 0, 0], abs=0.025
    )


def test_forced_outcomes_answer_an_exam_question():
    learner = Learner(COMMUTE, make_settings(algo="q-learning", alpha=0.5, gamma=1))
    learner.force_start_state(QUEUE)
    for outcome, next_state, value in ((1, QUEUE, -0.5), (1, QUEUE, -1.0), (0, GATE, -1.0)):
        learner.force_next_action(WAIT, outcome)
        learner.copy().advance(1)
        learner.advance(1)
        assert (learner.state, learner.values[QUEUE, WAIT]) == (next_state, value)
        assert learner.record.step.is_outcome_forced
    learner.force_next_action(BUS)
    learner.advance(1)
    assert not learner.record.step.is_outcome_forced


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("force_next_action", (WAIT,), "home has no action wait. It has walk, bus."),
        ("force_next_action", (BUS, 1), "no outcome 2: bus in home has 1 outcome"),
        ("force_start_state", (3,), "no agent acts from work"),
        ("set_value", (QUEUE, BUS, 1.0), "queue has no action bus"),
    ],
)
def test_an_impossible_choice_is_refused(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(Learner(COMMUTE, make_settings()), method)(*arguments)


def test_saved_tables_are_finite_and_restore_missing_actions():
    learner, restored = (Learner(SPARSE, make_settings(algo="double-q")) for _ in range(2))
    learner.advance(50)
    tables = serialization.get_tables(learner)
    assert all(np.isfinite(table).all() for table in tables.values())
    serialization.set_tables(restored, lambda key, _: tables[key])
    assert np.array_equal(restored.values, learner.values)
    missing_action = SPARSE.table.is_missing[restored.state].argmax()
    memory = {"chosen": np.array([[missing_action, 0, 1, 0.0]]), "waiting": np.zeros((0, 5))}
    with pytest.raises(InputError, match="an action that its state lacks"):
        serialization.set_memory(restored, memory)
