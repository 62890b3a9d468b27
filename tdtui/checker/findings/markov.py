"""Test the Markov property: given S and A, does the history still predict the outcome?"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tdtui.checker.empirical_mdp import EmpiricalMDP, mask_possible_time_limits
from tdtui.checker.findings.finding import Finding
from tdtui.checker.findings.independence import (
    MIN_CELL_COUNT,
    Feature,
    find_excess_persistence,
    find_strongest_table,
)
from tdtui.checker.parsing.agent_history import AgentHistory, find_first_indices, number_rows
from tdtui.formatting import format_significant
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray

_SIGNIFICANCE_LEVEL = 0.001  # for a whole trace
_TEST_COUNT = 6  # two for each part of the outcome
_MAX_STEP_COUNT = 200_000
_MAX_LANDMARK_COUNT = 100  # states for which an earlier visit is a feature
_REWARD_TOLERANCE = 1e-6  # relative to the largest reward
# Gymnasium's Blackjack pays a little more for a two-card 21, which changes no decision.
_MIN_RELATIVE_REWARD_EFFECT = 0.6


class _OutcomePart(NamedTuple):
    """Termination, S′ or R, by step. In an MDP it is an independent draw within each group."""

    groups: IntArray
    outcomes: IntArray | BoolArray
    describe: Callable[[int], str]  # the outcome of a step
    is_reward: bool = False


def detect_non_markov_state(history: AgentHistory, mdp: EmpiricalMDP) -> Finding | None:
    """Report a termination, next state or reward that depends on more than S and A."""
    steps = np.flatnonzero(~mask_possible_time_limits(history) & np.isfinite(history.R))
    for part in _iter_outcome_parts(history, mdp):
        if evidence := _test_outcome_part(history, part, steps):
            return Finding(
                "non-markov",
                f"The state omits something that predicts what happens next. {evidence}",
                "Add to the state whatever else decides the outcome, such as a key, the goal's "
                "position or a velocity, and check that no two cells share an index. Some of this "
                "is expected if the world changes on purpose, or if your states are bins of "
                "continuous values: then use finer bins only if the returns stay low.",
                ("reward-cycle", "goal-unreachable", "alpha-too-high", "too-short"),
            )
    return None


def _iter_outcome_parts(history: AgentHistory, mdp: EmpiricalMDP) -> Iterator[_OutcomePart]:
    """Yield the parts of a step's outcome, each grouped by S, A and the parts before it."""
    rows = mdp.step_rows
    pairs, is_terminated = mdp.pair_ids[rows], mdp.is_terminated[rows]
    yield _OutcomePart(
        pairs,
        is_terminated,
        lambda step: "ended the episode" if is_terminated[step] else "continued",
    )
    yield _OutcomePart(
        2 * pairs + is_terminated,
        history.S2,
        lambda step: f"led to state {history.states[history.S2[step]]}",
    )

    # A reward may be continuous, so it is only compared with its transition's first.
    first_rewards = history.R[find_first_indices(rows, len(mdp.counts))[rows]]
    differences = history.R - first_rewards
    tolerance = _REWARD_TOLERANCE * np.abs(history.R[np.isfinite(history.R)]).max(initial=0)
    comparisons = 1 + (differences > tolerance) - (differences < -tolerance)

    def describe_reward(step: int) -> str:
        relation = ("less than ", "", "more than ")[comparisons[step]]
        return (
            f"paid {relation}{format_significant(first_rewards[step])} "
            f"on reaching state {history.states[history.S2[step]]}"
        )

    yield _OutcomePart(rows, comparisons, describe_reward, is_reward=True)


