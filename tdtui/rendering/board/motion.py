"""The agent's position part of the way through a step."""

import math

from tdtui.learning.step_record import Step
from tdtui.worlds.grid import MOVE_OFFSETS, World
from tdtui.worlds.transitions import BLOWN, SLIPPED

type Point = tuple[float, float]  # a row and a column, possibly between cells

_BUMP_DISTANCE = 0.3  # cells that the agent moves toward a wall
_ARRIVAL_PROGRESS = 0.45  # of a step that ends in a fall or at a goal; the rest animates that


def find_push_origin(world: World, step: Step) -> int | None:
    """Return the state that the action alone would reach, if the wind moved the agent from it."""
    if not step.events & BLOWN or step.events & SLIPPED:
        return None
    (row, column), (down, right) = world.cell(step.S), MOVE_OFFSETS[world.actions[step.A]]
    row, column = row + down, column + right
    state = world.to_state(
        (min(max(row, 0), world.height - 1), min(max(column, 0), world.width - 1))
    )
    return None if state == step.landing_state else state


def _list_waypoints(world: World, step: Step) -> list[Point]:
    start, end = world.cell(step.S), world.cell(step.landing_state)
    if (push_origin := find_push_origin(world, step)) is not None:
        return [start, world.cell(push_origin), end]
    if start == end and world.has_moves[step.S]:
        down, right = MOVE_OFFSETS.get(world.actions[step.A], (0, 0))
        return [start, (start[0] + _BUMP_DISTANCE * down, start[1] + _BUMP_DISTANCE * right), end]
    return [start, end]


def ease(progress: float) -> float:
    """Map `progress`, from 0 to 1, to a fraction of the way that starts and ends slowly."""
    return (1 - math.cos(math.pi * progress)) / 2


def compute_position(world: World, step: Step, progress: float) -> Point:
    """Return where the agent is when `progress`, from 0 to 1, of `step` has been animated."""
    points = _list_waypoints(world, step)
    if step.has_fallen or step.has_reached_goal:
        progress /= _ARRIVAL_PROGRESS
    distance = min(progress, 1.0) * (len(points) - 1)
    index = min(int(distance), len(points) - 2)
    (row, column), (end_row, end_column) = points[index : index + 2]
    eased = ease(distance - index)
    return row + eased * (end_row - row), column + eased * (end_column - column)


def compute_outcome_progress(step: Step, progress: float) -> float:
    """Return how much of a fall or of an arrival at a goal has been animated, from 0 to 1."""
    if not (step.has_fallen or step.has_reached_goal):
        return 0.0
    return max(0.0, (progress - _ARRIVAL_PROGRESS) / (1 - _ARRIVAL_PROGRESS))
