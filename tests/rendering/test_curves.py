"""The curves and the progress table: their scales, sizes and numbers."""

import itertools

import pytest

from tdtui.learning.learner import Learner
from tdtui.rendering.charts.line_chart import render_chart
from tdtui.rendering.panels import curves
from tdtui.rendering.panels.curves import GRAPHS, CurveRenderer, format_mean
from tdtui.rendering.panels.progress import render_progress
from tdtui.rendering.panels.run_statistics import ReferenceMetrics, RunStatistics
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import TextStyler, get_plain_text, measure_width
from tdtui.settings import make_default_settings
from tdtui.worlds.load import load_world

STYLER = TextStyler(DisplayOptions())
ALGORITHMS = ["sarsa", "q-learning", "expected-sarsa", "double-q"]


@pytest.fixture(scope="module")
def lanes():
    world = load_world("cliff")
    defaults = make_default_settings(world)
    learners = [Learner(world, defaults.replace_values({"algo": name})) for name in ALGORITHMS]
    for learner in learners:
        learner.advance(target_episode_count=300)
    return learners


def build_statistics(lanes, episode_count=300):
    labels = [lane.algorithm.title for lane in lanes]
    return RunStatistics(lanes, labels, [ReferenceMetrics(-20.7)] * len(lanes), episode_count)


def test_sparkline_has_a_round_scale_and_the_recent_mean(lanes):
    statistics = build_statistics(lanes[:1])
    curve = CurveRenderer(STYLER, statistics, []).draw("return", 16, 5)
    heading, caption, top, *_, bottom = map(get_plain_text, curve.lines)
    assert heading.startswith("Mean return")
    mean = format_mean(statistics.compute_recent_means("return")[0])
    assert caption.strip() == f"last 60: {mean}"
    assert (top[:4], bottom[:4]) == ("   0", " −50")
    assert curve.get_episode_at(15, 2) == 300
    assert curve.get_episode_at(2, 2) is None


def test_curve_ends_at_the_mean_in_its_heading(lanes, monkeypatch):
    last_values = []

    def record_chart(series, *args, **kwargs):
        last_values.append(series[0].y[-1])
        return render_chart(series, *args, **kwargs)

    monkeypatch.setattr(curves, "render_chart", record_chart)
    heading = CurveRenderer(STYLER, build_statistics(lanes[:1]), []).draw("return", 32, 11).lines[0]
    assert get_plain_text(heading).endswith(f"mean of last 60: {format_mean(last_values[0])}")


def test_edit_mark_has_a_label(lanes):
    curve = CurveRenderer(STYLER, build_statistics(lanes[:1]), [100]).draw("return", 32, 11)
    assert any("┃ edit" in get_plain_text(line) for line in curve.lines)


def test_progress_table_omits_the_overall_mean_while_playing(lanes):
    for is_playing in (False, True):
        lines = render_progress(
            STYLER, build_statistics(lanes[:1]), 0, ["length"], 51, 4, is_playing
        )
        assert ("all" in get_plain_text(lines[0])) != is_playing


def test_progress_table_shows_the_same_recent_mean_as_the_curve(lanes):
    statistics = build_statistics(lanes[:1])
    heading = CurveRenderer(STYLER, statistics, []).draw("length", 40, 11).lines[0]
    _, row = render_progress(STYLER, statistics, 0, ["length"], 34, 4)
    assert get_plain_text(row).split()[-1] == get_plain_text(heading).split()[-1]


@pytest.mark.parametrize("lane_count", [1, 2, 4])
@pytest.mark.parametrize("size", [(14, 5), (16, 5), (16, 8), (32, 9), (32, 11), (86, 14)])
def test_curves_fit_their_panel_without_truncation(lanes, lane_count, size):
    width, height = size
    for episode_count, measure in itertools.product((0, 1, 7, 300), (*GRAPHS, "falls")):
        renderer = CurveRenderer(STYLER, build_statistics(lanes[:lane_count], episode_count), [0])
        lines = renderer.draw_measures([measure, "length"], width, height, shows_mean=True).lines
        assert len(lines) <= height
        assert {measure_width(line) for line in lines} == {width}
        assert not set("…▲▼") & set("".join(map(get_plain_text, lines)))
