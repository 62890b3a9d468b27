"""Saving all unsaved manual work in the background, and restoring that of ended processes.

Each run that holds such work, on the screen or on the undo stack, has one entry. The main thread
takes a snapshot, and a worker thread compresses and writes it.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tdtui.errors import InputError
from tdtui.timeline.run import Run
from tdtui.ui.autosave_files import AutosaveEntry, EditorSnapshot, list_orphans
from tdtui.ui.editor.state import Editor, PaintedPolicy
from tdtui.ui.file_loading import transfer_settings
from tdtui.ui.session import Session
from tdtui.ui.undo import UndoEntry
from tdtui.worlds.grid import World
lazy from tdtui.timeline.archive import NamedArrays, pack_archive
lazy from tdtui.timeline.saved import encode_run

type _EncodedRun = tuple[object, NamedArrays] | InputError | None  # an alias keeps the import lazy


@dataclass(frozen=True, eq=False)
class _Snapshot:
    """The contents of an entry. It shares no mutable state with the session."""

    version: object  # equal versions have equal contents
    encoded_run: _EncodedRun
    editor_snapshot: EditorSnapshot | None


def _find_manual_work(session: Session) -> Iterator[tuple[Run, EditorSnapshot | None]]:
    """Yield each run of `session` with unsaved work, newest first, and each world only once."""
    history, current = session.undo_history, session.undo_history.capture_state()
    seen_world_ids, seen_editors = set(), set()
    for state in (current, *reversed(history.undo_stack), *reversed(history.redo_stack)):
        editor, world = state.editor, state.edited_world
        is_unsaved = editor.has_unsaved_world if state is current else state.has_unsaved_world
        is_unsaved = is_unsaved and id(world) not in seen_world_ids
        painted_policy = (
            editor.painted_policy
            if editor.has_unsaved_policy and editor not in seen_editors
            else None
        )
        seen_editors.add(editor)
        if is_unsaved:
            seen_world_ids.add(id(world))
        if isinstance(world, World) and (is_unsaved or painted_policy):
            yield (
                state.run,
                EditorSnapshot(
                    world, not is_unsaved, painted_policy.arrows if painted_policy else None
                ),
            )
        elif state.run.has_manual_edits:
            yield state.run, None


def _encode_edited_run(run: Run) -> _EncodedRun:
    """Return a copy of the encoded `run`, the encoding error, or None if it has no manual edits."""
    if not run.has_manual_edits:
        return None
    try:
        data, arrays = encode_run(run)
    except InputError as error:
        return error
    return data, {name: array.copy() for name, array in arrays.items()}


class _Writer:
    """The entries that this process owns. Only the worker thread calls its methods."""

    def __init__(self) -> None:
        self._entries: dict[Run, AutosaveEntry] = {}
        self._written: dict[Run, _Snapshot] = {}

    def adopt_entry(self, run: Run, entry: AutosaveEntry) -> None:
        self._entries[run] = entry

    def write_snapshots(self, snapshots: dict[Run, _Snapshot]) -> InputError | None:
        """Write the `snapshots` that changed, delete other entries, and return the last error."""
        last_error = None
        for run, snapshot in reversed(snapshots.items()):
            if self._written.get(run) is not snapshot:
                try:
                    self._write_snapshot(run, snapshot)
                except InputError as error:
                    last_error = error
        if last_error is None:  # otherwise an obsolete entry may be the only copy of some work
            for run in self._entries.keys() - snapshots.keys():
                self._entries.pop(run).delete_files()
                self._written.pop(run, None)
        return last_error

    def _write_snapshot(self, run: Run, snapshot: _Snapshot) -> None:
        """Write `snapshot` to the entry of `run`. Raise InputError if encoding or writing fails."""
        if run not in self._entries:
            self._entries[run] = AutosaveEntry.create_unique()
        entry = self._entries[run]
        editor_snapshot = snapshot.editor_snapshot
        encoded_run = snapshot.encoded_run
        entry.write_file(
            entry.editor_snapshot_path, editor_snapshot.encode_json() if editor_snapshot else None
        )
        if isinstance(encoded_run, InputError):
            raise encoded_run
        entry.write_file(entry.run_path, pack_archive(*encoded_run) if encoded_run else None)
        self._written[run] = snapshot

    def release_locks(self) -> None:
        for entry in self._entries.values():
            entry.release_lock()


class Autosave:
    """Keeps the autosave entries in step with the unsaved work in `sessions`."""

    def __init__(self, session: Session) -> None:
        self.sessions = [session]  # the main session, then that of an open lesson
        self._snapshots: dict[Run, _Snapshot] = {}
        self._writer = _Writer()
        self._executor = ThreadPoolExecutor(1, "autosave")
        self._last_write: Future[InputError | None] | None = None

    def save_work(self) -> Future[InputError | None]:
        """Start to update the entries. The future's result is the error, if a write failed."""
        snapshots = {}
        for session in reversed(self.sessions):
            for run, editor_snapshot in _find_manual_work(session):
                position = (run.tick, run.history.revision) if run.has_manual_edits else None
                # A run is rewritten when it returns to the screen, so that it is restored first.
                version = position, editor_snapshot, run is session.run
                snapshot = self._snapshots.get(run)
                if snapshot is None or snapshot.version != version:
                    snapshot = _Snapshot(version, _encode_edited_run(run), editor_snapshot)
                snapshots[run] = snapshot
        self._snapshots = snapshots
        if self._last_write:
            self._last_write.cancel()  # it is superseded, unless it has already started
        self._last_write = self._executor.submit(self._writer.write_snapshots, snapshots)
        return self._last_write

    def close(self, is_confirmed_quit: bool = False) -> InputError | None:
        """Save once more, release the locks, and return the error if a write failed.

        If `is_confirmed_quit`, delete the work of the top session: the user agreed to lose it.
        """
        if is_confirmed_quit:
            self.sessions.pop()
        write = self.save_work()
        self._executor.submit(self._writer.release_locks)
        self._executor.shutdown()
        return write.result()

    def restore_entry(self, entry: AutosaveEntry) -> None:
        """Take ownership of the orphan `entry`, and show its work in the main session."""
        session = self.sessions[0]
        entry.claim_ownership()
        try:
            state, message = _load_entry(entry, session)
        except InputError:
            entry.release_lock()
            raise
        self._executor.submit(self._writer.adopt_entry, state.run, entry)
        session.undo_history.restore_state(state, message)
        if not state.run.has_manual_edits:
            session.set_mode("edit")


