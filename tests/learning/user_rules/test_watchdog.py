"""Interrupting rules that do not return."""

import threading

import pytest
from support.user_rules import Q_LEARNING_SOURCE, make_cliff_learner, needs_numba

import tdtui
from tdtui.errors import InputError
from tdtui.learning.jit import engine
from tdtui.learning.user_rules import watchdog


@pytest.mark.parametrize("is_compiled", [False, pytest.param(True, marks=needs_numba)])
def test_time_limit_interrupts_an_infinite_loop(load_source, is_compiled):
    lane = make_cliff_learner(
        load_source(f"{Q_LEARNING_SOURCE}    while R < -1:\n        Q[S, A] += 0\n")
    )
    if is_compiled:
        engine.load_kernels(lane.kernels)
    with watchdog.limit_rule_time(0.2):
        lane.advance(1000)
    assert lane.fall_count == 1 and "did not return" in lane.rule_error.message
    assert lane.rule_error.line_number in (3, 4)


@pytest.mark.parametrize("is_module_level", [False, True])
def test_time_limit_interrupts_a_blocking_call(load_source, is_module_level):
    statement = "import time; time.sleep(999)"
    source = (
        f"{Q_LEARNING_SOURCE}{statement}\n"
        if is_module_level
        else f"{Q_LEARNING_SOURCE}    {statement}\n"
    )
    with watchdog.limit_rule_time(0.5):
        try:
            lane = make_cliff_learner(load_source(source))
            lane.advance(1)
            rule_error = lane.rule_error
        except InputError as error:
            rule_error = error
    assert "did not return" in rule_error.message and rule_error.source_line == statement


def test_experiment_reports_a_blocked_thread_which_ctrl_c_then_skips(load_source, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(threading, "released", released, raising=False)
    rule = load_source(
        f"import threading\n{Q_LEARNING_SOURCE}    if R < -1: threading.released.wait(60)\n"
    )
    try:
        with watchdog.limit_rule_time(0.3):
            with pytest.raises(InputError, match="blocking call"):
                tdtui.run("cliff", algo=rule.name, episodes=5)
            assert not watchdog.interrupt_rules(only_if_stalled=True)
    finally:
        released.set()
