"""Run a batch of seeds of one variant, and reduce it to per-run records and curve sums."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from tdtui.experiments import curves
from tdtui.experiments.curves import CurveSums, RunCurves, compute_curve_sums
from tdtui.experiments.measures import MEASURES
from tdtui.experiments.references import get_final_world
from tdtui.learning.budget import Budget
from tdtui.learning.fixed_policy import find_greedy_action_source
from tdtui.learning.jit import engine
from tdtui.learning.jit.compiler import Kernel
from tdtui.learning.jit.vector_executor import get_compiled_executor
from tdtui.learning.reference_solution import ReferenceSolution, compute_greedy_return
from tdtui.learning.seed_runs import (
    MetricOptions,
    ProgressCallback,
    SeedRuns,
    list_required_kernels,
    run_seeds,
)
from tdtui.settings import Settings
from tdtui.solver import exact
from tdtui.solver.path import GreedyPath, find_greedy_path, find_paths_to_goal
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

# The outcomes of a run's greedy path, indexed by the code in the record's `end` field.
PATH_OUTCOMES: tuple[str, ...] = (*get_args(get_type_hints(GreedyPath)["outcome"]), "diverged")
GOAL_CODE, LOOPS_CODE, DIVERGED_CODE = (
    PATH_OUTCOMES.index(outcome) for outcome in ("goal", "loops", "diverged")
)
RUN_PARTS = ("mean", "early", "late")  # the whole run, the first window and the last window
_POLICY_BUFFER_SIZE = 2**20  # states × policies that wait to be evaluated

_RUN_FIELDS = [
    ("seed", np.int64),
    ("steps", np.int64),
    ("episodes", np.int64),  # finished ones
    ("falls", np.int64),
    ("goals", np.int64),
    ("end", np.int8),
    ("path_steps", np.int32),
    ("path_end_state", np.int32),
    ("first_length", np.int64),  # of the first episode, with a budget of episodes
    ("start_value", float),  # V or max Q when the run ends, as an expectation over the starts
    ("start_mean_q", float),  # the same for the mean of Q, which is V under a random policy
]


def make_run_dtype(measures: Sequence[str]) -> np.dtype[np.void]:
    """Return the dtype of a run's record, with a field for each part of each of `measures`."""
    means = [(f"{part}_{MEASURES[name].key}", float) for name in measures for part in RUN_PARTS]
    return np.dtype(_RUN_FIELDS + means)


class BatchPlan(NamedTuple):
    """The parameters of one batch: consecutive runs of one variant."""

    settings: Settings
    first_run_index: int  # counted from the variant's first run
    run_count: int
    budget: Budget
    window: int  # the number of points in the early part, and in the late part
    smoothing_window: int
    measures: tuple[str, ...]
    reference: ReferenceSolution | None  # what the error is measured against


class LearnedTables(NamedTuple):
    """What one run has learned."""

    label: str
    seed: int
    values: FloatArray  # [state, action], or a single column of V
    visits: IntArray
    action_preferences: FloatArray  # [state, action], highest for the actions to draw and to follow

    @property
    def has_state_values(self) -> bool:
        return bool(self.values.shape[1] == 1)


class BatchResult(NamedTuple):
    run_records: np.ndarray  # a record for each run
    sums: dict[tuple[str, int], CurveSums]  # by measure and smoothing window
    first_run: LearnedTables | None  # None unless this batch has the variant's first run


def train_single_run(world: MDP, settings: Settings, episodes: int, label: str) -> LearnedTables:
    """Train one run for `episodes` episodes, or until it diverges."""
    return _extract_first_run(
        run_seeds(world, settings, [settings.seed], episodes), label, settings.seed
    )


def _extract_first_run(runs: SeedRuns, label: str, seed: int) -> LearnedTables:
    """Copy the tables of the first of `runs`, and tag them with `label` and `seed`."""
    return LearnedTables(
        label, seed, runs.values[0].copy(), runs.first_run_visits, runs.action_preferences[0].copy()
    )