def _load_entry(entry: AutosaveEntry, session: Session) -> tuple[UndoEntry, str]:
    """Return the contents of `entry` as an undo state, with the message that announces it."""
    run, editor_snapshot = entry.read_contents()
    if run:
        run.mark_unsaved()
        message = f"This is your run of {entry.format_time()}. ctrl+s saves it."
    elif editor_snapshot:
        run = Run.of(editor_snapshot.world, transfer_settings(session, editor_snapshot.world))
        hint = "p shows its policy." if editor_snapshot.policy else "ctrl+s saves it."
        message = f"This is your drawing of {entry.format_time()}. {hint}"
    else:
        raise InputError(f"the autosave {entry.run_path.stem} has been deleted.")
    editor = Editor(run)
    if editor_snapshot and editor.path:
        # A saved run holds only the file's base name.
        editor.path = Path(editor_snapshot.world.name)
    if editor_snapshot and not editor_snapshot.is_world_saved:
        editor.restore_edited_world(replace(editor_snapshot.world, name=editor.edited_world.name))
    if editor_snapshot and editor_snapshot.policy:
        editor.painted_policy = PaintedPolicy([editor_snapshot.policy, editor_snapshot.policy])
    return UndoEntry(run, 0, None, editor, editor.edited_world), message


def offer_orphans(session: Session, keys: str = "u") -> None:
    """Add a notice of autosaves left by ended processes to the status message of `session`.

    `keys` names the key presses that restore the newest one.
    """
    previous_text, severity = session.status.message or ("", "notice")
    try:
        orphans = list_orphans()
    except InputError as error:
        return session.status.show_message(
            f"{previous_text} Autosaves are unavailable: {error}".lstrip(), "error"
        )
    if orphans:
        offer = f"Work of {orphans[0].format_time()} was never saved. {keys} brings it back"
        offer += f"; w lists all {len(orphans)}." if len(orphans) > 1 else "."
        session.status.show_message(f"{offer} {previous_text}".rstrip(), severity)
    return None
