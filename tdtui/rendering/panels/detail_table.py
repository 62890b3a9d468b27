"""A small table of numbers that fits itself to a panel."""

from dataclasses import dataclass

from rich.segment import Segment

from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width


@dataclass(frozen=True)
class DetailTable:
    """The table behind a phase."""

    title: str
    rows: list[list[Segment]]  # the first is the heading
    align: str
    keep_last: bool = False  # even when rows above it must be left out
    optional_column: int | None = None  # the column to leave out if the rest do not fit

    def render(self, styler: TextStyler, width: int, height: int) -> list[Line]:
        rows, align = self.rows, self.align
        lines = styler.format_table(rows, align)
        if max(map(measure_width, lines)) > width:
            lines = styler.format_table(rows, align, gap=1)
        if max(map(measure_width, lines)) > width:
            if (dropped := self.optional_column) is not None:
                rows = [row[:dropped] + row[dropped + 1 :] for row in rows]
                align = align[:dropped] + align[dropped + 1 :]
            lines = styler.fit_table(rows, align, 1, width)
        return _flow_into_columns(styler, lines, width, height, self.keep_last)


def _flow_into_columns(
    styler: TextStyler, lines: list[Line], width: int, height: int, keep_last: bool
) -> list[Line]:
    """Continue `lines` in further columns if they exceed `height`, and count omitted rows."""
    if len(lines) <= height or height < 3:
        return lines
    heading, *body = lines
    pitch, rows_per_column = max(map(measure_width, lines)) + 2, height - 1
    capacity = rows_per_column * max(1, (width + 2) // pitch)
    if len(body) > capacity:
        last = body[-1:] if keep_last else []
        more = [styler.style_dim(f" and {len(body) - capacity + 1:,} more")]
        body = [*body[: capacity - 1 - len(last)], more, *last]
    flowed: list[Line] = [[] for _ in range(height)]
    for column, first in enumerate(range(0, len(body), rows_per_column)):
        for row, line in enumerate([heading, *body[first : first + rows_per_column]]):
            flowed[row] = [*styler.fit(flowed[row], column * pitch), *line]
    return flowed


def render_row(styler: TextStyler, is_highlighted: bool, *texts: str) -> list[Segment]:
    return [
        styler.style_bold(text, styler.palette.accent) if is_highlighted else styler(text)
        for text in texts
    ]


def render_heading(styler: TextStyler, *names: str) -> list[Segment]:
    return [styler.style_dim(name) for name in names]
