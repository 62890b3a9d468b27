"""Tracking each thread's rule, to capture its errors and output and to interrupt it on timeout."""

import ctypes
import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

from tdtui.errors import InputError
from tdtui.learning.user_rules.errors import RuleTimeoutError

# Polls are counted, not seconds, so that a suspended app does not exceed the time limit.
_POLL_INTERVAL = 0.1  # seconds
_BLOCKED_POLL_COUNT = 10  # polls after an interrupt, by which it has evidently failed


@dataclass(slots=True)
class RuleExecution:
    error: BaseException | None = None
    call_token: object = None  # identifies the current call of user code; None between calls
    printed_lines: list[str] | None = None  # while a step is explained
    stalled_poll_count: int = 0  # consecutive polls that have found the same call running
    interrupted_call_token: object = None
    overdue_poll_count: int = 0  # polls that have found the interrupted call still running
    is_silent: bool = False  # discards the rule's output


_executions: dict[int, RuleExecution] = {}
_output_suppressed = threading.Event()
_time_limits: list[float] = []  # nested, in seconds; the last applies
_signalled_calls: list[object] = []  # main-thread calls for which a SIGINT is on its way


@contextmanager
def track_execution() -> Iterator[RuleExecution]:
    """Register a `RuleExecution` for the current thread during the block."""
    execution = _executions[threading.get_ident()] = RuleExecution(
        is_silent=_output_suppressed.is_set()
    )
    try:
        yield execution
    finally:
        del _executions[threading.get_ident()]


def get_current_execution() -> RuleExecution:
    return _executions[threading.get_ident()]


def print_from_rule(*values: object, sep: str | None = " ", **options: Any) -> None:
    """Print for a rule file, to stderr, because results go to stdout."""
    execution = _executions.get(threading.get_ident()) or RuleExecution(
        is_silent=_output_suppressed.is_set()
    )
    if options.get("file") not in (None, sys.stdout, sys.stderr):
        print(*values, sep=sep, **options)
        return
    if execution.printed_lines is not None:
        execution.printed_lines.append((" " if sep is None else sep).join(map(str, values)))
    if not execution.is_silent:
        print(*values, sep=sep, end=options.get("end"), file=sys.stderr)


@contextmanager
def suppress_rule_output() -> Iterator[None]:
    """Keep rules from the terminal: prints go only to the step record, and stdin is empty."""
    was_suppressed, stdin = _output_suppressed.is_set(), sys.stdin
    _output_suppressed.set()
    sys.stdin = io.TextIOWrapper(io.BytesIO(), getattr(stdin, "encoding", None))
    try:
        yield
    finally:
        sys.stdin = stdin
        if not was_suppressed:
            _output_suppressed.clear()


def get_current_call(thread: threading.Thread) -> object:
    """Return what identifies the call of user code that `thread` is in, or None."""
    execution = _executions.get(thread.ident or 0)
    return execution.call_token if execution else None


def raise_if_blocked(thread: threading.Thread) -> None:
    """Raise InputError if `limit_rule_time` has failed to interrupt `thread`.

    Python can wake only the main thread from a blocking call.
    """
    execution = _executions.get(thread.ident or 0)
    if execution and execution.overdue_poll_count >= _BLOCKED_POLL_COUNT:
        raise InputError("the rule never returned. Look for a blocking call, such as time.sleep.")


def interrupt_rules(only_if_stalled: bool = False) -> bool:
    """Interrupt the running rule of every thread, and return whether there was one.

    With `only_if_stalled`, skip calls that have just begun or have ignored an interrupt.
    """
    targets = [
        (thread, execution)
        for thread, execution in list(_executions.items())
        if execution.call_token is not None
        and (
            not only_if_stalled
            or (execution.stalled_poll_count and not execution.overdue_poll_count)
        )
    ]
    for thread, execution in targets:
        _interrupt_thread(thread, execution)
    return bool(targets)


@contextmanager
def limit_rule_time(seconds: float) -> Iterator[None]:
    """Stop any one call of user code that takes longer than `seconds`.

    Enter it in the main thread. A nested limit replaces the outer one.
    """

    def handle_sigint(number: int, frame: FrameType | None) -> None:
        """Raise RuleTimeoutError for the watchdog's SIGINT. Forward any other SIGINT."""
        if _signalled_calls:
            call = _signalled_calls[-1]
            _signalled_calls.clear()
            if call is not None and call is get_current_call(threading.main_thread()):
                raise RuleTimeoutError
        elif callable(previous_handler):
            previous_handler(number, frame)

    exited = threading.Event()
    watchdog = threading.Thread(target=_enforce_time_limit, args=(exited,), daemon=True)
    previous_handler = signal.signal(signal.SIGINT, handle_sigint)
    _time_limits.append(seconds)
    if len(_time_limits) == 1:
        watchdog.start()
    try:
        yield
    finally:
        exited.set()
        if watchdog.is_alive():
            watchdog.join(1.0)
        _time_limits.pop()
        signal.signal(signal.SIGINT, previous_handler)


def _enforce_time_limit(exited: threading.Event) -> None:
    """Interrupt each call that exceeds the current limit, until `exited` is set."""
    previous_calls: dict[int, object] = {}
    while not exited.wait(_POLL_INTERVAL):
        max_poll_count = round(min(_time_limits[-1:], default=0) / _POLL_INTERVAL)
        for thread, execution in list(_executions.items()):
            call = execution.call_token
            is_same_call = call is not None and call is previous_calls.get(thread)
            previous_calls[thread] = call
            execution.stalled_poll_count = execution.stalled_poll_count + 1 if is_same_call else 0
            is_overdue = is_same_call and call is execution.interrupted_call_token
            execution.overdue_poll_count = execution.overdue_poll_count + 1 if is_overdue else 0
            if execution.stalled_poll_count > max_poll_count:
                _interrupt_thread(thread, execution)


def _interrupt_thread(thread: int, execution: RuleExecution) -> None:
    """Raise RuleTimeoutError in `thread`. Only a signal also ends a blocking call."""
    execution.interrupted_call_token = execution.call_token
    if thread != threading.main_thread().ident or not _time_limits:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread), ctypes.py_object(RuleTimeoutError)
        )
    elif not _signalled_calls:
        _signalled_calls.append(execution.call_token)
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)  # sets the event that time.sleep waits on
        else:
            signal.pthread_kill(thread, signal.SIGINT)
