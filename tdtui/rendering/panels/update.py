"""The body of the Update panel: a transition, its update in symbols and numbers, and a bar."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

from tdtui.algorithms import Phase
from tdtui.formatting import sanitize_text
from tdtui.learning import formula
from tdtui.learning.formula import Equation, FormulaToken, TokenRole
from tdtui.learning.learner import Learner
from tdtui.learning.rounding import round_update, sum_rewards
from tdtui.learning.step_record import StepRecord, Update
from tdtui.rendering.panels.labels import get_reward_colour, get_role_colour
from tdtui.rendering.panels.rule_source import RuleStep
from tdtui.rendering.panels.transition import (
    find_updated_transition,
    get_last_transition,
    render_first_event,
    render_step_tags,
    render_transition,
)
from tdtui.rendering.panels.value_table import render_value_table
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width

_MIN_SPACED_WIDTH = 44  # in a narrower panel, the numbers have no spaces around operators
_MIN_BAR_LENGTH, _MAX_BAR_LENGTH = 5, 28
_TABLE_HEIGHT = 3


class UpdateRenderer:
    """Renders the equations of `update` within `width`, with `highlighted_role` highlighted."""

    def __init__(
        self, styler: TextStyler, update: Update, width: int, highlighted_role: TokenRole | None
    ) -> None:
        self._styler, self._width, self._highlighted_role = styler, width, highlighted_role
        self._update = replace(update, name="")  # the transition's line names S and A
        self._rounded = round_update(update)

    def _expand_names(self, tokens: Sequence[FormulaToken]) -> list[FormulaToken]:
        """Replace each bare Q or V in the symbols `tokens` with Q(S,A) or V(S)."""
        name = FormulaToken(self._update.symbol, "old")
        return [name if token.role == "old" else token for token in tokens]

    @cached_property
    def _expanded_symbols(self) -> list[FormulaToken]:
        """The combined equation's symbols with Q(S,A) for Q, or [] if they exceed the width."""
        equation = formula.build_combined_equation(self._update)
        tokens = self._expand_names([equation.name, FormulaToken(" ← "), *equation.symbols])
        return tokens if measure_width(self.render_tokens(*tokens)) <= self._width else []

    def render_tokens(self, *tokens: FormulaToken | str) -> Line:
        """Colour `tokens` by their roles. A string is a plain token."""
        styler, line = self._styler, []
        for token in tokens:
            text, role = FormulaToken(token) if isinstance(token, str) else token
            colour = get_role_colour(styler.palette, role)
            if role == "reward":
                colour = get_reward_colour(styler.palette, sum_rewards(self._update) < 0)
            is_highlighted = role == self._highlighted_role
            line.append(
                styler.highlight(text, colour)
                if is_highlighted
                else styler(text, colour, role != "plain")
            )
        return line

    def _render_first_fitting(self, *forms: Sequence[FormulaToken | str]) -> Line:
        """Render the first of `forms` that fits, or else the last."""
        for form in forms:
            if measure_width(line := self.render_tokens(*form)) <= self._width:
                break
        return line

    def render_combined_equation(self) -> list[Line]:
        """Render `Q ← Q + α[…]` in symbols, and below that in numbers."""
        full = formula.build_combined_equation(self._update)
        short = formula.build_combined_equation(self._update, expands_target=False)
        start, compact = [full.name, FormulaToken(" ← ")], formula.compact_tokens
        symbols = self._render_first_fitting(
            self._expanded_symbols or [*start, *full.symbols],
            [*start, *compact(full.symbols)],
            [full.name, "←", *compact(full.symbols)],
            [*start, *short.symbols],
        )
        equals = FormulaToken(f"{self._get_indent()} = ")
        numbers = self._render_first_fitting(
            *([[equals, *full.numbers]] if self._width >= _MIN_SPACED_WIDTH else []),
            *(
                [prefix, *compact(full.numbers)]
                for prefix in (equals, FormulaToken("= "), FormulaToken(""))
            ),
            [equals, *short.numbers],
            ["= ", *compact(short.numbers)],
            ["= ", *compact(formula.build_update_equation(self._update).numbers)],
        )
        return [symbols, numbers]

    def _get_indent(self) -> str:
        """Return the padding that aligns = with the arrow of the combined equation."""
        return " " * len(self._update.symbol if self._expanded_symbols else self._update.table)

    def render_result(self, includes_bar: bool) -> Line:
        """Render the new value, and then any mismatch, or the bar if `includes_bar` is true."""
        result = formula.build_update_equation(self._update).result
        line = self.render_tokens(self._get_indent(), *result)
        if not includes_bar or self._update.recorded_value is not None:
            return line
        if not self._rounded.delta:
            return [*line, self._styler.style_dim("   TD error δ = 0")]
        label = "   old" if self._width >= _MIN_SPACED_WIDTH else " "
        start = [*line, self._styler.style_dim(label)]
        return self.render_bar(start, self._render_target_label()) or line

    def _render_value(self, label: str, value: float, role: TokenRole) -> Line:
        return self.render_tokens(label, FormulaToken(self._rounded.format_value(value), role))

    def _render_target_label(self) -> Line:
        return self._render_value(" target ", self._rounded.target, "target")

    def render_labelled_bar(self) -> Line:
        """Render the bar between the old value and the target, or say that they are equal."""
        if not self._rounded.delta:
            return [self._styler.style_dim("TD error δ = 0: the value equals its target")]
        start = self._render_value("old ", self._update.old, "old")
        return self.render_bar(start, self._render_target_label())

    def render_change(self) -> Line:
        """Render the old value and the new one."""
        update, format_value = self._update, self._rounded.format_value
        line = self._render_value(f"  {update.table} was ", update.old, "old")
        if format_value(update.old) == format_value(update.new):
            return self._render_value(f"  {update.table} stays ", update.new, "new")
        return [*line, *self._render_value(", now ", update.new, "new")]

    def render_bar(self, start: Line, end: Line) -> Line:
        """Render a track from `start` to `end`, marked at the fraction of δ that was applied.

        Return [] if δ is displayed as 0, or if the track does not fit.
        """
        styler, update = self._styler, self._update
        fraction = update.alpha * (1 if update.weight is None else update.weight)
        length = min(self._width - measure_width([*start, *end]) - 1, _MAX_BAR_LENGTH)
        if not self._rounded.delta or not 0 <= fraction <= 1 or length < _MIN_BAR_LENGTH:
            return []
        position = round(fraction * (length - 2))
        track = styler(" " + "━" * position + "●", styler.palette.state)
        return [*start, track, styler.style_dim("╌" * (length - 2 - position) + "┃"), *end]

    def render_numbers(self, equation: Equation, indent: int) -> Line:
        """Render `= numbers = result` of `equation`, after `indent` spaces if they fit."""
        prefix, compact = " " * indent + "= ", formula.compact_tokens(equation.numbers)
        return self._render_first_fitting(
            [prefix, *equation.numbers, *equation.result],
            [prefix, *compact, *equation.result],
            ["= ", *compact, *equation.result],
            [" " * (indent - 1), *equation.result],
        )

    def render_separate_equations(self, reached_phases: Sequence[Phase], height: int) -> list[Line]:
        """Render the target, δ and the update. Those not in `reached_phases` get blank lines."""
        equations: dict[Phase, Equation] = {
            "target": formula.build_target_equation(self._update),
            "error": formula.build_td_error_equation(self._update),
            "update": formula.build_update_equation(self._update),
        }
        indent, lines = max(len(item.name.text) for item in equations.values()), list[Line]()
        for index, (phase, equation) in enumerate(equations.items()):
            padding = " " * (indent - len(equation.name.text))
            start = [FormulaToken(padding), equation.name, FormulaToken(f" {equation.operator} ")]
            if height - len(equations) > index:
                symbols = self._render_first_fitting(
                    [*start, *self._expand_names(equation.symbols)],
                    [*start, *equation.symbols],
                    [*start, *formula.compact_tokens(equation.symbols)],
                )
                rendered = [symbols, self.render_numbers(equation, indent + 1)]
            else:
                forms = (
                    [*start, *equation.numbers, *equation.result],
                    [*start, *equation.result[1:]],
                )
                rendered = [self._render_first_fitting(*forms)]
            lines += [line if phase in reached_phases else [] for line in rendered]
        if len(lines) < height and "update" in reached_phases:
            gap: list[Line] = [[]] if height - len(lines) > 1 else []
            lines += [*gap, self.render_labelled_bar()]
        return lines


