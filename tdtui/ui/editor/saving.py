"""Saves the edited world, asking for confirmation before overwriting other content."""

import os
from dataclasses import replace
from pathlib import Path

from tdtui.errors import InputError
from tdtui.ui.action_screen import AnyScreen, capitalize_message
from tdtui.ui.editor.state import Editor, resolve_path
from tdtui.ui.file_names import find_unused_path, make_file_stem, parse_file_name
from tdtui.worlds.editing import drop_explicit_transitions
from tdtui.worlds.formats.writer import describe_overwrite_loss, format_world_file, save_world
from tdtui.worlds.load import load_world


def save_edited_world(ui: AnyScreen) -> None:
    """Save to the editor's path, or prompt for one if it is unset or cannot store the world."""
    path = ui.session.editor.path
    if path is None:
        return prompt_to_save_world(ui)
    try:
        format_world_file(ui.session.require_grid(), path)
    except InputError as error:
        return prompt_to_save_world(ui, capitalize_message(str(error)), path.with_suffix(".toml"))
    return _confirm_and_save(ui, path)


def prompt_to_save_world(ui: AnyScreen, reason: str = "", default_path: Path | None = None) -> None:
    """Prompt for a path and save the world there. `reason` replaces the dialog's description."""
    world = ui.session.require_grid()

    def parse_path(text: str) -> Path:
        path = parse_file_name(".toml", text)
        format_world_file(world, path)
        return path

    description = (
        reason or "The file to write: .toml holds every rule; .txt, .csv and .tsv hold a bare map."
    )
    base = ui.session.editor.path or Path(f"my-{make_file_stem(world)}")
    default_path = default_path or find_unused_path(base.with_suffix(".toml"))
    ui.show_input_dialog(
        "save the world",
        description,
        parse_path,
        lambda path: _confirm_and_save(ui, path),
        str(default_path),
    )


def _confirm_and_save(ui: AnyScreen, path: Path) -> None:
    """Save the world to `path`, asking first if overwriting the file would lose content."""
    session, editor, world = ui.session, ui.session.editor, ui.session.require_grid()
    exists, legend = os.path.lexists(path), editor.legend

    def write_world() -> None:
        save_world(world, path, overwrite=exists)
        editor.files[resolve_path(path)] = [world, drop_explicit_transitions(world)]
        editor.path, editor.legend = path, None
        note = ", in the usual symbols: open it without --legend" if legend else ""
        session.status.show_message(f"Saved {path}{note}.", "notice")

    if exists and (loss := _describe_loss(editor, path)):
        options = [
            ("Save under another name", f"{path.name} stays as it is"),
            ("Replace it", f"and lose {loss}"),
        ]
        ui.show_select_dialog(
            f"replace {path.name}?",
            options,
            lambda index: write_world() if index else prompt_to_save_world(ui),
        )
    else:
        write_world()


def _describe_loss(editor: Editor, path: Path) -> str | None:
    """Describe what overwriting the existing file `path` would lose, or return None."""
    is_open_file = editor.path is not None and resolve_path(editor.path) == resolve_path(path)
    legend = editor.legend if is_open_file else None
    try:
        stored_world = load_world(path, legend)
    except InputError:
        return describe_overwrite_loss(path, legend) and "all that it holds"
    known_worlds = editor.files.get(resolve_path(path), []) if is_open_file else []
    if not any(replace(stored_world, name=world.name) == world for world in known_worlds):
        return "the changes made to it elsewhere" if is_open_file else "the world that it holds"
    # Even if the file uses only standard symbols, `legend` may redefine one of them.
    return "its own symbols (--legend)" if legend else describe_overwrite_loss(path)
