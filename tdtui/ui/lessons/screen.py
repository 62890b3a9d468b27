"""A main screen that shows a lesson, pushed on top of the user's own screen."""

import re

from tdtui.lessons import progress
from tdtui.lessons.lesson import Lesson
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.autosave import offer_orphans
from tdtui.ui.lessons.page import PagePanel
from tdtui.ui.lessons.session import LessonSession
from tdtui.ui.main.screen import MainScreen

_OFF_PAGE_MESSAGE = "You are exploring by yourself. L returns to the lesson."
_CANCEL_KEYS = ("escape", "q", "ctrl+c")
_CELL_PATTERN = re.compile(r"\(\d+,\d+\)")


class LessonScreen(MainScreen):
    session: LessonSession

    def __init__(self, lesson: Lesson, outer_screen: AnyScreen) -> None:
        super().__init__(LessonSession(lesson, outer_screen.session))
        self.outer_screen = outer_screen
        self.panel: PagePanel | None = None
        self._was_on_page = True
        completed_count = progress.load_completed_page_count(lesson)
        self.run_reporting_errors(
            lambda: self.session.open_page(completed_count % len(lesson.pages))
        )
        if autosave := outer_screen.autosave:
            autosave.sessions.append(self.session)
            if not self.session.outer_session.undo_history.undo_stack:
                offer_orphans(self.session, "esc, then u")

    @property
    def footer_mode(self) -> str:
        return "lesson" if self.key_context == "settings" else self.key_context

    def close_lesson(self) -> None:
        if self.session.display != self.session.outer_session.display:
            self.session.outer_session.switch_theme()
        if self.autosave:
            self.autosave.sessions.remove(self.session)
            if not self.session.outer_session.undo_history.undo_stack:
                self.session.outer_session.status.clear_message()
                offer_orphans(self.session.outer_session)
        self.app.pop_screen()

    def handle_key_press(self, key: str | None) -> None:
        """Handle `key`. While a page is being prepared, ignore all but `_CANCEL_KEYS`."""
        if key in _CANCEL_KEYS and self.session.is_preparing:
            self.session.tasks.cancel_task()
        if not self.session.is_preparing:
            super().handle_key_press(key)

    def redraw(self) -> None:
        session = self.session
        session.check_task_completion()
        evaluated_page, panel = session.evaluated_page, self.panel
        if evaluated_page and (
            panel is None
            or panel.evaluated_page is not evaluated_page
            or panel.styler is not self.styler
        ):
            self.panel = PagePanel(session, evaluated_page, self.styler)
        self.page = self.panel if session.is_on_page else None
        session.show_caption(self._get_caption())
        if (
            self._was_on_page
            and evaluated_page
            and not session.is_on_page
            and not session.status.message
        ):
            session.status.show_message(_OFF_PAGE_MESSAGE, "notice")
        self._was_on_page = session.is_on_page
        super().redraw()

    def _get_caption(self) -> str:
        """Return text to replace the status message, which could reveal answers, or ''."""
        session = self.session
        if (
            not session.is_on_page
            or session.page_stage == "running"
            or session.question_kind == "until"
        ):
            return ""
        evaluated_page = session.evaluated_page
        has_cells = session.run.world.state_noun == "cell"
        if (
            evaluated_page
            and has_cells
            and _CELL_PATTERN.search(
                evaluated_page.closing_text
                if session.page_stage == "explaining"
                else evaluated_page.text
            )
        ):
            return "A cell is named (row,column), counting from 0 at the top left."
        return "Try any key. L brings you back to this page."
