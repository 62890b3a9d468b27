"""Word wrapping, paragraph markup and table alignment."""

import textwrap

import pytest
from rich.segment import Segment

from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import (
    TextStyler,
    align_table,
    get_plain_text,
    render_paragraph,
    wrap_text,
)


@pytest.mark.parametrize("break_on_hyphens", [False, True])
def test_wrap_text_matches_textwrap_for_words_that_fit(break_on_hyphens):
    text = "Q-learning and n-step SARSA take off-policy steps,  up to --max-steps of 10-20."
    for width in range(12, 85):
        expected = textwrap.wrap(text, width, break_on_hyphens=break_on_hyphens)
        assert wrap_text(text, width, break_on_hyphens) == expected


def test_wrap_text_splits_wide_characters_by_cell_width_and_keeps_newlines():
    assert wrap_text("a 崖の上の道 b\n\nc", 5) == ["a", "崖の", "上の", "道 b", "", "c"]


def test_render_paragraph_keeps_markup_styles_across_lines():
    styler = TextStyler(DisplayOptions())
    lines = render_paragraph(styler, "Press  `s`, *then wait* here.", 13)
    assert list(map(get_plain_text, lines)) == ["Press s, then", "wait here."]
    bold = [(text, style.color.name) for line in lines for text, style, _ in line if style.bold]
    accent, foreground = styler.palette.accent, styler.palette.foreground
    assert bold == [("s", accent), ("then", foreground), ("wait", foreground)]


def test_align_table_pads_by_cell_width():
    rows = [[Segment("崖"), Segment("1")], [Segment("abc"), Segment("100")]]
    assert list(map(get_plain_text, align_table(rows, "<>"))) == ["崖     1", "abc  100"]
