"""A rectangle of character cells, each of which holds at most one mark.

Marks are placed from the most important to the least. One that would touch a taken character cell
is left out whole, so marks never collide and no number loses a digit.
"""

from collections.abc import Callable, Sequence
from copy import copy
from enum import IntEnum, auto
from functools import cache, lru_cache, partial
from typing import Self

import numpy as np
from rich.cells import split_graphemes
from rich.segment import Segment
from rich.style import Style

from tdtui.formatting import sanitize_line
from tdtui.rendering.colormaps import choose_foreground, ensure_contrast
from tdtui.rendering.styles import DisplayOptions, Line, blend, make_style
from tdtui.worlds.transitions import IntArray

# Foregrounds that are derived from the background under the text.
STRONG, SOFT = "strong", "soft"
END_GLYPH = "■"  # the textbook draws a terminal state as a square

_SPACE = ord(" ")
_MAX_NAME_LENGTH = 500  # code points; no column is that wide
_RGB_MASK = 0xFFFFFF
# Flags above a foreground's RGB. BORDER is a shade of the background, for decoration.
_BOLD, _TEXT, _STRONG, _SOFT, BORDER = (1 << bit for bit in range(24, 29))

# A glyph is a code point, or else the complement (~) of an index in `_clusters`. Those are the
# characters of names that are wide or have accents; "" fills the second cell of a wide one.
_clusters = [""]
_CONTINUATION = ~0


class Mark(IntEnum):
    """What a character cell shows. The legend lists the marks that a canvas holds."""

    AGENT = auto()
    ARROW = auto()
    BREAKPOINT = auto()
    CURSOR = auto()
    END = auto()
    EXPLORED = auto()
    FALL = auto()
    LABEL = auto()
    PATH = auto()
    PUSH = auto()
    SLIPPED = auto()
    START = auto()
    SUBOPTIMAL = auto()
    SUCCESSOR = auto()
    TIE = auto()
    TRAIL = auto()
    UPDATED = auto()
    VALUE = auto()
    WALL = auto()
    WIND = auto()
    WINDOW = auto()


def to_rgb(colour: str) -> int:
    """Convert `#rrggbb` to an integer."""
    return int(colour[1:], 16)


def _encode_foreground(colour: str, is_bold: bool) -> int:
    code = {STRONG: _STRONG, SOFT: _SOFT}.get(colour) or to_rgb(colour)
    return code | _TEXT | (_BOLD if is_bold else 0)


@cache
def _encode_cluster(cluster: str) -> int:
    _clusters.append(cluster)
    return ~(len(_clusters) - 1)


@lru_cache(maxsize=4096)
def _encode_name(name: str) -> tuple[int, ...]:
    """Return a glyph for each character cell of `name`, which may hold any characters."""
    text, glyphs = sanitize_line(name[:_MAX_NAME_LENGTH]), list[int]()
    for start, end, width in split_graphemes(text)[0]:
        if end - start == width == 1:
            glyphs.append(ord(text[start]))
        elif width:
            glyphs += [_encode_cluster(text[start:end]), *[_CONTINUATION] * (width - 1)]
    return tuple(glyphs)


def measure_name(name: str) -> int:
    """Return the character cells that `Canvas.put_name` needs for all of `name`."""
    return len(_encode_name(name))


