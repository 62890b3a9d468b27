"""Record an agent's steps and every change to its table, for `tdtui check`.

Usage: `env = record(env, Q, 'mine.trace')`

This file needs only Python 3.8 and its standard library, so it can be copied beside any script.
"""

from __future__ import annotations

import atexit
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from itertools import chain, islice
from math import inf, isfinite
from numbers import Integral
from pathlib import Path
from threading import RLock, Timer
from typing import Any, TypeVar, cast

FORMAT, VERSION = "tdtui-trace", 1

Env = TypeVar("Env")
InputError = getattr(sys.modules.get("tdtui"), "InputError", ValueError)

_BATCH_STEPS = 2048
_BATCH_BYTES = 2**20
_FIRST_BATCH_STEPS = 50
_LARGE_ARRAY_BYTES = 2**13
_LOCAL_UPDATE_THRESHOLD = 300  # consecutive updates that change only the visited entry
_MAX_HEADER_BYTES = 2**24
_MAX_CACHED_EVENTS = 100_000
_MUTATION_CHECK_STEPS = 500  # the first steps, in which observations are checked for mutation
_MAX_COPIED_OBSERVATION_SIZE = 1000  # array elements; an image is too slow to copy
_FLUSH_DELAY_SECONDS = 0.1  # the longest that an event stays in the buffer
_ALWAYS_SCANNED_BYTES = 2**16  # an array up to this size is compared in full at every step
_SCANNED_BYTES_PER_STEP = 2**14  # on average, for a larger array
_LARGE_ROW_COUNT = 10_000
_LARGE_LOCAL_UPDATE_THRESHOLD = 30  # replaces _LOCAL_UPDATE_THRESHOLD from _LARGE_ROW_COUNT rows
_encode_json = json.JSONEncoder(separators=(",", ":")).encode
_recorders: dict[Path, Recorder] = {}


def record(env: Env, Q: Any, path: str | os.PathLike[str], state: Any = None) -> Env:
    """Wrap `env` so that its steps and the changes to `Q` are recorded to `path`.

    If you ever rebind Q, pass `lambda: Q`. `state` is a function that converts an observation to
    Q's key, where the two differ.
    """
    if not callable(getattr(env, "step", None)):
        raise InputError(
            f"record needs an environment, but a {type(env).__name__} has no step(). Without one, "
            "use log = Recorder(Q, path), log.reset(S) and log.step(A, R, S2, done)."
        )
    if hasattr(env, "num_envs"):
        raise InputError(
            "a vector environment runs several episodes at once, and a trace holds one at a time. "
            "Record the same agent on a single environment."
        )
    return cast(Env, RecordingWrapper(env, Recorder(Q, path, state, _build_header(env))))


def is_trace(path: str | os.PathLike[str]) -> bool:
    """Return whether the first line of `path` is a trace header."""
    try:
        with Path(path).open("rb") as file:
            line = file.readline(_MAX_HEADER_BYTES).replace(b"\0", b"")  # UTF-16 is read too
    except (OSError, ValueError):
        return False
    return f'"{FORMAT}"'.encode() in line and b'"format"' in line


