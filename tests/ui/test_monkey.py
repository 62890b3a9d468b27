"""A seeded monkey test: random keys, text, clicks, drags and resizes must not crash the app.

For a long run: MONKEY_SEEDS=20 MONKEY_MOVES=1000 pytest tests/ui/test_monkey.py

Threads and timers are real, so a seed repeats the events closely but not exactly.
"""

import asyncio
import math
import os
import random
import re
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import pytest
from support.app_driver import TIMEOUT_SECONDS, launch_app, make_run, run_async_test
from support.mdps import make_crowded_mdp
from support.synthetic_agents import AgentConfig, SyntheticAgent
from textual import events
from textual.geometry import Size
from textual.keys import _character_to_key
from textual.widgets import Input, OptionList

from tdtui import filesystem
from tdtui.algorithms import ALGORITHMS
from tdtui.checker.replay.learner import open_trace
from tdtui.learning.user_rules import templates
from tdtui.learning.user_rules.loading import load_rule
from tdtui.lessons import progress
from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.lessons.parser import load_lesson
from tdtui.rendering.styles import DisplayOptions
from tdtui.settings import SETTINGS, share_transitions
from tdtui.timeline.edits import Change, Drive
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, open_saved, save_run
from tdtui.ui.action_screen import ActionScreen
from tdtui.ui.actions.catalogue import ACTION_TABLE
from tdtui.ui.lessons.picker import begin_lesson
from tdtui.ui.lessons.screen import LessonScreen
from tdtui.ui.pane_screen import MIN_TERMINAL_SIZE
from tdtui.ui.speeds import AUTO
from tdtui.worlds.load import BUILTIN_WORLDS, load_world

FIRST_SEED = int(os.environ.get("MONKEY_FIRST", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("MONKEY_SEEDS", 1)))
MOVE_COUNT = int(os.environ.get("MONKEY_MOVES", 40))

RELEASED_RUNS = Path(__file__).parents[1] / "timeline" / "released"
MALFORMED_TEXT = "[/b] [red]Q[s][a] \x1b[2J\x07 迷路 e\u0301 \u202e 🐒 {0} %s "
MALFORMED_TEXT += "long " * 40
UNBOUND_KEYS = [
    *"yn0589~[]{}/\\ ｓｑ？　①²ßİ迷🐒",
    "enter",
    "escape",
    "f5",
    "insert",
    "ctrl+a",
    "ctrl+q",
]
DIALOG_KEYS = ["enter", "enter", "up", "down", "down", "escape", "y", "end", "pagedown", "tab"]
TEXTS = [
    *["0", "1", "2", "7", "0.5", "0.99", "-3", "40", "e 3", "e 60", "1,2", "0,0", "2/3", "１２"],
    *["", " ", "-0", "1e-300", "1e9", "-1e9", "1e308", "1e999", "inf", "9" * 400, "٣", "²", "1/0"],
    *["NAN", "none", "episode", "visits", "1x1", "1x9", "3x3", "0x0", "30x30", "999x999"],
    *["T 10 ends treasure", "~ -3 swamp", "$ 5", "迷 1", "S 1", "Q 1e308", MALFORMED_TEXT],
    *["a.toml", "a.txt", "a.csv", "a", "a.", ".", "..", "a/b", "a\0b", "~", "~nobody-here/a"],
    *["row.txt", "windy", "gym:FrozenLake-v1", "gym:", "gym:CartPole-v1", "x" * 300],
    *["mine.py", "other.py", "mine.py:update", "mine.py:absent", "absent.py"],
]
SIZES = [
    (80, 24),
    (80, 24),
    (120, 40),
    MIN_TERMINAL_SIZE,
    (200, 20),
    (60, 50),
    (59, 20),
    (1, 1),
    (9, 3),
]
MAPS = {"row.txt": "S.C..H..X...G", "column.txt": "\n".join("S...G"), "shut.txt": "S#G"}
LESSON_KEYS = ["enter"] * 8 + ["L", "L", "backspace", "down", "right", "1", "-", ".", "/"]
LESSON_EXIT_KEYS = ["l", "e", "x", "u", "U", "o", "O", "q", "ctrl+c", "escape", "w", "ctrl+s"]
RULES = [templates.read_template(name) for name in templates.TEMPLATE_NAMES]
BROKEN_RULES = [
    "",
    "def update(",
    "import absent",
    "raise SystemExit",
    "def update(Q, S, unheard_of): pass",
    "def update(Q, S, A): pass",
    "def update(Q, S, A): Q[S + 10**6, A] = 1",
    "def update(Q, S, A): Q[S, A] = 1e999 - 1e999",
    "def update(Q, S, A): Q[S, A] = 1e200 * (Q[S, A] + 1)",
    "def update(Q, S, A, R):\n    assert Q[S, A] > -2\n    Q[S, A] += R",
    f"def update(Q, S, A): raise ValueError({MALFORMED_TEXT!r})",
    f"def update(Q, S, A, R, k=2):\n    print({MALFORMED_TEXT!r})\n"
    f"    Q[S] += R / k  # {MALFORMED_TEXT}",
]


