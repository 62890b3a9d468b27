"""The limits that bound the time and memory which a lesson file can take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tdtui.errors import InputError
from tdtui.timeline.jobs import Job

MAX_TEXT_LENGTH = 10_000  # characters in a text or a command
MAX_LIST_LENGTH = 100
MAX_ROUND_DIGITS = 15  # the magnitude of round()'s second argument
MAX_TOTAL_STEPS = 10_000_000  # in all `step` and `back` commands
MAX_TOTAL_OUTCOMES = 10_000_000  # each page's world's outcomes times its lanes, summed
FACTS_TIMEOUT = 10.0  # CPU seconds for a page's facts, before `run` and again after it
LESSON_TIMEOUT = 120.0  # CPU seconds for all pages


@dataclass
class CpuBudget:
    """A timeout on CPU time, for work that runs in slices. Other processes do not use it up."""

    description: str  # of the work, for the error message
    timeout: float
    used_seconds: float = 0.0

    @contextmanager
    def measure_slice(self) -> Iterator[None]:
        """Add the block's CPU time, or raise InputError if `timeout` is already exceeded."""
        if self.used_seconds > self.timeout:
            raise InputError(
                f"{self.description} exceeded the limit of {self.timeout:g} s of CPU time."
            )
        start_time = time.thread_time()
        try:
            yield
        finally:
            self.used_seconds += time.thread_time() - start_time

    def limit_job[Result](self, job: Job[Result]) -> Job[Result]:
        """Run `job`, measuring each of its slices."""
        try:
            while True:
                with self.measure_slice():
                    progress = next(job)
                yield progress
        except StopIteration as stop:
            result: Result = stop.value
            return result
