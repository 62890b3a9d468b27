"""A lesson, as its file describes it. docs/reference/lesson-format.md has the format."""

from dataclasses import dataclass
from typing import Literal

from tdtui.lessons.expressions import Expression, Template
from tdtui.lessons.script import ScriptCommand
from tdtui.settings import Settings
from tdtui.worlds.mdp import MDP

QuestionKind = Literal["choices", "number", "cell", "until"]
BLANK = "___"  # in an equation, it hides the placeholder that follows it


@dataclass(frozen=True)
class AnswerOption:
    """A possible response, and the feedback for it."""

    feedback: Template
    text: Template | None = None  # a choice's label
    is_correct: bool = False  # of a choice
    answer: Expression | None = None  # a likely wrong number or cell


@dataclass(frozen=True)
class Question:
    kind: QuestionKind
    prompt: Template
    answer: Expression | None  # the correct number or cell, or the task's completion condition
    options: tuple[AnswerOption, ...]
    default_feedback: Template  # for a wrong response that is not among the options


@dataclass(frozen=True)
class EquationTemplate:
    """One line of arithmetic, before and after the question is answered."""

    with_blanks: Template
    solved: Template


@dataclass(frozen=True)
class LessonPage:
    line_number: int  # in the file
    title: str
    start: tuple[MDP, tuple[Settings, ...]] | None  # None continues the previous page
    setup_commands: tuple[ScriptCommand, ...]  # executed before the page is shown
    view: str
    lane: int
    panel: str  # the panel to keep beside the page
    term: str  # the formula term to highlight
    highlighted_states: tuple[Expression, ...]
    text: Template
    question: Question | None
    equations: tuple[EquationTemplate, ...]
    commands: tuple[ScriptCommand, ...]  # executed on screen
    closing_text: Template
    assertions: tuple[Expression, ...]  # must be true after `commands`


@dataclass(frozen=True)
class Lesson:
    name: str  # a built-in one's, or its file's path
    title: str
    description: str
    pages: tuple[LessonPage, ...]
