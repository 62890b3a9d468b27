import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tdtui.cli import main
from tdtui.rendering.export import figure_export

DIVERGING_OPTIONS = "--algo sarsa-lambda --lambda 1 --alpha 1 --trace accumulating"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, status=0):
        assert main(["run", *arguments.split()]) == status
        stdout, stderr = capsys.readouterr()
        return stderr if status else json.loads(stdout) if "--json" in arguments else stdout

    return run_command


def read_csv_rows(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines()))


def test_json_matches_hand_computed_values_for_two_cell_world(run):
    Path("step.txt").write_text("SG\n")
    data = run("step.txt --epsilon 0 --alpha 1 --episodes 30 --runs 3 --json")
    assert (data["world"], data["actions"]) == ("step.txt", ["up", "right", "down", "left"])
    [result] = data["results"]
    assert result["settings"]["alpha"] == 1 and result["diverged"] == 0
    assert result["mean_return"] == [-length for length in result["mean_length"]]
    assert result["mean_return"][-1] == result["q"][0][0][1] == -1
    assert result["steps"] == pytest.approx(3 * sum(result["mean_length"]))
    assert result["greedy_steps"] == [1, 1, 1]


def test_json_omits_greedy_steps_for_stochastic_world(run):
    assert "greedy_steps" not in run("frozen-lake --episodes 5 --json")["results"][0]


def test_csv_has_row_per_variant_and_episode(run):
    settings = "--algo sarsa n-step-sarsa --n 2 inf --max-steps 50"
    data = run(f"cliff {settings} --episodes 4 --runs 2 --json --csv a.csv")
    rows = read_csv_rows("a.csv")
    assert [(row["n"], row["episode"]) for row in rows] == [
        (n, episode) for n in ("", "2", "inf") for episode in "1234"
    ]
    means = [mean for result in data["results"] for mean in result["mean_return"]]
    assert [float(row["mean_return"]) for row in rows] == means


def test_world_name_is_not_interpreted_as_markup_or_formula(run):
    Path("=1+1.txt").write_text("[bold]$x^$\n\nS.G\n")
    assert "[bold]$x^$" in run("=1+1.txt --episodes 2 --csv a.csv --plot a.svg")
    assert read_csv_rows("a.csv")[0]["world"] == "'=1+1.txt"


def test_fully_diverged_variant_is_reported_without_means(run):
    stdout = run(f"cliff {DIVERGING_OPTIONS} --runs 2 --csv a.csv --plot a.png")
    assert "2 runs diverged" in stdout and "nan" not in stdout.lower()
    assert [(row["diverged"], row["mean_return"]) for row in read_csv_rows("a.csv")] == [("2", "")]
    [result] = run(f"cliff {DIVERGING_OPTIONS} --runs 2 --json")["results"]
    assert (result["mean_return"], result["greedy_steps"]) == ([], [None, None])


