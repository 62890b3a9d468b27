"""What is the verdict on a trace? This is the checker's entry point.

`diagnose_trace(read_trace("mine.trace"), {"algo": "sarsa"}).verdict` is what `tdtui check
mine.trace --algo sarsa` prints. The rest of the `Diagnosis` is the evidence, for the debugger.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdtui.checker.analysis.analyzer import analyze_history
from tdtui.checker.analysis.conformance import analyze_strictly
from tdtui.checker.analysis.dict_default import infer_default_value
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.declared_settings import SUPPORTED_ALGORITHMS, DeclaredSettings
from tdtui.checker.empirical_mdp import EmpiricalMDP, estimate_mdp
from tdtui.checker.findings.audit import attribute_defects, collect_findings
from tdtui.checker.findings.greedy_score import compute_greedy_score
from tdtui.checker.parsing.action_selections import ActionSelections, extract_selections
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.checker.parsing.history_builder import build_history
from tdtui.checker.parsing.trace import Trace
from tdtui.checker.reporting.remarks import collect_remarks
from tdtui.checker.reporting.verdict import Verdict, build_verdict
from tdtui.errors import InputError
from tdtui.settings import find_setting


@dataclass(frozen=True)
class Diagnosis:
    history: AgentHistory
    mdp: EmpiricalMDP
    declared_settings: DeclaredSettings
    hypothesis: Hypothesis
    selections: ActionSelections
    verdict: Verdict


def parse_declared_settings(
    setting_values: Mapping[str, Sequence[object]] | None,
) -> DeclaredSettings:
    """Parse the last value of each setting in `setting_values`, which is keyed by name."""
    settings = {find_setting(name): values for name, values in (setting_values or {}).items()}
    return {setting.key: setting.parse(values[-1]) for setting, values in settings.items()}


def diagnose_trace(
    trace: Trace, declared_settings: DeclaredSettings, strict: bool = False
) -> Diagnosis:
    """Analyze `trace`, inferring any setting that `declared_settings` omits.

    With `strict`, accept only the recorded rewards and the declared settings.
    """
    with np.errstate(all="ignore"):  # recorded values may be infinite or NaN
        history = build_history(
            trace, declared_settings.get("q0", 0.0), declared_settings.get("gamma", 1.0)
        )
        declared_settings = _adapt_to_value_kind(history, declared_settings)
        if strict:
            history = replace(history, may_evaluate=False)
            hypothesis = analyze_strictly(history, declared_settings)
        else:
            hypothesis = analyze_history(history, declared_settings)
        is_default_unknown = history.is_default_assumed and "q0" not in declared_settings
        if is_default_unknown and hypothesis.verdict != "ok":
            history, hypothesis = infer_default_value(history, hypothesis, declared_settings)
        if hypothesis.actual and not history.is_learning.all():
            # An episode whose values have converged at the fitted γ is not an evaluation.
            history = replace(history, gamma=hypothesis.actual.target.gamma)
        mdp = estimate_mdp(history)
        selections = extract_selections(history)
        score = compute_greedy_score(history, selections)
        findings = collect_findings(history, mdp, hypothesis, declared_settings, selections, score)
        hypothesis = attribute_defects(hypothesis, findings)
        remarks = collect_remarks(
            history, hypothesis, selections, declared_settings, findings, score
        )
        verdict = build_verdict(history, hypothesis, declared_settings, findings, remarks, score)
    return Diagnosis(history, mdp, declared_settings, hypothesis, selections, verdict)


def _adapt_to_value_kind(
    history: AgentHistory, declared_settings: DeclaredSettings
) -> DeclaredSettings:
    """Return `declared_settings` with Monte Carlo expressed as n = ∞ for the recorded table.

    Raise InputError if the algorithm learns Q and `history` holds V, or the reverse.
    """
    algo = declared_settings.get("algo")
    if algo == "monte-carlo":
        algo = algo if history.value_kind == "V" else "n-step-sarsa"
        return {**declared_settings, "algo": algo, "n": math.inf}
    if algo in SUPPORTED_ALGORITHMS and SUPPORTED_ALGORITHMS[algo].value_kind != history.value_kind:
        compatible_names = [
            name
            for name, structure in SUPPORTED_ALGORITHMS.items()
            if structure.value_kind == history.value_kind
        ]
        raise InputError(
            f"{algo} learns {SUPPORTED_ALGORITHMS[algo].value_kind}, "
            f"but {history.trace.name} holds a table "
            f"{history.value_kind}. Leave out --algo, or choose from {', '.join(compatible_names)}."
        )
    return declared_settings
