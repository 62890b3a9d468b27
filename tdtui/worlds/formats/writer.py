"""Write a world to a file that reads back as the same world."""

import csv
import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tdtui.errors import InputError
from tdtui.filesystem import write_atomically
from tdtui.formatting import escape_csv_formula, format_float, format_probability, sanitize_line
from tdtui.worlds.editing import drop_explicit_transitions
from tdtui.worlds.formats.legend import parse_legend
from tdtui.worlds.formats.text_file import read_text_file
from tdtui.worlds.formats.toml_locations import has_comments
from tdtui.worlds.grid import RandomReward, Rewards, World
from tdtui.worlds.load import WORLD_SUFFIXES
from tdtui.worlds.parser import parse_world
from tdtui.worlds.validation import validate_world


def save_world(world: World, path: str | os.PathLike[str], overwrite: bool = True) -> None:
    """Write `world` to `path`, in the format of its suffix. See `describe_overwrite_loss` first."""
    path = Path(path)
    text = format_world_file(world, path)
    # Without a byte-order mark, Excel garbles a title that is not ASCII.
    needs_bom = path.suffix.lower() == ".csv" and not text.isascii()
    write_atomically(path, text.encode("utf-8-sig" if needs_bom else "utf-8"), overwrite)


def format_world_file(world: World, path: Path) -> str:
    """Return the text that `save_world` would write to `path`, or raise its InputError."""
    world, suffix = validate_world(drop_explicit_transitions(world)), path.suffix.lower()
    title = "" if world.title == sanitize_line(path.stem) else world.title
    if suffix == ".toml":
        return _format_toml(world, title)
    advice = f"Save it as {sanitize_line(path.stem) or 'world'}.toml."
    if suffix not in WORLD_SUFFIXES:
        raise InputError(
            f"a world's file name ends in one of {', '.join(WORLD_SUFFIXES)}. {advice}"
        )
    if extras := _list_toml_only_features(world):
        raise InputError(f"a {suffix} file cannot hold this world's {', '.join(extras)}. {advice}")
    if suffix == ".txt":
        text = "".join(f"{row}\n" for row in world.rows)
        if title:
            text = f"{title}\n\n{text}"
    else:
        text = _format_delimited(world, title, "," if suffix == ".csv" else "\t")
    if title and not _is_round_trip_exact(text, path, world):
        raise InputError(f"in a {suffix} file this world's title would be misread. {advice}")
    return text


def describe_overwrite_loss(
    path: str | os.PathLike[str], legend: Mapping[str, str] | Sequence[str] | None = None
) -> str | None:
    """Describe what overwriting `path` would lose besides the edits (its comments, say), or return
    None.
    """
    path = Path(path)
    if not os.path.lexists(path):
        return None
    try:
        text = read_text_file(path)
        if not text.strip():
            return None
        world = parse_world(text, path, parse_legend(legend))
    except InputError:
        return "all that it holds, which is not a world that tdtui can read"
    if not isinstance(world, World):
        return "its states and transitions"
    if path.suffix.lower() == ".toml" and has_comments(text):
        return "its comments and layout"
    if path.suffix.lower() in WORLD_SUFFIXES and format_world_file(world, path).strip(
        "\n"
    ) == text.strip("\n"):
        return None
    return "its own symbols and layout" if legend else "its layout"


def _list_toml_only_features(world: World) -> list[str]:
    """Name the features of `world` that a .txt, .csv or .tsv file cannot store."""
    extras = {
        "wind": world.winds,
        "gusts": world.gusts,
        "slip": world.slip,
        "moves": world.move_count != 4 or world.can_stay,
        "rewards": world.rewards != Rewards(),
        "own symbols": world.symbols,
        "goal that ends nothing": not world.is_goal_terminal,
        "exits": world.has_exits,
        "scheduled changes": world.changes,
        "default settings": world.defaults,
        "description": world.description,
    }
    return [name for name, present in extras.items() if present]


def _is_round_trip_exact(text: str, path: Path, world: World) -> bool:
    """Test whether parsing `text` gives back the title and rows of `world`."""
    try:
        parsed = parse_world(text, path, {})
    except InputError:
        return False
    return isinstance(parsed, World) and (parsed.title, parsed.rows) == (world.title, world.rows)


def _format_delimited(world: World, title: str, delimiter: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    if title:
        writer.writerows([[escape_csv_formula(title)], []])
    writer.writerows(world.rows)
    return text.getvalue()


def _format_toml(world: World, title: str) -> str:
    """Format `world` as TOML, with `title` as its name key, omitting most default values."""
    top_level: dict[str, object] = {
        "name": title,
        "about": world.description,
        "moves": world.move_count if world.move_count != 4 else None,
        "stay": world.can_stay,
        "exits": world.has_exits,
        "slip": _encode_probability(world.slip),
        "gusts": _encode_probability(world.gusts),
    }
    top_level = {key: value for key, value in top_level.items() if value}
    if not world.is_goal_terminal:
        top_level["goal-ends"] = False
    blocks = [_format_pairs(top_level) + _format_map(world.rows)]
    for wind in world.winds:
        header = "[wind]\n" if len(world.winds) == 1 else "[[wind]]\n"
        pairs = {"direction": wind.direction, f"{wind.axis}s": wind.strengths}
        blocks.append(header + _format_pairs(pairs))
    default_rewards = Rewards().by_key
    reward_pairs = {
        key: reward
        for key, reward in world.rewards.by_key.items()
        if key in ("step", "goal") or reward != default_rewards[key]
    }
    if world.rewards != Rewards():
        blocks.append("[rewards]\n" + _format_pairs(reward_pairs))
    for symbol in world.symbols:
        name_pair = {"name": symbol.name} if symbol.name else {}
        effect = {"to": symbol.destination} if symbol.destination else {"ends": symbol.is_terminal}
        reward_pair = {} if symbol.inherits_reward else {"reward": symbol.reward}
        pairs_of_symbol = {**name_pair, **reward_pair, **effect}
        blocks.append(f"[symbols.{_format_key(symbol.letter)}]\n" + _format_pairs(pairs_of_symbol))
    if world.defaults:
        blocks.append("[defaults]\n" + _format_pairs(world.defaults))
    for change in world.changes:
        blocks.append(f"[[change]]\nstep = {change.step}\n{_format_map(change.rows)}")
    return "\n".join(blocks)


def _format_map(rows: Sequence[str]) -> str:
    return "\n".join(['map = """', *rows, '"""\n'])


def _encode_probability(probability: float) -> float | str:
    """Return `probability` as a TOML value: a string if it is best written as a fraction."""
    text = format_probability(probability)
    return text if "/" in text else probability


def _format_pairs(pairs: Mapping[str, object]) -> str:
    return "".join(f"{_format_key(key)} = {_format_value(value)}\n" for key, value in pairs.items())


def _format_key(key: str) -> str:
    """Format `key` for TOML, with quotes unless it is a valid bare key."""
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _format_value(key)


def _format_value(value: object) -> str:
    """Format `value`, a scalar, a tuple or a RandomReward, as a TOML value."""
    if isinstance(value, RandomReward):
        if value.is_uniform:
            return _format_value(value.values)
        probabilities = tuple(map(_encode_probability, value.probabilities))
        values = _format_value(value.values)
        return f"{{ values = {values}, chances = {_format_value(probabilities)} }}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    # For text without control characters, booleans and whole numbers, JSON is also TOML.
    return (
        format_float(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    )
