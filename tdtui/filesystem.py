"""Path helpers, and atomic writes that keep the old file after a crash or on a full disk."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from tdtui.errors import InputError


def expand_user_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown ~user)


def shorten_paths(paths: Sequence[str]) -> list[str]:
    """Make the absolute `paths` relative to the directory that they share, for a report.

    A single one becomes its file name. Those that share only the root keep one directory each.
    """
    directories = [Path(path).parent.parts for path in paths if Path(path).is_absolute()]
    shared_depth = sum(
        1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*directories, strict=False))
    )

    def shorten_path(path: Path) -> str:
        return str(Path(*path.parts[shared_depth:] if shared_depth > 1 else path.parts[1:][-2:]))

    return [shorten_path(Path(path)) if Path(path).is_absolute() else path for path in paths]


def read_file_prefix(path: Path, size: int) -> bytes:
    """Return the first `size` bytes of `path`, or none if it is not a regular file."""
    if not path.is_file():
        return b""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from None


def get_state_directory() -> Path:
    """Return the directory for state that persists between sessions. It may not exist yet."""
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return expand_user_path(base or "~/.local/state") / "tdtui"


def write_atomically(path: Path, data: bytes | Iterable[bytes], overwrite: bool = True) -> None:
    """Write `data` to `path`. Raise InputError on failure, or if it exists without `overwrite`."""
    blocks = [data] if isinstance(data, bytes) else data
    try:
        if overwrite and path.exists() and not path.is_file():
            with path.open("wb") as file:  # a pipe or a device must be written to, not replaced
                file.writelines(blocks)
        else:
            _replace_file(Path(os.path.realpath(path)), blocks, overwrite)
    except FileExistsError:
        raise InputError(f"{path} already exists. Choose another name.") from None
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no directory {path.parent}.") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None
    except ValueError:
        raise InputError(f"cannot write {str(path)!r}: no file can have that name.") from None


def _replace_file(path: Path, blocks: Iterable[bytes], overwrite: bool) -> None:
    """Write `blocks` to a temporary file beside `path`, and rename that to `path`."""
    temporary_path = path.parent / f".tdtui-{os.urandom(8).hex()}.tmp"
    try:
        with temporary_path.open("xb") as file:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)  # raises FileExistsError if `path` exists
        elif path.exists():
            if not os.access(path, os.W_OK):
                raise PermissionError("it is read-only")
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()
