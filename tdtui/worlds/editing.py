"""Edit a world. Each function returns a new, valid world or raises InputError."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import normalize_symbol
from tdtui.worlds.definition import REWARD_ATTRIBUTE_BY_KEY
from tdtui.worlds.formats.legend import Alphabet
from tdtui.worlds.grid import FLOOR, GOAL, START, Cell, MapChange, Reward, Symbol, Wind, World
from tdtui.worlds.transitions import FloatArray, TransitionTable
from tdtui.worlds.validation import validate_size, validate_world
from tdtui.worlds.value_validation import parse_probability

WindAxis = Literal["column", "row"]

_TELEPORT_LETTERS = "ABDEIJKLMNOPQRUVWYZ"  # F also means floor, and t is the editor's key


def make_blank_world(height: int = 6, width: int = 9, name: str = "untitled") -> World:
    """Create a world of floor, with a start at the bottom left and a goal at the top right."""
    validate_size(height, width)
    cells = [[FLOOR] * width for _ in range(height)]
    cells[0][-1], cells[-1][0] = GOAL, START
    return validate_world(World(name, tuple(map("".join, cells))))


def paint_cells(world: World, cells: Iterable[Cell], symbol: str, step_count: int = 0) -> World:
    """Set each of `cells` to `symbol`, on the map after `step_count` steps. S adds a start."""
    alphabet = Alphabet({}, (custom.letter for custom in world.symbols))
    letter = alphabet.resolve_symbol(symbol)
    if letter is None:
        raise InputError(f"unknown symbol {symbol!r}. Use one of {' '.join(alphabet.letters)}.")
    rows = list(world.get_stage(step_count).rows)
    for row, column in cells:
        if not (0 <= row < world.height and 0 <= column < world.width):
            raise InputError(f"({row},{column}) is outside the {world.height}x{world.width} map.")
        rows[row] = rows[row][:column] + letter + rows[row][column + 1 :]
    if START not in "".join(rows):
        raise InputError("this is the only start. Put another one first.")
    maps = [stage.rows for stage in world.stages]
    maps[world.get_stage_index(step_count)] = tuple(rows)
    return _validate_edit(world, _replace_maps(world, maps))


def _replace_maps(world: World, maps: Sequence[tuple[str, ...]]) -> World:
    """Return `world`, unvalidated, with the rows in `maps` for each of its stages."""
    changes = map(MapChange, world.change_steps, maps[1:], strict=True)
    return replace(world, rows=maps[0], changes=tuple(changes))


def set_change_steps(world: World, steps: Sequence[int]) -> World:
    """Schedule the changes of `world` at `steps`. As many steps as before keep the maps in order.

    Otherwise each step gets the map that was in force at it.
    """
    steps = sorted(set(steps))
    if len(steps) == len(world.changes):
        maps = [change.rows for change in world.changes]
    else:
        maps = [world.get_stage(step).rows for step in steps]
    changes = tuple(map(MapChange, steps, maps, strict=True))
    return _validate_edit(world, replace(world, changes=changes))


def set_teleport(
    world: World, cell: Cell, destination: Cell, reward: Reward, step_count: int = 0
) -> World:
    """Make `cell` a teleport on the map after `step_count` steps, or redefine the one there."""
    kind = world.get_stage(step_count).get_cell_kind(cell)
    symbols = {symbol.letter: symbol for symbol in world.symbols}
    if kind.destination:
        symbol = symbols[kind.symbol]
    else:
        # The letter of an erased teleport is free again.
        used_letters = {letter for stage in world.stages for letter in "".join(stage.rows)}
        used_letters |= {symbol.letter for symbol in world.symbols if not symbol.destination}
        letter = next((letter for letter in _TELEPORT_LETTERS if letter not in used_letters), None)
        if letter is None:
            raise InputError("every letter is in use. Erase a teleport first.")
        symbol = Symbol(letter, reward)
    world = set_symbol(
        world, replace(symbol, reward=reward, destination=destination, inherits_reward=False)
    )
    return paint_cells(world, [cell], symbol.letter, step_count)


def get_wind_strengths(world: World, axis: WindAxis, index: int) -> dict[str, int]:
    """Return the nonzero wind strengths, by direction, at `index` along `axis`."""
    strengths: dict[str, int] = {}
    for wind in world.winds:
        if wind.axis == axis:
            strengths[wind.direction] = strengths.get(wind.direction, 0) + wind.strengths[index]
    return {direction: strength for direction, strength in strengths.items() if strength}


def add_wind(world: World, axis: WindAxis, index: int, direction: str, increment: int) -> World:
    """Add `increment` to the wind at `index` along `axis`. Drop a wind that becomes all zeros."""
    wind_index, wind = _find_wind(world, axis, direction)
    strengths = list(wind.strengths)
    strengths[index] += increment
    replacement = [replace(wind, strengths=tuple(strengths))] if any(strengths) else []
    winds = (*world.winds[:wind_index], *replacement, *world.winds[wind_index + 1 :])
    return _validate_edit(world, replace(world, winds=winds))


def set_wind_direction(world: World, axis: WindAxis, direction: str) -> World:
    """Set the direction of every wind along `axis` to `direction`."""
    winds = tuple(
        replace(wind, direction=direction) if wind.axis == axis else wind for wind in world.winds
    )
    return _validate_edit(world, replace(world, winds=winds))


def set_slip(world: World, slip: float | str) -> World:
    """Set the slip probability to `slip`: a number, or text such as 2/3."""
    return _validate_edit(world, replace(world, slip=parse_probability(slip, "slip")))


def set_gusts(world: World, gusts: float | str) -> World:
    """Set the probability that a wind's strength varies by 1 to `gusts`: a number, or text such as
    2/3.
    """
    return _validate_edit(world, replace(world, gusts=parse_probability(gusts, "gusts")))


def set_moves(world: World, move_count: int, can_stay: bool | None = None) -> World:
    """Set the number of move directions (2, 4 or 8) and, unless `can_stay` is None, the stay
    action.
    """
    return _validate_edit(
        world,
        replace(
            world, move_count=move_count, can_stay=world.can_stay if can_stay is None else can_stay
        ),
    )


def set_goal_terminal(world: World, is_terminal: bool) -> World:
    return _validate_edit(world, replace(world, is_goal_terminal=is_terminal))


def set_exits(world: World, has_exits: bool) -> World:
    return _validate_edit(world, replace(world, has_exits=has_exits))


def set_title_and_description(world: World, title: str, description: str) -> World:
    if not title.strip():
        raise InputError("a world needs a name.")
    return _validate_edit(world, replace(world, title=title, description=description))


def set_reward(world: World, kind: str, reward: Reward | None) -> World:
    """Set the reward of `kind`: a key under [rewards] or a user-defined symbol.

    `reward` may be None for edge and wall.
    """
    for symbol in world.symbols:
        if symbol.letter == normalize_symbol(kind):
            edited = replace(symbol, reward=reward, inherits_reward=False)  # type: ignore[arg-type]
            return set_symbol(world, edited)
    if kind not in REWARD_ATTRIBUTE_BY_KEY:
        raise make_unknown_name_error("reward", kind, REWARD_ATTRIBUTE_BY_KEY)
    rewards = replace(world.rewards, **{REWARD_ATTRIBUTE_BY_KEY[kind]: reward})  # type: ignore[arg-type]
    return _validate_edit(world, replace(world, rewards=rewards))


def set_symbol(world: World, symbol: Symbol) -> World:
    """Add the user-defined `symbol`, or replace the one with the same letter."""
    symbols = {custom.letter: custom for custom in world.symbols} | {
        normalize_symbol(symbol.letter): symbol
    }
    return _validate_edit(world, replace(world, symbols=tuple(symbols.values())))


def resize_world(world: World, height: int, width: int) -> World:
    """Crop or extend `world` at the bottom and the right. New cells are floor without wind.

    A teleport whose destination is cropped becomes floor.
    """
    validate_size(height, width)
    symbols = tuple(
        symbol
        for symbol in world.symbols
        if not symbol.destination
        or (symbol.destination[0] < height and symbol.destination[1] < width)
    )
    erasure = {ord(symbol.letter): FLOOR for symbol in world.symbols if symbol not in symbols}
    maps = [
        tuple(row[:width].translate(erasure).ljust(width, FLOOR) for row in stage.rows[:height])
        + (FLOOR * width,) * (height - world.height)
        for stage in world.stages
    ]
    if any(START not in "".join(rows) for rows in maps):
        raise InputError(
            f"the size {height}x{width} would exclude the start. Move the start first."
        )
    line_counts = {"column": width, "row": height}
    winds = tuple(
        replace(
            wind,
            strengths=(wind.strengths + (0,) * line_counts[wind.axis])[: line_counts[wind.axis]],
        )
        for wind in world.winds
    )
    return _validate_edit(world, replace(_replace_maps(world, maps), winds=winds, symbols=symbols))


def drop_explicit_transitions(world: World) -> World:
    """Return `world` without its explicit table.

    Raise InputError unless its rules imply that table.
    """
    if world.transitions is None:
        return world
    rule_based = replace(world, transitions=None)
    explicit, derived = _sort_outcomes(world.table), _sort_outcomes(rule_based.table)
    if explicit.shape != derived.shape or not np.allclose(explicit, derived, rtol=0, atol=1e-9):
        raise InputError(
            f"{world.name} has rules that a map cannot express, so it cannot be edited or saved."
        )
    return rule_based


def _sort_outcomes(table: TransitionTable) -> FloatArray:
    """Return the outcomes of `table` as columns in a canonical order, for comparison."""
    outcomes = table.outcomes
    keys = np.stack([outcomes.probability, outcomes.reward, outcomes.next_state, table.pair_index])
    return np.take(keys, np.lexsort(keys), axis=1)


def _validate_edit(old: World, new: World) -> World:
    """Validate `new`, an edit of `old`, dropping any explicit table.

    Return `old` if they are equal.
    """
    if new == old:
        return old
    drop_explicit_transitions(old)  # raises InputError if the rules do not describe the table
    return validate_world(replace(new, transitions=None, parse_warnings=()))


def _find_wind(world: World, axis: WindAxis, direction: str) -> tuple[int, Wind]:
    """Return the index and the wind with `axis` and `direction`, or a zero wind to append."""
    for wind_index, wind in enumerate(world.winds):
        if wind.axis == axis and wind.direction == direction:
            return wind_index, wind
    line_count = world.width if axis == "column" else world.height
    return len(world.winds), Wind(direction, axis, (0,) * line_count)
