import random

import numpy as np
import pytest

from tdtui.rendering.charts.line_chart import (
    ReferenceLine,
    Series,
    compute_robust_range,
    render_chart,
)
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import get_plain_text, measure_width

X = np.arange(101.0)


def get_text_lines(chart):
    return [get_plain_text(line) for line in chart.lines]


def test_chart_has_the_requested_size_for_random_data():
    rng = random.Random(0)
    for _ in range(400):
        size, scale = rng.choice([0, 1, 2, 7, 900]), rng.choice([0, 1e-12, 1, 3e3, 1e13])
        x = np.arange(size) * rng.choice([0.01, 1, 1e6])
        y = np.array([rng.choice([np.nan, rng.gauss(0, 1), 1]) for _ in x]) * scale
        series = [Series("λ " * rng.randrange(20), "#62b6ff", x, y, y - scale, y + scale)]
        width, height = rng.randrange(130), rng.randrange(30)
        display = DisplayOptions(
            colour_count=rng.choice([0, 16, 256, 1 << 24]), is_ascii=rng.random() < 0.3
        )
        chart = render_chart(
            series * rng.randrange(4),
            width,
            height,
            display,
            x_label="episode",
            y_label="return",
            levels=[ReferenceLine("best", "#ffffff", rng.choice([0, -13, 1e9]))] * rng.randrange(2),
            marks=[3, 1e12],
            cursor=rng.choice([None, 1, -5]),
            label_lines=rng.random() < 0.5,
            log_x=rng.random() < 0.3,
        )
        assert [measure_width(line) for line in chart.lines] == [width] * height
        assert not display.is_ascii or "".join(get_text_lines(chart)).isascii()


def test_constant_series_is_drawn_on_the_row_of_its_tick():
    series = [Series("a", "#ff0000", X, X * 0 - 20), Series("b", "#00ff00", X, X * 0 - 80)]
    lines = get_text_lines(
        render_chart(
            series, 60, 16, DisplayOptions(colour_count=0), y_range=(-100, 0), legend=False
        )
    )
    assert [line.split()[0] for line in lines if "****" in line] == ["−20"]
    assert [line.split()[0] for line in lines if "oooo" in line] == ["−80"]


def test_outlier_is_excluded_from_the_y_range_without_a_marker():
    y = np.concatenate([[-3000], np.linspace(-100, -20, 100)])
    low, high = compute_robust_range([y])
    assert -200 < low <= -100 and high == -20
    lines = get_text_lines(render_chart([Series("", "#ff0000", X, y)], 80, 14, DisplayOptions()))
    assert not set("▲▼") & set("".join(lines))


def test_nan_values_leave_a_gap_in_the_curve():
    y = np.where((X > 30) & (X < 70), np.nan, 1.0)
    [line] = [
        s
        for s in get_text_lines(
            render_chart([Series("", "#ff0000", X, y)], 60, 9, DisplayOptions(colour_count=0))
        )
        if "*" in s
    ]
    assert "*" + " " * 19 in line and line.endswith("*")


def test_get_x_value_maps_a_column_to_its_x():
    chart = render_chart([Series("", "#ff0000", X, X)], 80, 12, DisplayOptions(), cursor=40)
    assert chart.get_x_value(get_text_lines(chart)[-2].index("▲")) == pytest.approx(40, abs=1)
    assert (chart.get_x_value(0), chart.get_x_value(79), chart.get_x_value(80)) == (None, 100, None)


def test_reference_line_label_never_erases_the_curve():
    series = [Series("", "#62b6ff", X, np.sin(40 * X / X[-1]))]
    dot_counts = set()
    for label in ("", "with true values: 0.0"):
        levels = [ReferenceLine(label, "#ff9d4d", 0)]
        lines = get_text_lines(render_chart(series, 50, 9, DisplayOptions(), levels=levels))
        dot_counts.add(sum("⠁" <= glyph <= "⣿" for glyph in "".join(lines)))
    assert len(dot_counts) == 1


def test_reference_line_labels_do_not_overlap():
    series = [Series("", "#62b6ff", X, np.linspace(-1000.0, 0.0, len(X)))]
    levels = [
        ReferenceLine("aim −16.0", "#62b6ff", -16),
        ReferenceLine("aim −17.5", "#ff9d4d", -17.5),
    ]
    for width in range(40, 60):
        text = "\n".join(
            get_text_lines(render_chart(series, width, 7, DisplayOptions(), levels=levels))
        )
        assert all(level.label in text for level in levels)


def test_series_labels_get_distinct_rows_near_their_last_values():
    ends = {"low": -80, "崖の上": -20, "close": -20.5}
    series = [Series(name, "#ff0000", X, X * 0 + y) for name, y in ends.items()]
    chart = render_chart(series, 60, 16, DisplayOptions(), y_range=(-100, 0), label_lines=True)
    assert {measure_width(line) for line in chart.lines} == {60}
    rows = {name: [name in line for line in get_text_lines(chart)].index(True) for name in ends}
    assert get_text_lines(chart)[rows["low"]].split()[0] == "−80"
    assert get_text_lines(chart)[rows["崖の上"]].split()[0] == "−20"
    assert rows["close"] == rows["崖の上"] + 1
    narrow = get_text_lines(render_chart(series, 18, 16, DisplayOptions(), label_lines=True))
    assert "━━ low" in narrow[0]
