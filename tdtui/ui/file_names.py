"""Naming the files that the app writes."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path
from tdtui.ui.action_screen import AnyScreen
from tdtui.worlds.mdp import MDP


def make_file_stem(world: MDP) -> str:
    """Return the name of `world` in a form that is safe in a file name."""
    return re.sub(r"[^\w.-]+", "-", Path(world.name.removeprefix("gym:")).stem)[:60]


def find_unused_path(preferred_path: Path) -> Path:
    """Return `preferred_path`, with a numeric suffix if that file exists."""
    path, number = preferred_path, 1
    while os.path.lexists(path):
        number += 1
        path = preferred_path.with_stem(f"{preferred_path.stem}-{number}")
    return path


def parse_file_name(suffix: str, text: str) -> Path:
    """Parse `text` as an output path, and append `suffix` if it has no extension."""
    path = expand_user_path(text.strip())
    if not path.name:
        raise InputError("type a name for the file.")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}.")
    return path if path.suffix else path.with_name(path.name + suffix)


def prompt_for_path(
    ui: AnyScreen, title: str, default_path: Path, write: Callable[[Path, bool], object]
) -> None:
    """Prompt for an output path, and call `write(path, overwrite)`.

    `overwrite` is True if the file exists and the user has agreed to replace it.
    """

    def confirm_and_write(path: Path) -> None:
        if os.path.lexists(path):
            ui.show_confirm_dialog(
                f"{path} exists. Replace it?", "replace", partial(write, path, True)
            )
        else:
            write(path, False)

    ui.show_input_dialog(
        title,
        "The file to write.",
        partial(parse_file_name, default_path.suffix),
        confirm_and_write,
        str(default_path),
    )
