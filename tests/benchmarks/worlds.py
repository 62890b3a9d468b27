"""Loading, saving and solving worlds, by command and from Python."""

import random
from dataclasses import replace
from pathlib import Path

from measure import Row, measure_seconds, run_tdtui, time_call
from peers.value_iteration import iterate_values

import tdtui
from tdtui.worlds.formats.writer import save_world


def benchmark_loading_and_saving(seed):
    world = tdtui.load_world("maze256.txt")
    save_times = [
        measure_seconds(save_world, world, f"saved.{kind}") for kind in ("txt", "csv", "toml")
    ]
    load_times = [
        measure_seconds(tdtui.load_world, f"saved.{kind}") for kind in ("txt", "csv", "toml")
    ]
    yield Row("Saving a 256x256 maze, the slowest format", max(save_times) * 1e3, "ms")
    yield Row("Loading it, the slowest format", max(load_times) * 1e3, "ms")
    rows = (f"{S},{A},1,{(S + A) % 65_536},-1\n" for S in range(65_536) for A in range(4))
    Path("named.csv").write_text("state,action,probability,next_state,reward\n" + "".join(rows))
    duration = measure_seconds(tdtui.load_world, "named.csv", repeat_count=3)
    yield Row("Loading a CSV of 65,536 states and 4 actions", duration, "s")
    yield Row("Loading `cliff`", measure_seconds(tdtui.load_world, "cliff") * 1e3, "ms")


def benchmark_solver(seed):
    save_world(replace(tdtui.load_world("maze100.txt"), slip=0.2), "slippery100.toml")
    for arguments, maximum in (
        ("cliff", None),
        ("gym:FrozenLake8x8-v1", None),
        ("maze100.txt", 2),
        ("maze100.txt --epsilon 0.1", 2),
        ("slippery100.toml --epsilon 0.1", 2),
        ("maze256.txt", None),
    ):
        yield Row(
            f"`tdtui solve {arguments}`",
            measure_seconds(run_tdtui, f"solve {arguments}", repeat_count=3),
            "s",
            maximum,
        )
    for name in ("cliff", "maze100.txt"):
        duration = measure_seconds(tdtui.solve, name, epsilon=0.1, repeat_count=3)
        yield Row(f'`tdtui.solve("{name}", epsilon=0.1)`', duration * 1e3, "ms")


def benchmark_large_solve(seed):
    rows = "\n".join(["S" + "." * 255, *["." * 256] * 254, "." * 255 + "G"])
    Path("king256.toml").write_text(f'moves = 8\nslip = 0.2\nmap = """\n{rows}\n"""\n')
    world = tdtui.load_world("king256.toml")
    floor_seconds, V = time_call(iterate_values, world.table)
    yield Row("Plain value iteration, 256x256 with king's moves and slip", floor_seconds, "s")
    seconds, solution = time_call(tdtui.solve, world)
    assert abs(solution.start_value - world.table.average_over_starts(V)) < 1e-9
    yield Row("`tdtui.solve` on it", seconds, "s", maximum=5)
    for options, maximum in (("", 5), (" --gamma 0.99", None), (" --epsilon 0.1", None)):
        line = f"solve king256.toml{options}"
        yield Row(f"`tdtui {line}`", measure_seconds(run_tdtui, line), "s", maximum)


def benchmark_randomly_linked_states(seed):
    rng = random.Random(seed)
    for state_count in (3_000, 45_000):
        rows = (
            f"{S},{A},{probability},{rng.randrange(state_count)},{rng.randint(-9, 0)},"
            f"{rng.random() < 0.03}\n"
            for S in range(state_count)
            for A in range(4)
            for probability in (0.5, 0.3, 0.2)
        )
        header = "state,action,probability,next_state,reward,terminated\n"
        Path("random.csv").write_text(header + "".join(rows))
        duration, world = time_call(tdtui.load_world, "random.csv")
        yield Row(f"Loading a CSV of {state_count:,} randomly linked states", duration, "s")
        floor_seconds, V = time_call(iterate_values, world.table)
        yield Row("… plain value iteration", floor_seconds, "s")
        seconds, solution = time_call(tdtui.solve, world)
        assert abs(solution.start_value - world.table.average_over_starts(V)) < 1e-8
        yield Row("… `tdtui.solve`", seconds, "s", maximum=5)
        yield Row("… with ε 0.1", measure_seconds(tdtui.solve, world, epsilon=0.1), "s", maximum=5)


BENCHMARKS = (
    benchmark_loading_and_saving,
    benchmark_solver,
    benchmark_large_solve,
    benchmark_randomly_linked_states,
)
