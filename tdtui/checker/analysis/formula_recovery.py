"""What formula does the agent's code compute, if no textbook target fits?

A one-step change is a weighted sum of a few terms, so sparse regression finds the smallest set that
reproduces every change: for example −0.1·Q(S,A) + 0.1·R + 0.09·min Q(S′,·).
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from tdtui.checker.analysis.precision import (
    NOISE_RATIO,
    find_minima,
    round_significant,
    solve_least_squares,
)
from tdtui.checker.analysis.schedule import Schedule, find_schedule
from tdtui.checker.analysis.updates import UpdateTable
from tdtui.checker.declared_settings import SUPPORTED_ALGORITHMS, Bootstrap, DeclaredSettings
from tdtui.worlds.transitions import BoolArray, FloatArray

type TermWeights = dict[str, float]  # change = Σ weight·term

# Each term's symbol and description, the most likely first.
_LINEAR_TERMS = {
    "Q(S,A)": "the old value",
    "R": "the reward",
    "max Q(S′,·)": "the best next value",
    "Q(S′,A′)": "the next value",
    "mean Q(S′,·)": "the mean of the next values",
    "Q(S′,A)": "the next state's value for the action just taken",
    "argmax Q(S′,·)": "the number of the best next action",
    "min Q(S′,·)": "the worst next value",
    "max Q(S,·)": "the best value in the state just left",
    "Q(S,A′)": "the next action's value in the state just left",
    "": "a constant",
    "Σ best Q(S′,·)": "the sum of the tied best next values",
    "Q(S′, argmax Q(S,·))": "a value whose argmax is taken in S, not S′,",
    "mean Q(S,·)": "the mean of the values in the state just left",
    "Q(S′,0)": "the next state's first value",
    "max Q": "the highest value in the whole table",
    "R of the step before": "an old reward",
    "ΣR so far": "the episode's total reward",
}
OLD_VALUE_TERM, REWARD_TERM, CONSTANT_TERM = "Q(S,A)", "R", ""
MAX_NEXT_TERM, NEXT_VALUE_TERM, MEAN_NEXT_TERM = "max Q(S′,·)", "Q(S′,A′)", "mean Q(S′,·)"
_PRODUCT_TERMS = {
    "×".join(factors): "the product"
    for factors in combinations_with_replacement([*_LINEAR_TERMS][:9], 2)
}
TERM_DESCRIPTIONS = _LINEAR_TERMS | _PRODUCT_TERMS
_MAX_MAGNITUDE = 1e30  # diverged values determine no formula
_STATE_VALUE_TERMS = {
    OLD_VALUE_TERM,
    REWARD_TERM,
    NEXT_VALUE_TERM,
    CONSTANT_TERM,
    "R of the step before",
    "ΣR so far",
}
_MAX_ALPHA_SCALE = 100.0  # the largest ratio of α to its value in the fitted updates
_NEXT_ACTION_ITERATIONS = 12
_INLIER_QUANTILE = 0.8  # of the residuals; updates above it are left out of the next fit
_MIN_GROUP_CHANGE_COUNT = 20  # to fit a formula to one episode or one visit count
_PREFERRED_GROUP_CHANGE_COUNT = 30
_SAMPLE_SIZE = 500
_MAX_FIT_ATTEMPTS = 4
_ROWS_ADDED_PER_ATTEMPT = 50
_MAX_RESIDUAL = 3  # of an exact fit, as a multiple of each row's rounding error


class TermValues:
    """Each term's value in each update. S′ terms are 0 at episode ends unless `include_endings`."""

    def __init__(self, updates: UpdateTable, gamma: float, include_endings: bool) -> None:
        self.updates = updates
        history = updates.history
        rows = np.arange(len(updates))
        uses_next, A2 = updates.is_continuing | include_endings, updates.next_action
        next_values = np.where(uses_next[:, None], updates.next_values, 0)
        current_values = history.get_rows(history.S[updates.step], updates.update_step)
        current_values = np.where(uses_next[:, None], current_values, 0)
        best = next_values.max(axis=1)
        cumulative_rewards = np.append(0, np.cumsum(history.R))
        self._values = {
            "Q(S,A)": updates.old,
            "R": updates.compute_returns(gamma),
            "max Q(S′,·)": best,
            "Q(S′,A′)": next_values[rows, A2]
            * (updates.is_continuing | (history.column_count == 1)),
            "mean Q(S′,·)": next_values.mean(axis=1),
            "Q(S′,A)": next_values[rows, updates.pair % history.column_count],
            "argmax Q(S′,·)": next_values.argmax(axis=1),
            "min Q(S′,·)": next_values.min(axis=1),
            "max Q(S,·)": current_values.max(axis=1),
            "Q(S,A′)": current_values[rows, A2] * updates.is_continuing,
            "": np.ones(len(updates)),
            "Σ best Q(S′,·)": best * (next_values == best[:, None]).sum(axis=1),
            "Q(S′, argmax Q(S,·))": next_values[rows, current_values.argmax(axis=1)],
            "mean Q(S,·)": current_values.mean(axis=1),
            "Q(S′,0)": next_values[:, 0],
            "max Q": history.max_values[updates.update_step] * uses_next,
            "R of the step before": updates.previous_reward,
            "ΣR so far": cumulative_rewards[updates.step + 1]
            - cumulative_rewards[history.episode_start[updates.step]],
        }

    def evaluate_term(self, term: str, rows: BoolArray | slice = slice(None)) -> FloatArray:
        """Return the value of `term`, a symbol or two joined by ×, in the updates `rows`."""
        return np.asarray(np.prod([self._values[part][rows] for part in term.split("×")], axis=0))

    def predict_changes(self, weights: TermWeights) -> tuple[FloatArray, FloatArray]:
        """Return each update's change under `weights`, and its rounding tolerance."""
        parts = [np.zeros(len(self.updates))]
        parts += [weight * self.evaluate_term(term) for term, weight in weights.items()]
        rounding = self.updates.history.rounding.relative * np.abs(parts).sum(axis=0)
        return np.sum(parts, axis=0), 4 * (self.updates.tolerance + rounding)

    def find_mismatches(self, weights: TermWeights) -> BoolArray:
        """Return a mask of the updates whose recorded change `weights` do not reproduce."""
        predicted, tolerance = self.predict_changes(weights)
        return np.abs(predicted - self.updates.change) > tolerance


