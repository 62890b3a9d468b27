"""Layout of styled lines: measuring, word wrapping, tables and panels."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from tdtui.formatting import transliterate_symbols, unescape_markup
from tdtui.rendering.colormaps import choose_foreground
from tdtui.rendering.styles import DisplayOptions, Line, make_style

# Rich measures text one character at a time. Those listed here are known to be one cell wide.
_find_uncertain_width_character = re.compile("[^ -~·±×Α-ω‐-‧′‹›⁰-ₙ←-⋿─-◼★✖⠀-⣿]").search

MIN_NAME_WIDTH = 9  # that of the longest name of a cell, which is never shortened

_WORD = re.compile(" *[^ ]+ *")
# The position after a hyphen inside a compound word, by the rule of `textwrap`.
_HYPHEN_BREAK = re.compile(r"(?:(?<=[^\d\W]{2}-)|(?<=[^\d\W]-[^\d\W]-))(?=[^\d\W]-?[^\d\W])")
_MARKUP_TOKEN = re.compile(r"\*([^*]*)\*|`([^`]*)`|([^*`]+|.)")


@cache
def _make_background_style(colour: str) -> Style:
    return Style(bgcolor=colour)


def get_plain_text(line: Line) -> str:
    return "".join([segment.text for segment in line])


def measure_width(line: Line) -> int:
    text = "".join([segment[0] for segment in line])
    return cell_len(text) if _find_uncertain_width_character(text) else len(text)


def select_first_fitting(width: int, *choices: Line) -> Line:
    """Return the first of `choices` that fits `width`, or else the last."""
    return next((line for line in choices if measure_width(line) <= width), choices[-1])


def shorten_name(name: str, width: int) -> str:
    """Fit `name` to `width` cells with an ellipsis in its middle, since names differ at one end."""
    if cell_len(name) <= width:
        return name
    tail_width = max(0, (width - 1) // 2)
    head = set_cell_size(name, max(0, width - 1 - tail_width)).rstrip()
    tail = set_cell_size(name[::-1], tail_width).rstrip()[::-1]
    return f"{head}…{tail}"


def wrap_text(text: str, width: int, break_on_hyphens: bool = False) -> list[str]:
    """Wrap `text` to `width` terminal cells, keeping its newlines. Return at least one line.

    A word wider than `width` is split between characters, as Chinese and Japanese text needs.
    """
    width, lines = max(1, width), list[str]()
    for paragraph in text.expandtabs().split("\n"):
        lines.append("")
        words = _WORD.findall(paragraph)
        if break_on_hyphens:
            words = [part for word in words for part in _HYPHEN_BREAK.split(word)]
        for word in words:
            stripped = word.rstrip(" ")
            if cell_len(lines[-1]) + cell_len(stripped) <= width:
                lines[-1] += word
                continue
            if not lines[-1]:
                lines.pop()
            lines += chop_cells(stripped, width)
            lines[-1] += word[len(stripped) :]
    return [line.rstrip(" ") for line in lines]


def align_table(
    rows: Sequence[Sequence[Segment]], align: str, gap: int = 2, style: Style | None = None
) -> list[Line]:
    """Pad the cells of `rows` to equal widths, with `gap` spaces between the columns.

    `align` has a < or > for each column. The padding and the gaps have `style`.
    """
    widths = [max(cell.cell_length for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line: Line = []
        for cell, width, side in zip(row, widths, align, strict=True):
            padding = Segment(" " * (width - cell.cell_length), style)
            line += [cell, padding] if side == "<" else [padding, cell]
            line.append(Segment(" " * gap, style))
        lines.append(line[:-1])
    return lines


class TextStyler:
    """Builds segments and lines for the app, in the palette of `display`.

    Every segment gets a foreground and a background, since one with no style breaks Textual's
    filters.
    """

    def __init__(self, display: DisplayOptions) -> None:
        self.display, self.palette = display, display.palette
        self.base_style = make_style(self.palette.foreground, self.palette.background)

    def __call__(self, text: str, colour: str | None = None, bold: bool = False) -> Segment:
        text = transliterate_symbols(text) if self.display.is_ascii else text
        return Segment(
            text, make_style(colour or self.palette.foreground, self.palette.background, bold)
        )

    def style_dim(self, text: str) -> Segment:
        return self(text, self.palette.dim)

    def style_border(self, text: str) -> Segment:
        return self(text, self.palette.border)

    def style_bold(self, text: str, colour: str | None = None) -> Segment:
        return self(text, colour, bold=True)

    def highlight(self, text: str, colour: str) -> Segment:
        """Style `text` on a background of `colour`, or in reverse video if there are no colours."""
        if not self.display.colour_count:
            return Segment(self(text).text, make_style(bold=True) + Style(reverse=True))
        return Segment(self(text).text, make_style(choose_foreground(colour), colour, bold=True))

    def format_key_hint(self, key: str, label: str) -> Line:
        return [self.style_bold(key, self.palette.accent), self.style_dim(f" {label}")]

    def apply_base_style(self, line: Line) -> Line:
        """Give the palette's foreground and background to the segments of `line` that lack them."""
        return [Segment(text, self.base_style + style) for text, style, _ in line]

    def apply_band(self, line: Line) -> Line:
        """Put `line` on the panel colour, as for the header, the footer and a selected row."""
        band = _make_background_style(self.palette.panel)
        return [Segment(text, style + band if style else band) for text, style, _ in line]

    def wrap(self, text: str, width: int, colour: str | None = None) -> list[Line]:
        """Wrap `text` to `width`, into lines of one segment each."""
        if (segment := self(text, colour)).cell_length <= width and "\n" not in text:
            return [[segment]]
        return [[Segment(line, segment.style)] for line in wrap_text(segment.text, width)]

    def shorten(self, segment: Segment, width: int) -> Segment:
        """Fit the name in `segment` to `width`. The ellipsis stays one cell wide in ASCII."""
        text = shorten_name(segment.text, width)
        return segment._replace(text=text.replace("…", "~") if self.display.is_ascii else text)

    def fit(self, line: Line, width: int) -> Line:
        """Pad `line` to exactly `width`, or truncate it with an ellipsis."""
        padding = width - measure_width(line)
        if padding >= 0:
            return [*line, self(" " * padding)] if padding else line
        truncated = Segment.adjust_line_length(line, max(0, width - 1))
        return [*truncated, Segment("…", self.style_dim("").style)] if width > 0 else []

    def center(self, line: Line, width: int) -> Line:
        return self.fit([self(" " * ((width - measure_width(line)) // 2)), *line], width)

    def join_columns(self, *blocks: tuple[Sequence[Line], int]) -> list[Line]:
        """Join `blocks` (lines, width) side by side."""
        rows = range(max(len(lines) for lines, _ in blocks))
        joined: list[Line] = [[] for _ in rows]
        for lines, width in blocks:
            for row in rows:
                joined[row] += self.fit(lines[row] if row < len(lines) else [], width)
        return joined

    def align_ends(self, left: Line, right: Line, width: int, fill: Segment | None = None) -> Line:
        """Put `left` and `right` at the ends of a line. Omit `right` if both do not fit `width`."""
        fill, padding = fill or self(" "), width - measure_width(left) - measure_width(right)
        if padding < 0:
            return self.align_ends(left, [], width, fill) if right else self.fit(left, width)
        return [*left, Segment(fill.text * padding, fill.style), *right]

    def draw_panel(
        self, title: Line, body: Sequence[Line], width: int, height: int, hint: Line | None = None
    ) -> list[Line]:
        """Draw `body` under a heading: `title`, a rule, and `hint` if there is space for it."""
        right = [self(" "), *hint] if hint else []
        heading = self.align_ends([*title, self(" ")], right, width, self.style_border("─"))
        return [heading, *(self.fit(line, width) for line in body[: height - 1])]

    def fit_table(
        self, rows: Sequence[Sequence[Segment]], align: str, gap: int, width: int
    ) -> list[Line]:
        """Apply `format_table`, shortening the first left-aligned column to fit `width`."""
        lines = self.format_table(rows, align, gap)
        if (excess := max(map(measure_width, lines)) - width) <= 0 or "<" not in align:
            return lines
        column = align.index("<")
        limit = max(MIN_NAME_WIDTH, max(row[column].cell_length for row in rows) - excess)
        rows = [
            [*row[:column], self.shorten(row[column], limit), *row[column + 1 :]] for row in rows
        ]
        return self.format_table(rows, align, gap)

    def format_table(
        self, rows: Sequence[Sequence[Segment]], align: str, gap: int = 2
    ) -> list[Line]:
        """Apply `align_table`, with a left margin of one space and no trailing padding."""
        end = -1 if align[-1] == "<" else None
        return [[self(" "), *line[:end]] for line in align_table(rows, align, gap, self.base_style)]


def render_paragraph(
    styler: TextStyler, text: str, width: int, colour: str | None = None, bold: bool = False
) -> list[Line]:
    """Wrap `text` to `width`, showing *starred* words in bold and backquoted ones as keys."""
    characters: Line = []
    for starred, key, unmarked in _MARKUP_TOKEN.findall(text):
        token_colour = styler.palette.accent if key else colour
        token = styler(
            unescape_markup(starred or key or unmarked), token_colour, bold or not unmarked
        )
        for character in token.text:
            if character not in " \t\n":
                characters.append(Segment(character, token.style))
            elif characters and characters[-1].text != " ":
                characters.append(styler(" "))
    plain_text, offset, lines = get_plain_text(characters), 0, list[Line]()
    for row in wrap_text(plain_text, width) if characters else ():
        start = plain_text.index(row, offset)
        offset = start + len(row)
        runs = groupby(characters[start:offset], key=lambda segment: segment.style)
        lines.append([Segment(get_plain_text(list(run)), style) for style, run in runs])
    return lines
