"""Computes the steps that are due in each frame, for a fixed speed, `max` or `auto`.

Auto speed starts with single steps and accelerates. After enough learning, it stops at a step where
every greedy path reaches the goal, and animates those paths. It never alters learning.
"""

import math
from dataclasses import dataclass

from tdtui.rendering.panels.labels import can_slip
from tdtui.solver.path import find_greedy_path
from tdtui.timeline.run import Run
from tdtui.ui.speeds import AUTO, SPEEDS
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_INTRODUCTION_SECONDS = 4.0  # before the first step, for reading the introductory message
_OPENING_SECONDS = 5.0  # of single steps
_OPENING_RATE = 1.5  # steps per second
_RAMP_SECONDS = 16.0  # in which the rate rises to a peak that depends on the world's size
_FULL_SPEED_AFTER_SECONDS = 24.0
_LEARNING_SECONDS = 26.0  # after which the target episode count no longer applies
_AUTO_TIMEOUT_SECONDS = 29.0  # after which the paths need not reach the goal
_TARGET_EPISODE_COUNT = 500  # for a deterministic world
_MIN_ANIMATION_RATE = 4.0  # moves per second
_MAX_ANIMATION_SECONDS = 6.0
_POST_AUTO_RATE = 3.0  # steps per second, if playback continues after the animation


@dataclass
class PathAnimation:
    """The progress of the greedy path animation, and the run position at which it is valid."""

    run: Run
    tick: int
    edit_count: int
    move_count: int  # of the longest path that reaches the goal
    completed_moves: float = 0.0

    @property
    def is_running(self) -> bool:
        return self.completed_moves < self.move_count


def _lacks_goal(world: MDP) -> bool:
    return isinstance(world, World) and not world.has_goal


class SpeedController:
    def __init__(self, speed: float = AUTO) -> None:
        self.speed = speed
        self.is_auto_finished = False
        self.live_rate: float | None = None  # replaces the auto schedule while following a trace
        self._path_animation: PathAnimation | None = None
        self._due_steps = self._elapsed_seconds = 0.0
        self._peak_rate, self._target_episode_count = _OPENING_RATE, 0

    def enable_auto_speed(self, run: Run) -> None:
        self.restart_auto_speed(run)
        self.speed = AUTO

    def restart_auto_speed(self, run: Run) -> None:
        """Restart the auto speed schedule: past episode 0 of `run`, from the current rate."""
        multiplier = 10 if run.world.table.has_random_moves else 1
        peak_rate = 150.0 * run.world.state_count * multiplier
        rate = min(max(self.rate, _OPENING_RATE), peak_rate)
        ramp_seconds = _RAMP_SECONDS * math.log(rate / _OPENING_RATE, peak_rate / _OPENING_RATE)
        self._peak_rate = peak_rate
        self._target_episode_count = run.episode_count + _TARGET_EPISODE_COUNT * multiplier
        self._elapsed_seconds = _OPENING_SECONDS + ramp_seconds if run.episode_count else 0.0
        self.is_auto_finished, self._path_animation = False, None

    def get_path_animation(self, run: Run) -> PathAnimation | None:
        """Return the path animation, unless `run` has moved or been edited since it began."""
        animation = self._path_animation
        if animation and (animation.run, animation.tick, animation.edit_count) == (
            run,
            run.tick,
            len(run.edits),
        ):
            return animation
        return None

    @property
    def rate(self) -> float:
        """The current speed, in steps per second."""
        if self.speed != AUTO:
            return self.speed
        if self.live_rate is not None:
            return self.live_rate
        if self.is_auto_finished:
            return _POST_AUTO_RATE
        if self._elapsed_seconds >= _FULL_SPEED_AFTER_SECONDS:
            return math.inf
        ramp_fraction = max(0.0, self._elapsed_seconds - _OPENING_SECONDS) / _RAMP_SECONDS
        return float(_OPENING_RATE * (self._peak_rate / _OPENING_RATE) ** ramp_fraction)

    @property
    def is_live(self) -> bool:
        return self.speed == AUTO and self.live_rate is not None

    @property
    def label(self) -> str:
        if self.is_live:
            return "live"
        rate = float(f"{self.rate:.2g}") if self.speed == AUTO else self.rate
        text = "max" if rate == math.inf else f"{rate:,.1f}".removesuffix(".0") + "/s"
        return f"auto {text}" if self.speed == AUTO else text

    def adjust_speed(self, direction: int) -> None:
        """Select the next faster preset if `direction` is 1, or the next slower if it is -1."""
        candidates = [speed for speed in SPEEDS if (speed - self.rate) * direction > 0]
        self.speed = (min if direction > 0 else max)(candidates, default=self.rate)
        self._path_animation = None

    def start(self, run: Run) -> None:
        """Make one step due at once, or after the introduction if `run` is at its start."""
        self._due_steps, self._path_animation = 1.0, None
        if self.speed == AUTO and not (self.is_live or self._elapsed_seconds or run.tick):
            self._elapsed_seconds = -_INTRODUCTION_SECONDS
        else:
            self._elapsed_seconds = max(0.0, self._elapsed_seconds)

    def compute_due_steps(self, seconds: float) -> float:
        """Return the number of steps due after `seconds`. Steps not taken do not carry over."""
        if animation := self._path_animation:
            rate = max(_MIN_ANIMATION_RATE, animation.move_count / _MAX_ANIMATION_SECONDS)
            animation.completed_moves = min(
                animation.move_count, animation.completed_moves + rate * seconds
            )
            return 0
        self._elapsed_seconds += seconds
        if self.speed == AUTO and self._elapsed_seconds < 0:
            return 0
        if self.rate == math.inf:
            return math.inf
        self._due_steps += self.rate * seconds
        step_count = max(0, math.floor(self._due_steps))
        self._due_steps -= step_count
        return step_count

    def observe(self, run: Run) -> bool:
        """Update auto speed after a frame of `run`. Return whether playback should pause."""
        if self._path_animation:
            return not self._path_animation.is_running
        if self.speed != AUTO or self.is_auto_finished or self.is_live:
            return False
        if (
            run.episode_count < self._target_episode_count
            and self._elapsed_seconds < _LEARNING_SECONDS
        ):
            return False
        # Play on after a world's last change, for as many steps again.
        end_step = 2 * max(run.world.change_steps, default=0)
        if run.lanes[0].step_count < end_step and self._elapsed_seconds < _AUTO_TIMEOUT_SECONDS:
            return False
        paths = [find_greedy_path(lane.world.table, lane.action_preferences) for lane in run.lanes]
        # A fixed policy's path never changes, and with slip even the best may miss the goal.
        required_paths = [
            path
            for lane, path in zip(run.lanes, paths, strict=True)
            if not lane.policy_name and not can_slip(lane.world) and not _lacks_goal(lane.world)
        ]
        if self._elapsed_seconds >= _AUTO_TIMEOUT_SECONDS or all(
            path.outcome == "goal" for path in required_paths
        ):
            move_count = max((path.steps or 0 for path in required_paths), default=0)
            self.is_auto_finished = True
            self._path_animation = PathAnimation(run, run.tick, len(run.edits), move_count)
        return False
