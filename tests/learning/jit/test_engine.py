"""Batched, single-step and compiled execution all give the same bits."""

import os
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.lockstep import capture_state

import tdtui
from tdtui.algorithms import ALGORITHMS, Algorithm, register_algorithm
from tdtui.learning import allocation, formula
from tdtui.learning.jit import engine
from tdtui.learning.kernel.policy import compute_expected_value
from tdtui.learning.kernel.update import update_value
from tdtui.learning.learner import Learner
from tdtui.learning.serialization import get_generator_state, get_tables
from tdtui.settings import Settings
from tdtui.worlds.load import load_world

every_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)
needs_numba = pytest.mark.skipif(not engine.is_numba_installed(), reason="needs the fast extra")

WORLD = replace(load_world("cliff"), rows=("S..H.", "..X..", "SCC.G"), slip=0.2)
SETTINGS_CASES = [
    Settings(alpha=0.3, gamma=0.9, max_steps=25, planning=3, seed=5),
    Settings(max_steps=30, trace="accumulating").replace_values(
        {"n": "inf", "alpha-decay": "visits", "epsilon-decay": 0.99}
    ),
]


def capture_learned_state(learner):
    totals = [
        learner.get_totals(name)[: learner.episode_count + 1]
        for name in ("return", "length", "falls")
    ]
    return [
        array.tobytes() for array in (*get_tables(learner).values(), *totals)
    ], get_generator_state(learner)


@every_algorithm
@pytest.mark.parametrize("settings", SETTINGS_CASES)
def test_batching_copying_and_recording_do_not_affect_results(algo, settings):
    settings, rng = replace(settings, algo=algo), random.Random(1)
    batched, incremental = Learner(WORLD, settings, records_steps=False), Learner(WORLD, settings)
    batched.advance(target_episode_count=60)
    while incremental.episode_count < 60:
        incremental.advance(rng.choice([1, 1, 2, 7, 50]), target_episode_count=60)
        incremental, original = incremental.copy(), incremental
        original.advance(3)
    assert capture_learned_state(incremental) == capture_learned_state(batched)


@pytest.mark.parametrize("seed", [0, 1, 77, 10**15])
def test_generator_matches_numpy_jumped_stream(seed):
    expected = np.random.Generator(np.random.PCG64(0).jumped(seed))
    assert allocation.create_generator(seed).random(5).tolist() == expected.random(5).tolist()


def test_totals_accumulate_return_length_and_falls():
    learner, totals = Learner(WORLD, Settings(max_steps=3)), [(0, 0, 0)]
    total_reward = fall_count = 0
    while learner.episode_count < 1_100:  # past the initial capacity of the totals
        learner.advance(1)
        total_reward, fall_count = (
            total_reward + learner.record.step.R,
            fall_count + (learner.record.step.R == -100),
        )
        if learner.episode_count == len(totals):
            totals.append((total_reward, learner.step_count, fall_count))
    recorded = [learner.get_totals(name)[:1_101] for name in ("return", "length", "falls")]
    assert list(zip(*recorded, strict=True)) == totals


@needs_numba
@every_algorithm
def test_compiled_matches_interpreted_bit_for_bit(algo, monkeypatch):
    def run_variant(settings):
        learner = Learner(WORLD, replace(settings, algo=algo))
        learner.advance(700)
        learner.force_next_action(1)
        learner.advance(300)
        learner.set_policy_frozen(True)
        learner.advance(300)
        return capture_state([learner]), learner.kernels

    with monkeypatch.context() as nothing_compiled:
        nothing_compiled.setattr(engine, "_compiled", {})
        interpreted = [run_variant(settings) for settings in SETTINGS_CASES]
    engine.load_kernels(kernels := interpreted[0][1])
    assert engine.is_compiled(kernels)
    assert [run_variant(settings) for settings in SETTINGS_CASES] == interpreted


class CheckedView:
    """An array that rejects negative indices, which compiled code would read out of bounds."""

    def __init__(self, array):
        self.data, self.shape = array.data, array.shape

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        assert (min(index) if isinstance(index, tuple) else index) >= 0
        return self.data[index]

    def __setitem__(self, index, value):
        assert (min(index) if isinstance(index, tuple) else index) >= 0
        self.data[index] = value


