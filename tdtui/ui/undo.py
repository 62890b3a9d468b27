"""Undo and redo of the commands that discard a run, or the later steps of one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.timeline.edits import MANUAL_EDIT_TYPES, LoggedEdit
from tdtui.timeline.run import Run
from tdtui.ui.editor.state import Editor
from tdtui.ui.selection import Selection
from tdtui.ui.session_state import SessionState
from tdtui.worlds.mdp import MDP

MAX_UNDO_ENTRIES = 20  # not counting older entries that hold unsaved work
_ENTRIES_WITH_CHECKPOINTS = 2  # older runs drop their checkpoints, and seek more slowly


@dataclass(eq=False)
class UndoEntry:
    """A run, with the session state that is restored together with it."""

    run: Run
    lane_index: int
    saved_path: Path | None
    editor: Editor
    edited_world: MDP  # the editor's latest world when the entry was created
    is_from_editor: bool = False  # created by a change that the editor's undo reverts

    @property
    def has_unsaved_world(self) -> bool:
        """Whether `edited_world` is in no file, and no later version was derived from it."""
        editor = self.editor
        return (
            not editor.is_saved(self.edited_world)
            and editor.get_version(self.edited_world).after is None
        )

    @property
    def has_unsaved_work(self) -> bool:
        return self.run.has_manual_edits or self.has_unsaved_world or self.editor.has_unsaved_policy

    def describe_contents(self) -> str:
        """Return a noun phrase for this entry, for use in a status message."""
        if self.run.frontier_tick:
            return f"the run of {format_count(self.run.frontier_tick, 'step')}"
        return "the world you drew" if self.has_unsaved_world else "the run as it was"


class UndoHistory:
    """The undo and redo stacks of a session. The top of each is its last entry."""

    def __init__(
        self,
        session: SessionState,
        selection: Selection,
        load_entry: Callable[[UndoEntry, str], object],
    ) -> None:
        """`load_entry` makes an entry the session's current state, and shows a message."""
        self._session = session
        self._selection = selection
        self._load_entry = load_entry
        self.undo_stack: list[UndoEntry] = []
        self.redo_stack: list[UndoEntry] = []

    @property
    def entries(self) -> list[UndoEntry]:
        return [*self.undo_stack, *self.redo_stack]

    @property
    def editors(self) -> list[Editor]:
        """The session's current editor, and that of every entry."""
        return [self._session.editor, *(entry.editor for entry in self.entries)]

    def capture_state(self, run: Run | None = None, is_from_editor: bool = False) -> UndoEntry:
        """Return the session's current state as an entry, with `run` replacing its run if set."""
        session = self._session
        return UndoEntry(
            run or session.run,
            self._selection.lane_index,
            session.saved_path,
            session.editor,
            session.editor.edited_world,
            is_from_editor,
        )

    def push(self, new_entry: UndoEntry) -> None:
        """Push `new_entry`. Entries on the redo stack are not lost: they are moved below it."""
        entries = [*self.entries, new_entry]
        unsaved_entries = [entry for entry in entries[:-MAX_UNDO_ENTRIES] if entry.has_unsaved_work]
        self.undo_stack = unsaved_entries + entries[-MAX_UNDO_ENTRIES:]
        self.redo_stack = []
        for entry in self.undo_stack[:-_ENTRIES_WITH_CHECKPOINTS]:
            entry.run.drop_checkpoints()

    def undo(self) -> None:
        if not self.undo_stack:
            raise InputError("nothing has been discarded, so there is nothing to bring back.")
        self.redo_stack.append(self.capture_state())
        self._restore_top_entry(self.undo_stack, reverse_key="U")

    def redo(self) -> None:
        if not self.redo_stack:
            raise InputError("there is no undo to take back.")
        self.undo_stack.append(self.capture_state())
        self._restore_top_entry(self.redo_stack, reverse_key="u")

    def restore_state(self, entry: UndoEntry, message: str) -> None:
        """Show `entry` as if it were on top of the undo stack, and announce it with `message`."""
        self.redo_stack.append(self.capture_state())
        self._load_entry(entry, message)

    def _restore_top_entry(self, stack: list[UndoEntry], reverse_key: str) -> None:
        """Pop and show the top of `stack`, with a message that `reverse_key` reverts this."""
        entry = stack.pop()
        message = f"Brought back {entry.describe_contents()}."
        if self._selection.mode != "edit":
            message += f" {reverse_key} returns to what you just left."
        self._load_entry(entry, message)

    def list_unsaved_worlds(self) -> list[MDP]:
        """Return the unsaved worlds of all entries and of the current editor, newest last."""
        worlds = [entry.edited_world for entry in self.entries if entry.has_unsaved_world]
        if self._session.editor.has_unsaved_world:
            worlds.append(self._session.editor.edited_world)
        return worlds

    def mark_saved(self, saved_run: Run) -> None:
        """Mark as saved the run of each entry whose manual edits are all in `saved_run`."""
        saved_edits = _list_edits_through_last_manual(saved_run)
        for entry in self.entries:
            run = entry.run
            edits = _list_edits_through_last_manual(run)
            if (
                run.initial_world == saved_run.initial_world
                and run.initial_variants == saved_run.initial_variants
                and edits == saved_edits[: len(edits)]
            ):
                run.mark_saved()


def _list_edits_through_last_manual(run: Run) -> list[LoggedEdit]:
    """Return the edits of `run`, up to and including the last manual one."""
    manual_indices = [
        index
        for index, logged_edit in enumerate(run.all_edits)
        if isinstance(logged_edit.edit, MANUAL_EDIT_TYPES)
    ]
    return run.all_edits[: manual_indices[-1] + 1] if manual_indices else []
