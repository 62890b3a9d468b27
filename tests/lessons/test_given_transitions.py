"""Lessons on named states, and scripts that dictate actions, outcomes and starts."""

import re
from pathlib import Path

import pytest

from tdtui.errors import InputError
from tdtui.lessons.evaluation import evaluate_page
from tdtui.lessons.parser import parse_lesson
from tdtui.timeline.jobs import finish

MANUAL = (Path(__file__).parents[2] / "docs/guides/lessons.md").read_text(encoding="utf-8")
EXAM = re.search(r'title="exam.toml"\n(.*?)```', MANUAL, re.DOTALL)[1]


def evaluate_lesson(text):
    return finish(evaluate_page(parse_lesson(text, "exam.toml"), 0, {}))


def evaluate_lines(world, *lines):
    header = 'format = "tdtui lesson"\nversion = 1\ntitle = "t"\n[[page]]\ntitle = "p"\n'
    start = f'start = {{ world = "{world}", algo = "q-learning", alpha = 0.5, gamma = 1 }}'
    return evaluate_lesson(header + "\n".join([start, *lines]))


@pytest.mark.parametrize("seed", range(4))
def test_example_in_the_manual_has_the_values_computed_by_hand(seed):
    page = evaluate_lesson(EXAM.replace("gamma = 0.9", f"gamma = 0.9, seed = {seed}"))
    assert page.text.endswith("Q(B, go) is 5.")  # 0 + 0.5·(10 − 0)
    assert page.answer == 0.5 * (-1 + 0.9 * 5) == 1.75


def test_facts_and_pointers_take_names():
    page = evaluate_lines(
        "student",
        """before = ['drive study "study"', "take pub to class 1"]""",
        """text = "{S} {A} {S2} {q('class 3', 'pub')} {arrow('class 1')} {learned}" """,
        """point = ["here", "'Class 3'"]""",
        'ask = "Where?"',
        """state = "lands('class 1', 'study')" """,
    )
    assert page.text == "class 3 pub class 1 0.5 phone 3"
    assert page.highlighted_states == (0, 2)
    assert page.evaluate_response("class 2").is_correct
    assert not page.evaluate_response("phone").is_correct


def test_script_chooses_a_slip_on_a_grid():
    commands = 'before = ["take right to 1,0", "take right to (0, 0)"]'
    assert evaluate_lines("frozen-lake", commands, 'text = "{S} {S2}"').text == "(1,0) (0,0)"


def test_script_needs_the_reward_only_if_it_is_random():
    text = EXAM.replace('0.2, "A", -1', '0.2, "B", 3')
    with pytest.raises(InputError, match="Choose from: B reward -1; B reward 3"):
        evaluate_lesson(text)
    assert evaluate_lesson(text.replace("go to B", "go to B reward −1")).answer == 1.75


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("take go to B", "take og to B", "line 19: unknown action 'og'"),
        ("take go to B", "take go to C", "line 19: no state is named 'C'"),
        ("take go to B", "take go", "Write: take ACTION to STATE"),
        ("take go to B", "take go to end", "go in A has no such outcome"),
        ("start B", "start end", "no episode starts in end"),
        ('world = "exam"', 'world = "gym:os:Taxi-v4"', "unknown world"),
    ],
)
def test_mistake_in_a_script_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        evaluate_lesson(EXAM.replace(old, new))
