"""An MDP whose states are tuples, as a grid of two components for one value of the rest."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from tdtui.rendering.board import agent, paths, slice_caption, terrain, values
from tdtui.rendering.board.board import Board, LegendEntry, choose_scroll_start
from tdtui.rendering.board.canvas import END_GLYPH, SOFT, STRONG, Canvas, Mark, measure_name, to_rgb
from tdtui.rendering.board.colours import get_fills
from tdtui.rendering.board.geometry import CellSize, Viewport, fit_tiles
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.board.slice_projection import (
    Plane,
    SliceProjection,
    find_displayed_state,
    select_moves,
)
from tdtui.rendering.board.slice_terrain import Landmark, get_slice_terrain
from tdtui.rendering.colormaps import ColourScale
from tdtui.rendering.slicing import NO_STATE, Slicing
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler, shorten_name
from tdtui.rendering.views import Layer
from tdtui.worlds.cell_kinds import FLOOR, START
from tdtui.worlds.grid import World

_PANEL_GAP = 4  # columns
_MAX_FLAT_TILE_WIDTH = 6  # a tile of one line is widened if that makes space for its value
_MAX_LEGEND_NAME_WIDTH = 14
_MAX_NAMED_END_COUNT = 6
_MIN_MARKED_TILE_WIDTH = 3  # a narrower tile has no slot for a wall or a landmark
_AXIS_NAMES_WEIGHT = 1.5  # the tiles may lose this factor of their area to the axes' names


def _fit_slice_tiles(plane: World, width: int, height: int, can_widen: bool) -> CellSize:
    size = fit_tiles(plane, width, height, CellSize(1, 1))
    wide = size._replace(width=min(width // plane.width, _MAX_FLAT_TILE_WIDTH))
    return wide if can_widen and size.height == 1 and wide.value_width else size


class SliceBoard(Board):
    def __init__(self, slicing: Slicing, width: int, height: int, display: DisplayOptions) -> None:
        super().__init__(slicing.world, width, height, display)
        self.slicing, (row_count, column_count) = slicing, slicing.shape
        plane = Plane("", (FLOOR * column_count,) * row_count, action_marks=slicing.action_marks)

        # In a tile of one line, a letter after the value would read as its unit.
        can_widen = any(slicing.moves) or not display.colour_count

        def fit_viewport(has_names: bool, has_panel: bool) -> Viewport:
            left = slice_caption.measure_axes_width(slicing, has_names)
            top = 1 + (not has_names or (bool(slicing.others) and not has_panel))
            right = has_panel * (_PANEL_GAP + slice_caption.measure_panel_width(slicing))
            area = width - left - right, height - top
            viewport = Viewport.from_area(plane, _fit_slice_tiles(plane, *area, can_widen), *area)
            return replace(viewport, offset=(left, top))

        def score_options(options: tuple[bool, bool]) -> tuple[bool, float]:
            viewport, weight = fit_viewport(*options), _AXIS_NAMES_WEIGHT if options[0] else 1
            return viewport.end[0] <= width, _score_viewport(viewport) * weight

        # The first of equal scores wins, so the panel is kept unless it makes the tiles smaller.
        has_panel = bool(slicing.others) and height > len(slicing.others) + 1
        self._has_axis_names, self._has_panel = max(
            [(True, has_panel), (True, False), (False, False)], key=score_options
        )
        self.viewport = fit_viewport(self._has_axis_names, self._has_panel)
        self._focus = self.world.table.outcomes.start_states.item(0)
        self._projection = SliceProjection(slicing, int(slicing.slice_indices[self._focus]))
        self._terrain: Canvas | None = None
        self._landmarks: list[Landmark] = []
        self._walls: list[list[int]] = []  # by axis
        self._ends: dict[int, float | None] = {}

    @property
    def extent(self) -> tuple[int, int]:
        (width, height), slicing = self.viewport.end, self.slicing
        if self._has_panel:
            panel_width = _PANEL_GAP + slice_caption.measure_panel_width(slicing)
            return width + panel_width, max(height, 2 + len(slicing.others))
        if slicing.others:
            width = max(width, min(self.available_size[0], slice_caption.measure_line(slicing)))
        return width, height

    @property
    def legibility(self) -> float:
        return _score_viewport(self.viewport)

    @property
    def is_scrollable(self) -> bool:
        return (self.viewport.row_count, self.viewport.column_count) != self.slicing.shape

    @property
    def fits_values(self) -> bool:
        return self.viewport.size.value_width > 0

    @property
    def fits_action_values(self) -> bool:
        line_count = len(self.slicing.others) + len(self.world.actions) + 4
        return self._has_panel and line_count <= self.extent[1]

    @property
    def indent(self) -> int:
        has_line = self.slicing.others and not self._has_panel
        return self.margins[0] + (0 if has_line else self.viewport.origin[0])

    def follow(self, state: int) -> None:
        self._focus, viewport = state, self.viewport
        if not self._projection.contains(state):
            self._projection = SliceProjection(self.slicing, int(self.slicing.slice_indices[state]))
            self._terrain = None
        (row, column), (height, width) = self.slicing.get_cell(state), self.slicing.shape
        top = choose_scroll_start(viewport.top, row, viewport.row_count, height)
        left = choose_scroll_start(viewport.left, column, viewport.column_count, width)
        if (top, left) != (viewport.top, viewport.left):
            self.viewport, self._terrain = replace(viewport, top=top, left=left), None

    def follow_agent(self, overlay: BoardOverlay) -> None:
        self.follow(find_displayed_state(overlay))

    def copy_position(self, other: Board) -> None:
        if isinstance(other, SliceBoard) and other.world == self.world:
            self.follow(other._focus)

    def describe_position(self) -> str:
        viewport, (height, width) = self.viewport, self.slicing.shape
        return f"{viewport.row_count}x{viewport.column_count} of {height}x{width} cells"

    def get_state_at(self, x: int, y: int) -> int | None:
        cell = self.viewport.get_cell_at(x - self.margins[0], y - self.margins[1])
        state = self._projection.states[self.viewport.world.to_state(cell)] if cell else NO_STATE
        return None if state == NO_STATE else int(state)

    def list_legend_entries(self, styler: TextStyler, layer: Layer) -> Iterator[LegendEntry]:
        slicing = self.slicing
        names = [shorten_name(name, _MAX_LEGEND_NAME_WIDTH) for name in self.world.actions]
        for name, mark, move in zip(names, slicing.action_marks, slicing.moves, strict=True):
            if not move:
                yield styler.style_bold(mark), f"action {name}" if name == mark else name
        for landmark in {item.action: item for item in self._landmarks}.values():
            if not landmark.component:
                badge = slice_caption.get_badge(slicing, landmark, self.display)
                yield styler.highlight(*badge), f"{names[landmark.action]} here"
        if self._can_show_cards(layer):
            yield from values.list_card_entries(styler, layer)

    @cached_property
    def _card_grid(self) -> World:
        """A grid with the standard moves, whose cards the action view borrows."""
        rows, has_diagonals = (
            self.viewport.world.rows,
            any("-" in (m or "") for m in self.slicing.moves),
        )
        return World("", (START + rows[0][1:], *rows[1:]), move_count=8 if has_diagonals else 4)

    def _can_show_cards(self, layer: Layer) -> bool:
        if layer.action_values is None or not any(self.slicing.moves):
            return False
        return bool(self.viewport.size.get_action_slots(self._card_grid.actions))

    def paint(
        self, layer: Layer, scale: ColourScale, overlay: BoardOverlay, progress: float = 1.0
    ) -> Canvas:
        canvas, projection, viewport = self._get_terrain().copy(), self._projection, self.viewport
        cell_layer, marks = projection.project_layer(layer), projection.project_overlay(overlay)
        has_cards = self._can_show_cards(layer)
        values.draw_colours(canvas, viewport, cell_layer, scale)
        if has_cards:
            viewport = replace(viewport, world=self._card_grid)
            values.draw_card_gaps(canvas, viewport)
        terrain.draw_frames(canvas, viewport, marks.framed, has_cards)
        terrain.draw_tags(canvas, viewport, marks.tags)
        self._draw_landmarks(canvas, has_cards)
        self._draw_walls(canvas, axis=1)
        # A card has no glide, so it needs no step, whose action may not be one of its moves.
        agent_marks = replace(marks, step=None) if has_cards else marks
        agent.draw_agent(canvas, viewport, agent_marks, progress, has_cards)
        self._draw_ends(canvas)
        if has_cards:
            self._draw_cards(canvas, viewport, cell_layer, scale, marks)
        else:
            path = projection.find_path(layer, self._focus) if overlay.path else None
            values.draw_layer(canvas, viewport, cell_layer, marks, path)
            paths.draw_trail(canvas, viewport, marks.trail)
            if path:
                paths.draw_path_line(canvas, viewport, path)
        self._draw_walls(canvas, axis=0)
        if layer.action_values is not None and self.fits_action_values:
            x, y = self.viewport.end[0] + _PANEL_GAP, len(self.slicing.others) + 3
            slice_caption.draw_action_panel(canvas, x, y, self.slicing, self._focus, layer)
        return canvas

    def _get_terrain(self) -> Canvas:
        """Return a canvas with the empty tiles and the captions of the current slice."""
        if self._terrain is not None:
            return self._terrain
        slicing, viewport, states = self.slicing, self.viewport, self._projection.states
        features, size = get_slice_terrain(slicing), viewport.size
        self._landmarks = features.find_landmarks(self._focus)
        self._ends = features.find_ends(states)
        self._walls = [
            features.find_walls(self._projection.slice_index, axis).tolist() for axis in (0, 1)
        ]
        canvas = self._terrain = terrain.draw_terrain(viewport, self.display, self.extent)
        for cell in viewport.states[states[viewport.states] == NO_STATE].tolist():
            x, y = viewport.get_corner(cell)
            canvas.glyphs[y : y + size.height, x : x + size.width] = ord(" ")
            canvas.fill(x, y, size.width, size.height, self.display.palette.background)
        slice_caption.draw_axes(canvas, viewport, slicing, self._has_axis_names)
        if self._has_panel:
            x = viewport.end[0] + _PANEL_GAP
            slice_caption.draw_slice_panel(canvas, x, 1, slicing, self._focus, self._landmarks)
        elif slicing.others:
            slice_caption.draw_slice_line(canvas, slicing, self._focus, self._landmarks)
        if not self._has_axis_names:
            slice_caption.draw_axis_note(canvas, slicing)
        return canvas

    def _draw_landmarks(self, canvas: Canvas, has_cards: bool) -> None:
        """Name each landmark on the last line of a large tile, or else mark its corner."""
        size = self.viewport.size
        for landmark in self._landmarks:
            if size.width < _MIN_MARKED_TILE_WIDTH or not self.viewport.is_visible(
                landmark.cell_index
            ):
                continue
            x, y = self.viewport.get_corner(landmark.cell_index)
            glyph, colour = slice_caption.get_badge(self.slicing, landmark, self.display)
            name = landmark.component.name if landmark.component else ""
            name = name or self.world.actions[landmark.action]
            gap = size.width - measure_name(name)
            if size.height >= 4 and gap >= 0 and not canvas.marks[y + size.height - 1, x]:
                canvas.fill(x, y + size.height - 1, size.width, 1, colour)
                canvas.put_name(
                    x + gap // 2, y + size.height - 1, name, size.width, STRONG, colour, True
                )
                canvas.reserve(x, y + size.height - 1, size.width, 1, Mark.LABEL)
            elif not canvas.put_text(x, y, glyph, Mark.LABEL, STRONG, colour, is_bold=True):
                canvas.put_text(x + 1, y, glyph, Mark.LABEL, STRONG, colour, is_bold=True)

    def _draw_walls(self, canvas: Canvas, axis: int) -> None:
        """Draw the walls below tiles (`axis` 0) or beside them (1), in the slots of the borders."""
        viewport, size, colour = self.viewport, self.viewport.size, self.display.palette.path
        if axis == 0:
            glyph, line = ("▀", size.height) if size.height > 1 else ("▁", 0)
            offsets = [(x, line) for x in range(size.width)]
        elif size.height == 1 and size.value_width:  # the arrow has the last column
            glyph, offsets = "▌", [(size.width, 0)]
        else:
            glyph, offsets = (
                "▐",
                [
                    (size.width - 1, y)
                    for y in range(size.height * (size.width >= _MIN_MARKED_TILE_WIDTH))
                ],
            )
        glyph = "#" if self.display.is_ascii else glyph
        for left, top in map(viewport.get_corner, filter(viewport.is_visible, self._walls[axis])):
            for x, y in offsets:
                if viewport.contains(left + x, top + y):
                    canvas.put_shape(left + x, top + y, glyph, Mark.WALL, colour)

    def _draw_ends(self, canvas: Canvas) -> None:
        """Fill the tiles in which an episode ends. If they are few, write their rewards."""
        viewport, size, fills = self.viewport, self.viewport.size, get_fills(self.display)
        for cell in filter(viewport.is_visible, self._ends):
            (x, y), reward = viewport.get_corner(cell), self._ends[cell]
            centre_x, centre_y = viewport.get_centre(cell)
            if canvas.marks[centre_y, centre_x]:  # the agent
                continue
            is_goal = reward is not None and reward > self.slicing.usual_reward
            canvas.fill(x, y, size.width, size.height, fills.goal if is_goal else fills.terminal)
            if size.width <= len("end") or len(self._ends) > _MAX_NAMED_END_COUNT:
                canvas.put_text(centre_x, centre_y, END_GLYPH, Mark.END, SOFT)
                continue
            has_reward = size.height > 1 and reward not in (None, self.slicing.usual_reward)
            lines = ["end", terrain.format_signed_reward(reward or 0) * has_reward]
            for line, text in enumerate(lines, centre_y):
                if len(text) <= size.width:
                    canvas.put_text(x + (size.width - len(text)) // 2, line, text, Mark.LABEL)

    def _draw_cards(
        self,
        canvas: Canvas,
        viewport: Viewport,
        layer: Layer,
        scale: ColourScale,
        marks: BoardOverlay,
    ) -> None:
        """Draw the moves as on a grid, and the mark of any other greedy action in a corner."""
        moves, grid = self.slicing.moves, viewport.world
        updated = [
            item._replace(action=grid.actions.index(move))
            for item in marks.updated
            if item.action is not None and (move := moves[item.action])
        ]
        values.draw_action_values(
            canvas, viewport, select_moves(layer, moves, grid), scale, updated
        )
        (xs, ys), bits = viewport.corners, layer.arrows[viewport.states]
        x, y = (length - 1 for length in viewport.size.card_size)
        for action, mark in enumerate(self.slicing.action_marks):
            is_greedy = (bits == 1 << action) & (moves[action] is None)
            colours = np.full(len(bits), to_rgb(self.display.palette.foreground))
            canvas.put_texts(
                xs[is_greedy] + x, ys[is_greedy] + y, mark, Mark.ARROW, STRONG, colours, True
            )


def _score_viewport(viewport: Viewport) -> float:
    size, visible = viewport.size, viewport.row_count * viewport.column_count / viewport.world.size
    detail = 2 if size.value_width else 1 if size.width >= _MIN_MARKED_TILE_WIDTH else 0.5
    return visible**2 * size.width * size.height * detail
