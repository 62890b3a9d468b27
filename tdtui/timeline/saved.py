"""Saving a run and opening it again. docs/reference/saved-runs.md describes the format."""

from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from tdtui.errors import InputError
from tdtui.filesystem import write_atomically
from tdtui.formatting import format_repr, sanitize_text
from tdtui.learning.learner import Learner
from tdtui.settings import MAX_EPISODES
from tdtui.timeline.archive import (
    ZIP_MAGIC,
    ArchiveReader,
    NamedArrays,
    pack_archive,
    read_field,
    read_int,
)
from tdtui.timeline.breakpoints import MAX_BREAKPOINTS, parse_breakpoint
from tdtui.timeline.edit_serialization import deserialize_edit, serialize_edit
from tdtui.timeline.edits import (
    Change,
    Drive,
    EditWorld,
    LoggedEdit,
    validate_edit,
)
from tdtui.timeline.jobs import Job
from tdtui.timeline.race import Race, drop_cached_table
from tdtui.timeline.replay import rebuild
from tdtui.timeline.run import Run
from tdtui.timeline.saved_history import SavedHistory, SavedSnapshot
from tdtui.timeline.snapshot import (
    MAX_TICK,
    deserialize_variants,
    has_memory,
    read_snapshot,
    serialize_settings,
    serialize_snapshot,
)
from tdtui.timeline.user_rule_metadata import (
    migrate_parameter_keys,
    register_placeholder_rules,
    serialize_rules,
)
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

SAVED_RUN_SUFFIX = ".tdrun"
FORMAT_NAME, FORMAT_VERSION = "tdtui run", 2
MAX_RESUMED_SNAPSHOTS = 32
_MAX_ERROR_LENGTH = 300  # characters; a message may quote the file's contents


def save_run(run: Run, path: str | PathLike[str], overwrite: bool = False) -> None:
    write_atomically(Path(path), pack_archive(*encode_run(run)), overwrite)
    run.mark_saved()


def require_savable(run: Run) -> None:
    """Raise InputError if `run` cannot be saved."""
    if any(type(lane) is not Learner for lane in run.lanes):
        raise InputError("a recorded trace cannot be saved as a run. Open the trace itself again.")
    if run.lanes[0].settings.leader:
        raise InputError("a run cannot be saved without the lane whose steps it takes.")


def encode_run(run: Run) -> tuple[object, NamedArrays]:
    """Return the JSON data and the arrays of `run`. The arrays may be views of its live tables."""
    require_savable(run)
    start, (*resumed, present) = _select_snapshots(run)
    if len(resumed) > MAX_RESUMED_SNAPSHOTS:
        raise InputError(
            f"this run has been saved {MAX_RESUMED_SNAPSHOTS} times without its history. "
            "Let the history be rebuilt, or replay it under today's rule, and then save it."
        )
    arrays: NamedArrays = {}

    def encode_snapshot(snapshot: SavedSnapshot, name: str) -> dict[str, Any]:
        data, snapshot_arrays = serialize_snapshot(snapshot.race, name, snapshot.has_memory)
        arrays.update(snapshot_arrays)
        if not isinstance(run.initial_world, World) and snapshot.race.world == run.initial_world:
            data["world"] = None  # a table of transitions may take many megabytes
        return data | {"edits": snapshot.edit_count}

    data = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "rules": serialize_rules(run.algorithms),
        "world": serialize_world(run.initial_world),
        "variants": [serialize_settings(settings) for settings in run.initial_variants],
        "edits": [{"tick": logged.tick} | serialize_edit(logged.edit) for logged in run.all_edits],
        "start": encode_snapshot(start, "start") if start else None,
        "resumed": [
            encode_snapshot(snapshot, f"resumed/{index}") for index, snapshot in enumerate(resumed)
        ],
        "present": encode_snapshot(present, "present"),
        "frontier": {"tick": run.frontier_tick, "episodes": run.frontier_episode_count},
        "breakpoints": [breakpoint.text for breakpoint in run.breakpoints],
    }
    return data, arrays


