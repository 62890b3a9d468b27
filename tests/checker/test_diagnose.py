import itertools
import json
import math
import os
import random
from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_agents import (
    ALGOS,
    ALGOS_BY_DEFECT,
    AgentConfig,
    Cliff,
    check_trace,
    generate_agent_config,
)

from tdtui.checker.recorder import record

SEEDS = range(int(os.environ.get("TDTUI_SEEDS", "1")))
pytestmark = pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
@pytest.mark.parametrize("algo", ALGOS)
def test_correct_agent_has_no_defect(algo, seed, path):
    config = generate_agent_config(seed, algo)
    config.train(path)
    for settings in (config.to_settings(), {"algo": algo}, {}):
        assert check_trace(path, **settings).cause is None, (config, settings)


@pytest.mark.parametrize(("seed", "algo"), [(6, "sarsa"), (9, "q-learning")])
def test_coarse_rounding_is_not_a_defect(seed, algo, path):
    assert check_trace(generate_agent_config(seed, algo).train(path)).cause is None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("defect", "algo"), [(m, a) for m in ALGOS_BY_DEFECT for a in ALGOS_BY_DEFECT[m]]
)
def test_injected_defect_is_identified(defect, algo, seed, path):
    config = generate_agent_config(seed, algo, defect, decays=False)
    config.train(path)
    verdict = check_trace(path, **config.to_settings())
    # If only the last step is rewarded, skipping its update equals making no updates.
    causes = verdict.other_causes if verdict.cause == "never-updates" != defect else [verdict.cause]
    assert (defect if config.is_defect_observable(path) else None) in causes, config


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": np.float16},
        {"has_delayed_update": True},
        {"table": "get", "q0": 5.0},
        {"table": "rows", "q0": "random"},
        {"result_length": 3, "limit": 10},
        {"limit": None, "loop_limit": 7, "q0": -2.0},
        {"alpha_decay": "floor"},
        {"alpha_decay": "step"},
        {"alpha_decay": "step", "table": "get", "gamma": 1},
        {"algo": "q-learning", "alpha_decay": "root"},
        {"algo": "expected-sarsa", "epsilon_decay": "linear"},
        {"algo": "expected-sarsa", "epsilon_decay": "floor", "alpha_decay": "linear"},
        {"algo": "n-step-sarsa", "n": math.inf, "alpha": 0.1},
        {"algo": "sarsa-lambda", "trace": "clearing"},
        {"algo": "sarsa-lambda", "trace": "accumulating", "threshold": 0.01},
    ],
    ids=str,
)
def test_valid_implementation_options_have_no_defect(options, path):
    config = AgentConfig(episodes=12, **options)
    config.train(path)
    assert check_trace(path, **config.to_settings()).cause is None
    assert check_trace(path).settings["algo"] == config.algo


def test_omitted_settings_are_inferred(path):
    AgentConfig("sarsa-lambda", alpha=0.137, gamma=0.913, lam=0.42, q0=3.0, episodes=6).train(path)
    expected = {"alpha": 0.137, "gamma": 0.913, "lambda": 0.42, "trace": "replacing"}
    assert check_trace(path).settings == {"algo": "sarsa-lambda", **expected}
    AgentConfig("n-step-sarsa", n=5, alpha_decay="factor", episodes=8).train(path)
    expected = {"alpha": 0.5, "alpha-decay": 0.95, "gamma": 0.9, "n": 5}
    assert check_trace(path).settings == {"algo": "n-step-sarsa", **expected}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"alpha": 0.1}, {"alpha": 0.5}),
        ({"alpha": 0.6}, {"alpha": 0.5}),
        ({"gamma": 0.8}, {"gamma": 0.9}),
        ({"algo": "q-learning"}, {"algo": "sarsa"}),
        ({"alpha-decay": 0.9}, {"alpha": 0.5}),
    ],
)
def test_mismatched_settings_report_alternative(settings, expected, path):
    verdict = check_trace(AgentConfig().train(path), **AgentConfig().to_settings() | settings)
    assert verdict.cause == "other-settings"
    assert expected.items() <= verdict.alternative_settings.items()


def test_decay_from_different_alpha_reports_other_settings(path):
    verdict = check_trace(
        AgentConfig(alpha=0.1, alpha_decay="floor").train(path), algo="sarsa", alpha=0.8
    )
    assert (verdict.cause, verdict.alternative_settings["alpha"]) == ("other-settings", 0.09)


