"""The analysis accepts correct agents of many kinds, and describes the defects of others."""

import math
import random
from collections import defaultdict

import numpy as np
import pytest
from support.synthetic_agents import check_trace
from support.synthetic_updates import Q_LEARNING, select_random_action, update_q

from tdtui import Recorder


def update_td(agent):
    agent.Q[agent.S] += 0.1 * (agent.R + 0.9 * agent.Q[agent.S2] - agent.Q[agent.S])


def update_td_lambda(agent):
    agent.z *= 0.9 * 0.7
    agent.z[agent.S] += 1
    agent.Q += 0.1 * (agent.R + 0.9 * agent.Q[agent.S2] - agent.Q[agent.S]) * agent.z


def update_n_step(agent, n=3, newest_first=False, reads_once=False):
    first = len(agent.transitions) - n
    indices = (
        range(max(first, 0), len(agent.transitions))
        if agent.done
        else [first]
        if first >= 0
        else []
    )
    entry = (lambda S, A: S) if agent.Q.ndim == 1 else (lambda S, A: (S, A))
    cached_estimate = agent.Q[entry(agent.S2, agent.A2)]
    for t in reversed(indices) if newest_first else indices:
        G = cached_estimate if reads_once else agent.Q[entry(agent.S2, agent.A2)]
        for _, _, R, _ in reversed(agent.transitions[t:]):
            G = R + 0.9 * G
        pair = entry(*agent.transitions[t][:2])
        agent.Q[pair] += 0.1 * (G - agent.Q[pair])


def update_monte_carlo(agent, first_visit=True):
    G = 0
    keys = [S if agent.Q.ndim == 1 else (S, A) for S, A, _, _ in agent.transitions]
    for t in reversed(range(len(keys) * agent.done)):
        G = agent.transitions[t][2] + 0.9 * G
        if not first_visit or keys[t] not in keys[:t]:
            agent.N["returns", keys[t]] += 1
            agent.Q[keys[t]] += (G - agent.Q[keys[t]]) / agent.N["returns", keys[t]]


def update_q_lambda(agent, cuts=True):
    explores = agent.Q[agent.S2, agent.A2] < agent.Q[agent.S2].max()
    agent.z[agent.S, agent.A] += 1
    agent.Q += 0.1 * (agent.R + 0.9 * agent.Q[agent.S2].max() - agent.Q[agent.S, agent.A]) * agent.z
    agent.z *= 0 if explores and cuts else 0.9 * 0.8


def update_at_episode_end(agent, order=list):
    for S, A, R, S2 in order(agent.transitions) if agent.done else ():
        agent.Q[S, A] += 0.1 * (R + 0.9 * agent.Q[S2].max() - agent.Q[S, A])


def update_offline_td(agent):
    before = agent.Q.copy()
    for S, _, R, S2 in agent.transitions if agent.done else ():
        agent.Q[S] += 0.01 * (R + 0.9 * before[S2] - before[S])


def compute_expectation(agent, epsilon):
    return (1 - epsilon) * agent.Q[agent.S2].max() + epsilon * agent.Q[agent.S2].mean()


CORRECT_AGENTS = {
    "td": (update_td, {"algo": "td", "alpha": 0.1, "gamma": 0.9}),
    "offline td": (update_offline_td, {"algo": "td", "alpha": 0.01, "gamma": 0.9}),
    "td(λ)": (update_td_lambda, {"algo": "td-lambda", "lambda": 0.7, "trace": "accumulating"}),
    "n-step td": (update_n_step, {"algo": "n-step-td", "n": 3, "gamma": 0.9}),
    "first-visit mc": (update_monte_carlo, {"algo": "monte-carlo", "alpha-decay": "visits"}),
    "every-visit mc": (
        lambda agent: update_monte_carlo(agent, False),
        {"algo": "monte-carlo", "gamma": 0.9},
    ),
    "mc control": (update_monte_carlo, {"algo": "n-step-sarsa", "n": math.inf}),
    "watkins": (update_q_lambda, {"algo": "q-lambda", "lambda": 0.8, "gamma": 0.9}),
    "flush reads again": (update_n_step, {"algo": "n-step-sarsa", "n": 3}),
    "flush reads once": (
        lambda agent: update_n_step(agent, 5, reads_once=True),
        {"algo": "n-step-sarsa", "n": 5},
    ),
    "flush backwards": (
        lambda agent: update_n_step(agent, 4, True),
        {"algo": "n-step-sarsa", "n": 4},
    ),
    "at the end": (update_at_episode_end, Q_LEARNING),
    "at the end, backwards": (lambda agent: update_at_episode_end(agent, reversed), Q_LEARNING),
    "power of visits": (
        lambda agent: update_q(agent, alpha=agent.N[agent.S, agent.A] ** -0.8),
        {"algo": "q-learning", "alpha": 1},
    ),
    "α starts anew": (
        lambda agent: update_q(agent, alpha=0.1 / len(agent.transitions)),
        Q_LEARNING,
    ),
    "rising α": (lambda agent: update_q(agent, alpha=0.1 + agent.episode / 100), Q_LEARNING),
    "α in cycles": (lambda agent: update_q(agent, alpha=0.1 + agent.episode % 3 / 10), Q_LEARNING),
    "α and ε decay": (
        lambda agent: update_q(
            agent, compute_expectation(agent, 0.2 * 0.9**agent.episode), 0.5 * 0.95**agent.episode
        ),
        {"algo": "expected-sarsa", "alpha-decay": 0.95, "epsilon-decay": 0.9},
    ),
}


