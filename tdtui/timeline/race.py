"""Lanes in lockstep: a tick moves each lane whose episode is unfinished, and the others wait."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Literal, assert_never

import numpy as np

from tdtui.errors import InputError
from tdtui.learning import serialization
from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_settings, replace_world
from tdtui.learning.user_rules.user_rule import describe_nondeterminism
from tdtui.settings import MAX_EPISODES
from tdtui.timeline.breakpoints import Breakpoint
from tdtui.timeline.edits import (
    Change,
    ChooseStart,
    ClearMemory,
    Drive,
    Edit,
    EditWorld,
    Freeze,
    SetValue,
)
from tdtui.timeline.jobs import TIME_SLICE_SECONDS
from tdtui.timeline.user_rule_metadata import is_rule_missing
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import IntArray
lazy from tdtui.learning.user_rules.determinism_check import check_determinism

MAX_LANES = 4
_MIN_TICKS_PER_SLICE = 8  # few enough for the slowest algorithm, interpreted
_MAX_SLICE_GROWTH = 8  # the factor by which one timing may raise `ticks_per_slice`
_EPISODE_ESTIMATE_FACTOR = 0.8  # underestimates the episodes that fit, so lanes rarely overshoot
_MAX_CACHED_WORLD_SIZE = 1024  # cells


def validate_lane_count(lane_count: int) -> None:
    if not 1 <= lane_count <= MAX_LANES:
        raise InputError(f"a race has from 1 to {MAX_LANES} variants, not {lane_count:,}.")


def drop_cached_table(world: MDP) -> None:
    """Free the transition table of a large grid, since the edit log retains every world."""
    if isinstance(world, World) and world.size > _MAX_CACHED_WORLD_SIZE:
        vars(world).pop("table", None)
        vars(world).pop("_later_stages", None)


@dataclass(frozen=True)
class StopEvent:
    reason: Literal["breakpoint", "diverged", "limit", "end", "no rule"]
    lane: int = 0
    breakpoints: tuple[Breakpoint, ...] = ()  # those that fired, whatever the reason


@dataclass
class Race:
    """The state of all lanes of a run at one tick. A lane is the learner of one variant."""

    lanes: list[Learner]
    tick: int = 0
    applied_edit_count: int = 0
    has_step_record: bool = True  # the last tick was taken separately

    # Scheduling estimates. No result depends on them.
    ticks_per_slice: int = _MIN_TICKS_PER_SLICE  # ticks that take about one slice of time
    ticks_per_episode: float = float("inf")
    seconds_since_checkpoint: float = 0.0  # computation time

    @property
    def world(self) -> MDP:
        """The world without any lane's overrides, as the editor and saved runs have it."""
        return self.lanes[0].base_world

    @property
    def episode_count(self) -> int:
        """The number of episodes that every lane has finished."""
        return min(lane.episode_count for lane in self.lanes)

    @property
    def slice_tick_count(self) -> int:
        """The number of ticks to take in the next slice."""
        return self.lanes[0].limit_slice(self.ticks_per_slice)

    def is_lane_waiting(self, index: int) -> bool:
        """Return whether lane `index` has finished an episode that another lane is still in."""
        return self.lanes[index].episode_count > self.episode_count

    def find_blocking_stop(self) -> StopEvent | None:
        """Return what prevents a step: divergence, a missing rule or the episode limit."""
        for index, lane in enumerate(self.lanes):
            if lane.has_diverged:
                return StopEvent("diverged", index)
            if is_rule_missing(lane.algorithm):
                return StopEvent("no rule", index)
        return StopEvent("limit") if self.episode_count >= MAX_EPISODES else None

    @property
    def nondeterminism_reason(self) -> str:
        """Why a lane's rule would not repeat its steps. Empty if all are deterministic."""
        for lane in self.lanes:
            check_determinism(lane.world, lane.settings)
        return describe_nondeterminism(lane.algorithm for lane in self.lanes)

    def copy(self) -> Race:
        lanes = [lane.copy() for lane in self.lanes]
        return replace(
            self, lanes=lanes, ticks_per_slice=_MIN_TICKS_PER_SLICE, seconds_since_checkpoint=0.0
        )

    def copy_sharing_totals(self, other: Race) -> Race:
        """Return a shallow copy that uses `other`'s episode totals. It must not be advanced."""
        lanes = [copy(lane) for lane in self.lanes]
        for lane, owner in zip(lanes, other.lanes, strict=True):
            lane.totals = owner.totals
        return replace(self, lanes=lanes)

    def edit_lanes(self, edit: Edit) -> None:
        """Apply `edit` to the lanes that it addresses, without validating or logging it."""
        previous_worlds = [self.world, *(lane.world for lane in self.lanes)]
        for index, lane in enumerate(self.lanes):
            if edit.lane not in (None, index):
                continue
            match edit:
                case Change(key, value):
                    replace_settings(lane, lane.settings.replace_values({key: value}))
                case Drive():
                    if not self.is_lane_waiting(index):
                        edit.apply(lane)
                case ChooseStart(state):
                    if not lane.episode_step_count and lane.world.table.is_actionable[state]:
                        lane.force_start_state(state)
                case SetValue(state, action, value):
                    lane.set_value(state, action, value)
                case Freeze(is_frozen):
                    lane.set_policy_frozen(bool(is_frozen))
                case EditWorld(grid):
                    replace_world(lane, grid)
                case ClearMemory():
                    serialization.clear_memory(lane)
                case _:
                    assert_never(edit)
        self.attach_followers()
        self.applied_edit_count += 1
        self.ticks_per_slice = _MIN_TICKS_PER_SLICE  # a step may now be a thousand times as slow
        for world in previous_worlds:
            if world is not self.world and all(world is not lane.world for lane in self.lanes):
                drop_cached_table(world)

    def attach_followers(self) -> None:
        """Synchronize each lane that learns from the first lane's transitions with that lane."""
        for lane in self.lanes[1:]:
            if lane.settings.leader:
                lane.follow_leader(self.lanes[0])

    def record_timing(self, tick_count: int, seconds: float) -> None:
        """Adjust `ticks_per_slice`, given that `tick_count` ticks took `seconds`."""
        self.seconds_since_checkpoint += seconds
        estimate = int(tick_count * TIME_SLICE_SECONDS / max(seconds, 1e-6))
        # A short call is mostly overhead.
        if seconds > TIME_SLICE_SECONDS or estimate > self.ticks_per_slice:
            self.ticks_per_slice = max(
                _MIN_TICKS_PER_SLICE, min(estimate, _MAX_SLICE_GROWTH * self.ticks_per_slice)
            )

    def advance(self, tick_count: int, target_episode_count: int) -> int | None:
        """Take up to `tick_count` ticks, and return the index of a lane that has no more steps.

        Stop at `target_episode_count`, or at the tick in which a lane hits a breakpoint or
        diverges. Only a finite lane, such as a recorded trace, can run out of steps.

        Stepping the lanes in turn would be a hundred times slower than the engine. So each runs
        ahead separately, and any that overshoots the final tick is rerun from a backup.
        """
        first_episode, start_steps = self.episode_count, [lane.step_count for lane in self.lanes]
        may_overshoot = len(self.lanes) > 1 and tick_count > 1
        if len(self.lanes) > 1:
            episode_estimate = int(_EPISODE_ESTIMATE_FACTOR * tick_count / self.ticks_per_episode)
            target_episode_count = min(target_episode_count, first_episode + 1 + episode_estimate)
        backups = [
            (lane.copy(), lane.totals.read_rows(first_episode + 1, target_episode_count + 1))
            for lane in self.lanes
            if may_overshoot
        ]
        for lane in self.lanes:
            lane.advance(tick_count, target_episode_count)

        steps = self._count_steps_by_episode(first_episode, start_steps)
        episode_ticks = steps.max(axis=0)
        episode_offsets = np.cumsum(episode_ticks) - episode_ticks
        ticks_taken, exhausted_lane = min(tick_count, int(episode_ticks.sum())), None
        for index, (lane, lane_steps) in enumerate(zip(self.lanes, steps, strict=True)):
            if lane.fired_trigger_indices or lane.has_diverged:
                last_episode = np.flatnonzero(lane_steps)[-1]
                ticks_taken = min(
                    ticks_taken, int(episode_offsets[last_episode] + lane_steps[last_episode])
                )
            elif (
                lane.step_count - start_steps[index] < tick_count
                and lane.episode_count < target_episode_count
            ):
                last_episode = lane.episode_count - first_episode
                final_tick = int(episode_offsets[last_episode] + lane_steps[last_episode])
                if final_tick <= ticks_taken:
                    ticks_taken, exhausted_lane = final_tick, index

        for index, (backup, totals) in enumerate(backups):
            step_count = int(np.clip(ticks_taken - episode_offsets, 0, steps[index]).sum())
            if start_steps[index] + step_count < self.lanes[index].step_count:
                # The lane may have run past an edit, and overwritten valid future totals.
                backup.totals.write_rows(first_episode + 1, totals)
                backup.advance(step_count, target_episode_count)
                self.lanes[index] = backup
        self.tick += ticks_taken
        if ticks_taken:
            self.has_step_record = tick_count == 1
        if finished_count := self.episode_count - first_episode:
            self.ticks_per_episode = (
                max(1.0, ticks_taken / finished_count) if tick_count > 1 else self.ticks_per_episode
            )
        return exhausted_lane

    def _count_steps_by_episode(self, first_episode: int, start_steps: list[int]) -> IntArray:
        """Count each lane's steps since `start_steps`, as [lane, episode − `first_episode`]."""
        width = max(lane.episode_count for lane in self.lanes) - first_episode + 2
        totals = np.empty((len(self.lanes), width), np.int64)
        for row, lane, start in zip(totals, self.lanes, start_steps, strict=True):
            ends = lane.get_totals("length")[first_episode + 1 : lane.episode_count + 1]
            row[0], row[1 : len(ends) + 1], row[len(ends) + 1 :] = start, ends, lane.step_count
        return totals[:, 1:] - totals[:, :-1]
