import json

import pytest

from tdtui.checker import rule_files
from tdtui.cli import main

RULE = "def update(Q, S, A, R, S2, A2, alpha, gamma, share=1.0):\n    {}\n"
SARSA = "Q[S, A] += alpha * (R + gamma * share * Q[S2, A2] - Q[S, A])"
RULE_BODIES = {
    "right.py": SARSA,
    "no_gamma.py": SARSA.replace("gamma * ", ""),
    "typed_gamma.py": SARSA.replace("gamma", "0.9"),
    "broken.py": "Q[S, A] = 1 / 0",
    "leaves.py": "import os; os._exit(0)",
    "endless.py": "import time; time.sleep(600)",
}


@pytest.fixture(autouse=True)
def rule_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, line in RULE_BODIES.items():
        (tmp_path / name).write_text(RULE.format(line))


def run_check(capsys, *arguments):
    main(["check", *arguments, "--algo", "sarsa", "--json"])
    data = json.loads(capsys.readouterr().out)
    return data.get("results", [data])


def test_trial_worlds_expose_defects(capsys):
    results = run_check(capsys, *list(RULE_BODIES)[:5])
    assert [(result["verdict"], result.get("cause")) for result in results] == [
        ("ok", None),
        ("wrong", "discount-missing"),
        ("wrong", "other-settings"),
        ("error", None),
        ("error", None),
    ]
    assert "broken.py, line 2" in results[3]["explanation"]


def test_rule_parameter_can_be_set(capsys):
    (results,) = run_check(capsys, "right.py", "--set", "share=0.5", "--gamma", "0.8")
    assert results["fits"]["gamma"] == 0.4


def test_rule_timeout_does_not_stop_batch(capsys, monkeypatch):
    monkeypatch.setattr(rule_files, "RULE_CHECK_TIMEOUT_SECONDS", 1)
    endless, missing = run_check(capsys, "endless.py", "missing.trace")
    assert "endless loop" in endless["explanation"]
    assert "there is no file" in missing["explanation"]
