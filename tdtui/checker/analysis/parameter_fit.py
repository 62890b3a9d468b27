"""With which γ, ε and α does a target rule reproduce every update?

Two neighbouring SARSA updates share nearly one α, so they give two equations for α and γ. The most
common solution, say γ 0.8999999, is rounded to 0.9, and accepted if a schedule of α then fits all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdtui.checker.analysis.decay import build_declared_schedule
from tdtui.checker.analysis.estimation import estimate_mode, list_roundings, solve_in_groups
from tdtui.checker.analysis.method import LearningMethod
from tdtui.checker.analysis.precision import FIT_TOLERANCE
from tdtui.checker.analysis.schedule import Schedule, find_schedule
from tdtui.checker.analysis.targets import (
    TargetRule,
    compute_max_mean_gap,
    list_candidate_bootstraps,
)
from tdtui.checker.analysis.updates import MIN_CHANGE_COUNT, UpdateTable
from tdtui.checker.declared_settings import Bootstrap, DeclaredSettings
from tdtui.worlds.transitions import FloatArray, IntArray

_SAMPLE_SIZE = 300  # updates on which a candidate is tested first
_MIN_EPSILON = 0.001  # a smaller undeclared ε is treated as rounding error
_MAX_NEWTON_ITERATIONS = 8
_GAMMA_CONVERGENCE_TOLERANCE = 1e-13
_MAX_REWARD_COUNT = 200  # in the target of an update that is used for estimation
_SUFFICIENT_SIGNAL_TO_NOISE = 1000  # the ratio of a change to its rounding tolerance
_MAX_GROUP_COUNT = 80  # for each sort order


class ParameterEstimate(NamedTuple):
    alpha: float
    gamma: float
    epsilon: float


def find_methods(
    updates: UpdateTable, targets: Iterable[TargetRule], declared_settings: DeclaredSettings
) -> list[LearningMethod]:
    """Return the fits of the first convincing one of `targets`, or else a weaker fit, or []."""
    change_count = updates.independent.change_count
    fallback = list[LearningMethod]()
    for index, target in enumerate(targets):
        methods = _fit_target(updates, target, declared_settings)
        # In a short trace, a decaying α can fit almost any target.
        has_constant_alpha = any(method.alpha.is_constant for method in methods)
        is_convincing = has_constant_alpha or change_count >= 4 * MIN_CHANGE_COUNT
        if is_convincing and any(_has_plausible_gamma(fit, declared_settings) for fit in methods):
            return methods
        if not fallback and (is_convincing or change_count >= MIN_CHANGE_COUNT or index == 0):
            fallback = methods
    return fallback


def _has_plausible_gamma(method: LearningMethod, declared_settings: DeclaredSettings) -> bool:
    """Test that the γ of `method` equals any declared one, and is above 0 unless algo is declared.

    A γ of 0 fits every target.
    """
    gamma = method.target.gamma
    is_as_declared = gamma == declared_settings.get("gamma", gamma)
    return is_as_declared and (gamma > 0 or "algo" in declared_settings)


def _fit_target(
    updates: UpdateTable, target: TargetRule, declared_settings: DeclaredSettings
) -> list[LearningMethod]:
    """Fit `target` to all independent updates, and separately to the mid-episode ones.

    A defect at episode ends breaks or loosens the first fit. Monte Carlo has no mid-episode
    updates, so its second fit uses terminated episodes.
    """
    rows = updates.independent
    subset = rows[rows.is_terminated if updates.timing.n == np.inf else rows.is_continuing]
    fits = [_fit_gamma(rows, target, declared_settings)]
    if subset.has_changed.any() and not (fits[0] and fits[0].alpha.is_constant):
        fits.append(_fit_gamma(subset, target, declared_settings))
    return [replace(method, updates=updates) for method in fits if method]


def iter_constant_methods(
    updates: UpdateTable, declared_settings: DeclaredSettings, allow_reward_offset: bool = False
) -> Iterator[LearningMethod]:
    """Yield methods with the constant settings that most neighbouring `updates` imply."""
    bootstraps, rows = list_candidate_bootstraps(updates, declared_settings), updates.independent
    for bootstrap in bootstraps[:1] if "algo" in declared_settings else bootstraps:
        for estimate in _estimate_parameters(rows, TargetRule(bootstrap), allow_reward_offset):
            epsilon = Schedule.from_constant(declared_settings.get("epsilon", estimate.epsilon))
            target = TargetRule(bootstrap, estimate.gamma, epsilon)
            if 0 < estimate.alpha <= 1:
                yield LearningMethod(updates, target, Schedule.from_constant(estimate.alpha))


def _estimate_parameters(
    updates: UpdateTable, target: TargetRule, allow_reward_offset: bool = False
) -> list[ParameterEstimate]:
    """Estimate α, γ and ε from small groups of neighbouring `updates`, which share nearly one α.

    With `allow_reward_offset`, group updates by transition and also fit an error in their common
    reward.
    """
    group_size = 2 + (target.bootstrap is Bootstrap.EXPECTED) + allow_reward_offset
    orders = [updates.step, updates.visits, updates.step_in_episode]
    if allow_reward_offset:
        orders = [updates.transition_id]
    if not (groups := _select_neighbour_groups(updates, orders, group_size)):
        return []
    extra_terms = [-compute_max_mean_gap(groups)] if target.bootstrap is Bootstrap.EXPECTED else []
    extra_terms += [np.ones(len(groups))] if allow_reward_offset else []

    gamma, starts = 0.9, np.arange(0, len(groups), group_size)
    # Newton's method: change = α·(δ + slope·(actual γ − this γ) − γε·gap)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        error = replace(target, gamma=gamma).compute_td_errors(groups)[:, 0]
        perturbed_error = replace(target, gamma=gamma + 1e-6).compute_td_errors(groups)[:, 0]
        terms = [error, (perturbed_error - error) * 1e6, *extra_terms]
        alpha, *weights = solve_in_groups(starts, terms, groups.change)
        previous_gamma = gamma
        gamma = float(np.clip(gamma + estimate_mode(weights[0] / alpha), 0, 1))
        if not abs(gamma - previous_gamma) > _GAMMA_CONVERGENCE_TOLERANCE:
            break
    has_epsilon = target.bootstrap is Bootstrap.EXPECTED and gamma > FIT_TOLERANCE
    epsilon = estimate_mode(weights[1] / alpha / gamma) if has_epsilon else 0.0
    roundings = list_roundings(estimate_mode(alpha), gamma, np.nan_to_num(epsilon))
    return [ParameterEstimate(*rounded) for rounded in roundings]


def _select_neighbour_groups(
    updates: UpdateTable, orders: list[IntArray], size: int
) -> UpdateTable | None:
    """Return groups of `size` significant updates that are consecutive in each of `orders`."""
    signal_to_noise = np.abs(updates.change) / updates.tolerance
    is_short = updates.reward_count <= _MAX_REWARD_COUNT
    rows = np.flatnonzero(updates.has_changed & np.isfinite(signal_to_noise) & is_short)
    if len(rows) < size:
        return None
    median = np.sort(signal_to_noise[rows])[(len(rows) - size) // 2]
    rows = rows[signal_to_noise[rows] >= min(_SUFFICIENT_SIGNAL_TO_NOISE, median)]
    group_starts = np.unique(np.linspace(0, len(rows) - size, _MAX_GROUP_COUNT).astype(int))
    indices = (group_starts[:, None] + np.arange(size)).ravel()
    groups = [rows[np.argsort(order[rows], kind="stable")][indices] for order in orders]
    return updates[np.hstack(groups)]


def _fit_gamma(
    updates: UpdateTable, target: TargetRule, declared_settings: DeclaredSettings
) -> LearningMethod | None:
    """Return a method that reproduces `updates` for some γ, trying the declared γ first."""
    sample = updates.sample(_SAMPLE_SIZE)
    estimates = _estimate_parameters(updates, target)
    gammas = [estimate.gamma for estimate in estimates if estimate.gamma > 0] or [1.0, 0.9]
    if "gamma" in declared_settings:  # then a missing bootstrap is a formula error, not γ 0
        gammas.insert(0, declared_settings["gamma"])
    else:
        gammas.append(0.0)
    for gamma in dict.fromkeys(gammas):
        candidate = replace(target, gamma=gamma)
        if not _fit_alpha_and_epsilon(sample, candidate, estimates, declared_settings):
            continue
        if method := _fit_alpha_and_epsilon(updates, candidate, estimates, declared_settings):
            return method
    return None


def _fit_alpha_and_epsilon(
    updates: UpdateTable,
    target: TargetRule,
    estimates: list[ParameterEstimate],
    declared_settings: DeclaredSettings,
) -> LearningMethod | None:
    """Fit ε and α for the γ of `target`, and return the method with the simplest α, if any."""
    fits = []
    for epsilon in _iter_candidate_epsilons(updates, target, estimates, declared_settings):
        candidate = replace(target, epsilon=epsilon)
        errors = candidate.compute_td_errors(updates)
        tolerance = candidate.compute_tolerance(updates)
        alpha = find_schedule(updates, updates.change, errors, tolerance)
        if alpha and (alpha.low.max() > 0 or not alpha.is_observed):  # an α of 0 explains nothing
            fits.append(LearningMethod(updates, candidate, alpha))
            if alpha.is_constant or updates.change_count > 10 * _SAMPLE_SIZE:
                break
    return min(fits, key=lambda method: method.alpha.complexity, default=None)


def _iter_candidate_epsilons(
    updates: UpdateTable,
    target: TargetRule,
    estimates: list[ParameterEstimate],
    declared_settings: DeclaredSettings,
) -> Iterator[Schedule]:
    """Yield ε schedules: the declared one, constants, then that implied by each estimate of α."""
    if target.bootstrap is not Bootstrap.EXPECTED:
        yield target.epsilon
        return
    if "epsilon" in declared_settings:
        yield build_declared_schedule(updates.history, "epsilon", declared_settings)
    constants = [
        estimate.epsilon for estimate in estimates if _MIN_EPSILON <= estimate.epsilon <= 1
    ]
    yield from map(Schedule.from_constant, dict.fromkeys(constants))

    greedy_errors = target.compute_td_errors(updates)[:, 0]
    epsilon_slope = -target.gamma * compute_max_mean_gap(updates)
    _, starts, episode = np.unique(updates.episode, return_index=True, return_inverse=True)
    initial_alpha = declared_settings.get("alpha", 1.0)
    measured = (estimate.alpha for estimate in estimates if estimate.alpha > 0)
    alphas: list[float | FloatArray] = [*dict.fromkeys([initial_alpha, *measured])]
    alphas += [solve_in_groups(starts, [greedy_errors, epsilon_slope], updates.change)[0, episode]]
    for alpha in [*alphas, initial_alpha / updates.visits]:
        residual = updates.change - alpha * greedy_errors
        errors = (alpha * epsilon_slope)[:, None]
        epsilon = find_schedule(updates, residual, errors, 2 * updates.tolerance)
        if epsilon and epsilon.low.max() >= _MIN_EPSILON:
            yield epsilon
