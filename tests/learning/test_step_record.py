"""Step records match the updates that were made, for every algorithm."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from tdtui.algorithms import ALGORITHMS
from tdtui.learning import formula
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import Step
from tdtui.learning.triggers import Trigger
from tdtui.settings import Settings
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import TERMINAL

UP, RIGHT, DOWN, LEFT = range(4)
CORRIDOR = World("corridor", ("S....G",))


@pytest.mark.parametrize("gamma", [0, 0.9])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_record_terms_sum_to_target_and_changes_match_table(algo, gamma):
    settings = Settings(algo, gamma=gamma, epsilon=0.4, q0=0.3, planning=2, max_steps=9)
    learner, update_count = Learner(load_world("forbidden"), settings), 0
    for _ in range(150):
        before = learner.values.copy()
        learner.advance(1)
        record = learner.record
        assert record.values_at_S == tuple(before[record.step.S])
        assert sum(record.selection.probabilities) == pytest.approx(1)
        for update in record.updates:
            assert sum(term.weight * term.value for term in update.terms) == pytest.approx(
                update.target
            )
            assert update.delta == update.target - update.old
            assert update.new == update.old + update.alpha * update.delta * (update.weight or 1)
            update_count += 1
        for change in record.changes:
            assert before[change.state, change.column] == change.old
            before[change.state, change.column] = change.new
        assert np.array_equal(before, learner.values)
    assert update_count > 140


@pytest.mark.parametrize(
    ("algo", "target"),
    [
        ("sarsa", "R + γ·Q(S′,A′) = −1 + 0.5·(−6.00) = −4.00"),
        ("q-learning", "R + γ·max Q(S′,·) = −1 + 0.5·(−2.00) = −2.00"),
        ("q-lambda", "R + γ·max Q(S′,·) = −1 + 0.5·(−2.00) = −2.00"),
        ("expected-sarsa", "R + γ·Σπ·Q(S′,·) = −1 + 0.5·(−3.20) = −2.60"),
    ],
)
def test_target_equation_substitutes_values(algo, target):
    learner = Learner(CORRIDOR, Settings(algo, gamma=0.5, epsilon=0.4))
    learner.values[1] = [-4, -2, -6, -8]
    learner.learn_from_step(Step(0, RIGHT, -1, 1, 0, 1, A2=DOWN))
    assert str(formula.build_target_equation(learner.record.updates[0])) == f"target = {target}"


def test_expectation_term_lists_action_probabilities():
    learner = Learner(CORRIDOR, Settings("expected-sarsa", epsilon=0.1))
    learner.values[1] = [2, 2, 0, -8]
    learner.set_policy_frozen(True)
    learner.learn_from_step(Step(0, RIGHT, -1, 1, 0, 1))
    probabilities = {read.action: read.weight for read in learner.record.updates[0].terms[-1].reads}
    assert probabilities == pytest.approx({UP: 0.475, RIGHT: 0.475, DOWN: 0.025, LEFT: 0.025})


def test_long_return_is_abbreviated_and_sums_to_target():
    learner = Learner(
        World("unreachable goal", ("S#G",)),
        Settings("monte-carlo", gamma=0.99, max_steps=200, q0=5),
    )
    learner.advance(199)
    learner.advance(1)
    first = learner.record.updates[0]
    rewards = -(1 - 0.99**200) / 0.01
    assert sum(term.weight * term.value for term in first.terms) == pytest.approx(
        rewards + 5 * 0.99**200
    )
    assert str(formula.build_target_equation(first)).startswith(
        "target = R₁ + γ·R₂ + … + γ²⁰⁰·V(S₂₀₀) = −86.6"
    )
    assert (learner.record.update_count, len(learner.record.writes)) == (200, 200)


@pytest.mark.parametrize(("recorded_value", "flagged"), [(-0.5, None), (0.5, 0.5)])
def test_recorded_write_overrides_rule_and_is_flagged_if_different(recorded_value, flagged):
    learner = Learner(CORRIDOR, Settings("q-learning"))
    learner.learn_from_step(
        Step(4, RIGHT, -1, 5, TERMINAL, 5), {(4, RIGHT): recorded_value}, next_start_state=2
    )
    assert (learner.record.updates[0].new, learner.record.updates[0].recorded_value) == (
        -0.5,
        flagged,
    )
    assert (learner.values[4, RIGHT], learner.state, learner.episode_count) == (
        recorded_value,
        2,
        1,
    )


def test_triggers_fire_on_recorded_writes():
    learner = Learner(CORRIDOR, Settings("q-learning"))
    learner.set_triggers((Trigger("update", 0), Trigger("update", 3), Trigger("flip", 3)))
    learner.learn_from_step(Step(0, RIGHT, -1, 1, 0, 1), {(3, UP): 1.0})
    assert (learner.fired_trigger_indices, learner.values[0, RIGHT]) == ((1, 2), 0)


@pytest.mark.parametrize(
    "algo",
    [
        name
        for name in ALGORITHMS
        if name != "double-q" and "model" not in ALGORITHMS[name].memory_kinds
    ],
)
def test_sampled_followed_and_recorded_steps_give_equal_values(algo, monkeypatch):
    monkeypatch.setattr("tdtui.learning.learner._LEADER_BUFFER_LENGTH", 256)
    world, settings = (
        load_world("windy-stochastic"),
        Settings(algo, gamma=0.9, max_steps=30, seed=3),
    )
    leader, replayer = Learner(world, settings), Learner(world, replace(settings, seed=4))
    follower = Learner(world, replace(settings, leader=settings))
    follower.advance(600)  # more than the leader's transition buffer holds
    for _ in range(600):
        leader.advance(1)
        replayer.learn_from_step(leader.record.step, records_step=False)
    assert leader.values.tobytes() == follower.values.tobytes() == replayer.values.tobytes()
    assert leader.episode_count == follower.episode_count == replayer.episode_count >= 20


def test_step_recording_creates_no_reference_cycle():
    learner = Learner(CORRIDOR, Settings("n-step-sarsa", n=1))
    learner.advance(1)
    table = weakref.ref(learner.values)
    gc.disable()
    try:
        del learner
        assert table() is None
    finally:
        gc.enable()
