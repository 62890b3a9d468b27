"""A rewindable run of one to four lanes: the app's interface to learning."""

import math
from collections.abc import Sequence
from copy import copy
from time import perf_counter

from tdtui.algorithms import VERSIONS, Algorithm
from tdtui.errors import InputError
from tdtui.learning.learner import UNLIMITED_STEPS, Learner
from tdtui.settings import MAX_EPISODES, Settings, find_setting
from tdtui.timeline.breakpoints import MAX_BREAKPOINTS, Breakpoint
from tdtui.timeline.edits import (
    MANUAL_EDIT_TYPES,
    Change,
    Drive,
    Edit,
    EditWorld,
    LoggedEdit,
    validate_edit,
    validate_edit_effect,
    validate_edit_policy,
)
from tdtui.timeline.history import History
from tdtui.timeline.jobs import TIME_SLICE_SECONDS, Job, finish, scale_progress
from tdtui.timeline.race import MAX_LANES, Race, StopEvent, validate_lane_count
from tdtui.timeline.samples import ValueSample
from tdtui.timeline.saved_history import SavedHistory
from tdtui.worlds.mdp import MDP

__all__ = ["MAX_LANES", "LoggedEdit", "Run", "StopEvent"]


class Run:
    """A race of learners (lanes) with its history, which can be advanced, edited and rewound."""

    def __init__(self, lanes: Sequence[Learner], tick: int = 0) -> None:
        validate_lane_count(len(lanes))
        race = Race(list(lanes), tick)
        race.attach_followers()
        self.history = History(race)
        self.initial_world = lanes[0].base_world
        self.initial_variants = [lane.settings for lane in lanes]
        self.breakpoints: list[Breakpoint] = []
        self.saved_history: SavedHistory | None = None  # the part not yet rebuilt
        self.notice: str | None = None  # a message from opening or replaying the run
        # By lane index: the learner as it was before its rule was edited.
        self.previous_lanes: dict[int, Learner] = {}
        self.comparison_tick: int | None = None  # where the replay reached their episode count
        self._saved_edit_count = 0
        self._is_marked_unsaved = False

    @classmethod
    def of(cls, world: MDP, variants: Sequence[Settings]) -> Run:
        """Create a run in `world`, with one lane for each of `variants`."""
        validate_lane_count(len(variants))
        return cls([Learner(world, settings) for settings in variants])

    def copy(self) -> Run:
        """Return an independent run with the same history."""
        other = copy(self)
        other.history, other.breakpoints = self.history.copy(), list(self.breakpoints)
        return other

    def drop_checkpoints(self) -> None:
        """Drop all checkpoints but the first, to free memory. The next rewind is slower."""
        self.history.checkpoints.drop_after(self.earliest_tick)

    @property
    def lanes(self) -> list[Learner]:
        """The current learners. Advancing or seeking may replace them, so do not cache the list."""
        return self.history.present.lanes

    @property
    def world(self) -> MDP:
        return self.history.present.world

    @property
    def tick(self) -> int:
        """The current time. In one tick, each lane that is not waiting takes one step."""
        return self.history.present.tick

    @property
    def episode_count(self) -> int:
        """The number of episodes that every lane has finished."""
        return self.history.present.episode_count

    @property
    def earliest_tick(self) -> int:
        """0, unless the run was opened from a file and its history is not rebuilt."""
        return self.history.earliest_tick

    @property
    def frontier_tick(self) -> int:
        """The furthest tick reached, which is later than `tick` after a rewind."""
        return self.history.frontier_tick

    @property
    def frontier_episode_count(self) -> int:
        """The number of finished episodes at `frontier_tick`."""
        return self.history.frontier_episode_count

    @property
    def edits(self) -> list[LoggedEdit]:
        """The edit log, oldest first, including edits after the current tick."""
        return self.history.edits

    @property
    def all_edits(self) -> list[LoggedEdit]:
        """`edits`, preceded by those of a saved history that is not rebuilt yet."""
        return [*self.saved_history.edits, *self.edits] if self.saved_history else list(self.edits)

    @property
    def algorithms(self) -> tuple[Algorithm, ...]:
        """Every algorithm in the initial variants, the lanes or the edit log."""
        names = [
            variant.algo
            for variant in (*self.initial_variants, *(lane.settings for lane in self.lanes))
        ]
        for logged in self.all_edits:
            if isinstance(logged.edit, Change) and logged.edit.key == "algo":
                names.append(str(find_setting("algo").parse(logged.edit.value)))
        return tuple(VERSIONS[name] for name in sorted(set(names)))

    @property
    def has_advanced(self) -> bool:
        """Whether a step or an edit has occurred since the earliest tick."""
        return self.tick > self.earliest_tick or self.history.revision > 0

    def prepend(self, earlier: Run) -> None:
        """Prepend the history of `earlier`, whose current tick is this run's earliest."""
        self._saved_edit_count += len(earlier.edits)
        self.history.prepend(earlier.history, keeps_steps=self.has_advanced)

    @property
    def has_manual_edits(self) -> bool:
        """Whether there is an unsaved edit of one of `MANUAL_EDIT_TYPES`."""
        unsaved_edits = (logged.edit for logged in self.edits[self._saved_edit_count :])
        return self._is_marked_unsaved or any(
            isinstance(edit, MANUAL_EDIT_TYPES) for edit in unsaved_edits
        )

    def mark_saved(self) -> None:
        self._saved_edit_count, self._is_marked_unsaved = len(self.edits), False

    def mark_unsaved(self) -> None:
        """Keep `has_manual_edits` true until the next save, as for a restored autosave."""
        self._is_marked_unsaved = True

    def is_lane_waiting(self, lane: int) -> bool:
        """Return whether `lane` has finished the episode that other lanes are still in."""
        return self.history.present.is_lane_waiting(lane)

    def list_stepping_lanes(self, lane_index: int | None = None) -> list[Learner]:
        """List the lanes that step in the next tick: of all, or only that at `lane_index`."""
        return [
            lane
            for index, lane in enumerate(self.lanes)
            if lane_index in (None, index) and not self.is_lane_waiting(index)
        ]

    def find_blocking_stop(self) -> StopEvent | None:
        """Return the condition that prevents any further step, such as divergence, or None."""
        return self.history.present.find_blocking_stop()

    def get_samples(self, lane: int) -> list[ValueSample]:
        """Return the copies of `lane`'s values that were recorded up to the current episode."""
        return self.history.samples.list_up_to(self.episode_count, lane)

    def add_breakpoint(self, breakpoint: Breakpoint) -> None:
        """Add `breakpoint` if new. Raise InputError if it cannot fire or exceeds the limit."""
        if breakpoint.kind == "flip" and all(
            lane.algorithm.value_kind == "V" for lane in self.lanes
        ):
            raise InputError(
                "a flip breakpoint needs a lane that learns Q, so this would never fire. "
                "Break on an update."
            )
        if breakpoint not in self.breakpoints:
            if len(self.breakpoints) >= MAX_BREAKPOINTS:
                raise InputError(f"a run has at most {MAX_BREAKPOINTS} breakpoints. Remove one.")
            self.breakpoints.append(breakpoint)

    def forward(
        self,
        ticks: int,
        target_episode_count: int = MAX_EPISODES,
        use_breakpoints: bool = False,
        timeout_seconds: float = math.inf,
    ) -> StopEvent | None:
        """Advance by `ticks`, or until `target_episode_count`, the timeout or a stop event."""
        deadline = perf_counter() + timeout_seconds
        race, target_tick = self.history.present, self.tick + ticks
        breakpoints = self.breakpoints if use_breakpoints else ()
        start, stop = race.tick, None
        while not stop and race.tick < target_tick and race.episode_count < target_episode_count:
            # The last tick is taken separately, so that it produces a step record.
            slice_limit_tick = race.tick + math.ceil(
                race.slice_tick_count * min(1, timeout_seconds / TIME_SLICE_SECONDS)
            )
            slice_end = max(race.tick + 1, min(target_tick - 1, slice_limit_tick))
            stop = self.history.advance_slice(race, slice_end, target_episode_count, breakpoints)
            # When the time is nearly used up, take at most one more tick.
            if (timeout_seconds := deadline - perf_counter()) < TIME_SLICE_SECONDS / 4:
                target_tick = min(
                    target_tick, slice_end if slice_end == target_tick else race.tick + 1
                )
        if race.tick > start:
            finish(self._ensure_step_record())
        return stop or race.find_blocking_stop()

    def _ensure_step_record(self) -> Job[None]:
        """Replay the last tick separately if it was in a batch, which produces no step record."""
        race = self.history.present
        if self.history.nondeterminism_reason or any(lane.rule_error for lane in race.lanes):
            return  # replay is impossible, or would repeat the rule's error or timeout
        if race.tick > self.earliest_tick and not race.has_step_record:
            self.history.set_present(
                (yield from scale_progress(self.history.replay_to_tick(race.tick), 1, 1))
            )

    def apply(self, edit: Edit) -> int:
        """Validate, apply and log `edit`. Return the number of future ticks that it discarded.

        An unchanged setting or world is ignored, and so is a Drive while the run is blocked.
        """
        history, race = self.history, self.history.present
        validate_edit(edit, self.world, len(self.lanes))
        if self._is_no_op(edit):
            return 0
        discarded_tick_count, retained_edit_count = (
            self.frontier_tick - self.tick,
            race.applied_edit_count,
        )
        for index, lane in enumerate(self.lanes):
            if edit.lane in (None, index):
                validate_edit_policy(edit, lane)
        validate_edit_effect(edit, self.list_stepping_lanes(edit.lane))
        race.edit_lanes(edit)  # first, so that nothing is lost if a lane rejects it
        history.drop_future(retained_edit_count)
        self._saved_edit_count = min(self._saved_edit_count, retained_edit_count)
        if isinstance(edit, Drive):
            self.edits.append(LoggedEdit(race.tick + 1, race.episode_count, edit))
            self.forward(1)
        else:
            self.edits.append(LoggedEdit(race.tick, race.episode_count, edit))
        return discarded_tick_count

    def _is_no_op(self, edit: Edit) -> bool:
        """Return whether applying `edit` would change nothing."""
        if isinstance(edit, Change):
            lanes = self.lanes if edit.lane is None else [self.lanes[edit.lane]]
            change = {edit.key: edit.value}
            return all(lane.settings.replace_values(change) == lane.settings for lane in lanes)
        if isinstance(edit, EditWorld):
            return edit.world == self.world
        return isinstance(edit, Drive) and self.find_blocking_stop() is not None

    def seek(self, tick: int) -> Job[None]:
        """Move to `tick`. Up to the frontier the run changes only when the job ends."""
        return self.history.restart_on_edit(lambda: self._seek(max(tick, self.earliest_tick)))

    def seek_episode(self, episode_count: int) -> Job[None]:
        """Move to the first tick at which `episode_count` episodes are finished."""
        return self.history.restart_on_edit(
            lambda: self._seek_episode(min(episode_count, MAX_EPISODES))
        )

    def _seek(self, tick: int) -> Job[None]:
        """Replay to `tick` or to the frontier, whichever is earlier, then take any new steps."""
        history, replayable_tick = self.history, min(tick, self.frontier_tick)
        if replayable_tick != self.tick:
            history.checkpoints.focus_tick = replayable_tick
            history.set_present(
                (
                    yield from scale_progress(
                        history.replay_to_tick(replayable_tick), 0, float(replayable_tick == tick)
                    )
                )
            )
        yield from history.play(history.present, tick - 1)
        yield from scale_progress(history.play(history.present, tick), 1, 1)
        yield from self._ensure_step_record()

    def _seek_episode(self, episode_count: int) -> Job[None]:
        """Replay to `episode_count` finished episodes, taking new steps beyond the frontier."""
        history = self.history
        if episode_count <= self.frontier_episode_count:
            history.checkpoints.focus_tick = history.checkpoints.find_before_episode(
                episode_count
            ).tick
            history.set_present((yield from history.replay_to_episode(episode_count)))
        else:
            yield from scale_progress(self._seek(self.frontier_tick), 0, 0)
            yield from history.play(history.present, UNLIMITED_STEPS, episode_count)
        yield from self._ensure_step_record()
