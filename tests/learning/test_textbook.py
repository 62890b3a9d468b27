"""Each algorithm against a naive implementation that is fed the same steps."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import EXPLORED
from tdtui.settings import Settings
from tdtui.worlds.load import load_world

ALPHA, GAMMA, EPSILON, N, LAMBDA, Q0, PLANNING = 0.3, 0.9, 0.2, 3, 0.7, 1.5, 4
KAPPA, THETA = 0.01, 0.02


class ObservedStep(NamedTuple):
    S: int
    A: int
    R: float
    S2: int
    A2: int
    bootstraps: bool
    table: str
    argmax_action: int
    planned: list


def train_and_record_steps(name, algo, trace="replacing"):
    """Return the engine's Q and the steps of each episode.

    It trains for 40 episodes, or until it has 500 steps, 3 terminations and 3 truncations.
    """
    settings = Settings(
        algo, ALPHA, GAMMA, EPSILON, N, LAMBDA, trace, PLANNING, KAPPA, THETA, q0=Q0
    )
    max_steps = 12 if "lake" in name or settings.algorithm.value_kind == "V" else 90
    learner = Learner(
        load_world(name), settings.replace_values({"max-steps": max_steps + 3 * (name == "cliff")})
    )
    episodes, counts_by_truncation = [[]], Counter()
    while learner.episode_count < 40:
        before = learner.values.copy()
        learner.advance(1)
        step, updates = learner.record.step, learner.record.updates
        if not (
            step.events & EXPLORED or settings.algorithm.needs_next_action or learner.policy_name
        ):
            assert before[step.S, step.A] == before[step.S].max()
        # The random choices: Double Q's table and its argmax, and Dyna-Q's remembered steps.
        table = updates[0].table if updates else ""
        read_actions = (
            [value_read.action for value_read in updates[0].terms[-1].reads] if updates else []
        )
        planned = [(update.state, update.action) for update in updates[1:]]
        transition = step.S, step.A, step.R, step.S2, step.A2 or 0, not step.is_terminated
        episodes[-1].append(
            ObservedStep(*transition, table, read_actions[0] if read_actions else 0, planned)
        )
        if step.is_done:
            counts_by_truncation[step.is_truncated] += 1
            episodes.append([])
            if learner.step_count >= 500 and counts_by_truncation >= Counter([True, False] * 3):
                break
    assert set(counts_by_truncation) == {True, False}
    return learner.values, episodes[:-1]


def iterate_steps(episodes):
    return (step for episode in episodes for step in episode)


def sarsa(Q, episodes):
    for S, A, R, S2, A2, bootstraps, *_ in iterate_steps(episodes):
        Q[S, A] += ALPHA * (R + GAMMA * bootstraps * Q[S2, A2] - Q[S, A])


def q_learning(Q, episodes):
    for S, A, R, S2, _, bootstraps, *_ in iterate_steps(episodes):
        Q[S, A] += ALPHA * (R + GAMMA * bootstraps * Q[S2].max() - Q[S, A])


def expected_sarsa(Q, episodes):
    for S, A, R, S2, _, bootstraps, *_ in iterate_steps(episodes):
        best = Q[S2] == Q[S2].max()
        pi = EPSILON / len(best) + (1 - EPSILON) * best / best.sum()
        Q[S, A] += ALPHA * (R + GAMMA * bootstraps * pi @ Q[S2] - Q[S, A])


def n_step_sarsa(Q, episodes, n=N):
    for episode in episodes:
        for tau, (S, A, *_) in enumerate(episode):
            window = episode[tau : tau + n]
            if tau == 0 or tau + n <= len(episode):  # the flush at truncation reads this only once
                next_value = window[-1].bootstraps * Q[window[-1].S2, window[-1].A2]
            G = sum(GAMMA**i * step.R for i, step in enumerate(window))
            Q[S, A] += ALPHA * (G + GAMMA ** len(window) * next_value - Q[S, A])


def sarsa_lambda(Q, episodes, accumulating=False):
    for episode in episodes:
        z = np.zeros_like(Q)
        for S, A, R, S2, A2, bootstraps, *_ in episode:
            delta = R + GAMMA * bootstraps * Q[S2, A2] - Q[S, A]
            z[S, A] = z[S, A] + 1 if accumulating else 1
            Q += ALPHA * delta * z
            z *= GAMMA * LAMBDA


def q_lambda(Q, episodes):
    for episode in episodes:
        z = np.zeros_like(Q)
        for S, A, R, S2, A2, bootstraps, *_ in episode:
            greedy = Q[S2, A2] == Q[S2].max()
            delta = R + GAMMA * bootstraps * Q[S2].max() - Q[S, A]
            z[S, A] = 1
            Q += ALPHA * delta * z
            z *= GAMMA * LAMBDA if greedy else 0
            z[z < 1e-9] = 0  # a negligible trace could break a tie, and so clear the traces


def double_q(Q, episodes):
    tables = Q.copy(), Q.copy()
    for S, A, R, S2, _, bootstraps, table, A2, _ in iterate_steps(episodes):
        updated, other = tables if table == "Q₁" else tables[::-1]
        assert not bootstraps or updated[S2, A2] == updated[S2].max()
        updated[S, A] += ALPHA * (R + GAMMA * bootstraps * other[S2, A2] - updated[S, A])
    Q[:] = sum(tables) / 2


def dyna_q(Q, episodes):
    model = {}
    for step in iterate_steps(episodes):
        model[step.S, step.A] = step
        assert len(step.planned) == PLANNING
        q_learning(Q, [[step, *(model[pair] for pair in step.planned)]])


def dyna_q_plus(Q, episodes):
    model, last_step = {}, Counter()
    for t, step in enumerate(iterate_steps(episodes), 1):
        for action in range(Q.shape[1]):
            untried = step._replace(A=action, R=0, S2=step.S, bootstraps=True)
            model.setdefault((step.S, action), untried)
        model[step.S, step.A], last_step[step.S, step.A] = step, t
        planned = [
            model[pair]._replace(R=model[pair].R + KAPPA * (t - last_step[pair]) ** 0.5)
            for pair in step.planned
        ]
        q_learning(Q, [[step, *planned]])


def prioritized_sweeping(Q, episodes):
    model, queue = {}, {}

    def push(step):
        S, A, R, S2, _, bootstraps, *_ = step
        priority = abs(R + GAMMA * bootstraps * max(Q[S2].tolist()) - Q[S, A])
        if priority > THETA:
            queue[S, A] = max(priority, queue.get((S, A), 0))

    for step in iterate_steps(episodes):
        model[step.S, step.A] = step
        push(step)
        for _ in range(PLANNING):
            if queue:
                pair = max(sorted(queue), key=queue.get)
                del queue[pair]
                q_learning(Q, [[model[pair]]])
                for other in model.values():
                    if other.bootstraps and pair[0] == other.S2:
                        push(other)


def td(V, episodes):
    for S, _, R, S2, _, bootstraps, *_ in iterate_steps(episodes):
        V[S] += ALPHA * (R + GAMMA * bootstraps * V[S2] - V[S])


def strip_actions(episodes):
    return [[step._replace(A=0, A2=0) for step in episode] for episode in episodes]


def n_step_td(V, episodes):
    n_step_sarsa(V, strip_actions(episodes))


def td_lambda(V, episodes):
    sarsa_lambda(V, strip_actions(episodes))


def monte_carlo(V, episodes):
    for episode in episodes:
        returns = [episode[-1].bootstraps * V[episode[-1].S2].item()]
        for step in reversed(episode):
            returns.insert(0, step.R + GAMMA * returns[0])
        for step, G in zip(episode, returns, strict=False):
            V[step.S] += ALPHA * (G - V[step.S])


@pytest.mark.parametrize("name", ["cliff", "windy-stochastic", "frozen-lake"])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_engine_agrees_with_the_textbook(name, algo):
    actual, episodes = train_and_record_steps(name, algo)
    Q = np.full_like(actual, Q0)
    globals()[algo.replace("-", "_")](Q, episodes)
    # Only the dropping of negligible traces makes a difference beyond rounding.
    np.testing.assert_allclose(actual, Q, rtol=0, atol=1e-6 if "lambda" in algo else 1e-12)


def test_accumulating_traces_agree_with_the_textbook():
    actual, episodes = train_and_record_steps("windy-stochastic", "sarsa-lambda", "accumulating")
    Q = np.full_like(actual, Q0)
    sarsa_lambda(Q, episodes, accumulating=True)
    np.testing.assert_allclose(actual, Q, rtol=0, atol=1e-6)


def test_slip_probability_is_one_third_per_side():
    learner, next_state_counts = (
        Learner(load_world("frozen-lake"), Settings("q-learning", max_steps=1)),
        Counter(),
    )
    for _ in range(3_000):
        learner.force_next_action(1)
        learner.advance(1)
        next_state_counts[learner.record.step.S2] += 1
    assert next_state_counts == pytest.approx({0: 1_000, 1: 1_000, 4: 1_000}, abs=100)
