"""Recording a user's agent, checking the trace and opening it."""

import random
import subprocess
import sys
from collections import defaultdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np
from measure import PEERS, Row, measure_seconds, run_tdtui, time_call
from peers.gym_sarsa import learn
from screen import App, measure_startup
from support.pseudoterminal import build_command

import tdtui

STEP_COUNT = 100_000
FOLLOWED_SECONDS = 15
DECLARED_FLAGS = "--alpha 0.1 --gamma 0.9"


def make_recording_wrapper(path):
    return partial(tdtui.record, path=path)


def train_on_taxi(make_table, seed, wrap=lambda env, Q: env):
    """Run Q-learning on Taxi with the table that `make_table` returns. It visits 400 states."""
    Q, rng, step_count = make_table(), np.random.default_rng(seed), 0
    env = wrap(gymnasium.make("Taxi-v4"), Q)
    env.reset(seed=seed)
    while step_count < STEP_COUNT:
        (S, _), is_done = env.reset(), False
        while not is_done:
            A = int(rng.integers(6) if rng.random() < 0.1 else np.argmax(Q[S]))
            S2, R, terminated, truncated, _ = env.step(A)
            Q[S][A] += 0.1 * (R + (0 if terminated else 0.9 * np.max(Q[S2])) - Q[S][A])
            S, is_done, step_count = S2, terminated or truncated, step_count + 1
    env.close()


def benchmark_recording(seed):
    loops = (
        ("an array", partial(learn, STEP_COUNT), 25),
        (
            "a dict of 400 states",
            partial(train_on_taxi, lambda: defaultdict(lambda: np.zeros(6))),
            50,
        ),
        ("Taxi's array of 24 kB", partial(train_on_taxi, lambda: np.zeros((500, 6))), 25),
        ("an array of 2.4 MB", partial(train_on_taxi, lambda: np.zeros((50_000, 6))), 25),
    )
    for table, loop, maximum in loops:
        run_unrecorded, run_recorded = (
            partial(loop, seed),
            partial(loop, seed, make_recording_wrapper("a.trace")),
        )
        overhead = median(
            measure_seconds(run_recorded) / measure_seconds(run_unrecorded) - 1 for _ in range(5)
        )
        yield Row(
            f"Recording adds to a plain loop, with {table}", overhead * 100, "%", maximum=maximum
        )


def record_cliff_agent(algo, path, seed, has_defect=False):
    """Record `algo` on the cliff to `path`.

    With `has_defect`, SARSA's variants use the max, Q-learning's the min, and V the wrong sign.
    """
    rng, env = random.Random(seed), gymnasium.make("CliffWalking-v1")
    Q, V, transitions = np.zeros((48, 4)), np.zeros(48), []
    learns_v = "td" in algo or algo == "monte-carlo"
    n = {"n-step-sarsa": 4, "n-step-td": 4, "monte-carlo": np.inf}.get(algo, 1)
    table = V if learns_v else Q
    env = tdtui.record(env, table, path)

    def choose_action(S):
        if rng.random() < 0.1:
            return rng.randrange(4)
        return (2 if S % 12 == 11 else 1 if S < 12 else 0) if learns_v else int(Q[S].argmax())

    def estimate_next_value(S, A):
        if learns_v:
            return -V[S] if has_defect else V[S]
        if algo in ("q-learning", "q-lambda", "dyna-q"):
            return Q[S].min() if has_defect else Q[S].max()
        if has_defect:
            return Q[S].max()
        if algo == "softmax":
            return np.average(Q[S], weights=np.exp(Q[S] - Q[S].max()))
        return 0.9 * Q[S].max() + 0.1 * Q[S].mean() if algo == "expected-sarsa" else Q[S, A]

    while len(transitions) < STEP_COUNT:
        S, done, window, z = env.reset()[0], False, [], np.zeros_like(table)
        A = choose_action(S)
        while not done:
            S2, R, done, _, _ = env.step(A)
            A2, entry = choose_action(S2), S if learns_v else (S, A)
            transitions.append((entry, R, S2))
            window.append((entry, R))
            explores, estimate = Q[S2, A2] < Q[S2].max(), 0 if done else estimate_next_value(S2, A2)
            while len(window) >= n or (done and window):
                G = (
                    sum(0.9**i * r for i, (_, r) in enumerate(window))
                    + 0.9 ** len(window) * estimate
                )
                entry = window.pop(0)[0]
                z *= 0.54 if algo.endswith("lambda") else 0
                z[entry] = 1
                table += 0.1 * (G - table[entry]) * z
            if algo == "q-lambda" and explores:
                z[:] = 0
            for entry, R, next_state in rng.choices(transitions, k=2) if algo == "dyna-q" else ():
                Q[entry] += 0.1 * (R + 0.9 * Q[next_state].max() - Q[entry])
            S, A = S2, A2
    env.close()


