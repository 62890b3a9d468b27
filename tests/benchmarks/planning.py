"""Sweeps of dynamic programming, and the planning screen beside a bare Textual app."""

import re
from contextlib import contextmanager
from statistics import median

from measure import Row, measure_seconds, run_tdtui
from screen import FLOOR, App, make_slowest_row, measure_startup, open_app
from support.pseudoterminal import build_command

import tdtui

POSITION = re.compile(r"\bsweep +([\d,]+) +state +([\d,]+)/([\d,]+)")
SWEEP_COUNT = 200


class PlanApp(App):
    """Its `step` is the number of backups so far."""

    def read_frame_texts(self, seconds):
        for timestamp, text in super().read_frame_texts(seconds):
            if match := POSITION.search(text):
                sweep, done, total = (int(group.replace(",", "")) for group in match.groups())
                self.step = max(0, sweep - 1) * total + done
            yield timestamp, text


@contextmanager
def open_plan(line, size=(120, 40)):
    with PlanApp(build_command("plan", *line.split()), size, None) as app:
        app.opening = app.wait_until(POSITION.search) - app.started
        app.wait(0.3)
        yield app


def measure_startup_ratio(line, size):
    """Return the first frame's time over the bare app's, in launches that alternate."""

    def measure_once():
        with open_plan(line, size) as app:
            seconds = app.opening
        return seconds / measure_startup(FLOOR, repeat_count=1, size=size)

    return median(measure_once() for _ in range(9))


def benchmark_screen(seed):
    with open_app(FLOOR) as app:
        bare_latency = app.measure_step_latency()
    for name, world, size in (
        ("`cliff`", "cliff", (120, 40)),
        ("100x100 maze at 200x50", "maze100.txt", (200, 50)),
    ):
        startup = measure_startup_ratio(world, size)
        yield Row(f"`plan`, {name}: first frame", startup, "× bare", maximum=1.5)
        # Evaluating the random policy takes far longer than any of these measurements.
        with open_plan(f"{world} --policy random --speed 60", size) as app:
            for key in "sSn":
                latency = app.measure_step_latency(key) / bare_latency
                yield Row(f"… key to screen, `{key}`", latency, "× bare", maximum=2)
            yield Row("… frames at 60 backups/s", app.play().frames, "/s", minimum=50)
            app.wait(1)
            cpu = app.measure_cpu_seconds()
            app.wait(4)
            yield Row("… CPU when paused", (app.measure_cpu_seconds() - cpu) * 25, "%", maximum=1)
        plays = {}
        for options in ("--speed 100000", "--speed max", "--speed max --in-place"):
            with open_plan(f"{world} --policy random {options}", size) as app:
                plays[f"`{options}`"] = app.play(2)
        yield make_slowest_row("… frames, the slowest speed", plays)


def benchmark_sweeps(seed):
    for side in (100, 256):
        world = tdtui.load_world(f"maze{side}.txt")
        for order, in_place in (("synchronous", False), ("in place", True)):
            tdtui.solve(world, sweeps=1, in_place=in_place)
            seconds = measure_seconds(
                tdtui.solve, world, gamma=0.99, sweeps=SWEEP_COUNT, in_place=in_place
            )
            yield Row(f"A sweep, {side}x{side} maze, {order}", seconds / SWEEP_COUNT * 1e3, "ms")
    seconds = measure_seconds(run_tdtui, "figure evaluation --plot evaluation.png")
    yield Row("`figure evaluation`, with a picture", seconds, "s", maximum=5)


BENCHMARKS = (benchmark_screen, benchmark_sweeps)
