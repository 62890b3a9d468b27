"""Policy painting: the user sets each cell's arrows, and the agent follows them immediately."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from tdtui.errors import InputError
from tdtui.filesystem import write_atomically
from tdtui.learning.fixed_policy import resolve_fixed_policy, validate_policy
from tdtui.solver.exact import compute_greedy_mask
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.driving import KEYPAD
from tdtui.ui.actions.table import ARROW_KEYS, Action
from tdtui.ui.editor.state import PaintedPolicy
from tdtui.ui.file_names import find_unused_path, make_file_stem, prompt_for_path
from tdtui.ui.session import Session
from tdtui.worlds.grid import MOVE_OFFSETS, Cell, World
from tdtui.worlds.policy_grid import PolicyGrid
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE, parse_arrows

_CONTEXTS = ("policy",)
_POLICY_NAME = "painted"
MOVE_BY_LETTER = {"w": "up", "a": "left", "s": "down", "d": "right"}
_MOVE_BY_KEY = MOVE_BY_LETTER | {"^": "up", "<": "left", "v": "down", ">": "right"}


def _join_all_arrows(world: World) -> str:
    """Return the cell text that allows every action of `world`."""
    return parse_arrows("".join(ARROW_BY_MOVE[move] for move in world.actions))


def _build_current_policy(session: Session) -> PolicyGrid:
    """Return the selected lane's policy as a grid.

    Non-actionable cells allow every action, because an edit may turn them into floor.
    """
    lane, world = session.lane, session.require_grid()
    fixed_policy = resolve_fixed_policy(world, lane.settings)
    grid = PolicyGrid.from_action_mask(
        _POLICY_NAME,
        world,
        fixed_policy.action_mask if fixed_policy else compute_greedy_mask(lane.action_preferences),
    )
    rows = (tuple(cell or _join_all_arrows(world) for cell in row) for row in grid.rows)
    return PolicyGrid(_POLICY_NAME, tuple(rows))


def _is_compatible(grid: PolicyGrid, world: World) -> bool:
    """Return whether `grid` is a valid policy for the size and actions of `world`."""
    try:
        grid.to_action_mask(world)
    except InputError:
        return False
    return True


def start_painting(session: Session) -> None:
    """Resume the painted policy if it is unsaved or in use; otherwise copy the lane's policy."""
    if session.recording:
        raise InputError("a recording's policy cannot be changed.")
    editor, painted = session.editor, session.editor.painted_policy
    session.set_mode("edit")
    should_resume = painted and (
        painted.is_unsaved or painted.arrows.text == session.lane.settings.policy
    )
    if not (painted and should_resume and _is_compatible(painted.arrows, session.require_grid())):
        editor.painted_policy = PaintedPolicy(
            [_build_current_policy(session)], session.lane.settings.policy
        )
    editor.is_painting_policy, editor.is_panel_focused = True, False


def _get_painted_policy(session: Session) -> PaintedPolicy:
    assert session.editor.painted_policy
    return session.editor.painted_policy


def _set_policy(session: Session, grid: PolicyGrid) -> None:
    session.change_setting("policy", grid.text)


def paint_arrows(session: Session, strokes: Iterable[tuple[Cell, str]]) -> None:
    """Apply the (cell, arrows) pairs in `strokes` as one version, skipping cells with no moves."""
    painted, world = _get_painted_policy(session), session.require_grid()
    painted.arrows.to_action_mask(world)  # raises if seeking has changed the world's size
    rows = [list(row) for row in painted.arrows.rows]
    for (row, column), arrows in strokes:
        if world.accepts_arrow[world.to_state((row, column))]:
            rows[row][column] = arrows
    grid = PolicyGrid(_POLICY_NAME, tuple(map(tuple, rows)))
    if grid != painted.arrows:
        _set_policy(session, grid)
        painted.versions.append(grid)
        painted.redo_stack.clear()


def paint_path(session: Session, cells: list[Cell]) -> None:
    """Point each of `cells` at its successor, where the world has that move."""
    arrow_by_offset = {
        MOVE_OFFSETS[move]: ARROW_BY_MOVE[move] for move in session.require_grid().actions
    }
    steps = [
        (cell, (successor[0] - cell[0], successor[1] - cell[1]))
        for cell, successor in pairwise(cells)
    ]
    paint_arrows(
        session, [(cell, arrow_by_offset[step]) for cell, step in steps if step in arrow_by_offset]
    )


def enter_policy_editor(ui: AnyScreen, key: str) -> None:
    start_painting(ui.session)


def move_cursor(ui: AnyScreen, key: str) -> None:
    (row, column), (row_offset, column_offset) = ui.session.selection.cursor, MOVE_OFFSETS[key]
    ui.session.selection.move_cursor((row + row_offset, column + column_offset))


def paint_move(ui: AnyScreen, key: str) -> None:
    """Paint the move for `key` in the cursor's cell, and move the cursor in that direction."""
    session, (row, column) = ui.session, ui.session.selection.cursor
    move = KEYPAD[key] if key in KEYPAD else _MOVE_BY_KEY[key]
    if move not in session.require_grid().actions:
        raise InputError(
            f"this world's only moves are {', '.join(session.require_grid().actions)}."
        )
    paint_arrows(session, [(session.selection.cursor, ARROW_BY_MOVE[move])])
    session.selection.move_cursor((row + MOVE_OFFSETS[move][0], column + MOVE_OFFSETS[move][1]))