@pytest.mark.parametrize("name", CORRECT_AGENTS)
def test_correct_agent_is_ok_and_its_settings_are_inferred(name, train):
    update, settings = CORRECT_AGENTS[name]
    predicts = settings["algo"] in ("td", "td-lambda", "n-step-td", "monte-carlo")
    path = train(update, (12,) if predicts else (12, 4), limit=9 if "flush" in name else 60)
    verdict = check_trace(path)
    assert (verdict.kind, check_trace(path, **settings).kind) == ("ok", "ok")
    assert settings.items() <= verdict.settings.items()


def update_double_q(agent):
    one, other = (agent.Q, agent.M) if agent.rng.random() < 0.5 else (agent.M, agent.Q)
    one[agent.S, agent.A] += 0.1 * (
        agent.R + 0.9 * other[agent.S2, one[agent.S2].argmax()] - one[agent.S, agent.A]
    )


def update_dyna_q(agent):
    agent.replay_buffer.append(agent.transitions[-1])
    for S, A, R, S2 in [agent.transitions[-1], *agent.rng.choices(agent.replay_buffer, k=3)]:
        agent.Q[S, A] += 0.1 * (R + 0.9 * agent.Q[S2].max() - agent.Q[S, A])


def update_softmax(agent):
    update_q(agent, np.average(agent.Q[agent.S2], weights=np.exp(agent.Q[agent.S2])))


def update_clipped(agent):
    agent.Q[agent.S, agent.A] += 0.1 * max(
        -10, agent.R + 0.9 * agent.Q[agent.S2].max() - agent.Q[agent.S, agent.A]
    )


UNSUPPORTED_AGENTS = {
    "double q": (update_double_q, "Double Q"),
    "dyna-q": (update_dyna_q, "Several pairs change in a step, as in Dyna-Q"),
    "softmax": (update_softmax, "softmax"),
    "a bonus": (
        lambda agent: update_q(agent, R=agent.R + agent.N[agent.S, agent.A] ** -0.5),
        "bonus",
    ),
    "a cost of time": (
        lambda agent: update_q(agent, R=agent.R - len(agent.transitions) / 10),
        "rewards",
    ),
    "a prize for speed": (
        lambda agent: update_q(
            agent, R=50 / len(agent.transitions) if agent.terminated else agent.R
        ),
        "last reward",
    ),
    "a clipped error": (update_clipped, "clipping"),
    "costs": (lambda agent: update_q(agent, agent.Q[agent.S2].min(), R=-agent.R), "costs"),
    "changing masks": (
        lambda agent: update_q(agent, agent.rng.choice(np.sort(agent.Q[agent.S2])[2:])),
        "not allowed",
    ),
    "α by step, ε by episode": (
        lambda agent: update_q(
            agent, compute_expectation(agent, 0.2 * 0.9**agent.episode), 0.1 * 0.999**agent.t
        ),
        "",
    ),
}


@pytest.mark.parametrize("name", UNSUPPORTED_AGENTS)
def test_unsupported_agent_is_undecided(name, train):
    update, expected_text = UNSUPPORTED_AGENTS[name]
    algo = "expected-sarsa" if name in ("softmax", "α by step, ε by episode") else "q-learning"
    verdict = check_trace(train(update), **Q_LEARNING | {"algo": algo})
    assert (verdict.kind, verdict.step, verdict.cause) == ("undecided", None, None)
    assert expected_text in verdict.undecided_reason
    assert not verdict.inferred_keys


