import copy
import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import defaultdict

import gymnasium
import numpy as np
import pytest
from support.synthetic_agents import AgentConfig, Cliff, check_trace

from tdtui import Recorder, record
from tdtui.checker.parsing.history_builder import build_history
from tdtui.checker.parsing.trace import read_trace
from tdtui.cli import main
from tdtui.errors import InputError


def test_record_writes_expected_json_lines(path):
    Q = np.zeros((12, 4), np.float32)
    env = record(Cliff(limit=2), Q, path)
    Q[3, 1] = np.inf
    env.reset()
    env.reset()
    env.step(np.int64(0))
    Q[8, 0] = -0.5
    env.step(action=3)
    Q[4, 3] = 2
    env.close()
    table = {"number": "float32", "shape": [12, 4], "fill": 0.0}
    assert list(map(json.loads, path.read_text().splitlines())) == [
        {"format": "tdtui-trace", "version": 1, "environment": "Cliff"},
        {"reset": 8},
        {**table, "q": [[3, 1, "inf"]], "a": 0, "r": -1, "s": 4},
        {"q": [[8, 0, -0.5]], "a": 3, "r": -1, "s": 5, "truncated": True},
        {"q": [[4, 3, 2.0]], "end": True},
    ]


def test_wrapper_forwards_to_environment(path):
    inner = gymnasium.make("CliffWalking-v1")
    env = record(inner, np.zeros((48, 4)), path)
    env.mine = 3
    assert (inner.mine, env.action_space.n, env.unwrapped) == (3, 4, inner.unwrapped)
    assert type(copy.deepcopy(env)) is type(inner)
    outer = gymnasium.wrappers.RecordEpisodeStatistics(env)
    assert outer.reset(seed=1) == (36, {"prob": 1})
    assert outer.step(0)[:4] == (24, -1, False, False)
    outer.close()
    assert read_trace(path).S2 == [24]


def test_snapshot_adds_no_keys_and_draws_no_random_numbers(path):
    Q = defaultdict(lambda: [random.random() for _ in range(4)])
    before = random.getstate(), np.random.get_state()[1].tolist()
    with record(Cliff(3, cells=True), Q, path) as env:
        env.reset()
        env.step(0)
    assert not Q
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_state_mutated_in_place_is_copied(path):
    class Walker:
        def reset(self):
            self.position = np.zeros(2, int)
            return self.position

        def step(self, action):
            self.position[1] += 1
            return self.position, np.float32(1), np.False_

    with record(Walker(), {}, path) as env:
        env.reset()
        env.step("right")
        env.step("right")
    assert read_trace(path).S == [(0, 0), (0, 1)]


def test_record_overwrites_only_trace_files(path):
    AgentConfig(episodes=3).train(path)
    old = record(Cliff(), np.zeros((12, 4)), path)
    old.reset()
    old.step(0)
    AgentConfig(episodes=2).train(path)
    old.step(0)
    old.close()
    assert check_trace(path).episode_count == 2

    original = path.read_bytes()
    with pytest.raises(InputError, match="Q must be"):
        record(Cliff(), "Q", path)
    assert path.read_bytes() == original
    path.write_text("my thesis")
    with pytest.raises(InputError, match="not a trace"):
        record(Cliff(), {}, path)
    assert path.read_text() == "my thesis"


SCRIPT = """
import os, sys
import numpy as np
from tdtui.checker.recorder import record

class Line:
    def reset(self): self.s = 0; return 0
    def step(self, a): self.s += 1; return self.s, -1.0, self.s == 3

Q = np.zeros((4, 1))
env = record(Line(), Q, "mine.trace")
os.chdir("..")
assert not {"rich", "textual", "numba"} & set(sys.modules)
for episode in range(700):
    s, done = env.reset(), False
    while not done:
        s2, r, done = env.step(0)
        if episode == 699 and done:
            %s
        Q[s, 0] += 0.01 * (r + Q[s2, 0] - Q[s, 0])
        s = s2
"""


