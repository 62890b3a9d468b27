"""Each learner gets a separate instance of a rule's state."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.user_rules import (
    CLIFF,
    STORES_VALUE,
)

import tdtui
from tdtui.errors import InputError
from tdtui.learning.learner import Learner
from tdtui.learning.seed_runs import run_seeds
from tdtui.learning.user_rules.loading import register_rule_functions
from tdtui.settings import Settings
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run

COUNTER = "t = 0\ndef get_value():\n    global t\n    t += 1\n    return t\n"
# Each defines a get_value that returns how often it has been called.
COUNTERS = {
    "global": COUNTER,
    "list": "log = []\ndef get_value():\n    log.append(0)\n    return len(log)",
    "array": "n = np.zeros(1)\ndef get_value():\n    n[0] += 1\n    return n[0]",
    "default": "def get_value(n=[0]):\n    n[0] += 1\n    return n[0]",
    "array default": "def get_value(n=np.zeros(1)):\n    n[0] += 1\n    return n[0]",
    "attribute": "def get_value():\n    get_value.t += 1\n    return get_value.t\nget_value.t = 0",
    "setattr": "def get_value():\n    setattr(update, 't', getattr(update, 't', 0) + 1)\n"
    "    return update.t",
    "class": "class C:\n    t = 0\ndef get_value():\n    C.t += 1\n    return C.t",
    "method": "class C:\n    log = []\n    def add(self):\n        self.log.append(0)\n"
    "        return len(self.log)\nget_value = C().add",
    "closure": "def make():\n    t = 0\n    def f():\n        nonlocal t\n        t += 1\n"
    "        return t\n    return f\nget_value = make()",
    "cache": "from functools import lru_cache\n@lru_cache\ndef get_log(): return []\n"
    "def get_value():\n    get_log().append(0)\n    return len(get_log())",
    "iterator": "import itertools\nc = itertools.count(1)\ndef get_value(): return next(c)",
    "generator": "g = (i for i in range(1, 10**9))\ndef get_value(): return next(g)",
    "globals": "t = 0\ndef get_value():\n    globals()['t'] += 1\n    return t",
    "from helper": "from counter import get_value",
    "helper attribute": "import counter\ndef get_value(): return counter.get_value()",
    "lazy helper": "lazy from counter import get_value",
    "local import": "def get_value():\n    import counter\n    return counter.get_value()",
}


def assert_counts_own_steps(algorithm):
    runs = run_seeds(CLIFF, Settings(algorithm.name, max_steps=20), [0, 1, 2], 2)
    assert runs.values[:, 0, 0].tolist() == runs.step_counts.tolist() == [40] * 3


@pytest.mark.parametrize("kind", COUNTERS)
def test_each_seed_and_lane_starts_from_a_fresh_module(load_source, write_source, kind):
    write_source(COUNTER, "counter.py")
    algorithm = load_source(COUNTERS[kind] + STORES_VALUE)
    run = Run.of(CLIFF, [Settings(algorithm.name, seed=seed) for seed in (0, 1)])
    run.forward(30)
    assert [lane.values[0, 0] for lane in run.lanes] == [30, 30]
    with pytest.raises(InputError, match="keeps state"):
        finish(run.seek(10))
    assert_counts_own_steps(algorithm)


def test_state_that_has_no_effect_during_the_trial_prevents_rewinding(load_source):
    source = COUNTERS["method"] + "\ndef update(Q):\n    Q[0, 0] = get_value() > 5000"
    run = Run.of(CLIFF, [Settings(load_source(source).name)])
    run.forward(30)
    with pytest.raises(InputError, match="in get_value"):
        finish(run.seek(10))


def test_memoized_pure_function_can_be_rewound(load_source):
    source = "from functools import cache\n@cache\ndef f(S): return S / 2\n"
    run = Run.of(
        CLIFF, [Settings(load_source(source + "def update(Q, S, A): Q[S, A] -= f(S)").name)]
    )
    run.forward(10)
    expected = run.lanes[0].values.copy()
    run.forward(50)
    finish(run.seek(10))
    assert np.array_equal(run.lanes[0].values, expected)


def test_unmodified_module_is_not_executed_for_each_seed(load_source):
    source = "import statistics\nwith open('log', 'a') as file: file.write('x')\nW = {0: 1}\n"
    algorithm = load_source(source + "def update(Q): Q[0, 0] = statistics.mean([W[0]])")
    run_seeds(CLIFF, Settings(algorithm.name, max_steps=5), range(10), 1)
    assert Path("log").read_text() == "xx"  # the load, and one instance


def test_pickled_rule_resets_its_arrays(load_source, monkeypatch):
    algorithm = pickle.loads(pickle.dumps(load_source(COUNTERS["array"] + STORES_VALUE)))
    monkeypatch.setitem(tdtui.algorithms.VERSIONS, algorithm.name, algorithm)
    assert_counts_own_steps(algorithm)


def test_reading_a_stateful_policy_does_not_advance_its_state(load_source):
    policy = "def policy():\n    return [1, 0, 0, 0] if get_value() % 2 else [0, 1, 0, 0]"
    learner = Learner(CLIFF, Settings(load_source(COUNTER + STORES_VALUE + policy).name))
    for _ in range(3):
        assert learner.compute_action_probabilities(36).tolist() == [1, 0, 0, 0]
        learner.advance(1)
    assert learner.values[0, 0] == 6


def test_nan_from_a_stateful_rule_is_reported_without_a_replay(load_source):
    source = COUNTER + "def update(Q, S, A): Q[S, A] = np.nan if get_value() == 50 else -1"
    learner = Learner(CLIFF, Settings(load_source(source).name))
    learner.advance(200)
    assert learner.rule_error.step_number == 50 and np.isfinite(learner.values).all()


def test_functions_in_containers_share_the_cloned_state():
    count = 0

    def increment_count():
        nonlocal count
        count += 1

    callbacks = {"step": increment_count}

    def update(Q):
        callbacks["step"]()
        Q[0, 0] = count

    assert_counts_own_steps(register_rule_functions(update))


def test_closure_starts_each_seed_from_its_initial_state():
    count, log = 0, []

    def update(Q, cells=[0]):  # noqa: B006
        nonlocal count
        count += 1
        cells[0] += 1
        log.append(0)
        Q[0, 0] = max(count, cells[0], len(log))

    assert_counts_own_steps(register_rule_functions(update))
    assert (count, log, update.__defaults__) == (0, [], ([0],))


def test_function_with_uncopyable_state_is_rejected():
    class Clock:
        ticks = 0

    @cache
    def get_log():
        return []

    def increment_attribute(Q):
        Clock.ticks += 1

    def append_to_cached(Q):
        get_log().append(0)

    for update, name in ((increment_attribute, "Clock"), (append_to_cached, "get_log")):
        with pytest.raises(InputError, match=f"keeps state in {name}.*Keep it in M or z"):
            tdtui.run(algo=update, runs=2, episodes=1, max_steps=5)