@every_algorithm
@pytest.mark.parametrize("leader", [None, Settings("q-learning", epsilon=0.5, max_steps=25)])
def test_loop_uses_no_negative_index(algo, leader, monkeypatch):
    to_memoryviews = engine.to_memoryviews
    monkeypatch.setattr(engine, "_compiled", {})
    monkeypatch.setattr(
        engine,
        "to_memoryviews",
        lambda data: CheckedView(data) if isinstance(data, np.ndarray) else to_memoryviews(data),
    )
    learner = Learner(WORLD, replace(SETTINGS_CASES[0], algo=algo, leader=leader))
    learner.advance(300)
    assert learner.step_count == 300 and learner.episode_count > 10


def apply_half_sarsa_update(agent, step):
    S, A, R, S2, A2, terminal, _ = step
    Q, gamma = agent.values, agent.params.gamma
    next_value = 0.0 if terminal else (Q[S2, A2] + compute_expected_value(agent, Q, S2)) / 2
    update_value(agent, Q, S, A, R + gamma * next_value)


def test_registered_algorithm_runs_compiles_and_records_steps():
    register_algorithm(
        Algorithm(
            "half",
            "Half",
            "",
            "mix(S′)",
            True,
            needs_next_action=True,
            rule=apply_half_sarsa_update,
        )
    )
    settings = Settings().replace_values({"algo": "half", "epsilon": 0, "gamma": 0.5})
    learner = Learner(load_world("cliff"), settings)
    learner.values[:] = [-2, -8, -8, -8]
    learner.advance(1)
    equation = str(formula.build_target_equation(learner.record.updates[0]))
    assert equation == "target = R + γ·mix(S′) = −1 + 0.5·(−2.00) = −2.00"
    other = learner.copy()
    learner.advance(500)
    engine.load_kernels(learner.kernels)
    other.advance(500)
    assert engine.is_compiled(learner.kernels) == engine.is_numba_installed()
    assert capture_state([other]) == capture_state([learner])


COMPARISON_SCRIPT = """
import os, sys
from pathlib import Path
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.settings import Settings
from tdtui.worlds.load import load_world

def train_learner():
    run = Learner(load_world("cliff"), Settings(), records_steps=False)
    run.advance(300)
    return run

def compile_and_compare():
    engine._compiled.clear()
    engine.load_kernels(interpreted.kernels)
    assert (train_learner().values == interpreted.values).all(), "stale"

interpreted = train_learner()
for name, old, new in zip(*[iter(sys.argv[1:])] * 3):
    source = Path("tdtui/learning", name)
    text = source.read_text("utf-8")
    assert old in text
    source.write_text(text.replace(old, new, 1), "utf-8")
compile_and_compare()
if "CORRUPT_CACHE" in os.environ:
    for file in (cache_files := list(Path().rglob("*.nb?"))):
        file.write_bytes(b"")
    compile_and_compare()
    assert any(file.stat().st_size for file in cache_files if file.suffix == ".nbi")
print(interpreted.values.sum(), engine.is_compiled(interpreted.kernels))
"""


def compare_in_subprocess(directory, *edit, **variables):
    """Compare interpreted and compiled results, applying `edit` between import and compilation."""
    command = [sys.executable, "-B", "-c", COMPARISON_SCRIPT, *edit]
    process = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, env=os.environ | variables
    )
    assert process.returncode == 0, process.stderr
    total, compiled = process.stdout.split()
    return total, compiled == "True", process.stderr


@needs_numba
def test_stale_or_corrupt_cache_is_ignored(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    ignore_cache = shutil.ignore_patterns("*.nb*", "*.pyc.*")  # the latter are being written
    shutil.copytree(Path(tdtui.__file__).parent, tmp_path / "tdtui", ignore=ignore_cache)
    original = compare_in_subprocess(
        tmp_path, "kernel/update.py", "target - Q[S, A])", "target - Q[S, A] - 1)"
    )
    edited = compare_in_subprocess(tmp_path, CORRUPT_CACHE="1")
    assert edited[0] != original[0] and edited[1:] == original[1:] == (True, "")


@needs_numba
def test_broken_numba_warns_once_and_falls_back_to_interpreter(tmp_path):
    _, compiled, stderr = compare_in_subprocess(tmp_path, NUMBA_DISABLE_JIT="1")
    line = "tdtui: numba cannot be used, so learning is slower: {}.\n"
    assert (compiled, stderr) == (False, line.format("NUMBA_DISABLE_JIT is set"))
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 2.0 or less.')")
    assert compare_in_subprocess(tmp_path)[1:] == (
        False,
        line.format("Numba needs NumPy 2.0 or less"),
    )
