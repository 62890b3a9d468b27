import numpy as np
import pytest

from tdtui.experiments.theory import compute_lambda_weights, compute_target_distributions
from tdtui.worlds.grid import World


@pytest.mark.parametrize(
    ("lam", "weights"), [(0.5, [0.5, 0.25, 0.125, 0.125]), (0, [1, 0, 0, 0]), (1, [0, 0, 0, 1])]
)
def test_lambda_weights_match_closed_form(lam, weights):
    assert compute_lambda_weights(lam, 4).tolist() == weights


def test_expected_sarsa_target_has_sarsa_mean_and_zero_variance():
    table, Q = World("row", ("S.G",)).table, np.full((3, 4), 99.0)
    Q[1] = 2, 2, 0, -8
    pi = np.array([0.475, 0.475, 0.025, 0.025])
    sarsa, expected, q_learning = compute_target_distributions(table, Q, lambda _: pi, 0.5, 0, 1)
    assert sarsa.values.tolist() == [-5, -1, 0]
    assert sarsa.probabilities == pytest.approx([0.025, 0.025, 0.95])
    assert sarsa.mean == pytest.approx(-0.15) == expected.mean
    assert (sarsa.sd**2, expected.sd) == (pytest.approx(0.65 - 0.15**2), 0)
    assert q_learning.values.tolist() == [0]


def test_slip_adds_variance_to_every_target_and_terminal_value_is_zero():
    table, Q = World("row", ("SG",), slip=0.5).table, np.full((2, 4), -10.0)
    distributions = compute_target_distributions(table, Q, lambda _: np.full(4, 0.25), 1.0, 0, 1)
    actual = {d.algo: (d.values.tolist(), d.mean, d.sd) for d in distributions}
    assert actual == dict.fromkeys(["sarsa", "expected-sarsa", "q-learning"], ([-11, -1], -6, 5))
