"""Validate a world, whether it comes from a file, a saved run or the editor."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import format_count, format_repr, normalize_symbol, sanitize_line
from tdtui.settings import MAX_VALUE, WORLD_OVERRIDE_KEYS, Setting, find_setting
from tdtui.worlds.definition import MOVE_SETS, REWARD_ATTRIBUTE_BY_KEY
from tdtui.worlds.grid import (
    MAX_SIDE_LENGTH,
    MOVE_OFFSETS,
    START,
    SYMBOL_BY_KIND,
    Cell,
    RandomReward,
    Rewards,
    Symbol,
    Transition,
    Transitions,
    Wind,
    World,
)
from tdtui.worlds.value_validation import (
    UnknownKeyError,
    ValidationError,
    is_number_between,
    make_value_error,
    parse_probability,
    validate_boolean,
    validate_reward,
    validate_text,
)

WIND_DIRECTIONS = tuple(move for move in MOVE_OFFSETS if move != "stay")
MAX_WINDS = 16
MAX_CHANGES = 100
MAX_SCHEDULE_CELLS = 4 * MAX_SIDE_LENGTH**2  # in all later maps: each has a transition table
MAX_CHANGE_STEP = 10**12
_MAX_UNCHECKED_CELL_COUNT = 1_000  # up to this size, random rewards cannot exceed MAX_OUTCOMES


def validate_world(world: World) -> World:
    """Return `world` with normalized types and sanitized text, or raise ValidationError."""
    world = _validate_stage(world)
    check_change_count(len(world.changes), world.size)
    if world.changes and world.transitions is not None:
        raise ValidationError("a world with a transition table cannot change.", ("change",))
    for index in range(len(world.changes)):
        _check_change(world, index)
    return world


def check_change_count(change_count: int, cell_count: int) -> None:
    """Raise ValidationError if a map of `cell_count` cells cannot have `change_count` changes."""
    limit = min(MAX_CHANGES, MAX_SCHEDULE_CELLS // cell_count)
    if change_count > limit:
        raise ValidationError(
            f"a map of {format_count(cell_count, 'cell')} can change at most {limit} times, "
            f"not {change_count:,}.",
            ("change", limit),
        )


def _check_change(world: World, index: int) -> None:
    """Raise ValidationError unless the change at `index` has a valid step and map."""
    change = world.changes[index]
    previous_step = world.changes[index - 1].step if index else 0
    if type(change.step) is not int or not previous_step < change.step <= MAX_CHANGE_STEP:
        expected = f"a whole number from {previous_step + 1:,} to {MAX_CHANGE_STEP:,}"
        expected += " (after the previous change)" if index else ""
        raise make_value_error(change.step, expected, "change", index, "step")
    try:
        _check_rows(change.rows, world.symbols)
        stage = replace(world, rows=change.rows, changes=())
        if (stage.height, stage.width) != (world.height, world.width):
            raise ValidationError(
                f"the map is {stage.height}x{stage.width}. "
                f"It must be {world.height}x{world.width}, as the first map is."
            )
        _validate_stage(stage)
        if world.has_exits and _mask_exits(stage) != _mask_exits(world):
            raise ValidationError(
                "the exits must stay in the same cells, since a cell's actions cannot change."
            )
    except ValidationError as error:
        raise ValidationError(
            f"after step {change.step:,}, {error}", ("change", index, "map")
        ) from None


def _mask_exits(world: World) -> list[bool]:
    return [world.cell_kinds[symbol].is_exit for symbol in "".join(world.rows)]


def _validate_stage(world: World) -> World:
    """Validate and normalize all of `world` but its schedule."""
    rewards = validate_rewards(world.rewards.by_key)
    symbols = tuple(
        replace(symbol, reward=rewards.step) if symbol.inherits_reward else symbol
        for symbol in validate_symbols(world.symbols)
    )
    _check_rows(world.rows, symbols)
    if type(world.move_count) is not int or world.move_count not in MOVE_SETS:
        raise make_value_error(world.move_count, "2, 4 or 8", "moves")
    if len(world.winds) > MAX_WINDS:
        raise ValidationError(
            f"a world has at most {MAX_WINDS} winds. Add some together.", ("wind",)
        )
    world = replace(
        world,
        name=validate_text(world.name, "name"),
        title=validate_text(world.title, "name"),
        description=validate_text(world.description, "about"),
        can_stay=validate_boolean(world.can_stay, "stay"),
        is_goal_terminal=validate_boolean(world.is_goal_terminal, "goal-ends"),
        has_exits=validate_boolean(world.has_exits, "exits"),
        winds=tuple(_validate_wind(world, wind, index) for index, wind in enumerate(world.winds)),
        gusts=parse_probability(world.gusts, "gusts"),
        slip=parse_probability(world.slip, "slip"),
        rewards=rewards,
        symbols=symbols,
        defaults=validate_defaults(world.defaults),
    )
    _check_destinations(world)
    if world.transitions is not None:
        _check_transitions(world, world.transitions)
    cells = "".join(world.rows)
    reward_values = (*rewards.by_key.values(), *(symbol.reward for symbol in symbols))
    has_random_rewards = any(isinstance(reward, RandomReward) for reward in reward_values)
    has_resets = any(kind.resets_to_start for kind in world.used_cell_kinds)
    # Both multiply the outcomes, perhaps beyond the limit. A small world need not load NumPy.
    if (has_resets and cells.count(START) > 1) or (
        has_random_rewards and world.size > _MAX_UNCHECKED_CELL_COUNT
    ):
        try:
            _ = world.table
        except InputError as error:
            raise ValidationError(str(error), ("map",)) from None
    return world


def validate_size(height: int, width: int) -> None:
    if not (1 <= height <= MAX_SIDE_LENGTH and 1 <= width <= MAX_SIDE_LENGTH):
        raise ValidationError(
            f"the map has {format_count(height, 'row')} and {format_count(width, 'column')}. "
            f"A world has 1 to {MAX_SIDE_LENGTH} of each, "
            f"up to {MAX_SIDE_LENGTH}x{MAX_SIDE_LENGTH} cells.",
            ("map",),
        )


def validate_rewards(reward_by_key: Mapping[str, object]) -> Rewards:
    """Build Rewards from `reward_by_key`, whose keys are those under [rewards]."""
    attributes = {
        REWARD_ATTRIBUTE_BY_KEY[key]: validate_reward(reward, "rewards", key)
        for key, reward in reward_by_key.items()
        if reward is not None or key not in ("edge", "wall")
    }
    return Rewards(**attributes)


def validate_symbols(symbols: Iterable[Symbol]) -> tuple[Symbol, ...]:
    """Return the user-defined `symbols` normalized.

    Raise ValidationError for an invalid or duplicate one.
    """
    meaning_by_symbol = {letter: kind for kind, letter in SYMBOL_BY_KIND.items()}
    valid = []
    for symbol in symbols:
        key_path = ("symbols", str(symbol.letter))
        letter = normalize_symbol(symbol.letter) if isinstance(symbol.letter, str) else ""
        if (
            len(letter) != 1
            or unicodedata.category(letter)[0] not in "LNPS"
            or unicodedata.east_asian_width(letter) in "WF"
            or letter in ',;"\\'
        ):
            raise ValidationError(
                f"{format_repr(symbol.letter)} cannot be a symbol. "
                'Use one letter, digit or sign of ordinary width, other than , ; " and \\.',
                key_path,
            )
        if letter in meaning_by_symbol:
            raise ValidationError(
                f"{letter} already means {meaning_by_symbol[letter]}. Choose another symbol.",
                key_path,
            )
        name = validate_text(symbol.name, *key_path, "name")
        meaning_by_symbol[letter] = name or "a cell of your own"
        reward = validate_reward(symbol.reward, *key_path, "reward")
        is_terminal = validate_boolean(symbol.is_terminal, *key_path, "ends")
        destination = _validate_destination(symbol.destination, *key_path, "to")
        if is_terminal and destination:
            raise ValidationError(
                f"{letter} cannot both end the episode and teleport. Remove ends or to.", key_path
            )
        valid.append(
            Symbol(letter, reward, is_terminal, name, destination, symbol.inherits_reward is True)
        )
    return tuple(valid)


def _validate_destination(value: object, *key_path: str) -> Cell | None:
    match value:
        case None:
            return None
        case [row, column] if type(row) is type(column) is int:
            return row, column
    raise make_value_error(value, "a cell as [row, column], such as [4, 1]", *key_path)


def _check_destinations(world: World) -> None:
    """Raise ValidationError unless each teleport on the map leads to an occupiable cell."""
    for kind in world.used_cell_kinds:
        if kind.destination is None:
            continue
        row, column = kind.destination
        if not (0 <= row < world.height and 0 <= column < world.width):
            problem = (
                f"is outside the map. Cells run from (0,0) to {world.format_state(world.size - 1)}"
            )
        elif not (destination_kind := world.get_cell_kind(kind.destination)).is_occupiable:
            problem = f"is {destination_kind.noun_phrase}. An agent cannot stand there"
        else:
            continue
        raise ValidationError(
            f"{kind.symbol} teleports to {format_repr([row, column])}, which {problem}.",
            ("symbols", kind.symbol, "to"),
        )


def _check_rows(rows: tuple[str, ...], symbols: tuple[Symbol, ...]) -> None:
    """Raise ValidationError unless `rows` are a rectangle of built-in or user-defined `symbols`, of
    a valid size and with a start.
    """
    if not all(isinstance(row, str) for row in rows) or len(set(map(len, rows))) != 1:
        raise ValidationError("the map must be rows of symbols, all of one length.", ("map",))
    validate_size(len(rows), len(rows[0]))
    used = set("".join(rows))
    if unknown_symbols := used - {*SYMBOL_BY_KIND.values(), *(symbol.letter for symbol in symbols)}:
        raise ValidationError(f"the map has an unknown symbol, {min(unknown_symbols)!r}.", ("map",))
    if START not in used:
        raise ValidationError("the map has no start. Put an S where the agent begins.", ("map",))


def _validate_wind(world: World, wind: Wind, index: int) -> Wind:
    """Return `wind` with integer strengths, or raise ValidationError.

    `index` is its index in `world.winds`.
    """
    if wind.direction not in WIND_DIRECTIONS:
        error = make_unknown_name_error(
            "direction", sanitize_line(str(wind.direction))[:40], WIND_DIRECTIONS
        )
        raise ValidationError(str(error), ("wind", index, "direction"))
    if wind.axis not in ("column", "row"):
        raise make_value_error(wind.axis, "column or row", "wind", index, "per")
    key_path = ("wind", index, f"{wind.axis}s")
    line_count = world.width if wind.axis == "column" else world.height
    if len(wind.strengths) != line_count:
        raise ValidationError(
            f"the wind has {format_count(len(wind.strengths), 'number')}, but the map has "
            f"{format_count(line_count, wind.axis)}. Give one for each {wind.axis}, "
            "0 where it is calm.",
            key_path,
        )
    for line_index, strength in enumerate(wind.strengths):
        if not is_number_between(strength, -MAX_SIDE_LENGTH, MAX_SIDE_LENGTH) or strength != int(
            strength
        ):
            raise ValidationError(
                f"a wind's strength must be a whole number from -{MAX_SIDE_LENGTH} "
                f"to {MAX_SIDE_LENGTH}, not {format_repr(strength)}.",
                (*key_path, line_index),
            )
    return replace(wind, strengths=tuple(map(int, wind.strengths)))


def validate_defaults(defaults: Mapping[str, Any]) -> dict[str, float | int | str]:
    """Parse the default settings in `defaults`, and return them by canonical key."""
    valid: dict[str, float | int | str] = {}
    for name, raw_value in defaults.items():
        try:
            setting = find_setting(str(name)[:40])
        except InputError as error:
            raise UnknownKeyError(str(error), ("defaults", name)) from None
        if setting.key in WORLD_OVERRIDE_KEYS:
            raise UnknownKeyError(
                f"{setting.key} cannot be a default. A grid has slip above the first [table], "
                "and step under [rewards].",
                ("defaults", name),
            )
        if setting.key in valid:
            raise UnknownKeyError(f"{setting.key} is given twice. Keep one.", ("defaults", name))
        if setting.bounds is None:
            _check_built_in(setting, raw_value, name)
        try:
            value = setting.parse(raw_value)
        except ValueError, RecursionError:
            raise make_value_error(raw_value, setting.valid_values_text, "defaults", name) from None
        valid[setting.key] = "inf" if value == math.inf else value  # JSON has no infinity
    return valid


def _check_built_in(setting: Setting, raw_value: object, name: str) -> None:
    """Reject a `raw_value` that names a rule or policy file: loading a world must open no other
    file.
    """
    choices = ALGORITHMS if setting.key == "algo" else setting.choices
    built_in = [word for word in choices if ".py" not in word]
    if not isinstance(raw_value, str) or raw_value.strip().lower() not in built_in:
        raise make_value_error(raw_value, f"one of {', '.join(built_in)}", "defaults", name)


def _check_transitions(world: World, transitions: Transitions) -> None:
    """Raise ValidationError unless `transitions` has a valid outcome distribution for each action
    of each actionable state in `world`.
    """
    kinds = [world.cell_kinds[symbol] for symbol in "".join(world.rows)]

    def is_valid_outcome(outcome: Transition) -> bool:
        return (
            is_number_between(outcome.probability, math.ulp(0), 1)
            and is_number_between(outcome.reward, -MAX_VALUE, MAX_VALUE)
            and all(
                type(endpoint) is int and 0 <= endpoint < world.size
                for endpoint in (outcome.next_state, outcome.landing_state)
            )
            and type(outcome.slipped) is type(outcome.bumped) is bool
            and kinds[outcome.next_state].is_occupiable
            and (
                outcome.landing_state == outcome.next_state
                or kinds[outcome.landing_state].resets_to_start
            )
        )

    if any(kind.is_rewarded_on_leaving for kind in world.used_cell_kinds):
        raise ValidationError("a world with a transition table cannot have exits or teleports.")
    if len(transitions) != world.size:
        raise ValidationError("the transition table must have one entry for each cell.")
    for state, actions in enumerate(transitions):
        action_count = len(world.actions) if kinds[state].is_actionable else 0
        if len(actions) != action_count or not all(
            all(map(is_valid_outcome, outcomes))
            and math.isclose(sum(outcome.probability for outcome in outcomes), 1)
            for outcomes in actions
        ):
            raise ValidationError(
                f"the transition table is wrong at cell {world.cell(state)}: each action needs "
                "outcomes on the map, with finite rewards and probabilities that sum to 1."
            )
