"""A layer in a table: each cell's colour, number and greedy mark."""

import numpy as np

from tdtui.rendering.board.canvas import BORDER, SOFT, STRONG, Canvas, Mark, to_rgb
from tdtui.rendering.board.colours import get_fills
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.board.table_geometry import TableGeometry
from tdtui.rendering.board.terrain import RIGHT_BORDER, TOP_BORDER
from tdtui.rendering.board.values import (
    TIE_GLYPH,
    format_value,
    get_highlight_colour,
    get_rgb_colormap,
)
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import blend
from tdtui.rendering.views import Layer
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import BoolArray, IntArray

GREEDY_GLYPH, SUBOPTIMAL_GLYPH, OPTIMAL_GLYPH = "►", "✗", "✓"


class TableCells:
    """The cells of the visible `states` and `actions`, after a column for the states' values."""

    def __init__(
        self, world: MDP, geometry: TableGeometry, layer: Layer, states: slice, actions: slice
    ) -> None:
        self.world, self.geometry, self.layer = world, geometry, layer
        self.states, self.actions, table = states, actions, world.table
        self.exists = np.column_stack(
            [table.is_actionable[states], table.is_available[states, actions]]
        )
        self.values, is_known = np.full(self.exists.shape, np.nan), self.exists.copy()
        self.values[:, 0] = layer.values[states]
        if layer.pairs:
            self.values[:, 1:] = layer.pairs.values[states, actions]
            is_known[:, 1:] &= layer.pairs.is_known[states, actions]
        # An untried action shows its initial value, with no colour.
        self.values[~(self.exists if layer.is_learned else is_known)] = np.nan
        self.is_coloured = is_known & np.isfinite(self.values)
        # Like a small tile of a grid, a single column keeps its colour and its greedy action.
        self.has_numbers = not (geometry.has_one_column and layer.quantity.endswith("max Q"))

    @property
    def heading(self) -> str:
        """The name of the first column's numbers."""
        is_short = len(self.layer.quantity) < self.geometry.column_width
        return (self.layer.quantity if is_short else self.layer.short_quantity) * self.has_numbers

    def draw(self, canvas: Canvas, scale: ColourScale, overlay: BoardOverlay) -> None:
        self._draw_tiles(canvas, scale)
        self._draw_policy(canvas)
        if self.geometry.policy_width or not self.has_numbers:
            self._draw_policy_names(canvas)
        if self.has_numbers:
            self._draw_highlights(canvas, overlay)
            self._draw_numbers(canvas)

    def _get_positions(self, rows: IntArray, columns: IntArray) -> tuple[IntArray, IntArray]:
        """Return the left edge and the text line of cells."""
        geometry = self.geometry
        xs = geometry.value_x + columns * geometry.column_width + (columns > 0)
        return xs, geometry.get_text_y(0) + rows * geometry.row_height

    def _draw_tiles(self, canvas: Canvas, scale: ColourScale) -> None:
        geometry, display, fills = self.geometry, canvas.display, get_fills(canvas.display)
        width, height = geometry.column_width, geometry.row_height
        values, exists, is_coloured = self.values, self.exists, self.is_coloured
        colours = get_rgb_colormap(display, scale.is_diverging)[
            scale.to_shades(np.where(is_coloured, values, np.nan))
        ]
        colours[~is_coloured] = to_rgb(fills.floor)
        rows, columns = np.nonzero(exists)
        xs, text_ys = self._get_positions(rows, columns)
        ys = 1 + rows * height
        area = (
            (ys[:, None] + np.arange(height))[:, :, None],
            (xs[:, None] + np.arange(width))[:, None, :],
        )
        if display.can_blend:  # missing actions are barely tinted, so that the table has an outline
            tint = blend(display.palette.background, fills.floor, 0.3)
            canvas.fill(
                geometry.actions_x, 1, geometry.column_count * width, len(exists) * height, tint
            )
        if display.colour_count:
            canvas.backgrounds[area] = colours[exists][:, None, None]
            canvas.foregrounds[area] = BORDER
        else:
            canvas.glyphs[text_ys, xs + self.geometry.value_end - 1] = ord(".")
        if not display.needs_textures:
            if height > 1:
                canvas.glyphs[area[0][:, :1], area[1]] = ord(TOP_BORDER)
            canvas.glyphs[area[0], area[1][:, :, -1:]] = ord(RIGHT_BORDER)
        for row in np.flatnonzero(~exists[:, 0]).tolist():
            band_width = geometry.table_size[0] - geometry.value_x
            canvas.fill(geometry.value_x, 1 + row * height, band_width, height, fills.floor)
            text = "terminal" if band_width > len("terminal") else "end"
            x = geometry.value_x + (band_width - len(text)) // 2
            canvas.put_text(x, geometry.get_text_y(row), text, Mark.LABEL, SOFT)

    def _format_value(self, value: float) -> str:
        return format_value(value, self.geometry.value_width, self.layer.is_integer)

    def _draw_highlights(self, canvas: Canvas, overlay: BoardOverlay) -> None:
        """Highlight the updated values, and the values of the successors that a backup reads."""
        values, geometry = self.values, self.geometry
        cells = [
            (item.state, item.action, Mark.UPDATED, get_highlight_colour(canvas.display, item))
            for item in (overlay.updated if self.layer.is_learned else ())
        ]
        colour = canvas.display.palette.next_state
        cells += [(state, None, Mark.SUCCESSOR, colour) for state in overlay.successors]
        for state, action, mark, colour in cells:
            row, column = state - self.states.start, 0
            if action is not None and self.layer.pairs and geometry.column_count:
                column = action - self.actions.start + 1 or -1
            if 0 <= row < geometry.row_count and 0 <= column <= geometry.column_count:
                text = self._format_value(float(values[row, column]))
                xs, ys = self._get_positions(np.array(row), np.array(column))
                x = int(xs) + self.geometry.value_end - len(text)
                canvas.put_text(x, int(ys), text, mark, STRONG, colour, is_bold=True)

    def _unpack_bits(self, bits: IntArray) -> BoolArray:
        """Convert a bit for each action to a mask of the visible cells."""
        actions = np.arange(len(self.world.actions))[self.actions]
        return np.pad(bits[self.states, None] >> actions & 1 > 0, ((0, 0), (1, 0)))

    def _find_greedy_cells(self) -> BoolArray:
        """Return the cells of the greedy actions. If learned values all tie, none is marked."""
        is_greedy = self._unpack_bits(self.layer.arrows) & self.layer.has_greedy_arrows
        counts = self.world.table.is_available[self.states].sum(axis=1)
        is_tie = (np.bitwise_count(self.layer.arrows[self.states]) == counts) & (counts > 1)
        is_greedy[is_tie & (not self.layer.lists_ties)] = False
        return is_greedy & (len(self.world.actions) > 1)

    def _draw_policy(self, canvas: Canvas) -> None:
        is_greedy, offset = self._find_greedy_cells(), self.geometry.mark_offset
        if self.layer.optimal_arrows is not None:
            is_optimal = self._unpack_bits(self.layer.optimal_arrows)
            xs, ys = self._get_positions(*np.nonzero(is_optimal))
            canvas.put_texts(xs + offset, ys, OPTIMAL_GLYPH, Mark.LABEL, is_bold=True)
            is_wrong = self._unpack_bits(self.layer.arrows * (self.layer.optimal_arrows > 0))
            xs, ys = self._get_positions(*np.nonzero(is_wrong))
            colours = np.full(len(xs), to_rgb(get_fills(canvas.display).warning))
            canvas.put_texts(xs + offset, ys, SUBOPTIMAL_GLYPH, Mark.LABEL, STRONG, colours, True)
        xs, ys = self._get_positions(*np.nonzero(is_greedy))
        canvas.put_texts(xs + offset, ys, GREEDY_GLYPH, Mark.ARROW, is_bold=True)

    def _draw_policy_names(self, canvas: Canvas) -> None:
        """Name each row's greedy action, in a table that has no columns for the actions."""
        geometry = self.geometry
        x, width = geometry.actions_x, geometry.policy_width
        if geometry.has_one_column:
            x, width = geometry.value_x, geometry.column_width
        canvas.put_name(x, 0, "action", width, canvas.display.palette.dim)
        for row, bits in enumerate(
            (self.layer.arrows[self.states] * self.layer.has_greedy_arrows).tolist()
        ):
            y = geometry.get_text_y(row)
            if (
                self.layer.optimal_arrows is not None
                and self.layer.optimal_arrows[self.states.start + row]
            ):
                colour = get_fills(canvas.display).warning
                canvas.put_text(
                    x - 1, y, SUBOPTIMAL_GLYPH, Mark.LABEL, STRONG, colour, is_bold=True
                )
            if bits.bit_count() > 1:
                canvas.put_text(x, y, TIE_GLYPH, Mark.TIE)
            elif bits:
                canvas.put_name(x, y, self.world.actions[bits.bit_length() - 1], width)

    def _draw_numbers(self, canvas: Canvas) -> None:
        values, is_greedy = self.values, self._find_greedy_cells()
        for is_bold in (True, False):
            rows, columns = np.nonzero(np.isfinite(values) & (is_greedy == is_bold))
            texts = [self._format_value(value) for value in values[rows, columns].tolist()]
            xs, ys = self._get_positions(rows, columns)
            xs += self.geometry.value_end - np.array([len(text) for text in texts], np.int64)
            canvas.put_texts(xs, ys, texts, Mark.VALUE, STRONG if is_bold else SOFT, None, is_bold)
