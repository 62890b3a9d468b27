"""The step panel, and the context and detail panels that accompany it while inspecting."""

from collections.abc import Sequence

from tdtui.learning.formula import TokenRole
from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.rendering.panels import update
from tdtui.rendering.panels.labels import format_state_label
from tdtui.rendering.panels.phases import PhasedStep
from tdtui.rendering.panels.progress import render_progress
from tdtui.rendering.panels.rule_source import RuleStep, render_rule_error
from tdtui.rendering.panels.transition import find_updated_transition
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting
from tdtui.rendering.views import ACTIONS, ERRORS
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.main.frame import BasePanel, Frame
from tdtui.ui.main.lane_boards import is_too_fast_to_animate
from tdtui.ui.main.panels import ChartPanel
from tdtui.ui.session import Session
lazy from tdtui.rendering.panels.cell import CellView, find_worst_state
lazy from tdtui.rendering.panels.curves import RenderedCurve
lazy from tdtui.rendering.panels.phase_details import render_phase_detail, render_pseudocode
lazy from tdtui.rendering.panels.race_targets import render_race_targets
lazy from tdtui.timeline.search import PastUpdate

_FIRST_UPDATE_ROW = 2  # below the panel's heading and the table's heading


def should_show_summary(session: Session) -> bool:
    """Tell whether `session` has no single step to show."""
    if session.rule_error or session.playback.phased_step:
        return False
    if (
        len(session.run.lanes) > 1
        and session.playback.episode_count
        and session.lane.record is None
    ):
        return True  # the lane is waiting for the others
    return (
        session.run.comparison_tick == session.run.tick
        or is_too_fast_to_animate(session)
        or session.speed_controller.get_path_animation(session.run) is not None
    )


def find_inspected_state(
    session: Session, solution: ReferenceSolution | None, fits_action_values: bool
) -> int | None:
    """Return the state that the step panel describes, if any.

    `fits_action_values` tells whether the grid's cells are large enough to show action values.
    """
    if session.playback.phased_step:
        return None
    hides_action_values = session.selection.view is ACTIONS and not fits_action_values
    if session.update_search.history or session.selection.mode == "grid" or hides_action_values:
        return session.selection.cursor_state
    if session.selection.view is ERRORS and solution and not is_too_fast_to_animate(session):
        return find_worst_state(session.lane, solution)
    return None


def _build_cell_view(styler: TextStyler, session: Session, frame: Frame) -> CellView:
    assert frame.inspected_state is not None
    solution = frame.solutions[session.selection.lane_index]
    return CellView(styler, session.lane, frame.inspected_state, solution)


def _render_title(styler: TextStyler, session: Session, text: str, width: int) -> Line:
    """Render `text`, followed in a race by the lane's label, or its number if that is too long."""
    title = [styler.style_bold(text)]
    if len(session.run.lanes) == 1:
        return title
    names = session.labels[session.selection.lane_index], f"lane {session.selection.lane_index + 1}"
    colour = styler.palette.series[session.selection.lane_index]
    titles = ([*title, styler.style_dim(" · "), styler.style_bold(name, colour)] for name in names)
    return select_first_fitting(width - 2, *titles, title)


def _render_key_hint(styler: TextStyler, hint: str) -> Line:
    """Render the first word of `hint` as a key and the rest as its label, as in the footer."""
    key, _, label = hint.partition(" ")
    return [styler.style_bold(key), styler.style_dim(f" {label}")] if hint else []


def _render_algorithm_box(
    styler: TextStyler, session: Session, width: int, height: int
) -> list[Line]:
    body = update.render_algorithm_summary(styler, session.lane, width, height - 1)
    title = _render_title(styler, session, "Update", width)
    return styler.draw_panel(title, body, width, height, _render_key_hint(styler, "s step"))


class SummaryPanel(ChartPanel):
    """The selected lane's means per episode, from the same statistics as the curves."""

    def render_chart(self, frame: Frame, width: int, height: int) -> RenderedCurve:
        session, styler, statistics = self.session, self.styler, frame.curves.statistics
        if not statistics.episode_count:
            return RenderedCurve(_render_algorithm_box(styler, session, width, height))
        lane_index = session.selection.lane_index
        body = render_progress(
            styler, statistics, lane_index, frame.measures, width, height - 1, session.is_active
        )
        title = [styler.style_bold("Mean per episode")]
        if len(session.run.lanes) > 1:
            colour = styler.palette.series[lane_index]
            title.append(styler.style_bold(f" {session.labels[lane_index]}", colour))
        return RenderedCurve(styler.draw_panel(title, body, width, height))


