"""The values of a fixed policy, by solving V = R + γ·P·V to rounding error."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import splu

from tdtui.solver.iterative_solver import ConvergenceError, has_dense_factors, solve_iteratively
from tdtui.solver.sparse_mdp import MarkovChain, SparseMatrix, make_diagonal_matrix
from tdtui.worlds.transitions import BoolArray, FloatArray

# Steps in a mean episode; beyond it, a step's reward is lost in rounding.
MAX_MEAN_EPISODE_LENGTH = 1e13
_MAX_REFINEMENTS = 30
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-13, 1e-290  # a smaller correction ends refinement


class IllConditionedError(ArithmeticError):
    """The answer is finite, but floating point cannot find it."""


class BellmanSystem:
    """The linear system (I − γP)·V = R of one Markov chain.

    It is factorized, unless the factors would be dense and an iterative method is accurate enough.
    """

    def __init__(
        self, chain: MarkovChain, gamma: float, check_cancelled: Callable[[], None]
    ) -> None:
        # 1 − P(stay) is summed from the ways to leave: subtracting would lose the rare ones.
        off_diagonal = gamma * (chain.P - make_diagonal_matrix(chain.P.diagonal()))
        self.exit_probability = (1 - gamma) + gamma * chain.termination_probability
        self.off_diagonal = off_diagonal.tocoo()
        self._diagonal = self.exit_probability + off_diagonal.sum(axis=1)
        self._is_iterative = bool(self._diagonal.all()) and has_dense_factors(off_diagonal)
        self._check_cancelled = check_cancelled

    @cached_property
    def _solve_directly(self) -> Callable[[FloatArray], FloatArray]:
        matrix = (make_diagonal_matrix(self._diagonal) - self.off_diagonal).tocsc()
        try:
            # The diagonal dominates, so it needs no pivoting and tiny values keep their digits.
            factors = splu(matrix, diag_pivot_thresh=0, panel_size=4, relax=1)
        except RuntimeError:
            raise IllConditionedError from None
        return factors.solve  # type: ignore[no-any-return]

    @cached_property
    def _jump_matrix(self) -> SparseMatrix:
        """The discounted probability of each next state, given that the state changes."""
        return make_diagonal_matrix(1 / self._diagonal) @ self.off_diagonal.tocsr()

    def solve_unrefined(self, R: FloatArray) -> FloatArray:
        if self._is_iterative:
            with suppress(ConvergenceError):
                b = R / self._diagonal
                return solve_iteratively(self._jump_matrix, b, self._check_cancelled)
            self._is_iterative = False
        return self._solve_directly(R)

    def solve(self, R: FloatArray, mean_abs_reward: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the values of `R`, with iterative refinement, and those of `mean_abs_reward`."""
        if self._is_iterative:
            # An iterative solve's error is relative to the largest value, so refine the small ones.
            with suppress(IllConditionedError):
                self._check_episode_lengths()
                magnitude = self._refine_values(mean_abs_reward)
                return self._refine_values(R, magnitude), magnitude
            self._is_iterative = False
        self._check_episode_lengths()
        magnitude = self.solve_unrefined(mean_abs_reward)
        return self._refine_values(R, magnitude), magnitude

    def _check_episode_lengths(self) -> None:
        lengths = self.solve_unrefined(np.ones(len(self._diagonal)))
        if not ((lengths > 0.5) & (lengths < MAX_MEAN_EPISODE_LENGTH)).all():
            raise IllConditionedError

    def _refine_values(self, R: FloatArray, magnitude: FloatArray | None = None) -> FloatArray:
        """Solve for `R` until each correction is negligible beside `magnitude`, by default V."""
        V, off_diagonal = self.solve_unrefined(R), self.off_diagonal
        for _ in range(_MAX_REFINEMENTS):
            self._check_cancelled()
            # In differences between neighbours, the residual stays exact where V is huge.
            flow = np.bincount(
                off_diagonal.row,
                off_diagonal.data * (V[off_diagonal.col] - V[off_diagonal.row]),
                len(V),
            )
            correction = self.solve_unrefined(R - self.exit_probability * V + flow)
            V += correction
            scale = V if magnitude is None else magnitude
            if (np.abs(correction) <= _RELATIVE_TOLERANCE * scale + _ABSOLUTE_TOLERANCE).all():
                return V
        raise IllConditionedError


def evaluate_chain(
    chain: MarkovChain,
    gamma: float,
    is_fixed: BoolArray,
    fixed_values: FloatArray,
    check_cancelled: Callable[[], None],
) -> tuple[FloatArray, FloatArray]:
    """Return V and its magnitude (V for absolute rewards) for `chain` at discount `gamma`.

    The states in `is_fixed` terminate the episode with their `fixed_values` as the reward.
    """
    check_cancelled()
    P = make_diagonal_matrix(~is_fixed) @ chain.P
    termination_probability = np.where(is_fixed, 1.0, chain.termination_probability)
    R = np.where(is_fixed, fixed_values, chain.R)
    mean_abs_reward = np.where(is_fixed, np.abs(fixed_values), chain.mean_abs_reward)
    chain = MarkovChain(P, R, mean_abs_reward, termination_probability)
    return BellmanSystem(chain, gamma, check_cancelled).solve(R, mean_abs_reward)