@pytest.mark.parametrize(
    "reward",
    [
        lambda agent: 10 if agent.terminated else agent.R,
        lambda agent: max(agent.R, -7),
        lambda agent: agent.R / 100,
        lambda agent: agent.R + 0.9 * (agent.S2 % 4) - agent.S % 4,
    ],
)
@pytest.mark.parametrize("settings", [Q_LEARNING, {}])
def test_reshaped_reward_is_a_finding_not_a_defect(reward, settings, train):
    verdict = check_trace(train(lambda agent: update_q(agent, R=reward(agent))), **settings)
    assert (verdict.kind, verdict.settings) == ("ok", Q_LEARNING)
    assert "reshaped-reward" in [finding.name for finding in verdict.findings]


def make_formula_update(formula):
    def update(agent):
        agent.Q[agent.S, agent.A] = formula(
            agent.Q[agent.S, agent.A], agent.R, agent.Q[agent.S2], agent
        )

    return update


FORMULA_ERRORS = {
    "Q(S,A) + 0.1·R + 0.09·max Q(S′,·)": (
        lambda q, R, row, agent: q + 0.1 * (R + 0.9 * row.max()),
        "the old value Q(S,A) is not subtracted",
    ),
    "0.9·Q(S,A) − 0.1·R + 0.09·max Q(S′,·)": (
        lambda q, R, row, agent: q + 0.1 * (-R + 0.9 * row.max() - q),
        "the reward R has the wrong sign",
    ),
    "0.9·Q(S,A) + 0.09·R + 0.09·max Q(S′,·)": (
        lambda q, R, row, agent: q + 0.1 * (0.9 * (R + row.max()) - q),
        "R is inside the bracket that γ multiplies",
    ),
    "0.9·Q(S,A) + 0.1·R + 0.09·argmax Q(S′,·)": (
        lambda q, R, row, agent: q + 0.1 * (R + 0.9 * row.argmax() - q),
        "argmax Q(S′,·) stands in place of the best next value",
    ),
    "−0.1·Q(S,A) + 0.1·R + 0.09·max Q(S′,·)": (
        lambda q, R, row, agent: 0.1 * (R + 0.9 * row.max() - q),
        "assigned with =, not +=",
    ),
    "R": (
        lambda q, R, row, agent: R if agent.terminated else q + 0.1 * (R + 0.9 * row.max() - q),
        "At an ending, α is left out",
    ),
    "Q(S,A)": (lambda q, R, row, agent: q + 0.1 * (R - q) * agent.terminated, "outside the loop"),
}


@pytest.mark.parametrize("formula", FORMULA_ERRORS)
@pytest.mark.parametrize("settings", [Q_LEARNING, {}])
def test_formula_error_is_recovered_and_described(formula, settings, train):
    slip, expected_text = FORMULA_ERRORS[formula]
    verdict = check_trace(
        train(make_formula_update(slip), choose=lambda agent, S: agent.rng.choice([0, 1, 2, 3, 3])),
        **settings,
    )
    assert (verdict.cause, verdict.formula) == ("other-formula", f"Q(S,A) ← {formula}")
    assert expected_text in verdict.defects[0].description


@pytest.mark.parametrize("settings", [Q_LEARNING, {}])
@pytest.mark.parametrize("sparse", [False, True])
def test_discounted_old_value_is_not_reported_as_scaled_reward(sparse, settings, train):
    slip = make_formula_update(lambda q, R, row, agent: q + 0.1 * (R + 0.9 * (row.max() - q)))
    verdict = check_trace(train(slip, sparse=sparse, choose=select_random_action), **settings)
    assert [defect.detail for defect in verdict.defects] == [
        "In it, the old value Q(S,A) is inside the bracket that γ multiplies."
    ]
    assert verdict.settings == Q_LEARNING


def test_cumulative_reward_term_is_recovered(train):
    verdict = check_trace(
        train(lambda agent: update_q(agent, R=sum(step[2] for step in agent.transitions))),
        **Q_LEARNING,
    )
    assert verdict.formula == "Q(S,A) ← 0.9·Q(S,A) + 0.09·max Q(S′,·) + 0.1·ΣR so far"


def test_undecided_verdict_reports_first_mismatch(train):
    verdict = check_trace(
        train(lambda agent: update_q(agent, R=agent.R + agent.rng.random() * (agent.t >= 7))),
        **Q_LEARNING,
    )
    assert (verdict.kind, verdict.settings, verdict.first_mismatch.step) == (
        "undecided",
        Q_LEARNING,
        7,
    )