def run_batch(world: MDP, plan: BatchPlan, on_progress: ProgressCallback) -> BatchResult:
    """Run the seeds of `plan` on `world`, and return per-run records and per-point sums.

    `on_progress` gets counts of finished points, and may raise to cancel.
    """
    world = get_effective_world(world, plan.settings)
    first_seed = plan.settings.seed + plan.first_run_index
    seeds = range(first_seed, first_seed + plan.run_count)
    runs, value_measures = _run_and_measure(world, plan, seeds, on_progress)
    records = _build_run_records(world, plan, seeds, runs)

    # A slice avoids the copy that a mask makes.
    finite_index = ~runs.has_diverged if runs.has_diverged.any() else slice(None)
    sums = {}
    for name in plan.measures:
        if name in value_measures:
            values = value_measures[name][finite_index]
            run_curves = curves.build_mean_curves(values, None, plan.window, plan.smoothing_window)
        else:
            run_curves = _build_total_curves(plan, name, runs.totals, finite_index)
        for part in RUN_PARTS:
            records[f"{part}_{MEASURES[name].key}"][finite_index] = run_curves.parts[part]
        sums[name, 1] = compute_curve_sums(run_curves.values)
        if run_curves.smoothed is not None:
            sums[name, plan.smoothing_window] = compute_curve_sums(run_curves.smoothed)
    return BatchResult(
        records, sums, None if plan.first_run_index else _extract_first_run(runs, "", first_seed)
    )


def _build_total_curves(
    plan: BatchPlan, measure: str, totals: Mapping[str, FloatArray], run_index: BoolArray | slice
) -> RunCurves:
    """Return the curves of `measure` from `SeedRuns.totals`, for the runs in `run_index`."""
    windows = plan.window, plan.smoothing_window
    if MEASURES[measure].is_cumulative:
        rewards = totals["reward" if plan.budget.is_in_steps else "return"]
        return curves.build_cumulative_curves(rewards[run_index], plan.window)
    measure_totals = totals[measure][run_index]
    if plan.budget.is_in_steps:
        episode_counts = totals["episodes"][run_index]
        return curves.build_sampled_episode_curves(measure_totals, episode_counts, *windows)
    return curves.build_mean_curves(np.diff(measure_totals), measure_totals, *windows)


def _run_and_measure(
    world: MDP, plan: BatchPlan, seeds: range, on_progress: ProgressCallback
) -> tuple[SeedRuns, dict[str, FloatArray]]:
    """Run `seeds`. Return the runs, and each value-based measure as a [run, point] array."""
    final_world = get_final_world(world, plan.settings, plan.budget)
    settings, max_steps = plan.settings, plan.settings.actor.max_steps
    value_measures: dict[str, FloatArray] = {}
    scorer, policy_source = None, None
    if "greedy-return" in plan.measures:
        # The greedy policy is this variant's, its leader's, or (None) a constant one.
        policy_source = find_greedy_action_source(world, settings)
        scorer = _GreedyScorer(world, final_world, plan, on_progress)
        if policy_source and policy_source is not settings:
            leader_options = MetricOptions(on_greedy_policies=scorer.add_policies)
            run_seeds(
                world, policy_source, seeds, plan.budget, leader_options, lambda _: on_progress(0)
            )
    on_greedy_policies = scorer.add_policies if scorer and policy_source is settings else None
    metric_options = MetricOptions(
        plan.reference, "start-value" in plan.measures, on_greedy_policies
    )
    runs = run_seeds(world, settings, seeds, plan.budget, metric_options, on_progress)
    if scorer:
        scorer.flush_policies()
        value_measures["greedy-return"] = scorer.returns
        if not policy_source:
            preferences = runs.action_preferences[0]
            scorer.returns.fill(compute_greedy_return(final_world, preferences, max_steps))
    if runs.rms_error is not None:
        value_measures["error"] = runs.rms_error
    if runs.start_value is not None:
        value_measures["start-value"] = runs.start_value
    return runs, value_measures


def list_batch_kernels(
    world: MDP, settings: Settings, measures: Sequence[str], budget: Budget
) -> list[Kernel]:
    """Return the compilable kernels that `run_batch` uses for these arguments."""
    value_measures = {name for name in measures if MEASURES[name].is_value_based}
    leader_kernels = []
    if (
        "greedy-return" in value_measures
        and (policy_source := find_greedy_action_source(world, settings)) is not settings
    ):
        value_measures.discard("greedy-return")
        leader_kernels = (
            list_required_kernels(world, policy_source, True, budget.is_in_steps)
            if policy_source
            else []
        )
    return (
        list_required_kernels(world, settings, bool(value_measures), budget.is_in_steps)
        + leader_kernels
    )


