"""The lab's jobs, which run on worker threads."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from threading import Event
from typing import NamedTuple

from tdtui.errors import InputError
from tdtui.experiments.batch import LearnedTables
from tdtui.experiments.experiment import Experiment, Progress
from tdtui.experiments.measures import ALWAYS_RECORDED_MEASURES
from tdtui.experiments.references import compute_reference_level, describe_unreachable_goal
from tdtui.experiments.result import Result
from tdtui.learning.budget import Budget
from tdtui.settings import Settings
from tdtui.solver.exact import SolverCancelledError

MAX_SOLVED_STATES = 2_500  # larger worlds get no reference level and no median run
_UPDATE_INTERVAL_SECONDS = 0.25  # each redraw takes the GIL from the workers
_MAX_PREFETCH_CPU_SECONDS = 1.0  # for each experiment

# By variant, budget and measure.
type ReferenceLevels = dict[tuple[Settings, Budget, str], float | None]
type SolverOutput = tuple[ReferenceLevels, str]  # the string is a warning, or empty
type MedianRuns = dict[tuple[Settings, Budget], LearnedTables]  # by seeded settings


class PrefetchedExperiment(NamedTuple):
    """All that the lab displays of an experiment that has not been requested yet."""

    experiment: Experiment
    results: list[Result]  # of the variants that were not cached
    solver_output: SolverOutput | None
    median_runs: MedianRuns


def replace_seed(settings: Settings, seed: int) -> Settings:
    """Return `settings` with `seed`, which is also set on its leader."""
    leader = replace_seed(settings.leader, seed) if settings.leader else None
    return replace(settings, seed=seed, leader=leader)


def get_median_settings(result: Result, measure: str) -> Settings | None:
    seeds = result.ranked(measure)
    return replace_seed(result.settings, seeds.median) if seeds else None


def stream_progress(experiment: Experiment, cancelled: Event) -> Iterator[Progress | InputError]:
    """Yield the progress of `experiment`. On failure, the last item is an `InputError`."""
    try:
        with closing(
            experiment.stream_progress(
                cancelled, interval_seconds=_UPDATE_INTERVAL_SECONDS, in_background=True
            )
        ) as stream:
            yield from stream
    except InputError as error:
        yield error
    except (MemoryError, OSError, RuntimeError) as error:
        yield InputError(f"the runs stopped: {str(error) or 'out of memory'}.")


def solve_reference_levels(experiment: Experiment, cancelled: Event) -> Iterator[SolverOutput]:
    world, budget, (measure,) = (
        experiment.world,
        experiment.budget,
        experiment.measures,
    )
    # The experiment itself reports the same InputError.
    with suppress(SolverCancelledError, InputError):
        levels = {
            (variant, budget, measure): compute_reference_level(
                world, variant, budget, measure, cancelled.is_set
            )
            for variant in experiment.variants
        }
        yield levels, describe_unreachable_goal(world, experiment.variants, cancelled.is_set)


def run_median_seeds(
    experiment: Experiment, results: Sequence[Result], cancelled: Event
) -> Iterator[MedianRuns]:
    medians = [get_median_settings(result, experiment.measures[0]) for result in results]
    variants = [median for median in medians if median]
    if not variants:
        return
    rerun = replace(experiment, variants=variants, run_count=1, measures=ALWAYS_RECORDED_MEASURES)
    for progress in stream_progress(rerun, cancelled):
        if isinstance(progress, Progress) and progress.is_done:
            yield {
                (result.settings, result.budget): result.first_run for result in progress.results
            }


def prefetch_experiments(
    requests: Sequence[tuple[Experiment, list[Settings]]], cancelled: Event
) -> Iterator[PrefetchedExperiment]:
    """Run the listed variants of each experiment in `requests`. Skip one that fails or is slow."""
    for experiment, variants in requests:
        results = _run_within_cpu_limit(replace(experiment, variants=variants), cancelled)
        if not results:
            continue
        solver_output = None
        median_runs: MedianRuns = {}
        if experiment.world.state_count <= MAX_SOLVED_STATES:
            solver_output = next(solve_reference_levels(experiment, cancelled), None)
            median_runs = dict(*run_median_seeds(experiment, results, cancelled))
        yield PrefetchedExperiment(experiment, results, solver_output, median_runs)


def _run_within_cpu_limit(experiment: Experiment, cancelled: Event) -> list[Result]:
    """Return the results, or [] on a failure or a projection over `_MAX_PREFETCH_CPU_SECONDS`."""
    start_time = time.process_time()
    for progress in stream_progress(experiment, cancelled):
        if isinstance(progress, InputError):
            break
        if progress.is_done:
            return progress.results
        # The first quarter of the limit is exempt, since its fraction includes start-up costs.
        limit_seconds = _MAX_PREFETCH_CPU_SECONDS * max(progress.fraction, 0.25)
        if time.process_time() - start_time > limit_seconds:
            break
    return []
