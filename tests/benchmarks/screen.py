"""The app, timed from outside in a pseudo-terminal, beside a bare Textual app."""

import re
import sys
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import psutil
from measure import PEERS, Row, make_no_numba_environment, measure_seconds
from support.pseudoterminal import FRAME_END, KEYS, Terminal, build_command

from tdtui.algorithms import ALGORITHMS
from tdtui.learning.jit import engine
from tdtui.rendering.views import VIEWS
from tdtui.settings import Settings
from tdtui.ui.lab.plan import LabPlan
from tdtui.worlds.load import load_world

FLOOR = [sys.executable, PEERS / "floor.py"]
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
CURVE = re.compile("[⠁-⣿]{8}")
STEP = re.compile(r"\bstep +(\d[\d,]*)")


class PlaybackStats(NamedTuple):
    frames: float  # a second, counting those in which the step counter moved
    gap: float  # the longest, in ms
    steps: float  # a second
    cpu: float  # ms a frame


class App(Terminal):
    """Reads the text that each frame writes: emulating a screen would take a core from the app."""

    unfinished, step = b"", None

    def read_frame_texts(self, seconds):
        for timestamp, data in self.read(seconds):
            *frames, self.unfinished = (self.unfinished + data).split(FRAME_END)
            if self.step is None and not frames:
                frames = [self.unfinished]  # the first frame comes before frames are marked
            for frame in frames:
                text = ESCAPES.sub("", frame.decode(errors="replace"))
                if match := STEP.search(text):
                    self.step = int(match[1].replace(",", ""))
                yield timestamp, text

    def wait_until(self, predicate, timeout_seconds=120):
        deadline = perf_counter() + timeout_seconds
        while not self.ended and perf_counter() < deadline:
            if timestamps := [
                timestamp for timestamp, text in self.read_frame_texts(0.02) if predicate(text)
            ]:
                return timestamps[0]
        raise TimeoutError(self.raw[-2000:])

    def wait(self, seconds):
        list(self.read_frame_texts(seconds))

    def measure_key_latency(self, key, predicate):
        """Press `key`, and return the milliseconds until a frame satisfies `predicate`."""
        pressed = perf_counter()
        self.send(KEYS.get(key, key))
        return (self.wait_until(predicate) - pressed) * 1e3

    def measure_step_latency(self, key="s"):
        delays = []
        for _ in range(15):
            self.wait(0.15)
            delays.append(
                self.measure_key_latency(key, lambda _, before=self.step: self.step != before)
            )
        return median(delays)

    def jump(self, where):
        self.measure_key_latency("j", lambda text: "such as" in text)
        self.send(f"{where}\r")
        word, number = ("episode", where[1:]) if where[0] == "e" else ("step", where)
        self.wait_until(lambda text: re.search(rf"paused.*{word} +{int(number):,}\b", text))
        self.wait(1)

    def play(self, seconds=3):
        """Play for `seconds`, pause, and return the statistics."""
        before, cpu, start_time = self.step, self.measure_cpu_seconds(), perf_counter()
        self.send(" ")
        moves = {}
        for timestamp, _ in self.read_frame_texts(seconds):
            moves.setdefault(self.step, timestamp)
        cpu = self.measure_cpu_seconds() - cpu
        self.send(" ")
        self.wait(0.5)
        moves.pop(before, None)
        gap = max(b - a for a, b in pairwise([start_time, *moves.values(), start_time + seconds]))
        steps = (max(moves) - before) / seconds
        return PlaybackStats(len(moves) / seconds, gap * 1e3, steps, cpu / len(moves) * 1e3)

    def compile(self):
        """Wait at speed `max` for compiled code, then restart before the run's last episode."""
        self.play(1)
        while self.is_compiling():
            self.wait(0.5)
        self.restart()

    def is_compiling(self):
        before = self.measure_cpu_seconds()
        self.wait(0.3)
        return (
            self.measure_cpu_seconds() - before > 0.02 or psutil.Process(self.child.pid).children()
        )

    def restart(self):
        if not self.step:
            return
        self.measure_key_latency("r", lambda _: self.step == 0)
        self.wait(0.2)


@contextmanager
def open_app(line, size=(120, 40), env=None):
    with App(line if line is FLOOR else build_command(*line.split(), "--paused"), size, env) as app:
        app.opening = app.wait_until(lambda _: app.step is not None) - app.started
        app.wait(0.3)
        yield app


def measure_startup(line, repeat_count=5, **options):
    def measure_once():
        with open_app(line, **options) as app:
            return app.opening

    return median(measure_once() for _ in range(repeat_count))


def make_empty_cache_environment(name):
    return {"NUMBA_CACHE_DIR": Path(name).resolve()}


