"""A lesson file cannot take unbounded time or memory."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tdtui.errors import InputError
from tdtui.lessons import limits
from tdtui.lessons.evaluation import evaluate_page
from tdtui.lessons.expressions import EvaluationContext, Template
from tdtui.lessons.parser import parse_lesson
from tdtui.timeline.jobs import finish

HEADER = 'format = "tdtui lesson"\nversion = 1\ntitle = "T"\n'
LARGE_WORLD = "[worlds]\nlarge = '''map = \"\"\"\n{}\"\"\"'''\n".format(
    "S" + "." * 198 + "G\n" + ("." * 200 + "\n") * 199
)


def evaluate_first_page(text="x", keys="", start='world = "cliff"', worlds="", page_count=1):
    page = f'[[page]]\ntitle = "P"\nstart = {{ {start} }}\ntext = "{text}"\n{keys}\n'
    return finish(evaluate_page(parse_lesson(HEADER + worlds + page * page_count, "t.toml"), 0, {}))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"text": "{round(1,-999999999)}"}, "from −15 to 15 digits"),
        ({"text": "{9**9**9}"}, "has no value"),
        ({"text": "{round(1e308)*round(1e308)*up}"}, "arithmetic is for numbers"),
        ({"text": "{(1,2)*999999999}"}, "arithmetic is for numbers"),
        ({"text": "{1:999999999}"}, "do not pair up"),
        ({"text": "{1:.999999999f}"}, "do not pair up"),
        ({"text": "{(" + "-" * 280 + "1).steps}"}, "has no"),
        ({"text": "{" + "(" * 299 + "}"}, "cannot read"),
        ({"text": "{steps}" * 2000}, "at most 10,000 characters"),
        ({"keys": f"run = {['step'] * 101}"}, "at most 100 items"),
        ({"keys": "run = 'step 2000000'", "page_count": 6}, "not 12,000,000"),
        ({"start": 'world = "large"', "worlds": LARGE_WORLD, "page_count": 63}, "outcomes in all"),
    ],
)
def test_input_over_a_limit_is_rejected_with_its_line(arguments, expected):
    with pytest.raises(InputError, match=rf"line \d+: .*{expected}"):
        evaluate_first_page(**arguments)


def test_rounding_within_the_limit_is_unchanged():
    assert evaluate_first_page("{round(1260,-2)} {round(2/3,2)} {round(2.6)}").text == "1300 0.67 3"


@pytest.mark.parametrize(
    ("timeout_name", "arguments"),
    [
        ("LESSON_TIMEOUT", {"keys": "run = 'episodes 2000000'"}),
        ("FACTS_TIMEOUT", {"text": "{n_step_mean(start,inf)}" * 400}),
    ],
)
def test_slow_work_is_stopped_at_its_timeout(monkeypatch, timeout_name, arguments):
    monkeypatch.setattr(limits, timeout_name, 0.05)
    with pytest.raises(InputError, match=r"exceeded the limit of 0\.05 s"):
        evaluate_first_page(start='world = "random-walk"', **arguments)


ATOMS = st.sampled_from(["0", "-1", "0.5", "999999999", "1e308", "round(1e308)", "inf", "up"])
FORMS = [f"({{}}{operator}{{}})" for operator in ("+", "-", "*", "/", "**", "<", ",", " or ")]
FORMS += ["round({},{})", "min({},{})", "max({},{})", "abs({})", "round({})", "-{}", "(not {})"]
EXPRESSIONS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=12
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(EXPRESSIONS, st.sampled_from(["", ":0", ":9", ":%"]))
@example("round(1e308)*round(1e308)", ":%")
@example("(" + "*".join(["round(1e308)"] * 20) + ",1)", "")
def test_any_expression_gives_a_short_text_or_an_input_error(expression, format_spec):
    try:
        text = Template(f"{{{expression}{format_spec}}}").render(EvaluationContext([], []))
    except InputError as error:
        text = str(error)
    assert 0 < len(text) < 500