class _GreedyScorer:
    """Fills `returns` [run, point]. It buffers policies, which are quicker to evaluate in bulk."""

    def __init__(
        self, world: MDP, final_world: MDP, plan: BatchPlan, on_progress: ProgressCallback
    ) -> None:
        def is_cancelled() -> bool:
            on_progress(0)  # raises if the job is cancelled
            return False

        max_steps = plan.settings.actor.max_steps
        self.returns = np.zeros((plan.run_count, plan.budget.point_count))
        self._evaluate = exact.make_greedy_evaluator(final_world.table, max_steps, is_cancelled)
        self._kernels = list_batch_kernels(world, plan.settings, plan.measures, plan.budget)
        self._policies: list[NDArray[np.uint32]] = []
        self._indices: list[IntArray] = []  # into the flattened `returns`

    def add_policies(self, run: int, point: int, policies: NDArray[np.uint32]) -> None:
        """Buffer the `policies` of `run` that start at `point`."""
        self._policies.append(policies.copy())
        self._indices.append(run * self.returns.shape[1] + point + np.arange(len(policies)))
        if sum(buffered.size for buffered in self._policies) >= _POLICY_BUFFER_SIZE:
            self.flush_policies()

    def flush_policies(self) -> None:
        """Evaluate the buffered policies, with numba if the learning has loaded it."""
        if self._policies:
            executor = get_compiled_executor() if engine.is_compiled(self._kernels) else None
            returns = self._evaluate(np.concatenate(self._policies), executor)
            self.returns.flat[np.concatenate(self._indices)] = returns
            self._policies, self._indices = [], []


def _build_run_records(world: MDP, plan: BatchPlan, seeds: range, runs: SeedRuns) -> np.ndarray:
    """Build a record for each of `runs`, with the fields of the measures left at zero."""
    table = world.table
    records = np.zeros(plan.run_count, make_run_dtype(plan.measures))
    records["seed"], records["steps"] = np.arange(seeds.start, seeds.stop), runs.step_counts
    records["falls"], records["goals"] = runs.fall_counts, runs.goal_counts
    if plan.budget.is_in_steps:
        records["episodes"] = runs.totals["episodes"][:, -1]
    else:
        records["episodes"], records["first_length"] = (
            plan.budget.count,
            runs.totals["length"][:, 1],
        )
    start_values, weights = runs.values[:, table.outcomes.start_states], table.start_weights
    mean_values = start_values.mean(axis=2, where=start_values != -np.inf)
    records["start_value"] = np.average(start_values.max(axis=2), axis=1, weights=weights)
    records["start_mean_q"] = np.average(mean_values, axis=1, weights=weights)
    _fill_path_fields(records, world, plan.settings, runs)
    return records


def _fill_path_fields(records: np.ndarray, world: MDP, settings: Settings, runs: SeedRuns) -> None:
    """Write the outcome, the length and the end state of each run's greedy path to `records`."""
    fields = records[["end", "path_steps", "path_end_state"]]

    def describe_path(run: int) -> tuple[int, int, int]:
        table = world.get_stage(runs.step_counts.item(run) - 1).table
        path = find_greedy_path(table, runs.action_preferences[run])
        return PATH_OUTCOMES.index(path.outcome), len(path.actions), path.end_state

    if world.change_steps:  # the runs may end in different stages
        fields[:] = list(map(describe_path, range(len(records))))
    elif settings.algorithm.value_kind == "V":  # they share one policy
        fields[:] = describe_path(0)
    else:
        lengths, fields["path_end_state"] = find_paths_to_goal(world.table, runs.action_preferences)
        fields["end"], fields["path_steps"] = GOAL_CODE, lengths
        for run in np.flatnonzero(lengths == 0).tolist():
            fields[run] = describe_path(run)
    fields["end"][runs.has_diverged] = DIVERGED_CODE
