import subprocess
import sys
import threading
import tracemalloc

import psutil
import pytest
from support.experiment_runs import (
    CLIFF,
    make_experiment,
    serialize_arrays,
    train_learners,
)

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError
from tdtui.learning.jit import engine


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_run_i_matches_learner_with_seed_plus_i(algo):
    [result] = make_experiment(8, 3, algo=[algo], seed=[7], planning=[1]).run()
    learners = train_learners(CLIFF, result.settings, 8, 3)
    assert result.each["steps"].tolist() == [learner.step_count for learner in learners]
    assert result.first_run.values.tobytes() == learners[0].values.tobytes()


def test_partial_results_cover_every_variant_and_are_not_mutated():
    experiment = make_experiment(10, 20, algo=["sarsa", "q-learning"])
    snapshots = [
        (progress, serialize_arrays(progress.results))
        for progress in experiment.stream_progress(interval_seconds=0)
    ]
    runs = [
        [result.runs for result in progress.results]
        for progress, _ in snapshots
        if progress.results
    ]
    assert runs == sorted(runs) and runs[0] == [1, 1] and runs[-1] == [20, 20]
    assert [progress.is_done for progress, _ in snapshots] == [False] * (len(snapshots) - 1) + [
        True
    ]
    assert all(serialize_arrays(progress.results) == original for progress, original in snapshots)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_cancellation_stops_mid_run_and_leaks_no_thread_or_process(monkeypatch, is_compiled):
    if not is_compiled:
        monkeypatch.setattr(engine, "can_compile", lambda: False)
    before, cancel = (set(threading.enumerate()), psutil.Process().children()), threading.Event()
    for progress in make_experiment(10_000_000, 50, epsilon=[1]).stream_progress(
        cancel, core_count=2
    ):
        assert not progress.is_done
        if progress.fraction:
            cancel.set()
    assert set(threading.enumerate()) <= before[0]
    assert set(psutil.Process().children()) <= set(before[1])


def test_memory_does_not_grow_with_runs_times_episodes():
    pytest.importorskip("numba")
    engine.load_kernels(make_experiment(1, 1).kernels)

    def measure_peak_bytes(runs):
        tracemalloc.start()
        make_experiment(10_000, runs, **{"max-steps": [1]}).run(core_count=1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(400) - measure_peak_bytes(40) < 0.1 * 360 * 10_000 * 8


def test_small_experiment_does_not_import_numba():
    code = (
        "import sys, tdtui; assert 'numpy' not in sys.modules; "
        "tdtui.run('cliff', episodes=20); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_experiment_over_storage_limit_is_rejected():
    with pytest.raises(InputError, match="5 variants of 10,000,000 episodes"):
        make_experiment(10_000_000, 1, seed=range(5))
