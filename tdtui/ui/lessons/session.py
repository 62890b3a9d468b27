"""A session that a lesson controls. The user's own session is left unchanged."""

from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Literal

from tdtui.errors import InputError
from tdtui.lessons import progress
from tdtui.lessons.evaluation import EvaluatedPage, Grade, Response, evaluate_page
from tdtui.lessons.facts import refer_to_state
from tdtui.lessons.lesson import Lesson
from tdtui.rendering.views import VIEWS
from tdtui.timeline.jobs import Job
from tdtui.timeline.run import Run
from tdtui.ui.editor.state import Editor
from tdtui.ui.session import Session
from tdtui.ui.status import StatusMessage
from tdtui.ui.tasks import IncrementalTask

type PageStage = Literal["asking", "running", "explaining"]

_DEFAULT_SPEED = 2.0  # steps per second, for short scripts and for the user's own playback
_MAX_SCRIPT_SECONDS = 4.0
_MAX_ANSWER_LENGTH = 12


class LessonSession(Session):
    def __init__(self, lesson: Lesson, outer: Session) -> None:
        initial_setup = lesson.pages[0].start
        assert initial_setup
        super().__init__(Run.of(*initial_setup), _DEFAULT_SPEED, outer.clock, outer.display)
        self.lesson, self.outer_session = lesson, outer
        self.playback.before_steps = self._limit_script_steps
        self.page_index = 0
        self.evaluated_page: EvaluatedPage | None = None  # until the first page is ready
        self.page_stage: PageStage = "asking"
        self.choice_index: int | None = None
        self.typed_answer = ""
        self.grade: Grade | None = None
        self.scroll_offset = 0  # in lines, for a page that is taller than its panel
        self._page_cache: dict[int, EvaluatedPage] = {}
        self._caption: StatusMessage | None = None
        self._preparation_task: IncrementalTask | None = None
        self._page_state: object = None  # the snapshot taken when the page loaded its run

    # Position in the lesson.

    @property
    def question_kind(self) -> str:
        """Return the kind of question that awaits an answer, or '' if there is none."""
        question = self.evaluated_page.page.question if self.evaluated_page else None
        return question.kind if question and self.page_stage == "asking" and self.is_on_page else ""

    @property
    def is_on_page(self) -> bool:
        """Return whether the run is still in the state that the page describes."""
        if (
            self.evaluated_page is None
            or self.selection.mode == "edit"
            or self.update_search.history
            or self.selection.graph
        ):
            return False
        question = self.evaluated_page.page.question
        if self.page_stage == "asking" and question and question.kind == "until":
            return self.run.world is self.evaluated_page.initial_run.world
        if self.page_stage == "running":
            return self.playback.is_playing
        if self.selection.mode == "drive":
            return False
        return self._page_state == self._take_state_snapshot() and not self.playback.is_playing

    def _take_state_snapshot(self) -> object:
        """Return a value that compares unequal once the user has changed or moved the run."""
        return (
            self.run,
            self.run.tick,
            self.run.history.revision,
            self.playback.phased_step,
            self.selection.setting_key,
        )

    @property
    def is_at_end(self) -> bool:
        """Return whether this is the last stage of the last page."""
        return self.page_index == len(self.lesson.pages) - 1 and not self.has_next_stage

    @property
    def has_next_stage(self) -> bool:
        """Return whether the current page has another stage."""
        page = self.evaluated_page.page if self.evaluated_page else None
        if page is None or self.page_stage == "explaining":
            return False
        return bool(page.question or page.commands or page.closing_text)

    # Page navigation.

    def open_page(self, index: int) -> None:
        def show_page(page: EvaluatedPage) -> None:
            self.page_index, self.evaluated_page, self.page_stage = index, page, "asking"
            self.choice_index, self.typed_answer, self.grade = None, "", None
            self._load_page_state(page.initial_run.copy())
            progress.save_progress(self.lesson, index + 1 if self.is_at_end else index)

        self._start_preparation(evaluate_page(self.lesson, index, self._page_cache), show_page)

    def _start_preparation[T](self, job: Job[T], on_done: Callable[[T], None]) -> None:
        self.tasks.start_task("Setting the scene", job, on_done)
        self._preparation_task = self.tasks.foreground_task

    @property
    def is_preparing(self) -> bool:
        return (
            self.tasks.foreground_task is not None
            and self.tasks.foreground_task is self._preparation_task
        )

    def advance(self) -> None:
        """Submit or skip the question, skip the running script, or open the next page."""
        if self.page_stage == "running":
            self._show_explanation()
        elif not self.has_next_stage:
            self.open_page(self.page_index + 1)
        elif self.evaluated_page:
            response = self._parse_response()
            self.grade = (
                None if response is None else self.evaluated_page.evaluate_response(response)
            )
            self._run_script(self.evaluated_page)

    def open_previous_page(self) -> None:
        """Reopen the current page at its question or, if already there, open the previous page."""
        self.open_page(
            max(0, self.page_index - 1) if self.page_stage == "asking" else self.page_index
        )

    def restore_page_state(self) -> None:
        if self.evaluated_page is None:
            self.open_page(self.page_index)
        elif self.page_stage == "asking":
            self._load_page_state(self.evaluated_page.initial_run.copy())
        else:
            self._show_explanation()

    def _show_explanation(self) -> None:
        assert self.evaluated_page
        self.page_stage = "explaining"
        self._load_page_state(self.evaluated_page.final_run.copy())
        if self.is_at_end:
            progress.save_progress(self.lesson, len(self.lesson.pages))

    def _load_page_state(self, run: Run) -> None:
        """Show `run`, paused, with the page's view and lane, and take a state snapshot."""
        assert self.evaluated_page
        page = self.evaluated_page.page
        self.playback.pause()
        self.speed_controller.speed, self.scroll_offset = _DEFAULT_SPEED, 0
        run.mark_saved()  # moves that the lesson's script drove are not the user's work
        if self.editor.has_unsaved_world or self.editor.has_unsaved_policy:
            self.replace_run(run)  # keeps the unsaved edits in the undo history
        else:
            self.editor, self.saved_path = Editor(run), None
            self._set_run(run)
        self.set_mode("settings")
        self.selection.show_view(next(view for view in VIEWS if view.tab == page.view))
        self.select_lane(page.lane)
        self.selection.clamp_to_run()
        self._page_state = self._take_state_snapshot()
        if self.page_stage != "running" and self.page_index + 1 < len(self.lesson.pages):
            self.tasks.start_background_task(
                IncrementalTask("", self._prefetch_next_page(), lambda _: None)
            )

    def _prefetch_next_page(self) -> Job[None]:
        """Evaluate the next page into the cache, so that it opens without delay."""
        with suppress(InputError):  # reported when the page is opened
            yield from evaluate_page(self.lesson, self.page_index + 1, self._page_cache)

    def _run_script(self, page: EvaluatedPage) -> None:
        """Replay, at a visible speed, the steps between the initial and final runs of `page`."""
        run, step_count = page.final_run.copy(), page.final_run.tick - page.initial_run.tick
        if step_count <= 0:
            return self._show_explanation()

        def play(_: None) -> None:
            self.page_stage = "running"
            self._load_page_state(run)
            self.speed_controller.speed = max(_DEFAULT_SPEED, step_count / _MAX_SCRIPT_SECONDS)
            self.playback.play()

        return self._start_preparation(run.seek(page.initial_run.tick), play)

    def _limit_script_steps(self, step_count: int) -> int:
        """Limit `step_count` to the rest of a playing script. At its end, show the explanation."""
        if not (self.evaluated_page and self.page_stage == "running" and self.playback.is_playing):
            return step_count
        remaining_steps = self.evaluated_page.final_run.tick - self.run.tick
        if remaining_steps > 0:
            return min(step_count, remaining_steps)
        self._show_explanation()  # one step interval after the last move, so that it is visible
        return 0

    def check_task_completion(self) -> None:
        """Show the explanation if the run satisfies the page's `until` condition."""
        if (
            self.question_kind == "until"
            and self.evaluated_page
            and self.evaluated_page.is_task_complete(self.run)
        ):
            self.grade = Grade(True, "")
            self._show_explanation()

    def show_caption(self, line: str) -> None:
        """Show `line` unless there is another message. An empty `line` clears the caption."""
        if self.status.message in (None, self._caption):
            self.status.message = self._caption = StatusMessage(line, "hint") if line else None

    # Answering.

    def select_adjacent_choice(self, direction: int) -> None:
        assert self.evaluated_page
        first = 0 if direction > 0 else -1
        index = first if self.choice_index is None else self.choice_index + direction
        self.choice_index = index % len(self.evaluated_page.choices)

    def select_choice(self, index: int) -> None:
        self.choice_index = index

    def edit_answer(self, key: str) -> None:
        self.typed_answer = (
            self.typed_answer[:-1]
            if key == "backspace"
            else (self.typed_answer + key)[:_MAX_ANSWER_LENGTH]
        )

    def scroll(self, lines: int) -> None:
        self.scroll_offset += lines

    def _parse_response(self) -> Response | None:
        """Return the selected cell, typed number or choice index, or None if there is no answer."""
        if self.question_kind == "cell":
            reference = refer_to_state(self.run.world, self.selection.cursor_state)
            return reference if self.selection.mode == "grid" else None
        if self.question_kind == "number" and self.typed_answer:
            with suppress(ValueError, ZeroDivisionError):
                return float(Fraction(self.typed_answer.replace(",", ".")))
            raise InputError(f"{self.typed_answer} is not a number. backspace deletes it.")
        return self.choice_index

    def describe_unsaved_work(self) -> str | None:
        """Describe unsaved worlds and policies. Manual moves in a lesson do not count."""
        has_unsaved_edits = self.undo_history.list_unsaved_worlds() or any(
            editor.has_unsaved_policy for editor in self.undo_history.editors
        )
        return "what you drew in this lesson" if has_unsaved_edits else None