@pytest.mark.parametrize(
    ("last_statement", "complete", "min_step_count"),
    [("pass", True, 2100), ("1/0", False, 2100), ("os._exit(1)", False, 2100 - 2048)],
)
def test_trace_is_valid_after_any_script_exit(last_statement, complete, min_step_count, path):
    subprocess.run(
        [sys.executable, "-c", SCRIPT % last_statement], cwd=path.parent, capture_output=True
    )
    verdict = check_trace(path, algo="sarsa", alpha=0.01, gamma=1)
    assert read_trace(path).is_complete == complete
    assert verdict.cause is None
    assert verdict.step_count >= min_step_count


def train_in_corridor(recorder, Q, read, write, episodes=30, key=lambda S: S):
    """Run Q-learning without an environment object, on five states that `key` labels."""
    rng = random.Random(0)
    for _ in range(episodes):
        S = 0
        recorder.reset(key(S))
        while S != 4:
            A = rng.randrange(2)
            S2 = max(0, S + (1 if A else -1))
            recorder.step(A, -1, key(S2), S2 == 4)
            best, old = max(read(Q, S2, a) for a in (0, 1)), read(Q, S, A)
            write(Q, S, A, old + 0.1 * (-1 + 0.9 * best - old))
            S = S2
    recorder.close()


def make_accessors(key):
    return lambda Q, S, A: Q[key(S)][A], lambda Q, S, A, value: Q[key(S)].__setitem__(A, value)


class FakeDataFrame:
    """The part of a pandas DataFrame that the recorder uses."""

    def __init__(self):
        self.index = list("01234")
        self.columns = np.arange(2)
        self.values = np.zeros((5, 2))
        self.to_dict = None

    def __getitem__(self, S):
        return self.values[S]


@pytest.mark.parametrize(
    ("table", "state", "key"),
    [
        (lambda: [[0, 0] for _ in range(5)], int, int),
        (FakeDataFrame, int, int),
        (
            lambda: defaultdict(lambda: [0, 0]),
            lambda S: (S / 2, 1),
            lambda S: tuple(np.array([S / 2, 1])),
        ),
        (lambda: defaultdict(lambda: [0, 0]), lambda S: (S, None), lambda S: (S, None)),
        (
            lambda: defaultdict(lambda: [0, 0]),
            lambda S: "terminal" if S == 4 else [S * 40.0, 5.0],
            lambda S: "terminal" if S == 4 else str([S * 40.0, 5.0]),
        ),
        (
            lambda: defaultdict(lambda: [0, 0]),
            lambda S: [S * 40.0, 5.0],
            lambda S: str([S * 40.0, 5.0]),
        ),
        (
            lambda: defaultdict(lambda: np.zeros(2, np.float32)),
            lambda S: (S, "x"),
            lambda S: (S, "x"),
        ),
    ],
)
def test_table_and_key_types_are_supported(table, state, key, path, recwarn):
    train_in_corridor(Recorder(Q := table(), path), Q, *make_accessors(key), key=state)
    assert check_trace(path).settings == {"algo": "q-learning", "alpha": 0.1, "gamma": 0.9}
    assert not recwarn


@pytest.mark.parametrize("table", ["array", "list", "dict", "grid", "cells"])
def test_state_value_tables_are_supported(table, path):
    tables = {"array": np.zeros(12), "list": [0] * 12, "grid": np.zeros((3, 4))}
    V, rng = tables.get(table, defaultdict(float)), random.Random(0)
    with record(Cliff(3, cells=table in ("grid", "cells")), V, path) as env:
        for _ in range(3):
            S, done = env.reset(), False
            while not done:
                S2, R, done = env.step(rng.randrange(4))
                V[S] += 0.25 * (R + 0.5 * V[S2] - V[S])
                S = S2
    assert check_trace(path).settings == {"algo": "td", "alpha": 0.25, "gamma": 0.5}


def test_action_labels_may_differ_from_table_keys(path):
    class Named(Recorder):
        def step(self, A, *rest):
            super().step(["west", "east"][A], *rest)

    train_in_corridor(Named(Q := np.zeros((5, 2)), path), Q, *make_accessors(int))
    assert check_trace(path).settings == {"algo": "q-learning", "alpha": 0.1, "gamma": 0.9}


def test_state_key_mismatch_warns_during_recording(path):
    Q = np.zeros((5, 2))
    with pytest.warns(UserWarning, match="state=f"):
        train_in_corridor(
            Recorder(Q, path), Q, *make_accessors(int), episodes=4, key=lambda S: S + 0.37
        )
    Q = np.zeros((5, 2))
    train_in_corridor(Recorder(Q, path, state=int), Q, *make_accessors(int), key=lambda S: S + 0.37)
    assert check_trace(path).kind == "ok"


