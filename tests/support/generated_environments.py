"""Generated environments, with and without faults, and a correct agent that records a run on one.

`python tests/support/generated_environments.py COUNT` prints the audit's results on COUNT of each.
"""

import random
import sys
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tdtui import Recorder
from tdtui.checker.diagnose import diagnose_trace
from tdtui.checker.parsing.trace import read_trace

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


class RandomMDP:
    """Random successors, noisy costs, and sometimes random termination. No cycle pays."""

    def __init__(self, rng):
        self.rng, self.action_count = rng, rng.randint(2, 5)
        size, branching = rng.choice([4, 10, 30, 300]), rng.randint(1, 4)
        self.starts = range(rng.choice([1, size]))
        self.noise, self.stop_probability = rng.choice([0, 0, 1]), rng.choice([0, 0, 0.02, 0.3])
        self.goal, self.outcomes = size, {}
        for S, A in product(range(size), range(self.action_count)):
            next_states = rng.sample(range(size), branching)
            if A == 0:  # so that every state can reach the goal
                next_states[0] = S + 1
            weights = [rng.uniform(0.1, 1) for _ in next_states]
            self.outcomes[S, A] = next_states, weights, -rng.random()

    def reset(self):
        self.state = self.rng.choice(self.starts)
        return self.state

    def step(self, A):
        next_states, weights, R = self.outcomes[self.state, A]
        (self.state,) = self.rng.choices(next_states, weights)
        if self.state == self.goal:
            return self.state, 10, True
        stops = self.rng.random() < self.stop_probability
        return self.state, R + self.rng.gauss(0, self.noise), stops


class ContinuingMDP(RandomMDP):
    """Positive rewards and no goal: cycling is the task."""

    def step(self, A):
        next_states, weights, R = self.outcomes[self.state, A]
        self.state = self.rng.choices(next_states, weights)[0] % self.goal
        return self.state, -R + self.rng.gauss(0, self.noise), False


class Grid:
    """A grid with a goal in the far corner, and perhaps slip, a hole and random starts."""

    action_count = 4

    def __init__(self, rng):
        self.rng, self.height = rng, rng.randint(3, 6)
        self.width = self.height + rng.randint(1, 2)
        self.slip = rng.choice([0, 0, 0.1, 0.4])
        self.step_reward, self.goal_reward = rng.choice([(-1, -1), (-1, 10), (-0.04, 1), (0, 1)])
        self.goal, self.walls = (self.height - 1, self.width - 1), set()
        hole_reward = -20 if self.step_reward else rng.choice([0, -1])
        self.holes = rng.choice([{}, {(1, 1): hole_reward}])
        self.cells = list(product(range(self.height), range(self.width)))
        self.free_cells = [cell for cell in self.cells if cell not in (self.goal, *self.holes)]
        self.starts = rng.choice([[(0, 0)], self.free_cells])
        self.special_cell = rng.choice([(0, self.width - 1), (self.height - 1, 0), (0, 2)])

    def observe(self):
        return self.position

    def reset(self):
        self.position, self.path, self.actions = self.rng.choice(self.starts), [], []
        self.hidden = self.rng.random()
        return self.observe()

    def move(self, A):
        row, column = self.position[0] + MOVES[A][0], self.position[1] + MOVES[A][1]
        is_open = 0 <= row < self.height and 0 <= column < self.width
        if is_open and (row, column) not in self.walls:
            self.position = row, column

    def compute_outcome(self):
        if self.position == self.goal:
            return self.goal_reward, True
        return self.holes.get(self.position, self.step_reward), self.position in self.holes

    def step(self, A):
        self.path.append(self.position)
        self.move(self.rng.randrange(4) if self.rng.random() < self.slip else A)
        self.actions.append(A)
        return self.observe(), *self.compute_outcome()


class HiddenGoal(Grid):
    def reset(self):
        state = super().reset()
        self.goal = self.rng.choice([cell for cell in self.free_cells if cell != state])
        return state


class HiddenKey(Grid):
    def compute_outcome(self):
        if self.position == self.goal and self.special_cell not in self.path:
            return self.step_reward, False
        return super().compute_outcome()


class SharedIndex(Grid):
    def observe(self):
        return self.position[0] * self.height + self.position[1]


class SingleUseCoin(Grid):
    def compute_outcome(self):
        R, terminated = super().compute_outcome()
        return R + 2 * (self.special_cell == self.position not in self.path), terminated


class RewardedSteps(Grid):
    def __init__(self, rng):
        super().__init__(rng)
        self.step_reward, self.goal_reward = rng.choice([0.2, 0.5]), 1


class WalledOffGoal(Grid):
    def __init__(self, rng):
        super().__init__(rng)
        self.walls = {(row, self.width - 2) for row in range(self.height)}
        self.starts = [(0, 0)]


class TerminalStarts(Grid):
    def __init__(self, rng):
        super().__init__(rng)
        self.starts = self.cells


class EpisodeWind(Grid):
    def move(self, A):
        super().move(A)
        if self.position[1] == 2:
            super().move(0 if self.hidden < 0.5 else 2)


class Momentum(Grid):
    def move(self, A):
        super().move(A)
        if self.actions[-1:] == [A]:
            super().move(A)


class DelayedAction(Grid):
    def move(self, A):
        super().move(self.actions[-1] if self.actions else A)


