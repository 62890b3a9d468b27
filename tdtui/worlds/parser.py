"""Make a world from a file's text, whichever format it is in."""

import re
from dataclasses import replace
from pathlib import Path

from tdtui.errors import InputError
from tdtui.formatting import sanitize_line
from tdtui.worlds.formats.delimited import ParseError
from tdtui.worlds.formats.legend import Alphabet, Legend
from tdtui.worlds.formats.text_file import MAX_FILE_BYTES, read_text_file
from tdtui.worlds.formats.text_map import parse_map
from tdtui.worlds.formats.toml import parse_toml, parse_toml_world
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.validation import validate_world
lazy from tdtui.worlds.formats.mdp_csv import (
    check_missing_header,
    find_transition_header,
    parse_csv_mdp,
)
lazy from tdtui.worlds.formats.mdp_toml import parse_toml_mdp
lazy from tdtui.worlds.formats.sheet import LineError
lazy from tdtui.worlds.tabular import TabularMDP


def parse_world(text: str, path: Path, legend: Legend) -> World | TabularMDP:
    """Parse `text` in the format of the suffix of `path`. The title defaults to its stem."""
    world: World | TabularMDP
    is_toml = path.suffix.lower() == ".toml"
    try:
        if is_toml and _describes_named_states(text):
            world = parse_toml_mdp(text, str(path))
        elif not is_toml and (header := find_transition_header(text)):
            world = parse_csv_mdp(text, header, str(path))
        elif len(text) > MAX_FILE_BYTES:
            raise InputError("it is over 1 MB, the most that a grid's file may be.")
        elif is_toml:
            world = parse_toml_world(text, str(path), legend)
        else:
            world = _parse_map_file(text, path, legend)
        if legend and not isinstance(world, World):
            raise InputError("--legend is for maps, and this file lists transitions. Leave it out.")
    except InputError as error:
        raise locate_error(error, path) from None
    return world if world.title else replace(world, title=sanitize_line(path.stem))


def _describes_named_states(text: str) -> bool:
    """Test whether the TOML `text` has transitions, or else a start and no map, without parsing."""

    def has_key(key: str) -> bool:
        return bool(re.search(rf"""^[ \t]*\[*["']?{key}["']?[ \t]*[]=]""", text, re.MULTILINE))

    return has_key("transitions") or (has_key("start") and not has_key("map"))


def _parse_map_file(text: str, path: Path, legend: Legend) -> World:
    try:
        title, rows, warnings = parse_map(text, Alphabet(legend))
    except InputError:
        check_missing_header(text)
        raise
    return validate_world(World(str(path), rows, title, parse_warnings=warnings))


def locate_error(error: InputError, path: Path) -> InputError:
    """Return `error` with `path` in front, and with its line and column if it has them."""
    location = sanitize_line(str(path))
    if isinstance(error, ParseError | LineError):
        location += f", line {error.line}"
    if isinstance(error, ParseError):
        location += f", column {error.column}"
    return InputError(f"{location}: {error}")


def require_grid(world: MDP, feature: str) -> World:
    """Return `world` if it is a grid, or raise InputError to say that `feature` needs one."""
    if not isinstance(world, World):
        raise InputError(f"{feature} needs a grid, and {world.base_name} has named states instead.")
    return world


def _get_builtin_path(name: str) -> Path:
    return Path(__file__).with_name("builtin") / f"{name}.toml"


def load_builtin_world(name: str) -> World | TabularMDP:
    path = _get_builtin_path(name)
    return replace(parse_world(read_text_file(path), path, {}), name=name)


def read_builtin_description(name: str) -> str:
    """Return the description of the built-in world `name` without NumPy, which its table needs."""
    return str(parse_toml(read_text_file(_get_builtin_path(name)))["about"])
