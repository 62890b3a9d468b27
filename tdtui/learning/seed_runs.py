"""Runs of one variant over many seeds, with no Python between the runs where that is possible."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tdtui.learning.budget import Budget
from tdtui.learning.jit import engine
from tdtui.learning.jit.compiler import Kernel, get_unrolled_action_count
from tdtui.learning.jit.seed_queue import SeedQueue
from tdtui.learning.kernel.agent import NONE, EpisodeTotals, MetricBuffers
from tdtui.learning.kernel.eligibility import MIN_TRACE
from tdtui.learning.kernel.loop import sample_start_state
from tdtui.learning.kernel.metrics import STEP_TOTAL_NAMES
from tdtui.learning.learner import UNLIMITED_STEPS, Learner
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.learning.totals import TotalsStore
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.settings import Settings
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

# Updates in one call of the loop: a twentieth of a second, so that a job can be stopped.
_COMPILED_BATCH_UPDATES, _INTERPRETED_BATCH_UPDATES = 2_000_000, 10_000
_GREEDY_BUFFER_SIZE = 2**21  # states × points whose greedy actions are held at a time
# The cost of a step of a user's rule, in built-in updates.
_USER_RULE_UPDATES = 4
_STATES_PER_UPDATE = 8  # rows of a dense trace table that add the cost of one update

ProgressCallback = Callable[[int], None]  # receives a count of new points; raises to cancel
# Receives a run index, a first point, and greedy-action bit masks as [point, state].
GreedyPolicyCallback = Callable[[int, int, np.ndarray[Any, np.dtype[np.uint32]]], None]


@dataclass(frozen=True)
class MetricOptions:
    """What to measure at each point of the budget, beside return, length and falls."""

    error_reference: ReferenceSolution | None = None
    records_start_value: bool = False
    on_greedy_policies: GreedyPolicyCallback | None = None

    def __bool__(self) -> bool:
        return bool(self.error_reference or self.records_start_value or self.on_greedy_policies)


@dataclass(frozen=True)
class SeedRuns:
    """Each array has a row for each seed. A diverged run's points mean nothing."""

    step_counts: IntArray
    fall_counts: IntArray
    goal_counts: IntArray
    has_diverged: BoolArray
    values: FloatArray  # [run, state, column], at the end; −∞ for a missing action
    action_preferences: FloatArray  # [run, state, action]: the same table, or for V the policy
    first_run_visits: IntArray  # of the first run
    # Running totals from 0, as [run, point + 1]: the return, length and falls of the finished
    # episodes. With a budget of steps, also "episodes" (their number) and "reward" (of all steps).
    totals: dict[str, FloatArray]
    rms_error: FloatArray | None  # [run, point]: the root mean square
    start_value: FloatArray | None  # [run, point]: V or max Q, the expectation over the starts