def benchmark_against_bare_app(seed):
    floor = measure_startup(FLOOR)
    yield Row("First frame of the bare app", floor, "s")
    yield Row("First frame", measure_startup("cliff") / floor, "× bare", maximum=1.5)
    taxi_delay = measure_startup("gym:Taxi-v4") - measure_startup("cliff")
    yield Row("First frame of Taxi, after the cliff's", taxi_delay, "s", maximum=1)
    first = measure_startup("cliff", env=make_empty_cache_environment("unused"))
    yield Row("First frame, nothing compiled yet", first / floor, "× bare", maximum=1.5)
    with open_app(FLOOR) as app:
        floor = app.measure_step_latency()
        yield Row("Key to screen in the bare app", floor, "ms")
        yield Row("Frames of the bare app", app.play().frames, "/s")
    with open_app(f"cliff --speed 60 --seed {seed}") as app:
        yield Row("Key to screen, `s`", app.measure_step_latency() / floor, "× bare", maximum=2)
        yield Row("Frames at 60 steps/s", app.play().frames, "/s", minimum=50)
        app.wait(1)
        cpu = app.measure_cpu_seconds()
        app.wait(4)
        yield Row("CPU when paused", (app.measure_cpu_seconds() - cpu) / 4 * 100, "%", maximum=1)
    with open_app(f"windy --speed 3 --seed {seed}") as app:
        app.send(" ")
        timestamps = [timestamp for timestamp, _ in app.read_frame_texts(6)]
        gliding = [b - a for a, b in pairwise(timestamps) if b - a < 0.1]  # it rests between moves
        yield Row("Frames painted while the agent glides", 1 / median(gliding), "/s", minimum=50)


def benchmark_full_speed(seed):
    with open_app(
        f"cliff --speed max --seed {seed}", env=make_empty_cache_environment("cold")
    ) as app:
        yield Row("Longest gap between frames while compiling", app.play(5).gap, "ms", maximum=150)
    for cache, env in (
        ("", None),
        (", nothing compiled yet", make_empty_cache_environment("fresh")),
    ):
        with open_app(f"cliff --speed max --seed {seed}", env=env) as app:
            app.wait(4)
            label = f"`--speed max --paused`, the first second after a wait of four{cache}"
            yield Row(label, app.play(1).steps / 1e6, "M steps/s", minimum=20)
    for world in ("cliff", "windy"):
        with open_app(f"{world} --speed max --seed {seed}") as app:
            loading = app.play(2)
            app.compile()
            play = app.play(2)
            app.restart()
            yield Row(f"`--speed max` on `{world}`", play.steps / 1e6, "M steps/s", minimum=20)
            yield Row("… its frames", play.frames, "/s", minimum=30)
            yield Row(
                "… its longest gap, from launch", max(loading.gap, play.gap), "ms", maximum=150
            )
            delays = []
            for i in range(15):
                app.send(" ")
                app.wait(0.1 + i / 500)
                delays.append(app.measure_key_latency(" ", lambda text: "paused" in text))
            yield Row("… key to screen", median(delays), "ms", maximum=50)
    with open_app(f"cliff --speed max --seed {seed}", env=make_no_numba_environment()) as app:
        yield Row("`--speed max` without `fast`", app.play().steps / 1e6, "M steps/s")
    with open_app(f"cliff --algo sarsa q-learning --speed max --seed {seed}") as app:
        app.compile()
        play = app.play()
        yield Row("`--speed max`, a race of two", play.steps / 1e6, "M ticks/s")
        yield Row("… its frames", play.frames, "/s", minimum=30)


def make_slowest_row(label, plays):
    name = min(plays, key=lambda name: plays[name].frames)
    return Row(f"{label} ({name})", plays[name].frames, "/s", minimum=30)


def play_all_views(app, seconds=1):
    plays = {}
    for view in VIEWS:
        app.restart()
        plays[view.title] = app.play(seconds)
        app.send("v")
        app.wait(0.3)
    return plays


def benchmark_views_and_algorithms(seed):
    plays = {}
    for algo in ALGORITHMS:
        with open_app(f"cliff --algo {algo} --speed max --seed {seed}") as app:
            app.compile()
            plays[algo] = app.play(1.5)
    yield make_slowest_row("Frames at `max`, the slowest algorithm", plays)
    for speed in ("60", "max"):
        with open_app(f"cliff --algo sarsa-lambda --speed {speed} --seed {seed}") as app:
            app.compile()
            yield make_slowest_row(f"Frames at `{speed}`, the slowest view", play_all_views(app))
            app.restart()
            app.send("g")
            yield Row(f"Frames at `{speed}`, the large chart", app.play(2).frames, "/s", minimum=30)
    four = "--algo sarsa q-learning --alpha 0.1 0.5"
    with open_app(f"cliff {four} --speed 60 --seed {seed}") as app:
        yield Row("Frames at `60`, a race of four", app.play().frames, "/s", minimum=30)