class Recorder:
    """A trace writer for code with no environment object.

    An error while recording produces a warning and stops the recording, never the training.
    """

    def __init__(
        self, Q: Any, path: str | os.PathLike[str], state: Any = None, header: Any = None
    ) -> None:
        if not callable(Q) and isinstance(watcher := _create_watcher(Q), NestedWatcher):
            watcher.take_snapshot()  # reject an invalid Q before an old trace is replaced
        file = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
        if file.exists() and not (file.is_file() and (is_trace(file) or not file.stat().st_size)):
            raise InputError(
                f"{path} exists and is not a trace, so it is kept. Choose another name."
            )
        if file in _recorders:  # as when a notebook's cell is run again
            _recorders[file]._stop()
        try:
            file.write_text(
                _encode_json({"format": FORMAT, "version": VERSION, **(header or {})}) + "\n"
            )
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}.") from None

        self._file, self._Q, self._to_key = file, Q, state
        self._watcher: Any = None
        self._array: Any = None
        self._snapshots: list[Any] = []  # the table before each buffered event
        self._events: list[str] = []
        self._event_cache: dict[Any, str] = {}  # a tabular task repeats few distinct transitions
        self._S: Any = None
        self._last_pair: Any = None  # the last step's S and A
        self._observation: Any = None  # the last one, as the environment returned it
        self._observation_copy: Any = None
        self._mutation_checks_left = _MUTATION_CHECK_STEPS
        self._batch_size = _FIRST_BATCH_STEPS
        self._flush_threshold = 1  # `_batch_size` while a timer is pending, and else 1
        self._lock = RLock()  # held while flushing, which the timer does on its own thread
        self._unchecked_lines: list[str] = []
        self._is_stopped = self._is_closed = self._are_keys_checked = False
        self._needs_preparation = True  # the next step cannot take the fast path
        self._prior_exception = getattr(sys, "last_value", None)
        _recorders[file] = self
        atexit.register(self.close)

    def reset(self, S: Any) -> None:
        """Record the start of an episode in state `S`."""
        try:
            if self._mutation_checks_left:
                self._observation, self._observation_copy = S, _copy_observation(S)
            self._start_episode(self._to_key(S) if self._to_key else S)
        except Exception as error:
            self._stop(error)

    def step(self, A: Any, R: Any, S2: Any, done: Any = False, truncated: Any = None) -> None:
        """Record action `A`, reward `R` and next state `S2`. Call this before the update.

        If you can distinguish a step limit from termination, pass `truncated` as well as `done`.
        """
        try:
            if self._needs_preparation:
                if self._is_stopped:
                    return
                self._prepare_step()
            was_mutated = self._mutation_checks_left and self._detect_mutation(S2)
            if self._to_key:
                S2 = self._to_key(S2)
            try:
                event = self._event_cache[A, R, S2, done, truncated]
            except (KeyError, TypeError):
                event = self._encode_step(A, R, S2, done, truncated)
            if self._array is None:
                self._snapshots.append(self._watcher.take_snapshot(self._last_pair))
                self._last_pair = self._S, A
            else:  # the common case, inlined to save a call
                self._snapshots.append(self._array.tobytes())
            self._events.append(event + ',"mutated":true' if was_mutated else event)
            self._S, self._needs_preparation = S2, done
            if len(self._events) >= self._flush_threshold:
                self._flush()
        except Exception as error:
            self._stop(error)

    def close(self) -> None:
        """Record the last update and flush the trace. This is also called when Python exits."""
        if self._is_stopped or self._watcher is None or (self._is_closed and not self._events):
            return
        crashed = sys.exc_info()[0] or getattr(sys, "last_value", None) is not self._prior_exception
        with self._lock, suppress(Exception):  # at exit, a function may have no table to return
            self._snapshots[len(self._events) :] = [self._watcher.take_snapshot()]
            self._events.append('"end":false' if crashed else '"end":true')
        try:
            self._write_events()
        except Exception as error:
            self._stop(error)

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _start_episode(self, S: Any) -> None:
        """Buffer a table snapshot and a reset to `S`."""
        if self._watcher is not None and not self._is_stopped:
            array = self._array
            self._snapshots.append(
                self._watcher.take_snapshot(self._last_pair) if array is None else array.tobytes()
            )
            self._events.append(f'"reset":{"null" if S is None else _encode_label(S)}')
            if len(self._events) >= self._flush_threshold:
                self._flush()
        self._S = S if self._watcher or S is None else _to_immutable(S)
        self._needs_preparation = self._is_stopped or self._watcher is None

    def _prepare_step(self) -> None:
        """Create the table watcher at the first step, or start an episode that had no reset."""
        if self._S is None:
            raise InputError("a step came before any reset that gave the start state")
        if self._watcher is None:  # deferred: a callable Q may have had no table to return
            self._watcher = _create_watcher(self._Q)
            self._array = getattr(self._watcher, "direct_array", None)
            self._batch_size = min(self._batch_size, self._watcher.batch_size)
            self._write(f'{{"reset":{_encode_label(self._S)}}}\n')
        else:  # the caller's loop continues after `done` without a reset
            self._start_episode(self._S)

    def _detect_mutation(self, observation: Any) -> bool:
        """Return whether the previous observation has changed in place. Store `observation`."""
        was_mutated = bool(_copy_observation(self._observation) != self._observation_copy)
        self._observation, self._observation_copy = observation, _copy_observation(observation)
        self._mutation_checks_left = 0 if was_mutated else self._mutation_checks_left - 1
        return was_mutated

    def _encode_step(self, A: Any, R: Any, S2: Any, done: Any, truncated: Any) -> str:
        """Return the JSON members of a step, and cache them if `S2` is immutable."""
        reward = _encode_number(float(_to_immutable(R)))
        event = f'"a":{_encode_label(A)},"r":{reward},"s":{_encode_label(S2)}'
        if done:
            event += ',"done":true' if truncated is None else ',"terminated":true'
        if truncated:
            event += ',"truncated":true'
        if isinstance(S2, (Integral, tuple, str)) and len(self._event_cache) < _MAX_CACHED_EVENTS:
            with suppress(TypeError):
                self._event_cache[A, R, S2, done, truncated] = event
        return event

    def _flush(self) -> None:
        """Write the buffered events, and start a timer for later ones unless one is pending.

        The timer keeps the file current for `tdtui open --follow`, even if training stalls.
        """
        with self._lock:
            self._write_events()
            self._snapshots.clear()  # an interrupt may have left a snapshot without its event
            if self._flush_threshold == 1:
                timer = Timer(_FLUSH_DELAY_SECONDS, self._flush_on_timer)
                timer.daemon = True
                with suppress(RuntimeError):  # no threads, as in a browser
                    timer.start()
            else:
                self._batch_size = min(2 * self._batch_size, self._watcher.batch_size)
            self._flush_threshold = max(2, self._batch_size)

    def _flush_on_timer(self) -> None:
        with self._lock:
            self._flush_threshold = 1  # first, so that no event is left without a timer
            try:
                self._write_events()
            except Exception as error:
                self._stop(error)

    def _write_events(self) -> None:
        """Append the buffered events to the file, each with the table changes that preceded it."""
        with self._lock:
            count = len(self._events)  # the training thread may append more meanwhile
            if not count or self._is_stopped:
                return
            snapshots, events = self._snapshots[:count], self._events[:count]
            del self._snapshots[:count], self._events[:count]
            parts = ["{", "", "", "}\n"] * count
            parts[1::4], parts[2::4] = self._watcher.encode_changes(snapshots), events
            self._write(text := "".join(parts))
            self._is_closed = events[-1].startswith('"end"')
            if not self._are_keys_checked:
                self._unchecked_lines += text.splitlines()
                if self._is_closed or len(self._unchecked_lines) >= _FIRST_BATCH_STEPS:
                    lines, self._unchecked_lines = self._unchecked_lines, []
                    self._are_keys_checked = _check_state_keys(lines)

    def _write(self, text: str) -> None:
        with self._file.open("ab") as file:
            file.write(text.encode())

    def _stop(self, error: Exception | None = None) -> None:
        """Stop recording permanently, with a warning if `error` is the reason."""
        if error and not self._is_stopped:
            with suppress(Exception):
                self._write_events()
            _warn(f"stopped recording {self._file.name}: {error}")
        with self._lock:
            self._is_stopped = self._needs_preparation = True
        atexit.unregister(self.close)


