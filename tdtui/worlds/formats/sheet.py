"""Tables with a header, and their numbers, as spreadsheets, pandas and NumPy save them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, dropwhile, islice
from operator import itemgetter
from typing import NamedTuple

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.formats.delimited import INVISIBLE_PATTERN

DELIMITERS = (",", ";", "\t", "|")

_MAX_PREAMBLE_ROWS, _MAX_PREAMBLE_LENGTH = 30, 20_000  # where a header is looked for
_MAX_WARNINGS = 5
_LINE_PATTERN = re.compile(r"[^\n]*\n|[^\n]+")
_CHARACTER_TRANSLATION = str.maketrans("−–‒⁄", "---/", " '’$€£¥")
# By decimal mark. The other mark may group thousands.
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}(\{separator}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)(e[-+]?\d+)?",
        re.ASCII,
    )
    for mark, separator in (".,", ",.")
}
_DATE_PATTERN = re.compile(r"\d+[-. ]+[^\W\d]{3,4}\b.*|[^\W\d]{3}-\d+|\d+([-/.])\d+\1\d+.*")


class LineError(InputError):
    """An error in the row that starts at `line`, which is counted from 1."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    index_by_column: dict[str, int]  # of the recognized columns
    warnings: list[str]


def find_header(
    text: str, headings: Mapping[str, Sequence[str]], min_column_count: int
) -> Header | None:
    """Find the first row of `text` with at least `min_column_count` of the columns in `headings`.

    `headings` lists the folded spellings of each column. A row of single letters is not a header,
    since it may be a map's.
    """
    column_by_heading = {heading: column for column in headings for heading in headings[column]}
    found = []
    for delimiter in DELIMITERS:
        rows = iterate_rows(text[:_MAX_PREAMBLE_LENGTH], delimiter)
        for line, cells in islice(rows, _MAX_PREAMBLE_ROWS):
            columns = [column_by_heading.get(fold_heading(cell)) for cell in cells]
            has_words = any(len(cell) > 1 for cell in compress(cells, columns))
            if has_words and len(set(filter(None, columns))) >= min_column_count:
                found.append((line, delimiter, cells, columns))
                break
    if not found:
        return None
    line, delimiter, cells, columns = min(found, key=itemgetter(0))
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise LineError(f"there are two {column} columns. Remove or rename one.", line)
    ignored = [cell for cell, column in zip(cells, columns, strict=True) if cell and not column]
    warnings = [f"The column {format_repr(cell)} was ignored." for cell in ignored[:3]]
    index_by_column = {column: index for index, column in enumerate(columns) if column}
    return Header(line, delimiter, cells, index_by_column, warnings)


