"""The names of an MDP's states and actions, and the components of states that are tuples."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from tdtui.errors import InputError
from tdtui.formatting import format_repr, sanitize_line
from tdtui.worlds.formats.delimited import INVISIBLE_PATTERN
lazy from tdtui.worlds.tabular import StateComponent

MAX_STATES, MAX_ACTIONS = 65_536, 32
MAX_NAME_LENGTH = 100

_TUPLE_PATTERN = re.compile(r"\(([^()]*,[^()]*)\)|\[([^][]*,[^][]*)\]")
_MAX_LISTED_NAMES = 8


class NameIndex:
    """Numbers names from 0, in order of appearance. `(1, 2)` and `(1,2)` are the same name."""

    def __init__(self, kind: str) -> None:
        """`kind` is "state" or "action"."""
        self.names: list[str] = []
        self._kind = kind
        self._index_by_text: dict[str, int] = {}
        self._index_by_key: dict[str | tuple[str, ...], int] = {}

    def add(self, text: str) -> int:
        """Return the index of `text`. Raise InputError for an invalid name, or past the limit."""
        index = self._index_by_text.get(text)
        if index is None:
            name = clean_name(text)
            if not 1 <= len(name) <= MAX_NAME_LENGTH:
                raise InputError(
                    f"the {self._kind} {format_repr(name)} must have 1 to {MAX_NAME_LENGTH} "
                    "characters."
                )
            index = self._index_by_key.setdefault(split_tuple(name) or name, len(self.names))
            if index == len(self.names):
                check_count(self._kind, index + 1)
                self.names.append(name)
            self._index_by_text[text] = index
        return index

    def find(self, text: str) -> int:
        """Return the index of the name `text`, or raise InputError with a suggestion."""
        index = self._index_by_text.get(text)
        if index is None:
            name = clean_name(text)
            index = self._index_by_key.get(split_tuple(name) or name)
            if index is None:
                raise make_name_error(self._kind, name, self.names)
            self._index_by_text[text] = index
        return index


def check_count(kind: str, count: int) -> None:
    """Raise InputError if `count` exceeds the limit for `kind`, which is "state" or "action"."""
    limit = MAX_STATES if kind == "state" else MAX_ACTIONS
    if count > limit:
        raise InputError(f"there are over {limit:,} {kind}s, the most that a world may have.")


def clean_name(text: str) -> str:
    """Return `text` in NFC, without invisible characters, control characters or extra spaces."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return sanitize_line(unicodedata.normalize("NFC", INVISIBLE_PATTERN.sub("", text)))


def fold_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing, width or a `.0`."""
    folded = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return folded.removesuffix(".0")


def suggest_name(name: str, names: Sequence[str], cutoff: float = 0.6) -> str | None:
    """Return the one of `names` that is most similar to `name`, if its ratio reaches `cutoff`."""
    name_by_key = {fold_name(candidate): candidate for candidate in names}
    key = fold_name(name)
    matches = [key] if key in name_by_key else get_close_matches(key, name_by_key, 1, cutoff)
    return name_by_key[matches[0]] if matches else None


def make_name_error(kind: str, name: str, names: Sequence[str]) -> InputError:
    """Build the error for an unknown `name`, with the closest of `names` or else the first few."""
    suggestion = suggest_name(name, names)
    hint = f"Did you mean {suggestion}?" if suggestion else f"Choose from {format_names(names)}."
    return InputError(f"unknown {kind} {format_repr(name)}. {hint}")


def format_names(names: Sequence[str], limit: int = _MAX_LISTED_NAMES) -> str:
    """Join the first `limit` of `names` with commas, and count the rest."""
    remainder = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + remainder


def split_tuple(name: str) -> tuple[str, ...]:
    """Return the items of a `name` such as `(3, low)` or `[3, 'low']`, or () for any other."""
    match = _TUPLE_PATTERN.fullmatch(name)
    items = [item.strip().strip("'\"") for item in match[0][1:-1].split(",")] if match else []
    return tuple(items) if all(items) else ()


def infer_components(
    states: Sequence[str], component_names: Sequence[str] = ()
) -> tuple[StateComponent, ...]:
    """Return the components of `states`, or () unless all are tuples of one length.

    Numbers are sorted, and other values keep their order of appearance.
    """
    tuples = [split_tuple(name) for name in states] if split_tuple(states[0]) else [()]
    if len(set(map(len, tuples))) != 1:
        return ()
    components = []
    for position, values in enumerate(zip(*tuples, strict=True)):
        labels = list(dict.fromkeys(values))
        if all(re.fullmatch(r"[-+−]?\d+(\.\d+)?", label) for label in labels):
            labels.sort(key=lambda label: float(label.replace("−", "-")))
        index_by_label = {label: index for index, label in enumerate(labels)}
        name = component_names[position] if component_names else f"s[{position}]"
        indices = tuple(index_by_label[value] for value in values)
        components.append(StateComponent(name, tuple(labels), indices))
    return tuple(components)