class Formula(NamedTuple):
    weights: TermWeights
    scale: Schedule  # by which all the weights are multiplied, where α decays


def recover_formula(
    updates: UpdateTable,
    declared_settings: DeclaredSettings,
    gamma: float = 1.0,
    allow_products: bool = True,
) -> Formula | None:
    """Return the sparsest formula that reproduces `updates`, or None.

    `gamma` discounts the rewards of an n-step window.
    """
    updates = updates[np.abs(updates.old) + np.abs(updates.change) < _MAX_MAGNITUDE]
    terms = TermValues(updates, gamma, include_endings=not updates.is_continuing.any())
    for names in _iter_term_lists(updates.history.value_kind, declared_settings, allow_products):
        for rows in _iter_constant_alpha_masks(updates):
            if (weights := _fit_weights(terms, names, rows)) is None:
                continue
            if {CONSTANT_TERM, OLD_VALUE_TERM, f"{OLD_VALUE_TERM}×{REWARD_TERM}"} <= set(weights):
                return None  # not an error, but a separate formula for each of two rewards
            if formula := _extend_to_all_updates(terms, weights):
                return formula
    return None


def _iter_term_lists(
    value_kind: str, declared_settings: DeclaredSettings, allow_products: bool
) -> Iterator[list[str]]:
    """Yield the terms to fit, without and then with products. Earlier terms are preferred."""
    declared = SUPPORTED_ALGORITHMS[declared_settings.get("algo", "q-learning")].bootstrap
    bootstrap_term = NEXT_VALUE_TERM if declared is Bootstrap.NEXT else MAX_NEXT_TERM
    for terms in (_LINEAR_TERMS, TERM_DESCRIPTIONS) if allow_products else (_LINEAR_TERMS,):
        names = list(dict.fromkeys([OLD_VALUE_TERM, REWARD_TERM, bootstrap_term, *terms]))
        if value_kind == "V":
            names = [name for name in names if _STATE_VALUE_TERMS.issuperset(name.split("×"))]
        yield names


def _extend_to_all_updates(terms: TermValues, weights: TermWeights) -> Formula | None:
    """Return a formula if `weights`, scaled by some schedule of α, reproduce every update."""
    # A term that is always 0 fits any weight, so it gets the one that matches the other.
    for name, other in ((OLD_VALUE_TERM, REWARD_TERM), (REWARD_TERM, OLD_VALUE_TERM)):
        if other in weights and not terms.evaluate_term(name).any():
            weights = weights | {name: -weights[other]}
    if not terms.find_mismatches(weights).any():
        return Formula(weights, Schedule.from_constant(1.0))
    updates, (predicted, tolerance) = terms.updates, terms.predict_changes(weights)
    scale = find_schedule(updates, updates.change, predicted[:, None], tolerance, _MAX_ALPHA_SCALE)
    return Formula(weights, scale) if scale and scale.counter != "per-pair visits" else None


