"""A diagnosed trace in the indices of a world: all that a `TraceLearner` replays."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdtui.checker.analysis.targets import TargetRule
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings
from tdtui.checker.diagnose import Diagnosis, diagnose_trace
from tdtui.checker.parsing.agent_history import (
    CONTINUING,
    STOPPED,
    TERMINATED,
    RoundingTolerance,
    number_rows,
)
from tdtui.checker.parsing.key_mapping import KeyMapping
from tdtui.checker.parsing.trace import Label, Trace, read_trace
from tdtui.checker.parsing.world_mapping import UNMAPPED, WorldMapping, infer_world_mapping
from tdtui.checker.replay.estimated_reference import EstimatedReference, assess_estimate
from tdtui.checker.replay.estimated_world import EstimatedWorld, estimate_world
from tdtui.checker.replay.settings import find_settings
from tdtui.checker.reporting.verdict import Verdict
from tdtui.checker.world_comparison import WorldComparison, compare_with_world, find_nearest_outcome
from tdtui.errors import InputError
from tdtui.learning.step_record import TRUNCATED
from tdtui.settings import Settings
from tdtui.worlds.mdp import MDP, split_by_stage
from tdtui.worlds.transitions import REACHED_GOAL, TERMINAL, FloatArray, IntArray

_MAX_DISPLAY_VALUE = 1e30  # the renderer cannot draw infinities

# A step's changes end at the index `change_stop`, and begin where those of the step before end.
STEP_TYPE = np.dtype(
    [(name, np.int32) for name in ("S", "A", "S2", "A2", "events", "landing_state")]
    + [(name, np.float64) for name in ("R", "alpha", "epsilon", "td_error")]
    + [("change_stop", np.int64), ("is_learning", np.bool_)],
    align=True,
)
CHANGE_TYPE = np.dtype([("pair", np.int64), ("value", np.float64), ("is_nan", np.bool_)])


@dataclass(frozen=True)
class TraceOptions:
    """What the user says about a trace."""

    world: MDP | None
    action_names: Sequence[str] | None
    declared_settings: DeclaredSettings


@dataclass(frozen=True, eq=False)
class LabelIndex:
    """How the labels of steps that are recorded later convert to the world's indices."""

    key_mapping: KeyMapping
    mapping: WorldMapping
    state_by_key: dict[Label, int]
    initial_rows: dict[Label, FloatArray]  # by key, of the table's states that the world lacks
    change_count: int  # the trace's changes that the recording covers


@dataclass(frozen=True, eq=False)
class Recording:
    world: MDP
    comparison: WorldComparison
    estimate: EstimatedWorld | None  # set if the world is estimated from the trace
    reference: EstimatedReference | None  # likewise
    verdict: Verdict
    settings: Settings
    unknown_keys: frozenset[str]
    rounding: RoundingTolerance
    initial_values: FloatArray
    steps: NDArray[Any]  # of STEP_TYPE
    changes: NDArray[Any]  # of CHANGE_TYPE
    checked_step_count: int  # those that `verdict` covers; any others were appended later
    has_table_reset: bool  # the trace goes on with a new table, which is not shown
    label_index: LabelIndex


def load_recording(
    path: str | os.PathLike[str], options: TraceOptions, is_growing: bool = False
) -> Recording:
    """Read and diagnose the trace at `path`. See `build_recording`."""
    return build_recording(read_trace(path), options, is_growing)