def generate_maze(side=100):
    rng = random.Random(0)
    rows = [rng.choices(".#C", (40, 9, 1), k=side) for _ in range(side)]
    rows[0][:2], rows[-1][-1] = "S.", "G"
    return "\n".join(map("".join, rows))


def make_saved_run():
    run = make_run("windy", algo=["sarsa", "dyna-q"])
    for edit in (Change("alpha", 0.2, None), Drive(1), Change("epsilon", 0.3, None)):
        run.forward(300)
        run.apply(edit)
    save_run(run, "mine.tdrun")
    return finish(open_run("mine.tdrun"))


def make_trace_run(directory, **agent_options):
    SyntheticAgent(
        AgentConfig(size=(4, 12), episodes=4, limit=60, **agent_options), directory / "mine.trace"
    ).train()
    return Run([open_trace(directory / "mine.trace", load_world("cliff"))])


def make_shared_steps_run(rng):
    run = make_run(rng.choice(BUILTIN_WORLDS), algo=rng.sample(list(ALGORITHMS), 3))
    return Run.of(run.world, share_transitions(run.initial_variants))


def make_random_algorithm_run(rng, world):
    return make_run(world, algo=rng.choice(list(ALGORITHMS)))


def make_user_rule_run(rng, *other_algorithms):
    Path("mine.py").write_text(rng.choice(RULES), "utf-8")
    return make_run(rng.choice(BUILTIN_WORLDS), algo=[load_rule("mine.py").name, *other_algorithms])


RUN_FACTORIES = {
    **{
        name: lambda rng, _, n=name: make_random_algorithm_run(rng, n)
        for name in (*BUILTIN_WORLDS, *MAPS)
    },
    "named": lambda rng, _: make_run(make_crowded_mdp(), algo=rng.sample(list(ALGORITHMS), 2)),
    "taxi": lambda rng, _: make_random_algorithm_run(rng, "gym:Taxi-v4"),
    "large": lambda rng, _: make_random_algorithm_run(rng, "large.txt"),
    "race": lambda rng, _: make_run(
        rng.choice(BUILTIN_WORLDS), algo=rng.sample(list(ALGORITHMS), 4)
    ),
    "diverging": lambda *_: make_run(
        algo="sarsa-lambda", trace="accumulating", alpha=1.0, **{"lambda": 1.0}
    ),
    "hostile": lambda *_: make_run(
        replace(
            load_world("maze"),
            name=MALFORMED_TEXT,
            title=MALFORMED_TEXT,
            description=MALFORMED_TEXT,
        )
    ),
    "shared": lambda rng, _: make_shared_steps_run(rng),
    "differing": lambda *_: open_saved(RELEASED_RUNS / "monte-carlo.tdrun"),
    "saved": lambda *_: make_saved_run(),
    "trace": lambda rng, directory: make_trace_run(
        directory, algo=rng.choice(["sarsa", "sarsa-lambda"])
    ),
    "wrong-trace": lambda _, directory: make_trace_run(directory, defect="next-action-redrawn"),
    "rule": lambda rng, _: make_user_rule_run(rng),
    "rule-race": lambda rng, _: make_user_rule_run(rng, rng.choice(["sarsa", "td"])),
    "lesson": lambda *_: make_run(),
    "lesson-over-work": lambda *_: make_saved_run(),
    "lesson-over-rule": lambda rng, _: make_user_rule_run(rng),
}


