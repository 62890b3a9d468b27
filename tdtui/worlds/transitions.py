"""The transition table, which the learner, the solver and the display all read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdtui.worlds.definition import MOVE_OFFSETS, WorldDefinition

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# What happened in a step, as bits. FELL is a cliff or a hole, BUMPED an edge or a wall.
# BLOWN is any push by wind; LULL and GUST are a wind that is 1 weaker and 1 stronger.
TERMINAL, REACHED_GOAL, FELL, BUMPED, SLIPPED, BLOWN, LULL, GUST = (1 << bit for bit in range(8))


class Outcomes(NamedTuple):
    """Parallel arrays. Pair p = S·action_count + A has outcomes offsets[p] to offsets[p + 1]."""

    offsets: IntArray
    probability: FloatArray
    next_state: IntArray
    reward: FloatArray
    events: IntArray
    landing_state: IntArray  # differs from next_state when a cliff sends the agent back
    start_states: IntArray


@dataclass(frozen=True, eq=False)
class TransitionTable:
    outcomes: Outcomes
    # Per state: can an agent act from here? The others have one terminal outcome.
    is_actionable: BoolArray
    is_terminal: BoolArray  # per state: does arriving here end the episode?
    # Per outcome, its reward on average. A random reward makes one outcome for each of its values.
    mean_reward: FloatArray
    # [S, A]: whether S has the action A. None if every actionable state has every action.
    action_mask: BoolArray | None = None
    # The probability of each of `outcomes.start_states`. None if they are equally likely.
    start_weights: FloatArray | None = None
    # [S, A]: in a table estimated from a trace, the pairs whose outcome is only a placeholder.
    unknown_mask: BoolArray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The state count and the action count."""
        return len(self.is_actionable), (len(self.outcomes.offsets) - 1) // len(self.is_actionable)

    @cached_property
    def is_available(self) -> BoolArray:
        """[S, A]: whether an agent in S can take A. Other pairs have a placeholder outcome."""
        if self.action_mask is not None:
            return self.action_mask
        return np.repeat(self.is_actionable[:, None], self.shape[1], axis=1)

    @cached_property
    def is_missing(self) -> BoolArray:
        """[S, A]: whether S lacks A although an agent acts from S."""
        return ~self.is_available & self.is_actionable[:, None]

    def average_over_starts(self, state_values: FloatArray) -> float:
        """Return the expectation of `state_values` [S] under the start distribution."""
        start_values = state_values[self.outcomes.start_states]
        return float(np.average(start_values, weights=self.start_weights))

    @cached_property
    def start_probabilities(self) -> FloatArray:
        """The probability of each of `outcomes.start_states`."""
        if self.start_weights is not None:
            return self.start_weights
        start_count = len(self.outcomes.start_states)
        return np.full(start_count, 1 / start_count)

    @property
    def is_estimated(self) -> bool:
        return self.unknown_mask is not None

    @cached_property
    def is_known(self) -> BoolArray:
        """[S, A]: the available pairs, less those that an estimated table has no sample of."""
        if self.unknown_mask is None:
            return self.is_available
        return self.is_available & ~self.unknown_mask

    def get_outcome_range(self, state: int, action: int) -> range:
        """Return the indices in `outcomes` of the outcomes of taking `action` in `state`."""
        pair = state * self.shape[1] + action
        return range(self.outcomes.offsets[pair], self.outcomes.offsets[pair + 1])

    @cached_property
    def pair_index(self) -> IntArray:
        """For each outcome, the S·actions + A that it belongs to."""
        counts = np.diff(self.outcomes.offsets)
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def nominal_outcome(self) -> IntArray:
        """Per state and action, the outcome with no slip or gust if there is one."""
        return self.outcomes.offsets[:-1].reshape(self.shape)

    @cached_property
    def has_random_moves(self) -> bool:
        """Whether some state and action has more than one landing state, as with slip or gusts."""
        nominal_landing = self.outcomes.landing_state[self.nominal_outcome.ravel()]
        return bool((self.outcomes.landing_state != nominal_landing[self.pair_index]).any())

    @cached_property
    def has_random_rewards(self) -> bool:
        """Whether some transition has more than one possible reward."""
        return bool((self.mean_reward != self.outcomes.reward).any())

    @cached_property
    def is_reachable(self) -> BoolArray:
        """A mask of the states that are reachable from a start state."""
        offsets = self.outcomes.offsets[:: self.shape[1]].tolist()
        next_state = self.outcomes.next_state
        if self.terminates_in_actionable_state.any():  # no agent continues from there
            source = self.pair_index // self.shape[1]
            next_state = np.where(self.terminates_in_actionable_state, source, next_state)
        return find_reachable_states(self.outcomes.start_states.tolist(), offsets, next_state.data)

    @cached_property
    def terminates_in_actionable_state(self) -> BoolArray:
        """Per outcome, whether it ends the episode although its next state has actions."""
        outcomes = self.outcomes
        terminates = (outcomes.events & TERMINAL != 0) & self.is_available.flat[self.pair_index]
        mask: BoolArray = terminates & self.is_actionable[outcomes.next_state]
        return mask


def find_reachable_states(
    roots: list[int], offsets: list[int], neighbours: memoryview
) -> BoolArray:
    """Mark states reachable from `roots`. S leads to `neighbours[offsets[S]:offsets[S + 1]]`."""
    seen = set(roots)
    frontier = list(seen)
    while frontier:
        state = frontier.pop()
        unseen = set(neighbours[offsets[state] : offsets[state + 1]]) - seen
        seen |= unseen
        frontier += unseen
    is_reachable = np.zeros(len(offsets) - 1, bool)
    is_reachable[list(seen)] = True
    return is_reachable


def compute_wind_field(world: WorldDefinition) -> IntArray:
    """Compute the wind's displacement on leaving each cell: [row, column, (down, right)]."""
    push = np.zeros((world.height, world.width, 2), np.int64)
    for wind in world.winds:
        along = np.outer(wind.strengths, MOVE_OFFSETS[wind.direction])
        push += along[None, :] if wind.axis == "column" else along[:, None]
    return push
