"""Get the text of a world file or a policy file, or say what the file is instead."""

import json
import re
from pathlib import Path

from tdtui.errors import InputError
from tdtui.formatting import locate_offset, sanitize_line

MAX_FILE_BYTES = 2**20
MAX_TABLE_FILE_BYTES = 100 * 2**20  # for a file with a row for each state or transition

_WORKBOOK_MESSAGE = 'a spreadsheet workbook, not a {file_kind}. Save the sheet as "CSV UTF-8".'
# Patterns for the first bytes of other common file types, with the error message for each.
_MESSAGE_BY_SIGNATURE = {
    rb"PK\x03\x04.{26}run\.json": "a saved run, not a {file_kind}. Open it with: tdtui open {path}",
    rb"PK\x03\x04.*(xl/|opendocument\.spreadsheet|Index/)": _WORKBOOK_MESSAGE,
    rb"PK\x03\x04.{26}[^/]{1,99}?\.npy": "an .npz archive. Save one array, with np.save.",
    rb"PK\x03\x04": (
        "a zip archive or an office document, not a {file_kind}. Save it as plain text."
    ),
    rb"\xd0\xcf\x11\xe0": _WORKBOOK_MESSAGE,
    rb"\x80[\x02-\x05]": (
        "a pickle, which tdtui never loads because it can run code. "
        "Save a Q-table with np.save or as CSV."
    ),
    rb"\x93NUMPY": "a NumPy array, not a {file_kind}. Give a Q-table to --policy.",
    rb"\{\\rtf": "rich text, not a {file_kind}. Save it as plain text.",
    rb'(\xef\xbb\xbf)?\s*\{[^\n]*"tdtui-trace"': (
        "a recorded trace, not a {file_kind}. Give it to tdtui check or tdtui open."
    ),
}


def read_text_file(path: Path, file_kind: str = "world", max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read `path` with normalized newlines. `file_kind` (world or policy) is for error messages."""
    display_path = sanitize_line(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError, ValueError:
        raise InputError(f"there is no file {display_path}.") from None
    except OSError as error:
        raise InputError(f"cannot read {display_path}: {error.strerror}.") from None
    for signature, message in _MESSAGE_BY_SIGNATURE.items():
        if re.match(signature, data[:MAX_FILE_BYTES], re.DOTALL):
            raise InputError(
                f"{display_path} is {message.format(file_kind=file_kind, path=display_path)}"
            )
    if len(data) > max_bytes:
        raise InputError(
            f"{display_path} is over {max_bytes // 2**20} MB, "
            f"the most that a {file_kind} file may be."
        )
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, or UTF-16 by its byte-order mark
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        line, column = locate_offset(before, len(before))
        raise InputError(
            f"{display_path}, line {line}, column {column}: this is not UTF-8 text. "
            'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
        ) from None
    return re.sub("\r\r\n|\r\n?", "\n", text)
