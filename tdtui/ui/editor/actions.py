"""Actions of the world editor."""

import re
from functools import partial

from tdtui.errors import InputError
from tdtui.formatting import normalize_symbol
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.table import ARROW_KEYS, Action
from tdtui.ui.editor import changes
from tdtui.ui.editor.mouse import interpolate_cells
from tdtui.ui.editor.properties import Property, get_selected_index, list_properties, parse_number
from tdtui.ui.session import Session
from tdtui.worlds import editing
from tdtui.worlds.grid import FLOOR, MOVE_OFFSETS, SYMBOL_BY_KIND, Symbol, World
lazy from tdtui.ui.editor import saving
lazy from tdtui.ui.editor.teleports import prompt_for_teleport

_CONTEXTS = ("edit",)
_TOOLBAR_ONLY: dict[str, int] = {}  # a labelled action with no footer rank is shown in the toolbar
_LONG_MOVE_CELLS = 10
_RESERVED_KEYS = set("abejnqruvz")  # bound to actions, so they never paint a custom symbol


def _join_modified_arrows(modifier: str) -> str:
    """Return the four arrow keys combined with `modifier`, separated by spaces."""
    return " ".join(f"{modifier}+{arrow}" for arrow in ("up", "down", "left", "right"))


def _is_panel_focused(session: Session) -> bool:
    return session.editor.is_panel_focused


def _is_grid_focused(session: Session) -> bool:
    return not session.editor.is_panel_focused


def enter_editor(ui: AnyScreen, key: str) -> None:
    changes.enter_editor(ui.session)


def _paint_at_cursor(ui: AnyScreen, symbol: str) -> None:
    """Select `symbol` as the brush and paint the cursor's cell with it."""
    session = ui.session
    session.editor.brush, session.editor.is_panel_focused = symbol, False
    changes.paint(ui, [session.selection.cursor], symbol)


def _make_brush_action(kind: str, symbol: str) -> Action:
    """Create the action that paints `symbol`, the map symbol of the cell kind `kind`."""
    keys = f"{symbol} F f" if symbol == FLOOR else f"{symbol} {symbol.lower()}"
    return Action(
        f"edit.paint-{kind}",
        keys,
        f"Paint {kind}",
        lambda ui, key: _paint_at_cursor(ui, symbol),
        contexts=_CONTEXTS,
    )


def _is_custom_symbol_key(session: Session, key: str) -> bool:
    """Return whether `key` paints a custom symbol. For a reserved key, only its uppercase does."""
    is_custom = any(
        symbol.letter == normalize_symbol(key) for symbol in session.require_grid().symbols
    )
    return is_custom and key not in _RESERVED_KEYS


def choose_brush(ui: AnyScreen, key: str) -> None:
    """Paint the custom symbol `key`, or open the brush list if `key` is not one."""
    session = ui.session
    if _is_custom_symbol_key(session, key):
        return _paint_at_cursor(ui, normalize_symbol(key))
    brushes = changes.list_brushes(session.require_grid())

    def set_brush(index: int) -> None:
        session.editor.brush = list(brushes)[index]

    selected_index = list(brushes).index(changes.get_brush(session))
    return ui.show_select_dialog("brush", list(brushes.items()), set_brush, selected_index)


def apply_brush(ui: AnyScreen, key: str) -> None:
    _paint_at_cursor(ui, changes.get_brush(ui.session))


def erase_cell(ui: AnyScreen, key: str) -> None:
    changes.paint(ui, [ui.session.selection.cursor], FLOOR)


def _move_cursor(ui: AnyScreen, key: str, distance: int, should_paint: bool) -> None:
    """Move the cursor `distance` cells in the direction of the arrow key `key`.

    If `should_paint`, paint the cells on its path with the current brush.
    """
    session, start = ui.session, ui.session.selection.cursor
    row_offset, column_offset = MOVE_OFFSETS[key.rpartition("+")[2]]
    session.editor.is_panel_focused = False
    session.selection.move_cursor(
        (start[0] + distance * row_offset, start[1] + distance * column_offset)
    )
    if should_paint:
        stroke = [start, *interpolate_cells(start, session.selection.cursor)]
        changes.paint(ui, stroke, changes.get_brush(session), session.require_grid())


