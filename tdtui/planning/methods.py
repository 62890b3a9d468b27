"""Policy evaluation, policy iteration and value iteration (Sutton & Barto, chapter 4).

Each method is a function from one sweep to the next, so it can resume from any sweep.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tdtui.planning.divergence import find_reward_free_actions, find_reward_free_loops
from tdtui.planning.problem import Problem, Sweep
from tdtui.planning.settings import THETA
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray


def evaluate_policy(problem: Problem, last: Sweep) -> Sweep:
    """For each S: V(S) ← Σ π(A|S)·Q(S,A)"""
    pi = problem.get_probabilities(last.policy)

    def compute_mean(states: IntArray, Q: FloatArray) -> FloatArray:
        weights = pi.take(states, axis=1)
        mean: FloatArray = (weights * np.where(weights > 0, Q, 0)).sum(axis=0)
        return mean

    V, Q = problem.sweeper.sweep_states(last.V, problem.gamma, compute_mean)
    return problem.record_sweep(last, "evaluation", V, Q, last.policy)


def iterate_values(problem: Problem, last: Sweep) -> Sweep:
    """For each S: V(S) ← max Q(S,A)"""
    V, Q = problem.sweeper.sweep_states(last.V, problem.gamma, lambda _, Q: Q.max(axis=0))
    return problem.record_sweep(last, "value iteration", V, Q, find_greedy_actions(Q))


def iterate_policy(problem: Problem, last: Sweep) -> Sweep:
    """Evaluate the policy until its values converge, improve it, and repeat until it is stable.

    An evaluation also ends at a limit, since at γ 1 a policy that loops has no finite values.
    """
    if problem.is_evaluated(last):
        return improve_policy(problem, last)
    return evaluate_policy(problem, last)


def improve_policy(problem: Problem, last: Sweep) -> Sweep:
    """For each S: π(S) ← argmax Q(S,A), unless π(S) is as good. Else ties could alternate."""
    Q = problem.compute_action_values(last.V)
    pi = problem.get_probabilities(last.policy)
    best, current = Q.max(axis=0), (pi * np.where(pi > 0, Q, 0)).sum(axis=0)
    is_improvable = best - current > THETA * np.maximum(1, np.abs(current))
    policy = np.where(is_improvable[:, None], find_greedy_actions(Q), last.policy)
    V = last.V
    if problem.gamma == 1:
        V, policy = _resolve_reward_free_loops(problem, last, policy)
    is_stable = not problem.exclude_unbounded(last.index, (policy != last.policy).any(axis=1)).any()
    sweep = problem.record_sweep(last, "improvement", V, Q, policy)
    return replace(sweep, is_converged=is_stable and last.is_converged and sweep.is_converged)


def _resolve_reward_free_loops(
    problem: Problem, last: Sweep, policy: BoolArray
) -> tuple[FloatArray, BoolArray]:
    """Return V and `policy`, corrected for loops with no reward, whose value at γ 1 is 0.

    Any constant solves the Bellman equation on such a loop. So it only ties with a costly way out,
    although it is better, and evaluating it would keep the old values forever.
    """
    if last.is_converged and (policy == last.policy).all():
        loop_actions = find_reward_free_actions(problem.table, last.V < -THETA)
        policy = np.where(loop_actions.any(axis=1, keepdims=True), loop_actions, policy)
    return np.where(find_reward_free_loops(problem.table, policy), 0.0, last.V), policy


def find_greedy_actions(Q: FloatArray) -> BoolArray:
    """Mark, by [state, action], the maxima of `Q` [action, state] within a relative `THETA`."""
    best = Q.max(axis=0)
    is_greedy: BoolArray = (best - THETA * np.abs(best) <= Q) & (best > -np.inf)
    return is_greedy.T


SWEEP_FUNCTIONS: dict[str, Callable[[Problem, Sweep], Sweep]] = {
    "value-iteration": iterate_values,
    "policy-iteration": iterate_policy,
    "policy-evaluation": evaluate_policy,
}
