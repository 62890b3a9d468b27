"""The main screen: forwards input, and shows the renderer's lines in the panes."""

from collections.abc import Sequence
from functools import cached_property

from textual import events
from textual.geometry import Offset

from tdtui.rendering.board import GridBoard
from tdtui.rendering.styles import Line
from tdtui.solver.step_limit import describe_unreachable_goal
from tdtui.ui.background_solver import BackgroundSolver
from tdtui.ui.background_worker import BackgroundWorker
from tdtui.ui.editor.mouse import Painter
from tdtui.ui.editor.panes import EditorPanes
from tdtui.ui.main.frame import SidePage
from tdtui.ui.pane import Regions
from tdtui.ui.pane_screen import PaneScreen
from tdtui.ui.session import Session
from tdtui.worlds.grid import Cell
lazy from tdtui.ui.main.renderer import MainScreenRenderer

_GLOSSARY = (
    ("S, S′", "the state before a step, and the state after it"),
    ("A, R", "the action taken, and the reward that followed"),
    ("δ", "the TD error: the target minus the old value"),
    (
        "if Q were exact",
        "the expected return, exploration included; with a constant α, Q never is exact",
    ),
    ("┃", "on a curve or the timeline: something was changed here"),
    ("◆", "a breakpoint; on the timeline, a step at which one stopped the run"),
)


class MainScreen(PaneScreen):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.solver = BackgroundSolver(self, self._redraw_if_idle)
        self.editor = EditorPanes(self)
        self.painter = Painter(self, self._select_lane_and_get_cell)
        self._limit_check: BackgroundWorker[str] = BackgroundWorker(
            self, self._set_unreachable_goal_warning
        )
        self._limit_check_key: object = None
        self._unreachable_goal_warning = ""
        self.page: SidePage | None = None

    @cached_property
    def renderer(self) -> MainScreenRenderer:
        return self._create_renderer()

    def _create_renderer(self) -> MainScreenRenderer:
        return MainScreenRenderer(
            self, self.solver, self.editor, self._get_unreachable_goal_warning
        )

    @property
    def key_context(self) -> str:
        return self.session.key_context

    def get_glossary(self) -> Sequence[tuple[str, str]]:
        return _GLOSSARY

    def _redraw_if_idle(self) -> None:
        if not self.session.is_active:
            self.redraw()

    def _get_unreachable_goal_warning(self) -> str:
        """Return the cached warning. Start computing it once an episode ends without a goal."""
        lane = self.session.lane
        table, limit = check_key = lane.world.table, lane.settings.max_steps
        if (
            lane.goal_count
            or not lane.episode_count
            or lane.contradiction
            or "max-steps" in lane.unknown_keys
        ):
            return ""
        if check_key != self._limit_check_key:
            self._limit_check_key = check_key
            self._unreachable_goal_warning = ""
            self._limit_check.start(
                lambda cancelled: [describe_unreachable_goal(table, limit, cancelled.is_set)]
            )
        return self._unreachable_goal_warning

    def _set_unreachable_goal_warning(self, warning: str) -> None:
        self._unreachable_goal_warning = warning
        self._redraw_if_idle()

    @property
    def needs_frames(self) -> bool:
        # An animation ends only by being drawn.
        return self.session.is_active or (
            not self.is_too_small and self.renderer.lanes.is_animating
        )

    def advance_frame(self) -> None:
        session = self.session
        before = session.run, session.run.tick, session.status.message
        was_animating = self.renderer.lanes.is_animating
        self.run_reporting_errors(session.playback.advance_frame)
        # At a slow speed, most frames have nothing new.
        between_steps = (
            session.playback.is_playing
            and not session.tasks.foreground_task
            and not session.speed_controller.get_path_animation(session.run)
        )
        if (
            was_animating
            or not between_steps
            or before != (session.run, session.run.tick, session.status.message)
        ):
            self.redraw()

    def render_panes(self, width: int, height: int) -> tuple[Regions, dict[str, list[Line]]]:
        if self.renderer.styler is not self.styler:
            self.renderer = self._create_renderer()
        self.renderer.lanes.animation.is_enabled = self.app.animation_level != "none"
        lines_by_pane = self.renderer.render(width, height, self.page)
        return self.renderer.regions, lines_by_pane

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.painter.handle_mouse_down(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self.painter.handle_mouse_move(event)

    def on_mouse_up(self) -> None:
        self.painter.handle_mouse_up()

    def dispatch_click(self, x: int, y: int) -> None:
        if self.session.tasks.foreground_task:
            self.handle_key_press(None)
        elif not self.painter.has_painted:
            super().dispatch_click(x, y)

    def handle_pane_click(self, name: str, x: int, y: int) -> None:
        self.renderer.panels[name].handle_click(x, y)

    def _select_lane_and_get_cell(self, offset: Offset) -> Cell | None:
        for lane, board in enumerate(self.renderer.lanes.boards):
            region = self.panes.regions.get(f"lane{lane}")
            if region and region.contains_point(offset) and isinstance(board, GridBoard):
                self.session.select_lane(lane)
                return board.get_cell_at(*(offset - region.offset))
        return None
