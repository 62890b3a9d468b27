"""The count of completed pages in each lesson, persisted between sessions."""

import json
from contextlib import suppress
from pathlib import Path

from tdtui.errors import InputError
from tdtui.filesystem import get_state_directory, write_atomically
from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.lessons.lesson import Lesson


def load_completed_page_count(lesson: Lesson) -> int:
    return min(_read_progress().get(_get_progress_key(lesson), 0), len(lesson.pages))


def save_progress(lesson: Lesson, page_count: int) -> None:
    """Store `page_count` as the completed pages of `lesson`. A write failure is ignored."""
    with suppress(OSError, InputError):
        _get_progress_path().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(
            _get_progress_path(),
            json.dumps(_read_progress() | {_get_progress_key(lesson): page_count}).encode(),
        )


def _get_progress_key(lesson: Lesson) -> str:
    return lesson.name if lesson.name in BUILTIN_LESSONS else str(Path(lesson.name).resolve())


def _get_progress_path() -> Path:
    return get_state_directory() / "lessons.json"


def _read_progress() -> dict[str, int]:
    """Return the completed page counts by lesson key, omitting invalid entries."""
    with suppress(OSError, ValueError, AttributeError):
        counts = json.loads(_get_progress_path().read_bytes())
        return {name: count for name, count in counts.items() if type(count) is int and count >= 0}
    return {}
