"""Q-learning on a Gymnasium environment, recorded to live.trace. It saves the time of each step."""

import random
import sys
from collections import defaultdict
from time import perf_counter

import gymnasium
import numpy as np

import tdtui


def bin_observation(observation):
    return tuple(round(value) for value in (observation * [1, 2, 30, 3]).tolist())


def train(env_id, seconds):
    env, rng, step_times = gymnasium.make(env_id), random.Random(0), []
    actions = range(env.action_space.n)
    to_key = bin_observation if env_id.startswith("CartPole") else int
    Q, deadline = defaultdict(lambda: [0.0] * len(actions)), perf_counter() + seconds
    with tdtui.record(env, Q, "live.trace", state=to_key) as env:
        while perf_counter() < deadline:
            S, done = to_key(env.reset()[0]), False
            while not done:
                A = rng.choice(actions) if rng.random() < 0.1 else Q[S].index(max(Q[S]))
                observation, R, terminated, truncated, _ = env.step(A)
                S2, done = to_key(observation), terminated or truncated
                Q[S][A] += 0.1 * (R + (0 if terminated else 0.99 * max(Q[S2])) - Q[S][A])
                S = S2
                step_times.append(perf_counter())
    np.save("step_times.npy", step_times)


train(sys.argv[1], float(sys.argv[2]))
