"""Verdicts must not depend on rounding error, which varies with the CPU and the BLAS kernel."""

import random

import numpy as np
import pytest
from support.synthetic_agents import AgentConfig, Cliff, check_trace

from tdtui import record
from tdtui.checker.analysis.estimation import (
    estimate_mode,
    find_shortest_decimal,
    list_roundings,
    solve_in_groups,
)
from tdtui.checker.analysis.precision import solve_least_squares

NOISE_SEEDS = range(2)


def add_noise(values, rng):
    """Return `values` with a relative error of up to 4 ulps."""
    return values * (1 + np.finfo(float).eps * rng.integers(-4, 5, np.shape(values)))


def check_with_noise(path, seed):
    """Return the JSON verdict of `path`, with noise in every result of `np.linalg`."""
    rng, calls = np.random.default_rng(seed), []

    def wrap_function(function):
        def call_with_noise(*args, **kwargs):
            calls.append(function)
            result = function(*args, **kwargs)
            if isinstance(result, tuple):
                return add_noise(result[0], rng), *result[1:]
            return add_noise(result, rng)

        return call_with_noise

    with pytest.MonkeyPatch.context() as patch:
        for name in ("lstsq", "solve", "qr", "det"):
            patch.setattr(np.linalg, name, wrap_function(getattr(np.linalg, name)))
        verdict = check_trace(path).to_data()
    assert calls
    return verdict


def train_with_redrawn_action(path, seed):
    """Record a SARSA agent that redraws A′ and has `γ −` in place of `γ·`."""
    Q, rng = np.zeros((12, 4)), random.Random(seed)

    def choose_action(S):
        if rng.random() < 0.2:
            return rng.randrange(4)
        return rng.choice(np.flatnonzero(Q[S] == Q[S].max()).tolist())

    with record(Cliff(limit=60), Q, path) as env:
        for _ in range(20):
            S, done = env.reset()[0], False
            A = choose_action(S)
            while not done:
                S2, R, terminated, truncated, _ = env.step(A)
                A2, done = choose_action(S2), terminated or truncated
                redrawn = rng.randrange(4) if rng.random() < 0.2 else A2
                Q[S, A] += 0.1 * (R + 0.9 - Q[S2, redrawn] - Q[S, A])
                S, A = S2, A2
    return path


@pytest.mark.parametrize("seed", [0, 2])
def test_noise_does_not_change_a_recovered_formula(seed, tmp_path):
    path = train_with_redrawn_action(tmp_path / "a.trace", seed)
    expected = check_trace(path).to_data()
    assert expected["formula"] == "Q(S,A) ← 0.9·Q(S,A) + 0.1·R − 0.1·Q(S′,A′) + 0.09"
    for noise_seed in NOISE_SEEDS:
        assert check_with_noise(path, noise_seed) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": np.float16, "alpha": 0.375, "gamma": 0.995},
        {"algo": "expected-sarsa", "epsilon_decay": "linear", "alpha_decay": "factor"},
        {"algo": "expected-sarsa", "defect": "wrong-expectation"},
        {"algo": "sarsa-lambda", "defect": "per-pair-trace-error"},
        {"algo": "n-step-sarsa", "defect": "n-step-off-by-one", "defect_variant": 1},
        {"algo": "q-learning", "gamma": 0.0},
    ],
    ids=str,
)
def test_noise_does_not_change_fitted_settings(settings, tmp_path):
    path = AgentConfig(episodes=8, **settings).train(tmp_path / "a.trace")
    expected = check_trace(path).to_data()
    for noise_seed in NOISE_SEEDS:
        assert check_with_noise(path, noise_seed) == expected


@pytest.mark.parametrize("seed", range(5))
def test_estimate_mode_selects_largest_cluster(seed):
    values = add_noise(np.repeat([0.1, 0.5, 0.7], [15, 30, 15]), np.random.default_rng(seed))
    assert estimate_mode(values) == pytest.approx(0.5)


@pytest.mark.parametrize("error", [-3e-13, -1e-16, 1e-16, 3e-13])
def test_noise_does_not_change_rounding_at_a_midpoint(error):
    assert list_roundings(0.125 + error) == [(0.12,), (0.125,)]
    assert list_roundings(error) == [(0.0,)]
    assert find_shortest_decimal(0.15 + error, 0.35 + error) == 0.2


def test_an_absent_term_has_a_weight_of_exactly_0():
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    weights = solve_in_groups(np.arange(0, 30, 10), [first, second], 0.3 * first)
    assert weights[0] == pytest.approx(0.3)
    assert weights[1].tolist() == [0, 0, 0]


def test_columns_that_differ_by_rounding_error_are_collinear():
    matrix = np.array([[1, 1], [1, 1 + 4e-15]])
    assert solve_least_squares(matrix, np.array([2.0, 2.0])) == pytest.approx([1, 1])
