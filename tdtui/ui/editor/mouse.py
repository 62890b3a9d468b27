"""Painting with the mouse. One drag is one undo step."""

from collections.abc import Callable
from dataclasses import dataclass, field

from textual import events
from textual.geometry import Offset

from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.editor.policy import paint_path
from tdtui.ui.editor.state import MAX_LIVE_EDIT_CELLS
from tdtui.worlds.grid import FLOOR, Cell, World
lazy from tdtui.ui.editor.changes import get_brush, paint

_LEFT_BUTTON, _RIGHT_BUTTON = 1, 3
_BATCH_INTERVAL_SECONDS = 0.03  # on a large world, drag events are batched into one edit


def interpolate_cells(start: Cell, end: Cell) -> list[Cell]:
    """Return a 4-connected line from `start` (exclusive) to `end` (inclusive).

    A wall painted along it has no gap for a diagonal move.
    """
    row_delta, column_delta = end[0] - start[0], end[1] - start[1]
    step_count = abs(row_delta) + abs(column_delta)
    cells = []
    for step in range(1, step_count + 1):
        row_steps = (2 * step * abs(row_delta) + step_count) // (2 * step_count)
        cells.append(
            (
                start[0] + row_steps * (1 if row_delta > 0 else -1),
                start[1] + (step - row_steps) * (1 if column_delta > 0 else -1),
            )
        )
    return cells


@dataclass
class _Stroke:
    """The state of one mouse drag that paints `symbol`."""

    symbol: str
    initial_world: World  # before the button was pressed
    painted_world: World
    pointer_cell: Cell | None  # None while the pointer is off the grid
    pending_cells: list[Cell] = field(default_factory=list)


class Painter:
    """Translates mouse events into edits of the world or the painted policy."""

    def __init__(self, ui: AnyScreen, get_cell_at: Callable[[Offset], Cell | None]) -> None:
        self.ui, self._get_cell_at = ui, get_cell_at
        self.has_painted = False  # if True, the latest press is not handled as a click
        self._stroke: _Stroke | None = None
        self._policy_drag_cell: Cell | None = None  # set during a drag on a policy
        self._has_dragged = False

    def handle_mouse_down(self, event: events.MouseEvent) -> None:
        """Start a drag at the cell under `event`. The left button paints, and the right erases."""
        ui, session = self.ui, self.ui.session
        self._stroke, cell = None, self._get_event_cell(event)
        self.has_painted = cell is not None and not session.tasks.foreground_task
        self._policy_drag_cell = None
        if cell and self.has_painted and session.editor.policy:
            self._select_cell(cell)
            self._policy_drag_cell, self._has_dragged = cell, False
            if event.button == _RIGHT_BUTTON:
                self._policy_drag_cell = None
                ui.perform_action("policy.random")
        elif cell and self.has_painted and event.button in (_LEFT_BUTTON, _RIGHT_BUTTON):
            symbol = get_brush(session) if event.button == _LEFT_BUTTON else FLOOR
            initial_world = session.require_grid()
            self._select_cell(cell)
            ui.run_and_redraw(lambda: paint(ui, [cell], symbol))
            self._stroke = _Stroke(symbol, initial_world, session.require_grid(), cell)

    def handle_mouse_move(self, event: events.MouseEvent) -> None:
        """Extend the current drag to the cell under `event`. Large worlds are batched."""
        if not event.button:  # the button was released outside the terminal
            self.handle_mouse_up()
        if self._policy_drag_cell:
            self._drag_arrows(self._policy_drag_cell, self._get_event_cell(event))
        if not (stroke := self._stroke):
            return
        previous_cell, stroke.pointer_cell = stroke.pointer_cell, self._get_event_cell(event)
        if stroke.pointer_cell is None or stroke.pointer_cell == previous_cell:
            return
        if not stroke.pending_cells and stroke.painted_world.size > MAX_LIVE_EDIT_CELLS:
            self.ui.set_timer(_BATCH_INTERVAL_SECONDS, self._flush_stroke)
        stroke.pending_cells += (
            interpolate_cells(previous_cell, stroke.pointer_cell)
            if previous_cell
            else [stroke.pointer_cell]
        )
        if stroke.painted_world.size <= MAX_LIVE_EDIT_CELLS:
            self._flush_stroke()

    def handle_mouse_up(self) -> None:
        """End the drag. On a policy, a click without a drag cycles the cell's arrow."""
        self._flush_stroke()
        if self._policy_drag_cell and not self._has_dragged and self.ui.session.editor.policy:
            self.ui.perform_action("policy.turn")
        self._stroke = self._policy_drag_cell = None

    def _drag_arrows(self, start: Cell, end: Cell | None) -> None:
        """Point the cells from `start` to `end` along the direction of the drag."""
        session = self.ui.session
        if end and end != start and session.editor.policy:
            self._policy_drag_cell, self._has_dragged = end, True
            self._select_cell(end)
            self.ui.run_and_redraw(
                lambda: paint_path(session, [start, *interpolate_cells(start, end)])
            )

    def _flush_stroke(self) -> None:
        """Paint the stroke's pending cells, or abandon it if the world or screen has changed."""
        ui, stroke = self.ui, self._stroke
        if not (stroke and stroke.pending_cells):
            return
        if ui.session.require_grid() is not stroke.painted_world or not ui.is_active:
            self._stroke = None
            return
        cells, stroke.pending_cells = stroke.pending_cells, []
        self._select_cell(cells[-1])
        ui.run_and_redraw(lambda: paint(ui, cells, stroke.symbol, stroke.initial_world))
        stroke.painted_world = ui.session.require_grid()

    def _select_cell(self, cell: Cell) -> None:
        session = self.ui.session
        session.selection.move_cursor(cell)
        session.editor.clicked_cell, session.editor.is_panel_focused = cell, False

    def _get_event_cell(self, event: events.MouseEvent) -> Cell | None:
        """Return the cell under `event`, or None if there is none or the editor is closed."""
        return (
            self._get_cell_at(event.screen_offset)
            if self.ui.session.selection.mode == "edit"
            else None
        )
