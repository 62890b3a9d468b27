"""A modified key never acts as the unmodified key, in any keyboard encoding."""

import string

import pytest
from support.pseudoterminal import Terminal, build_command, needs_terminal

from tdtui.ui.textual_compat import KeyParser

ESC = "\x1b"


def parse_reads(*reads):
    """Return the messages for `reads`, which arrive in quick succession before a pause."""
    parser = KeyParser()
    messages = [message for data in reads for message in parser.feed(data)]
    return [*messages, *parser._end_sequence()]


def parse_keys(*reads):
    return [key.character if key.is_printable else key.key for key in parse_reads(*reads)]


@pytest.mark.parametrize("character", [*string.printable, "é", "\x03", "\x13", "\x7f"])
def test_legacy_alt_does_not_produce_the_unmodified_key(character):
    (unmodified,) = parse_keys(character)
    sequence = ESC + character
    for reads in ([sequence], [sequence * 3], [sequence] * 3):
        assert not {unmodified, "^", "escape"} & set(parse_keys(*reads))


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        (["\x1b[114;3u"], ["alt+r"]),
        (["\x1b[114;3;114u"], ["alt+r"]),
        (["\x1b[114;4;82u"], ["alt+shift+r"]),
        (["\x1b[114;9;114u"], ["super+r"]),
        (["\x1b[32;5;32u"], ["ctrl+space"]),
        (["\x1b[13;3u"], ["alt+enter"]),
        (["\x1b[27;3;114~"], ["alt+r"]),  # xterm's modifyOtherKeys
        (["\x1b[1;3A"], ["alt+up"]),
        (["\x1b\x1b[A"], []),  # alt+up in rxvt
        (["\x1b[9;5y"], []),  # an unknown sequence
        (["\x1b[114;2;82u"], ["R"]),
        (["\x1b[114;129;114u"], ["r"]),  # num lock
        (["@", "€"], ["@", "€"]),  # AltGr
        (["\x1b[113;7;64u"], ["@"]),  # AltGr, which Windows reports as ctrl+alt
        ([ESC], ["escape"]),
        ([ESC, "r"], ["escape", "r"]),
        ([ESC, "\x1b[A"], ["escape", "up"]),
        ([ESC + ESC], ["escape", "escape"]),
        ([ESC, "[", "A"], ["up"]),  # one sequence on a slow connection
        (["s\x1brs"], ["s", "s"]),
    ],
)
def test_key_sequences(reads, expected):
    assert parse_keys(*reads) == expected


def test_mouse_and_paste_sequences_are_unaffected():
    escape, click, paste = parse_reads("\x1b\x1b[<0;3;2M\x1br\x1b[200~a", "b\x1b[201~")
    assert (escape.key, click.x, click.y, paste.text) == ("escape", 2, 1, "ab")


@needs_terminal
def test_alt_keys_do_nothing_in_the_app_or_a_dialog():
    with Terminal(build_command("cliff", "--paused")) as terminal:
        terminal.wait_for("step 0")
        terminal.send("ss\x1br\x1b \x1b[114;3;114us")
        terminal.wait_for("step 3 ")
        terminal.send("j1\x1br\x1b\r7\r")
        terminal.wait_for("step 17 ")
