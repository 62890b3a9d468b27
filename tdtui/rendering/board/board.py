"""What every display of an MDP's states can do: a grid, the slices of a grid, or a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from rich.segment import Segment

from tdtui.rendering.board.canvas import Canvas, Mark, to_line
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import DisplayOptions, Line, make_style
from tdtui.rendering.text_layout import TextStyler
from tdtui.rendering.views import Layer
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import IntArray

type LegendEntry = tuple[Segment, str]  # a sample and its name

_THROTTLED_SEGMENT_BUDGET = 900  # per frame


class Board(ABC):
    """One MDP in a fixed area: scrolled if it must be, and redrawn only where it changes."""

    wind_direction = "up"  # of the legend's sample

    def __init__(self, world: MDP, width: int, height: int, display: DisplayOptions) -> None:
        self.world, self.display, self.available_size = world, display, (width, height)
        self.marks: frozenset[Mark] = frozenset()  # those of the last `draw`
        self._displayed: tuple[IntArray, IntArray] | None = None  # glyphs and styles
        self._lines: list[Line] = []
        self._next_line = 0  # where a throttled frame stopped

    @property
    @abstractmethod
    def extent(self) -> tuple[int, int]:
        """The width and height of the canvas."""

    @property
    @abstractmethod
    def legibility(self) -> float:
        """A score that grows with how much is visible and how large, to compare areas."""

    @property
    @abstractmethod
    def is_scrollable(self) -> bool:
        """Whether the area is too small for all rows and columns."""

    @property
    @abstractmethod
    def fits_values(self) -> bool:
        """Whether each state's value is shown as a number."""

    @property
    @abstractmethod
    def fits_action_values(self) -> bool:
        """Whether the action view shows each action's value as a number."""

    @abstractmethod
    def paint(
        self, layer: Layer, scale: ColourScale, overlay: BoardOverlay, progress: float = 1.0
    ) -> Canvas:
        """Return a canvas with all marks, placed from the most important to the least."""

    @abstractmethod
    def follow(self, state: int) -> None:
        """Bring `state` into view, and move as little as possible."""

    def follow_agent(self, overlay: BoardOverlay) -> None:
        """Bring the agent of `overlay` into view."""
        self.follow(overlay.agent or 0)

    @abstractmethod
    def copy_position(self, other: Board) -> None:
        """Show the same part of the world as `other`, which this board replaces."""

    @abstractmethod
    def describe_position(self) -> str:
        """Describe the visible part of a scrollable board."""

    @abstractmethod
    def get_state_at(self, x: int, y: int) -> int | None:
        """Return the state under the character cell (x, y) of the board's area."""

    @abstractmethod
    def list_legend_entries(self, styler: TextStyler, layer: Layer) -> Iterator[LegendEntry]:
        """Yield the entries for whatever `marks` does not cover."""

    @property
    def margins(self) -> tuple[int, int]:
        """The columns and lines that centre the canvas in its area."""
        (width, height), (used_width, used_height) = self.available_size, self.extent
        return max(0, width - used_width) // 2, max(0, height - used_height) // 2

    @property
    def indent(self) -> int:
        """The column of the area with which a heading or a legend aligns."""
        return self.margins[0]

    def draw(
        self,
        layer: Layer,
        scale: ColourScale,
        overlay: BoardOverlay,
        progress: float = 1.0,
        is_throttled: bool = False,
    ) -> list[Line]:
        """Return the board's lines, at `progress` through the last step.

        If `is_throttled`, only some of many changed lines are rebuilt, and the rest next time.
        """
        canvas = self.paint(layer, scale, overlay, progress)
        glyphs, styles, self.marks = canvas.glyphs, canvas.encode_styles(), canvas.list_marks()
        if self._displayed is None:
            self._displayed, is_throttled = (np.zeros_like(glyphs), np.zeros_like(styles)), False
            self._lines = [[] for _ in glyphs]
        old_glyphs, old_styles = self._displayed
        changed = np.flatnonzero(((glyphs != old_glyphs) | (styles != old_styles)).any(axis=1))
        (left_margin, top_margin), palette = self.margins, self.display.palette
        margin = Segment(" " * left_margin, make_style(palette.foreground, palette.background))
        budget = _THROTTLED_SEGMENT_BUDGET
        for y in sorted(changed.tolist(), key=lambda y: (y - self._next_line) % len(glyphs)):
            if is_throttled and budget <= 0:
                self._next_line = y
                break
            self._lines[y] = [margin, *to_line(glyphs[y], styles[y], self.display)]
            old_glyphs[y], old_styles[y] = glyphs[y], styles[y]
            budget -= len(self._lines[y])
        return [*([] for _ in range(top_margin)), *self._lines]


def choose_scroll_start(start: int, index: int, visible_count: int, count: int) -> int:
    """Return the first visible index: `start`, or one that centres an `index` near the edge."""
    margin = visible_count // 8
    if not start + margin <= index < start + visible_count - margin:
        start = index - visible_count // 2
    return min(max(start, 0), count - visible_count)
