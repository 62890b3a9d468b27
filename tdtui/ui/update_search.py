"""The search for the updates that gave a cell its values."""

from dataclasses import dataclass

from tdtui.errors import InputError
from tdtui.ui.playback import Playback
from tdtui.ui.selection import Selection
from tdtui.ui.session_state import SessionState
from tdtui.ui.tasks import IncrementalTask, TaskScheduler
lazy from tdtui.timeline.search import PastUpdate, find_recent_updates

_MAX_LISTED_UPDATES = 30


@dataclass
class ValueHistory:
    """The most recent updates to the values of `state`, as of `tick`."""

    state: int
    tick: int
    updates: list[PastUpdate] | None = None  # newest first; None during the search
    selected_index: int = 0


class UpdateSearch:
    """Finds the updates that gave the cursor's cell its values, as a background task."""

    def __init__(
        self, session: SessionState, selection: Selection, playback: Playback, tasks: TaskScheduler
    ) -> None:
        self._session = session
        self._selection = selection
        self._playback = playback
        self._tasks = tasks
        self.history: ValueHistory | None = None  # None while the list is closed
        self._task: IncrementalTask | None = None

    def open_history(self) -> None:
        """Pause, and start to search the selected lane for updates at the cursor."""
        run, selection = self._session.run, self._selection
        selection.require_values_at_cursor()
        if reason := run.history.nondeterminism_reason:
            raise InputError(reason)
        self._playback.pause()
        self.close_history()
        history = self.history = ValueHistory(selection.cursor_state, run.tick)

        def store_updates(updates: list[PastUpdate]) -> None:
            history.updates = updates

        job = find_recent_updates(run, selection.lane_index, history.state, _MAX_LISTED_UPDATES)
        self._task = IncrementalTask("Searching", job, store_updates)
        self._tasks.start_background_task(self._task)

    def select_update(self, offset: int) -> None:
        """Move the selection by `offset` updates, wrapping at the ends of the list."""
        history = self.history
        if history and history.updates:
            history.selected_index = (history.selected_index + offset) % len(history.updates)

    def close_history(self) -> None:
        """Close the list, and cancel its search if that is still running."""
        if self._task:
            self._tasks.remove_task(self._task)
        self.history = self._task = None