class Monkey:
    def __init__(self, driver, rng):
        self.driver, self.app, self.rng = driver, driver.app, rng
        self.log = deque(maxlen=60)
        self.dialog_action_ids = set()
        self.app.exit = lambda *_, **__: None  # keep running after a quit
        self.app._fatal_error = self.app._close_messages_no_wait  # Textual's report takes seconds

    @property
    def session(self):
        """The session of the top main screen, which may be a lesson's."""
        return self.app.main_screen.session

    def press_key(self, name):
        self.log.append(name)
        character = {"space": " "}.get(name, name if len(name) == 1 else None)
        self.app.post_message(
            events.Key(_character_to_key(name) if name == character else name, character)
        )

    def press_bound_key(self):
        screen, session, rng = self.app.screen, self.session, self.rng
        if isinstance(screen, ActionScreen):
            self.press_key(
                rng.choice(
                    rng.choice(
                        [a for a in ACTION_TABLE if a.is_applicable(screen.key_context, session)]
                    ).keys
                )
            )
        elif isinstance(self.app.focused, Input) and rng.random() < 0.8:
            self.submit_text()
        else:
            if isinstance(options := self.app.focused, OptionList) and options.option_count:
                options.highlighted = rng.randrange(options.option_count)
            self.press_key(rng.choice(DIALOG_KEYS))

    def press_arbitrary_key(self):
        self.press_key(self.rng.choice([*UNBOUND_KEYS, *self.rng.choice(list(ACTION_TABLE)).keys]))

    def press_key_burst(self):
        """Press keys faster than the screen can process them."""
        for _ in range(self.rng.randint(2, 6)):
            self.press_bound_key()

    def run_action_batch(self):
        """Run many actions cheaply, bypassing Textual and actions that open dialogs."""
        session, main = self.session, self.app.main_screen
        for _ in range(25):
            action = self.rng.choice(
                [
                    action
                    for action in ACTION_TABLE
                    if action.is_applicable(main.key_context, session)
                ]
            )
            if self.app.screen is not main:
                return
            if action.id not in self.dialog_action_ids:
                self.log.append(key := self.rng.choice(action.keys))
                main.handle_key_press(key)
                self.advance_frame()
                self.check_text(
                    "".join(
                        part.text
                        for lines in main.panes.lines_by_pane.values()
                        for line in lines
                        for part in line
                    )
                )
                if self.app.screen is not main:
                    self.dialog_action_ids.add(action.id)

    def change_setting(self):
        if self.app.screen is self.app.main_screen:
            self.session.selection.select_setting(
                self.rng.choice(self.session.selection.setting_keys)
            )
        self.press_key(self.rng.choice(["enter", "left", "right"]))

    def advance_lesson(self):
        """Begin a lesson at any page, or go on with the one that is open."""
        main, rng = self.app.main_screen, self.rng
        if self.app.screen is not main:
            self.press_key("escape")
        elif isinstance(main, LessonScreen):
            self.press_key(rng.choice(rng.choice([LESSON_KEYS, LESSON_KEYS, LESSON_EXIT_KEYS])))
        elif rng.random() < 0.2:
            self.press_key("L")
        else:
            lesson = load_lesson(rng.choice(BUILTIN_LESSONS))
            page = rng.randrange(len(lesson.pages))
            self.log.append(f"began {lesson.title} at page {page + 1}")
            progress.save_progress(lesson, page)
            main.run_and_redraw(lambda: begin_lesson(main, lesson))

    def save_rule(self):
        name = self.rng.choice(["mine.py", "mine.py", "other.py"])
        text = self.rng.choice(self.rng.choice([RULES, BROKEN_RULES]))
        self.log.append(f"saved {name} as {text[:60]!r}")
        Path(name).write_text(text, "utf-8")
        for _ in range(2):  # one poll sees the change, and the next sees it stable
            self.app.rule_watcher.poll_files()

    def use_rule(self):
        """Load a rule, or step through its source."""
        if self.rng.random() < 0.3:
            self.press_key("O")
            self.submit_text(self.rng.choice(["mine.py", "other.py"]))
        else:
            for _ in range(self.rng.randint(1, 6)):
                self.press_key("m")

    def submit_text(self, text=None):
        choices = [choice for setting in SETTINGS.values() for choice in setting.choices]
        text = text or self.rng.choice(self.rng.choice([TEXTS[:14], TEXTS, TEXTS, choices]))
        self.log.append(f"typed {text[:30]!r}")
        if isinstance(self.app.focused, Input):
            self.app.focused.clear()
        self.app.post_message(events.Paste(text))
        self.press_key("enter")

    def post_mouse_event(self, kind, position, button):
        self.log.append(f"{kind.__name__} {position} {button}")
        self.app.post_message(kind(None, *position, 0, 0, button, False, False, False))

    def choose_position(self):
        return [self.rng.randrange(length) for length in self.app.size]

    def click(self, moves=0):
        position, button = self.choose_position(), self.rng.choice([1, 1, 1, 2, 3])
        self.post_mouse_event(events.MouseDown, position, button)
        for _ in range(moves):
            self.post_mouse_event(events.MouseMove, position := self.choose_position(), button)
        self.post_mouse_event(events.MouseUp, position, button)

    def drag(self):
        self.click(moves=3)

    def scroll(self):
        self.post_mouse_event(
            self.rng.choice([events.MouseScrollUp, events.MouseScrollDown]),
            self.choose_position(),
            0,
        )

    def resize(self):
        rng = self.rng
        size = Size(*rng.choice([*SIZES, *[(rng.randint(55, 140), rng.randint(18, 45))] * 6]))
        self.log.append(size)
        self.app._driver._size = size
        self.app.post_message(events.Resize(size, size))

    def advance_frame(self):
        self.log.append("watched")
        self.session.clock.now += 0.25
        self.app.main_screen.advance_frame()

    async def play(self, move_count, start):
        move_weights = {
            self.press_bound_key: 45,
            self.run_action_batch: 15,
            self.press_arbitrary_key: 6,
            self.press_key_burst: 4,
            self.change_setting: 4,
        }
        move_weights |= {
            self.click: 10,
            self.drag: 3,
            self.scroll: 1,
            self.resize: 4,
            self.advance_frame: 8,
        }
        move_weights[self.advance_lesson] = 50 if "lesson" in start else 1
        move_weights[self.save_rule] = move_weights[self.use_rule] = 12 if "rule" in start else 1
        for move in self.rng.choices(list(move_weights), move_weights.values(), k=move_count):
            move()
            for _ in range(2):  # the event reaches the screen; what it opened is mounted
                await self.driver.pilot.pause(0)
            await self.wait_for_input()
            if self.app._exception:
                return
            self.check_screen()

    async def wait_for_input(self):
        """Usually, wait for buffered keys and run a few frames of any foreground task."""
        if self.rng.random() < 0.3:
            return
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.app._buffered_input is not None and not self.app._exception:
            assert time.monotonic() < deadline, "buffered input was never replayed"
            await asyncio.sleep(0.002)
        for _ in range(5):
            if self.session.tasks.foreground_task and self.app.screen is self.app.main_screen:
                self.app.main_screen.advance_frame()

    def check_text(self, text):
        if not self.session.rule_error:  # which shows what the rule really wrote
            assert not re.search(r"\bnan\b", text), text
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text), repr(text)

    def check_screen(self):
        app, text = self.app, self.driver.text
        self.check_text(text)
        assert text.isascii() or not self.session.display.is_ascii, text
        panes = app.main_screen.panes
        if app.screen is app.main_screen and "status" in panes.regions and panes.size == app.size:
            assert re.search(r"episode +[\d,]+ .*step +[\d,]+", text.partition("\n")[0]), text


