"""Advancing a session's run: continuously, by one step, or by one phase of a step."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tdtui.errors import InputError, format_speedup_hint
from tdtui.learning.jit import engine
from tdtui.learning.learner import UNLIMITED_STEPS, Learner
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.rendering.panels.phases import PhasedStep
from tdtui.settings import MAX_EPISODES, Settings
from tdtui.timeline.run import Run, StopEvent
from tdtui.timeline.user_rule_metadata import describe_missing_rule
from tdtui.ui.selection import Selection
from tdtui.ui.session_state import SessionState
from tdtui.ui.speed_controller import SpeedController
from tdtui.ui.status import StatusLine
from tdtui.ui.tasks import TaskScheduler

_MAX_FRAME_SECONDS = 0.25  # a longer frame does not make more steps due


class _BreakpointHit(NamedTuple):
    stop: StopEvent
    earlier_edits: list[object]  # if these change, the hit belongs to a discarded history


def _list_edits_before(run: Run, tick: int) -> list[object]:
    return [edit for edit in run.edits if edit.tick < tick]


class Playback:
    """Takes the steps of a session's run, and knows which position the screen displays."""

    def __init__(
        self,
        session: SessionState,
        selection: Selection,
        status: StatusLine,
        tasks: TaskScheduler,
        speed_controller: SpeedController,
        clock: Callable[[], float],
        on_move: Callable[[], object],
    ) -> None:
        """`clock` returns the time in seconds. `on_move` is called after steps are taken."""
        self._session = session
        self._selection = selection
        self._status = status
        self._tasks = tasks
        self._speed_controller = speed_controller
        self._clock = clock
        self._on_move = on_move
        self.is_playing = False
        self.phased_step: PhasedStep | None = None  # the step that is being taken phase by phase
        # Receives the number of steps that are about to be taken, and may return fewer.
        self.before_steps: Callable[[int], int] | None = None
        self._lanes_before_step: list[Learner] = []  # copies from before `phased_step`
        self._last_frame_time = 0.0
        self._hits: WeakKeyDictionary[Run, dict[int, _BreakpointHit]] = WeakKeyDictionary()

    @property
    def is_mid_step(self) -> bool:
        return self.phased_step is not None and not self.phased_step.is_complete

    @property
    def displayed_lanes(self) -> list[Learner]:
        """The lanes to display. During a phased step, they have not finished that step."""
        if self.phased_step is None or self.phased_step.is_complete:
            return self._session.run.lanes
        lanes = list(self._lanes_before_step)
        lanes[self._selection.lane_index] = self.phased_step.displayed_learner
        return lanes

    @property
    def tick(self) -> int:
        """The number of steps that are displayed as complete."""
        tick = self._session.run.tick
        return tick - 1 if self.is_mid_step else tick

    @property
    def last_tick(self) -> int:
        """The tick at the end of the timeline."""
        recording = self._session.recording
        return recording.total_step_count if recording else self._session.run.frontier_tick

    @property
    def is_following(self) -> bool:
        """Whether the run shows a trace that may still grow."""
        return bool(self._session.recording and self._session.recording.is_live)

    @property
    def is_waiting(self) -> bool:
        """Whether it has no step to play until a followed trace grows."""
        return self.is_following and self._session.run.tick >= self.last_tick

    @property
    def episode_count(self) -> int:
        """The number of episodes that every displayed lane has finished."""
        return min(lane.episode_count for lane in self.displayed_lanes)

    def list_hit_ticks(self) -> list[int]:
        """List the ticks at which an armed breakpoint stopped the run, in its current history."""
        run = self._session.run
        return [
            tick
            for tick, hit in self._hits.get(run, {}).items()
            if tick <= self.last_tick
            and any(breakpoint in run.breakpoints for breakpoint in hit.stop.breakpoints)
            and hit.earlier_edits == _list_edits_before(run, tick)
        ]

    def play(self) -> None:
        self.is_playing = True
        self.phased_step = None
        self._last_frame_time = self._clock()
        self._speed_controller.start(self._session.run)

    def pause(self) -> None:
        self.is_playing = False
        self.phased_step = None

    def discard_phased_step(self) -> None:
        """Display the run's actual state, in which any phased step is complete."""
        self.phased_step = None

    def show_speedup_hint(self) -> None:
        """Suggest installing the compiler, if it is missing and the speed is the maximum."""
        if self._speed_controller.speed == math.inf and engine.is_installable():
            self._status.show_message(format_speedup_hint(), "hint")

    def take_step(self) -> None:
        """Pause, and complete the phased step or else take one new step."""
        was_mid_step = self.is_mid_step
        self.pause()
        if not was_mid_step:
            self.report_stop(self.run_steps(1))

    def advance_phase(self) -> None:
        """Display the next phase of the phased step, or take a step and display its first."""
        self.is_playing = False
        if self.phased_step is not None and not self.phased_step.is_complete:
            self.phased_step = replace(self.phased_step, index=self.phased_step.index + 1)
            return
        self.phased_step = None
        run, selection = self._session.run, self._selection
        start_tick, lane_index = run.tick, selection.lane_index
        if run.is_lane_waiting(lane_index):
            lane_index = next(i for i in range(len(run.lanes)) if not run.is_lane_waiting(i))
        self._lanes_before_step = [lane.copy() for lane in run.lanes]
        self.report_stop(self.run_steps(1))
        selection.lane_index = lane_index  # a stop may have selected another lane
        # An edit that is replayed right after the step can clear its record or replace its world.
        before, after = self._lanes_before_step[lane_index], self._session.lane
        if run.tick > start_tick and after.record is not None and after.world is before.world:
            self.phased_step = PhasedStep(before, after)

    def advance_frame(self) -> None:
        """Run one frame's work: a slice of a task, and the steps that are due by the clock."""
        now = self._clock()
        elapsed_seconds = min(now - self._last_frame_time, _MAX_FRAME_SECONDS)
        self._last_frame_time = now
        self._tasks.run_frame(lambda: self._take_due_steps(elapsed_seconds))

    def _take_due_steps(self, elapsed_seconds: float) -> None:
        """If playing, take the steps that the speed calls for in `elapsed_seconds`."""
        if not self.is_playing:
            return
        self._status.expire_message(elapsed_seconds)
        due_steps = self._speed_controller.compute_due_steps(elapsed_seconds)
        if step_count := int(min(due_steps, UNLIMITED_STEPS)):
            self.report_stop(self.run_steps(step_count))
        if self.is_playing and self._speed_controller.observe(self._session.run):
            self.pause()

    def run_steps(self, step_count: int, episode_limit: int = MAX_EPISODES) -> StopEvent | None:
        """Take up to `step_count` steps, within one time slice and `episode_limit` episodes.

        Return the event that stopped the run early, such as a breakpoint, if there was one.
        """
        if self.before_steps and not (step_count := self.before_steps(step_count)):
            return None
        stop = self._session.run.forward(
            step_count,
            episode_limit,
            use_breakpoints=True,
            timeout_seconds=self._tasks.slice_seconds,
        )
        self._on_move()
        return stop

    def report_stop(self, stop: StopEvent | None, just_before: bool = False) -> None:
        """Pause, select the lane of `stop` and show its reason. Do nothing if it is None.

        `just_before` means that the run has been moved back to the step before a breakpoint.
        """
        if stop is None or (stop == StopEvent("end") and self.is_playing and self.is_following):
            return
        session, status = self._session, self._status
        self.is_playing = False
        self._selection.lane_index = stop.lane
        prefix = f"{session.labels[stop.lane]}: " if len(session.run.lanes) > 1 else ""
        if stop.reason == "breakpoint":
            tick = session.run.tick + just_before
            hit = _BreakpointHit(stop, _list_edits_before(session.run, tick))
            self._hits.setdefault(session.run, {})[tick] = hit
            conditions = " and ".join(
                breakpoint.describe(session.run.world) for breakpoint in stop.breakpoints
            )
            position = (
                f"just before {conditions}. s takes the step, m a phase"
                if just_before
                else f"at {conditions}"
            )
            status.show_message(f"◆ {prefix}Stopped {position}.", "notice")
        elif session.lane.rule_error:
            self.show_rule_error(session.lane.rule_error, "Fix it and save.")
        elif stop.reason == "diverged":
            status.show_message(prefix + _describe_divergence(session.lane.settings), "error")
        elif stop.reason == "no rule":
            status.show_message(describe_missing_rule(session.lane.algorithm), "error")
        elif stop.reason == "limit":
            text = f"A run ends at {MAX_EPISODES:,} episodes. Press r to restart."
            status.show_message(text, "notice")
        elif self.is_following:
            status.show_message("This is the newest step. space follows the script.", "notice")
        else:
            status.show_message("The recording ends here. S and N go back.", "notice")

    def show_rule_error(self, error: InputError, outcome: str = "") -> None:
        """Pause, and report `error` in a user's rule together with the sentence `outcome`."""
        self.pause()
        if isinstance(error, UserRuleError):
            text = f"{error.location}: {error.message} {outcome}".strip()
            self._status.show_message(text, "error", error)
        else:
            self._status.show_message(f"{outcome} {error}".strip(), "error")


def _describe_divergence(settings: Settings) -> str:
    """Return the likely cause of divergence under `settings`, and the remedy."""
    if settings.uses_setting("trace") and settings.trace == "accumulating":
        cause = "accumulating traces grew until each update overshot."
        remedy = "Choose replacing traces, or a lower α or λ"
    else:
        cause = "the values grew without bound."
        remedy = "Lower γ, α or the step limit"
    return f"Diverged (|δ| above 10⁹): {cause} {remedy}, then press r to restart."
