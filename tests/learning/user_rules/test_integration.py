"""User rules in runs, races, saved runs, commands and the Python API."""

import ast
import hashlib
import json
import linecache
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tdtui
from tdtui.algorithms import ALGORITHMS, VERSIONS, RuleId, register_algorithm
from tdtui.cli import main
from tdtui.errors import InputError
from tdtui.learning.seed_runs import run_seeds
from tdtui.learning.user_rules import templates
from tdtui.learning.user_rules.loading import load_rule, register_rule_functions
from tdtui.settings import Settings, share_transitions, variants
from tdtui.timeline.breakpoints import parse_breakpoint
from tdtui.timeline.edits import Change, Drive, EditWorld
from tdtui.timeline.jobs import finish
from tdtui.timeline.replay import is_other_version, rebuild, replay_with_rule_version
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, save_run
from tdtui.worlds.load import load_world

CLIFF = load_world("cliff")
SARSA, SIGMA, TRACES = map(templates.read_template, ("sarsa", "q-sigma", "true-online-sarsa"))


def make_rule_run(*algorithms, **settings):
    names = [getattr(algorithm, "name", algorithm) for algorithm in algorithms]
    return Run.of(CLIFF, [Settings().replace_values({"algo": name, **settings}) for name in names])


def capture_tables(run):
    return [(lane.step_count, lane.values.tobytes()) for lane in run.lanes]


def unregister_rule(algorithm):
    del ALGORITHMS[algorithm.name], VERSIONS[algorithm.name]


def test_rule_parameter_multiplies_only_the_rules_that_have_it(load_source):
    rule = load_source(SIGMA)
    combinations = variants(CLIFF, {"algo": ["sarsa", rule.name], "sigma": ["0", "1"]})
    assert [variant["sigma"] for variant in combinations[1:]] == [
        0,
        1,
    ] and "sigma" not in combinations[0].used_keys
    assert Settings().replace_values(combinations[1].to_data()) == combinations[1]
    with pytest.raises(InputError, match="Did you mean sigma"):
        variants(CLIFF, {"sigmas": [1]})


def test_rule_parameter_is_an_integer_only_if_used_as_one(load_source):
    rule = load_source("def update(Q, n=3, c=2):\n    for _ in range(n):\n        Q[0, 0] += c")
    run = make_rule_run(rule, n=2, c=0.25)
    run.forward(10)
    assert run.lanes[0].values[0, 0] == 5
    with pytest.raises(InputError, match="whole number"):
        make_rule_run(rule, n=2.5)


def test_files_with_the_same_name_get_different_titles(load_source):
    Path("b").mkdir()
    assert [load_source(SARSA, name).title for name in ("a.py", "b/a.py")] == ["a.py", "b/a.py"]


def test_versions_are_matched_by_rule_id_and_not_by_title(write_source):
    first, second = (
        load_rule(write_source(f"def learn(Q): Q[0, 0] = {n}") + ":learn") for n in (1, 2)
    )
    assert first.rule_id == RuleId("mine.py", "learn") == RuleId.parse(second.unversioned_name)
    assert first.is_version_of(second) and first.digest != second.digest

    namesake = replace(second, title="SARSA")
    assert namesake.is_user_defined and not ALGORITHMS["sarsa"].is_user_defined
    assert Settings("sarsa").replace_rule_version(namesake).algo == "sarsa"
    assert Settings(first.name).replace_rule_version(namesake).algo == second.name


def test_manual_actions_and_shared_transitions_match_the_builtin(load_source):
    rule = load_source(SARSA)
    run = Run.of(CLIFF, share_transitions([Settings(q0=2), Settings(rule.name, q0=2)]))
    run.forward(700)
    for action in (0, 1, 1, 2):
        run.apply(Drive(action))
    run.forward(700)
    assert run.episode_count and capture_tables(run)[0] == capture_tables(run)[1]


def test_rewinding_restores_rule_tables_across_edits(load_source):
    run = make_rule_run(
        load_source(TRACES), load_source(templates.read_template("softmax-sarsa"), "soft.py")
    )
    snapshots = {}
    taller = replace(CLIFF, rows=("." * 12, *CLIFF.rows))
    for edit in (Change("temperature", 3), EditWorld(taller), Change("algo", "sarsa", 1)):
        run.forward(150)
        snapshots[run.tick] = capture_tables(run)
        run.forward(1)
        run.apply(edit)
    for tick, expected in snapshots.items():
        finish(run.seek(tick))
        assert capture_tables(run) == expected
    assert run.lanes[0].eligible_pairs.kind == "traces"


def test_update_breakpoint_fires_on_any_entry_that_the_rule_writes(load_source):
    run = make_rule_run(
        load_source("def update(Q, S, A, R):\n    if R < -1:\n        Q[0, 1] -= 1")
    )
    run.add_breakpoint(parse_breakpoint("update=0,0", CLIFF))
    assert run.forward(1000, use_breakpoints=True).reason == "breakpoint"
    lane = run.lanes[0]
    assert lane.fall_count == 1 and lane.record.step.has_fallen
    assert [(line.line_number, len(line.changes)) for line in lane.record.source_lines] == [
        (2, 0),
        (3, 1),
    ]


