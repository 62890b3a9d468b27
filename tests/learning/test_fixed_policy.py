"""Fixed policies, and the values that are learned under them."""

from dataclasses import replace

import numpy as np
import pytest

from tdtui.errors import InputError
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_settings
from tdtui.learning.reference_solution import SolverRequest, compute_reference_solution
from tdtui.learning.seed_runs import MetricOptions, list_required_kernels, run_seeds
from tdtui.settings import Settings, make_default_settings
from tdtui.solver.path import find_greedy_path
from tdtui.timeline.edits import Change, EditWorld
from tdtui.timeline.run import Run
from tdtui.worlds.editing import resize_world
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_grid import PolicyGrid

CLIFF = load_world("cliff")


def make_policy_text(*rows):
    return PolicyGrid("mine", tuple(tuple(cell.strip(".") for cell in row) for row in rows)).text


TOP_ROW_POLICY = make_policy_text("→" * 11 + "↓", "↑" * 11 + "↓", "↑" * 11 + "↓", "↑" + "." * 11)


@pytest.mark.parametrize(
    ("policy", "epsilon", "expected_value"),
    [
        ("random", 0.1, -65_375.13),
        (TOP_ROW_POLICY, 0, -17),
        (TOP_ROW_POLICY, 0.1, -22.2728),
        ("optimal", 0, -13),
    ],
)
def test_start_state_value_of_fixed_policy(policy, epsilon, expected_value):
    reference = compute_reference_solution(
        SolverRequest.from_settings(CLIFF, Settings("td", policy=policy, epsilon=epsilon))
    )
    assert reference.values[36, 0] == pytest.approx(expected_value, abs=0.005)


def test_fixed_policy_is_evaluated_by_sarsa_and_optimized_by_q_learning():
    world, start_value_by_algo = World("small", ("...", "SCG")), {}
    for algo in ("expected-sarsa", "q-learning"):
        learner = Learner(world, Settings(algo, alpha=1, gamma=0.9, policy="random"))
        learner.advance(20_000)
        assert (
            compute_reference_solution(learner.solver_request).compute_rms_error(learner.values)
            < 1e-6
        )
        start_value_by_algo[algo] = learner.values[3].max()
    assert start_value_by_algo["q-learning"] == pytest.approx(-3.439)
    assert start_value_by_algo["expected-sarsa"] < -50
    assert find_greedy_path(world.table, learner.action_preferences).steps == 4


def test_v_learner_defaults_to_random_policy_if_goal_is_unreachable():
    world = World("unreachable goal", ("S.#G",))
    assert Learner(world, Settings("td")).policy_name == "random policy"
    with pytest.raises(InputError, match="no optimal policy"):
        Learner(world, Settings("td", policy="optimal"))


def test_nonterminating_policy_error_at_gamma_1_names_a_cycle_cell():
    world, settings = (
        World("row", ("S...G",)),
        Settings("td", epsilon=0, policy=make_policy_text("→→→←.")),
    )
    with pytest.raises(InputError, match=r"never ends once it reaches \(0,2\)"):
        Learner(world, settings)
    learner = Learner(world, replace(settings, gamma=0.5))
    replace_settings(learner, settings)
    with pytest.raises(InputError, match=r"\(0,2\)"):
        compute_reference_solution(learner.solver_request)


@pytest.mark.parametrize(
    "edit", [EditWorld(resize_world(CLIFF, 5, 12)), Change("policy", make_policy_text("→."))]
)
def test_edit_that_invalidates_policy_changes_no_lane(edit):
    run = Run.of(CLIFF, [Settings(), Settings("td", policy=TOP_ROW_POLICY)])
    with pytest.raises(InputError, match="does not fit"):
        run.apply(edit)
    assert (run.lanes[0].world, run.lanes[0].settings, run.edits) == (CLIFF, Settings(), [])


