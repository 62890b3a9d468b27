"""Persisted lesson progress."""

from tdtui.lessons.parser import load_lesson
from tdtui.lessons.progress import load_completed_page_count, save_progress


def test_progress_is_stored_separately_for_each_lesson():
    lessons = [load_lesson(name) for name in ("wind", "exploring", "expected")]
    save_progress(lessons[0], 2)
    save_progress(lessons[1], 1)
    assert [load_completed_page_count(lesson) for lesson in lessons] == [2, 1, 0]