def _select_snapshots(run: Run) -> tuple[SavedSnapshot | None, Sequence[SavedSnapshot]]:
    """Return the snapshot to replay from, and those that a replay must match, oldest first."""
    history, saved_history = run.history, run.saved_history
    if saved_history is None:
        start = SavedSnapshot(history.checkpoints.races[0], 0, True) if run.earliest_tick else None
        return start, [SavedSnapshot(history.present, history.present.applied_edit_count, True)]
    if not run.has_advanced:
        return saved_history.start, saved_history.resumed
    present = SavedSnapshot(
        history.present, len(saved_history.edits) + history.present.applied_edit_count, True
    )
    return saved_history.start, [*saved_history.resumed, present]


def is_saved_run(path: str | PathLike[str]) -> bool:
    """Test the suffix or the first bytes of `path`, without validating the contents."""
    return Path(path).suffix.lower() == SAVED_RUN_SUFFIX or _has_zip_magic(Path(path))


def open_run(path: str | PathLike[str]) -> Job[Run]:
    """Open the saved run at `path`, and rebuild its history."""
    run = open_saved(path)
    yield from rebuild(run)
    return run


def _has_zip_magic(path: Path) -> bool:
    try:
        if not path.is_file():  # reading from a pipe would consume its data
            return False
        with path.open("rb") as file:
            return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
    except OSError, ValueError:
        return False


def _make_damaged_file_error(path: Path, error: InputError) -> InputError:
    return InputError(
        sanitize_text(
            f"{path} is damaged: {str(error)[:_MAX_ERROR_LENGTH]} Try another copy of it."
        )
    )


def open_saved(path: str | PathLike[str]) -> Run:
    """Open the run at `path` at its saved values. `replay.rebuild` then restores its history."""
    path, display_path = Path(path), sanitize_text(str(path))
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {display_path}: {error.strerror}.") from None
    if not _has_zip_magic(path):
        raise InputError(
            f"{display_path} is not a saved run, which is a zip file that the app writes."
        )
    try:
        with closing(ArchiveReader(path)) as archive:
            data = archive.read_json()
            if (format_name := read_field(data, "format", str)) != FORMAT_NAME:
                raise InputError(
                    f"'format' must be {FORMAT_NAME!r}, not {format_repr(format_name)}."
                )
            version = read_int(data, "version", 1, MAX_TICK)
            if version <= FORMAT_VERSION:
                return _decode_run(archive, data)
    except InputError as error:
        raise _make_damaged_file_error(path, error) from None
    raise InputError(
        f"{display_path} is in version {version} of the format, from a newer tdtui. "
        f"This one reads up to version {FORMAT_VERSION}. Update tdtui to open it."
    )


