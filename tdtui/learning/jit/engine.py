"""Runs the loop: interpreted at first, and compiled once its kernel is loaded.

Both forms give the same bits, so a run can switch at any step.
"""

import gc
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import make_dataclass
from functools import cache
from importlib.util import find_spec
from operator import attrgetter
from typing import Any, Literal
lazy import platform

import numpy as np
lazy import numba

from tdtui.algorithms import Algorithm
from tdtui.learning.jit import compiler, compiler_process
from tdtui.learning.jit.compiler import Kernel
from tdtui.learning.kernel import loop
from tdtui.learning.kernel.agent import Agent
from tdtui.learning.user_rules.user_rule import WarningTopic, get_user_rule
from tdtui.subprocesses import POLL_INTERVAL
from tdtui.worlds.transitions import FloatArray, Outcomes
lazy from tdtui.learning.user_rules.compilation import RuleCompilationError

type Requester = Literal["loop", "experiment"]

# The pairs of sys.platform and platform.machine() for which numba has wheels.
NUMBA_PLATFORMS = {
    ("linux", "x86_64"),
    ("linux", "aarch64"),
    ("darwin", "arm64"),
    ("win32", "AMD64"),
}
MAX_INTERPRETED_STEPS = 4  # a call into compiled code costs more than this many interpreted steps
_CONVERTED_TYPES = (np.ndarray, tuple)
_MIN_TIMED_STEPS = 8  # only longer calls count toward the next threshold
_AUTO_COMPILE_SECONDS = 0.3  # the interpreter's CPU time that justifies compilation

_compiled: dict[Kernel, Callable[..., None]] = {}
_requests: dict[Requester, list[Kernel]] = {}  # each requester's latest request
_pending: dict[Kernel, threading.Event] = {}  # background compilations; the event cancels one
_pending_lock = threading.Lock()
_uncompilable: set[Kernel] = set()  # they stay interpreted
_interpreted_seconds: defaultdict[Kernel, float] = defaultdict(float)  # seconds
_compile_lock = threading.Lock()
_auto_compilation_enabled, _numba_failed = threading.Event(), threading.Event()
_listeners: list[Callable[[str], object]] = [lambda line: print(f"tdtui: {line}", file=sys.stderr)]


def run_kernel(
    kernel: Kernel,
    agent: Agent,
    outcomes: Outcomes,
    leader_buffer: FloatArray | None,
    target_step: int,
    target_episode_count: int,
    force_interpreter: bool = False,
    call_compiled: Callable[..., None] = compiler.call_compiled,
) -> None:
    """Step `agent` until either target is reached, on the transitions of `leader_buffer` if any."""
    arguments = (
        (outcomes, target_step, target_episode_count)
        if leader_buffer is None
        else (outcomes, leader_buffer, target_step, target_episode_count)
    )
    compiled, start_step = _compiled.get(kernel), agent.status.step_count
    if (
        compiled is not None
        and target_step - start_step > MAX_INTERPRETED_STEPS
        and not force_interpreter
    ):
        call_compiled(compiled, agent, *arguments)
        return
    run: Callable[..., None] = loop.run_steps if leader_buffer is None else loop.replay_steps
    algorithm, start_time = kernel.algorithm, time.thread_time()
    functions = compiler.get_rule_and_policy(algorithm)
    run(*functions, algorithm.needs_next_action, *map(to_memoryviews, (agent, *arguments)))
    if (
        _auto_compilation_enabled.is_set()
        and agent.status.step_count - start_step > _MIN_TIMED_STEPS
    ):
        _interpreted_seconds[kernel] += time.thread_time() - start_time
        if sum(_interpreted_seconds.values()) > _AUTO_COMPILE_SECONDS:
            # Load all, since a race's other lanes are as slow. Copy, since threads add keys.
            load_kernels_in_background(list(_interpreted_seconds))
            _interpreted_seconds.clear()


