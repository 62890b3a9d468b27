"""The `Panel` protocol, and the `Frame` of shared data that panels render from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tdtui.learning.formula import TokenRole
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.rendering.panels.sliders import SettingsView
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.pane import Regions
lazy from tdtui.rendering.panels.curves import CurveRenderer


class SidePage(Protocol):
    """Text that is shown below the grid, in place of the other panels."""

    @property
    def beside(self) -> str:
        """The panel that accompanies the page: "step", "values", a curve's measure, or ""."""

    @property
    def hides_panel(self) -> bool:
        """Whether the `beside` panel is hidden for now. Of the values, only the true ones are."""

    @property
    def inspected_state(self) -> int | None:
        """The state that the step panel describes, instead of the last step."""

    @property
    def term(self) -> TokenRole | None:
        """The formula term to highlight."""

    @property
    def highlighted_states(self) -> tuple[int, ...]:
        """The states to highlight in every lane."""

    def measure_height(self, width: int, has_spacing: bool, /) -> int:
        """Return the most lines that the page needs at `width`, including its heading."""

    def draw(self, styler: TextStyler, width: int, height: int, /) -> list[Line]: ...

    def click(self, x: int, y: int) -> None: ...


@dataclass(frozen=True)
class Frame:
    """Data that is computed once per redraw, because the layout or several panels need it."""

    regions: Regions
    measures: Sequence[str]  # those that have a curve, the primary one first
    solutions: Sequence[ReferenceSolution | None]  # by lane
    curves: CurveRenderer  # the same object until the curves are due to be redrawn
    settings: SettingsView
    page: SidePage | None
    inspected_state: int | None  # the state that the step panel describes
    shows_summary: bool  # the step panel summarises the run instead of showing one step
    message_lines: list[Line]
    lane_lines: Mapping[str, list[Line]]  # by region name; one that is unchanged may be absent


class Panel(Protocol):
    """The contents of one region of the main screen. It keeps its own cache and click targets."""

    def render(self, frame: Frame, width: int, height: int) -> list[Line]: ...

    def handle_click(self, x: int, y: int) -> None:
        """Handle a click at (`x`, `y`), relative to the lines that `render` last returned."""


class BasePanel(Panel):
    """A panel of `screen` that ignores clicks by default."""

    def __init__(self, screen: AnyScreen) -> None:
        self.screen, self.session, self.styler = screen, screen.session, screen.styler

    def handle_click(self, x: int, y: int) -> None:
        return