@pytest.mark.parametrize("algo", ["sarsa", "n-step-sarsa"])
def test_unrewarded_evaluation_does_not_break_decay_fit(algo, path):
    config = AgentConfig(algo, alpha_decay="visits", evaluate=True, sparse=True, limit=60)
    settings = config.to_settings() | {"alpha-decay": "visits"}
    assert check_trace(config.train(path), **settings).kind == "ok"
    slower = replace(config, alpha_decay="root", sparse=False)
    assert check_trace(slower.train(path), **settings).cause == "other-settings"


def test_empty_dict_reports_never_updates(path):
    assert (
        check_trace(AgentConfig(defect="never-updates", table="get").train(path)).cause
        == "never-updates"
    )


def test_most_specific_cause_is_first(path):
    AgentConfig(defect="max-in-target").train(path)
    verdict = check_trace(path, algo="sarsa")
    assert (verdict.cause, *verdict.other_causes) == (
        "max-in-target",
        "next-action-redrawn",
        "other-settings",
    )
    assert check_trace(path).settings["algo"] == "q-learning"


def test_defect_is_detected_without_settings_and_with_decay(path):
    AgentConfig(defect="next-action-redrawn", alpha=0.3).train(path)
    assert check_trace(path).cause == "next-action-redrawn"
    config = AgentConfig(defect="terminal-bootstrapped", q0=5.0, alpha_decay="factor")
    assert check_trace(config.train(path), **config.to_settings()).cause == "terminal-bootstrapped"


@pytest.mark.parametrize(
    ("algo", "defect", "defect_variant", "decay"),
    [
        ("expected-sarsa", "max-in-target", 0, ""),
        ("expected-sarsa", "wrong-expectation", 2, "floor"),
        ("sarsa", "wrong-pair-updated", 1, "floor"),
    ],
)
def test_only_actual_cause_is_reported_given_algorithm(algo, defect, defect_variant, decay, path):
    verdict = check_trace(
        AgentConfig(algo, defect, defect_variant, alpha_decay=decay).train(path), algo=algo
    )
    assert verdict.cause == defect
    assert set(verdict.other_causes) <= {"other-settings"}


def learn_with_traces(path, alpha, traced=lambda s, a, s2, a2: (s, a)):
    """Record vectorized SARSA(λ), with one α for all pairs in a step."""
    Q = np.random.default_rng(0).random((12, 4))
    N = np.zeros((12, 4))
    rng = random.Random(0)
    with record(Cliff(3), Q, path) as env:
        for _ in range(3):
            s, a, z, done = env.reset(), 0, np.zeros((12, 4)), False
            while not done:
                (s2, r, done), a2 = env.step(a), rng.randrange(4)
                N[s, a] += 1
                z[traced(s, a, s2, a2)] += 1
                Q += alpha(N[s, a]) * (r + 0.95 * Q[s2, a2] * (not done) - Q[s, a]) * z
                s, a, z = s2, a2, 0.95 * 0.4 * z
    return path


def test_traces_may_use_alpha_of_visited_pair(path):
    verdict = check_trace(learn_with_traces(path, lambda visits: 1 / visits))
    assert (verdict.cause, verdict.settings["gamma"]) == (None, 0.95)
    assert verdict.settings["lambda"] == pytest.approx(0.4)


def test_trace_on_next_pair_reports_wrong_pair(path):
    learn_with_traces(path, lambda visits: 0.1, lambda s, a, s2, a2: (s2, a2))
    assert check_trace(path, algo="sarsa-lambda").cause == "wrong-pair-updated"


def test_n_step_skipping_first_step_reports_off_by_one(path):
    Q, rng = np.zeros((12, 4)), random.Random(0)
    with record(Cliff(3), Q, path) as env:
        for _ in range(3):
            s, a, pending, done = env.reset(), 0, [], False
            for t in itertools.count():
                (s2, r, done), a2 = env.step(a), rng.randrange(4)
                pending += [(s, a, r)] * (t > 0)
                while len(pending) == 2 or (done and pending):
                    G = sum(step[2] for step in pending) + Q[s2, a2]
                    pair = pending.pop(0)[:2]
                    Q[pair] += 0.5 * (G - Q[pair])
                if done:
                    break
                s, a = s2, a2
    verdict = check_trace(path, algo="n-step-sarsa", n=2, alpha=0.5, gamma=1)
    assert (verdict.cause, verdict.step) == ("n-step-off-by-one", 2)
    assert "was taken at step 1," in verdict.first_mismatch.calculation_lines[1]


