"""Applies edits to the world of a running session, and undoes and redoes them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tdtui.errors import InputError
from tdtui.timeline.edits import EditWorld
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.session import Session
from tdtui.worlds.description import describe_edit_losses, describe_parse_result
from tdtui.worlds.editing import drop_explicit_transitions, paint_cells
from tdtui.worlds.grid import START, SYMBOL_BY_KIND, Cell, World
from tdtui.worlds.parser import parse_world, require_grid


def enter_editor(session: Session) -> None:
    drop_explicit_transitions(session.require_grid())  # rejects a gym: world with no map form
    session.set_mode("edit")
    session.editor.is_panel_focused = False


def list_brushes(world: World) -> dict[str, str]:
    """Return the name of each paintable symbol of `world`, by symbol."""
    builtin = {letter: kind for kind, letter in SYMBOL_BY_KIND.items()}
    return builtin | {
        symbol.letter: symbol.name or ("teleport" if symbol.destination else "your own")
        for symbol in world.symbols
    }


def get_displayed_stage(session: Session) -> World:
    """Return the run's world with the map that the selected lane is on, which painting edits."""
    return session.require_grid().get_stage(session.lane.step_count)


def get_brush(session: Session) -> str:
    """Return the selected brush, or the wall if an undo or a seek has removed that symbol."""
    brush = session.editor.brush
    return brush if brush in list_brushes(session.require_grid()) else SYMBOL_BY_KIND["wall"]


def is_rewound(session: Session) -> bool:
    """Return whether the displayed world differs from the most recently edited one."""
    return session.editor.edited_world != session.require_grid()


def change_world(ui: AnyScreen, world: World, undo_target: World | None = None) -> None:
    """Replace the run's world with `world`. Undo returns to `undo_target`, if it is not None."""
    session, editor = ui.session, ui.session.editor
    if world != session.require_grid():
        before = undo_target or session.require_grid()
        losses = describe_edit_losses(session.require_grid(), world)
        session.apply_edit(EditWorld(world), by_painting=True)
        editor.record_edit(before, world)
        if losses:
            session.status.show_message(
                f"That removed {' and '.join(losses)}. u takes it back.", "notice"
            )


def paint(
    ui: AnyScreen, cells: Iterable[Cell], symbol: str, undo_target: World | None = None
) -> None:
    """Paint `cells` with `symbol`. `undo_target` is the world before a stroke that this continues.

    A continued stroke skips start cells, so that it is not rejected for covering the only one.
    """
    session, world = ui.session, ui.session.require_grid()
    if undo_target:
        rows = get_displayed_stage(session).rows
        cells = [(row, column) for row, column in cells if rows[row][column] != START]
    painted = paint_cells(world, cells, symbol, session.lane.step_count)
    if symbol == START and painted is not world:
        start_count = sum(
            row.count(START) for row in painted.get_stage(session.lane.step_count).rows
        )
        session.status.show_message(
            f"{start_count:,} starts: each episode draws one. To remove one, paint over it."
        )
    change_world(ui, painted, undo_target)


def paste(ui: AnyScreen, text: str) -> None:
    """Replace the world with `text`, parsed as a TOML or map file."""
    session = ui.session
    if session.key_context != "edit":
        raise InputError("a pasted map is taken in the editor, which e opens.")
    is_toml = re.search(r"^\s*map\s*=", text, re.MULTILINE)
    path = Path("pasted.toml" if is_toml else "pasted")
    pasted = require_grid(parse_world(text, path, {}), "the editor")
    session.status.show_message(
        f"{' '.join(describe_parse_result(pasted))} u takes it back.", "notice"
    )
    change_world(ui, replace(pasted, name=session.require_grid().name))


def undo(session: Session) -> None:
    """Restore the version before the displayed world. Raise InputError if there is none."""
    editor, world = session.editor, session.require_grid()
    if (before := editor.get_version(world).before) is None:
        raise InputError("there is nothing to undo.")
    editor.get_version(before).after = world
    discarded = session.undo_history.undo_stack[-1:]
    if discarded and discarded[0].is_from_editor and discarded[0].run.world is before:
        session.undo_history.undo()  # that stroke also discarded later steps
        return
    is_latest = not is_rewound(session)
    session.apply_edit(EditWorld(require_grid(before, "the editor")))
    if is_latest:
        editor.edited_world = before


def redo(session: Session) -> None:
    """Restore the last edited world after a rewind, or else the version that was undone."""
    editor = session.editor
    after = (
        editor.edited_world
        if is_rewound(session)
        else editor.get_version(session.require_grid()).after
    )
    if after is None:
        raise InputError("there is nothing to redo.")
    session.apply_edit(EditWorld(require_grid(after, "the editor")))
    editor.edited_world = after


def describe_save_key(session: Session) -> str:
    """Describe the keys that save the unsaved work from the current key context.

    ctrl+s saves the world in the editor, and the run outside it.
    """
    editor, history = session.editor, session.undo_history
    # The keys that close the editor.
    keys = {"edit": ["esc"], "policy": ["esc", "esc"]}.get(session.key_context, [])
    if session.run.has_manual_edits:
        return f"{', then '.join([*keys, 'ctrl+s'])} saves the run."
    if editor.has_unsaved_world:
        keys = keys[1:] if keys else ["e"]
        if is_rewound(session):
            keys.append("r")
    elif editor.has_unsaved_policy:
        keys = {"edit": ["p"], "policy": []}.get(session.key_context, ["e", "p"])
    else:
        keys.append("u" if any(entry.has_unsaved_work for entry in history.undo_stack) else "U")
        return f"It is in a discarded run: {', then '.join(keys)} goes back to it."
    return f"{', then '.join([*keys, 'ctrl+s'])} saves it."
