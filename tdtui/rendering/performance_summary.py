"""Sentences that compare learners, for the lab and for a race."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdtui.experiments.limits import compute_default_window
from tdtui.experiments.measures import MEASURES, is_prediction
from tdtui.experiments.result import Estimate, Result, estimate_mean
from tdtui.experiments.summary_tables import choose_decimal_count
from tdtui.formatting import format_decimal
from tdtui.learning.learner import Learner
from tdtui.solver.path import find_greedy_path

NOISE_CAVEAT = "may be noise"  # where confidence intervals overlap
_MIN_WINDOW_EPISODES = 10  # the minimum sample for comparing lanes
_REFERENCE_TOLERANCE = 0.1  # relative margin by which a return must exceed the reference level


@dataclass(frozen=True)
class PerformanceSummary:
    """How one learner has done, by one measure."""

    label: str
    late: Estimate  # per episode, at the end; for a cumulative measure, the total
    overall: Estimate | None  # per episode, over the whole run
    falls: Estimate | None
    path_length: int | None  # the steps of its greedy path, if that reaches a goal
    reference_level: float | None  # the score of the reference solution

    @classmethod
    def from_result(
        cls, label: str, result: Result, measure: str, reference_level: float | None
    ) -> PerformanceSummary | None:
        """Summarise `measure` over the seeds of `result`. Return None if every seed diverged."""
        late = result.estimate(measure, "mean" if MEASURES[measure].is_cumulative else "late")
        if late is None:
            return None
        if measure == "return" and is_prediction(result.settings):
            reference_level = None  # it has no policy to find
        commonest = next(iter(result.paths), None)
        path = commonest if isinstance(commonest, int) else None
        return cls(
            label, late, result.estimate(measure, "mean"), result.falls, path, reference_level
        )

    @classmethod
    def from_learner(
        cls, label: str, lane: Learner, measure: str, episodes: int, reference_level: float | None
    ) -> PerformanceSummary | None:
        """Summarise a cumulative `measure` over the last of `episodes`. Return None if too few."""
        window = compute_default_window(episodes)
        if window < _MIN_WINDOW_EPISODES:
            return None
        last = slice(episodes - window, episodes + 1)
        late = estimate_mean(np.diff(lane.get_totals(measure)[last]).astype(float))
        falls = estimate_mean(np.diff(lane.get_totals("falls")[last]).astype(float))
        assert late is not None
        if is_prediction(lane.settings) or lane.is_frozen:
            reference_level = None  # it has no policy to find
        path = find_greedy_path(lane.world.table, lane.action_preferences)
        steps = (
            len(path.actions)
            if path.outcome == "goal" and not lane.world.table.has_random_moves
            else None
        )
        return cls(label, late, None, falls, steps, reference_level)


def describe_comparison(
    summaries: Sequence[PerformanceSummary], measure: str, focus_index: int = 0
) -> list[str]:
    """Return sentences that compare `summaries` by `measure`, the most important first.

    A learner is called better only if the confidence intervals do not overlap. `focus_index` is the
    selected learner.
    """
    if not summaries:
        return []
    focused, direction = summaries[focus_index], MEASURES[measure].direction
    if not direction:
        return [_describe_start_value(focused)]
    ranked = sorted(summaries, key=lambda summary: -direction * summary.late.mean)
    sentences = (
        [_describe_leader(ranked, measure)]
        if len(ranked) > 1
        else [_describe_score(focused, measure)]
    )
    if len(ranked) > 1 and _is_significantly_better(ranked[0].late, ranked[1].late, measure):
        sentences += _describe_learning_speed(ranked, measure)
    if measure != "return":
        return sentences
    if _exceeds_reference(focused):
        return [_describe_unconverged(focused), *sentences]
    if _exceeds_reference(ranked[0]):
        return [_describe_unconverged(ranked[0]), *sentences]
    for other in ranked:
        for safe, short in ((focused, other), (other, focused)):
            if _wins_by_safer_path(safe, short):
                longer = f"{safe.label} takes a longer path than {short.label}"
                if safe is ranked[0] and _is_significantly_greater(safe.late, ranked[1].late):
                    sentences[0] = f"It scores {_describe_lead(ranked, measure)}."
                return [f"{longer}, but falls less: a higher return.", *sentences]
    return sentences


def _format_numbers(*values: float) -> list[str]:
    decimals = choose_decimal_count(values)
    return [format_decimal(value, decimals) for value in values]


def _is_significantly_greater(high: Estimate | None, low: Estimate | None) -> bool:
    """Tell whether the confidence interval of `high` lies entirely above that of `low`."""
    if high is None or low is None or high.margin is None or low.margin is None:
        return False
    return high.mean - high.margin > low.mean + low.margin


def _is_significantly_better(one: Estimate | None, other: Estimate | None, measure: str) -> bool:
    return (
        _is_significantly_greater(one, other)
        if MEASURES[measure].direction > 0
        else _is_significantly_greater(other, one)
    )


def _describe_score(summary: PerformanceSummary, measure: str) -> str:
    [late] = _format_numbers(summary.late.mean)
    period = "at the end" if MEASURES[measure].is_cumulative else "in the last episodes"
    return f"{summary.label}'s {MEASURES[measure].label} is {late} {period}."


def _describe_lead(ranked: Sequence[PerformanceSummary], measure: str) -> str:
    """Return a phrase with the scores of the first two of `ranked`."""
    best, next_best = _format_numbers(ranked[0].late.mean, ranked[1].late.mean)
    score = MEASURES[measure].value_template.format(best)
    return f"{score}, against {ranked[1].label}'s {next_best}"


def _describe_leader(ranked: Sequence[PerformanceSummary], measure: str) -> str:
    first, second, *_ = ranked
    definition = MEASURES[measure]
    best, next_best = _format_numbers(first.late.mean, second.late.mean)
    if _is_significantly_better(first.late, second.late, measure):
        return f"{first.label} {definition.leader_phrase}: {_describe_lead(ranked, measure)}."
    tied = [
        summary
        for summary in ranked
        if not _is_significantly_better(first.late, summary.late, measure)
    ]
    if best_overall := _find_best_overall(tied, measure):
        others = [summary.label for summary in tied if summary is not best_overall]
        rivals = others[0] if len(others) == 1 else "the others"
        return f"{best_overall.label} ends about level with {rivals}, but learns sooner."
    if best == next_best:
        return f"{first.label} and {second.label} are tied in {definition.heading}."
    return f"{first.label} leads, but the gap in {definition.heading} {NOISE_CAVEAT}."


def _find_best_overall(
    candidates: Sequence[PerformanceSummary], measure: str
) -> PerformanceSummary | None:
    for candidate in candidates:
        others = [other for other in candidates if other is not candidate]
        if all(
            _is_significantly_better(candidate.overall, other.overall, measure) for other in others
        ):
            return candidate
    return None


def _describe_learning_speed(ranked: Sequence[PerformanceSummary], measure: str) -> list[str]:
    """Describe who leads over the whole run, unless the final episodes already explain it."""
    first, second, *_ = ranked
    best_overall = _find_best_overall(ranked, measure)
    if best_overall is None or first.overall is None or second.overall is None:
        return []
    if best_overall is not first:
        return [f"{best_overall.label} does best over the whole run."]
    lead, final_lead = first.overall.mean - second.overall.mean, first.late.mean - second.late.mean
    return ["It also learns sooner."] if abs(lead) > 3 * abs(final_lead) else []


def _describe_start_value(focused: PerformanceSummary) -> str:
    if focused.reference_level is None:
        return f"{focused.label} values the start at {_format_numbers(focused.late.mean)[0]}."
    learned, true = _format_numbers(focused.late.mean, focused.reference_level)
    return f"{focused.label} values the start at {learned}; the true value is {true}."


def _exceeds_reference(summary: PerformanceSummary) -> bool:
    """Tell whether the return exceeds the reference level, which implies non-convergence."""
    if summary.reference_level is None:
        return False
    tolerance = max(_REFERENCE_TOLERANCE * abs(summary.reference_level), 1e-9)
    return _is_significantly_greater(summary.late, Estimate(summary.reference_level, tolerance))


def _describe_unconverged(summary: PerformanceSummary) -> str:
    assert summary.reference_level is not None
    current, reference = _format_numbers(summary.late.mean, summary.reference_level)
    returns = f"its return is {current} now, {reference} with true values"
    return f"{summary.label} has not converged: {returns}."


def _wins_by_safer_path(safe: PerformanceSummary, short: PerformanceSummary) -> bool:
    """Tell whether `safe` has a longer path than `short`, yet fewer falls and a higher return."""
    if (
        safe.path_length is None
        or short.path_length is None
        or safe.path_length <= short.path_length
        or _exceeds_reference(safe)
    ):
        return False
    return _is_significantly_greater(safe.late, short.late) and _is_significantly_greater(
        short.falls, safe.falls
    )