@pytest.mark.parametrize(
    "Q", [defaultdict(lambda: [0.0, 0.0], {99: [0.0, 0.0]}), np.zeros((9000, 2))]
)
def test_nonlocal_change_in_large_table_is_recorded(Q, path):
    (read, write), steps = make_accessors(int), iter(range(10**6))

    def write_with_planning(Q, S, A, value):
        write(Q, S, A, value)
        if next(steps) == 1000:
            Q[99][0] -= 1

    train_in_corridor(Recorder(Q, path), Q, read, write_with_planning, episodes=100)
    step = re.search(r"2 at step ([\d,]+)", check_trace(path).undecided_reason)[1]
    assert 1000 < int(step.replace(",", "")) <= 1000 + 257


def test_autoreset_environment_is_supported(path):
    Q, rng = np.zeros((16, 4)), random.Random(0)
    lake = gymnasium.wrappers.Autoreset(gymnasium.make("FrozenLake-v1"))
    with record(lake, Q, path) as env:
        S, endings = env.reset(seed=0)[0], 0
        for _ in range(2000):
            S2, R, terminated, _, _ = env.step(A := rng.randrange(4))
            Q[S, A] += 0.1 * (R + 0.9 * Q[S2].max() * (not terminated) - Q[S, A])
            S, endings = S2, endings + terminated
    verdict = check_trace(path, algo="q-learning", alpha=0.1, gamma=0.9)
    assert (verdict.kind, verdict.episode_count) == ("ok", endings + 1)


def test_record_rejects_unsupported_environment(path):
    with pytest.raises(InputError, match="vector environment"):
        record(gymnasium.make_vec("FrozenLake-v1", 2), np.zeros((16, 4)), path)
    with pytest.raises(InputError, match=r"Recorder\(Q, path\)"):
        record(lambda S, A: (S, 0), np.zeros((16, 4)), path)


def test_recording_error_warns_and_training_continues(path):
    tables = [np.zeros((12, 4))]
    env = record(Cliff(3), lambda: tables[-1], path)
    env.reset()
    env.step(0)
    tables.append(np.zeros((13, 4)))
    with pytest.warns(UserWarning, match="stopped recording.*shape changed"):
        assert [env.step(0) for _ in range(3)] == [(0, -1, False)] * 3
    assert read_trace(path).S2 == [4]


def find_python38():
    """Return the path of `python3.8`. Skip the test if it does not run, or fail it in CI."""
    if executable := shutil.which("python3.8"):
        # A version manager's shim can be on PATH and still fail.
        probe = [executable, "-c", "import sys; print(sys.version_info[:2], sys.executable)"]
        output = subprocess.run(probe, capture_output=True, text=True, timeout=60).stdout
        if output.startswith("(3, 8) "):
            return output.removeprefix("(3, 8) ").strip()
    stop_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop_test("no working python3.8 on PATH; .ci/run installs one")


@pytest.fixture(params=["current", "3.8"])
def run_standalone(request, path):
    """Return a function that runs a script beside the recorder file, without site-packages."""
    executable = find_python38() if request.param == "3.8" else sys.executable
    assert main(["recorder", str(path.parent / "tdtui_record.py")]) == 0

    def run_script(script):
        command = [executable, "-ES", "-W", "error", "-c", script]
        subprocess.run(command, cwd=path.parent, check=True, timeout=60)

    return run_script


def test_recorder_source_is_ascii(capsys):
    assert main(["recorder"]) == 0
    source = capsys.readouterr().out
    assert source.isascii()
    assert "def record(" in source


STANDALONE_SCRIPT = """
import random
from collections import defaultdict
from tdtui_record import Recorder

Q, rng = {table}, random.Random(0)
recorder = Recorder(Q, "mine.trace")
for episode in range(30):
    S = 0
    recorder.reset(S)
    while S < 4:
        A = rng.randrange(2)
        S2 = S + 1 if A else max(S - 1, 0)
        recorder.step(A, -1, S2, S2 == 4)
        best = max({entry} for S, A in [(S2, 0), (S2, 1)])
        {entry} += 0.25 * (-1 + 0.9 * best - {entry})
        S = S2
recorder.close()
"""