def benchmark_large_worlds(seed):
    plays = {}
    for speed in ("60", "1000", "100000", "max"):
        with open_app(f"maze100.txt --speed {speed} --seed {seed}", (200, 50)) as app:
            app.compile()
            plays[f"`{speed}`"] = app.play()
    yield make_slowest_row("Frames, 100x100 maze at 200x50, the slowest speed", plays)
    with open_app(f"maze100.txt --algo sarsa-lambda --speed max --seed {seed}", (200, 50)) as app:
        app.compile()
        yield make_slowest_row("… at `max`, the slowest view", play_all_views(app))
    with open_app(f"maze256.txt --speed max --seed {seed}", (200, 50)) as app:
        yield Row("First frame, 256x256 maze", app.opening, "s", maximum=2)
        yield Row("… key to screen, `s`", app.measure_step_latency(), "ms")
        app.compile()
        yield Row("… frames at `max`", app.play().frames, "/s", minimum=30)


def benchmark_long_runs(seed):
    with open_app(f"cliff --speed 60 --seed {seed}") as app:
        costs = []
        for episodes in (10, 1_000_000):
            app.jump(f"e{episodes}")
            costs.append(app.play(4).cpu)
        yield Row("CPU for a frame after 10 episodes", costs[0], "ms")
        yield Row("… after a million", costs[1], "ms", maximum=costs[0] * 1.2)
        yield Row("… key to screen, `S`", app.measure_step_latency("S"), "ms", maximum=50)


def benchmark_race_memory(seed):
    with open_app(f"cliff --algo sarsa q-learning --speed max --seed {seed}") as app:
        app.compile()
        process = psutil.Process(app.child.pid)
        peak_bytes, previous_step = process.memory_info().rss, None
        yield Row("Memory of a race of two at step 0, with numba loaded", peak_bytes / 1e6, "MB")
        app.send(" ")
        while app.step != previous_step:  # until the episode limit stops it
            previous_step = app.step
            for _ in range(20):
                app.wait(0.1)
                peak_bytes = max(peak_bytes, process.memory_info().rss)
        yield Row("… its peak at `max`, to the episode limit", peak_bytes / 1e6, "MB", maximum=300)


def benchmark_lab(seed):
    def is_finished(text):
        return re.search(r"(?<!of )100 seeds × 500", text)

    def measure_rerun_latency(app, key, may_be_prefetched=True):
        """Time `key` until the new curves. A prefetched result shows no progress first."""
        texts = []

        def has_new_curves(text):
            texts.append(text)
            has_progress = any("of 100 seeds" in earlier for earlier in texts)
            return is_finished(text) if has_progress else may_be_prefetched and CURVE.search(text)

        return app.measure_key_latency(key, has_new_curves)

    with open_app(f"cliff --seed {seed}", env=make_empty_cache_environment("lab")) as app:
        pressed = perf_counter()
        first = app.measure_key_latency("l", lambda text: CURVE.search(text)) / 1e3
        yield Row("The lab's first curves, nothing compiled yet", first, "s", maximum=0.5)
        yield Row("… all 3 × 100 seeds", app.wait_until(is_finished) - pressed, "s", maximum=5)
    with open_app(f"cliff --seed {seed}") as app:
        yield Row(
            "The lab's first 3 × 100 seeds", app.measure_key_latency("l", is_finished) / 1e3, "s"
        )
        delays = []
        for key in ("left", "right"):
            for _ in range(3):
                app.wait(1)
                delays.append(measure_rerun_latency(app, key))
            app.press("down")
        yield Row("… again, after a key changes α or ε", median(delays) / 1e3, "s", maximum=0.05)
        app.press("up up")
        delays = []
        for alpha in (0.41, 0.42, 0.43, 0.44, 0.45):  # not presets, so never prefetched
            app.wait(0.5)
            app.press("enter")
            app.wait(0.3)
            app.press("ctrl+u")
            app.send(str(alpha))
            app.wait(0.3)
            # Closing the dialog repaints the old curves.
            delays.append(measure_rerun_latency(app, "enter", may_be_prefetched=False))
        yield Row("… after α is typed", median(delays) / 1e3, "s")
    experiment = LabPlan(load_world("cliff"), [Settings(seed=seed, alpha=0.43)]).experiment
    engine.load_kernels(experiment.kernels)
    floor = measure_seconds(experiment.run, repeat_count=5)
    yield Row("… the same runs with no screen", floor, "s")


BENCHMARKS = (
    benchmark_against_bare_app,
    benchmark_full_speed,
    benchmark_views_and_algorithms,
    benchmark_large_worlds,
    benchmark_long_runs,
    benchmark_race_memory,
    benchmark_lab,
)
