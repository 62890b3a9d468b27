"""Two tests of whether outcomes are independent draws within their groups.

The steps of a trace depend on the agent's earlier outcomes, and most counts are small, so a χ² test
does not apply. `find_strongest_table` detects a strong dependence in one group, and
`find_excess_persistence` one that is spread thinly over many.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaln, kl_div, xlogy

from tdtui.checker.parsing.agent_history import find_first_indices
from tdtui.worlds.transitions import FloatArray, IntArray

MIN_CELL_COUNT = 5  # a smaller cell is not scored, which saves time
_MAX_SWITCH_RATIO = 0.6  # observed to expected; a margin for the error of the expectation


class Feature(NamedTuple):
    """A function of the history before each step."""

    values: IntArray  # negative where it does not apply
    describe: Callable[[int], str]  # one of the values


class Cell(NamedTuple):
    """An outcome and a value of a feature, which define a 2×2 table over the outcome's group."""

    log_evidence: float  # in an MDP, this exceeds −log p with a probability of at most p
    outcome: int
    feature: Feature
    value: int
    pooled_text: str = ""  # the evidence from all groups


def find_strongest_table(
    groups: IntArray, outcomes: IntArray, families: Sequence[Sequence[Feature]]
) -> Cell | None:
    """Return the cell with the largest e-value, divided by the number of tables (Bonferroni).

    The e-value is the probability of the data if the feature matters, over their maximum likelihood
    if it does not. That ratio is bounded by a martingale with mean 1, under any policy and at any
    sample size. `families` share the significance level equally. No two groups share an outcome.
    """
    outcome_counts, group_counts = np.bincount(outcomes), np.bincount(groups)
    outcome_groups = groups[find_first_indices(outcomes, len(outcome_counts))]
    group_sizes = np.bincount(outcome_groups)
    cells = []
    for family in families:
        for feature in family:
            applies, width = feature.values >= 0, max(1, int(feature.values.max()) + 1)
            keys, counts = np.unique(
                outcomes[applies] * width + feature.values[applies], return_counts=True
            )
            if not (is_scored := counts >= MIN_CELL_COUNT).any():
                continue
            cell_outcomes, values = np.divmod(keys, width)
            # A context is a group with one value of the feature.
            contexts, context_ids = np.unique(
                outcome_groups[cell_outcomes] * width + values, return_inverse=True
            )
            cell_outcomes, values = cell_outcomes[is_scored], values[is_scored]
            scores = _compute_log_e_values(
                counts[is_scored],
                np.bincount(context_ids, counts)[context_ids[is_scored]],
                outcome_counts[cell_outcomes],
                group_counts[outcome_groups[cell_outcomes]],
            )
            table_count = group_sizes[contexts // width].sum() * len(family) * len(families)
            best = scores.argmax()
            score = scores[best] - np.log(table_count)
            cells.append(Cell(score, cell_outcomes[best], feature, values[best]))
    return max(cells, key=lambda cell: cell.log_evidence, default=None)


def _compute_log_e_values(k: IntArray, n: FloatArray, K: IntArray, N: IntArray) -> FloatArray:
    """Score tables whose outcome occurs `k` of `n` times with the feature, `K` of `N` in all."""

    def compute_log_mixture(k: IntArray, n: FloatArray) -> FloatArray:
        """Average the likelihood over the Jeffreys prior and point masses at 0 and 1."""
        jeffreys = betaln(k + 0.5, n - k + 0.5) - np.log(2 * np.pi)
        return np.asarray(np.logaddexp(jeffreys, np.log((k == 0) / 4 + (k == n) / 4)))

    maximum = xlogy(K, K / N) + xlogy(N - K, 1 - K / N)
    return np.asarray(compute_log_mixture(k, n) + compute_log_mixture(K - k, N - n) - maximum)


def find_excess_persistence(groups: IntArray, outcomes: IntArray, last: Feature) -> Cell | None:
    """Test whether `outcomes` differ too rarely from `last`, the group's previous outcome.

    The count of switches in all groups is compared with its mean under a permutation within each,
    by the Chernoff bound. Return the cell that lacks the most switches.
    """
    applies = last.values >= 0
    previous = last.values[applies]
    is_switch = outcomes[applies] != previous
    expected = 1 - (np.bincount(outcomes)[previous] - 1) / (
        np.bincount(groups)[groups[applies]] - 1
    )
    if is_switch.sum() >= _MAX_SWITCH_RATIO * expected.sum():
        return None
    outcome = int(np.bincount(previous, expected - is_switch).argmax())
    text = (
        f" Over all pairs, the outcome changed in {is_switch.sum():,} of {len(is_switch):,} "
        f"repeats within an episode, where chance gives about {expected.sum():,.0f}."
    )
    return Cell(float(kl_div(is_switch.sum(), expected.sum())), outcome, last, outcome, text)
