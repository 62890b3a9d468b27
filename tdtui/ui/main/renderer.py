"""Lays out the main screen, builds the `Frame` of each redraw, and calls the visible panels."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from tdtui.experiments.measures import select_primary_measure
from tdtui.rendering.panels.curves import CurveRenderer
from tdtui.rendering.panels.run_statistics import RunStatistics
from tdtui.rendering.panels.sliders import SettingsView
from tdtui.rendering.styles import Line
from tdtui.settings import Settings, find_differing_settings
from tdtui.timeline.run import MAX_LANES
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.background_solver import BackgroundSolver, LaneReference
from tdtui.ui.editor.panes import EditorPanes
from tdtui.ui.main import inspector, panels
from tdtui.ui.main.frame import Frame, Panel, SidePage
from tdtui.ui.main.lane_boards import LaneBoards
from tdtui.ui.main.layout import (
    Activity,
    LayoutRequest,
    PageRequest,
    compute_layout,
)
from tdtui.ui.main.status_message import MessageContext, StatusMessageBuilder
from tdtui.ui.pane import Regions
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_MAX_AUTO_SOLVE_STATES = 2_500  # larger worlds are solved only when a view needs it
_CURVE_REFRESH_SECONDS = 0.15  # during playback


@lru_cache(maxsize=2)
def _list_world_measures(world: MDP, variants: tuple[Settings, ...]) -> tuple[str, ...]:
    """List the measures that have a curve in `world`, the primary one first."""
    primary = select_primary_measure(world, variants)
    measures = [primary] if primary == "length" else [primary, "return", "length"]
    if isinstance(world, World) and any(kind.is_fall for kind in world.used_cell_kinds):
        measures.append("falls")
    return tuple(dict.fromkeys(measures))


def _is_single_row(world: MDP) -> bool:
    """Return whether `world` is a grid of one row, whose values are charted above it."""
    return isinstance(world, World) and world.height == 1


def _create_panels(screen: AnyScreen, lanes: LaneBoards, editor: EditorPanes) -> dict[str, Panel]:
    """Create the panel of each region name that `compute_layout` can return."""
    return {
        "status": panels.StatusPanel(screen),
        "tabs": panels.TabsPanel(screen, lanes),
        **{f"heading{i}": panels.LaneHeadingPanel(screen, i) for i in range(MAX_LANES)},
        **{f"lane{i}": panels.LanePanel(screen, lanes, i) for i in range(MAX_LANES)},
        "legend": panels.LegendPanel(screen),
        "narrator": panels.MessagePanel(screen),
        "step": inspector.StepPanel(screen),
        "context": inspector.ContextPanel(screen),
        "detail": inspector.DetailPanel(screen),
        "settings": panels.SettingsPanel(screen),
        "curves": panels.CurvesPanel(screen),
        "graph": panels.GraphPanel(screen),
        "estimates": panels.ValueProfilePanel(screen),
        "page": panels.SidePagePanel(screen),
        "toolbar": panels.ToolbarPanel(screen, editor),
        "rules": panels.WorldPropertiesPanel(screen, editor),
        "timeline": panels.TimelinePanel(screen),
        "footer": panels.FooterPanel(screen),
    }


class MainScreenRenderer:
    def __init__(
        self,
        screen: AnyScreen,
        solver: BackgroundSolver,
        editor: EditorPanes,
        get_unreachable_goal_warning: Callable[[], str],
    ) -> None:
        self.session, self.styler = screen.session, screen.styler
        self.solver, self.editor = solver, editor
        self.get_unreachable_goal_warning = get_unreachable_goal_warning
        self.lanes = LaneBoards(self.session, self.styler)
        self.message_builder = StatusMessageBuilder(self.session)
        self.panels = _create_panels(screen, self.lanes, editor)
        self.regions: Regions = {}
        self._layout_key: object = None
        self._curves: CurveRenderer | None = None
        self._curves_view_key: object = None
        self._curves_data_key: object = None
        self._curves_time = 0.0

    def render(
        self, width: int, height: int, page: SidePage | None = None
    ) -> dict[str, list[Line]]:
        """Update `regions` for a screen of this size, and return the lines of each region."""
        frame = self._build_frame(width, height, page)
        return {
            name: self.panels[name].render(frame, region.width, region.height)
            for name, region in self.regions.items()
        }

    def _build_frame(self, width: int, height: int, page: SidePage | None) -> Frame:
        session = self.session
        measures = self._list_measures(page)
        references = self._request_references(measures)
        reference = references[session.selection.lane_index]
        curves = self._refresh_curves(self._compute_statistics(measures, references), measures)
        self.lanes.find_paths()
        context = MessageContext(
            curves.statistics,  # so that the message's numbers agree with the panels'
            measures[0],
            self.lanes.paths,
            reference,
            self.get_unreachable_goal_warning(),
            self.editor.get_hint() if session.selection.mode == "edit" else None,
        )
        message_lines = self.message_builder.render(self.styler, context, width)
        settings = self._build_settings_view()
        is_race = len(session.run.lanes) > 1
        request = LayoutRequest(
            session.run.world,
            len(session.run.lanes),
            self._get_activity(page),
            has_long_message=len(message_lines) > 1,
            has_wide_curves=is_race
            and session.selection.mode == "settings"
            and inspector.should_show_summary(session),
            page=PageRequest(page.measure_height, page.beside, page.hides_panel) if page else None,
        )
        self._update_layout(width, height, request)

        state, shows_summary = None, False
        if "step" in self.regions:
            fits_values = all(board.fits_action_values for board in self.lanes.boards)
            state = inspector.find_inspected_state(session, reference.solution, fits_values)
            if page and page.inspected_state is not None and session.selection.mode != "grid":
                state = page.inspected_state
            shows_summary = state is None and inspector.should_show_summary(session)
        framed_states = page.highlighted_states if page else ()
        return Frame(
            regions=self.regions,
            measures=measures,
            solutions=[lane_reference.solution for lane_reference in references],
            curves=curves,
            settings=settings,
            page=page,
            inspected_state=state,
            shows_summary=shows_summary,
            message_lines=message_lines,
            lane_lines=self.lanes.draw(self.regions, references, state, framed_states),
        )

    def _list_measures(self, page: SidePage | None) -> tuple[str, ...]:
        """List the measures to show as curves, the primary one first."""
        session = self.session
        measures: tuple[str, ...] = ("return", "length")
        # Selecting the primary measure searches the world, which is slow if it is large.
        if (
            session.playback.episode_count
            or session.run.world.state_count <= _MAX_AUTO_SOLVE_STATES
        ):
            measures = _list_world_measures(session.run.world, tuple(session.variants))
        if session.selection.view.needs_solver:
            measures = tuple(dict.fromkeys([measures[0], "error", *measures]))
        if page and page.beside not in ("", "step", "values", *measures):
            measures = (*measures, page.beside)
        return measures

    def _update_layout(self, width: int, height: int, request: LayoutRequest) -> None:
        if self._layout_key != (width, height, request):
            self._layout_key = width, height, request
            self._curves = None
            self.regions = compute_layout(width, height, request)
        self.lanes.arrange(self.regions)  # a lane's map can change on any step

    def _get_activity(self, page: SidePage | None) -> Activity:
        session = self.session
        if session.selection.mode == "edit":
            return "editing"
        if session.selection.graph:
            return "graph"
        if page and not session.update_search.history:
            return "reading"
        return (
            "inspecting"
            if session.playback.phased_step or session.update_search.history
            else "watching"
        )

    def _request_references(self, measures: Sequence[str]) -> list[LaneReference]:
        """Start the solver if the screen needs it, and return what it has for each lane so far."""
        session, run = self.session, self.session.run
        if (recording := session.recording) and (reason := recording.no_reference_reason):
            return [LaneReference(error_message=reason)]
        needs_curves = "error" in measures or session.selection.graph in ("return", "error")
        is_useful = (
            run.episode_count or session.selection.mode == "grid" or session.update_search.history
        )
        is_small = run.world.state_count <= _MAX_AUTO_SOLVE_STATES
        if needs_curves or (is_useful and is_small) or _is_single_row(run.world):
            is_displayed = session.selection.view.needs_solver
            self.solver.request(run, needs_curves, not session.is_active, is_displayed)
        references = [
            self.solver.get_reference(index, lane, session.playback.episode_count)
            for index, lane in enumerate(run.lanes)
        ]
        if recording and not recording.has_reference_return:
            return [
                replace(reference, metrics=reference.metrics.remove_returns())
                for reference in references
            ]
        return references

    def _compute_statistics(
        self, measures: Sequence[str], references: Sequence[LaneReference]
    ) -> RunStatistics:
        session, run, metrics = self.session, self.session.run, []
        for lane, reference in zip(session.playback.displayed_lanes, references, strict=True):
            if reference.solution and "error" in (*measures, session.selection.graph):
                error = reference.solution.compute_rms_error(lane.values)
                metrics.append(
                    reference.metrics.append_current_error(session.playback.episode_count, error)
                )
            else:
                metrics.append(reference.metrics)
        return RunStatistics(
            run.lanes, session.labels, metrics, session.playback.episode_count, run.previous_lanes
        )

    def _refresh_curves(self, statistics: RunStatistics, measures: Sequence[str]) -> CurveRenderer:
        """Return a new renderer if the curves must be redrawn, and else the previous one.

        During playback, new data causes a redraw at most once per `_CURVE_REFRESH_SECONDS`.
        """
        session, run, now = self.session, self.session.run, time.monotonic()
        marks = sorted(
            {edit.episode_count for edit in run.edits if edit.tick <= session.playback.tick}
        )
        step_counts = [
            lane.get_totals("length")[session.playback.episode_count] for lane in run.lanes
        ]
        if _is_single_row(run.world) or "error" in (*measures, session.selection.graph):
            step_counts.append(session.playback.tick)  # these change within an episode
        view_key = run, session.selection.graph, measures, session.selection.lane_index
        data_key = step_counts, marks, len(run.edits), self.solver.version
        is_due = not session.is_active or now - self._curves_time > _CURVE_REFRESH_SECONDS
        if (
            self._curves is None
            or view_key != self._curves_view_key
            or (is_due and data_key != self._curves_data_key)
        ):
            self._curves_view_key, self._curves_data_key = view_key, data_key
            self._curves, self._curves_time = CurveRenderer(self.styler, statistics, marks), now
        return self._curves

    def _build_settings_view(self) -> SettingsView:
        session, lane = self.session, self.session.lane
        is_race = len(session.run.lanes) > 1
        return SettingsView(
            session.selection.settings,
            session.selection.setting_keys,
            session.selection.setting_key,
            is_focused=session.selection.mode == "settings",
            decayed={"alpha": lane.alpha, "epsilon": lane.epsilon},
            differing_keys=find_differing_settings(session.variants) if is_race else (),
            lane=session.selection.lane_index if is_race else None,
            unknown_keys=lane.unknown_keys,
        )
