"""The state and the operations of the planning screen, with no dependency on a widget."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from time import perf_counter

from tdtui.planning.planner import Planner
from tdtui.planning.problem import Problem
from tdtui.planning.settings import MAX_SWEEPS, PlanSettings
from tdtui.settings import WORLD_OVERRIDE_KEYS, Setting, SettingValue
from tdtui.ui.settings_editor import SettingSelector
from tdtui.ui.speed_controller import SpeedController
from tdtui.ui.speeds import AUTO
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import EffectiveSettings

_SLICE_SECONDS = 0.012  # of computation in a frame
_MAX_FRAME_SECONDS = 0.25  # a longer frame does not make more backups due
_MAX_ANIMATED_RATE = 40  # backups a second: any faster, and single backups are only flicker
_OPENING_RATE, _OPENING_SECONDS = 2.0, 2.0  # of single backups
_RAMP_SECONDS, _RAMP_SWEEP_RATE = 4.0, 4  # then the rate rises to so many sweeps a second
_DOUBLING_SECONDS = 1.0  # and then it keeps doubling
_FULL_SPEED_AFTER_SECONDS = 20.0


class _BackupSpeed(SpeedController):
    """The speed in backups a second. At auto, it rises from single backups to whole sweeps."""

    def __init__(self, speed: float, state_count: int) -> None:
        super().__init__(speed)
        self.state_count = state_count

    @property
    def rate(self) -> float:
        if self.speed != AUTO:
            return self.speed
        if self._elapsed_seconds >= _FULL_SPEED_AFTER_SECONDS:
            return math.inf
        seconds = max(0.0, self._elapsed_seconds - _OPENING_SECONDS)
        ramp = (_RAMP_SWEEP_RATE * self.state_count / _OPENING_RATE) ** min(
            1, seconds / _RAMP_SECONDS
        )
        doubling_count = max(0.0, seconds - _RAMP_SECONDS) / _DOUBLING_SECONDS
        return float(_OPENING_RATE * ramp * 2**doubling_count)

    def rewind_schedule(self) -> None:
        self._elapsed_seconds = 0.0

    def make_backup_due(self) -> None:
        self._due_steps = 1.0


class PlanSession(SettingSelector):
    """A planner with its playback, its settings and the user's selection.

    A change of settings recomputes the run from zero, so the values are always those that
    `tdtui solve --sweeps` gives for the settings on the screen.
    """

    def __init__(
        self, world: MDP, settings: PlanSettings, speed: float, clock: Callable[[], float]
    ) -> None:
        self.world, self._clock = world, clock
        self.planner = Planner(Problem(world, settings))
        self.speed = _BackupSpeed(speed, self.planner.state_count)
        self.is_playing = False
        self.is_stepping = True  # the last move was by single backups, not by sweeps
        self.setting_key = "method"
        self.has_cursor, self.cursor_state = False, self._start_state
        self.selected_action: int | None = None  # the one to expand; by default the best
        self._seek: Iterator[None] | None = None  # a move that takes several frames
        self._target: int | None = None  # the position at which it ends, if that is known
        self._last_frame_time = 0.0

    @property
    def settings(self) -> PlanSettings:
        return self.planner.problem.settings

    @property
    def is_seeking(self) -> bool:
        return self._seek is not None

    @property
    def is_active(self) -> bool:
        """Whether the next frame has any work to do."""
        return self.is_playing or self.is_seeking

    @property
    def is_fast(self) -> bool:
        return self.is_seeking or (self.is_playing and self.speed.rate > _MAX_ANIMATED_RATE)

    @property
    def _start_state(self) -> int:
        return self.planner.problem.table.outcomes.start_states.item(0)

    @property
    def inspected_state(self) -> int:
        """The state whose backup is shown: the cursor's, the last one stepped, or the start."""
        if self.has_cursor:
            return self.cursor_state
        return self.planner.last_state if self.is_stepping else self._start_state

    @property
    def _position(self) -> int:
        """The backup count that relative moves start from."""
        if self.is_seeking and self._target is not None:
            return self._target
        return self.planner.backup_count

    def show_cursor(self, state: int) -> None:
        self.has_cursor, self.cursor_state = True, state

    def play(self) -> None:
        """Play from here, or from the start if the method has finished."""
        if self.planner.is_finished:
            self.restart()
        self.is_playing, self._last_frame_time = True, self._clock()
        self.speed.make_backup_due()

    def pause(self) -> None:
        self.is_playing, self._seek = False, None

    def restart(self) -> None:
        was_playing = self.is_playing
        self.step_backups(-self._position)
        self.is_playing = was_playing
        self.speed.rewind_schedule()

    def step_backups(self, count: int) -> None:
        """Go forward by `count` backups, or back if it is negative."""
        self._seek_backup(self._position + count)
        self.is_stepping = True

    def step_sweep(self, direction: int) -> None:
        """Go to the next (`direction` 1) or the previous (−1) end of a sweep."""
        state_count = self.planner.state_count
        self.seek_sweep((self._position - (direction < 0)) // state_count + (direction > 0))

    def seek_sweep(self, sweep_count: int) -> None:
        self._seek_backup(sweep_count * self.planner.state_count)
        self.is_stepping = sweep_count <= 0

    def seek_end(self) -> None:
        """Go to the sweep at which the method stops."""
        if self.planner.final_index:
            self.seek_sweep(self.planner.final_index)
        else:
            self.is_stepping = False
            self._start_seek(self.planner.seek_backup(math.inf, stops_at_end=True))

    def finish_stage(self) -> None:
        """Go to the end of this evaluation or improvement, or of the next if it is complete."""
        self.is_stepping = False
        self._start_seek(self.planner.finish_stage())

    def _seek_backup(self, backup_count: int) -> None:
        target = min(max(0, backup_count), MAX_SWEEPS * self.planner.state_count)
        self._start_seek(self.planner.seek_backup(target), target)

    def _start_seek(self, seek: Iterator[None], target: int | None = None) -> None:
        self.is_playing, self._target = False, target
        self._seek = None if _run_slice(seek) else seek

    def advance_frame(self) -> None:
        """Continue a long move, or else take the backups that are due."""
        now, planner = self._clock(), self.planner
        seconds, self._last_frame_time = min(now - self._last_frame_time, _MAX_FRAME_SECONDS), now
        if self._seek is not None:
            self._seek = None if _run_slice(self._seek) else self._seek
        elif self.is_playing:
            due_count = self.speed.compute_due_steps(seconds)
            target = planner.backup_count + due_count
            if planner.state_count <= due_count < math.inf:  # show whole sweeps
                target -= target % planner.state_count
            _run_slice(planner.seek_backup(target, stops_at_end=True))
            self.is_stepping = not (self.is_fast or planner.is_finished)
            self.is_playing = not planner.is_finished

    @property
    def setting_keys(self) -> Sequence[str]:
        settings = self.settings
        return [
            "method",
            "order",
            "gamma",
            *(key for key in self._effective_settings.used_keys if key in WORLD_OVERRIDE_KEYS),
            *["policy"] * (settings.method != "value-iteration"),
            *["epsilon"] * settings.uses_epsilon,
            *["evaluation-limit"] * (settings.method == "policy-iteration"),
        ]

    def get_setting(self, key: str) -> Setting:
        setting = self.settings.get_setting(key)
        if key == "policy":  # a planner has no policy of its own to follow
            label = "first policy" if self.settings.method == "policy-iteration" else "policy"
            names = ("random", "optimal")
            setting = replace(setting, label=label, presets=names, choices=names)
        return replace(setting, is_common=True)

    def __getitem__(self, key: str) -> SettingValue:
        return (self._effective_settings if key in WORLD_OVERRIDE_KEYS else self.settings)[key]

    @property
    def _effective_settings(self) -> EffectiveSettings:
        return EffectiveSettings(self.world, self.settings.variant)

    def change_setting(self, key: str, value: SettingValue) -> None:
        """Recompute with `value`, up to the same backup or, if it had finished, to the end."""
        settings = self.settings.replace_value(key, value)
        position, was_playing = self._position, self.is_playing
        if settings == self.settings:
            return
        was_at_end = self._target is None if self.is_seeking else self.planner.is_finished
        self.planner = Planner(Problem(self.world, settings))
        if was_at_end:
            self.seek_end()
        else:
            self._seek_backup(position)
        self.is_playing = was_playing
        if self.setting_key not in self.setting_keys:
            self.setting_key = "method"


def _run_slice(work: Iterator[None]) -> bool:
    """Advance `work` for one frame's time, and return whether it has finished."""
    deadline = perf_counter() + _SLICE_SECONDS
    return all(perf_counter() < deadline for _ in work)
