"""Faults in the environment: each is found and reported as such, and sound ones have none."""

import csv
import json
import random
from collections import defaultdict

import numpy as np
import pytest
from support import generated_environments as generated
from support.synthetic_agents import check_trace

from tdtui import Recorder, record
from tdtui.cli import main

FAULTS = generated.DEVELOPMENT_FAULTS | generated.HELD_OUT_FAULTS


def record_table(path, transitions, starts=(0,), gamma=0.9, reshape=lambda R: R, episodes=150):
    """Record Q-learning with random actions. `transitions[S][A]` is (S′, R, terminated)."""
    Q, rng = np.zeros((len(transitions), 2)), random.Random(0)
    with Recorder(Q, path) as recorder:
        for _ in range(episodes):
            recorder.reset(S := rng.choice(starts))
            for step in range(20):
                S2, R, terminated = transitions[S][A := rng.randrange(2)]
                recorder.step(A, R, S2, terminated, step == 19)
                Q[S, A] += 0.5 * (reshape(R) + gamma * Q[S2].max() * (not terminated) - Q[S, A])
                S = S2
                if terminated:
                    break
    return path


def make_corridor(step_reward, final_reward):
    """Return states 0 to 4 in a row, with the actions left and right. Entering 4 terminates."""
    return [
        [(S2, final_reward if S2 == 4 else step_reward, S2 == 4) for S2 in (max(0, S - 1), S + 1)]
        for S in range(4)
    ] + [[(4, 0, True)] * 2]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", generated.SOUND_KINDS)
def test_generated_mdp_has_no_fault(kind, seed, path):
    assert generated.find_faults(kind, seed, path, 3000) == []


@pytest.mark.parametrize("kind", FAULTS)
def test_generated_fault_is_found(kind, path):
    # The detection rate is below 1, so this stops at the first seed with a finding.
    results = (generated.find_faults(kind, seed, path, 5000) for seed in range(6))
    assert next(filter(None, results), None) == [FAULTS[kind]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("Blackjack-v1", {"natural": True, "sab": False}),
    ],
)
def test_gymnasium_environment_has_no_fault(name, options, path):
    import gymnasium

    env, rng = gymnasium.make(name, **options), random.Random(0)
    Q = defaultdict(lambda: [0.0] * env.action_space.n)
    with record(env, Q, path) as env:
        S, _ = env.reset(seed=0)
        for _ in range(6000):
            A = rng.randrange(env.action_space.n) if rng.random() < 0.3 else int(np.argmax(Q[S]))
            S2, R, terminated, truncated, _ = env.step(A)
            Q[S][A] += 0.1 * (R + 0.9 * max(Q[S2]) * (not terminated) - Q[S][A])
            S = env.reset()[0] if terminated or truncated else S2
    verdict = check_trace(path)
    assert (verdict.label, verdict.environment_faults) == ("ok", [])


def test_non_markov_evidence_equals_plain_counts(path):
    """Cells 1 and 3 of a one-way corridor are both labelled "hall"."""
    with Recorder({}, path) as recorder:
        for episode in range(40):
            recorder.reset("door")
            for state in ("hall", "stairs", "hall", "roof", "roof", *["roof"] * (episode % 3)):
                recorder.step("go", -1, state)
    (finding,) = [f for f in check_trace(path).findings if f.name == "non-markov"]
    assert "In state hall, action go led to state stairs 40 of 40 times" in finding.evidence
    assert "but 0 of 40 times otherwise" in finding.evidence


@pytest.mark.parametrize(
    ("step_reward", "final_reward", "gamma", "expected"),
    [
        (0.5, 4.9, 0.9, ["reward-cycle"]),  # cycling returns 0.5 / (1 − 0.9) = 5
        (0.5, 5.1, 0.9, []),
        (0.5, 5.1, 0.95, ["reward-cycle"]),
        (0.5, 5.1, 1, ["reward-cycle"]),
        (0, 1, 1, []),
        (1, 1, 0.9, []),  # survival is rewarded, as in CartPole
        (1, -10, 0.9, []),
        (0, -1, 0.9, []),
    ],
)
def test_reward_cycle_depends_on_gamma_and_goal(step_reward, final_reward, gamma, expected, path):
    record_table(path, make_corridor(step_reward, final_reward), gamma=gamma)
    assert check_trace(path).environment_faults == expected


@pytest.mark.parametrize(("step_reward", "shift", "is_found"), [(0.5, -2, False), (-0.5, 1, True)])
def test_reward_cycle_uses_reshaped_rewards(step_reward, shift, is_found, path):
    record_table(path, make_corridor(step_reward, 1), reshape=lambda R: R + shift)
    assert check_trace(path).environment_faults == ["reward-cycle"] * is_found


def test_enclosed_start_is_found_and_trap_is_not(path):
    transitions = make_corridor(-1, 10) + [[(5, -1, False), (6, -1, False)]] * 2
    (finding, *_) = check_trace(record_table(path, transitions, starts=(0, 5))).findings
    assert (finding.name, "2 states [5, 6]" in finding.evidence) == ("goal-unreachable", True)
    transitions[0][0] = (5, -1, False)
    assert check_trace(record_table(path, transitions)).environment_faults == []


def test_unreachable_goal_replaces_advice_to_run_longer(path):
    loop = [[(0, -1, False), (1, -1, False)]] * 2
    names = [finding.name for finding in check_trace(record_table(path, loop)).findings]
    assert "goal-unreachable" in names and "no-reward" not in names
    assert (
        check_trace(record_table(path, make_corridor(-1, 1), episodes=1)).environment_faults == []
    )


def test_goal_that_rarely_pays_is_reachable(path):
    rng = random.Random(0)
    with Recorder(np.zeros((3, 2)), path) as recorder:
        for _ in range(200):
            recorder.reset(0)
            for _ in range(rng.randrange(3)):
                recorder.step(0, -1, 0, False, False)
            recorder.step(1, 10 if rng.random() < 0.1 else -20, 1, True, False)
    assert check_trace(path).environment_faults == []


def test_continuing_task_with_only_costs_needs_no_goal(path):
    machine = [[(0, -1, False), (1, -1, False)], [(0, -3, False), (1, -1, False)]]
    assert check_trace(record_table(path, machine)).environment_faults == []


def test_start_returned_as_placeholder_is_not_terminal(path):
    transitions = [[(1, 0, False), (0, 0, True)], [(0, 1, True), (0, -1, True)]]
    assert check_trace(record_table(path, transitions)).environment_faults == []


def test_fault_never_reads_as_plain_ok(tmp_path, capsys):
    faulty = str(record_table(tmp_path / "faulty.trace", make_corridor(0.5, 1)))
    sound = str(record_table(tmp_path / "sound.trace", make_corridor(-1, 1)))
    assert main(["check", faulty]) == 0
    assert capsys.readouterr().out.startswith("ok, but check the environment (reward-cycle): ")

    assert main(["check", faulty, "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert (data["verdict"], data["environment_faults"]) == ("ok", ["reward-cycle"])
    assert "reward-cycle" in data["findings"]

    assert main(["check", faulty, sound, "--csv", str(tmp_path / "marks.csv")]) == 0
    output = capsys.readouterr().out
    assert "ok, but    check the environment (reward-cycle)" in output.splitlines()[0]
    assert "2 ok; 1 with a fault in the environment" in output
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        explanations = [row["explanation"] for row in csv.DictReader(file)]
    assert ["Check the environment" in text for text in explanations] == [True, False]
