"""The animation loop. Textual's timers would idle for up to two frames after a slow one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

from textual.widget import Widget

_MIN_FRAME_SECONDS = 1 / 60
_PAINT_TIMEOUT_SECONDS = 0.1


class FrameScheduler:
    def __init__(self, on_frame: Callable[[], object], widget: Widget) -> None:
        self._on_frame, self._widget = on_frame, widget
        self._running = asyncio.Event()

    def set_running(self, is_running: bool) -> None:
        self._running.set() if is_running else self._running.clear()

    async def run_loop(self) -> None:
        """Call `on_frame` once per repaint while running, until the widget closes."""
        next_frame_time = 0.0
        while await self._running.wait():
            next_frame_time = max(next_frame_time + _MIN_FRAME_SECONDS, perf_counter())
            painted = asyncio.Event()
            self._on_frame()
            if not self._widget.call_after_refresh(painted.set):
                return
            with suppress(TimeoutError):  # a closing dialog drops the callback
                await asyncio.wait_for(painted.wait(), _PAINT_TIMEOUT_SECONDS)
            await asyncio.sleep(next_frame_time - perf_counter())
