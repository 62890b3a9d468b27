import json
import subprocess
import sys
from pathlib import Path

import pytest

from tdtui.cli import COMMANDS, EXAMPLES, main
from tdtui.worlds.load import BUILTIN_WORLDS


@pytest.fixture
def tdtui(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("pond.txt", "pond"):
        Path(name).write_text("S1G\n...")
    Path("round.txt").write_text("v#G\n>>^")
    Path("top.txt").write_text("\n".join([">" * 11 + "v", *["^" * 11 + "v"] * 3]))

    def run_command(arguments):
        return main(arguments.split()), *capsys.readouterr()

    return run_command


@pytest.mark.parametrize(
    ("arguments", "world"),
    [
        ("--legend wall=1 pond.txt", "pond.txt"),
        ("--legend wall=1 pond", "pond"),
        ("--legend wall=1 --algo sarsa q-learning pond.txt", "pond.txt"),
        ("--alpha 0.1 0.2 maze --seed 3", "maze"),
        ("--policy random pond.txt --legend wall=1", "pond.txt"),
        ("--policy optimal round.txt pond.txt --legend wall=1", "pond.txt"),
        ("--policy random top.txt", "cliff"),
        ("--q0 -1e6 -.5 windy", "windy"),
        ("--gym-arg is_slippery=False gym:FrozenLake-v1", "gym:FrozenLake-v1"),
    ],
)
def test_world_may_follow_multi_value_option(tdtui, arguments, world):
    status, stdout, stderr = tdtui(f"run --json --episodes 1 --max-steps 5 {arguments}")
    assert status == 0, stderr
    assert json.loads(stdout)["world"] == world


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run cliff --alpha 0.1 maze", "alpha must be a number"),
        ("run --episodes 1 cliff --alpha 0.1 maze", "alpha must be a number"),
        ("run --legend wall=1 pnd.txt", "Did you mean pond.txt?"),
        ("run --alpah 0.1", "Did you mean --alpha?"),
        ("--zzz", "--paused"),
        ("solv", "Did you mean solve?"),
    ],
)
def test_invalid_command_line_error_names_cause(tdtui, monkeypatch, arguments, message):
    monkeypatch.setenv("FORCE_COLOR", "1")  # argparse colours its usage
    status, _, stderr = tdtui(arguments)
    assert status == 2 and message in stderr


def test_same_steps_option_gives_identical_returns(tdtui):
    def get_distinct_returns(option):
        _, stdout, _ = tdtui(f"run --algo sarsa q-learning --episodes 5 --json {option}")
        return {tuple(result["mean_return"]) for result in json.loads(stdout)["results"]}

    assert (len(get_distinct_returns("")), len(get_distinct_returns("--same-steps"))) == (2, 1)


def test_parsed_map_is_summarized_on_stderr(tdtui):
    _, stdout, stderr = tdtui("solve pond.txt --legend wall=1 --json")
    assert json.loads(stdout)["start_value"] == -4
    assert "2 rows by 3 columns: 1 start, 1 goal, 3 floor cells, 1 wall." in stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", ["list", "solve", "--help"])
def test_full_disk_gives_one_line_error(arguments):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "tdtui", arguments]
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 2
    assert process.stderr == "tdtui: cannot write the output: No space left on device.\n"


def test_help_lists_examples_and_commands_within_80x24(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    screen = capsys.readouterr().out.splitlines()[:24]
    assert max(map(len, screen)) < 80
    for entry in (*EXAMPLES, *COMMANDS):
        assert any(line.startswith(f"  {entry}  ") for line in screen), entry


def test_wildcards_are_expanded_unless_a_file_has_that_name(tdtui):
    for name in ("b.py", "a.py", "[a].py"):
        Path(name).write_text("def learn(Q, S, A, R):\n    Q[S, A] = R\n")

    def get_algorithms(pattern):
        _, stdout, _ = tdtui(f"run --json --episodes 1 --max-steps 5 --algo {pattern}")
        return [result["settings"]["algo"] for result in json.loads(stdout)["results"]]

    assert get_algorithms("?.py:learn") == ["a.py:learn", "b.py:learn"]
    assert get_algorithms("[a].py:learn") == ["[a].py:learn"]
    results = json.loads(tdtui("check --json *d.txt")[1])["results"]
    assert [result["file"] for result in results] == ["pond.txt", "round.txt"]
    assert tdtui("check *.trace") == (2, "", "tdtui: no file matches *.trace.\n")


@pytest.mark.parametrize("byte_order_mark", [b"", b"\xef\xbb\xbf"])
def test_results_csv_is_replaced_with_or_without_byte_order_mark(tdtui, byte_order_mark):
    command, path = "run --episodes 1 --max-steps 5 --csv out.csv", Path("out.csv")
    assert tdtui(command)[0] == 0
    expected = path.read_bytes()
    assert expected.startswith(b"\xef\xbb\xbfworld,")
    path.write_bytes(byte_order_mark + expected[3:] + b"stale")
    assert (tdtui(command)[0], path.read_bytes()) == (0, expected)


def test_path_to_lesser_exit_is_reported_with_its_cell(tdtui):
    Path("exits.toml").write_text(
        'map = "aS.....b"\n[symbols]\na = {reward = 1, ends = true}\nb = {reward = 2, ends = true}'
    )
    command = "run exits.toml --algo q-learning --episodes 50 --runs 2"
    stdout = tdtui(f"{command} --plot out.svg")[1]
    assert "ends at (0,0) 100%" in stdout and "no goal" not in stdout
    assert json.loads(tdtui(f"{command} --json")[1])["results"][0]["greedy_ends"] == [[0, 0]] * 2
    assert json.loads(tdtui("solve exits.toml --json")[1])["path_end"] == [0, 0]


@pytest.mark.parametrize("name", BUILTIN_WORLDS)
def test_builtin_world_is_not_taken_for_a_misspelt_command(name, monkeypatch):
    monkeypatch.setattr("tdtui.cli.app.main", lambda args: 0 if args.world == name else 1)
    assert main([name]) == 0
