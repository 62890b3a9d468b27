import random

import numpy as np
import pytest
from support.synthetic_agents import check_trace
from support.synthetic_updates import Q_LEARNING, select_random_action, update_q

from tdtui import record

FINDINGS = {
    "no-reward": (update_q, {"sparse": True, "choose": lambda agent, S: agent.Q[S].argmax()}),
    "mostly-random": (update_q, {"choose": select_random_action}),
    "not-greedy": (
        update_q,
        {
            "choose": lambda agent, S: (
                agent.Q[S].argmin() if agent.t % 3 else select_random_action(agent, S)
            )
        },
    ),
    "no-future": (lambda agent: update_q(agent, 0), {}),
    "alpha-too-high": (lambda agent: update_q(agent, alpha=0.9), {"slip": 0.5}),
    "alpha-gone": (lambda agent: update_q(agent, alpha=0.5 * 0.9**agent.t), {}),
    "too-short": (update_q, {"episodes": 1}),
}


def test_first_action_ties_are_reported_with_no_reward(train):
    update, options = FINDINGS["no-reward"]
    no_reward, ties = check_trace(train(update, **options)).findings
    assert "Exploration was gone" in no_reward.evidence
    assert ties.name == "first-action-ties"


def test_policy_that_avoids_worst_action_has_no_finding(train):
    path = train(
        update_q, choose=lambda agent, S: agent.rng.choice(np.argsort(agent.Q[S])[1:].tolist())
    )
    assert check_trace(path).findings == ()


def test_masked_actions_do_not_count_as_exploration(train):
    def choose(
        agent, S
    ):  # left is never allowed in the first column, so its value stays the highest
        allowed = [0, 1, 3] if S % 4 == 0 else [0, 1, 2, 3]
        best = [A for A in allowed if agent.Q[S, A] == agent.Q[S, allowed].max()]
        return agent.rng.choice(allowed if agent.rng.random() < 0.2 else best)

    path = train(
        lambda agent: update_q(
            agent, agent.Q[agent.S2, [0, 1, 3] if agent.S2 % 4 == 0 else ...].max()
        ),
        choose=choose,
    )
    verdict = check_trace(path, **Q_LEARNING, epsilon=0.2)
    assert (verdict.kind, verdict.findings, verdict.remarks) == ("ok", (), ())


@pytest.mark.parametrize("name", FINDINGS)
def test_most_likely_finding_is_first(name, train):
    update, options = FINDINGS[name]
    verdict = check_trace(train(update, **options))
    assert (verdict.kind, verdict.findings[0].name) == ("ok", name)
    assert "finding" in verdict.summary


@pytest.mark.parametrize(
    ("shape", "episodes", "findings", "expected_return"),
    [
        ((48, 4), 300, [], -13),
        ((48, 4), 12, ["too-short"], None),
        ((48, 6), 300, ["table-shape"], -13),
    ],
)
def test_greedy_policy_is_scored_in_known_world(
    shape, episodes, findings, expected_return, tmp_path
):
    import gymnasium

    Q, rng = np.zeros(shape), random.Random(0)
    with record(gymnasium.make("CliffWalking-v1"), Q, tmp_path / "a.trace") as env:
        for _ in range(episodes):
            S, terminated = env.reset()[0], False
            while not terminated:
                A = rng.randrange(4) if rng.random() < 0.1 else int(Q[S, :4].argmax())
                S2, R, terminated, _, _ = env.step(A)
                Q[S, A] += 0.5 * (R + Q[S2, :4].max() - Q[S, A])
                S = S2
    verdict = check_trace(tmp_path / "a.trace", epsilon=0.1)
    assert [finding.name for finding in verdict.findings] == findings
    assert verdict.score.best == -13
    assert (
        verdict.score.greedy == expected_return if expected_return else verdict.score.greedy < -100
    )
    assert not any("Exploration" in remark for remark in verdict.remarks)


def test_score_uses_agents_tie_breaking(tmp_path):
    import gymnasium

    with record(gymnasium.make("FrozenLake-v1"), np.zeros((16, 4)), tmp_path / "a.trace") as env:
        for seed in range(30):
            env.reset(seed=seed)
            while not any(env.step(0)[2:4]):  # argmax of zeros, which never leaves the left side
                pass
    verdict = check_trace(tmp_path / "a.trace")
    assert verdict.score.greedy == 0
    assert verdict.summary.startswith("ok: no value had anything to learn")
