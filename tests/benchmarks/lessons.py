"""How long a lesson takes to open, and its slowest page to evaluate."""

from measure import Row, measure_seconds
from screen import App
from support.pseudoterminal import build_command

from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.lessons.evaluation import evaluate_page
from tdtui.lessons.parser import load_lesson
from tdtui.timeline.jobs import finish


def benchmark_opening(seed):
    with App(build_command("learn", "first-steps"), (120, 40), {"XDG_STATE_HOME": "state"}) as app:
        duration = app.wait_until(lambda text: "The task" in text) - app.started
        yield Row("`tdtui learn first-steps`, to its first page", duration, "s", maximum=1)
        app.wait(1)
        page_latency = app.measure_key_latency("enter", lambda text: "A table of estimates" in text)
        yield Row("… turning the page", page_latency, "ms", maximum=50)


def benchmark_page_evaluation(seed):
    durations = {}
    for name in BUILTIN_LESSONS:
        lesson, evaluated_pages = load_lesson(name), {}
        for index in range(len(lesson.pages)):
            durations[name, index + 1] = measure_seconds(
                finish, evaluate_page(lesson, index, evaluated_pages)
            )
    slowest = max(durations, key=durations.get)
    yield Row("Preparing the slowest page ({}, {})".format(*slowest), durations[slowest], "s")


BENCHMARKS = benchmark_opening, benchmark_page_evaluation