def to_memoryviews(data: Any) -> Any:
    """Convert `data` for faster interpreted access: arrays to memoryviews, tuples to slots."""
    if isinstance(data, np.ndarray):
        return data.data
    if not isinstance(data, tuple):
        return data
    # Most fields are scalars or None, which need no call.
    fields = [to_memoryviews(x) if isinstance(x, _CONVERTED_TYPES) else x for x in data]
    return _make_slots_class(type(data))(*fields)


@cache
def _make_slots_class(tuple_type: Any) -> type:
    """Return a class with slots that has the fields and `_replace` of `tuple_type`."""
    read_all = attrgetter(*tuple_type._fields)

    def replace(self: Any, **changes: object) -> Any:
        changed = type(self)(*read_all(self))
        for name, value in changes.items():
            setattr(changed, name, value)
        return changed

    namespace = {"_replace": replace}
    return make_dataclass(
        tuple_type.__name__, tuple_type._fields, namespace=namespace, slots=True, eq=False
    )


@cache
def is_numba_installed() -> bool:
    """Return whether numba can be found, without importing it."""
    return find_spec("numba") is not None


def is_installable() -> bool:
    """Test whether the `fast` extra is absent and would add numba on this platform."""
    return not is_numba_installed() and (sys.platform, platform.machine()) in NUMBA_PLATFORMS


def can_compile() -> bool:
    """Return whether numba is installed and has not failed."""
    return is_numba_installed() and not _numba_failed.is_set()


def set_warning_handler(listener: Callable[[str], object]) -> None:
    """Send warnings about numba and user rules to `listener`, which any thread may call."""
    _listeners[:] = [listener]


def warn_once(algorithm: Algorithm, topic: WarningTopic, message: str) -> None:
    """Report `message` about the user's rule of `algorithm`, at most once per `topic`."""
    rule = get_user_rule(algorithm)
    if rule and topic not in rule.warnings:
        rule.warnings[topic] = line = f"the rule {algorithm.title} {message}"
        _listeners[0](line)


def disable_compilation(kernel: Kernel, reason: str) -> None:
    """Leave `kernel` to the interpreter. For a user's rule, report `reason`."""
    _uncompilable.add(kernel)
    _compiled.pop(kernel, None)
    warn_once(kernel.algorithm, "slow", f"is not compiled, so it is slower: {reason}.")


def is_compiled(kernels: Iterable[Kernel]) -> bool:
    return all(kernel in _compiled for kernel in kernels)


def is_compiler_warm() -> bool:
    """Return whether this process has loaded a kernel, and so the bulk of numba."""
    return bool(_compiled)


def is_compilation_finished(kernels: Iterable[Kernel]) -> bool:
    """Return whether each of `kernels` is either compiled or known to stay interpreted."""
    return is_compiled(kernel for kernel in kernels if kernel not in _uncompilable)


def is_pending(kernels: Iterable[Kernel]) -> bool:
    """Return whether any of `kernels` is queued or being compiled in the background."""
    return any(kernel in _pending for kernel in kernels)


def load_kernels(kernels: Iterable[Kernel]) -> None:
    """Compile `kernels` in parallel, or read them from numba's cache. Without numba, do nothing."""
    missing = [kernel for kernel in dict.fromkeys(kernels) if kernel not in _compiled]
    if not (missing := [kernel for kernel in missing if can_compile() and _may_compile(kernel)]):
        return
    with _report_numba_failure():
        _check_numba()
        uncached = list(filter(_needs_subprocess, missing))
        process_count = min(count_cores(), compiler_process.MAX_PROCESS_COUNT, len(uncached))
        batches = [uncached[i::process_count] for i in range(1, process_count)]  # 0 is for this one
        cancelled = threading.Event()
        threads = [_start_thread(_fill_cache, batch, cancelled) for batch in batches]
        try:
            _compile_in_process(
                kernel for kernel in missing if not any(kernel in batch for batch in batches)
            )
            for thread, batch in zip(threads, batches, strict=True):
                while thread.is_alive():  # until `COMPILE_TIMEOUT` at most
                    thread.join(POLL_INTERVAL)
                # From the cache, unless the subprocess could not write it.
                _compile_in_process(batch)
        finally:
            cancelled.set()


