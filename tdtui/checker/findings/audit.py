"""Collect the findings on a trace, and keep the causes rather than their symptoms."""

from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.defects import CAUSES, Defect
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.empirical_mdp import EmpiricalMDP, estimate_mdp
from tdtui.checker.findings.finding import Finding
from tdtui.checker.findings.greedy_score import GreedyScore
from tdtui.checker.findings.markov import detect_non_markov_state
from tdtui.checker.findings.reachability import detect_terminal_starts, detect_unreachable_goal
from tdtui.checker.findings.reward_cycle import detect_reward_cycle
from tdtui.checker.findings.training import audit_training, describe_reshaped_reward
from tdtui.checker.parsing.action_selections import ActionSelections
from tdtui.checker.parsing.agent_history import AgentHistory

_TERMINAL_START_SYMPTOMS = ("terminal-bootstrapped", "bootstrapped-from-reset")


def collect_findings(
    history: AgentHistory,
    mdp: EmpiricalMDP,
    hypothesis: Hypothesis,
    declared_settings: DeclaredSettings,
    selections: ActionSelections,
    score: GreedyScore | None,
) -> list[Finding]:
    """Return the findings that no defect or earlier finding explains, the environment's first."""
    candidates = [detect_terminal_starts(history, mdp), detect_non_markov_state(history, mdp)]

    reshaping = None
    if (rewards := hypothesis.reshaped_rewards) is not None:  # the agent optimises these instead
        reshaping = describe_reshaped_reward(history, rewards)
        mdp = estimate_mdp(history := replace(history, R=rewards))
    if history.value_kind == "Q" and np.isfinite(history.R).all():
        gamma = declared_settings.get("gamma", hypothesis.actual and hypothesis.actual.gamma)
        if gamma is not None:
            candidates.append(detect_reward_cycle(history, mdp, gamma))
        candidates.append(detect_unreachable_goal(history, mdp))
    candidates += [*audit_training(history, mdp, hypothesis, selections, score), reshaping]

    explained = {name for defect in hypothesis.defects for name in CAUSES[defect.cause].symptoms}
    findings = []
    for finding in candidates:
        if finding and finding.name not in explained:
            findings.append(finding)
            explained.update(finding.symptoms)
    return findings


def attribute_defects(hypothesis: Hypothesis, findings: list[Finding]) -> Hypothesis:
    """Return `hypothesis`, with `starts-in-terminal` in place of the defects that it causes."""
    symptoms = [defect for defect in hypothesis.defects if defect.cause in _TERMINAL_START_SYMPTOMS]
    if not symptoms or "starts-in-terminal" not in [finding.name for finding in findings]:
        return hypothesis
    others = [defect for defect in hypothesis.defects if defect not in symptoms]
    return replace(hypothesis, defects=[Defect("starts-in-terminal"), *others])
