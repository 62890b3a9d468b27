"""Run variants over many seeds, on all cores.

The division into batches depends only on the experiment, and batches are accumulated in order, so
the results are bit-identical on any number of cores.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from tdtui.errors import InputError
from tdtui.experiments.batch import (
    BatchPlan,
    BatchResult,
    list_batch_kernels,
    make_run_dtype,
)
from tdtui.experiments.curves import EMPTY_SUMS, CurveSums
from tdtui.experiments.limits import (
    DEFAULT_EPISODE_COUNT,
    EPISODES_SETTING,
    MAX_STORED_VALUES,
    RUNS_SETTING,
    SMOOTH_SETTING,
    STEPS_SETTING,
    compute_default_window,
)
from tdtui.experiments.measures import (
    ALWAYS_RECORDED_MEASURES,
    list_measures,
    parse_measure_names,
    select_primary_measure,
)
from tdtui.experiments.pool import BatchPool
from tdtui.experiments.references import compute_final_references
from tdtui.experiments.result import Result
from tdtui.formatting import format_count, sanitize_line
from tdtui.learning.budget import Budget
from tdtui.learning.fixed_policy import validate_policy
from tdtui.learning.jit import engine
from tdtui.learning.jit.compiler import Kernel
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.learning.seed_runs import estimate_updates_per_step
from tdtui.settings import Settings, format_labels
from tdtui.solver.exact import SolverCancelledError
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world

_INTERPRETED_STEP_SECONDS = 2e-6
_MAX_BATCH_RUNS = 128
_MAX_BATCH_EPISODES = 65_536
_STEPS_PER_EPISODE = 32  # typical, for sizing the batches of a budget of steps
_MAX_BATCH_VALUES = 2_000_000
_MAX_LABEL_LENGTH, _MAX_LISTED_LABELS = 60, 8
_MAX_PREVIEWED_VARIANTS = 8  # with more, full-size batches keep all cores busy to the end


class Progress(NamedTuple):
    results: list[Result]  # one for each variant, or none until all have some runs
    fraction: float  # of all the runs' budgets
    is_done: bool
    is_compiling: bool = False


@dataclass(frozen=True)
class Experiment:
    """A set of variants, each trained for `run_count` runs of episodes or of steps."""

    world: MDP
    variants: Sequence[Settings]
    episode_count: int | None = None  # by default 500, unless there is a `step_count`
    run_count: int = 1  # run i uses its variant's seed + i
    # These two count episodes or steps, as the budget does.
    window: int | None = None  # the early and the late part: a fifth, and at most 100 episodes
    smoothing_window: int | None = None  # each point of a smoothed curve: by default a fiftieth
    measures: Sequence[str] = ()  # by default, that of `select_primary_measure`
    step_count: int | None = None
    labels: Sequence[str] = ()  # one for each variant; by default, the settings that differ

    def __post_init__(self) -> None:
        limits = {
            "episode_count": EPISODES_SETTING,
            "step_count": STEPS_SETTING,
            "smoothing_window": SMOOTH_SETTING,
        }
        for name, limit in limits.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, limit.parse(value))
        if self.episode_count and self.step_count:
            raise InputError("a run has a budget of episodes or of steps. Give only one.")
        object.__setattr__(self, "run_count", RUNS_SETTING.parse(self.run_count))
        object.__setattr__(self, "measures", parse_measure_names(self.measures))
        object.__setattr__(self, "labels", _parse_labels(self.labels, self.variants))
        for measure in set(self.measures).difference(list_measures(self.world)):
            raise InputError(
                f"the measure {measure} needs a grid, and {self.world.name} is not one."
            )
        sizes = {
            "samples" if self.step_count else "episodes": self.budget.point_count,
            "runs": self.run_count,
            "values": self._table_size,
        }
        for noun, size in sizes.items():
            if len(self.variants) * size > MAX_STORED_VALUES:
                raise InputError(
                    f"{len(self.variants):,} variants of {size:,} {noun} each make more than "
                    f"{MAX_STORED_VALUES:,} to keep. Compare fewer at a time."
                )

    @cached_property
    def budget(self) -> Budget:
        if self.step_count:
            return Budget(self.step_count, "step")
        return Budget(self.episode_count or DEFAULT_EPISODE_COUNT)

    @property
    def effective_labels(self) -> Sequence[str]:
        return self.labels or format_labels(self.variants)

    @property
    def _table_size(self) -> int:
        return self.world.state_count * len(self.world.actions)

    @cached_property
    def displayed_measures(self) -> tuple[str, ...]:
        """The measures to display, the primary one first."""
        return tuple(self.measures) or (
            select_primary_measure(self.world, self.variants, self.budget.is_in_steps),
        )

    @cached_property
    def recorded_measures(self) -> tuple[str, ...]:
        """The measures to compute: the displayed ones, and those that are always recorded."""
        step_measures = ["cumulative-reward"] if self.budget.is_in_steps else []
        return parse_measure_names(
            [*ALWAYS_RECORDED_MEASURES, *step_measures, *self.displayed_measures]
        )

    @property
    def effective_windows(self) -> tuple[int, int]:
        """`window` and `smoothing_window` with their defaults applied, as numbers of points."""
        budget = self.budget
        default_window = (
            budget.count // 5 if budget.is_in_steps else compute_default_window(budget.count)
        )
        window, smoothing_window = (
            min(max(1, size // budget.interval), budget.point_count)
            for size in (self.window or default_window, self.smoothing_window or budget.count // 50)
        )
        return window, smoothing_window

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels to compile for this experiment."""
        kernel_lists = (
            list_batch_kernels(self.world, variant, self.recorded_measures, self.budget)
            for variant in self.variants
        )
        return list(dict.fromkeys(kernel for kernels in kernel_lists for kernel in kernels))

    @cached_property
    def _interpreted_seconds(self) -> float:
        """The estimated uncompiled run time, assuming one step per two states in each episode."""
        cost = sum(
            1 + estimate_updates_per_step(self.world, variant) // 4 for variant in self.variants
        )
        step_count = self.step_count or self.budget.count * self.world.state_count / 2
        return self.run_count * step_count * cost * _INTERPRETED_STEP_SECONDS

    def run(
        self, on_progress: Callable[[float], None] = lambda _: None, core_count: int | None = None
    ) -> list[Result]:
        """Run to completion, passing the completed fraction to `on_progress`."""
        with closing(self.stream_progress(core_count=core_count)) as stream:
            for progress in stream:
                on_progress(progress.fraction)
        return progress.results

    def stream_progress(
        self,
        cancel_event: threading.Event | None = None,
        *,
        interval_seconds: float = 0.1,
        in_background: bool = False,
        core_count: int | None = None,
    ) -> Generator[Progress]:
        """Yield partial results once every variant has a run, and then every `interval_seconds`.

        The last item has `is_done` set, unless the generator is closed or `cancel_event` is set.
        With `in_background`, the first results precede compilation, which runs in subprocesses.
        """
        cancel_event = cancel_event or threading.Event()
        try:
            plans = self._iter_batch_plans(self._validate_and_solve_references(cancel_event))
        except SolverCancelledError:
            return
        labelled_variants = zip(self.effective_labels, self.variants, strict=True)
        accumulators = [
            _ResultAccumulator(self, label, settings) for label, settings in labelled_variants
        ]
        total_run_count, last_accumulator = len(accumulators) * self.run_count, accumulators[-1]
        pool = BatchPool(
            self.world,
            self.kernels,
            total_run_count,
            core_count or engine.count_cores(),
            in_background,
        )
        pending: deque[tuple[_ResultAccumulator, Future[BatchResult]]] = deque()
        # The curves of long runs are large, so fewer such batches are queued.
        point_count = self.budget.point_count
        max_pending = pool.core_count * (2 if point_count > _MAX_BATCH_EPISODES else 4)
        next_yield_time = time.monotonic() + interval_seconds
        with closing(pool):
            while not cancel_event.is_set():
                fraction = pool.point_count / (total_run_count * point_count)
                pool.check_threads()
                pool.adjust_execution_mode(
                    fraction, self._interpreted_seconds, last_accumulator.run_count
                )
                for index, plan in islice(plans, max_pending - len(pending)):
                    pending.append((accumulators[index], pool.submit(plan)))
                if not pending:
                    yield Progress(
                        [accumulator.build_result() for accumulator in accumulators], 1.0, True
                    )
                    return
                accumulator, future = pending[0]
                if wait([future], timeout=0.02).done:
                    pending.popleft()
                    if accumulator is last_accumulator and not last_accumulator.run_count:
                        next_yield_time = 0.0
                    accumulator.add_batch(future.result())
                if (
                    time.monotonic() >= next_yield_time
                    and last_accumulator.run_count < self.run_count
                ):
                    results = (
                        [accumulator.build_result() for accumulator in accumulators]
                        if last_accumulator.run_count
                        else []
                    )
                    yield Progress(results, fraction, False, pool.is_compiling)
                    next_yield_time = time.monotonic() + interval_seconds

    def _validate_and_solve_references(
        self, cancel_event: threading.Event
    ) -> Sequence[ReferenceSolution | None]:
        """Validate each variant's policy, and return its reference if the error is recorded."""
        for settings in self.variants:
            validate_policy(self.world, settings)
        if "error" not in self.recorded_measures:
            return [None] * len(self.variants)
        return compute_final_references(self.world, self.variants, self.budget, cancel_event.is_set)

    def _iter_batch_plans(
        self, references: Sequence[ReferenceSolution | None]
    ) -> Iterator[tuple[int, BatchPlan]]:
        """Yield (variant index, plan) pairs, in round-robin order over the variants."""
        run_size = max(self.budget.point_count, (self.step_count or 0) // _STEPS_PER_EPISODE)
        max_run_count = min(
            _MAX_BATCH_RUNS,
            _MAX_BATCH_EPISODES // run_size,
            _MAX_BATCH_VALUES // self._table_size,
        )
        first_run_index = 0
        while first_run_index < self.run_count:
            remaining_count = self.run_count - first_run_index
            run_count = min(max_run_count, remaining_count)
            if len(self.variants) <= _MAX_PREVIEWED_VARIANTS:
                # Small first batches give an early preview, and small last ones balance the load.
                run_count = min(run_count, 4 * first_run_index, max(remaining_count // 2, 8))
            run_count = max(run_count, 1)
            for i, settings in enumerate(self.variants):
                size = first_run_index, run_count, self.budget, *self.effective_windows
                yield i, BatchPlan(settings, *size, self.recorded_measures, references[i])
            first_run_index += run_count


def _parse_labels(raw_labels: Sequence[object], variants: Sequence[Settings]) -> tuple[str, ...]:
    """Return `raw_labels` as printable lines. Raise InputError unless they identify `variants`."""
    labels = tuple(sanitize_line(str(label)).strip() for label in raw_labels)
    if labels and len(labels) != len(variants):
        default_labels = format_labels(variants)
        listed = "; ".join(default_labels[:_MAX_LISTED_LABELS])
        raise InputError(
            f"{format_count(len(labels), 'label')} cannot name "
            f"{format_count(len(variants), 'variant')}. Give one for each, in this order: "
            f"{listed}{'; …' if len(variants) > _MAX_LISTED_LABELS else '.'}"
        )
    for label in labels:
        if not 1 <= len(label) <= _MAX_LABEL_LENGTH:
            raise InputError(
                f"a label has 1 to {_MAX_LABEL_LENGTH} characters, not {len(label):,}."
            )
        if labels.count(label) > 1:
            raise InputError(f"two variants have the label {label!r}. Give each its own.")
    return labels


class _ResultAccumulator:
    """Accumulates one variant's batches. It never mutates a result that it has returned."""

    def __init__(self, experiment: Experiment, label: str, settings: Settings) -> None:
        self._experiment, self._label, self._settings = experiment, label, settings
        self._world = get_effective_world(experiment.world, settings)
        self.run_count = 0
        self._run_records = np.empty(
            experiment.run_count, make_run_dtype(experiment.recorded_measures)
        )
        self._sums: dict[tuple[str, int], CurveSums] = {}

    def add_batch(self, batch: BatchResult) -> None:
        """Append the run records of `batch`, and merge its curve sums into the totals."""
        stop = self.run_count + len(batch.run_records)
        self._run_records[self.run_count : stop] = batch.run_records
        self.run_count = stop
        self._sums = {
            key: self._sums.get(key, EMPTY_SUMS).merge(sums) for key, sums in batch.sums.items()
        }
        if batch.first_run:
            self._first_run = batch.first_run._replace(label=self._label)

    def build_result(self) -> Result:
        experiment = self._experiment
        window, smoothing_window = experiment.effective_windows
        return Result(
            label=self._label,
            settings=self._settings,
            budget=experiment.budget,
            window=window,
            smoothing_window=smoothing_window,
            world=self._world,
            measures=experiment.displayed_measures,
            each=self._run_records[: self.run_count],
            sums=self._sums,
            first_run=self._first_run,
        )
