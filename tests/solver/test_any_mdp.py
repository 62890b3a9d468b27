"""The solver on MDPs with missing actions, a start distribution and termination per outcome."""

import numpy as np
import pytest

from tdtui.solver import exact
from tdtui.solver.path import find_greedy_path
from tdtui.solver.step_limit import compute_best_return
from tdtui.worlds.tabular import TransitionList, build_tabular_table
from tdtui.worlds.transitions import TERMINAL
from tests.support.mdps import COMMUTE, make_mdp
from tests.support.random_mdps import make_random_mdp
from tests.support.small_worlds import make_grid

STARTS = np.array([0.125, 0.625, 0.25, 0, 0, 0, 0])


def iterate_values(table, gamma, combine, sweep_count=260):
    """Return V after `sweep_count` sweeps. `combine` maps a state and its {action: Q} to V."""
    outcomes, V = table.outcomes, [0.0] * table.shape[0]
    probability, reward = outcomes.probability.tolist(), outcomes.reward.tolist()
    next_state = outcomes.next_state.tolist()
    discount = (gamma * (outcomes.events & TERMINAL == 0)).tolist()
    ranges = [
        {A: table.get_outcome_range(S, A) for A in np.flatnonzero(row)}
        for S, row in enumerate(table.is_available)
    ]

    def back_up(indices):
        return sum(probability[i] * (reward[i] + discount[i] * V[next_state[i]]) for i in indices)

    for _ in range(sweep_count):
        V = [combine(S, {A: back_up(r) for A, r in row.items()}) for S, row in enumerate(ranges)]
    return np.array(V)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("epsilon", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_solution_equals_plain_value_iteration(gamma, epsilon, seed):
    table = make_random_mdp(seed, (1, 2, 4), 32, reward_range=(-3, seed - 1)).table
    expected = iterate_values(
        table,
        gamma,
        lambda _, Q: (1 - epsilon) * max(Q.values()) + epsilon * sum(Q.values()) / len(Q),
    )
    solution = exact.solve_mdp(table, gamma, epsilon)
    np.testing.assert_allclose(solution.V, expected)
    assert solution.start_value == pytest.approx(STARTS @ expected)
    assert np.array_equal(np.isnan(solution.Q), table.is_missing)
    assert not solution.policy[table.is_missing].any()
    np.testing.assert_allclose(exact.evaluate_policy(table, solution.policy, gamma).V, expected)


def test_returns_within_a_step_limit():
    table = make_random_mdp(0, (1, 2, 4), 32).table
    best = iterate_values(table, 1, lambda _, Q: max(Q.values()), 5)
    assert compute_best_return(table, 5) == pytest.approx(STARTS @ best)
    random = STARTS @ iterate_values(table, 1, lambda _, Q: sum(Q.values()) / len(Q), 5)
    policy = exact.compute_epsilon_greedy_policy(table.is_available, 0.5, table.is_missing)
    assert exact.compute_expected_return(table, policy, 5) == pytest.approx(random)
    bits = (table.is_available << np.arange(32)).sum(axis=1).astype(np.uint32)
    assert exact.make_greedy_evaluator(table, 5)(bits[None]) == pytest.approx([random])


def test_a_missing_action_is_no_exit_from_an_endless_loop():
    rows = [("a", "quit", 1, "end", -100), ("a", "go", 1, "b", 0), ("b", "stay", 1, "b", -1)]
    assert exact.solve_mdp(make_mdp(rows).table, 0.5).V.tolist() == [-1, -2, 0]
    assert exact.solve_mdp(make_mdp(rows).table, 1).start_value == -100
    with pytest.raises(exact.NoFiniteSolutionError):
        exact.solve_mdp(make_mdp(rows[1:]).table, 1)


def test_greedy_path_ignores_missing_actions():
    table = COMMUTE.table
    Q = exact.solve_mdp(table, 1).Q
    assert find_greedy_path(table, Q).states == (0, 1, 2, 3)
    Q[2] = -2, -1, 0  # a state with one action is no tie
    assert find_greedy_path(table, Q).outcome == "loops"
    Q[0] = -1, -1, 0
    assert find_greedy_path(table, Q).outcome == "undecided"


def test_a_state_that_is_entered_only_on_termination_is_not_reachable():
    columns = [0, 1], [0, 0], [1.0, 1.0], [1, 1], [1.0, 1.0], [True, False]
    table = build_tabular_table(TransitionList(*map(np.array, columns)), 1, np.array([1.0, 0]))
    assert table.is_reachable.tolist() == [True, False]
    assert exact.solve_mdp(table, 1).start_value == 1


def test_path_is_undecided_if_only_the_action_order_leads_to_the_goal():
    table = make_grid("G", ".", "S")
    Q = np.zeros(table.shape)
    assert find_greedy_path(table, Q).outcome == "undecided"
    Q[1, 0] = 1
    assert find_greedy_path(table, Q).steps == 2
