"""`tdtui learn [LESSON]`: the app, with a lesson or the list of them open."""

import argparse

from tdtui.cli import app
from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.lessons.catalogue import BUILTIN_LESSONS
lazy from tdtui.lessons.evaluation import EvaluatedPage, evaluate_page
lazy from tdtui.lessons.lesson import Lesson
lazy from tdtui.lessons.parser import load_lesson
lazy from tdtui.settings import make_default_settings
lazy from tdtui.timeline.jobs import finish
lazy from tdtui.timeline.run import Run
lazy from tdtui.ui.action_screen import AnyScreen
lazy from tdtui.ui.lessons.picker import begin_lesson, choose_lesson
lazy from tdtui.worlds.load import load_world


def add_arguments(parser: argparse.ArgumentParser) -> None:
    description = f"{', '.join(BUILTIN_LESSONS)}, or a lesson's file"
    parser.add_argument("lesson", nargs="?", metavar="LESSON", help=description)
    parser.add_argument(
        "--check", action="store_true", help="play every page without the app, to find mistakes"
    )
    app.add_display_arguments(parser)
    parser.set_defaults(speed="auto", breakpoints=[])


def main(args: argparse.Namespace) -> int:
    """Open `args.lesson` or the lesson list in the app. With --check, only validate the lesson."""
    lesson = load_lesson(args.lesson) if args.lesson else None
    if args.check:
        return _check_lesson(lesson)

    def on_screen_ready(screen: AnyScreen) -> None:
        if lesson:
            begin_lesson(screen, lesson)
        else:
            choose_lesson(screen)

    world = load_world("cliff")
    return app.launch_app(
        args, Run.of(world, [make_default_settings(world)]), lambda _: None, on_screen_ready
    )


def _check_lesson(lesson: Lesson | None) -> int:
    """Evaluate every page of `lesson` without the app. An invalid page raises InputError."""
    if lesson is None:
        raise InputError("--check needs a lesson's file: tdtui learn mine.toml --check")
    evaluated_pages: dict[int, EvaluatedPage] = {}
    for index in range(len(lesson.pages)):
        finish(evaluate_page(lesson, index, evaluated_pages))
    print(f"{lesson.title}: {format_count(len(lesson.pages), 'page')}, no mistakes.")
    return 0
