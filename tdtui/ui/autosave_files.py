"""The autosave's files in the state directory, and the locks that say which process owns them.

An entry is up to three files with one stem:
 a saved run, an editor snapshot and a lock. Only the process
that holds the lock may offer, rewrite or delete the entry. The operating system releases the lock
when that process ends, which makes the entry an orphan.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

lazy from filelock import FileLock, Timeout

from tdtui.errors import InputError
from tdtui.filesystem import get_state_directory, write_atomically
from tdtui.timeline.run import Run
from tdtui.worlds.grid import World
from tdtui.worlds.policy_grid import PolicyGrid
lazy from tdtui.timeline.saved import open_saved
lazy from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
lazy from tdtui.worlds.parser import require_grid

_RUN_SUFFIX, _EDITOR_SNAPSHOT_SUFFIX = ".tdrun", ".json"
_LEGACY_DIRECTORY_NAME = "drawings"  # tdtui 0.2 wrote drawings there, in the same format
_DIRECTORY_LOCK_TIMEOUT = 2.0  # seconds


def get_autosave_directory() -> Path:
    return get_state_directory() / "autosave"


@dataclass(frozen=True)
class EditorSnapshot:
    """An unsaved world, an unsaved painted policy with its world, or both."""

    world: World
    is_world_saved: bool
    policy: PolicyGrid | None

    def encode_json(self) -> bytes:
        data = {
            # This file stays on the machine, and ctrl+s needs the path of the world's file.
            "world": serialize_world(self.world) | {"name": self.world.name},
            "world_saved": self.is_world_saved,
            "policy": self.policy.text if self.policy else "",
        }
        return json.dumps(data).encode()


def _read_snapshot_file(path: Path) -> EditorSnapshot:
    try:
        data = json.loads(path.read_bytes())
        policy = PolicyGrid.from_text(str(data["policy"])) if data["policy"] else None
        return EditorSnapshot(
            require_grid(deserialize_world(data["world"]), "the editor"),
            data.get("world_saved") is True,
            policy,
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from None
    except InputError, ValueError, KeyError, TypeError, RecursionError:
        raise InputError(f"{path} is not a valid drawing.") from None


@contextmanager
def _lock_directory() -> Iterator[None]:
    """Serialize lock tests between processes, so that a test is never mistaken for ownership."""
    directory = get_autosave_directory()
    try:
        with FileLock(directory / "directory.lock", timeout=_DIRECTORY_LOCK_TIMEOUT):
            yield
    except Timeout:
        raise InputError(f"another tdtui process has locked {directory}.") from None
    except OSError as error:
        raise InputError(f"cannot lock {directory}: {error.strerror or error}.") from None


class AutosaveEntry:
    """The files of one autosave. It is an orphan if no process holds its lock."""

    def __init__(self, stem: Path) -> None:
        """Refer to the files whose path is `stem` plus a suffix, without locking them."""
        self.run_path = Path(f"{stem}{_RUN_SUFFIX}")
        self.editor_snapshot_path = Path(f"{stem}{_EDITOR_SNAPSHOT_SUFFIX}")
        self._lock = FileLock(f"{stem}.lock", blocking=False, thread_local=False)

    @classmethod
    def create_unique(cls) -> Self:
        return cls(get_autosave_directory() / f"{time.time_ns()}-{os.urandom(4).hex()}")

    def get_modified_time(self) -> int:
        """Return the time of the last write in nanoseconds, or 0 if the entry has no data file."""
        times = [0]
        for path in (self.run_path, self.editor_snapshot_path):
            with suppress(OSError):
                times.append(path.stat().st_mtime_ns)
        return max(times)

    def format_time(self) -> str:
        """Format the local time of the last write, as in 8 Jan 13:05."""
        local_time = time.localtime(self.get_modified_time() / 1e9)
        return time.strftime("%d %b %H:%M", local_time).lstrip("0")

    def acquire_orphan(self) -> bool:
        """Acquire the lock, unless the entry has an owner or has been deleted."""
        try:
            self._lock.acquire()
        except Timeout:
            return False
        if self.get_modified_time():
            return True
        self.delete_files()
        return False

    def claim_ownership(self) -> None:
        """Acquire the lock of an orphan. Raise InputError if it is no longer an orphan."""
        with _lock_directory():
            if not self.acquire_orphan():
                raise InputError("another tdtui process has already restored that work.")

    def release_lock(self) -> None:
        self._lock.release(force=True)

    def read_run(self) -> Run | None:
        return open_saved(self.run_path) if self.run_path.exists() else None

    def read_editor_snapshot(self) -> EditorSnapshot | None:
        return (
            _read_snapshot_file(self.editor_snapshot_path)
            if self.editor_snapshot_path.exists()
            else None
        )

    def read_contents(self) -> tuple[Run | None, EditorSnapshot | None]:
        """Read an owned entry. Rename a file that fails to load, and raise InputError for it."""

        def read_file[T](path: Path, read: Callable[[], T]) -> T:
            try:
                return read()
            except InputError as error:
                damaged_path = Path(f"{path}.damaged")
                with suppress(OSError):
                    path = path.replace(damaged_path)
                raise InputError(f"an autosave is damaged. It is kept as {path}.") from error

        run = read_file(self.run_path, self.read_run)
        return run, read_file(self.editor_snapshot_path, self.read_editor_snapshot)

    def write_file(self, path: Path, content: bytes | None) -> None:
        """Replace `path`, one of this entry's data files, or delete it if `content` is None."""
        try:
            if not self._lock.is_locked:
                self._lock.acquire()
            if content is None:
                path.unlink(missing_ok=True)
            else:
                write_atomically(path, content)
                now = time.time_ns()  # the file system's own clock is too coarse to order entries
                os.utime(path, ns=(now, now))
        except OSError as error:
            raise InputError(f"cannot write in {path.parent}: {error.strerror or error}.") from None

    def delete_files(self) -> None:
        """Delete an owned entry. Stems are never reused, so its lock file can be deleted too."""
        for path in (self.run_path, self.editor_snapshot_path):
            with suppress(OSError):
                path.unlink()
        self.release_lock()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()


def list_orphans() -> list[AutosaveEntry]:
    """Return the entries that no process owns, newest first, without reading their contents."""
    stems = {
        path.with_suffix("")
        for directory in (get_autosave_directory(), get_state_directory() / _LEGACY_DIRECTORY_NAME)
        for path in directory.glob("*")
        if path.suffix in (_RUN_SUFFIX, _EDITOR_SNAPSHOT_SUFFIX)
    }
    if not stems:
        return []
    orphans = []
    with _lock_directory():
        for entry in map(AutosaveEntry, sorted(stems, reverse=True)):
            if entry.acquire_orphan():
                entry.release_lock()
                orphans.append(entry)
    return sorted(orphans, key=AutosaveEntry.get_modified_time, reverse=True)
