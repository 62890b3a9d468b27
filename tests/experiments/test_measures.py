import numpy as np
import pytest
from support.experiment_runs import make_experiment, train_learners

from tdtui.experiments.measures import MEASURES
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.learning.reference_solution import compute_greedy_return
from tdtui.solver import exact
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world


@pytest.mark.parametrize("name", ["cliff", "frozen-lake", "large"])
def test_measures_match_learner_sampled_after_each_episode(name):
    large = World("large", ("S.G" + "." * 157,), slip=0.2)  # it is not solved by dense matrices
    world = large if name == "large" else load_world(name)
    settings_by_name = {"algo": ["q-learning"], "max-steps": [60], "q0": [0.5]}
    [result] = make_experiment(12, 3, world, measures=MEASURES, **settings_by_name).run()
    table, true_values = world.table, exact.solve_mdp(world.table, result.settings.gamma).Q
    is_counted, samples = table.is_actionable & table.is_reachable, []
    for learner in train_learners(world, result.settings, 0, 3):
        for episode in range(12):
            falls = learner.fall_count
            learner.advance(target_episode_count=episode + 1)
            error = np.sqrt(np.mean((learner.values - true_values)[is_counted] ** 2))
            start = learner.values[table.outcomes.start_states[0]].max()
            greedy_return = compute_greedy_return(world, learner.values, 60)
            samples.append((learner.fall_count - falls, error, start, greedy_return))
    samples = np.reshape(samples, (3, 12, 4))
    for i, measure in enumerate(("falls", "error", "start-value", "greedy-return")):
        assert result.curve(measure).mean == pytest.approx(samples[:, :, i].mean(axis=0))
        assert result.get_run_means(measure, "late") == pytest.approx(
            samples[:, -2:, i].mean(axis=1)
        )
    assert result.each["start_value"] == pytest.approx(samples[:, -1, 2])
    assert result.ranked("error").best == samples[:, :, 1].mean(axis=1).argmin()


def test_learner_totals_cover_every_measure_that_is_not_value_based():
    names = {name for name, measure in MEASURES.items() if not measure.is_value_based}
    assert names == {*CUMULATIVE_MEASURES, "cumulative-reward"}  # which is the total of the returns


def test_every_directed_measure_has_a_leader_phrase():
    phrased = [name for name, measure in MEASURES.items() if measure.leader_phrase]
    assert phrased == [name for name, measure in MEASURES.items() if measure.direction]
