"""A run of a method that can stop after any backup, and go backwards.

It computes whole sweeps. Partway through one, the first states have their new values and the rest
their old ones, so a single backup needs no code of its own.
"""

from array import array
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdtui.planning.methods import SWEEP_FUNCTIONS
from tdtui.planning.problem import Problem, Sweep
from tdtui.planning.settings import MAX_SWEEPS
from tdtui.worlds.transitions import BoolArray, FloatArray

_CHECKPOINT_SPAN = 4  # a sweep is kept for this many times the largest power of 2 in its index


class Planner:
    """Holds the current sweep and the one before it. At the start, sweep 1 is yet to begin."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.state_count = problem, len(problem.states)
        self._compute_next = SWEEP_FUNCTIONS[problem.settings.method]
        self._checkpoints = {0: problem.initial_sweep}
        self.max_changes = array("d")  # of the sweeps from 1 to `sweep`; NaN for an improvement
        self.final_index: int | None = None  # the first sweep that meets the stopping condition
        self.previous = self.sweep = problem.initial_sweep
        self._compute_sweep()
        self.done_count = 0  # the states that `sweep` has backed up

    @property
    def backup_count(self) -> int:
        """The position: the backups since the start."""
        return self.previous.index * self.state_count + self.done_count

    @property
    def sweep_count(self) -> int:
        """The sweeps that have begun."""
        return self.previous.index + (self.done_count > 0)

    @property
    def is_sweep_complete(self) -> bool:
        return self.done_count == self.state_count

    @property
    def is_finished(self) -> bool:
        """Whether the method has met its stopping condition or the sweep limit."""
        return self.backup_count >= (self.final_index or MAX_SWEEPS) * self.state_count

    @property
    def last_state(self) -> int:
        """The state of the last backup, or at the start that of the first."""
        return int(self.problem.states[max(0, self.done_count - 1)])

    @property
    def pending_state(self) -> int:
        """The lowest state that the sweep has not reached."""
        return self.last_state + 1 if self.done_count else 0

    @property
    def values(self) -> FloatArray:
        return self._splice(self.sweep.V, self.previous.V)

    @property
    def action_values(self) -> FloatArray:
        """The Q of each state's last backup, by [state, action], or −∞ if it has had none."""
        return self._splice(self.sweep.Q.T, self.previous.Q.T)

    @property
    def policy(self) -> BoolArray:
        return self._splice(self.sweep.policy, self.previous.policy)

    def _splice[T: (FloatArray, BoolArray)](self, new: T, old: T) -> T:
        if self.is_sweep_complete:
            return new
        return np.concatenate([new[: self.pending_state], old[self.pending_state :]])

    def seek_backup(self, backup_count: float, stops_at_end: bool = False) -> Iterator[None]:
        """Move to the position `backup_count`, yielding at the end of each sweep on the way.

        With `stops_at_end`, go no further than the method's stopping condition.
        """
        target = int(min(max(0, backup_count), MAX_SWEEPS * self.state_count))
        index = max(1, -(-target // self.state_count))
        if index < self.sweep.index:
            self._restore_checkpoint(max(0, index - 2))  # `previous` needs its Q
        while self.sweep.index < index:
            self.done_count = self.state_count
            if stops_at_end and self.is_finished:
                return
            yield
            self._compute_sweep()
        self.done_count = target - self.previous.index * self.state_count

    def finish_stage(self) -> Iterator[None]:
        """Move to the next sweep that ends an evaluation, an improvement or the whole method."""
        while True:
            sweep_count = self.backup_count // self.state_count + 1
            yield from self.seek_backup(sweep_count * self.state_count)
            is_improved = self.sweep.stage == "improvement"
            if is_improved or self.is_finished or self.problem.is_evaluated(self.sweep):
                return

    def _restore_checkpoint(self, max_index: int) -> None:
        """Go back to the sweep after the last checkpoint at or before `max_index`."""
        self._checkpoints = {i: sweep for i, sweep in self._checkpoints.items() if i <= max_index}
        self.sweep = self._checkpoints[max(self._checkpoints)]
        del self.max_changes[self.sweep.index :]
        self._compute_sweep()

    def _compute_sweep(self) -> None:
        sweep = self._compute_next(self.problem, self.sweep)
        self.previous, self.sweep = self.sweep, sweep
        self.max_changes.append(np.nan if sweep.stage == "improvement" else sweep.max_change)
        if self.final_index is None and self.problem.is_final(sweep):
            self.final_index = sweep.index
        # Two checkpoints stay for each doubling of the distance from here, without their large Q.
        self._checkpoints[sweep.index] = replace(sweep, Q=self.problem.initial_sweep.Q)
        self._checkpoints.pop(sweep.index - _CHECKPOINT_SPAN * (sweep.index & -sweep.index), None)


def run_sweeps(problem: Problem, sweep_count: int) -> Sweep:
    """Return sweep `sweep_count` of `problem`, or an earlier one with the same values."""
    sweep, compute_next = problem.initial_sweep, SWEEP_FUNCTIONS[problem.settings.method]
    for _ in range(sweep_count):
        sweep = compute_next(problem, sweep)
        if problem.is_final(sweep) and not sweep.max_change:
            break
    return sweep
