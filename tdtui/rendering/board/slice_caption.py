"""The text around a slice: the axes, and the values of the components that select the slice."""

from collections.abc import Sequence

import numpy as np

from tdtui.rendering.board.canvas import STRONG, Canvas, Mark, measure_name, to_rgb
from tdtui.rendering.board.colours import get_fills
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.board.slice_terrain import Landmark
from tdtui.rendering.board.values import format_value
from tdtui.rendering.slicing import Slicing
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.views import Layer
from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE
from tdtui.worlds.tabular import StateComponent

_MAX_NAME_WIDTH = 12
_BADGE_WIDTH = 2  # with the space after it
_MIN_PANEL_WIDTH = 22


def _measure_label(text: str) -> int:
    return min(measure_name(text), _MAX_NAME_WIDTH)


def _measure_values(component: StateComponent) -> int:
    return max(map(_measure_label, component.labels))


def measure_axes_width(slicing: Slicing, has_names: bool) -> int:
    """Return the columns to the left of the tiles."""
    width = _measure_values(slicing.row_axis) + 1
    if not has_names:
        return width
    row_width = _measure_label(slicing.row_axis.name) + 2 + width
    return max(row_width, _measure_label(slicing.column_axis.name) + 1)


def draw_axes(canvas: Canvas, viewport: Viewport, slicing: Slicing, has_names: bool) -> None:
    """Label the rows and the columns with their components' values, and names if `has_names`."""
    size, (left, top), dim = viewport.size, viewport.origin, canvas.display.palette.dim
    (arrow_x, arrow_y), rows, columns = size.arrow_slot, slicing.row_axis, slicing.column_axis
    for row, label in enumerate(rows.labels[viewport.top :][: viewport.row_count]):
        x, y = left - 1 - _measure_label(label), top + row * size.height + arrow_y
        canvas.put_name(x, y, label, _MAX_NAME_WIDTH, dim)
    # Numbers are never truncated: in narrow tiles, only some of them are written.
    is_truncated = size.width >= 6
    interval = 1 if is_truncated else _measure_values(columns) // size.width + 1
    for column in range(0, viewport.column_count, interval):
        label = columns.labels[viewport.left + column]
        width = min(_measure_label(label), interval * size.width - 1)
        offset = max(0, min(arrow_x - width // 2, size.width - width))
        canvas.put_name(left + column * size.width + offset, top - 1, label, width, dim)
    if has_names:
        x = left - 1 - _measure_label(columns.name)
        canvas.put_name(x, top - 1, columns.name, _MAX_NAME_WIDTH, dim)
        x = left - 3 - _measure_values(rows) - _measure_label(rows.name)
        y = top + (viewport.row_count - 1) // 2 * size.height + arrow_y
        canvas.put_name(x, y, rows.name, _MAX_NAME_WIDTH, dim)


def draw_axis_note(canvas: Canvas, slicing: Slicing) -> None:
    """Name the axes at the right end of the first line, if the slice's name leaves space."""
    text = f"↓ {slicing.row_axis.name}  → {slicing.column_axis.name}"
    x = canvas.width - measure_name(text)
    if x >= (measure_line(slicing) + 2 if slicing.others else 0):
        canvas.put_name(x, 0, text, canvas.width, canvas.display.palette.dim)


def get_badge(slicing: Slicing, landmark: Landmark, display: DisplayOptions) -> tuple[str, str]:
    """Return the glyph and the background that mark `landmark`."""
    if landmark.is_terminating:
        return "★", get_fills(display).goal
    return slicing.action_marks[landmark.action], display.palette.reward


def _draw_badge(
    canvas: Canvas, x: int, y: int, slicing: Slicing, landmarks: Sequence[Landmark]
) -> None:
    for landmark in landmarks[:1]:
        glyph, colour = get_badge(slicing, landmark, canvas.display)
        canvas.put_text(x, y, glyph, Mark.LABEL, STRONG, colour, is_bold=True)


def measure_panel_width(slicing: Slicing) -> int:
    """Return the width of the panel beside the tiles."""
    name_width = max((_measure_label(part.name) for part in slicing.others), default=0)
    value_width = max(map(_measure_values, slicing.others), default=0)
    return max(_MIN_PANEL_WIDTH, _BADGE_WIDTH + name_width + 2 + value_width)


def _draw_heading(canvas: Canvas, x: int, y: int, title: str, note: str) -> None:
    palette, note_x = canvas.display.palette, canvas.width - len(note)
    end_x = canvas.put_name(x, y, title, note_x - x - 1, is_bold=True)
    canvas.put_text(note_x, y, note, Mark.LABEL, palette.dim)
    rule = y, slice(end_x + 1, note_x - 1)
    canvas.glyphs[rule], canvas.foregrounds[rule] = ord("─"), to_rgb(palette.border)


def draw_slice_panel(
    canvas: Canvas, x: int, y: int, slicing: Slicing, state: int, landmarks: Sequence[Landmark]
) -> None:
    """List the components that select the slice of `state`, from (x, y) down."""
    slices, slice_index = slicing.occupiable_slices, slicing.slice_indices[state]
    note = f"{np.searchsorted(slices, slice_index) + 1:,} of {len(slices):,}"
    _draw_heading(canvas, x, y, "Slice", note if slice_index in slices else "terminal")
    value_x = x + _BADGE_WIDTH + max(_measure_label(part.name) for part in slicing.others) + 2
    for line, part in enumerate(slicing.others[: canvas.height - y - 1], y + 1):
        _draw_badge(canvas, x, line, slicing, [it for it in landmarks if it.component is part])
        dim = canvas.display.palette.dim
        canvas.put_name(x + _BADGE_WIDTH, line, part.name, _MAX_NAME_WIDTH, dim)
        label = part.labels[part.indices[state]]
        canvas.put_name(value_x, line, label, _MAX_NAME_WIDTH, is_bold=True)


def measure_line(slicing: Slicing) -> int:
    """Return the width of the line that replaces the panel."""
    names_width = sum(_measure_label(part.name) + 1 for part in slicing.others)
    return (
        names_width + sum(_BADGE_WIDTH + _measure_values(part) + 1 for part in slicing.others) - 1
    )


def draw_slice_line(
    canvas: Canvas, slicing: Slicing, state: int, landmarks: Sequence[Landmark]
) -> None:
    """Name the slice of `state` on the first line: by its values alone, if the names do not fit."""
    parts, x = slicing.others, 0
    has_names = measure_line(slicing) <= canvas.width
    for part in parts:
        _draw_badge(canvas, x, 0, slicing, [it for it in landmarks if it.component is part])
        x += _BADGE_WIDTH
        if has_names:
            x = canvas.put_name(x, 0, part.name, _MAX_NAME_WIDTH, canvas.display.palette.dim) + 1
        width = min(_measure_values(part), max(1, canvas.width - x))
        canvas.put_name(x, 0, part.labels[part.indices[state]], width, is_bold=True)
        x += width + 1


def draw_action_panel(
    canvas: Canvas, x: int, y: int, slicing: Slicing, state: int, layer: Layer
) -> None:
    """List the value of each action in `state`, from (x, y) down."""
    assert layer.action_values is not None
    world, dim = slicing.world, canvas.display.palette.dim
    _draw_heading(canvas, x, y, world.format_state(state), "Q")
    for line, action in enumerate(np.flatnonzero(world.table.is_available[state]).tolist(), y + 1):
        mark, is_greedy = slicing.action_marks[action], bool(layer.arrows[state] >> action & 1)
        colour = STRONG if is_greedy else dim
        canvas.put_text(x, line, ARROW_BY_MOVE.get(mark, mark), Mark.LABEL, colour, None, is_greedy)
        name = world.actions[action]
        canvas.put_name(x + _BADGE_WIDTH, line, name, _MAX_NAME_WIDTH, colour, None, is_greedy)
        text = format_value(float(layer.action_values[state, action]), 6) or "–"
        canvas.put_text(canvas.width - len(text), line, text, Mark.LABEL, colour, None, is_greedy)
