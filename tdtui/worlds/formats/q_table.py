"""Read a saved Q-table: an array, a .npy file, or a sheet with a column for each action."""

import math
import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.formats.mdp_names import format_names
from tdtui.worlds.formats.policy_labels import (
    find_action,
    find_states,
    parse_index,
    resolve_action_order,
)
from tdtui.worlds.formats.sheet import (
    LineError,
    fold_heading,
    iterate_rows,
    parse_number,
    parse_numbers,
)
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.tabular import TabularMDP
from tdtui.worlds.transitions import FloatArray

_DELIMITERS = (";", "\t", "|", ",", " ")  # in order of preference: numbers may contain the last two
_SAMPLE_LENGTH, _SAMPLE_ROW_COUNT = 20_000, 30  # what is searched for the delimiter and the header
_NON_FINITE_VALUES = {"": math.nan, "nan": math.nan, "-inf": -math.inf, "inf": math.inf}
_STATE_HEADINGS = (("state",), ("s",), ("row", "column"), ("row", "col"), ("y", "x"))
_NUMBERED_HEADING_PATTERN = re.compile(r"[^\d.,-]*(\d\d?)[])]?")  # such as 0, a0 or Q[0]

type Row = tuple[int, list[str]]  # a line number and its cells


class _ActionHeader(NamedTuple):
    row_index: int
    cells: list[str]
    columns: list[int]  # those that hold values, in the order of `actions` or of their numbers
    actions: list[int] | None  # None unless the header names them
    is_numbered: bool = False


