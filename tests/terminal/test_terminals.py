"""The app and the commands, seen from outside on terminals of every kind."""

import errno
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.pseudoterminal import XTERM, Terminal, build_command, build_environment, needs_terminal

from tdtui.cli import main

pytestmark = needs_terminal

COLOURS_256, COLOURS_16 = {"COLORTERM": None}, {"COLORTERM": None, "TERM": "xterm"}
NO_COLOR = {"NO_COLOR": "1"}


@contextmanager
def open_app(*arguments, **terminal_settings):
    with Terminal(build_command(*arguments), **terminal_settings) as terminal:
        terminal.wait_for("q quit")
        yield terminal


def open_screen(terminal, keys, expected_text):
    assert expected_text not in terminal.text
    terminal.press(keys)
    terminal.wait_for(expected_text)


def close_screen(terminal, expected_text):
    terminal.send("\x1b")
    terminal.wait_for(lambda text: expected_text not in text)


def jump_to_episode_100(terminal):
    terminal.send("je 100\r")
    terminal.wait_for(
        lambda text: terminal.read_counter("episode", text) == 100 and "stops" not in text
    )


def to_rgb(colour):
    return tuple(bytes.fromhex(XTERM.get(colour, colour)))


def compute_luminance(colour):
    """Return the relative luminance of `colour`, as WCAG 2 defines it."""
    parts = [part / 255 for part in to_rgb(colour)]
    red, green, blue = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def compute_contrast(cell):
    darker, lighter = sorted(map(compute_luminance, (cell.fg, cell.bg)))
    return (lighter + 0.05) / (darker + 0.05)


def find_colour_depths(raw):
    """Return the colour depths that the escape sequences in `raw` use."""
    codes = b" ".join(re.findall(rb"\x1b\[([\d;]*)m", raw)).decode()
    kinds = {"true": r"\b[34]8;2(;\d+){3}", 256: r"\b[34]8;5;\d+", 16: r"\b(3|4|9|10)[0-7]\b"}
    depths = set()
    for kind, pattern in kinds.items():
        codes, match_count = re.subn(pattern, "", codes)
        depths |= {kind} if match_count else set()
    return depths


@pytest.mark.parametrize(
    ("env", "flags", "depth", "shades"),
    [
        pytest.param({}, [], "true", 12, id="true colour"),
        pytest.param({}, ["--light"], "true", 12, id="light"),
        pytest.param(COLOURS_256, [], 256, 6, id="256"),
        pytest.param(COLOURS_256, ["--light"], 256, 6, id="256 light"),
        pytest.param(COLOURS_16, [], 16, 3, id="16"),
        pytest.param(COLOURS_16, ["--light"], 16, 3, id="16 light"),
        pytest.param(NO_COLOR, [], "true", 1, id="NO_COLOR"),
    ],
)
def test_text_has_contrast_at_each_colour_depth(env, flags, depth, shades):
    with open_app("--paused", *flags, env=env) as terminal:
        jump_to_episode_100(terminal)
        cells = terminal.cells
        assert find_colour_depths(terminal.raw) == {depth}
    coloured = [cell for row in cells for cell in row if "default" not in (cell.fg, cell.bg)]
    written = [cell for cell in coloured if cell.data.isalnum()]
    assert len(written) > 300
    assert [cell for cell in written if compute_contrast(cell) < 3] == []
    assert (compute_luminance(cells[-1][0].bg) > 0.5) == ("--light" in flags)
    values = [cell for row in cells[3:9] for cell in row if cell.data.isdigit()]
    assert len({cell.bg for cell in values}) >= shades
    hues = {
        colour for cell in coloured for colour in (cell.fg, cell.bg) if len(set(to_rgb(colour))) > 1
    }
    assert bool(hues) == (env != NO_COLOR)


def test_ascii_sends_no_other_byte_from_any_screen(tmp_path):
    screens = [
        ("?", "esc closes"),
        ("w", "windy-stochastic"),
        ("ctrl+s", "save the run"),
        ("ctrl+p", "Take one phase"),
        ("b", "esc cancels"),
        ("l", "Summary"),
        ("e", "ctrl+s save"),
        ("tab enter", "Latest updates"),
    ]
    with open_app(
        "windy", "--ascii", "--paused", "--algo", "sarsa-lambda", cwd=tmp_path
    ) as terminal:
        jump_to_episode_100(terminal)
        assert "alpha" in terminal.text
        open_screen(terminal, "g", "Click the curve")
        close_screen(terminal, "Click the curve")
        for keys, expected_text in screens:
            open_screen(terminal, keys, expected_text)
            close_screen(terminal, expected_text)
        terminal.press("q")
        assert terminal.finish() == 0
    assert terminal.raw.isascii()


def test_a_latin_1_terminal_gets_ascii_unasked_and_may_type_its_own_letters():
    with open_app("--paused", env={"PYTHONIOENCODING": "latin-1"}) as terminal:
        terminal.child.send("és".encode("latin-1"))
        terminal.wait_for(lambda text: "step 1 " in text and "Q <- Q+alpha[" in text)
    assert terminal.raw.isascii()


@pytest.mark.parametrize("command", ["run --episodes 20", "solve cliff", "--help"])
def test_commands_print_in_the_encoding_of_a_windows_pipe(command):
    env = build_environment({"PYTHONIOENCODING": "cp1252"})
    process = subprocess.run(
        build_command(*command.split()), env=env, capture_output=True, check=True
    )
    assert len(process.stdout.splitlines()) > 5
    assert b"?" not in process.stdout.replace(b"? for keys", b"")


