"""Timers, inputs and the rows of the report."""

import os
import random
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

PEERS = Path(__file__).with_name("peers")
# A None in sys.modules makes a package look absent, as it is without the fast extra.
_NO_NUMBA = "import sys; sys.modules['numba'] = None"


class Row(NamedTuple):
    label: str
    value: float
    unit: str
    maximum: float | None = None
    minimum: float | None = None

    def __str__(self):
        target, is_missed = "", False
        if self.maximum is not None:
            target, is_missed = f"≤ {format_number(self.maximum)}", self.value > self.maximum
        if self.minimum is not None:
            target, is_missed = f"≥ {format_number(self.minimum)}", self.value < self.minimum
        measured = f"{format_number(self.value)} {self.unit}"
        return f"| {self.label} | {measured} | {target}{' MISSED' * is_missed} |"


def format_number(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def time_call(function, *arguments, **options):
    """Call `function`, and return the wall-clock seconds and its result."""
    start_time = perf_counter()
    result = function(*arguments, **options)
    return perf_counter() - start_time, result


def measure_seconds(function, *arguments, repeat_count=1, **options):
    """Return the median wall-clock seconds of `repeat_count` calls of `function`."""
    return median(time_call(function, *arguments, **options)[0] for _ in range(repeat_count))


def run_python(*arguments, **variables):
    """Run Python with `arguments` and return its output. Statuses 1 and 3 are verdicts."""
    env = os.environ | {"PYTHONUTF8": "1"} | variables
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, env=env)
    assert process.returncode == 0 or (process.returncode in (1, 3) and not process.stderr), (
        process.stderr
    )
    return process.stdout.decode()


def run_tdtui(line, **variables):
    return run_python("-m", "tdtui", *line.split(), **variables)


def make_no_numba_environment():
    """Return the environment variables for a process that cannot import numba."""
    Path("slow").mkdir(exist_ok=True)
    Path("slow/sitecustomize.py").write_text(_NO_NUMBA)
    return {"PYTHONPATH": str(Path("slow").resolve())}


def generate_maze(side, seed):
    """Generate a depth-first maze of `side` by `side` cells, with one wall in twenty removed."""
    rng, last = random.Random(seed), (side - 1) // 2 * 2
    rows = [["#"] * side for _ in range(side)]
    rows[0][0], stack = "S", [(0, 0)]
    while stack:
        row, column = stack[-1]
        neighbours = [(row - 2, column), (row + 2, column), (row, column - 2), (row, column + 2)]
        if unvisited := [
            (r, c) for r, c in neighbours if 0 <= r < side > c >= 0 and rows[r][c] == "#"
        ]:
            r, c = rng.choice(unvisited)
            rows[r][c] = rows[(r + row) // 2][(c + column) // 2] = "."
            stack.append((r, c))
        else:
            stack.pop()
    rows = [["." if x == "#" and rng.random() < 0.05 else x for x in row] for row in rows]
    rows[last][last] = "G"
    return "".join("".join(row) + "\n" for row in rows)
