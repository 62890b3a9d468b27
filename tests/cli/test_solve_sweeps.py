"""`solve --sweeps`, on the command line and in Python."""

import json

import pytest

import tdtui
from tdtui.cli import main


def solve_as_json(capsys, line):
    assert main(["solve", *line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_sweeps_default_to_synchronous_value_iteration(capsys):
    data = solve_as_json(capsys, "four-by-three --gamma 0.9 --step-reward 0 --sweeps 5")
    assert data["values"][0] == pytest.approx([0.5076, 0.7155, 0.8409, 1], abs=5e-5)
    assert (data["values"][1][1], data["start_value"], data["sweeps"]) == (None, 0, 5)
    assert solve_as_json(capsys, "corners --sweeps 9")["values"][0] == [0, -1, -2, -3]


def test_in_place_evaluation_reads_new_values(capsys):
    data = solve_as_json(capsys, "corners --policy random --sweeps 1 --in-place")
    assert data["values"][0] == [0, -1, -1.25, -1.3125]
    solution = tdtui.solve("corners", policy="random", sweeps=1, in_place=True)
    assert solution.V[:4].tolist() == data["values"][0]


def test_named_states_have_null_for_missing_actions(capsys):
    data = solve_as_json(capsys, "student --sweeps 50")
    assert data["values"][:4] == pytest.approx([6, 8, 10, 6])
    assert [q is not None for q in data["q"][0]] == [
        a in ("study", "phone") for a in data["actions"]
    ]


def test_epsilon_greedy_evaluation_converges_to_the_exact_values():
    options = {"policy": "optimal", "epsilon": 0.3}
    expected = tdtui.solve("student", **options).V
    assert pytest.approx(expected) == tdtui.solve("student", sweeps=500, **options).V


def test_text_output_reports_divergence(capsys):
    assert main(["solve", "cliff", "--step-reward", "1", "--sweeps", "100"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "100 sweeps of value iteration" in output and "start value 100.0000" in output
    assert "a loop has a positive total reward" in output


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("solve --sweeps -1", "from 0 to 1,000,000"),
        ("solve --sweeps 1e9", "from 0 to 1,000,000"),
        ("solve --in-place", "needs --sweeps"),
        ("solve --sweeps 3 --epsilon 0.1", "value iteration is greedy"),
        ("plan --method value-iteraton", "value-iteration"),
    ],
)
def test_invalid_options_are_refused(capsys, line, expected):
    assert main(line.split()) == 2
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "has_hint"), [("corners", True), ("corners --policy random", False), ("cliff", False)]
)
def test_value_iteration_names_the_default_policy_that_it_ignores(capsys, line, has_hint):
    assert main(["solve", *line.split(), "--sweeps", "3"]) == 0
    assert ("add --policy random" in capsys.readouterr().out) == has_hint
