"""Any MDP as a table of states by actions, with a diagram of one state's transitions."""

from collections.abc import Iterator

from tdtui.rendering.board import agent, motion
from tdtui.rendering.board.board import Board, LegendEntry, choose_scroll_start
from tdtui.rendering.board.canvas import STRONG, Canvas, Mark, measure_name
from tdtui.rendering.board.colours import get_fills, get_tag_colour
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.board.table_cells import (
    GREEDY_GLYPH,
    OPTIMAL_GLYPH,
    SUBOPTIMAL_GLYPH,
    TableCells,
)
from tdtui.rendering.board.table_geometry import fit_table
from tdtui.rendering.board.transition_diagram import TransitionDiagram
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler
from tdtui.rendering.views import Layer
from tdtui.worlds.mdp import MDP

_POLICY_DETAIL = 0.5  # the legibility of only the greedy action, relative to all actions' values


class TableBoard(Board):
    fits_values = fits_action_values = True

    def __init__(
        self, world: MDP, width: int, height: int, display: DisplayOptions, has_diagram: bool = True
    ) -> None:
        super().__init__(world, width, height, display)
        self.geometry = fit_table(world, width, height, has_diagram)
        area = self.geometry.diagram
        self._diagram = TransitionDiagram(world, *area) if area else None
        self.top = self.left = 0  # the first visible state and action
        self._followed_state = world.table.outcomes.start_states.item(0)

    @property
    def extent(self) -> tuple[int, int]:
        return self.geometry.extent

    @property
    def legibility(self) -> float:
        geometry, (width, height) = self.geometry, self.available_size
        if geometry.extent[0] > width or geometry.extent[1] > height:
            return 0
        detail = geometry.column_count / len(self.world.actions)
        detail = detail or _POLICY_DETAIL / (1 + geometry.has_one_column)
        return geometry.row_count**2 * detail * (1.1 if geometry.diagram else 1)

    @property
    def is_scrollable(self) -> bool:
        return bool(self.describe_position())

    @property
    def indent(self) -> int:
        return self.margins[0] + self.geometry.agent_width

    def follow(self, state: int) -> None:
        self._followed_state = state
        row_count = self.geometry.row_count
        self.top = choose_scroll_start(self.top, state, row_count, self.world.state_count)

    def copy_position(self, other: Board) -> None:
        if isinstance(other, TableBoard) and other.world == self.world:
            self.top = other.top
            self.follow(other._followed_state)

    def describe_position(self) -> str:
        counts = self.geometry.row_count, self.geometry.column_count
        return ", ".join(
            f"{noun} {start + 1:,}–{start + count:,} of {total:,}"
            for noun, start, count, total in zip(
                ("states", "actions"),
                (self.top, self.left),
                counts,
                self.world.table.shape,
                strict=True,
            )
            if 0 < count < total
        )

    def get_state_at(self, x: int, y: int) -> int | None:
        """Return the state of a row, or the next state on a line of the diagram."""
        x, y = x - self.margins[0], y - self.margins[1]
        width, height = self.geometry.table_size
        if 0 <= x < width and 1 <= y < height:
            return self.top + (y - 1) // self.geometry.row_height
        if self._diagram and self._diagram.action_x <= x < self._diagram.x + self._diagram.width:
            return self._diagram.state_by_line.get(y)
        return None

    def list_legend_entries(self, styler: TextStyler, layer: Layer) -> Iterator[LegendEntry]:
        if Mark.ARROW in self.marks:
            yield styler.style_bold(GREEDY_GLYPH), "greedy" if layer.pairs else "policy"
        if layer.optimal_arrows is not None and layer.optimal_arrows[self._states].any():
            warning = get_fills(self.display).warning
            yield styler.highlight(SUBOPTIMAL_GLYPH, warning), "greedy ≠ optimal"
            if self.geometry.column_count:
                yield styler.style_bold(OPTIMAL_GLYPH), "optimal"

    @property
    def _states(self) -> slice:
        return slice(self.top, self.top + self.geometry.row_count)

    @property
    def _actions(self) -> slice:
        return slice(self.left, self.left + self.geometry.column_count)

    def paint(
        self, layer: Layer, scale: ColourScale, overlay: BoardOverlay, progress: float = 1.0
    ) -> Canvas:
        canvas, step = Canvas(*self.extent, self.display), overlay.step
        action = step.A if step and overlay.cursor_action is None else overlay.cursor_action
        if action is not None and self.geometry.column_count:
            counts = self.geometry.column_count, len(self.world.actions)
            self.left = choose_scroll_start(self.left, action, *counts)
        cells = TableCells(self.world, self.geometry, layer, self._states, self._actions)
        self._draw_headings(canvas, cells.heading, overlay)
        self._draw_names(canvas, overlay)
        self._draw_agent(canvas, overlay, progress)
        cells.draw(canvas, scale, overlay)
        if self._diagram:
            self._draw_diagram(canvas, self._diagram, overlay)
        return canvas

    def _draw_diagram(
        self, canvas: Canvas, diagram: TransitionDiagram, overlay: BoardOverlay
    ) -> None:
        """Draw the transitions of the selected state, or else of the agent's last one."""
        step, height = overlay.step, self.geometry.row_height
        current = overlay.framed[0] if overlay.framed else step.S if step else self._followed_state
        diagram.draw_headings(canvas)
        if not self.geometry.has_diagram_per_row:
            diagram.draw_only_state(canvas, current, step, self._get_cursor_action(overlay))
            return
        for row, state in enumerate(range(self.world.state_count)[self._states]):
            lines = range(1 + row * height, 1 + (row + 1) * height)
            diagram.draw_row(canvas, state, lines, step, is_current=state == current)

    def _get_cursor_action(self, overlay: BoardOverlay) -> int | None:
        """Return the cursor's column, if moving it can scroll the table or the diagram."""
        return None if self.geometry.shows_all_actions else overlay.cursor_action

    def _draw_headings(self, canvas: Canvas, quantity: str, overlay: BoardOverlay) -> None:
        geometry, palette, width = self.geometry, self.display.palette, self.geometry.column_width
        canvas.put_name(geometry.agent_width, 0, "state", geometry.name_width, palette.dim)
        for column, name in enumerate([quantity, *self.world.actions[self._actions]]):
            x = geometry.value_x + column * width + (column > 0)
            x += max(0, self.geometry.value_end - measure_name(name))
            has_cursor = column > 0 and self.left + column - 1 == self._get_cursor_action(overlay)
            background = palette.foreground if has_cursor else None
            colour = STRONG if column else palette.dim
            canvas.put_name(x, 0, name, width - 1, colour, background)

    def _draw_names(self, canvas: Canvas, overlay: BoardOverlay) -> None:
        geometry, palette, x = self.geometry, self.display.palette, self.geometry.agent_width
        for row, state in enumerate(range(self.world.state_count)[self._states]):
            y, name = geometry.get_text_y(row), self.world.format_state(state)
            is_bold = state == overlay.agent or state in overlay.framed
            end_x = canvas.put_name(x, y, name, geometry.name_width, STRONG, None, is_bold)
            if state in overlay.framed:
                for bracket_x, bracket in ((x - 1, "["), (end_x, "]")):
                    canvas.put_text(
                        bracket_x, y, bracket, Mark.CURSOR, STRONG, palette.foreground, True
                    )
            if state in overlay.tags:
                mark, text = overlay.tags[state]
                colour = get_tag_colour(self.display, mark)
                if mark is Mark.SUCCESSOR and end_x + len(text) > geometry.value_x:
                    text = "′"  # its value does not fit
                canvas.put_text(geometry.value_x - len(text), y, text, mark, STRONG, colour, True)

    def _draw_agent(self, canvas: Canvas, overlay: BoardOverlay, progress: float) -> None:
        """Draw the agent beside its state's name, or on its way there from a visible row."""
        if overlay.agent is None:
            return
        geometry, row = self.geometry, float(overlay.agent - self.top)
        if overlay.step and 0 <= overlay.step.S - self.top < geometry.row_count:
            row += (overlay.step.S - overlay.agent) * (1 - motion.ease(progress))
        if not 0 <= round(row) < geometry.row_count:
            return
        width = geometry.agent_width - 1
        if width < 5:
            agent.draw_eyes(canvas, 0, geometry.get_text_y(round(row)), width)
            return
        row = min(max(row, 0), geometry.row_count - 1)
        centre = width // 2 - 1, 1 + (row + 0.5) * geometry.row_height
        agent.draw_face(canvas, centre, (width, geometry.row_height), agent.Pose((row, 0)))