@pytest.mark.parametrize("settings", [{"algo": "monte-carlo", "gamma": 0.9}, {}])
def test_last_visit_monte_carlo_is_detected(settings, train):
    def update(agent):
        G, seen = 0, set()
        for S, _, R, _ in reversed(agent.transitions) if agent.done else ():
            G = R + 0.9 * G
            if S not in seen:
                seen.add(S)
                agent.N[S] += 1
                agent.Q[S] += (G - agent.Q[S]) / agent.N[S]

    verdict = check_trace(train(update, (12,)), **settings)
    assert (verdict.cause, verdict.first_mismatch.episode) == ("last-visit", 1)


def test_aliased_rows_are_detected(train):
    def update(agent):
        agent.Q[agent.S][agent.A] += 0.1 * (
            agent.R + 0.9 * max(agent.Q[agent.S2]) - agent.Q[agent.S][agent.A]
        )

    verdict = check_trace(train(update, [[0.0] * 4] * 12, episodes=3, choose=select_random_action))
    assert (verdict.cause, verdict.step) == ("wrong-pair-updated", 1)
    assert "share one row" in verdict.defects[0].description


@pytest.mark.parametrize(("steps", "kind"), [(2, "ok"), (6, "ok"), (40, "wrong")])
def test_alpha_mismatch_needs_enough_steps(steps, kind, train):
    path = train(
        lambda agent: update_q(agent, alpha=0.099),
        episodes=1,
        limit=steps,
        choose=lambda agent, S: 0,
    )
    assert check_trace(path, **Q_LEARNING).kind == kind


def test_comparison_marks_only_the_differing_term(train):
    slip, _ = FORMULA_ERRORS["0.9·Q(S,A) − 0.1·R + 0.09·max Q(S′,·)"]
    assert check_trace(train(make_formula_update(slip)), **Q_LEARNING).defects[
        0
    ].comparison_lines == (
        "textbook  Q(S,A) ← 0.9·Q(S,A) + 0.1·R + 0.09·max Q(S′,·)",
        "yours     Q(S,A) ← 0.9·Q(S,A) − 0.1·R + 0.09·max Q(S′,·)",
        "                              ^^^^^^^",
    )


def test_formula_error_is_detected_with_decaying_alpha(train):
    path = train(
        make_formula_update(
            lambda q, R, row, agent: q + 0.1 * 0.9**agent.episode * (R + 0.9 * row.min() - q)
        )
    )
    assert (
        "min Q(S′,·) stands in place of" in check_trace(path, **Q_LEARNING).defects[0].description
    )


@pytest.mark.parametrize(
    ("scale", "kind", "expected_text"),
    [(-1, "wrong", "wrong sign"), (0.01, "ok", "at step 1, −1 for −100")],
)
@pytest.mark.parametrize("algo", ["n-step-sarsa", "q-learning"])
def test_scaled_reward_is_distinguished_from_sign_error(scale, kind, expected_text, algo, train):
    def update(agent):
        agent.transitions[-1] = (agent.S, agent.A, scale * agent.R, agent.S2)
        if algo == "q-learning":
            update_q(agent, alpha=0.1 * 0.9**agent.episode, R=scale * agent.R)
        else:
            update_n_step(agent)

    verdict = check_trace(train(update, choose=select_random_action), algo=algo)
    assert verdict.kind == kind
    assert expected_text in " ".join(verdict.format_lines())


def test_nan_update_is_wrong(train):
    verdict = check_trace(
        train(
            lambda agent: update_q(agent, R=math.nan if agent.t == 70 else agent.R),
            choose=select_random_action,
        )
    )
    assert (verdict.cause, verdict.step) == ("unknown", 70)


def make_trace_update(decay_rate, accumulates=True, alpha=0.1):
    def update(agent):
        agent.z *= decay_rate
        agent.z[agent.S, agent.A] = 1 + accumulates * agent.z[agent.S, agent.A]
        agent.Q += (
            alpha
            * (agent.R + 0.9 * agent.Q[agent.S2, agent.A2] - agent.Q[agent.S, agent.A])
            * agent.z
        )

    return update


def make_two_step_update(target=None, newest=False):
    """Return a two-step SARSA update that never flushes its window."""

    def update(agent):
        if len(agent.transitions) >= 2:
            S, A, R1, _ = agent.transitions[-2]
            R2 = agent.R
            estimate = agent.Q[agent.S2, agent.A2]
            entry = (agent.S, agent.A) if newest else (S, A)
            G = target(R1, R2, estimate) if target else R1 + 0.9 * R2 + 0.81 * estimate
            agent.Q[entry] += 0.1 * (G - agent.Q[entry])

    return update


