"""Hand-computed updates, each of which detects a bug that is common in public code."""

from itertools import pairwise

import numpy as np
import pytest
from support.learners import drive

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_settings
from tdtui.learning.serialization import set_tables
from tdtui.learning.step_record import TRUNCATED, Step
from tdtui.settings import Settings
from tdtui.worlds.grid import Rewards, Symbol, World
from tdtui.worlds.load import load_world

UP, RIGHT, DOWN, LEFT = range(4)
every_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)


def make_learner(row, rewards=None, symbols=(), **settings):
    world = World("test", (row,), rewards=rewards or Rewards(), symbols=symbols)
    # One update a step: prioritized sweeping makes even the first by planning.
    planning = int(settings.get("algo") == "prioritized-sweeping")
    return Learner(world, Settings(planning=planning).replace_values({"alpha": 1, **settings}))


def get_first_target(learner):
    return learner.record.updates[0].target


@pytest.mark.parametrize(
    ("values", "probabilities"),
    [([0, 1, 0, 0], [0.025, 0.925, 0.025, 0.025]), ([2, 0, 2, -8], [0.475, 0.025, 0.475, 0.025])],
)
def test_epsilon_greedy_explores_all_actions_and_splits_ties(values, probabilities):
    learner = make_learner("S#G", algo="q-learning", epsilon=0.1)
    learner.values[0] = values
    learner.set_policy_frozen(True)
    learner.advance(30_000)
    action_counts = learner.visits[0]
    assert learner.compute_action_probabilities(0) == pytest.approx(probabilities)
    for action, probability in enumerate(probabilities):
        standard_error = (probability * (1 - probability) / 30_000) ** 0.5
        assert action_counts[action] / 30_000 == pytest.approx(probability, abs=4 * standard_error)


def test_expected_sarsa_splits_greedy_probability_between_ties():
    learner = make_learner("S.G", Rewards(step=0), algo="expected-sarsa", epsilon=0.1)
    learner.values[1] = [2, 2, 0, -8]
    drive(learner, RIGHT)
    assert get_first_target(learner) == pytest.approx(1.7)


@pytest.mark.parametrize("algo", ["sarsa", "n-step-sarsa", "sarsa-lambda", "q-lambda"])
def test_selected_next_action_is_taken_after_copy_and_epsilon_change(algo):
    learner, steps = Learner(load_world("cliff"), Settings(algo=algo)), []
    for step in range(300):
        learner.advance(1)
        steps.append((learner.record.step.A, learner.record.step.A2))
        learner = learner.copy()
        replace_settings(learner, learner.settings.replace_values({"epsilon": step % 2}))
    pairs = [(A2, A) for (_, A2), (A, _) in pairwise(steps) if A2 is not None]
    assert len(pairs) > 290
    assert all(A2 == A for A2, A in pairs)


@pytest.mark.parametrize(
    ("algo", "second_action"),
    [("sarsa", UP), ("q-learning", RIGHT), ("expected-sarsa", RIGHT), ("double-q", RIGHT)],
)
def test_order_of_update_and_next_action_selection(algo, second_action):
    learner = make_learner("S.G", algo=algo, epsilon=0)
    # Double Q acts on the mean of its tables, which one update moves half as far.
    for action, value in enumerate([0, -0.4 if algo == "double-q" else -0.5, -9, -9]):
        learner.set_value(0, action, value)
    learner.advance(1)
    learner.advance(1)
    assert second_action == learner.record.step.A


@every_algorithm
def test_td_target_is_discounted_by_gamma(algo):
    learner = make_learner("S..G", algo=algo, gamma=0.5, q0=-10, max_steps=1)
    learner.advance(1)
    assert get_first_target(learner) == pytest.approx(-6)


@every_algorithm
def test_terminal_state_value_is_zero_for_any_q0(algo):
    learner = make_learner("SG", algo=algo, q0=5)
    drive(learner, RIGHT)
    assert learner.record.updates[0].new == -1
    assert learner.values[0].min() == (2 if algo == "double-q" else -1)


@every_algorithm
@pytest.mark.parametrize(("row", "target", "is_truncated"), [("S.G", -11, True), ("SG", -1, False)])
def test_truncation_bootstraps_from_next_state(algo, row, target, is_truncated):
    learner = make_learner(row, algo=algo, q0=-10, max_steps=1)
    drive(learner, RIGHT)
    assert get_first_target(learner) == pytest.approx(target)
    assert (learner.episode_count, bool(learner.record.step.events & TRUNCATED)) == (
        1,
        is_truncated,
    )


def test_n_step_flushes_oldest_first():
    learner = make_learner("S..G", algo="n-step-sarsa", n=5)
    drive(learner, RIGHT, RIGHT)
    assert not learner.values.any()
    drive(learner, RIGHT)
    assert learner.values[:3, RIGHT].tolist() == [-3, -2, -1]
    assert [update.state for update in learner.record.updates] == [0, 1, 2]


def test_truncation_flush_bootstraps_from_value_before_flush():
    learner = make_learner("S.G", algo="n-step-sarsa", n="inf", epsilon=0, max_steps=3, q0=-50)
    learner.set_value(0, UP, 0)
    for _ in range(3):
        learner.advance(1)
    assert [update.target for update in learner.record.updates] == [-3, -2, -1]


@pytest.mark.usefixtures("auto_compilation")
def test_monte_carlo_values_stay_within_return_bounds():
    for seed in range(20):
        learner = Learner(load_world("cliff"), Settings("n-step-sarsa", n=float("inf"), seed=seed))
        learner.advance(target_episode_count=3)
        assert not learner.has_diverged
        assert learner.values.min() >= learner.get_totals("return")[3]


