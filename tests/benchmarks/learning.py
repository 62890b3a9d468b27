"""Learning without the app, by command and from Python, beside JAX and a Gymnasium loop."""

import json
import tempfile
from operator import itemgetter

from measure import (
    PEERS,
    Row,
    make_no_numba_environment,
    measure_seconds,
    run_python,
    run_tdtui,
    time_call,
)
from peers import gym_sarsa

import tdtui
from tdtui.algorithms import ALGORITHMS
from tdtui.experiments.figures import FIGURES
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.settings import make_default_settings

ONE_STEP = ("q-learning", "expected-sarsa", "double-q")


def measure_command_rate(line, repeat_count=1, **variables):
    """Return the steps per second of the command `line`, imports included."""
    duration, text = min(
        time_call(run_tdtui, f"{line} --json", **variables) for _ in range(repeat_count)
    )
    return json.loads(text)["results"][0]["steps"] / duration


def measure_python_rate(*world, **options):
    duration, results = min(
        (time_call(tdtui.run, *world, **options) for _ in range(3)), key=itemgetter(0)
    )
    return results[0].steps / duration


def benchmark_many_seeds(seed):
    # The two alternate, so that both run under the same load.
    rounds = [
        (float(run_python(PEERS / "jax_sarsa.py")), measure_python_rate(runs=4000, seed=seed))
        for _ in range(5)
    ]
    peer_rate, python_rate = map(max, zip(*rounds, strict=True))
    yield Row("JAX, SARSA on the cliff at its best batch size", peer_rate / 1e6, "M steps/s")
    yield Row("`tdtui.run(runs=4000)`", python_rate / 1e6, "M steps/s")
    yield Row("… beside JAX", python_rate / peer_rate, "× its rate", minimum=4)
    command_rate = measure_command_rate(f"run cliff --runs 20000 --seed {seed}", repeat_count=3)
    yield Row("`tdtui run cliff --runs 20000`", command_rate / 1e6, "M steps/s")
    yield Row("… beside JAX", command_rate / peer_rate, "× its rate", minimum=2)
    rates = {algo: measure_python_rate(algo=algo, runs=4000, seed=seed) for algo in ALGORITHMS}
    for algo in list(ALGORITHMS)[1:]:
        maximum = 1.5 if algo in ONE_STEP else None
        yield Row(f"A step of `{algo}`", rates["sarsa"] / rates[algo], "× SARSA's time", maximum)
    shared_options = {"runs": 4000, "seed": seed, "policy": "optimal", "measure": "return"}
    ratio = measure_python_rate(algo="sarsa", **shared_options) / measure_python_rate(
        algo="td", **shared_options
    )
    yield Row(
        "A step of `td`, with the same policy and measure", ratio, "× SARSA's time", maximum=1
    )
    rate = measure_python_rate("maze100.txt", runs=20, episodes=2000, seed=seed)
    yield Row("20 runs of 2,000 episodes, 100x100 maze", rate / 1e6, "M steps/s")
    rate = measure_command_rate(f"run cliff --episodes 1000000 --seed {seed}")
    yield Row("`tdtui run cliff --episodes 1000000`", rate / 1e6, "M steps/s")


def benchmark_measures(seed):
    def measure_step_seconds(world, runs, **options):
        return 1 / measure_python_rate(world, runs=runs, seed=seed, **options)

    baseline = measure_step_seconds("cliff", 4000)
    for name in ("falls", "error", "start-value", "greedy-return"):
        ratio = (
            measure_step_seconds("cliff", 100 if name == "greedy-return" else 4000, measure=name)
            / baseline
        )
        maximum = 1.5 if name == "error" else None
        yield Row(f"Many seeds on the cliff, measuring `{name}`", ratio, "× the time", maximum)
    ratio = measure_step_seconds("cliff", 400, steps=100_000) / baseline
    yield Row("400 runs of 100,000 steps, sampled by step", ratio, "× the time", maximum=1.5)
    pair = {"algo": ["sarsa", "q-learning"], "measure": "return"}
    ratio = measure_step_seconds("cliff", 1000, same_steps=True, **pair) / measure_step_seconds(
        "cliff", 1000, **pair
    )
    yield Row("Two variants on the same steps", ratio, "× their own steps' time")


