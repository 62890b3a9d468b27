"""The display choices that persist between sessions."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from tdtui.errors import InputError
from tdtui.filesystem import get_state_directory, write_atomically

type PreferenceKey = Literal["light", "ascii"]


def load_preference(key: PreferenceKey) -> bool:
    """Return whether the preference `key` is on. It is off if the file is missing or damaged."""
    return _read_preferences().get(key) is True


def save_preference(key: PreferenceKey, is_on: bool) -> None:
    """Store `is_on` for `key`, if that changes it. A write failure is ignored."""
    if is_on != load_preference(key):
        with suppress(OSError, InputError):
            _get_path().parent.mkdir(parents=True, exist_ok=True)
            write_atomically(_get_path(), json.dumps(_read_preferences() | {key: is_on}).encode())


def _get_path() -> Path:
    return get_state_directory() / "preferences.json"


def _read_preferences() -> dict[str, object]:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(preferences := json.loads(_get_path().read_bytes()), dict):
            return preferences
    return {}