def cycle_arrow(ui: AnyScreen, key: str) -> None:
    """Replace the arrow in the cursor's cell with that of the world's next action."""
    session, (row, column) = ui.session, ui.session.selection.cursor
    session.selection.require_values_at_cursor()
    grid = _get_painted_policy(session).arrows
    grid.to_action_mask(session.require_grid())  # raises if seeking has changed the world's size
    arrows = [ARROW_BY_MOVE[move] for move in session.require_grid().actions]
    current = grid.rows[row][column]
    next_arrow = (
        arrows[(arrows.index(current) + 1) % len(arrows)] if current in arrows else arrows[0]
    )
    paint_arrows(session, [(session.selection.cursor, next_arrow)])


def paint_all_arrows(ui: AnyScreen, key: str) -> None:
    """Allow every action in the cursor's cell, so that the agent moves at random there."""
    paint_arrows(
        ui.session, [(ui.session.selection.cursor, _join_all_arrows(ui.session.require_grid()))]
    )


def undo(ui: AnyScreen, key: str) -> None:
    """Revert the last stroke. Reverting the first restores the previous `policy` setting."""
    painted = _get_painted_policy(ui.session)
    if len(painted.versions) == 1:
        raise InputError("there is nothing to undo.")
    if len(painted.versions) == 2:
        ui.session.change_setting("policy", painted.previous_setting)
    else:
        _set_policy(ui.session, painted.versions[-2])
    painted.redo_stack.append(painted.versions.pop())


def redo(ui: AnyScreen, key: str) -> None:
    painted = _get_painted_policy(ui.session)
    if not painted.redo_stack:
        raise InputError("there is nothing to redo.")
    _set_policy(ui.session, painted.redo_stack[-1])
    painted.versions.append(painted.redo_stack.pop())


def save_policy(ui: AnyScreen, key: str) -> None:
    """Prompt for a path, and write the painted policy there as a map of arrows."""
    session, painted = ui.session, _get_painted_policy(ui.session)
    grid, text = painted.arrows, painted.arrows.to_map_text(session.require_grid())

    def write_policy(path: Path, overwrite: bool) -> None:
        write_atomically(path, text.encode(), overwrite)
        painted.path = path
        painted.saved.add(grid.rows)
        session.status.show_message(f"Saved. To follow it another time: --policy {path}", "notice")

    default_path = painted.path or find_unused_path(
        Path(f"{make_file_stem(session.require_grid())}-policy.txt")
    )
    prompt_for_path(ui, "save the policy", default_path, write_policy)


def close_policy_editor(ui: AnyScreen, key: str) -> None:
    session = ui.session
    session.editor.is_painting_policy = False
    validate_policy(session.require_grid(), session.lane.settings)  # reports a closed loop


START_ACTION = Action(
    "edit.policy",
    "p",
    "Paint a policy for the agent to follow",
    enter_policy_editor,
    contexts=("edit",),
    footer_label="policy",
    footer_rank=2,
    keywords="arrows evaluate",
)

ACTIONS = (
    Action(
        "policy.cursor",
        ARROW_KEYS,
        "Move the cursor",
        move_cursor,
        contexts=_CONTEXTS,
        key_label="↑↓←→",
        footer_label="move",
        footer_rank=2,
    ),
    Action(
        "policy.paint",
        " ".join(_MOVE_BY_KEY),
        "Point this cell up, left, down or right, and move on",
        paint_move,
        contexts=_CONTEXTS,
        key_label="wasd",
        footer_label="point",
        footer_rank=1,
    ),
    Action(
        "policy.keypad",
        "1 2 3 4 5 6 7 8 9",
        "Point it as on a keypad, for diagonals; 5 stays",
        paint_move,
        contexts=_CONTEXTS,
        key_label="1-9",
    ),
    Action(
        "policy.turn",
        "enter",
        "Turn this cell's arrow, as a click does",
        cycle_arrow,
        contexts=_CONTEXTS,
    ),
    Action(
        "policy.random",
        ". delete backspace",
        "Move at random in this cell",
        paint_all_arrows,
        contexts=_CONTEXTS,
        footer_label="random",
        footer_rank=3,
    ),
    Action(
        "policy.undo",
        "u ctrl+z",
        "Undo",
        undo,
        contexts=_CONTEXTS,
        footer_label="undo",
        footer_rank=1,
    ),
    Action("policy.redo", "r ctrl+y", "Redo", redo, contexts=_CONTEXTS),
    Action(
        "policy.save",
        "ctrl+s",
        "Save the policy, for --policy",
        save_policy,
        contexts=_CONTEXTS,
        footer_label="save",
        footer_rank=1,
    ),
    Action(
        "policy.leave",
        "escape p",
        "Back to drawing the world",
        close_policy_editor,
        contexts=_CONTEXTS,
        key_label="esc",
        footer_label="done",
        footer_rank=0,
    ),
)
