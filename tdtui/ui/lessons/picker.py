"""The dialog that selects a lesson."""

from tdtui.lessons import progress
from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.lessons.lesson import Lesson
from tdtui.lessons.parser import load_lesson
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.lessons.screen import LessonScreen


def choose_lesson(ui: AnyScreen) -> None:
    """Open the list of built-in lessons, with the first unfinished one selected."""
    lessons = [load_lesson(name) for name in BUILTIN_LESSONS]
    options, unfinished = [], []
    for index, lesson in enumerate(lessons):
        completed_count, page_count = progress.load_completed_page_count(lesson), len(lesson.pages)
        progress_label = (
            "✓"
            if completed_count == page_count
            else f"{completed_count + 1}/{page_count}"
            if completed_count
            else ""
        )
        options.append((f"{lesson.title} {progress_label}".strip(), lesson.description))
        if completed_count < page_count:
            unfinished.append(index)
    selected_index = unfinished[0] if unfinished else 0
    ui.show_select_dialog(
        "lessons", options, lambda index: begin_lesson(ui, lessons[index]), selected_index
    )


def begin_lesson(ui: AnyScreen, lesson: Lesson) -> None:
    ui.session.playback.pause()
    ui.open_screen(LessonScreen(lesson, ui))
