"""Backward search through a run, by replaying windows of ticks with breakpoints set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tdtui.learning.learner import Learner
from tdtui.timeline.breakpoints import Breakpoint
from tdtui.timeline.edits import ChooseStart, Drive, Edit, Freeze
from tdtui.timeline.history import History
from tdtui.timeline.jobs import Job, scale_progress
from tdtui.timeline.race import Race, StopEvent
from tdtui.timeline.run import Run
from tdtui.worlds.mdp import find_optional_state

_INITIAL_WINDOW_TICKS = 64
_MAX_HITS_PER_WINDOW = 32  # hits in a window; with more, its later half is searched first


@dataclass(frozen=True)
class PastUpdate:
    """One change to a learned value, from `old` to `new`. `delta` is its TD error."""

    tick: int  # the first tick that reflects the change
    episode: int  # from 1, as the screen counts
    action: int | None  # None for a state's value
    old: float
    new: float
    delta: float | None  # None if an edit made the change
    edit: Edit | None = None  # a set value, a new initial Q, or a change that flushed updates


class _BackwardSearch:
    """Searches the ticks up to `end` for breakpoint hits, in windows from latest to earliest."""

    def __init__(
        self,
        history: History,
        end: int,
        breakpoints: Sequence[Breakpoint],
        watched_lane: int | None = None,
    ) -> None:
        self.history, self.breakpoints, self.watched_lane = (
            history,
            tuple(breakpoints),
            watched_lane,
        )
        self.start = self.end = end  # ticks after `end` have been searched
        self.width = _INITIAL_WINDOW_TICKS

    @property
    def is_exhausted(self) -> bool:
        return self.end <= self.history.earliest_tick

    def compute_progress(self, window_offset: int = 0) -> float:
        """Return the fraction of ticks searched, with `window_offset` in the current window."""
        return (self.start - self.end + window_offset) / max(
            1, self.start - self.history.earliest_tick
        )

    def search_next_window(self) -> Job[dict[int, StopEvent]]:
        """Return the breakpoint hits of the next window, by tick."""
        history = self.history
        while True:
            low = max(history.earliest_tick, self.end - self.width)
            race = yield from scale_progress(
                history.replay_to_tick(low), self.compute_progress(), self.compute_progress()
            )
            hits: dict[int, StopEvent] = {}
            while race.tick < self.end and len(hits) < _MAX_HITS_PER_WINDOW:
                stop = history.advance_slice(
                    race, self.end, breakpoints=self.breakpoints, watched_lane=self.watched_lane
                )
                if stop and stop.breakpoints:
                    hits[race.tick] = StopEvent("breakpoint", stop.lane, stop.breakpoints)
                if stop and stop.reason != "breakpoint":
                    break
                yield self.compute_progress(race.tick - low)
            if len(hits) < _MAX_HITS_PER_WINDOW or race.tick == self.end:
                self.end, self.width = low, 2 * self.width
                return hits
            self.width = max(1, (self.end - race.tick) // 2)


def rewind_to_breakpoint(run: Run) -> Job[StopEvent | None]:
    """Seek to the last breakpoint hit before the current tick, if any, and return it."""

    def search_and_seek() -> Job[StopEvent | None]:
        search = _BackwardSearch(run.history, run.tick - 1, run.breakpoints)
        while search.breakpoints and not search.is_exhausted:
            if hits := (yield from search.search_next_window()):
                yield from scale_progress(run.seek(max(hits)), search.compute_progress(), 1)
                return hits[max(hits)]
        return None

    return run.history.restart_on_edit(search_and_seek)


def find_recent_updates(run: Run, lane: int, state: int, count: int) -> Job[list[PastUpdate]]:
    """Return the last `count` changes to the values of `state` in `lane`, newest first."""
    name, actions = run.world.format_state(state), run.world.actions

    def collect_updates() -> Job[list[PastUpdate]]:
        history = run.history
        search = _BackwardSearch(history, run.tick, [Breakpoint("update", name)], lane)
        edit_ticks = [
            logged.tick
            for logged in run.edits
            if logged.tick <= run.tick and not isinstance(logged.edit, Drive | ChooseStart | Freeze)
        ]
        updates: list[PastUpdate] = []
        while len(updates) < count and (edit_ticks or not search.is_exhausted):
            ticks = set((yield from search.search_next_window()))
            while edit_ticks and (search.is_exhausted or edit_ticks[-1] > search.end):
                ticks.add(edit_ticks.pop())
            for tick in sorted(ticks, reverse=True):
                if len(updates) < count:
                    at_tick = _list_updates_at_tick(
                        history, tick, lane, _StateAtTick(name, actions, tick)
                    )
                    updates += reversed(
                        (yield from scale_progress(at_tick, *[search.compute_progress()] * 2))
                    )
                    yield search.compute_progress()
        return updates[:count]

    return run.history.restart_on_edit(collect_updates)


@dataclass(frozen=True)
class _StateAtTick:
    """One state's values at one tick, with actions numbered as in the present world."""

    name: str
    actions: Sequence[str]
    tick: int

    def get_state(self, learner: Learner) -> int | None:
        """Return the state's index in `learner`'s world, or None if that lacks the state."""
        return find_optional_state(learner.world, self.name)

    def get_values(self, learner: Learner) -> dict[int | None, float]:
        """Return `learner`'s values for the state by action index. A state value's key is None."""
        S = self.get_state(learner)
        if S is None:
            return {}
        if learner.algorithm.value_kind == "V":
            return {None: learner.values.item(S, 0)}
        named = zip(learner.world.actions, learner.values[S].tolist(), strict=True)
        return {self.actions.index(name): value for name, value in named if name in self.actions}

    def list_step_updates(self, learner: Learner, episode: int) -> list[PastUpdate]:
        """List the writes of `learner`'s last step to the state, oldest first."""
        S, names, updates = self.get_state(learner), learner.world.actions, []
        for write in learner.record.writes if learner.record else ():
            name = None if write.action is None else names[write.action]
            if write.state == S and (name is None or name in self.actions):
                action = None if name is None else self.actions.index(name)
                updates.append(
                    PastUpdate(self.tick, episode, action, write.old, write.new, write.delta)
                )
        return updates


def _list_updates_at_tick(
    history: History, tick: int, lane: int, entries: _StateAtTick
) -> Job[list[PastUpdate]]:
    """Replay `tick`, and list the changes that it makes to `entries` in `lane`, oldest first."""
    is_earliest = tick == history.earliest_tick
    race = (
        history.checkpoints.races[0].copy()
        if is_earliest
        else (yield from history.replay_to_tick(tick - 1))
    )
    learner, updates = race.lanes[lane], []
    edits = [logged for logged in history.edits[race.applied_edit_count :] if logged.tick == tick]
    if not (is_earliest or race.is_lane_waiting(lane)):
        episode = race.episode_count + 1
        for logged in edits:
            if isinstance(logged.edit, Drive):
                race.edit_lanes(logged.edit)
        learner.advance(1)
        updates += entries.list_step_updates(learner, episode)
    for logged in edits:
        if logged.edit.lane in (None, lane) and not isinstance(logged.edit, Drive):
            old_values = entries.get_values(learner)
            Race([learner]).edit_lanes(replace(logged.edit, lane=None))  # only this lane stepped
            updates += [
                PastUpdate(
                    tick,
                    logged.episode_count + 1,
                    action,
                    old_values[action],
                    new,
                    None,
                    logged.edit,
                )
                for action, new in entries.get_values(learner).items()
                if old_values.get(action, new) != new
            ]
    return updates
