import numpy as np

import tdtui


def get_report_text(results):
    return " ".join(repr(results).split())


def test_state_value_follower_has_greedy_return_of_its_leader():
    arguments = {
        "episodes": 40,
        "runs": 2,
        "alpha": 1,
        "max_steps": 200,
        "measure": "greedy-return",
    }
    results = tdtui.run("cliff", algo=["q-learning", "td"], same_steps=True, **arguments)
    expected = tdtui.run("cliff", algo="q-learning", **arguments)[0].mean_greedy_return
    assert np.ptp(expected) > 0 and np.array_equal(results[1].mean_greedy_return, expected)
    assert "exact: −13" in get_report_text(results)


def test_report_omits_greedy_path_for_fixed_policy():
    report_text = get_report_text(
        tdtui.run("cliff", algo=["td", "monte-carlo"], alpha=1, epsilon=0, episodes=20)
    )
    assert "greedy path" not in report_text and report_text.count("−12 −11 −10 −9.0") == 2


def test_report_names_error_reference_of_each_algorithm():
    arguments = {"episodes": 10, "measure": "error", "epsilon_decay": "episode"}
    assert (
        "against the best ε-greedy values, ε 0.01 for SARSA, and the optimal values for Q-learning."
        " As ε decays"
    ) in get_report_text(tdtui.run("maze", algo=["sarsa", "q-learning"], **arguments))


def test_report_names_leader_and_followers_stopped_by_its_divergence():
    arguments = {"lam": [1, 0], "alpha": 1, "trace": "accumulating", "measure": "return"}
    report_text = get_report_text(
        tdtui.run("cliff", algo="sarsa-lambda", same_steps=True, **arguments)
    )
    assert "those of SARSA(λ), λ 1" in report_text and "have to stop with it" in report_text


def test_report_formats_large_means_without_decimals():
    report_text = get_report_text(
        tdtui.run("forbidden-continuing", episodes=1, max_steps=12_345, measure="length")
    )
    assert "SARSA 12,345 12,345" in report_text