def test_replay_uses_the_new_version_and_the_old_run_keeps_the_old_one(load_source):
    old = make_rule_run("q-learning", "sarsa")
    old.forward(50)
    old.apply(Change("algo", load_source(SARSA).name, 1))
    finish(old.seek_episode(20))
    end, tick = capture_tables(old), old.tick
    new = finish(replay_with_rule_version(old, load_source(templates.read_template("q-learning"))))

    expected = make_rule_run("q-learning", "sarsa")
    expected.forward(50)
    expected.apply(Change("algo", "q-learning", 1))
    finish(expected.seek_episode(20))
    assert capture_tables(new) == capture_tables(expected) != end
    assert (
        np.array_equal(new.previous_lanes[1].values, old.lanes[1].values)
        and 0 not in new.previous_lanes
    )
    finish(old.seek(0))
    finish(old.seek(tick))
    assert capture_tables(old) == end


@pytest.mark.parametrize(
    ("preamble", "line", "expected"),
    [
        ("t = 0", "global t; t += 1", "state of its own, in t"),
        ("seen = {}", "seen[S] = R", "in seen"),
        ("counts = np.zeros(48)", "counts[S] += 1", "in counts"),
        ("", "update.last = S", "in update.last"),
        ("class Box: t = 0\nbox = Box()", "box.t += 1", "in box"),
        ("", "np.random.rand()", "random numbers"),
        ("from random import random", "random()", "random numbers"),
        ("own = np.random.default_rng(0)", "own.random()", "random numbers"),
        ("def noise(): return np.random.default_rng().normal()", "noise()", "random numbers"),
    ],
)
def test_stateful_or_random_rule_cannot_be_rewound(load_source, preamble, line, expected):
    run = make_rule_run(
        "sarsa", load_source(f"{preamble}\ndef update(Q, S, A, R):\n    {line}\n    Q[S, A] += R")
    )
    run.forward(60)
    with pytest.raises(InputError, match=expected):
        finish(run.seek(10))
    assert run.tick == 60


def test_nondeterminism_in_a_library_is_detected_by_running_twice(load_source):
    run = make_rule_run(
        load_source("import os\ndef update(Q, S, A):\n    Q[S, A] -= os.urandom(1)[0]")
    )
    run.forward(60)
    with pytest.raises(InputError, match="two runs from the same seed differ"):
        finish(run.seek(10))


def test_constants_and_helpers_are_not_state(load_source):
    preamble = "import statistics\nBONUS = np.ones(4)\nNAMES = {0: 1}\n"
    preamble += "def worth(a): return BONUS[a] * statistics.mean([NAMES[0]])\n"
    run = make_rule_run(
        load_source(preamble + "def update(Q, S, A, rng):\n    Q[S, A] -= worth(A) * rng.random()")
    )
    run.forward(60)
    finish(run.seek(10))
    assert run.tick == 10


def test_saved_run_does_not_load_its_rule_and_rebuilds_history_once_loaded(load_source):
    rule = load_source(TRACES.replace("lam)", "lam, k=1.0)") + "\nopen('ran', 'w').close()")
    saved = make_rule_run(rule, "q-learning", k=3)
    saved.forward(200)
    save_run(saved, "a.tdrun")
    unregister_rule(rule)
    Path("ran").unlink()

    save_run(finish(open_run("a.tdrun")), "a.tdrun", overwrite=True)
    run = finish(open_run("a.tdrun"))
    assert "needs the rule mine.py" in run.notice and run.forward(5).reason == "no rule"
    assert capture_tables(run) == capture_tables(saved) and run.lanes[0].settings["k"] == 3
    assert not Path("ran").exists() and rule.name not in ALGORITHMS

    load_rule("mine.py")
    ahead = saved.copy()
    for target in (run, ahead):
        target.forward(50)
    assert capture_tables(run) == capture_tables(ahead)
    finish(rebuild(run))
    for target in (run, saved):
        finish(target.seek(50))
    assert capture_tables(run) == capture_tables(saved)


def test_saved_run_recognizes_its_rule_under_another_filename(load_source):
    rule = load_source(SARSA)
    saved = make_rule_run(rule)
    saved.forward(100)
    save_run(saved, "a.tdrun")
    unregister_rule(rule)
    load_source(SARSA, "renamed.py")
    assert finish(open_run("a.tdrun")).earliest_tick == 0


def test_saved_run_whose_digest_omits_helpers_rebuilds_history(load_source, write_source):
    write_source(SARSA, "helpers.py")
    source = "from helpers import update"
    rule = load_source(source)
    legacy = replace(rule, name=f"mine.py@{hashlib.sha256(source.encode()).hexdigest()[:8]}")
    register_algorithm(legacy)
    saved = make_rule_run(legacy)
    saved.forward(100)
    save_run(saved, "a.tdrun")
    unregister_rule(legacy)
    opened = finish(open_run("a.tdrun"))
    assert opened.earliest_tick == 0 and capture_tables(opened) == capture_tables(saved)
    assert not is_other_version(opened.lanes[0].algorithm, rule)


