"""A run's edit log, checkpoints and samples, and deterministic replay to any tick."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from time import perf_counter

from tdtui.errors import InputError
from tdtui.learning.learner import UNLIMITED_STEPS
from tdtui.settings import MAX_EPISODES
from tdtui.timeline.breakpoint_triggers import build_triggers
from tdtui.timeline.breakpoints import Breakpoint
from tdtui.timeline.checkpoints import CheckpointStore
from tdtui.timeline.edits import Drive, LoggedEdit
from tdtui.timeline.jobs import Job, scale_progress
from tdtui.timeline.race import Race, StopEvent
from tdtui.timeline.samples import SampleStore

_CHECKPOINT_DISTANCES = tuple(8**power for power in range(7, -1, -1))  # ticks before a target


class History:
    """The timeline of a run. A tick is one step of each lane (learner) that is not waiting.

    `present` is the race at the current tick. The frontier is the furthest tick reached, which is
    later than the present after a rewind.
    """

    def __init__(self, first: Race) -> None:
        self.present = first
        self.edits: list[LoggedEdit] = []
        self.checkpoints, self.samples = CheckpointStore(first), SampleStore(first)
        self.earliest_tick = self.frontier_tick = first.tick
        self.frontier_episode_count = first.episode_count
        self.revision = 0  # counts the changes to the list of edits
        self.is_edited = False
        # Set once a nondeterministic rule has run. Replay is then impossible.
        self.nondeterminism_reason = ""

    def _restore_checkpoint(self, checkpoint: Race) -> Race:
        """Return a copy of `checkpoint` to advance. Raise InputError if replay is impossible."""
        if self.nondeterminism_reason:
            raise InputError(self.nondeterminism_reason)
        race = checkpoint.copy()
        self.apply_due_edits(race)
        return race

    def copy(self) -> History:
        """Return an independent copy, which shares only immutable data."""
        other = copy(self)
        other.present = self.present.copy()
        for lane in other.present.lanes:
            lane.totals = lane.totals.copy()
        other.edits, other.samples = list(self.edits), self.samples.copy()
        other.checkpoints = self.checkpoints.copy_for(other.present)
        return other

    def advance_slice(
        self,
        race: Race,
        target_tick: int,
        target_episode_count: int = MAX_EPISODES,
        breakpoints: Sequence[Breakpoint] = (),
        watched_lane: int | None = None,
    ) -> StopEvent | None:
        """Advance `race` for about one time slice, and return the stop event, if any.

        It does not pass `target_tick`, `target_episode_count`, a logged edit or a due sample.
        `breakpoints` apply to `watched_lane`, or to every lane if that is None.
        """
        if stop := race.find_blocking_stop():
            return stop
        start_time, start_tick, episode_count = perf_counter(), race.tick, race.episode_count
        if race.applied_edit_count < len(self.edits):
            logged = self.edits[race.applied_edit_count]
            if isinstance(logged.edit, Drive) and logged.issued_tick == start_tick:
                self._apply_next_edit(race)
            target_tick = min(target_tick, max(start_tick + 1, logged.issued_tick))
        # A nondeterministic lane cannot be rerun, so it must not overshoot.
        if len(race.lanes) > 1 and race.nondeterminism_reason:
            target_tick, target_episode_count = (
                start_tick + 1 if breakpoints else target_tick,
                episode_count + 1,
            )
        breakpoint_episodes = [
            int(breakpoint.value or 0) - 1
            for breakpoint in breakpoints
            if breakpoint.kind == "episode"
        ]
        target_episode_count = min(
            target_episode_count,
            self.samples.next_sample_episode,
            *(episode for episode in breakpoint_episodes if episode > episode_count),
        )

        if breakpoints:
            triggers = build_triggers(breakpoints, race.world)
            for lane in race.lanes if watched_lane is None else [race.lanes[watched_lane]]:
                lane.set_triggers(triggers)
        exhausted_lane = race.advance(
            min(target_tick - start_tick, race.slice_tick_count), target_episode_count
        )
        breakpoint_stop = (
            _collect_breakpoint_stop(race, breakpoints, race.episode_count > episode_count)
            if breakpoints
            else None
        )
        race.record_timing(race.tick - start_tick, perf_counter() - start_time)

        if race.episode_count >= self.samples.next_sample_episode:
            self.samples.record_sample(race)
        if race.tick >= self.frontier_tick:
            self.frontier_tick, self.frontier_episode_count = race.tick, race.episode_count
        self.nondeterminism_reason = self.nondeterminism_reason or race.nondeterminism_reason
        self.apply_due_edits(race)
        if race is self.present:
            self.checkpoints.focus_tick = race.tick
        self.checkpoints.add_if_due(race)
        if stop := race.find_blocking_stop() or (
            None if exhausted_lane is None else StopEvent("end", exhausted_lane)
        ):
            return (
                replace(stop, breakpoints=breakpoint_stop.breakpoints) if breakpoint_stop else stop
            )
        return breakpoint_stop

    def apply_due_edits(self, race: Race) -> None:
        """Apply to `race` the logged edits up to its tick."""
        while (
            race.applied_edit_count < len(self.edits)
            and self.edits[race.applied_edit_count].tick <= race.tick
        ):
            start_time = perf_counter()
            self._apply_next_edit(race)
            race.seconds_since_checkpoint += perf_counter() - start_time

    def _apply_next_edit(self, race: Race) -> None:
        """Apply to `race` the first logged edit that it has not applied yet."""
        logged = self.edits[race.applied_edit_count]
        # An edit read from a file has an episode count of 0 until it is replayed.
        if logged.episode_count != race.episode_count:
            self.edits[race.applied_edit_count] = replace(logged, episode_count=race.episode_count)
        race.edit_lanes(logged.edit)

    def play(
        self, race: Race, target_tick: int, target_episode_count: int = MAX_EPISODES
    ) -> Job[None]:
        """Advance `race` until `target_tick`, `target_episode_count` or a stop event."""
        tick, episode_count = race.tick, race.episode_count
        while race.tick < target_tick and race.episode_count < target_episode_count:
            if self.advance_slice(race, target_tick, target_episode_count):
                return
            yield max(
                (race.tick - tick) / (target_tick - tick),
                (race.episode_count - episode_count) / (target_episode_count - episode_count),
            )

    def replay_to_tick(self, tick: int) -> Job[Race]:
        """Return a new race at `tick`, which must not exceed the frontier.

        Checkpoints are added at decreasing distances from `tick`, so that stepping back is fast.
        The last tick is taken separately, so that it produces a step record.
        """
        race = self._restore_checkpoint(self.checkpoints.find_by_tick(tick - 1))
        start, tick_count = race.tick, max(1, tick - race.tick)
        for distance in (*_CHECKPOINT_DISTANCES, 0):
            if tick - race.tick > (2 * distance if distance > 1 else distance):
                low, high = (race.tick - start) / tick_count, 1 - distance / tick_count
                yield from scale_progress(self.play(race, tick - distance), low, high)
                if distance > 1:
                    self.checkpoints.add(race)
        return race

    def replay_to_episode(self, episode_count: int) -> Job[Race]:
        """Return a new race at the first tick with `episode_count` finished episodes."""
        race = self._restore_checkpoint(self.checkpoints.find_before_episode(episode_count))
        yield from self.play(race, UNLIMITED_STEPS, episode_count)
        return race

    def set_present(self, race: Race) -> None:
        self.present, self.checkpoints.focus_tick = race, race.tick

    def drop_future(self, edit_count: int) -> None:
        """Discard everything after the current tick, and all but the first `edit_count` edits."""
        present = self.present
        del self.edits[edit_count:]
        self.checkpoints.drop_after(present.tick)
        self.samples.drop_after(present.episode_count)
        self.frontier_tick, self.frontier_episode_count = present.tick, present.episode_count
        self.revision += 1
        self.is_edited = True

    def prepend(self, earlier: History, keeps_steps: bool) -> None:
        """Prepend `earlier`, a history that ends where this one begins.

        Unless `keeps_steps`, this history's checkpoints and samples are discarded.
        """
        end, edit_offset = earlier.present, len(earlier.edits)
        for lane, replayed in zip(self.present.lanes, end.lanes, strict=True):
            # A file subsamples a long run's totals.
            lane.totals.replace_prefix(replayed.totals, replayed.episode_count)
            replayed.totals = lane.totals
        checkpoints = earlier.checkpoints.copy_for(self.present)
        if keeps_steps:
            later = self.checkpoints.races[1:]
            checkpoints.extend(
                [
                    replace(race, applied_edit_count=race.applied_edit_count + edit_offset)
                    for race in later
                ]
            )
            earlier.samples.extend(self.samples)
        self.checkpoints, self.samples = checkpoints, earlier.samples
        self.edits[:0], self.earliest_tick = earlier.edits, earlier.earliest_tick
        self.present.applied_edit_count += edit_offset
        if self.present.tick == end.tick:  # only the replayed race has a step record
            self.apply_due_edits(end)
            self.present = end
        self.checkpoints.focus_tick = self.present.tick
        self.revision += 1

    def restart_on_edit[T](self, create_job: Callable[[], Job[T]]) -> Job[T]:
        """Run the job from `create_job`, and restart it whenever the edit log changes."""
        job, revision = create_job(), self.revision
        try:
            while True:
                yield next(job)
                if revision != self.revision:
                    job, revision = create_job(), self.revision
        except StopIteration as stop:
            result: T = stop.value
            return result


def _collect_breakpoint_stop(
    race: Race, breakpoints: Sequence[Breakpoint], is_new_episode: bool
) -> StopEvent | None:
    """Return the `breakpoints` that fired in the first lane with any, and clear all triggers."""
    fired_by_lane = [lane.fired_trigger_indices for lane in race.lanes]
    for lane in race.lanes:
        lane.set_triggers()
    lane_index = next((index for index, fired in enumerate(fired_by_lane) if fired), 0)
    episode_breakpoint = (
        Breakpoint("episode", value=race.episode_count + 1) if is_new_episode else None
    )
    fired = tuple(
        breakpoint
        for i, breakpoint in enumerate(breakpoints)
        if i in fired_by_lane[lane_index] or breakpoint == episode_breakpoint
    )
    return StopEvent("breakpoint", lane_index, fired) if fired else None