def iterate_records(
    text: str, header: Header, columns: Sequence[str], warnings: list[str]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the line number and the cells in `columns` (two or more) of each row below `header`.

    Rules, comments and repeated headers are skipped. So is a row with one cell, such as a
    footnote, and the first few of those are reported in `warnings`.
    """
    width = len(header.cells)
    select_cells = itemgetter(*(header.index_by_column[column] for column in columns))
    rows = dropwhile(lambda row: row[0] <= header.line, iterate_rows(text, header.delimiter))
    for line, cells in rows:
        if len(cells) > width:
            cells = _join_tuple_cells(cells)
            if any(cells[width:]):
                raise LineError(
                    f"this row has more cells than the header's {width}. "
                    f"Put quotes around a cell that contains {header.delimiter!r}.",
                    line,
                )
        cells += [""] * (width - len(cells))
        record = select_cells(cells)
        if cells == header.cells or not "".join(record).strip("-=:"):
            continue
        if "" in record and len(filled := list(filter(None, cells))) == 1:
            if not filled[0].startswith(("#", "```")) and len(warnings) < _MAX_WARNINGS:
                warnings.append(f"Line {line}, {format_repr(filled[0])}, was ignored.")
            continue
        yield line, record


def iterate_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row of `text` that is not blank."""
    lines = (match[0] for match in _LINE_PATTERN.finditer(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise LineError("a cell is far too long. Is a closing quote missing?", line) from None


def fold_heading(heading: str) -> str:
    """Reduce `heading` to lower-case letters and digits: `Next State` and `next_state` are equal.

    A prime becomes 2, and a unit in brackets is dropped.
    """
    text = unicodedata.normalize("NFKC", heading).casefold()
    text = re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", text)
    return re.sub(r"[\W_]", "", re.sub("(?<=\\w)['′’]$", "2", text))


def parse_number(text: str, decimal_mark: str = ".") -> float | None:
    """Parse a decimal, a fraction or a percentage. Return None if `text` is none of those."""
    text = unicodedata.normalize("NFKC", INVISIBLE_PATTERN.sub("", text))
    if re.search(r"\d\s+\d+\s*[/⁄]", text):  # a spreadsheet's mixed fraction, such as 1 1/2
        return None
    text = text.translate(_CHARACTER_TRANSLATION).lower()
    text = re.sub(r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2", text)  # accounting formats
    parts = text.removesuffix("%").split("/")
    if len(parts) > 2 or not all(map(_NUMBER_PATTERNS[decimal_mark].fullmatch, parts)):
        return None
    separator = "," if decimal_mark == "." else "."
    digits = [part.replace(separator, "").replace(",", ".") for part in parts]
    if text.endswith("%"):  # shifting the exponent is exact, and dividing by 100 is not
        return None if len(parts) > 1 or "e" in text else float(f"{digits[0]}e-2")
    denominator = float(digits[1]) if len(digits) > 1 else 1
    return float(digits[0]) / denominator if denominator else None


def parse_numbers(line_by_text: dict[str, int], delimiter: str) -> dict[str, float]:
    """Parse the keys of `line_by_text`, which are all the numeric cells of one sheet.

    Cells such as 0,5 or 0.5 decide the decimal mark. Raise LineError for a cell that is not a
    number, or that has two readings (1,000) when no other cell decides.
    """
    values: dict[str, float] = {}
    ambiguous: dict[str, dict[str, float]] = {}
    marks: set[str] = set()
    for text, line in line_by_text.items():
        if re.fullmatch(r"-?\d+|-?(0\.\d+|\d+\.(\d\d?|\d{4,}))(e[-+]?\d+)?", text, re.ASCII):
            readings = {".": float(text)} if "." in text else dict.fromkeys(".,", float(text))
        else:
            readings = {m: value for m in ".," if (value := parse_number(text, m)) is not None}
        if not readings:
            raise LineError(_describe_invalid_number(text), line)
        if len(readings) == 1:
            marks.update(readings)
        if len(set(readings.values())) == 1:
            values[text] = next(iter(readings.values()))
        else:
            ambiguous[text] = readings
    for text, readings in ambiguous.items():
        # Only a sheet with semicolons is likely to group thousands with a point.
        candidates = marks or ({"."} if "." in text and delimiter != ";" else set())
        if len(candidates) != 1:
            raise LineError(
                f"{format_repr(text)} is ambiguous: it can be "
                f"{' or '.join(f'{value:.10g}' for value in readings.values())}. "
                "Write it with no thousands separator, or with other than three decimals.",
                line_by_text[text],
            )
        values[text] = readings[next(iter(candidates))]
    return values


def _describe_invalid_number(text: str) -> str:
    advice = "Write it like -1, 0.25, 1/3 or 25%."
    if _DATE_PATTERN.fullmatch(text):
        advice = "A spreadsheet turns 1/3 into a date: type =1/3 there."
    return f"{format_repr(text)} is not a number. {advice}"


def _join_tuple_cells(cells: Iterable[str]) -> list[str]:
    """Rejoin the `cells` of a tuple such as (1,2) that was written without quotes."""
    joined: list[str] = []
    for cell in cells:
        if joined and joined[-1].startswith("(") and ")" not in joined[-1]:
            joined[-1] += f",{cell}"
        else:
            joined.append(cell)
    return joined
