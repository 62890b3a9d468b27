"""The source of a user rule, with the current or failing line and its variables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import dedent

from tdtui.formatting import format_count, format_significant, sanitize_text
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import SourceLine, StepRecord, ValueChange
from tdtui.learning.user_rules.errors import UserRuleError, Variables
from tdtui.learning.user_rules.user_rule import UserRule, get_user_rule
from tdtui.rendering.panels.labels import (
    format_action_label,
    format_state_action,
    format_state_label,
)
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width
from tdtui.worlds.mdp import MDP, list_actions

_GAP = "  "


def render_source(
    styler: TextStyler,
    text: str,
    line_numbers: range,
    current_line: int | None,
    colour: str,
    width: int,
    height: int,
    wraps_all_lines: bool = True,
) -> list[Line]:
    """Render `line_numbers` of `text`. `current_line` is highlighted, wrapped and kept visible.

    With `wraps_all_lines`, the other lines are wrapped too, provided that all fit `height`.
    """
    all_lines = text.split("\n")
    code = dedent(
        "\n".join(sanitize_text(all_lines[n - 1].expandtabs(4)) for n in line_numbers)
    ).split("\n")
    margin = len(str(line_numbers[-1])) + 2
    lines: list[Line] = []
    start = end = 0
    for number, line in zip(line_numbers, code, strict=True):
        line = re.sub("^ +", lambda spaces: spaces[0][::2], line)  # halve the indent to save width
        indent = " " * (len(line) - len(line.lstrip()))
        if number != current_line:
            is_comment = line.lstrip().startswith(("#", '"""'))
            rows = [line.strip()]
            if wraps_all_lines and margin + len(line) > width:
                wrapped = styler.wrap(line.strip(), width - margin - len(indent))
                rows = [part.text for (part,) in wrapped] or rows
            for i, row in enumerate(rows):
                gutter = styler.style_dim(f"{'' if i else number:>{margin - 1}} {indent}")
                lines.append([gutter, styler.style_dim(row) if is_comment else styler(row)])
            continue
        start = len(lines)
        for i, (part,) in enumerate(styler.wrap(line.strip(), width - margin - len(indent))):
            label = f"▸{number}" if i == 0 else ""
            gutter = styler.style_bold(f"{label:>{margin - 1}} {indent}", colour)
            lines.append([gutter, styler.highlight(part.text, colour)])
        end = len(lines)
    if wraps_all_lines and len(lines) > height:
        return render_source(
            styler, text, line_numbers, current_line, colour, width, height, wraps_all_lines=False
        )
    first = min(start, max(0, end - height, min((start + end - height) // 2, len(lines) - height)))
    return lines[first : first + height]


def wrap_items(styler: TextStyler, items: Sequence[Line], width: int) -> list[Line]:
    """Join `items` into lines of at most `width`, without splitting an item."""
    lines: list[Line] = []
    for item in items:
        if lines and measure_width(lines[-1]) + len(_GAP) + measure_width(item) <= width:
            lines[-1] += [styler(_GAP), *item]
        else:
            lines.append([*item])
    return lines


def _render_variable(
    styler: TextStyler, world: MDP, variables: Variables, name: str, is_highlighted: bool = False
) -> Line:
    """Render `name = value` from `variables`, then its label if it is a state or an action."""
    value = dict(variables)[name]
    segment = styler.style_bold(value, styler.palette.accent) if is_highlighted else styler(value)
    line = [styler.style_dim(f"{name} = "), segment]
    if name in ("S", "S2") and value.isdigit() and int(value) < world.state_count:
        line.append(styler.style_dim(f" {format_state_label(world, int(value))}"))
    if name in ("A", "A2") and value.isdigit():  # an index among its state's own actions
        state = dict(variables).get(name.replace("A", "S"), "")
        if world.table.action_mask is None:  # any state will do
            state = str(world.table.outcomes.start_states[0])
        if state.isdigit() and int(state) < world.state_count:
            for action in list_actions(world, int(state))[int(value) :][:1]:
                line.append(styler.style_dim(f" {format_action_label(world, int(state), action)}"))
    return line


def _sort_by_first_use(variables: Variables, code: str) -> Variables:
    """Sort `variables` by their first occurrence in `code`, with unused ones last."""

    def find_position(variable: tuple[str, str]) -> int:
        match = re.search(rf"\b{re.escape(variable[0])}(?!\w)", code)
        return match.start() if match else len(code)

    return tuple(sorted(variables, key=find_position))


def _format_change(world: MDP, table_name: str, change: ValueChange) -> tuple[str, str]:
    entry = format_state_action(world, change.state, change.action)
    return (
        f"{table_name} at {entry}",
        f"{format_significant(change.old)} → {format_significant(change.new)}",
    )


def render_rule_error(
    styler: TextStyler, world: MDP, rule_error: UserRuleError, width: int, height: int
) -> list[Line]:
    """Render the failing line with its neighbours, followed by its variables."""
    if rule_error.line_number is None or not rule_error.source_line:
        return styler.wrap(rule_error.message, width)
    variables = _sort_by_first_use(rule_error.variables, rule_error.source_line)
    values = wrap_items(
        styler, [_render_variable(styler, world, variables, name) for name, _ in variables], width
    )
    values = values[: max(1, height - 2)]
    if values and height - len(values) > 4:
        values.insert(0, [])
    last = len(rule_error.source.rstrip().split("\n"))
    line_numbers = range(
        max(1, rule_error.line_number - 3),
        max(rule_error.line_number, min(last, rule_error.line_number + 1)) + 1,
    )
    source_height = height - len(values)
    return (
        render_source(
            styler,
            rule_error.source,
            line_numbers,
            rule_error.line_number,
            styler.palette.danger,
            width,
            source_height,
        )
        + values
    )


@dataclass(frozen=True)
class RuleStep:
    """What a rule did in one step."""

    rule: UserRule
    world: MDP
    record: StepRecord

    @classmethod
    def from_learner(cls, lane: Learner) -> RuleStep | None:
        """Return the last step of `lane`, or None if no user rule ran in it."""
        rule, record = get_user_rule(lane.algorithm), lane.record
        return cls(rule, lane.world, record) if rule and record and record.source_lines else None

    @property
    def _table_name(self) -> str:
        return "V" if "V" in self.rule.argument_names else "Q"

    def _list_assigned_variables(self, index: int) -> Variables:
        """List the variables that executed line `index` assigned."""
        lines = self.record.source_lines
        argument_names = self.rule.signatures[0].argument_names
        before = dict(lines[index - 1].variables) if index else {}
        code = self.rule.source.get_line(lines[index].line_number).strip()

        def is_assigned(name: str, value: str) -> bool:
            if not name.isidentifier():  # a table entry; Q and V are reported as changes
                return code.startswith(name) and not name.startswith(f"{self._table_name}[")
            is_new = before.get(name) != value and (index > 0 or name not in argument_names)
            return is_new or code.startswith(f"{name} = ")

        return tuple(variable for variable in lines[index].variables if is_assigned(*variable))

    def render_code(
        self, styler: TextStyler, index: int | None, width: int, height: int
    ) -> list[Line]:
        rule = self.rule
        current_line = None if index is None else self.record.source_lines[index].line_number
        line_numbers = range(rule.first_line, rule.last_line + 1)
        if line_numbers[-1] > rule.source.text.count("\n") + 1:
            return [[styler.style_dim(f" line {current_line}: its text is not known")]]
        return render_source(
            styler,
            rule.source.text,
            line_numbers,
            current_line,
            styler.palette.accent,
            width,
            height,
        )

    def render_variables(self, styler: TextStyler, index: int, width: int) -> list[Line]:
        """Render the value changes of executed line `index`, then the variables after it."""
        line = self.record.source_lines[index]
        assigned, code = (
            dict(self._list_assigned_variables(index)),
            self.rule.source.get_line(line.line_number),
        )
        items = [
            _render_variable(styler, self.world, line.variables, name, name in assigned)
            for name, _ in _sort_by_first_use(line.variables, code)
        ]
        return wrap_items(styler, [*self._render_changes(styler, line.changes), *items], width)

    def _render_changes(self, styler: TextStyler, changes: Sequence[ValueChange]) -> list[Line]:
        """Render the primary one of `changes`, and a count of the others."""
        if not changes:
            return []
        name, values = _format_change(
            self.world, self._table_name, self._select_primary_change(changes)
        )
        items = [[styler.style_dim(f"{name}: "), styler.style_bold(values, styler.palette.accent)]]
        if len(changes) > 1:
            items.append([styler.style_dim(f"and {len(changes) - 1:,} more")])
        return items

    def _select_primary_change(self, changes: Sequence[ValueChange]) -> ValueChange:
        """Return the change to the step's (S, A), or else the first of `changes`."""
        step = self.record.step
        matches = (
            change
            for change in changes
            if change.state == step.S and change.action in (None, step.A)
        )
        return next(matches, changes[0])

    def describe_line(self, index: int) -> str:
        line: SourceLine = self.record.source_lines[index]
        effects = [
            f"sets {name} to {value}" for name, value in self._list_assigned_variables(index)[:2]
        ]
        if line.changes:
            name, _ = _format_change(
                self.world, self._table_name, self._select_primary_change(line.changes)
            )
            count_text = f"{format_count(len(line.changes), 'value')} in {self._table_name}"
            effects.append(f"changes {name if len(line.changes) == 1 else count_text}")
        if line.printed_text:
            effects.append(f"prints: {line.printed_text}")
        if not effects:
            return f"Line {line.line_number} has run. It leaves {self._table_name} as it was."
        return f"Line {line.line_number} {' and '.join(effects)}{'' if line.printed_text else '.'}"

    def render_summary(self, styler: TextStyler, width: int, height: int) -> list[Line]:
        """Render the rule's local variables, output and changes, below its code if that fits."""
        lines, argument_names = self.record.source_lines, self.rule.signatures[0].argument_names
        local_variables = [
            variable
            for variable in lines[-1].variables
            if variable[0].isidentifier() and variable[0] not in argument_names
        ]
        variables = wrap_items(
            styler,
            [
                _render_variable(styler, self.world, lines[-1].variables, name)
                for name, _ in local_variables
            ],
            width,
        )
        changes = [change for change in self.record.changes if change.new != change.old]
        last = wrap_items(
            styler,
            self._render_changes(styler, changes) or [[styler.style_dim("no value changed")]],
            width,
        )
        if printed := " ".join(line.printed_text for line in lines if line.printed_text):
            last.insert(0, [styler.style_dim("printed: "), styler(printed.replace("\n", " "))])
        values = [*variables[: max(0, height - len(last))], *last]
        code_height = height - len(values) - 1
        if code_height > self.rule.last_line - self.rule.first_line:
            return [*self.render_code(styler, None, width, code_height), [], *values]
        return values
