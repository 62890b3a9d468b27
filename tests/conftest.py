import gc
import os
import signal
import sys
import threading
from collections import defaultdict

import pytest

from tdtui import algorithms
from tdtui.learning.jit import engine


@pytest.fixture(autouse=True)
def isolated_state_directory(tmp_path_factory, monkeypatch):
    """The app keeps its autosaves there, which must reach neither the user nor other tests."""
    directory = tmp_path_factory.getbasetemp() / "state" / os.urandom(8).hex()
    monkeypatch.setenv("XDG_STATE_HOME", str(directory))


@pytest.fixture(autouse=True)
def restored_algorithm_registry():
    registries = [
        (registry, dict(registry)) for registry in (algorithms.ALGORITHMS, algorithms.VERSIONS)
    ]
    yield
    for registry, original in registries:
        registry.clear()
        registry.update(original)


@pytest.fixture(autouse=True, scope="session")
def serial_compilation():
    """Compile in this process, where numba is warm. A new subprocess would take twice as long."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tdtui.learning.jit.compiler_process.MAX_PROCESS_COUNT", 1)
        yield


@pytest.fixture
def disable_background_compilation(monkeypatch):
    """Opening the lab would start compilers that outlive the test. The results are the same."""
    monkeypatch.setattr("tdtui.learning.jit.engine.load_kernels_in_background", lambda *_: None)


@pytest.fixture
def auto_compilation(monkeypatch):
    """Compile a kernel after 0.1 s of interpreter time, as the app does, but in this thread."""
    is_enabled = threading.Event()
    is_enabled.set()
    monkeypatch.setattr(engine, "_auto_compilation_enabled", is_enabled)
    monkeypatch.setattr(engine, "_AUTO_COMPILE_SECONDS", 0.1)
    monkeypatch.setattr(engine, "_interpreted_seconds", defaultdict(float))
    monkeypatch.setattr(engine, "load_kernels_in_background", engine.load_kernels)


def pytest_collection_finish():
    gc.freeze()  # so that later collections skip the imported modules and the test items


def pytest_configure():
    # A shell's background job ignores Ctrl+C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Without cached bytecode, each subprocess would spend a third of its startup parsing tdtui.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would busy-wait
    gc.set_threshold(50_000)  # the default spends up to a sixth of the time on collections