def update_start_state(agent):
    start = agent.transitions[0][0]
    agent.Q[start, agent.A] += 0.1 * (
        agent.R + 0.9 * agent.Q[agent.S2].max() - agent.Q[start, agent.A]
    )


def update_whole_row(agent):
    agent.Q[agent.S] += 0.1 * (agent.R + 0.9 * agent.Q[agent.S2].max() - agent.Q[agent.S, agent.A])


EXPECTED_SARSA = Q_LEARNING | {"algo": "expected-sarsa", "epsilon": 0.2}
SARSA_LAMBDA = Q_LEARNING | {"algo": "sarsa-lambda", "lambda": 0.5}
TWO_STEP_SARSA = Q_LEARNING | {"algo": "n-step-sarsa", "n": 2}
DEFECTS_BY_DETAIL = {
    "Traces fade by λ": (make_trace_update(0.5), SARSA_LAMBDA, "discount-missing"),
    "λ 0.7,": (make_trace_update(0.63), SARSA_LAMBDA, "other-settings"),
    "replacing traces": (
        make_trace_update(0.45, False),
        SARSA_LAMBDA | {"trace": "accumulating"},
        "other-settings",
    ),
    "fade before the update": (
        make_trace_update(0.45, alpha=0.1 * 0.45),
        SARSA_LAMBDA,
        "other-settings",
    ),
    "right as SARSA with": (make_trace_update(0), SARSA_LAMBDA, "other-settings"),
    "right as SARSA(λ)": (
        make_trace_update(0.45),
        Q_LEARNING | {"algo": "sarsa"},
        "other-settings",
    ),
    "Only the best action": (
        lambda agent: update_q(agent, 0.8 * agent.Q[agent.S2].max()),
        EXPECTED_SARSA,
        "wrong-expectation",
    ),
    "those of ε 0.8": (
        lambda agent: update_q(agent, compute_expectation(agent, 0.8)),
        EXPECTED_SARSA,
        "wrong-expectation",
    ),
    "ε 0.2.": (
        lambda agent: update_q(agent, compute_expectation(agent, 0.2)),
        EXPECTED_SARSA | {"epsilon": 0.05},
        "other-settings",
    ),
    "spans 3 steps": (update_n_step, TWO_STEP_SARSA, "n-step-off-by-one"),
    "n 5": (lambda agent: update_n_step(agent, 5), TWO_STEP_SARSA, "other-settings"),
    "by γ, not γⁿ": (
        make_two_step_update(lambda a, b, q: a + 0.9 * (b + q)),
        TWO_STEP_SARSA,
        "discount-missing",
    ),
    "never updated": (make_two_step_update(), TWO_STEP_SARSA, "n-step-tail-dropped"),
    "newest pair": (make_two_step_update(newest=True), TWO_STEP_SARSA, "wrong-pair-updated"),
    "A is left out": (update_whole_row, Q_LEARNING, "wrong-pair-updated"),
    "first state": (update_start_state, Q_LEARNING, "wrong-pair-updated"),
}


@pytest.mark.parametrize("expected_text", DEFECTS_BY_DETAIL)
def test_defect_report_includes_cause_and_detail(expected_text, train):
    update, settings, cause = DEFECTS_BY_DETAIL[expected_text]
    verdict = check_trace(train(update, episodes=60 if "ε" in expected_text else 20), **settings)
    assert verdict.cause == cause
    assert expected_text in " ".join(verdict.format_lines())


def test_stale_state_is_detected_with_sparse_reward(train):
    verdict = check_trace(
        train(update_start_state, sparse=True, episodes=6, choose=select_random_action, limit=None)
    )
    assert verdict.cause == "wrong-pair-updated"


def test_pruning_large_traces_is_undecided(train):
    def update(agent):
        agent.z[agent.z < 0.5] = 0
        make_trace_update(0.45, accumulates=False)(agent)

    assert check_trace(train(update), **SARSA_LAMBDA).kind == "undecided"


def test_per_pair_alpha_allows_unrecorded_visits(train):
    path = train(
        lambda agent: update_q(agent, alpha=(agent.N[agent.S, agent.A] + agent.S % 3) ** -0.7)
    )
    assert check_trace(path, algo="q-learning", gamma=0.9).kind == "ok"


def test_blended_target_is_wrong_only_for_declared_algorithm(train):
    path = train(
        lambda agent: update_q(
            agent, (agent.Q[agent.S2, agent.A2] + compute_expectation(agent, 0.2)) / 2
        )
    )
    assert (check_trace(path).kind, check_trace(path, algo="sarsa").kind) == ("undecided", "wrong")


