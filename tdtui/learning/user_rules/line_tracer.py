"""Tracing a user's rule line by line through one step, by comparing the value table."""

import sys
from dataclasses import replace
from types import FrameType
from typing import Any

import numpy as np

from tdtui.algorithms import Algorithm
from tdtui.formatting import sanitize_text
from tdtui.learning.inspection import are_values_finite
from tdtui.learning.kernel.agent import ANY, Agent, Experience
from tdtui.learning.kernel.workspace import get_step_size
from tdtui.learning.step_record import SourceLine, Term, ValueChange
from tdtui.learning.traced_values import TracedTable
from tdtui.learning.update_recorder import UpdateRecorder
from tdtui.learning.user_rules import watchdog
from tdtui.learning.user_rules.errors import Variables, format_variables
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray

_MAX_TRACED_LINES = 200  # later lines of a rule with loops run untraced


class UserRuleTracer(UpdateRecorder):
    """Records each executed line of a user's rule. Pass `run_rule` to the loop as its rule."""

    def __init__(self, agent: Agent, algorithm: Algorithm, world: MDP) -> None:
        super().__init__(agent, algorithm, world)
        rule = get_user_rule(algorithm)
        assert rule
        self._rule = rule
        self._values: FloatArray = np.asarray(agent.values)
        self._previous_values = self._values.copy()
        self._current_line: int | None = None
        self._first_nonfinite: tuple[int, Variables] | None = None  # line and locals
        self.source_lines: list[SourceLine] = []

    def run_rule(self, _: Agent, step: Experience) -> None:
        """Apply the rule to `step` under `sys.settrace`, and record what it changes."""
        agent, execution = self.agent, watchdog.get_current_execution()
        before, tracer = self._values.copy(), sys.gettrace()
        execution.printed_lines = []
        sys.settrace(self._trace_call)
        try:
            self._rule.adapters.rule(agent, step)
        finally:
            sys.settrace(tracer)
            execution.printed_lines = None
        if not are_values_finite(self._values, self._world.table):
            execution.error = execution.error or self._make_nonfinite_error()
            agent.status.has_diverged = True
            self._discard_update(before, step[0])
        self._record_inferred_update(before, step)

    def _trace_call(self, frame: FrameType, event: str, _: object) -> Any:
        """Return the `sys.settrace` line callback if `frame` runs the update, or else None."""
        return self._trace_line if frame.f_code == self._rule.functions[0].__code__ else None

    def _trace_line(self, frame: FrameType, event: str, _: object) -> Any:
        """Handle a `sys.settrace` `event` in `frame`: record the line that has just finished."""
        if event == "exception":
            return self._trace_line
        if self._current_line is not None:
            code = self._rule.source.get_line(self._current_line)
            self._record_line(self._current_line, format_variables(frame.f_locals, code))
        self._current_line = frame.f_lineno if event == "line" else None
        if len(self.source_lines) >= _MAX_TRACED_LINES:
            frame.f_trace_lines = False
        return self._trace_line

    def _record_line(self, line_number: int, variables: Variables) -> None:
        """Record the line that has just run, with its `variables`, value changes and output."""
        printed = watchdog.get_current_execution().printed_lines or []
        is_finite = are_values_finite(self._values, self._world.table)
        has_nan = any("nan" in text for _, text in variables)
        if self._first_nonfinite is None and (has_nan or not is_finite):
            self._first_nonfinite = line_number, variables
        changes = self._list_changes(self._previous_values) if is_finite else ()
        self.source_lines.append(
            SourceLine(line_number, variables, changes, sanitize_text(" ".join(printed)))
        )
        self._previous_values[:] = self._values
        printed.clear()

    def _list_changes(self, before: FloatArray) -> tuple[ValueChange, ...]:
        """List the values of non-terminal states that differ from `before`."""
        changed = (self._values != before) & ~self._world.table.is_terminal[:, None]
        return tuple(
            ValueChange(S, self._to_action(A), before.item(S, A), self._values.item(S, A))
            for S, A in np.argwhere(changed).tolist()
        )

    def _make_nonfinite_error(self) -> Exception:
        """Build the error for a NaN or infinite value, located at the first line that had one."""
        description = "not a number (NaN)" if np.isnan(self._values).any() else "infinite"
        message = (
            f"a value in {self._algorithm.value_kind} became {description}. "
            "Look for a division by 0, an overflow, or the log or root of a negative number."
        )
        return self._rule.source.make_error(
            message, *(self._first_nonfinite or (self._rule.first_line, ()))
        )

    def _discard_update(self, before: FloatArray, S: int) -> None:
        """Restore the values `before` the update of `S`, so that no NaN is rendered or saved."""
        self._values[:] = before
        for table in (self.agent.workspace.z, self.agent.workspace.M):
            np.nan_to_num(np.asarray(table), copy=False, posinf=0, neginf=0)
        if self.agent.monitor is not None:
            self.agent.monitor.td_errors[S] = 0.0

    def _record_inferred_update(self, before: FloatArray, step: Experience) -> None:
        """Record the update of `step`.

        A rule reports no δ, so infer it as the change at (S, A) / α.
        """
        S, A = step[0], step[1] if self._algorithm.value_kind == "Q" else ANY
        old, new = before.item(S, A), self._values.item(S, A)
        alpha = get_step_size(self.agent, S, A)
        delta = (new - old) / alpha if alpha else 0.0
        changes = [
            replace(
                change,
                delta=delta,
                weight=(change.new - change.old) / (new - old) if delta else 1.0,
            )
            for change in self._list_changes(before)
        ]
        primary_change = ValueChange(S, self._to_action(A), old, new, delta=delta)
        self.writes = [change for change in changes if (change.state, change.column) != (S, A)]
        self.writes.sort(key=lambda change: abs(change.weight))
        if watchdog.get_current_execution().error is None:
            self.writes.append(primary_change)
            table = TracedTable(self._algorithm.value_kind, self.agent.values)
            self.record_td_error(table, S, A, old + delta, delta)
            self._td_errors[-1].old = old
            self._td_errors[-1].changes = [(change, alpha) for change in self.writes]
        elif new != old:
            self.writes.append(primary_change)

    def _build_terms(self, error: Any) -> tuple[Term, ...]:
        """Return the target of `error` as one term, since a user's arithmetic is not traced."""
        return (Term("estimate", "the rule's target", float(error.target)),)
