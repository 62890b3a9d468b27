"""Keep a recording up to date with a trace that is still being written.

New steps are appended at once. The diagnosis takes far longer, so a subprocess repeats it now and
then, and its result replaces the recording. The file is only ever read, and never kept open.
"""

import codecs
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple

from tdtui.checker.parsing.trace import MAX_TRACE_BYTES, Trace, append_lines, parse_header
from tdtui.checker.replay.extension import RecordingExtender
from tdtui.checker.replay.recording import Recording, TraceOptions, build_recording, load_recording
from tdtui.errors import InputError
from tdtui.subprocesses import Subprocess

type ScriptState = Literal["running", "finished", "crashed"]

_FIRST_READ_BYTES = 2**16  # diagnosed before anything is shown
_READ_BYTES = 2**21
_SIGNATURE_BYTES = 4096  # read again at each poll, to notice that the file was replaced
_MAX_NICENESS = 19
_MIN_DIAGNOSIS_INTERVAL_SECONDS = 1.0
_DIAGNOSIS_IDLE_FACTOR = 4  # the wait after a diagnosis, as a multiple of its duration
_DIAGNOSIS_TIMEOUT_SECONDS = 3600


class FollowedTrace(NamedTuple):
    """The result of a poll."""

    recording: Recording | None  # None until the trace has a step
    restart_count: int  # how often the script has replaced the file
    script_state: ScriptState
    error: str  # why the newest steps cannot be shown; empty if they can


class TraceTail:
    """Parses the lines that have been appended to a trace file since the last call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.trace: Trace | None = None
        self.has_backlog = False  # the last read stopped before the end of the file
        self._offset = self._line_count = 0
        self._signature, self._partial_line = b"", ""
        self._decoder: codecs.IncrementalDecoder | None = None

    def read_lines(self, max_bytes: int) -> bool:
        """Parse up to `max_bytes` more. Return False if the file no longer has the bytes read."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset - len(self._signature))
                if file.read(len(self._signature)) != self._signature:
                    return False
                data = file.read(max_bytes)
        except FileNotFoundError:  # a script may delete its old trace first
            data = b""
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}.") from None
        self.has_backlog = len(data) == max_bytes
        if self._offset + len(data) > MAX_TRACE_BYTES:
            raise InputError(f"{self.path} is over 512 MB, the most for a trace.")
        if data:
            self._offset += len(data)
            self._signature = (self._signature + data[-_SIGNATURE_BYTES:])[-_SIGNATURE_BYTES:]
            self._parse_bytes(data)
        return True

    def _parse_bytes(self, data: bytes) -> None:
        self._decoder = self._decoder or codecs.getincrementaldecoder(json.detect_encoding(data))()
        try:
            text = self._partial_line + self._decoder.decode(data)
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not text in UTF-8, as a trace must be.") from None
        *lines, self._partial_line = text.split("\n")
        numbered = enumerate(lines, self._line_count + 1)
        self._line_count += len(lines)
        nonblank = ((number, f"{line}\n") for number, line in numbered if line.strip())
        if self.trace is None and (header := next(nonblank, None)):
            self.trace = Trace(str(self.path), parse_header(str(self.path), header[1]))
        if self.trace and not self.trace.was_restarted:
            append_lines(self.trace, nonblank)


def _load_at_low_priority(path: Path, options: TraceOptions) -> Recording:
    """Diagnose the growing trace at `path`, leaving the CPU to the script where it is scarce."""
    if hasattr(os, "nice"):  # not on Windows
        os.nice(_MAX_NICENESS)
    return load_recording(path, options, is_growing=True)


