import random

import numpy as np
from support.synthetic_agents import AgentConfig, Cliff, check_trace
from support.synthetic_updates import update_q

from tdtui import record


def test_greedy_agent_gets_ambiguous_algorithm_remark(train):
    path = train(update_q, choose=lambda agent, S: agent.Q[S].argmax())
    assert any("Q-learning would make the same" in remark for remark in check_trace(path).remarks)


def test_step_after_truncation_gets_remark(tmp_path):
    with record(Cliff(limit=2), np.zeros((12, 4)), tmp_path / "a.trace") as env:
        env.reset()
        for _ in range(4):
            env.step(0)
    assert "At step 2 the step limit is reached" in check_trace(tmp_path / "a.trace").remarks[0]


def test_undetermined_reward_at_reset_gets_no_remark(path):
    Q, rng = np.full((12, 4), -1.0), random.Random(0)
    with record(Cliff(3), Q, path) as env:
        for _ in range(40):
            s = env.reset()
            for _ in range(4):  # too few to reach the goal
                s2, r, _ = env.step(a := rng.randrange(4))
                Q[s, a] += 0.5 * (max(r, -7) + 0.9 * Q[s2].max() - Q[s, a])
                s = s2
    verdict = check_trace(path, algo="q-learning")
    assert (verdict.kind, verdict.remarks) == ("ok", ())


def test_behaviour_policy_produces_only_remarks(path):
    AgentConfig(first_ties=True, epsilon=0.1, size=(5, 9), limit=200).train(path)
    verdict = check_trace(path, epsilon=0.5)
    assert verdict.cause is None
    assert [remark.split()[0] for remark in verdict.remarks] == ["Ties", "Exploration"]
    AgentConfig(epsilon=0.1, size=(5, 9), limit=200).train(path)
    assert check_trace(path, epsilon=0.1).remarks == ()
