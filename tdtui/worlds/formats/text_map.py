"""Read rows of symbols, as a person types them or a spreadsheet saves them."""

import re
from collections import Counter
from itertools import islice, pairwise
from typing import NamedTuple

from tdtui.errors import InputError
from tdtui.formatting import CSV_FORMULA_PATTERN, format_count, format_repr, sanitize_line
from tdtui.worlds.formats.delimited import (
    INVISIBLE_PATTERN,
    ParseError,
    SheetRow,
    split_cells,
    split_normalized_lines,
)
from tdtui.worlds.formats.legend import EMPTY_SYMBOL, Alphabet, is_number
from tdtui.worlds.formats.margins import describe_empty_edges, strip_margin, strip_numbering
from tdtui.worlds.grid import FLOOR, FORBIDDEN, MAX_SIDE_LENGTH, START, SYMBOL_BY_KIND
from tdtui.worlds.validation import validate_size

_NO_MAP = "there is no map. Write rows of symbols, such as S..G"
_SPACE_AS_FLOOR = "If a space is floor, say so: --legend floor=space"


class ParsedMap(NamedTuple):
    title: str  # may be empty
    rows: tuple[str, ...]  # in the world's own symbols
    # How ambiguities in the text were resolved.
    parse_warnings: tuple[str, ...]


def parse_map(text: str, alphabet: Alphabet, is_standalone: bool = True) -> ParsedMap:
    """Parse the map in `text`.

    Only if `is_standalone` (not inside TOML) may it have a title and numbering.
    """
    return _MapReader(text, alphabet, is_standalone).read()


