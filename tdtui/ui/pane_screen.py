"""The base class of full screens, which draw lines in panes and may animate."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region, Size

from tdtui.rendering.styles import Line
from tdtui.ui.action_screen import ActionScreen
from tdtui.ui.frame_scheduler import FrameScheduler
from tdtui.ui.pane import PaneWidget, Regions
from tdtui.ui.session import Session

MIN_TERMINAL_SIZE = 60, 20


class PaneScreen(ActionScreen[None]):
    """Subclasses implement `render_panes` and `handle_pane_click`, and may animate."""

    DEFAULT_CSS = "PaneScreen { overflow: hidden; } PaneScreen > PaneWidget { height: 100%; }"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.panes = PaneWidget()
        self._drawn_size = Size()
        self._frames = FrameScheduler(self._run_frame, self.panes)

    def render_panes(self, width: int, height: int) -> tuple[Regions, Mapping[str, Sequence[Line]]]:
        """Return the arguments of `PaneWidget.show`, for a terminal of `width` by `height`."""
        raise NotImplementedError

    def handle_pane_click(self, name: str, x: int, y: int) -> None:
        """Handle a click at (`x`, `y`) within the pane `name`."""
        raise NotImplementedError

    @property
    def needs_frames(self) -> bool:
        """Whether `advance_frame` must be called again."""
        return False

    def advance_frame(self) -> None:
        """Run one frame's work, and redraw if that changes the display."""

    @property
    def is_too_small(self) -> bool:
        """Whether a notice replaces the panes, because the terminal is below its minimum size."""
        width, height = self.app.size
        return width < MIN_TERMINAL_SIZE[0] or height < MIN_TERMINAL_SIZE[1]

    def compose(self) -> ComposeResult:
        yield self.panes

    def on_mount(self) -> None:
        # Not called yet, since a worker that is cancelled at once would never await it.
        self.run_worker(self._frames.run_loop)  # type: ignore[arg-type]

    def on_resize(self) -> None:
        if self.app.size != self._drawn_size:
            self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def _run_frame(self) -> None:
        if self.is_active:
            self.advance_frame()
        else:  # work waits while a dialog is open
            self._frames.set_running(False)

    def redraw(self) -> None:
        """Draw the panes, if the app has opened and no other PaneScreen is above this one."""
        full_screens = [
            screen for screen in self.app.screen_stack if isinstance(screen, PaneScreen)
        ]
        if full_screens[-1:] != [self] or not cast(Any, self.app).has_opened:
            return
        width, height = self._drawn_size = self.app.size
        if self.is_too_small:
            min_width, min_height = MIN_TERMINAL_SIZE
            notice = f"tdtui needs {min_width}x{min_height}. This terminal is {width}x{height}."
            lines = self.styler.wrap(notice, width)
            self.panes.show({"notice": Region(0, 0, width, height)}, {"notice": lines})
        else:
            self.panes.show(*self.render_panes(width, height))
        self._frames.set_running(self.needs_frames)

    def on_click(self, event: events.Click) -> None:
        if self.is_active:  # a double click may have opened a dialog
            self.dispatch_click(*event.screen_offset)

    def dispatch_click(self, x: int, y: int) -> None:
        """Pass a click at the screen's (`x`, `y`) to the pane there, if any."""
        for name, region in self.panes.regions.items():
            if region.contains(x, y) and not self.is_too_small:
                self.run_and_redraw(
                    partial(self.handle_pane_click, name, x - region.x, y - region.y)
                )
                break
