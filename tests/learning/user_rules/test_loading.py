"""Loading rule files, and the errors for invalid ones."""

import pickle
from pathlib import Path

import pytest
from support.user_rules import (
    Q_LEARNING_SOURCE,
)

from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.learning.user_rules.loading import load_rule


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("def update(Q, S, A):\n    Q[S, A] +=\n", 2, "SyntaxError"),
        ("\nimport no_such_module\n", 1, "ModuleNotFoundError"),
        ("raise SystemExit(3)", 1, "SystemExit"),
        ("def update(Q, S, A, reward): pass", 1, "Did you mean R?"),
        ("def update(Q, S, A, gama): pass", 1, "Did you mean gamma?"),
        ("def update(Q, S, A, beta): pass", 1, "needs a number as its default"),
        ("def update(Q, S, A, seed=1): pass", 1, "another name"),
        ("def update(Q, V): pass", 1, "not both"),
        ("def update(S, A): pass", 1, "neither Q nor V"),
        ("def update(Q, z):\n    Q = Q + z\n", 2, "assigns to a new Q"),
        ("def update(Q):\n    yield\n", 1, "no yield"),
        (Q_LEARNING_SOURCE + "def policy(Q, S, R): pass", 3, "policy asks for R"),
        ("def learn(Q): pass", None, "write mine.py:learn"),
    ],
)
def test_invalid_file_is_rejected_with_its_line_number(load_source, text, line, expected):
    with pytest.raises(UserRuleError) as caught:
        load_source(text)
    assert (caught.value.filename, caught.value.line_number) == ("mine.py", line)
    assert expected in caught.value.message
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_misplaced_rule_argument_gets_a_hint(write_source, capsys):
    write_source(Q_LEARNING_SOURCE)
    assert main(["run", "mine.py"]) == main(["run", "--algo", "mine"]) == 2
    stderr = capsys.readouterr().err
    assert "write --algo mine.py" in stderr and "Did you mean mine.py?" in stderr


def test_file_can_define_a_dataclass(load_source):
    top = "from dataclasses import dataclass\n@dataclass\nclass Box:\n    x: 'int' = 1\n"
    assert load_source(top + Q_LEARNING_SOURCE).title == "mine.py"


def test_file_is_decoded_as_python_source(write_source):
    original = load_rule(write_source(Q_LEARNING_SOURCE))
    Path("mine.py").write_bytes(Q_LEARNING_SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_rule("mine.py") is original
    Path("mine.py").write_text(Q_LEARNING_SOURCE, "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        load_rule("mine.py")
    with pytest.raises(InputError, match=r"tdtui new absent\.py"):
        load_rule("absent.py")