def render_step(
    styler: TextStyler,
    lane: Learner,
    width: int,
    height: int,
    highlighted_role: TokenRole | None = None,
    reached_phases: Sequence[Phase] | None = None,
) -> list[Line]:
    """Render the last step of `lane`. With `reached_phases`, render one equation for each phase."""
    record, world = lane.record, lane.world
    assert record
    if reached_phases and "plan" in reached_phases:  # show Dyna-Q+'s largest bonus
        record = replace(record, updates=(max(record.updates, key=attrgetter("bonus")),))
    phases = reached_phases or (*record.phases, *lane.algorithm.pseudocode)
    transition = find_updated_transition(record, lane.previous_record)
    if {"target", "update"}.isdisjoint(
        phases
    ):  # until then, the phases are about the agent's last step
        transition = get_last_transition(record)
    tags = [] if transition.is_earlier else render_step_tags(styler, world, record)
    if "choose next" in record.phases and "choose next" not in phases:
        tags = render_first_event(styler, world, record.step)
    lines = [render_transition(styler, world, transition, width, tags, phases)]
    if height >= 10:
        lines.insert(0, [])
    if height >= 8 or (height >= 6 and not reached_phases):
        lines.append([])
    free_height = height - len(lines)
    if rule_step := RuleStep.from_learner(lane):
        summary = rule_step.render_summary(styler, width, free_height)
        return lines + summary if "update" in phases else lines
    if record.updates:
        renderer = UpdateRenderer(styler, record.updates[0], width, highlighted_role)
        if reached_phases or highlighted_role in ("target", "delta"):
            return lines + renderer.render_separate_equations(phases, free_height)
        has_bar_line = height >= 12
        lines += [*renderer.render_combined_equation(), renderer.render_result(not has_bar_line)]
        if has_bar_line:
            lines += [[], renderer.render_labelled_bar()]
    else:
        lines += styler.wrap(record.no_update_reason, width, styler.palette.dim)
    if height - len(lines) > _TABLE_HEIGHT and not reached_phases:
        lines += [[] for _ in range(min(height, 12) - len(lines) - _TABLE_HEIGHT)]
        lines += render_value_table(styler, lane, record, transition, width)
    return lines


