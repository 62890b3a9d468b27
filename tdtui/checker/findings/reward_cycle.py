"""Solve the estimated MDP, and see whether its optimal policy avoids the goal in order to cycle."""

import math

import numpy as np

from tdtui.checker.empirical_mdp import EmpiricalMDP
from tdtui.checker.findings.finding import Finding
from tdtui.checker.findings.reachability import format_states
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.formatting import format_significant
from tdtui.worlds.transitions import BoolArray, FloatArray

_MAX_GAMMA = 0.999  # stands for any larger γ, at which a cycle's value is even higher
_VALUE_TOLERANCE = 0.01  # relative
_MAX_BACKUP_COUNT = 50_000_000  # about half a second; a state costs as much as two transitions
_HORIZON = 100  # steps to reach the cycle, and then again to measure it
_MIN_SURVIVAL_PROBABILITY = 0.25
_MIN_CYCLE_SHARE = 0.9  # of the optimal value
_MIN_SAMPLE_SIZE = 20  # steps behind the estimate of the cycle's reward
_STANDARD_ERRORS = 4


def detect_reward_cycle(history: AgentHistory, mdp: EmpiricalMDP, gamma: float) -> Finding | None:
    """Report a cycle that outscores every way of terminating at `gamma`, in a task with a goal."""
    rewards, continues = mdp.mean_rewards, ~mdp.is_terminated

    def is_attractive(reward: float) -> bool:
        """Return whether `reward` is positive, or is free where an ordinary step has a cost."""
        return reward > 0 or reward == 0 < mdp.step_cost

    if not mdp.is_goal.any() or not is_attractive(rewards[continues].max(initial=-np.inf)):
        return None
    discount = min(gamma, _MAX_GAMMA)
    if not (solution := _solve(mdp, discount)):
        return None
    V, is_optimal = solution

    visits, survival_probability = _follow_policy(mdp, is_optimal)
    state_visits = np.bincount(mdp.S, visits, mdp.state_count)
    if survival_probability < _MIN_SURVIVAL_PROBABILITY or state_visits.max() < 2:
        return None
    weights = visits / visits.sum()
    step_reward, optimal_value = float(weights @ rewards), float(weights @ V[mdp.S])
    sample_size = 1 / (np.bincount(mdp.pair_ids, weights) ** 2 / mdp.pair_counts).sum()
    error = _STANDARD_ERRORS * _estimate_reward_deviation(history, mdp) / math.sqrt(sample_size)
    if (
        sample_size < _MIN_SAMPLE_SIZE
        or not is_attractive(round(step_reward - error, 9))
        or round(step_reward / (1 - discount) - _MIN_CYCLE_SHARE * optimal_value, 9) < 0
    ):
        return None

    states = np.argsort(-state_visits, kind="stable")
    states = states[state_visits[states] >= 0.2 * state_visits.max()]
    goal = int(np.where(mdp.is_goal, rewards, -np.inf).argmax())
    return Finding(
        "reward-cycle",
        f"At γ {gamma:g}, never finishing outscores every way of terminating that the trace shows. "
        f"Cycling in {format_states(history, states)} pays about "
        f"{format_significant(step_reward, 2)} a step for ever, as measured over "
        f"{mdp.counts[np.isin(mdp.S, states) & (visits > 0)].sum():,} steps. Reaching state "
        f"{history.states[mdp.S2[goal]]} pays {format_significant(rewards[goal])} once.",
        "Make every cycle cost something: give each step a negative reward, or pay a bonus only "
        "once and add to the state whether it was paid.",
        ("no-reward", "too-short"),
    )


def _solve(mdp: EmpiricalMDP, gamma: float) -> tuple[FloatArray, BoolArray] | None:
    """Return V* and a mask of the rows that an optimal policy takes, or None if that is too slow.

    Only observed actions are considered, and ties go to the most frequent.
    """
    sweep_count = math.ceil(math.log(_VALUE_TOLERANCE) / math.log(max(gamma, _VALUE_TOLERANCE)))
    sweep_count = max(sweep_count, 2 * _HORIZON)
    if sweep_count * (len(mdp.counts) + 2 * mdp.state_count) > _MAX_BACKUP_COUNT:
        return None
    pair_states = mdp.S[np.diff(mdp.pair_ids, prepend=-1) > 0]
    states, first_pairs = np.unique(pair_states, return_index=True)
    rewards = np.bincount(mdp.pair_ids, mdp.probabilities * mdp.mean_rewards)
    weights = gamma * mdp.probabilities * ~mdp.is_terminated
    V = np.zeros(mdp.state_count)
    for _ in range(sweep_count):
        Q = rewards + np.bincount(mdp.pair_ids, weights * V[mdp.S2])
        V[states] = np.maximum.reduceat(Q, first_pairs)
    is_best = np.isclose(Q, V[pair_states], rtol=_VALUE_TOLERANCE * (1 - gamma), atol=0)
    best_pairs = np.lexsort((-mdp.pair_counts * is_best, pair_states))[first_pairs]
    return V, np.isin(mdp.pair_ids, best_pairs)


def _follow_policy(mdp: EmpiricalMDP, is_taken: BoolArray) -> tuple[FloatArray, float]:
    """Follow the rows `is_taken` from the start states for twice `_HORIZON` steps.

    Return each continuing row's expected uses in the second half, and the probability that the
    episode has still not ended.
    """
    probabilities = mdp.probabilities * (is_taken & ~mdp.is_terminated)
    distribution = mdp.start_counts / mdp.start_counts.sum()
    visits = np.zeros(len(probabilities))
    for step in range(2 * _HORIZON):
        flows = distribution[mdp.S] * probabilities
        distribution = np.bincount(mdp.S2, flows, mdp.state_count)
        visits += flows * (step >= _HORIZON)
    return visits, float(distribution.sum())


def _estimate_reward_deviation(history: AgentHistory, mdp: EmpiricalMDP) -> float:
    """Return the standard deviation of a continuing step's reward about the mean of its pair."""
    continues = ~mdp.is_terminated[mdp.step_rows]
    pairs, R = mdp.pair_ids[mdp.step_rows[continues]], history.R[continues]
    counts = np.bincount(pairs)
    errors = R - np.bincount(pairs, R)[pairs] / counts[pairs]
    return math.sqrt(errors @ errors / max(1, len(R) - int(np.count_nonzero(counts))))
