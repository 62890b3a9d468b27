"""Parse a world from TOML. Every error is reported at its line and column."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import HALF_WIDTH_TRANSLATION, locate_offset, normalize_symbol, sanitize_line
from tdtui.settings import SETTINGS
from tdtui.worlds.definition import REWARD_ATTRIBUTE_BY_KEY
from tdtui.worlds.formats.delimited import ParseError
from tdtui.worlds.formats.legend import Alphabet, Legend, parse_legend
from tdtui.worlds.formats.text_map import ParsedMap, parse_map
from tdtui.worlds.formats.toml_locations import SourceMap
from tdtui.worlds.grid import SYMBOL_BY_KIND, MapChange, Symbol, Wind, World
from tdtui.worlds.validation import (
    check_change_count,
    validate_rewards,
    validate_symbols,
    validate_world,
)
from tdtui.worlds.value_validation import KeyPath, UnknownKeyError, ValidationError

TOP_LEVEL_KEYS = ("name", "about", "map", "moves", "stay", "slip", "gusts", "goal-ends", "exits")
TABLE_KEYS = ("wind", "rewards", "symbols", "legend", "defaults", "change")
WIND_KEYS = ("direction", "columns", "rows")
CHANGE_KEYS = ("step", "map")
REWARD_KEYS = tuple(REWARD_ATTRIBUTE_BY_KEY)
# The top-level keys whose values become attributes of the world unchanged.
_ATTRIBUTE_BY_KEY = {
    "moves": "move_count",
    "stay": "can_stay",
    "slip": "slip",
    "gusts": "gusts",
    "goal-ends": "is_goal_terminal",
    "exits": "has_exits",
}
SECTION_HINT_BY_KEY = {
    **dict.fromkeys(WIND_KEYS, "under [wind]"),
    **dict.fromkeys(REWARD_KEYS, "under [rewards]"),
    **dict.fromkeys(SETTINGS, "under [defaults]"),
    "step-reward": "under [rewards], as step",
    **dict.fromkeys(TOP_LEVEL_KEYS, "above the first [table]"),
}


def parse_toml_world(text: str, name: str, legend: Legend) -> World:
    """Parse the TOML `text` as a world called `name`. `legend` overrides its [legend] table."""
    data = parse_toml(text)
    try:
        return _build_world(data, text, name, legend)
    except ValidationError as error:
        raise make_parse_error(error, text, data) from None


def make_parse_error(error: ValidationError, text: str, data: dict[str, Any]) -> ParseError:
    """Return `error` at the position of its key path in `text`, which parses to `data`."""
    return ParseError(str(error), *locate_offset(text, _locate_error(error, text, data)))


def parse_toml(text: str) -> dict[str, Any]:
    """Parse `text` with tomllib. Raise ParseError, with a suggested fix, for invalid syntax."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line, column, is_at_end = error.lineno, error.colno, error.pos >= len(error.doc)
        if is_at_end:  # point at the last character, not at trailing blank lines
            line, column = locate_offset(text, len(text.rstrip()))
        advice = _suggest_syntax_fix(text.split("\n")[line - 1], error.msg, is_at_end)
        raise ParseError(
            f"this is not valid TOML: {sanitize_line(error.msg)[:80]}. {advice}", line, column
        ) from None
    except ValueError, RecursionError:
        raise ParseError("a number is too long or brackets nest too deeply.", 1, 1) from None


def _suggest_syntax_fix(line: str, cause: str, is_at_end: bool) -> str:
    """Suggest a fix for the source `line` on which tomllib reported `cause`."""
    if re.search("[“”‘’]", line):
        return 'Use straight quotes: "like this".'
    if re.search(r"[−–]\d", line):
        return "Write a minus sign with the hyphen key: -1."
    if re.search(r"=\s*(True|False|TRUE|FALSE|yes|no)\b", line):
        return "Write true or false, in small letters."
    if re.search(r"\d\s*%", line):
        return "Write a probability as a decimal: 0.2 for 20%."
    if line.startswith("```"):
        return "Delete the lines that begin with ```."
    if "\xa0" in line:
        return "This line has a no-break space, as web pages leave. Type its spaces again."
    if line != line.translate(HALF_WIDTH_TRANSLATION):
        return "Type keys, numbers, spaces and punctuation in half-width."
    if re.search(r"=\s*\d+\s*/", line):
        return 'Put a fraction in quotes: "2/3".'
    if re.search(r"=\s*[-+]?(\d+,\d|\.\d)", line):
        return "Write a decimal like this: 0.5."
    if "twice" in cause or "overwrite" in cause:
        return "Give each key once, and start each of several tables with [[wind]] or [[change]]."
    if "array" in cause:
        return "Write a list like this: [0, 1, 2]."
    if is_at_end and "Unterminated" in cause:
        return "Close the quotes that were opened."
    return 'Write key = value, with text in "quotes" and the map between two lines of """.'


