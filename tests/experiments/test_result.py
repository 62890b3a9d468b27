import numpy as np
import pytest
from support.experiment_runs import CLIFF, get_episode_returns, make_experiment, train_learners

from tdtui.experiments.result import compute_t_critical
from tdtui.solver.path import find_greedy_path
from tdtui.worlds.load import load_world

DIVERGING_SETTINGS = {"algo": ["sarsa-lambda"], "lambda": [0.93], "trace": ["accumulating"]}


def test_result_statistics_match_direct_computation():
    [result] = make_experiment(60, 11, smooth=4).run()
    learners = train_learners(CLIFF, result.settings, 60, 11)
    returns = get_episode_returns(learners, 60)
    smooth = np.array([returns[:, max(0, i - 2) : i + 2].mean(axis=1) for i in range(60)]).T
    for values, curve in ((returns, result.curve()), (smooth, result.curve(smoothed=True))):
        assert curve.mean == pytest.approx(values.mean(axis=0))
        margin = 2.2281 * values.std(axis=0, ddof=1) / 11**0.5
        assert curve.high - curve.mean == pytest.approx(margin, rel=1e-3)
    assert result.early.mean == pytest.approx(returns[:, :12].mean())
    assert result.late.mean == pytest.approx(returns[:, -12:].mean())
    assert result.falls.mean == pytest.approx(np.mean([learner.fall_count for learner in learners]))
    assert result.mean_length.sum() * 11 == pytest.approx(result.steps)
    paths = [find_greedy_path(CLIFF.table, learner.values) for learner in learners]
    assert result.greedy_steps == [path.steps for path in paths]
    assert result.loop_share == np.mean([path.outcome == "loops" for path in paths])
    assert list(result.seeds) == np.argsort(returns.sum(axis=1))[[10, 5, 0]].tolist()


def test_seeds_are_ranked_by_length_if_returns_are_constant():
    [result] = make_experiment(3, 5, load_world("maze")).run()
    assert list(result.seeds) == np.argsort(result.each["steps"])[[0, 2, 4]].tolist()


@pytest.mark.parametrize(
    ("degrees_of_freedom", "t"), [(1, 12.706), (4, 2.776), (5, 2.571), (30, 2.042)]
)
def test_t_critical_matches_tabulated_value(degrees_of_freedom, t):
    assert compute_t_critical(degrees_of_freedom) == pytest.approx(t, abs=0.003)


def test_diverged_runs_are_counted_and_excluded_from_means():
    [result] = make_experiment(12, 12, **DIVERGING_SETTINGS).run()
    learners = train_learners(CLIFF, result.settings, 12, 12)
    finite_learners = [learner for learner in learners if not learner.has_diverged]
    assert 0 < result.diverged == 12 - len(finite_learners) < 12
    assert result.diverged_seeds == [
        learner.settings.seed for learner in learners if learner.has_diverged
    ]
    assert result.mean_return == pytest.approx(
        get_episode_returns(finite_learners, 12).mean(axis=0)
    )
    assert result.steps == sum(learner.step_count for learner in learners)
