"""The solver against published values, closed forms and exact fractions."""

import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support.small_worlds import GOAL_ONLY_REWARDS, generate_world, make_grid

from tdtui.settings import make_default_settings
from tdtui.solver import exact
from tdtui.solver.exact import NoFiniteSolutionError, SolverCancelledError
from tdtui.worlds.grid import Rewards, Symbol
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import TERMINAL

BONUS_SYMBOLS = (Symbol("B", 1.0),)
LARGE_GRID_ROWS = (
    "S" + "." * 59,
    *["." * 60] * 28,
    "." * 30 + "B" + "." * 29,
    *["." * 60] * 29,
    "." * 59 + "G",
)


@pytest.mark.parametrize(
    ("name", "steps", "optimal", "exploring"),
    [
        ("cliff", 13, -13, -20.7077),
        ("windy", 15, -14, -16.0483),
        ("windy-king", 7, -6, -7.1869),
        ("windy-king-stay", 7, -6, -7.1665),
        ("windy-stochastic", None, -9.9646, -12.4421),
        ("forbidden", 11, -6.5132, -9.0006),
        ("maze", 14, 0.5133, None),
        ("frozen-lake", None, 0.5420, None),
    ],
)
def test_builtin_start_values_match_known_values(name, steps, optimal, exploring):
    world = load_world(name)
    gamma = make_default_settings(world).gamma
    solution = exact.solve_mdp(world.table, gamma)
    assert solution.start_value == pytest.approx(optimal, abs=5e-5)
    if steps:
        assert solution.path.steps == steps
    if exploring:
        assert exact.solve_mdp(world.table, gamma, 0.1).start_value == pytest.approx(
            exploring, abs=5e-5
        )


def test_epsilon_greedy_optimum_takes_middle_cliff_row():
    world = load_world("cliff")
    solution = exact.solve_mdp(world.table, 1.0, 0.1)
    assert solution.path.steps == 15
    assert solution.Q[world.to_state((3, 0))].max() == pytest.approx(-17.95, abs=0.005)
    assert pytest.approx((solution.policy * solution.Q).sum(axis=1)) == solution.V


def test_values_match_zhao():
    published = [
        [5.8, 5.6, 6.2, 6.5, 5.8],
        [6.5, 7.2, 8.0, 7.2, 6.5],
        [7.2, 8.0, 10.0, 8.0, 7.2],
        [8.0, 10.0, 10.0, 10.0, 8.0],
        [7.2, 9.0, 10.0, 9.0, 8.1],
    ]
    V = exact.solve_mdp(load_world("forbidden-continuing").table, 0.9).V
    np.testing.assert_allclose(V.reshape(5, 5), published, atol=0.051)


def test_slippery_cliff_start_value_matches_known_value():
    pytest.importorskip("gymnasium")
    table = load_world("gym:CliffWalkingSlippery-v1").table
    assert exact.solve_mdp(table, 1.0).start_value == pytest.approx(-64.709, abs=5e-4)


def test_path_reaches_goal_when_safe_actions_tie():
    solution = exact.solve_mdp(replace(load_world("frozen-lake"), slip=0.0).table, 1.0)
    assert solution.best[0].all()
    assert (solution.start_value, solution.path.steps) == (1, 6)


def test_path_reaches_goal_beyond_discount_precision():
    solution = exact.solve_mdp(make_grid("S" + "." * 200 + "G"), 0.5)
    assert (solution.start_value, solution.path.steps) == (-2, 201)


@pytest.mark.parametrize("is_goal_terminal", [True, False])
def test_tie_break_chooses_shortest_path(is_goal_terminal):
    table = make_grid(
        "S" + "." * 200 + "G", is_goal_terminal=is_goal_terminal, rewards=Rewards(goal=0)
    )
    solution = exact.solve_mdp(table, 0.5)
    assert solution.best[0].all() and solution.chosen[0].tolist() == [False, True, False, False]
    assert exact.compute_expected_return(table, solution.policy, 10_000) == pytest.approx(-200)


def test_tie_break_prefers_goal_to_nearer_hole():
    solution = exact.solve_mdp(make_grid("HS..G", rewards=GOAL_ONLY_REWARDS), 0.0)
    assert solution.best[1].all() and solution.chosen[1].tolist() == [False, True, False, False]


