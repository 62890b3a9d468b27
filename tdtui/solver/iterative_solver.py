"""An iterative solver for chains whose LU factors would be nearly dense.

That happens where states are linked at random, as opposed to a grid. Such a chain also mixes
quickly, so a Krylov method converges in few iterations.
"""

from collections.abc import Callable

import numpy as np
from numpy.linalg import norm
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, gmres

from tdtui.solver.sparse_mdp import SparseMatrix
from tdtui.worlds.transitions import FloatArray

# A factorization takes about bandwidth³ operations. A 256x256 grid's bandwidth is at most 512.
_MIN_DENSE_BANDWIDTH = 800
_MIN_DENSE_BANDWIDTH_SHARE = 1 / 30  # of the states; teleports widen a grid's band, but less
_HUB_DEGREE_RATIO = 10  # to the mean degree
_SWEEP_COUNT = 11  # a prime, so that it is rarely a multiple of a chain's period
_TARGET_RESIDUAL = 1e-13  # relative to the terms of the equation
_MAX_RESIDUAL = 1e-6  # relative to b; rounding leaves about 1e-16 × the episode length
_RESTART_ITERATIONS = 20
_MIN_RESIDUAL_REDUCTION = 10  # between restarts; with less, the iteration has stalled


class ConvergenceError(ArithmeticError):
    """The iteration did not reach its tolerance."""


def has_dense_factors(P: SparseMatrix) -> bool:
    """Estimate whether factorizing I − γ·`P` would fill in a large dense block."""
    state_count = P.shape[0]
    if state_count <= _MIN_DENSE_BANDWIDTH or P.nnz <= state_count:
        return False
    graph = (P + P.T).tocsr()
    degrees = np.diff(graph.indptr)
    # A hub, such as the start that every cliff leads to, widens the band but adds no fill-in.
    states = np.flatnonzero(degrees <= _HUB_DEGREE_RATIO * degrees.mean())
    graph = graph[states][:, states]
    ranks = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    rows, columns = graph.tocoo().coords
    bandwidth = np.abs(ranks[rows] - ranks[columns]).max(initial=0)
    return bool(bandwidth > max(_MIN_DENSE_BANDWIDTH, _MIN_DENSE_BANDWIDTH_SHARE * state_count))


def solve_iteratively(
    P: SparseMatrix, b: FloatArray, check_cancelled: Callable[[], None]
) -> FloatArray:
    """Solve x = `b` + `P`·x by restarted GMRES. Raise ConvergenceError if that stalls early."""

    def run_sweeps(x: FloatArray, reward: FloatArray | float) -> FloatArray:
        check_cancelled()
        for _ in range(_SWEEP_COUNT):
            x = reward + P @ x
        return x

    x = np.zeros(len(b))
    if not (scale := np.abs(b).max()):
        return x
    b = b / scale  # so that no norm underflows
    # x is also the fixed point of several sweeps, and that system needs far fewer iterations.
    operator = LinearOperator(P.shape, lambda x: x - run_sweeps(x, 0.0), dtype=float)
    swept_b = run_sweeps(x, b)
    residual, previous_residual = 1.0, np.inf
    while residual < previous_residual / _MIN_RESIDUAL_REDUCTION:
        x, _ = gmres(
            operator, swept_b, x, rtol=_TARGET_RESIDUAL, restart=_RESTART_ITERATIONS, maxiter=1
        )
        error = norm(b + P @ x - x)
        previous_residual, residual = residual, float(error / norm(b))
        if error <= _TARGET_RESIDUAL * (norm(b) + norm(x)):
            break
    if not residual <= _MAX_RESIDUAL:
        raise ConvergenceError
    return np.asarray(x * scale)
