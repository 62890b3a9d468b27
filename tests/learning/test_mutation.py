"""Edits to a learner between steps."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from support.learners import drive

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_settings, replace_world
from tdtui.learning.serialization import get_tables
from tdtui.learning.step_record import DRIVEN
from tdtui.settings import Settings
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world

UP, RIGHT, DOWN, LEFT = range(4)
CLIFF, CORRIDOR = load_world("cliff"), World("corridor", ("S.....G",))
CONTROL_ALGORITHMS = [name for name, algorithm in ALGORITHMS.items() if algorithm.value_kind == "Q"]
every_algorithm = pytest.mark.parametrize("algo", CONTROL_ALGORITHMS)


def make_learner(world=CLIFF, steps=0, **settings):
    learner = Learner(world, Settings().replace_values(settings))
    learner.advance(steps)
    return learner


def change_settings(learner, **settings):
    replace_settings(learner, learner.settings.replace_values(settings))


def get_double_q_tables(learner):
    return np.split(get_tables(learner)["twins"], 2)


def make_rightward_learner(**settings):
    """Create a learner in the corridor, whose greedy action is right, with value −10."""
    learner = make_learner(CORRIDOR, alpha=1, epsilon=0, q0=-50, **settings)
    for state in range(6):
        learner.set_value(state, RIGHT, -10)
    return learner


@every_algorithm
def test_forced_action_replaces_pending_action_and_sets_driven_flag(algo):
    learner = make_rightward_learner(algo=algo)
    learner.advance(1)
    assert not learner.record.step.events & DRIVEN
    drive(learner, LEFT)
    assert (learner.state, learner.step_count, learner.record.step.A) == (0, 2, LEFT)
    assert learner.record.step.events & DRIVEN
    learner.advance(1)
    assert not learner.record.step.events & DRIVEN


def test_sarsa_update_is_deferred_until_next_forced_action():
    learner = make_rightward_learner()
    drive(learner, RIGHT)
    assert (learner.record.is_update_pending, learner.values[0, RIGHT]) == (True, -10)
    drive(learner, UP)
    assert learner.values[0, RIGHT] == -51


def test_pending_update_uses_policy_action_after_driving_stops():
    learner = make_rightward_learner()
    drive(learner, RIGHT)
    learner.advance(1)
    assert learner.values[:2, RIGHT].tolist() == [-11, -11]
    assert (learner.step_count, learner.record.is_update_pending) == (2, False)


def test_algorithm_change_applies_pending_update():
    learner = make_rightward_learner()
    drive(learner, RIGHT)
    change_settings(learner, algo="q-learning")
    assert (learner.values[0, RIGHT], learner.step_count) == (-11, 1)


@pytest.mark.parametrize("setting", [{"algo": "sarsa"}, {"n": 1}])
def test_setting_change_flushes_n_step_window(setting):
    learner = make_rightward_learner(algo="n-step-sarsa", n=5)
    learner.advance(3)
    change_settings(learner, **setting)
    assert learner.values[:4, RIGHT].tolist() == [-13, -12, -11, -10]
    learner.advance(1)
    assert learner.values[:4, RIGHT].tolist() == [-13, -12, -11, -11]


def test_switching_algorithm_clears_the_traces():
    learner = make_rightward_learner(algo="sarsa-lambda", lam=1)
    learner.advance(2)
    change_settings(learner, algo="sarsa")
    change_settings(learner, algo="sarsa-lambda")
    learner.advance(1)
    assert learner.values[:3, RIGHT].tolist() == [-12, -11, -11]


def test_double_q_copies_table_on_entry_and_averages_on_exit():
    learner = make_learner(steps=500)
    before = learner.values.copy()
    change_settings(learner, algo="double-q")
    assert np.array_equal(get_double_q_tables(learner), [before, before])
    learner.advance(500)
    Q1, Q2 = get_double_q_tables(learner)
    change_settings(learner, algo="sarsa")
    assert not np.array_equal(Q1, Q2)
    assert np.array_equal(learner.values, (Q1 + Q2) / 2)


@pytest.mark.parametrize(("old", "new"), list(permutations(CONTROL_ALGORITHMS, 2)))
def test_algorithm_change_works_for_every_pair(old, new):
    learner = make_learner(steps=37, algo=old)
    S, visits = learner.state, learner.visits.sum()
    change_settings(learner, algo=new)
    learner.advance(1)
    assert (learner.record.step.S, visits) == (S, 37)
    learner.advance(100)
    assert learner.step_count == 138
    plans_untried_actions = "dyna-q-plus" in (old, new)
    assert plans_untried_actions or (learner.values[learner.visits == 0] == 0).all()


@every_algorithm
def test_frozen_policy_keeps_acting_while_q_learns(algo):
    learner = make_rightward_learner(algo=algo)
    learner.set_policy_frozen(True)
    learner.set_value(0, LEFT, 100)
    learner.advance(target_episode_count=40)
    assert learner.step_count == 6 * 40
    assert learner.values[5, RIGHT] == -1
    learner.set_policy_frozen(False)
    learner.advance(1)
    assert learner.record.step.A == LEFT


def test_frozen_expected_sarsa_weights_by_the_frozen_policy():
    learner = make_rightward_learner(algo="expected-sarsa")
    learner.set_value(1, UP, -10)
    learner.set_policy_frozen(True)
    learner.set_value(1, UP, -20)
    learner.set_value(1, DOWN, 100)
    learner.advance(1)
    assert learner.values[0, RIGHT] == -16


@pytest.mark.parametrize(("decay", "factor"), [("none", 1), (0.5, 1 / 8), ("episode", 1 / 4)])
def test_alpha_and_epsilon_decay_after_three_episodes(decay, factor):
    learner = make_learner(steps=15, max_steps=5, alpha=0.8, epsilon=0.4, alpha_decay=decay)
    assert (learner.alpha, learner.epsilon) == (0.8 * factor, 0.4)
    change_settings(learner, epsilon_decay=decay, alpha=0.6)
    assert learner.alpha == 0.6
    learner.advance(15)
    assert (learner.alpha, learner.epsilon) == (0.6 * factor, 0.4 * factor)


@pytest.mark.parametrize("decay", [0.5, "episode"])
def test_decaying_epsilon_stops_at_its_minimum(decay):
    learner = make_learner(steps=5, max_steps=5, epsilon=0.4, epsilon_decay=decay, epsilon_min=0.15)
    assert learner.epsilon == 0.2
    learner.advance(50)
    assert learner.epsilon == 0.15
    change_settings(learner, epsilon_min=0.3)
    assert learner.epsilon == 0.3
    change_settings(learner, epsilon_min=0.9)
    learner.advance(5)
    assert learner.epsilon == 0.4


def test_epsilon_does_not_decay_while_policy_is_frozen():
    learner = make_learner(max_steps=5, epsilon_decay=0.5)
    learner.set_policy_frozen(True)
    learner.advance(15)
    assert learner.epsilon == 0.1


@pytest.mark.parametrize("algo", ["sarsa", "q-learning", "expected-sarsa", "n-step-sarsa"])
def test_alpha_decay_by_visits_averages_td_targets(algo):
    learner = make_learner(
        load_world("frozen-lake"), algo=algo, alpha=1, alpha_decay="visits", q0=1
    )
    targets = {}
    while learner.episode_count < 30:
        learner.advance(1)
        for update in learner.record.updates:
            targets.setdefault((update.state, update.action), []).append(update.target)
    for pair, pair_targets in targets.items():
        assert learner.values[pair] == pytest.approx(np.mean(pair_targets))


@every_algorithm
def test_q0_change_affects_only_unvisited_pairs(algo):
    learner = make_learner(steps=60, algo=algo)
    before, is_visited = learner.values.copy(), learner.visits > 0
    if algo == "dyna-q-plus":  # which also plans untried actions
        is_visited |= before != 0
    change_settings(learner, q0=5)
    assert np.array_equal(learner.values, np.where(is_visited, before, 5))
    if algo == "double-q":
        assert np.array_equal(sum(get_double_q_tables(learner)) / 2, learner.values)


def test_seed_change_affects_only_later_steps():
    learners = [make_learner(steps=200) for _ in range(4)]
    for learner, seed in zip(learners[1:], (0, 1, 1), strict=True):
        change_settings(learner, seed=seed)
        assert np.array_equal(learner.values, learners[0].values)
    for learner in learners:
        learner.advance(200)
    unchanged, same_seed, new_seed, new_seed_again = (
        learner.values.tobytes() for learner in learners
    )
    assert unchanged == same_seed != new_seed == new_seed_again


@every_algorithm
def test_world_edit_keeps_q_and_applies_new_wall(algo):
    learner = make_rightward_learner(algo=algo)
    learner.advance(2)
    before = learner.values.copy()
    replace_world(learner, replace(CORRIDOR, rows=("S..#..G",)))
    assert np.array_equal(learner.values, before)
    learner.advance(1)
    assert (learner.record.step.A, learner.state) == (RIGHT, 2)


@every_algorithm
@pytest.mark.parametrize("row", ["S..#..G", "S..G..G", "S.G"])
def test_agent_returns_to_start_when_its_cell_is_removed(algo, row):
    learner = make_rightward_learner(algo=algo)
    learner.advance(3)
    replace_world(learner, replace(CORRIDOR, rows=(row,)))
    assert learner.values[1, RIGHT] < -10  # even if that update was still pending
    learner.advance(1)
    assert learner.record.step.S == 0


@every_algorithm
def test_resized_world_keeps_values_by_cell_and_action(algo):
    small = replace(CLIFF, can_stay=True)
    large = replace(small, rows=(*(row + ".." for row in CLIFF.rows), "." * 14), move_count=8)
    learner = make_learner(small, algo=algo, q0=2, max_steps=100)
    learner.advance(target_episode_count=3)
    expected = np.full((5, 14, 9), 2.0)
    expected[:4, :12, [0, 1, 2, 3, 8]] = learner.values.reshape(4, 12, 5)
    replace_world(learner, large)
    assert np.array_equal(learner.values, expected.reshape(-1, 9))
    assert large.cell(learner.state) == (3, 0)
    learner.advance(target_episode_count=6)
    assert (np.diff(learner.get_totals("length")[:7]) > 0).all()


def test_divergence_stops_the_run_while_the_values_are_finite():
    learner = make_learner(steps=200_000, algo="sarsa-lambda", lam=0.95, trace="accumulating")
    final_step_count = learner.step_count
    assert learner.has_diverged
    assert np.abs(learner.td_errors).max() > 1e9
    assert np.isfinite(learner.values).all()
    learner.advance(10)
    assert learner.step_count == final_step_count < 200_000


def test_q_table_is_retained_while_learning_v():
    learner = make_learner(steps=500)
    Q = learner.values.copy()
    change_settings(learner, algo="td")
    assert (learner.values.shape, learner.values.any(), learner.policy_name) == (
        (48, 1),
        False,
        "optimal policy",
    )
    learner.advance(500)
    V, other = learner.values.copy(), learner.copy()
    for lane in (learner, other):
        change_settings(lane, algo="sarsa")
        assert np.array_equal(lane.values, Q) and not lane.policy_name
        lane.advance(100)
    change_settings(learner, algo="monte-carlo")
    assert V.any() and np.array_equal(learner.values, V)


def test_flush_in_mid_episode_reads_the_next_value_once():
    learner = make_learner(CORRIDOR, algo="n-step-sarsa", n="inf", alpha=1, epsilon=0, q0=-50)
    learner.set_value(0, UP, 0)
    learner.advance(3)
    change_settings(learner, algo="sarsa")
    assert learner.values[0, UP] == -1


def test_q0_change_skips_set_values_and_updates_inactive_table():
    learner = make_learner(CORRIDOR, algo="q-learning", alpha=1)
    drive(learner, RIGHT)
    learner.set_value(3, UP, 7)
    change_settings(learner, q0=-2)
    change_settings(learner, algo="td")
    change_settings(learner, q0=-5)
    change_settings(learner, algo="q-learning")
    assert (learner.values[0, RIGHT], learner.values[3, UP], learner.values[3, DOWN]) == (-1, 7, -5)


def test_inactive_table_survives_resize():
    learner = make_learner(CORRIDOR, algo="q-learning", q0=-2)
    learner.set_value(3, DOWN, 7)
    change_settings(learner, algo="td")
    learner.set_value(3, LEFT, 4)
    replace_world(learner, World("wider", ("S.....G.", "........"), move_count=8))
    assert learner.values.ravel().tolist() == [-2] * 3 + [4] + [-2] * 12
    change_settings(learner, algo="q-learning")
    expected = np.full((16, 8), -2)
    expected[3, DOWN] = 7
    assert np.array_equal(learner.values, expected)


def test_frozen_policy_survives_resize_and_temporary_fixed_policy():
    learner = make_rightward_learner(algo="q-learning")
    learner.set_policy_frozen(True)
    learner.set_value(0, UP, 0)
    replace_world(learner, World("wider", ("S.....G.",)))
    assert learner.compute_action_probabilities(0).tolist() == [0, 1, 0, 0]
    change_settings(learner, policy="random")
    change_settings(learner, policy="own")
    learner.set_value(1, UP, 0)
    assert learner.compute_action_probabilities(1).tolist() == [0, 1, 0, 0]


def test_monte_carlo_flushes_updates_before_world_edit_moves_agent():
    learner = make_learner(CORRIDOR, algo="monte-carlo", alpha=1, policy="random", q0=-10)
    drive(learner, RIGHT, RIGHT)
    replace_world(learner, World("walled", ("S.#...G",)))
    assert (learner.state, learner.values[:2].ravel().tolist()) == (0, [-12, -11])
