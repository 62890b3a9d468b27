"""The sentence that says what the planner has just done, in a long and a short wording."""

import numpy as np

from tdtui.formatting import format_count, format_significant
from tdtui.planning.planner import Planner
from tdtui.planning.settings import MAX_SWEEPS, THETA
from tdtui.rendering.panels.labels import format_state_label
from tdtui.settings import make_default_settings
from tdtui.ui.plan.session import PlanSession
from tdtui.ui.status import Severity


def describe_progress(plan: PlanSession) -> tuple[list[str], Severity]:
    """Return ever shorter wordings of the message, and its severity."""
    planner = plan.planner
    if plan.is_seeking:
        return ["Running. space stops."], "hint"
    if planner.is_finished:
        return _describe_end(planner)
    if not planner.backup_count:
        keys = "s backs up one state, n a whole sweep."
        if plan.settings.method == "value-iteration" and _has_default_policy(plan):
            hint = "This finds optimal values. For a policy's values, change the method."
            return [f"{hint} {keys}", hint], "info"
        return [f"Every value starts at 0. {keys}", keys], "info"
    if plan.is_fast:
        return [_describe_start_value(planner)], "info"
    table, state = planner.problem.table, plan.inspected_state
    if not plan.is_playing and table.is_actionable[state] and not table.is_reachable[state]:
        return ["No episode acts from this state, but a sweep backs up the whole model."], "info"
    if plan.is_stepping or not planner.is_sweep_complete:
        return _describe_backup_rule(planner), "info"
    return _describe_sweep(planner), "info"


def _has_default_policy(plan: PlanSession) -> bool:
    """Return whether the world is meant for prediction: its defaults name a policy to follow."""
    return make_default_settings(plan.world).policy != "own"


def _describe_start_value(planner: Planner) -> str:
    value = planner.problem.compute_start_value(planner.values)
    return f"Start value {format_significant(value, noise=0)}."


def _describe_end(planner: Planner) -> tuple[list[str], Severity]:
    problem, sweep_count = planner.problem, planner.final_index
    if sweep_count is None:
        return [f"Not converged after {MAX_SWEEPS:,} sweeps, the limit. Use a lower γ."], "error"
    if wordings := problem.describe_warning(planner.sweep):
        return wordings, "error"
    heading = f"Converged after {format_count(sweep_count, 'sweep')}"
    reason = f"no value changed by {format_significant(THETA)} or more"
    if problem.settings.method == "policy-iteration":
        reason = "the policy is stable"
    start = _describe_start_value(planner)
    return [f"{heading}: {reason}. {start}", f"{heading}. {start}"], "notice"


def _describe_backup_rule(planner: Planner) -> list[str]:
    if planner.sweep.stage == "improvement":
        return ["Improvement: each state takes its best actions."]
    if planner.problem.settings.is_in_place:
        return [
            "In place: each backup reads the newest values, even those of this sweep.",
            "In place: each backup reads the newest values.",
        ]
    return [
        "Synchronous: each backup reads the values from before this sweep.",
        "Synchronous: each backup reads old values.",
    ]


def _describe_sweep(planner: Planner) -> list[str]:
    sweep, previous = planner.sweep, planner.previous
    if sweep.stage == "improvement":
        count = int((sweep.policy != previous.policy).any(axis=1).sum())
        if not count:
            return ["The policy is unchanged, but its values have not converged yet."]
        changed = f"The policy changed in {format_count(count, 'state')}"
        return [f"{changed}, so it must be evaluated again.", f"{changed}."]
    start = _describe_start_value(planner)
    if planner.problem.is_evaluated(sweep):
        if sweep.is_converged:
            return [
                f"The policy's values have converged, so improvement is next. {start}",
                "The policy's values have converged, so improvement is next.",
            ]
        limit = format_count(sweep.stage_length, "sweep")
        return [f"Evaluation stops at its limit of {limit}, so improvement is next."]
    changes = np.abs(sweep.V - previous.V)
    values = format_count(int(np.count_nonzero(changes)), "value")
    name = format_state_label(planner.problem.world, int(changes.argmax()))
    largest = f"by up to {format_significant(sweep.max_change, 3, noise=0)}"
    return [
        f"This sweep changed {values}, {largest} at {name}. {start}",
        f"This sweep changed {values}, {largest}.",
    ]