class _MapReader:
    def __init__(self, text: str, alphabet: Alphabet, is_standalone: bool) -> None:
        self.alphabet, self.is_standalone = alphabet, is_standalone
        self.raw_lines = INVISIBLE_PATTERN.sub("", text).splitlines()
        self.lines = split_normalized_lines(text)
        self.separators = "".join(
            separator for separator in ",;" if separator not in alphabet.legend
        )
        self.delimiter = ""
        self.space_is_cell = EMPTY_SYMBOL in alphabet.legend
        long_symbols = sorted(
            (word for word in alphabet.legend if len(word) > 1), key=len, reverse=True
        )
        single = r"[^\t]" if self.space_is_cell else r"\S"
        self.symbol_pattern = re.compile(
            "|".join([*map(re.escape, long_symbols), single]), re.IGNORECASE
        )
        self.warnings: list[str] = []

    def read(self) -> ParsedMap:
        """Parse the text into a title, rows and warnings.

        Raise ParseError if it is not a valid map.
        """
        title, rows = self._split_title_and_rows()
        if self.is_standalone:
            rows, warnings = strip_numbering(rows, self.alphabet)
            self.warnings += warnings
        rows = strip_margin(rows, self.alphabet)
        self._check_size(max(rows, key=lambda row: len(row.cells)), len(rows))
        meanings = self._resolve_symbols(rows)
        self._check_widths(rows)
        if START not in meanings.values():
            raise self._make_error(
                "the map has no start. Put an S where the agent begins, "
                "or name your symbol for it: --legend start=SYMBOL",
                rows[0],
            )
        if not self.delimiter and not self.space_is_cell:
            self._check_spaces(rows, has_floor=FLOOR in meanings.values())
        self.warnings += describe_empty_edges(rows)
        x_has_a_legend = FORBIDDEN in self.alphabet.legend.values()
        if self.is_standalone and FORBIDDEN in meanings.values() and not x_has_a_legend:
            self.warnings.append(
                "X is a forbidden cell: it costs 10, but can be entered. "
                "If X is a wall, say so: --legend wall=X"
            )
        symbols = tuple("".join(meanings[cell] for cell in row.cells) for row in rows)
        return ParsedMap(title, symbols, tuple(self.warnings))

    def _split_title_and_rows(self) -> tuple[str, list[SheetRow]]:
        """Detect the delimiter, and return the title ('' if none) and the rows of cells."""
        filler = ' \t"' + self.separators
        nonempty_lines = [n for n, line in enumerate(self.lines, 1) if line.strip().strip(filler)]
        if not nonempty_lines:
            raise ParseError(_NO_MAP, 1, 1)
        has_title_gap = (
            self.is_standalone
            and len(nonempty_lines) > 1
            and nonempty_lines[1] > nonempty_lines[0] + 1
        )
        body = self.lines[nonempty_lines[0] :] if has_title_gap else self.lines
        self.delimiter = self._find_delimiter(body)
        if self._is_table_of_numbers(body):
            self.symbol_pattern = re.compile(r"\S+")
        title = self._parse_title(nonempty_lines[0], nonempty_lines[1]) if has_title_gap else None
        first = 1 if title is None else nonempty_lines[0] + 2
        # Reject an oversized map before splitting every line. The 2 allows a title and a header.
        if len(nonempty_lines) > MAX_SIDE_LENGTH + 2:
            self._check_size(
                self._split_row(nonempty_lines[1]), len(nonempty_lines) - (title is not None)
            )
        rows = self._drop_empty_lines(
            [self._split_row(n) for n in range(first, len(self.lines) + 1)]
        )
        if title is not None and self._split_row(first - 1).cells:
            cells = (cell for row in strip_margin(rows, self.alphabet) for cell in row.cells)
            if EMPTY_SYMBOL in cells:  # so the gap looks like any row of floor
                self.warnings.append(
                    f"Line {first - 2} was taken for the title, and line {first - 1} for the gap "
                    "below it. If that is a row of floor, add one more empty row."
                )
        return title or "", rows

    def _is_table_of_numbers(self, lines: list[str]) -> bool:
        """Test whether `lines` are space-separated numbers, in which 2.0 or 10 is a single cell."""
        rows = [line.split() for line in lines if line.strip()]
        if self.space_is_cell or not self.alphabet.symbol_by_number:
            return False
        return all(len(row) > 1 and all(map(is_number, row)) for row in rows)

    def _find_delimiter(self, lines: list[str]) -> str:
        """Return the comma, semicolon or tab that separates the cells in `lines`, or else ''."""
        text = "\n".join(lines)
        if separators := [separator for separator in self.separators if separator in text]:
            return max(separators, key=text.count)
        # Tabs are indentation if each line has one nonempty field and some field is not a symbol.
        pieces = [line.split("\t") for line in lines if line.strip()]
        if any(sum(bool(piece.strip()) for piece in row) > 1 for row in pieces):
            return "\t"
        singles = all(
            self.alphabet.resolve_symbol(piece.strip()) for row in pieces for piece in row
        )
        return "\t" if singles and any(len(row) > 1 for row in pieces) else ""

    def _split_row(self, line_number: int) -> SheetRow:
        """Split line `line_number` (from 1) into cells, by the delimiter or else by symbol."""
        line = self.lines[line_number - 1]
        if not self.delimiter:
            cells = self.symbol_pattern.findall(line)
        elif line.strip() or self.delimiter in line:
            cells = split_cells(line, self.delimiter, line_number)
        else:
            cells = []
        return SheetRow(line_number, [cell.strip() for cell in cells])

    def _parse_title(self, line_number: int, next_line_number: int) -> str | None:
        """Return the title on line `line_number`, or None if that line is a row of the map."""
        first, gap = self._split_row(line_number), self._split_row(line_number + 1)
        nonempty_cells = [cell for cell in first.cells if cell]
        symbols = all(map(self.alphabet.resolve_symbol, set(nonempty_cells)))
        if not gap.cells:
            if symbols and len(first.cells) == len(self._split_row(next_line_number).cells):
                raise ParseError(
                    "this empty line makes the row above it a title. "
                    "Delete the empty line, or write the title in words.",
                    gap.line_number,
                    1,
                )
        elif symbols:
            return None  # the gap is a row of floor
        elif self.delimiter:
            if (
                len(nonempty_cells) > 1
                or len(nonempty_cells[0]) < 2
                or not any(map(str.isalpha, nonempty_cells[0]))
            ):
                return None
        elif len(gap.cells) == len(first.cells):
            return None
        title = self.raw_lines[line_number - 1]
        if self.delimiter:
            title = self.delimiter.join(
                filter(None, split_cells(title, self.delimiter, line_number))
            )
            title = title.removeprefix("'") if CSV_FORMULA_PATTERN.match(title) else title
        return sanitize_line(title)

    def _drop_empty_lines(self, rows: list[SheetRow]) -> list[SheetRow]:
        """Return `rows` without leading and trailing empty lines.

        Raise ParseError for an inner one.
        """
        nonempty_rows = [row for row in rows if row.cells]
        if not self.delimiter:  # a line of spaces is floor only if it is as long as a row
            widths = {len(row.cells) for row in nonempty_rows if any(row.cells)}
            nonempty_rows = [row for row in nonempty_rows if len(row.cells) in widths]
        if not nonempty_rows:
            raise ParseError(_NO_MAP, 1, 1)
        for index, row in enumerate(nonempty_rows):
            if row.line_number != nonempty_rows[0].line_number + index:
                raise ParseError(
                    "an empty line splits the map. Delete it, or fill it with . for floor. "
                    "Only one title line may stand above a map.",
                    nonempty_rows[0].line_number + index,
                    1,
                )
        return nonempty_rows

    def _check_size(self, row: SheetRow, height: int) -> None:
        """Raise ParseError at `row` if its width or `height` is outside the limits for a world."""
        try:
            validate_size(height, len(row.cells))
        except InputError as error:
            raise self._make_error(str(error), row) from None

    def _resolve_symbols(self, rows: list[SheetRow]) -> dict[str, str]:
        """Map each distinct cell in `rows` to the world's letter.

        Raise ParseError for an unknown one.
        """
        used = dict.fromkeys(cell for row in rows for cell in row.cells)
        meanings = {cell: self.alphabet.resolve_symbol(cell) or "" for cell in used}
        unknown_symbols = [cell for cell in used if not meanings[cell]]
        if not unknown_symbols:
            return meanings
        row = next(row for row in rows if unknown_symbols[0] in row.cells)
        message = f"unknown symbol {format_repr(unknown_symbols[0])}"
        if len(unknown_symbols) > 1:
            others = ", ".join(map(format_repr, unknown_symbols[1:5]))
            message += f" (also {others}{', ...' if len(unknown_symbols) > 5 else ''})"
        top_line = row.line_number if row is rows[0] else None
        message += f". {self._suggest_symbol_fix(unknown_symbols[0], top_line)}"
        raise self._make_error(message, row, row.cells.index(unknown_symbols[0]))

    def _suggest_symbol_fix(self, symbol: str, top_line: int | None) -> str:
        """Suggest a fix for the unknown `symbol`.

        `top_line` is its line number if it is in the first row.
        """
        if self.is_standalone and any(
            re.match(r"\s*map\s*=", line) for line in self.lines[:MAX_SIDE_LENGTH]
        ):
            return "If this is TOML, name the file *.toml."
        if symbol in set("^<>↑→↓←"):
            return (
                "If this is a policy, give it with --policy. "
                "Otherwise say what the symbol means: --legend KIND=SYMBOL"
            )
        if symbol == "…":
            return "Autocorrect makes it of three dots. Type them again, or write F for floor."
        letters = symbol.strip("[]()'\" ")
        if len(letters) > 2 and all(map(self.alphabet.resolve_symbol, letters)):
            return "Write each row on a line of its own, without commas, quotes or brackets."
        advice = (
            f"Use one of {' '.join(self.alphabet.letters)}, or say what it means with "
            f"--legend KIND=SYMBOL, where KIND is one of {', '.join(SYMBOL_BY_KIND)}."
        )
        if not self.is_standalone:
            return f"{advice} A kind of your own goes under [symbols]."
        if top_line and re.search(r"[^\W\d_]{3}", self.lines[top_line - 1]):
            return f"{advice} If this line is a title, put an empty line after it."
        return advice

    def _check_widths(self, rows: list[SheetRow]) -> None:
        """Raise ParseError at the first of `rows` whose cell count is not the most common one."""
        width_counts = Counter(len(row.cells) for row in rows)
        width = max(width_counts, key=lambda width: width_counts[width])
        for row in rows:
            if extra := len(row.cells) - width:
                comparison = "others have" if width_counts[width] > 1 else "the first has"
                advice = f"Remove {extra}." if extra > 0 else f"Add {-extra}, with . for floor."
                if self._can_spaces_be_floor(rows):
                    advice += f" {_SPACE_AS_FLOOR}"
                raise self._make_error(
                    f"this row has {format_count(len(row.cells), 'cell')}, "
                    f"but {comparison} {width}. {advice}",
                    row,
                    min(width, len(row.cells)),
                )

    def _can_spaces_be_floor(self, rows: list[SheetRow]) -> bool:
        """Test whether skipped spaces may be floor: `rows` have equal line lengths or runs of
        spaces.
        """
        if self.delimiter or self.space_is_cell:
            return False
        lines = [self.lines[row.line_number - 1] for row in rows]
        return len(set(map(len, lines))) == 1 or any(re.search(r"\S  +\S", line) for line in lines)

    def _check_spaces(self, rows: list[SheetRow], has_floor: bool) -> None:
        """Raise or warn if the spaces skipped in `rows` could be floor rather than separators."""
        if any(len(cell) > 1 for row in rows for cell in row.cells):
            return  # wider symbols need uneven spaces to line up
        groups = self.lines[rows[0].line_number - 1].split()
        lengths = set(map(len, groups))
        if len(rows) == 1 and len(groups) > 1 and len(lengths) == 1 and lengths != {1}:
            raise self._make_error(
                f"this looks like {len(groups)} rows on one line. Put each on a line of its own, "
                "or delete the spaces if it is one row.",
                rows[0],
                len(groups[0]),
            )
        cell_offsets = [self._find_cell_offsets(row) for row in rows]
        for row, columns in zip(rows, cell_offsets, strict=True):
            strides = {right - left for left, right in pairwise(columns)}
            if not has_floor and (columns != cell_offsets[0] or strides not in (set(), {1}, {2})):
                raise self._make_error(
                    "the map has no floor, but it has spaces where floor could be. "
                    f"{_SPACE_AS_FLOOR}. If not, delete the spaces.",
                    row,
                )
            if len(strides) > 1:
                self.warnings.append(
                    f"The spaces in line {row.line_number} were skipped. {_SPACE_AS_FLOOR}"
                )
                return

    def _find_cell_offsets(self, row: SheetRow) -> list[int]:
        """Return the offset of each cell of `row` within its line."""
        matches = self.symbol_pattern.finditer(self.lines[row.line_number - 1])
        return [match.start() for match in islice(matches, row.column_offset, None)]

    def _make_error(self, message: str, row: SheetRow, index: int = 0) -> ParseError:
        """Build a ParseError at cell `index` of `row`.

        Columns count cells if there is a delimiter, else characters.
        """
        column = index + row.column_offset
        if not self.delimiter:
            matches = list(
                islice(self.symbol_pattern.finditer(self.lines[row.line_number - 1]), column + 1)
            )
            column = matches[column].start() if column < len(matches) else matches[-1].end()
        return ParseError(message, row.line_number, column + 1)
