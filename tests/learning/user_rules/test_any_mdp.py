"""User rules on MDPs with missing actions and with termination per outcome."""

import numpy as np
import pytest

from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_settings
from tdtui.learning.user_rules import templates
from tdtui.learning.user_rules.ragged import RaggedTable
from tdtui.settings import Settings
from tdtui.worlds.load import load_world
from tests.support.mdps import COMMUTE
from tests.support.random_mdps import make_random_mdp
from tests.support.user_rules import needs_numba

# One problem: every state has three actions, which in SPARSE are among 32 columns.
DENSE, SPARSE = make_random_mdp(0, (3,)), make_random_mdp(0, (3,), 32)
HEADER = "def update(Q, M, N, z, S, A, R, S2, A2, pi, rng):\n    "
COMPILED_STATEMENTS = [
    "Q[S, A] = R + Q[S2].mean() / 2 + min(Q[S]) / len(Q[S])",
    "Q[S][A] += np.log(np.exp(Q[S2]).mean()) / 9 + R - Q[S][A]",
    "M[S, A] = R; Q[S, A] = M[S2].max() + N[S].min() + Q[S, -1] / 2",
    "z *= 0.5; z[S] = 0; z[S, A] = 1; Q += z * R / 4; Q[:] *= 0.5; M[:] = 1; Q -= M",
    "Q[S, :] += 0.1 * (R + pi @ Q[S2] / 2 - Q[S])",
    "row = Q[S2]; best = row.argmax(); Q[S, rng.integers(len(Q[S]))] = R + row[best] / 2",
]
INTERPRETED_STATEMENTS = [
    "row = Q[S]; Q[S, A] = R; Q[S, A] = row.mean()",
    "row = Q[S]; row[A] += R; row *= 0.5; row[1:][0] -= 1",
    "Q[S, A] = R + Q.min() / 2 + 1 / np.sum(N); z[S, A] = 1; z *= 0.5; z[z < 0.2] = 0; Q += z",
    "Q[S, A] = R + sum(sorted(Q[S2])[:2]) / 4 + rng.choice(np.flatnonzero(Q[S] == max(Q[S])))",
]


def train(world, algorithm, step_count=150):
    settings = Settings(gamma=0.9, epsilon=0.3).replace_values({"algo": algorithm.name})
    learner = Learner(world, settings)
    learner.advance(step_count)
    learner.advance(1)
    return learner


def assert_equal_values(sparse, dense):
    assert sparse.rule_error is None and dense.rule_error is None and dense.values.any()
    assert np.array_equal(sparse.values[sparse.values != -np.inf], dense.values.ravel())


@pytest.mark.parametrize("name", templates.TEMPLATE_NAMES)
def test_missing_actions_change_no_value_of_a_template(load_source, name):
    algorithm = load_source(templates.read_template(name))
    assert not algorithm.rule.find_uncompilable_reason(is_ragged=True)
    assert_equal_values(train(SPARSE, algorithm), train(DENSE, algorithm))
    assert train(COMMUTE, algorithm).rule_error is None


@pytest.mark.parametrize("statement", COMPILED_STATEMENTS + INTERPRETED_STATEMENTS)
def test_a_row_has_only_its_states_actions(load_source, statement):
    algorithm = load_source(HEADER + statement)
    assert_equal_values(train(SPARSE, algorithm), train(DENSE, algorithm))
    is_compilable = not algorithm.rule.find_uncompilable_reason(is_ragged=True)
    assert is_compilable == (statement in COMPILED_STATEMENTS)


@pytest.mark.parametrize("statement", COMPILED_STATEMENTS)
def test_translation_equals_the_interpreted_view(load_source, statement):
    algorithm = load_source(HEADER + statement)
    workspace = train(SPARSE, algorithm, 20)._agent.workspace
    [translated] = algorithm.rule.ragged_translation.build_functions(lambda function: function)
    actual, expected = ([table.copy() for table in workspace[:4]] for _ in range(2))
    step = 1, 2, -1.5, 0, 1, np.array([0.5, 0.25, 0.25])
    Q, N, z, M = (RaggedTable(table, workspace.actions) for table in expected)
    with np.errstate(all="ignore"):
        algorithm.rule.functions[0](Q, M, N, z, *step, np.random.default_rng(0))
        Q, N, z, M = actual
        translated(workspace.actions, Q, M, N, z, *step, np.random.default_rng(0))
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@needs_numba
def test_compiled_rule_equals_the_interpreted_one(load_source, captured_warnings):
    algorithm = load_source("""
        def update(Q, S, A, R, S2, A2, pi, prob):
            Q[S, A] = R + prob + (Q[S2, A2] + pi @ Q[S2]) / 4

        def policy(N, S):
            return np.full(len(N[S]), 1 / len(N[S]))
    """)
    world = make_random_mdp(0, (1, 2, 4), 32)
    interpreted = train(world, algorithm, 500)
    engine.load_kernels(interpreted.kernels)
    assert np.array_equal(train(world, algorithm, 500).values, interpreted.values)
    assert engine.is_compiled(interpreted.kernels) and not captured_warnings