def _warn(message: str) -> None:
    """Issue `message` as a warning, or print it to stderr if warnings are raised as errors."""
    try:
        warnings.warn(f"tdtui {message}", stacklevel=4)
    except Warning:  # the caller's filters turn warnings into errors
        print(f"tdtui {message}", file=sys.stderr)


def _check_state_keys(trace_lines: list[str]) -> bool:
    """Warn if the keys that change in `trace_lines` do not match the states.

    Return False if there are too few changes to decide.
    """
    lines = [json.loads(line) for line in trace_lines]
    states = [line.get("s", line.get("reset")) for line in lines if "end" not in line]
    entries = [entry[:-1] for line in lines[1:] for entry in line.get("q", line.get("v", []))]
    if len(states) < 5 or len(entries) < 3:
        return False

    def tokenize(label: Any) -> set[Any]:
        """Return the words and numbers in the text of `label`."""
        tokens = re.findall(r"([^\W\d]+)|(-?\d+\.?\d*)", str(label))
        return {word or float(number) for word, number in tokens}

    def is_index(label: Any) -> bool:  # the checker maps an index to (row, column) itself
        return all(type(i) is int for i in (label if isinstance(label, list) else [label]))

    state = states[0]
    key = entries[0][0]
    keys = [tokenize(entry) for entry in entries[:500]]
    renumbered = is_index(state) and is_index(key) and type(state) is not type(key)
    if not renumbered and not any(
        state_tokens <= key for state_tokens in map(tokenize, states) for key in keys
    ):
        _warn(
            f"cannot match the states, such as {state!r}, to the table's keys, such as {key!r}. "
            "Record again with state=f, where f turns an observation into the key."
        )
    return True