def test_full_width_keys_do_what_plain_ones_do():
    with open_app("--paused") as terminal:
        open_screen(terminal, "ｓ ｓ ｓ Ｓ", "step 2 ")
        open_screen(terminal, "ｊ ４ ２ enter", "step 42 ")
        open_screen(terminal, "？", "esc closes")
        terminal.press("ｑ")
        terminal.wait_for(lambda text: "esc closes" not in text)
        terminal.send("\u3000")
        terminal.wait_for("playing")


def test_pasted_control_characters_do_not_reach_the_terminal():
    with open_app("--paused") as terminal:
        open_screen(terminal, "j", "esc cancels")
        terminal.send("\x1b[200~one\x01two\u202ethree\rfour\x1b[201~")
        terminal.wait_for("one?two?three ")


def test_keys_in_the_kitty_protocol_are_understood_though_it_is_not_asked_for():
    """Textual turns it on in Windows Terminal whatever we ask."""
    with open_app("--paused") as terminal:
        terminal.send("\x1b[115;5u")  # ctrl+s
        terminal.wait_for("save the run")
        terminal.send("\x1b[27u")  # esc
        terminal.wait_for(lambda text: "save the run" not in text)
        terminal.send("\x1b[99;5u")  # ctrl+c
        assert terminal.finish() == 0
    assert not re.search(rb"\x1b\[>\d+u", terminal.raw)


def test_app_survives_resizing_to_one_cell_while_playing():
    with open_app("--speed", 60) as terminal:
        terminal.resize(50, 10)
        terminal.wait_for("needs 60x20. This terminal is 50x10.")
        terminal.resize(1, 1)
        terminal.wait_for(lambda text: text.strip())
        terminal.resize(120, 40)
        terminal.wait_for(lambda text: "q quit" in text.splitlines()[39])
        assert re.search(r"Cliff Walking .* step [\d,]+ *$", terminal.text.splitlines()[0])
        assert len(terminal.text.splitlines()[0].rstrip()) > 110
        step = terminal.read_counter("step")
        terminal.wait_for(lambda text: (terminal.read_counter("step", text) or 0) > step)


def test_a_held_key_loses_no_press_and_stops_when_it_is_let_go():
    with open_app("--paused") as terminal:
        for _ in range(40):
            terminal.send("sssss")
            terminal.iterate_frames(0.01)
        open_screen(terminal, "v", "each side of a cell")
        assert terminal.read_counter("step") == 200
        terminal.send("?" * 20)  # opens and closes the help
        terminal.press("ctrl+c")
        assert terminal.finish() == 0


@pytest.mark.parametrize(
    ("first", "expected_text", "stop", "status"),
    [
        pytest.param("", "playing", "ctrl+c", 0, id="ctrl+c"),
        pytest.param("ctrl+p", "Take one step", "ctrl+c", 0, id="ctrl+c in a dialog"),
        pytest.param("l", "Summary", signal.SIGTERM, 128 + 15, id="SIGTERM in the lab"),
        pytest.param("", "playing", signal.SIGTERM, 128 + 15, id="SIGTERM"),
    ],
)
def test_exit_restores_terminal_modes(first, expected_text, stop, status):
    import termios

    cooked = termios.ECHO | termios.ICANON | termios.ISIG
    with open_app("--speed", "max") as terminal:
        terminal.press(first)
        terminal.wait_for(expected_text)
        assert not termios.tcgetattr(terminal.child.fileno())[3] & cooked
        terminal.press(stop) if stop == "ctrl+c" else terminal.child.kill(stop)
        assert terminal.finish() == status
        assert termios.tcgetattr(terminal.child.fileno())[3] & cooked == cooked
    modes = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", terminal.raw))
    assert modes[b"1049"] == modes[b"1000"] == b"l"  # the other screen, and the mouse
    assert {mode for mode, last in modes.items() if last == b"h"} == {b"7", b"25"}  # wrap, cursor
    assert b"Traceback" not in terminal.raw


def test_ctrl_c_ends_a_long_command_quietly():
    with Terminal(build_command("run", "--runs", 10_000, "--episodes", 100_000)) as terminal:
        terminal.wait_for(lambda _: b"%" in terminal.raw)
        terminal.press("ctrl+c")
        assert terminal.finish() == 130
    assert b"Traceback" not in terminal.raw


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_closed_pipe_causes_no_error_and_keeps_the_csv(flags, tmp_path):
    """As in `tdtui run | head`, but sure to have left."""
    reader, writer = os.pipe()
    os.close(reader)
    command = build_command("run", "--episodes", 30, "--csv", "a.csv", *flags)
    with os.fdopen(writer, "wb") as pipe:
        process = subprocess.run(
            command, stdout=pipe, stderr=subprocess.PIPE, cwd=tmp_path, text=True
        )
    assert (process.returncode, process.stderr) == (0, "Wrote a.csv\n")
    assert len((tmp_path / "a.csv").read_text().splitlines()) > 30


def test_a_closed_pipe_is_known_by_the_error_that_windows_gives(tmp_path, monkeypatch):
    def refuse(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    with (tmp_path / "pipe").open("w") as pipe:
        pipe.write = refuse
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["list"]) == 0


@pytest.mark.parametrize(
    "line", ['"$@" </dev/null', '"$@" >out', '"$@" 2>out', 'TERM=dumb "$@"', '"$@" <&- >out 2>&1']
)
def test_missing_terminal_error_suggests_run(line, tmp_path):
    (tmp_path / "out").touch()
    with Terminal(["sh", "-c", line, "sh", *build_command()], cwd=tmp_path) as terminal:
        assert terminal.finish() == 2
    output = terminal.raw.decode() + (tmp_path / "out").read_text()
    assert "needs a terminal" in output and "tdtui run" in output