@pytest.mark.parametrize(
    ("extension", "signature"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_plot_format_follows_extension(run, extension, signature):
    run(f"windy --episodes 1 --max-steps 50 --plot a.{extension}")
    assert Path(f"a.{extension}").read_bytes().startswith(signature)


@pytest.mark.parametrize("width", [50, 80, 120])
def test_ascii_report_is_ascii_and_fits_terminal_width(run, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    stdout = run("cliff --alpha 0.1 0.5 0.9 --episodes 10 --runs 2 --ascii")
    assert stdout.isascii() and "?" not in stdout and "SARSA, alpha 0.9" in stdout
    assert max(map(len, stdout.splitlines())) <= width


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--runs 0", "from 1 to 1,000,000"),
        ("--episodes 10000001", "from 1 to 10,000,000"),
        ("--smooth x", "smooth must be a whole number"),
        ("--sweep alpha", "two or more values"),
        ("--sweep algo", "not a quantity"),
        ("--csv no/a.csv", "no directory no"),
        ("--csv .", "is a directory"),
        ("--csv step.txt", "would overwrite the world"),
        ("--plot a.gif", ".png, .svg or .pdf"),
        ("--plot a.png", "needs the plot extra"),
        ("--csv a.png --plot a.png", "would overwrite the --csv"),
    ],
)
def test_invalid_options_are_rejected_before_experiment_starts(
    run, monkeypatch, arguments, message
):
    monkeypatch.setattr(figure_export, "is_matplotlib_installed", lambda: False)
    Path("step.txt").write_text("SG\n")
    assert message in run(f"step.txt --episodes 10000000 --runs 1000000 {arguments}", status=2)
    assert [file.name for file in Path().iterdir()] == ["step.txt"]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_terminal_shows_progress_bar_and_sigint_exits_130():
    import pexpect

    arguments = "-m tdtui run cliff --runs 1000000 --episodes 1000000"
    child = pexpect.spawn(sys.executable, arguments.split(), encoding="utf-8", timeout=120)
    try:
        child.expect("min left")
        child.sendintr()
        child.expect(pexpect.EOF, timeout=20)
    finally:
        child.close(force=True)
    assert child.exitstatus == 130 and "Traceback" not in child.before


def test_unused_setting_prints_warning(capsys):
    arguments = ["run", "--episodes", "1", "--lambda", "0.9"]
    assert main(arguments) == 0
    assert "lambda changes nothing here" in capsys.readouterr().err
    assert main([*arguments, "--algo", "sarsa", "sarsa-lambda"]) == 0
    assert not capsys.readouterr().err


def test_number_with_comma_error_explains_format(run):
    assert "without commas" in run("cliff --episodes 10,000", status=2)


def test_default_measure_is_length_if_returns_are_constant(run):
    stdout = run("maze --algo dyna-q --planning 0 5 --episodes 20 --runs 2")
    assert "steps per episode" in stdout and "return per episode" not in stdout
    assert "return per episode" in run("maze --episodes 3 --measure return")
    assert "return per episode" in run("frozen-lake --episodes 3")


@pytest.mark.parametrize(
    "arguments", ["--algo td", "--policy optimal", "--alpha 0.1 1 --same-steps"]
)
def test_default_measure_is_error_for_prediction(run, arguments):
    assert "RMS error" in run(f"cliff {arguments} --episodes 3")


def test_error_without_finite_solution_falls_back_unless_requested(run):
    arguments = "forbidden-continuing --gamma 1 --algo td --episodes 3"
    assert "No error is shown" in run(arguments)
    assert "γ below 1" in run(f"{arguments} --measure error", status=2)


def test_requested_measures_appear_in_report_json_and_csv(run):
    arguments = "cliff --episodes 6 --runs 2 --measure falls error start-value greedy-return"
    [result] = run(f"{arguments} --json --csv a.csv")["results"]
    for key in ("return", "length", "falls", "error", "start_value", "greedy_return"):
        means = result[f"mean_{key}"]
        assert (
            len(means) == 6
            and [float(row[f"mean_{key}"]) for row in read_csv_rows("a.csv")] == means
        )
        assert result["summary"][f"mean_{key}"]["mean"] == pytest.approx(sum(means) / 6)
    stdout = run(arguments)
    assert stdout.index("falls per") < stdout.index("RMS error") < stdout.index("exact: −17.95")
    assert "mean_error" not in run("cliff --episodes 2 --json")["results"][0]


def test_same_steps_give_equal_returns_and_different_values(run):
    data = run("cliff --algo sarsa q-learning td --same-steps --episodes 5 --runs 2 --json")
    sarsa, q_learning, td = data["results"]
    assert sarsa["mean_return"] == q_learning["mean_return"] == td["mean_return"]
    assert sarsa["q"] != q_learning["q"]
    assert "q" not in td and "greedy_steps" not in td and len(td["v"][0]) == 12


def test_unreachable_goal_warning_replaces_chart(run):
    stdout = run("frozen-lake --max-steps 5 --episodes 20")
    assert "No policy can reach a goal" in stdout and "┤" not in stdout
    assert "No policy" in run("frozen-lake --max-steps 5 --episodes 20 --json")["warning"]
    assert "warning" not in run("frozen-lake --episodes 2 --json")


def test_run_and_solve_summarize_parsed_map(capsys, tmp_path):
    (tmp_path / "a.txt").write_text("S..\n.#G\n")
    for command in ("run", "solve"):
        assert main([command, str(tmp_path / "a.txt"), "--json"]) == 0
        assert "2 rows by 3 columns" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "name", "content"),
    [
        ("--csv", "moat.csv", b"S,.,G\n"),
        ("--csv", "a.tdrun", b"PK\x03\x04\xff"),
        ("--csv", "marks.csv", b"world,algo,mark\r\ncliff,sarsa,7\r\n"),
        ("--plot", "photo.png", b"\x89PNG\r\n\x1a\n"),
        ("--plot", "thesis.pdf", b"%PDF-1.5\n/Creator (Drawn by tdtui)"),
    ],
)
def test_unrelated_file_is_not_overwritten(run, option, name, content):
    Path(name).write_bytes(content)
    assert "already exists" in run(f"cliff --runs 1000000 {option} {name}", status=2)
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("output", ["--csv a.csv", "--plot a.png", "--plot a.svg", "--plot a.pdf"])
def test_empty_file_and_previous_output_are_overwritten(run, output):
    file = Path(output.split()[1])
    file.touch()
    run(f"random-walk --episodes 2 {output}")
    before = file.read_bytes()
    run(f"random-walk --episodes 3 {output}")
    assert before and file.read_bytes() != before


def test_plot_is_independent_of_matplotlib_configuration(run):
    arguments = "run random-walk --episodes 3 --plot"
    assert main([*arguments.split(), "plain.png"]) == 0
    Path("matplotlibrc").write_text("text.usetex: True\nfont.size: 30\nsavefig.bbox: tight\n")
    environment = os.environ | {"MPLBACKEND": "not_installed_here"}
    command = [sys.executable, "-m", "tdtui", *arguments.split(), "odd.png"]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    assert Path("odd.png").read_bytes() == Path("plain.png").read_bytes()
