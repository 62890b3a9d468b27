"""The JSON keys and CSV columns, which users' scripts depend on."""

import csv
import json

import pytest
from support.mdps import COMMUTE

import tdtui
from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.experiments.measures import list_measures


def test_json_keys_are_stable():
    data = tdtui.run("cliff", episodes=2, runs=2).to_data()
    assert list(data) == ["world", "actions", "results"]
    [result] = data["results"]
    assert " ".join(result) == (
        "label settings runs episodes steps diverged summary mean_return mean_length "
        "greedy_steps greedy_ends q"
    )
    assert " ".join(result["summary"]) == (
        "window falls mean_return early_return late_return mean_length early_length late_length"
    )
    assert list(result["summary"]["falls"]) == ["mean", "margin"]


def test_csv_columns_are_stable():
    [row] = tdtui.run("cliff", episodes=1).rows()
    assert " ".join(row) == (
        "world algo alpha gamma epsilon n lambda trace planning policy epsilon_decay alpha_decay "
        "q0 max_steps seed same_steps runs diverged episode "
        "mean_return return_low return_high mean_length length_low length_high"
    )


def test_labels_name_results_and_a_csv_column():
    results = tdtui.run(alpha=[0.1, 0.5], label=["slow", "=fast\x1b"], episodes=1)
    assert results["slow"].settings.alpha == 0.1 and "\x1b" not in repr(results)
    assert [row["label"][:6] for row in results.rows()] == ["slow", "'=fast"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["one"], "1 label cannot name 2 variants.*SARSA, α 0.1; SARSA, α 0.5"),
        (["same", "same"], "two variants have the label"),
        (["one", " "], "1 to 60 characters"),
    ],
)
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(InputError, match=message):
        tdtui.run(alpha=[0.1, 0.5], label=labels, episodes=1)


def test_each_seeds_row_equals_a_run_of_that_seed(tmp_path):
    path = tmp_path / "seeds.csv"
    command = f"run --episodes 10 --runs 3 --seed 5 --json --per-seed --csv {path}"
    assert main(command.split()) == main(command.split()) == 0  # it may overwrite its own table
    rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["seed"] for row in rows] == ["5", "6", "7"]
    [alone] = tdtui.run(episodes=10, seed=7)
    assert float(rows[2]["mean_return"]) == pytest.approx(alone.mean_return.mean())
    assert int(rows[2]["steps"]) == alone.mean_length.sum()


def test_large_sweep_has_a_plot_of_curves_for_each_line():
    alphas = [tenth / 10 for tenth in range(1, 11)]
    options = {"algo": ["sarsa", "q-learning"], "alpha": alphas, "episodes": 2, "max_steps": 20}
    *curve_plots, sweep_plot = tdtui.run(**options, curves=True)._report.plots
    assert [plot.title for plot in curve_plots] == ["SARSA", "Q-learning"]
    labels = [line.label for line in curve_plots[0].lines]
    assert (len(labels), labels[0], labels[-1]) == (8, "SARSA, α 0.1", "SARSA, α 1")
    assert sweep_plot.x_label == "α"


def test_named_states_have_no_grid_measures():
    data = tdtui.run(COMMUTE, episodes=5, measure=list_measures(COMMUTE)).to_data()
    assert "falls" not in json.dumps(data, allow_nan=False)
    with pytest.raises(InputError, match="falls needs a grid"):
        tdtui.run(COMMUTE, measure="falls")
    with pytest.raises(InputError, match="slip applies only to a grid"):
        tdtui.run(COMMUTE, slip=0.1)
