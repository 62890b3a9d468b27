"""The panel that shows a lesson page below the grid."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import cast

from rich.segment import Segment

from tdtui.formatting import escape_markup, sanitize_text
from tdtui.learning.formula import TokenRole
from tdtui.lessons.evaluation import EvaluatedPage, Grade
from tdtui.lessons.facts import resolve_state
from tdtui.lessons.lesson import BLANK
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import (
    TextStyler,
    measure_width,
    render_paragraph,
    select_first_fitting,
)
from tdtui.ui.lessons.session import LessonSession

type Block = list[Line]  # a paragraph

_INPUT_WIDTH = 6
_EQUATION_INDENT = 2


def _join_blocks(blocks: Sequence[Block], has_spacing: bool) -> list[Line]:
    """Concatenate the non-empty `blocks`, with a blank line between them if `has_spacing`."""
    lines: list[Line] = []
    for block in filter(None, blocks):
        lines += [[], *block] if has_spacing and lines else block
    return lines


class PagePanel:
    def __init__(
        self, session: LessonSession, evaluated_page: EvaluatedPage, styler: TextStyler
    ) -> None:
        self.session, self.evaluated_page, self.styler = session, evaluated_page, styler
        self.page = evaluated_page.page
        self.hidden_line_count = 0  # as of the last draw
        self.visible_line_count = 0
        self._choice_by_row: dict[int, int] = {}
        self._cache_key: object = None
        self._lines: list[Line] = []

    @property
    def beside(self) -> str:
        panel = self.page.panel or ("step" if self.page.term else "")
        return "step" if panel == "cell" else panel

    @property
    def hides_panel(self) -> bool:
        """Return whether the panel could reveal the answer, or precedes the page's script."""
        is_early = self.session.page_stage == "asking" and self.session.has_next_stage
        return is_early and self.page.panel != "cell"

    @property
    def inspected_state(self) -> int | None:
        return self.evaluated_page.highlighted_states[0] if self.page.panel == "cell" else None

    @property
    def term(self) -> TokenRole | None:
        if self.session.page_stage != "explaining" and self.page.commands:
            return None  # the page's formula is not displayed until its script has run
        return cast(TokenRole, self.page.term) or None

    @property
    def highlighted_states(self) -> tuple[int, ...]:
        page, lane = self.evaluated_page, self.session.lane
        states = page.highlighted_states
        if self.session.page_stage == "explaining" and isinstance(page.answer, tuple | str):
            states = (resolve_state(lane.world, page.answer),)
        return tuple(state for state in states if state != lane.state)  # the agent's is marked

    def measure_height(self, width: int, has_spacing: bool) -> int:
        """Return a height that fits the question and every explanation, for a stable layout."""
        page, grades = self.evaluated_page, list[Grade | None]([None])
        if page.answer is not None:
            grades += [page.evaluate_response(option) for option, _ in page.feedback_by_response]
            if not page.choices:
                grades.append(Grade(False, page.default_feedback, "0" * _INPUT_WIDTH))
        stages = [self._render_explanation(grade, width) for grade in grades]
        stages.append(self._render_question(width))
        return 1 + max(len(_join_blocks(blocks, has_spacing)) for blocks in stages)

    def draw(self, styler: TextStyler, width: int, height: int) -> list[Line]:
        session = self.session
        answer = session.choice_index, session.typed_answer, self._format_cursor(), session.grade
        cache_key = width, height, session.page_stage, session.scroll_offset, answer
        if cache_key != self._cache_key:
            body = self._render_body(width, height - 1)
            title = [styler.style_bold(self.page.title)]
            hint = self._render_heading_hint(width - measure_width(title) - 3)
            self._cache_key = cache_key
            self._lines = styler.draw_panel(title, body, width, height, hint)
        return self._lines

    def click(self, x: int, y: int) -> None:
        if self.session.question_kind == "choices" and y - 1 in self._choice_by_row:
            self.session.select_choice(self._choice_by_row[y - 1])

    def _render_body(self, width: int, height: int) -> list[Line]:
        """Render the fullest form of the current stage that fits `height`, or else scroll it."""
        session, page = self.session, self.evaluated_page
        if session.page_stage == "explaining":
            blocks = self._render_explanation(session.grade, width)
            text = page.text if page.closing_text else ""
            recap = render_paragraph(self.styler, text, width, self.styler.palette.dim)
            forms = [_join_blocks([recap, *blocks], True), _join_blocks(blocks, True)]
        else:
            blocks = self._render_question(width)
            forms = [_join_blocks(blocks, True)]
        lines = next((form for form in forms if len(form) <= height), _join_blocks(blocks, False))
        offset = min(session.scroll_offset, max(0, len(lines) - height))
        # The choices are the last lines of a question.
        indices = [index for index, rows in enumerate(self._render_choices(width)) for _ in rows]
        self._choice_by_row = dict(enumerate(indices, len(lines) - len(indices) - offset))
        self.hidden_line_count = max(0, len(lines) - offset - height)
        self.visible_line_count = height
        return lines[offset:]

    def _render_question(self, width: int) -> list[Block]:
        page, styler = self.evaluated_page, self.styler
        kind = self.page.question.kind if self.page.question else ""
        lines = render_paragraph(styler, page.prompt, width, bold=True)
        equations = list(page.blank_equations)
        if kind == "number":
            # The input replaces a blank that ends the last equation, or else has its own line.
            if not (equations and equations[-1].endswith(BLANK)):
                equations.append("")
            equations[-1] = equations[-1].removesuffix(BLANK)
            lines += self._render_equations(equations, width)
            text = f" {sanitize_text(self.session.typed_answer) or '?':<{_INPUT_WIDTH}} "
            field = [styler(" "), styler.highlight(text, styler.palette.accent)]
            if equations[-1] and measure_width(lines[-1] + field) <= width:
                lines[-1] += field
            else:
                lines.append([styler(" "), *field])
        else:
            lines += self._render_equations(equations, width)
        if kind == "cell":
            text = f"Choose with `↑↓←→`, or click. *{self._format_cursor()}*"
            lines += render_paragraph(styler, text, width)
        lines += [line for rows in self._render_choices(width) for line in rows]
        return [render_paragraph(styler, page.text, width), lines]

    def _format_cursor(self) -> str:
        selection = self.session.selection
        name = self.session.run.world.format_state(selection.cursor_state)
        return escape_markup(name) if selection.mode == "grid" else ""

    def _render_equations(self, equations: Sequence[str], width: int) -> Block:
        """Render `equations`, indented, with their first equals signs aligned."""
        styler, lines = self.styler, list[Line]()
        sides = [equation.partition("=") for equation in equations]
        left_sides = [
            render_paragraph(styler, left, width * 2 // 3) if sign else []
            for left, sign, _ in sides
        ]
        left_width = max((measure_width(row) + 1 for rows in left_sides for row in rows), default=0)
        indent = [styler(" " * _EQUATION_INDENT)]
        for left_rows, (left, sign, right) in zip(left_sides, sides, strict=True):
            text = sign + right if sign else left
            rows = render_paragraph(styler, text, width - _EQUATION_INDENT - left_width)
            for left_row, row in zip_longest(left_rows, rows, fillvalue=list[Segment]()):
                lines.append([*indent, *styler.fit(left_row, left_width), *row])
        return lines

    def _render_choices(self, width: int) -> list[Block]:
        styler, blocks = self.styler, []
        for index, text in enumerate(self.evaluated_page.choices):
            is_selected = index == self.session.choice_index
            colour = styler.palette.accent if is_selected else None
            first, *rest = render_paragraph(styler, text, width - 2, colour, bold=is_selected)
            mark = styler.style_bold("● ", colour) if is_selected else styler.style_dim("○ ")
            blocks.append([[mark, *first], *([styler("  "), *line] for line in rest)])
        return blocks

    def _render_explanation(self, grade: Grade | None, width: int) -> list[Block]:
        """Render the question with its answer and `grade`, and then the closing text."""
        page, styler = self.evaluated_page, self.styler
        is_task = page.answer is None
        colour = styler.palette.dim if is_task else None
        lines = render_paragraph(styler, page.prompt, width, colour, bold=not is_task)
        lines += self._render_equations(page.solved_equations, width)
        lines += self._render_grade(grade, width)
        explanation = render_paragraph(styler, page.closing_text or page.text, width)
        return [lines, explanation] if page.closing_text else [explanation, lines]

    def _render_grade(self, grade: Grade | None, width: int) -> Block:
        """Render the user's answer with its feedback, and the right answer if that differs."""
        page, styler, palette = self.evaluated_page, self.styler, self.styler.palette
        if page.answer is None:
            return []

        def render_verdict(verdict: str, colour: str, feedback: str = "") -> Block:
            if styler.display.is_ascii:  # the marks' ASCII forms read as letters
                verdict = verdict.lstrip("✓✗ ")
            text = f"*{verdict.replace('*', '').removesuffix('.')}.* {feedback}"
            return [
                [part if part.style and part.style.bold else styler(part.text) for part in line]
                for line in render_paragraph(styler, text, width, colour)
            ]

        answer = page.format_response(page.answer)
        if grade is None:
            return render_paragraph(styler, f"Answer: *{answer}*", width)
        if grade.is_correct:
            return render_verdict(f"✓ Right: {answer}", palette.reward, grade.feedback)
        lines = render_verdict(f"✗ You said: {grade.response_text}", palette.danger, grade.feedback)
        correction = render_verdict(f"✓ Answer: {answer}", palette.reward)
        joined = [*lines[-1], styler("  "), *correction[0]]
        if len(correction) == 1 and measure_width(joined) <= width:
            return [*lines[:-1], joined]
        return lines + correction

    def _render_heading_hint(self, width: int) -> Line:
        """Render as much of the lesson's title, the page number and the keys as fits `width`."""
        lesson, keys = self.session.lesson, self._render_key_hint()
        position = f"{self.session.page_index + 1} of {len(lesson.pages)}   "
        labels = f"{lesson.title}, {position}", position
        hints = ([self.styler.style_dim(label), *keys] for label in labels)
        return select_first_fitting(width, *hints, keys, keys[-2:])

    def _render_key_hint(self) -> Line:
        session, styler = self.session, self.styler
        if self.hidden_line_count:
            return styler.format_key_hint("enter", "more")
        if session.page_stage == "running":
            return styler.format_key_hint("enter", "skip to the end")
        if session.question_kind == "choices" and session.choice_index is None:
            return [
                *styler.format_key_hint("↑↓", "choose  "),
                *styler.format_key_hint("enter", "skip"),
            ]
        if session.question_kind == "number" and not session.typed_answer:
            return [
                *styler.format_key_hint("0-9", "type  "),
                *styler.format_key_hint("enter", "skip"),
            ]
        if session.question_kind:
            has_answer = (
                session.choice_index is not None
                or session.typed_answer
                or session.selection.mode == "grid"
            )
            if session.question_kind == "until":
                return styler.format_key_hint("enter", "do it for me")
            return styler.format_key_hint("enter", "answer" if has_answer else "skip")
        return styler.format_key_hint("enter", "finish" if session.is_at_end else "go on")
