"""What is particular to Dyna-Q+ and prioritized sweeping. test_textbook.py checks their values."""

import numpy as np
import pytest

from tdtui.learning import formula, serialization
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.seed_runs import run_seeds
from tdtui.rendering.panels.transition import find_updated_transition
from tdtui.settings import Settings
from tdtui.worlds.load import load_world
from tests.support.mdps import make_mdp
from tests.support.user_rules import needs_numba

both_algorithms = pytest.mark.parametrize("algo", ["dyna-q-plus", "prioritized-sweeping"])
CHAIN = make_mdp([("a", "go", 1, "b", 0), ("b", "go", 1, "c", 0), ("c", "go", 1, "end", 1)])


@needs_numba
@pytest.mark.parametrize(
    ("algo", "late_reward", "total_reward"), [("dyna-q", 54.8, 287.9), ("dyna-q-plus", 80.8, 364.2)]
)
def test_only_the_bonus_finds_the_shortcut(algo, late_reward, total_reward):
    """The expected means are from 300 seeds of an independent implementation."""
    world, goal_counts = load_world("shortcut-maze"), []
    for seed in range(30):
        learner = Learner(world, Settings(algo, alpha=1, gamma=0.95, planning=50, seed=seed))
        engine.load_kernels(learner.kernels)
        for step_count in (5000, 1000):
            learner.advance(step_count)
            goal_counts.append(learner.goal_count)
    early, total = np.reshape(goal_counts, (-1, 2)).mean(axis=0)
    assert total - early == pytest.approx(late_reward, abs=1.2)
    assert total == pytest.approx(total_reward, abs=20 if algo == "dyna-q" else 5)


def test_the_formula_shows_the_bonus():
    learner = Learner(CHAIN, Settings("dyna-q-plus", alpha=1, planning=30, kappa=0.5))
    learner.advance(2)
    learner.advance(1)
    real, *planned = learner.record.updates
    assert not real.bonus and {update.bonus for update in planned} == {0, 0.5, 0.5 * 2**0.5}
    update = [update for update in planned if update.state == 0][-1]
    assert str(formula.build_target_equation(update)) == (
        "target = R + κ·√τ + γ·max Q(S′,·) = 0 + 0.5·√2 + 1·1.50 = 2.21"
    )


def test_sweeping_spreads_a_reward_backward():
    learner = Learner(CHAIN, Settings("prioritized-sweeping", alpha=1, gamma=0.5, theta=0.25))
    learner.advance(1)
    assert learner.record.no_update_reason == "No update: no |δ| is above θ."
    learner.advance(1)
    learner.advance(1)
    updates = learner.record.updates
    assert [(update.state, update.new) for update in updates] == [(2, 1), (1, 0.5)]
    assert all(update.is_planning for update in updates)
    assert find_updated_transition(learner.record).next_state is None


@both_algorithms
def test_saved_memory_continues_the_same_run(algo):
    learner = Learner(load_world("windy-stochastic"), Settings(algo, planning=2))
    learner.advance(300)
    restored = learner.copy()
    serialization.set_memory(restored, serialization.get_memory(learner))
    for each in (learner, restored):
        each.advance(200)
    assert np.array_equal(restored.values, learner.values)


@both_algorithms
def test_each_seed_starts_with_an_empty_model(algo):
    settings = Settings(algo, planning=2, max_steps=40, alpha_decay="visits")
    runs = run_seeds(load_world("windy-stochastic"), settings, [1, 1], 3)
    assert np.array_equal(*runs.values)