def test_two_defects_are_both_reported(train):
    verdict = check_trace(
        train(lambda agent: update_q(agent, alpha=1 if agent.terminated else 0.1)), algo="sarsa"
    )
    assert [defect.cause for defect in verdict.defects] == ["max-in-target", "other-formula"]
    assert verdict.alternative_settings is None


def test_first_visit_formula_error_is_detected(train):
    def update(agent):
        best = max(agent.Q.get((agent.S2, a), 0) for a in range(4))
        old = agent.Q.get((agent.S, agent.A))
        agent.Q[agent.S, agent.A] = (
            agent.R if old is None else old + 0.1 * (agent.R + 0.9 * best - old)
        )

    verdict = check_trace(train(update, {}), **Q_LEARNING)
    assert (verdict.step, verdict.formula) == (1, "Q(S,A) ← R")
    assert "At the first visit" in verdict.defects[0].description


def test_uncut_traces_are_wrong_only_for_watkins(train):
    path = train(lambda agent: update_q_lambda(agent, cuts=False))
    assert check_trace(path, algo="q-lambda").cause == "traces-not-cleared"
    assert check_trace(path).kind == "ok"
    assert "naive Q(λ)" in check_trace(path).remarks[0]


def test_update_outside_loop_is_not_fitted_as_increasing_alpha(train):
    slip, _ = FORMULA_ERRORS["Q(S,A)"]
    assert (
        check_trace(train(make_formula_update(slip), episodes=4), **Q_LEARNING).cause
        == "other-formula"
    )


def test_global_maximum_term_is_recovered(train):
    path = train(
        lambda agent: update_q(agent, agent.Q.max()), np.random.default_rng(0).random((12, 4))
    )
    assert (
        "the highest value in the whole table max Q stands in"
        in check_trace(path).defects[0].description
    )


def test_empty_formula_is_formatted_as_0(train):
    slip = make_formula_update(
        lambda q, R, row, agent: 0 if agent.terminated else q + 0.1 * (R + 0.9 * row.max() - q)
    )
    defect = check_trace(train(slip, np.full((12, 4), -1.0), slip=0.2), **Q_LEARNING).defects[0]
    assert defect.comparison_lines[1] == "yours     Q(S,A) ← 0"


@pytest.mark.parametrize("settings", [Q_LEARNING | {"algo": "sarsa"}, {}])
def test_formula_error_is_detected_with_redrawn_action(settings, train):
    def update(agent):
        A2 = agent.rng.randrange(4) if agent.rng.random() < 0.2 else agent.A2
        agent.Q[agent.S, agent.A] += 0.1 * (
            agent.R + 0.9 - agent.Q[agent.S2, A2] - agent.Q[agent.S, agent.A]
        )

    verdict = check_trace(train(update), **settings)
    assert [defect.cause for defect in verdict.defects] == [
        "other-formula",
        "next-action-redrawn",
    ]
    assert verdict.formula == "Q(S,A) ← 0.9·Q(S,A) + 0.1·R − 0.1·Q(S′,A′) + 0.09"


def test_max_over_varying_mask_is_undecided(train):
    path = train(
        lambda agent: update_q(agent, agent.Q[agent.S2, [agent.A2, agent.rng.randrange(4)]].max())
    )
    assert check_trace(path).kind == "undecided"


def test_formula_error_is_not_repeated_for_reshaped_terminal_reward(train):
    slip = make_formula_update(
        lambda q, R, row, agent: q + 0.1 * ((-375 if agent.terminated else R) + 0.9 * row.max())
    )
    assert len(check_trace(train(slip, choose=select_random_action), **Q_LEARNING).defects) == 1


def test_formula_error_with_decay_reports_its_alpha(train):
    path = train(
        make_formula_update(
            lambda q, R, row, agent: q + 0.5 / (1 + agent.episode) * (R + 0.9 * row.min() - q)
        )
    )
    assert "while α is 0.5," in check_trace(path, algo="q-learning").defects[0].description


@pytest.mark.parametrize(("episodes", "limit", "kind"), [(40, 12, "ok"), (10, 3, "wrong")])
def test_skipped_truncation_update_is_ok_if_terminations_are_updated(episodes, limit, kind, train):
    path = train(
        lambda agent: (agent.done and not agent.terminated) or update_q(agent),
        episodes=episodes,
        limit=limit,
    )
    verdict = check_trace(path, **Q_LEARNING)
    assert verdict.kind == kind
    assert "step limit" in " ".join(verdict.format_lines())