def _format_update_title(lane: Learner) -> str:
    if lane.record and any(update.is_planning for update in lane.record.updates[:1]):
        return "Update by planning"
    if lane.record and find_updated_transition(lane.record, lane.previous_record).is_earlier:
        return "Update of an earlier step"
    return "Update"


def _shows_chosen_outcome(lane: Learner) -> bool:
    """Return whether the user chose the outcome of the step that the Update panel shows."""
    record = lane.record
    if record and record.is_update_pending and record.updates:
        record = lane.previous_record
    return record is not None and record.step.is_outcome_forced


class StepPanel(BasePanel):
    """The last step, one phase of it, a rule's error, one cell, or the summary of the run."""

    def __init__(self, screen: AnyScreen) -> None:
        super().__init__(screen)
        self._summary = SummaryPanel(screen)
        self._shows_summary = False
        self._cache_key: object = None
        self._lines: list[Line] = []

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, term = self.session, frame.page.term if frame.page else None
        self._shows_summary = frame.shows_summary
        if frame.shows_summary:
            return self._summary.render(frame, width, height)
        if step := session.playback.phased_step:
            if step.rule_step and step.source_line_index is not None:
                return self._render_rule_source(step, step.rule_step, width, height)
            return self._render_phase(step, width, height, term, "context" in frame.regions)
        if session.rule_error and not session.update_search.history:
            return self._render_rule_error(session.rule_error, width, height)
        if frame.inspected_state is not None:
            return self._render_cell(frame, width, height)
        lane = session.lane
        cache_key = (
            [other.record for other in session.run.lanes],
            lane.world,
            session.labels,
            session.selection.lane_index,
            width,
            height,
            term,
        )
        if cache_key != self._cache_key:  # unchanged during the frames of a move animation
            self._cache_key, self._lines = cache_key, self._render_last_step(width, height, term)
        return self._lines

    def handle_click(self, x: int, y: int) -> None:
        if self._shows_summary:
            self._summary.handle_click(x, y)

    def _render_last_step(self, width: int, height: int, term: TokenRole | None) -> list[Line]:
        session, styler, lane = self.session, self.styler, self.session.lane
        if (record := lane.record) is None:
            return _render_algorithm_box(styler, session, width, height)
        if len(session.run.lanes) > 1 and not record.source_lines:
            lanes, index, size = (
                session.run.lanes,
                session.selection.lane_index,
                (width, height - 1),
            )
            title, body = render_race_targets(styler, lanes, session.labels, index, size, term)
        else:
            body = update.render_step(styler, lane, width, height - 1, term)
            title = _render_title(styler, session, _format_update_title(lane), width)
            if other_updates := update.describe_other_updates(record):
                note = styler.style_dim(f" {other_updates}")
                title = select_first_fitting(width - 1, [*title, note], title)
        if _shows_chosen_outcome(lane):
            notes = (
                styler(text, styler.palette.explore) for text in (" chosen outcome", " chosen")
            )
            title = select_first_fitting(width - 1, *([*title, note] for note in notes), title)
        hint = _render_key_hint(styler, "m: line by line" if record.source_lines else "m: phases")
        return styler.draw_panel(title, body, width, height, hint)

    def _render_phase(
        self, step: PhasedStep, width: int, height: int, term: TokenRole | None, has_context: bool
    ) -> list[Line]:
        """Render `step` up to its current phase. Unless `has_context`, add its pseudocode line."""
        styler, accent, lane = self.styler, self.styler.palette.accent, step.after
        body: list[Line] = []
        if not has_context:
            code = lane.algorithm.pseudocode[step.phase]
            forms = (
                [styler.highlight(f"▸{text} ", accent)] for text in (code, code.split(" (")[0])
            )
            body.append(select_first_fitting(width, *forms))
        phases = step.reached_phases
        body += update.render_step(styler, lane, width, height - 1 - len(body), term, phases)
        position = f"{step.phase}, {step.index + 1} of {len(step.phases)}"
        progress = [styler.style_bold(position, accent)]
        text = _format_update_title(lane) if "target" in phases else "Update"
        title = _render_title(styler, self.session, text, width - measure_width(progress))
        return styler.draw_panel(title, body, width, height, progress)

    def _render_rule_source(
        self, step: PhasedStep, rule_step: RuleStep, width: int, height: int
    ) -> list[Line]:
        styler = self.styler
        title = [styler.style_bold(step.after.algorithm.title)]
        position = f"{step.index + 1} of {len(step.phases)}"
        progress = [styler.style_bold(position, styler.palette.accent)]
        code = rule_step.render_code(styler, step.source_line_index, width, height - 1)
        return styler.draw_panel(title, code, width, height, progress)

    def _render_rule_error(self, rule_error: UserRuleError, width: int, height: int) -> list[Line]:
        styler = self.styler
        body = render_rule_error(styler, self.session.run.world, rule_error, width, height - 1)
        title = [styler.style_bold(f"✖ {rule_error.location}", styler.palette.danger)]
        return styler.draw_panel(title, body, width, height)

    def _render_cell(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, styler = self.session, self.styler
        cell = _build_cell_view(styler, session, frame)
        noun, label = (
            session.run.world.state_noun,
            format_state_label(session.run.world, cell.state),
        )
        if session.update_search.history:
            text, hint = f"Why this value? {label}", ""
        elif session.selection.mode == "grid":
            text, hint = f"{noun.title()} {label}", "enter why"
        else:
            text, hint = f"{noun.title()} {label}", f"tab other {noun}s"
        title = _render_title(styler, session, text, width)
        body = cell.render(
            width, height - 1, show_probabilities=session.selection.view is not ERRORS
        )
        return styler.draw_panel(title, body, width, height, _render_key_hint(styler, hint))


class ContextPanel(BasePanel):
    """The pseudocode of a phased step, or the chart of the inspected cell's past values."""

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, styler = self.session, self.styler
        if step := session.playback.phased_step:
            is_in_user_rule = step.rule_step and step.source_line_index is not None
            title = "Each step" if is_in_user_rule else step.after.algorithm.title
            body = render_pseudocode(step, styler, width, height - 1)
        else:
            title, samples = (
                "Values by episode",
                session.run.get_samples(session.selection.lane_index),
            )
            cell = _build_cell_view(styler, session, frame)
            body = cell.render_history(samples, width, height - 1)
        return styler.draw_panel([styler.style_bold(title)], body, width, height)


class DetailPanel(BasePanel):
    """The numbers of a phase, or the inspected cell's updates. A click seeks an update's step."""

    _listed_updates: Sequence[PastUpdate] = ()

    def render(self, frame: Frame, width: int, height: int) -> list[Line]:
        session, styler = self.session, self.styler
        if step := session.playback.phased_step:
            self._listed_updates = ()
            title, body = self._render_phase_detail(step, width, height - 1)
            hint = "m next"
        else:
            history, cell = session.update_search.history, _build_cell_view(styler, session, frame)
            assert history
            title = "Latest updates"
            body, self._listed_updates = cell.render_updates(
                history.updates, history.selected_index, width, height - 1
            )
            hint = "enter go to"
        return styler.draw_panel(
            [styler.style_bold(title)], body, width, height, _render_key_hint(styler, hint)
        )

    def _render_phase_detail(
        self, step: PhasedStep, width: int, height: int
    ) -> tuple[str, list[Line]]:
        """Return a title and a body: a user rule's variables, or else the phase's table."""
        if step.rule_step and (index := step.source_line_index) is not None:
            title = f"After line {step.record.source_lines[index].line_number}"
            return title, step.rule_step.render_variables(self.styler, index, width)
        return render_phase_detail(step, self.styler, width, height)

    def handle_click(self, x: int, y: int) -> None:
        if 0 <= (index := y - _FIRST_UPDATE_ROW) < len(self._listed_updates):
            self.session.update_search.close_history()
            self.session.navigator.seek_step(self._listed_updates[index].tick)
