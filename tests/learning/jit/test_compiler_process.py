"""Background compilation: its bound, cancellation and timeout."""

import threading
import time

import psutil
import pytest

from tdtui import subprocesses
from tdtui.learning.jit import compiler_process, engine
from tdtui.learning.learner import Learner
from tdtui.settings import Settings
from tdtui.worlds.load import load_world

pytest.importorskip("numba")

ALGORITHM_NAMES = ("sarsa", "q-learning", "expected-sarsa", "double-q")


@pytest.fixture
def kernels(monkeypatch):
    """Return uncached kernels, whose compiler subprocesses never reply."""
    for name, empty in (("_compiled", {}), ("_uncompilable", set()), ("_requests", {})):
        monkeypatch.setattr(engine, name, empty)
    monkeypatch.setattr(engine, "_needs_subprocess", lambda kernel: True)
    monkeypatch.setattr(subprocesses, "_BOOTSTRAP", "import time; time.sleep(120)")
    monkeypatch.setattr(compiler_process, "_semaphore", threading.BoundedSemaphore(2))
    assert not get_child_pids()
    yield [Learner(load_world("cliff"), Settings(name)).kernels[0] for name in ALGORITHM_NAMES]
    engine.load_kernels_in_background([])
    engine.load_kernels_in_background([], "experiment")
    wait_until(lambda: not get_child_pids())
    wait_until(lambda: compiler_process._semaphore._value == 2)


def get_child_pids():
    pids = set()
    for child in psutil.Process().children():
        try:
            if "import time; time.sleep(120)" in child.cmdline():
                pids.add(child.pid)
        except psutil.NoSuchProcess:
            continue
    return pids


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert len(get_child_pids()) <= 2 and time.monotonic() < deadline
        time.sleep(0.02)


def test_new_request_cancels_only_the_same_requesters_compilations(kernels):
    engine.load_kernels_in_background(kernels[:1], "experiment")
    wait_until(get_child_pids)
    experiment_pids = get_child_pids()
    engine.load_kernels_in_background(kernels[1:3])
    wait_until(lambda: len(get_child_pids()) == 2)
    [superseded_pid] = get_child_pids() - experiment_pids
    engine.load_kernels_in_background(kernels[3:])
    wait_until(lambda: len(get_child_pids() - {superseded_pid}) == 2)
    assert experiment_pids < get_child_pids() and not psutil.pid_exists(superseded_pid)
    assert [engine.is_pending([kernel]) for kernel in kernels] == [True, False, False, True]


def test_kernel_stays_interpreted_after_compile_timeout(kernels, monkeypatch):
    monkeypatch.setattr(compiler_process, "COMPILE_TIMEOUT", 0.2)
    engine.load_kernels_in_background(kernels)
    wait_until(lambda: not engine.is_pending(kernels))
    assert engine.is_compilation_finished(kernels) and not engine._compiled and not get_child_pids()
