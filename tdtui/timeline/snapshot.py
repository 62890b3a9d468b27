"""Serialization of a race at one tick, to verify a replay against or to resume from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.learning import serialization
from tdtui.learning.learner import Learner
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.learning.mutation import replace_settings
from tdtui.learning.totals import PAGE_LENGTH, pack_rows
from tdtui.settings import MAX_EPISODES, Settings
from tdtui.timeline.archive import (
    FLOAT_DTYPE,
    INT_DTYPE,
    ArchiveReader,
    NamedArrays,
    read_field,
    read_float,
    read_int,
)
from tdtui.timeline.race import Race, validate_lane_count
from tdtui.worlds.formats.serialization import serialize_world
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray, IntArray

MAX_TICK = 10**15
MAX_EXACT_EPISODES = 20_000  # a longer curve is subsampled, except for its end
_MAX_LIST_LENGTH = 10_000_000  # a window holds one episode at most
_INTEGER_MAXIMA = {"step": MAX_TICK, "episodes": MAX_EPISODES, "t": MAX_TICK, "falls": MAX_TICK}
_INTEGER_MAXIMA |= {"alpha_age": MAX_EPISODES, "epsilon_age": MAX_EPISODES, "coins": 2**32}
_FLOAT_BOUNDS = {"earned": (-1e300, 1e300), "alpha": (0, 1), "epsilon": (0, 1), "draw": (0, 1)}
_BOOLEAN_KEYS = ("diverged", "rewarded")


def serialize_settings(settings: Settings) -> dict[str, object]:
    return {**settings.to_data(), "follows": settings.leader is not None}


def deserialize_variants(records: Sequence[Any]) -> list[Settings]:
    """Parse one variant per record. One with `follows` gets the first variant as its leader."""
    validate_lane_count(len(records))
    variants: list[Settings] = []
    for record in records:
        if not isinstance(record, dict):
            raise InputError(
                f"each entry of 'variants' must be an object, not {format_repr(record)}."
            )
        values = dict(record)
        leader = variants[0] if values.pop("follows", False) and variants else None
        variants.append(replace(Settings().replace_values(values), leader=leader))
    return variants


def serialize_snapshot(
    race: Race, name: str, include_memory: bool = True
) -> tuple[dict[str, Any], NamedArrays]:
    """Return the JSON data of `race`, and its arrays under the prefix `name`."""
    lanes = []
    arrays: NamedArrays = {}
    for index, learner in enumerate(race.lanes):
        data = serialization.get_scalars(learner)
        data |= {"settings": serialize_settings(learner.settings), "frozen": learner.is_frozen}
        data["rng"] = [f"{part:032x}" for part in serialization.get_generator_state(learner)]
        lane_arrays = serialization.get_tables(learner)
        for key, measure in serialization.MEASURE_BY_TOTALS_KEY.items():
            lane_arrays[key] = learner.get_totals(measure)[
                _select_stored_episodes(learner.episode_count)
            ]
        if include_memory:
            data["memory"], memory_arrays = _serialize_memory(learner)
            lane_arrays |= memory_arrays
        lanes.append(data)
        arrays |= {f"{name}/{index}/{key}": array for key, array in lane_arrays.items()}
    return {"tick": race.tick, "world": serialize_world(race.world), "lanes": lanes}, arrays


def _serialize_memory(learner: Learner) -> tuple[dict[str, Any], NamedArrays]:
    """Return the JSON data and the arrays of `learner`'s memory.

    Memory is the state besides its values: the next action, n-step window, traces and model.
    The key `shelf` is the inactive table, such as Q while the lane learns V.
    """
    lists, inactive_tables = (
        serialization.get_memory(learner),
        serialization.get_inactive_tables(learner),
    )
    data: dict[str, Any] = {name: len(rows) for name, rows in lists.items()}
    data |= {"goals": learner.goal_count, "shelf": inactive_tables is not None}
    arrays: NamedArrays = {name: rows for name, rows in lists.items() if len(rows)}
    arrays["td_errors"] = learner.td_errors
    if inactive_tables is not None:
        arrays["shelf"], arrays["shelf_visits"] = inactive_tables
    return data, arrays


def are_snapshots_equal(one: Race, other: Race) -> bool:
    """Compare two races bit for bit, except for their memory, which version 1 files omit."""
    data, arrays = serialize_snapshot(one, "", include_memory=False)
    other_data, other_arrays = serialize_snapshot(other, "", include_memory=False)
    if data != other_data or arrays.keys() != other_arrays.keys():
        return False
    return all(np.array_equal(arrays[key], other_arrays[key]) for key in arrays)


def has_memory(data: object) -> bool:
    """Return whether the snapshot `data` has each lane's next action, traces, window and model."""
    return all("memory" in lane for lane in read_field(data, "lanes", list))


def read_snapshot(archive: ArchiveReader, data: object, world: MDP, name: str) -> Race:
    """Restore a race in `world` from `data` and the members of `archive` under `name`.

    Raise InputError if its lanes could not be at the same tick.
    """
    lanes = read_field(data, "lanes", list)
    variants = deserialize_variants([read_field(lane, "settings", dict) for lane in lanes])
    learners = [
        _read_learner(archive, lane, world, settings, f"{name}/{index}/")
        for index, (lane, settings) in enumerate(zip(lanes, variants, strict=True))
    ]
    steps = [learner.step_count for learner in learners]
    race = Race(learners, read_int(data, "tick", max(steps), sum(steps)))
    for index, learner in enumerate(learners):
        has_overshot = learner.episode_count > race.episode_count + 1 or learner.episode_step_count
        is_out_of_step = (
            learner.step_count != steps[0] or learner.episode_count != learners[0].episode_count
        )
        if (race.is_lane_waiting(index) and has_overshot) or (
            learner.settings.leader and is_out_of_step
        ):
            raise InputError(f"the 'lanes' of {name!r} have inconsistent step or episode counts.")
    return race