@pytest.mark.parametrize(
    ("table", "entry"),
    [
        ("[[0.0, 0.0] for _ in range(5)]", "Q[S][A]"),
        ("defaultdict(float)", "Q[S, A]"),
        ("defaultdict(lambda: [0.0, 0.0])", "Q[S][A]"),
        ("defaultdict(lambda: {0: 0.0, 1: 0.0})", "Q[S][A]"),
    ],
)
def test_standalone_recorder_supports_standard_library_tables(table, entry, path, run_standalone):
    run_standalone(STANDALONE_SCRIPT.format(table=table, entry=entry))
    verdict = check_trace(path)
    assert (verdict.kind, verdict.episode_count) == ("ok", 30)
    assert verdict.settings == {"algo": "q-learning", "alpha": 0.25, "gamma": 0.9}


def test_standalone_recorder_needs_no_packages(path, run_standalone):
    script = SCRIPT.replace("tdtui.checker.recorder", "tdtui_record").replace("s, 0]", "s][0]")
    script = script.replace("import numpy as np", "").replace("s2, 0]", "s2][0]")
    script = script.replace("np.zeros((4, 1))", "[[0] for _ in range(4)]") % "pass"
    run_standalone(script)
    verdict = check_trace(path, algo="sarsa", alpha=0.01, gamma=1)
    assert (verdict.kind, verdict.step_count) == ("ok", 2100)


@pytest.mark.parametrize(
    ("table", "state", "entry"),
    [
        (np.zeros((2, 5, 3)), lambda S: (S, 1), lambda S, A: (A, S, 1)),
        (np.zeros((9000, 2)), int, lambda S, A: (S, A)),
        (np.random.default_rng(0).random((90, 90, 2)), lambda S: (S, 7), lambda S, A: (S, 7, A)),
        (np.ones((9000, 2), np.float32), int, lambda S, A: (S, A)),
        (np.zeros((9000, 2), order="F"), int, lambda S, A: (S, A)),
        (np.zeros((2, 900)), int, lambda S, A: (A, S)),
    ],
    ids=[
        "action first",
        "large",
        "large and random",
        "float32",
        "by columns",
        "large, action first",
    ],
)
def test_array_layouts_are_supported(table, state, entry, path, recwarn):
    Q = table.copy(order="K")
    Q[entry(4, 0)] = Q[entry(4, 1)] = 0

    def write(Q, S, A, value):
        Q[entry(S, A)] = value

    train_in_corridor(Recorder(Q, path), Q, lambda Q, S, A: Q[entry(S, A)], write, 100, state)
    assert check_trace(path).settings == {"algo": "q-learning", "alpha": 0.1, "gamma": 0.9}
    history = build_history(read_trace(path))
    last = history.get_table_at(len(history))[history.states.index(state(3))]
    assert last.tolist() == [Q[entry(3, 0)], Q[entry(3, 1)]]
    assert not recwarn


def test_tuple_actions_are_supported(path):
    class Board(Recorder):
        def step(self, A, *rest):
            super().step((0, A), *rest)

    def write(Q, S, A, value):
        Q[f"board {S}"][0, A] = value

    Q, name = defaultdict(lambda: np.zeros((1, 2))), "board {}".format
    train_in_corridor(Board(Q, path), Q, lambda Q, S, A: Q[name(S)][0, A], write, key=name)
    assert check_trace(path).settings == {"algo": "q-learning", "alpha": 0.1, "gamma": 0.9}


@pytest.mark.parametrize("to_key", [None, tuple])
@pytest.mark.parametrize("make_position", [list, np.array])
@pytest.mark.parametrize("is_in_place", [False, True])
def test_first_in_place_change_of_observation_is_recorded(is_in_place, make_position, to_key, path):
    position = make_position([0, 0])
    with Recorder(np.zeros((1, 3, 2)), path, to_key) as recorder:
        recorder.reset(position)
        recorder.step(0, -1, position)  # the same object, but unchanged
        for column in (1, 2):
            position = position if is_in_place else position.copy()
            position[1] = column
            recorder.step(1, -1, position)
    trace = read_trace(path)
    assert (trace.S2, trace.mutation_step) == ([(0, 0), (0, 1), (0, 2)], 1 if is_in_place else None)
