"""Batched greedy returns, against the power of each policy's dense matrix."""

import random

import numpy as np
import pytest
from support.small_worlds import generate_world, make_grid

from tdtui.learning.jit.vector_executor import get_compiled_executor
from tdtui.solver import exact, greedy_evaluation, horizon, state_elimination
from tdtui.solver.exact import SolverCancelledError
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import TERMINAL
from tests.support.random_mdps import make_random_mdp
from tests.support.user_rules import needs_numba


def generate_policies(table, count, seed=0):
    """Return the greedy masks [policy, state, action] of random values, with some ties."""
    Q = np.random.default_rng(seed).integers(12, size=(count, *table.shape)).astype(float)
    Q[:, table.is_missing] = -np.inf
    Q[-2:] = Q[0]  # duplicates, adjacent and not
    return Q.max(axis=2, keepdims=True) == Q


def pack_bits(is_greedy):
    return (is_greedy @ 2 ** np.arange(is_greedy.shape[2])).astype(np.uint32)


def compute_dense_return(table, is_greedy, max_steps):
    """Raise [[P, R], [0, 1]] to the power `max_steps`, whose last column is the return."""
    outcomes, (state_count, action_count) = table.outcomes, table.shape
    policy = is_greedy / is_greedy.sum(axis=1, keepdims=True)
    probability = policy.flat[table.pair_index] * outcomes.probability
    state, continues = table.pair_index // action_count, outcomes.events & TERMINAL == 0
    matrix = np.zeros((state_count + 1, state_count + 1))
    np.add.at(matrix, (state, outcomes.next_state), probability * continues)
    np.add.at(matrix, (state, -1), probability * outcomes.reward)
    matrix[-1, -1] = 1
    return table.average_over_starts(np.linalg.matrix_power(matrix, max_steps)[:-1, -1])


def assert_returns_match(table, max_steps, policy_count=24):
    policies = generate_policies(table, policy_count)
    returns = exact.make_greedy_evaluator(table, max_steps)(pack_bits(policies))
    expected = [compute_dense_return(table, policy, max_steps) for policy in policies]
    assert returns == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("max_steps", [1, 7, 1001, 10_000])
@pytest.mark.parametrize("name", ["windy-stochastic", "cliff", "frozen-lake", "student"])
def test_returns_in_builtin_worlds(name, max_steps):
    assert_returns_match(load_world(name).table, max_steps)


@pytest.mark.parametrize("seed", range(20))
def test_returns_in_generated_worlds(seed):
    assert_returns_match(generate_world(random.Random(seed)).table, 1501)
    assert_returns_match(make_random_mdp(seed, (1, 2, 5), reward_range=(-3, 3)).table, 1501)


def test_step_limit_truncates_slow_episodes():
    assert_returns_match(make_grid("S..", "..G", slip=0.002), 2000, policy_count=100)


@pytest.mark.parametrize("max_steps", [40, 3000])
def test_returns_without_elimination_or_dense_matrices(monkeypatch, max_steps):
    monkeypatch.setattr(state_elimination, "_MAX_MULTIPLICATIONS", 0)
    monkeypatch.setattr(greedy_evaluation, "_CHAIN_CHUNK_STATES", 20)
    monkeypatch.setattr(horizon, "MAX_DENSE_STATES", 2)
    assert_returns_match(make_grid("S.H", "...", "C.G", slip=0.5), max_steps)


@pytest.mark.parametrize("max_steps", [40, 3000])
def test_diverged_policy_does_not_affect_the_others(max_steps):
    table = load_world("cliff").table
    policies = pack_bits(generate_policies(table, 8))
    evaluate = exact.make_greedy_evaluator(table, max_steps)
    expected = evaluate(policies)
    policies[3, : table.shape[0] // 2] = policies[4] = 0  # NaN values have no greedy action
    assert np.delete(evaluate(policies), [3, 4]) == pytest.approx(np.delete(expected, [3, 4]))


@needs_numba
def test_numba_gives_the_same_bits():
    table = load_world("windy-stochastic").table
    policies = pack_bits(generate_policies(table, 131))
    evaluate = exact.make_greedy_evaluator(table, 10_000)
    assert np.array_equal(evaluate(policies, get_compiled_executor()), evaluate(policies))


def test_evaluation_can_be_cancelled():
    table, is_cancelled = load_world("cliff").table, False
    evaluate = exact.make_greedy_evaluator(table, 10_000, lambda: is_cancelled)
    is_cancelled = True
    with pytest.raises(SolverCancelledError):
        evaluate(pack_bits(generate_policies(table, 24)))
