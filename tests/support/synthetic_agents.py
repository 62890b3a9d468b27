"""Agents and environments in the styles that users write, sharing no code with tdtui's rules."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from tdtui.checker.diagnose import diagnose_trace, parse_declared_settings
from tdtui.checker.parsing.history_builder import build_history
from tdtui.checker.parsing.trace import read_trace
from tdtui.checker.recorder import record

ALGOS = ("sarsa", "q-learning", "expected-sarsa", "n-step-sarsa", "sarsa-lambda")
SARSA_VARIANTS = ("sarsa", "n-step-sarsa", "sarsa-lambda")
ALGOS_BY_DEFECT = {
    "max-in-target": (*SARSA_VARIANTS, "expected-sarsa"),
    "next-action-redrawn": SARSA_VARIANTS,
    "terminal-bootstrapped": ALGOS,
    "cutoff-as-terminal": ALGOS,
    "discount-missing": ALGOS,
    "last-update-skipped": ("sarsa", "q-learning", "expected-sarsa", "sarsa-lambda"),
    "integer-table": ALGOS[:4],
    "wrong-pair-updated": ALGOS[:3],
    "wrong-expectation": ("expected-sarsa",),
    "n-step-tail-dropped": ("n-step-sarsa",),
    "n-step-off-by-one": ("n-step-sarsa",),
    "traces-not-cleared": ("sarsa-lambda",),
    "per-pair-trace-error": ("sarsa-lambda",),
    "never-updates": ALGOS,
}
TABLE_KINDS = ("array", "cube", "rows", "pairs", "get", "nested", "function")
MOVE_OFFSETS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


class Cliff:
    """A cliff world whose actions are up, down, left and right.

    `step` returns a tuple of `result_length` items. With `cells`, states are (row, column) pairs.
    """

    def __init__(
        self, result_length=5, limit=None, cells=False, slip=0.0, sparse=False, size=(3, 4)
    ):
        self.result_length = result_length
        self.limit = limit
        self.cells = cells
        self.slip = slip
        self.sparse = sparse
        self.height, self.width = size
        self.rng = random.Random(1)

    def _get_state(self):
        return self.position if self.cells else self.position[0] * self.width + self.position[1]

    def reset(self):
        self.position, self.t = (self.height - 1, 0), 0
        return (self._get_state(), {}) if self.result_length == 5 else self._get_state()

    def step(self, action):
        if self.rng.random() < self.slip:
            action = self.rng.randrange(4)
        row_offset, column_offset = list(MOVE_OFFSETS.values())[action]
        row = min(max(self.position[0] + row_offset, 0), self.height - 1)
        column = min(max(self.position[1] + column_offset, 0), self.width - 1)
        fell = row == self.height - 1 and 0 < column < self.width - 1
        self.position = (row, 0) if fell else (row, column)
        self.t += 1
        terminated = self.position == (self.height - 1, self.width - 1)
        truncated = self.t == self.limit
        reward = float(terminated) if self.sparse else -100 if fell else -1
        self.terminated = terminated
        if self.result_length == 5:
            return self._get_state(), reward, terminated, truncated, {}
        info = {"TimeLimit.truncated": not terminated} if truncated else {}
        return (self._get_state(), reward, terminated or truncated, info)[: self.result_length]


@dataclass
class AgentConfig:
    algo: str = "sarsa"
    defect: str = ""
    defect_variant: int = 0  # selects one implementation of the defect
    table: str = "array"
    dtype: type = np.float64
    alpha: float = 0.5
    gamma: float = 0.9
    epsilon: float = 0.2
    n: float = 3
    lam: float = 0.7
    trace: str = "replacing"
    threshold: float = 0.0
    q0: float | str = 0.0
    first_ties: bool = False
    choose_early: bool = False  # Q-learning and Expected SARSA may choose before they update
    has_delayed_update: bool = False
    alpha_decay: str = ""
    epsilon_decay: str = ""
    result_length: int = 5
    limit: int | None = 25
    loop_limit: int | None = None
    slip: float = 0.0
    sparse: bool = False
    episodes: int = 25
    evaluate: bool = False
    size: tuple = (3, 4)
    seed: int = 0

    def to_settings(self):
        """Return the settings that the agent's author would declare."""
        settings = {"algo": self.algo, "alpha": self.alpha, "gamma": self.gamma}
        settings |= {"epsilon": self.epsilon}
        if self.algo == "n-step-sarsa":
            settings["n"] = self.n
        if self.algo == "sarsa-lambda":
            settings |= {"lambda": self.lam, "trace": self.trace.replace("clearing", "replacing")}
        return settings

    def train(self, path):
        SyntheticAgent(self, path).train()
        return path

    def is_defect_observable(self, path):
        """Return whether the trace at `path` differs from that of the agent without its defect."""
        correct_path = replace(self, defect="").train(path.with_suffix(".right"))
        actual, correct = (
            build_history(read_trace(trace_path)) for trace_path in (path, correct_path)
        )
        has_same_pairs = (
            np.array_equal(actual.change_steps, correct.change_steps)
            and (actual.change_pairs == correct.change_pairs).all()
        )
        return not (has_same_pairs and np.allclose(actual.new_values, correct.new_values))