class PeriodicObstacle(Grid):
    def move(self, A):
        self.walls = {(len(self.path) % self.height, 2)}
        super().move(A)


class LimitedFuel(Grid):
    def compute_outcome(self):
        return (-20, True) if self.actions.count(1) > self.width else super().compute_outcome()


class SummedIndex(Grid):
    def observe(self):
        return sum(self.position)


class HiddenCue(Grid):
    def compute_outcome(self):
        R, terminated = super().compute_outcome()
        return -20 if terminated and (0, 1) in self.path else R, terminated


class RespawningCoin(Grid):
    def compute_outcome(self):
        return (5, False) if self.position == self.special_cell else super().compute_outcome()


class OneSidedShaping(Grid):
    def compute_outcome(self):
        R, terminated = super().compute_outcome()
        return R + 5 * (sum(self.position) > sum(self.path[-1])), terminated


class FreeCollision(Grid):
    def compute_outcome(self):
        _, terminated = super().compute_outcome()
        return -(self.position != self.path[-1]), terminated


class GoalOutOfBounds(Grid):
    def __init__(self, rng):
        super().__init__(rng)
        self.goal = self.height, self.width


class DuplicatedAction(Grid):
    def reset(self):
        self.starts = [(0, 0)]
        return super().reset()

    def move(self, A):
        super().move(0 if A == 2 else A)


class StaleReset(Grid):
    position = (0, 0)

    def reset(self):
        state = self.observe()
        super().reset()
        return state


SOUND_KINDS = (RandomMDP, ContinuingMDP, Grid)
DEVELOPMENT_FAULTS = {
    HiddenGoal: "non-markov",
    HiddenKey: "non-markov",
    SharedIndex: "non-markov",
    SingleUseCoin: "non-markov",
    RewardedSteps: "reward-cycle",
    FreeCollision: "reward-cycle",
    WalledOffGoal: "goal-unreachable",
    TerminalStarts: "starts-in-terminal",
}
# Written after the detectors, and not used to choose their features or thresholds.
HELD_OUT_FAULTS = {
    EpisodeWind: "non-markov",
    Momentum: "non-markov",
    DelayedAction: "non-markov",
    PeriodicObstacle: "non-markov",
    LimitedFuel: "non-markov",
    SummedIndex: "non-markov",
    HiddenCue: "non-markov",
    RespawningCoin: "reward-cycle",
    OneSidedShaping: "reward-cycle",
    GoalOutOfBounds: "goal-unreachable",
    DuplicatedAction: "goal-unreachable",
    StaleReset: "starts-in-terminal",
}


def record_run(kind, seed, path, step_count):
    """Record a correct agent on `kind` to `path`, with options drawn from `seed`.

    Return its settings. Its time limit is flagged as truncated, done or terminated, or not at all.
    """
    rng = random.Random(f"{kind.__name__} {seed}")
    env = kind(rng)
    algo, gamma = rng.choice(["q-learning", "sarsa"]), rng.choice([0.9, 0.99, 1.0])
    epsilon, limit = rng.choice([0.1, 0.3, 1.0]), rng.choice([30, 100, 200])
    limit_flags = rng.choice([(False, True), (True, None), (True, False), (False, None)])
    Q = defaultdict(lambda: [0.0] * env.action_count)

    def select_action(S):
        best = [A for A, value in enumerate(Q[S]) if value == max(Q[S])]
        return rng.randrange(env.action_count) if rng.random() < epsilon else rng.choice(best)

    with Recorder(Q, path) as recorder:
        while step_count > 0:
            recorder.reset(S := env.reset())
            A = select_action(S)
            for step in range(1, limit + 1):
                S2, R, terminated = env.step(A)
                is_cut = step == limit and not terminated
                flags = limit_flags if is_cut else (terminated, limit_flags[1] and False)
                recorder.step(A, R, S2, *flags)
                A2 = select_action(S2)
                next_value = Q[S2][A2] if algo == "sarsa" else max(Q[S2])
                Q[S][A] += 0.25 * (R + (0 if flags[0] else gamma * next_value) - Q[S][A])
                S, A = S2, A2
                if terminated:
                    break
            step_count -= step
    return {"algo": algo, "alpha": 0.25, "gamma": gamma}


def find_faults(kind, seed, path, step_count):
    """Return the environment faults that check reports for a run on `kind`."""
    settings = record_run(kind, seed, path, step_count)
    return diagnose_trace(read_trace(path), settings).verdict.environment_faults


def print_rates(count):
    """Print the faults found in `count` runs of each faulty kind, and 5 × `count` of each other."""
    faulty_kinds = DEVELOPMENT_FAULTS | HELD_OUT_FAULTS
    with TemporaryDirectory() as directory:
        for kind in (*SOUND_KINDS, *faulty_kinds):
            seeds = range(3000, 3000 + count * (1 if kind in faulty_kinds else 5))
            path = Path(directory, "run.trace")
            results = Counter(" ".join(find_faults(kind, seed, path, 10_000)) for seed in seeds)
            print(f"{kind.__name__:20} {faulty_kinds.get(kind, 'none'):20} {dict(results)}")


if __name__ == "__main__":
    np.seterr(all="ignore")
    print_rates(int(sys.argv[1]))