def benchmark_greedy_return(seed):
    def run_in_python(world, runs, measure):
        tdtui.run(world, runs=runs, seed=seed, measure=measure)

    def run_command(world, runs, measure):
        run_tdtui(f"run {world} --runs {runs} --seed {seed} --measure {measure}")

    for run, interface, world, runs, maximum in (
        (run_command, "by command", "windy-stochastic", 100, 4),
        (run_in_python, "in Python", "windy-stochastic", 100, 4),
        (run_in_python, "in Python", "maze100.txt", 1, None),
    ):
        floor_seconds, seconds = (
            measure_seconds(run, world, runs, measure, repeat_count=3)
            for measure in ("return", "greedy-return")
        )
        label = f"{runs} × 500 episodes on `{world}` {interface}"
        yield Row(f"`return` of {label}", floor_seconds, "s")
        yield Row(f"`greedy-return` of {label}", seconds / floor_seconds, "× that", maximum)


def benchmark_first_runs(seed):
    """Time commands with an empty numba cache."""
    for line, maximum in (
        ("figure cliff", 4),
        ("run cliff --algo sarsa q-learning --runs 50", 4),
        ("run cliff --runs 12", 1),
    ):
        duration = measure_seconds(run_tdtui, line, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir="."))
        yield Row(f"`tdtui {line}`, nothing compiled yet", duration, "s", maximum)


def benchmark_large_world(seed):
    def measure_advance_seconds(name, algo):
        world = tdtui.load_world(name)
        learner = Learner(
            world, make_default_settings(world).replace_values({"algo": algo, "seed": seed})
        )
        engine.load_kernels(learner.kernels)
        return measure_seconds(learner.advance, 1_000_000, repeat_count=3)

    ratios = {
        algo: measure_advance_seconds("maze100.txt", algo) / measure_advance_seconds("cliff", algo)
        for algo in ALGORITHMS
        if algo != "prioritized-sweeping"  # on the cliff it soon has nothing left to plan
    }
    worst = max(ratios, key=ratios.get)
    label = f"A step on the 100x100 maze, the worst algorithm ({worst})"
    yield Row(label, ratios[worst], "× the cliff's", maximum=3)
    for algo in ("sarsa", "q-learning"):
        taxi, cliff = (measure_advance_seconds(name, algo) for name in ("gym:Taxi-v4", "cliff"))
        yield Row(f"A step of `{algo}` on Taxi", taxi / cliff, "× the cliff's", maximum=1.5)


def benchmark_interpreter(seed):
    duration, steps = time_call(gym_sarsa.learn, 200_000, seed)
    yield Row("A plain SARSA loop over Gymnasium", steps / duration / 1e3, "k steps/s")
    for runs, episodes in ((1, 100_000), (200, 500)):
        line = f"run cliff --runs {runs} --episodes {episodes}"
        rate = measure_command_rate(f"{line} --seed {seed}", **make_no_numba_environment())
        yield Row(
            f"`tdtui {line}` without `fast`", rate / steps * duration, "× its rate", minimum=3
        )


def benchmark_commands(seed):
    for line, maximum in (("--help", 0.25), ("list", 0.25), ("run cliff", None)):
        yield Row(f"`tdtui {line}`", measure_seconds(run_tdtui, line, repeat_count=5), "s", maximum)
    export_line = "run cliff --runs 50 --csv a.csv --plot a.png"
    yield Row(
        f"`tdtui {export_line}`", measure_seconds(run_tdtui, export_line, repeat_count=3), "s"
    )
    for name in FIGURES:
        maximum = {"cliff": 2, "step-size": 60}.get(name, 5)
        # The median leaves out the one that compiles.
        repeat_count = 1 if name == "step-size" else 3
        duration = measure_seconds(run_tdtui, f"figure {name}", repeat_count=repeat_count)
        yield Row(f"`tdtui figure {name}`", duration, "s", maximum)


BENCHMARKS = (
    benchmark_many_seeds,
    benchmark_measures,
    benchmark_greedy_return,
    benchmark_first_runs,
    benchmark_large_world,
    benchmark_interpreter,
    benchmark_commands,
)