def _get_pen_label(ui: AnyScreen) -> str:
    return "pen up" if ui.session.editor.is_pen_down else "pen down"


def _get_long_move_label(ui: AnyScreen) -> str:
    return "single cells" if ui.session.editor.has_long_moves else "leap"


def move_cursor(ui: AnyScreen, key: str) -> None:
    editor = ui.session.editor
    _move_cursor(ui, key, _LONG_MOVE_CELLS if editor.has_long_moves else 1, editor.is_pen_down)


def toggle_pen(ui: AnyScreen, key: str) -> None:
    """Toggle whether the arrow keys paint the cells that the cursor passes."""
    editor = ui.session.editor
    editor.is_pen_down = not editor.is_pen_down


def move_and_paint(ui: AnyScreen, key: str) -> None:
    _move_cursor(ui, key, 1, should_paint=True)


def move_long_distance(ui: AnyScreen, key: str) -> None:
    arrow_by_key = {"pageup": "up", "pagedown": "down", "home": "left", "end": "right"}
    _move_cursor(ui, arrow_by_key.get(key, key), _LONG_MOVE_CELLS, should_paint=False)


def _is_large_world(session: Session) -> bool:
    """Return whether the world is large enough to offer long cursor moves and jumps."""
    return max(session.require_grid().height, session.require_grid().width) > 2 * _LONG_MOVE_CELLS


def toggle_long_moves(ui: AnyScreen, key: str) -> None:
    editor = ui.session.editor
    editor.has_long_moves = not editor.has_long_moves


def prompt_for_cell(ui: AnyScreen, key: str) -> None:
    """Prompt for a row and a column, and move the cursor there."""
    session, world = ui.session, ui.session.require_grid()

    def parse_cell(text: str) -> tuple[int, int]:
        row, column = _parse_integer_pair(text, "a row and a column, such as 3,11")
        if row >= world.height or column >= world.width:
            raise InputError(f"the last cell is ({world.height - 1},{world.width - 1}).")
        return row, column

    default_text = "{},{}".format(*session.selection.cursor)
    ui.show_input_dialog(
        "jump",
        "A row and a column, from 0 at the top left.",
        parse_cell,
        session.selection.move_cursor,
        default_text,
    )


def _parse_integer_pair(text: str, expected: str) -> tuple[int, int]:
    """Parse two integers from `text`. `expected` describes the format in the error message."""
    if not (match := re.fullmatch(r"[\s(]*(\d{1,9})[\s,xX×]+(\d{1,9})[\s)]*", text)):
        raise InputError(f"type {expected}.")
    return int(match[1]), int(match[2])


def adjust_wind(ui: AnyScreen, key: str) -> None:
    """Adjust the wind strength in the cursor's column (keys `[]`) or row (keys `{}`)."""
    session = ui.session
    session.editor.selected_property = f"{'column' if key in '[]' else 'row'} wind 0"
    adjust_property(ui, "right" if key in "]}" else "left")


def prompt_for_size(ui: AnyScreen, key: str) -> None:
    world = ui.session.require_grid()
    ui.show_input_dialog(
        "resize",
        "Rows x columns. Cells come and go at the bottom and the right.",
        lambda text: editing.resize_world(
            world, *_parse_integer_pair(text, "rows and columns, such as 6x9")
        ),
        partial(changes.change_world, ui),
        f"{world.height}x{world.width}",
    )


def prompt_for_symbol(ui: AnyScreen, key: str) -> None:
    """Prompt for a custom map symbol, add it to the world, and select it as the brush."""

    def parse_symbol(text: str) -> tuple[str, World]:
        if len(tokens := text.split()) < 2:
            raise InputError("type a symbol and its reward, such as: T 10 ends treasure")
        is_terminal = [token.lower() for token in tokens[2:3]] == ["ends"]
        symbol = Symbol(
            tokens[0], parse_number(tokens[1]), is_terminal, " ".join(tokens[2 + is_terminal :])
        )
        return normalize_symbol(tokens[0]), editing.set_symbol(ui.session.require_grid(), symbol)

    def add_symbol(answer: tuple[str, World]) -> None:
        ui.session.editor.brush = answer[0]
        changes.change_world(ui, answer[1])

    description = (
        'The symbol, its reward, "ends" if it ends the episode, and a name. '
        "For example: ~ -3 swamp, or T 10 ends treasure."
    )
    ui.show_input_dialog("a symbol of your own", description, parse_symbol, add_symbol)