@pytest.mark.parametrize(
    ("name", "overrides", "episodes", "mean", "spread"),
    [
        ("random-walk", {"algo": "td", "alpha": 0.1}, slice(24, 25), 0.0566, 0.0210),
        ("random-walk", {"algo": "monte-carlo", "alpha": 0.04}, slice(24, 25), 0.1333, 0.0519),
        ("random-walk-19", {"algo": "n-step-td", "n": 4, "alpha": 0.4}, slice(10), 0.2634, 0.0488),
        (
            "random-walk-19",
            {"algo": "td-lambda", "lam": 0.8, "alpha": 0.3},
            slice(10),
            0.2618,
            0.0498,
        ),
    ],
)
def test_errors_on_the_random_walks_match_an_independent_implementation(
    name, overrides, episodes, mean, spread
):
    world, run_count = load_world(name), 300
    settings = make_default_settings(world).replace_values(
        {"policy": "random", "trace": "accumulating", **overrides}
    )
    options = MetricOptions(
        error_reference=compute_reference_solution(SolverRequest.from_settings(world, settings))
    )
    engine.load_kernels(list_required_kernels(world, settings, collects_metrics=True))
    errors = run_seeds(world, settings, range(run_count), episodes.stop, options).rms_error[
        :, episodes
    ]
    assert errors.mean() == pytest.approx(mean, abs=3.5 * spread / run_count**0.5)


@pytest.mark.parametrize("algo", ["sarsa", "double-q", "dyna-q", "n-step-td", "q-lambda"])
@pytest.mark.parametrize("shared", [False, True])
def test_run_seeds_matches_separate_learners_in_every_episode(algo, shared, monkeypatch):
    monkeypatch.setattr("tdtui.learning.seed_runs._GREEDY_BUFFER_SIZE", 16 * 4)
    world = load_world("frozen-lake")
    settings = Settings(algo, gamma=0.9, q0=0.5, planning=2, max_steps=9, alpha_decay=0.99)
    settings = replace(settings, leader=replace(settings, algo="q-learning") if shared else None)
    reference, greedy_bits = (
        compute_reference_solution(SolverRequest.from_settings(world, settings)),
        np.zeros((3, 10, 16), int),
    )

    def record_greedy_policies(run, first, bits):
        greedy_bits[run, first : first + len(bits)] = bits

    if algo == "sarsa":  # a subprocess compiles the leader's kernel
        monkeypatch.setattr("tdtui.learning.jit.compiler_process.MAX_PROCESS_COUNT", 2)
        engine.load_kernels(list_required_kernels(world, settings, collects_metrics=True))
    results = run_seeds(
        world, settings, [3, 9, 4], 10, MetricOptions(reference, True, record_greedy_policies)
    )
    for i, seed in enumerate([3, 9, 4]):
        run = Learner(world, replace(settings, seed=seed))
        for episode in range(10):
            run.advance(target_episode_count=episode + 1)
            assert results.rms_error[i, episode] == pytest.approx(
                reference.compute_rms_error(run.values)
            )
            assert results.start_value[i, episode] == run.state_values[0]
            is_greedy = run.values == run.state_values[:, None]
            assert np.array_equal(
                greedy_bits[i, episode], is_greedy @ (1 << np.arange(is_greedy.shape[1]))
            )
        assert np.array_equal(results.values[i], run.values)
        assert np.array_equal(results.totals["return"][i], run.get_totals("return")[:11])
        assert (results.step_counts[i], results.fall_counts[i], results.goal_counts[i]) == (
            run.step_count,
            run.fall_count,
            run.goal_count,
        )


def test_start_value_is_the_mean_over_the_starts():
    world = World("two starts", ("SG.S",))
    results = run_seeds(
        world, Settings("q-learning", alpha=1), [0], 200, MetricOptions(records_start_value=True)
    )
    assert results.start_value[0, -1] == -1.5


def test_nonterminating_random_policy_has_no_values_at_gamma_1():
    with pytest.raises(InputError, match="the random policy never ends"):
        compute_reference_solution(
            SolverRequest.from_settings(World("unreachable goal", ("S.#G",)), Settings("td"))
        )
