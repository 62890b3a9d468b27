"""Parsing lesson files. Each error message includes the line number."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import get_args

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.filesystem import expand_user_path
from tdtui.formatting import format_repr, locate_offset, sanitize_line, sanitize_text
from tdtui.lessons import limits
from tdtui.lessons.catalogue import BUILTIN_LESSONS, get_builtin_lesson_path
from tdtui.lessons.expressions import Expression, Template
from tdtui.lessons.lesson import (
    BLANK,
    AnswerOption,
    EquationTemplate,
    Lesson,
    LessonPage,
    Question,
    QuestionKind,
)
from tdtui.lessons.script import ScriptCommand
from tdtui.lessons.section import Section
from tdtui.settings import SETTINGS, Settings, share_transitions, variants
from tdtui.timeline.race import validate_lane_count
from tdtui.worlds.formats.delimited import ParseError
from tdtui.worlds.formats.text_file import read_text_file
from tdtui.worlds.formats.toml import parse_toml
from tdtui.worlds.formats.toml_locations import SourceMap
from tdtui.worlds.load import BUILTIN_WORLDS
from tdtui.worlds.mdp import MDP
from tdtui.worlds.parser import load_builtin_world, parse_world
from tdtui.worlds.value_validation import KeyPath, ValidationError

FORMAT_NAME, FORMAT_VERSION = "tdtui lesson", 1
MAX_PAGES, MAX_CHOICES = 100, 4
VIEWS = ("values", "actions", "visits", "TD error", "traces", "true values", "value error")
PANELS = ("step", "cell", "values", "return", "length", "error")
TERMS = ("reward", "estimate", "target", "old", "delta", "new")

_QUESTION_KEYS: dict[str, QuestionKind] = {kind: kind for kind in get_args(QuestionKind)}
_QUESTION_KEYS["state"] = "cell"
_HIDDEN_PLACEHOLDER = re.compile(BLANK + r"(\{[^{}]*\})")
_VIEW_ALIASES = {"errors": "value error"}  # names that existing lesson files use
_LESSON_KEYS = ("format", "version", "title", "about", "worlds", "page")
_PAGE_KEYS = (
    *("title", "start", "before", "view", "lane", "show", "term", "point", "text"),
    *("ask", "equation", *_QUESTION_KEYS, "slips", "wrong", "run", "after", "claims"),
)


def load_lesson(name: str | os.PathLike[str]) -> Lesson:
    """Load the built-in lesson `name`, or else the file at that path."""
    if name in BUILTIN_LESSONS:
        return _load_builtin_lesson(str(name))
    path = expand_user_path(name)
    if not path.suffix and not os.path.lexists(path):
        raise make_unknown_name_error("lesson", str(name), BUILTIN_LESSONS)
    return parse_lesson(read_text_file(path, "lesson"), str(path))


@cache
def _load_builtin_lesson(name: str) -> Lesson:
    """Cached, because the app's list of lessons loads all of them each time that it opens."""
    return parse_lesson(read_text_file(get_builtin_lesson_path(name), "lesson"), name)


def parse_lesson(text: str, name: str) -> Lesson:
    """Parse the TOML `text` as the lesson `name`. Raise InputError with the line of any error."""
    try:
        data = parse_toml(text)
    except ParseError as error:
        raise InputError(f"{sanitize_line(name)}, line {error.line}: {error}") from None
    source_map = SourceMap(text)

    def find_line(key: KeyPath) -> int:
        offsets = source_map.key_offsets | source_map.value_offsets
        while key and key not in offsets:
            key = key[:-1]
        return locate_offset(text, offsets.get(key, 0))[0]

    try:
        return _parse_root(Section(data, ()), name, find_line)
    except ValidationError as error:
        raise InputError(
            f"{sanitize_line(name)}, line {find_line(error.key_path)}: {error}"
        ) from None


