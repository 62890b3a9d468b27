"""Cooperative scheduling of long jobs, each of which runs for one time slice per frame."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tdtui.timeline.jobs import Job, advance_job

_FRAME_SECONDS = 1 / 36  # the target at full speed: work gets the time that rendering leaves
_MIN_SLICE_SECONDS = 0.006


@dataclass(eq=False)
class IncrementalTask:
    """A job in progress, with the callback that receives its result."""

    title: str
    job: Job[Any]
    on_done: Callable[[Any], None]
    progress: float = 0.0  # from 0 to 1
    key: object = None  # lets the code that started it recognize it


class TaskScheduler:
    """Runs one foreground task, which any key cancels, or else the newest background task."""

    def __init__(
        self,
        on_start: Callable[[], object],
        on_cancel: Callable[[], object],
        after_slice: Callable[[], object],
    ) -> None:
        """Call `on_start` and `on_cancel` for foreground tasks, and `after_slice` for all."""
        self._on_start = on_start
        self._on_cancel = on_cancel
        self._after_slice = after_slice
        self.foreground_task: IncrementalTask | None = None
        self.background_tasks: list[IncrementalTask] = []
        self.slice_seconds = _FRAME_SECONDS / 2
        self._work_end_time = 0.0

    @property
    def is_busy(self) -> bool:
        return self.foreground_task is not None or bool(self.background_tasks)

    def start_task[T](
        self,
        title: str,
        job: Job[T],
        on_done: Callable[[T], None] = lambda _: None,
        key: object = None,
    ) -> None:
        """Run `job` in the foreground, and pass its result to `on_done`.

        The first slice runs at once, so a short job has finished when this returns.
        """
        self._on_start()
        self.foreground_task = IncrementalTask(title, job, on_done, key=key)
        self._run_slice(self.foreground_task)

    def cancel_task(self) -> None:
        """Cancel the foreground task, if there is one."""
        if self.foreground_task:
            self.foreground_task = None
            self._on_cancel()

    def start_background_task(self, task: IncrementalTask) -> None:
        """Schedule `task`, which no key cancels, and run its first slice."""
        self.background_tasks.append(task)
        self._run_slice(task)

    def remove_task(self, task: IncrementalTask) -> None:
        """Unschedule `task`, if it is scheduled, without calling any callback."""
        if task in self.background_tasks:
            self.background_tasks.remove(task)
        if task is self.foreground_task:
            self.foreground_task = None

    def clear_tasks(self) -> None:
        """Unschedule every task without calling any callback."""
        self.foreground_task = None
        self.background_tasks = []

    def run_frame(self, run_playback: Callable[[], object]) -> None:
        """Run a slice of the foreground task, or else a background slice and `run_playback`."""
        render_seconds = time.perf_counter() - self._work_end_time
        if render_seconds < 4 * _FRAME_SECONDS:  # a longer gap is idle time, not rendering
            available_seconds = max(_MIN_SLICE_SECONDS, _FRAME_SECONDS - render_seconds)
            self.slice_seconds += (available_seconds - self.slice_seconds) / 4
        if self.foreground_task:
            self._run_slice(self.foreground_task)
        else:
            if self.background_tasks:
                self._run_slice(self.background_tasks[-1])
            run_playback()
        self._work_end_time = time.perf_counter()

    def _run_slice(self, task: IncrementalTask) -> None:
        """Advance `task` for `slice_seconds`. If it finishes, remove it and deliver its result."""
        try:
            task.progress = advance_job(task.job, self.slice_seconds)
        except StopIteration as completion:
            self.remove_task(task)
            task.on_done(completion.value)
        self._after_slice()