def _test_outcome_part(history: AgentHistory, part: _OutcomePart, steps: IntArray) -> str:
    """Describe how the history predicts `part` in `steps`, or return "" if it does not."""
    groups = part.groups[steps]
    outcomes = number_rows(groups, part.outcomes[steps])
    group_counts = np.bincount(groups)[groups]
    is_varied = (np.bincount(outcomes)[outcomes] < group_counts) & (group_counts > MIN_CELL_COUNT)
    if not len(kept := np.flatnonzero(is_varied)[:_MAX_STEP_COUNT]):
        return ""
    steps, groups, outcomes = steps[kept], number_rows(groups[kept]), number_rows(outcomes[kept])

    def describe_outcome(outcome: int) -> str:
        return part.describe(steps[(outcomes == outcome).argmax()])

    order = np.argsort(groups, kind="stable")
    previous = np.full(len(steps), -1)  # the index of the preceding step in the same group
    previous[order[1:]] = np.where(np.diff(groups[order]) == 0, order[:-1], -1)
    is_repeat = (previous >= 0) & (history.episode[steps[previous]] == history.episode[steps])
    last_in_episode = Feature(
        np.where(is_repeat, outcomes[previous], -1),
        lambda outcome: f"when its last use in that episode {describe_outcome(outcome)}",
    )
    last_in_run = Feature(
        np.where(previous >= 0, outcomes[previous], -1),
        lambda outcome: f"when its last use {describe_outcome(outcome)}",
    )
    first_use = _make_indicator(~is_repeat, "on its first use in an episode")
    families = [[first_use, last_in_episode, last_in_run], *_iter_path_features(history, steps)]

    for cell in (
        find_strongest_table(groups, outcomes, families),
        find_excess_persistence(groups, outcomes, last_in_episode),
    ):
        if not cell or cell.log_evidence < np.log(_TEST_COUNT / _SIGNIFICANCE_LEVEL):
            continue
        has_outcome = outcomes == cell.outcome
        in_group, has_feature = groups == groups[has_outcome][0], cell.feature.values == cell.value
        sides = in_group & has_feature, in_group & ~has_feature
        if part.is_reward and not _is_large_effect(*(history.R[steps[side]] for side in sides)):
            continue
        if part.outcomes.dtype == bool:  # count terminations, which read better than their absence
            has_outcome = in_group & part.outcomes[steps].astype(bool)
        counts = [f"{has_outcome[side].sum():,} of {side.sum():,} times" for side in sides]
        step = steps[has_outcome][0]
        return (
            f"In state {history.states[history.S[step]]}, action "
            f"{history.actions[history.A[step]]} {part.describe(step)} {counts[0]} "
            f"{cell.feature.describe(cell.value)}, but {counts[1]} otherwise.{cell.pooled_text}"
        )
    return ""


def _iter_path_features(history: AgentHistory, steps: IntArray) -> Iterator[list[Feature]]:
    """Yield families of features of the episode's path before each of `steps`."""
    episodes, times = history.episode[steps], steps - history.episode_start[steps]
    yield [
        Feature(
            np.where(times > 0, history.S[steps - 1], -1),
            lambda state: f"when the previous state was {history.states[state]}",
        ),
        Feature(
            np.where(times > 0, history.A[steps - 1], -1),
            lambda action: f"when the previous action was {history.actions[action]}",
        ),
    ]
    yield [Feature(times, lambda time: f"in step {time + 1:,} of an episode")]
    yield [
        _make_indicator(times >= time, f"from step {time + 1:,} of an episode on")
        for time in np.unique(np.geomspace(1, times.max(initial=1), 12).astype(int))
    ]

    def make_landmark(state: int) -> Feature:
        visits = np.flatnonzero(state == history.S)
        first_visits = np.full(len(history.episode_offsets), len(history))
        np.minimum.at(first_visits, history.episode[visits], visits)
        text = f"after a visit to state {history.states[state]} in that episode"
        return _make_indicator(first_visits[episodes] < steps, text)

    states, counts = np.unique(history.S, return_counts=True)
    yield list(map(make_landmark, states[np.argsort(-counts, kind="stable")[:_MAX_LANDMARK_COUNT]]))


def _make_indicator(is_true: BoolArray, text: str) -> Feature:
    return Feature(is_true.astype(np.int64) - 1, lambda _: text)


def _is_large_effect(rewards: FloatArray, other_rewards: FloatArray) -> bool:
    """Return whether the means of `rewards` and `other_rewards` differ by much of their size."""
    means = np.array([rewards.mean(), other_rewards.mean()])
    return bool(np.ptp(means) >= _MIN_RELATIVE_REWARD_EFFECT * np.abs(means).max())