class TraceFollower:
    """Follows one file through any number of runs of its script. Call `close` when done."""

    def __init__(
        self, path: Path, options: TraceOptions, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.path, self._options, self._clock = path, options, clock
        self._restart_count = 0
        self._executor = ThreadPoolExecutor(1)
        self._subprocess: Subprocess | None = None
        self._reset()

    def _reset(self) -> None:
        self._tail = TraceTail(self.path)
        self._extender: RecordingExtender | None = None
        self._read_error = self._diagnosis_error = ""
        self._diagnosis: Future[Recording] | None = None
        self._is_cancelled = Event()
        self._diagnosed_size = (0, False)  # the step count and completeness last diagnosed
        self._diagnosis_start_time = self._next_diagnosis_time = 0.0

    @property
    def has_backlog(self) -> bool:
        """Whether the next poll should come at once."""
        return self._tail.has_backlog and not self._read_error

    @property
    def is_unusable(self) -> bool:
        """Whether waiting for more lines cannot remove the error."""
        trace = self._tail.trace
        return bool(self._read_error or (self._diagnosis_error and trace and trace.is_complete))

    def poll(self) -> FollowedTrace:
        """Read what has been written, and return the state of the trace."""
        # Taken before the read, which then shows whether the subprocess saw this same trace.
        is_diagnosis_done = self._diagnosis is not None and self._diagnosis.done()
        try:
            max_bytes = _READ_BYTES if self._extender else _FIRST_READ_BYTES
            if not self._tail.read_lines(0 if self._read_error else max_bytes):
                self._is_cancelled.set()
                self._restart_count += 1
                self._reset()
                return self.poll()
        except InputError as error:
            self._read_error = str(error)
        trace = self._tail.trace
        if trace and trace.S and not self._read_error:
            if is_diagnosis_done and not self._tail.has_backlog:
                self._collect_diagnosis()
            if self._extender is None:
                self._diagnose_now(trace)
            if self._extender:
                self._extender.append_steps(trace)
                self._start_diagnosis_if_due(trace, self._extender)
        state: ScriptState = "running"
        if trace and not self._tail.has_backlog and (trace.is_complete or trace.has_crashed):
            state = "finished" if trace.is_complete else "crashed"
        recording = self._extender.recording if self._extender else None
        error_text = self._read_error or self._diagnosis_error
        return FollowedTrace(recording, self._restart_count, state, error_text)

    def close(self) -> None:
        self._is_cancelled.set()
        self._executor.shutdown(cancel_futures=True)
        if self._subprocess:
            self._subprocess.close()

    def _diagnose_now(self, trace: Trace) -> None:
        """Build the first recording in this process, since a subprocess is slow to start."""
        size = len(trace.S), trace.is_complete
        if size != self._diagnosed_size and (len(trace.S) > 1 or trace.is_complete):
            self._diagnosed_size = size
            self._adopt_recording(lambda: build_recording(trace.end_steps(), self._options, True))

    def _adopt_recording(self, get_recording: Callable[[], Recording]) -> None:
        try:
            self._extender, self._diagnosis_error = RecordingExtender(get_recording()), ""
        except InputError as error:
            self._diagnosis_error = str(error)

    def _start_diagnosis_if_due(self, trace: Trace, extender: RecordingExtender) -> None:
        size = len(trace.S), trace.is_complete
        if self._diagnosis or size == self._diagnosed_size or extender.recording.has_table_reset:
            return
        has_ended = trace.is_complete or trace.has_crashed
        is_urgent = has_ended or (extender.is_blocked and not self._diagnosis_error)
        if not self._tail.has_backlog and (is_urgent or self._clock() >= self._next_diagnosis_time):
            self._diagnosed_size, self._diagnosis_start_time = size, self._clock()
            self._diagnosis = self._executor.submit(self._run_diagnosis, self._is_cancelled)

    def _run_diagnosis(self, is_cancelled: Event) -> Recording:
        subprocess, self._subprocess = self._subprocess or Subprocess(), None
        try:
            recording = subprocess.call(
                _load_at_low_priority,
                *(self.path, self._options),
                timeout=_DIAGNOSIS_TIMEOUT_SECONDS,
                is_cancelled=is_cancelled.is_set,
            )
        except (TimeoutError, ChildProcessError) as error:
            raise InputError(f"the newest steps could not be checked: {error}.") from None
        except InputError:
            self._subprocess = subprocess
            raise
        self._subprocess = subprocess
        return recording

    def _collect_diagnosis(self) -> None:
        assert self._diagnosis
        diagnosis, self._diagnosis = self._diagnosis, None
        self._adopt_recording(diagnosis.result)
        now = self._clock()
        idle_seconds = _DIAGNOSIS_IDLE_FACTOR * (now - self._diagnosis_start_time)
        self._next_diagnosis_time = now + max(_MIN_DIAGNOSIS_INTERVAL_SECONDS, idle_seconds)
