"""The best return within the step limit, against naive backward induction and known values."""

import random
from dataclasses import replace

import numpy as np
import pytest
from support.small_worlds import GOAL_ONLY_REWARDS, generate_world, make_grid

from tdtui.solver import backward_induction, exact, step_limit
from tdtui.worlds.grid import Rewards, Symbol
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import TERMINAL

LAKE = load_world("frozen-lake")
BIG_LAKE = ("S.......", "." * 8, "...H....", ".....H..", "...H....", ".HH...H.", ".H..H.H.")
BIG_LAKE += ("...H...G",)


def run_backward_induction(table, step_count):
    outcomes, V = table.outcomes, np.zeros(table.shape[0])
    continues = outcomes.events & TERMINAL == 0
    for _ in range(step_count):
        weighted_targets = outcomes.probability * (
            outcomes.reward + continues * V[outcomes.next_state]
        )
        V = np.bincount(table.pair_index, weighted_targets).reshape(table.shape).max(axis=1)
    return V[outcomes.start_states].mean()


@pytest.mark.parametrize("state_threshold", [0, 2_000])
def test_best_return_matches_known_lake_values(monkeypatch, state_threshold):
    monkeypatch.setattr(step_limit, "_LARGE_STATE_COUNT", state_threshold)
    assert step_limit.compute_best_return(LAKE.table, 100) == pytest.approx(0.74419, abs=5e-6)
    table = replace(LAKE, rows=BIG_LAKE).table
    assert step_limit.compute_best_return(table, 200) == pytest.approx(0.91322, abs=5e-6)
    # Drawing among all the tied moves would earn 0.21.
    assert (
        0.88
        < exact.compute_expected_return(table, exact.solve_mdp(table, 1.0).policy, 200)
        < 0.9132
    )


@pytest.mark.parametrize("uses_shortcut", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_best_return_matches_naive_induction(seed, uses_shortcut, monkeypatch):
    if uses_shortcut:
        monkeypatch.setattr(step_limit, "_LARGE_STATE_COUNT", 0)
    rng = random.Random(seed)
    table, step_count = generate_world(rng).table, rng.choice([1, 7, 100, 1_234])
    assert step_limit.compute_best_return(table, step_count) == pytest.approx(
        run_backward_induction(table, step_count), abs=1e-8
    )


def test_extrapolation_stops_when_optimal_policy_changes():
    table = make_grid("S.G", rewards=Rewards(step=-0.001, goal=-1000))
    assert step_limit.compute_best_return(table, 900_000) == pytest.approx(-900)
    assert step_limit.compute_best_return(table, 10_000_000) == pytest.approx(-1000.001)


def test_positive_cycle_accumulates_until_step_limit():
    table = make_grid("SB", symbols=(Symbol("B", 3.0),), rewards=Rewards(edge=-9))
    assert step_limit.compute_best_return(table, 9_999_999) == pytest.approx(9_999_998 + 3)


def test_best_return_is_none_when_budget_is_exceeded(monkeypatch):
    monkeypatch.setattr(backward_induction, "_MULTIPLICATION_BUDGET", 1_000)
    assert step_limit.compute_best_return(LAKE.table, 100) is None


def test_unreachable_goal_warning_names_cause():
    cliff = load_world("cliff").table
    assert (
        step_limit.describe_unreachable_goal(cliff, 13)
        == step_limit.describe_unreachable_goal(LAKE.table, 100)
        == ""
    )
    assert (
        "No policy can reach a goal within the step limit of 12"
        in step_limit.describe_unreachable_goal(cliff, 12)
    )
    assert "only 0.41% of episodes" in step_limit.describe_unreachable_goal(LAKE.table, 6)
    assert "Raise the step limit" in step_limit.describe_unreachable_goal(LAKE.table, 6)
    bridge = make_grid(
        "H" * 12, "S" + "." * 10 + "G", "H" * 12, slip=2 / 3, rewards=GOAL_ONLY_REWARDS
    )
    assert "would not help" in step_limit.describe_unreachable_goal(bridge, 1_000)


def test_zero_return_with_reachable_goal_gives_no_warning():
    assert (
        step_limit.describe_unreachable_goal(make_grid("S.G", rewards=Rewards(goal=1)), 100) == ""
    )