class _ResettableLearner(Learner):
    """A learner that is reset for each seed, since a new one costs as much as a short run."""

    queue: SeedQueue

    @cached_property
    def kernels(self) -> list[Kernel]:
        kernel, *leader_kernels = super().kernels
        return [_select_queue_kernel(kernel), *leader_kernels]

    @property
    def _keeps_totals(self) -> bool:
        """A budget of steps needs none, so its memory does not grow with the episodes."""
        metrics = self._agent.metrics
        return super()._keeps_totals and (metrics is None or not len(metrics.step_totals))

    def count_points(self, budget: Budget) -> int:
        return self._agent.status.sample_count if budget.is_in_steps else self.episode_count

    def advance_to_point(self, budget: Budget, point_count: int, max_step_count: int) -> None:
        """Advance until `point_count` points of `budget` are measured, or by `max_step_count`."""
        if budget.is_in_steps:
            remaining_count = budget.count_units(point_count) - self.step_count
            self.advance(min(max_step_count, remaining_count), UNLIMITED_STEPS)
        else:
            self.advance(max_step_count, point_count)

    def advance_queue(self, budget: Budget, step_limit: int) -> None:
        """Take `step_limit` steps in compiled code, of the current run and of those after it."""
        targets = (budget.count, UNLIMITED_STEPS)
        target_step, target_episode_count = targets if budget.is_in_steps else targets[::-1]
        self._ensure_capacity(step_limit)
        self._run_batch(target_step, target_episode_count, step_limit)

    def _run_batch(self, end_step: int, end_episode: int, step_limit: int = 0) -> None:
        if not (kernel := self.kernels[0]).has_seed_queue:
            super()._run_batch(end_step, end_episode)
            return
        arguments = self._agent, self.world.table.outcomes, None, end_step, end_episode
        call_compiled = partial(self.queue.call_compiled, step_limit=step_limit)
        engine.run_kernel(kernel, *arguments, call_compiled=call_compiled)

    def attach_queue(self, seeds: Sequence[int], budget: Budget) -> SeedQueue:
        """Create and return the queue of `seeds`. Any metric buffers must be attached first."""
        self._ensure_capacity(0)  # attaches the totals
        self.queue = SeedQueue(self._agent, seeds, budget.point_count)
        if self._leader:
            self._leader.attach_queue(seeds, budget)
        return self.queue

    def start_run(self, run: int) -> None:
        """Restore, in place, the state before the first step, with the seed of `run`."""
        self.queue.start_run(self._agent, run)
        if (workspace := self._agent.workspace) is not None:
            workspace.z.fill(0)
            workspace.M.fill(0)
            self._rule_scope.reset_state()
        if self.base_world.change_steps:
            self._update_stage()
        agent = self._agent
        agent.status.exploration_sample = agent.rng.random()
        agent.status.S = int(sample_start_state(agent, self.world.table.outcomes))
        if self._leader:
            self._leader.start_run(run)

    def store_result(self) -> None:
        self.queue.store_result(self._agent)

    def attach_metric_buffers(self, options: MetricOptions, budget: Budget) -> MetricBuffers:
        """Allocate and return buffers for the metrics in `options` at the points of `budget`.

        The kernel fills them. An unrequested metric gets an empty array.
        """
        point_count = budget.point_count
        self.totals = TotalsStore(min_page_length=point_count + 1)  # a run never leaves its page
        sample_steps = budget.axis.tolist() if budget.is_in_steps else []
        reference, state_count = options.error_reference, len(self.values)
        start_count = len(self.world.table.outcomes.start_states)
        start_weights = self.world.table.start_weights
        error_mask = reference.error_mask if reference else np.zeros((0, 0), bool)
        greedy_rows = (
            min(point_count, max(1, _GREEDY_BUFFER_SIZE // state_count))
            if options.on_greedy_policies
            else 0
        )
        buffers = MetricBuffers(
            reference_values=np.ascontiguousarray(
                np.where(error_mask, reference.values if reference else 0.0, 0.0)
            ),
            error_mask=np.ascontiguousarray(error_mask, float),
            squared_error=np.zeros(point_count if reference else 0),
            start_value=np.zeros(point_count if options.records_start_value else 0),
            start_weights=np.ones(start_count) if start_weights is None else start_weights,
            greedy_bits=np.zeros((greedy_rows, state_count), np.uint32),
            sample_steps=np.array([*sample_steps, NONE], np.int64),
            step_totals=np.zeros((len(sample_steps), len(STEP_TOTAL_NAMES))),
        )
        if options or budget.is_in_steps:
            self._agent = self._agent._replace(metrics=buffers)
        return buffers


def run_seeds(
    world: MDP,
    settings: Settings,
    seeds: Sequence[int],
    budget: Budget | int,
    metric_options: MetricOptions | None = None,
    on_progress: ProgressCallback = lambda _: None,
) -> SeedRuns:
    """Train a learner with `settings` on each of `seeds`. An integer `budget` is in episodes."""
    budget = budget if isinstance(budget, Budget) else Budget(budget)
    point_count = budget.point_count
    metric_options = metric_options or MetricOptions()
    learner = _ResettableLearner(world, settings, records_steps=False)
    buffers = learner.attach_metric_buffers(metric_options, budget)
    queue = learner.attach_queue(seeds, budget)
    kernels, updates_per_step = learner.kernels, estimate_updates_per_step(world, settings)
    on_greedy_policies = metric_options.on_greedy_policies
    # Scheduled changes and greedy policies need Python during each run.
    can_chain_runs = kernels[0].has_seed_queue and not (world.change_steps or on_greedy_policies)
    # Points whose greedy actions fit in the buffer.
    chunk_size = len(buffers.greedy_bits) or point_count
    first_visits = learner.visits
    finished_count = 0  # points, of all the runs

    learner.start_run(0)
    while finished_count < len(seeds) * point_count:
        is_compiled = engine.is_compiled(kernels)
        batch_updates = _COMPILED_BATCH_UPDATES if is_compiled else _INTERPRETED_BATCH_UPDATES
        step_limit = max(2, batch_updates // updates_per_step)
        if can_chain_runs and is_compiled and queue.run:  # the first run's visits are kept
            learner.advance_queue(budget, step_limit)
        else:
            first = learner.count_points(budget) // chunk_size * chunk_size
            last = min(first + chunk_size, point_count)
            learner.advance_to_point(budget, last, step_limit)
            if rule_error := learner.rule_error:
                raise rule_error
            if on_greedy_policies and learner.count_points(budget) == last:
                on_greedy_policies(queue.run, first, buffers.greedy_bits[: last - first])
        run_point_count = point_count if learner.has_diverged else learner.count_points(budget)
        previous_count, finished_count = finished_count, queue.run * point_count + run_point_count
        on_progress(finished_count - previous_count)
        if run_point_count == point_count:
            learner.store_result()
            if queue.run == 0:
                first_visits = learner.visits.copy()
            if queue.run + 1 < len(seeds):
                learner.start_run(queue.run + 1)

    results = queue.results
    status, values = results["status"][:, 0], results["values"]
    has_q = settings.algorithm.value_kind == "Q"
    return SeedRuns(
        step_counts=status["step_count"],
        fall_counts=status["fall_count"],
        goal_counts=status["goal_count"],
        has_diverged=status["has_diverged"],
        values=values,
        action_preferences=values
        if has_q
        else np.broadcast_to(learner.action_preferences, (len(seeds), *world.table.shape)),
        first_run_visits=first_visits,
        totals=_extract_totals(results, budget, status["has_diverged"]),
        rms_error=np.sqrt(results["squared_error"] / max(1.0, buffers.error_mask.sum()))
        if metric_options.error_reference
        else None,
        start_value=results["start_value"] if metric_options.records_start_value else None,
    )


def _extract_totals(
    results: np.ndarray, budget: Budget, has_diverged: BoolArray
) -> dict[str, FloatArray]:
    """Return `SeedRuns.totals` from `SeedQueue.results`, whose integer totals are overwritten."""
    totals = {}
    if budget.is_in_steps:
        for column, name in enumerate(STEP_TOTAL_NAMES):
            totals[name] = np.pad(results["step_totals"][:, :, column], ((0, 0), (1, 0)))
    else:
        for name, field in zip(CUMULATIVE_MEASURES, EpisodeTotals._fields, strict=True):
            totals[name] = results[field].view(float)  # in place, since a long run's are large
            totals[name][:] = results[field]
    for rows in totals.values():
        rows[has_diverged] = 0
    return totals


def _select_queue_kernel(kernel: Kernel) -> Kernel:
    """Return `kernel` with a seed queue, unless it has a user's rule, a leader or a follower."""
    is_independent = not (kernel.is_follower or kernel.has_monitor)
    return kernel._replace(has_seed_queue=kernel.is_built_in and is_independent)


def list_required_kernels(
    world: MDP, settings: Settings, collects_metrics: bool = False, is_in_steps: bool = False
) -> list[Kernel]:
    """List the kernels that `run_seeds` uses. `collects_metrics` is `bool(metric_options)`.

    `is_in_steps` is that of the budget.
    """
    action_count = get_unrolled_action_count(len(world.actions))
    has_missing_actions = world.table.action_mask is not None
    kernel = Kernel(
        settings.algorithm,
        has_monitor=False,
        collects_metrics=collects_metrics or is_in_steps,
        has_totals=not is_in_steps,
        is_follower=settings.leader is not None,
        unrolled_action_count=action_count,
        has_ragged_tables=settings.algorithm.is_user_defined and has_missing_actions,
    )
    if settings.leader is None:
        return [_select_queue_kernel(kernel)]
    leader_kernel = Kernel(
        settings.leader.algorithm,
        has_monitor=True,  # for its transition buffer
        collects_metrics=False,
        has_totals=False,
        is_follower=False,
        unrolled_action_count=action_count,
        has_ragged_tables=settings.leader.algorithm.is_user_defined and has_missing_actions,
    )
    return [kernel, leader_kernel]


def estimate_updates_per_step(world: MDP, settings: Settings) -> int:
    """Estimate the worst-case number of value updates per step."""
    memory_kinds, decay = settings.algorithm.memory_kinds, settings.gamma * settings.lam
    cost = estimate_updates_per_step(world, settings.leader) if settings.leader else 0
    if rule := get_user_rule(settings.algorithm):
        trace_cost = world.state_count // _STATES_PER_UPDATE if "z" in rule.argument_names else 0
        return cost + _USER_RULE_UPDATES + trace_cost
    if "traces" in memory_kinds:
        return cost + int(
            min(_compute_trace_lifetime(decay), world.state_count * len(world.actions))
        )
    if "window" in memory_kinds:
        is_sliding_window = settings.uses_setting("n") and settings.n < settings.max_steps
        return cost + (int(settings.n) if is_sliding_window else 2)
    if "queue" in memory_kinds:  # each update also examines its predecessors
        return cost + 1 + settings.planning * (1 + len(world.actions))
    return cost + 1 + (settings.planning if "model" in memory_kinds else 0)


def _compute_trace_lifetime(decay: float) -> float:
    """Return the number of steps until a trace with factor `decay` falls below MIN_TRACE."""
    if decay == 1:
        return math.inf
    return 1 + math.log(MIN_TRACE, decay) if decay else 1
