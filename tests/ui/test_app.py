"""Input dispatch and signal handling."""

import sys

from support.pseudoterminal import Terminal, build_command, needs_terminal


@needs_terminal
def test_buffered_keys_reach_the_screen_that_earlier_keys_opened():
    with Terminal(build_command("cliff", "--paused")) as terminal:
        terminal.wait_for("step 0")
        terminal.send("wwindy\rsss?qsj9\rSv")
        terminal.wait_for("each side of a cell")
        assert "Windy" in terminal.text
        assert terminal.read_counter("step") == 8


@needs_terminal
def test_command_restores_the_signal_handlers_that_the_app_replaced():
    script = """
import signal
from tdtui.cli import main

def handle_signal(*_): pass

signals = signal.SIGTERM, signal.SIGHUP
for number in signals:
    signal.signal(number, handle_signal)
try:
    main(["cliff", "--paused"])
finally:
    print("restored:", [signal.getsignal(number) is handle_signal for number in signals])
"""
    with Terminal([sys.executable, "-c", script]) as terminal:
        terminal.wait_for("step 0")
        terminal.press("q")
        terminal.wait_for("restored: [True, True]")
