"""The update rules, to read beside Sutton & Barto's Reinforcement Learning, 2nd edition.

Each is called once per step: action A in state S gave reward R and led to S2. A2 is the next
action, if the algorithm needs it. `terminated` means that S2 is terminal, so its value is 0. `done`
is also true when the step limit truncated the episode, which leaves S2's value as it is.
"""

from math import sqrt

from tdtui.learning.kernel.agent import ANY, NONE, Agent, Experience
from tdtui.learning.kernel.eligibility import apply_td_error, clear_traces, update_traces
from tdtui.learning.kernel.model import add_untried_actions, read_model, sample_model, update_model
from tdtui.learning.kernel.n_step import add_to_window, prepare_due_rows
from tdtui.learning.kernel.policy import (
    compute_expected_value,
    draw_random_bit,
    get_max_value,
    sample_argmax,
)
from tdtui.learning.kernel.priority_queue import (
    pop_pair,
    push_pair,
    split_pair,
    update_predecessors,
)
from tdtui.learning.kernel.update import compute_td_error, increment_value, update_value

# Control: learning Q, the value of each action.


def sarsa(agent: Agent, step: Experience) -> None:
    """Q(S,A) += α·[R + γ·Q(S′,A′) − Q(S,A)]  (6.7)"""
    S, A, R, S2, A2, terminated, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else Q[S2, A2]
    update_value(agent, Q, S, A, R + gamma * next_value)


def q_learning(agent: Agent, step: Experience) -> None:
    """Q(S,A) += α·[R + γ·max Q(S′,a) − Q(S,A)]  (6.8)"""
    S, A, R, S2, _, terminated, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else get_max_value(Q, S2)
    update_value(agent, Q, S, A, R + gamma * next_value)


def expected_sarsa(agent: Agent, step: Experience) -> None:
    """Q(S,A) += α·[R + γ·Σ π(a|S′)·Q(S′,a) − Q(S,A)]  (6.9)"""
    S, A, R, S2, _, terminated, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else compute_expected_value(agent, Q, S2)
    update_value(agent, Q, S, A, R + gamma * next_value)


def double_q(agent: Agent, step: Experience) -> None:
    """Qx(S,A) += α·[R + γ·Qy(S′, argmax Qx(S′,a)) − Qx(S,A)], x and y at random  (6.10)"""
    S, A, R, S2, _, terminated, _ = step
    Q1, Q2, gamma = agent.double_q_tables.Q1, agent.double_q_tables.Q2, agent.params.gamma
    Qx, Qy = (Q1, Q2) if draw_random_bit(agent) else (Q2, Q1)
    next_value = 0.0 if terminated else Qy[S2, sample_argmax(agent, Qx, S2)]
    update_value(agent, Qx, S, A, R + gamma * next_value)
    agent.values[S, A] = (Q1[S, A] + Q2[S, A]) / 2


def n_step_sarsa(agent: Agent, step: Experience) -> None:
    """Q(S,A) += α·[R₁ + γ·R₂ + … + γⁿ·Q(Sₙ,Aₙ) − Q(S,A)]  (7.4, 7.5)"""
    S, A, R, S2, A2, terminated, done = step
    Q = agent.values
    add_to_window(agent, S, A, R)
    next_value = 0.0 if terminated else Q[S2, A2]
    apply_n_step_updates(agent, next_value, done)


def apply_n_step_updates(agent: Agent, next_value: float, flush: bool) -> None:
    """Update the oldest step of a full window, or every pending step if `flush`.

    All updates bootstrap from `next_value`, as it was before any of them.
    """
    Q, window = agent.values, agent.window
    for i in prepare_due_rows(agent, flush):
        S, A = window.S[i], window.A[i]
        G = window.partial_returns[i] + window.discount[i] * next_value
        increment_value(agent, Q, S, A, compute_td_error(agent, Q, S, A, G), 1.0, window.N[i])


def sarsa_lambda(agent: Agent, step: Experience) -> None:
    """Q += α·δ·z, with SARSA's δ  (12.7)"""
    S, A, R, S2, A2, terminated, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else Q[S2, A2]
    delta = compute_td_error(agent, Q, S, A, R + gamma * next_value)
    update_traces(agent, S, A)
    apply_td_error(agent, Q, delta)


