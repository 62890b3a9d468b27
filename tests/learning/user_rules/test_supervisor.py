"""Errors in a running rule: their reports, and the state that the learner is left in."""

import numpy as np
import pytest
from support.user_rules import Q_LEARNING_SOURCE, make_cliff_learner, needs_numba

from tdtui.learning.jit import engine
from tdtui.learning.mutation import replace_settings

# Each fails on the first step into the goal, state 47.
LATE_ERRORS = {
    "index": ("Q[S2 + 1, 0] += 0", "IndexError: index 48 is out of bounds"),
    "nan": ("Q[S, A] += np.log(46.0 - S2) * 0", "not a number"),
    "nan elsewhere": ("Q[0, 0] += np.log(46.0 - S2) * 0", "not a number"),
    "division": ("Q[S, A] += 0 / (S2 - 47)", "ZeroDivisionError"),
}


@pytest.mark.parametrize(
    ("error_kind", "is_compiled"),
    [
        *((error_kind, False) for error_kind in LATE_ERRORS),
        *(
            pytest.param(error_kind, True, marks=needs_numba)
            for error_kind in ("index", "nan elsewhere")
        ),
    ],
)
def test_late_error_stops_at_its_step_and_reports_its_line(load_source, error_kind, is_compiled):
    reference = make_cliff_learner(load_source(Q_LEARNING_SOURCE, "good.py"), seed=1)
    reference.advance(target_episode_count=1)
    assert reference.step_count > 400  # past the steps on which the two forms are compared
    code, expected = LATE_ERRORS[error_kind]
    lane = make_cliff_learner(load_source(f"{Q_LEARNING_SOURCE}    {code}\n"), seed=1)
    if is_compiled:
        engine.load_kernels(lane.kernels)
    lane.advance(100_000)
    rule_error = lane.rule_error
    assert engine.is_compiled(lane.kernels) == is_compiled
    assert lane.has_diverged and lane.step_count == rule_error.step_number == reference.step_count
    assert (rule_error.line_number, rule_error.source_line) == (
        3,
        code,
    ) and expected in rule_error.message
    assert {("S", "35"), ("S2", "47"), ("R", "−1")} <= set(rule_error.variables)
    assert np.array_equal(lane.values[:35], reference.values[:35])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return [0.3] * 4", "sum to 1.2"),
        ("return Q[S].argmax()", "must return 4 probabilities"),
        ("return [2, -1, 0, 0]", "negative"),
        ("return Q[S] / Q[S].sum()", "not a number"),
        ("Q[S] -= 1", "Only update may change Q"),
    ],
)
def test_policy_must_return_probabilities(load_source, body, expected):
    lane = make_cliff_learner(load_source(f"{Q_LEARNING_SOURCE}def policy(Q, S):\n    {body}\n"))
    lane.advance(50)
    assert (lane.step_count, lane.rule_error.line_number) == (1, 4)
    assert expected in lane.rule_error.message
    assert not lane.values.any()


def test_changing_a_parameter_clears_the_rule_error(load_source):
    lane = make_cliff_learner(
        load_source("def update(Q, S, A, R, k=0.0):\n    Q[S, A] += (R - Q[S, A]) / k")
    )
    lane.advance(10)
    assert "infinite" in lane.rule_error.message
    replace_settings(lane, lane.settings.replace_values({"k": 2}))
    lane.advance(10)
    assert lane.rule_error is None and lane.step_count == 11


def test_unbounded_values_diverge_without_a_rule_error(load_source):
    lane = make_cliff_learner(load_source("def update(Q, S, A):\n    Q[S, A] += 1 + 3 * Q[S, A]"))
    lane.advance(10_000)
    assert lane.has_diverged and lane.rule_error is None


def test_no_op_rule_warns_once(load_source, captured_warnings):
    make_cliff_learner(load_source(Q_LEARNING_SOURCE)).advance(target_episode_count=3)
    assert not captured_warnings
    lane = make_cliff_learner(load_source("def update(Q, S, A, R):\n    q = Q[S, A]\n    q += R"))
    lane.advance(target_episode_count=2)
    lane.advance(target_episode_count=3)
    assert len(captured_warnings) == 1 and "mine.py has changed nothing" in captured_warnings[0]


@needs_numba
@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("    print(S)\n", "it prints"),
        ("    log.append(S)\nlog = []\n", "in log"),
        ("    Q.tolist()\n", "cannot compile `Q.tolist()`"),
        ("    Q[S, A] -= (S + 2) ** 64 % 3\n", "a step that Python can take"),
    ],
)
def test_uncompilable_rule_is_interpreted_with_a_warning(
    load_source, captured_warnings, extra, reason
):
    algorithm = load_source(Q_LEARNING_SOURCE + extra)
    interpreted, lane = make_cliff_learner(algorithm), make_cliff_learner(algorithm)
    interpreted.advance(500)
    engine.load_kernels(lane.kernels)
    lane.advance(500)
    assert np.array_equal(lane.values, interpreted.values) and lane.rule_error is None
    assert engine.is_compilation_finished(lane.kernels) and not engine.is_compiled(lane.kernels)
    assert len(captured_warnings) == 1 and reason in captured_warnings[0]
