"""What else is worth saying that is neither a defect nor a likely reason not to learn?

For example: "3 episodes changed no value, as in evaluation: not checked."
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.decay import compute_decay_multiplier
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.targets import TargetRule
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings
from tdtui.checker.findings.finding import ENVIRONMENT_FAULTS, Finding
from tdtui.checker.findings.greedy_score import GreedyScore
from tdtui.checker.parsing.action_selections import ActionSelections
from tdtui.checker.parsing.agent_history import STOPPED, AgentHistory
from tdtui.formatting import format_count


def collect_remarks(
    history: AgentHistory,
    hypothesis: Hypothesis,
    selections: ActionSelections,
    declared_settings: DeclaredSettings,
    findings: list[Finding],
    score: GreedyScore | None,
) -> list[str]:
    """Return the remarks on `hypothesis`, omitting any that `findings` already cover."""
    remarks = [*hypothesis.remarks, *_iter_coverage_remarks(history, hypothesis)]
    if hypothesis.has_unexplained_endings:
        remarks.insert(0, "The updates at the ends of episodes differ in another way.")
    if hypothesis.actual and not hypothesis.defects:
        remarks += _iter_method_remarks(hypothesis.actual, declared_settings)
    ties = selections.detect_first_action_bias()
    is_superseded = any(f.name in ("first-action-ties", *ENVIRONMENT_FAULTS) for f in findings)
    if ties and not (is_superseded or hypothesis.defects or (score and score.is_good)):
        remarks.append(
            f"Ties go to the first action ({ties[0]:,} of {ties[1]:,} times), as with argmax. That "
            "is valid, but where rewards are rare it can keep an agent from trying the others."
        )
    has_epsilon_decay = hypothesis.actual and not hypothesis.actual.target.epsilon.is_constant
    if "epsilon" in declared_settings and not has_epsilon_decay:
        remarks += _iter_exploration_remarks(history, selections, declared_settings)
    return remarks


def _iter_coverage_remarks(history: AgentHistory, hypothesis: Hypothesis) -> Iterator[str]:
    """Yield a remark for each part of `history` that could not be checked."""
    becomes_nonfinite = ~np.isfinite(history.new_values) & np.isfinite(history.old_values)
    if becomes_nonfinite.any():
        first = becomes_nonfinite.argmax()
        text = (
            f"at step {history.change_steps[first] + 1:,}. Updates that read it were not checked."
        )
        if np.isnan(history.new_values[first]):
            yield f"A value becomes NaN {text}"
        else:
            yield f"A value overflows {text} Use a smaller α, or replacing traces."
    if history.has_table_reset:
        yield f"The table is started afresh after step {len(history):,}, so checking ends there."
    if not history.trace.is_complete and not history.has_table_reset:
        yield "The recording was not closed, or stopped early with a warning, so it may be short."
    if ignored := [
        step for step in history.trace.end_flags if step < len(history) and not history.ending[step]
    ]:
        yield f"At step {ignored[0] + 1:,} the step limit is reached, but the episode goes on."
    is_idle = ~history.is_learning[history.episode_offsets[:-1]]
    if not hypothesis.defects and (idle_count := int(is_idle.sum())):
        yield (
            f"{format_count(idle_count, 'episode')} changed no value, as in evaluation: "
            "not checked. If you do not evaluate, look for why nothing is learned from them."
        )


def _iter_method_remarks(
    method: LearningMethod, declared_settings: DeclaredSettings
) -> Iterator[str]:
    """Yield remarks on a correct `method` that is ambiguous or an unusual variant."""
    updates = method.updates
    if 0 < (change_count := updates.change_count) < 20:
        yield (
            f"Only {format_count(change_count, 'update')} changed a value, "
            "which is too few to show much."
        )
    as_q_learning = replace(method, target=TargetRule(Bootstrap.MAX, method.target.gamma))
    if (
        "algo" not in declared_settings
        and method.algo == "sarsa"
        and not as_q_learning.find_mismatches(updates.independent).any()
    ):
        yield "Q-learning would make the same updates here. Give --algo to say which you meant."
    if method.algo == "q-lambda" and updates.trace_rule and not updates.trace_rule.watkins_cut:
        yield "Its traces outlast exploring actions, so this is naive Q(λ), not Watkins's."

    if _treats_stop_as_termination(method):
        yield (
            "Where your own loop stops an episode, the last update treats it as if it had ended. "
            "If that is a step limit, the target should still add the next state's value."
        )


def _treats_stop_as_termination(method: LearningMethod) -> bool:
    """Return whether `method` omits a non-zero bootstrap wherever the script stops an episode."""
    updates = method.updates
    if updates.timing.n == np.inf or method.target.gamma <= 0:
        return False
    rows = updates[updates.is_isolated & (updates.ending == STOPPED) & (updates.reward_count == 1)]
    has_bootstrap = rows.next_values.all(axis=1)
    rows = rows[has_bootstrap & rows.has_changed & np.isfinite(rows.rewards[rows.step])]
    return len(rows) >= 3 and not method.find_mismatches(rows).any()


def _iter_exploration_remarks(
    history: AgentHistory, selections: ActionSelections, declared_settings: DeclaredSettings
) -> Iterator[str]:
    """Yield a remark if `selections` do not fit the declared ε and its decay."""
    episodes = history.episode[selections.step]
    expected_epsilon = declared_settings["epsilon"] * compute_decay_multiplier(
        declared_settings.get("epsilon-decay"), episodes, episodes
    )
    overall = selections.estimate_epsilon()
    if overall is None or selections.matches_epsilon(expected_epsilon):
        return
    # As a state with fewer actions can cause.
    if abs(overall - expected_epsilon.mean()) < 0.15 * overall:
        return
    early = selections[: len(selections) // 3]
    late = selections[-len(selections) // 3 :]
    start, end = early.estimate_epsilon(), late.estimate_epsilon()
    observed_text = f"ε {min(overall, 1):.2g}"
    if start is not None and end is not None and not late.matches_epsilon(overall):
        start, end = min(start, 1), min(end, 1)
        observed_text = f"ε {start:.2g} in the first third of the trace and {end:.2g} in the last"
    elif selections.matches_epsilon(
        expected_epsilon * selections.allowed_count / np.maximum(1, selections.allowed_count - 1)
    ):
        observed_text += ", as if exploring never drew the greedy action"
    declared_text = f"ε {declared_settings['epsilon']:g}"
    if "epsilon-decay" in declared_settings:
        declared_text += " and its decay"
    yield f"Exploration does not fit your {declared_text}: the actions look like {observed_text}."
