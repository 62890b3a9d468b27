"""The agent: a round face that moves between tiles, and hides the marks under it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tdtui.learning.step_record import Step
from tdtui.rendering.board.canvas import STRONG, Canvas, Mark
from tdtui.rendering.board.colours import fade, get_fills
from tdtui.rendering.board.geometry import Viewport
from tdtui.rendering.board.motion import Point, compute_outcome_progress, compute_position
from tdtui.rendering.board.overlay import BoardOverlay

AGENT_GLYPH, FALL_GLYPH = "●", "✖"
_QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"  # indexed by a bit for each of a character's 2×2 pixels
_RESPAWN_PROGRESS = 0.65  # of a fall: from here on the agent grows back at the start


class Pose(NamedTuple):
    position: Point
    scale: float = 1.0
    eye: str = "•"


def _compute_pose(viewport: Viewport, state: int, step: Step | None, progress: float) -> Pose:
    world = viewport.world
    if step is None:
        return Pose(world.cell(state))
    outcome_progress = compute_outcome_progress(step, progress)
    if not outcome_progress:
        return Pose(compute_position(world, step, progress))
    row, column = world.cell(step.landing_state)
    if step.has_reached_goal:
        return Pose((row - 0.25 * abs(math.sin(2 * math.pi * outcome_progress)), column))
    if step.is_terminated:  # it stays in the hole
        return Pose((row, column), eye="×")
    if outcome_progress < _RESPAWN_PROGRESS:
        return Pose((row, column), 1 - outcome_progress / _RESPAWN_PROGRESS, "×")
    return Pose(world.cell(state), (outcome_progress - _RESPAWN_PROGRESS) / (1 - _RESPAWN_PROGRESS))


def draw_agent(
    canvas: Canvas,
    viewport: Viewport,
    overlay: BoardOverlay,
    progress: float,
    has_cards: bool = False,
) -> None:
    """Draw the agent at `progress` through its step, and the spot where it has just fallen.

    The agent hides its tile, but on a card it is small and leaves the actions visible.
    """
    if overlay.agent is None:
        return
    step, size, fills = overlay.step, viewport.size, get_fills(canvas.display)
    pose = _compute_pose(viewport, overlay.agent, step, progress)
    row, column = map(round, pose.position)
    nearest_state = viewport.world.to_state((row, column))
    corner, is_visible = viewport.get_corner(nearest_state), viewport.is_visible(nearest_state)
    tile_size = size.get_filled_size(has_cards)
    shares_tile = has_cards and viewport.world.has_moves[nearest_state]
    if shares_tile:
        if is_visible:
            _draw_small_agent(canvas, viewport, corner)
    elif size.height > 1:
        if is_visible and step and step.has_reached_goal and nearest_state == step.landing_state:
            # A goal is as bright as the agent.
            colour = fade(canvas.display, fills.goal, canvas.display.palette.background, 0.55)
            canvas.fill(*corner, *tile_size, colour)
        (left, top), (y, x) = viewport.origin, pose.position
        centre = (
            left + (x - viewport.left) * size.width + tile_size[0] // 2,
            top + (y - viewport.top) * size.height + tile_size[1] / 2,
        )
        draw_face(canvas, centre, size[:2], pose, viewport.contains)
    elif is_visible:
        margin = int(size.is_overview)  # there, one character is too small to find
        for x, glyph in enumerate(AGENT_GLYPH.center(size.width + 2 * margin), corner[0] - margin):
            canvas.put_text(x, corner[1], glyph, Mark.AGENT, STRONG, fills.agent)
    if is_visible and not shares_tile:
        canvas.reserve(*corner, size.width, size.height, Mark.AGENT)
    has_fallen = step is not None and step.has_fallen and compute_outcome_progress(step, progress)
    if step and has_fallen and viewport.is_visible(step.landing_state):
        canvas.put_text(
            *viewport.get_centre(step.landing_state), FALL_GLYPH, Mark.FALL, is_bold=True
        )


def _draw_small_agent(canvas: Canvas, viewport: Viewport, corner: tuple[int, int]) -> None:
    """Draw the agent on one line of the card at `corner`, clear of the actions."""
    size, actions = viewport.size, viewport.world.actions
    width, height = size.card_size
    free_width = width - 2 * max(1, size.get_action_value_width(actions))
    line = (height - 1) // 2
    if free_width < 3 and height % 2 == 0:  # the actions leave the last line free
        line, free_width = height - 1, width
    draw_eyes(canvas, corner[0] + (width - free_width) // 2, corner[1] + line, free_width)


def draw_eyes(canvas: Canvas, x: int, y: int, width: int) -> None:
    """Draw the agent on one line, in the middle of `width` columns from `x`."""
    text = " • • " if width >= 5 else "• •" if width >= 3 else AGENT_GLYPH
    x += (width - len(text)) // 2
    canvas.put_text(x, y, text, Mark.AGENT, STRONG, get_fills(canvas.display).agent, is_bold=True)


@lru_cache(maxsize=256)
def _build_sprite(width: int, height: int, left: int, top: int) -> list[list[int]]:
    """Return the quadrant bits of a rounded square of pixels, offset by (left, top) pixels."""
    rows, columns = np.indices((height, width))
    x, y = np.abs(2 * columns + 1 - width) / width, np.abs(2 * rows + 1 - height) / height
    mask = np.pad(
        x**3 + y**3 <= (0.85 if height == 3 else 1.02),
        ((top, (top + height) % 2), (left, (left + width) % 2)),
    )
    bits = mask[::2, ::2] + 2 * mask[::2, 1::2] + 4 * mask[1::2, ::2] + 8 * mask[1::2, 1::2]
    sprite: list[list[int]] = bits.tolist()
    return sprite


def draw_face(
    canvas: Canvas,
    centre: tuple[float, float],
    size: tuple[int, int],
    pose: Pose,
    is_inside: Callable[[int, int], bool] = lambda x, y: True,
) -> None:
    """Draw the sprite for a tile of `size` around the (x, y) `centre`, clipped by `is_inside`."""
    (centre_x, centre_y), (tile_width, tile_height), display = centre, size, canvas.display
    colour = get_fills(display).agent if display.colour_count else display.palette.foreground
    # In pixels, which are twice as high as wide. An odd number of characters centres the eyes.
    full_height = round(1.3 * tile_height)
    full_width = 2 * min(max(5, full_height | 1), max(3, (tile_width - 2) | 1))
    width, height = 2 * round(full_width * pose.scale / 2), round(full_height * pose.scale)
    if not width or not height:
        return
    left, top = round(2 * centre_x + 1 - width / 2), math.floor(2 * centre_y - height / 2)
    sprite = _build_sprite(width, height, left % 2, top % 2)
    eye_y, middle_x = (top + (height - 1) // 2) // 2, (left + width // 2) // 2
    eye_distance = 2 if width >= 18 else 1
    eyes = {(middle_x + side * eye_distance, eye_y) for side in (-1, 1) if width >= 6}
    for y, line in enumerate(sprite, top // 2):
        for x, bits in enumerate(line, left // 2):
            if not is_inside(x, y):
                continue
            if (x, y) in eyes:
                canvas.put_text(x, y, pose.eye, Mark.AGENT, STRONG, colour, is_bold=True)
            elif bits == 15 or (bits and canvas.display.is_ascii):
                canvas.put_text(x, y, " ", Mark.AGENT, STRONG, colour)
            elif bits:
                canvas.put_shape(x, y, _QUADRANTS[bits], Mark.AGENT, colour)
