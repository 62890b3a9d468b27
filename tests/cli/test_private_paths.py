"""No file that tdtui writes for sharing names the directory of its inputs."""

import json
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import tdtui
from tdtui.cli import main
from tdtui.learning.user_rules.loading import load_rule
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, save_run
from tdtui.worlds.variant_builder import build_variants

MARKER = "zq marker"
RULE = """
def update(Q, S, A, R, S2, alpha, gamma):
    Q[S, A] += alpha * (R + gamma * Q[S2].max() - Q[S, A])
"""


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / MARKER
    directory.mkdir()
    (directory / "pond.txt").write_text("S.G\n...")
    (directory / "route.txt").write_text(">>G\n^^^")
    (directory / "rule.py").write_text(RULE)
    (directory / "broken.py").write_text("def update(:")
    (directory / "damaged.trace").write_text("not a trace")
    return directory


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def record_trace(directory):
    env = gymnasium.make("tdtui.gym:tdtui/Grid-v0", world=str(directory / "pond.txt"))
    Q = np.zeros((6, 4))
    env = tdtui.record(env, Q, directory / "agent.trace")
    state, _ = env.reset(seed=0)
    for _ in range(2):
        next_state, reward, *_ = env.step(1)
        Q[state, 1] += 0.5 * reward
        state = next_state
    env.close()
    return directory / "agent.trace"


def test_run_and_solve_write_base_names(input_directory, capsys):
    world, policy, rule = (
        str(input_directory / name) for name in ("pond.txt", "route.txt", "rule.py")
    )
    outputs = ["--json", "--csv", "out.csv", "--plot", "out.svg"]
    arguments = ["run", world, "--algo", rule, "td", "--policy", policy, "--episodes", "3"]
    assert main([*arguments, *outputs]) == 0
    assert main(["solve", world, "--policy", policy, "--json"]) == 0
    stdout = capsys.readouterr().out
    assert [json.loads(line)["world"] for line in stdout.splitlines()] == ["pond.txt"] * 2
    assert MARKER not in stdout + Path("out.csv").read_text() + Path("out.svg").read_text()


def test_trace_and_check_write_base_names(input_directory, capsys):
    trace = record_trace(input_directory)
    assert json.loads(trace.read_text().splitlines()[0])["world"]["name"] == "pond.txt"
    names = ["agent.trace", "damaged.trace", "missing.trace", "broken.py"]
    paths = [str(input_directory / name) for name in names]
    main(["check", *paths, "--json", "--csv", "marks.csv"])
    stdout = capsys.readouterr().out
    assert [result["file"] for result in json.loads(stdout)["results"]] == names
    main(["check", *paths])
    main(["check", str(trace)])
    stdout += capsys.readouterr().out
    assert MARKER not in stdout + trace.read_text() + Path("marks.csv").read_text()


def test_saved_run_reopens_with_its_rule_and_without_paths(input_directory):
    world = tdtui.load_world(input_directory / "pond.txt")
    rule = load_rule(input_directory / "rule.py")
    settings_by_name = {"algo": [rule.name, "td"], "policy": [str(input_directory / "route.txt")]}
    run = Run.of(world, build_variants(world, settings_by_name))
    run.forward(20)
    save_run(run, "new.tdrun")
    assert MARKER.encode() not in read_archive("new.tdrun")["run.json"]
    reopened = finish(open_run("new.tdrun"))
    reopened.forward(5)
    run.forward(5)
    assert np.array_equal(reopened.lanes[0].values, run.lanes[0].values)


@pytest.mark.parametrize("directory", [f"/home/{MARKER}/", f"C:\\Users\\{MARKER}\\"])
def test_resaving_drops_path_written_by_older_version(input_directory, directory):
    world = tdtui.load_world(input_directory / "pond.txt")
    save_run(Run.of(world, build_variants(world, {})), "new.tdrun")
    members = read_archive("new.tdrun")
    old_name = json.dumps(f"{directory}pond.txt").encode()
    members["run.json"] = members["run.json"].replace(b'"pond.txt"', old_name)
    with zipfile.ZipFile("old.tdrun", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    run = finish(open_run("old.tdrun"))
    assert MARKER in run.world.name
    save_run(run, "resaved.tdrun")
    assert read_archive("resaved.tdrun") == read_archive("new.tdrun")
