"""Shows a trace that is still being written: polls it on a thread, and updates the session."""

from collections.abc import Iterator
from threading import Event

from tdtui.checker.replay.follower import FollowedTrace, TraceFollower
from tdtui.checker.replay.learner import TraceLearner
from tdtui.checker.replay.recording import Recording
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.ui.action_screen import AnyScreen, capitalize_message
from tdtui.ui.background_worker import BackgroundWorker
from tdtui.ui.session import Session

POLL_INTERVAL_SECONDS = 0.1
_CATCH_UP_SECONDS = 0.2  # in which the steps of one poll are played
_IDLE_SECONDS = 0.5  # with no new step, after which the speed is that of a slow script
_MIN_RATE = 4.0  # steps per second


class LiveTrace:
    """Owns the run that shows the trace of `follower`. It has no effect on any other run."""

    def __init__(self, follower: TraceFollower, first: FollowedTrace) -> None:
        assert first.recording
        self._follower = follower
        self._displayed = first
        self._learner = TraceLearner(first.recording, is_live=True)
        self.run = Run([self._learner])
        self._last_growth_time = 0.0
        self._notification = self._describe_notification(first)

    def start_session(self, session: Session) -> None:
        session.speed_controller.live_rate = _MIN_RATE
        text = (
            self._notification
            or f"Following {self._follower.path.name}. space pauses, and ! checks it."
        )
        session.status.show_message(text, "error" if self._learner.verdict.step else "notice")

    def start_polling(self, screen: AnyScreen) -> None:
        def on_poll(followed: FollowedTrace) -> None:
            if screen.is_active and self.update_session(screen.session, followed):
                screen.redraw()
            is_handled.set()

        def poll_forever(cancelled: Event) -> Iterator[FollowedTrace]:
            while not cancelled.wait(0 if self._follower.has_backlog else POLL_INTERVAL_SECONDS):
                followed = self._follower.poll()
                if is_handled.is_set():  # otherwise results would pile up behind a slow frame
                    is_handled.clear()
                    yield followed

        is_handled = Event()
        is_handled.set()
        BackgroundWorker(screen, on_poll).start(poll_forever)

    def update_session(self, session: Session, followed: FollowedTrace) -> bool:
        """Show `followed` as far as that does not disturb the user. Return whether it changed."""
        if session.run is not self.run:
            return False
        old, recording = self._displayed, followed.recording
        is_restart = followed.restart_count != old.restart_count
        if is_restart and not (session.playback.is_playing and recording):
            return self._report_notification(
                session, self._describe_pending_restart(session, followed)
            )
        assert recording
        if is_restart:
            self._start_run(session, recording, tick=0)
            session.replace_run(self.run, "The script has restarted.")
            self._notification = ""
        elif self._learner.can_extend_to(recording):
            self._learner.extend_to(recording)
        elif session.is_inspecting:
            return False
        else:
            self._start_run(session, recording, session.run.tick)
            session.refresh_run(self.run)
        self._displayed = followed
        has_grown = recording is not old.recording
        self._update_rate(session, has_grown)
        return (
            self._report_notification(session, self._describe_notification(followed)) or has_grown
        )

    def _start_run(self, session: Session, recording: Recording, tick: int) -> None:
        """Make `run` a replay of `recording` at `tick`, with the session's breakpoints."""
        self._learner = TraceLearner(recording, is_live=True)
        self.run = Run([self._learner])
        finish(self.run.seek(min(tick, self._learner.total_step_count)))
        self.run.breakpoints = list(session.run.breakpoints)

    def _update_rate(self, session: Session, has_grown: bool) -> None:
        """Set the speed at which playback reaches the newest step in `_CATCH_UP_SECONDS`."""
        controller, now = session.speed_controller, session.clock()
        backlog = session.playback.last_tick - session.run.tick
        rate = max(_MIN_RATE, backlog / _CATCH_UP_SECONDS)
        if has_grown:
            self._last_growth_time = now
        elif backlog or now - self._last_growth_time < _IDLE_SECONDS:
            rate = max(rate, controller.live_rate or 0)
        controller.live_rate = rate

    def _report_notification(self, session: Session, notification: str) -> bool:
        """Show `notification` unless it was the last to be shown. Return whether it was new."""
        is_new, self._notification = notification not in ("", self._notification), notification
        if is_new:
            is_fault = self._displayed.error or self._learner.verdict.step
            session.status.show_message(notification, "error" if is_fault else "notice")
        return is_new

    def _describe_notification(self, followed: FollowedTrace) -> str:
        """Describe an error, the end of the script or a wrong update, if there is one."""
        assert followed.recording
        recording, verdict = followed.recording, followed.recording.verdict
        if followed.error:
            return capitalize_message(followed.error)
        if followed.script_state == "crashed":
            return "The script stopped with an exception. A new run of it will appear here."
        if recording.has_table_reset:
            return "The script reset its table here, so later steps are not shown."
        is_checked = recording.checked_step_count == len(recording.steps)
        if followed.script_state == "finished" and is_checked:
            return f"The script has finished. {verdict.summary} ! says more."
        if verdict.step:
            return f"The update at step {verdict.step:,} is wrong. ! goes there."
        return ""

    @staticmethod
    def _describe_pending_restart(session: Session, followed: FollowedTrace) -> str:
        if followed.error:
            return f"The script has restarted, but {followed.error}"
        if session.playback.is_playing:
            return "The script has restarted. This is the old run, until the new one has a step."
        return "The script has restarted. This is the old run; space follows the new one."
