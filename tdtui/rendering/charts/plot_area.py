"""The inside of a chart: lines in braille dots, their bands, and levels to compare them with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rich.segment import Segment

from tdtui.rendering.charts.axes import XAxis, YAxis
from tdtui.rendering.styles import DisplayOptions, Line, blend, make_style
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

_BRAILLE = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint8)
_MARKERS = "*o+x#%=&"
_TINTS = (0.0, 0.07, 0.12, 0.18)  # by how much of a cell a band covers


@dataclass(frozen=True, eq=False)
class Series:
    """`x` ascends. NaN in `y` is a gap; `low` and `high` are a confidence band."""

    label: str
    colour: str
    x: FloatArray | IntArray
    y: FloatArray | IntArray
    low: FloatArray | None = None
    high: FloatArray | None = None
    is_dashed: bool = False


@dataclass(frozen=True)
class ReferenceLine:
    """A horizontal line to compare with."""

    label: str
    colour: str
    y: float


def get_series_marker(index: int, display: DisplayOptions) -> str | None:
    """Return the marker of series `index`, or None if `display` can show coloured braille."""
    return _MARKERS[index % len(_MARKERS)] if display.is_ascii or not display.colour_count else None


def resample_to_dots(
    x: FloatArray | IntArray, y: FloatArray | IntArray, axis: XAxis, join: bool = True
) -> FloatArray:
    """Return the mean of `y` in each dot column. With `join`, interpolate empty columns."""
    dot_count = 2 * axis.column_count
    if not len(x):
        return np.full(dot_count, np.nan)
    dot_columns = np.rint(axis.to_fraction(x.astype(float)) * (dot_count - 1))
    starts = np.flatnonzero(np.diff(dot_columns, prepend=-np.inf))
    is_finite = np.isfinite(y)
    counts = np.add.reduceat(is_finite, starts, dtype=np.int64)
    means = np.add.reduceat(np.where(is_finite, y, 0.0), starts) / np.where(counts, counts, np.nan)
    dot_columns = dot_columns[starts]
    if not join:
        return np.asarray(means[(dot_columns >= 0) & (dot_columns < dot_count)], float)
    return np.asarray(
        np.interp(np.arange(dot_count), dot_columns, means, left=np.nan, right=np.nan), float
    )


def _rasterize_curve(y: FloatArray, height: int) -> BoolArray:
    """Return the mask of dots of a connected curve whose row in each dot column is `y`."""
    rises = np.nan_to_num(np.diff(y, prepend=np.nan, append=np.nan))
    before, after = rises[:-1], rises[1:]
    ends = np.stack([y, y - before * 0.499, y + after * 0.499])
    dot = np.arange(height)[:, None]
    is_set: BoolArray = (dot >= np.floor(ends.min(axis=0))) & (dot <= np.floor(ends.max(axis=0)))
    return is_set


class PlotArea:
    """A cell buffer of glyphs, with foregrounds and backgrounds as indices into `colours`."""

    def __init__(self, row_count: int, column_count: int, display: DisplayOptions) -> None:
        self.display, self.row_count, self.column_count = display, row_count, column_count
        self.colours: list[str | None] = [None]
        self.glyphs = np.full((row_count, column_count), ord(" "), "<u4")
        self.foregrounds, self.backgrounds, self.band_coverage = np.zeros(
            (3, row_count, column_count), np.int64
        )
        self.foregrounds[:] = self.get_colour_index(display.palette.border)
        self.has_curve = np.zeros((row_count, column_count), bool)
        self.has_label = np.zeros_like(self.has_curve)
        # By series: the height at which its line ends, in rows.
        self.line_end_rows: dict[int, float] = {}

    def get_colour_index(self, colour: str) -> int:
        if colour not in self.colours:
            self.colours.append(colour)
        return self.colours.index(colour)

    def fill_row(self, row: int, column: int, glyph: str, colour: str, stride: int) -> None:
        self.glyphs[row, column::stride] = ord(glyph)
        self.foregrounds[row] = self.get_colour_index(colour)

    def draw_band(self, series: Series, x_axis: XAxis, y_axis: YAxis) -> None:
        if series.low is None or series.high is None or self.display.colour_count < 256:
            return
        top, bottom = (
            y_axis.to_rows(resample_to_dots(series.x, edge, x_axis)).reshape(-1, 2).mean(axis=1)
            for edge in (series.high, series.low)
        )
        row = np.arange(self.row_count)[:, None]
        fraction = np.nan_to_num(np.minimum(bottom, row + 1) - np.maximum(top, row)).clip(0, 1)
        coverage = np.rint(fraction * (len(_TINTS) - 1)).astype(np.int64)
        palette = self.display.palette
        tints = [blend(palette.background, series.colour, tint) for tint in _TINTS]
        if self.display.colour_count == 256:  # which has no tints this slight
            tints = [palette.panel] * len(tints)
        covers_more = coverage > self.band_coverage
        self.backgrounds[covers_more] = np.array([self.get_colour_index(tint) for tint in tints])[
            coverage[covers_more]
        ]
        self.band_coverage[covers_more] = coverage[covers_more]

    def draw_curves(self, series: Sequence[Series], x_axis: XAxis, y_axis: YAxis) -> None:
        if not series:
            return
        dots = np.zeros((len(series), self.row_count, self.column_count), np.uint8)
        for i, curve in enumerate(series):
            y = y_axis.to_rows(resample_to_dots(curve.x, curve.y, x_axis)) * 4
            if len(finite_y := y[np.isfinite(y)]):
                self.line_end_rows[i] = float(finite_y[-4:].mean()) / 4
            is_set = _rasterize_curve(y, 4 * self.row_count)
            if curve.is_dashed:
                is_set[:, np.arange(len(y)) % 6 >= 4] = False
            for (down, right), bit in np.ndenumerate(_DOTS):
                dots[i] += is_set[down::4, right::2] * bit
        # Series that share a cell take turns to own it, so that none can hide another.
        self.has_curve[:] = dots.any(axis=0)
        sharing = (dots[:, self.has_curve] > 0).cumsum(axis=0)
        turn = np.nonzero(self.has_curve)[1] // 2 % sharing[-1]
        owner = (sharing > turn).argmax(axis=0)
        self.foregrounds[self.has_curve] = np.array(
            [self.get_colour_index(curve.colour) for curve in series]
        )[owner]
        if get_series_marker(0, self.display):
            markers = [ord(get_series_marker(i, self.display) or " ") for i in range(len(series))]
            self.glyphs[self.has_curve] = np.array(markers)[owner]
        else:
            self.glyphs[self.has_curve] = _BRAILLE + np.bitwise_or.reduce(dots)[
                self.has_curve
            ].astype(int)

    def label_reference_line(self, row: int, level: ReferenceLine) -> None:
        """Write the label of `level` in the free cells nearest to `row`, or omit it if none are."""
        if not level.label:
            return
        arrow = "↑ " if row < 0 else "↓ " if row >= self.row_count else ""
        is_occupied = self.has_curve | self.has_label
        for label_row in sorted(range(self.row_count), key=lambda other: abs(other - row)):
            # A label that is not adjacent to its line starts with the line's pattern, as a legend.
            prefix = arrow or ("╌╌ " if abs(label_row - row) > 1 else "")
            text = f" {prefix}{level.label} "
            if len(text) > self.column_count:
                continue
            overlap = np.convolve(is_occupied[label_row], np.ones(len(text)), "valid")
            if not overlap[column := int(overlap.argmin())]:
                cells = label_row, slice(column, column + len(text))
                self.glyphs[cells] = list(map(ord, text))
                self.foregrounds[cells] = self.get_colour_index(level.colour)
                self.has_label[cells] = True
                return

    def to_lines(self) -> list[Line]:
        """Return the rows, with one segment for each run of cells of the same style."""
        colours = self.colours
        style_ids = self.foregrounds * len(colours) + self.backgrounds
        styles = {
            style_id: make_style(
                colours[style_id // len(colours)], colours[style_id % len(colours)]
            )
            for style_id in np.flatnonzero(np.bincount(style_ids.ravel())).tolist()
        }
        text = self.glyphs.tobytes().decode("utf-32-le")
        starts = np.flatnonzero(np.diff(style_ids, prepend=-1))
        spans = pairwise([*starts.tolist(), len(text)])
        lines: list[Line] = [[] for _ in range(self.row_count)]
        for (start, stop), style_id in zip(spans, style_ids.ravel()[starts].tolist(), strict=True):
            lines[start // self.column_count].append(Segment(text[start:stop], styles[style_id]))
        return lines
