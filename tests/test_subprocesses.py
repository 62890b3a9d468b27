"""The subprocess launcher: results, timeouts, cancellation, the import path and orphans."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError

import psutil
import pytest

from tdtui.subprocesses import Subprocess

TIMEOUT = 60
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_call_returns_results_and_exceptions_despite_stdio_use():
    with Subprocess() as process:
        assert process.call(os.write, 1, b"noise", timeout=TIMEOUT) == 5
        with pytest.raises(EOFError):
            process.call(input, timeout=TIMEOUT)
        assert process.call(len, bytes(1_000_000), timeout=TIMEOUT) == 1_000_000


@pytest.mark.parametrize(
    ("call", "options", "expected"),
    [
        ((time.sleep, 999), {"timeout": 0.2}, TimeoutError),
        ((time.sleep, 999), {"timeout": TIMEOUT, "is_cancelled": lambda: True}, CancelledError),
        ((os._exit, 3), {"timeout": TIMEOUT}, ChildProcessError),
    ],
)
def test_unfinished_call_raises_and_leaves_no_process(call, options, expected):
    before = set(psutil.Process().children())
    with pytest.raises(expected):
        Subprocess().call(*call, **options)
    assert set(psutil.Process().children()) <= before


def test_import_path_is_inherited_without_current_directory(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "extra_module.py").write_text("value = 7")
    for name in ("pickle", "colorsys", "tdtui"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", ".", str(tmp_path), str(tmp_path / "library"), *sys.path])
    code = "__import__('extra_module').value, __import__('colorsys').ONE_THIRD"
    with Subprocess() as process:
        assert process.call(eval, code, timeout=TIMEOUT) == (7, 1 / 3)


@posix_only
@pytest.mark.parametrize(
    ("signal_name", "statement"),
    [
        ("SIGTERM", "while True: pass"),
        ("SIGHUP", "import time; time.sleep(999)"),
        ("SIGKILL", "sum(range(10**15))"),  # compiled code that never releases the GIL
    ],
)
def test_check_subprocess_exits_with_its_parent(tmp_path, signal_name, statement):
    (tmp_path / "rule.py").write_text(f"open('started', 'w').close()\n{statement}\n")
    command = [sys.executable, "-m", "tdtui", "check", "rule.py"]
    with subprocess.Popen(command, cwd=tmp_path) as parent:
        wait_until((tmp_path / "started").exists)
        [child] = psutil.Process(parent.pid).children()
        parent.send_signal(getattr(signal, signal_name))
    try:
        wait_until(lambda: has_exited(child))
    finally:
        if not has_exited(child):
            child.kill()


@posix_only
@pytest.mark.parametrize("blocking_call", ["time.sleep(999)", "input()", "queue.Queue().get()"])
@pytest.mark.parametrize("is_module_level", [False, True])
def test_sigint_ends_a_command_whose_rule_is_blocked(tmp_path, blocking_call, is_module_level):
    statement = f"open('started', 'w').close(); {blocking_call}"
    body = statement if is_module_level else f"def update(Q, S, A):\n    Q[S, A] = 1; {statement}"
    (tmp_path / "rule.py").write_text(f"import queue, time\n{body}\n")
    command = [sys.executable, "-m", "tdtui", "run", "cliff", "--algo", "rule.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        try:
            wait_until((tmp_path / "started").exists)
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT) == 130
        finally:
            process.kill()
