"""`tdtui edit FILE`: the app, paused in its editor."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from tdtui.cli import app, options
from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path
from tdtui.formatting import sanitize_line
from tdtui.worlds.formats.text_file import MAX_TABLE_FILE_BYTES, read_text_file
from tdtui.worlds.grid import World
from tdtui.worlds.load import BUILTIN_WORLDS, WORLD_SUFFIXES, load_world
from tdtui.worlds.parser import require_grid
lazy from tdtui.timeline.run import Run
lazy from tdtui.ui.editor.changes import enter_editor
lazy from tdtui.ui.file_loading import describe_loaded_world
lazy from tdtui.ui.session import Session
lazy from tdtui.worlds.editing import make_blank_world


def add_arguments(parser: argparse.ArgumentParser) -> None:
    description = "a world's file, new or not, or a built-in world to start from a copy of"
    parser.add_argument("file", metavar="FILE", help=description)
    options.add_legend_argument(parser)
    app.add_display_arguments(parser)
    options.add_setting_arguments(parser)
    options.add_action_order_argument(parser)
    parser.set_defaults(speed="auto", breakpoints=[])


def main(args: argparse.Namespace) -> int:
    world, path = _open_world(args.file, args.legend)

    def start_session(session: Session) -> None:
        enter_editor(session)
        if path:
            session.editor.mark_opened(path, world)
        if path and os.path.lexists(path):
            session.status.show_message(describe_loaded_world(world), "notice")

    return app.launch_app(
        args, Run.of(world, options.build_variants_from_args(args, world)), start_session
    )


def _open_world(name: str, legend: list[str] | None) -> tuple[World, Path | None]:
    """Return the world `name`, blank if its file is new or empty, and the path to save it to.

    A built-in or Gymnasium world has no path.
    """
    if name in BUILTIN_WORLDS or name.startswith("gym:"):
        return require_grid(load_world(name, legend), "the editor"), None
    path = expand_user_path(name)
    if not (path.suffix or os.path.lexists(path)):
        path = path.with_name(f"{path.name}.toml")
    if os.path.lexists(path):
        if read_text_file(path, max_bytes=MAX_TABLE_FILE_BYTES).strip():
            return require_grid(load_world(path, legend), "the editor"), path
    elif path.suffix.lower() not in WORLD_SUFFIXES:
        raise InputError(
            f"there is no file {path}, and a new world's name ends in one of "
            f"{', '.join(WORLD_SUFFIXES)}."
        )
    elif not path.parent.is_dir():
        raise InputError(f"there is no directory {path.parent}. Create it first.")
    if legend:
        raise InputError(f"--legend is for reading a map, and {path} holds none. Leave it out.")
    return replace(make_blank_world(name=str(path)), title=sanitize_line(path.stem)), path