class Canvas:
    """Arrays by [y, x]. A glyph where `marks` is 0 is decoration, which any mark may replace."""

    def __init__(self, width: int, height: int, display: DisplayOptions) -> None:
        self.width, self.height, self.display = width, height, display
        self.glyphs = np.full((height, width), _SPACE)
        self.foregrounds = np.full((height, width), to_rgb(display.palette.foreground))
        self.backgrounds = np.full((height, width), to_rgb(display.palette.background))
        self.marks = np.zeros((height, width), np.int8)

    def copy(self) -> Self:
        other = copy(self)
        other.glyphs, other.foregrounds = self.glyphs.copy(), self.foregrounds.copy()
        other.backgrounds, other.marks = self.backgrounds.copy(), self.marks.copy()
        return other

    def fill(self, x: int, y: int, width: int, height: int, colour: str) -> None:
        """Set the background of a rectangle, on a terminal that has colours."""
        if self.display.colour_count:
            self.backgrounds[y : y + height, x : x + width] = to_rgb(colour)

    def reserve(self, x: int, y: int, width: int, height: int, mark: Mark) -> None:
        """Take the free character cells of a rectangle, so that later marks stay out of it."""
        area = self.marks[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
        area[area == 0] = mark

    def put_text(
        self,
        x: int,
        y: int,
        text: str,
        mark: Mark,
        foreground: str = STRONG,
        background: str | None = None,
        is_bold: bool = False,
    ) -> bool:
        """Write `text` from (x, y) if all its character cells are free. Return whether it did."""
        span = y, slice(x, x + len(text))
        is_inside = 0 <= y < self.height and 0 <= x <= self.width - len(text)
        if not text or not is_inside or self.marks[span].any():
            return False
        self.glyphs[span], self.marks[span] = [ord(glyph) for glyph in text], mark
        self.foregrounds[span] = _encode_foreground(foreground, is_bold)
        if background:
            has_colours = self.display.colour_count > 0  # otherwise it is reverse video
            self.backgrounds[span] = to_rgb(
                background if has_colours else self.display.palette.foreground
            )
        return True

    def put_shape(self, x: int, y: int, glyphs: str, mark: Mark, colour: str) -> None:
        """Do as `put_text` for `glyphs` that are no text, so that `colour` is kept exact."""
        if self.put_text(x, y, glyphs, mark):
            self.foregrounds[y, x : x + len(glyphs)] = to_rgb(colour)

    def put_name(
        self,
        x: int,
        y: int,
        name: str,
        max_width: int,
        foreground: str = STRONG,
        background: str | None = None,
        is_bold: bool = False,
    ) -> int:
        """Write a user's `name` as a label, truncated to `max_width`. Return the x after it."""
        glyphs = _encode_name(name)
        if len(glyphs) > max_width:  # in the middle, since names often differ only at the end
            head_end, tail_start = max_width // 2, len(glyphs) - (max_width - 1) // 2
            head_end -= glyphs[head_end] == _CONTINUATION
            tail_start += glyphs[tail_start : tail_start + 1] == (_CONTINUATION,)
            glyphs = (*glyphs[:head_end], ord("…"), *glyphs[tail_start:])
        if self.put_text(x, y, " " * len(glyphs), Mark.LABEL, foreground, background, is_bold):
            self.glyphs[y, x : x + len(glyphs)] = glyphs
        return x + len(glyphs)

    def put_texts(
        self,
        xs: IntArray,
        ys: IntArray,
        texts: Sequence[str] | str,
        mark: Mark,
        foreground: str = STRONG,
        backgrounds: IntArray | None = None,
        is_bold: bool = False,
    ) -> None:
        """Call `put_text` at each (x, y), with one text for all, or a text and background each."""
        if not len(xs):
            return
        codes = np.array(texts, str, ndmin=1)[:, None].view(np.uint32)
        codes = np.broadcast_to(codes, (len(xs), codes.shape[1]))
        index, offset = np.nonzero(codes)
        is_blocked = np.zeros(len(xs), bool)
        is_blocked[index[self.marks[ys[index], xs[index] + offset] > 0]] = True
        index, offset = index[~is_blocked[index]], offset[~is_blocked[index]]
        cells = ys[index], xs[index] + offset
        self.glyphs[cells], self.marks[cells] = codes[index, offset], mark
        self.foregrounds[cells] = _encode_foreground(foreground, is_bold)
        if backgrounds is not None and self.display.colour_count:
            self.backgrounds[cells] = backgrounds[index]

    def list_marks(self) -> frozenset[Mark]:
        """Return the kinds of mark that were placed."""
        counts = np.bincount(self.marks.ravel()).tolist()
        return frozenset(Mark(code) for code, count in enumerate(counts) if code and count)

    def encode_styles(self) -> IntArray:
        """Return each character cell's background and foreground as one integer."""
        styles: IntArray = self.backgrounds << 32 | self.foregrounds
        return styles


@cache
def _get_style_decoder(display: DisplayOptions) -> Callable[[int], Style]:
    """Return a cached `_decode_style` that need not hash `display` for every segment."""
    return lru_cache(maxsize=50_000)(partial(_decode_style, display))


def _decode_style(display: DisplayOptions, code: int) -> Style:
    background, foreground = f"#{code >> 32:06x}", f"#{code & _RGB_MASK:06x}"
    if code & BORDER:
        fraction = 0.45 if display.can_blend else 1.0
        foreground = blend(background, display.palette.background, fraction)
    elif code & _STRONG or (code & _SOFT and not display.can_blend):
        foreground = choose_foreground(background)
    elif code & _SOFT:
        foreground = blend(background, choose_foreground(background), 0.7)
    if code & _TEXT:
        foreground = ensure_contrast(foreground, background)
    return make_style(foreground, background, bool(code & _BOLD))


def to_line(glyphs: IntArray, styles: IntArray, display: DisplayOptions) -> Line:
    """Convert one row of glyphs and encoded styles to as few segments as possible."""
    # A space shows only its background, so it can take the style of the glyph before it.
    backgrounds, columns = styles >> 32, np.arange(len(glyphs))
    joins_previous = glyphs == _SPACE
    joins_previous[0] = False
    joins_previous[1:] &= backgrounds[1:] == backgrounds[:-1]
    styles = styles[np.maximum.accumulate(np.where(joins_previous, 0, columns))]
    starts = [0, *(np.flatnonzero(styles[1:] != styles[:-1]) + 1).tolist()]
    decode = _get_style_decoder(display)
    runs = zip(starts, [*starts[1:], len(glyphs)], styles[starts].tolist(), strict=True)
    if glyphs.min() < 0:
        cells = [chr(glyph) if glyph >= 0 else _clusters[~glyph] for glyph in glyphs.tolist()]
        return [Segment("".join(cells[start:end]), decode(code)) for start, end, code in runs]
    text = glyphs.astype("<u4").tobytes().decode("utf-32-le")
    return [Segment(text[start:end], decode(code)) for start, end, code in runs]
