"""Split a policy file into cells, in each way that matches the world's shape."""

import re
from collections.abc import Iterator
from itertools import combinations, islice

from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.worlds.formats.delimited import (
    SheetRow,
    is_index_sequence,
    split_cells,
    split_normalized_lines,
)
from tdtui.worlds.formats.policy_notation import parse_arrows
from tdtui.worlds.grid import MAX_SIDE_LENGTH, SYMBOL_BY_KIND, World

type Layout = list[SheetRow]  # world.height rows of world.width cells

_PYTHON_PUNCTUATION = re.compile(r"""[][']""")
_MAX_CELL_COUNT = 4 * MAX_SIDE_LENGTH  # in a row or a column, with any margins
_MAX_COLUMN_WIDTH, _MAX_INDENT = 16, 40  # in characters, for fixed-width columns
_WORD_PAIR = r"(?i:\b(?:up|down) (?:left|right)\b)"
_ROW_NUMBER = re.compile(r"^\s*\d+\s")


def generate_layouts(text: str, world: World) -> Iterator[Layout]:
    """Yield each layout of `text` that has the shape of `world`.

    If separators alone do not give that shape, yield the alternatives and then raise InputError
    with the mismatch, for the caller to report if no alternative is a valid policy.
    """
    lines = split_normalized_lines(text)
    rows = _strip_labels(_split_rows(lines, world), world)
    mismatched_rows = [row for row in rows if len(row.cells) != world.width]
    if len(rows) == world.height and not mismatched_rows:
        yield rows
        return
    if len(rows) == world.height and "up-right" in world.actions:
        yield from _join_word_pairs(rows, lines, world.width)
    yield from _split_fixed_width(rows, lines, world)
    if len(rows) == world.height:
        raise _make_width_error(mismatched_rows[0], world)
    raise InputError(
        f"the policy has {format_count(len(rows), 'row')}, but the map has {world.height}. "
        "Write the map with an arrow (^ > v <) in each cell where an agent can stand."
    )


def _join_word_pairs(rows: list[SheetRow], lines: list[str], width: int) -> Iterator[Layout]:
    """Yield layouts in which enough pairs like `down right` are one cell to leave `width` cells."""
    row_options = []
    for row in rows:
        line, pair_indices, offset = lines[row.line_number - 1], [], 0
        for index, cell in enumerate(row.cells[:-1]):
            offset = line.find(cell, offset)
            if re.match(_WORD_PAIR, line[offset : offset + len("down right ")]):
                pair_indices.append(index)
            offset += len(cell)
        excess_count = len(row.cells) - width
        if not 0 <= excess_count <= len(pair_indices):
            return
        options = []
        for indices in islice(combinations(pair_indices, excess_count), 2):  # two show an ambiguity
            cells = list(row.cells)
            for index in reversed(indices):
                cells[index : index + 2] = [" ".join(cells[index : index + 2])]
            options.append(SheetRow(row.line_number, cells))
        row_options.append(options)
    yield [options[0] for options in row_options]
    yield [options[-1] for options in row_options]


def _split_fixed_width(rows: list[SheetRow], lines: list[str], world: World) -> Iterator[Layout]:
    """Yield layouts with columns of equal width, in which a cell can be blank."""
    line_numbers = [row.line_number for row in rows]
    if len(rows) < world.height:  # a row in which no agent can stand may be an empty line
        acting_rows = world.accepts_arrow.reshape(world.height, -1).any(axis=1).tolist()
        if len(rows) != sum(acting_rows):
            return
        remaining_numbers = iter(line_numbers)
        line_numbers = [
            next(remaining_numbers) if has_actions else 0 for has_actions in acting_rows
        ]
    if len(line_numbers) != world.height:
        return
    texts = [lines[number - 1] if number else "" for number in line_numbers]
    if max(map(len, texts)) > _MAX_INDENT + _MAX_COLUMN_WIDTH * world.width:
        return
    texts = [_PYTHON_PUNCTUATION.sub(" ", text).replace('"', " ") for text in texts]
    texts = [_ROW_NUMBER.sub(lambda match: " " * len(match[0]), text) for text in texts]
    indent = min((len(text) - len(text.lstrip()) for text in texts if text.strip()), default=0)
    word_pattern = rf"{_WORD_PAIR}|\S+" if "up-right" in world.actions else r"\S+"
    for column_width in range(1, _MAX_COLUMN_WIDTH + 1):
        pattern = re.compile(r"\S" if column_width == 1 else word_pattern)
        for origin in range(1 - column_width, min(indent, _MAX_INDENT) + 1):
            layout = []
            for number, text in zip(line_numbers, texts, strict=True):
                cells = _assign_columns(pattern.finditer(text), origin, column_width, world.width)
                if cells is None:
                    break
                layout.append(SheetRow(number, cells))
            else:
                yield layout


