"""Which rewards does the agent learn from, if not the environment's?

A script may replace the −100 of a fall by −7 after `step` returns it. Every update of that
transition then implies −7, and the analysis is repeated with it. A factor that a typical error
produces, such as −1 or γ, is left to be reported as a formula error.
"""

import numpy as np

from tdtui.checker.analysis.formula_comparison import FormulaComparison
from tdtui.checker.analysis.formula_recovery import CONSTANT_TERM, REWARD_TERM
from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.precision import remove_noise
from tdtui.checker.analysis.schedule import Bounds
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.parsing.agent_history import TERMINATED
from tdtui.worlds.transitions import FloatArray

_MIN_REPEAT_COUNT = 3  # repeats of transitions with a differing reward, to rule out coincidence


def infer_reshaped_rewards(method: LearningMethod) -> FloatArray | None:
    """Return rewards by step that depend only on the transition and make `method` exact, or None.

    A reward is NaN at a step that does not determine it.
    """
    updates = method.updates.independent
    if updates.timing.n > 1:
        return None
    recorded = updates.rewards[updates.step]
    low, high = _compute_reward_bounds(method, updates)
    differs = (recorded < low) | (recorded > high)
    repeat_count = differs.sum() - len(np.unique(updates.transition_id[differs]))
    if (low > high).any() or repeat_count < _MIN_REPEAT_COUNT:
        return None

    # A formula error scales every reward that passes through one code path.
    is_rewarded = np.isfinite(high) & (recorded != 0)
    code_paths = True, updates.is_continuing, ~updates.is_continuing
    if any((differs == (is_rewarded & path)).all() for path in code_paths):
        alpha = float(np.median(method.alpha.get_bounds(updates)))
        for factor in _list_error_factors(alpha, method.target.gamma, recorded[is_rewarded]):
            if ((low <= factor * recorded) & (factor * recorded <= high))[differs].all():
                return None

    inferred = np.where(differs, (low + high) / 2, recorded)
    for rounded in [inferred.round(digits) for digits in (8, 4, 1)]:
        inferred = np.where(differs & (low <= rounded) & (rounded <= high), rounded, inferred)
    rewards = np.full(len(updates.history), np.nan)
    rewards[updates.step] = inferred
    return rewards


def _compute_reward_bounds(method: LearningMethod, updates: UpdateTable) -> Bounds:
    """Return bounds on each update's reward, from all `updates` of the same transition."""
    # change = α·(δ + implied reward − recorded reward), at each bound of α and of rounding.
    changes = updates.change + np.outer((-2, 2), updates.tolerance)
    errors = np.vstack([changes / alpha for alpha in method.alpha.get_bounds(updates)])
    implied = (
        errors + updates.rewards[updates.step] - method.target.compute_td_errors(updates)[:, 0]
    )
    ids, size = updates.transition_id, len(updates.history)
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    np.fmax.at(low, ids, implied.min(axis=0))
    np.fmin.at(high, ids, implied.max(axis=0))
    return low[ids], high[ids]


def infer_terminal_rewards(hypothesis: Hypothesis) -> FloatArray | None:
    """Return rewards by step if all recorded ones are 0 and terminal values replace them.

    This is a common implementation of the book's random walk.
    """
    method = hypothesis.actual
    causes = [defect.cause for defect in hypothesis.defects]
    if not method or "terminal-bootstrapped" not in causes:
        return None
    history = method.updates.history
    values = history.get_rows(history.S2, np.arange(len(history))).max(axis=1)
    is_terminated = history.ending == TERMINATED
    initial_values = np.unique(history.initial_values[history.step_pairs])
    if history.R.any() or len(initial_values) > 1:
        return None
    if (values[is_terminated] == initial_values).all():
        return None
    return np.where(is_terminated, method.target.gamma * values, 0)


def infer_affine_rewards(comparison: FormulaComparison) -> FloatArray | None:
    """Return rewards by step if scaling or shifting them explains `comparison`, or else None."""
    alpha, gamma, weights = comparison.alpha, comparison.gamma, comparison.actual_weights
    other_terms = set(comparison.differing_terms) - {REWARD_TERM, CONSTANT_TERM}
    if np.isnan(alpha) or any(comparison.terms.evaluate_term(term).any() for term in other_terms):
        return None  # a term that is always 0 is no evidence of an error
    recorded = comparison.updates.history.R
    discounts = gamma ** np.arange(comparison.updates.reward_count.max())
    scale = round(weights.get(REWARD_TERM, 0) / alpha, 12)
    shift = weights.get(CONSTANT_TERM, 0) / alpha / discounts.sum()
    error_factors = _list_error_factors(alpha, gamma, recorded[recorded != 0])
    if not shift and np.isclose(scale, error_factors).any():
        return None
    return scale * recorded + float(round(shift, 12))


def _list_error_factors(alpha: float, gamma: float, rewards: FloatArray) -> list[float]:
    """List the factors on the reward that a wrong sign, bracket or missing term would produce."""
    factors = [0, -1, gamma, alpha, 1 - alpha, 1 / alpha - 1, 1 / alpha + 1]
    # With one non-zero reward, a factor of 10 is more likely deliberate than a missing α of 0.1.
    is_power_of_ten = remove_noise(np.log10(alpha)) % 1 == 0
    if len(np.unique(rewards)) > 1 or not is_power_of_ten:
        factors.append(1 / alpha)
    if gamma == 1:  # R + γ·(Q′ − Q) looks like γ 1, with R divided by the actual γ
        factors += [1 / common_gamma for common_gamma in (0.8, 0.9, 0.95, 0.98, 0.99, 0.999)]
    return factors
