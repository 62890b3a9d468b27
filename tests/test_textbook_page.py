"""Runs each row of the manual's table of textbook examples, and checks its expected numbers."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tdtui.cli import main
from tdtui.experiments.figures import FIGURES
from tdtui.worlds.load import BUILTIN_WORLDS

PAGE = (Path(__file__).parents[1] / "docs/guides/textbook.md").read_text(encoding="utf-8")
# Every table line but the headers, so that a malformed row fails instead of being skipped.
ROWS = [
    [cell.strip() for cell in line.strip("|").split("|")]
    for line in PAGE.splitlines()
    if line.startswith("|") and not line.startswith(("| Source |", "|---"))
]
EXPECTED_CELL = re.compile(r"(.+? 100:|\D+?) (−?\d.*?)(?: ±(.+))?")

# Each function extracts a quantity from the JSON of `solve`, or of one variant of `run`.
QUANTITY_GETTERS = {
    "start value": lambda data: [data["start_value"]],
    "path length": lambda data: [data["path_steps"]],
    "top row": lambda data: data["values"][0],
    "values": lambda data: data["values"],
    "first 100:": lambda data: [data["summary"]["early_return"]["mean"]],
    "last 100:": lambda data: [data["summary"]["late_return"]["mean"]],
    "mean error": lambda data: [data["summary"]["mean_error"]["mean"]],
    "final length": lambda data: data["mean_length"][-1:],
    "final error": lambda data: data["mean_error"][-1:],
    "final start value": lambda data: data["mean_start_value"][-1:],
    "total reward": lambda data: data["mean_cumulative_reward"][-1:],
}


def parse_expected_number(text, tolerance):
    """Without `tolerance`, a decimal allows for its rounding, and an integer is exact."""
    decimal_count = len(text.partition(".")[2])
    rounding_error = 0.5 * 10**-decimal_count if decimal_count else 1e-9
    return pytest.approx(float(text.replace("−", "-")), abs=float(tolerance or rounding_error))


@pytest.mark.parametrize(
    ("command", "expected"), [pytest.param(row[1], row[2], id=row[1].strip("`")) for row in ROWS]
)
def test_command_gives_the_expected_numbers(command, expected, capsys):
    quantity, numbers, tolerance = EXPECTED_CELL.fullmatch(expected).groups()
    program, *arguments = shlex.split(command.strip("`"))
    assert program == "tdtui"
    assert bool(tolerance) == (arguments[0] == "run")
    assert main([*arguments, "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    get_quantity = QUANTITY_GETTERS[quantity]
    actual = [value for result in data.get("results", [data]) for value in get_quantity(result)]
    assert actual == [parse_expected_number(text, tolerance) for text in numbers.split(", ")]


def test_table_lists_every_figure_and_builtin_world():
    assert {name for row in ROWS for name in re.findall(r"`(.+?)`", row[3])} == set(FIGURES)
    worlds = {row[1].strip("`").split()[2] for row in ROWS}
    assert set(BUILTIN_WORLDS) - worlds == {"frozen-lake"}  # listed as gym:FrozenLake-v1