class SyntheticAgent:
    def __init__(self, config, path):
        self.config = config
        self.rng = random.Random(config.seed)
        self.defect = config.defect
        cells = config.table in ("cube", "pairs")
        env = Cliff(
            config.result_length, config.limit, cells, config.slip, config.sparse, config.size
        )
        dtype = int if self.defect == "integer-table" else config.dtype
        initial_rng = random.Random(config.seed + 1)

        def draw_initial_value():
            return initial_rng.uniform(-1, 1) if config.q0 == "random" else config.q0

        def make_array(*shape):
            return (
                np.array([draw_initial_value() for _ in range(np.prod(shape))])
                .astype(dtype)
                .reshape(shape)
            )

        self.Q = {
            "array": lambda: make_array(config.size[0] * config.size[1], 4),
            "function": lambda: make_array(config.size[0] * config.size[1], 4),
            "cube": lambda: make_array(*config.size, 4),
            "rows": lambda: defaultdict(lambda: make_array(4)),
            "pairs": lambda: defaultdict(draw_initial_value),
            "get": dict,
            "nested": lambda: defaultdict(lambda: {a: draw_initial_value() for a in range(4)}),
        }[config.table]()
        recorded_table = (lambda: self.Q) if config.table == "function" else self.Q
        self.env = record(env, recorded_table, path)
        self.visits, self.z, self.step_count = defaultdict(int), {}, 0

    def get_value(self, s, a):
        if self.config.table == "get":
            return self.Q.get((s, a), self.config.q0)
        return self.Q[s, a] if self.config.table == "pairs" else self.Q[s][a]

    def set_value(self, s, a, value):
        if self.defect == "never-updates":
            return
        if self.config.table == "function":
            self.Q = self.Q.copy()
        if self.config.table in ("get", "pairs"):
            self.Q[s, a] = value
        else:
            self.Q[s][a] = value

    def compute_rate(self, start, decay, s=None, a=None):
        return {
            "": lambda: start,
            "factor": lambda: start * 0.95**self.episode,
            "floor": lambda: max(start / 3, start * 0.9 ** (self.episode + 1)),
            "linear": lambda: start * (1 - self.episode / (self.config.episodes + 5)),
            "episode": lambda: start / (self.episode + 1),
            "step": lambda: start * 0.998**self.step_count,
            "visits": lambda: start / self.visits[s, a],
            "root": lambda: start / self.visits[s, a] ** 0.6,
        }[decay]()

    def select_action(self, s, greedy=False):
        if not greedy and self.rng.random() < self.compute_rate(
            self.config.epsilon, self.config.epsilon_decay
        ):
            return self.rng.randrange(4)
        row = [self.get_value(s, a) for a in range(4)]
        best = [a for a in range(4) if row[a] == max(row)] or [0]
        return best[0] if self.config.first_ties else self.rng.choice(best)

    def compute_bootstrap(self, s, a):
        if self.config.algo in SARSA_VARIANTS and self.defect != "max-in-target":
            return self.get_value(s, a)
        row = [self.get_value(s, b) for b in range(4)]
        if self.config.algo == "q-learning" or self.defect == "max-in-target":
            return max(row)
        epsilon = self.compute_rate(self.config.epsilon, self.config.epsilon_decay)
        best = [value == max(row) for value in row]
        probabilities = [epsilon / 4 + (1 - epsilon) * b / sum(best) for b in best]
        if self.defect == "wrong-expectation":
            probabilities = [
                [epsilon / 4 + (1 - epsilon) * b for b in best],
                [1 - epsilon if b == best.index(True) else epsilon / 4 for b in range(4)],
                [0.25] * 4,
            ][self.config.defect_variant % 3]
        return sum(p * value for p, value in zip(probabilities, row, strict=True))

    def update_value(self, s, a, target):
        self.visits[s, a] += 1
        alpha = self.compute_rate(self.config.alpha, self.config.alpha_decay, s, a)
        self.set_value(s, a, self.get_value(s, a) + alpha * (target - self.get_value(s, a)))

    def act(self, a):
        s2, r, done, *rest = self.env.step(a)
        self.step_count += 1
        is_done = (
            done
            or (self.config.result_length == 5 and rest[0])
            or self.env.t == self.config.loop_limit
        )
        return s2, r, self.env.terminated, is_done

    def reset_env(self):
        s = self.env.reset()
        return s[0] if self.config.result_length == 5 else s

    def train(self):
        for episode in range(self.config.episodes):
            self.episode = episode
            self.learn_episode()
            if self.config.evaluate and self.episode % 8 == 0:
                self.reset_env()
                s = self.reset_env()
                for _ in range(12):
                    s, _, _, is_done = self.act(self.select_action(s, greedy=True))
                    if is_done:
                        break
        self.env.close()

    def learn_episode(self):
        config, defect = self.config, self.defect
        self.gamma = 1 if defect == "discount-missing" else config.gamma
        self.z = self.z if defect == "traces-not-cleared" else {}
        self.window, pending = [], None
        s = self.reset_env()
        a, is_done = self.select_action(s), False
        while not is_done:
            s2, r, terminated, is_done = self.act(a)
            if pending:
                self.learn(*pending)
            if is_done and defect == "last-update-skipped":
                break
            early = (
                config.algo in SARSA_VARIANTS
                or config.choose_early
                or config.has_delayed_update
                or defect == "wrong-pair-updated"
            )
            a2 = self.select_action(s2) if early else None
            terminated = (terminated and defect != "terminal-bootstrapped") or (
                is_done and defect == "cutoff-as-terminal"
            )
            pending = s, a, r, s2, a2, terminated, is_done
            if is_done or not config.has_delayed_update:
                pending = self.learn(*pending)
            s = s2
            a = self.select_action(s2) if a2 is None or defect == "next-action-redrawn" else a2

    def learn(self, s, a, r, s2, a2, terminated, is_done):
        if self.config.algo == "n-step-sarsa":
            return self.update_n_step(s, a, r, s2, a2, terminated, is_done)
        target = r if terminated else r + self.gamma * self.compute_bootstrap(s2, a2)
        if self.config.algo == "sarsa-lambda":
            return self.update_with_traces(s, a, target)
        if self.defect == "wrong-pair-updated":
            s, a = [(s2, a2), (s2, a), (s, a2)][self.config.defect_variant % 3]
        return self.update_value(s, a, target)

    def update_n_step(self, s, a, r, s2, a2, terminated, is_done):
        self.window.append((s, a, r))
        variant = self.config.defect_variant % 4 if self.defect == "n-step-off-by-one" else None
        n = self.config.n + (variant == 0)
        while len(self.window) >= n or (
            is_done and self.window and self.defect != "n-step-tail-dropped"
        ):
            rewards = [step[2] for step in self.window]
            G = sum(
                self.gamma ** (i + (variant == 1)) * x
                for i, x in enumerate(rewards[: len(rewards) - (variant == 2)])
            )
            if not terminated:
                G += self.gamma ** (len(rewards) - (variant == 3)) * self.compute_bootstrap(s2, a2)
            self.update_value(*self.window.pop(0)[:2], G)

    def update_with_traces(self, s, a, target):
        config, z, delta = self.config, self.z, target - self.get_value(s, a)
        self.visits[s, a] += 1
        if config.trace == "clearing":
            for b in range(4):
                z.pop((s, b), None)
        z[s, a] = 1 + (z.get((s, a), 0) if config.trace == "accumulating" else 0)
        for pair in list(z):
            error = (
                target - self.get_value(*pair) if self.defect == "per-pair-trace-error" else delta
            )
            self.set_value(
                *pair,
                self.get_value(*pair)
                + self.compute_rate(config.alpha, config.alpha_decay, *pair) * error * z[pair],
            )
            z[pair] *= self.gamma * config.lam
            if z[pair] < config.threshold:
                del z[pair]