@pytest.fixture
def confined_directory(tmp_path, monkeypatch):
    """Use `tmp_path` as home and working directory, and refuse writes outside it."""
    replace_file = filesystem._replace_file

    def replace_confined_file(path, *rest):
        if not path.is_relative_to(tmp_path.resolve()):
            raise PermissionError("it is read-only")
        replace_file(path, *rest)

    monkeypatch.setattr(filesystem, "_replace_file", replace_confined_file)
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name, text in (MAPS | {"large.txt": generate_maze(), "other.py": RULES[1]}).items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning:tdtui")
@pytest.mark.parametrize("start", RUN_FACTORIES)
@pytest.mark.parametrize("seed", SEEDS)
@run_async_test
async def test_random_input_does_not_crash_the_app(start, seed, confined_directory):
    rng = random.Random(f"{start} {seed}")
    display = DisplayOptions(
        rng.random() < 0.7, rng.choice([1 << 24, 256, 16, 0]), rng.random() < 0.3
    )
    speed = rng.choice([AUTO, 1_000, math.inf])
    run = RUN_FACTORIES[start](rng, confined_directory)
    async with launch_app(run, display=display, speed=speed, runs_frames=True) as driver:
        monkey = Monkey(driver, rng)
        try:
            await monkey.play(MOVE_COUNT, start)
        finally:
            print("The last moves:", *monkey.log, sep="  ")