def _locate_error(error: ValidationError, text: str, data: dict[str, Any]) -> int:
    """Return the offset in `text` of the key path of `error`, or of its nearest ancestor."""
    source_map, key_path = SourceMap(text), error.key_path
    if key_path[:1] in (("wind",), ("change",)) and isinstance(data[str(key_path[0])], dict):
        key_path = (key_path[0], *key_path[2:])  # a lone [wind] or [change] has no index
    if key_path[:1] == ("symbols",) and len(key_path) > 2 and key_path[1] not in data["symbols"]:
        spellings = {normalize_symbol(letter): letter for letter in data["symbols"]}
        key_path = ("symbols", spellings.get(str(key_path[1]), ""), *key_path[2:])
    offsets = (
        source_map.value_offsets | source_map.key_offsets
        if isinstance(error, UnknownKeyError)
        else source_map.key_offsets | source_map.value_offsets
    )
    while key_path and key_path not in offsets:
        key_path = key_path[:-1]
    return offsets.get(key_path, 0)


def _build_world(data: dict[str, Any], text: str, name: str, legend: Legend) -> World:
    """Build and validate the world `name` from `data`, which is the TOML `text` parsed."""
    validate_table(data, (), TOP_LEVEL_KEYS + TABLE_KEYS)
    reward_table = validate_table(data.get("rewards", {}), ("rewards",), REWARD_KEYS)
    defaults = validate_table(data.get("defaults", {}), ("defaults",))
    for key in filter(defaults.__contains__, TOP_LEVEL_KEYS):
        raise UnknownKeyError(
            f"{key} belongs {SECTION_HINT_BY_KEY[key]}. Move it there.", ("defaults", key)
        )
    symbol_tables = {
        letter: validate_table(table, ("symbols", letter), ("name", "reward", "ends", "to"))
        for letter, table in validate_table(data.get("symbols", {}), ("symbols",)).items()
    }
    if "map" not in data:
        raise ValidationError('there is no map. Add map = """, then rows such as S..G, then """.')
    rewards = validate_rewards(reward_table)
    symbols = validate_symbols(
        Symbol(
            letter,
            symbol_table.get("reward", rewards.step),
            symbol_table.get("ends", False),
            symbol_table.get("name", ""),
            symbol_table.get("to"),
            inherits_reward="reward" not in symbol_table,
        )
        for letter, symbol_table in symbol_tables.items()
    )
    alphabet = Alphabet(_parse_legend_table(data) | legend, (symbol.letter for symbol in symbols))
    winds, change_tables = _get_table_array(data, "wind"), _get_table_array(data, "change")
    parsed_map = _parse_map_value(data["map"], ("map",), alphabet, text)
    check_change_count(len(change_tables), sum(map(len, parsed_map.rows)))
    changes, parse_warnings = [], list(parsed_map.parse_warnings)
    for index, table in enumerate(change_tables):
        key_path = ("change", index) if isinstance(data["change"], list) else ("change",)
        if len(validate_table(table, ("change", index), CHANGE_KEYS)) < len(CHANGE_KEYS):
            raise ValidationError(
                "a change needs a step, such as step = 1000, and a map.", ("change", index)
            )
        later_map = _parse_map_value(table["map"], (*key_path, "map"), alphabet, text)
        changes.append(MapChange(table["step"], later_map.rows))
        parse_warnings += later_map.parse_warnings
    world = World(
        name,
        parsed_map.rows,
        parse_warnings=tuple(dict.fromkeys(parse_warnings)),
        changes=tuple(changes),
        title=data.get("name", ""),
        description=data.get("about", ""),
        winds=tuple(_parse_wind(wind, ("wind", index)) for index, wind in enumerate(winds)),
        rewards=rewards,
        symbols=symbols,
        defaults=defaults,
    )
    options = {name: data[key] for key, name in _ATTRIBUTE_BY_KEY.items() if key in data}
    return validate_world(replace(world, **options))