def describe_other_updates(record: StepRecord) -> str:
    """Describe the updates of `record` other than the one whose equations are shown."""
    if record.source_lines:  # a user rule's summary lists them
        return ""
    if record.updates and (other_count := len(record.updates[0].other_changes)):
        return f"and {other_count:,} more by traces"
    if record.update_count > 1:
        kind = (
            "more"
            if record.updates[0].is_planning == record.updates[-1].is_planning
            else "by planning"
        )
        return f"and {record.update_count - 1:,} {kind}"
    return ""


def render_algorithm_summary(
    styler: TextStyler, lane: Learner, width: int, height: int
) -> list[Line]:
    """Render a description of the algorithm of `lane`, with as much detail as fits `height`."""
    algorithm = lane.algorithm
    subject = "Q estimates the return after each action"
    if algorithm.value_kind == "V":
        subject = "V estimates the return from each state"
    rule = styler.wrap(sanitize_text(f"{algorithm.title}: {algorithm.description}."), width)
    values = styler.wrap(f"{subject}.", width)
    code = [[styler.style_dim(line)] for line in algorithm.pseudocode.values()]
    forms: list[list[Line]] = [[*values, *rule], rule]
    if max(map(measure_width, code)) <= width:
        forms = [[[], *values, *rule, [], *code], [*values, *rule, [], *code], *forms]
    return next((lines for lines in forms if len(lines) <= height), rule)
