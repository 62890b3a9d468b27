"""The state and the operations of the main screen, with no dependency on a widget.

Actions and screens may read the fields of a session and of its members, but change them only by
calling methods.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import cast

from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.learning.learner import Learner
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.rendering.styles import DisplayOptions
from tdtui.settings import (
    Settings,
    SettingValue,
    find_differing_settings,
    find_unshareable_key,
    format_labels,
    share_transitions,
    unshare_transitions,
)
from tdtui.timeline.breakpoints import list_breakpoint_kinds
from tdtui.timeline.edits import Change, Drive, Edit
from tdtui.timeline.run import Run
from tdtui.ui.editor.state import Editor
from tdtui.ui.navigator import HistoryRebuilder, Navigator
from tdtui.ui.playback import Playback
from tdtui.ui.selection import Mode, Selection
from tdtui.ui.speed_controller import SpeedController
from tdtui.ui.speeds import AUTO
from tdtui.ui.status import StatusLine
from tdtui.ui.tasks import TaskScheduler
from tdtui.ui.undo import UndoEntry, UndoHistory
from tdtui.ui.update_search import UpdateSearch
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP, find_optional_state
lazy from tdtui.checker.replay.learner import TraceLearner

_format_labels_cached = lru_cache(maxsize=8)(format_labels)


class Session:
    """Owns the current run, and performs the operations that involve several of its members."""

    def __init__(
        self,
        run: Run,
        speed: float = AUTO,
        clock: Callable[[], float] = time.perf_counter,
        display: DisplayOptions | None = None,
    ) -> None:
        self.run = run
        self.clock = clock
        self.display = display or DisplayOptions()
        self.saved_path: Path | None = None
        self.chooses_outcomes = False  # whether a driven action with random outcomes asks for one
        self.editor = Editor(run)
        self.status = StatusLine(clock)
        self.selection = Selection(self)
        self.speed_controller = SpeedController(speed)
        self.tasks: TaskScheduler = TaskScheduler(
            on_start=lambda: self.playback.pause(),
            on_cancel=lambda: self.status.show_message("Stopped."),
            after_slice=self._sync_with_run,
        )
        self.playback: Playback = Playback(
            self,
            self.selection,
            self.status,
            self.tasks,
            self.speed_controller,
            clock,
            self._sync_with_run,
        )
        self.update_search = UpdateSearch(self, self.selection, self.playback, self.tasks)
        self.rebuilder = HistoryRebuilder(self, self.status, self.tasks, self.update_search)
        self.navigator = Navigator(self, self.playback, self.status, self.tasks, self.rebuilder)
        self.undo_history = UndoHistory(self, self.selection, self._load_entry)
        self._set_run(run)

    @property
    def lane(self) -> Learner:
        """The selected lane."""
        return self.run.lanes[self.selection.lane_index]

    @property
    def driven_lane(self) -> Learner:
        """The lane whose actions a driver is offered: the selected one, unless it is waiting."""
        lanes = self.run.list_stepping_lanes()
        return self.lane if self.lane in lanes else lanes[0]

    def require_grid(self) -> World:
        """Return the run's world, for painting. Raise InputError if it is not a grid."""
        if not isinstance(world := self.run.world, World):
            raise InputError(
                "only a grid can be painted. This world has named states; w opens another."
            )
        return world

    @property
    def recording(self) -> TraceLearner | None:
        """The selected lane if it replays the trace of an external agent, or else None."""
        return None if type(self.lane) is Learner else cast("TraceLearner", self.lane)

    @property
    def variants(self) -> list[Settings]:
        """The settings of each lane."""
        return [lane.settings for lane in self.run.lanes]

    @property
    def labels(self) -> list[str]:
        """The display name of each lane."""
        if self.recording:
            return [self.lane.algorithm.title]
        return _format_labels_cached(tuple(self.variants))

    @property
    def shares_steps(self) -> bool:
        """Whether all lanes learn from the transitions of the first."""
        return len(self.run.lanes) > 1 and self.run.lanes[1].settings.leader is not None

    @property
    def is_active(self) -> bool:
        """Whether the next frame has any work to do."""
        return (self.playback.is_playing and not self.playback.is_waiting) or self.tasks.is_busy

    @property
    def is_inspecting(self) -> bool:
        """Whether a task, a phased step or an update search depends on the current `Run` object."""
        return bool(self.tasks.is_busy or self.playback.phased_step or self.update_search.history)

    @property
    def rule_error(self) -> UserRuleError | None:
        """The error whose source to display: the status message's, or else the selected lane's."""
        return self.status.rule_error or self.lane.rule_error

    @property
    def key_context(self) -> str:
        """The name of the set of key bindings that applies."""
        if self.selection.mode == "edit" and self.editor.policy:
            return "policy"
        return "why" if self.update_search.history else self.selection.mode

    def set_mode(self, mode: Mode) -> None:
        """Switch to `mode`, and close whatever does not apply in it."""
        if mode == "edit":
            self.require_grid()
            if self.recording:
                self.recording.require_consistent_world()
        self.update_search.close_history()
        self.selection.mode = mode
        if mode != "settings":  # the other modes need the grid
            self.selection.graph = None
        if mode == "edit":
            self.playback.discard_phased_step()
        else:
            self.editor.close()

    def show_graph(self, measure: str | None) -> None:
        """Enlarge the curve of `measure`, or show the grid if it is None."""
        self.update_search.close_history()
        self.selection.graph = measure

    def select_lane(self, index: int) -> None:
        """Select the lane at `index`, and repeat any open update search for it."""
        if index != self.selection.lane_index:
            self.selection.lane_index = index
            self.playback.discard_phased_step()
            self._sync_with_run()
            if self.update_search.history:
                self.update_search.open_history()

    def _sync_with_run(self) -> None:
        """Reset the selection and the update search where a change to the run invalidated them."""
        self.selection.clamp_to_run()
        if self.selection.mode == "edit" and not isinstance(self.run.world, World):
            self.set_mode("settings")
        history = self.update_search.history
        if history and history.tick != self.run.tick:
            self.update_search.close_history()

    def toggle_outcome_choice(self) -> None:
        self.chooses_outcomes = not self.chooses_outcomes

    def switch_theme(self) -> None:
        self.display = replace(self.display, is_dark=not self.display.is_dark)

    def change_setting(self, key: str, value: SettingValue) -> None:
        """Set `key` to `value`: in the selected lane if the lanes differ in it, or else in all."""
        is_per_lane = key in find_differing_settings(self.variants)
        self.selection.select_setting(key)
        self.apply_edit(Change(key, value, self.selection.lane_index if is_per_lane else None))

    def apply_edit(self, edit: Edit, by_painting: bool = False) -> None:
        """Apply `edit` at the current step, and keep any later steps that it discards for undo.

        `by_painting` marks a change that the editor's undo reverts.
        """
        run = self.run
        self.update_search.close_history()
        self.playback.discard_phased_step()
        old_revision = run.history.revision
        # The run must be copied before it is known whether the edit changes anything.
        undo_entry = None
        if run.frontier_tick > run.tick:
            undo_entry = self.undo_history.capture_state(run.copy(), by_painting)
        discarded_count = run.apply(edit)
        self._sync_with_run()
        if undo_entry and discarded_count:
            self.undo_history.push(undo_entry)
            is_undo_shadowed = self.selection.mode == "edit" and not by_painting
            undo_key = "Outside the editor, u" if is_undo_shadowed else "u"
            steps = format_count(discarded_count, "later step")
            # Pinned, since a key repeat or a mouse drag would clear it before it can be read.
            self.status.pin_notice(f"Discarded {steps}. {undo_key} brings back the old run.")
        if isinstance(edit, Drive):
            self.playback.report_stop(run.find_blocking_stop())
        elif run.history.revision != old_revision and self.speed_controller.is_auto_finished:
            self.speed_controller.restart_auto_speed(run)  # there is something new to learn

    def restart_variants(
        self, variants: Sequence[Settings], message: str, world: MDP | None = None
    ) -> None:
        """Restart with `variants`, in `world` or the current one, preserving `shares_steps`."""
        if self.recording and world is None:
            self.recording.require_reproducible()
        if self.shares_steps:
            variants = require_shared_steps(variants)
        elif len(variants) > 1:
            variants = unshare_transitions(variants)
        self.restart(world or self.run.world, variants, message)

    def restart(self, world: MDP, variants: Sequence[Settings], message: str = "") -> None:
        """Start a run of `variants` in `world`, keeping the breakpoints that still apply."""
        run = Run.of(world, variants)
        old, kinds = self.run.world, list_breakpoint_kinds(world)
        # A grid's breakpoints survive an edit of its file. Other names may no longer exist.
        are_grids = isinstance(world, World) and isinstance(old, World)
        is_same_world = world.name == old.name and (are_grids or world == old)
        run.breakpoints = [
            breakpoint
            for breakpoint in self.run.breakpoints
            if breakpoint.kind in kinds and (breakpoint.state_name is None or is_same_world)
        ]
        self.replace_run(run, message)

    def replace_run(self, run: Run, message: str = "") -> None:
        """Show `run` and `message`. Keep the old run for undo if it has steps or unsaved work."""
        self.status.unpin_notice()
        entry = self.undo_history.capture_state()
        if not self.editor.has_version(run.initial_world):
            self.editor = Editor(run)
        self.saved_path = None
        hides_edited_world = (
            self.editor is not entry.editor or entry.edited_world is not entry.run.world
        )
        if (
            entry.run.frontier_tick
            or entry.run.has_manual_edits
            or (entry.has_unsaved_work and hides_edited_world)
        ):
            self.undo_history.push(entry)
            message = f"{message} u brings back {entry.describe_contents()}.".lstrip()
        if message:
            self.status.show_message(message, "notice")
        self._set_run(run)

    def refresh_run(self, run: Run) -> None:
        """Replace the run with `run`, a newer reading of the same trace at the same step."""
        old_world, self.run = self.run.world, run
        name = old_world.format_state(self.selection.cursor_state)
        self.editor = Editor(run)
        self.selection.move_cursor_to_state(find_optional_state(run.world, name) or 0)
        self._sync_with_run()

    def _load_entry(self, entry: UndoEntry, message: str) -> None:
        """Pause, replace the current state with that of `entry`, and show `message`."""
        self.playback.pause()
        self.selection.lane_index = entry.lane_index
        self.saved_path = entry.saved_path
        self.editor = entry.editor
        self.editor.edited_world = entry.edited_world
        self.status.unpin_notice()
        self.status.show_message(message, "notice")
        self._set_run(entry.run)

    def _set_run(self, run: Run) -> None:
        """Make `run` current, and reset all state that refers to the previous run."""
        self.run = run
        self.playback.discard_phased_step()
        self.tasks.clear_tasks()
        self.update_search.close_history()
        self._sync_with_run()
        if not self.playback.is_following:
            self.speed_controller.live_rate = None
        self.speed_controller.restart_auto_speed(run)
        self.rebuilder.start_rebuild()

    def mark_saved(self, path: Path) -> None:
        """Record that the file at `path` holds the run in its current state."""
        self.saved_path = path
        self.editor.mark_run_saved(self.run, path)
        self.undo_history.mark_saved(self.run)

    def describe_unsaved_work(self) -> str | None:
        """Describe the manual work, current or in the undo history, that is in no file."""
        history = self.undo_history
        descriptions = []
        if history.list_unsaved_worlds():
            descriptions.append("the world you drew")
        if any(editor.has_unsaved_policy for editor in history.editors):
            descriptions.append("the policy you painted")
        if self.run.has_manual_edits or any(
            entry.run.has_manual_edits for entry in history.entries
        ):
            descriptions.append("what you drove or set")
        return " and ".join(descriptions) or None


def require_shared_steps(variants: Sequence[Settings]) -> list[Settings]:
    """Return `variants` with shared transitions. Raise InputError if two become identical."""
    shared = share_transitions(variants)
    if len(set(unshare_transitions(shared))) < len(set(unshare_transitions(variants))):
        key = find_unshareable_key(variants)
        raise InputError(f"lanes that learn from the same steps cannot differ only in their {key}.")
    return shared
