"""Rows of cells in a text, as maps and policy files both have them."""

import csv
import re
from typing import NamedTuple

from tdtui.errors import InputError
from tdtui.formatting import HALF_WIDTH_TRANSLATION

# Slides and web pages leave these in copied text. The last two follow an emoji.
INVISIBLE_PATTERN = re.compile("[\u200b\u2060\ufeff\ufe0e\ufe0f]")


class ParseError(InputError):
    """An error at a `line` and `column` of the parsed text, both counted from 1."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message)
        self.line, self.column = line, column


class SheetRow(NamedTuple):
    line_number: int
    cells: list[str]  # none for an empty line, but empty ones for a line such as ",,,"
    column_offset: int = 0  # how many cells were dropped from its left


def split_normalized_lines(text: str) -> list[str]:
    """Split `text` into lines, dropping invisible characters and converting full-width ones.

    Code fences and Excel's sep= line become empty lines, which preserves line numbers.
    """
    lines = INVISIBLE_PATTERN.sub("", text).translate(HALF_WIDTH_TRANSLATION).splitlines()
    if lines and re.fullmatch(r"sep=[,;\t]", lines[0]):  # a hint meant for Excel
        lines[0] = ""
    # Text copied from a chat or a README brings its code fence along.
    return ["" if re.fullmatch(r"```\w*\s*", line) else line for line in lines]


def split_cells(line: str, delimiter: str, line_number: int) -> list[str]:
    """Split the CSV `line` at `delimiter` into stripped cells. `line_number` is for errors."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        raise ParseError(
            "a cell is far too long. Put one symbol in each.", line_number, 1
        ) from None
    return [cell.strip() for cell in cells]


def is_index_sequence(cells: list[str]) -> bool:
    """Test whether `cells` are consecutive integers starting at 0 or 1."""
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))
