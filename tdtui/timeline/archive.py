"""The container of a saved run: a zip file of one JSON member and raw arrays."""

import io
import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdtui.errors import InputError
from tdtui.formatting import format_repr

NamedArrays = dict[str, NDArray[Any]]

ZIP_MAGIC = b"PK\x03\x04"
FLOAT_DTYPE, INT_DTYPE = "<f8", "<i8"
MAX_JSON_BYTES = 64 * 2**20
_JSON_MEMBER = "run.json"
# All that zipfile raises for a corrupt archive. RuntimeError is a password or an unknown method.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def pack_archive(data: object, arrays: NamedArrays) -> bytes:
    """Return the bytes of a zip file that holds `data` as JSON, and one member per array."""
    text = json.dumps(data, allow_nan=False).encode()
    if len(text) > MAX_JSON_BYTES:
        raise InputError(
            f"this run's edits take over {MAX_JSON_BYTES // 2**20} MB, too much to save."
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_JSON_MEMBER, text)
        for name, array in arrays.items():
            archive.writestr(
                name, array.astype(FLOAT_DTYPE if array.dtype.kind == "f" else INT_DTYPE).tobytes()
            )
    return buffer.getvalue()


class ArchiveReader:
    """Reads the members of an untrusted archive. Invalid contents raise InputError."""

    def __init__(self, path: Path) -> None:
        try:
            self._zip = zipfile.ZipFile(path)
        except _ZIP_ERRORS:
            raise InputError("the zip archive is truncated or corrupt.") from None

    def close(self) -> None:
        self._zip.close()

    def read_json(self) -> object:
        text = self._read_member(_JSON_MEMBER, MAX_JSON_BYTES)
        try:
            return json.loads(text)
        except ValueError, RecursionError:
            raise InputError(f"{_JSON_MEMBER} is not valid JSON.") from None

    def read_array(self, name: str, dtype: str, *shape: int) -> NDArray[Any]:
        """Read the member `name` as an array of `shape`.

        Reject non-finite values and negative integers.
        """
        size = np.dtype(dtype).itemsize * math.prod(shape)
        raw = self._read_member(name, size)
        if len(raw) != size:
            raise InputError(f"the array {name} must have {size:,} bytes, not {len(raw):,}.")
        array = np.frombuffer(raw, dtype).reshape(shape)
        if not np.isfinite(array).all() or (dtype == INT_DTYPE and (array < 0).any()):
            raise InputError(f"the array {name} holds non-finite numbers or negative counts.")
        return array

    def _read_member(self, name: str, max_bytes: int) -> bytes:
        """Return the decompressed member `name`, which must not exceed `max_bytes`."""
        if name not in self._zip.namelist():
            raise InputError(f"the archive has no member {name}.")
        member = self._zip.getinfo(name)
        if member.file_size > max_bytes:
            raise InputError(
                f"the member {name} has {member.file_size:,} bytes, "
                f"over the limit of {max_bytes:,}."
            )
        # zipfile decompresses the other methods without a size limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"the member {name} must be stored or deflated, "
                f"not compressed with zip method {member.compress_type}."
            )
        try:
            with self._zip.open(member) as file:
                return file.read(max_bytes + 1)
        except _ZIP_ERRORS:
            raise InputError(f"the member {name} cannot be decompressed.") from None


def _format_field(record: object, name: str) -> str:
    """Return the repr of `record[name]` for an error message, or "missing"."""
    return format_repr(record[name]) if isinstance(record, dict) and name in record else "missing"


def read_field[Kind](record: object, name: str, expected_type: type[Kind]) -> Kind:
    """Return `record[name]`. Raise InputError unless it is an instance of `expected_type`."""
    value = record.get(name) if isinstance(record, dict) else None
    if not isinstance(value, expected_type):
        raise InputError(
            f"{name!r} must be of type {expected_type.__name__}, "
            f"but is {_format_field(record, name)}."
        )
    return value


def read_float(record: object, name: str, minimum: float, maximum: float) -> float:
    """Return `record[name]`. Raise InputError unless it is a number from `minimum` to `maximum`."""
    value = record.get(name) if isinstance(record, dict) else None
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not minimum <= value <= maximum
    ):
        raise InputError(
            f"{name!r} must be a number from {minimum:,} to {maximum:,}, "
            f"but is {_format_field(record, name)}."
        )
    return float(value)


def read_int(record: object, name: str, minimum: int, maximum: int) -> int:
    """Return `record[name]`. Raise InputError unless it is an int from `minimum` to `maximum`."""
    read_float(record, name, minimum, maximum)
    return read_field(record, name, int)
