"""Actions of a lesson. While a page is shown, they override other actions with the same keys."""

from collections.abc import Callable
from typing import Any

from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import ARROW_KEYS, Action, Handler
from tdtui.ui.actions.view import move_cursor
from tdtui.ui.session import Session
lazy from tdtui.ui.lessons.picker import choose_lesson
lazy from tdtui.ui.lessons.screen import LessonScreen
lazy from tdtui.ui.lessons.session import LessonSession

_CONTEXTS = ("settings", "grid", "drive")
_NUMBER_KEYS = "0 1 2 3 4 5 6 7 8 9 . , - /"


def _is_in_lesson(session: Session) -> bool:
    return hasattr(session, "lesson")


def _make_lesson_action(
    id: str,
    keys: str,
    description: str,
    handler: Handler,
    *,
    is_enabled: Callable[[LessonSession], object],
    **options: Any,
) -> Action:
    """Create an `Action` that is enabled only in a lesson session that satisfies `is_enabled`.

    Unless `options` has `claims_key`, the action claims all of `keys`, overriding other actions.
    """

    def is_enabled_in_lesson(session: Any) -> bool:
        return _is_in_lesson(session) and bool(is_enabled(session))

    options.setdefault("contexts", _CONTEXTS)
    options.setdefault("claims_key", lambda _, key: key in keys.split())
    return Action(id, keys, description, handler, is_enabled=is_enabled_in_lesson, **options)


def open_lesson_list(ui: AnyScreen, key: str) -> None:
    choose_lesson(ui)


def advance_lesson(ui: LessonScreen, key: str) -> None:
    """Scroll to any hidden lines; otherwise advance, or close after the last page."""
    if ui.panel and ui.panel.hidden_line_count:
        ui.session.scroll(min(ui.panel.hidden_line_count, ui.panel.visible_line_count - 1))
    elif ui.session.is_at_end:
        _confirm_and_close(ui, next_action_id="lesson.list")
    else:
        ui.session.advance()


def go_back(ui: LessonScreen, key: str) -> None:
    """Delete the last typed character, if any; otherwise go to the previous page."""
    if ui.session.question_kind == "number" and ui.session.typed_answer:
        ui.session.edit_answer(key)
    else:
        ui.session.open_previous_page()


def restore_page_state(ui: LessonScreen, key: str) -> None:
    ui.session.restore_page_state()


def select_choice(ui: LessonScreen, key: str) -> None:
    ui.session.select_adjacent_choice(1 if key == "down" else -1)


def type_number(ui: LessonScreen, key: str) -> None:
    ui.session.edit_answer(key)


def show_cursor(ui: LessonScreen, key: str) -> None:
    """Enter grid mode with the cursor one state from the agent, in the direction of `key`."""
    ui.session.set_mode("grid")
    ui.session.selection.move_cursor_to_state(ui.session.lane.state)
    move_cursor(ui, key)


def close_lesson(ui: LessonScreen, key: str) -> None:
    _confirm_and_close(ui)


def quit_from_outer_screen(ui: LessonScreen, key: str) -> None:
    """Close the lesson and quit from the outer screen, which confirms its own unsaved work."""
    _confirm_and_close(ui, next_action_id="app.quit")


def _confirm_and_close(ui: LessonScreen, next_action_id: str = "") -> None:
    """Close the lesson, confirming any loss, then run `next_action_id` on the outer screen."""

    def close_screen() -> None:
        ui.close_lesson()
        if next_action_id:
            ui.outer_screen.perform_action(next_action_id)

    if unsaved_work := ui.session.describe_unsaved_work():
        ui.show_confirm_dialog(f"Leave, and lose {unsaved_work}?", "leave", close_screen)
    else:
        close_screen()


ACTIONS = (
    Action(
        "lesson.list",
        "L",
        "Lessons: learn how it works, by doing",
        open_lesson_list,
        footer_label="lesson",
        footer_rank={"settings": 5},
        is_enabled=lambda session: not _is_in_lesson(session),
        keywords="learn tutorial teach course tour",
    ),
    _make_lesson_action(
        "lesson.advance",
        "enter",
        "Answer or skip, and go on",
        advance_lesson,
        is_enabled=lambda session: session.is_on_page,
    ),
    _make_lesson_action(
        "lesson.back",
        "backspace",
        "Go back a page",
        go_back,
        is_enabled=lambda session: session.is_on_page,
        footer_label="back",
        footer_rank=1,
    ),
    _make_lesson_action(
        "lesson.return",
        "L enter",
        "Return to the page's scene",
        restore_page_state,
        is_enabled=lambda session: not session.is_on_page,
        footer_label="back to the lesson",
        footer_rank=0,
        contexts=(*_CONTEXTS, "why"),
        claims_key=lambda session, key: (
            key == "L"
            or (
                key == "enter"
                and session.key_context != "grid"
                and not session.update_search.history
            )
        ),
    ),
    _make_lesson_action(
        "lesson.reset",
        "L",
        "Set the page's scene again",
        restore_page_state,
        is_enabled=lambda session: session.is_on_page,
        is_listed=False,
    ),
    _make_lesson_action(
        "lesson.choose",
        "up down",
        "Choose an answer",
        select_choice,
        is_enabled=lambda session: session.question_kind == "choices",
        key_label="↑↓",
    ),
    _make_lesson_action(
        "lesson.type",
        _NUMBER_KEYS,
        "Type an answer",
        type_number,
        is_enabled=lambda session: session.question_kind == "number",
        key_label="0-9",
    ),
    _make_lesson_action(
        "lesson.point",
        ARROW_KEYS,
        "Point at a state",
        show_cursor,
        is_enabled=lambda session: (
            session.question_kind == "cell" and session.selection.mode != "grid"
        ),
        is_listed=False,
    ),
    _make_lesson_action(
        "lesson.leave",
        "escape",
        "Leave the lesson, for the run that was open",
        close_lesson,
        is_enabled=lambda session: (
            session.selection.mode == "settings" and not session.selection.graph
        ),
        key_label="esc",
        footer_label="leave",
        footer_rank=0,
    ),
    _make_lesson_action(
        "lesson.quit",
        "q ctrl+c",
        "Quit",
        quit_from_outer_screen,
        is_enabled=lambda session: session.outer_session.describe_unsaved_work(),
        contexts=(*_CONTEXTS, "edit", "policy"),
        is_listed=False,
    ),
)