class RecordingWrapper:
    """A proxy for an environment that records step, reset and close and forwards the rest."""

    def __init__(self, env: Any, recorder: Recorder) -> None:
        is_autoreset = "autoreset" in str(env).lower()
        is_reset_pending = False
        record_step = recorder.step

        def step(action: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal is_reset_pending
            result = env.step(action, *args, **kwargs) if args or kwargs else env.step(action)
            if not is_autoreset and type(result) is tuple and len(result) == 5:
                S2, R, done, truncated, _ = result
                record_step(action, R, S2, done, truncated)
                return result
            try:
                S2, R, done, truncated, info = _unpack_step_result(result)
                final_observations = [
                    info[key] for key in ("final_obs", "final_observation") if key in info
                ]
                if is_reset_pending:  # Gymnasium's Autoreset uses this step to reset
                    recorder.reset(S2)
                else:
                    record_step(
                        action,
                        R,
                        final_observations[0] if final_observations else S2,
                        done,
                        truncated,
                    )
                if final_observations:  # same-step autoreset has already reset
                    recorder.reset(S2)
                is_reset_pending = (
                    is_autoreset and not final_observations and bool(done or truncated)
                )
            except Exception as error:
                recorder._stop(error)
            return result

        def reset(*args: Any, **kwargs: Any) -> Any:
            nonlocal is_reset_pending
            result, is_reset_pending = env.reset(*args, **kwargs), False
            is_pair = isinstance(result, tuple) and len(result) == 2
            recorder.reset(
                result[0] if is_pair and isinstance(result[1], (dict, Mapping)) else result
            )
            return result

        def close(*args: Any, **kwargs: Any) -> Any:
            recorder.close()
            return env.close(*args, **kwargs) if hasattr(env, "close") else None

        vars(self).update(_tdtui_env=env, step=step, reset=reset, close=close)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_tdtui_env"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._tdtui_env, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The wrapped class, because Gymnasium's wrappers test their argument with isinstance."""
        return cast(type, self._tdtui_env.__class__)

    def __dir__(self) -> list[str]:
        return dir(self._tdtui_env)

    def __repr__(self) -> str:
        return repr(self._tdtui_env)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Copy or pickle only the wrapped environment: two writers would corrupt one trace."""
        return self._tdtui_env.__reduce_ex__(protocol)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _unpack_step_result(result: Any) -> tuple[Any, Any, Any, Any, Mapping[str, Any]]:
    """Return S2, R, done, truncated (None if unknown) and info from a 3- to 5-tuple `result`."""
    if not isinstance(result, (tuple, list)) or not 3 <= len(result) <= 5:
        raise InputError("step() must return (state, reward, done), and may add truncated and info")
    S2, R, done, *rest = result
    info = rest[-1] if rest and isinstance(rest[-1], Mapping) else {}
    if len(rest) == 2 or (rest and isinstance(_to_immutable(rest[0]), bool)):
        return S2, R, done, bool(rest[0]), info
    truncated = info.get("TimeLimit.truncated")
    return S2, R, done and not truncated, truncated, info


def _build_header(env: Any) -> dict[str, Any]:
    """Return the trace header's action count, class name and grid, as far as `env` exposes them."""
    header: dict[str, Any] = {}
    with suppress(Exception):
        header["actions"] = int(env.action_space.n)
    with suppress(Exception):
        unwrapped = getattr(env, "unwrapped", env)
        header["environment"] = type(unwrapped).__name__
        class_names = {cls.__name__ for cls in type(unwrapped).__mro__}
        if "GridEnv" in class_names:
            header.update(unwrapped.trace_header())
        elif class_names & {"FrozenLakeEnv", "CliffWalkingEnv"}:
            P = _to_immutable(
                [[unwrapped.P[S][A] for A in range(4)] for S in range(len(unwrapped.P))]
            )
            desc = (
                [b"".join(row).decode() for row in unwrapped.desc]
                if hasattr(unwrapped, "desc")
                else None
            )
            header["gym"] = {"desc": desc, "P": P}
    return header


def _create_watcher(Q: Any) -> ArrayWatcher | NestedWatcher:
    """Return the change detector that suits `Q`, a table or a function that returns one."""
    table = Q() if callable(Q) else Q
    if isinstance(table, (Mapping, list)) or hasattr(table, "to_dict"):
        return NestedWatcher(Q)
    if hasattr(table, "__array__"):
        array = sys.modules["numpy"].asarray(table)  # the caller has already imported it
        if not array.ndim or not array.size or array.dtype.kind not in "fiuO":
            raise InputError(f"Q must hold numbers, not be a {array.dtype} array of {array.shape}.")
        is_large = array.nbytes > _LARGE_ARRAY_BYTES and array.dtype.kind != "O"
        return LargeArrayWatcher(Q, array) if is_large else ArrayWatcher(Q, array)
    raise InputError(
        "Q must be an array, a list, a dict or a pandas table, or a function that returns one, "
        f"not {type(table).__name__}."
    )


class ArrayWatcher:
    """A change detector for small arrays.

    A snapshot only copies the bytes, because comparing them in batches is much faster.
    """

    def __init__(self, Q: Any, table: Any) -> None:
        self.np, self.Q = sys.modules["numpy"], Q
        self.shape = table.shape
        self.size = table.size
        self.source_dtype = table.dtype
        self.reported_type = ""
        self.direct_array = (
            Q if table is Q and table.dtype.kind != "O" and table.itemsize <= 8 else None
        )
        self.dtype = self.np.dtype(float) if self.direct_array is None else table.dtype
        self.bits_dtype = f"u{self.dtype.itemsize}"  # NaN equals itself as bits
        self.batch_size = max(1, min(_BATCH_STEPS, _BATCH_BYTES // table.nbytes))
        fill = table.astype(self.dtype).flat[0]
        self.last_snapshot: Any = self.np.full(table.size, fill, self.dtype).tobytes()
        self.preamble = f'"shape":{list(self.shape)},"fill":{_encode_number(float(fill))},'
        self.entry_prefixes: dict[int, str] = {}

    def take_snapshot(self, last_pair: Any = None) -> Any:
        """Return the table's bytes. `last_pair` is used only by the other watchers."""
        return self._read_flat_table().tobytes()

    def _read_flat_table(self) -> Any:
        """Return the current table as a 1-D array. Raise InputError if its shape has changed."""
        table = self.np.asarray(self.Q() if callable(self.Q) else self.Q)
        if table.shape != self.shape:
            raise InputError(f"Q's shape changed from {self.shape} to {table.shape}")
        self.source_dtype = table.dtype
        return table.astype(self.dtype, copy=False).ravel()

    def _diff_snapshots(self, snapshots: list[Any]) -> tuple[list[int], list[int], list[float]]:
        """Return the change count of each of `snapshots`, and all flat indices and new values."""
        values = self.np.frombuffer(b"".join([self.last_snapshot, *snapshots]), self.dtype)
        bits, self.last_snapshot = values.view(self.bits_dtype), snapshots[-1]
        changed = (bits[self.size :] != bits[: -self.size]).nonzero()[0]
        snapshot_indices, indices = self.np.divmod(changed, self.size)
        counts = self.np.bincount(snapshot_indices, minlength=len(snapshots))
        return counts.tolist(), indices.tolist(), values[changed + self.size].tolist()

    def encode_changes(self, snapshots: list[Any]) -> list[str]:
        """Return the JSON members that describe the changes in each of `snapshots`."""
        counts, indices, new_values = self._diff_snapshots(snapshots)
        if uncached := list(set(indices).difference(self.entry_prefixes)):
            paths = zip(*(axis.tolist() for axis in self.np.unravel_index(uncached, self.shape)))
            self.entry_prefixes.update(zip(uncached, map(_encode_entry_prefix, paths)))

        # All the lines are formatted at once, which halves the time.
        is_finite = isfinite(sum(new_values))
        fields = cast("list[Any]", indices * 2)
        fields[::2] = map(self.entry_prefixes.__getitem__, indices)
        fields[1::2] = new_values if is_finite else map(_encode_number, new_values)
        entry = "%s%.17g]" if is_finite else "%s%s]"
        key = "q" if len(self.shape) > 1 else "v"
        templates = {n: f'"{key}":[{",".join([entry] * n)}],' if n else "" for n in set(counts)}
        texts: list[str] = ("\n".join(map(templates.__getitem__, counts)) % tuple(fields)).split(
            "\n"
        )
        if (number_type := _get_number_type(self.source_dtype)) != self.reported_type:
            texts[0] = f'"number":"{number_type}",{self.preamble}{texts[0]}'
        self.reported_type, self.preamble = number_type, ""
        return texts


class LargeArrayWatcher(ArrayWatcher):
    """A change detector for arrays that are too large to copy at every step.

    The visited entry is written to one persistent copy, which is then compared with the table.
    After many updates have changed no other entry, a very large table is compared only
    periodically.
    """

    def __init__(self, Q: Any, table: Any) -> None:
        super().__init__(Q, table)
        self.flat = table.ravel() if self.direct_array is Q and table.flags.c_contiguous else None
        self.direct_array = None
        self.batch_size = _BATCH_STEPS
        self.last_snapshot = bytearray(self.last_snapshot)
        self.copy = self.np.frombuffer(self.last_snapshot, self.dtype)
        self.flat_indices: dict[Any, int] = {}  # by S and A
        # In steps.
        self.scan_interval = (
            table.nbytes // _SCANNED_BYTES_PER_STEP if table.nbytes > _ALWAYS_SCANNED_BYTES else 0
        )
        self.local_update_count, self.steps_since_scan = 0.0, 0

    def take_snapshot(self, last_pair: Any = None) -> Any:
        """Return the (flat index, value) changes since the last call. `last_pair` is (S, A)."""
        flat = self._read_flat_table() if self.flat is None else self.flat
        try:
            index = self.flat_indices[last_pair]
        except (KeyError, TypeError):
            index = self._compute_flat_index(last_pair)
        changes = []
        if (value := flat.item(index)) != self.copy.item(index) and value == value:
            self.copy[index], changes = value, [(index, value)]
            self.local_update_count += 1
        if (
            last_pair
            and self.local_update_count > _LOCAL_UPDATE_THRESHOLD
            and self.steps_since_scan < self.scan_interval
        ):
            self.steps_since_scan += 1
            return changes
        self.steps_since_scan = 0
        if self.last_snapshot != flat:  # a fast byte comparison
            others = (flat.view(self.bits_dtype) != self.copy.view(self.bits_dtype)).nonzero()[0]
            self.copy[others] = flat[others]
            changes += zip(others.tolist(), flat[others].tolist())
            self.local_update_count = -inf if last_pair else self.local_update_count
        return changes

    def _compute_flat_index(self, last_pair: Any) -> int:
        """Return and cache the flat index of `last_pair`, or 0 if it is not a valid index."""
        with suppress(TypeError, ValueError):
            S, A = last_pair
            index = (*S, A) if isinstance(S, tuple) else (S, A)
            flat_index = int(self.np.ravel_multi_index(index[: len(self.shape)], self.shape))
            return self.flat_indices.setdefault(last_pair, flat_index)
        return 0

    def _diff_snapshots(self, snapshots: list[Any]) -> tuple[list[int], list[int], list[float]]:
        """Return the change count of each of `snapshots`, and all flat indices and new values."""
        changes = list(chain.from_iterable(snapshots))
        return (
            list(map(len, snapshots)),
            [change[0] for change in changes],
            [change[1] for change in changes],
        )


class NestedWatcher:
    """A change detector for a dict, a list or a pandas table.

    It never indexes a missing key, which would grow a defaultdict. Scanning a large table at every
    step is slow, so after many consecutive updates have changed only the visited row, it reads just
    that row and scans the whole table periodically.
    """

    batch_size = _BATCH_STEPS

    def __init__(self, Q: Any) -> None:
        self.Q = Q
        self.number_type = "float64"
        self.reported_type = "float64"  # the last number type written to the trace
        self.json_key = "q"  # "v" if the table holds one number per state
        self.copies: dict[Any, Any] = {}  # the last copy of each row, by its key in Q
        self.entry_prefixes: dict[Any, str] = {}  # the JSON before each entry's value, by path
        # Candidate functions from S and A to a row's key. Contradicted ones are dropped.
        self.key_functions: list[Callable[..., Any]] = [
            lambda S, A: S,
            lambda S, A: (S, A),
            lambda S, A: str(S),
        ]
        self.local_update_count = self.steps_since_scan = 0

    def take_snapshot(self, last_pair: Any = None) -> str:
        """Return the changes since the last call as JSON members. `last_pair` is (S, A)."""
        size = len(self.copies)
        is_key_known = self.key_functions and self.local_update_count > (
            _LOCAL_UPDATE_THRESHOLD if size < _LARGE_ROW_COUNT else _LARGE_LOCAL_UPDATE_THRESHOLD
        )
        # Scan the whole table at least every max(256, size // 8) steps.
        is_local = last_pair and is_key_known and self.steps_since_scan < max(256, size // 8)
        rows = self._read_visited_rows(self.key_functions[0](*last_pair)) if is_local else None
        self.steps_since_scan = 0 if rows is None else self.steps_since_scan + 1
        if rows is None and (rows := self._scan_rows()) is None:
            return '"restart":true,'

        entries: list[str] = []
        for key, row in rows:
            is_known, changes = key in self.copies, self._diff_row(key, row)
            entries += changes
            if changes and is_known and last_pair and not self.steps_since_scan:
                self.local_update_count += 1
                is_immutable = isinstance(last_pair[0], (Integral, tuple, str))
                self.key_functions = [
                    to_key
                    for to_key in self.key_functions
                    if is_immutable and _encode_label(to_key(*last_pair)) == _encode_label(key)
                ]
        text = f'"{self.json_key}":[{",".join(entries)}],' if entries else ""
        if self.number_type != self.reported_type:
            self.reported_type = self.number_type
            text = f'"number":"{self.number_type}",{text}'
        return text

    def _read_visited_rows(self, key: Any) -> list[tuple[Any, Any]] | None:
        """Return the row `key` and any new rows, or None if a full scan is needed."""
        table = self.Q() if callable(self.Q) else self.Q
        if not isinstance(table, dict) or (new_row_count := len(table) - len(self.copies)) < 0:
            return None
        rows = [(key, table[key])] if key in self.copies else []
        return (
            rows + list(islice(reversed(table.items()), new_row_count)) if new_row_count else rows
        )

    def _scan_rows(self) -> list[tuple[Any, Any]] | None:
        """Return the rows that may have changed, or None if keys were removed."""
        rows = _to_mapping(self.Q() if callable(self.Q) else self.Q)
        copies = self.copies
        if not copies.keys() <= rows.keys():
            copies.clear()
            return None
        return [
            (key, row)
            for key, row in rows.items()
            if copies.get(key) != (row.tolist() if hasattr(row, "tolist") else row)
        ]

    def _diff_row(self, key: Any, row: Any) -> list[str]:
        """Store a copy of `row` under `key`, and return its changed entries as JSON."""
        old = self.copies.get(key)
        if old is None and hasattr(row, "dtype") and self.number_type in ("float64", "float32"):
            is_row_or_float = row.ndim or row.dtype.kind == "f"
            number_type = _get_number_type(row.dtype) if is_row_or_float else "float64"
            self.number_type = self.number_type if number_type == "float64" else number_type
        elif type(row).__name__ in ("float32", "float16"):
            self.number_type = type(row).__name__
        new = self.copies[key] = _copy_row(row)
        entries: list[str] = []
        self._append_changed_entries((key,), old, new, entries)
        return entries

    def _append_changed_entries(
        self, path: tuple[Any, ...], old: Any, new: Any, entries: list[str]
    ) -> None:
        """Append to `entries` each number under `path` that differs between `old` and `new`."""
        if type(new) is list and type(old) is list and len(old) == len(new):
            for i, value in enumerate(new):
                if value != old[i]:
                    self._append_changed_entries((*path, i), old[i], value, entries)
        elif isinstance(new, (list, dict)):
            old_rows = _to_mapping(old) if isinstance(old, (list, dict)) else {}
            for key, value in _to_mapping(new).items():
                self._append_changed_entries((*path, key), old_rows.get(key), value, entries)
        elif new != old and (new == new or old == old):
            if path not in self.entry_prefixes:
                is_pair = len(path) == 1 and isinstance(path[0], tuple) and len(path[0]) > 1
                self.entry_prefixes[path] = _encode_entry_prefix(path[0] if is_pair else path)
                self.json_key = "q" if is_pair or len(path) > 1 else "v"
            entries.append(f"{self.entry_prefixes[path]}{_encode_number(float(new))}]")

    def encode_changes(self, snapshots: list[str]) -> list[str]:
        """Return `snapshots` unchanged, since `take_snapshot` has already encoded them as JSON."""
        return snapshots


def _to_mapping(table: Any) -> Mapping[Any, Any]:
    """Return the rows of `table` (a mapping, a pandas table or a sequence) by key."""
    if isinstance(table, Mapping):
        return table
    if hasattr(table, "columns"):  # pandas' own to_dict is many times slower
        columns = table.columns.tolist()
        return {S: dict(zip(columns, row)) for S, row in zip(table.index, table.values.tolist())}
    return dict(table.items() if hasattr(table, "items") else enumerate(table))


def _copy_row(row: Any) -> Any:
    """Deep-copy `row` as lists, dicts and numbers. Raise InputError for any other value."""
    if hasattr(row, "tolist"):
        return row.tolist()
    if isinstance(row, (list, tuple)):
        return [value if type(value) is float else _copy_row(value) for value in row]
    if isinstance(row, Mapping):
        return {key: _copy_row(value) for key, value in row.items()}
    if not hasattr(row, "__float__"):
        raise InputError(f"Q must hold numbers, not {type(row).__name__}.")
    return row


def _get_number_type(dtype: Any) -> str:
    """Return the trace format's name for the NumPy `dtype`."""
    if dtype.kind in "iu":
        return "integer"
    return str(dtype.name) if dtype.name in ("float32", "float16") else "float64"


def _encode_entry_prefix(path: tuple[Any, ...]) -> str:
    """Return a change's JSON up to its value: `[state,action,` or, for a V table, `[state,`."""
    if len(path) == 1:
        return f"[{_encode_label(path[0])},"
    return f"[{_encode_label(path[:-1] if len(path) > 2 else path[0])},{_encode_label(path[-1])},"


def _to_immutable(value: Any) -> Any:
    """Convert the state or action `value` to immutable, JSON-serializable data."""
    if hasattr(value, "tolist"):
        value = value.item() if getattr(value, "size", 0) == 1 else value.tolist()
    if isinstance(value, Enum):
        return int(value) if isinstance(value, int) else value.name
    if isinstance(value, (tuple, list)):
        return tuple(map(_to_immutable, value))
    is_finite = isinstance(value, float) and value - value == 0
    return value if is_finite or isinstance(value, (int, str)) else repr(value)


def _copy_observation(observation: Any) -> Any:
    """Return an immutable copy of the contents of `observation`, or None if that fails."""
    with suppress(Exception):
        if getattr(observation, "size", 0) <= _MAX_COPIED_OBSERVATION_SIZE:
            return _to_immutable(getattr(observation, "__dict__", None) or observation)
    return None


def _encode_label(label: Any) -> str:
    """Encode `label`, a state or an action, as JSON."""
    if type(label) is tuple:
        return f"[{','.join(map(_encode_label, label))}]"
    return str(label) if type(label) is int else _encode_json(_to_immutable(label))


def _encode_number(value: float) -> str:
    """Encode `value` as JSON, with infinities and NaN as strings because JSON lacks them."""
    return repr(value) if value - value == 0 else f'"{value}"'
