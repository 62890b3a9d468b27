"""Many seeds of SARSA on the cliff with JAX's jit, vmap and scan, the fastest other way we know.

It prints steps a second at its best batch size, leaving out its imports and its compiling.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 13_000  # about 500 episodes
START, GOAL = 36, 47


def build_cliff():
    next_states, rewards = np.zeros((48, 4), np.int32), np.zeros((48, 4), np.float32)
    for S in range(48):
        for A, (down, right) in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)]):
            row, column = min(3, max(0, S // 12 + down)), min(11, max(0, S % 12 + right))
            falls = row == 3 and 0 < column < 11
            next_states[S, A], rewards[S, A] = (START, -100) if falls else (row * 12 + column, -1)
    return jnp.array(next_states), jnp.array(rewards)


NEXT_STATES, REWARDS = build_cliff()


def step(carry, draw):
    Q, S, A = carry
    S2, R = NEXT_STATES[S, A], REWARDS[S, A]
    done = S2 == GOAL
    S2 = jnp.where(done, START, S2)
    A2 = jnp.where(draw < 0.1, (draw * 40).astype(jnp.int32), jnp.argmax(Q[S2]))
    Q = Q.at[S, A].add(0.5 * (R + jnp.where(done, 0, Q[S2, A2]) - Q[S, A]))
    return (Q, S2, A2), None


def learn(key):
    start = jnp.zeros((48, 4)), jnp.int32(START), jnp.int32(0)
    return jax.lax.scan(step, start, jax.random.uniform(key, (STEPS,)))[0][0]


def measure_rate(batch):
    learn_all, keys = jax.jit(jax.vmap(learn)), jax.random.split(jax.random.key(0), batch)
    learn_all(keys).block_until_ready()
    start_time = time.perf_counter()
    learn_all(keys).block_until_ready()
    return batch * STEPS / (time.perf_counter() - start_time)


if __name__ == "__main__":
    print(max(map(measure_rate, (1, 64, 512, 2048))))
