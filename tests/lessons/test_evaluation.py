"""Evaluating pages and grading responses."""

from support.lessons import CLIFF_START, LESSON_HEADER, evaluate_lesson

from tdtui.lessons.evaluation import evaluate_page
from tdtui.lessons.parser import parse_lesson
from tdtui.timeline.jobs import finish


def render_closing_text(text, extra_keys=""):
    lesson = parse_lesson(
        f'{LESSON_HEADER}{CLIFF_START}text = "x"\nafter = "{text}"\n{extra_keys}', "t.toml"
    )
    return evaluate_lesson(lesson)[0].closing_text


def test_fact_prefixes_select_a_lane_or_the_initial_state():
    text = "{before.falls} {falls} {lane2.q(start, right)} {q(start, right)} {epsilon:%} {A} {goal}"
    assert render_closing_text(text, 'run = "drive right"') == "0 1 −50 0 10% right (3,11)"


def test_page_continues_the_previous_page_without_modifying_it():
    extra_keys = (
        'text = "a"\nrun = ["step 5"]\n[[page]]\ntitle = "Q"\ntext = "{steps}"\nrun = "step 2"\n'
    )
    first, second = evaluate_lesson(
        parse_lesson(LESSON_HEADER + CLIFF_START + extra_keys, "t.toml")
    )
    assert (second.text, first.final_run.tick, second.final_run.tick) == ("5", 5, 7)


def test_answer_may_be_rounded_to_three_digits_but_not_to_two():
    text = """format = "tdtui lesson"
version = 1
title = "T"
[[page]]
title = "P"
start = { world = "cliff" }
text = "x"
ask = "How much?"
number = "4 / 3"
wrong = "No."
"""
    page = finish(evaluate_page(parse_lesson(text, "t.toml"), 0, {}))
    assert [page.evaluate_response(response).is_correct for response in (1.33, 1.3)] == [
        True,
        False,
    ]
