"""The three methods, against published values, a plain implementation and the exact solver."""

import numpy as np
import pytest

from tdtui.planning.backup import describe_backup
from tdtui.planning.planner import Planner, run_sweeps
from tdtui.planning.problem import Problem
from tdtui.planning.settings import PlanSettings
from tdtui.settings import make_default_settings
from tdtui.solver import exact
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_grid import PolicyGrid
from tdtui.worlds.transitions import TERMINAL
from tests.support.mdps import COMMUTE, make_mdp

MAX_TEST_SWEEPS = 20_000


def make_problem(world, method=None, is_in_place=False, limit=1_000, **values):
    world = load_world(world) if isinstance(world, str) else world
    variant = make_default_settings(world).replace_values({"epsilon": 0} | values)
    settings = PlanSettings.from_variant(variant, method, is_in_place)
    return Problem(world, settings.replace_value("evaluation-limit", limit))


def run_to_end(problem):
    planner = Planner(problem)
    list(planner.seek_backup(MAX_TEST_SWEEPS * planner.state_count, stops_at_end=True))
    assert planner.is_finished
    return planner


def iterate_plain_backups(table, gamma, is_in_place, is_random):
    """Yield V after each backup of value iteration, or of evaluating the random policy."""
    outcomes, V = table.outcomes, np.zeros(table.shape[0])
    while True:
        source = V if is_in_place else V.copy()
        for S in np.flatnonzero(table.is_actionable):
            Q = []
            for A in np.flatnonzero(table.is_available[S]):
                Q.append(0.0)
                for i in table.get_outcome_range(S, A):
                    future = 0 if outcomes.events[i] & TERMINAL else source[outcomes.next_state[i]]
                    Q[-1] += outcomes.probability[i] * (outcomes.reward[i] + gamma * future)
            V[S] = sum(Q) / len(Q) if is_random else max(Q)
            yield V.copy()


@pytest.mark.parametrize(
    ("sweep_count", "expected"),
    [(3, [-2.4375, -2.9375, -3]), (10, [-6.1380, -8.3524, -8.9673]), (10**6, [-14, -20, -22])],
)
def test_evaluation_matches_example_4_1(sweep_count, expected):
    V = run_sweeps(make_problem("corners", policy="random"), sweep_count).V
    assert V[1:4] == pytest.approx(expected, abs=5e-5)


def test_value_iteration_matches_cs188():
    problem = make_problem("four-by-three", gamma=0.9, step_reward=0)
    assert run_sweeps(problem, 2).V[2] == pytest.approx(0.72)
    assert run_sweeps(problem, 5).V[:4] == pytest.approx([0.5076, 0.7155, 0.8409, 1], abs=5e-5)
    assert problem.compute_start_value(run_sweeps(problem, 100).V) == pytest.approx(0.4907, 1e-4)


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize("name", ["cliff", "four-by-three", "teleport", "windy-stochastic", None])
def test_every_backup_matches_a_plain_implementation(name, is_in_place, is_random):
    policy = "random" if is_random else "own"
    problem = make_problem(name or COMMUTE, None, is_in_place, gamma=0.9, policy=policy)
    planner = Planner(problem)
    expected_values = iterate_plain_backups(problem.table, 0.9, is_in_place, is_random)
    for backup_count in range(1, 3 * planner.state_count + 1):
        list(planner.seek_backup(backup_count))
        assert np.allclose(planner.values, next(expected_values), rtol=0, atol=1e-11)
        backup = describe_backup(planner, planner.last_state)
        mean = sum(action.probability * action.value for action in backup.actions)
        assert mean == pytest.approx(planner.values[backup.state], rel=1e-5)


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cliff", {}),
        ("four-by-three", {}),
        ("teleport", {}),
        ("corners", {}),
        ("frozen-lake", {"gamma": 1, "slip": 0}),  # every safe action ties
    ],
)
def test_control_methods_reach_the_optimal_values(name, values, is_in_place, method):
    problem = make_problem(name, method, is_in_place, limit=30, **values)
    planner = run_to_end(problem)
    assert np.allclose(planner.values, exact.solve_mdp(problem.table, problem.gamma).V, atol=1e-4)
    assert problem.get_divergence(planner.sweep.index) is None


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
def test_missing_actions_are_never_chosen(method):
    planner = run_to_end(make_problem(COMMUTE, method))
    assert planner.values[:3] == pytest.approx([-4, -3, -1], abs=1e-4)
    assert not (planner.policy & ~COMMUTE.table.is_available).any()


