import csv
import json
from pathlib import Path

import pytest

from tdtui.cli import main

# Written by hand, as a program in another language would. The third update uses the max, 0.
TRACE = """\
{"format": "tdtui-trace", "version": 1, "actions": 2}
{"fill": 0, "reset": "\\u001b[2Ja"}
{"a": 0, "r": -4, "s": "b"}
{"q": [["\\u001b[2Ja", 0, -2]], "a": 0, "r": -2, "s": "\\u001b[2Ja"}
{"q": [["b", 0, -1]], "a": 1, "r": -2, "s": "b"}
{"q": [["\\u001b[2Ja", 1, -1]], "a": 0, "r": 3, "s": "end", "terminated": true}
{"q": [["b", 0, 1]], "end": true}
"""


@pytest.fixture
def trace(tmp_path):
    (path := tmp_path / "mine.trace").write_text(TRACE)
    return str(path)


def test_defect_is_reported_as_json(trace, capsys):
    assert (
        main(["check", trace, "--algo", "sarsa", "--alpha", "0.5", "--gamma", "1", "--json"]) == 1
    )
    verdict = json.loads(capsys.readouterr().out)
    assert (verdict["verdict"], verdict["step"], verdict["cause"]) == ("wrong", 3, "max-in-target")
    assert verdict["also"][-1] == "other-settings"
    assert (verdict["update"]["theirs"], verdict["update"]["right"]) == (-1, -1.5)


def test_defect_is_reported_as_sanitized_text(trace, capsys):
    assert main(["check", trace, "--algo", "sarsa", "--alpha", "0.5", "--gamma", "1"]) == 1
    text = capsys.readouterr().out
    assert "R + γ·Q(S′,A′) = −2 + 1·(−1.00) = −3.00" in text
    assert "right   −1.5\n  yours   −1\n" in text
    assert "Fix:" in text
    assert "\x1b" not in text


def test_correct_agent_is_ok_with_inferred_settings(trace, capsys):
    assert main(["check", trace, "--algo", "q-learning", "--json"]) == 0
    verdict = json.loads(capsys.readouterr().out)
    assert (verdict["verdict"], verdict["step"], verdict["cause"]) == ("ok", None, None)
    assert verdict["settings"] == {"algo": "q-learning", "alpha": 0.5, "gamma": None}


def test_invalid_input_exits_with_status_2(trace, capsys):
    assert main(["check", trace + "x"]) == 2
    assert main(["check", trace, "--alpha", "2"]) == 2
    assert main(["check", str(Path(trace).parent)]) == 2
    assert "there is no file" in capsys.readouterr().err


def test_undecided_verdict_exits_with_status_3(trace, capsys):
    assert main(["check", trace, "--algo", "dyna-q"]) == 3
    assert capsys.readouterr().out.startswith("undecided:")


def test_multiple_files_get_one_row_each(trace, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("=right.trace").write_text(TRACE.replace("1, -1]]", "1, -1.5]]"))
    Path("essay.txt").write_text("My agent learns.")
    files = ["essay.txt", "mine.trace", "=right.trace"]
    options = ["--algo", "sarsa", "--alpha", "0.5", "--gamma", "1"]
    for _ in range(2):  # the second call overwrites the first one's CSV
        assert main(["check", *files, *options, "--csv", "marks.csv"]) == 2
    assert "mine.trace    wrong      max-in-target, at step 3\n" in capsys.readouterr().out
    with Path("marks.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["file"], row["verdict"], row["cause"]) for row in csv.DictReader(file)]
    assert rows == [
        ("essay.txt", "error", ""),
        ("mine.trace", "wrong", "max-in-target"),
        ("'=right.trace", "ok", ""),
    ]
    assert main(["check", *files[1:], *options, "--json"]) == 1
    assert [result["step"] for result in json.loads(capsys.readouterr().out)["results"]] == [
        3,
        None,
    ]


def test_csv_does_not_overwrite_other_file(trace, capsys):
    assert main(["check", trace, "--csv", trace]) == 2
    assert Path(trace).read_text() == TRACE