@pytest.mark.parametrize(("second_action", "keeps_traces"), [(RIGHT, True), (UP, False)])
def test_q_lambda_cuts_its_traces_when_the_next_action_is_not_greedy(second_action, keeps_traces):
    learner = make_learner("S..G", algo="q-lambda", lam=1, alpha=0.5)
    learner.values[1] = [-5, 0, -5, -5]
    drive(learner, RIGHT, second_action, RIGHT)
    assert learner.values[0, RIGHT] == (-1.5 if keeps_traces else -0.5)


def test_n_step_sums_n_rewards_and_then_the_discounted_value():
    symbols = Symbol("A", 1), Symbol("B", 10)
    learner = make_learner(
        "SABG", Rewards(goal=100), symbols, algo="n-step-sarsa", n=2, gamma=0.5, q0=4
    )
    drive(learner, RIGHT, RIGHT, RIGHT)
    assert learner.values[:3, RIGHT].tolist() == [7, 60, 100]


def test_td_error_updates_all_eligible_pairs():
    learner = make_learner("S.G", Rewards(step=0, goal=10), algo="sarsa-lambda", alpha=0.5, lam=0.5)
    learner.set_value(1, RIGHT, 4)
    drive(learner, RIGHT, RIGHT)
    assert learner.values[:2, RIGHT].tolist() == [3.5, 7]


@pytest.mark.parametrize("max_steps", [3, 10_000])
def test_traces_are_cleared_at_episode_end(max_steps):
    learner = make_learner("S...G", algo="sarsa-lambda", alpha=0.5, lam=0.9, max_steps=max_steps)
    learner.advance(target_episode_count=1)
    before = learner.values.copy()
    learner.advance(1)
    assert len(learner.eligible_pairs.pairs) == 1
    assert np.count_nonzero(before - learner.values) == 1


@pytest.mark.parametrize(("trace", "expected_trace"), [("replacing", 1), ("accumulating", 1.25)])
def test_revisit_does_not_clear_traces_of_other_actions(trace, expected_trace):
    learner = make_learner("S.G", algo="sarsa-lambda", lam=0.5, trace=trace)
    drive(learner, UP, DOWN, UP, RIGHT)  # the last move's update is still pending
    assert {A: z for _, A, z in learner.eligible_pairs.pairs} == {UP: expected_trace, DOWN: 0.5}


def test_double_q_selects_with_the_table_it_updates_and_evaluates_with_the_other():
    targets = set()
    for seed in range(20):
        learner = make_learner("S.G", algo="double-q", seed=seed)
        Q1, Q2 = np.full((2, 3, 4), 7.0)
        Q1[1], Q2[1] = [1, 0, 0, 0], [-5, 9, 0, 0]
        tables = {"twins": np.vstack([Q1, Q2])}
        set_tables(learner, tables.get)
        learner.learn_from_step(Step(0, RIGHT, 0.0, 1, 0, 1))
        (update,) = learner.record.updates
        targets.add((update.table, update.target))
        assert learner.values[0, RIGHT] == (update.target + 7) / 2
    assert targets == {("Q₁", -5), ("Q₂", 0)}


@pytest.mark.parametrize("name", ["cliff", "windy-stochastic", "frozen-lake"])
@pytest.mark.parametrize(
    ("special_case", "equivalent"),
    [
        ({"algo": "n-step-sarsa", "n": 1}, {"algo": "sarsa"}),
        ({"algo": "sarsa-lambda", "lambda": 0}, {"algo": "sarsa"}),
        ({"algo": "sarsa-lambda", "lambda": 0, "trace": "accumulating"}, {"algo": "sarsa"}),
        ({"algo": "expected-sarsa", "epsilon": 0}, {"algo": "q-learning", "epsilon": 0}),
        ({"algo": "dyna-q", "planning": 0}, {"algo": "q-learning"}),
        ({"algo": "n-step-td", "n": 1}, {"algo": "td"}),
        ({"algo": "td-lambda", "lambda": 0}, {"algo": "td"}),
        ({"algo": "n-step-td", "n": "inf"}, {"algo": "monte-carlo"}),
    ],
)
def test_special_cases_match_equivalent_algorithms_bit_for_bit(name, special_case, equivalent):
    base = Settings(alpha=0.3, gamma=0.9, q0=0.7, max_steps=60, seed=3)
    learners = [
        Learner(load_world(name), base.replace_values(overrides))
        for overrides in (special_case, equivalent)
    ]
    for learner in learners:
        learner.advance(2_000)
    assert learners[0].values.tobytes() == learners[1].values.tobytes()
    assert learners[0].episode_count == learners[1].episode_count > 30


def test_infinite_n_is_every_visit_monte_carlo_bit_for_bit():
    settings = Settings(algo="n-step-sarsa", n=float("inf"), alpha=0.3, gamma=0.9, q0=0.7)
    learner = Learner(load_world("frozen-lake"), settings)
    Q = learner.values.copy()
    for episode in range(100):
        steps = []
        while learner.episode_count == episode:
            learner.advance(1)
            steps.append((learner.record.step.S, learner.record.step.A, learner.record.step.R))
        returns = [0.0]
        for _, _, R in reversed(steps):
            returns.insert(0, R + 0.9 * returns[0])
        for (S, A, _), G in zip(steps, returns[:-1], strict=True):
            Q[S, A] += 0.3 * (G - Q[S, A])
    assert Q.tobytes() == learner.values.tobytes()
