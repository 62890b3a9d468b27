import numpy as np
import pytest
from support.experiment_runs import CLIFF, make_experiment

from tdtui.experiments.references import compute_reference_level
from tdtui.learning.budget import Budget
from tdtui.settings import make_default_settings
from tdtui.solver import exact


@pytest.mark.parametrize(("epsilon", "decay"), [(0.4, "episode"), (0.8, 0.5)])
def test_error_reference_uses_final_epsilon(epsilon, decay):
    [result] = make_experiment(
        4, 1, measures=["error"], epsilon=[epsilon], epsilon_decay=[decay]
    ).run()
    errors = (result.first_run.values - exact.solve_mdp(CLIFF.table, 1.0, 0.1).Q)[
        CLIFF.table.is_actionable
    ]
    assert result.mean_error[-1] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("settings_by_name", "measure", "level"),
    [
        ({"algo": "q-learning"}, "return", -50.80),
        ({"algo": "sarsa"}, "greedy-return", -15),
        ({"algo": "td", "policy": "random"}, "start-value", -65_375.13),
        ({"algo": "td", "policy": "optimal"}, "greedy-return", -13),
        # Acting greedily on the random policy's values takes the way furthest from the cliff.
        ({"algo": "sarsa", "policy": "random"}, "greedy-return", -17),
    ],
)
def test_reference_level_matches_known_value(settings_by_name, measure, level):
    settings = make_default_settings(CLIFF).replace_values(settings_by_name)
    assert compute_reference_level(CLIFF, settings, Budget(1), measure) == pytest.approx(
        level, abs=0.005
    )
