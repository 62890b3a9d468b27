"""The Textual app: themes, signal handling, autosave scheduling and input dispatch."""

import asyncio
import math
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rich.segment import Segment
from textual import events
from textual.app import App
from textual.color import Color
from textual.filter import LineFilter
from textual.screen import Screen

from tdtui.errors import InputError
from tdtui.formatting import HALF_WIDTH_TRANSLATION, sanitize_text, to_ascii
from tdtui.learning.jit import engine
from tdtui.learning.user_rules import watchdog
from tdtui.ui import textual_compat
from tdtui.ui.action_screen import ActionScreen, capitalize_message
from tdtui.ui.actions.catalogue import ACTION_TABLE
from tdtui.ui.autosave import Autosave
from tdtui.ui.main.screen import MainScreen
from tdtui.ui.rule_watcher import RuleWatcher
from tdtui.ui.session import Session
from tdtui.ui.theme import build_theme
lazy from tdtui.ui.editor.changes import paste

_SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM
_MESSAGE_QUEUE_TIMEOUT = 1.0  # seconds
_AUTOSAVE_DELAY = 0.3  # seconds from a command to the autosave
_HANGUP_TIMEOUT = 10  # seconds from SIGHUP until the process is killed, saved or not


@contextmanager
def preserve_signal_handlers() -> Iterator[None]:
    """Restore, on exit, the SIGTERM and SIGHUP handlers that `TdtuiApp` replaces.

    Include the final autosave in the block, so that neither signal can interrupt it.
    """
    signals = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
    handlers = {number: signal.getsignal(number) for number in signals}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None:  # one that was installed outside Python cannot be restored
                signal.signal(number, handler)


