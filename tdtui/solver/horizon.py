"""The expected sum of a policy's rewards up to a step limit, which may be millions of steps."""

from collections.abc import Callable
from math import isqrt

import numpy as np

from tdtui.solver.iterative_solver import has_dense_factors
from tdtui.solver.linear_system import BellmanSystem
from tdtui.solver.sparse_mdp import MarkovChain, SparseMatrix, compute_distances
from tdtui.worlds.transitions import FloatArray, TransitionTable

MAX_DENSE_STATES = 150  # states, up to which squaring a full matrix is quickest
_MAX_UNSQUARED_STEPS = 12  # products with a vector that are quicker than more squaring
_ALWAYS_ITERATE_STEPS = 2_000
_TRIAL_STEPS_PER_SIDE = 4  # times √states, which is the side of a square grid
_DENSE_TRIAL_STEPS = 10_000  # about as costly as a hundred iterative solves
_ITERATION_BUDGET = 500_000_000  # multiplications, for taking the steps one by one
_STAGE_COUNT, _TERM_COUNT = 96, 8  # see `_estimate_by_stages`
# The relative error accepted from that estimate, if iteration is within its budget and if not.
_STRICT_TOLERANCE, _LOOSE_TOLERANCE = 1e-8, 1e-5
_NEGLIGIBLE_PROBABILITY = 1e-100
_NEGLIGIBLE_RETURN = 1e-12  # iteration stops once the remaining steps cannot add this much
_CHECK_INTERVAL_STEPS = 32  # between checks for cancellation and convergence


def build_start_distribution(table: TransitionTable) -> FloatArray:
    """Return each state's probability of being the first of an episode."""
    distribution = np.zeros(table.shape[0])
    np.add.at(distribution, table.outcomes.start_states, table.start_probabilities)
    return distribution


def compute_horizon_return(
    chain: MarkovChain,
    distribution: FloatArray,
    step_count: int,
    check_cancelled: Callable[[], None],
) -> float:
    """Compute the expected sum of `chain`'s first `step_count` rewards, from `distribution`."""
    visited = np.flatnonzero(compute_distances(chain.P, distribution > 0) < step_count)
    P, R, distribution = chain.P[visited][:, visited], chain.R[visited], distribution[visited]
    if not R.any():
        return 0.0
    if len(visited) <= MAX_DENSE_STATES:
        return float(distribution @ sum_by_squaring(P.toarray(), R, step_count, check_cancelled))
    if np.diff(P.indptr).max() <= 1:  # deterministic, so the powers of P stay sparse
        return float(distribution @ sum_by_squaring(P, R, step_count, check_cancelled))
    if step_count > _ALWAYS_ITERATE_STEPS:
        # Short episodes need no factorization, which costs about as much as these steps.
        trial_count = min(
            step_count,
            _DENSE_TRIAL_STEPS if has_dense_factors(P) else _TRIAL_STEPS_PER_SIDE * isqrt(len(R)),
        )
        visits, remaining_probability = count_visits(
            P, R, distribution, trial_count, check_cancelled, horizon=step_count
        )
        if not remaining_probability or trial_count == step_count:
            return float((visits * R).sum())
        termination_probability = chain.termination_probability[visited] + chain.P[
            visited
        ] @ ~np.isin(np.arange(len(chain.R)), visited)
        estimate, error_estimate = _estimate_by_stages(
            MarkovChain(P, R, R, termination_probability), distribution, step_count, check_cancelled
        )
        tolerance = (
            _STRICT_TOLERANCE if step_count * P.nnz < _ITERATION_BUDGET else _LOOSE_TOLERANCE
        )
        if error_estimate <= tolerance * max(abs(estimate), 1):
            return estimate
    visits, _ = count_visits(P, R, distribution, step_count, check_cancelled)
    return float((visits * R).sum())


def sum_by_squaring(
    P: SparseMatrix, R: FloatArray, step_count: int, check_cancelled: Callable[[], None]
) -> FloatArray:
    """Sum each state's expected rewards over `step_count` steps, by repeated squaring of `P`."""
    V = np.zeros(len(R))
    while step_count > _MAX_UNSQUARED_STEPS:
        check_cancelled()
        if step_count & 1:
            V = R + P @ V
        P, R, step_count = P @ P, R + P @ R, step_count >> 1
        if isinstance(P, np.ndarray):
            P *= P >= _NEGLIGIBLE_PROBABILITY  # subnormal numbers are very slow
            if not P.any():  # every episode has terminated
                return np.asarray(R)
    for _ in range(step_count):
        V = R + P @ V
    return V


def count_visits(
    P: SparseMatrix,
    R: FloatArray,
    distribution: FloatArray,
    step_count: int,
    check_cancelled: Callable[[], None],
    horizon: int | None = None,
) -> tuple[FloatArray, float]:
    """Count each state's expected visits in `step_count` steps from `distribution`.

    Also return the probability that the episode continues. It stops early, and returns 0 for that,
    once the rewards `R` until step `horizon` (by default `step_count`) are negligible.
    """
    P_transposed = P.T.tocsr()
    occupancy, max_abs_reward = np.zeros(len(R)), np.abs(R).max(initial=0)
    for step in range(step_count):
        occupancy += distribution
        distribution = P_transposed @ distribution
        if step % _CHECK_INTERVAL_STEPS == 0:
            check_cancelled()
            distribution[distribution < _NEGLIGIBLE_PROBABILITY] = 0
            remaining_steps = (horizon or step_count) - step
            if distribution.sum() * max_abs_reward * remaining_steps < _NEGLIGIBLE_RETURN:
                return occupancy, 0.0
    return occupancy, float(distribution.sum())


def _estimate_by_stages(
    chain: MarkovChain,
    distribution: FloatArray,
    step_count: int,
    check_cancelled: Callable[[], None],
) -> tuple[float, float]:
    """Estimate the sum and its error, in about a hundred solves whatever `step_count` is.

    A discount g is a limit of random length, a stage, which moves the agent by G = (1−g)/(1−gP).
    _STAGE_COUNT stages last `step_count` on average. Their variance is then removed: P^step_count
    is G^_STAGE_COUNT·h(1−G), and the first terms of h's power series suffice where the sum is
    smooth in the limit. It ignores the phase of a periodic chain at the limit.
    """
    g = step_count / (step_count + _STAGE_COUNT)
    solve = BellmanSystem(chain, g, check_cancelled).solve_unrefined
    gain = solve(g * chain.R)
    gains = []  # of each stage
    for _ in range(_STAGE_COUNT + _TERM_COUNT):
        check_cancelled()
        gains.append((distribution * gain).sum())
        gain = solve((1 - g) * gain)
        if np.abs(gain).max() * _STAGE_COUNT < _NEGLIGIBLE_RETURN:  # the episodes have terminated
            return float(sum(gains)), 0.0
    # With u = 1−G, P is (1 − u/g)/(1 − u). The series of log h gives that of h.
    powers = range(1, _TERM_COUNT + 1)
    slopes = _STAGE_COUNT - step_count * np.expm1(-np.log(g) * np.array(powers))
    h = [1.0]
    for k in powers:
        h.append(slopes[:k] @ h[::-1] / k)
    terms = [(-1) ** k * h[k] * np.diff(gains[_STAGE_COUNT:], k - 1)[0] for k in powers]
    return float(sum(gains[:_STAGE_COUNT]) + sum(terms)), float(np.abs(terms[-2:]).sum())
