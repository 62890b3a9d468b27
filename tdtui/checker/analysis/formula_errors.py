"""Is the recovered formula an error, and which settings did its author intend?

From Q(S,A) ← 0.9·Q(S,A) − 0.1·R + 0.09·max Q(S′,·), the terms that look correct give α 0.1 and
γ 0.9. The textbook's formula with those settings then differs only in the sign of R.
"""

from dataclasses import replace
from math import isnan, nan

import numpy as np

from tdtui.checker.analysis.defects import Defect
from tdtui.checker.analysis.formula_comparison import FormulaComparison, is_close
from tdtui.checker.analysis.formula_recovery import (
    CONSTANT_TERM,
    MAX_NEXT_TERM,
    MEAN_NEXT_TERM,
    NEXT_VALUE_TERM,
    OLD_VALUE_TERM,
    REWARD_TERM,
    Formula,
    TermValues,
    TermWeights,
    recover_formula,
)
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.precision import remove_noise
from tdtui.checker.analysis.reference_agent import compare_with_method
from tdtui.checker.analysis.reward_shaping import infer_affine_rewards
from tdtui.checker.analysis.schedule import Schedule
from tdtui.checker.analysis.targets import TargetRule, list_candidate_bootstraps
from tdtui.checker.analysis.updates import MIN_CHANGE_COUNT, UpdateTable
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings


def find_formula_error(
    updates: UpdateTable, declared_settings: DeclaredSettings, allow_products: bool
) -> FormulaComparison | None:
    """Return the comparison of the formula of `updates` with the textbook's, if they differ.

    With `allow_products`, the formula may contain products of two terms.
    """
    has_window = updates.timing.n > 1
    # The last windows are shorter, so their weights differ.
    if has_window and not updates.is_continuing.all():
        return None
    # Batched updates mask each other, so only those that changed a value are evidence.
    evidence_count = updates.change_count if updates.timing.delay == "at the end" else len(updates)
    if evidence_count < MIN_CHANGE_COUNT:
        return None
    # A window's rewards make one term, which depends on γ.
    guesses = [1.0, 0.99, 0.95, 0.9] if has_window else [nan]
    for gamma in [declared_settings["gamma"]] if "gamma" in declared_settings else guesses:
        if formula := recover_formula(updates, declared_settings, gamma, allow_products):
            comparison = _compare_with_textbook(updates, formula, gamma, declared_settings)
            return comparison if comparison.differing_terms else None
    return None


def _compare_with_textbook(
    updates: UpdateTable, formula: Formula, gamma: float, declared_settings: DeclaredSettings
) -> FormulaComparison:
    """Infer undeclared settings, and `gamma` if it is NaN, from the terms that look correct."""
    weights, scale = formula
    other_terms = OLD_VALUE_TERM, REWARD_TERM, CONSTANT_TERM
    next_weight = sum(weight for term, weight in weights.items() if term not in other_terms)
    old_weight, reward_weight = -weights.get(OLD_VALUE_TERM, 0), weights.get(REWARD_TERM, 0)
    alpha = _estimate_alpha(old_weight, reward_weight, next_weight)
    if scale.is_constant:  # otherwise the weights hold for only one value of a decaying α
        alpha = declared_settings.get("alpha", alpha)
    gamma = _to_fraction_or_nan(round(next_weight / alpha, 9)) if isnan(gamma) else gamma
    mean_share = weights.get(MEAN_NEXT_TERM, nan) / (next_weight or nan)
    epsilon = declared_settings.get("epsilon", _to_fraction_or_nan(mean_share))

    bootstrap, *others = list_candidate_bootstraps(updates, declared_settings)
    if others and "algo" not in declared_settings and NEXT_VALUE_TERM not in weights:
        is_expectation = {MAX_NEXT_TERM, MEAN_NEXT_TERM} <= set(weights)
        bootstrap = Bootstrap.EXPECTED if is_expectation else Bootstrap.MAX
    return FormulaComparison(updates, weights, bootstrap, alpha, gamma, epsilon, scale)


def _estimate_alpha(old_weight: float, reward_weight: float, next_weight: float) -> float:
    """Estimate α from weights that should be α, α and αγ, of which at least one is wrong."""
    is_old_discounted = remove_noise(0.8 * reward_weight) <= old_weight < reward_weight
    if is_old_discounted and is_close(next_weight, old_weight):
        return _to_fraction_or_nan(reward_weight)  # a γ of 0.8 or more multiplies the old value
    if (
        0
        < remove_noise(reward_weight)
        <= remove_noise(next_weight)
        <= remove_noise(old_weight)
        <= 1
    ):
        return old_weight  # α = reward_weight would imply γ ≥ 1
    return min((weight for weight in (old_weight, reward_weight) if 0 < weight <= 1), default=nan)