def q_lambda(agent: Agent, step: Experience) -> None:
    """Watkins's: Q += α·δ·z with Q-learning's δ, and z ← 0 unless A′ is greedy  (12.10)"""
    S, A, R, S2, A2, terminated, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else get_max_value(Q, S2)
    stays_greedy = terminated or Q[S2, A2] == next_value
    delta = compute_td_error(agent, Q, S, A, R + gamma * next_value)
    update_traces(agent, S, A)
    apply_td_error(agent, Q, delta)
    if not stays_greedy:
        clear_traces(agent)


def dyna_q(agent: Agent, step: Experience) -> None:
    """Q-learning on the real step, then on steps sampled from the model  (8.2)"""
    q_learning(agent, step)
    update_model(agent, step)
    for _ in range(agent.params.planning_step_count):
        q_learning(agent, sample_model(agent))


def dyna_q_plus(agent: Agent, step: Experience) -> None:
    """Dyna-Q that plans with R + κ·√τ, where τ is the steps since the pair was taken  (8.3)"""
    S, A, _, _, _, _, _ = step
    t, last_step = agent.status.step_count, agent.model.last_step
    q_learning(agent, step)
    add_untried_actions(agent, S)
    update_model(agent, step)
    last_step[S, A] = t
    for _ in range(agent.params.planning_step_count):
        s, a, r, s2, a2, terminated, done = sample_model(agent)
        bonus = agent.params.kappa * sqrt(t - last_step[s, a])
        q_learning(agent, (s, a, r + bonus, s2, a2, terminated, done))


def prioritized_sweeping(agent: Agent, step: Experience) -> None:
    """Q-learning on the queued pair with the largest |δ|, then queue its predecessors  (8.4)"""
    update_predecessors(agent, step)
    update_model(agent, step)
    queue_by_td_error(agent, step)
    for _ in range(agent.params.planning_step_count):
        if agent.status.queue_length == 0:
            break
        S, A = pop_pair(agent)
        q_learning(agent, read_model(agent, S, A))
        predecessor = agent.queue.first_predecessor[S]
        while predecessor != NONE:
            s, a = split_pair(agent, predecessor)
            queue_by_td_error(agent, read_model(agent, s, a))
            predecessor = agent.queue.next_predecessor[predecessor]


def queue_by_td_error(agent: Agent, step: Experience) -> None:
    """Queue (S,A) with the priority P = |R + γ·max Q(S′,a) − Q(S,A)|, if P > θ."""
    S, A, R, S2, _, terminated, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else get_max_value(Q, S2)
    priority = abs(R + gamma * next_value - Q[S, A])
    if priority > agent.params.theta:
        push_pair(agent, S, A, priority)


# Prediction: learning V, the value of each state under a fixed policy.


def td(agent: Agent, step: Experience) -> None:
    """V(S) += α·[R + γ·V(S′) − V(S)]  (6.2)"""
    S, _, R, S2, _, terminated, _ = step
    V, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else V[S2, ANY]
    update_value(agent, V, S, ANY, R + gamma * next_value)


def n_step_td(agent: Agent, step: Experience) -> None:
    """V(S) += α·[R₁ + γ·R₂ + … + γⁿ·V(Sₙ) − V(S)]  (7.1, 7.2)"""
    S, _, R, S2, _, terminated, done = step
    V = agent.values
    add_to_window(agent, S, ANY, R)
    next_value = 0.0 if terminated else V[S2, ANY]
    apply_n_step_updates(agent, next_value, done)


def monte_carlo(agent: Agent, step: Experience) -> None:
    """V(S) += α·[G − V(S)] at every visit, where G is all the reward that followed  (6.1)"""
    S, _, R, S2, _, terminated, done = step
    add_to_window(agent, S, ANY, R)
    if done:
        # A truncated episode has no complete return, so it bootstraps from V(S′).
        next_value = 0.0 if terminated else agent.values[S2, ANY]
        apply_n_step_updates(agent, next_value, True)


def td_lambda(agent: Agent, step: Experience) -> None:
    """V += α·δ·z, with TD(0)'s δ  (12.2)"""
    S, _, R, S2, _, terminated, _ = step
    V, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminated else V[S2, ANY]
    delta = compute_td_error(agent, V, S, ANY, R + gamma * next_value)
    update_traces(agent, S, ANY)
    apply_td_error(agent, V, delta)
