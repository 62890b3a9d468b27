"""Moving along a run's timeline, and rebuilding the history of a saved run."""

from tdtui.learning.learner import UNLIMITED_STEPS
from tdtui.settings import MAX_EPISODES
from tdtui.timeline import replay
from tdtui.timeline.jobs import Job
from tdtui.timeline.run import StopEvent
from tdtui.ui.playback import Playback
from tdtui.ui.session_state import SessionState
from tdtui.ui.status import StatusLine
from tdtui.ui.tasks import IncrementalTask, TaskScheduler
from tdtui.ui.update_search import UpdateSearch

_SEEK_TITLE = "Going there"


class Navigator:
    """Moves a session's run to a step, an episode or a breakpoint, as a foreground task."""

    def __init__(
        self,
        session: SessionState,
        playback: Playback,
        status: StatusLine,
        tasks: TaskScheduler,
        rebuilder: HistoryRebuilder,
    ) -> None:
        self._session = session
        self._playback = playback
        self._status = status
        self._tasks = tasks
        self._rebuilder = rebuilder

    def seek_step(self, tick: int) -> None:
        self._tasks.start_task(_SEEK_TITLE, self._session.run.seek(tick), self._finish_seek)

    def seek_episode(self, episode: int) -> None:
        """Move to the start of `episode`, which counts from 1."""
        job = self._session.run.seek_episode(max(0, episode - 1))
        self._tasks.start_task(_SEEK_TITLE, job, self._finish_seek)

    def _finish_seek(self, _: None) -> None:
        """Report why the run cannot move beyond its new position, if it cannot."""
        run = self._session.run
        self._playback.report_stop(run.find_blocking_stop())
        if run.tick == run.earliest_tick > 0:
            self._status.show_message(
                "This file's past starts here. ! replays it by today's rule."
                if self._rebuilder.progress is None
                else "The steps before this one are still being rebuilt from the file."
            )

    def continue_to_breakpoint(self) -> None:
        target = "to a breakpoint" if self._session.run.breakpoints else "with no breakpoint set"
        job = self._run_until_stop(MAX_EPISODES)
        self._tasks.start_task(f"Running {target}", job, self._playback.report_stop)

    def open_at_breakpoint(self) -> None:
        """Run to one step before the first breakpoint hit, so that an audience sees it happen."""

        def step_back(stop: StopEvent | None) -> None:
            breakpoints = stop.breakpoints if stop and stop.reason == "breakpoint" else ()
            if all(breakpoint.kind == "episode" for breakpoint in breakpoints):
                self._playback.report_stop(stop)
            else:
                self._tasks.start_task(
                    _SEEK_TITLE,
                    self._session.run.seek(self._session.run.tick - 1),
                    lambda _: self._playback.report_stop(stop, just_before=True),
                )

        job = self._run_until_stop(MAX_EPISODES)
        self._tasks.start_task("Running to a breakpoint", job, step_back)

    def finish_episode(self) -> None:
        playback = self._playback
        job = self._run_until_stop(playback.episode_count + 1)
        self._tasks.start_task("Finishing the episode", job, playback.report_stop)

    def _run_until_stop(self, episode_limit: int) -> Job[StopEvent | None]:
        """Run at full speed until a stop event, or until `episode_limit` episodes have finished."""
        while True:
            stop = self._playback.run_steps(UNLIMITED_STEPS, episode_limit)
            if stop or self._session.run.episode_count >= episode_limit:
                return stop
            yield 0.0


class HistoryRebuilder:
    """Replays a saved run from its start in the background, so that its steps can be revisited."""

    def __init__(
        self,
        session: SessionState,
        status: StatusLine,
        tasks: TaskScheduler,
        update_search: UpdateSearch,
    ) -> None:
        self._session = session
        self._status = status
        self._tasks = tasks
        self._update_search = update_search
        self._task: IncrementalTask | None = None

    @property
    def progress(self) -> float | None:
        """The fraction that has been replayed, or None if no rebuild is in progress."""
        task = self._task
        return task.progress if task and task in self._tasks.background_tasks else None

    @property
    def has_mismatch(self) -> bool:
        """Whether the finished replay differs from the saved run."""
        return self.progress is None and replay.differs(self._session.run)

    def start_rebuild(self) -> None:
        """Rebuild the history of the session's run. It finishes at once if none is missing."""
        job = replay.rebuild(self._session.run)
        self._task = IncrementalTask("Rebuilding the past", job, self._finish_rebuild)
        self._tasks.start_background_task(self._task)

    def _finish_rebuild(self, _: None) -> None:
        """Report any mismatch, and repeat a finished update search over the longer history."""
        run = self._session.run
        if replay.differs(run):
            text = f"{run.notice or ''} ! replays it by today's rule.".lstrip()
            self._status.show_message(text, "error")
        elif run.notice:
            self._status.show_message(run.notice, "error")
        history = self._update_search.history
        if history and history.updates is not None:
            self._update_search.open_history()
