"""Running a page's script, and evaluating its text and answers against the resulting run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isclose

from tdtui.errors import InputError
from tdtui.formatting import sanitize_line
from tdtui.lessons import limits
from tdtui.lessons.expressions import EvaluationContext, Expression, format_value
from tdtui.lessons.facts import StateReference, refer_to_state, resolve_state
from tdtui.lessons.lesson import Lesson, LessonPage, Question
from tdtui.lessons.script import ScriptCommand
from tdtui.timeline.jobs import Job, scale_progress
from tdtui.timeline.run import Run

type Response = int | float | StateReference  # a choice's index, a number, or a state


@dataclass(frozen=True)
class Grade:
    is_correct: bool
    feedback: str
    response_text: str = ""


@dataclass(frozen=True)
class EvaluatedPage:
    """A page with its expressions evaluated. Its runs are never advanced: the UI copies them."""

    page: LessonPage
    initial_run: Run  # after the setup commands
    final_run: Run  # once the page's script has run
    text: str
    prompt: str
    choices: tuple[str, ...]
    blank_equations: tuple[str, ...]
    solved_equations: tuple[str, ...]
    highlighted_states: tuple[int, ...]
    answer: Response | None
    feedback_by_response: tuple[tuple[Response, str], ...]
    default_feedback: str
    closing_text: str
    cpu_seconds: float = 0.0  # spent evaluating it

    def evaluate_response(self, response: Response) -> Grade:
        assert self.answer is not None
        feedback = next(
            (
                text
                for option, text in self.feedback_by_response
                if _matches_response(option, response)
            ),
            "",
        )
        if _matches_response(self.answer, response):
            return Grade(True, feedback if self.choices else "", self.format_response(response))
        return Grade(False, feedback or self.default_feedback, self.format_response(response))

    def format_response(self, response: Response) -> str:
        if self.choices and isinstance(response, int):
            return self.choices[response]
        return format_value(response)

    def is_task_complete(self, run: Run) -> bool:
        """Return whether the user's `run` satisfies the page's `until` condition."""
        question = self.page.question
        if not (question and question.kind == "until" and question.answer):
            return False
        lane = min(self.page.lane, len(run.lanes) - 1)
        try:
            return bool(
                question.answer.evaluate(EvaluationContext(run.lanes, self.initial_run.lanes, lane))
            )
        except InputError:  # the condition is undefined in this state
            return False


def _matches_response(expected: Response, actual: Response) -> bool:
    """Return whether `actual` equals `expected`. A number may be rounded to three digits."""
    if isinstance(expected, tuple | str) or isinstance(actual, tuple | str):
        return expected == actual
    return isclose(expected, actual, rel_tol=0.006, abs_tol=1e-9)


def evaluate_page(
    lesson: Lesson, index: int, cache: dict[int, EvaluatedPage]
) -> Job[EvaluatedPage]:
    """Evaluate the page at `index` and the pages that it continues, storing them in `cache`."""
    first = index
    while first not in cache and lesson.pages[first].start is None:
        first -= 1
    for i in range(first, index + 1):
        if i not in cache:
            page, fraction = lesson.pages[i], 1 / (index + 1 - first)
            used_seconds = sum(cached.cpu_seconds for cached in cache.values())
            budget = limits.CpuBudget("the lesson", limits.LESSON_TIMEOUT, used_seconds)
            job = budget.limit_job(_evaluate_single_page(page, cache.get(i - 1)))
            try:
                result = yield from scale_progress(
                    job, (i - first) * fraction, (i + 1 - first) * fraction
                )
            except InputError as error:
                location = f"{sanitize_line(lesson.name)}, the page at line {page.line_number}"
                raise InputError(f"{location}: {error}") from None
            cache[i] = replace(result, cpu_seconds=budget.used_seconds - used_seconds)
    return cache[index]


def _evaluate_single_page(page: LessonPage, previous: EvaluatedPage | None) -> Job[EvaluatedPage]:
    """Run the script of `page`, from its start or the end of `previous`, and render its text."""
    if page.start:
        initial_run = Run.of(*page.start)
    else:
        assert previous
        initial_run = previous.final_run.copy()
    if page.lane >= len(initial_run.lanes):
        raise InputError(
            f"there is no lane {page.lane + 1}: the last is lane {len(initial_run.lanes)}."
        )
    yield from scale_progress(_execute_commands(initial_run, page.setup_commands), 0, 0.5)
    final_run = initial_run.copy()
    yield from scale_progress(_execute_commands(final_run, page.commands), 0.5, 1)

    before = EvaluationContext(initial_run.lanes, initial_run.lanes, page.lane)
    after = EvaluationContext(final_run.lanes, initial_run.lanes, page.lane)
    for assertion in page.assertions:
        if not assertion.evaluate(after):
            raise InputError(f"the claim {assertion.text!r} is false for this run.")
        yield 1.0
    question = page.question
    answer, feedback_by_response = _evaluate_answers(question, after) if question else (None, ())
    choices = [option.text for option in question.options] if question else []
    return EvaluatedPage(
        page=page,
        initial_run=initial_run,
        final_run=final_run,
        text=page.text.render(before),
        prompt=question.prompt.render(before) if question else "",
        choices=tuple(text.render(before) for text in choices if text),
        blank_equations=tuple(equation.with_blanks.render(after) for equation in page.equations),
        solved_equations=tuple(equation.solved.render(after) for equation in page.equations),
        highlighted_states=tuple(
            _evaluate_state(expression, before) for expression in page.highlighted_states
        ),
        answer=answer,
        feedback_by_response=feedback_by_response,
        default_feedback=question.default_feedback.render(after) if question else "",
        closing_text=page.closing_text.render(after),
    )


def _execute_commands(run: Run, commands: Sequence[ScriptCommand]) -> Job[None]:
    for i, command in enumerate(commands):
        yield from scale_progress(command.execute(run), i / len(commands), (i + 1) / len(commands))
        yield (i + 1) / len(commands)
    run.mark_saved()  # scripted steps are not unsaved work


def _evaluate_answers(
    question: Question, context: EvaluationContext
) -> tuple[Response | None, tuple[tuple[Response, str], ...]]:
    """Return the correct response to `question`, and the feedback for each listed response."""
    feedback = [option.feedback.render(context) for option in question.options]
    if question.answer is None:
        return [option.is_correct for option in question.options].index(True), tuple(
            enumerate(feedback)
        )
    if question.kind == "until":
        if not question.answer.evaluate(context):
            raise InputError(f"until = {question.answer.text!r} is false at the end of this run.")
        return None, ()
    evaluate = _evaluate_state_reference if question.kind == "cell" else _evaluate_number
    wrong_answers = [
        evaluate(option.answer, context) for option in question.options if option.answer
    ]
    return evaluate(question.answer, context), tuple(zip(wrong_answers, feedback, strict=True))


def _evaluate_state(expression: Expression, context: EvaluationContext) -> int:
    value, world = expression.evaluate(context), context.lanes[0].world
    try:
        return resolve_state(world, value)
    except InputError:
        noun = world.state_noun
        raise InputError(f"{expression.text!r} is not a {noun} of this world.") from None


def _evaluate_state_reference(expression: Expression, context: EvaluationContext) -> StateReference:
    return refer_to_state(context.lanes[0].world, _evaluate_state(expression, context))


def _evaluate_number(expression: Expression, context: EvaluationContext) -> float:
    value = expression.evaluate(context)
    if not isinstance(value, int | float):
        raise InputError(f"{expression.text!r} is not a number.")
    return float(value)
