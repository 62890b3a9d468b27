"""The reference solution of each learner."""

from dataclasses import replace

import numpy as np
import pytest

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import (
    SolverRequest,
    compute_greedy_return,
    compute_reference_solution,
)
from tdtui.settings import Settings, make_default_settings
from tdtui.solver.exact import NoFiniteSolutionError, SolverCancelledError
from tdtui.solver.path import find_greedy_path
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world

UP, RIGHT, DOWN, LEFT = range(4)
CLIFF, OFF_POLICY = load_world("cliff"), Settings("q-learning")


def solve_reference(world, settings, epsilon, is_cancelled=None):
    return compute_reference_solution(
        SolverRequest.from_settings(world, settings, epsilon), is_cancelled
    )


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_reference_solution_of_each_algorithm_on_cliff(algo):
    reference = solve_reference(CLIFF, Settings(algo), 0.1)
    if "sarsa" in algo:
        expected = "best ε-greedy values, ε 0.1", -17.95, -20.71
    elif ALGORITHMS[algo].value_kind == "V":
        expected = "optimal policy's values", -50.80, -50.80
    else:
        expected = "optimal values", -13, -50.80
    assert (
        reference.name,
        round(reference.values[36].max(), 2),
        round(reference.expected_return, 2),
    ) == expected


def test_expected_return_is_undiscounted():
    world = load_world("forbidden")
    assert solve_reference(
        world, make_default_settings(world), 0.1
    ).expected_return == pytest.approx(-14.66, abs=0.005)


def test_negligible_epsilon_gives_optimal_values():
    reference = solve_reference(CLIFF, Settings(), 1e-200)
    assert (reference.name, reference.expected_return) == ("optimal values", -13)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("algo", ["q-learning", "expected-sarsa"])
def test_learner_converges_to_reference_solution(algo, frozen):
    world = World("small", ("...", "SCG"))
    learner = Learner(world, Settings(algo, alpha=1, gamma=0.9, epsilon=0.6))
    learner.advance(10)
    learner.set_policy_frozen(frozen)
    reference = compute_reference_solution(learner.solver_request)
    assert reference.compute_rms_error(learner.values) > 1
    learner.advance(20_000)
    assert reference.compute_rms_error(learner.values) < 1e-6
    assert not reference.find_suboptimal_states(learner.values).any()


def test_frozen_policy_return_is_independent_of_algorithm():
    learner = Learner(CLIFF, replace(OFF_POLICY, max_steps=50, epsilon=0))
    learner.values[:, LEFT] = 1
    learner.set_policy_frozen(True)
    assert compute_reference_solution(learner.solver_request).expected_return == -50


def test_state_errors_and_suboptimal_states():
    reference = solve_reference(World("pocket", ("S.G#.G",)), OFF_POLICY, 0.1)
    Q = np.full((6, 4), 99.0)
    Q[:2] = [[-3 + 1, -2 - 2, -3, -3], [-2, -1 + 0.5, -2, -3]]
    np.testing.assert_array_equal(reference.compute_state_errors(Q), [-2, 0.5, *[np.nan] * 4])
    assert reference.compute_rms_error(Q) == pytest.approx(((1 + 4 + 0.25) / 8) ** 0.5)
    assert reference.find_suboptimal_states(Q).tolist() == [True, *[False] * 5]
    assert not reference.find_suboptimal_states(np.zeros((6, 4))).any()


def test_only_completed_solutions_are_cached():
    world = World("fresh", ("S.G",))
    with pytest.raises(SolverCancelledError):
        solve_reference(world, OFF_POLICY, 0.1, is_cancelled=lambda: True)
    first = solve_reference(world, OFF_POLICY, 0.1)
    assert solve_reference(world, OFF_POLICY, 0.1, is_cancelled=lambda: True).values is first.values
    assert solve_reference(world, OFF_POLICY, 0.5).expected_return < first.expected_return
    assert solve_reference(world, replace(OFF_POLICY, gamma=0.5), 0.1).values[0, RIGHT] == -1.5


def test_cached_solver_error_is_raised_again():
    world = World("unreachable goal", ("S#G",))
    for _ in range(2):
        with pytest.raises(NoFiniteSolutionError, match="γ below 1"):
            solve_reference(world, Settings(), 0.1)


def test_greedy_return_splits_ties_equally():
    assert compute_greedy_return(World("pair", ("SG",)), np.zeros((2, 4)), 10_000) == pytest.approx(
        -4
    )


@pytest.mark.parametrize("slip", [0, 0.2])
@pytest.mark.parametrize("length", [5, 250])
def test_looping_greedy_return_accumulates_until_step_limit(length, slip):
    world = World("corridor", ("S" + "." * length + "G",), slip=slip)
    Q = np.eye(4)[[RIGHT] * length + [LEFT] * 2]
    assert compute_greedy_return(world, Q, 1_000_000) == pytest.approx(-1_000_000, rel=1e-9)


@pytest.mark.parametrize(
    ("row", "actions", "end", "steps"),
    [
        ("S.G", [RIGHT, RIGHT], "goal", 2),
        ("S.G", [RIGHT, LEFT], "loops", None),
        ("SCG", [RIGHT], "falls", None),
        ("SHG", [RIGHT], "falls", None),
        ("S.G", [RIGHT], "undecided", None),
    ],
)
def test_greedy_path_end_reason(row, actions, end, steps):
    Q = np.zeros((3, 4))
    Q[range(len(actions)), actions] = 1
    path = find_greedy_path(World("row", (row,)).table, Q)
    assert (path.outcome, path.steps) == (end, steps)


@pytest.mark.parametrize("follower", ["td", "sarsa", "q-learning"])
def test_follower_converges_to_reference_solution_of_leader_policy(follower):
    world = World("small", ("...", "S.G"))
    base = Settings(alpha=1, gamma=0.5, epsilon=0.6, alpha_decay="visits")
    leader = replace(base, algo="q-learning", alpha_decay="none")
    learner = Learner(world, replace(base, algo=follower, leader=leader))
    learner.advance(60_000)
    reference = compute_reference_solution(learner.solver_request)
    assert reference.compute_rms_error(learner.values) < 0.02
    standalone_reference = solve_reference(world, replace(base, algo=follower, epsilon=0.1), 0.1)
    assert (standalone_reference.compute_rms_error(learner.values) < 0.02) == (
        follower == "q-learning"
    )
