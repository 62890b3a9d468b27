"""Learning curves compared with 2,000 seeds of an independent implementation, and with the book."""

import math
from functools import cache

import numpy as np
import pytest

import tdtui
from tdtui.experiments.demonstrations import DEMONSTRATION_BY_FIGURE
from tdtui.experiments.experiment import Experiment
from tdtui.experiments.figures import FIGURES
from tdtui.settings import variants

pytest.importorskip("numba")

RUN_COUNT = 300
N_STEP = {"algo": "n-step-sarsa", "n": 4, "alpha": 0.3}
TRACES = {"algo": "sarsa-lambda", "lam": 0.6, "alpha": 0.3}

# World, settings, first and last 100 episodes (mean, sd between seeds), fractions of greedy paths.
CURVES = [
    ("cliff", {"algo": "sarsa"}, (-71.31, 6.43), (-26.93, 6.52), {17: 0.78, "loops": 0.16}),
    ("cliff", {"algo": "q-learning"}, (-80.62, 7.10), (-50.07, 7.17), {13: 1}),
    ("cliff", {"algo": "expected-sarsa"}, (-56.16, 3.21), (-20.79, 2.04), {15: 0.999}),
    ("cliff", {"algo": "double-q"}, (-105.99, 21.80), (-24.80, 5.71), {17: 0.92}),
    ("cliff", N_STEP, (-71.51, 14.62), (-31.49, 10.18), {"loops": 0.16}),
    ("cliff", TRACES, (-59.60, 6.95), (-24.55, 5.16), {17: 0.89}),
    ("cliff", TRACES | {"trace": "accumulating"}, (-57.19, 6.99), (-24.63, 5.20), {17: 0.88}),
    ("windy", {"algo": "sarsa"}, (-59.67, 1.90), (-19.32, 1.65), {15: 0.29, "loops": 0.19}),
    ("windy", {"algo": "q-learning"}, (-53.92, 0.44), (-16.19, 0.26), {15: 1}),
    ("windy-stochastic", {"algo": "sarsa"}, (-112.78, 12.11), (-37.64, 12.78), {}),
    ("forbidden", {"algo": "sarsa"}, (-60.79, 1.56), (-18.84, 3.02), {11: 0.83, "loops": 0.17}),
    ("forbidden", {"algo": "q-learning"}, (-58.27, 1.00), (-15.40, 0.81), {11: 1}),
]
TOLERANCE_PER_SD = 4 * math.sqrt(1 / RUN_COUNT + 1 / 2000)  # four standard errors of the difference


@pytest.mark.parametrize(("world", "settings", "first", "last", "paths"), CURVES)
def test_learning_curves_match_independent_implementation(world, settings, first, last, paths):
    [result] = tdtui.run(world, runs=RUN_COUNT, **settings)
    assert result.diverged == 0
    assert result.early.mean == pytest.approx(first[0], abs=first[1] * TOLERANCE_PER_SD)
    assert result.late.mean == pytest.approx(last[0], abs=last[1] * TOLERANCE_PER_SD)
    assert result.each["early_return"].std() == pytest.approx(first[1], rel=0.35)
    for outcome, fraction in paths.items():
        tolerance = math.sqrt(fraction * (1 - fraction)) * TOLERANCE_PER_SD
        assert result.paths[outcome] / RUN_COUNT == pytest.approx(fraction, abs=tolerance)


@pytest.mark.parametrize(
    ("algo", "expected_returns"),
    [
        ("sarsa", [-140, -83, -71, -69, -69, -72]),
        ("q-learning", [-150, -93, -81, -75, -73, -75]),
        ("expected-sarsa", [-134, -73, -56, -50, -45, -44]),
    ],
)
def test_interim_returns_match_figure_6_3(algo, expected_returns):
    alphas = [0.1, 0.3, 0.5, 0.7, 0.9, 1.0]
    results = tdtui.run("cliff", algo=algo, alpha=alphas, episodes=100, runs=200)
    for result, value in zip(results, expected_returns, strict=True):
        assert result.overall.mean == pytest.approx(value, abs=2 + 1.5 * result.overall.margin)


