"""Call functions in Python subprocesses, with a timeout and cancellation, and leave no orphans.

`multiprocessing` and `concurrent.futures` do not fit: they run the caller's main script again in
each subprocess, and their subprocesses outlive a parent that is killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal, Self
lazy from concurrent import interpreters
lazy from concurrent.futures import CancelledError

type _Message = tuple[Literal["progress", "return", "raise"], Any]

POLL_INTERVAL = 0.05  # seconds between checks for cancellation
_EXIT_TIMEOUT = 5.0  # seconds for a killed subprocess to exit
_PACKAGE_ROOT = str(Path(__file__).absolute().parents[1])

# It imports the parent's copy of tdtui, whichever copy comes first on the import path.
_BOOTSTRAP = """
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
_, parent_pid, package_root, *import_path = sys.argv
sys.path[:] = dict.fromkeys([*import_path, *sys.path, package_root])
spec = PathFinder.find_spec("tdtui", [package_root])
spec.loader.exec_module(sys.modules.setdefault("tdtui", module_from_spec(spec)))
from tdtui.subprocesses import serve_requests
serve_requests(int(parent_pid))
"""

# It must not wait by reading stdin. On Windows, a pending read of that pipe blocks the loading of
# OpenBLAS, whose Fortran runtime inspects the standard handles.
_WATCHDOG = """
import os, sys, time
try:
    if sys.platform == "win32":  # where getppid() does not change when the parent exits
        import _winapi
        parent = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)
        _winapi.WaitForSingleObject(parent, _winapi.INFINITE)
    else:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
finally:
    os._exit(1)
"""


class Subprocess:
    """A Python subprocess that runs one call at a time, and exits when this process does."""

    def __init__(self) -> None:
        """Start it with this process's import path, except for the current directory."""
        import_path = [entry for entry in sys.path if not _is_current_directory(entry)]
        arguments = [str(os.getpid()), _PACKAGE_ROOT, *import_path]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # no access to the terminal, and none of its signals
        )
        self._pipe_lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call[Result](
        self,
        function: Callable[..., Result],
        *arguments: object,
        timeout: float,
        is_cancelled: Callable[[], bool] = lambda: False,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Result:
        """Return `function(*arguments)` from the subprocess, or raise what it raised.

        With `on_progress`, `function` gets one more argument: a callback that forwards a value to
        `on_progress` and restarts the timeout.

        Raise TimeoutError after `timeout` seconds, CancelledError once `is_cancelled()` is true,
        and ChildProcessError if the subprocess exits. In these cases the subprocess is closed.
        """
        request = pickle.dumps((function, arguments, on_progress is not None))
        messages: SimpleQueue[_Message | None] = SimpleQueue()
        threading.Thread(target=self._exchange, args=(request, messages), daemon=True).start()
        try:
            kind, value = _receive_message(messages, timeout, is_cancelled)
            while on_progress and kind == "progress":
                on_progress(value)
                kind, value = _receive_message(messages, timeout, is_cancelled)
        except BaseException:
            self.close()
            raise
        if kind == "raise":
            raise value
        result: Result = value
        return result

    def close(self) -> None:
        """Kill the subprocess and release its pipes."""
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT)
        # A process that it forked can hold the pipes open, and keep `_exchange` blocked.
        if self._pipe_lock.acquire(timeout=_EXIT_TIMEOUT):
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                with suppress(OSError):
                    pipe.close()
            self._pipe_lock.release()

    def _exchange(self, request: bytes, messages: SimpleQueue[_Message | None]) -> None:
        """Write `request`, and queue the replies in `messages`, or None if the pipes fail.

        It runs in a thread because Windows has no timeout for anonymous pipes.
        """
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with self._pipe_lock:
            try:
                requests.write(request)
                requests.flush()
                while (message := pickle.load(replies))[0] == "progress":
                    messages.put(message)
            except Exception:  # unpickling a truncated message can raise anything
                message = None
        messages.put(message)


def _is_current_directory(path: str) -> bool:
    try:
        return Path(path).samefile(os.curdir)
    except OSError:
        return False


def _receive_message(
    messages: SimpleQueue[_Message | None], timeout: float, is_cancelled: Callable[[], bool]
) -> _Message:
    """Return the next of `messages`. Polls are counted, so a suspension uses up no `timeout`."""
    for _ in range(max(1, round(timeout / POLL_INTERVAL))):
        if is_cancelled():
            raise CancelledError
        with suppress(Empty):
            if message := messages.get(timeout=POLL_INTERVAL):
                return message
            raise ChildProcessError("the subprocess exited before it returned a result")
    raise TimeoutError(f"the subprocess did not reply within the timeout of {timeout:g} s")


def serve_requests(parent_pid: int) -> None:
    """Run the calls that process `parent_pid` sends. This is the subprocess's entry point."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends ctrl+c to the whole console
    # The pipes move to private descriptors, where print() and input() cannot corrupt them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, 0)
    os.dup2(null_device, 1)

    def send_message(message: _Message) -> None:
        replies.write(pickle.dumps(message))
        replies.flush()

    # A subinterpreter has its own GIL, so it runs even while compiled code holds the main one.
    watchdog = interpreters.create()
    watchdog.prepare_main(parent_pid=parent_pid)
    threading.Thread(target=watchdog.exec, args=(_WATCHDOG,), daemon=True).start()
    try:
        while True:
            function, arguments, reports_progress = pickle.load(requests)
            if reports_progress:
                arguments += (lambda value: send_message(("progress", value)),)
            try:
                send_message(("return", function(*arguments)))
            except Exception as error:
                send_message(("raise", error))
    finally:
        os._exit(0)  # a normal exit would wait for the watchdog
