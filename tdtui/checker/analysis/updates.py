"""Which updates should a trace contain, and what did the agent change in each?

With `UpdateTiming(n=3)`, the pair of step 10 is updated after step 12. Its row of the `UpdateTable`
holds the pair's old value, Q(S′,·) at that time, and the recorded change.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from tdtui.checker.analysis.defects import ValueDifference, make_spurious_difference
from tdtui.checker.parsing.agent_history import CONTINUING, TERMINATED, AgentHistory, sort_indices
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

MIN_CHANGE_COUNT = 12  # fewer cannot distinguish a decay from a defect


@dataclass(frozen=True)
class UpdateTiming:
    """How many rewards an update's target includes, and when the update is applied."""

    n: float = 1
    delay: Literal["", "a step late", "always a step late", "at the end"] = ""
    is_newest_first: bool = False  # the order of updates that are delayed to the episode's end
    visit_filter: Literal["", "first", "last"] = ""  # which visit in an episode is updated


@dataclass(frozen=True)
class TraceRule:
    """One implementation of eligibility traces."""

    decay_rate: float  # γλ
    kind: str = "replacing"  # or accumulating
    clears_others: bool = False  # replacing also zeroes the traces of the state's other actions
    threshold: float = 0.0  # below which an accumulating trace starts again from 0
    visit_power: float = 0.0  # each pair has its own α, divided by its visits to this power
    # Watkins's Q(λ) clears them if A′ is not greedy "before the update", or "after the update".
    watkins_cut: str = ""
    uses_first_argmax: bool = False  # only the first of tied actions counts as greedy
    # Defects:
    clears_late: bool = False  # for A, after its update, and not for A′
    carry_over: str = ""  # from one episode to the next: "always", or "after truncation"
    per_pair_alpha: float = 0.0  # the α with which each pair moves by target − its own value