def test_tie_break_does_not_cycle_through_nonterminal_goal():
    terminal_symbols = (Symbol("E", 5.0, is_terminal=True),)
    table = make_grid(
        "GS..E", is_goal_terminal=False, symbols=terminal_symbols, rewards=Rewards(step=0, goal=0)
    )
    assert exact.compute_expected_return(table, exact.solve_mdp(table, 1.0).policy, 3) == 5


def test_tiny_values_keep_relative_precision():
    solution = exact.solve_mdp(make_grid("S" + "." * 200 + "G", rewards=GOAL_ONLY_REWARDS), 0.5)
    assert solution.start_value == pytest.approx(0.5**200, rel=1e-12, abs=0)
    assert solution.best[0].tolist() == [False, True, False, False]


def test_random_walk_value_matches_closed_form():
    # Leaving cell k for good takes 4·(k + 1) steps.
    assert exact.solve_mdp(make_grid("S" + "." * 254 + "G"), 1.0, 1.0).start_value == pytest.approx(
        -2 * 255 * 256, abs=1e-8
    )


def test_continuing_value_is_accurate_near_gamma_one():
    table = make_grid("S.G", can_stay=True, is_goal_terminal=False, rewards=GOAL_ONLY_REWARDS)
    assert exact.solve_mdp(table, 0.9999).start_value == pytest.approx(
        0.9999 / (1 - 0.9999), abs=1e-8
    )


@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize("pocket", [".", "B"])
def test_isolated_state_is_nan_without_affecting_others(pocket, epsilon):
    V = exact.solve_mdp(make_grid("S.G#" + pocket, symbols=BONUS_SYMBOLS), 1.0, epsilon).V
    assert np.isnan(V[4])
    assert V[:3] == pytest.approx(exact.solve_mdp(make_grid("S.G"), 1.0, epsilon).V)


def test_zero_reward_cycle_beats_negative_goal_without_exploration():
    table = make_grid("S.G", rewards=Rewards(step=0, goal=-5))
    assert exact.solve_mdp(table, 1.0).start_value == 0
    assert exact.solve_mdp(table, 1.0, 0.1).start_value == pytest.approx(-5)


def test_zero_sum_cycle_raises_only_if_it_could_be_optimal():
    rules = {"symbols": BONUS_SYMBOLS, "rewards": Rewards(edge=-5)}
    assert exact.solve_mdp(make_grid("GS....B", **rules), 1.0).start_value == -1
    with pytest.raises(NoFiniteSolutionError, match="cancel out"):
        exact.solve_mdp(make_grid("G....SB", **rules), 1.0)


@pytest.mark.parametrize(
    ("table", "epsilon", "cause"),
    [
        (make_grid("S.#G"), 0, "go on forever"),
        (make_grid("S.#G"), 0.1, "go on forever"),
        (make_grid("SG#S"), 0, "go on forever"),
        (make_grid("SBG", symbols=BONUS_SYMBOLS), 0, "positive total reward"),
        (
            make_grid("S.BG", symbols=(Symbol("B", 1.001),), rewards=Rewards(edge=-5)),
            0,
            "positive total reward",
        ),
        (load_world("forbidden-continuing").table, 0, "positive total reward"),
        (
            make_grid(*LARGE_GRID_ROWS, slip=0.2, symbols=(Symbol("B", 5),)),
            0,
            "positive total reward",
        ),
        (make_grid("." * 100, "S" + "C" * 98 + "G"), 1.0, "too long"),
    ],
)
def test_nonfinite_error_names_cause_and_fix(table, epsilon, cause):
    with pytest.raises(NoFiniteSolutionError, match=f"{cause}.*0.99"):
        exact.solve_mdp(table, 1.0, epsilon)
    assert np.isfinite(exact.solve_mdp(table, 0.99, epsilon).V).all()


def test_solver_stops_when_cancelled():
    cancel_results = iter([False, False, True])
    with pytest.raises(SolverCancelledError):
        exact.solve_mdp(
            load_world("windy-stochastic").table, 1.0, is_cancelled=lambda: next(cancel_results)
        )


