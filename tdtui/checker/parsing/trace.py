"""Read a trace file (see docs/reference/traces.md), preserving its state and action labels."""

import io
import json
import math
import os
from array import array
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISREG
from typing import Any

from tdtui.checker.recorder import FORMAT, VERSION
from tdtui.errors import InputError
from tdtui.formatting import format_repr

NUMBER_TYPES = ("float64", "float32", "float16", "integer")
MAX_TRACE_BYTES, MAX_ACTIONS = 2**29, 1_000

type Label = Hashable  # a number, a string or a tuple of labels. In a table V, the action is None.
_END_FLAGS = ("terminated", "truncated", "done")
_EVENT_KEYS = {
    "q",
    "v",
    "a",
    "r",
    "s",
    *_END_FLAGS,
    "reset",
    "end",
    "restart",
    "mutated",
    "number",
    "shape",
    "fill",
}


@dataclass
class Trace:
    name: str
    header: dict[str, Any]
    number_type: str = "float64"
    shape: tuple[int, ...] = ()  # of an array
    fill_value: float | None = None  # the value of every entry that the trace has not set
    S: list[Label] = field(default_factory=list)
    A: list[Label] = field(default_factory=list)
    R: list[float] = field(default_factory=list)
    S2: list[Label] = field(default_factory=list)
    # By step: terminated, truncated or done.
    end_flags: dict[int, str] = field(default_factory=dict)
    episode_offsets: list[int] = field(default_factory=list)  # each episode's first step
    keys: dict[tuple[Label, Label], int] = field(default_factory=dict)  # Q's entries, numbered
    # Every change to Q in order. Those in change_offsets[k]:change_offsets[k + 1] follow step k.
    entries: array[int] = field(default_factory=lambda: array("q"))
    values: array[float] = field(default_factory=lambda: array("d"))
    change_offsets: list[int] = field(default_factory=list)
    is_complete: bool = False  # the script exited normally, so its last update is recorded
    has_crashed: bool = False  # the script exited with an exception
    was_restarted: bool = False  # reading stopped where Q was emptied
    mutation_step: int | None = None  # a step that changed the previous observation in place
    # Where `append_lines` continues: the agent's state, and whether a reset led to it.
    current_state: Label = None
    is_episode_start: bool = False

    def end_steps(self) -> Trace:
        """Return a shallow copy in which `change_offsets` also ends the last step's changes."""
        return replace(self, change_offsets=[*self.change_offsets, len(self.values)])


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Parse the file at `path`. Raise InputError if it is unreadable, invalid or has no steps."""
    name = str(path)
    try:
        status = Path(path).stat()
        if not S_ISREG(status.st_mode):  # a device or a pipe may never end
            raise InputError(
                f"{name} is not a file. Name the traces themselves, as in class/*.trace"
            )
        if status.st_size > MAX_TRACE_BYTES:
            raise InputError(f"{name} is over 512 MB, the most for a trace. Record fewer episodes.")
        with Path(path).open("rb") as binary:
            file = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]))
            lines = (
                (line_number, line)
                for line_number, line in enumerate(file, 1)
                if not line.isspace()
            )
            trace = Trace(name, parse_header(name, next(lines, (0, ""))[1]))
            append_lines(trace, lines)
    except FileNotFoundError:
        raise InputError(f"there is no file {name}.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{name} is not text in UTF-8, as a trace must be.") from None
    if not trace.S:
        raise InputError(
            f"{name} holds no steps. Step the environment that record returns: "
            "env = tdtui.record(env, Q, path)"
        )
    return trace.end_steps()


def parse_header(name: str, line: str) -> dict[str, Any]:
    """Parse and validate `line`, the JSON header of the trace file `name`."""
    try:
        header = json.loads(line)
    except ValueError, RecursionError:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(
            f'{name} is not a trace: its first line must hold "format": "{FORMAT}". '
            "Make one with env = tdtui.record(env, Q, path)"
        )
    if not _is_count(header.get("version")):
        raise InputError(f'{name}: its first line must hold "version": {VERSION}, as a number.')
    if header["version"] != VERSION:
        raise InputError(
            f"{name} is a trace of version {header['version']}, and this tdtui reads "
            f"version {VERSION}. Record it again, or update tdtui."
        )
    if not _is_count(header.get("actions", 1), MAX_ACTIONS):
        raise InputError(
            f'{name}: "actions" must be a whole number from 1 to {MAX_ACTIONS:,}, '
            f"not {format_repr(header['actions'])}."
        )
    return header


def _is_count(value: Any, maximum: float = math.inf) -> bool:
    """Return whether `value` is an integer from 1 to `maximum`."""
    return type(value) in (int, float) and 1 <= value <= maximum and value % 1 == 0


def append_lines(trace: Trace, lines: Iterable[tuple[int, str]]) -> None:
    """Append the events in the numbered `lines` to `trace`."""
    decode = json.JSONDecoder().raw_decode
    keys = trace.keys
    entries = trace.entries
    values = trace.values
    end_flags = trace.end_flags
    S, is_episode_start = trace.current_state, trace.is_episode_start
    for line_number, line in lines:
        try:
            text = line.strip()
            try:
                event, stop = decode(text)
            except ValueError:
                if not line.endswith("\n"):  # the script was killed as it wrote this
                    trace.is_complete = False
                    return
                stop = -1
            if stop != len(text) or type(event) is not dict:
                raise InputError("each line must be one JSON object")
            if not _EVENT_KEYS.issuperset(event):
                if "format" in event:
                    raise InputError("a second trace begins here. Keep each in a file of its own")
                raise InputError(f"unknown key {min(event.keys() - _EVENT_KEYS)!r}")
            if event.get("restart") and trace.S:
                trace.is_complete, trace.was_restarted = False, True
                return
            if "number" in event or "shape" in event or "fill" in event:
                _read_table_metadata(trace, event)
            for state, action, value in event.get("q", ()):
                try:
                    entries.append(keys[tuple(state) if type(state) is list else state, action])
                except KeyError, TypeError:
                    entries.append(
                        keys.setdefault((_parse_label(state), _parse_label(action)), len(keys))
                    )
                values.append(value if type(value) is float else _parse_number(value))
            for state, value in event.get("v", ()):
                entry = keys.get((state, None)) if type(state) is int else None
                if entry is None:
                    entry = keys.setdefault((_parse_label(state), None), len(keys))
                entries.append(entry)
                values.append(value if type(value) is float else _parse_number(value))
            if "a" in event or "s" in event or "r" in event:
                A, R, S2, step = event["a"], event["r"], event["s"], len(trace.S)
                if is_episode_start:
                    trace.episode_offsets.append(step)
                elif S is None:
                    raise InputError("a step needs a reset before it that returned the start state")
                elif end_flags and end_flags.get(step - 1, "truncated") != "truncated":
                    raise InputError("the episode had ended, so a reset must come before this step")
                trace.S.append(S)
                trace.A.append(A if type(A) is int else _parse_label(A))
                trace.R.append(float(R) if type(R) in (int, float) else _parse_number(R))
                trace.S2.append(S := S2 if type(S2) is int else _parse_label(S2))
                trace.change_offsets.append(len(values))
                trace.is_complete = trace.has_crashed = is_episode_start = False
                if len(event) > 3 + ("q" in event) + ("v" in event):  # it has other keys too
                    end_flags.update(
                        (step, end_flag)
                        for end_flag in reversed(_END_FLAGS)
                        if _is_set(event, end_flag)
                    )
                    if _is_set(event, "mutated"):
                        trace.mutation_step = step
            elif "reset" in event:
                S = None if event["reset"] is None else _parse_label(event["reset"])
                is_episode_start = S is not None
            elif "end" in event:
                trace.is_complete = _is_set(event, "end")
                trace.has_crashed = not trace.is_complete
        except InputError as error:
            raise InputError(f"{trace.name}, line {line_number}: {error}.") from None
        except KeyError as error:
            raise InputError(
                f'{trace.name}, line {line_number}: a step needs "{error.args[0]}".'
            ) from None
        except TypeError, ValueError, OverflowError, RecursionError:
            raise InputError(
                f'{trace.name}, line {line_number}: a number is too large, or "q" is not a list of '
                '[state, action, value], or "v" is not a list of [state, value].'
            ) from None
    trace.current_state, trace.is_episode_start = S, is_episode_start


def _read_table_metadata(trace: Trace, event: dict[str, Any]) -> None:
    """Store the number type, shape and fill value of `event` in `trace`."""
    trace.number_type = event.get("number", trace.number_type)
    if trace.number_type not in NUMBER_TYPES:
        raise InputError(
            f'"number" must be one of {", ".join(NUMBER_TYPES)}, '
            f"not {format_repr(trace.number_type)}"
        )
    if trace.S and ("shape" in event or "fill" in event):
        raise InputError('"shape" and "fill" must come no later than the first step')
    if "fill" in event:
        trace.fill_value = _parse_number(event["fill"])
    if "shape" in event:
        shape = event["shape"]
        has_valid_sizes = isinstance(shape, list) and len(shape) > 0 and all(map(_is_count, shape))
        if not has_valid_sizes or (len(shape) > 1 and shape[-1] > MAX_ACTIONS):
            raise InputError(
                f'"shape" must be like [48, 4], with at most {MAX_ACTIONS:,} actions, '
                f"not {format_repr(shape)}"
            )
        trace.shape = tuple(map(int, shape))


def _is_set(event: dict[str, Any], key: str) -> bool:
    """Return the boolean `event[key]`, which defaults to False."""
    if event.get(key, False) not in (True, False):
        raise InputError(f'"{key}" must be true or false, not {format_repr(event[key])}')
    return bool(event.get(key))


def _parse_label(value: Any) -> Label:
    """Convert the JSON state or action `value` to a hashable label."""
    if type(value) is list:
        return tuple([part if type(part) is int else _parse_label(part) for part in value])
    if not isinstance(value, int | float | str) or value != value:
        raise InputError(
            "a state or an action must be a number, a string or a list of them, "
            f"not {format_repr(value)}"
        )
    return int(value) if not isinstance(value, str) and value % 1 == 0 else value


def _parse_number(value: Any) -> float:
    """Convert `value`, a JSON number or 'inf', '-inf' or 'nan', to float, or raise InputError."""
    if type(value) not in (int, float) and value not in ("inf", "-inf", "nan"):
        raise InputError(f"{json.dumps(value)[:40]} is not a number")
    return float(value)