def build_recording(trace: Trace, options: TraceOptions, is_growing: bool = False) -> Recording:
    """Diagnose `trace`, and map it to the given world, its header's, or else an estimated one.

    If `is_growing`, leave out a last step whose update has not been written yet.
    """
    diagnosis = diagnose_trace(trace, options.declared_settings)
    history, estimate, reference = diagnosis.history, None, None
    ending = history.ending
    if mapping := _map_to_known_world(diagnosis, options):
        comparison = compare_with_world(history, mapping)
    else:
        model = diagnosis.mdp
        method, may_try_more = diagnosis.hypothesis.expected, is_growing and not trace.is_complete
        is_masked = bool(method and method.target.is_masked and not may_try_more)
        estimate, states = estimate_world(history, model, options.action_names, is_masked)
        reference = assess_estimate(history, model, estimate)
        mapping = WorldMapping(estimate.build_mdp(), states, np.arange(len(history.actions)))
        comparison = WorldComparison(mapping.world, "", False, False)
        is_terminated = model.is_terminated[model.step_rows] & (ending != CONTINUING)
        ending = np.where(is_terminated, TERMINATED, ending)
    settings, unknown_keys = find_settings(diagnosis, mapping.world)

    steps = np.zeros(len(history), STEP_TYPE)
    steps["S"], steps["S2"] = mapping.states[history.S], mapping.states[history.S2]
    steps["A"], steps["R"] = mapping.actions[history.A], history.R
    A2 = _infer_next_actions(diagnosis)
    steps["A2"] = mapping.actions[A2].clip(0)
    steps["alpha"], steps["epsilon"] = _compute_rates(diagnosis, settings).T
    steps["is_learning"] = history.is_learning
    assign_events(steps, ending, None if estimate else mapping.world)
    if ending[-1] == STOPPED:  # the trace merely stops
        steps["events"][-1] &= ~TRUNCATED
    steps["td_error"] = _list_td_errors(diagnosis, steps, A2)

    pairs = mapping.map_entries(history.column_count)[history.change_pairs]
    display_steps = _compute_display_steps(diagnosis)
    order = np.argsort(display_steps, kind="stable")
    order = order[pairs[order] != UNMAPPED]
    changes = np.zeros(len(order), CHANGE_TYPE)
    changes["pair"], changes["value"] = pairs[order], clamp_to_finite(history.new_values[order])
    changes["is_nan"] = np.isnan(history.new_values[order])
    steps["change_stop"] = np.searchsorted(display_steps[order], np.arange(len(steps)), "right")

    table = history.get_table_at(0)
    table = clamp_to_finite(np.where(np.isnan(table), settings.q0, table))
    keys = list(zip(history.state_keys, mapping.states.tolist(), table, strict=True))
    step_count = history.known_step_count if is_growing else len(steps)
    return Recording(
        comparison.labelled_world,
        comparison,
        estimate,
        reference,
        diagnosis.verdict,
        settings,
        unknown_keys,
        history.rounding,
        np.nan_to_num(mapping.map_table(table), nan=settings.q0),
        steps[:step_count],
        changes,
        step_count,
        history.has_table_reset,
        LabelIndex(
            history.key_mapping,
            mapping,
            {key: state for key, state, _ in keys if state != UNMAPPED},
            {key: row for key, state, row in keys if state == UNMAPPED},
            trace.change_offsets[history.known_step_count],
        ),
    )


def _map_to_known_world(diagnosis: Diagnosis, options: TraceOptions) -> WorldMapping | None:
    """Map the trace to the given world or its header's. Return None if only the header's fails."""
    try:
        return infer_world_mapping(diagnosis.history, options.world, options.action_names)
    except InputError:
        header = diagnosis.history.trace.header
        if options.world or (options.action_names and ("world" in header or "gym" in header)):
            raise
        return None


def assign_events(steps: NDArray[Any], ending: IntArray, world: MDP | None, first: int = 0) -> None:
    """Set the events and landing states of `steps`, whose index in the trace starts at `first`."""
    stages = split_by_stage(world, first, first + len(steps)) if world else [(None, slice(None))]
    for stage, indices in stages:
        _assign_stage_events(steps[indices], ending[indices], stage)


def _assign_stage_events(steps: NDArray[Any], ending: IntArray, world: MDP | None) -> None:
    """Set the events and landing states of `steps`, from each one's `ending` in the trace and the
    nearest outcome in `world`."""
    steps["landing_state"] = steps["S2"]
    events = np.where(ending == TERMINATED, REACHED_GOAL, 0)
    if world:
        reward_ids = np.unique(steps["R"], return_inverse=True)[1]
        ids = number_rows(steps["S"], steps["A"], steps["S2"], reward_ids)
        distinct = steps[np.unique(ids, return_index=True)[1]]
        outcomes = world.table.outcomes
        for i, (S, A, R, S2) in enumerate(distinct[["S", "A", "R", "S2"]].tolist()):
            if (outcome := find_nearest_outcome(world, S, A, R, S2)) is not None:
                distinct["landing_state"][i] = outcomes.landing_state[outcome]
                distinct["events"][i] = outcomes.events[outcome]
        steps["landing_state"], events = distinct["landing_state"][ids], distinct["events"][ids]
    is_terminated = (ending == TERMINATED) | ((ending != CONTINUING) & (events & TERMINAL != 0))
    end_events = np.select([is_terminated, ending != CONTINUING], [TERMINAL, TRUNCATED])
    steps["events"] = events & ~TERMINAL | end_events