@pytest.mark.parametrize(
    "statement",
    [
        "Q[S, A] = 1 / Q.shape[1]",
        "Q[S, A] = Q[:, A].max()",
        "Q[S, A] = np.max(Q, axis=1)[S2]",
        "Q[S, A] = np.asarray(Q)[S2].mean()",
        "Q[S, A] = np.full(3, 1 / 3) @ Q[S2]",
        "Q[S, A] = Q[S2, 2]",
        "Q[S, A] = Q[S2, A]",
        "Q[S, A] = A == 1",
        "Q[S, A] = (1, 2, 3, 4, 5, 6)[A]",
        "Q[S, A] = COST[A]\nCOST = (1, 2, 3, 4, 5, 6)",
        "Q[S, A] = (A + 1) % 2",
    ],
)
def test_assuming_the_same_actions_everywhere_is_an_error(load_source, statement):
    algorithm = load_source(HEADER + statement)
    assert train(DENSE, algorithm).rule_error is None
    error = train(COMMUTE, algorithm).rule_error
    assert "states have different actions" in error.message and error.line_number == 2


def test_a_policy_of_the_wrong_length_is_an_error(load_source):
    source = templates.read_template("sarsa") + "def policy(S):\n    return [0.5, 0.25, 0.25]\n"
    assert "states have different actions" in train(COMMUTE, load_source(source)).rule_error.message


@pytest.mark.parametrize("world", [DENSE, load_world("four-by-three")], ids=["random", "exits"])
@pytest.mark.parametrize("name", ["sarsa", "q-learning", "td"])
def test_termination_in_a_state_with_values_bootstraps_from_zero(load_source, world, name):
    algorithm = load_source(templates.read_template(name))
    expected, actual = (Learner(world, Settings(algo=name, q0=1.0)) for _ in range(2))
    replace_settings(actual, actual.settings.replace_values({"algo": algorithm.name}))
    for learner in (expected, actual):
        learner.advance(300)
    assert expected.episode_count > 2 and np.array_equal(actual.copy().values, expected.values)


def test_step_and_episode_numbers_count_from_one(load_source):
    algorithm = load_source("def update(Q, t, episode):\n    Q[0, :2] = t, episode")
    learner = Learner(load_world("cliff"), Settings(algo=algorithm.name, max_steps=3))
    for expected in ([1, 1], [2, 1], [3, 1], [4, 2]):
        learner.advance(1)
        assert learner.values[0, :2].tolist() == expected


@pytest.mark.parametrize(
    "policy", ["", "def policy(Q, S):\n    return np.exp(Q[S]) / np.exp(Q[S]).sum()"]
)
def test_prob_is_the_probability_of_the_action_taken(load_source, policy):
    source = "def update(Q, M, S, A, R, A2, prob):\n    Q[S, A] = R\n    M[0, 0] = prob\n"
    algorithm = load_source(source + policy)
    leader, follower = train(COMMUTE, algorithm, 0), train(COMMUTE, algorithm, 0)
    follower.follow_leader(leader)
    for _ in range(30):
        leader.advance(1)
        follower.advance(1)
        selection = leader.record.selection
        for learner in (leader, follower):
            probability = learner._agent.workspace.M[0, 0]
            assert probability == pytest.approx(selection.probabilities[selection.action])


def test_new_argument_names_with_defaults_are_the_rules_own(load_source):
    source = "def update(Q, t=2.0, episode=None, prob=0.5, kappa=4.0):\n"
    algorithm = load_source(source + "    Q[0, :3] = t + prob, episode is None, kappa")
    learner = Learner(load_world("cliff"), Settings(algo=algorithm.name))
    learner.advance(1)
    assert learner.values[0, :3].tolist() == [2.5, 1, 4]
