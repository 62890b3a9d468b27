"""Errors in a user's rule, with their source location and the values of local variables."""

import linecache
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from traceback import walk_tb
from types import FunctionType
from typing import Any

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_significant, sanitize_text
from tdtui.learning.user_rules import ragged
lazy from tdtui.learning.user_rules.notebook import find_magic_source

type Variables = tuple[tuple[str, str], ...]  # names and formatted values

_MAX_FORMATTED_ITEMS = 8
_MAX_MESSAGE_LENGTH = 300
_MAX_STRING_LENGTH = 40
_SUBSCRIPT_PATTERN = re.compile(r"(\w+)\[(\w+)(?:, *(\w+))?\]")  # such as Q[S2] or z[S, A]
_ARRAY_TYPES = np.ndarray, ragged.RaggedTable, ragged.RaggedRow
_HINTS = {
    "cannot be interpreted as an integer": "For a whole-number setting, write k: int = 3.",
    "read-only": "Only update may change Q, and nothing may change N. Work on a copy.",
    "truth value of an array": "For a row's largest value, write Q[S2].max().",
    "setting an array element with a sequence": "The right side is a row, not one number.",
}


class UserRuleError(InputError):
    """An error in a user's rule. `str` gives the full report; the UI lays out the attributes."""

    def __init__(
        self,
        message: str,
        filename: str,
        line_number: int | None = None,
        source: str = "",
        variables: Variables = (),
        step_number: int | None = None,
    ) -> None:
        # Pickling recreates an exception from these arguments.
        super().__init__(message, filename, line_number, source, variables, step_number)
        self.message = sanitize_text(message)
        self.filename = filename
        self.line_number = line_number
        self.source = source  # of the whole file
        self.variables = variables
        self.step_number = step_number

    @property
    def source_line(self) -> str:
        return sanitize_text(
            RuleSource(self.filename, self.source).get_line(self.line_number).strip()
        )

    @property
    def location(self) -> str:
        location = (
            self.filename
            if self.line_number is None
            else f"{self.filename}, line {self.line_number}"
        )
        return location if self.step_number is None else f"{location}, at step {self.step_number:,}"

    @property
    def summary(self) -> str:
        return f"{self.location}: {self.message}"

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {value}" for name, value in self.variables)
        details = [f"    {line}" for line in (self.source_line, values) if line]
        return "\n".join([self.summary, *details])


class RuleTimeoutError(Exception):
    """Raised asynchronously in a user's code to interrupt it."""


@dataclass(frozen=True)
class RuleSource:
    """The source text that a rule was loaded from. The file may have changed since."""

    filename: str  # as its code objects have it
    text: str
    helpers: tuple[RuleSource, ...] = ()  # of the modules that it imports

    @classmethod
    def from_filename(cls, filename: str) -> RuleSource:
        return cls(filename, "".join(linecache.getlines(filename)))

    def find_source(self, function: FunctionType) -> RuleSource:
        """Return the source that defines `function`. Its text is empty if it is unknown."""
        filename = function.__code__.co_filename
        if filename.startswith("<") and (text := find_magic_source(function)):
            return RuleSource(filename, text)
        matches = (source for source in (self, *self.helpers) if source.filename == filename)
        return next(matches, None) or RuleSource.from_filename(filename)

    def get_line(self, line_number: int | None) -> str:
        """Return the line at the 1-based `line_number`, or an empty string if there is none."""
        lines = self.text.split("\n")
        return lines[line_number - 1] if line_number and line_number <= len(lines) else ""

    def make_error(
        self,
        message: str,
        line_number: int | None = None,
        variables: Variables = (),
        step_number: int | None = None,
    ) -> UserRuleError:
        name = Path(self.filename).name
        return UserRuleError(message, name, line_number, self.text, variables, step_number)

    def wrap_exception(self, error: BaseException, step_number: int | None = None) -> UserRuleError:
        """Convert `error` to a UserRuleError at its innermost traceback line in this source."""
        if isinstance(error, UserRuleError):
            return UserRuleError(
                error.message,
                error.filename,
                error.line_number,
                error.source,
                error.variables,
                step_number,
            )
        if isinstance(error, SyntaxError) and error.filename == self.filename:
            return self.make_error(_format_exception(error, error.msg), error.lineno)
        line_number, namespace = None, dict[str, Any]()
        for frame, frame_line in walk_tb(error.__traceback__):
            if frame.f_code.co_filename == self.filename:
                line_number = frame_line
                if frame.f_code.co_name != "<module>":
                    namespace |= frame.f_locals
        message = _describe_exception(error)
        has_ragged_table = any(
            isinstance(value, ragged.RaggedTable) for value in namespace.values()
        )
        if has_ragged_table and isinstance(error, IndexError | ValueError):
            message += f" Note that {ragged.CAUSE}: Q[S] has only those of S."
        return self.make_error(
            message,
            line_number,
            format_variables(namespace, self.get_line(line_number)),
            step_number,
        )


def _format_exception(error: BaseException, message: str) -> str:
    """Format the type of `error` and `message` as a sentence."""
    text = f"{type(error).__name__}: {message[:_MAX_MESSAGE_LENGTH]}".rstrip(": .")
    return text if text.endswith("?") else f"{text}."


def _describe_exception(error: BaseException) -> str:
    """Describe `error`, with a hint if it is a common one."""
    if isinstance(error, ragged.RaggedTableError):
        return str(error)
    if isinstance(error, RuleTimeoutError):
        return "it did not return, so it was stopped here. Look for an endless loop or wait."
    text = _format_exception(error, str(error))
    if isinstance(error, NameError):
        return f"{text} A rule gets only what it names among its arguments."
    return " ".join([text, *(hint for fragment, hint in _HINTS.items() if fragment in text)])


def format_variables(namespace: Mapping[str, Any], source_line: str = "") -> Variables:
    """Format the short values in `namespace`, and the table elements that `source_line` indexes."""
    namespace = dict(namespace)
    for match in _SUBSCRIPT_PATTERN.finditer(source_line):
        table, indices = (
            namespace.get(match[1]),
            [namespace.get(name) for name in match.groups()[1:] if name],
        )
        if isinstance(table, _ARRAY_TYPES) and all(
            isinstance(index, Integral) for index in indices
        ):
            with suppress(IndexError):
                namespace[match[0]] = table[tuple(indices) if indices[1:] else indices[0]]
    for table_name in ("V", "z", "M", "N"):  # in a tiny world, these look like a row
        namespace.pop(table_name, None)
    formatted = (
        (name, _format_value(value)) for name, value in namespace.items() if name[0] != "."
    )
    return tuple((name, text) for name, text in formatted if text)


def _format_value(value: Any) -> str:
    """Format a scalar or a short sequence. Return an empty string for any other `value`."""
    value = ragged.to_array(value)
    if isinstance(value, bool | np.bool_ | int | np.integer) or value is None:
        return str(value).replace("-", "−")
    if isinstance(value, float | np.floating):
        return format_significant(float(value), noise=0)
    if isinstance(value, str):
        return sanitize_text(repr(value[:_MAX_STRING_LENGTH]))
    is_row = isinstance(value, np.ndarray) and value.ndim == 1
    if (is_row or isinstance(value, list | tuple)) and len(value) <= _MAX_FORMATTED_ITEMS:
        items = ["…" if isinstance(item, list) else _format_value(item) or "…" for item in value]
        return f"[{' '.join(items)}]"
    return ""
