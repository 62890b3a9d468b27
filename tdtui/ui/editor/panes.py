"""Renders the editor's property list and toolbar, and handles clicks on them."""

from copy import copy
from itertools import accumulate

from rich.cells import cell_len, set_cell_size

from tdtui.formatting import sanitize_text
from tdtui.rendering.panels import bars
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width
from tdtui.ui.action_screen import AnyScreen
from tdtui.ui.actions.driving import KEYPAD
from tdtui.ui.actions.table import Action
from tdtui.ui.background_worker import BackgroundWorker
from tdtui.ui.editor.policy import MOVE_BY_LETTER
from tdtui.ui.editor.properties import get_selected_index, list_properties
from tdtui.ui.editor.state import MAX_LIVE_EDIT_CELLS, PaintedPolicy
from tdtui.ui.session import Session
from tdtui.ui.status import Severity
from tdtui.worlds.description import describe_reachability_problems
from tdtui.worlds.grid import World
lazy from tdtui.ui.editor.changes import get_brush, get_displayed_stage, is_rewound, list_brushes
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

_MAX_BRUSH_ROWS = 2
_BADGE = " EDITING "
_MARGIN = len(_BADGE)
_WARNING_DELAY_SECONDS = 0.4  # debounce interval before a large world is checked


def _truncate_text(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"


def _render_brush_rows(
    styler: TextStyler, session: Session, width: int
) -> list[list[tuple[str, Line]]]:
    """Return rows of (symbol, button) that fit `width`, scrolled to include the selected brush."""
    brush, accent = get_brush(session), styler.palette.accent
    rows: list[list[tuple[str, Line]]] = [[("", [styler.highlight(_BADGE, accent)])]]
    selected_row_number = 0
    for letter, name in list_brushes(session.require_grid()).items():
        button = [
            styler.style_bold(f" {letter}"),
            styler.style_dim(f" {_truncate_text(name, 12)} "),
        ]
        if letter == brush:
            button = [styler.highlight(f"▸{letter} {_truncate_text(name, 12)} ", accent)]
        if sum(measure_width(line) for _, line in rows[-1]) + measure_width(button) > width:
            rows.append([("", [styler(" " * _MARGIN)])])
        rows[-1].append((letter, button))
        selected_row_number = len(rows) if letter == brush else selected_row_number
    return rows[max(0, selected_row_number - _MAX_BRUSH_ROWS) :][:_MAX_BRUSH_ROWS]


def _render_file_status(styler: TextStyler, session: Session, width: int) -> Line:
    editor = session.editor
    name = (
        _truncate_text(sanitize_text(editor.path.name).replace("\n", " "), width - 22)
        if editor.path
        else "no file yet"
    )
    if not editor.is_saved(session.require_grid()):
        return [
            styler.style_dim(f"{name} · "),
            styler.style_bold("unsaved changes ", styler.palette.accent),
        ]
    return [styler.style_dim(f"{name} ")]


def _render_policy_toolbar(
    styler: TextStyler, painted: PaintedPolicy, session: Session, width: int
) -> list[Line]:
    accent, margin = styler.palette.accent, styler(" " * _MARGIN)
    keys = [styler.highlight(" POLICY".ljust(_MARGIN), accent)]
    uses_keypad = len(session.require_grid().actions) > 4
    for key, move in KEYPAD.items() if uses_keypad else MOVE_BY_LETTER.items():
        if move in session.require_grid().actions:
            keys += [styler.style_bold(f" {key}"), styler(f" {ARROW_BY_MOVE[move]} ")]
    mouse = [margin, styler.style_dim(" Drag along a route, or click a cell to turn its arrow.")]
    cursor = [
        styler.style_dim(" cursor".ljust(_MARGIN + 1)),
        styler("({},{})".format(*session.selection.cursor)),
    ]
    name = _truncate_text(sanitize_text(painted.path.name), 30) if painted.path else "no file yet"
    file = [styler.style_dim(f"{name} ")]
    if painted.is_unsaved:
        file += [styler.style_dim("· "), styler.style_bold("unsaved changes ", accent)]
    return [
        styler.fit(line, width) for line in (keys, mouse, styler.align_ends(cursor, file, width))
    ]


class EditorPanes:
    """The editor's panels on the main screen."""

    def __init__(self, ui: AnyScreen) -> None:
        self.ui, self.session = ui, ui.session
        self._checked_world: World | None = None
        self._warnings: list[str] = []
        self._warning_worker: BackgroundWorker[list[str]] = BackgroundWorker(
            ui, self._handle_warnings
        )

    def render_properties(self, width: int, height: int) -> list[Line]:
        styler, session = self.ui.styler, self.session
        properties, world = list_properties(session), session.require_grid()
        rows = []
        for world_property in properties:
            value_width = max(12, width - 4 - len(world_property.label))
            rows.append(
                (
                    world_property.label,
                    _truncate_text(
                        world_property.display_text or world_property.value, value_width
                    ),
                    None,
                )
            )
        title = [styler.style_bold("World"), styler.style_dim(f" {world.height}x{world.width}")]
        is_focused = session.editor.is_panel_focused
        return bars.render_choice_list(
            styler, width, height, title, rows, get_selected_index(session, properties), is_focused
        )

    def click_properties(self, y: int, height: int) -> None:
        """Select the property in row `y`, or prompt for its value if it is already selected."""
        editor, properties = self.session.editor, list_properties(self.session)
        selected_index = get_selected_index(self.session, properties)
        row = bars.compute_scroll_offset(selected_index, len(properties), height - 1) + y - 1
        if y > 0 and row < len(properties):
            editor.is_painting_policy = False
            was_selected = editor.is_panel_focused and row == selected_index
            editor.is_panel_focused, editor.selected_property = True, properties[row].key
            if was_selected:
                self.ui.perform_action("edit.type")

    def render_toolbar(self, width: int) -> list[Line]:
        """Render three lines. A warning or a second row of brushes replaces the tools."""
        styler, session = self.ui.styler, self.session
        if session.editor.policy:
            return _render_policy_toolbar(styler, session.editor.policy, session, width)
        world, (row, column) = session.require_grid(), session.selection.cursor
        lines = [
            [segment for _, button in buttons for segment in button]
            for buttons in _render_brush_rows(styler, session, width)
        ]
        if warning := " ".join(self._get_warnings(world)):
            lines.append([styler.style_bold(f" {warning}", styler.palette.danger)])
        elif len(lines) == 1:
            lines.append(self._render_tools(width)[0])
        cell_name = list_brushes(world)[get_displayed_stage(session).rows[row][column]]
        cursor = [
            styler.style_dim(" cursor".ljust(_MARGIN + 1)),
            styler(f"({row},{column}) {_truncate_text(cell_name, 12)} "),
        ]
        lines.append(
            styler.align_ends(
                cursor, _render_file_status(styler, session, width - measure_width(cursor)), width
            )
        )
        return [styler.fit(line, width) for line in lines[:3]]

    def click_toolbar(self, x: int, y: int, width: int) -> None:
        if self.session.editor.policy:
            return
        rows = _render_brush_rows(self.ui.styler, self.session, width)
        if y < len(rows):
            ends = accumulate(measure_width(button) for _, button in rows[y])
            clicked = (letter for (letter, _), end in zip(rows[y], ends, strict=True) if x < end)
            if letter := next(clicked, ""):
                self.session.editor.brush = letter
        elif y == 1 and x >= _MARGIN and not self._warnings:
            tool = next((tool for end, tool in self._render_tools(width)[1] if x < end), None)
            if tool:
                self.ui.perform_action(tool.id)

    def get_hint(self) -> tuple[str, Severity]:
        session = self.session
        if session.editor.policy:
            return "The agent follows the arrows as you paint them, exploring with ε.", "hint"
        if is_rewound(session):
            return "This is an earlier version of the world. r brings back your latest.", "notice"
        if session.editor.is_panel_focused:
            properties = list_properties(session)
            selected = properties[get_selected_index(session, properties)]
            return f"{sanitize_text(selected.description)}.", "hint"
        if (world := session.require_grid()).changes:
            number = world.get_stage_index(session.lane.step_count) + 1
            return (
                f"Painting changes only map {number} of {len(world.stages)}. "
                "To paint another, go to its step."
            ), "hint"
        return (
            "Type a symbol to paint it, or drag the mouse. You can also paste a whole map.",
            "hint",
        )

    def _render_tools(self, width: int) -> tuple[Line, list[tuple[int, Action]]]:
        """Render the actions without a footer rank, and list their end columns."""
        ui = self.ui
        candidates = [
            action
            for action in ui.action_table
            if action.contexts == ("edit",) and action.footer_label and not action.footer_ranks
        ]
        tools = [
            tool
            for tool in candidates
            if ui.action_table.find_action(tool.keys[0], "edit", ui.session) is tool
        ]
        hints = tuple((tool.key_label, ui.get_action_label(tool), 0) for tool in tools)
        line, ends = bars.render_key_hints(ui.styler, width - _MARGIN, hints)
        return [ui.styler.style_dim(" tools".ljust(_MARGIN)), *line], [
            (_MARGIN + end, tools[index]) for end, index in ends
        ]

    def _get_warnings(self, world: World) -> list[str]:
        """Return the reachability warnings of `world`, checking a large one asynchronously."""
        if world is not self._checked_world:
            self._warning_worker.cancel()
            self._checked_world, self._warnings = world, []
            if world.size <= MAX_LIVE_EDIT_CELLS:
                self._warnings = describe_reachability_problems(world)
            else:
                world_copy = copy(world)  # retains the table, which an edit releases
                self._warning_worker.start(
                    lambda cancelled: [describe_reachability_problems(world_copy)],
                    _WARNING_DELAY_SECONDS,
                )
        return self._warnings

    def _handle_warnings(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self.ui.redraw()
