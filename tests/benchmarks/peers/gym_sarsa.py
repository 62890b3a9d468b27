"""SARSA over Gymnasium's cliff, as a tutorial would write it."""

import gymnasium
import numpy as np


def learn(min_step_count, seed=0, wrap=lambda env, Q: env, has_defect=False, lam=0):
    """Run whole episodes until `min_step_count` steps are taken, and return the step count."""
    Q, rng, step_count = np.zeros((48, 4)), np.random.default_rng(seed), 0
    env = wrap(gymnasium.make("CliffWalking-v1"), Q)

    def choose(S):
        return int(rng.integers(4) if rng.random() < 0.1 else np.argmax(Q[S]))

    while step_count < min_step_count:
        S, _ = env.reset()
        A, done, z = choose(S), False, np.zeros_like(Q) if lam else None
        while not done:
            S2, R, done, _, _ = env.step(A)
            A2 = choose(S2)
            next_value = 0 if done else Q[S2].max() if has_defect else Q[S2, A2]
            if lam:
                z *= lam
                z[S, A] = 1
                Q += 0.5 * (R + next_value - Q[S, A]) * z
            else:
                Q[S, A] += 0.5 * (R + next_value - Q[S, A])
            S, A, step_count = S2, A2, step_count + 1
    env.close()
    return step_count