def _assign_columns(
    tokens: Iterator[re.Match[str]], origin: int, column_width: int, column_count: int
) -> list[str] | None:
    """Return the token in each column, or None unless each token is inside a column of its own."""
    cells = [""] * column_count
    for token in tokens:
        column = (token.start() - origin) // column_width
        last_column = (token.end() - 1 - origin) // column_width
        if column != last_column or not 0 <= column < column_count or cells[column]:
            return None
        cells[column] = token[0]
    return cells


def _split_rows(all_lines: list[str], world: World) -> list[SheetRow]:
    """Split the nonempty lines of `all_lines` into cells: by delimiter, whitespace or character."""
    lines = {number: line for number, line in enumerate(all_lines, 1) if _has_content(line)}
    if len(lines) > _MAX_CELL_COUNT:
        raise InputError(f"the policy has {len(lines):,} lines, but the map has {world.height}.")
    custom_symbols = {symbol.letter for symbol in world.symbols}
    delimiter = _detect_delimiter(list(lines.values()), world)
    rows = []
    for number, line in lines.items():
        if not custom_symbols & set("[]'"):
            line = _PYTHON_PUNCTUATION.sub("", line)
        if delimiter and delimiter not in custom_symbols:
            cells = split_cells(line, delimiter, number)
        else:
            cells = line.replace('"', "").split()
            if len(cells) == 1 and world.width > 1:
                cells = list(cells[0].rstrip(","))
        if len(cells) > _MAX_CELL_COUNT:
            raise _make_width_error(SheetRow(number, cells), world)
        if cells:
            rows.append(SheetRow(number, cells))
    return rows


def _has_content(line: str) -> bool:
    """Test that `line` is neither empty nor a table's border, such as +---+---+."""
    is_rule = "---" in line and not line.strip("-+|: ")
    return bool(line.strip(" ")) and not is_rule


def _detect_delimiter(lines: list[str], world: World) -> str:
    """Return the character that separates most cells in `lines`, or an empty string.

    A title's comma or an indent occurs too rarely to count.
    """
    text = "".join(line.strip() for line in lines)
    delimiter = max(",;\t|", key=text.count)
    gap_count = world.height * (world.width - 1)
    return delimiter if 0 < gap_count < 2 * text.count(delimiter) else ""


def _make_width_error(row: SheetRow, world: World) -> InputError:
    cells = format_count(len(row.cells), "cell")
    return InputError(f"line {row.line_number} has {cells}, but the map's rows have {world.width}.")


def _strip_labels(rows: list[SheetRow], world: World) -> list[SheetRow]:
    """Drop titles, row and column numbers and empty margins while `rows` is larger than `world`."""
    for end in (0, -1):
        while len(rows) > world.height and _is_label(rows[end], world):
            rows.pop(end)
    for end in (-1, 0):
        while rows and all(len(row.cells) > world.width for row in rows):
            column = [row.cells[end] for row in rows]
            if any(column) and not (end == 0 and is_index_sequence(column)):
                break
            for row in rows:
                row.cells.pop(end)
    for row in rows:
        while len(row.cells) > world.width and not row.cells[-1]:
            row.cells.pop()
    return rows


def _is_label(row: SheetRow, world: World) -> bool:
    """Test whether `row` is empty, column numbers or a title, rather than arrows or map symbols."""
    nonempty_cells = [cell for cell in row.cells if cell]
    if not nonempty_cells or is_index_sequence(nonempty_cells):
        return True
    symbols = {*SYMBOL_BY_KIND.values(), *(symbol.letter for symbol in world.symbols)}
    others = [
        cell for cell in nonempty_cells if not parse_arrows(cell) and cell.upper() not in symbols
    ]
    others = [cell for cell in others if len(cell) < 2 or len(set(cell)) > 1]  # not EEEE
    return any(char.isalpha() for cell in others for char in cell)