def _parse_root(root: Section, name: str, find_line: Callable[[KeyPath], int]) -> Lesson:
    if root.data.get("format") != FORMAT_NAME:
        raise ValidationError(f'this is not a lesson, which begins with format = "{FORMAT_NAME}".')
    if (version := root.get("version", int)) > FORMAT_VERSION:
        message = (
            f"this is version {version} of the format. Update tdtui, which reads {FORMAT_VERSION}."
        )
        raise ValidationError(message, ("version",))
    root.validate_keys(_LESSON_KEYS)
    world_section = Section(root.get("worlds", dict, {}), ("worlds",))
    if len(world_section.data) > MAX_PAGES:
        raise ValidationError(
            f"a lesson has at most {MAX_PAGES} worlds, not {len(world_section.data):,}.",
            world_section.key_path,
        )
    worlds = {
        key: world_section.parse_text(key, _make_world_parser(key)) for key in world_section.data
    }
    sections = root.get_sections("page")
    if not 1 <= len(sections) <= MAX_PAGES:
        raise ValidationError(
            f"a lesson has from 1 to {MAX_PAGES} pages, each under [[page]].", ("page",)
        )
    if "start" not in sections[0].data:
        raise ValidationError(
            'the first page needs a start, such as { world = "cliff" }.', ("page", 0)
        )
    pages: list[LessonPage] = []
    world: MDP | None = None
    for section in sections:
        pages.append(page := _parse_page(section, worlds, world, find_line(section.key_path)))
        world = page.start[0] if page.start else world
    root.check_lengths()
    _check_totals(pages, sections)
    return Lesson(
        name,
        root.parse_text("title", sanitize_line),
        root.parse_text("about", sanitize_line, ""),
        tuple(pages),
    )


def _check_totals(pages: Sequence[LessonPage], sections: Sequence[Section]) -> None:
    """Raise ValidationError at the first of `pages` that exceeds the step or outcome limit."""
    step_count = outcome_count = page_outcome_count = 0
    for page, section in zip(pages, sections, strict=True):
        with section.locate_errors():
            if page.start:
                world, lanes = page.start
                page_outcome_count = len(world.table.outcomes.probability) * len(lanes)
            outcome_count += page_outcome_count
            step_count += sum(
                command.declared_step_count for command in (*page.setup_commands, *page.commands)
            )
            if step_count > limits.MAX_TOTAL_STEPS:
                raise InputError(
                    f"step and back take at most {limits.MAX_TOTAL_STEPS:,} steps in a lesson, "
                    f"not {step_count:,}."
                )
            if outcome_count > limits.MAX_TOTAL_OUTCOMES:
                raise InputError(
                    f"the pages' worlds have over {limits.MAX_TOTAL_OUTCOMES:,} outcomes in all. "
                    "Use smaller worlds, fewer lanes or fewer pages."
                )


def _make_world_parser(name: str) -> Callable[[str], MDP]:
    return lambda text: parse_world(text, Path(f"{sanitize_line(name)}.toml"), {})


def _parse_page(
    page: Section, worlds: dict[str, MDP], previous_world: MDP | None, line_number: int
) -> LessonPage:
    page.validate_keys(_PAGE_KEYS)
    page.check_lengths()
    lane = page.get("lane", int, 1)
    with page.locate_errors("lane"):
        validate_lane_count(lane)
    panel = page.get_choice("show", (*PANELS, "state"), "")
    if panel in ("cell", "state") and not page.data.get("point"):
        message = f'show = "{panel}" needs a {panel} in point.'
        raise ValidationError(message, (*page.key_path, "show"))
    start = Section(page.data["start"], (*page.key_path, "start")) if "start" in page.data else None
    view = page.get_choice("view", (*VIEWS, *_VIEW_ALIASES), VIEWS[0])
    setup = _parse_start(start, worlds) if start else None
    parse_command = partial(ScriptCommand.parse, world=setup[0] if setup else previous_world)
    return LessonPage(
        line_number=line_number,
        title=page.parse_text("title", sanitize_line),
        start=setup,
        setup_commands=page.parse_list("before", parse_command),
        view=_VIEW_ALIASES.get(view, view),
        lane=lane - 1,
        panel="cell" if panel == "state" else panel,
        term=page.get_choice("term", TERMS, ""),
        highlighted_states=page.parse_list("point", Expression),
        text=page.parse_text("text", Template),
        question=_parse_question(page),
        equations=page.parse_list("equation", _parse_equation),
        commands=page.parse_list("run", parse_command),
        closing_text=page.parse_text("after", Template, ""),
        assertions=page.parse_list("claims", Expression),
    )


