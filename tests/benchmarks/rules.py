"""User rules: their speed, and how soon a saved file shows."""

from pathlib import Path
from statistics import median
from time import perf_counter

from measure import Row, measure_seconds
from screen import open_app

import tdtui
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.user_rules import templates
from tdtui.learning.user_rules.loading import load_rule
from tdtui.settings import Settings

ONE_STEP = ("sarsa", "q-learning", "expected-sarsa", "q-sigma")


def benchmark_compiled_rules(seed):
    world, step_count = tdtui.load_world("cliff"), 2_000_000
    for name in (*ONE_STEP, "softmax-sarsa", "ucb", "true-online-sarsa"):
        Path("rule.py").write_text(templates.read_template(name))
        learner = Learner(
            world, Settings(load_rule("rule.py").name, seed=seed), records_steps=False
        )
        if name == "sarsa":
            rate = 50_000 / measure_seconds(learner.advance, 50_000, repeat_count=3)
            yield Row("The rule `sarsa`, interpreted", rate / 1e3, "k steps/s")
        engine.load_kernels(learner.kernels)
        rate = step_count / measure_seconds(learner.advance, step_count, repeat_count=3)
        minimum = 10 if name in ONE_STEP else None
        yield Row(f"The rule `{name}` on one core", rate / 1e6, "M steps/s", minimum=minimum)


def generate_edits(seed):
    """Yield three versions of a rule that no cache holds."""
    for edit in range(3):
        yield templates.read_template("q-learning").replace(
            "R +", f"R + {edit + 1}e-9 * {seed + 1} +"
        )


def benchmark_reloading(seed):
    file = Path("edited.py")

    def measure_reload_delay(text, *expected_texts):
        save_time = perf_counter()
        file.write_text(text)
        display_times = [
            app.wait_until(lambda written, expected=expected: expected in written)
            for expected in expected_texts
        ]
        app.wait(4)
        return display_times[-1] - save_time

    file.write_text(templates.read_template("sarsa"))
    with open_app(f"cliff --algo sarsa {file} --seed {seed}") as app:
        app.jump("e500")
        app.wait(4)
        duration = median(
            measure_reload_delay(text, "Replayed to") for text in generate_edits(seed)
        )
        yield Row("From saving a rule to its race at episode 500", duration, "s", maximum=0.5)
        app.measure_key_latency("l", lambda text: "seeds ×" in text)
        app.wait(8)
        duration = median(
            measure_reload_delay(text, "of 100 seeds", "lab   100 seeds")
            for text in generate_edits(seed + 1)
        )
        yield Row("From saving a rule to the lab's 100 seeds", duration, "s", maximum=3)


BENCHMARKS = benchmark_compiled_rules, benchmark_reloading