def load_npy_table(path: Path) -> np.ndarray:
    """Map the .npy file at `path` into memory, so that its shape is checked before it is read."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OverflowError, OSError) as error:
        if "Python objects" not in str(error):
            raise InputError("this .npy file is truncated or damaged. Save it again.") from None
    raise InputError(
        "it holds pickled Python objects, such as a dict. tdtui never loads those, because they "
        "can run code. Save an array of numbers, states by actions."
    )


def convert_q_array(
    array: np.ndarray, world: MDP, action_order: Sequence[str] | None
) -> FloatArray:
    """Return `array` as Q [S, A], with its last axis put in the order of `world.actions`."""
    if array.dtype.kind not in "fiu":
        raise InputError(f"a Q-table must hold real numbers, not the dtype {array.dtype}.")
    state_shapes = _list_state_shapes(world)
    if array.shape not in [(*shape, len(world.actions)) for shape in state_shapes]:
        raise _make_shape_error(array.shape, world)
    Q = np.full(world.table.shape, np.nan)
    values = array.reshape(-1, len(world.actions))
    if array.ndim > 2 and isinstance(world, TabularMDP):
        values = array[tuple(np.array(component.indices) for component in world.components)]
    is_partial = len(values) < world.state_count
    states = np.flatnonzero(world.table.is_actionable) if is_partial else np.arange(len(values))
    Q[states[:, None], resolve_action_order(world, action_order)] = values
    return Q


def _list_state_shapes(world: MDP) -> list[tuple[int, ...]]:
    """List the shapes that the state axes of a Q-table for `world` may have."""
    if isinstance(world, World):
        return [(world.state_count,), (world.height, world.width)]
    shapes: list[tuple[int, ...]] = [(world.state_count,)]
    components = world.components if isinstance(world, TabularMDP) else ()
    # Only numbers, and the names that Taxi is given, have a known order along an axis.
    is_numeric = all(label.isdecimal() for component in components for label in component.labels)
    if components and (is_numeric or world.name.startswith("gym:Taxi")):
        shapes.append(tuple(len(component.labels) for component in components))
    if not world.name.startswith("gym:"):  # a file's terminal states may have no rows
        shapes.append((int(world.table.is_actionable.sum()),))
    return list(dict.fromkeys(shapes))


def _make_shape_error(shape: Sequence[int], world: MDP) -> InputError:
    def format_shape(sizes: Sequence[int]) -> str:
        return "x".join(map(str, sizes)) or "one number"

    shapes = (format_shape((*axes, len(world.actions))) for axes in _list_state_shapes(world))
    return InputError(
        f"the table is {format_shape(shape)}, but a Q-table for {world.base_name} is "
        f"{' or '.join(shapes)}: states, then actions."
    )


def find_numeric_delimiter(text: str) -> str | None:
    """Return the delimiter that splits most numbers out of `text`, or None if it has few."""

    def count_numbers(delimiter: str) -> int:
        rows = islice(iterate_rows(text[:_SAMPLE_LENGTH], delimiter), _SAMPLE_ROW_COUNT)
        return sum(_is_number(cell) for _, cells in rows for cell in cells)

    delimiter = max(_DELIMITERS, key=count_numbers)
    return delimiter if count_numbers(delimiter) else None


def _is_number(cell: str) -> bool:
    return parse_number(cell) is not None or parse_number(cell, ",") is not None


def parse_q_sheet(
    text: str, delimiter: str, world: MDP, action_order: Sequence[str] | None
) -> FloatArray:
    """Parse `text` as Q [S, A]. It has a row for each state, or else a column for each."""
    rows = _read_rows(text, delimiter)
    header = _find_action_header(rows, world)
    if header is None and _is_transposed(rows, world):
        columns = zip(*(cells for _, cells in rows), strict=True)
        rows = [(rows[0][0], list(cells)) for cells in columns]
        header = _find_action_header(rows, world)
    if header is None:
        return _parse_headerless_rows(rows, delimiter, world, action_order)
    rows = [
        (line, cells)
        for line, cells in rows[header.row_index + 1 :]
        if cells != header.cells
        and "".join(cells[column] for column in header.columns).strip("-=:")
    ]
    actions = header.actions or resolve_action_order(world, action_order, header.is_numbered)
    label_columns = _find_label_columns(header, rows)
    return _build_table(rows, label_columns, header.columns, actions, delimiter, world)


def _is_transposed(rows: list[Row], world: MDP) -> bool:
    """Test whether `rows` have a column for each state. Raise InputError if that is ambiguous."""
    height, width, action_count = len(rows), len(rows[0][1]), len(world.actions)
    if _has_grid_rows(rows, world) and height == action_count:
        raise InputError(
            f"a table of {height}x{width} is ambiguous: its rows can be actions, or rows of the "
            f"grid. Save it as {world.state_count}x{action_count}, with a row for each state."
        )
    has_action_rows = action_count <= height <= action_count + 1
    return has_action_rows and action_count + 2 < width and width - world.state_count in (0, 1)


def _has_grid_rows(rows: list[Row], world: MDP) -> bool:
    """Test whether `rows` have the shape of `Q.reshape(height, -1)` for the grid `world`."""
    if not isinstance(world, World) or world.width == 1:
        return False
    return (len(rows), len(rows[0][1])) == (world.height, world.width * len(world.actions))


def _read_rows(text: str, delimiter: str) -> list[Row]:
    """Return the rows of `text`, all of one width, without empty columns, titles or footnotes."""
    rows = []
    for line, cells in iterate_rows(text, delimiter):
        if cells[0].startswith("#"):  # as np.savetxt writes a header
            first = cells[0].lstrip("# ")
            cells = [first, *cells[1:]] if first or delimiter != " " else cells[1:]
        filled = list(filter(None, cells))
        if len(filled) > 1 or any(map(_is_number, filled)):
            rows.append((line, cells))
    columns = [
        cells for cells in zip_longest(*(row[1] for row in rows), fillvalue="") if any(cells)
    ]
    if not columns:
        raise InputError("it has no rows of numbers.")
    trimmed_rows = zip(*columns, strict=True)
    return [(line, list(cells)) for (line, _), cells in zip(rows, trimmed_rows, strict=True)]


def _find_action_header(rows: list[Row], world: MDP) -> _ActionHeader | None:
    """Find the row that names or numbers the actions. Failing that, use the last row of words."""
    action_count, fallback = len(world.actions), None
    for row_index, (line, cells) in enumerate(rows[:_SAMPLE_ROW_COUNT]):
        has_numbers = any(map(_is_number, cells))
        # A table without a header may happen to start with the row 0, 1, 2, 3.
        is_data = all(map(_is_number, cells)) and len(rows) - row_index == world.state_count
        if len(cells) <= action_count + _SAMPLE_ROW_COUNT and not is_data:
            found = [(find_action(cell, world), column) for column, cell in enumerate(cells)]
            named = dict(item for item in found if item[0] is not None)  # the rightmost wins
            if len(named) == action_count:
                columns = [named[action] for action in range(action_count)]
                return _ActionHeader(row_index, cells, columns, list(range(action_count)))
            if len(named) > 1 and not has_numbers:
                missing = [name for A, name in enumerate(world.actions) if A not in named]
                raise LineError(f"the header has no column for {format_names(missing)}.", line)
            matches = enumerate(map(_NUMBERED_HEADING_PATTERN.fullmatch, cells))
            numbered = sorted((int(match[1]), column) for column, match in matches if match)
            numbers = [number for number, _ in numbered]
            if numbers in (list(range(action_count)), list(range(1, action_count + 1))):
                return _ActionHeader(row_index, cells, [item[1] for item in numbered], None, True)
        filled = [column for column, cell in enumerate(cells) if cell]
        if len(filled) >= action_count and has_numbers:
            break
        if len(filled) >= action_count and action_count <= len(cells) <= action_count + 2:
            fallback = _ActionHeader(row_index, cells, filled[-action_count:], None)
    return fallback


def _find_label_columns(header: _ActionHeader, rows: list[Row]) -> list[int]:
    """Return the columns that identify a state: by their headings, or those left of the values."""
    headings = [
        "" if column in header.columns else fold_heading(cell)
        for column, cell in enumerate(header.cells)
    ]
    for names in _STATE_HEADINGS:
        if set(names) <= set(headings):
            return [headings.index(name) for name in names]
    return [column for column in range(min(header.columns)) if rows and rows[0][1][column]]


def _parse_headerless_rows(
    rows: list[Row], delimiter: str, world: MDP, action_order: Sequence[str] | None
) -> FloatArray:
    action_count, width = len(world.actions), len(rows[0][1])
    label_count = width - action_count
    lines, cell_rows = zip(*rows, strict=True)
    if _has_grid_rows(rows, world):
        values = parse_values(cell_rows, lines, delimiter)
        return convert_q_array(values.reshape(-1, action_count), world, action_order)
    if not 0 <= label_count <= 2 or (label_count and len(rows) < world.state_count / 2):
        raise _make_shape_error((len(rows), width), world)
    if not label_count:
        return convert_q_array(parse_values(cell_rows, lines, delimiter), world, action_order)
    actions = resolve_action_order(world, action_order)
    columns = list(range(width))
    return _build_table(
        rows, columns[:label_count], columns[label_count:], actions, delimiter, world
    )


def _build_table(
    rows: list[Row],
    label_columns: list[int],
    value_columns: list[int],
    actions: list[int],
    delimiter: str,
    world: MDP,
) -> FloatArray:
    """Return Q from `rows`, whose `value_columns` hold `actions`. States with no row get NaN."""
    lines = [line for line, _ in rows]
    cell_rows = [[cells[column] for column in value_columns] for _, cells in rows]
    values = parse_values(cell_rows, lines, delimiter).reshape(-1, len(actions))
    labels = [",".join(cells[column] for column in label_columns) for _, cells in rows]
    is_default_index = [*map(parse_index, labels)] == list(range(len(rows)))  # pandas writes one
    if not label_columns or (is_default_index and len(label_columns) == 1):
        return convert_q_array(values, world, [world.actions[action] for action in actions])
    if len(label_columns) > 1:
        labels = [f"({label})" for label in labels]
    states, line_by_state = find_states(labels, lines, world), dict[int, int]()
    for row, (state, line) in enumerate(zip(states, lines, strict=True)):
        if state in line_by_state:
            raise LineError(
                f"the state {format_repr(labels[row])} is on line {line_by_state[state]} too.", line
            )
        line_by_state[state] = line
    Q = np.full(world.table.shape, np.nan)
    Q[np.array(states)[:, None], actions] = values
    return Q


def parse_values(rows: Sequence[Sequence[str]], lines: Sequence[int], delimiter: str) -> FloatArray:
    """Parse the cells of `rows`, which are at `lines`. An empty cell is NaN."""
    line_by_text: dict[str, int] = {}
    for line, cells in zip(reversed(lines), reversed(rows), strict=True):
        line_by_text |= dict.fromkeys(cells, line)
    values = {
        text: _NON_FINITE_VALUES[text.lower()]
        for text in line_by_text
        if text.lower() in _NON_FINITE_VALUES
    }
    finite_texts = {text: line for text, line in line_by_text.items() if text not in values}
    values |= parse_numbers(finite_texts, delimiter)
    return np.array([[values[cell] for cell in cells] for cells in rows], float)
