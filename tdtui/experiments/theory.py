"""Exact λ-return weights and TD target distributions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tdtui.worlds.transitions import FloatArray, TransitionTable
lazy from tdtui.planning.expected_backup import Bootstrap, Branch, iterate_branches

_BOOTSTRAP_BY_ALGORITHM: dict[str, Bootstrap] = {
    "sarsa": "sample",
    "expected-sarsa": "mean",
    "q-learning": "max",
}


def compute_lambda_weights(lam: float, steps: int) -> FloatArray:
    """Return the weight of each n-step return in the λ-return, `steps` steps before termination.

    The last entry is the complete return, which takes all the remaining weight.
    """
    weights: FloatArray = lam ** np.arange(float(steps))
    weights[:-1] *= 1 - lam
    return weights


class TargetDistribution(NamedTuple):
    """The TD targets that one algorithm can sample for a state-action pair, in ascending order."""

    algo: str
    values: FloatArray
    probabilities: FloatArray
    mean: float
    sd: float


def compute_target_distributions(
    table: TransitionTable,
    Q: FloatArray,
    policy: Callable[[int], FloatArray],
    gamma: float,
    S: int,
    A: int,
) -> list[TargetDistribution]:
    """Return the target distributions of SARSA, Expected SARSA and Q-learning for (`S`, `A`).

    `policy` maps a state to its action probabilities.
    """
    return [
        _build_distribution(algo, iterate_branches(table, Q, policy, gamma, (S, A), bootstrap))
        for algo, bootstrap in _BOOTSTRAP_BY_ALGORITHM.items()
    ]


def _build_distribution(algo: str, branches: Iterable[Branch]) -> TargetDistribution:
    """Build a distribution from the targets of `branches`, merging equal targets."""
    merged: defaultdict[float, float] = defaultdict(float)
    for branch in branches:
        if branch.probability:
            merged[branch.target] += branch.probability
    values, probabilities = np.array(sorted(merged.items())).T
    mean = float(probabilities @ values)
    with np.errstate(over="ignore"):  # a user's rule can write any number
        sd = math.sqrt(probabilities @ (values - mean) ** 2) if len(values) > 1 else 0.0
    return TargetDistribution(algo, values, probabilities, mean, sd)