def load_kernels_in_background(kernels: Iterable[Kernel], requester: Requester = "loop") -> None:
    """Load `kernels` in the background, in place of `requester`'s previous request.

    A compilation that is no longer in any request is cancelled.
    """
    with _pending_lock:
        _requests[requester] = request = list(kernels)
        for kernel in _pending.keys() - set().union(*_requests.values()):
            _pending.pop(kernel).set()
        for kernel in request:
            if can_compile() and kernel not in _pending and not is_compilation_finished([kernel]):
                _pending[kernel] = threading.Event()
                _start_thread(_load_in_background, kernel, _pending[kernel])


def enable_auto_compilation() -> None:
    """Enable background compilation of kernels that use much interpreter time."""
    _auto_compilation_enabled.set()
    sys.setswitchinterval(0.001)  # seconds; so that loading does not starve the UI thread


def count_cores() -> int:
    return os.process_cpu_count() or 1


def _start_thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _load_in_background(kernel: Kernel, cancelled: threading.Event) -> None:
    """Load `kernel` unless `cancelled`. Compiling holds the GIL, so a subprocess does that."""
    with _report_numba_failure():
        if _may_compile(kernel):
            with _compile_lock:  # numba's circular imports fail if two threads run them at once
                _check_numba()
                needs_subprocess = _needs_subprocess(kernel)
            if needs_subprocess and not cancelled.is_set():
                _fill_cache([kernel], cancelled)
            if not cancelled.is_set():
                _compile_in_process([kernel])
                gc.freeze()  # or every full collection would walk all of numba, and drop frames
    with _pending_lock:
        if not cancelled.is_set():
            del _pending[kernel]


def _needs_subprocess(kernel: Kernel) -> bool:
    """Return whether `kernel` is missing from numba's cache and another process can compile it."""
    return kernel.is_portable and not compiler.list_cache_files(kernel)


def _fill_cache(kernels: list[Kernel], cancelled: threading.Event) -> None:
    """Compile `kernels` in a subprocess unless `cancelled`. On a timeout they stay interpreted."""
    try:
        compiler_process.fill_cache(kernels, cancelled.is_set)
    except TimeoutError:
        for kernel in filter(_needs_subprocess, kernels):
            disable_compilation(
                kernel,
                f"compilation exceeded the timeout of {compiler_process.COMPILE_TIMEOUT:g} s",
            )
    except OSError, CancelledError:
        pass  # if the subprocess failed, `_compile_in_process` does the work


@contextmanager
def _report_numba_failure() -> Iterator[None]:
    """Turn an exception into one warning, and disable compilation."""
    try:
        yield
    except Exception as error:  # importing or running a broken numba can raise anything
        if not _numba_failed.is_set():
            _numba_failed.set()
            cause = " ".join(str(error).strip().partition("\n")[0].split()) or type(error).__name__
            _listeners[0](f"numba cannot be used, so learning is slower: {cause.rstrip('.')}.")


def _may_compile(kernel: Kernel) -> bool:
    """Return whether to try compiling `kernel`. Mark it uncompilable if its user's rule is."""
    rule = get_user_rule(kernel.algorithm)
    is_ragged = kernel.has_ragged_tables
    # The user is told of these two anyway.
    if rule and (rule.nondeterminism_reason or (is_ragged and rule.foreign_action_error)):
        _uncompilable.add(kernel)
    elif rule and (reason := rule.find_uncompilable_reason(is_ragged)):
        disable_compilation(kernel, reason)
    return kernel not in _uncompilable


def _check_numba() -> None:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")


def _compile_in_process(kernels: Iterable[Kernel]) -> None:
    """Add `kernels` to `_compiled`, using this process. One that fails stays interpreted."""
    for kernel in kernels:
        with _compile_lock:
            try:
                if kernel not in _compiled and kernel not in _uncompilable:
                    _compiled[kernel] = compiler.compile_kernel(kernel)
            except RuleCompilationError as error:
                disable_compilation(kernel, str(error))
