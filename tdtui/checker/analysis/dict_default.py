"""What is the default of a dict table? A trace does not show it until an entry is written.

With `Q.get(key, 5)`, updates that read no missing entry determine α and γ. The first update that
reads one is then linear in the default, and solving it gives 5.
"""

import math
from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.analyzer import analyze_history
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.updates import build_expected_updates
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.checker.parsing.history_builder import build_history

_MIN_CHANGES_TO_INFER_DEFAULT = 10


def infer_default_value(
    history: AgentHistory, hypothesis: Hypothesis, declared_settings: DeclaredSettings
) -> tuple[AgentHistory, Hypothesis]:
    """Repeat the analysis with an inferred default, or return the inputs if that is no better."""
    if 0 < len(history.new_values) < _MIN_CHANGES_TO_INFER_DEFAULT:
        reason = "The default of its dict does not show yet. Give --q0."
        return history, Hypothesis(undecided_reason=reason)
    nan_history = build_history(history.trace, math.nan, history.gamma)
    partial_hypothesis = analyze_history(nan_history, declared_settings)
    if not (method := partial_hypothesis.actual) or not method.alpha.is_observed:
        return history, hypothesis

    residual_at_0 = _compute_first_residual(history, method)
    residual_at_1 = _compute_first_residual(
        build_history(history.trace, 1.0, history.gamma), method
    )
    if residual_at_0 != residual_at_1:
        default = round(residual_at_0 / (residual_at_0 - residual_at_1), 6)
        new_history = build_history(history.trace, default, history.gamma)
        new_hypothesis = analyze_history(new_history, declared_settings)
        adds_defects = len(new_hypothesis.defects) > len(partial_hypothesis.defects)
        if new_hypothesis.actual and not (hypothesis.actual and adds_defects):
            return new_history, new_hypothesis
    was_checked = np.isfinite(method.target.compute_td_errors(method.updates)[:, 0])
    if hypothesis.actual or partial_hypothesis.verdict != "ok" or was_checked.mean() < 0.5:
        return history, hypothesis
    remark = "Updates that read a missing entry were not checked. Give --q0 for those."
    return nan_history, replace(partial_hypothesis, remarks=[*partial_hypothesis.remarks, remark])


def _compute_first_residual(history: AgentHistory, method: LearningMethod) -> float:
    """Return the recorded change of the first update in `history`, minus that of `method`."""
    update = build_expected_updates(history, method.updates.timing).independent[:1]
    alpha = method.alpha.estimate_first_value(update)
    return float(update.change[0] - alpha * method.target.compute_td_errors(update).max())
