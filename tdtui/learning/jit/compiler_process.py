"""A bounded pool of subprocesses that compile kernels into numba's cache."""

import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from tdtui.learning.jit import compiler
from tdtui.learning.jit.compiler import Kernel
from tdtui.subprocesses import POLL_INTERVAL, Subprocess

MAX_PROCESS_COUNT = min(os.process_cpu_count() or 1, 8)  # each takes about 200 MB
COMPILE_TIMEOUT = 120.0  # seconds for one kernel, which normally takes 1 to 5

_semaphore = threading.BoundedSemaphore(MAX_PROCESS_COUNT)
_lock = threading.Lock()
_idle_processes: list[Subprocess] = []
_reservations: set[object] = set()  # one idle process is retained for each


def fill_cache(kernels: Sequence[Kernel], is_cancelled: Callable[[], bool]) -> None:
    """Compile `kernels` in one subprocess. Raise what `Subprocess.call` raises."""
    with _reserve_process():
        # Every holder of the semaphore has a timeout, which bounds this wait.
        while not _semaphore.acquire(timeout=POLL_INTERVAL):
            if is_cancelled():
                raise CancelledError
        with _lock:
            process = _idle_processes.pop() if _idle_processes else None
    try:
        process = process or Subprocess()
        for kernel in kernels:
            process.call(_compile, kernel, timeout=COMPILE_TIMEOUT, is_cancelled=is_cancelled)
        with _lock:
            _idle_processes.append(process)
    except BaseException:
        if process:
            process.close()
        raise
    finally:
        _close_unreserved_processes()
        _semaphore.release()


@contextmanager
def keep_standby_compiler(like: Kernel) -> Iterator[None]:
    """Retain one idle subprocess that has compiled the kernel `like`, during the block.

    A process's first compilation takes three times as long as its later ones.
    """

    def warm_up() -> None:
        with suppress(OSError, CancelledError):
            fill_cache([like], exited.is_set)

    exited = threading.Event()
    with _reserve_process():
        threading.Thread(target=warm_up, daemon=True).start()
        try:
            yield
        finally:
            exited.set()


@contextmanager
def _reserve_process() -> Iterator[None]:
    """Keep one more idle subprocess from being closed."""
    _reservations.add(reservation := object())
    try:
        yield
    finally:
        _reservations.remove(reservation)
        _close_unreserved_processes()


def _close_unreserved_processes() -> None:
    """Close idle subprocesses until there is at most one per reservation."""
    with _lock:
        while len(_idle_processes) > len(_reservations):
            _idle_processes.pop().close()


def _compile(kernel: Kernel) -> None:
    """Compile `kernel`, even if it is cached. This runs in the subprocess."""
    gc.collect(0)  # all that the previous compilation left, since automatic collection is off
    gc.disable()
    with suppress(Exception):  # the parent gets the same exception, and reports it
        compiler.compile_kernel(kernel, skip_cache=bool(compiler.list_cache_files(kernel)))
