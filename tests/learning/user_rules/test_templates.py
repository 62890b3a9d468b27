"""Each rule template, compared with a built-in algorithm or a reference calculation."""

import math

import numpy as np
import pytest

from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.user_rules import templates
from tdtui.settings import make_default_settings
from tdtui.worlds.load import load_world


@pytest.fixture
def make_learner(load_source):
    def create_learner(name, world="cliff", built_in=False, **settings):
        algo = name if built_in else load_source(templates.render_template(name, "mine.py")).name
        world = load_world(world)
        return Learner(
            world, make_default_settings(world).replace_values({"algo": algo, **settings})
        )

    return create_learner


def iterate_records(lane, step_count):
    for _ in range(step_count):
        lane.advance(1)
        yield lane.record


@pytest.mark.parametrize("name", ["sarsa", "q-learning", "td"])
@pytest.mark.parametrize(
    "settings",
    [
        {"q0": 5, "gamma": 0.9},
        {
            "world": "frozen-lake",
            "alpha-decay": "visits",
            "epsilon-decay": 0.99,
            "max-steps": 7,
            "q0": 1,
        },
        {"policy": "random", "seed": 3},
    ],
)
def test_template_matches_the_builtin_bit_for_bit(make_learner, name, settings):
    user_defined, built_in = (
        make_learner(name, **settings),
        make_learner(name, built_in=True, **settings),
    )
    for lane in (user_defined, built_in):
        lane.advance(2000)
        list(iterate_records(lane, 20))
    assert user_defined.episode_count == built_in.episode_count
    assert np.array_equal(user_defined.values, built_in.values)
    assert np.allclose(user_defined.td_errors, built_in.td_errors)


@pytest.mark.parametrize(("name", "sigma"), [("expected-sarsa", 0), ("q-sigma", 0.3)])
def test_expected_targets_match_a_reference_calculation(make_learner, name, sigma):
    parameters = {"sigma": sigma} if sigma else {}
    lane, Q = make_learner(name, "maze", gamma=0.9, epsilon=0.2, q0=1, **parameters), None
    for _ in range(600):
        Q = lane.values.tolist()
        lane.advance(1)
        step, next_value = lane.record.step, 0.0
        if not step.is_terminated:
            row = Q[step.S2]
            next_value = 0.8 * max(row) + 0.2 * sum(row) / 4
            next_value = (1 - sigma) * next_value + sigma * row[step.A2 or 0]
        old = Q[step.S][step.A]
        new = old + lane.alpha * (step.R + 0.9 * next_value - old)
        assert lane.values[step.S, step.A] == pytest.approx(new)
    assert lane.episode_count


def test_double_q_updates_one_table_from_the_other(make_learner):
    lane = make_learner("double-q", gamma=0.9)
    tables, updated_indices = np.zeros((2, 48, 4)), []
    for record in iterate_records(lane, 400):
        S, A, R, S2 = record.step.S, record.step.A, record.step.R, record.step.S2
        half_gap = lane._agent.workspace.M[S, A]
        current = lane.values[S, A] + half_gap, lane.values[S, A] - half_gap
        x = int(np.argmax(np.abs(tables[:, S, A] - current)))
        best = np.flatnonzero(np.isclose(tables[x, S2], tables[x, S2].max()))
        options = tables[x, S, A] + 0.5 * (R + 0.9 * tables[1 - x, S2, best] - tables[x, S, A])
        assert np.isclose(options, current[x]).any() and tables[1 - x, S, A] == pytest.approx(
            current[1 - x]
        )
        tables[x, S, A] = current[x]
        updated_indices.append(x)
    assert 0.4 < np.mean(updated_indices) < 0.6


def test_true_online_sarsa_matches_the_online_lambda_return(make_learner):
    """The forward view: at every step, all of the episode's updates are made again."""
    alpha, gamma, lam = 0.4, 0.9, 0.7
    lane = make_learner("true-online-sarsa", alpha=alpha, gamma=gamma, lam=lam, max_steps=25, q0=-1)
    for _ in range(3):
        first, steps, estimates = lane.values.copy(), [], []
        while not (steps and steps[-1].is_done):
            before = lane.values.copy()
            lane.advance(1)
            steps.append(step := lane.record.step)
            estimates.append(0.0 if step.is_terminated else before[step.S2, step.A2])
            returns = [step.R + gamma * estimates[-1]]
            for earlier, estimate in zip(steps[-2::-1], estimates[-2::-1], strict=True):
                returns.insert(0, earlier.R + gamma * ((1 - lam) * estimate + lam * returns[0]))
            Q = first.copy()
            for visited, G in zip(steps, returns, strict=True):
                Q[visited.S, visited.A] += alpha * (G - Q[visited.S, visited.A])
            assert np.allclose(lane.values, Q)
    assert len({(step.S, step.A) for step in steps}) < len(steps), "no pair was revisited"


def test_softmax_samples_actions_with_its_probabilities(make_learner):
    lane = make_learner("softmax-sarsa", temperature=2, max_steps=1)
    for action, value in enumerate([0, -1, -2, -4]):
        lane.set_value(36, action, value)
    lane.set_policy_frozen(True)
    weights = [math.exp(value / 2) for value in (0, -1, -2, -4)]
    probabilities = [weight / sum(weights) for weight in weights]
    assert lane.compute_action_probabilities(36) == pytest.approx(probabilities)
    assert next(iterate_records(lane, 1)).selection.probabilities == pytest.approx(probabilities)
    lane.advance(5000)
    assert lane.visits[36] / lane.step_count == pytest.approx(probabilities, abs=0.025)


def test_ucb_selects_an_untried_action_or_the_highest_bound(make_learner):
    lane = make_learner("ucb", c=1.5)
    assert "epsilon" not in lane.settings.used_keys
    for _ in range(1500):
        Q, N = lane.values[lane.state].tolist(), lane.visits[lane.state].tolist()
        bounds = [
            q + 1.5 * math.sqrt(math.log(sum(N)) / n) if n else math.inf
            for q, n in zip(Q, N, strict=True)
        ]
        lane.advance(1)
        assert bounds[lane.record.step.A] == pytest.approx(max(bounds))
    assert min(N) > 0


@pytest.mark.skipif(not engine.is_numba_installed(), reason="needs the fast extra")
@pytest.mark.parametrize("name", ["q-sigma", "softmax-sarsa", "true-online-sarsa", "td"])
def test_compiled_template_matches_the_interpreted_one(make_learner, captured_warnings, name):
    interpreted, compiled = (make_learner(name, "windy-king", q0=2, alpha=0.3) for _ in range(2))
    interpreted.advance(3000)
    engine.load_kernels(compiled.kernels)
    compiled.advance(3000)
    assert engine.is_compiled(compiled.kernels) and not captured_warnings
    assert np.array_equal(compiled.values, interpreted.values)
