"""One step split into phases, in the order that its algorithm executes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tdtui.algorithms import Phase
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import StepRecord, Update, ValueChange
from tdtui.rendering.panels.rule_source import RuleStep
lazy from tdtui.planning.expected_backup import ExpectedBackup, find_expected_backup


@dataclass(frozen=True)
class PhasedStep:
    """A step that has been taken, of which the first `index + 1` phases are shown."""

    before: Learner
    after: Learner
    index: int = 0

    @cached_property
    def record(self) -> StepRecord:
        record = self.after.record
        assert record is not None
        return record

    @cached_property
    def expected_backup(self) -> ExpectedBackup | None:
        return find_expected_backup(self.before, self.record)

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The step's phases. A user rule has one update phase per executed line."""
        further: list[Phase] = ["update" for _ in self.record.source_lines[1:]]
        return (*self.record.phases, *further)

    @property
    def rule_step(self) -> RuleStep | None:
        return RuleStep.from_learner(self.after)

    @property
    def source_line_index(self) -> int | None:
        """The index into a user rule's executed lines, or None outside the update phases."""
        if self.phase != "update" or not self.record.source_lines:
            return None
        return self.index - self.phases.index("update")

    @property
    def _applied_changes(self) -> Sequence[Update | ValueChange]:
        """The value changes made up to the current phase of the update."""
        if self.source_line_index is None:
            return self.record.updates[:1]
        return [
            change
            for line in self.record.source_lines[: self.source_line_index + 1]
            for change in line.changes
        ]

    @property
    def phase(self) -> Phase:
        return self.phases[self.index]

    @property
    def reached_phases(self) -> tuple[Phase, ...]:
        if (
            self.source_line_index is not None
            and not self._applied_changes
            and not self.is_complete
        ):
            return self.phases[: self.index - self.source_line_index]
        return self.phases[: self.index + 1]

    @property
    def is_complete(self) -> bool:
        return self.index == len(self.phases) - 1

    @cached_property
    def displayed_learner(self) -> Learner:
        """The learner, with the values that it has in this phase."""
        if self.is_complete:
            return self.after
        if "update" not in self.reached_phases:
            return self.before
        learner = self.before.copy()
        for change in self._applied_changes:
            learner.set_value(change.state, change.action or 0, change.new)
        return learner