def solve_with_fractions(table, gamma, epsilon, fixed_actions=None):
    """Return V by policy iteration in exact fractions, or that of `fixed_actions` if given."""
    (state_count, action_count), outcomes = table.shape, table.outcomes

    def compute_backup(S, A):
        """Return the coefficients of V in Q(S,A), and then the constant."""
        row = [Fraction(0)] * (state_count + 1)
        for i in table.get_outcome_range(S, A):
            p = Fraction(outcomes.probability[i]).limit_denominator(10_000)
            row[-1] += p * Fraction(str(outcomes.reward[i]))
            if not outcomes.events[i] & TERMINAL:
                row[outcomes.next_state[i]] += gamma * p
        return np.array(row)

    backups = np.array(
        [[compute_backup(S, A) for A in range(action_count)] for S in range(state_count)]
    )
    greedy_actions = np.zeros(state_count, int) if fixed_actions is None else fixed_actions
    while True:
        rows = (1 - epsilon) * backups[range(state_count), greedy_actions] + epsilon * backups.sum(
            1
        ) / action_count
        rows[range(state_count), range(state_count)] -= 1
        for i in range(state_count):
            rows[i] /= -rows[i, i]
            for j in range(state_count):
                if j != i and rows[j, i]:
                    rows[j] += rows[j, i] * rows[i]
        Q = backups @ np.append(rows[:, -1], 1)
        is_improvable = Q.max(axis=1) > Q[range(state_count), greedy_actions]
        if fixed_actions is not None or not is_improvable.any():
            return rows[:, -1].astype(float)
        greedy_actions = np.where(is_improvable, Q.argmax(axis=1), greedy_actions)


def check_against_fractions(seed):
    rng = random.Random(seed)
    table = generate_world(rng).table
    gamma = Fraction(rng.choice(["0", "0.9", "0.9999", "1", "1", "1", "1"]))
    epsilon = Fraction(rng.choice(["0", "0", "0", "0.1", "0.5", "1"]))
    fixed_actions = (
        np.array([rng.randrange(table.shape[1]) for _ in table.is_actionable])
        if seed % 4 == 0
        else None
    )
    # Just short of γ 1, the values are those at 1, or else enormous.
    V = solve_with_fractions(table, min(gamma, 1 - Fraction(1, 10**24)), epsilon, fixed_actions)
    V[np.abs(V) > 1e15] = np.nan

    def solve():
        if fixed_actions is None:
            return exact.solve_mdp(table, float(gamma), float(epsilon))
        policy = exact.compute_epsilon_greedy_policy(
            np.eye(table.shape[1], dtype=bool)[fixed_actions], float(epsilon)
        )
        return exact.evaluate_policy(table, policy, float(gamma))

    if np.isnan(V[table.outcomes.start_states]).any():
        with pytest.raises(NoFiniteSolutionError):
            solve()
        return
    solution = solve()
    np.testing.assert_allclose(solution.V, V, rtol=1e-11, atol=1e-8)
    followed = exact.evaluate_policy(table, solution.policy, float(gamma))
    np.testing.assert_allclose(followed.V[np.isfinite(V)], V[np.isfinite(V)], 1e-11, 1e-8)


@pytest.mark.parametrize("seed", range(200))
def test_random_world_values_match_exact_fractions(seed):
    check_against_fractions(seed)


def evaluate_by_iteration(table, policy, step_count):
    outcomes, V = table.outcomes, np.zeros(len(policy))
    probability = policy.ravel()[table.pair_index] * outcomes.probability
    state, continues = table.pair_index // table.shape[1], outcomes.events & TERMINAL == 0
    for _ in range(step_count):
        V = np.bincount(state, probability * (outcomes.reward + continues * V[outcomes.next_state]))
    return V[outcomes.start_states].mean()


@pytest.mark.parametrize("seed", range(30))
def test_expected_return_matches_iteration_in_random_worlds(seed):
    rng = random.Random(seed)
    table, steps = generate_world(rng).table, rng.choice([1, 2, 7, 100])
    policy = np.random.default_rng(seed).dirichlet(np.ones(table.shape[1]), table.shape[0])
    assert exact.compute_expected_return(table, policy, steps) == pytest.approx(
        evaluate_by_iteration(table, policy, steps), abs=1e-9
    )


@pytest.mark.parametrize("steps", [100, 210, 3_000])
@pytest.mark.parametrize("rightward", [0, 0.07, 0.5, 1])
def test_expected_return_matches_iteration_in_large_world(rightward, steps):
    table = make_grid("S" + ".X" * 104 + "G", rewards=Rewards(goal=500))
    policy = np.full(table.shape, (1 - rightward) / 4)
    policy[:, 1] += rightward
    assert exact.compute_expected_return(table, policy, steps) == pytest.approx(
        evaluate_by_iteration(table, policy, steps), rel=1e-8
    )