def focus_panel(ui: AnyScreen, key: str) -> None:
    ui.session.editor.is_panel_focused = True


def focus_grid(ui: AnyScreen, key: str) -> None:
    ui.session.editor.is_panel_focused = False


def _get_selected_property(session: Session, offset: int = 0) -> Property:
    """Return the property `offset` rows after the selected one, wrapping around."""
    properties = list_properties(session)
    return properties[(get_selected_index(session, properties) + offset) % len(properties)]


def select_property(ui: AnyScreen, key: str) -> None:
    """Select the next property if `key` is the down arrow, or else the previous one."""
    ui.session.editor.selected_property = _get_selected_property(
        ui.session, 1 if key == "down" else -1
    ).key


def adjust_property(ui: AnyScreen, key: str) -> None:
    """Step the selected property to an adjacent value, or prompt for one if it has no order."""
    world = _get_selected_property(ui.session).adjust(1 if key == "right" else -1)
    changes.change_world(ui, world) if world else prompt_for_property(ui, key)


def prompt_for_property(ui: AnyScreen, key: str) -> None:
    """Prompt for the selected property's value, from a list or as text, and apply it."""
    selected, change_world = _get_selected_property(ui.session), partial(changes.change_world, ui)
    if selected.choices:
        options, selected_index = (
            [(choice, "") for choice in selected.choices],
            selected.choices.index(selected.value),
        )
        ui.show_select_dialog(
            selected.label.strip(),
            options,
            lambda index: change_world(selected.parse(selected.choices[index])),
            selected_index,
        )
    else:
        ui.show_input_dialog(
            selected.label, f"{selected.description}.", selected.parse, change_world, selected.value
        )


def undo(ui: AnyScreen, key: str) -> None:
    changes.undo(ui.session)


def redo(ui: AnyScreen, key: str) -> None:
    changes.redo(ui.session)


def save_world(ui: AnyScreen, key: str) -> None:
    saving.save_edited_world(ui)


def save_world_as(ui: AnyScreen, key: str) -> None:
    saving.prompt_to_save_world(ui)


def close_editor(ui: AnyScreen, key: str) -> None:
    ui.session.set_mode("settings")