@pytest.mark.parametrize(("goal", "others", "kind"), [(1, 0.5, "ok"), (0.5, 0.5, "wrong")])
def test_terminal_value_may_replace_reward(goal, others, kind, tmp_path):
    V = np.array([goal * (goal == others), *[others] * 5, goal])
    rng = random.Random(0)
    with Recorder(V, tmp_path / "a.trace") as recorder:
        for _ in range(30):
            recorder.reset(S := 3)
            while 0 < S < 6:
                S2 = S + rng.choice([-1, 1])
                recorder.step(0, 0, S2, S2 in (0, 6))
                V[S] += 0.1 * (0.9 * V[S2] - V[S])
                S = S2
    verdict = check_trace(tmp_path / "a.trace", algo="td")
    assert verdict.kind == kind
    assert ([finding.name for finding in verdict.findings] == ["reshaped-reward"]) == (kind == "ok")


def record_card_game(path, update, episodes=600):
    """Record short episodes whose return often equals the value, so that many change nothing."""
    V, N, rng = defaultdict(float), defaultdict(int), random.Random(0)
    with Recorder(V, path) as recorder:
        for _ in range(episodes):
            states, R = [rng.randrange(30)], 0
            recorder.reset(states[0])
            while not R:
                S2 = rng.randrange(30)
                R = rng.choice([0, 1 if states[-1] % 3 else rng.choice([-1, 1])])
                recorder.step(0, R, S2 if not R else "over", R != 0)
                states += [] if R else [S2]
            update(V, N, states, R)
    return path


def update_average(V, N, states, G, counts_first=False):
    for S in states if counts_first else ():
        N[S] += 1
    for S in states:
        N[S] += not counts_first
        V[S] += (G - V[S]) / N[S]


SAMPLE_AVERAGE = {"algo": "monte-carlo", "alpha": 1, "alpha-decay": "visits", "gamma": 1}


@pytest.mark.parametrize("counts_first", [False, True])
def test_episode_without_td_error_counts_as_visit(counts_first, tmp_path):
    path = record_card_game(tmp_path / "a.trace", lambda *args: update_average(*args, counts_first))
    verdict = check_trace(path, **SAMPLE_AVERAGE)
    assert (verdict.kind, verdict.settings, verdict.remarks) == ("ok", SAMPLE_AVERAGE, ())


def test_monte_carlo_skipping_first_step_is_detected(tmp_path):
    path = record_card_game(
        tmp_path / "a.trace", lambda V, N, states, G: update_average(V, N, states[1:], G)
    )
    assert (
        "In an episode's first step, no update"
        in check_trace(path, **SAMPLE_AVERAGE).defects[0].description
    )


def test_monte_carlo_is_recognised_when_all_episodes_are_truncated(train):
    verdict = check_trace(
        train(update_monte_carlo, limit=4, choose=lambda agent, S: agent.rng.choice([0, 2, 3])),
        gamma=0.9,
    )
    assert verdict.format_lines()[1].startswith("This is Monte Carlo control with α 1 (")
    assert verdict.settings["gamma"] == 0.9


def test_episodes_shorter_than_window_are_not_evaluation(train):
    path = train(lambda agent: len(agent.transitions) >= 9 and update_n_step(agent, 9), episodes=60)
    verdict = check_trace(path, algo="n-step-sarsa", n=9)
    assert (verdict.cause, verdict.first_mismatch.actual) == (
        "n-step-tail-dropped",
        verdict.first_mismatch.old,
    )


def test_wrong_action_in_window_is_detected(train):
    def update(agent):
        agent.transitions[-1] = (
            agent.S,
            agent.rng.choice([agent.A, agent.A, 0]),
            agent.R,
            agent.S2,
        )
        update_n_step(agent)

    verdict = check_trace(train(update), algo="n-step-sarsa", n=3)
    assert "the right state but another action" in verdict.defects[0].description


def test_unsupported_traces_report_first_mismatch(train):
    def update(agent):
        make_trace_update(0.45)(agent)
        agent.Q[8, 0] += agent.t >= 30 and agent.rng.random()

    verdict = check_trace(train(update), **SARSA_LAMBDA)
    assert (verdict.kind, verdict.first_mismatch.step) == ("undecided", 30)


def test_alternative_settings_are_reported_with_another_defect(train):
    path = train(lambda agent: agent.terminated or update_q(agent, 0.9 * agent.Q[agent.S2].max()))
    verdict = check_trace(path, **Q_LEARNING)
    assert (verdict.other_causes, verdict.alternative_settings["gamma"]) == (
        ["last-update-skipped"],
        0.81,
    )


