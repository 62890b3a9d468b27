"""What does the analysis return? A `Hypothesis`: one explanation of all the updates in a trace.

For Q-learning that was declared as SARSA, `actual` is Q-learning, `expected` is SARSA with the same
α and γ, `defects` holds max-in-target, and `difference` is the first entry on which they disagree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdtui.checker.analysis.defects import Defect, ValueDifference
from tdtui.checker.analysis.method import LearningMethod
from tdtui.worlds.transitions import FloatArray


class HypothesisRank(NamedTuple):
    """A sort key for hypotheses. The lowest is the most credible."""

    is_incomplete: bool
    has_unnamed_decay: bool  # an arbitrary schedule of α can hide a defect
    defect_count: int


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """An explanation of a trace. With no defects and no undecided reason, it is correct."""

    actual: LearningMethod | None = None  # the method that the agent implements, if any fits
    expected: LearningMethod | None = None  # the method that it was checked against
    algo: str | None = None
    defects: Sequence[Defect] = ()
    difference: ValueDifference | None = None
    undecided_reason: str = ""  # why no verdict is possible
    has_unexplained_endings: bool = False  # in addition to a defect that decides the verdict
    remarks: Sequence[str] = ()

    @property
    def verdict(self) -> str:
        if self.defects:
            return "wrong"
        return "undecided" if self.undecided_reason else "ok"

    @property
    def is_fully_classified(self) -> bool:
        """Whether every update is correct or has a cause that needs no recovered formula."""
        return not self.undecided_reason and not any(defect.formula for defect in self.defects)

    @property
    def reshaped_rewards(self) -> FloatArray | None:
        """The rewards by step that the updates use, or None if they are the environment's."""
        if not (method := self.actual or self.expected):
            return None
        recorded, used = method.updates.history.R, method.updates.rewards
        differs = np.isfinite(used) & (used != recorded)
        return np.where(differs, used, recorded) if differs.any() else None

    def compute_rank(self) -> HypothesisRank:
        """Return a sort key that puts complete, simple and defect-free hypotheses first."""
        method = self.actual or self.expected
        has_unnamed_decay = (
            method is not None and not method.fit_setting_decay("alpha", {}).has_named_decay
        )
        return HypothesisRank(
            bool(self.undecided_reason) or self.has_unexplained_endings,
            has_unnamed_decay,
            len(self.defects),
        )
