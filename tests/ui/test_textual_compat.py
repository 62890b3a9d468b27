"""Each patch in textual_compat.py works, and Textual still has what the patch relies on."""

import asyncio
import os
import sys
import threading
from pathlib import Path

import pytest
import textual.drivers
from rich.segment import Segment
from support.app_driver import TIMEOUT_SECONDS, run_async_test
from textual import constants, events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.geometry import Region

from tdtui.ui import textual_compat
from tdtui.ui.app import AsciiFilter
from tdtui.ui.pane import PaneWidget

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses Textual's Linux driver")


def parse_keys(parser, text):
    return [message.key for message in parser.feed(text) if isinstance(message, events.Key)]


@pytest.fixture
def driver_class(monkeypatch):
    """Return Textual's Linux driver, and undo patches to its module after the test."""
    from textual.drivers import linux_driver

    for name in ("XTermParser", "getincrementaldecoder"):
        monkeypatch.setattr(linux_driver, name, getattr(linux_driver, name))
    return linux_driver.LinuxDriver


async def read_key_events(driver_class, data):
    """Return the key events that the real input loop of `driver_class` sends for `data`."""
    driver, key_events = driver_class(App()), []

    def record_message(message):
        key_events.append(message)
        if message.key == "z":
            driver.exit_event.set()

    driver.send_message = record_message
    driver.fileno, write_descriptor = os.pipe()
    try:
        os.write(write_descriptor, data + b"z")
        await asyncio.wait_for(asyncio.to_thread(driver.run_input_thread), TIMEOUT_SECONDS)
    finally:
        driver.exit_event.set()
        os.close(write_descriptor)
        os.close(driver.fileno)
    return key_events[:-1]


@needs_posix
@run_async_test
async def test_driver_uses_the_installed_decoder(driver_class):
    textual_compat.install_lenient_decoder(driver_class, "latin-1")
    assert [event.character for event in await read_key_events(driver_class, b"\xe9")] == ["é"]
    textual_compat.install_lenient_decoder(driver_class, "utf-8")
    assert [event.character for event in await read_key_events(driver_class, b"\xff")] == ["\ufffd"]


@needs_posix
@run_async_test
async def test_driver_subclass_uses_the_installed_parser(driver_class):
    subclass = textual_compat.make_interruptible_driver(driver_class, lambda: False)
    textual_compat.install_key_parser(subclass)
    key_events = await read_key_events(subclass, b"\x1b[27;3;114~")
    assert [event.key for event in key_events] == ["alt+r"]


def test_windows_driver_reads_the_parser_from_its_module_globals():
    source = Path(textual.drivers.__file__).with_name("win32.py").read_text("utf-8")
    assert "\nfrom textual._xterm_parser import XTermParser\n" in source
    assert "parser = XTermParser(" in source


@needs_posix
@pytest.mark.parametrize(("is_handled", "expected_keys"), [(True, ["a"]), (False, ["ctrl+c", "a"])])
@run_async_test
async def test_interrupt_handler_runs_on_the_input_thread(driver_class, is_handled, expected_keys):
    threads = []

    def handle_interrupt():
        threads.append(threading.current_thread())
        return is_handled

    subclass = textual_compat.make_interruptible_driver(driver_class, handle_interrupt)
    assert [event.key for event in await read_key_events(subclass, b"\x03a")] == expected_keys
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


def test_parser_timeout_can_be_expired_through_its_private_attribute():
    parser = XTermParser()
    assert parser._timeout_time is None
    assert parse_keys(parser, "\x1b") == []
    assert parser._timeout_time is not None
    parser._timeout_time = -float("inf")
    assert [message.key for message in parser.tick()] == ["escape"]


def test_parser_reads_the_kitty_constant_for_each_sequence(monkeypatch):
    monkeypatch.setattr(constants, "DISABLE_KITTY_KEY", True)
    parser = XTermParser()
    assert parse_keys(XTermParser(), "\x1b[114;3u") != ["alt+r"]
    textual_compat.enable_kitty_key_parsing()
    assert parse_keys(parser, "\x1b[114;3u") == ["alt+r"]


@run_async_test
async def test_undecorated_widget_is_composited_filtered_and_repainted():
    pane = PaneWidget()

    class PaneApp(App):
        def compose(self):
            yield pane

        def get_line_filters(self):
            return [*super().get_line_filters(), AsciiFilter()]

    def get_rows():
        return [strip.text for strip in app.screen._compositor.render_strips()]

    app = PaneApp()
    pane.styles.height = 2
    regions = {"right": Region(4, 0, 2, 2), "left": Region(1, 0, 2, 2)}
    async with app.run_test(size=(7, 2)) as pilot:
        left, right = [[Segment("a−cropped")], [Segment("b")]], [[Segment("迷")]]
        pane.show(regions, {"left": left, "right": right})
        await pilot.pause()
        assert get_rows() == [" a- ?? ", " b     "]
        pane.show(regions, {"right": [[], [Segment("c")]]})
        await pilot.pause()
        assert get_rows() == [" a-    ", " b  c  "]
        pane.show({"right": Region(0, 0, 2, 2)}, {})
        await pilot.pause()
        assert get_rows() == ["       ", "c      "]
        assert pane._strips
        app.stylesheet.update(app.screen)
        assert not pane._strips  # Textual calls notify_style_update
