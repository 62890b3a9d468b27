"""The compiled loop over seeds, against NumPy's generator and separate interpreted learners."""

from dataclasses import replace

import numpy as np
import pytest

from tdtui import load_world
from tdtui.learning import seed_runs
from tdtui.learning.budget import Budget
from tdtui.learning.jit import engine, generator
from tdtui.learning.learner import Learner
from tdtui.learning.seed_runs import MetricOptions, list_required_kernels, run_seeds
from tdtui.settings import Settings
from tests.support.user_rules import needs_numba

WORLD = replace(load_world("cliff"), rows=("S..H.", "..X..", "SCC.G"), slip=0.2)
SEEDS = [5, 6, 7, 7, 10**15 - 1, 10**15, 0]


def test_seed_states_and_draws_equal_numpys():
    for seed, state in zip(SEEDS, generator.compute_seed_states(SEEDS), strict=True):
        expected = np.random.Generator(np.random.PCG64(0).jumped(seed))
        rng = generator.CompiledGenerator(np.zeros(4, np.uint64))
        generator.export_state(expected, rng)
        assert rng.words[:2].tolist() == state.tolist()
        with np.errstate(over="ignore"):
            draws = [generator.draw_uniform(rng) for _ in range(100)]
        assert draws == expected.random(100).tolist()


def run_compiled(settings, budget, metric_options=None, **options):
    kernels = list_required_kernels(WORLD, settings, bool(metric_options), budget.is_in_steps)
    engine.load_kernels(kernels)
    assert engine.is_compiled(kernels)
    return run_seeds(WORLD, settings, SEEDS, budget, metric_options, **options)


@needs_numba
@pytest.mark.parametrize("batch_updates", [2_000_000, 50, 14])
@pytest.mark.parametrize(
    "settings",
    [
        Settings("sarsa", epsilon=0.5, epsilon_decay=0.9, alpha_decay="visits", q0=1),
        Settings("sarsa", alpha=1, q0=2e9, max_steps=5),  # some seeds diverge
        Settings("dyna-q"),
    ],
    ids=["decays", "divergence", "model"],
)
def test_chained_runs_equal_separate_learners(settings, batch_updates, monkeypatch):
    monkeypatch.setattr(seed_runs, "_COMPILED_BATCH_UPDATES", batch_updates)
    progress = []
    runs = run_compiled(settings, Budget(10), on_progress=progress.append)
    assert sum(progress) == 10 * len(SEEDS) and min(progress) >= 0
    assert (len(progress) == 2) == (batch_updates > 50)  # the first run, and then all the others
    assert runs.has_diverged.any() == (settings.q0 > 1) and not runs.has_diverged.all()
    for run, seed in enumerate(SEEDS):
        learner = Learner(WORLD, replace(settings, seed=seed), records_steps=False)
        learner.advance(target_episode_count=10)
        assert runs.values[run].tobytes() == learner.values.tobytes()
        assert runs.step_counts[run] == learner.step_count
        assert runs.has_diverged[run] == learner.has_diverged
        for name, totals in runs.totals.items():
            expected = np.zeros(11) if learner.has_diverged else learner.get_totals(name)[:11]
            assert totals[run].tolist() == expected.tolist()
        assert run or runs.first_run_visits.tolist() == learner.visits.tolist()


@needs_numba
def test_chained_runs_with_a_step_budget_equal_interpreted_runs(monkeypatch):
    monkeypatch.setattr(seed_runs, "_COMPILED_BATCH_UPDATES", 150)
    arguments = Budget(60, "step"), MetricOptions(records_start_value=True)
    runs = run_compiled(Settings("sarsa"), *arguments)
    monkeypatch.setattr(engine, "_compiled", {})
    expected = run_seeds(WORLD, Settings("sarsa"), SEEDS, *arguments)
    np.testing.assert_equal(vars(runs), vars(expected))
