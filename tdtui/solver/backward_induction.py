"""The optimal return within a step limit, by backward induction.

With k steps left, V(S) = max over A of R + V(S′) with k − 1 left. The limit may be millions of
steps, so once V grows by the same amount in every stride, the rest is extrapolated.
"""

import numpy as np

from tdtui.solver.sparse_mdp import SparseMDP
from tdtui.worlds.transitions import BoolArray, FloatArray

_STRIDE_STEPS = 60  # backups in one stride: a multiple of the length of most cycles
_MULTIPLICATION_BUDGET = 1_500_000_000  # multiplications, a few seconds
_STEP_OVERHEAD = 5_000  # multiplications that take as long as a step's calls to NumPy
_GAIN_TOLERANCE = 1e-13  # relative to the largest value


class BudgetExceededError(Exception):
    """The values were still changing when the budget ran out."""


class _Induction:
    """Bellman backups restricted to `states`, within a budget of multiplications."""

    def __init__(self, mdp: SparseMDP, states: BoolArray) -> None:
        pairs = np.tile(states, len(mdp.R))
        self._P = mdp.P[pairs][:, states]
        self._R = np.where(mdp.is_available, mdp.R, -np.inf)[:, states]
        self._check_cancelled, self._budget = mdp.check_cancelled, _MULTIPLICATION_BUDGET

    def apply_backups(self, V: FloatArray, step_count: int) -> FloatArray:
        """Apply `step_count` Bellman optimality backups to `V`, or raise BudgetExceededError."""
        self._check_cancelled()
        self._budget -= step_count * (self._P.nnz + self._R.size + _STEP_OVERHEAD)
        if self._budget < 0:
            raise BudgetExceededError
        for _ in range(step_count):
            V = (self._R + (self._P @ V).reshape(self._R.shape)).max(axis=0)
        return V

    def count_linear_strides(self, V: FloatArray, gain: FloatArray, max_strides: int) -> int:
        """Count the strides, up to `max_strides`, over which `V` keeps growing by `gain` each.

        A stride is convex in V, so equal gains at both ends of an interval hold throughout it.
        """
        stride_count = max_strides
        while stride_count > 1:
            extrapolated_V = V + (stride_count - 1) * gain
            if _are_gains_equal(
                self.apply_backups(extrapolated_V, _STRIDE_STEPS) - extrapolated_V,
                gain,
                extrapolated_V,
            ):
                return stride_count
            stride_count //= 2
        return 0


def compute_optimal_returns(mdp: SparseMDP, is_reachable: BoolArray, step_count: int) -> FloatArray:
    """Compute each state's optimal undiscounted return within `step_count` steps; NaN where
    `is_reachable` is false.
    """
    induction = _Induction(mdp, is_reachable)
    stride_count, remainder_steps = divmod(step_count, _STRIDE_STEPS)
    V = induction.apply_backups(np.zeros(is_reachable.sum()), remainder_steps)
    last_gain = None
    while stride_count:
        previous_V, V = V, induction.apply_backups(V, _STRIDE_STEPS)
        stride_count -= 1
        gain = V - previous_V
        if last_gain is not None and _are_gains_equal(gain, last_gain, V):
            gain[np.abs(gain) <= _GAIN_TOLERANCE * np.abs(V).max()] = 0.0
            linear_strides = induction.count_linear_strides(V, gain, stride_count)
            V, stride_count = V + linear_strides * gain, stride_count - linear_strides
        last_gain = gain
    returns = np.full(len(is_reachable), np.nan)
    returns[is_reachable] = V
    return returns


def _are_gains_equal(gain: FloatArray, other_gain: FloatArray, V: FloatArray) -> bool:
    """Return whether two per-stride increases of `V` agree, relative to the largest |`V`|."""
    return bool(np.abs(gain - other_gain).max() <= _GAIN_TOLERANCE * np.abs(V).max())