def _select_stored_episodes(episode_count: int) -> IntArray:
    """Return the episodes whose totals are stored: all, or a subsample and the most recent."""
    if episode_count <= MAX_EXACT_EPISODES:
        return np.arange(episode_count + 1)
    half = MAX_EXACT_EPISODES // 2
    subsample = np.arange(half) * (episode_count - half) // half
    return np.concatenate([subsample, np.arange(episode_count - half, episode_count + 1)])


def _read_learner(
    archive: ArchiveReader, data: Any, world: MDP, settings: Settings, prefix: str
) -> Learner:
    """Restore and validate a learner from `data` and the members of `archive` under `prefix`."""
    # Use replace_settings, since edits can reach settings that the constructor rejects.
    learner = Learner(world, replace(settings, policy="random", leader=None))
    replace_settings(learner, settings)
    learner.set_policy_frozen(read_field(data, "frozen", bool))
    scalars: dict[str, Any] = {
        key: read_int(data, key, 0, maximum) for key, maximum in _INTEGER_MAXIMA.items()
    }
    scalars |= {key: read_float(data, key, *bounds) for key, bounds in _FLOAT_BOUNDS.items()}
    scalars |= {key: read_field(data, key, bool) for key in _BOOLEAN_KEYS}
    serialization.set_scalars(
        learner, scalars | {"S": read_int(data, "S", 0, world.state_count - 1)}
    )
    if not learner.world.table.is_actionable[learner.state]:
        raise InputError(f"'S' is {world.format_state(learner.state)}, where no agent can act.")

    try:
        serialization.set_generator_state(
            learner, *(int(part, 16) for part in read_field(data, "rng", list))
        )
    except TypeError, ValueError, OverflowError:
        raise InputError(
            f"'rng' must be two hexadecimal numbers of 128 bits, not {format_repr(data['rng'])}."
        ) from None

    def read_table(key: str, template: Any) -> Any:
        """Read the array `key`, which must have the shape and number type of `template`."""
        return archive.read_array(
            prefix + key, FLOAT_DTYPE if template.dtype.kind == "f" else INT_DTYPE, *template.shape
        )

    serialization.set_tables(learner, read_table)
    if learner.visits.max() > learner.step_count:
        raise InputError(
            f"{prefix}visits has a count of {learner.visits.max():,}, "
            f"but 'step' is only {learner.step_count:,}."
        )

    stored_episodes = _select_stored_episodes(learner.episode_count)
    stored_totals = {
        measure: read_table(key, learner.get_totals(measure)[: len(stored_episodes)])
        for key, measure in serialization.MEASURE_BY_TOTALS_KEY.items()
    }
    _interpolate_totals(learner, stored_episodes, stored_totals)
    steps = stored_totals["length"]
    if (np.diff(steps) <= 0).any() or steps[-1] + learner.episode_step_count != learner.step_count:
        raise InputError(
            f"{prefix}steps must increase and add up to 'step' ({learner.step_count:,})."
        )
    if "memory" in data:
        _read_memory(archive, read_field(data, "memory", dict), learner, prefix)
    return learner


def _interpolate_totals(
    learner: Learner, stored_episodes: IntArray, stored_totals: dict[str, FloatArray]
) -> None:
    """Write all of `learner`'s totals, a page at a time, from those at `stored_episodes`."""
    for start in range(1, learner.episode_count + 1, PAGE_LENGTH):
        episodes = np.arange(start, min(start + PAGE_LENGTH, learner.episode_count + 1))
        returns, steps, falls = (
            np.interp(episodes, stored_episodes, stored_totals[measure])
            for measure in CUMULATIVE_MEASURES
        )
        learner.totals.write_rows(start, pack_rows(returns, steps, falls))


def _read_memory(
    archive: ArchiveReader, data: dict[str, Any], learner: Learner, prefix: str
) -> None:
    """Restore into `learner` what `_serialize_memory` wrote to `data` and under `prefix`."""
    lists = {}
    for name, columns in serialization.get_memory_bounds(learner).items():
        length = read_int(data, name, 0, _MAX_LIST_LENGTH) if name in data else 0
        lists[name] = _read_list(archive, prefix + name, length, columns)
    serialization.set_memory(learner, lists)
    serialization.set_goal_count(learner, read_int(data, "goals", 0, learner.step_count))
    states, actions = learner.world.table.shape
    learner.td_errors[:] = archive.read_array(prefix + "td_errors", FLOAT_DTYPE, states)
    if read_field(data, "shelf", bool):
        width = actions if learner.algorithm.value_kind == "V" else 1
        values = archive.read_array(prefix + "shelf", FLOAT_DTYPE, states, width)
        visits = archive.read_array(prefix + "shelf_visits", INT_DTYPE, states, width)
        serialization.set_inactive_tables(learner, values, visits)


def _read_list(
    archive: ArchiveReader, name: str, length: int, columns: list[serialization.ColumnBounds]
) -> FloatArray:
    """Read `length` rows from the member `name`, and validate them against `columns`."""
    if not length:
        return np.zeros((0, len(columns)))
    rows = archive.read_array(name, FLOAT_DTYPE, length, len(columns))
    for numbers, column in zip(rows.T, columns, strict=True):
        is_in_bounds = column.low <= numbers.min() and numbers.max() <= column.high
        if not is_in_bounds or (column.is_integer and (numbers % 1).any()):
            raise InputError(
                f"a column of {name} must hold {'integers' if column.is_integer else 'numbers'} "
                f"from {column.low:g} to {column.high:g}."
            )
    return rows
