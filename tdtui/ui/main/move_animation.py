"""Timing of the agent's animated move between cells."""

from tdtui.learning.step_record import Step
from tdtui.ui.session import Session
from tdtui.worlds.transitions import BLOWN, FELL, REACHED_GOAL

_DURATION_SECONDS = 0.3  # doubled for a fall, a goal or wind
_MAX_ANIMATED_RATE = 12  # steps per second; above it, a move would last only a frame or two


class MoveAnimation:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_enabled = True
        self._position = self._get_position()
        self._start_time = self._duration = 0.0

    def _get_position(self) -> tuple[object, int]:
        """Return the run, and the number of its moves that the screen shows."""
        session = self.session
        not_moved_yet = (
            session.playback.phased_step is not None
            and "move" not in session.playback.phased_step.reached_phases
        )
        return session.run, session.run.tick - not_moved_yet

    def update(self, step: Step | None) -> None:
        """Start an animation if the run has advanced by exactly `step`. Call it on each redraw."""
        session, (run, moves) = self.session, self._position
        self._position = self._get_position()
        if self._position == (run, moves):
            return
        self._start_time, self._duration = session.clock(), 0.0
        if not self.is_enabled or step is None or self._position != (run, moves + 1):
            return
        seconds = (
            2 * _DURATION_SECONDS
            if step.events & (FELL | REACHED_GOAL | BLOWN)
            else _DURATION_SECONDS
        )
        if not session.playback.is_playing:
            self._duration = seconds
        elif session.speed_controller.rate <= _MAX_ANIMATED_RATE:
            self._duration = min(seconds, 0.9 / session.speed_controller.rate)

    def get_progress(self) -> float:
        """Return the completed fraction of the move, which stays at 1 afterwards."""
        elapsed = self.session.clock() - self._start_time
        return elapsed / self._duration if elapsed < self._duration else 1.0
