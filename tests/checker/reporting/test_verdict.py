"""The carets of a verdict stay below the term that they mark."""

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.checker.analysis.defects import Defect
from tdtui.checker.reporting.verdict import Verdict
from tdtui.rendering.styles import DisplayOptions

COMPARISON = (
    "textbook  Q(S,A) ← 0.876543·Q(S,A) + 0.123457·R + 0.111111·max Q(S′,·)",
    "yours     Q(S,A) ← 0.876543·Q(S,A) + 0.123457·R                        + 0.111111·Q(S′,A′)",
    "                                                ^^^^^^^^^^^^^^^^^^^^^^ ^^^^^^^^^^^^^^^^^^^",
)
VERDICT = Verdict(
    "wrong", 1, 1, {}, defects=(Defect("other-formula", comparison_lines=COMPARISON),)
)


def list_marked_columns(lines):
    """Return, for the first caret of each run, the two characters above it."""
    return [
        {lines[row - 1][column : column + 1], lines[row - 2][column : column + 1]} - {"", " "}
        for row, line in enumerate(lines)
        for column in range(1, len(line))
        if line[column - 1 : column + 1] == " ^"
    ]


@pytest.mark.parametrize("width", [40, 50, 60, 80, 100])
def test_formulas_wrap_with_their_carets(width):
    lines = VERDICT.format_lines(width)
    assert max(len(line) for line in lines if line.startswith(" ")) <= width
    assert list_marked_columns(lines) == [{"+"}, {"+"}]


@pytest.mark.parametrize("is_ascii", [False, True])
@pytest.mark.parametrize("width", [60, 80])
@run_async_test
async def test_dialog_keeps_the_carets_aligned(width, is_ascii):
    async with launch_app(size=(width, 30), display=DisplayOptions(is_ascii=is_ascii)) as driver:
        driver.app.main_screen.show_message_dialog("verdict", VERDICT.format_lines)
        await driver.wait_until_idle()
        assert list_marked_columns(driver.text.splitlines()) == [{"+"}, {"+"}]