def test_asymptotic_returns_match_figure_6_3():
    world = tdtui.load_world("cliff")
    experiment_variants = variants(world, {"alpha": [0.1, 0.3, 0.5, 0.7]})
    experiment_variants += variants(world, {"algo": ["q-learning", "expected-sarsa"]})
    means = [
        result.overall.mean for result in Experiment(world, experiment_variants, 100_000).run()
    ]
    assert means == pytest.approx([-22, -23, -27, -38, -51, -21], abs=2.5)


def test_windy_takes_7770_steps_for_170_episodes():
    [line] = tdtui.figure("windy", runs=RUN_COUNT).to_data()["plots"][0]["lines"]
    assert (line["x"][-1], line["y"][-1]) == (pytest.approx(7770, rel=0.01), 170)


def test_more_planning_steps_solve_maze_in_fewer_episodes():
    none, some, much = (result.mean_length for result in tdtui.figure("dyna"))
    assert none[4] > 100 > some[4]
    assert some[1:3].sum() > much[1:3].sum()
    assert np.array([none[-5:], some[-5:], much[-5:]]) == pytest.approx(17, abs=2)


def test_larger_n_trades_bias_for_variance():
    results = tdtui.figure("n-step", runs=100)
    bias, spread, total = (line["y"] for line in results.to_data()["plots"][0]["lines"])
    assert bias[0] > 4 * bias[-1] and spread[-1] > 10 * spread[0]
    assert 0 < np.argmin(total) < len(total) - 1
    # A random walk's mean return estimates the exact value that the errors are measured from.
    learned, mean_return = results[0].estimate_field("start_mean_q").mean, results[0].overall
    assert learned - bias[0] == pytest.approx(mean_return.mean, abs=2 * mean_return.margin)


def test_only_demonstrations_have_no_trials():
    names = {name for name, figure in FIGURES.items() if not figure.trials}
    assert names == set(DEMONSTRATION_BY_FIGURE)


@pytest.mark.parametrize("name", [name for name in FIGURES if name not in DEMONSTRATION_BY_FIGURE])
def test_trial_settings_do_not_depend_on_world_defaults(name):
    assert FIGURES[name].trials
    for trial in FIGURES[name].trials:
        assert {"algo", "alpha", "gamma"} <= set(trial.settings)
        assert "epsilon" in trial.settings or trial.settings["policy"] == ["random"]


@cache
def run_figure(name, runs=None):
    return tdtui.figure(name, runs=runs)


def get_plots(name):
    return run_figure(name).to_data()["plots"]


def is_near(actual, mean, sd, runs):
    """Return whether `actual` is within about four standard errors of the reference `mean`."""
    return actual == pytest.approx(mean, abs=4.1 * sd / math.sqrt(runs))


@pytest.mark.parametrize(
    ("label", "after_25", "after_100"),
    [
        ("TD(0), α 0.05", (0.1097, 0.0065), (0.0352, 0.0163)),
        ("TD(0), α 0.1", (0.0566, 0.0210), (0.0553, 0.0228)),
        ("TD(0), α 0.15", (0.0576, 0.0280), (0.0703, 0.0276)),
        ("Monte Carlo, α 0.01", (0.1827, 0.0146), (0.0971, 0.0232)),
        ("Monte Carlo, α 0.04", (0.1333, 0.0519), (0.1081, 0.0545)),
    ],
)
def test_random_walk_errors_match_reference(label, after_25, after_100):
    errors = run_figure("random-walk", 1000)[label].mean_error
    assert is_near(errors[24], *after_25, 1000) and is_near(errors[99], *after_100, 1000)


@pytest.mark.parametrize(
    ("name", "label", "alpha", "mean", "sd"),
    [
        ("n-step-td", "n 1", 0.8, 0.3451, 0.0194),
        ("n-step-td", "n 4", 0.4, 0.2634, 0.0488),
        ("n-step-td", "n 16", 0.15, 0.3109, 0.0505),
        ("td-lambda", "λ 0.4", 0.6, 0.2788, 0.0356),
        ("td-lambda", "λ 0.8", 0.3, 0.2618, 0.0498),
    ],
)
def test_alpha_sweep_errors_on_19_state_walk_match_reference(name, label, alpha, mean, sd):
    [line] = [line for line in get_plots(name)[0]["lines"] if line["label"] == label]
    assert is_near(line["y"][line["x"].index(alpha)], mean, sd, 100)


