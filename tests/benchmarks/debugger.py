"""Going back and forth in a long run. Each case has its own process, to measure its memory."""

import gc
import json
import random
import resource
import sys

from measure import Row, measure_seconds, run_python, time_call

from tdtui.learning.jit import engine
from tdtui.settings import variants
from tdtui.timeline.breakpoints import parse_breakpoint
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, open_saved, save_run
from tdtui.timeline.search import find_recent_updates
from tdtui.worlds.load import load_world

STEP_COUNT = 100_000_000
# A process inherits its parent's peak memory, so a small one goes between.
RELAY = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"
CASES = "cliff sarsa", "cliff sarsa q-learning", "maze100.txt sarsa", "maze256.txt sarsa"


def get_peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def run_case(seed, name, *algos):
    world, rng = load_world(name), random.Random(seed)
    settings = variants(world, {"algo": algos, "seed": [seed]})
    run = Run.of(world, settings)
    engine.load_kernels(kernel for lane in run.lanes for kernel in lane.kernels)
    gc.freeze()  # as the app does once it has loaded numba
    duration = measure_seconds(run.forward, STEP_COUNT)
    yield Row(f"100 million steps of {' and '.join(algos)} on `{name}`", duration, "s")
    jump_times, step_back_times = [], []
    for _ in range(30):
        jump_times.append(measure_seconds(finish, run.seek(rng.randrange(run.frontier_tick))))
        step_back_times += [measure_seconds(finish, run.seek(run.tick - 1)) for _ in range(100)]
    yield Row("… the slowest of 30 jumps", max(jump_times), "s", maximum=0.5)
    yield Row("… the slowest of 3,000 steps back", max(step_back_times) * 1e3, "ms", maximum=50)
    yield Row("… peak memory", get_peak_megabytes(), "MB", maximum=300 if len(algos) > 1 else 400)
    start = int(world.table.outcomes.start_states[0])
    yield Row(
        "… a cell's last 30 updates",
        measure_seconds(finish, find_recent_updates(run, 0, start, 30)),
        "s",
    )
    yield Row("… saving", measure_seconds(save_run, run, "long.tdrun", overwrite=True), "s")
    yield Row("… reopening, to the saved values", measure_seconds(open_saved, "long.tdrun"), "s")
    duration, run = time_call(finish, open_run("long.tdrun"))
    assert run.notice is None
    yield Row("… and with its past rebuilt", duration, "s")

    baseline_run, breakpoint_run = Run.of(world, settings), Run.of(world, settings)
    for breakpoint_text in ("error=1e8", "episode=9000000"):
        breakpoint_run.add_breakpoint(parse_breakpoint(breakpoint_text, world))
    rate_fraction = measure_seconds(baseline_run.forward, STEP_COUNT // 10) / measure_seconds(
        breakpoint_run.forward, STEP_COUNT // 10, use_breakpoints=True
    )
    yield Row("… running to a breakpoint", rate_fraction * 100, "% of the plain rate", minimum=50)


def benchmark_long_runs(seed):
    for case in CASES:
        yield from (
            Row(*row) for row in json.loads(run_python("-c", RELAY, __file__, seed, *case.split()))
        )


BENCHMARKS = (benchmark_long_runs,)

if __name__ == "__main__":
    print(json.dumps(list(run_case(*sys.argv[1:]))))
