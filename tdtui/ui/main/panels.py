"""The main screen's panels, except for those of inspector.py."""

from tdtui.formatting import sanitize_text
from tdtui.rendering.board import compute_extent, fit_cell_size
from tdtui.rendering.panels import bars
from tdtui.rendering.panels.sliders import RenderedSettings
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import select_first_fitting
from tdtui.rendering.views import VALUES, View, list_available_views
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.view import VIEW_KEYS
from tdtui.ui.editor.panes import EditorPanes
from tdtui.ui.main.frame import BasePanel, Frame, SidePage
from tdtui.ui.main.lane_boards import LaneBoards
from tdtui.ui.main.task_line import list_task_wordings
lazy from tdtui.rendering.panels.curves import RenderedCurve
lazy from tdtui.rendering.panels.value_profile import render_value_profile


class StatusPanel(BasePanel):
    """The header: the learners and the world, the playback state, counters and breakpoints."""

    def __init__(self, screen: AnyScreen) -> None:
        super().__init__(screen)
        self._speed = self.session.speed_controller.speed
        self._speed_change_tick: int | None = None

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, world, view = self.session, self.session.run.world, self.session.selection.view
        names_view = view is not VALUES and "tabs" not in frame.regions and "lane0" in frame.regions
        is_estimated = view.needs_solver and world.table.is_estimated
        view_title = f"{view.title}, estimated" if is_estimated else view.title
        line = bars.render_header(
            self.styler,
            width,
            session.labels,
            sanitize_text(world.title or world.base_name),
            view_title if names_view else "",
            self._describe_state(),
            {"episode": session.playback.episode_count + 1, "step": session.playback.tick},
            breakpoints=[breakpoint.text for breakpoint in session.run.breakpoints],
        )
        return [line]

    def _describe_state(self) -> str:
        """Name the playback state, with the speed if playing or if it changed at this step."""
        playback, controller = self.session.playback, self.session.speed_controller
        if controller.speed != self._speed:
            self._speed, self._speed_change_tick = controller.speed, playback.tick
        if playback.is_playing or self._speed_change_tick != playback.tick:
            self._speed_change_tick = None
        if self.session.tasks.foreground_task:
            return "running"
        if playback.is_playing:
            if (
                animation := controller.get_path_animation(self.session.run)
            ) and animation.is_running:
                return "learning paused"
            return f"{controller.label}   playing"
        return "paused" if self._speed_change_tick is None else f"{controller.label}   paused"


class TabsPanel(BasePanel):
    """The task in the default view, and else a tab for each available view."""

    def __init__(self, screen: AnyScreen, lanes: LaneBoards) -> None:
        super().__init__(screen)
        self.lanes = lanes
        self._view_by_end_column: list[tuple[int, View]] = []

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, styler, end_columns = self.session, self.styler, list[int]()
        views = list_available_views(session.run.lanes)
        if session.selection.view is VALUES:
            wordings = list_task_wordings(session.lane)
            line = select_first_fitting(width, *([styler.style_dim(text)] for text in wordings))
        else:
            tabs = tuple((VIEW_KEYS[view], view.tab) for view in views)
            selected_index = views.index(session.selection.view)
            line, end_columns = bars.render_tabs(styler, width, tabs, selected_index)
        aligned = self.lanes.align_with_grid(line, width)
        indent = aligned[0].cell_length
        self._view_by_end_column = [(indent + end, views[i]) for i, end in enumerate(end_columns)]
        return [aligned]

    def handle_click(self, x: int, y: int) -> None:
        if view := next((view for end, view in self._view_by_end_column if x < end), None):
            self.session.selection.show_view(view)


class MessagePanel(BasePanel):
    """The status message, which is rendered before the layout because it may need two rows."""

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        return frame.message_lines


class TimelinePanel(BasePanel):
    """The position in the run's history, with markers at edits and breakpoint hits."""

    _width = 0

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, self._width = self.session, width
        if (progress := session.rebuilder.progress) is not None:
            return [[self.styler.style_dim(f" rebuilding the past {progress:.0%}")]]
        styler, palette = self.styler, self.styler.palette
        markers = {edit.tick: styler("┃", palette.explore) for edit in session.run.edits}
        markers |= dict.fromkeys(session.playback.list_hit_ticks(), styler("◆", palette.accent))
        if session.recording and session.recording.verdict.step:
            markers[session.recording.verdict.step] = styler("✖", palette.danger)
        shows_key = session.selection.mode != "edit"  # in the editor, j is another command
        line = bars.render_timeline(
            self.styler,
            width,
            session.playback.tick,
            session.playback.last_tick,
            markers,
            shows_key,
        )
        return [line]

    def handle_click(self, x: int, y: int) -> None:
        session = self.session
        start, length = bars.compute_timeline_span(self._width, session.playback.last_tick)
        if start <= x < start + length:
            session.navigator.seek_step(
                round((x - start) / (length - 1) * session.playback.last_tick)
            )
        elif x >= start and session.selection.mode != "edit":
            self.screen.perform_action("navigation.jump")


class FooterPanel(BasePanel):
    """The key hints."""

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        return [self.screen.render_footer(width)]

    def handle_click(self, x: int, y: int) -> None:
        self.screen.click_footer(x)


