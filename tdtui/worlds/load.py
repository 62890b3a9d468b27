"""Load a world by built-in name, Gymnasium id or file path."""

import os
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from gymnasium import Env

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.filesystem import expand_user_path
from tdtui.formatting import format_repr, sanitize_line
from tdtui.worlds.formats.legend import parse_legend
from tdtui.worlds.formats.text_file import MAX_TABLE_FILE_BYTES, read_text_file
from tdtui.worlds.grid import World
from tdtui.worlds.parser import load_builtin_world, parse_world
lazy from tdtui.worlds.formats.gymnasium import convert_gym_env, load_gym_world
lazy from tdtui.worlds.tabular import TabularMDP

GYM_SOURCE = "Gymnasium"
BUILTIN_WORLDS_BY_SOURCE = {
    "Sutton & Barto": (
        "cliff",
        "windy",
        "windy-king",
        "windy-king-stay",
        "windy-stochastic",
        "random-walk",
        "random-walk-19",
        "teleport",
        "corners",
        "maze",
        "blocking-maze",
        "shortcut-maze",
    ),
    "Russell & Norvig, CS188": ("four-by-three", "bridge", "discount"),
    "Silver": ("student",),
    "Zhao": ("forbidden", "forbidden-continuing"),
    "van Hasselt": ("noisy",),
    GYM_SOURCE: ("frozen-lake",),
}
BUILTIN_WORLDS = tuple(name for names in BUILTIN_WORLDS_BY_SOURCE.values() for name in names)
WORLD_SUFFIXES = (".toml", ".txt", ".csv", ".tsv")
_MIN_FILE_NAME_SIMILARITY = 0.8  # difflib's ratio, for a file to be suggested


def list_gym_examples() -> dict[str, str]:
    """Return the description of each gym: world to offer, by name. Empty without Gymnasium."""
    if find_spec("gymnasium") is None:
        return {}
    return {"gym:Taxi-v4": "Pick up a passenger and drop them off (Dietterich, 2000)"}


def load_world(
    name: str | os.PathLike[str] | Env[Any, Any],
    legend: Mapping[str, str] | Sequence[str] | None = None,
    gym_args: Mapping[str, object] | Sequence[str] | None = None,
) -> World | TabularMDP:
    """Load the world `name`: a built-in name, gym:ID, a file, or a Gymnasium environment.

    A Path is always a file. An environment is reset and stepped, to compare it with its table.
    gym:MODULE:ID imports MODULE, so never pass a string that was read from a file.
    `legend` maps kinds of cell to a file's symbols; `gym_args` go to `gymnasium.make`.
    """
    if not isinstance(name, str | os.PathLike):
        if legend or gym_args or not hasattr(name, "unwrapped"):
            raise InputError(
                "a world must be a name, a path, or a Gymnasium environment with no legend or "
                f"gym_args, not {format_repr(name)}."
            )
        return convert_gym_env(name)
    name_text = name if isinstance(name, str) else ""
    if legend and (name_text in BUILTIN_WORLDS or name_text.startswith("gym:")):
        raise InputError(
            f"--legend is for map files, and {sanitize_line(name_text)} is not one. Leave it out."
        )
    if name_text.startswith("gym:"):
        return load_gym_world(name_text.removeprefix("gym:"), gym_args)
    if gym_args:
        raise InputError("--gym-arg is for gym: worlds, such as gym:FrozenLake-v1. Leave it out.")
    if name_text in BUILTIN_WORLDS:
        return load_builtin_world(name_text)
    path = expand_user_path(name)
    if isinstance(name, str) and not (name_text and os.path.lexists(path)):
        _raise_if_misspelled(name_text, path)
    text = read_text_file(path, max_bytes=MAX_TABLE_FILE_BYTES)
    return parse_world(text, path, parse_legend(legend))


def _raise_if_misspelled(name_text: str, path: Path) -> None:
    """Raise InputError with a suggestion if `name_text` resembles a world, Gymnasium id or file."""
    if re.fullmatch(r"[\w/-]+-v\d+", name_text):
        raise InputError(f"unknown world {name_text!r}. For Gymnasium's, write gym:{name_text}")
    try:
        sibling_files = [
            file.name for file in path.parent.iterdir() if file.suffix.lower() in WORLD_SUFFIXES
        ]
    except OSError, ValueError:
        sibling_files = []
    is_bare_name = not path.suffix and len(path.parts) < 2
    if is_bare_name and not any(file.startswith(f"{name_text}.") for file in sibling_files):
        error = make_unknown_name_error("world", name_text, BUILTIN_WORLDS)
        raise InputError(f"{error} No file has that name either.")
    cutoff = 0.0 if is_bare_name else _MIN_FILE_NAME_SIMILARITY
    sibling_files = [
        file for file in sibling_files if not is_bare_name or file.startswith(f"{name_text}.")
    ]
    for nearest in get_close_matches(path.name, sibling_files, n=1, cutoff=cutoff):
        raise InputError(
            sanitize_line(f"there is no file {path}. Did you mean {path.parent / nearest}?")
        )