def make_upward_policy(world):
    mask = np.zeros(world.table.shape, bool)
    mask[:, world.actions.index("up")] = True
    return PolicyGrid.from_action_mask("up", world, mask).text


def test_policy_iteration_recovers_from_an_improper_policy():
    world = load_world("cliff")
    problem = make_problem(world, "policy-iteration", limit=50, policy=make_upward_policy(world))
    assert problem.compute_start_value(run_to_end(problem).values) == pytest.approx(-13)


def test_evaluating_an_improper_policy_reports_divergence():
    world = load_world("cliff")
    problem = make_problem(world, policy=make_upward_policy(world))
    divergence = problem.get_divergence(run_to_end(problem).sweep.index)
    assert divergence.describe(world).startswith("Diverges at (0,0) and 36 other states")


@pytest.mark.parametrize(
    ("method", "rewards"),
    [
        ("value-iteration", (2, -1)),
        ("value-iteration", (1, -1)),  # the values oscillate
        ("policy-iteration", (1, 1)),
        ("policy-iteration", (2, -1)),
    ],
)
def test_a_cycle_with_no_finite_value_ends_the_run(method, rewards):
    world = make_mdp(
        [("a", "go", 1, "b", rewards[0]), ("b", "go", 1, "a", rewards[1]), ("a", "quit", 1, "z", 0)]
    )
    problem = make_problem(world, method)
    assert problem.get_divergence(run_to_end(problem).sweep.index).is_unbounded[:2].all()


def test_an_enclosed_cell_does_not_stop_the_others_early():
    problem = make_problem(World("corridor", (".#S" + "." * 150 + "G",)))
    planner = run_to_end(problem)
    assert problem.compute_start_value(planner.values) == -151
    assert problem.get_divergence(planner.sweep.index).is_unbounded.nonzero()[0].tolist() == [0]


def test_going_back_restores_each_position_from_few_checkpoints():
    planner, history = Planner(make_problem("cliff", "policy-iteration", True, limit=40)), {}
    for backup_count in range(0, 300 * planner.state_count, 311):
        list(planner.seek_backup(backup_count))
        history[backup_count] = planner.values, planner.policy, planner.max_changes.tobytes()
    assert len(planner._checkpoints) <= 20
    for backup_count, (values, policy, max_changes) in reversed(history.items()):
        list(planner.seek_backup(backup_count))
        assert planner.backup_count == backup_count
        assert (planner.values == values).all() and (planner.policy == policy).all()
        assert planner.max_changes.tobytes() == max_changes


@pytest.mark.parametrize("next_state", ["a", "end"])
def test_policy_iteration_gives_a_reward_free_loop_the_value_zero(next_state):
    world = make_mdp([("a", "wait", 1, "a", 0), ("a", "fall", 1, next_state, -100)])
    assert run_to_end(make_problem(world, "policy-iteration")).values[0] == 0


def make_waiting_mdp(*rows):
    return make_mdp([("a", "wait", 1, "a", 0), ("a", "go", 1, "b", 1), *rows])


@pytest.mark.parametrize(
    ("world", "expected"),
    [
        (make_waiting_mdp(("b", "go", 1, "a", -1)), "Diverges at a and 1 other state: a loop's"),
        (make_mdp([("a", "wait", 1, "a", 1e-7), ("a", "quit", 1, "z", 0)]), "Diverges at a: "),
        # Going earns 1 − 2, so waiting is optimal. But the last of any k steps can go and earn 1.
        (make_waiting_mdp(("b", "pay", 1, "z", -2)), "Converged, but the optimal V(a) is 0"),
    ],
)
def test_early_convergence_to_other_than_the_exact_values_has_a_warning(world, expected):
    problem = make_problem(world)
    sweep = run_to_end(problem).sweep
    assert sweep.index < 5 and problem.describe_warning(sweep)[0].startswith(expected)


@pytest.mark.parametrize(
    "world", ["four-by-three", "student", make_waiting_mdp(("b", "pay", 1, "z", 2))]
)
def test_convergence_to_the_exact_values_has_no_warning(world):
    problem = make_problem(world)
    assert problem.describe_warning(run_to_end(problem).sweep) == []