class SettingsPanel(BasePanel):
    """The selected lane's settings, with sliders."""

    _rendered: RenderedSettings | None = None
    _cache_key: object = None

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        cache_key = frame.settings, width, height
        if self._rendered is None or cache_key != self._cache_key:
            self._cache_key = cache_key
            self._rendered = frame.settings.draw(self.styler, width, height)
        return self._rendered.lines

    def handle_click(self, x: int, y: int) -> None:
        """Select the row. A click on a slider sets it; a second click elsewhere opens a dialog."""
        session, rendered = self.session, self._rendered
        if rendered is None or y not in rendered.key_by_row:
            return
        key = rendered.key_by_row[y]
        was_selected = session.selection.mode == "settings" and session.selection.setting_key == key
        session.set_mode("settings")
        session.selection.select_setting(key)
        value = rendered.get_value_at(session.lane.settings.get_setting(key), x, y)
        if value is not None:
            session.change_setting(key, value)
        elif was_selected:
            self.screen.perform_action("settings.type")


class LegendPanel(BasePanel):
    """The legend that all lanes share."""

    def __init__(self, screen: AnyScreen) -> None:
        super().__init__(screen)
        self._lines: list[Line] = []

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        self._lines = frame.lane_lines.get("legend", self._lines)
        return self._lines


class LaneHeadingPanel(BasePanel):
    """The line above a lane's grid. A click selects the lane."""

    def __init__(self, screen: AnyScreen, lane_index: int) -> None:
        super().__init__(screen)
        self.lane_index = lane_index

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        return frame.lane_lines[f"heading{self.lane_index}"]

    def handle_click(self, x: int, y: int) -> None:
        if self.session.selection.mode != "edit":
            self.session.select_lane(self.lane_index)


class LanePanel(BasePanel):
    """A lane's grid. A click selects the lane, and moves the cursor to the cell."""

    def __init__(self, screen: AnyScreen, lanes: LaneBoards, lane_index: int) -> None:
        super().__init__(screen)
        self.lanes, self.lane_index = lanes, lane_index

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        return frame.lane_lines[f"lane{self.lane_index}"]

    def handle_click(self, x: int, y: int) -> None:
        session = self.session
        if session.selection.mode == "edit":
            return
        session.select_lane(self.lane_index)
        state = self.lanes.boards[session.selection.lane_index].get_state_at(x, y)
        if state is not None:
            session.set_mode("grid")
            session.selection.move_cursor_to_state(state)


class ChartPanel(BasePanel):
    """A panel that is redrawn only when `Frame.curves` is replaced. A click seeks an episode."""

    _cache_key: object = None
    _rendered = RenderedCurve([])

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        cache_key = frame.curves, frame.measures, frame.shows_summary, width, height
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            self._rendered = self.render_chart(frame, width, height)
        return self._rendered.lines

    def render_chart(self, frame: Frame, width: int, height: int) -> RenderedCurve:
        raise NotImplementedError

    def handle_click(self, x: int, y: int) -> None:
        if (episode := self._rendered.get_episode_at(x, y)) is not None:
            self.session.navigator.seek_episode(round(episode))


class CurvesPanel(ChartPanel):
    """The curve that a lesson's page refers to, or else those of the leading measures."""

    def render_chart(self, frame: Frame, width: int, height: int) -> RenderedCurve:
        if frame.page and frame.page.beside:
            return frame.curves.draw(frame.page.beside, width, height)
        shows_mean = not frame.shows_summary  # whose table has it
        return frame.curves.draw_measures(frame.measures, width, height, shows_mean)


class GraphPanel(ChartPanel):
    """The curve that the user has enlarged to replace the grids."""

    def render_chart(self, frame: Frame, width: int, height: int) -> RenderedCurve:
        assert self.session.selection.graph
        return frame.curves.draw(self.session.selection.graph, width, height, is_enlarged=True)


class ValueProfilePanel(ChartPanel):
    """The learned and true values of a world of one row."""

    def render_chart(self, frame: Frame, width: int, height: int) -> RenderedCurve:
        lanes, labels = self.session.playback.displayed_lanes, self.session.labels
        world, grid = self.session.require_grid(), frame.regions["lane0"]
        size = fit_cell_size(world, *grid.size)
        grid_width, _ = compute_extent(world, size)
        span = (width - grid_width) // 2, world.width * size.width
        if grid.width < width:  # the lanes are side by side
            span = 0, width
        hides_solutions = frame.page is not None and frame.page.hides_panel
        solutions = [None if hides_solutions else solution for solution in frame.solutions]
        return RenderedCurve(
            render_value_profile(self.styler, lanes, labels, solutions, width, height, span)
        )


class SidePagePanel(BasePanel):
    """The page of a lesson."""

    _page: SidePage | None = None

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        self._page = frame.page
        return frame.page.draw(self.styler, width, height) if frame.page else []

    def handle_click(self, x: int, y: int) -> None:
        if self._page:
            self._page.click(x, y)


class ToolbarPanel(BasePanel):
    """The editor's brushes and tools."""

    def __init__(self, screen: AnyScreen, editor: EditorPanes) -> None:
        super().__init__(screen)
        self.editor, self._width = editor, 0

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        self._width = width
        return self.editor.render_toolbar(width)

    def handle_click(self, x: int, y: int) -> None:
        self.editor.click_toolbar(x, y, self._width)


class WorldPropertiesPanel(BasePanel):
    """The editor's list of the world's properties."""

    def __init__(self, screen: AnyScreen, editor: EditorPanes) -> None:
        super().__init__(screen)
        self.editor, self._height = editor, 0

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        self._height = height
        return self.editor.render_properties(width, height)

    def handle_click(self, x: int, y: int) -> None:
        self.editor.click_properties(y, self._height)
