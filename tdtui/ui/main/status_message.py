"""The status message below the grid: selects the message of the highest priority."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tdtui.formatting import sanitize_text
from tdtui.learning.learner import Learner
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.rendering.views import TD_ERROR, TRUE_VALUES, VALUES
from tdtui.solver.path import GreedyPath
from tdtui.ui.action_screen import capitalize_message
from tdtui.ui.actions.driving import list_driving_prompts
from tdtui.ui.background_solver import LaneReference
from tdtui.ui.main import messages, result_messages
from tdtui.ui.main.change_notice import ChangeNotice
from tdtui.ui.main.lane_boards import is_too_fast_to_animate
from tdtui.ui.main.messages import Alternatives
from tdtui.ui.session import Session
from tdtui.ui.speeds import AUTO
from tdtui.ui.status import Severity, get_severity_colour
lazy from tdtui.rendering.panels.phase_captions import describe_phase
lazy from tdtui.rendering.panels.run_statistics import RunStatistics

_DISPLAY_SECONDS = 3.5  # how long a message stays during playback
_MAX_MILESTONE_GOAL_COUNT = 30  # after this many goals, milestones are no longer shown


@dataclass(frozen=True)
class MessageContext:
    statistics: RunStatistics
    measure: str  # the one that leads
    paths: Sequence[GreedyPath]
    reference: LaneReference  # of the chosen lane
    unreachable_goal_warning: str  # why the goal is out of reach within the step limit
    editor_hint: tuple[str, Severity] | None


class StatusMessageBuilder:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._selection = self._get_selection()
        self._explanation: tuple[str, int, float] | None = None  # text, tick, time
        self._change_notice = ChangeNotice(session, _DISPLAY_SECONDS)
        self._run: object = None
        self._shown_milestones: set[str] = set()
        self._commentary: Alternatives = []
        self._commentary_deadline = 0.0
        self._first_fall: tuple[Learner, int] | None = None  # the lane and its step number

    def render(self, styler: TextStyler, context: MessageContext, width: int) -> list[Line]:
        """Render the longest wording that fits `width`, or else the shortest on two lines."""
        wordings, severity = self._select_message(context)
        prefix = styler("▌ ", styler.palette.danger) if severity == "error" else styler(" ")
        text_width = width - prefix.cell_length - 1
        fitting = (wording for wording in wordings if styler(wording).cell_length <= text_width)
        text = sanitize_text(next(fitting, wordings[-1]))
        first, *rest = (line[0].text for line in styler.wrap(text, text_width))
        rows = [first, " ".join(rest)] if rest else [first]
        colour = get_severity_colour(styler.palette, severity)
        return [styler.fit([prefix, styler(row, colour)], width) for row in rows]

    def _select_message(self, context: MessageContext) -> tuple[Alternatives, Severity]:
        session, task = self.session, self.session.tasks.foreground_task
        explanation = self._explain_selection(context)
        if task:
            done = f" {task.progress:.0%}" if task.progress else ""
            return [f"{task.title}…{done}  Any key stops it."], "notice"
        change_wordings = self._change_notice.poll()
        if session.status.message:
            return [session.status.message.text], session.status.message.severity
        if session.playback.phased_step:
            return [describe_phase(session.playback.phased_step)], "info"
        if (
            session.selection.view.needs_solver or session.selection.graph == "error"
        ) and not context.reference.solution:
            error_message = context.reference.error_message
            return (
                ([capitalize_message(error_message)], "error")
                if error_message
                else (["Solving…"], "hint")
            )
        if (
            session.selection.view is TD_ERROR
            and session.recording
            and session.recording.no_td_error_reason
        ):
            return [session.recording.no_td_error_reason], "error"
        if context.editor_hint:
            return [context.editor_hint[0]], context.editor_hint[1]
        if change_wordings:
            return change_wordings, "notice"
        if session.selection.mode == "drive" and (prompts := list_driving_prompts(session)):
            return prompts, "notice"
        if session.update_search.history:
            return [
                "Each of these updates changed a value here. Choose one to go to its step."
            ], "hint"
        if session.selection.graph:
            verdict = context.statistics.describe_race(
                context.measure, session.selection.lane_index
            )
            return verdict or ["Click the curve to go to that episode."], "info"
        if explanation:
            return [explanation, f"{explanation.partition(';')[0].rstrip('.')}."], "info"
        if context.unreachable_goal_warning:
            return [context.unreachable_goal_warning], "notice"
        return self._describe_run(context), "info"

    def _get_selection(self) -> tuple[object, ...]:
        session = self.session
        return (
            session.selection.setting_key,
            session.lane.settings[session.selection.setting_key],
            session.run,
            session.selection.lane_index,
        )

    def _explain_selection(self, context: MessageContext) -> str:
        """Describe a just-selected or changed setting until the run advances, else the view."""
        session, selection, now = self.session, self._get_selection(), self.session.clock()
        if selection[:2] != self._selection[:2] and selection[2:] == self._selection[2:]:
            settings = session.lane.settings
            description = settings.get_setting(session.selection.setting_key).description
            if session.selection.setting_key == "algo":
                description = (
                    f"{session.lane.algorithm.title}: {session.lane.algorithm.description}"
                )
            if (
                session.selection.setting_key == "lambda"
                and "lambda" not in session.lane.unknown_keys
            ):
                description = messages.describe_lambda_return(settings.lam)
            self._explanation = description, session.run.tick, now
        self._selection = selection
        if self._explanation and session.selection.view is VALUES:
            description, tick, since = self._explanation
            if (
                now - since < _DISPLAY_SECONDS
                if session.playback.is_playing
                else tick == session.run.tick
            ):
                return f"{description}."
        self._explanation = None
        solution = context.reference.solution
        if solution and solution.is_estimated and session.selection.view.needs_solver:
            return (
                f"Estimated from the trace's transitions: the {solution.name}; "
                "blank where data are few."
            )
        if solution and session.selection.view is TRUE_VALUES:
            return f"Solved exactly, not learned: the {solution.name}."
        return "" if session.selection.view is VALUES else f"{session.selection.view.description}."

    def _describe_run(self, context: MessageContext) -> Alternatives:
        session, lane = self.session, self.session.lane
        if not lane.fall_count or (self._first_fall and self._first_fall[0] is not lane):
            self._first_fall = None
        if lane.fall_count == 1 and lane.record and lane.record.step.has_fallen:
            self._first_fall = lane, lane.record.step_number
        if path_animation := session.speed_controller.get_path_animation(session.run):
            self._commentary, self._commentary_deadline = [], 0.0
            if lane.contradiction and context.reference.error_message:
                return [context.reference.error_message]
            if path_animation.is_running:
                is_race = len(session.run.lanes) > 1
                subject = "The agents follow their" if is_race else "The agent follows its"
                sentence = f"{subject} greedy actions, not exploring."
                return [f"Learning is paused. {sentence}", sentence]
            lane_index, race_offer = session.selection.lane_index, ""
            if len(session.run.lanes) == 1 and not session.recording:
                race_offer = result_messages.describe_race_offer(
                    lane.settings, session.selection.setting_key
                )
            return result_messages.describe_result(
                context.statistics,
                context.measure,
                context.paths[lane_index],
                lane_index,
                race_offer,
            )
        if session.playback.is_playing and (commentary := self._poll_commentary()):
            return self._name_lane(commentary)
        if lane.step_count == 0:
            return self._describe_agent(lane)
        if explanation := messages.explain_missing_reward(lane):
            return explanation
        if record := lane.record:
            return self._name_lane(messages.describe_last_step(lane, record))
        if session.run.is_lane_waiting(session.selection.lane_index):
            return ["This lane has ended its episode, and waits for the others."]
        verdict = context.statistics.describe_race(context.measure, session.selection.lane_index)
        if verdict:
            return result_messages.append_lab_offer(verdict[0])
        return ["s takes the next step, and space plays."]

    def _name_lane(self, wordings: Alternatives) -> Alternatives:
        """Return `wordings` with the selected lane's label as their subject, in a race."""
        if len(self.session.run.lanes) == 1:
            return wordings
        label = self.session.labels[self.session.selection.lane_index]
        return [re.sub(r"^(The agent|It)\b", lambda _: label, wording) for wording in wordings]

    def _describe_agent(self, lane: Learner) -> Alternatives:
        return messages.describe_agent(lane, has_colour=bool(self.session.display.colour_count))

    def _poll_commentary(self) -> Alternatives:
        """Return the message for playback, or none if each step's own caption can be read.

        Each message stays for at least `_DISPLAY_SECONDS`, and each milestone is shown once.
        """
        session, lane, now = self.session, self.session.lane, self.session.clock()
        is_restarted = lane.step_count == 0 and self._shown_milestones != {"agent"}
        if self._run is not session.run or is_restarted:
            self._run, self._shown_milestones, self._commentary_deadline = session.run, set(), 0.0
        # Auto speed pauses soon after the first goal: too soon for another message to be read.
        is_last_message = (
            session.speed_controller.speed == AUTO
            and is_too_fast_to_animate(session)
            and self._commentary == messages.describe_first_goal(lane)
            and "goal" in self._shown_milestones
        )
        if now < self._commentary_deadline or is_last_message:
            return self._commentary
        fall_step = self._first_fall[1] if self._first_fall else None
        describe_fall = partial(messages.describe_first_fall, step_number=fall_step)
        milestones: dict[str, tuple[bool, Callable[[Learner], Alternatives]]] = {
            "agent": (lane.step_count < 3, self._describe_agent),
            "fall": (lane.fall_count > 0 and not lane.goal_count, describe_fall),
            "values": (lane.step_count > 0 and not lane.episode_count, messages.describe_values),
            "goal": (
                lane.goal_count > 0 and lane.algorithm.value_kind == "Q",
                messages.describe_first_goal,
            ),
        }
        commentary: Alternatives = []
        for name, (has_occurred, describe_milestone) in milestones.items():
            is_new = has_occurred and name not in self._shown_milestones
            if is_new and lane.goal_count < _MAX_MILESTONE_GOAL_COUNT:
                self._shown_milestones.add(name)
                commentary = describe_milestone(lane)
                break
        else:
            if lane.step_count and session.speed_controller.rate > 1:
                commentary = messages.describe_progress(lane)
        if commentary and commentary != self._commentary:
            self._commentary_deadline = now + _DISPLAY_SECONDS
        self._commentary = commentary
        return commentary
