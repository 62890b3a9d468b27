import numpy as np
import pytest

import tdtui


def test_results_are_indexed_by_position_or_label():
    results = tdtui.run("cliff", algo=["sarsa", "q-learning"], episodes=10, runs=2)
    assert results["Q-learning"] is results[1] is list(results)[-1]
    assert results[0].q.shape == (4, 12, 4)
    assert "Q-learning" in repr(results) and "\x1b" not in repr(results)
    assert [row["mean_return"] for row in results.rows()[:10]] == results[0].mean_return.tolist()
    with pytest.raises(tdtui.InputError, match="unknown variant 'Monte Carlo'"):
        results["Monte Carlo"]


def test_sweep_plots_each_value_and_a_flat_line_if_setting_is_unused():
    results = tdtui.run(
        algo=["n-step-sarsa", "sarsa"], n=np.array([4, 1, 2]), episodes=5, sweep="n"
    )
    n_step, sarsa = results.plot().axes[0].lines
    assert n_step.get_xdata().tolist() == [1, 2, 4]
    expected = [results[i].mean_return.mean() for i in (1, 2, 0)]
    assert n_step.get_ydata() == pytest.approx(expected)
    assert sarsa.get_ydata() == pytest.approx([expected[0]] * 3)  # n 1 is SARSA


def test_solve_defaults_to_world_gamma():
    assert tdtui.solve("maze").start_value == pytest.approx(0.95**13)
    assert tdtui.solve("cliff", epsilon=0.1).start_value == pytest.approx(-20.7077, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alpah": 0.1}, "Did you mean alpha"),
        ({"alpha": []}, "at least one value"),
        ({"runs": 2.5}, "whole number"),
        ({"steps": "many"}, "whole number"),
    ],
)
def test_run_rejects_invalid_argument_with_its_cause(arguments, message):
    with pytest.raises(tdtui.InputError, match=message):
        tdtui.run("cliff", **arguments)


def test_cli_warnings_are_raised_as_user_warnings(tmp_path):
    (tmp_path / "a.txt").write_text("S#G")
    with pytest.warns(UserWarning, match="goal cannot be reached"):
        tdtui.solve(tmp_path / "a.txt", gamma=0.5)
    with pytest.warns(UserWarning, match="lambda changes nothing"):
        tdtui.run(lam=0.9, episodes=1)


def test_run_with_same_steps_records_only_requested_measures():
    td, monte_carlo = tdtui.run(
        "random-walk", algo=["td", "monte-carlo"], same_steps=True, measure="start_value", runs=3
    )
    assert td.mean_length.tolist() == monte_carlo.mean_length.tolist()
    assert td.q is None and td.v[0, 3] == td.each["start_value"][0] != monte_carlo.v[0, 3]
    assert td.mean_start_value[-1] == pytest.approx(td.each["start_value"].mean())
    with pytest.raises(tdtui.InputError, match="measure='error'"):
        td.curve("error")


def test_solve_evaluates_policy_within_max_steps():
    random = tdtui.solve("random-walk", policy="random", max_steps=3)
    assert random.start_value == pytest.approx(0.5)
    assert (random.expected_return, random.best_return) == (1 / 8, 1)


def test_to_csv_overwrites_only_a_results_table(tmp_path):
    results, file = tdtui.run(episodes=1), tmp_path / "a.csv"
    tdtui.figure("targets").to_csv(file)
    results.to_csv(file)
    assert file.read_text("utf-8-sig").startswith("world,")
    file.write_text("S,G\n")
    with pytest.raises(tdtui.InputError, match="not a table of results"):
        results.to_csv(file)
    assert file.read_text() == "S,G\n"


def test_map_parse_warning_is_raised_as_user_warning(tmp_path):
    (tmp_path / "a.txt").write_text("S.X\nX.X\nX.G\n")
    with pytest.warns(UserWarning, match="can be entered"):
        tdtui.solve(tmp_path / "a.txt")


def test_function_rule_parameters_are_displayed_swept_and_exported():
    def update(Q, S, A, R, S2, A2, alpha, gamma, share=1.0):
        Q[S, A] += share * alpha * (R + gamma * Q[S2, A2] - Q[S, A])

    results = tdtui.run(algo=[update, "sarsa"], share=[0.2, 0.5, 1], episodes=2)
    assert results[2].q.tolist() == results["SARSA"].q.tolist() != results[0].q.tolist()
    assert [row["share"] for row in results.rows()[::2]] == [0.2, 0.5, 1, None]
    assert results.plot().axes[1].get_xlabel() == "share"
    assert "share 1, seed 0" in repr(tdtui.run(algo=update, episodes=1))
    with pytest.raises(tdtui.InputError, match="only if algo is a function"):
        tdtui.run(algo="sarsa", policy=update)