@pytest.mark.parametrize(
    ("step", "settings"), [(40, {"algo": "sarsa"}), (150, AgentConfig().to_settings())]
)
def test_single_corrupted_update_is_first_mismatch(step, settings, path):
    lines = [json.loads(line) for line in AgentConfig().train(path).read_text().splitlines()]
    line_index = [i for i, line in enumerate(lines) if "a" in line][step - 1]
    lines[line_index + 1]["q"][0][2] += 0.001
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    verdict = check_trace(path, **settings)
    # Step 40's transition occurs only once, so a reshaped reward could explain it.
    assert (verdict.cause, verdict.first_mismatch.step) == (
        "unknown" if step == 150 else None,
        step,
    )
    assert verdict.first_mismatch.actual - verdict.first_mismatch.expected == pytest.approx(0.001)


def test_cutoff_as_terminal_requires_truncated_flag(path):
    config = AgentConfig(defect="cutoff-as-terminal", limit=8, q0=-2.0)
    assert check_trace(config.train(path), algo="sarsa").step == 8
    assert check_trace(replace(config, result_length=3).train(path), algo="sarsa").cause is None
    loop_limit_verdict = check_trace(
        replace(config, limit=None, loop_limit=8).train(path), algo="sarsa"
    )
    assert loop_limit_verdict.cause is None
    assert any("as if it had ended" in remark for remark in loop_limit_verdict.remarks)


def run_q_learning(env, Q, key=lambda s: s, allowed=lambda s: range(4), episodes=8):
    rng = random.Random(0)
    for _ in range(episodes):
        s, done = env.reset(), False
        while not done:
            a = rng.choice(allowed(s))
            s2, r, done = env.step(a)
            estimate = 0 if done else max(Q[key(s2)][b] for b in allowed(s2))
            Q[key(s)][a] += 0.5 * (r + 0.9 * estimate - Q[key(s)][a])
            s = s2


@pytest.mark.parametrize(
    ("cells", "shape", "key"),
    [
        (True, (12, 4), lambda s: s[0] * 4 + s[1]),
        (True, (4, 3, 4), lambda s: s[::-1]),
        (False, (3, 4, 4), lambda s: divmod(s, 4)),
    ],
)
def test_table_keys_may_differ_from_state_labels(cells, shape, key, path):
    Q = np.zeros(shape)
    with record(Cliff(3, cells=cells), Q, path) as env:
        run_q_learning(env, Q, key)
    assert check_trace(path, algo="q-learning", alpha=0.5, gamma=0.9).cause is None


def test_table_may_have_action_axis_first(path):
    Q = np.zeros((4, 12))
    with record(Cliff(3), Q, path) as env:
        run_q_learning(env, Q.T)
    assert check_trace(path).settings == {"algo": "q-learning", "alpha": 0.5, "gamma": 0.9}


def test_missing_terminal_alpha_is_not_fitted_as_schedule(path):
    Q, rng = np.zeros((12, 4)), random.Random(0)
    with record(Cliff(3), Q, path) as env:
        for _ in range(4):
            s, done = env.reset(), False
            while not done:
                s2, r, done = env.step(a := rng.randrange(4))
                Q[s, a] = r if done else Q[s, a] + 0.5 * (r + max(Q[s2]) - Q[s, a])
                s = s2
    verdict = check_trace(path, algo="q-learning", gamma=1)
    assert (verdict.cause, verdict.first_mismatch.expected, verdict.first_mismatch.actual) == (
        "other-formula",
        -0.5,
        -1,
    )


@pytest.mark.parametrize("masked_value", [0.0, -np.inf])
def test_max_may_cover_only_allowed_actions(masked_value, path):
    Q = np.zeros((12, 4))
    Q[:4, 0] = masked_value
    with record(Cliff(3), Q, path) as env:
        run_q_learning(env, Q, allowed=lambda s: range(s < 4, 4), episodes=30)
    assert check_trace(path, algo="q-learning").cause is None


def test_steps_after_table_reset_are_ignored(path):
    Q = np.zeros((12, 4))
    with record(Cliff(3), Q, path) as env:
        run_q_learning(env, Q)
        Q[:] = 0
        run_q_learning(env, Q)
    verdict = check_trace(path)
    assert (verdict.cause, verdict.episode_count) == (None, 8)


def test_divergence_is_not_a_defect(path):
    config = AgentConfig("sarsa-lambda", dtype=np.float16, alpha=1, gamma=1, lam=1, limit=100)
    verdict = check_trace(replace(config, trace="accumulating").train(path), algo="sarsa-lambda")
    assert verdict.cause is None
    assert "overflow" in verdict.remarks[0]


def test_algorithm_with_unrecorded_random_draws_is_undecided(path):
    assert check_trace(AgentConfig(episodes=1).train(path), algo="double-q").kind == "undecided"
