import random
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from support.synthetic_agents import Cliff

from tdtui import record


@pytest.fixture
def path(tmp_path):
    """Return the path of a trace file that does not exist yet."""
    return tmp_path / "mine.trace"


@pytest.fixture
def train(tmp_path):
    def train(update, table=(12, 4), episodes=40, choose=None, **world):
        """Record an agent on `Cliff(**world)`, and return the trace's path.

        After each step, `update` is called with a namespace that holds the transition, the
        episode's transitions so far, and the tables Q, N, M and z. `choose` selects actions.
        """
        Q = np.zeros(table) if isinstance(table, tuple) else table
        rng, path = random.Random(0), tmp_path / "mine.trace"
        agent = SimpleNamespace(
            Q=Q, N=defaultdict(int), M=np.zeros((12, 4)), rng=rng, t=0, replay_buffer=[]
        )

        def select_epsilon_greedy(agent, S):
            if np.shape(Q) == (12,) or isinstance(Q, dict) or rng.random() < 0.2:
                return rng.choice([0, 1, 2, 3, 3])
            return rng.choice(np.flatnonzero(Q[S] == Q[S].max()).tolist())

        with record(Cliff(**{"limit": 60} | world), Q, path) as env:
            for agent.episode in range(episodes):
                agent.S = env.reset()[0]
                agent.done = False
                agent.transitions = []
                agent.z = np.zeros(np.shape(Q))
                agent.A = (choose or select_epsilon_greedy)(agent, agent.S)
                while not agent.done:
                    agent.S2, agent.R, agent.terminated, truncated, _ = env.step(agent.A)
                    agent.A2 = (choose or select_epsilon_greedy)(agent, agent.S2)
                    agent.done = agent.terminated or truncated
                    agent.transitions.append((agent.S, agent.A, agent.R, agent.S2))
                    agent.N[agent.S, agent.A] += 1
                    agent.t += 1
                    update(agent)
                    agent.S, agent.A = agent.S2, agent.A2
        return path

    return train
