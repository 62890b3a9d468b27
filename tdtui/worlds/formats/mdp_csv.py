"""Parse an MDP with named states from a sheet with one row for each transition."""

import re
import sys
from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

lazy import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.formats.mdp_names import NameIndex, fold_name, suggest_name
from tdtui.worlds.formats.sheet import (
    Header,
    LineError,
    find_header,
    iterate_records,
    parse_numbers,
)
lazy from tdtui.worlds.formats import mdp_builder
lazy from tdtui.worlds.tabular import TabularMDP, TransitionList
lazy from tdtui.worlds.transitions import IntArray

_REQUIRED_COLUMNS = ("state", "action", "probability", "next_state", "reward")
# By column, its headings as `fold_heading` reduces them.
_HEADINGS = {
    "state": ("state", "s", "from", "fromstate", "currentstate"),
    "action": ("action", "a"),
    "probability": ("probability", "prob", "p", "transitionprobability"),
    "next_state": ("nextstate", "s2", "state2", "next", "to", "tostate", "newstate"),
    "reward": ("reward", "r"),
    "terminated": ("terminated", "terminal", "done"),
}
_TRUE_WORDS, _FALSE_WORDS = ("true", "1", "yes"), ("false", "0", "no", "")
_TRANSITION_PATTERN = re.compile(
    r"[^,;\t\n]+([,;\t])[^,;\t\n]{2,}\1 *[01][\d.,/]*\1[^,;\t\n]+\1 *[-−]?\d[\d.,]*\n"
)
_MAX_COMPARISONS = 20_000  # of terminal names with other names, in the search for typos
_MAX_TYPO_WARNINGS = 3
_MIN_TYPO_SIMILARITY = 0.8  # difflib's ratio


def find_transition_header(text: str) -> Header | None:
    """Return the header of a sheet of transitions, or None if `text` has none, as a map does."""
    return find_header(text, _HEADINGS, min_column_count=3)


def check_missing_header(text: str) -> None:
    """Raise LineError if the first line of `text` looks like a transition."""
    if _TRANSITION_PATTERN.match(text):
        raise LineError(
            f"a sheet of transitions needs the header {','.join(_REQUIRED_COLUMNS)}.", 1
        )


def parse_csv_mdp(text: str, header: Header, name: str) -> TabularMDP:
    """Parse the rows of `text` below `header` as an MDP called `name`, or raise LineError."""
    for column in _REQUIRED_COLUMNS:
        if column not in header.index_by_column:
            raise LineError(
                f"there is no {column} column. The header must be {','.join(_REQUIRED_COLUMNS)}.",
                header.line,
            )
    warnings = list(header.warnings)
    states, actions, transitions, lines = _read_transitions(text, header, warnings)
    _check_variant_spellings("state", states, (transitions.state, transitions.next_state), lines)
    _check_variant_spellings("action", actions, (transitions.action,), lines)
    warnings += _describe_likely_typos(states, transitions, lines)
    starts = np.zeros(len(states))
    starts[0] = 1
    try:
        mdp = mdp_builder.build_named_mdp(name, states, actions, transitions, starts)
    except mdp_builder.RowError as error:
        raise LineError(str(error), lines[error.row]) from None
    return replace(mdp, parse_warnings=(*warnings, *mdp.parse_warnings))


def _read_transitions(
    text: str, header: Header, warnings: list[str]
) -> tuple[list[str], list[str], TransitionList, array[int]]:
    """Return the state names, the action names, the transitions and the line of each.

    Append to `warnings` for skipped lines.
    """
    states, actions = NameIndex("state"), NameIndex("action")
    lines, indices, terminated = array("i"), array("i"), array("b")
    number_texts: list[str] = []
    line_by_number: dict[str, int] = {}
    columns = [column for column in _HEADINGS if column in header.index_by_column]
    for line, cells in iterate_records(text, header, columns, warnings):
        state, action, probability, next_state, reward, *flags = cells
        try:
            if not (state and action and probability and next_state and reward):
                raise InputError(f"the {columns[cells.index('')]} is empty. Fill in every row.")
            indices.extend((states.add(state), actions.add(action), states.add(next_state)))
            terminated.append(bool(flags) and _parse_boolean(flags[0]))
            mdp_builder.check_transition_count(len(terminated))
        except InputError as error:
            raise LineError(str(error), line) from None
        lines.append(line)
        number_texts += sys.intern(probability), sys.intern(reward)
        line_by_number.setdefault(probability, line)
        line_by_number.setdefault(reward, line)
    if not lines:
        raise LineError("there are no transitions below the header.", header.line)
    value_by_text = parse_numbers(line_by_number, header.delimiter)
    numbers = np.fromiter(map(value_by_text.__getitem__, number_texts), float)
    sources, action_indices, targets = np.array(indices).reshape(-1, 3).T
    transitions = mdp_builder.make_transition_list(
        sources, action_indices, numbers[::2], targets, numbers[1::2], terminated
    )
    return states.names, actions.names, transitions, lines


def _parse_boolean(text: str) -> bool:
    if text.lower() not in (*_TRUE_WORDS, *_FALSE_WORDS):
        raise InputError(f"terminated must be true or false, not {format_repr(text)}.")
    return text.lower() in _TRUE_WORDS


def _check_variant_spellings(
    kind: str, names: list[str], columns: Sequence[IntArray], lines: array[int]
) -> None:
    """Raise LineError if two `names` differ only in case, spacing or a final period.

    A sheet declares no names, so a misspelled one would become another state or action. `columns`
    hold indices into `names`. Single letters are exempt, since `a` and `A` may both be meant.
    """
    name_by_key: dict[str, str] = {}
    for index, name in enumerate(names):
        first_name = name_by_key.setdefault(fold_name(name).removesuffix("."), name)
        if first_name != name and max(len(name), len(first_name)) > 1:
            raise LineError(
                f"{format_repr(first_name)} and {format_repr(name)} would be different {kind}s. "
                "Spell them alike, or rename one.",
                lines[int(np.equal(columns, index).any(axis=0).argmax())],
            )


def _describe_likely_typos(
    states: list[str], transitions: TransitionList, lines: array[int]
) -> list[str]:
    """Return warnings for terminal states whose names resemble those of states with rows."""
    has_rows = np.bincount(transitions.state, minlength=len(states)) > 0
    acting_names, warnings = list(compress(states, has_rows)), []
    for state in np.flatnonzero(~has_rows)[: _MAX_COMPARISONS // len(acting_names)].tolist():
        name = states[state]
        similar = suggest_name(name, acting_names, _MIN_TYPO_SIMILARITY)
        # Numbered states are all similar.
        if similar and re.sub(r"[-\d]+", "", name) != re.sub(r"[-\d]+", "", similar):
            line = lines[int(np.argmax(transitions.next_state == state))]
            warnings.append(
                f"Line {line}: {format_repr(name)} has no rows, so it is terminal. "
                f"Did you mean {similar}?"
            )
    return warnings[:_MAX_TYPO_WARNINGS]
