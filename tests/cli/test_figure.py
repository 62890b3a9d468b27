import csv
import json
from dataclasses import replace

import pytest

from tdtui.cli import main
from tdtui.experiments.figures import FIGURES


@pytest.mark.parametrize("name", FIGURES)
def test_figure_renders_cites_source_and_exports(name, capsys, monkeypatch, tmp_path):
    figure = FIGURES[name]
    short_trials = tuple(
        replace(trial, episode_count=3, step_count=None) for trial in figure.trials
    )
    monkeypatch.setitem(FIGURES, name, replace(figure, trials=short_trials))
    csv_path, svg_path = tmp_path / "a.csv", tmp_path / "a.svg"

    assert (
        main(["figure", name, "--runs", "2", "--csv", str(csv_path), "--plot", str(svg_path)]) == 0
    )
    stdout = " ".join(capsys.readouterr().out.split())
    assert figure.source in stdout and "γ" in stdout
    assert "2 runs of 3 episodes" in stdout if short_trials else "no runs to average" in stdout
    assert "<svg" in svg_path.read_text(encoding="utf-8")

    assert main(["figure", name, "--runs", "2", "--json"]) == 0
    plots = json.loads(capsys.readouterr().out)["plots"]
    rows = csv.DictReader(csv_path.read_text(encoding="utf-8-sig").splitlines())
    y_values = [y for plot in plots for line in plot["lines"] for y in line["y"]]
    assert y_values and [float(row["y"]) if row["y"] else None for row in rows] == y_values


def test_cliff_figure_shows_three_paths(capsys):
    assert main(["figure", "cliff", "--runs", "8"]) == 0
    stdout = capsys.readouterr().out
    assert (
        stdout.index("path: 17 steps")
        < stdout.index("path: 13 steps")
        < stdout.index("path: 15 steps")
    )


def test_dyna_table_has_separate_column_for_first_episode(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    assert main(["figure", "dyna", "--runs", "2", "--json"]) == 0
    lengths = json.loads(capsys.readouterr().out)["results"][2]["mean_length"]
    assert main(["figure", "dyna", "--runs", "2"]) == 0
    stdout = capsys.readouterr().out
    row = stdout.partition("2–10")[2].partition("planning 50")[2].split()
    assert (row[0], row[2]) == (f"{lengths[0]:.1f}", f"{sum(lengths[1:10]) / 9:.1f}")


def test_unknown_figure_suggests_closest_name(capsys):
    assert main(["figure", "lamda"]) == 2
    assert "Did you mean lambda?" in capsys.readouterr().err
