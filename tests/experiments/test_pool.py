from contextlib import closing

import pytest
from support.experiment_runs import CLIFF, make_experiment, serialize_arrays

from tdtui.experiments import pool
from tdtui.learning.jit import compiler, engine
from tdtui.worlds.load import load_world


@pytest.mark.parametrize("is_compiled", [True, False])
def test_results_are_bit_identical_across_threads_and_processes(monkeypatch, is_compiled):
    experiment = make_experiment(20, 13, load_world("windy-stochastic"), smooth=3, alpha=[0.3, 0.5])
    expected = serialize_arrays(experiment.run(core_count=1))
    assert serialize_arrays(experiment.run(core_count=2)) == expected
    started, start = [], pool.WorkerProcess
    monkeypatch.setattr(pool, "WorkerProcess", lambda world: started.append(world) or start(world))
    monkeypatch.setattr(pool, "_SPAWN_SECONDS", 0)
    monkeypatch.setattr(pool, "_MIN_RUNS_FOR_PROCESSES", 0)
    if is_compiled:
        engine.load_kernels(experiment.kernels)
    else:
        monkeypatch.setattr(engine, "can_compile", lambda: False)
    assert serialize_arrays(experiment.run(core_count=3)) == expected
    assert started


@pytest.mark.parametrize(
    ("seconds", "is_cached", "is_warm", "expects_load"),
    [
        (0.1, True, False, False),
        (1, True, False, True),
        (1, False, False, False),
        (1, False, True, True),
        (9, False, False, True),
    ],
)
def test_pool_loads_kernels_only_if_faster_than_interpreting(
    monkeypatch, seconds, is_cached, is_warm, expects_load
):
    loaded = []
    monkeypatch.setattr(engine, "can_compile", lambda: True)
    monkeypatch.setattr(engine, "is_compiled", lambda kernels: False)
    monkeypatch.setattr(engine, "is_compiler_warm", lambda: is_warm)
    monkeypatch.setattr(engine, "load_kernels", loaded.append)
    monkeypatch.setattr(compiler, "list_cache_files", lambda kernel: is_cached)
    with closing(
        pool.BatchPool(CLIFF, make_experiment(1, 1).kernels, 1, 1, in_background=False)
    ) as batch_pool:
        batch_pool.adjust_execution_mode(0.0, estimated_seconds=2 * seconds, finished_run_count=0)
    assert bool(loaded) == expects_load


def test_background_stream_yields_results_during_compilation(monkeypatch):
    monkeypatch.setattr(engine, "can_compile", lambda: True)
    monkeypatch.setattr(engine, "is_compiled", lambda kernels: False)
    monkeypatch.setattr(engine, "load_kernels_in_background", lambda kernels, requester: None)
    monkeypatch.setattr(engine, "is_pending", lambda kernels: True)  # so it never finishes
    stream = make_experiment(50, 100_000, algo=["sarsa", "q-learning"]).stream_progress(
        in_background=True, interval_seconds=0.01
    )
    with closing(stream):
        progress = next(item for item in stream if item.results and item.results[1].runs >= 5)
    assert progress.is_compiling and progress.fraction < 0.01


@pytest.mark.parametrize("bootstrap", ["import time; time.sleep(120)", "raise SystemExit"])
def test_batch_falls_back_to_thread_if_worker_hangs_or_exits(monkeypatch, bootstrap):
    experiment = make_experiment(10, 6)
    expected = serialize_arrays(experiment.run(core_count=1))
    monkeypatch.setattr(engine, "can_compile", lambda: False)
    monkeypatch.setattr(pool, "_SPAWN_SECONDS", 0)
    monkeypatch.setattr("tdtui.experiments.worker_process.PROGRESS_TIMEOUT", 0.3)
    monkeypatch.setattr("tdtui.subprocesses._BOOTSTRAP", bootstrap)
    assert serialize_arrays(experiment.run(core_count=2)) == expected
