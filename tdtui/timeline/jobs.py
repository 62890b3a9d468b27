"""Long computations as generators, which report progress and can be cancelled at any yield."""

from collections.abc import Callable, Generator
from time import perf_counter

type Job[T] = Generator[float, None, T]  # yields progress from 0 to 1, and returns its result

TIME_SLICE_SECONDS = 0.01  # computation time between yields


def finish[T](job: Job[T], on_progress: Callable[[float], object] = lambda progress: None) -> T:
    """Run `job` to completion and return its result. Pass each progress value to `on_progress`."""
    try:
        while True:
            on_progress(next(job))
    except StopIteration as stop:
        result: T = stop.value
        return result


def advance_job[T](job: Job[T], seconds: float) -> float:
    """Run `job` for about `seconds`. Return progress, or raise StopIteration with its result."""
    deadline, progress = perf_counter() + seconds, next(job)
    while perf_counter() < deadline:
        progress = next(job)
    return progress


def scale_progress[T](job: Job[T], low: float, high: float) -> Job[T]:
    """Run `job`, and map its progress from [0, 1] to [`low`, `high`]."""
    try:
        while True:
            yield low + (high - low) * next(job)
    except StopIteration as stop:
        result: T = stop.value
        return result