def test_self_transition_formula_error_is_detected(train):
    verdict = check_trace(
        train(lambda agent: update_q(agent, 0 if agent.S == agent.S2 else None)), **Q_LEARNING
    )
    assert (
        "stays in its state, the best next value max Q(S′,·) is left out"
        in verdict.defects[0].description
    )


def test_late_watkins_cut_is_detected(train):
    def update(agent):
        explored = agent.Q[agent.S, agent.A] < agent.Q[agent.S].max()
        update_q_lambda(agent, cuts=False)
        agent.z *= not explored

    verdict = check_trace(train(update), algo="q-lambda")
    assert (verdict.cause, verdict.defects[0].detail) == (
        "traces-not-cleared",
        "They are cut a step late: test A′, not A.",
    )


def test_last_visit_is_detected_with_per_pair_alpha(train):
    def update(agent):
        G, seen = 0, set()
        for S, A, R, _ in reversed(agent.transitions) if agent.done else ():
            G = R + 0.9 * G
            if (S, A) not in seen:
                seen.add((S, A))
                agent.M[S, A] += 1
                agent.Q[S, A] += (G - agent.Q[S, A]) / (agent.M[S, A] + S % 3)

    assert (
        check_trace(train(update, episodes=150), algo="monte-carlo", gamma=0.9).cause
        == "last-visit"
    )


def test_updates_that_all_read_missing_entry_are_undecided(train):
    def update(agent):
        best = max(agent.Q.get((agent.S2, a), 0) for a in range(5))  # the fifth is never there
        old = agent.Q.get((agent.S, agent.A), 0)
        agent.Q[agent.S, agent.A] = old + 0.1 * (
            agent.R + np.sin(best + agent.t) * (not agent.terminated) - old
        )

    assert check_trace(train(update, {(0, 4): 0.0, (1, 4): 1.0}), **Q_LEARNING).kind == "undecided"


@pytest.mark.parametrize("settings", [Q_LEARNING, {"algo": "q-learning"}])
def test_constant_zero_term_is_not_reported_missing(settings, train):
    # So no value is ever above 0.
    verdict = check_trace(train(lambda agent: update_q(agent, R=agent.R + 1)), **settings)
    assert verdict.kind == "ok"
    assert verdict.findings[-1].name == "reshaped-reward"


@pytest.mark.parametrize(
    ("alpha", "settings", "cause"),
    [
        (
            lambda agent: 0.1 * 0.99 ** (agent.episode + 1),
            {"alpha": 0.1, "alpha-decay": 0.99},
            None,
        ),
        (
            lambda agent: 0.05 * 0.99**agent.episode,
            {"alpha": 0.1, "alpha-decay": 0.99},
            "other-settings",
        ),
        (
            lambda agent: 1 / (1 + agent.N[agent.S, agent.A]),
            {"alpha": 1, "alpha-decay": "visits"},
            None,
        ),
        (
            lambda agent: 0.1 * math.exp(-agent.episode / 1000),
            {"alpha": 0.1, "alpha-decay": 0.999},
            None,
        ),
    ],
)
def test_decay_may_apply_once_before_first_use(alpha, settings, cause, train):
    verdict = check_trace(
        train(lambda agent: update_q(agent, alpha=alpha(agent))), **Q_LEARNING | settings
    )
    assert (verdict.cause, verdict.undecided_reason) == (cause, "")


def test_watkins_cut_may_use_first_argmax(train):
    def update(agent):
        explores = agent.Q[agent.S2].argmax() != agent.A2
        update_q_lambda(agent, cuts=False)
        agent.z *= not explores

    assert check_trace(train(update), algo="q-lambda").kind == "ok"


def test_traces_may_use_per_pair_alpha(train):
    def update(agent):
        agent.M[agent.S, agent.A] += 1
        make_trace_update(0.45, alpha=1 / agent.M.clip(1))(agent)

    assert check_trace(train(update)).settings["lambda"] == 0.5


def test_single_step_trace_is_ok_for_equivalent_algorithm(train):
    path = train(update_q, episodes=1, limit=1, choose=lambda agent, S: 0)
    assert check_trace(path, **SARSA_LAMBDA).kind == "ok"


def test_expected_value_uses_declared_alpha_when_first_change_is_late(train):
    def update(agent):
        if agent.terminated and agent.episode in (2, 3, 4):
            agent.Q[agent.S] += 0.1

    verdict = check_trace(
        train(update, sparse=True, episodes=5, limit=None, choose=select_random_action),
        **Q_LEARNING,
    )
    assert (verdict.cause, verdict.settings["alpha"]) == ("wrong-pair-updated", 0.1)