def _get_table_array(data: dict[str, Any], key: str) -> list[Any]:
    """Return the [[`key`]] tables of `data`, or its lone [`key`] table in a list."""
    tables = data.get(key, [])
    return tables if isinstance(tables, list) else [tables]


def validate_table(
    value: object, key_path: KeyPath, allowed_keys: Sequence[str] | None = None
) -> dict[str, Any]:
    """Return `value`, at `key_path`, if it is a table with only `allowed_keys` (None: any)."""
    if not isinstance(value, dict):
        header = sanitize_line(".".join(part for part in key_path if isinstance(part, str)))[:40]
        keys = f", with the keys {', '.join(allowed_keys)}" if allowed_keys else ""
        raise ValidationError(
            f"{header} must be a table: write [{header}] on a line of its own{keys}.", key_path
        )
    for name in value:
        if allowed_keys is not None and name not in allowed_keys:
            message = str(make_unknown_name_error("key", name[:40], allowed_keys))
            if key_path[:1] == ("change",):
                message = f"a change has only a step and a map, not {sanitize_line(name)[:40]}."
            elif name in SECTION_HINT_BY_KEY:
                message = f"{name} belongs {SECTION_HINT_BY_KEY[name]}. Move it there."
            raise UnknownKeyError(message, (*key_path, name))
    return value


def _parse_legend_table(data: dict[str, Any]) -> Legend:
    """Parse the [legend] table of `data`, which maps each kind of cell to one or more symbols."""
    entries: list[str] = []
    legend: Legend = {}
    for kind, symbols in validate_table(
        data.get("legend", {}), ("legend",), tuple(SYMBOL_BY_KIND)
    ).items():
        entries += [
            f"{kind}={symbol}" for symbol in (symbols if isinstance(symbols, list) else [symbols])
        ]
        try:
            legend = parse_legend(entries)
        except InputError as error:
            raise ValidationError(str(error), ("legend", kind)) from None
    return legend


def _parse_wind(value: object, key_path: KeyPath) -> Wind:
    """Parse `value`, one [wind] table. `key_path` locates it in errors."""
    table = validate_table(value, key_path, WIND_KEYS)
    if "direction" not in table:
        raise ValidationError(
            'the wind has no direction. Add one, such as direction = "up".', key_path
        )
    if ("columns" in table) == ("rows" in table):
        raise ValidationError(
            "a wind needs either columns = [...] or rows = [...]. For both, write two [[wind]].",
            key_path,
        )
    axis: Literal["column", "row"] = "column" if "columns" in table else "row"
    strengths, direction = table[f"{axis}s"], table["direction"]
    if not isinstance(strengths, list):
        raise ValidationError(
            f"{axis}s must be a list, such as [0, 1, 2].", (*key_path, f"{axis}s")
        )
    return Wind(
        normalize_symbol(direction).lower() if isinstance(direction, str) else direction,
        axis,
        (*strengths,),
    )


def _parse_map_value(value: object, key_path: KeyPath, alphabet: Alphabet, text: str) -> ParsedMap:
    """Parse `value`, the map at `key_path`, as a string or a list of rows.

    Errors have positions in the TOML `text`.
    """
    pieces: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(piece, str) for piece in pieces):
        raise ValidationError('map must be rows of symbols between two lines of """.', key_path)
    try:
        return parse_map("\n".join(pieces), alphabet, is_standalone=False)
    except ParseError as error:
        values = SourceMap(text).value_offsets
        is_list_item = (*key_path, error.line - 1) in values
        piece = pieces[error.line - 1] if is_list_item else "\n".join(pieces)
        start = values[(*key_path, error.line - 1) if is_list_item else key_path]
        opening = re.compile("(\"\"\"|''')\n?|.").match(text, start)
        if not opening or not text.startswith(piece, opening.end()):  # it is written with escapes
            location = f"in row {error.line}, column {error.column} of the map,"
            raise ValidationError(f"{location} {error}", key_path) from None
        line, column = locate_offset(text, opening.end())
        if is_list_item or error.line == 1:
            raise ParseError(str(error), line, column + error.column - 1) from None
        raise ParseError(str(error), line + error.line - 1, error.column) from None
