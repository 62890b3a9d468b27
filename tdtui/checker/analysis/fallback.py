"""What can be reported when no method explains the updates exactly?

If Q-learning with α 0.1 reproduces 99% of the changes, the first other one is a defect. At 95% the
verdict is undecided and shows that method. Below 90%, only the declared settings are compared.
"""

from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.defects import Defect
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import build_declared_method
from tdtui.checker.analysis.parameter_fit import iter_constant_methods
from tdtui.checker.analysis.reference_agent import compare_with_method
from tdtui.checker.analysis.targets import TargetRule
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings
from tdtui.checker.parsing.agent_history import AgentHistory

_SAMPLE_SIZE = 300  # updates on which the candidate methods are ranked
_MAX_RARE_MISMATCH_RATE = 0.02  # up to this fraction of updates, mismatches are a defect
_MAX_NEAR_MISMATCH_RATE = 0.1  # up to this fraction, the nearest method is still reported

OTHER_POLICY_REASON = (
    "Every target lies between those of the worst next action and the best. That is right for a "
    "policy such as softmax, or where some actions are not allowed at that moment, but a trace "
    "shows neither."
)
_NO_FORMULA_REASON = (
    "Only the entries that were taken change, but by no formula that check knows. That happens "
    "with a bonus for exploring, a second table as in Double Q, rounding or clipping, or rewards "
    "that are changed by varying amounts after step returns them. If you meant none of those, look "
    "for a slip in the update."
)


def build_fallback_hypothesis(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis:
    """Explain `updates` by the nearest constant method if few mismatch, or else as undecided."""
    if hypothesis := _explain_by_nearest_method(updates, declared_settings):
        return hypothesis
    if _are_targets_within_bounds(updates.independent, declared_settings):
        return Hypothesis(undecided_reason=OTHER_POLICY_REASON)
    declared = compare_with_declared(updates.history, declared_settings)
    return replace(declared, undecided_reason=_NO_FORMULA_REASON)


def _explain_by_nearest_method(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis | None:
    """Return a hypothesis if a method with constant settings reproduces nearly all `updates`."""
    independent, sample = updates.independent, updates.independent.sample(_SAMPLE_SIZE)
    methods = iter_constant_methods(updates, declared_settings)
    nearest = min(methods, key=lambda method: method.find_mismatches(sample).sum(), default=None)
    if not nearest or not (algo := declared_settings.get("algo") or nearest.algo):
        return None
    is_mismatch = nearest.find_mismatches(independent)
    is_counted = is_mismatch | independent.has_changed
    mismatch_count, update_count = is_mismatch.sum(), is_counted.sum()
    if mismatch_count > _MAX_NEAR_MISMATCH_RATE * update_count:
        return None
    is_rare = 0 < mismatch_count <= _MAX_RARE_MISMATCH_RATE * update_count
    ids = independent.transition_id
    is_minority = np.bincount(ids, is_mismatch) <= np.bincount(ids, is_counted) / 2  # by transition
    if is_rare and is_minority.all() and updates.timing.n == 1:
        defect = Defect("unknown", "The same move is updated rightly at other times.")
        expected = nearest.to_expected(algo, declared_settings)
        return replace(compare_with_method(expected, algo), defects=[defect])
    counts = f"{update_count - mismatch_count:,} of its {update_count:,}"
    reason = f"{_NO_FORMULA_REASON} The settings below give {counts} changes."
    return replace(compare_with_method(nearest, algo), undecided_reason=reason)


def compare_with_declared(history: AgentHistory, declared_settings: DeclaredSettings) -> Hypothesis:
    """Like `compare_with_method` for `declared_settings`. Empty if those are incomplete."""
    expected = build_declared_method(history, declared_settings)
    return compare_with_method(expected, declared_settings["algo"]) if expected else Hypothesis()


def _are_targets_within_bounds(updates: UpdateTable, declared_settings: DeclaredSettings) -> bool:
    """Return whether every target lies between those of the worst and the best next action."""
    if not {"alpha", "gamma"} <= set(declared_settings) or updates.history.value_kind == "V":
        return False
    target = TargetRule(Bootstrap.ANY, declared_settings["gamma"])
    changes = declared_settings["alpha"] * target.compute_td_errors(updates)
    clipped = updates.change.clip(changes.min(axis=1), changes.max(axis=1))
    return not (np.abs(updates.change - clipped) > updates.tolerance).any()
