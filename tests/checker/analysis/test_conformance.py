import json
from importlib.resources import files

import pytest

from tdtui.checker import rule_files
from tdtui.cli import main

HEADER = "def update(Q, S, A, R, S2, done, alpha, gamma):\n    "
Q_LEARNING = HEADER + "Q[S, A] += alpha * (R + gamma * Q[S2].max() - Q[S, A])\n"
SARSA_LAMBDA = """\
def update(Q, z, S, A, R, S2, A2, alpha, gamma, lam):
    delta = R + gamma * Q[S2, A2] - Q[S, A]
    z *= gamma * lam
    z[S, A] += 1
    Q += alpha * delta * z
"""


def read_gallery_rule(name):
    return files("tdtui.learning.user_rules.templates").joinpath(f"{name}.txt").read_text()


@pytest.fixture
def check_source(tmp_path, capsys, monkeypatch):
    # test_rule_files.py covers the subprocess, whose startup is half of a check.
    monkeypatch.setattr(rule_files, "_run_in_subprocess", rule_files._list_trials)

    def run_check(source, *options):
        (path := tmp_path / "rule.py").write_text(source)
        status = main(["check", str(path), "--json", *options])
        return status, json.loads(capsys.readouterr().out)

    return run_check


@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        ("S2", "wrong-reward"),
        ("2 * R", "wrong-reward"),
        ("R + 1", "wrong-reward"),
        ("max(R, -1)", "wrong-reward"),
        ("round(R)", "wrong-reward"),
        ("0", "other-formula"),
        ("R + 0.01 * abs(Q[S, A]) ** 0.5", "unknown"),
    ],
)
def test_a_modified_reward_is_wrong(reward, cause, check_source):
    status, result = check_source(Q_LEARNING.replace("(R +", f"({reward} +"), "--algo=q-learning")
    assert (status, result["cause"]) == (1, cause)
    assert result["update"]["theirs"] != pytest.approx(result["update"]["right"])


@pytest.mark.parametrize("options", [[], ["--alpha=0.3", "--gamma=1"]])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Q_LEARNING.replace("alpha, ", "").replace("alpha", "0.3"), "other-settings"),
        (Q_LEARNING.replace(", gamma", "").replace("gamma * ", ""), "discount-missing"),
    ],
    ids=["constant-alpha", "missing-gamma"],
)
def test_an_ignored_setting_is_wrong(source, cause, options, check_source):
    status, result = check_source(source, "--algo=q-learning", *options)
    assert (status, result["cause"]) == (1, cause)


@pytest.mark.parametrize(
    ("source", "algorithm"),
    [
        (SARSA_LAMBDA.replace(", lam", "").replace("lam", "0.7"), "sarsa-lambda"),
        (SARSA_LAMBDA.replace("= R", "= 3 * R"), "sarsa-lambda"),
        (read_gallery_rule("sarsa"), "sarsa-lambda"),
        (read_gallery_rule("sarsa"), "n-step-sarsa"),
        (read_gallery_rule("q-sigma"), "expected-sarsa"),
        (read_gallery_rule("td").replace("= R", "= S2"), "td"),
    ],
    ids=["constant-lambda", "scaled-reward", "no-traces", "no-window", "q-sigma", "td-state"],
)
def test_another_algorithm_is_wrong(source, algorithm, check_source):
    assert check_source(source, "--algo", algorithm)[0] == 1


@pytest.mark.parametrize(
    ("source", "options"),
    [
        *((read_gallery_rule(name), name) for name in ("sarsa", "expected-sarsa", "td")),
        (read_gallery_rule("q-learning"), "q-learning --alpha=0.5 --alpha-decay=visits"),
        (read_gallery_rule("softmax-sarsa"), "sarsa"),
        (read_gallery_rule("ucb"), "q-learning"),
        (SARSA_LAMBDA, "sarsa-lambda"),
        (SARSA_LAMBDA.replace("z[S, A] += 1", "z[S] = 0; z[S, A] = 1"), "sarsa-lambda"),
    ],
    ids=["sarsa", "expected", "td", "decay", "softmax", "ucb", "accumulating", "clearing"],
)
def test_a_correct_rule_passes(source, options, check_source):
    status, result = check_source(source, "--algo", *options.split())
    assert (status, result["reward_differs"]) == (0, False)
    assert set(result["inferred"]) <= {"trace"}
