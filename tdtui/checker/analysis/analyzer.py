"""Which hypothesis best explains all the updates of a trace? This is the package's entry point.

A trace in which the previous step's pair changes fits two timings: 2-step SARSA, and SARSA applied
a step late. Each gets a hypothesis, and a complete one with the fewest defects is returned.
"""

from dataclasses import replace

import numpy as np

from tdtui.algorithms import ALGORITHMS
from tdtui.checker.analysis.defects import Defect, ValueDifference, make_spurious_difference
from tdtui.checker.analysis.fallback import compare_with_declared
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.hypothesis_search import explain_updates
from tdtui.checker.analysis.misplaced_updates import find_misplaced_update, find_state_mutation
from tdtui.checker.analysis.targets import TargetRule
from tdtui.checker.analysis.timing import describe_unusual_changes, iter_candidate_updates
from tdtui.checker.analysis.updates import UpdateTiming, build_expected_updates
from tdtui.checker.declared_settings import (
    SUPPORTED_ALGORITHMS,
    Bootstrap,
    DeclaredSettings,
    get_expected_window,
)
from tdtui.checker.parsing.agent_history import STOPPED, AgentHistory

_CONCLUSIVE_UPDATE_COUNT = 1000  # this many exact updates rule out other hypotheses
_DIVERGED_MAGNITUDE = 1e4  # a NaN after a value this large is attributed to divergence
_MIN_MISSED_UPDATE_COUNT = 10  # to report a table that never changes before any episode ends


def analyze_history(history: AgentHistory, declared_settings: DeclaredSettings) -> Hypothesis:
    """Return the best hypothesis for the updates in `history`, given `declared_settings`."""
    algo = declared_settings.get("algo")
    if algo and algo not in SUPPORTED_ALGORITHMS:
        return Hypothesis(
            undecided_reason=f"{ALGORITHMS[algo].title} makes random draws that a trace does not "
            "show, so its updates cannot be checked."
        )
    if difference := _find_first_nan(history):
        nan_defect = Defect("unknown", "It writes NaN: look for 0/0, or for the mean of nothing.")
        return Hypothesis(algo=algo, defects=[nan_defect], difference=difference)
    analyze = _select_best_hypothesis if history.is_update.any() else _analyze_unchanged_table
    hypothesis = analyze(history, declared_settings)
    if defect := _find_root_cause(history, hypothesis, declared_settings.get("n")):
        return _build_wrong_hypothesis(history, declared_settings, defect)
    return hypothesis


def _find_root_cause(
    history: AgentHistory, hypothesis: Hypothesis, n: float | None
) -> Defect | None:
    """Return a defect in how values are stored, which replaces a `hypothesis` that is not ok."""
    if hypothesis.verdict == "ok":
        return None
    if defect := find_state_mutation(history):
        return defect
    if not history.is_update.any():
        return None
    if history.trace.number_type == "integer":
        return Defect("integer-table", first_difference=make_spurious_difference(history, 0))
    return find_misplaced_update(history, n) if hypothesis.undecided_reason else None


def _build_wrong_hypothesis(
    history: AgentHistory, declared_settings: DeclaredSettings, defect: Defect
) -> Hypothesis:
    """Return a hypothesis with `defect`, and expected values from `declared_settings` alone."""
    declared = compare_with_declared(history, declared_settings)
    difference = declared.difference or defect.first_difference
    return replace(
        declared, algo=declared_settings.get("algo"), defects=[defect], difference=difference
    )


def _select_best_hypothesis(
    history: AgentHistory, declared_settings: DeclaredSettings
) -> Hypothesis:
    """Explain the updates under each candidate timing, and return the best-ranked hypothesis."""
    hypotheses = []
    for updates in iter_candidate_updates(history, declared_settings):
        hypotheses.append(hypothesis := explain_updates(updates, declared_settings))
        change_count = (updates.has_changed & updates.is_continuing).sum()
        is_conclusive = change_count > _CONCLUSIVE_UPDATE_COUNT and not hypothesis.undecided_reason
        if is_conclusive or not any(hypothesis.compute_rank()):
            break
    if not hypotheses:
        reason = describe_unusual_changes(history, declared_settings)
        return replace(compare_with_declared(history, declared_settings), undecided_reason=reason)
    return min(hypotheses, key=Hypothesis.compute_rank)


def _find_first_nan(history: AgentHistory) -> ValueDifference | None:
    """Return the first NaN written to a visited pair, unless large values preceded it."""
    is_large_or_nan = ~(np.abs(history.new_values) < _DIVERGED_MAGNITUDE) & history.is_update
    if not is_large_or_nan.any() or not np.isfinite(history.R).all():
        return None
    first = is_large_or_nan.argmax()
    step, pair = history.change_steps[first], history.change_pairs[first]
    if np.isnan(history.new_values[first]) and pair == history.step_pairs[step]:
        return ValueDifference(step, pair)
    return None


def _analyze_unchanged_table(
    history: AgentHistory, declared_settings: DeclaredSettings
) -> Hypothesis:
    """Explain a table that never changes, which is correct only if every TD error is 0."""
    updates = build_expected_updates(history, UpdateTiming()).independent
    target = TargetRule(Bootstrap.ANY, declared_settings.get("gamma", 1.0))
    errors = target.compute_td_errors(updates)
    if len(updates) and np.isnan(errors).all():
        reason = "No update starts from a value that the trace shows as a number."
        return Hypothesis(undecided_reason=reason)
    error_steps = updates.step[np.abs(errors).min(axis=1) > updates.tolerance]
    if not len(error_steps):
        return Hypothesis()

    first_step, known_count = error_steps[0], history.known_step_count
    has_episode_ended = history.ending[first_step : min(known_count, len(history) - 1)].any()
    has_episode_ended |= known_count == len(history) and history.ending[-1] != STOPPED
    is_one_step = get_expected_window(declared_settings) == 1
    if not (has_episode_ended or (is_one_step and len(error_steps) >= _MIN_MISSED_UPDATE_COUNT)):
        reason = "No value has changed yet, and its updates may still be to come."
        return Hypothesis(undecided_reason=reason)
    if history.trace.number_type == "integer":
        defect = Defect("integer-table", alternative_causes=("never-updates",))
    elif history.ending[error_steps].all():
        detail = "Only last steps had anything to learn, so it may be that just those are skipped."
        defect = Defect("never-updates", detail, ("last-update-skipped",))
    else:
        defect = Defect("never-updates")
    difference = ValueDifference(first_step, history.step_pairs[first_step])
    defect = replace(defect, first_difference=difference)
    return _build_wrong_hypothesis(history, declared_settings, defect)
