"""Runs work on another thread, so that the UI never blocks."""

from collections.abc import Callable, Iterable
from threading import Event

from textual.widget import Widget
from textual.worker import Worker, get_current_worker


class BackgroundWorker[T]:
    """Runs one job at a time. Starting another, or closing the screen, cancels it.

    A job is a generator function that receives a cancellation event. Each value that it yields is
    passed to `on_result` on the UI thread, so no lock is needed.
    """

    def __init__(
        self,
        screen: Widget,
        on_result: Callable[[T], object],
        on_finish: Callable[[], object] | None = None,
    ) -> None:
        self._screen, self._on_result, self._on_finish = screen, on_result, on_finish
        self._worker: Worker[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    def start(self, work: Callable[[Event], Iterable[T]], delay: float = 0.0) -> None:
        """Run `work` after `delay` seconds, which debounces a burst of requests."""

        def run() -> None:
            worker = get_current_worker()
            if worker.cancelled_event.wait(delay):
                return
            for result in work(worker.cancelled_event):
                if worker.is_cancelled:
                    return
                self._screen.call_later(self._deliver_result, worker, result)
            self._screen.call_later(self._finish, worker)

        self.cancel()
        self._worker = self._screen.run_worker(run, thread=True)

    def cancel(self) -> None:
        if self._worker:
            self._worker.cancel()
        self._worker = None

    def _deliver_result(self, worker: Worker[None], result: T) -> None:
        if worker is self._worker:
            self._on_result(result)

    def _finish(self, worker: Worker[None]) -> None:
        if worker is self._worker:
            self._worker = None
            if self._on_finish:
                self._on_finish()
