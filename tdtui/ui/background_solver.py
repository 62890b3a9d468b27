"""Computes each lane's reference solution and error metrics on a worker thread."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from weakref import WeakKeyDictionary

import numpy as np
from textual.widget import Widget

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import (
    ReferenceSolution,
    SolverRequest,
    compute_greedy_return,
    compute_reference_solution,
)
from tdtui.solver.exact import CancelCheck, NoFiniteSolutionError, SolverCancelledError
from tdtui.timeline.run import Run
from tdtui.timeline.samples import ValueSample
from tdtui.ui.background_worker import BackgroundWorker
lazy from tdtui.rendering.panels.run_statistics import ReferenceMetrics

_MIN_DELAY_SECONDS = 0.06  # lets the requesting frame be drawn first
_MAX_DELAY_SECONDS = 2.0
_REPORT_INTERVAL_SECONDS = 0.25  # while samples are being scored
# Limits on solving within a frame, so that a view of the solution is not blank after a change.
_MAX_INLINE_STATES, _INLINE_TIMEOUT_SECONDS = 500, 0.05


@dataclass(frozen=True)
class LaneReference:
    solution: ReferenceSolution | None = None
    error_message: str | None = None  # why there is no solution
    metrics: ReferenceMetrics = field(default_factory=ReferenceMetrics)


@dataclass(frozen=True)
class _LaneRequest:
    solver_request: SolverRequest
    samples: list[ValueSample]


class BackgroundSolver:
    def __init__(self, screen: Widget, on_change: Callable[[], object]) -> None:
        self.version = 0  # incremented for each new result
        self._on_change = on_change
        self._worker = BackgroundWorker(screen, self._store_result, on_change)
        self._request_keys: list[SolverRequest] = []
        self._request_details: object = None
        self._is_urgent = False
        self._last_cpu_seconds = 0.0
        self._results: dict[int, tuple[SolverRequest, LaneReference]] = {}
        self._scores: WeakKeyDictionary[ValueSample, tuple[float, float]] = WeakKeyDictionary()

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy

    def request(
        self, run: Run, include_curves: bool, is_urgent: bool, is_displayed: bool = False
    ) -> None:
        """Start to solve the lanes of `run`, unless the results are up to date.

        Call it on every redraw. `include_curves` also scores each sampled episode, and `is_urgent`
        minimizes the delay. If the solution `is_displayed`, a small world is solved at once.
        """
        request_keys = [lane.solver_request.without_epsilon for lane in run.lanes]
        samples = [run.get_samples(i) if include_curves else [] for i in range(len(request_keys))]
        details = (
            [lane.solver_request for lane in run.lanes],
            [lane_samples[-1:] for lane_samples in samples],
        )
        if request_keys != self._request_keys:
            self._last_cpu_seconds = 0.0
        elif self.is_busy:
            if self._is_urgent or not is_urgent:  # its results are still valid
                return
        elif details == self._request_details:
            return
        # The first solution imports the solver, which is too slow for a frame.
        is_inline = is_displayed and self._results and request_keys != self._request_keys
        self._request_keys = request_keys
        self._request_details = details
        self._is_urgent = is_urgent
        requests = [
            _LaneRequest(lane.solver_request, lane_samples)
            for lane, lane_samples in zip(run.lanes, samples, strict=True)
        ]
        if is_inline and run.world.state_count <= _MAX_INLINE_STATES:
            self._solve_inline(requests)
        # During fast playback, leave most of the CPU time to learning.
        delay_seconds = (
            _MIN_DELAY_SECONDS
            if is_urgent
            else min(_MAX_DELAY_SECONDS, _MIN_DELAY_SECONDS + 10 * self._last_cpu_seconds)
        )
        self._worker.start(partial(self._solve_all, requests), delay_seconds)

    def get_reference(self, index: int, lane: Learner, episode_count: int) -> LaneReference:
        """Return the result for `lane`, at `index`, with metrics up to `episode_count`.

        The result is empty if it was computed for another world or other settings.
        """
        request_key, reference = self._results.get(index, (None, LaneReference()))
        if request_key != lane.solver_request.without_epsilon:
            return LaneReference()
        metrics, is_past = reference.metrics, reference.metrics.episodes <= episode_count
        past_metrics = ReferenceMetrics(
            metrics.expected_return,
            metrics.episodes[is_past],
            metrics.error[is_past],
            metrics.greedy_return[is_past],
        )
        return replace(reference, metrics=past_metrics)

    def _solve_inline(self, requests: list[_LaneRequest]) -> None:
        """Store the solutions of `requests` that this thread can compute before a timeout."""
        deadline = time.thread_time() + _INLINE_TIMEOUT_SECONDS
        with suppress(SolverCancelledError):
            for index, request in enumerate(requests):
                reference = _solve_request(
                    request.solver_request, lambda: time.thread_time() > deadline
                )
                reference = self._attach_metrics(reference, request.samples)
                self._results[index] = self._request_keys[index], reference
                self.version += 1

    def _store_result(self, result: tuple[int, LaneReference]) -> None:
        index, reference = result
        self._results[index] = self._request_keys[index], reference
        self.version += 1
        self._on_change()

    def _solve_all(
        self, requests: list[_LaneRequest], cancelled: Event
    ) -> Iterator[tuple[int, LaneReference]]:
        start_time = time.thread_time()
        with suppress(SolverCancelledError):
            for index, request in enumerate(requests):
                for reference in self._solve_lane(request, cancelled):
                    yield index, self._attach_metrics(reference, request.samples)
            self._last_cpu_seconds = time.thread_time() - start_time

    def _solve_lane(self, request: _LaneRequest, cancelled: Event) -> Iterator[LaneReference]:
        """Yield the reference for `request`, and again whenever more samples have been scored."""
        reference = _solve_request(request.solver_request, cancelled.is_set)
        yield reference
        last_report_time = time.monotonic()
        unscored = [sample for sample in request.samples if sample not in self._scores]
        for sample in unscored:
            self._scores[sample] = _score_sample(sample, cancelled)
            if (
                sample is unscored[-1]
                or time.monotonic() - last_report_time > _REPORT_INTERVAL_SECONDS
            ):
                yield reference
                last_report_time = time.monotonic()

    def _attach_metrics(
        self, reference: LaneReference, samples: list[ValueSample]
    ) -> LaneReference:
        """Return `reference` with the metrics of those `samples` that have been scored."""
        scored = [sample for sample in samples if sample in self._scores]
        scores = np.array([self._scores[sample] for sample in scored])
        error, greedy_return = scores.reshape(-1, 2).T
        episodes = np.array([sample.episode_count for sample in scored], float)
        expected_return = reference.solution.expected_return if reference.solution else None
        return replace(
            reference, metrics=ReferenceMetrics(expected_return, episodes, error, greedy_return)
        )


def _solve_request(request: SolverRequest, is_cancelled: CancelCheck) -> LaneReference:
    """Return the solution of `request`, or the reason that it has none."""
    try:
        return LaneReference(compute_reference_solution(request, is_cancelled))
    except NoFiniteSolutionError as error:
        return LaneReference(error_message=str(error))


def _score_sample(sample: ValueSample, cancelled: Event) -> tuple[float, float]:
    """Return the RMS error of `sample`'s values, and the return of its greedy policy."""
    try:
        solution = compute_reference_solution(sample.solver_request, cancelled.is_set)
        error = solution.compute_rms_error(sample.values)
    except NoFiniteSolutionError:
        error = np.nan
    max_steps = sample.solver_request.max_steps
    return error, compute_greedy_return(
        sample.world, sample.action_preferences, max_steps, cancelled.is_set
    )
