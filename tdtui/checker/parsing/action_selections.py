"""Statistics of the behaviour policy, measured against the agent's table at each step."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

_SIGNIFICANCE_THRESHOLD = 4.5  # standard deviations: about 1 false positive in 100,000
_COUNT_MARGIN = 4  # added to that threshold, since small counts are not normally distributed
_MIN_FIRST_ACTION_SHARE = 0.6  # of the ties, for a bias to be reported
_MIN_SELECTION_COUNT = 30


@dataclass(frozen=True)
class ActionSelections:
    """Arrays with one row per action selection.

    A selection is omitted if the preceding update changed its state's values, because the trace
    does not show which came first.
    """

    step: IntArray
    allowed_count: IntArray  # how many actions there were to choose from
    best_count: IntArray  # how many of them were tied for the highest value
    worst_count: IntArray
    is_best: BoolArray
    is_worst: BoolArray
    is_first_best: BoolArray

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: slice | BoolArray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def nongreedy_probability(self) -> FloatArray:
        """The probability that a uniformly random action is not greedy."""
        return 1 - self.best_count / self.allowed_count

    def estimate_epsilon(self) -> float | None:
        """Estimate ε, or return None for too few selections. Above 1 is worse than random."""
        expected_count = self.nongreedy_probability.sum()
        return (
            float((~self.is_best).sum() / expected_count)
            if expected_count >= _MIN_SELECTION_COUNT
            else None
        )

    def estimate_epsilon_from_worst(self) -> float:
        """Estimate ε from how often the worst action is selected.

        This equals `estimate_epsilon` for ε-greedy, but is far lower for a policy such as softmax.
        """
        has_nongreedy = self.best_count < self.allowed_count
        return float(
            self.is_worst[has_nongreedy].sum()
            / (self.worst_count / self.allowed_count)[has_nongreedy].sum()
        )

    def matches_epsilon(self, epsilon: float | FloatArray) -> bool:
        """Return whether the number of non-greedy selections is plausible for `epsilon`."""
        return not _is_significant(
            ~self.is_best, np.minimum(1.0, epsilon * self.nongreedy_probability)
        )

    def detect_first_action_bias(self) -> tuple[int, int] | None:
        """Return (ties broken to the first action, all ties) if that bias is significant."""
        tied = self[(self.best_count > 1) & self.is_best]
        first_count = int(tied.is_first_best.sum())
        is_biased = first_count >= _MIN_FIRST_ACTION_SHARE * len(tied) and _is_significant(
            tied.is_first_best, 1 / tied.best_count
        )
        return (first_count, len(tied)) if is_biased else None


def _is_significant(outcomes: BoolArray, probabilities: FloatArray) -> bool:
    """Return whether the number of true `outcomes` differs significantly from the expected number.

    Each outcome is a Bernoulli trial with the corresponding entry of `probabilities`.
    """
    deviation = abs(outcomes.sum() - probabilities.sum())
    standard_deviation = math.sqrt((probabilities * (1 - probabilities)).sum())
    return bool(deviation > _SIGNIFICANCE_THRESHOLD * standard_deviation + _COUNT_MARGIN)


def extract_selections(history: AgentHistory) -> ActionSelections:
    """Return the selections in the learning episodes of `history`. A V table has none."""
    step = np.flatnonzero(history.is_learning & (history.value_kind == "Q"))
    values = history.get_rows(history.S[step], step)
    next_state = np.append(history.S, -1)[history.change_steps + 1]
    just_changed = np.zeros(len(history) + 1, bool)
    just_changed[
        history.change_steps[history.change_pairs // history.column_count == next_state] + 1
    ] = True
    is_unambiguous = ~just_changed[step] & ~np.isnan(values).any(axis=1)
    step, values = step[is_unambiguous], values[is_unambiguous]

    A = history.A[step]
    selected_value = values[np.arange(len(step)), A][:, None]
    allowed = _infer_allowed_actions(history, step, values > selected_value)
    highest = np.where(allowed, values, -np.inf).max(axis=1, keepdims=True)
    lowest = np.where(allowed, values, np.inf).min(axis=1, keepdims=True)
    best, worst = allowed & (values == highest), allowed & (values == lowest)
    return ActionSelections(
        step,
        allowed.sum(axis=1),
        best.sum(axis=1),
        worst.sum(axis=1),
        (selected_value == highest)[:, 0],
        (selected_value == lowest)[:, 0],
        best.argmax(axis=1) == A,
    )


def _infer_allowed_actions(
    history: AgentHistory, steps: IntArray, is_better: BoolArray
) -> BoolArray:
    """Return a [selection, action] mask of the actions that were available at `steps`.

    The agent is assumed to mask actions if one often has a higher value than the selected one
    (`is_better`) in some state, yet is only ever taken in other states.
    """
    S, used = history.S[steps], history.was_tried.any(axis=0)
    tried = history.was_tried[S]
    skip_counts = np.bincount(S, (is_better & used & ~tried).any(axis=1), minlength=1)
    if skip_counts.max() >= _MIN_SELECTION_COUNT:
        return tried
    exists = np.arange(history.column_count) < history.trace.header.get(
        "actions", history.column_count
    )
    allowed: BoolArray = tried | used | exists
    return allowed
