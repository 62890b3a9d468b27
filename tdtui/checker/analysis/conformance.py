"""Does a rule file compute exactly the declared algorithm?

tdtui supplied its rewards and settings, so nothing is inferred in its favour: a rule that learns
from R/100 has the defect wrong-reward, where a recorded agent would only get a finding.
"""

from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.analyzer import analyze_history
from tdtui.checker.analysis.defects import Defect, ValueDifference
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import build_declared_method
from tdtui.checker.analysis.reference_agent import find_first_difference
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.formatting import format_significant


def analyze_strictly(history: AgentHistory, declared_settings: DeclaredSettings) -> Hypothesis:
    """Require every update in `history` to match the algorithm in `declared_settings`.

    `analyze_history` names the cause. A difference that it accepts or leaves undecided is a defect
    here.
    """
    hypothesis = analyze_history(history, declared_settings)
    reward_defect = _find_reward_defect(history, hypothesis)
    if hypothesis.defects and not reward_defect:
        return hypothesis

    expected, actual = build_declared_method(history, declared_settings), hypothesis.actual
    if expected and hypothesis.verdict == "ok" and actual and actual.updates.trace_rule:
        # The settings do not select a variant of eligibility traces, so keep the one found.
        expected = replace(expected, updates=replace(actual.updates, rewards=history.R))
    difference = find_first_difference(expected) if expected else None
    if reward_defect:
        defects = [reward_defect, *hypothesis.defects]
        difference = difference or reward_defect.first_difference
    elif difference:
        defects = [Defect("unknown")]
    else:
        return hypothesis
    algo = declared_settings["algo"]
    return Hypothesis(expected=expected, algo=algo, defects=defects, difference=difference)


def _find_reward_defect(history: AgentHistory, hypothesis: Hypothesis) -> Defect | None:
    """Return a defect if `hypothesis` uses rewards other than `history.R`."""
    if (used_rewards := hypothesis.reshaped_rewards) is None:
        return None
    step = int((np.abs(used_rewards - history.R) > 0).argmax())
    detail = (
        f"At step {step + 1:,} it uses {format_significant(used_rewards[step])}, "
        f"where R is {format_significant(history.R[step])}."
    )
    difference = ValueDifference(step, int(history.step_pairs[step]))
    return Defect("wrong-reward", detail, first_difference=difference)