def _parse_equation(text: str) -> EquationTemplate:
    """Parse `text`, in which `___{expression}` is a blank until the question is answered."""
    text = sanitize_text(text)
    return EquationTemplate(
        Template(_HIDDEN_PLACEHOLDER.sub(BLANK, text)),
        Template(_HIDDEN_PLACEHOLDER.sub(r"*\1*", text)),
    )


def _parse_start(start: Section, worlds: dict[str, MDP]) -> tuple[MDP, tuple[Settings, ...]]:
    """Parse a page's `start` table. Its world is built in or one of `worlds`, and never a file."""
    start.validate_keys(("world", "same-steps", *SETTINGS))
    start.check_lengths()
    name = start.get("world", str)
    if name not in (*worlds, *BUILTIN_WORLDS):
        raise ValidationError(
            str(make_unknown_name_error("world", name, (*worlds, *BUILTIN_WORLDS))),
            (*start.key_path, "world"),
        )
    world = worlds.get(name) or load_builtin_world(name)
    values_by_key = {}
    for key in filter(start.data.__contains__, SETTINGS):
        value = start.data[key]
        with start.locate_errors(key):
            values = value if isinstance(value, list) else [value]
            values_by_key[key] = [SETTINGS[key].parse(item) for item in values]
            if key == "algo" and any(".py" in str(item) for item in values):
                raise InputError(f"algo in a lesson cannot name a rule file: {format_repr(value)}.")
    with start.locate_errors():
        lane_settings = variants(world, values_by_key)
        validate_lane_count(len(lane_settings))
    return world, tuple(
        share_transitions(lane_settings) if start.get("same-steps", bool, False) else lane_settings
    )


def _parse_question(page: Section) -> Question | None:
    keys = [key for key in _QUESTION_KEYS if key in page.data]
    if not keys and not {"ask", "slips", "wrong"} & page.data.keys():
        return None
    if len(keys) != 1:
        raise ValidationError(f"a question has one of {', '.join(_QUESTION_KEYS)}.", page.key_path)
    kind = _QUESTION_KEYS[keys[0]]
    prompt = page.parse_text("ask", Template)
    default_feedback = page.parse_text("wrong", Template, "")
    if kind != "choices":
        wrong_answers = tuple(map(_parse_wrong_answer, page.get_sections("slips")))
        return Question(
            kind, prompt, page.parse_text(keys[0], Expression), wrong_answers, default_feedback
        )
    choices = tuple(map(_parse_choice, page.get_sections("choices")))
    if not 2 <= len(choices) <= MAX_CHOICES or sum(choice.is_correct for choice in choices) != 1:
        message = f"give from 2 to {MAX_CHOICES} choices, and one of them right = true."
        raise ValidationError(message, (*page.key_path, "choices"))
    return Question(kind, prompt, None, choices, default_feedback)


def _parse_choice(choice: Section) -> AnswerOption:
    choice.validate_keys(("text", "says", "right"))
    choice.check_lengths()
    feedback, text = choice.parse_text("says", Template, ""), choice.parse_text("text", Template)
    return AnswerOption(feedback, text, choice.get("right", bool, False))


def _parse_wrong_answer(section: Section) -> AnswerOption:
    section.validate_keys(("answer", "says"))
    section.check_lengths()
    return AnswerOption(
        section.parse_text("says", Template), answer=section.parse_text("answer", Expression)
    )