def _to_fraction_or_nan(value: float) -> float:
    return value if 0 < value <= 1 else nan


def find_defect_in_subset(
    updates: UpdateTable,
    method: LearningMethod,
    declared_settings: DeclaredSettings,
    context: str,
    known_weights: TermWeights | None = None,
) -> Defect | None:
    """Return a formula defect in `updates`, a subset that may have a separate code path.

    `method` was fitted to the other updates, whose errors in `known_weights` are not repeated.
    `context` starts the description.
    """
    formula = recover_formula(updates, declared_settings, method.target.gamma)
    if not formula or (updates.timing.n > 1 and formula.weights):
        return None
    alpha = method.alpha.estimate_first_value(updates)
    epsilon = method.target.epsilon.estimate_first_value(updates)
    bootstrap, gamma = method.structure.bootstrap, method.target.gamma
    comparison = FormulaComparison(
        updates, formula.weights, bootstrap, alpha, gamma, epsilon, formula.scale
    )
    new_weights = dict(comparison.actual_weights)
    for term in comparison.differing_terms:
        if known_weights is not None and is_close(
            new_weights.get(term, 0), known_weights.get(term, 0)
        ):
            new_weights[term] = comparison.expected_weights.get(term, 0)
    has_separate_decay = method.alpha.is_constant and not formula.scale.is_constant
    rewards = infer_affine_rewards(replace(comparison, actual_weights=new_weights))
    return None if has_separate_decay or rewards is not None else comparison.to_defect(context)


def build_formula_hypothesis(
    comparison: FormulaComparison, updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis:
    """Return the hypothesis that `updates` have the formula error in `comparison`."""
    n, alpha = updates.timing.n, comparison.scale.scale(comparison.alpha)
    context = f"With R for the sum of {n:g} discounted rewards" if n > 1 else "In it"
    if not alpha.is_constant:
        context += f", while α is {comparison.alpha:g}"
    defect = comparison.to_defect(context)
    if variant_description := _describe_valid_variant(comparison, declared_settings.get("algo")):
        return Hypothesis(undecided_reason=f"{variant_description} It computes {defect.formula}.")

    epsilon = Schedule.from_constant(np.nan_to_num(comparison.epsilon))
    target = TargetRule(comparison.bootstrap, comparison.gamma, epsilon)
    expected = LearningMethod(updates, target, alpha)
    algo = declared_settings.get("algo") or expected.algo
    if not algo or comparison.has_unknown_weights:
        return Hypothesis(algo=algo, defects=[defect], difference=defect.first_difference)
    terminal_defect = _find_terminal_defect(comparison, expected, declared_settings)
    defects = [defect, terminal_defect] if terminal_defect else [defect]
    return replace(compare_with_method(expected, algo), defects=defects)


def _find_terminal_defect(
    comparison: FormulaComparison, expected: LearningMethod, declared_settings: DeclaredSettings
) -> Defect | None:
    """Return a defect if terminal updates follow neither `expected` nor the compared formula."""
    rows = expected.updates.independent[expected.updates.independent.is_terminated]
    if not expected.alpha.is_constant or not expected.find_mismatches(rows).any():
        return None
    for include_endings in (False, True):
        terms = TermValues(rows, comparison.gamma, include_endings)
        if not terms.find_mismatches(comparison.actual_weights).any():
            return None
    return find_defect_in_subset(
        rows, expected, declared_settings, "At an ending", comparison.actual_weights
    )


def _describe_valid_variant(comparison: FormulaComparison, algo: str | None) -> str:
    """Describe the formula in `comparison` if it is a valid variant. Otherwise return ''."""
    next_weights = dict(comparison.actual_weights)
    alpha, reward_weight = -next_weights.pop(OLD_VALUE_TERM, 0), next_weights.pop(REWARD_TERM, 0)
    terms, weights = set(next_weights), next_weights.values()
    if min(weights, default=0) <= 0 or sum(weights) > alpha * (1 + 1e-9):
        return ""
    if (
        terms == {"min Q(S′,·)"}
        and is_close(reward_weight, -alpha)
        and algo in (None, "q-learning")
    ):
        return "Its table holds costs, which it minimises."
    is_blend = len(terms) > 1 and terms <= {NEXT_VALUE_TERM, MAX_NEXT_TERM, MEAN_NEXT_TERM}
    if is_blend and is_close(reward_weight, alpha) and not algo:
        return "Its target blends those of several algorithms."
    return ""
