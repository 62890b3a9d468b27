"""Parse an MDP with named states from TOML: a file with `transitions` in place of `map`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_repr, locate_offset
from tdtui.worlds.formats import toml
from tdtui.worlds.formats.delimited import ParseError
from tdtui.worlds.formats.mdp_builder import (
    RowError,
    build_named_mdp,
    check_transition_count,
    find_absorbing_states,
    make_transition_list,
    select_rows,
    undo_rounding,
)
from tdtui.worlds.formats.mdp_names import NameIndex, infer_components, split_tuple
from tdtui.worlds.formats.sheet import parse_number
from tdtui.worlds.tabular import TabularMDP, TransitionList
from tdtui.worlds.transitions import FloatArray
from tdtui.worlds.validation import validate_defaults
from tdtui.worlds.value_validation import (
    UnknownKeyError,
    ValidationError,
    parse_probability,
    validate_text,
)

_KEYS = ("name", "about", "start", "terminal", "components", "transitions", "defaults")
_ROW_FORMAT = "[state, action, probability, next state, reward]"
_ROW_PATTERN = re.compile(r'^[ \t]*\[ *"([^"\\\n]+)" *, *"([^"\\\n]+)" *,', re.MULTILINE)


def parse_toml_mdp(text: str, name: str) -> TabularMDP:
    """Parse the TOML `text` as an MDP called `name`. Raise ParseError if it is invalid."""
    _check_limits(text)
    data = toml.parse_toml(text)
    try:
        return _build_mdp(data, name)
    except ValidationError as error:
        raise toml.make_parse_error(error, text, data) from None


def _check_limits(text: str) -> None:
    """Count the states and actions in `text` first, since tomllib reads only 1 MB a second."""
    states, actions = NameIndex("state"), NameIndex("action")
    for match in _ROW_PATTERN.finditer(text):
        try:
            states.add(match[1])
            actions.add(match[2])
        except InputError as error:
            raise ParseError(str(error), *locate_offset(text, match.start(1) - 1)) from None


@contextmanager
def _locate_errors(*key_path: str | int) -> Iterator[None]:
    """Convert an InputError into a ValidationError at `key_path`."""
    try:
        yield
    except InputError as error:
        raise ValidationError(str(error), key_path) from None


def _build_mdp(data: dict[str, Any], name: str) -> TabularMDP:
    _check_keys(data)
    rows = data.get("transitions")
    if not isinstance(rows, list) or not rows:
        raise ValidationError(f"transitions must be a list of {_ROW_FORMAT}.", ("transitions",))
    with _locate_errors("transitions"):
        check_transition_count(len(rows))
    states, actions = NameIndex("state"), NameIndex("action")
    sources = _read_column(rows, 0, lambda value: states.add(_format_name(value)))
    terminal_names = data.get("terminal", [])
    terminal_states = []
    for index, value in enumerate(_to_list(terminal_names)):
        with _locate_errors("terminal", index):
            terminal_states.append(states.add(_format_name(value)))

    def find_next_state(value: object) -> int:
        text = _format_name(value)
        try:
            return states.find(text)
        except InputError as error:
            raise InputError(f"{error} If it ends the episode, list it in terminal.") from None

    transitions = make_transition_list(
        sources,
        _read_column(rows, 1, lambda value: actions.add(_format_name(value))),
        _read_column(rows, 2, _read_number),
        _read_column(rows, 3, find_next_state),
        _read_column(rows, 4, _read_number),
        np.zeros(len(rows)),
    )
    kept_rows = _select_nonterminal_rows(transitions, terminal_states, states.names)
    starts = _read_starts(data, states, terminal_states)
    try:
        mdp = build_named_mdp(
            name, states.names, actions.names, select_rows(transitions, kept_rows), starts
        )
    except RowError as error:
        raise ValidationError(str(error), ("transitions", int(kept_rows[error.row]))) from None
    return replace(
        mdp,
        title=validate_text(data.get("name", ""), "name"),
        description=validate_text(data.get("about", ""), "about"),
        components=infer_components(mdp.states, _read_component_names(data, mdp)),
        defaults=validate_defaults(data.get("defaults", {})),
    )


def _check_keys(data: dict[str, Any]) -> None:
    """Raise ValidationError for a key that is unknown, misplaced or only for grids."""
    for key in filter(toml.validate_table(data.get("defaults", {}), ("defaults",)).get, _KEYS):
        raise UnknownKeyError(f"{key} belongs above [defaults]. Move it there.", ("defaults", key))
    for key in data:
        if key not in _KEYS and key in (*toml.TOP_LEVEL_KEYS, *toml.TABLE_KEYS):
            raise UnknownKeyError(
                f"{key} is for grids, and this world has transitions. Remove one of them.", (key,)
            )
    toml.validate_table(data, (), _KEYS)


def _read_column[T](rows: list[Any], column: int, read: Callable[[Any], T]) -> list[T]:
    """Apply `read` to item `column` of each of `rows`, and locate the errors that it raises."""
    values: list[T] = []
    try:
        for row in rows:
            if not isinstance(row, list) or len(row) != 5:
                raise InputError(f"a transition must be {_ROW_FORMAT}, not {format_repr(row)}.")
            values.append(read(row[column]))
    except InputError as error:
        raise ValidationError(str(error), ("transitions", len(values), column)) from None
    return values


def _to_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _format_name(value: object) -> str:
    """Return the name that `value` stands for: a string, an integer, or a list as a tuple."""
    if type(value) in (str, int):
        return str(value)
    if isinstance(value, list) and len(value) > 1 and {*map(type, value)} <= {str, int}:
        return f"({','.join(map(str, value))})"
    raise InputError(f"a name must be text in quotes or an integer, not {format_repr(value)}.")


def _read_number(value: Any) -> float:
    number = value if type(value) is float else parse_number(str(value))
    if number is None:
        raise InputError(f'{format_repr(value)} is not a number. Write it like -1, 0.25 or "1/3".')
    return number


def _select_nonterminal_rows(
    transitions: TransitionList, terminal_states: list[int], names: list[str]
) -> np.ndarray:
    """Return the indices of the rows that leave non-terminal states.

    A terminal state may have rows only if they make it absorbing, as textbooks write it.
    """
    is_terminal_row = np.isin(transitions.state, terminal_states)
    is_absorbing = find_absorbing_states(transitions, len(names))
    for row in np.flatnonzero(is_terminal_row & ~is_absorbing[transitions.state])[:1].tolist():
        raise ValidationError(
            f"{names[transitions.state[row]]} is terminal, so it can have no transitions. "
            "Put its reward on the transitions that enter it.",
            ("transitions", row),
        )
    return np.flatnonzero(~is_terminal_row)


def _read_starts(data: dict[str, Any], states: NameIndex, terminal_states: list[int]) -> FloatArray:
    """Return each state's start probability from `start`: a name, or probabilities by name."""
    if "start" not in data:
        raise ValidationError(
            f'there is no start. Add one above transitions, such as start = "{states.names[0]}".',
            ("transitions",),
        )
    start, probabilities = data["start"], np.zeros(len(states.names))
    with _locate_errors("start"):
        if isinstance(start, list) and not split_tuple(states.names[0]):
            raise InputError('start must be a name, or probabilities: { "A" = 0.5, "B" = 0.5 }.')
        entries = start if isinstance(start, dict) else {_format_name(start): 1}
    for name, probability in entries.items():
        with _locate_errors("start", name):
            probabilities[states.find(name)] += parse_probability(probability, "start", name)
    with _locate_errors("start"):
        for state in filter(probabilities.__getitem__, terminal_states):
            raise InputError(f"{states.names[state]} is terminal, so it cannot be a start.")
        exact = undo_rounding(tuple(probabilities.tolist()))
        if exact is None:
            raise InputError(f"the start probabilities sum to {probabilities.sum():.10g}, not 1.")
    return np.array(exact)


def _read_component_names(data: dict[str, Any], mdp: TabularMDP) -> list[str]:
    if "components" not in data:
        return []
    names = _to_list(data["components"])
    with _locate_errors("components"):
        for state in mdp.states:
            if len(split_tuple(state)) != len(names) or not names:
                raise InputError(
                    f"components has {len(names)} names, but the state {state} is not a tuple of "
                    "that length."
                )
        index = NameIndex("component")
        if len({index.add(_format_name(name)) for name in names}) != len(names):
            raise InputError("components has the same name twice.")
    return index.names