class AsciiFilter(LineFilter):
    """Converts each output line to ASCII, including Textual's borders and scrollbars."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]


class TdtuiApp(App[bool], inherit_bindings=False):
    """The application. Its return value is True if the user chose to quit."""

    TITLE = "tdtui"
    action_table = ACTION_TABLE
    ENABLE_COMMAND_PALETTE = False  # the action table opens tdtui's palette
    ALLOW_SELECT = False
    # With a small palette, dimming the screen behind a dialog would change its hues.
    CSS = ".few-colours Dialog { background: transparent; }"

    def __init__(
        self,
        session: Session,
        autosave: Autosave | None = None,
        on_open: Callable[[MainScreen], object] | None = None,
    ) -> None:
        """Create the app for `session`. `on_open` receives the main screen once it is mounted."""
        self._on_open, self.has_opened = on_open, False
        self.session, display = session, session.display
        self.autosave = autosave
        self._is_autosave_scheduled = self._has_autosave_failed = False
        self._ascii_filters = [AsciiFilter()] if display.is_ascii else []
        self._buffered_input: list[events.Event] | None = None  # while an earlier key takes effect
        super().__init__()
        self.driver_class = textual_compat.make_interruptible_driver(
            self.driver_class, partial(watchdog.interrupt_rules, only_if_stalled=True)
        )
        self.set_class(not display.can_blend, "few-colours")
        for is_dark in (True, False):
            self.register_theme(build_theme(replace(display, is_dark=is_dark)))
        self.theme = build_theme(display).name

    def get_default_screen(self) -> Screen[Any]:
        self._base_screen = MainScreen(self.session)
        self.rule_watcher = RuleWatcher(self, self._list_main_screens)
        return self._base_screen

    @property
    def main_screen(self) -> MainScreen:
        """The lesson's screen if one is open, or else the base screen."""
        return self._list_main_screens()[-1]

    def _list_main_screens(self) -> list[MainScreen]:
        lesson_screens = [
            screen for screen in self.screen_stack[1:] if isinstance(screen, MainScreen)
        ]
        return [self._base_screen, *lesson_screens]

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_load(self) -> None:
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, partial(self._handle_termination, loop))
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, partial(self._handle_hangup, loop))
        engine.set_warning_handler(lambda warning: self.call_later(self._show_warning, warning))
        textual_compat.install_lenient_decoder(self.driver_class, sys.stdin.encoding)
        textual_compat.install_key_parser(self.driver_class)

    def on_mount(self) -> None:
        textual_compat.enable_kitty_key_parsing()
        if self._on_open:
            self._on_open(self.main_screen)
        self.has_opened = True
        self._base_screen.redraw()
        if self.session.speed_controller.speed == math.inf and not self.is_headless:
            kernels = [kernel for lane in self.session.run.lanes for kernel in lane.kernels]
            # After the first frame.
            self.set_timer(0.3, partial(engine.load_kernels_in_background, kernels))
        self.rule_watcher.start()

    def on_rule_loaded(self) -> None:
        self.rule_watcher.start()

    def on_unmount(self) -> None:
        self.rule_watcher.stop()

    def _handle_termination(self, loop: asyncio.AbstractEventLoop, *_: object) -> None:
        """Exit from `loop`, so that the terminal is restored."""
        if not loop.is_closed():  # otherwise the app is already exiting
            loop.call_soon_threadsafe(self.exit, None, _SIGTERM_EXIT_STATUS)

    def _handle_hangup(self, loop: asyncio.AbstractEventLoop, *_: object) -> None:
        """Autosave from `loop`, since a signal can interrupt a step, and then terminate."""

        def save_and_terminate() -> None:
            if self.autosave:
                self.autosave.close()
            signal.signal(signal.SIGHUP, signal.SIG_DFL)  # there is no terminal left to restore
            signal.raise_signal(signal.SIGHUP)

        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # both the shell and the kernel may send it
        signal.alarm(_HANGUP_TIMEOUT)  # a user's rule may be blocking the event loop
        if not loop.is_closed():
            loop.call_soon_threadsafe(save_and_terminate)

    def on_command_executed(self) -> None:
        if self.autosave and not self._is_autosave_scheduled:
            self._is_autosave_scheduled = True
            self.set_timer(_AUTOSAVE_DELAY, self._start_autosave)

    def _start_autosave(self) -> None:
        assert self.autosave
        self._is_autosave_scheduled = False
        asyncio.wrap_future(self.autosave.save_work()).add_done_callback(self._report_autosave)

    def _report_autosave(self, write: asyncio.Future[InputError | None]) -> None:
        """Warn if `write` is the first of a series of failures."""
        if write.cancelled():
            return
        error = write.result()
        if error and not self._has_autosave_failed:
            self.main_screen.session.status.show_message(
                f"Autosave failed, so save your work soon: {error}", "error"
            )
            if self.screen_stack and isinstance(self.screen, ActionScreen):
                self.screen.redraw()
        self._has_autosave_failed = error is not None

    def _show_warning(self, warning: str) -> None:
        """Show `warning`, unless that would hide an error in a user's rule."""
        if self.session.rule_error is None:
            self.session.status.show_message(capitalize_message(warning), "error")
        if self.screen_stack and isinstance(self.screen, ActionScreen):
            self.screen.redraw()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and not self.screen_stack:  # the app is closing
            return None
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if self._buffered_input is not None:
                return self._buffered_input.append(event)
            if isinstance(event, events.Key):
                return await self._dispatch_key(event)
            text = "\n".join(event.text.splitlines())
            if self.screen is self.main_screen:
                return self.main_screen.run_and_redraw(partial(paste, self.main_screen, text))
            event.text = sanitize_text(text)  # an input would draw control characters as they are
        return await super().on_event(event)

    async def _dispatch_key(self, event: events.Key) -> None:
        """Send `event` to the top screen. If a dialog is involved, buffer later input."""
        character, initial_screen = event.character or "", self.screen
        normalized = character.translate(HALF_WIDTH_TRANSLATION)
        if normalized != character and not self._is_text_input_focused:
            event = events.Key("space" if normalized == " " else normalized, normalized)
        if isinstance(initial_screen, ActionScreen):
            use_key_name = event.key == "space" or not event.is_printable
            initial_screen.handle_key_press(event.key if use_key_name else event.character)
        elif event.key == "ctrl+c" and initial_screen.id != "confirm-quit":
            while self.screen is not self.main_screen:
                self.pop_screen()
            self.main_screen.perform_action("app.quit")
        else:
            await super().on_event(event)
            if self._is_text_input_focused and event.is_printable:
                return
        if not (initial_screen is self.screen is self.main_screen):
            self._buffered_input = []
            # Not called yet, since a worker that is cancelled at once would never await it.
            self.run_worker(self._drain_message_queues)  # type: ignore[arg-type]

    async def _drain_message_queues(self) -> None:
        """Wait for the last key to take effect, and then replay the buffered input.

        The key may open or close a dialog, which changes the recipient of later keys.
        """
        for _ in range(3):  # the key event, the dialog's result, and the next screen
            if not self.screen_stack:  # the app is closing
                return
            for node in (self.focused or self.screen).ancestors_with_self:
                handled = asyncio.Event()
                if node.call_later(handled.set):
                    with suppress(TimeoutError):  # a widget that closes drops its messages
                        await asyncio.wait_for(handled.wait(), _MESSAGE_QUEUE_TIMEOUT)
        self.call_later(self._replay_buffered_input)

    async def _replay_buffered_input(self) -> None:
        buffered_events, self._buffered_input = self._buffered_input or [], None
        for event in buffered_events:
            await self.on_event(event)

    @property
    def _is_text_input_focused(self) -> bool:
        """Whether keys go to a text field. Those are not normalized: they may be a file name."""
        return hasattr(self.focused, "insert_text_at_cursor")
