"""Worlds that are large enough for sweeps or an iterative method to replace factorizations."""

import numpy as np
import pytest
from support.small_worlds import make_grid

from tdtui.solver import exact, iterative_solver, linear_system, step_limit
from tdtui.worlds.tabular import TransitionList, build_tabular_table
from tdtui.worlds.transitions import TERMINAL

SIDE = 48
ROWS = ("S" + "." * (SIDE - 1), *["." * SIDE] * (SIDE - 2), "." * (SIDE - 1) + "G")
TABLE = make_grid(*ROWS, move_count=8, slip=0.2)


@pytest.fixture
def factorizations(monkeypatch):
    """Return a list that gains the shape of each matrix that the solver factorizes."""
    shapes, factorize = [], linear_system.splu

    def record_factorization(matrix, **options):
        shapes.append(matrix.shape)
        return factorize(matrix, **options)

    monkeypatch.setattr(linear_system, "splu", record_factorization)
    return shapes


def iterate_values(table, gamma, epsilon, sweep_count):
    outcomes, V = table.outcomes, np.zeros(table.shape[0])
    discount = gamma * (outcomes.events & TERMINAL == 0)
    for _ in range(sweep_count):
        targets = outcomes.reward + discount * V[outcomes.next_state]
        Q = np.bincount(table.pair_index, outcomes.probability * targets).reshape(table.shape)
        V = (1 - epsilon) * Q.max(axis=1) + epsilon * Q.mean(axis=1)
    return V


def make_randomly_linked_table(termination_probability, has_one_reward=False, state_count=2500):
    """Build a table of two actions, each with three random successors."""
    rng, rows = np.random.default_rng(5), np.arange(6 * state_count)
    successors = rng.integers(state_count, size=len(rows))
    rewards = 1.0 * (rows == 99) if has_one_reward else rng.uniform(-2, 1, len(rows))
    is_terminated = rng.random(len(rows)) < termination_probability
    probabilities = np.tile([0.5, 0.375, 0.125], 2 * state_count)
    transitions = TransitionList(
        rows // 6, rows // 3 % 2, probabilities, successors, rewards, is_terminated
    )
    return build_tabular_table(transitions, 2, 1.0 * (np.arange(state_count) == 0))


@pytest.mark.parametrize(("gamma", "epsilon"), [(1, 0), (1, 0.1), (0.95, 0)])
def test_values_match_value_iteration(factorizations, gamma, epsilon):
    solution = exact.solve_mdp(TABLE, gamma, epsilon, break_ties=False)
    np.testing.assert_allclose(solution.V, iterate_values(TABLE, gamma, epsilon, 200), rtol=1e-12)
    assert 1 <= len(factorizations) <= 4


@pytest.mark.parametrize(
    ("termination_probability", "has_one_reward", "gamma", "epsilon"),
    [(0.2, False, 1, 0.1), (0, False, 0.9, 0), (0, True, 0.9, 0), (0, True, 0.2, 0.1)],
)
def test_randomly_linked_states_are_solved_without_factorization(
    factorizations, termination_probability, has_one_reward, gamma, epsilon
):
    table = make_randomly_linked_table(termination_probability, has_one_reward)
    expected = iterate_values(table, gamma, epsilon, 400)
    solution = exact.solve_mdp(table, gamma, epsilon, break_ties=False)
    # With one reward, even the tiny values must keep their digits.
    np.testing.assert_allclose(
        solution.V, expected, rtol=1e-12, atol=0 if has_one_reward else 1e-13
    )
    assert not factorizations


def test_stalled_iteration_falls_back_to_factorization(factorizations, monkeypatch):
    monkeypatch.setattr(iterative_solver, "gmres", lambda operator, b, x, **_: (x, 1))
    table = make_randomly_linked_table(0.2)
    solution = exact.evaluate_policy(table, np.full(table.shape, 0.5), 1.0)
    np.testing.assert_allclose(solution.V, iterate_values(table, 1, 1, 400), rtol=1e-12, atol=1e-13)
    assert len(factorizations) == 1


@pytest.mark.parametrize("max_steps", [5_000, 1_000_000])
def test_return_of_an_endless_randomly_linked_chain(factorizations, max_steps):
    table = make_randomly_linked_table(0)
    # After the chain has mixed, each step adds the same reward.
    earlier, later = (iterate_values(table, 1, 1, step_count)[0] for step_count in (100, 200))
    expected = later + (later - earlier) / 100 * (max_steps - 200)
    actual = exact.compute_expected_return(table, np.full(table.shape, 0.5), max_steps)
    assert actual == pytest.approx(expected, rel=1e-8) and not factorizations


def test_grid_whose_cliffs_lead_to_the_start_has_sparse_factors():
    table = make_grid("S" + "." * 99, *["....C" * 20] * 98, "." * 99 + "G")
    mdp = exact.to_sparse_mdp(table, None)
    assert not iterative_solver.has_dense_factors(mdp.build_state_matrix(mdp.is_available))


def test_returns_and_goal_warning_reuse_the_solution(factorizations):
    solution, max_steps = exact.solve_mdp(TABLE, 1.0), 1_000_000
    factorizations.clear()
    expected = pytest.approx(solution.start_value, rel=1e-12)
    assert exact.compute_expected_return(TABLE, solution.policy, max_steps) == expected
    assert step_limit.compute_best_return(TABLE, max_steps, solution=solution) == expected
    assert not step_limit.describe_unreachable_goal(TABLE, max_steps, policy=solution.policy)
    assert not factorizations
    assert "No policy" in step_limit.describe_unreachable_goal(TABLE, 9, policy=solution.policy)