def test_world_file_cannot_name_a_rule(write_source, capsys):
    write_source("open('ran', 'w').close()\n" + SARSA)
    write_source('map = "S.G"\n[defaults]\nalgo = "mine.py"', "w.toml")
    assert main(["run", "w.toml"]) == 2
    assert "algo" in capsys.readouterr().err and not Path("ran").exists()


def test_run_command_sweeps_a_rule_parameter_and_prints_to_stderr(write_source, capsys):
    write_source(SIGMA + "    if R < -1: print('fell at', S)\n")
    command = "run --algo sarsa mine.py --set sigma=0 1 --episodes 20 --runs 2 --json"
    assert main(command.split()) == 0
    out, err = capsys.readouterr()
    sarsa, expected, sampled = json.loads(out)["results"]
    assert sampled["settings"]["sigma"] == 1 and "fell at 36" in err
    assert sarsa["mean_return"] == sampled["mean_return"] != expected["mean_return"]


def test_run_command_reports_a_rule_error_with_status_2(write_source, capsys):
    assert (
        main(["run", "--algo", write_source("def update(Q, S):\n    Q[S, 4] = 1"), "--runs", "9"])
        == 2
    )
    assert "mine.py, line 2, at step 1: IndexError" in capsys.readouterr().err


def test_new_command_writes_a_loadable_rule_and_does_not_overwrite(write_source, capsys):
    assert main(["new", "soft.py", "--from", "softmax-sarsa"]) == 0
    assert load_rule("soft.py").has_policy
    assert main(["new", "soft.py"]) == main(["new", "x.py", "--from", "nothing"]) == 2
    assert load_rule("soft.py").has_policy and not Path("x.py").exists()


def test_api_accepts_update_and_policy_functions():
    share = 1.0

    def update(Q, S, A, R, S2, A2, alpha, gamma, k=0.0):
        Q[S, A] += share * alpha * (R + k + gamma * Q[S2, A2] - Q[S, A])

    built_in, same, other = tdtui.run("cliff", algo=["sarsa", update], k=[0, 0.5], episodes=20)
    assert same.label == "update, k 0"
    assert np.array_equal(built_in.first_run.values, same.first_run.values)
    assert not np.array_equal(same.first_run.values, other.first_run.values)

    share = 0.5  # as when a notebook's cell is run again
    assert not np.array_equal(
        tdtui.run(algo=update, episodes=20)[0].first_run.values, same.first_run.values
    )
    [upward] = tdtui.run(algo=update, policy=lambda: [1, 0, 0, 0], episodes=1, max_steps=20)
    assert upward.first_run.visits[:, 0].sum() == 20


def test_pickled_settings_include_the_rule():
    def sum_exponentials(row):
        return np.exp(row).sum()

    def update(Q, S, A):
        Q[S, A] -= sum_exponentials(Q[S])

    run = make_rule_run(register_rule_functions(update))
    run.forward(30)
    code = (
        "import pickle, sys; from tdtui.timeline.run import Run; "
        "run = Run.of(*pickle.load(sys.stdin.buffer)); run.forward(30); "
        "print(run.lanes[0].values.sum().hex())"
    )
    payload = pickle.dumps((CLIFF, run.initial_variants))
    process = subprocess.run([sys.executable, "-c", code], input=payload, capture_output=True)
    assert process.stdout.decode().strip() == run.lanes[0].values.sum().hex(), process.stderr


@pytest.mark.parametrize("has_source", [True, False])
def test_notebook_function_matches_the_same_rule_in_a_file(load_source, monkeypatch, has_source):
    cell, names = "import numpy as np\n" + SIGMA.replace("pi @ Q[S2]", "np.dot(pi, Q[S2])"), {}
    if has_source:
        monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), names)
    run = make_rule_run(register_rule_functions(names["update"]), load_source(SIGMA), alpha=0.3)
    run.forward(2000 if has_source else 20)
    passed, from_file = (lane.values for lane in run.lanes)
    assert np.allclose(passed, from_file, rtol=0, atol=0 if has_source else 1e-9)


def test_terminal_row_is_zero_despite_the_initial_value(load_source):
    run = make_rule_run(load_source("def update(Q, S, A):\n    Q[S, A] = Q[47].sum() - 1"), q0=5)
    run.forward(30)
    lane = run.lanes[0]
    assert set(lane.values[lane.visits > 0]) == {-1} and set(lane.values[47]) == {5}


def test_each_seed_starts_with_empty_tables(load_source):
    settings = Settings(load_source(templates.read_template("double-q")).name)
    second, alone = (run_seeds(CLIFF, settings, seeds, 5).values[-1] for seeds in ([0, 1], [1]))
    assert np.array_equal(second, alone)


def test_sums_and_products_round_from_left_to_right(load_source):
    rule = load_source("""
        def update(Q):
            row = np.array([1e16, *[1.0] * 63])
            Q[0] = row.sum(), np.sum(row), row @ np.ones(64), row.mean() * 64
            Q[0] -= 1e16
    """)
    run = make_rule_run(rule)
    run.forward(1)
    assert run.lanes[0].rule_error is None and not run.lanes[0].values[0].any()
