"""A Pilot that waits for the event loop instead of sleeping."""

import asyncio
import time

from textual import events
from textual.keys import REPLACED_KEYS, _character_to_key, key_to_character
from textual.pilot import Pilot

TIMEOUT_SECONDS = 60


class EventLoopPilot(Pilot):
    """Waits until the event loop is idle. It does not wait for threads or timers.

    Textual's Pilot sleeps until the process uses little CPU, which takes at least 60 ms for each
    key and ends too early on a loaded machine.
    """

    async def press(self, *keys):
        """Send each of `keys` once the previous one is handled, and then repaint."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            character = key if len(key) == 1 else key_to_character(REPLACED_KEYS.get(key, key))
            self.app.post_message(events.Key(name, character))
            await self._run_ready_callbacks()
        await self.pause()

    async def pause(self, delay=None):
        if delay is not None:
            await super().pause(delay)
            return
        await self._run_ready_callbacks()
        for _ in range(2):  # a layout sends resize events, which cause another repaint
            if self.app.screen_stack:
                self.app.screen._on_timer_update()
            await self._run_ready_callbacks()

    async def _run_ready_callbacks(self):
        """Run the event loop until no callback is ready and the app has handled all input."""
        app, loop = self.app, asyncio.get_running_loop()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        await asyncio.sleep(0)
        while loop._ready or (app.is_running and not app._exception and self._has_pending_input):
            assert time.monotonic() < deadline, f"the app is still busy after {TIMEOUT_SECONDS} s"
            await asyncio.sleep(0 if loop._ready else 0.001)

    @property
    def _has_pending_input(self):
        return self.app._buffered_input is not None or self.app._resize_timer is not None
