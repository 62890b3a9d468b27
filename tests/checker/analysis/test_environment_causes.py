"""Wrong updates whose cause lies in how the environment returns its states."""

import random
from collections import defaultdict

import numpy as np
import pytest
from support.synthetic_agents import check_trace

from tdtui import record

ALGOS = ["q-learning", "sarsa", "n-step-sarsa", "sarsa-lambda"]
TABLES = {
    "array": lambda: np.zeros((3, 3, 2)),
    "dict": lambda: defaultdict(lambda: [0.0, 0.0]),
}


class Torus:
    """A 3×3 torus whose actions are down and right. Entering (2, 2) or (2, 0) terminates."""

    def __init__(self, fault="", step_reward=-1, limit=None, starts=((0, 0),)):
        self.fault, self.step_reward, self.limit, self.starts = fault, step_reward, limit, starts
        self.rng, self.position = random.Random(0), [0, 0]

    def observe(self):
        return self.position if self.fault == "mutation" else list(self.position)

    def reset(self):
        stale_state = self.observe()
        self.position, self.step_count = list(self.rng.choice(self.starts)), 0
        return stale_state if self.fault == "stale" else self.observe()

    def step(self, A):
        self.position[A] = (self.position[A] + 1) % 3
        self.step_count += 1
        terminated, truncated = self.position in ([2, 2], [2, 0]), self.step_count == self.limit
        R = 5 if self.position == [2, 2] else self.step_reward
        if self.fault == "autoreset" and terminated:
            self.reset()
        return self.observe(), R, terminated, truncated, {}


def check_agent(env, path, algo, table, at_end="zero", copy_state=lambda S: S):
    """Record `algo` on `env` and check it. `at_end` is the last bootstrap: zero, S′ or reset."""
    Q, rng, n = TABLES[table](), random.Random(1), 2 if algo == "n-step-sarsa" else 1
    with record(env, Q, path) as recorded:
        S = copy_state(recorded.reset())
        for _ in range(60):
            A, window, z, done = rng.randrange(2), [], defaultdict(float), False
            while not done:
                S2, R, terminated, truncated, _ = recorded.step(A)
                S2, A2, done = copy_state(S2), rng.randrange(2), terminated or truncated
                if done and at_end == "reset":
                    S2 = recorded.reset()
                row = Q[tuple(S2)]
                estimate = max(row) if algo == "q-learning" else row[A2]
                estimate *= not (terminated and at_end == "zero")
                window.append((S, A, R))
                while len(window) == n or (done and window):
                    G = sum(0.9**i * step[2] for i, step in enumerate(window))
                    G += 0.9 ** len(window) * estimate
                    state, action, _ = window.pop(0)
                    delta, z[tuple(state), action] = G - Q[tuple(state)][action], 1
                    for key, column in z:
                        Q[key][column] += 0.5 * delta * z[key, column]
                        z[key, column] *= 0.45 if algo == "sarsa-lambda" else 0
                S, A = S2, A2
            if at_end != "reset" and env.fault != "autoreset":
                S = copy_state(recorded.reset())
    return check_trace(path, algo=algo)


@pytest.mark.parametrize("step_reward", [-1, 0])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("algo", ALGOS)
def test_mutated_state_is_named(algo, table, step_reward, path):
    verdict = check_agent(Torus("mutation", step_reward), path, algo, table)
    assert (verdict.kind, verdict.cause) == ("wrong", "state-mutated")


def test_agent_that_copies_mutated_state_is_right(path):
    verdict = check_agent(Torus("mutation"), path, "sarsa", "dict", copy_state=tuple)
    assert verdict.label == "ok"


def test_trace_from_older_recorder_mentions_mutation(path):
    check_agent(Torus("mutation"), path, "q-learning", "array")
    path.write_text(path.read_text().replace(',"mutated":true', ""))
    verdict = check_trace(path)
    assert (verdict.cause, "in place" in verdict.explanation) == ("wrong-pair-updated", True)


@pytest.mark.parametrize("starts", [((0, 0),), ((0, 0), (0, 1), (1, 2))], ids=["one", "several"])
@pytest.mark.parametrize(
    ("options", "at_end"), [({}, "reset"), ({"limit": 4}, "reset"), ({"fault": "autoreset"}, "S′")]
)
@pytest.mark.parametrize("algo", ALGOS)
def test_bootstrap_from_next_start_is_named(algo, options, at_end, starts, path):
    table = "dict" if len(starts) > 1 else "array"
    verdict = check_agent(Torus(**options, starts=starts), path, algo, table, at_end)
    assert [defect.cause for defect in verdict.defects] == ["bootstrapped-from-reset"]
    assert verdict.environment_faults == []


@pytest.mark.parametrize("limit", [None, 4])
@pytest.mark.parametrize(("algo", "table"), [("sarsa", "dict"), ("q-learning", "array")])
def test_stale_reset_is_named_in_place_of_its_symptom(algo, table, limit, path):
    verdict = check_agent(Torus("stale", limit=limit), path, algo, table, "S′")
    assert (verdict.cause, verdict.environment_faults) == ("starts-in-terminal", [verdict.cause])
    assert "just the reward" not in " ".join(verdict.format_lines())
    verdict = check_agent(Torus("stale", limit=limit), path, algo, table)
    assert (verdict.label, verdict.environment_faults) == ("ok, but", ["starts-in-terminal"])
