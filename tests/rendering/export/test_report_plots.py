from dataclasses import replace
from itertools import pairwise

import pytest

import tdtui
from tdtui.experiments.experiment import Experiment
from tdtui.experiments.report import build_run_report
from tdtui.rendering.export import terminal_report
from tdtui.rendering.styles import DisplayOptions
from tdtui.settings import variants


def test_titles_of_four_grids_do_not_overlap():
    figure = tdtui.run(
        "frozen-lake",
        algo="expected-sarsa",
        alpha=[0.25, 0.5],
        epsilon_decay=[0.999, "episode"],
        episodes=3,
    ).plot()
    figure.draw_without_rendering()
    titles = [axes.title.get_window_extent() for axes in figure.axes[1:]]
    assert len(titles) == 4 and all(left.x1 < right.x0 for left, right in pairwise(titles))
    assert all(tick.is_integer() for tick in figure.axes[0].get_xticks())


def test_visited_cells_keep_their_letters():
    letters = [text.get_text() for text in tdtui.run("forbidden").plot().axes[-1].texts]
    assert [letters.count(letter) for letter in "SXG"] == [1, 6, 1]


def test_fully_diverged_variant_is_labelled_and_stays_in_axis_range():
    curves, sweep, *_ = (
        tdtui.run(algo="sarsa-lambda", lam=[0, 0.1, 1], alpha=1, trace="accumulating", episodes=50)
        .plot()
        .axes
    )
    assert ["diverged" in line.get_label() for line in curves.lines] == [False, False, True]
    assert -0.1 < sweep.get_xlim()[0] < 0 and 1 < sweep.get_xlim()[1] < 1.1


def test_windy_figure_shows_a_loop_and_its_frequency():
    results = tdtui.figure("windy", runs=4)
    figure, loops = results.plot(), results[0].paths["loops"]
    caption = " ".join(figure.texts[-1].get_text().split())
    assert f"{results[0].mean_length[:10].mean():.1f}" in caption and "last 10" in caption
    assert f"loops in {loops} of 4 runs" in caption
    assert ["loops" in axes.get_title() for axes in figure.axes[1:]] == [False, True]


def test_grid_title_states_run_count():
    results = tdtui.run(episodes=30, runs=3)
    assert "of 3 runs" in results.plot().axes[-1].get_title()


def test_missing_glyphs_are_named_in_a_warning(tmp_path):
    world = replace(tdtui.load_world("random-walk"), title="崖 café")
    with pytest.warns(UserWarning, match="font lacks 崖, so"):
        tdtui.run(world, episodes=1).save_plot(tmp_path / "a.png")


def test_terminal_grids_share_one_colour_scale(monkeypatch):
    world, scales = tdtui.load_world("cliff"), []
    experiment = Experiment(world, variants(world, {"q0": [0, -100]}), episode_count=20)

    def record_scale(world, layer, path, display, width, scale, legend):
        scales.append(scale)
        return [[]]

    monkeypatch.setattr(terminal_report, "render_printed_grid", record_scale)
    list(terminal_report.render_report(build_run_report(experiment), DisplayOptions(), 100))
    assert scales[0] == scales[1] and scales[0].low < -90 and scales[0].high > -10
