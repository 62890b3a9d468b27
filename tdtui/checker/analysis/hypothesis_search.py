"""What do the updates compute, once their timing is known?

`explain_updates` tries each kind of explanation in turn. For an agent that learns from R/100, no
textbook target fits, but one does once the rewards are inferred, so that is not a defect.
"""

from dataclasses import replace

import numpy as np

from tdtui.checker.analysis.defects import Defect
from tdtui.checker.analysis.episode_ends import build_hypothesis_with_endings
from tdtui.checker.analysis.fallback import OTHER_POLICY_REASON, build_fallback_hypothesis
from tdtui.checker.analysis.formula_errors import (
    build_formula_hypothesis,
    find_defect_in_subset,
    find_formula_error,
)
from tdtui.checker.analysis.formula_recovery import (
    NEXT_VALUE_TERM,
    infer_next_actions,
    recover_formula,
)
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.parameter_fit import find_methods, iter_constant_methods
from tdtui.checker.analysis.reward_shaping import (
    infer_affine_rewards,
    infer_reshaped_rewards,
    infer_terminal_rewards,
)
from tdtui.checker.analysis.targets import (
    TargetRule,
    list_candidate_bootstraps,
    list_candidate_targets,
)
from tdtui.checker.analysis.updates import MIN_CHANGE_COUNT, UpdateTable
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings
from tdtui.worlds.transitions import FloatArray


def explain_updates(updates: UpdateTable, declared_settings: DeclaredSettings) -> Hypothesis:
    """Return the simplest hypothesis that reproduces `updates` exactly, or else a fallback."""
    targets = list_candidate_targets(updates, declared_settings)
    methods = find_methods(updates, targets, declared_settings)
    hypotheses = (
        build_hypothesis_with_endings(method, updates, declared_settings) for method in methods
    )
    best = min(hypotheses, key=Hypothesis.compute_rank, default=None)
    independent = updates.independent
    if best and best.is_fully_classified:
        rewards = infer_terminal_rewards(best)
        return _explain_with_rewards(rewards, updates, declared_settings) or best
    # Prefer valid explanations to defects, and one global error to one for each subset.
    return (
        _explain_by_reshaped_rewards(methods, updates, declared_settings)
        or _explain_by_formula(independent, updates, declared_settings, allow_products=not best)
        or best  # correct mid-episode, but wrong or undecided at episode ends
        or _explain_by_formula(independent[independent.is_continuing], updates, declared_settings)
        or _explain_by_special_case(updates, declared_settings)
        or _explain_by_next_action(updates, declared_settings)
        or build_fallback_hypothesis(updates, declared_settings)
    )


def _explain_by_reshaped_rewards(
    methods: list[LearningMethod], updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis | None:
    """Return a hypothesis with reshaped rewards, if they make the declared settings exact."""
    offset_methods = iter_constant_methods(updates, declared_settings, allow_reward_offset=True)
    for method in methods or offset_methods:
        gamma = method.target.gamma
        has_expected_gamma = 0 < gamma == declared_settings.get("gamma", gamma)
        if has_expected_gamma and (rewards := infer_reshaped_rewards(method)) is not None:
            return _explain_with_rewards(rewards, updates, declared_settings)
    return None


def _explain_by_formula(
    rows: UpdateTable,
    updates: UpdateTable,
    declared_settings: DeclaredSettings,
    allow_products: bool = True,
) -> Hypothesis | None:
    """Explain `updates` by the formula recovered from their subset `rows`, if it is nonstandard."""
    if not (comparison := find_formula_error(rows, declared_settings, allow_products)):
        return None
    if (rewards := infer_affine_rewards(comparison)) is not None:
        return _explain_with_rewards(rewards, updates, declared_settings)
    return build_formula_hypothesis(comparison, updates, declared_settings)


def _explain_with_rewards(
    rewards: FloatArray | None, updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis | None:
    """Explain `updates` with `rewards` in place of the environment's, unless already replaced."""
    were_replaced = updates.rewards is not updates.history.R
    if rewards is None or were_replaced:
        return None
    return explain_updates(replace(updates, rewards=rewards), declared_settings)


def _explain_by_special_case(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis | None:
    """Return a hypothesis with a defect in one kind of step, which may have its own code path."""
    targets = list_candidate_targets(updates, declared_settings)
    cases = {
        "At the first visit to an entry": updates.visits == 1,
        "In an episode's first step": updates.step_in_episode == 0,
        "Where the agent stays in its state": updates.history.S[updates.step] == updates.next_state,
    }
    for context, is_special in cases.items():
        regular, special = updates[~is_special], updates[is_special].independent
        if regular.change_count < MIN_CHANGE_COUNT or not recover_formula(
            special, declared_settings
        ):
            continue
        for method in find_methods(regular, targets, declared_settings):
            if not (defect := find_defect_in_subset(special, method, declared_settings, context)):
                continue
            if updates.timing.n > 1:
                detail, difference = f"{context}, no update is made.", defect.first_difference
                defect = Defect("n-step-off-by-one", detail, first_difference=difference)
            return build_hypothesis_with_endings(method, updates, declared_settings, defect)
    return None


def _explain_by_next_action(
    updates: UpdateTable, declared_settings: DeclaredSettings
) -> Hypothesis | None:
    """Return a hypothesis in which the target's A′ is not the action taken.

    That is a defect in SARSA, but not in Q-learning over a varying set of allowed actions.
    """
    bootstrap = list_candidate_bootstraps(updates, declared_settings)[0]
    if bootstrap is not Bootstrap.NEXT or updates.history.column_count == 1:
        return None
    rows = updates.independent
    if methods := find_methods(updates, [TargetRule(Bootstrap.ANY)], declared_settings):
        if "algo" in declared_settings or _uses_worse_action(methods[0], rows):
            return build_hypothesis_with_endings(methods[0], updates, declared_settings)
        return Hypothesis(undecided_reason=OTHER_POLICY_REASON)

    # The formula may be wrong as well.
    rows = infer_next_actions(rows[rows.is_continuing])
    comparison = find_formula_error(rows, declared_settings, allow_products=False)
    if (
        not comparison
        or NEXT_VALUE_TERM not in comparison.actual_weights
        or infer_affine_rewards(comparison) is not None
    ):
        return None
    hypothesis = build_formula_hypothesis(comparison, updates, declared_settings)
    return replace(hypothesis, defects=[*hypothesis.defects, Defect("next-action-redrawn")])


def _uses_worse_action(method: LearningMethod, rows: UpdateTable) -> bool:
    """Test for a target below that of the A′ taken, which no max over allowed actions can be."""
    errors = TargetRule(Bootstrap.NEXT, method.target.gamma).compute_td_errors(rows)[:, 0]
    min_change = np.min(method.alpha.get_bounds(rows) * errors, axis=0)
    is_worse = rows.change < min_change - rows.tolerance
    return bool(is_worse.any()) and rows.change_count >= MIN_CHANGE_COUNT
