"""Updates and policies for the `train` fixture in tests/checker/conftest.py."""

Q_LEARNING = {"algo": "q-learning", "alpha": 0.1, "gamma": 0.9}


def update_q(agent, estimate=None, alpha=0.1, R=None):
    """Apply a Q-learning update with γ 0.9. `estimate` and `R` override the parts of its target."""
    estimate = agent.Q[agent.S2].max() if estimate is None else estimate
    target = (agent.R if R is None else R) + 0.9 * estimate * (not agent.terminated)
    agent.Q[agent.S, agent.A] += alpha * (target - agent.Q[agent.S, agent.A])


def select_random_action(agent, S):
    return agent.rng.randrange(4)
