"""The built-in lessons: their claims, feedback and quoted numbers."""

import re
import tomllib
from functools import cache
from pathlib import Path

import pytest
from support.lessons import evaluate_lesson

from tdtui.cli import main
from tdtui.lessons.catalogue import BUILTIN_LESSONS, get_builtin_lesson_path
from tdtui.lessons.facts import FACTS
from tdtui.lessons.parser import VIEWS, load_lesson
from tdtui.rendering.views import VIEWS as GRID_VIEWS

parametrize_lessons = pytest.mark.parametrize("name", BUILTIN_LESSONS)


@cache
def evaluate_builtin_lesson(name):
    return evaluate_lesson(load_lesson(name))


@pytest.mark.usefixtures("auto_compilation")
@parametrize_lessons
def test_every_wrong_answer_has_distinct_feedback(name):
    for page in evaluate_builtin_lesson(name):
        if page.answer is None:
            continue
        assert page.evaluate_response(page.answer).is_correct
        grades = [
            page.evaluate_response(response)
            for response, _ in page.feedback_by_response
            if response != page.answer
        ]
        if not page.choices:
            grades.append(
                page.evaluate_response((9, 9) if isinstance(page.answer, tuple) else 12_345.0)
            )
            assert len(grades) == len(page.feedback_by_response) + 1  # none equals the answer
        assert grades and all(grade.feedback and not grade.is_correct for grade in grades)
        assert len({grade.feedback for grade in grades}) == len(grades)


@parametrize_lessons
def test_lesson_text_has_no_literal_numbers(name):
    for page in tomllib.loads(get_builtin_lesson_path(name).read_text("utf-8"))["page"]:
        options = [*page.get("choices", ()), *page.get("slips", ())]
        keys = ("text", "ask", "after", "wrong", "says")
        for text in (table[key] for table in (page, *options) for key in keys if key in table):
            assert not re.search(r"\d", re.sub(r"\{.*?\}|TD\(0\)", "", text, flags=re.S)), text


@pytest.mark.parametrize(
    ("name", "page", "expected"),
    [
        ("first-steps", 3, "0 + 0.9 × *5* = *4.5*"),
        ("first-steps", 3, "0 + 0.5 × (target − 0) = *2.25*"),
        ("first-steps", 5, "converges to 7.29"),  # 10 × 0.9³
        ("prediction", 0, "from 0.17 to 0.83"),
        ("safe-or-short", 3, "its estimate is −12"),
        ("exploring", 1, "10 × 0.6⁶ = *0.47*"),
        ("expected", 2, "not 1.4"),
        ("looking-ahead", 1, "for Monte Carlo 0.70"),
        ("looking-ahead", 2, "±0.71"),  # ±1 with a mean of 0.7
        ("wind", 0, "in 15 steps"),
    ],
)
def test_quoted_numbers_match_known_values(name, page, expected):
    evaluated_page = evaluate_builtin_lesson(name)[page]
    assert expected in " ".join([evaluated_page.closing_text, *evaluated_page.solved_equations])


@parametrize_lessons
def test_lesson_text_uses_textbook_vocabulary(name):
    text = re.sub(r"\{[^{}=]*\}|claims = .*", "", get_builtin_lesson_path(name).read_text("utf-8"))
    pattern = r"\b(guess\w*|pays?|paid|earns?|chances?|news|hopeful|cut off|blown|framed)\b"
    assert not re.findall(pattern, text)


def test_list_and_learn_commands_name_the_lessons(capsys):
    assert main(["list"]) == 0
    listed = capsys.readouterr().out
    assert all(f"  {name} " in listed for name in BUILTIN_LESSONS)
    assert main(["learn", "first-step"]) == 2
    assert "Did you mean first-steps" in capsys.readouterr().err


def test_manual_lists_every_fact_and_lesson_views_match_the_board():
    manual = (Path(__file__).parents[2] / "docs/reference/lesson-format.md").read_text("utf-8")
    table = manual.partition("| About | Facts |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)", table)) == set(FACTS)
    assert set(VIEWS) == {view.tab for view in GRID_VIEWS}