def test_sweep_omits_point_with_diverged_runs():
    assert get_plots("td-lambda")[0]["lines"][-1]["y"][-1] is None
    assert run_figure("td-lambda")[-1].diverged > 0


def test_q_learning_overestimates_start_value_and_double_q_does_not():
    q_learning, double_q = (result.mean_start_value[-1] for result in run_figure("max-bias"))
    assert is_near(q_learning, 14.51, 5.36, 500) and is_near(double_q, -1.12, 3.68, 500)
    assert get_plots("max-bias")[0]["levels"][0]["y"] == pytest.approx(1.4344, abs=5e-5)


def test_greedy_path_shortens_as_epsilon_decreases():
    learned, best = get_plots("epsilon")[0]["lines"]
    assert best["x"] == [0.003, 0.007, 0.008, 0.02, 0.05, 0.1, 0.2]
    assert learned["y"] == best["y"] == [13, 13, 15, 15, 15, 15, 17]


def test_backups_figure_updates_one_ten_and_all_values():
    one, ten, traces = (line["y"] for line in get_plots("backups")[0]["lines"])
    assert (one, ten) == ([0] * 15 + [0.5], [0] * 6 + [0.5] * 10)
    assert traces == pytest.approx([0.5 * 0.9**age for age in reversed(range(16))])


def test_sarsa_targets_average_to_expected_sarsa_target():
    sarsa, expected = (line["y"] for line in get_plots("targets")[0]["lines"])
    assert len(set(expected)) == 1 and min(sarsa) == pytest.approx(-120.7077 - 1, abs=1e-4)
    assert is_near(np.mean(sarsa), expected[0], np.std(sarsa), len(sarsa))


def test_dyna_q_plus_finds_the_shortcut_as_in_the_reference():
    dyna, plus = run_figure("shortcut-maze")
    for result, late, total in (
        (dyna, (54.8, 1.7), (287.9, 30.5)),
        (plus, (80.8, 1.8), (364.2, 8)),
    ):
        assert is_near(result.estimate("cumulative-reward", "late").mean, *late, result.runs)
        assert is_near(result.mean_cumulative_reward[-1], *total, result.runs)


def test_dyna_q_plus_recovers_sooner_from_the_blocked_path():
    dyna, plus = (result.estimate("cumulative-reward") for result in run_figure("blocking-maze"))
    assert plus.mean - plus.margin > dyna.mean + dyna.margin


def test_off_policy_error_falls_from_the_size_of_zhaos_values():
    [line] = get_plots("off-policy")[0]["lines"]
    rows = "5.8 5.6 6.2 6.5 5.8 6.5 7.2 8 7.2 6.5 7.2 8 10 8 7.2 8 10 10 10 8 7.2 9 10 9 8.1"
    initial_error = np.sqrt(np.mean(np.array(rows.split(), float) ** 2))
    assert (line["x"][0], line["x"][-1]) == (0, 100_000)
    assert line["y"][0] == pytest.approx(initial_error, abs=0.05) and line["y"][-1] < 0.05


def test_evaluation_figure_matches_figure_4_1():
    grids = {grid.title: grid for grid in DEMONSTRATION_BY_FIGURE["evaluation"]()[2].grids}
    assert grids["k = 10"].tables.values[1:4, 0] == pytest.approx([-6.138, -8.3524, -8.9673], 1e-4)
    assert grids["k = ∞"].tables.values[1:4, 0] == pytest.approx([-14, -20, -22])
    assert ["not" in grid.caption for grid in grids.values()] == [True] * 3 + [False] * 3
    assert grids["k = 3"].tables.action_preferences[6].tolist() == [0, 0, 1, 1]  # down and left