def _decode_run(archive: ArchiveReader, data: Any) -> Run:
    """Build a run at its saved tick from the JSON `data` and the arrays of `archive`.

    Raise InputError if any part is invalid. The earlier history is not replayed.
    """
    register_placeholder_rules(_read_optional_list(data, "rules"))
    migrate_parameter_keys(data)
    world = deserialize_world(read_field(data, "world", dict))
    variants = deserialize_variants(read_field(data, "variants", list))
    Run.of(world, variants)  # raises InputError for settings that no run can start with
    worlds = [world]

    def read_race(record: Any, name: str) -> Race:
        """Read the snapshot `record`, whose arrays are under the prefix `name`."""
        snapshot_world = world
        if not (isinstance(record, dict) and record.get("world", {}) is None):
            snapshot_world = deserialize_world(read_field(record, "world", dict))
        # The same object, so that the world's table is made only once.
        snapshot_world = next(
            (known_world for known_world in reversed(worlds) if known_world == snapshot_world),
            snapshot_world,
        )
        race = read_snapshot(archive, record, snapshot_world, name)
        if len(race.lanes) != len(variants):
            raise InputError(
                f"'{name}' has {len(race.lanes)} lanes, but 'variants' has {len(variants)}."
            )
        return race

    start = None
    if data.get("start") is not None:
        start = SavedSnapshot(read_race(data["start"], "start"), 0, has_memory(data["start"]))
    edits = _read_edits(data, start.race.world if start else world, start, len(variants))
    worlds += [logged.edit.world for logged in edits if isinstance(logged.edit, EditWorld)]

    records = {
        f"resumed/{i}": record for i, record in enumerate(_read_optional_list(data, "resumed"))
    }
    if len(records) > MAX_RESUMED_SNAPSHOTS:
        raise InputError(
            f"'resumed' must have at most {MAX_RESUMED_SNAPSHOTS} snapshots, not {len(records):,}."
        )
    resumed: list[SavedSnapshot] = []
    for name, record in (records | {"present": read_field(data, "present", dict)}).items():
        race = read_race(record, name)
        snapshot = SavedSnapshot(race, _read_edit_count(race, record, edits), has_memory(record))
        previous = resumed[-1] if resumed else start
        if previous and (
            previous.race.tick > race.tick or previous.edit_count > snapshot.edit_count
        ):
            raise InputError(f"{name!r} has a lower 'tick' or 'edits' than the snapshot before it.")
        resumed.append(snapshot)

    present = resumed[-1]
    future = edits[present.edit_count :]
    _validate_edits(future, present.race.world, len(variants))
    run = Run(present.race.copy().lanes, present.race.tick)
    run.initial_world, run.initial_variants = world, variants
    run.saved_history = SavedHistory(start, tuple(resumed), tuple(edits[: present.edit_count]))
    run.edits.extend(future)
    run.history.frontier_tick, run.history.frontier_episode_count = _read_frontier(data, run)
    texts = read_field(data, "breakpoints", list)
    if len(texts) > MAX_BREAKPOINTS or not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"'breakpoints' must be a list of at most {MAX_BREAKPOINTS} strings, "
            f"not {format_repr(texts)}."
        )
    # A cell is not validated, since the grid may have been edited after the breakpoint was set.
    named_world = None if isinstance(world, World) else world
    run.breakpoints = [parse_breakpoint(text, named_world) for text in texts]
    run.mark_saved()
    return run


def _read_optional_list(data: Any, name: str) -> list[Any]:
    return read_field(data, name, list) if name in data else []


def _read_edits(
    data: Any, world: MDP, start: SavedSnapshot | None, lane_count: int
) -> list[LoggedEdit]:
    """Read and validate the edit log. Episode counts are 0 until the edits are replayed."""
    edits, tick = [], start.race.tick if start else 0
    for record in read_field(data, "edits", list):
        edit = deserialize_edit(record)
        tick = read_int(record, "tick", tick + 1 if isinstance(edit, Drive) else tick, MAX_TICK)
        edits.append(LoggedEdit(tick, 0, edit))
    _validate_edits(edits, world, lane_count)
    return edits


def _validate_edits(edits: Sequence[LoggedEdit], world: MDP, lane_count: int) -> None:
    """Validate each of `edits` against the world in effect at its tick, starting from `world`."""
    first = world
    for logged in edits:
        validate_edit(logged.edit, world, lane_count)
        if isinstance(logged.edit, EditWorld):
            if world is not first:
                drop_cached_table(world)
            world = logged.edit.world


def _read_edit_count(race: Race, record: Any, edits: Sequence[LoggedEdit]) -> int:
    """Read how many of `edits` precede the snapshot `record`. More may follow at the same tick."""
    minimum = sum(1 for logged in edits if logged.tick < race.tick)
    maximum = sum(1 for logged in edits if logged.tick <= race.tick)
    return read_int(record, "edits", minimum, maximum) if "edits" in record else maximum


def _read_frontier(data: Any, run: Run) -> tuple[int, int]:
    """Read and validate the furthest tick and episode count that `run` had reached."""
    last_edit = run.edits[-1].tick if run.edits else 0
    tick = read_int(data.get("frontier"), "tick", max(run.tick, last_edit), MAX_TICK)
    episodes = read_int(data["frontier"], "episodes", run.episode_count, MAX_EPISODES)
    limits = [lane.settings.max_steps for lane in run.lanes]
    for logged in run.edits:
        if isinstance(logged.edit, Change) and logged.edit.key == "max-steps":
            limits.append(int(logged.edit.value))
    if tick - run.tick > (episodes - run.episode_count + 1) * max(limits):
        raise InputError(
            f"frontier.tick is {tick:,}, more steps than frontier.episodes ({episodes:,}) allows."
        )
    return tick, episodes
