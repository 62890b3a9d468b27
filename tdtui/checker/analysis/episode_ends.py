"""Is a method that fits the mid-episode updates also right at episode ends?

If a truncated step's update differs, the reference agent repeats every truncation with each known
defect. If omitting the bootstrap reproduces them all, the cause is cutoff-as-terminal. α and γ are
already known, so a defect here is found independently of any defect in the method (deviations.py).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tdtui.checker.analysis.defects import Defect, ValueDifference
from tdtui.checker.analysis.deviations import iter_deviations
from tdtui.checker.analysis.formula_errors import find_defect_in_subset
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.reference_agent import (
    EpisodeEndBehavior,
    find_difference_at_ending,
    find_first_difference,
)
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.parsing.action_selections import extract_selections
from tdtui.checker.parsing.agent_history import AMBIGUOUS_DONE, STOPPED, TERMINATED, TRUNCATED

_UNKNOWN_ENDING_REASON = (
    "The updates at the ends of episodes follow no formula that check knows. The last reward may "
    "be changed by a varying amount or in an n-step return. If not, look for a slip there. Any "
    "other updates are right."
)


def build_hypothesis_with_endings(
    actual: LearningMethod,
    updates: UpdateTable,
    declared_settings: DeclaredSettings,
    *other_defects: Defect,
) -> Hypothesis:
    """Check `actual` at each kind of episode end, and return the hypothesis for all `updates`.

    `other_defects` are those of any updates that `actual` excludes.
    """
    if not (algo := declared_settings.get("algo") or actual.algo):
        return Hypothesis(
            undecided_reason="It has the window or the traces of one algorithm and the target of "
            f"another, {actual.target.bootstrap.value}. Give --algo to say what you meant."
        )
    method = replace(actual, updates=updates)
    defects = [*other_defects, *iter_deviations(method, algo, declared_settings)]
    has_mid_episode_changes = (actual.updates.has_changed & actual.updates.is_continuing).any()
    remarks, has_unexplained_endings = [], False
    for ending in (TERMINATED, TRUNCATED, AMBIGUOUS_DONE, STOPPED):
        if not (difference := find_difference_at_ending(actual, ending)):
            continue
        match _classify_difference(actual, ending, difference, declared_settings):
            case Defect() as defect:
                defects.append(defect)
            case str(remark):
                remarks.append(remark)
            case None if defects and has_mid_episode_changes:  # enough for a verdict
                has_unexplained_endings = True
            case None:
                reason = _UNKNOWN_ENDING_REASON
                return Hypothesis(
                    expected=method, algo=algo, difference=difference, undecided_reason=reason
                )
    if not defects:
        return Hypothesis(actual=method, expected=method, algo=algo, remarks=remarks)
    hypothesis = _compare_with_expected(method, algo, declared_settings, defects)
    has_unexplained_endings &= bool(hypothesis.defects)
    return replace(hypothesis, remarks=remarks, has_unexplained_endings=has_unexplained_endings)


def _classify_difference(
    method: LearningMethod,
    ending: int,
    difference: ValueDifference,
    declared_settings: DeclaredSettings,
) -> Defect | str | None:
    """Return the defect that causes `difference`, a remark if it is acceptable, or else None."""
    updates = method.updates
    behaviors = _iter_defective_behaviors(updates, ending, difference.step)
    causes = (b.cause for b in behaviors if not find_difference_at_ending(method, ending, b))
    cause = next(causes, None)
    # Bootstrapping from the next start is wrong, whatever stopped the episode.
    if ending in (AMBIGUOUS_DONE, STOPPED) and cause != "bootstrapped-from-reset":
        effect = "its last steps are not learned from" if cause else "the last update differs"
        return (
            f"Where your own loop stops an episode, as at step {difference.step + 1:,}, {effect}. "
            "The trace does not show why it stopped, so that is not judged."
        )
    if ending == TRUNCATED and cause == "last-update-skipped":
        if (updates.has_changed & updates.is_terminated).any():
            return "The step that reaches the step limit is not learned from, which does no harm."
        return Defect(cause, "That shows only at a step limit, where it does little harm.")
    if cause:
        return Defect(cause)
    final_updates = updates[updates.is_isolated & (updates.ending == ending)]
    context = "At an ending" if ending == TERMINATED else "At a cut"
    return find_defect_in_subset(final_updates, method, declared_settings, context)


def _iter_defective_behaviors(
    updates: UpdateTable, ending: int, step: int
) -> Iterator[EpisodeEndBehavior]:
    """Yield the known defects at `ending`, the likeliest first. `step` is the first wrong one."""
    n, history = updates.timing.n, updates.history
    drop_tail = partial(EpisodeEndBehavior, "n-step-tail-dropped", (False, True))
    from_reset = EpisodeEndBehavior("bootstrapped-from-reset", (True,), reads_next_start=True)
    has_next_start = step < history.episode_offsets[-2]
    # An environment that resets itself returns the next start as S′, and then that is the cause.
    last_steps = np.flatnonzero(history.ending[:-1] == ending)
    is_autoreset = (history.S2[last_steps] == history.S[last_steps + 1]).all()
    if n > 1:
        yield drop_tail(lambda rows: rows.reward_count == n)  # only full windows
        yield drop_tail(lambda rows: rows.is_continuing)
    yield EpisodeEndBehavior(
        "last-update-skipped",
        select_updates=lambda rows: rows.is_continuing | (rows.reward_count > 1),
    )
    if has_next_start and is_autoreset:
        yield from_reset
    if ending == TERMINATED:
        yield EpisodeEndBehavior("terminal-bootstrapped", (True,))
    else:
        yield EpisodeEndBehavior("cutoff-as-terminal", (False,))
    if has_next_start and not is_autoreset:
        yield from_reset
    if n > 1:  # only once a window has filled
        yield drop_tail(lambda rows: rows.step_in_episode + rows.reward_count >= n)


def _compare_with_expected(
    actual: LearningMethod, algo: str, declared_settings: DeclaredSettings, defects: list[Defect]
) -> Hypothesis:
    """Return a hypothesis with one of `defects` per cause, or an ok one if no value differs."""
    by_cause: dict[str, Defect] = {}
    for defect in defects:
        by_cause.setdefault(defect.cause, defect)
    # The target's ε is suspect, so estimate the behaviour policy's from the actions.
    if by_cause.keys() & {"max-in-target", "wrong-expectation"} and (
        epsilon := extract_selections(actual.updates.history).estimate_epsilon()
    ):
        declared_settings = {"epsilon": round(min(epsilon, 1), 2), **declared_settings}
    expected = actual.to_expected(algo, declared_settings)
    differences = filter(None, (find_first_difference(expected), defects[0].first_difference))
    if not (first := min(differences, key=lambda difference: difference.step, default=None)):
        return Hypothesis(actual=expected, expected=expected, algo=algo)
    defects = list(by_cause.values())
    return Hypothesis(
        actual=actual, expected=expected, algo=algo, defects=defects, difference=first
    )