def infer_next_actions(updates: UpdateTable) -> UpdateTable:
    """Return `updates` with the A′ that each target used, which may not be the action taken.

    Alternate between fitting a formula to the closest updates and fitting each A′ to the formula.
    """
    sizes = np.abs(
        [updates.old, updates.change, updates.compute_returns(1.0), *updates.next_values.T]
    )
    updates = updates[sizes.sum(axis=0) < _MAX_MAGNITUDE]
    other_terms = np.column_stack(
        [updates.old, updates.compute_returns(1.0), np.ones(len(updates))]
    )
    A2, is_inlier = updates.next_action, updates.has_changed
    for _ in range(_NEXT_ACTION_ITERATIONS):
        terms = np.column_stack([other_terms, updates.next_values[np.arange(len(A2)), A2]])
        *weights, next_weight = solve_least_squares(terms[is_inlier], updates.change[is_inlier])
        # The rounding error of the weights comes from the largest row, and affects every row.
        tolerance = updates.tolerance + NOISE_RATIO * np.abs(terms[is_inlier]).max(initial=0)
        remainder = updates.change - other_terms @ weights
        errors = np.abs(remainder[:, None] - next_weight * updates.next_values)
        A2 = find_minima(errors, tolerance[:, None]).argmax(axis=1)
        if len(min_errors := errors.min(axis=1)):
            is_inlier = min_errors <= np.quantile(min_errors, _INLIER_QUANTILE) + tolerance
    return replace(updates, next_action=A2)


def _iter_constant_alpha_masks(updates: UpdateTable) -> Iterator[BoolArray]:
    """Yield masks of `updates` that may share one α: all, one episode, or one visit count."""
    yield np.ones(len(updates), bool)
    for counter in (updates.episode, updates.visits):
        change_counts = np.bincount(counter[updates.has_changed], minlength=1)
        first_large = (change_counts >= _PREFERRED_GROUP_CHANGE_COUNT).argmax()
        for value in dict.fromkeys([first_large, change_counts.argmax()]):
            if change_counts[value] >= _MIN_GROUP_CHANGE_COUNT:
                yield counter == value


def _fit_weights(terms: TermValues, names: list[str], rows: BoolArray) -> TermWeights | None:
    """Fit the terms `names` to a sample of `rows`, adding mismatched rows until all fit."""
    updates = terms.updates
    sample = np.isin(updates.step, updates[rows].sample(_SAMPLE_SIZE).step)
    for _ in range(_MAX_FIT_ATTEMPTS):
        values = {name: terms.evaluate_term(name, sample) for name in names}
        weights = _fit_sparse_weights(values, updates[sample])
        if weights is None or not (is_mismatch := terms.find_mismatches(weights) & rows).any():
            return weights
        sample[np.flatnonzero(is_mismatch)[:_ROWS_ADDED_PER_ATTEMPT]] = True
    return None


def _fit_sparse_weights(terms: dict[str, FloatArray], updates: UpdateTable) -> TermWeights | None:
    """Return the shortest decimal weights of the fewest `terms` that reproduce `updates`."""
    change, tolerance = updates.change, updates.tolerance
    is_finite = np.isfinite(change + tolerance + terms.get(MAX_NEXT_TERM, 0))
    names = [name for name, values in terms.items() if 0 < np.abs(values[is_finite]).sum() < np.inf]
    # Weight each row by its precision, up to a limit.
    first_tolerances = tolerance[is_finite & (change != 0)][:50]
    noise = tolerance + (1e-3 * np.median(first_tolerances) if len(first_tolerances) else 1e-15)
    matrix = np.column_stack([*(terms[name] for name in names), change]) / noise[:, None]
    matrix = matrix[is_finite]
    scale = np.abs(matrix[:, :-1]).max(axis=0, initial=0)
    matrix[:, :-1] /= scale
    if not names or not np.isfinite(matrix).all() or not (fit := _eliminate_columns(matrix)):
        return None
    selected, exact = fit[0], fit[1] / scale

    # Nearly as many terms as updates would fit anything.
    rows = matrix[:, [*selected, -1]]
    rows = rows[rows.any(axis=1)]
    distinct_count = len(rows if len(selected) <= 2 else np.unique(rows, axis=0))
    if selected and distinct_count < max(len(selected) + 2, 2 * len(selected)):
        return None
    rounded = (
        np.array([round_significant(weight, digits) for weight in exact]) for digits in range(1, 14)
    )
    weights = next((values for values in rounded if _is_exact(matrix, values * scale)), exact)
    return {names[i]: float(weights[i]) for i in selected}


def _eliminate_columns(matrix: FloatArray) -> tuple[list[int], FloatArray] | None:
    """Fit the last column of `matrix` to the others, dropping unnecessary ones from the right.

    Return the remaining columns and the weights of all, or None if no fit is exact.
    """
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))  # the same solutions, from fewer rows
    selected = list(range(matrix.shape[1] - 1))
    weights = solve_least_squares(triangle[:, selected], triangle[:, -1])
    if not _is_exact(matrix, weights):
        return None
    for index in reversed(range(len(weights))):
        reduced, candidate = [i for i in selected if i != index], np.zeros(len(weights))
        candidate[reduced] = solve_least_squares(triangle[:, reduced], triangle[:, -1])
        if _is_exact(matrix, candidate):
            selected, weights = reduced, candidate
    return selected, weights


def _is_exact(matrix: FloatArray, weights: FloatArray) -> bool:
    return bool(np.abs(matrix[:, :-1] @ weights - matrix[:, -1]).max() <= _MAX_RESIDUAL)
