"""A grid world, drawn as its map."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdtui.rendering.board import agent, overview, paths, special_cells, terrain, values
from tdtui.rendering.board.board import Board, LegendEntry, choose_scroll_start
from tdtui.rendering.board.canvas import Canvas
from tdtui.rendering.board.geometry import CellSize, Viewport, compute_extent, fit_cell_size
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.board.terrain import (
    format_signed_reward,
    get_cell_colour,
    get_cell_glyph,
    get_cell_name,
    get_texture,
    is_unoccupiable,
)
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler
from tdtui.rendering.views import Layer, to_bitmask
from tdtui.worlds.cell_kinds import CLIFF, FLOOR, START
from tdtui.worlds.grid import Cell, World

_MIN_NAMED_TILE_WIDTH = 6  # a terminal tile this wide holds its own name


def _hide_meaningless_arrows(world: World, layer: Layer) -> Layer:
    """Return `layer` with no arrow on exits and teleports, where no action is a direction."""
    if not any(kind.is_rewarded_on_leaving for kind in world.used_cell_kinds):
        return layer
    optimal = None if layer.optimal_arrows is None else layer.optimal_arrows * world.has_moves
    return replace(layer, arrows=layer.arrows * world.has_moves, optimal_arrows=optimal)


class GridBoard(Board):
    world: World

    def __init__(
        self,
        world: World,
        width: int,
        height: int,
        display: DisplayOptions,
        size: CellSize | None = None,
    ) -> None:
        super().__init__(world, width, height, display)
        self._default_size = size or fit_cell_size(world, width, height, not display.needs_textures)
        self.viewport = Viewport.from_area(world, self._default_size, width, height)
        self._terrain: Canvas | None = None
        winds = (wind.direction for wind in world.winds if any(wind.strengths))
        self.wind_direction = next(winds, "up")

    @property
    def extent(self) -> tuple[int, int]:
        return self.viewport.extent

    @property
    def legibility(self) -> float:
        (width, height), size = self.available_size, self.size
        full_width, full_height = compute_extent(self.world, size)
        visible = min(1, width / full_width) * min(1, max(0, height) / full_height)
        return visible**2 * size.width * size.height * (2 if size.value_width else 1)

    @property
    def fits_values(self) -> bool:
        return self.size.value_width > 0

    @property
    def fits_action_values(self) -> bool:
        return self.size.get_action_value_width(self.world.actions) > 0

    @property
    def indent(self) -> int:
        return self.margins[0] + self.viewport.origin[0]

    @property
    def size(self) -> CellSize:
        return self.viewport.size

    @property
    def top(self) -> int:
        return self.viewport.top

    @property
    def left(self) -> int:
        return self.viewport.left

    @property
    def is_scrollable(self) -> bool:
        return len(self.viewport.states) < self.world.size

    def scroll_to(self, top: int, left: int) -> None:
        top = min(max(top, 0), self.world.height - self.viewport.row_count)
        left = min(max(left, 0), self.world.width - self.viewport.column_count)
        if (top, left) != (self.top, self.left):
            self._set_viewport(replace(self.viewport, top=top, left=left))

    def follow(self, state: int) -> None:
        (row, column), viewport = self.world.cell(state), self.viewport
        self.scroll_to(
            choose_scroll_start(self.top, row, viewport.row_count, self.world.height),
            choose_scroll_start(self.left, column, viewport.column_count, self.world.width),
        )

    def copy_position(self, other: Board) -> None:
        if isinstance(other, GridBoard):
            self.scroll_to(other.top, other.left)

    def describe_position(self) -> str:
        return f"from ({self.top},{self.left})"

    def get_cell_at(self, x: int, y: int) -> Cell | None:
        """Return the cell under the character cell (x, y) of the board's area."""
        left_margin, top_margin = self.margins
        return self.viewport.get_cell_at(x - left_margin, y - top_margin)

    def get_state_at(self, x: int, y: int) -> int | None:
        cell = self.get_cell_at(x, y)
        return None if cell is None else self.world.to_state(cell)

    def list_legend_entries(self, styler: TextStyler, layer: Layer) -> Iterator[LegendEntry]:
        """Yield the entries for the action view, and for tiles that cannot name themselves."""
        display, world, size = styler.display, self.world, self.size
        if self.can_show_actions(layer):
            yield from values.list_card_entries(styler, layer)
        symbols = set(np.unique(self.viewport.symbols).tolist()) - {FLOOR, START}
        if size.width >= _MIN_NAMED_TILE_WIDTH:
            symbols -= world.terminal_symbols
        if any(CLIFF * (len(" cliff −100 ") // size.width + 1) in row for row in world.rows):
            symbols -= set() if size.is_overview else {CLIFF}
        for symbol in sorted(symbols):
            name, kind = get_cell_name(world, symbol), world.cell_kinds[symbol]
            if kind.destination:
                name = f"teleport to {special_cells.format_destination(kind)}"
            elif kind.is_exit:
                name = "exit"
            is_labelled = kind.destination and size.width >= _MIN_NAMED_TILE_WIDTH
            if (
                not is_labelled
                and world.reward_by_symbol.get(symbol, world.rewards.step) != world.rewards.step
            ):
                name += f" {format_signed_reward(world.reward_by_symbol[symbol])}"
            is_shape = is_unoccupiable(symbol)
            if not display.colour_count:
                yield styler(get_texture(symbol, display) if is_shape else symbol), name
            else:
                glyph = " " if is_shape else get_cell_glyph(symbol, display)
                yield styler.highlight(glyph, get_cell_colour(self.viewport, symbol, display)), name

    def paint(
        self, layer: Layer, scale: ColourScale, overlay: BoardOverlay, progress: float = 1.0
    ) -> Canvas:
        self._update_zoom(overlay)
        viewport = self.viewport
        if self._terrain is None:
            self._terrain = terrain.draw_terrain(viewport, self.display, self.extent)
            terrain.draw_wind_margins(self._terrain, viewport)
            terrain.draw_rulers(self._terrain, viewport)
        canvas = self._terrain.copy()
        path = overlay.path if overlay.path and overlay.path.outcome == "goal" else None
        if overlay.painted is not None:
            layer = replace(
                layer, arrows=to_bitmask(overlay.painted), lists_ties=True, optimal_arrows=None
            )
        layer = _hide_meaningless_arrows(self.world, layer)
        shows_actions = self.can_show_actions(layer)
        tile_width, _ = self.size.get_filled_size(shows_actions)
        if self.size.is_overview:
            agent.draw_agent(canvas, viewport, overlay, progress)
            overview.draw_overview(canvas, viewport, layer, scale, path)
            return canvas
        values.draw_colours(canvas, viewport, layer, scale)
        if shows_actions:
            values.draw_card_gaps(canvas, viewport)
        terrain.draw_frames(canvas, viewport, overlay.framed, shows_actions)
        terrain.draw_tags(canvas, viewport, overlay.tags)
        agent.draw_agent(canvas, viewport, overlay, progress, shows_actions)
        if overlay.step and not shows_actions:
            paths.draw_push(canvas, viewport, overlay.step)
        terrain.draw_terminal_labels(canvas, viewport, tile_width)
        special_cells.draw_source_labels(canvas, viewport, tile_width, shows_actions)
        if shows_actions:
            values.draw_action_values(canvas, viewport, layer, scale, overlay.updated)
        else:
            values.draw_layer(canvas, viewport, layer, overlay, path)
            terrain.draw_wind(canvas, viewport)
        terrain.draw_cell_labels(canvas, viewport, shows_actions)
        special_cells.draw_destinations(canvas, viewport)
        if not shows_actions:
            paths.draw_trail(canvas, viewport, overlay.trail)
            if path:
                paths.draw_path_line(canvas, viewport, path)
        return canvas

    def can_show_actions(self, layer: Layer) -> bool:
        """Return whether `layer` has a value for each action, and the tiles have slots for them."""
        has_values = layer.action_values is not None
        return has_values and bool(self.size.get_action_slots(self.world.actions))

    def _update_zoom(self, overlay: BoardOverlay) -> None:
        """Switch a large world between the overview and whole tiles, as `overlay` needs."""
        allow_overview = not overlay.needs_whole_tiles
        if self._default_size.is_overview and self.size.is_overview != allow_overview:
            size = fit_cell_size(self.world, *self.available_size, allow_overview)
            self._set_viewport(Viewport.from_area(self.world, size, *self.available_size))
            self.follow(overlay.framed[0] if overlay.framed else overlay.agent or 0)

    def _set_viewport(self, viewport: Viewport) -> None:
        self.viewport, self._terrain, self._displayed = viewport, None, None
