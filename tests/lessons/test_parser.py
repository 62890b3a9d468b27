"""Errors in lesson files."""

from pathlib import Path

import pytest
from support.lessons import CLIFF_START, LESSON_HEADER, evaluate_lesson

from tdtui.errors import InputError
from tdtui.lessons.parser import parse_lesson


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('txt = "a"', r"line 7: unknown key 'txt'. Did you mean text"),
        ('text = "{stepz}"', r"line 7: unknown fact 'stepz'. Did you mean steps"),
        ('text = "{steps"', "line 7: a { and a } do not pair"),
        ("text = 3", "line 7: text must be text"),
        ('text = "a"\nrun = [\n"step",\n"jump 3"]', "line 10: unknown command 'jump'"),
        ('text = "a"\nrun = "drive north"', "line 8: unknown action"),
        ('text = "a"\nask = "b"', "line 4: a question has one of"),
        ('text = "a"\nask = "b"\nchoices = [{ text = "c" }]', "line 9: give from 2 to 4"),
        ('text = "a"\nview = "value"', "line 8: unknown view 'value'"),
        ('text = "a', "line 7: this is not valid TOML"),
        ('text = "a"\nclaims = "falls > 0"', "page at line 4: the claim .* is false"),
        ('text = "{q((9, 9), up)}"', r"page at line 4: .* \(9, 9\) is not a cell"),
        ('text = "{lane3.steps}"', "has no lane3"),
        ('text = "{R}"', "no step has been taken"),
        ('text = "{steps / 0}"', "has no value here"),
        ('text = "{up * 999999999999}"', "arithmetic is for numbers"),
        ('text = "{9 ** 9 ** 9}"', "has no value here"),
    ],
)
def test_error_message_includes_the_line_number(lines, message):
    with pytest.raises(InputError, match=f"^t.toml, .*{message}"):
        evaluate_lesson(parse_lesson(LESSON_HEADER + CLIFF_START + lines + "\n", "t.toml"))


@pytest.mark.parametrize(
    "lines",
    [
        CLIFF_START + "text = \"{open('ran', 'w')}\"",
        CLIFF_START + 'text = "{steps.__class__}"',
        CLIFF_START + 'text = "a"\nrun = "set algo rule.py"',
        'text = "a"\nstart = { world = "cliff", algo = "rule.py" }',
        'text = "a"\nstart = { world = "map.txt" }',
        'text = "a"\nstart = { world = "cliff", policy = "map.txt" }',
    ],
)
def test_lesson_cannot_run_code_or_open_files(lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rule.py").write_text("open('ran', 'w')\ndef update(Q): pass\n")
    Path("map.txt").write_text("SG\n")
    with pytest.raises(InputError):
        evaluate_lesson(parse_lesson(LESSON_HEADER + lines, "t.toml"))
    assert not Path("ran").exists()


def test_newer_version_and_wrong_format_are_reported():
    with pytest.raises(InputError, match=r"line 2: this is version 2 .* Update tdtui"):
        parse_lesson(LESSON_HEADER.replace("= 1", "= 2"), "t.toml")
    with pytest.raises(InputError, match="this is not a lesson"):
        parse_lesson('map = "SG"', "t.toml")
