"""Drives the app in-process, paused and with a fake clock.

The driver runs the frames, so their count does not depend on the machine's load.
"""

import asyncio
import functools
import re
import time
from contextlib import asynccontextmanager
from unittest import mock

from textual._compositor import Compositor

from support.pilot import TIMEOUT_SECONDS, EventLoopPilot
from tdtui.learning.jit import engine
from tdtui.settings import variants
from tdtui.timeline.run import Run
from tdtui.ui.app import TdtuiApp, preserve_signal_handlers
from tdtui.ui.frame_scheduler import FrameScheduler
from tdtui.ui.session import Session
from tdtui.ui.speeds import AUTO
from tdtui.worlds.load import load_world

POLL_INTERVAL_SECONDS = 0.02
render_update = Compositor.render_update


def run_async_test(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


def make_run(world="cliff", **settings):
    world = load_world(world) if isinstance(world, str) else world
    value_lists = {
        key: value if isinstance(value, list) else [value] for key, value in settings.items()
    }
    return Run.of(world, variants(world, value_lists))


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app, self.session = pilot, pilot.app, pilot.app.session

    async def press(self, keys):
        for key in keys.split():
            await self.pilot.press(key)
            await self._run_pending_frames()

    async def submit_text(self, text):
        await self.pilot.press(*text, "enter")
        await self._run_pending_frames()

    async def click(self, x, y):
        await self.pilot.click(offset=(x, y))
        await self._run_pending_frames()

    async def wait_until_idle(self):
        """Process pending events, and run frames until the session's tasks have finished."""
        await self.pilot.pause()
        await self._run_pending_frames()

    async def _run_pending_frames(self):
        """Finish the session's tasks, or else run one frame if the top screen has requested it."""
        screen, deadline = self.app.screen, time.monotonic() + TIMEOUT_SECONDS
        if screen is self.app.main_screen and self.is_working:
            while self.is_working and self.app.screen is screen:
                assert time.monotonic() < deadline, self._describe_timeout(TIMEOUT_SECONDS)
                screen.run_reporting_errors(screen.session.playback.advance_frame)
            screen.redraw()
        elif hasattr(screen, "_frames") and screen._frames._running.is_set():
            screen._frames._on_frame()
        else:
            return
        await self.pilot.pause()

    @property
    def is_working(self):
        """Whether a foreground task is running, or a background task while paused."""
        session = self.app.main_screen.session
        tasks, is_playing = session.tasks, session.playback.is_playing
        return tasks.foreground_task is not None or (tasks.is_busy and not is_playing)

    async def wait_until(self, predicate, timeout_seconds=TIMEOUT_SECONDS):
        """Poll `predicate` until it is true. Fail with the screen text after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while not predicate():
            assert time.monotonic() < deadline, self._describe_timeout(timeout_seconds)
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            await self.wait_until_idle()

    def _describe_timeout(self, timeout_seconds):
        return f"timed out after {timeout_seconds} s:\n{self.text}"

    async def wait_for_solver(self):
        await self.wait_until(lambda: not self.app.main_screen.solver.is_busy)
        await self.pilot.pause()

    async def jump(self, position):
        with self.app.batch_update():  # nothing reads the dialog, so do not paint it
            await self.pilot.press("j", *position, "enter")
        await self.wait_until_idle()

    def advance_frames(self, seconds, fps=20):
        for _ in range(round(seconds * fps)):
            self.session.clock.now += 1 / fps
            self.app.main_screen.advance_frame()

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def status_text(self):
        region = self.app.main_screen.renderer.regions["narrator"]
        return " ".join(strip.text[1:].strip() for strip in self.strips[region.y : region.bottom])

    def read_counter(self, label):
        return int(re.search(rf"\b{label} +([\d,]+)", self.text)[1].replace(",", ""))

    def find(self, text):
        """Return the column and row of the first occurrence of `text` on the screen."""
        return next((s.text.index(text), y) for y, s in enumerate(self.strips) if text in s.text)


async def skip_frame_loop(_scheduler):
    pass


def render_only_screenshots(compositor, full=False, screen_stack=None, simplify=False):
    """Skip repaints, which a headless app discards. `AppDriver.strips` renders for a test."""
    return render_update(compositor, full, screen_stack, simplify) if full else None


@asynccontextmanager
async def launch_app(
    run=None, size=(80, 24), display=None, speed=AUTO, prepare=None, runs_frames=False, **settings
):
    """Yield the driver of a new app. If `runs_frames`, the app also runs frames in real time."""
    session = Session(run or make_run(**settings), speed, FakeClock(), display)
    if prepare:
        prepare(session)
    app = TdtuiApp(session)
    app.animation_level = "none"
    run_loop = FrameScheduler.run_loop if runs_frames else skip_frame_loop
    with (
        mock.patch.object(FrameScheduler, "run_loop", run_loop),
        mock.patch.object(engine, "_listeners", list(engine._listeners)),  # the app replaces them
        mock.patch.object(Compositor, "render_update", render_only_screenshots),
        preserve_signal_handlers(),
    ):
        async with app.run_test(size=size):
            driver = AppDriver(EventLoopPilot(app))
            await driver.pilot.pause()
            yield driver