ALGOS = ["sarsa", "q-learning", "expected-sarsa", "n-step-sarsa", "sarsa-lambda", "q-lambda"]
ALGOS += ["td", "n-step-td", "td-lambda", "monte-carlo"]


def time_check(label, line, verdict):
    duration, output = time_call(run_tdtui, f"check {line} --json")
    assert f'"verdict": "{verdict}"' in output, output
    return Row(f"`tdtui check`, 100,000 steps, {label}", duration, "s", maximum=3)


def benchmark_checking(seed):
    for algo in ALGOS:
        record_cliff_agent(algo, f"{algo}.trace", seed)
        yield time_check(f"{algo}, right, no flags", f"{algo}.trace", "ok")
        if algo == "monte-carlo":
            yield time_check(f"{algo}, wrong", f"{algo}.trace --algo {algo} --gamma 0.8", "wrong")
        else:
            record_cliff_agent(algo, "wrong.trace", seed, has_defect=True)
            yield time_check(
                f"{algo}, wrong", f"wrong.trace --algo {algo} {DECLARED_FLAGS}", "wrong"
            )
    for algo in ("dyna-q", "softmax"):
        record_cliff_agent(algo, "other.trace", seed)
        yield time_check(f"{algo}, undecided, no flags", "other.trace", "undecided")
    yield Row(
        "`tdtui open`, 100,000 steps", measure_startup("open sarsa.trace", repeat_count=1), "s"
    )


def record_large_mdp(path, seed, state_count):
    """Record Q-learning on a random MDP with noisy rewards, so that every audit has work to do."""
    rng = np.random.default_rng(seed)
    successors = rng.integers(state_count, size=(state_count, 4, 3))
    Q, step_count = defaultdict(lambda: [0.0] * 4), 0
    with tdtui.Recorder(Q, path) as recorder:
        while step_count < STEP_COUNT:
            recorder.reset(S := int(rng.integers(state_count)) | 1)  # odd, so not terminal
            for step in range(200):
                A = int(rng.integers(4) if rng.random() < 0.3 else np.argmax(Q[S]))
                S2 = int(successors[S, A, rng.integers(3)])
                terminated = S2 % 100 == 0
                R = 10.0 if terminated else rng.normal(-1)
                recorder.step(A, R, S2, terminated, step == 199)
                Q[S][A] += 0.1 * (R + (0 if terminated else 0.99 * max(Q[S2])) - Q[S][A])
                S, step_count = S2, step_count + 1
                if terminated:
                    break


def benchmark_audit(seed):
    train_on_taxi(lambda: np.zeros((500, 6)), seed, make_recording_wrapper("taxi.trace"))
    yield time_check("Taxi", "taxi.trace", "ok")
    for state_count in (1_000, 50_000):
        record_large_mdp("large.trace", seed, state_count)
        yield time_check(f"a random MDP of {state_count:,} states", "large.trace", "ok")


def benchmark_following(seed):
    for env_id in ("Taxi-v4", "CartPole-v1"):  # the second keeps finding new states
        script = [sys.executable, PEERS / "followed_script.py", env_id, str(FOLLOWED_SECONDS)]
        subprocess.run(script, check=True)
        unfollowed_count = len(np.load("step_times.npy"))
        Path("live.trace").unlink()
        with App(build_command("open", "live.trace", "--follow"), (120, 40)) as app:
            app.wait(2)
            with subprocess.Popen(script):
                frames = [
                    (time, app.step) for time, _ in app.read_frame_texts(FOLLOWED_SECONDS + 3)
                ]
        step_times = np.load("step_times.npy")
        # The screen is furthest behind just before a frame replaces it.
        lags = [
            time - step_times.item(step)
            for (_, step), (time, _) in pairwise(frames)
            if step is not None and step < len(step_times) - 1
        ]
        label = f"`--follow`, {env_id}, {len(step_times):,} steps in {FOLLOWED_SECONDS} s"
        yield Row(f"{label}: median lag", median(lags), "s")
        yield Row(f"{label}: longest lag", max(lags), "s", maximum=1)
        yield Row(
            f"{label}: the script's speed", len(step_times) / unfollowed_count, "× unfollowed"
        )


BENCHMARKS = benchmark_recording, benchmark_checking, benchmark_audit, benchmark_following