def clamp_to_finite(values: FloatArray) -> FloatArray:
    """Return `values` with NaN as 0, clipped to ±`_MAX_DISPLAY_VALUE`."""
    finite: FloatArray = np.clip(np.nan_to_num(values), -_MAX_DISPLAY_VALUE, _MAX_DISPLAY_VALUE)
    return finite


def _compute_display_steps(diagnosis: Diagnosis) -> IntArray:
    """Return the step at which to display each change: a delayed one at the step it belongs to."""
    history, method = diagnosis.history, diagnosis.hypothesis.expected
    if not method or not method.updates.timing.delay or not len(method.updates):
        return history.change_steps
    updates, size = method.updates, len(history.initial_values)
    if method.updates.trace_rule:
        display_steps = np.arange(len(history))
        display_steps[updates.update_step] = updates.last_reward_step
        return display_steps[history.change_steps]
    display_step_by_key = dict(
        zip(
            (updates.update_step * size + updates.pair).tolist(),
            updates.last_reward_step.tolist(),
            strict=True,
        )
    )
    changes = zip(history.change_steps.tolist(), history.change_pairs.tolist(), strict=True)
    return np.array(
        [display_step_by_key.get(step * size + pair, step) for step, pair in changes], int
    )


def _infer_next_actions(diagnosis: Diagnosis) -> IntArray:
    """Return A′ by step. At a truncation, choose the action that best fits the recorded update."""
    history, method = diagnosis.history, diagnosis.hypothesis.expected
    A2 = np.roll(history.A, -1)
    if method and history.value_kind == "Q":
        final_updates = method.updates[~method.updates.is_continuing & method.updates.is_isolated]
        rule = method.target
        alpha, _ = method.alpha.estimate_values(final_updates)
        error = TargetRule(Bootstrap.ANY, rule.gamma).compute_td_errors(final_updates)
        error = error + (rule.gamma**final_updates.reward_count)[:, None] * clamp_to_finite(
            final_updates.next_values
        )
        A2[final_updates.last_reward_step] = np.abs(
            alpha[:, None] * error - final_updates.change[:, None]
        ).argmin(axis=1)
    return A2


def _list_td_errors(diagnosis: Diagnosis, steps: NDArray[Any], A2: IntArray) -> FloatArray:
    """Return the δ of the pair of each of `steps`, or NaN where the analysis has none."""
    errors, method = np.full(len(steps), np.nan), diagnosis.hypothesis.expected
    if not method or not len(method.updates) or diagnosis.verdict.has_reward_mismatch:
        return errors
    updates, target = method.updates, replace(method.target, is_masked=False)
    # The analysis bootstraps only within an episode, and the textbook also at a truncation.
    cut = updates[steps["events"][updates.last_reward_step] & TRUNCATED != 0]
    epsilon = steps["epsilon"][cut.last_reward_step, None]
    with np.errstate(all="ignore"):  # recorded values may be infinite or NaN
        errors[updates.step] = target.compute_td_errors(updates)[:, 0]
        estimates = target.compute_estimates(cut.next_values, epsilon, np.True_[None])
        columns = np.minimum(A2[cut.last_reward_step], estimates.shape[1] - 1)
        errors[cut.step] += target.compute_discount(cut) * estimates[np.arange(len(cut)), columns]
    return errors


def _compute_rates(diagnosis: Diagnosis, settings: Settings) -> FloatArray:
    """Return α and ε at each step, as an array of shape [step, 2]."""
    rates = np.tile([settings.alpha, settings.epsilon], (len(diagnosis.history), 1))
    if (method := diagnosis.hypothesis.expected) and len(method.updates):
        for column, schedule in enumerate((method.alpha, method.target.epsilon)):
            if not schedule.is_constant:
                rates[:, column] = schedule.interpolate_by_step(method.updates)
    return rates
