"""The world properties in the editor's panel, each with its parser and its adjacent values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tdtui.errors import InputError
from tdtui.formatting import format_float, format_probability, format_repr
from tdtui.ui.session import Session
from tdtui.worlds import editing
from tdtui.worlds.formats.reward_text import format_reward, parse_reward
from tdtui.worlds.grid import SYMBOL_BY_KIND, Symbol, World
lazy from tdtui.worlds.editing import WindAxis
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

_DIRECTIONS = ("up", "up-right", "right", "down-right", "down", "down-left", "left", "up-left")
_PROBABILITY_PRESETS = (0, 0.05, 0.1, 0.2, 1 / 3, 0.5, 2 / 3, 0.8, 1)
_REWARD_MAGNITUDES = (0.01, 0.1, 0.5, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
_REWARD_PRESETS = (*(-size for size in reversed(_REWARD_MAGNITUDES)), 0, *_REWARD_MAGNITUDES)
_REWARD_EVENTS = {
    "step": "an ordinary step",
    "goal": "a step onto the goal",
    "cliff": "a fall from the cliff",
    "hole": "a fall into a hole",
    "forbidden": "a step into a forbidden cell",
    "edge": "bumping into the edge",
    "wall": "bumping into a wall",
}


class Property(NamedTuple):
    """One editable row of the panel. `parse` returns the world with a typed value applied."""

    key: str  # stable when the cursor moves
    label: str
    value: str  # in the format that `parse` accepts
    description: str
    parse: Callable[[str], World]
    get_adjacent_text: Callable[[int], str] | None = None  # takes a direction, 1 or -1
    choices: Sequence[str] = ()  # all values, for an enumeration
    display_text: str = ""  # if it differs from `value`

    def adjust(self, direction: int) -> World | None:
        """Return the world with the adjacent value in `direction` (±1), or None for text."""
        if self.choices:
            return self.parse(
                self.choices[(self.choices.index(self.value) + direction) % len(self.choices)]
            )
        return self.parse(self.get_adjacent_text(direction)) if self.get_adjacent_text else None


def list_properties(session: Session) -> list[Property]:
    world = session.require_grid()
    return [
        *_generate_cursor_wind_properties(session, "column"),
        *_generate_cursor_wind_properties(session, "row"),
        *_generate_movement_properties(world),
        *_generate_size_properties(world),
        *_generate_reward_properties(world),
        *(
            _make_destination_property(world, symbol)
            for symbol in world.symbols
            if symbol.destination
        ),
        *_generate_axis_wind_properties(world),
        _make_schedule_property(world),
        *_generate_text_properties(world),
    ]


def get_selected_index(session: Session, properties: Sequence[Property]) -> int:
    """Return the index of the selected property in `properties`, or 0 if it is absent."""
    return next(
        (
            index
            for index, candidate in enumerate(properties)
            if candidate.key == session.editor.selected_property
        ),
        0,
    )


def parse_number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"type a number, such as -1 or 0.5, not {format_repr(text)}.") from None


def _parse_integer(text: str) -> int:
    try:
        return int(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"type a whole number, not {format_repr(text)}.") from None


def _make_integer_property(
    key: str, label: str, current: int, description: str, make_world: Callable[[int], World]
) -> Property:
    """Create an integer property with value `current`. `make_world` applies a new value."""
    return Property(
        key,
        label,
        str(current),
        description,
        lambda text: make_world(_parse_integer(text)),
        lambda direction: str(current + direction),
    )


def _format_adjacent_preset(
    presets: Sequence[float], current: float, format_value: Callable[[float], str], direction: int
) -> str:
    """Format the nearest of `presets` beyond `current` in `direction`, or `current` if none."""
    return format_value(
        next(
            (preset for preset in presets[::direction] if (preset - current) * direction > 0),
            current,
        )
    )


def _make_direction_property(
    key: str,
    label: str,
    current: str,
    description: str,
    make_world: Callable[[str], World],
    excluded: Sequence[str],
) -> Property:
    """Create a property whose choices are `current` and the directions not in `excluded`."""
    choices = [
        direction for direction in _DIRECTIONS if direction == current or direction not in excluded
    ]
    return Property(
        key,
        label,
        current,
        description,
        make_world,
        choices=choices,
        display_text=f"{ARROW_BY_MOVE[current]} {current}",
    )


def _generate_cursor_wind_properties(session: Session, axis: WindAxis) -> Iterator[Property]:
    """Yield the strength and direction of each wind in the cursor's row or column (`axis`).

    If there is no wind, yield strength 0 with the most recently selected direction.
    """
    world, last_directions = session.require_grid(), session.editor.wind_directions
    index = session.selection.cursor[axis == "column"]
    default_directions = [wind.direction for wind in world.winds if wind.axis == axis]
    default_directions.append("up" if axis == "column" else "right")
    strengths = editing.get_wind_strengths(world, axis, index) or {
        last_directions.get(axis, default_directions[0]): 0
    }

    def set_strength(direction: str, strength: int) -> World:
        last_directions[axis] = direction
        return editing.add_wind(world, axis, index, direction, strength - strengths[direction])

    def set_direction(old: str, new: str) -> World:
        windless, last_directions[axis] = set_strength(old, 0), new
        return editing.add_wind(windless, axis, index, new, strengths[old])

    for wind_index, (direction, strength) in enumerate(strengths.items()):
        description = f"How many cells the wind pushes an agent that leaves {axis} {index}"
        make_world = partial(set_strength, direction)
        yield _make_integer_property(
            f"{axis} wind {wind_index}",
            f"wind in {axis} {index}",
            strength,
            description,
            make_world,
        )
        description = f"The direction of the wind in {axis} {index}"
        set_this_direction = partial(set_direction, direction)
        yield _make_direction_property(
            f"{axis} way {wind_index}",
            "  direction",
            direction,
            description,
            set_this_direction,
            list(strengths),
        )


def _generate_axis_wind_properties(world: World) -> Iterator[Property]:
    """Yield a direction property for each axis of `world` that has exactly one wind."""
    for wind in world.winds:
        if sum(other.axis == wind.axis for other in world.winds) == 1:
            description, key = f"Turns the wind of every {wind.axis} at once", f"all {wind.axis}s"
            set_direction = partial(editing.set_wind_direction, world, wind.axis)
            yield _make_direction_property(key, key, wind.direction, description, set_direction, ())


def _make_boolean_property(
    label: str, current: bool, description: str, make_world: Callable[[bool], World]
) -> Property:
    """Create a yes/no property with value `current`. `make_world` applies a new value."""
    choices = "no", "yes"
    return Property(
        label,
        label,
        choices[current],
        description,
        lambda choice: make_world(choice == "yes"),
        choices=choices,
    )


def _generate_movement_properties(world: World) -> Iterator[Property]:
    """Yield the slip and gust probabilities, the move count and the stay action of `world`."""
    for label, current, make_world, description in (
        ("slip", world.slip, editing.set_slip, "a move turns a quarter, to either side"),
        ("gusts", world.gusts, editing.set_gusts, "a wind is one weaker or one stronger"),
    ):
        get_adjacent_text = partial(
            _format_adjacent_preset, _PROBABILITY_PRESETS, current, format_probability
        )
        description = f"The probability that {description}"
        yield Property(
            label,
            label,
            format_probability(current),
            description,
            partial(make_world, world),
            get_adjacent_text,
        )
    yield Property(
        "moves",
        "moves",
        str(world.move_count),
        "2 is left and right only; 8 adds the diagonals",
        lambda choice: editing.set_moves(world, int(choice)),
        choices=("2", "4", "8"),
    )
    set_stay = partial(editing.set_moves, world, world.move_count)
    yield _make_boolean_property(
        "stay", world.can_stay, "Whether the agent may stand still", set_stay
    )


def _generate_size_properties(world: World) -> Iterator[Property]:
    description, make_world = "Rows come and go at the bottom", partial(editing.resize_world, world)
    yield _make_integer_property(
        "rows", "rows", world.height, description, lambda rows: make_world(rows, world.width)
    )
    description = "Columns come and go at the right"
    yield _make_integer_property(
        "columns", "columns", world.width, description, partial(make_world, world.height)
    )


def _generate_reward_properties(world: World) -> Iterator[Property]:
    """Yield the reward of each event and custom symbol of `world`, then whether goals terminate."""

    def parse(kind: str, text: str) -> World:
        is_unset = kind in ("edge", "wall") and not text.strip()
        return editing.set_reward(world, kind, None if is_unset else parse_reward(text))

    reward_by_kind = world.rewards.by_key | {
        symbol.letter: symbol.reward for symbol in world.symbols
    }
    events = _REWARD_EVENTS | {
        symbol.letter: f"a step onto {symbol.letter}" for symbol in world.symbols
    }
    for kind, event in events.items():
        current, label = reward_by_kind[kind], f"{kind} reward"
        value = "" if current is None else format_reward(current)
        symbol = SYMBOL_BY_KIND.get(kind, kind)
        if symbol in world.cell_kinds and world.cell_kinds[symbol].is_rewarded_on_leaving:
            event = f"the step from {symbol}"
        description = f"The reward for {event}"
        if kind in ("edge", "wall"):
            description += ", or nothing for the usual"
        description += '. "-12 or 10" makes it random'
        get_adjacent_text = partial(
            _format_adjacent_preset,
            _REWARD_PRESETS,
            float(world.rewards.step if current is None else current),
            format_float,
        )
        display_text = value.replace("-", "−") or "as usual"
        yield Property(
            f"reward {kind}",
            label,
            value,
            description,
            partial(parse, kind),
            get_adjacent_text,
            display_text=display_text,
        )
    description = "If it does not, every step that ends on the goal gets its reward"
    yield _make_boolean_property(
        "goal ends", world.is_goal_terminal, description, partial(editing.set_goal_terminal, world)
    )
    description = "Whether a terminal cell gives its reward on one more step, the exit"
    yield _make_boolean_property(
        "exits", world.has_exits, description, partial(editing.set_exits, world)
    )


def _make_destination_property(world: World, symbol: Symbol) -> Property:
    def parse(text: str) -> World:
        destination = world.cell(world.find_state(text))
        return editing.set_symbol(world, replace(symbol, destination=destination))

    label, value = f"{symbol.letter} leads to", "{},{}".format(*symbol.destination or ())
    description = f"The row and column where every action in {symbol.letter} leads"
    return Property(label, label, value, description, parse)


def _make_schedule_property(world: World) -> Property:
    def parse(text: str) -> World:
        return editing.set_change_steps(world, list(map(_parse_integer, text.split())))

    value = " ".join(map(str, world.change_steps))
    description = "The steps after which the map changes, such as 1000 3000"
    return Property(
        "changes at", "changes at", value, description, parse, display_text=value or "never"
    )


def _generate_text_properties(world: World) -> Iterator[Property]:
    rename = partial(editing.set_title_and_description, world, description=world.description)
    yield Property("name", "name", world.title, "The world's title", rename)
    describe = partial(editing.set_title_and_description, world, world.title or world.base_name)
    yield Property(
        "about", "about", world.description, "A line of description, for the help", describe
    )
