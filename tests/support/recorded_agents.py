"""A plain Q-learning agent that records itself in any environment."""

import random
from collections import defaultdict

from tdtui import record


class KeyAndDoor:
    """A grid whose door opens once the key is held. A state is ((row, column), has_key)."""

    ROWS = ("S.#..", "..#.G", "..D..", "K.#..")
    OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def reset(self, seed=None):
        self.state = (0, 0), 0
        return self.state, {}

    def step(self, action):
        (row, column), has_key = self.state
        new_row, new_column = row + self.OFFSETS[action][0], column + self.OFFSETS[action][1]
        symbol = self.ROWS[new_row][new_column] if 0 <= new_row < 4 and 0 <= new_column < 5 else "#"
        if symbol != "#" and (has_key or symbol != "D"):
            self.state = (new_row, new_column), has_key | (symbol == "K")
        return self.state, -1, symbol == "G", False, {}


def record_q_learning(env, path, action_count, episode_count, epsilon=0.3, state=None):
    """Train with α 0.5 and γ 0.9, and return Q as a dict. `state` converts observations."""
    Q, rng = defaultdict(lambda: [0.0] * action_count), random.Random(0)
    to_key = state or (lambda observation: observation)
    with record(env, Q, path, state) as recorded:
        for episode in range(episode_count):
            S, done = to_key(recorded.reset(seed=None if episode else 0)[0]), False
            while not done:
                best = [A for A in range(action_count) if Q[S][A] == max(Q[S])]
                A = rng.choice(range(action_count) if rng.random() < epsilon else best)
                observation, R, terminated, truncated, _ = recorded.step(A)
                S2, done = to_key(observation), terminated or truncated
                Q[S][A] += 0.5 * (R + (0 if terminated else 0.9 * max(Q[S2])) - Q[S][A])
                S = S2
    return Q
