"""Widgets that display pre-rendered lines, and repaint only those that change."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from rich.segment import Segment
from textual.geometry import Region

from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import measure_width
from tdtui.ui.textual_compat import UndecoratedWidget

type Regions = dict[str, Region]


class PaneWidget(UndecoratedWidget):
    """Displays panes: named, disjoint regions with lines of their own.

    A widget for each would make a screen slower to mount and to lay out.
    """

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.regions: Regions = {}  # from left to right
        self.lines_by_pane: dict[str, Sequence[Line]] = {}

    def show(self, regions: Regions, lines_by_pane: Mapping[str, Sequence[Line]]) -> None:
        """Display the panes in `regions`. One that is not in `lines_by_pane` keeps its lines."""
        end_by_row: dict[int, int] = {}  # the column after the last one to repaint
        if regions != self.regions:
            self.regions = dict(sorted(regions.items(), key=lambda item: item[1].x))
            self.refresh_all_rows()
        for name, region in self.regions.items():
            old_lines = self.lines_by_pane.get(name, ())
            self.lines_by_pane[name] = lines = lines_by_pane.get(name, old_lines)
            if lines is not old_lines:
                pairs = zip(region.line_range, zip_longest(old_lines, lines), strict=False)
                end_by_row |= {y: region.right for y, (old, new) in pairs if old != new}
        self.refresh_rows(end_by_row)

    def build_line(self, y: int) -> Line:
        """Join the panes' lines in row `y`, each cropped to its region."""
        row: Line = []
        x = 0
        for name, (left, top, width, height) in self.regions.items():
            lines = self.lines_by_pane[name]
            if 0 <= y - top < min(height, len(lines)):
                line = lines[y - top]
                if (line_width := measure_width(line)) > width:
                    line, line_width = Segment.adjust_line_length(line, width), width
                if x < left:
                    row.append(Segment(" " * (left - x), self.blank_style))
                row += line
                x = left + line_width
        return row
