"""Times every feature beside its peers, for docs/development/performance.md.

Needs the bench extra, a pseudo-terminal (so not Windows) and an idle machine.
"""

import argparse
import random
import sys
from compileall import compile_dir
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import generate_maze

import tdtui
from tdtui.algorithms import ALGORITHMS
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.seed_runs import list_required_kernels
from tdtui.settings import Settings

SECTIONS = ("screen", "planning", "learning", "debugger", "worlds", "rules", "lessons", "checking")


def compile_all_kernels():
    """Fill numba's cache, so that only the rows which say so include compile time."""
    world, kernels = tdtui.load_world("cliff"), []
    for algo in ALGORITHMS:
        kernels += Learner(world, Settings(algo)).kernels
        for collects_metrics in (False, True):
            kernels += list_required_kernels(world, Settings(algo), collects_metrics)
    engine.load_kernels(kernels)


def main():
    parser = argparse.ArgumentParser("python tests/benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(SECTIONS)} or SECTION.FUNCTION")
    parser.add_argument("--seed", type=int, help="for the mazes and the runs; random by default")
    args = parser.parse_args()
    seed = random.randrange(10**6) if args.seed is None else args.seed
    print(f"Seed {seed}")
    benchmark_directory = Path(__file__).resolve().parent
    sys.path[:0] = map(str, (benchmark_directory, benchmark_directory.parent))
    compile_dir(Path(tdtui.__file__).parent, quiet=1)  # as pip does when it installs
    compile_all_kernels()
    with TemporaryDirectory() as directory, chdir(directory):
        for side in (100, 256):
            Path(f"maze{side}.txt").write_text(generate_maze(side, seed))
        for selector in args.parts or SECTIONS:
            name, _, function_name = selector.partition(".")
            print(f"\n| {name.capitalize()} | Measured | Target |\n|---|--:|---|")
            for benchmark in import_module(name).BENCHMARKS:
                for row in benchmark(seed) if function_name in ("", benchmark.__name__) else ():
                    print(row, flush=True)


main()
