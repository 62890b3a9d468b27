"""The sentences that explain the lab's chart."""

from collections.abc import Sequence

from tdtui.errors import format_speedup_hint
from tdtui.experiments.measures import MEASURES, have_equal_returns
from tdtui.experiments.summary_tables import format_percent
from tdtui.formatting import format_count
from tdtui.learning.jit import engine
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.rendering.panels.lab_summary import VariantEntry
from tdtui.rendering.performance_summary import PerformanceSummary, describe_comparison
from tdtui.ui.action_screen import capitalize_message
from tdtui.ui.lab.plan import LabPlan
from tdtui.ui.lab.runner import LabRunner
from tdtui.ui.status import Severity


def interpret_results(
    plan: LabPlan, runner: LabRunner, entries: Sequence[VariantEntry]
) -> tuple[list[str], Severity]:
    """Return sentences about the selected variant, most important first, and their severity."""
    selected = entries[plan.variant_index]
    if isinstance(runner.failure, UserRuleError):
        return [runner.failure.summary, f"The line is: {runner.failure.source_line}"], "error"
    if runner.failure:
        return [capitalize_message(str(runner.failure))], "error"
    if selected.result is None or (not runner.is_done and runner.is_late):
        return [_describe_progress(runner, selected.result is not None)], "hint"
    if selected.result.diverged:
        diverged_text = (
            f"{selected.result.diverged:,} of {format_count(selected.result.runs, 'seed')} diverged"
        )
        return [
            f"{selected.label}: {diverged_text}, and no mean includes them.",
            "o opens one.",
        ], "error"
    if runner.warning:
        return [capitalize_message(runner.warning)], "error"
    for entry in entries:
        if entry.result and not entry.result.diverged and not entry.result.estimate(plan.measure):
            reason = f"{entry.label} has no curve, since a seed finished no episode."
            return [reason, "See the cumulative reward tab."], "info"
    if explanation := _explain_identical_curves(plan):
        return [explanation], "info"

    summaries = [
        PerformanceSummary.from_result(
            entry.label, entry.result, plan.measure, entry.reference_level
        )
        if entry.result and entry.is_stale == selected.is_stale
        else None
        for entry in entries
    ]
    selected_index = sum(1 for summary in summaries[: plan.variant_index] if summary)
    sentences = describe_comparison(
        [summary for summary in summaries if summary], plan.measure, selected_index
    )
    if loop_share := selected.result.loop_share:
        sentences.append(
            f"{selected.label}'s greedy path loops in {format_percent(loop_share)} of the seeds."
        )
    return sentences, "info"


def _describe_progress(runner: LabRunner, has_result: bool) -> str:
    if runner.is_compiling and not has_result:
        return "The seeds follow once the fast engine is compiled."
    if runner.is_compiling:
        return "These are the first seeds. The rest follow once the fast engine is compiled."
    if runner.is_late and engine.is_installable():
        return format_speedup_hint()
    return "Learning. Each seed is one run from scratch, with its own random numbers."


def _explain_identical_curves(plan: LabPlan) -> str:
    """Return why `plan.measure` cannot distinguish the variants, or '' if it can."""
    if plan.shares_steps and not MEASURES[plan.measure].is_value_based:
        return "All take the same steps, so the lines are one. See the error tab."
    if plan.measure == "return" and have_equal_returns(plan.world, plan.variants):
        return "Here long and short paths have the same return. See the steps tab."
    return ""
