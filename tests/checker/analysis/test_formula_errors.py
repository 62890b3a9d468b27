"""Agents made by changing a correct update at random. TDTUI_SEEDS=20 tries twenty times as many."""

import ast
import os
import random
from collections import Counter

import numpy as np
import pytest
from support.synthetic_agents import Cliff, check_trace

from tdtui import record

ROUNDS = int(os.environ.get("TDTUI_SEEDS", "1"))
MID_EPISODE_UPDATE = "old + alpha * (R + gamma * estimate - old)"
TERMINAL_UPDATE = "old + alpha * (R - old)"
ESTIMATES = {
    "sarsa": "Q[S2, A2]",
    "q-learning": "Q[S2].max()",
    "expected-sarsa": "0.8 * Q[S2].max() + 0.2 * Q[S2].mean()",
    "td": "Q[S2]",
}
V_OPERANDS = ["old", "R", "alpha", "gamma", "estimate", "1", "0"]
Q_OPERANDS = [*V_OPERANDS, "Q[S2].argmax()", "Q[S2].min()", "Q[S2, A]", "Q[S].max()", "Q[S2].sum()"]
EQUIVALENT_UPDATES = [
    "(1 - alpha) * old + alpha * (R + gamma * estimate)",
    "old - alpha * (old - R - estimate * gamma)",
    "old + alpha * R + alpha * gamma * estimate - alpha * old",
    "(old * (1 / alpha - 1) + R + gamma * estimate) * alpha",
    "float(np.average([old, R + gamma * estimate], weights=[1 - alpha, alpha]))",
]


def mutate_expression(source, rng, operands):
    tree = ast.parse(source, mode="eval")
    node = rng.choice([node for node in ast.walk(tree) if isinstance(node, ast.BinOp)])
    side, change = rng.choice(["left", "right"]), rng.randrange(5)
    if change == 0:
        node.op = rng.choice([ast.Add, ast.Sub, ast.Mult])()
    elif change == 1:
        node.left, node.right = node.right, node.left
    elif change == 2:  # one side is dropped
        node.left = getattr(node, side)
        node.op = ast.Mult()
        node.right = ast.Constant(1)
    elif change == 3:
        setattr(node, side, ast.parse(rng.choice(operands), mode="eval").body)
    else:  # the bracket is closed elsewhere
        tokens = source.replace("(", "").replace(")", "").split()
        first_wrong_step, last = sorted(rng.sample(range(0, len(tokens), 2), 2))
        tokens[first_wrong_step], tokens[last] = f"({tokens[first_wrong_step]}", f"{tokens[last]})"
        return " ".join(tokens)
    return ast.unparse(tree)


def train(path, algo, mid_episode_update, terminal_update, seed):
    """Record the two update expressions, and return the declared settings and first wrong step."""
    rng = random.Random(seed)
    settings = {"alpha": rng.choice([0.1, 0.3, 0.45]), "gamma": rng.choice([0.9, 0.97, 0.83])}
    Q = np.random.default_rng(seed).uniform(-1, 1, 12 if algo == "td" else (12, 4))
    Q *= rng.random() < 0.5
    Q[11] = 0
    lines = (
        mid_episode_update,
        terminal_update,
        MID_EPISODE_UPDATE,
        TERMINAL_UPDATE,
        ESTIMATES[algo],
    )
    *updates, estimate = (compile(line, "update", "eval") for line in lines)
    names, first_wrong_step, steps = {"np": np, "Q": Q, **settings}, None, 0
    with record(Cliff(slip=rng.choice([0, 0.2])), Q, path) as env, np.errstate(all="ignore"):
        for _ in range(20):
            S, A, terminated = env.reset()[0], 0, False
            while not terminated:
                S2, R, terminated, _, _ = env.step(A)
                A2, steps = rng.choice([0, 1, 1, 2, 3, 3]), steps + 1
                entry = S if algo == "td" else (S, A)
                names |= {"S": S, "A": A, "R": R, "S2": S2, "A2": A2, "old": Q[entry]}
                names["estimate"] = eval(estimate, names)
                Q[entry], expected = (eval(update, names) for update in updates[terminated::2])
                if first_wrong_step is None and Q[entry] != pytest.approx(expected, rel=1e-9):
                    first_wrong_step = steps
                S, A = S2, A2
    return {"algo": algo, "epsilon": 0.2, **settings}, first_wrong_step


@pytest.mark.parametrize("round", range(ROUNDS))
@pytest.mark.parametrize("algo", ESTIMATES)
def test_every_mutation_that_changes_a_value_is_detected(algo, round, tmp_path):
    outcomes = Counter()
    for seed in range(12 * round, 12 * round + 12):
        rng = random.Random(f"{algo} {seed}")
        lines = [MID_EPISODE_UPDATE, TERMINAL_UPDATE]
        line_index = rng.random() < 0.25
        lines[line_index] = mutate_expression(
            lines[line_index], rng, V_OPERANDS if algo == "td" else Q_OPERANDS
        )
        settings, first_wrong_step = train(tmp_path / "a.trace", algo, *lines, seed)
        verdict = check_trace(tmp_path / "a.trace", **settings)
        # The same numbers come from a changed reward, so that is what some are reported as.
        reshaped = "reshaped-reward" in [finding.name for finding in verdict.findings]
        if first_wrong_step is None:
            assert (verdict.kind, reshaped) == ("ok", False), lines
        elif not reshaped:
            assert (verdict.kind, verdict.step) == ("wrong", first_wrong_step), (seed, lines)
        outcomes[verdict.kind] += 1
    assert outcomes["wrong"] >= 5


def test_reward_substituted_for_alpha_is_detected(tmp_path):
    line = MID_EPISODE_UPDATE.replace("alpha", "R")
    settings, first_wrong_step = train(
        tmp_path / "a.trace", "expected-sarsa", line, TERMINAL_UPDATE, 65
    )
    assert check_trace(tmp_path / "a.trace", **settings).step == first_wrong_step == 1


@pytest.mark.parametrize("algo", ESTIMATES)
@pytest.mark.parametrize("seed", range(len(EQUIVALENT_UPDATES) * ROUNDS))
def test_equivalent_expression_is_ok(algo, seed, tmp_path):
    line = EQUIVALENT_UPDATES[seed % len(EQUIVALENT_UPDATES)]
    settings, first_wrong_step = train(
        tmp_path / "a.trace", algo, line, line.replace("estimate", "0"), seed
    )
    verdict = check_trace(tmp_path / "a.trace")
    assert (first_wrong_step, verdict.kind) == (None, "ok")
    assert verdict.settings.items() <= settings.items()