def generate_agent_config(seed, algo, defect="", decays=True):
    """Return a configuration of `algo` with `defect`, and other options drawn from `seed`."""
    choose = random.Random(f"{seed} {algo} {defect}").choice
    table = choose(TABLE_KINDS[:3] if defect == "integer-table" else TABLE_KINDS)
    is_array = table in ("array", "cube", "rows", "function")
    q0 = choose([0.0, 0.0, 5.0, -2.0, *["random"] * (table != "get" and defect != "integer-table")])
    result_length = choose([5, 4] if defect == "cutoff-as-terminal" else [5, 5, 4, 3])
    limit, loop_limit = choose([(25, None), (40, None), (None, 30), (None, 400)])
    decay = ["factor", "floor", "linear", "episode", "step", "visits"] + ["root"] * (
        algo in ALGOS[:3]
    )
    alpha_decay = choose([""] * 14 + decay) if decays else ""
    slow = alpha_decay in ("step", "root")
    return AgentConfig(
        algo,
        defect,
        defect_variant=seed,
        table=table,
        dtype=choose([np.float64, np.float64, np.float32, np.float16]) if is_array else float,
        alpha=choose([0.5, 0.1, 0.25, 0.37, 1.0 if algo != "sarsa-lambda" else 0.2]),
        gamma=choose(
            [
                0.9,
                0.95,
                0.83,
                0.99,
                *[1.0] * (defect not in ("discount-missing", "n-step-off-by-one")),
            ]
        ),
        epsilon=choose([0.1, 0.2, 0.35]),
        n=choose([2, 3, 4, 7]),
        lam=choose([0.5, 0.8, 0.65]),
        trace=choose(["replacing", "accumulating", "clearing"]),
        threshold=choose([0.0, 0.0, 1e-4, 0.01]),
        q0=5.0 if defect == "terminal-bootstrapped" and not q0 else q0,
        first_ties=choose([False, True]),
        choose_early=choose([False, True]),
        has_delayed_update=not defect and not alpha_decay and choose([False] * 5 + [True]),
        alpha_decay=alpha_decay,
        epsilon_decay=choose([""] * 8 + decay[: 4 + (not alpha_decay)])
        if decays and not slow
        else "",
        result_length=result_length,
        limit=25 if defect == "cutoff-as-terminal" else limit,
        loop_limit=None if defect == "cutoff-as-terminal" else loop_limit,
        slip=choose([0.0, 0.2]),
        sparse=defect != "integer-table" and choose([False, False, False, True]),
        evaluate=choose([False, False, True]),
        seed=seed,
    )


def check_trace(path, **settings):
    """Return the verdict on the trace at `path`, with `settings` as the declared settings."""
    declared_settings = parse_declared_settings({key: [value] for key, value in settings.items()})
    return diagnose_trace(read_trace(path), declared_settings).verdict