ACTIONS = (
    Action(
        "edit.enter",
        "e",
        "Edit the world: its cells, wind and rewards",
        enter_editor,
        keywords="draw paint paste map wall slip exit teleport",
        footer_label="edit",
        footer_rank={"grid": 7},
    ),
    *(_make_brush_action(kind, symbol) for kind, symbol in SYMBOL_BY_KIND.items()),
    Action(
        "edit.brush",
        "b",
        "Choose a brush. Your own symbols paint too",
        choose_brush,
        contexts=_CONTEXTS,
        claims_key=_is_custom_symbol_key,
    ),
    Action(
        "edit.apply-brush",
        "enter",
        "Paint with the brush, as a click does",
        apply_brush,
        contexts=_CONTEXTS,
        is_enabled=_is_grid_focused,
    ),
    Action(
        "edit.erase",
        "delete backspace",
        "Erase, as the right button does",
        erase_cell,
        contexts=_CONTEXTS,
    ),
    Action(
        "edit.cursor",
        ARROW_KEYS,
        "Move the cursor",
        move_cursor,
        contexts=_CONTEXTS,
        key_label="↑↓←→",
        is_enabled=_is_grid_focused,
    ),
    Action(
        "edit.pen",
        "d",
        "Put the pen down, so that the arrows paint, or lift it",
        toggle_pen,
        contexts=_CONTEXTS,
        footer_label=_get_pen_label,
        footer_rank=_TOOLBAR_ONLY,
    ),
    # Some terminals do not send the keys of the next two actions, so d and l are listed instead.
    Action(
        "edit.line",
        _join_modified_arrows("shift"),
        "Move and paint",
        move_and_paint,
        contexts=_CONTEXTS,
        is_listed=False,
    ),
    Action(
        "edit.long-move",
        f"{_join_modified_arrows('ctrl')} pageup pagedown home end",
        f"Move {_LONG_MOVE_CELLS} cells",
        move_long_distance,
        contexts=_CONTEXTS,
        is_listed=False,
    ),
    Action(
        "edit.toggle-long-moves",
        "l",
        f"Make the arrows move {_LONG_MOVE_CELLS} cells, or one",
        toggle_long_moves,
        contexts=_CONTEXTS,
        footer_label=_get_long_move_label,
        is_enabled=_is_large_world,
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.jump",
        "j",
        "Jump to a cell",
        prompt_for_cell,
        contexts=_CONTEXTS,
        footer_label="jump",
        is_enabled=_is_large_world,
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.column-wind",
        "] [",
        "Stronger or weaker wind in this column",
        adjust_wind,
        contexts=_CONTEXTS,
        key_label="[]",
        footer_label="col wind",
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.row-wind",
        "} {",
        "Stronger or weaker wind in this row",
        adjust_wind,
        contexts=_CONTEXTS,
        key_label="{}",
        footer_label="row wind",
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.resize",
        "z",
        "Resize the world",
        prompt_for_size,
        contexts=_CONTEXTS,
        footer_label="size",
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.symbol",
        "n",
        "Add or redefine a symbol of your own",
        prompt_for_symbol,
        contexts=_CONTEXTS,
        footer_label="symbol",
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.teleport",
        "t",
        "Make this cell a teleport, or change where it leads",
        prompt_for_teleport,
        contexts=_CONTEXTS,
        footer_label="teleport",
        footer_rank=_TOOLBAR_ONLY,
    ),
    Action(
        "edit.rules",
        "tab shift+tab",
        "Move to the world's rules",
        focus_panel,
        contexts=_CONTEXTS,
        footer_label="rules",
        footer_rank=1,
        is_enabled=_is_grid_focused,
    ),
    Action(
        "edit.grid",
        "tab shift+tab escape",
        "Back to the grid",
        focus_grid,
        contexts=_CONTEXTS,
        footer_label="grid",
        footer_rank=1,
        is_enabled=_is_panel_focused,
    ),
    Action(
        "edit.choose",
        "up down",
        "Choose a rule",
        select_property,
        contexts=_CONTEXTS,
        key_label="↑↓",
        is_enabled=_is_panel_focused,
    ),
    Action(
        "edit.adjust",
        "right left",
        "Change the rule",
        adjust_property,
        contexts=_CONTEXTS,
        key_label="←→",
        is_enabled=_is_panel_focused,
    ),
    Action(
        "edit.type",
        "enter",
        "Type its value",
        prompt_for_property,
        contexts=_CONTEXTS,
        footer_label="type",
        footer_rank=3,
        is_enabled=_is_panel_focused,
    ),
    Action(
        "edit.undo",
        "u ctrl+z",
        "Undo",
        undo,
        contexts=_CONTEXTS,
        footer_label="undo",
        footer_rank=1,
    ),
    Action(
        "edit.redo",
        "r ctrl+y",
        "Redo",
        redo,
        contexts=_CONTEXTS,
        footer_label="redo",
        footer_rank=2,
    ),
    Action(
        "edit.save",
        "ctrl+s",
        "Save the world",
        save_world,
        contexts=_CONTEXTS,
        footer_label="save",
        footer_rank=1,
    ),
    Action(
        "edit.save-as", "a", "Save the world under another name", save_world_as, contexts=_CONTEXTS
    ),
    Action(
        "edit.leave",
        "escape e",
        "Stop editing",
        close_editor,
        contexts=_CONTEXTS,
        key_label="esc",
        footer_label="done",
        footer_rank=1,
        is_enabled=_is_grid_focused,
    ),
)
