"""Dyna's model of the world: what each pair led to the last time it was tried."""

from tdtui.learning.kernel.agent import NONE, Agent, Experience
from tdtui.learning.kernel.policy import has_action


def update_model(agent: Agent, step: Experience) -> None:
    """Store the reward and next state of `step` as the model's outcome for its (S, A)."""
    S, A, R, S2, _, terminated, _ = step
    model, status = agent.model, agent.status
    if not model.is_known[S, A]:
        if model.action_counts[S] == 0:
            model.states[status.model_state_count] = S
            status.model_state_count += 1
        model.actions[S, model.action_counts[S]] = A
        model.action_counts[S] += 1
        model.is_known[S, A] = 1
    model.R[S, A] = R
    model.S2[S, A] = NONE if terminated else S2


def add_untried_actions(agent: Agent, S: int) -> None:
    """If `S` is new to the model, add each of its actions as leading back to `S` with reward 0."""
    if agent.model.action_counts[S] == 0:
        for A in range(agent.values.shape[1]):
            if has_action(agent, S, A):
                update_model(agent, (S, A, 0.0, S, NONE, False, False))


def sample_model(agent: Agent) -> Experience:
    """Sample a transition: a random visited state, and a random known action of it."""
    model, rng = agent.model, agent.rng
    S = model.states[int(rng.random() * agent.status.model_state_count)]
    A = model.actions[S, int(rng.random() * model.action_counts[S])]
    return read_model(agent, S, A)


def read_model(agent: Agent, S: int, A: int) -> Experience:
    """Return the transition that the model predicts for (`S`, `A`)."""
    S2 = agent.model.S2[S, A]
    return S, A, agent.model.R[S, A], S2, NONE, S2 == NONE, False
