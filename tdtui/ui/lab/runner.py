"""Runs the lab's experiment in the background and caches its partial and final results."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from textual.widget import Widget

from tdtui.errors import InputError
from tdtui.experiments.batch import LearnedTables
from tdtui.experiments.experiment import Experiment, Progress
from tdtui.experiments.measures import ALWAYS_RECORDED_MEASURES
from tdtui.experiments.result import Result
from tdtui.learning.budget import Budget
from tdtui.learning.jit import engine
from tdtui.rendering.panels.lab_summary import VariantEntry
from tdtui.settings import Settings, format_labels
from tdtui.timeline.replay import is_other_version
from tdtui.ui.background_worker import BackgroundWorker
from tdtui.ui.lab import jobs
from tdtui.ui.lab.jobs import MedianRuns, PrefetchedExperiment, ReferenceLevels, SolverOutput

_RESULT_CACHE_SIZE = 48  # so that adding a variant or reverting a change reruns nothing else
_GRACE_PERIOD_SECONDS = 0.2  # stale results are shown for this long instead of noisy partial ones


class LabRunner:
    """Runs experiments on one world. Only the UI thread may access it."""

    def __init__(self, screen: Widget, on_change: Callable[[], object]) -> None:
        self.experiment: Experiment | None = None
        self.progress, self.is_done, self.is_compiling = 0.0, False, False
        self.failure: InputError | None = None
        self.warning = ""  # set if the goal is almost unreachable within the step limit
        self._screen, self._on_change = screen, on_change
        self._results: dict[Settings, Result] = {}
        self._stale_results: dict[Settings, Result] = {}  # shown until new results arrive
        self._previous_rule_results: dict[Settings, Result] = {}  # from before a rule edit
        self._result_cache: dict[tuple[Settings, Budget, int, str], Result] = {}
        self._reference_levels: ReferenceLevels = {}
        self._median_runs: MedianRuns = {}
        self._request_time = 0.0
        self._prefetch_targets: Sequence[Experiment] = ()
        self._prefetched: list[PrefetchedExperiment] = []
        self._prefetch_worker: BackgroundWorker[PrefetchedExperiment] = BackgroundWorker(
            screen, self._prefetched.append
        )
        self._experiment_worker: BackgroundWorker[Progress | InputError] = BackgroundWorker(
            screen, self._handle_progress
        )
        self._solver_worker: BackgroundWorker[SolverOutput] = BackgroundWorker(
            screen, self._handle_solver_output
        )
        self._median_worker: BackgroundWorker[MedianRuns] = BackgroundWorker(
            screen, self._handle_median_runs
        )

    @property
    def is_busy(self) -> bool:
        return (
            self._experiment_worker.is_busy
            or self._solver_worker.is_busy
            or self._median_worker.is_busy
            or self._prefetch_worker.is_busy
        )

    @property
    def is_late(self) -> bool:
        """Return whether stale results should be dimmed: after a failure or the grace period."""
        return bool(self.failure) or time.monotonic() >= self._request_time + _GRACE_PERIOD_SECONDS

    def request(self, experiment: Experiment) -> None:
        """Run the uncached variants of `experiment`, cancelling any different experiment."""
        old, variants = self.experiment, experiment.variants
        if old == experiment:
            return
        self.stop()
        if old:
            displayed = self._stale_results | self._results
            # Match variants by index after an edit, and by settings after an addition or removal.
            old_variants = old.variants if len(old.variants) == len(variants) else variants
            pairs = zip(variants, old_variants, strict=True)
            self._previous_rule_results = {
                variant: self._previous_rule_results[variant]
                for variant in variants
                if variant in self._previous_rule_results
            }
            self._stale_results = {
                variant: displayed[old_variant]
                for variant, old_variant in pairs
                if old_variant in displayed
            }
            for variant, old_result in self._stale_results.items():
                if is_other_version(old_result.settings.algorithm, variant.algorithm):
                    self._previous_rule_results[variant] = old_result
        self.experiment, self._request_time = experiment, time.monotonic()
        solver_output = self._adopt_prefetched(experiment)
        cached = {
            variant: self._result_cache.get(_make_cache_key(variant, experiment))
            for variant in variants
        }
        self._results = {variant: result for variant, result in cached.items() if result}
        missing = [variant for variant in variants if variant not in self._results]
        self.progress, self.is_done, self.is_compiling, self.failure = 0.0, not missing, False, None
        if missing:
            self._experiment_worker.start(
                partial(jobs.stream_progress, replace(experiment, variants=missing))
            )
            self._screen.set_timer(_GRACE_PERIOD_SECONDS, self._notify_if_unfinished)
        else:
            self._replay_medians()
        if solver_output:
            self._store_solver_output(solver_output)
        elif experiment.world.state_count <= jobs.MAX_SOLVED_STATES:
            self._solver_worker.start(partial(jobs.solve_reference_levels, experiment))

    def prefetch(self, experiments: Sequence[Experiment]) -> None:
        """Run those of `experiments` that are fast, so that a request for one is done at once.

        This compiles nothing, and runs no user's rule, which could have side effects.
        """
        if experiments == self._prefetch_targets:
            return
        self._prefetch_targets = experiments
        self._prefetched.clear()
        requests = []
        for experiment in experiments:
            missing = [
                variant
                for variant in experiment.variants
                if _make_cache_key(variant, experiment) not in self._result_cache
            ]
            kernels = experiment.kernels
            is_built_in = all(kernel.is_built_in for kernel in kernels)
            if missing and engine.is_compiled(kernels) and is_built_in:
                requests.append((experiment, missing))
        self._prefetch_worker.cancel()
        if requests:
            self._prefetch_worker.start(partial(jobs.prefetch_experiments, requests))

    def _adopt_prefetched(self, experiment: Experiment) -> SolverOutput | None:
        """If `experiment` was prefetched, cache its runs and return its solver output."""
        for prefetched in self._prefetched:
            if prefetched.experiment == experiment:
                self._cache_results(prefetched.results)
                self._cache_median_runs(prefetched.median_runs)
                return prefetched.solver_output
        return None

    def _cache_results(self, results: Iterable[Result]) -> None:
        assert self.experiment
        entries = {_make_cache_key(result.settings, self.experiment): result for result in results}
        self._result_cache = _merge_caches(self._result_cache, entries)

    def _cache_median_runs(self, medians: MedianRuns) -> None:
        self._median_runs = _merge_caches(self._median_runs, medians)

    def stop(self) -> None:
        self._prefetch_targets = ()
        self._experiment_worker.cancel()
        self._solver_worker.cancel()
        self._median_worker.cancel()
        self._prefetch_worker.cancel()

    def list_entries(self) -> list[VariantEntry]:
        """Return one entry per variant, with its current result or else a stale one."""
        assert self.experiment
        experiment, entries = self.experiment, []
        (measure,) = experiment.measures
        for label, variant in zip(
            format_labels(experiment.variants), experiment.variants, strict=True
        ):
            result = self._results.get(variant) or self._stale_results.get(variant)
            # A stale result with another budget cannot share an axis with new results.
            has_other_length = result and self._results and result.budget != experiment.budget
            if result is None or has_other_length or not result.has_measure(measure):
                entries.append(VariantEntry(label))
                continue
            is_stale = variant not in self._results
            level = self._reference_levels.get((result.settings, result.budget, measure))
            previous = None if is_stale else self._previous_rule_results.get(variant)
            if previous and previous.budget != result.budget:
                previous = None
            entries.append(
                VariantEntry(label, result, is_stale, is_stale and self.is_late, level, previous)
            )
        return entries

    def get_median_run(self, result: Result) -> LearnedTables | None:
        """Return the tables of the median seed of `result`, or None until it has been rerun."""
        assert self.experiment
        settings = jobs.get_median_settings(result, self.experiment.measures[0])
        return self._median_runs.get((settings, result.budget)) if settings else None

    def _notify_if_unfinished(self) -> None:
        if not self.is_done:
            self._on_change()

    def _handle_progress(self, progress: Progress | InputError) -> None:
        assert self.experiment
        if isinstance(progress, InputError):
            self.failure, self.is_done = progress, True
        elif progress.is_done or self.is_late or not self._stale_results:
            self.progress, self.is_done = progress.fraction, progress.is_done
            self.is_compiling = progress.is_compiling
            self._results |= {result.settings: result for result in progress.results}
        else:
            return
        if self.is_done and not self.failure:
            self._cache_results(self._results.values())
            self._replay_medians()
        self._on_change()

    def _store_solver_output(self, output: SolverOutput) -> None:
        levels, self.warning = output
        self._reference_levels |= levels

    def _handle_solver_output(self, output: SolverOutput) -> None:
        self._store_solver_output(output)
        if self._results:
            self._on_change()

    def _replay_medians(self) -> None:
        """Rerun each variant's median seed, since a `Result` has only its first seed's tables."""
        assert self.experiment
        experiment = self.experiment
        results = [result for result in self._results.values() if not self.get_median_run(result)]
        if results and experiment.world.state_count <= jobs.MAX_SOLVED_STATES:
            self._median_worker.start(
                partial(jobs.run_median_seeds, experiment, results), delay=0.05
            )

    def _handle_median_runs(self, medians: MedianRuns) -> None:
        self._cache_median_runs(medians)
        self._on_change()


def _merge_caches[K, V](old: dict[K, V], new: dict[K, V]) -> dict[K, V]:
    """Return the last `_RESULT_CACHE_SIZE` entries of `old` followed by `new`."""
    retained = [(key, value) for key, value in old.items() if key not in new]
    return dict([*retained, *new.items()][-_RESULT_CACHE_SIZE:])


def _make_cache_key(
    settings: Settings, experiment: Experiment
) -> tuple[Settings, Budget, int, str]:
    (measure,) = experiment.measures
    extra = "" if measure in ALWAYS_RECORDED_MEASURES else measure
    return settings, experiment.budget, experiment.run_count, extra