@dataclass(frozen=True, eq=False)
class UpdateTable:
    """Arrays with one row per update.

    All values come from the recorded table, so an error in one update does not affect other rows.
    """

    history: AgentHistory
    timing: UpdateTiming
    rewards: FloatArray  # by step of the history, as the agent used them
    trace_rule: TraceRule | None
    # The first change that these updates do not account for.
    unexplained_change: ValueDifference | None

    # The columns, which must follow the fields above.
    step: IntArray  # the step whose pair is updated
    last_reward_step: IntArray  # the last step whose reward is in the target
    update_step: IntArray  # the step after which the update is made
    pair: IntArray
    old: FloatArray
    change: FloatArray  # divided by `trace`
    trace: FloatArray  # of the updated pair; 1 unless traces accumulate
    tolerance: FloatArray  # the rounding error of `change`
    next_values: FloatArray  # [row, action]: Q(S′,·), after `last_reward_step`
    next_action: IntArray  # A′, if the episode continues
    visits: IntArray  # to the pair, including this one
    state_visits: IntArray
    is_isolated: BoolArray  # no other update made in the same step disturbs it

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: BoolArray | IntArray | slice) -> Self:
        """Select `rows` from each per-update array."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMN_NAMES})

    @cached_property
    def reward_count(self) -> IntArray:
        """The number of rewards in the target."""
        return self.last_reward_step - self.step + 1

    @cached_property
    def episode(self) -> IntArray:
        return self.history.episode[self.last_reward_step]

    @property
    def next_state(self) -> IntArray:
        return self.history.S2[self.last_reward_step]

    @property
    def transition_id(self) -> IntArray:
        return self.history.transition_ids[self.step]

    @property
    def step_in_episode(self) -> IntArray:
        return self.step - self.history.episode_start[self.step]

    @cached_property
    def ending(self) -> IntArray:
        """How the step of each target's last reward ends: CONTINUING, TERMINATED and so on."""
        return self.history.ending[self.last_reward_step]

    @cached_property
    def is_continuing(self) -> BoolArray:
        return np.equal(self.ending, CONTINUING)

    @property
    def is_terminated(self) -> BoolArray:
        return np.equal(self.ending, TERMINATED)

    @property
    def is_truncated(self) -> BoolArray:
        """A mask of the updates at a truncation, an ambiguous `done` or an unexplained reset."""
        return ~(self.is_continuing | self.is_terminated)

    @cached_property
    def has_changed(self) -> BoolArray:
        """A mask of the updates whose change exceeds rounding error."""
        return np.abs(self.change) > self.tolerance

    @property
    def change_count(self) -> int:
        return int(self.has_changed.sum())

    @property
    def is_only_in_step(self) -> BoolArray:
        """A mask of the updates that are the only one in their step."""
        return np.equal(np.bincount(self.update_step)[self.update_step], 1)

    @cached_property
    def independent(self) -> Self:
        """The updates that can be checked individually.

        They are isolated, and not at a truncation, where A′ is unknown. Monte Carlo needs no A′.
        """
        return self[self.is_isolated & (~self.is_truncated | (self.timing.n == np.inf))]

    @property
    def previous_reward(self) -> FloatArray:
        """The reward of the preceding step, or 0 at the start of an episode."""
        return self.rewards[self.step - 1] * (self.step_in_episode > 0)

    def sample(self, size: int) -> Self:
        """Return the first `size` updates that change a value, plus about `size` evenly spaced."""
        spread = np.arange(0, len(self), max(1, len(self) // size))
        return self[np.union1d(np.flatnonzero(self.has_changed)[:size], spread)]

    def compute_returns(self, gamma: float) -> FloatArray:
        """Return the discounted reward sum R₁ + γ·R₂ + … of each update."""
        if self.timing.n == 1:
            return self.rewards[self.step]
        # Summed in blocks of 1, 2, 4, … rewards, so that long episodes take few passes.
        total, summed = np.zeros(len(self)), np.zeros(len(self), int)
        (blocks, first), size = self._used_rewards, 1
        while size <= self.reward_count.max(initial=0):
            rows = np.flatnonzero(self.reward_count & size)
            total[rows] += gamma ** summed[rows] * blocks[first[rows] + summed[rows]]
            summed[rows] += size
            blocks, size = blocks[:-size] + gamma**size * blocks[size:], 2 * size
        return total

    @cached_property
    def _used_rewards(self) -> tuple[FloatArray, IntArray]:
        """The rewards that these updates use, and the offset of each update's first reward."""
        size = len(self.rewards) + 1
        window_deltas = np.bincount(self.step, minlength=size) - np.bincount(
            self.last_reward_step + 1, minlength=size
        )
        steps = np.flatnonzero(np.cumsum(window_deltas))
        return self.rewards[steps], np.searchsorted(steps, self.step)


_COLUMN_NAMES = UpdateTable.__match_args__[UpdateTable.__match_args__.index("step") :]


def build_expected_updates(history: AgentHistory, timing: UpdateTiming) -> UpdateTable:
    """Return the updates that `timing` predicts for `history`, with the recorded changes."""
    step, last_reward_step, update_step = _compute_update_steps(history, timing)
    pair = history.step_pairs[step]
    old = history.get_values(pair, update_step)
    change = history.get_values(pair, update_step + 1) - old
    # Going backwards, an update finds S′ already updated.
    read_step = update_step + timing.is_newest_first
    next_values = history.get_rows(history.S2[last_reward_step], read_step)
    next_pair = history.step_pairs.take(last_reward_step + 1, mode="clip")

    # Rounding error is proportional to the operands: the old value, rewards and bootstrap.
    reward_sums = np.append(0, np.cumsum(np.abs(np.nan_to_num(history.R))))
    largest = np.nan_to_num(np.abs(next_values), posinf=0).max(axis=1)
    magnitude = 2 * np.abs(old) + np.abs(change) + reward_sums[last_reward_step + 1]
    magnitude -= reward_sums[step]
    magnitude += largest * (history.ending[last_reward_step] == CONTINUING)
    return UpdateTable(
        history,
        timing,
        history.R,
        trace_rule=None,
        unexplained_change=_find_unexplained_change(history, update_step, pair),
        step=step,
        last_reward_step=last_reward_step,
        update_step=update_step,
        pair=pair,
        old=old,
        change=change,
        trace=np.ones(len(step)),
        tolerance=history.rounding.relative * magnitude + history.rounding.absolute,
        next_values=next_values,
        next_action=next_pair % history.column_count,
        visits=count_occurrences(pair),
        state_visits=count_occurrences(history.S[step]),
        is_isolated=_mask_isolated_updates(history, timing, step, last_reward_step, update_step),
    )


def _compute_update_steps(history: AgentHistory, timing: UpdateTiming) -> tuple[IntArray, ...]:
    """Return the columns `step`, `last_reward_step` and `update_step` that `timing` implies."""
    step = np.flatnonzero(history.is_learning)
    if timing.visit_filter:
        direction = 1 if timing.visit_filter == "first" else -1
        in_episode = history.episode[step] * len(history.initial_values) + history.step_pairs[step]
        step = step[count_occurrences(in_episode[::direction])[::direction] == 1]
    last = history.episode_offsets[history.episode[step] + 1] - 1
    last_reward_step = np.minimum(step + int(min(timing.n, len(history))) - 1, last)
    update_step = {
        "": last_reward_step,
        "a step late": np.minimum(last_reward_step + 1, last),
        "always a step late": last_reward_step + 1,
        "at the end": last,
    }[timing.delay]
    is_recorded = update_step < history.known_step_count
    return step[is_recorded], last_reward_step[is_recorded], update_step[is_recorded]


def _find_unexplained_change(
    history: AgentHistory, update_step: IntArray, pair: IntArray
) -> ValueDifference | None:
    """Return the first change in `history` that is not to a `pair` after its `update_step`."""
    # Each update explains at most one change, so len(pair) + 1 changes suffice to find an extra.
    changes = np.flatnonzero(history.is_update)[: len(pair) + 1]
    pair_count = len(history.initial_values)
    entries = history.change_steps[changes] * pair_count + history.change_pairs[changes]
    unexplained = changes[~np.isin(entries, update_step * pair_count + pair)]
    return make_spurious_difference(history, unexplained[0]) if len(unexplained) else None


def count_occurrences(values: IntArray) -> IntArray:
    """Return the running count of each of `values`: 1 at its first occurrence, 2 at the next."""
    order = sort_indices(values)
    counts = np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order]) + 1
    return counts


def _mask_isolated_updates(
    history: AgentHistory,
    timing: UpdateTiming,
    step: IntArray,
    last_reward_step: IntArray,
    update_step: IntArray,
) -> BoolArray:
    """Return a mask of the updates whose operands no other update in the same step writes.

    A trace shows only the net change between two steps.
    """
    if np.diff(update_step).all():
        return np.ones(len(step), bool)
    entries = update_step * len(history.initial_values) + history.step_pairs[step]
    _, inverse, counts = np.unique(entries, return_inverse=True, return_counts=True)

    state_count = len(history.states)
    written, first = np.unique(update_step * state_count + history.S[step], return_index=True)
    read = update_step * state_count + history.S2[last_reward_step]
    indices = np.minimum(np.searchsorted(written, read), len(written) - 1)
    # Going backwards, an update's own write to S′ would be read as if it had come before.
    undisturbed = (written[indices] != read) | (
        first[indices] >= np.arange(len(step)) + timing.is_newest_first
    )
    is_isolated: BoolArray = (counts[inverse] == 1) & (
        undisturbed | (history.ending[last_reward_step] != CONTINUING)
    )
    return is_isolated
