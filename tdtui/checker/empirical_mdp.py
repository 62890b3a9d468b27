"""The MDP that a trace implies: its distinct transitions, with their counts and mean rewards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdtui.checker.parsing.agent_history import (
    CONTINUING,
    TERMINATED,
    TRUNCATED,
    AgentHistory,
    number_rows,
)
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

_MIN_END_COUNT = 3  # episodes ended by a move that never continues, to infer termination


@dataclass(frozen=True, eq=False)
class EmpiricalMDP:
    """A maximum-likelihood model, over the indices of `AgentHistory.states` and `.actions`.

    A time limit is no part of the model: a step that it cuts off counts as continuing.
    """

    state_count: int
    action_count: int
    # One row for each distinct transition, sorted by these four columns.
    S: IntArray
    A: IntArray
    S2: IntArray
    is_terminated: BoolArray
    counts: IntArray
    mean_rewards: FloatArray

    start_counts: IntArray  # by state
    step_rows: IntArray  # by step of the history: the row of its transition

    @cached_property
    def visit_counts(self) -> IntArray:
        """The [state, action] number of steps. This is dense, unlike the other arrays."""
        visits = np.zeros((self.state_count, self.action_count), np.int64)
        np.add.at(visits, (self.S, self.A), self.counts)
        return visits

    @cached_property
    def pair_ids(self) -> IntArray:
        """Each row's index among the visited (S, A) pairs."""
        return np.cumsum(np.diff(self.S * self.action_count + self.A, prepend=-1) > 0) - 1

    @cached_property
    def pair_counts(self) -> IntArray:
        """The number of steps of each visited pair, indexed by `pair_ids`."""
        return np.bincount(self.pair_ids, self.counts).astype(np.int64)

    @cached_property
    def probabilities(self) -> FloatArray:
        """Each row's relative frequency among the steps of its pair."""
        return self.counts / self.pair_counts[self.pair_ids]

    @cached_property
    def ordinary_reward(self) -> float:
        """The most that a step with no bonus pays: the upper quartile of the continuing rows."""
        return self._compute_reward_quantile(0.75)

    @cached_property
    def step_cost(self) -> float:
        """The negated median reward of the continuing rows. It is positive if time is penalised."""
        return -self._compute_reward_quantile(0.5)

    @cached_property
    def is_goal(self) -> BoolArray:
        """A mask of the rows that terminate in success, as opposed to a fall or a loss.

        They pay more than an ordinary step, or they end the cost of steps with no further penalty.
        """
        ends_cost = (self.step_cost > 0) & (self.mean_rewards >= -self.step_cost)
        return self.is_terminated & (ends_cost | (self.mean_rewards > self.ordinary_reward))

    def _compute_reward_quantile(self, fraction: float) -> float:
        """Return a quantile of the rewards of the continuing rows, or NaN if there are none."""
        rewards = self.mean_rewards[~self.is_terminated]
        return float(np.quantile(rewards, fraction, method="lower")) if len(rewards) else np.nan


def estimate_mdp(history: AgentHistory) -> EmpiricalMDP:
    """Count the transitions and episode starts of `history`."""
    state_count, action_count = len(history.states), len(history.actions)
    moves = number_rows(history.S, history.A, history.S2)
    is_terminated = _infer_terminations(history, moves)
    _, first_steps, step_rows, counts = np.unique(
        2 * moves + is_terminated, return_index=True, return_inverse=True, return_counts=True
    )
    # Averaging the offsets from the first reward keeps a constant reward exact.
    first_rewards = np.nan_to_num(history.R[first_steps], posinf=0, neginf=0)
    offsets = np.bincount(step_rows, history.R - first_rewards[step_rows]) / counts
    return EmpiricalMDP(
        state_count,
        action_count,
        history.S[first_steps],
        history.A[first_steps],
        history.S2[first_steps],
        is_terminated[first_steps],
        counts,
        first_rewards + offsets,
        np.bincount(history.S[history.episode_offsets[:-1]], minlength=state_count),
        step_rows,
    )


def mask_possible_time_limits(history: AgentHistory) -> BoolArray:
    """Return a mask of the steps at which a time limit may have ended the episode.

    Besides those without a `terminated` flag, these are the last steps of the longest episodes, if
    there are several: some environments report their limit as a termination.
    """
    lengths = np.diff(history.episode_offsets)
    is_possible: BoolArray = ~np.isin(history.ending, (CONTINUING, TERMINATED))
    if (is_longest := lengths == lengths.max()).sum() > 1:
        is_possible[history.episode_offsets[1:][is_longest] - 1] = True
    return is_possible


def _infer_terminations(history: AgentHistory, moves: IntArray) -> BoolArray:
    """Return a mask of the steps that terminate. `moves` numbers each step's (S, A, S′).

    Where a time limit is possible, the other occurrences of the same move decide.
    """
    is_uncertain = mask_possible_time_limits(history)
    is_flagged = history.ending == TERMINATED
    ever_continues = np.bincount(moves, history.ending == CONTINUING)[moves] > 0
    has_time_limit = (is_uncertain & ever_continues).any()
    is_trusted = is_flagged & ~(is_uncertain & has_time_limit)
    has_evidence = np.bincount(moves, is_trusted)[moves] > 0
    has_evidence |= np.bincount(moves, history.ending != TRUNCATED)[moves] >= _MIN_END_COUNT
    return np.where(is_uncertain, has_evidence & ~ever_continues, is_flagged).astype(bool)
