"""Runs a command in a real pseudo-terminal, to use it, look at it or time it from outside.

    with Terminal(build_command("cliff", "--paused")) as terminal:
        terminal.wait_for("step 0")
        terminal.press("s s")
        terminal.save_picture("cliff.png")

Reading and drawing are apart: `read` only stamps the bytes with their time, so that a slow
emulator never holds the app up, and `draw` feeds them to the emulated screen.
"""

import os
import re
import select
import signal
import sys
import time
import unicodedata

import pytest

KEYS = {
    "space": " ",
    "enter": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "shift+tab": "\x1b[Z",
    **{f"ctrl+{chr(96 + number)}": chr(number) for number in range(1, 27)},
}
# Told that the terminal can show a frame at once, Textual marks where each one ends.
SYNC_QUERY, SYNC_REPLY, FRAME_END = b"\x1b[?2026$p", b"\x1b[?2026;2$y", b"\x1b[?2026l"
UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<>]\d*u")  # the kitty keyboard protocol
TIMEOUT_SECONDS = 60  # seconds: only a failing test waits that long

needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def build_command(*arguments):
    return [sys.executable, "-m", "tdtui", *map(str, arguments)]


def build_environment(changes=None):
    """Return a true-colour UTF-8 terminal's environment. None in `changes` removes a variable."""
    defaults = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LC_ALL": "C.UTF-8"}
    unset = dict.fromkeys(["NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES", "PYTHONIOENCODING"])
    merged = {**os.environ, **defaults, **unset, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


class Terminal:
    def __init__(self, command, size=(80, 24), env=None, cwd=None, **spawn_options):
        import pexpect
        import pyte

        self.screen = pyte.Screen(*size)
        self.stream = pyte.ByteStream(self.screen)
        self.raw = bytearray()  # every byte so far
        self.ended = False
        self.started = time.perf_counter()
        program, *arguments = map(str, command)
        self.child = pexpect.spawn(
            program,
            arguments,
            dimensions=size[::-1],
            env=build_environment(env),
            cwd=cwd,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # nohup ignores it
            **spawn_options,
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Kill the command if it still runs. pexpect would wait only 0.1 s for it to exit."""
        if self.child.isalive():
            self.child.kill(signal.SIGKILL)
            self.child.wait()
        self.child.ptyproc.delayafterclose = 0
        self.child.close()

    def send(self, text):
        self.child.send(text.encode())

    def press(self, keys):
        """Send `keys`, given by name or character with spaces between, without waiting."""
        for key in keys.split():
            self.send(KEYS.get(key, key))
            if key == "escape":  # or it and the next key would read as one alt+key
                self.iterate_frames(0.3)

    def click(self, x, y, button=0):
        self.send(f"\x1b[<{button};{x + 1};{y + 1}M\x1b[<{button};{x + 1};{y + 1}m")

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.screen.erase_in_display(2)
        self.child.setwinsize(rows, columns)

    def read(self, seconds):
        """Return (time, bytes) for all that arrives in the next `seconds`."""
        chunks, deadline = [], time.perf_counter() + seconds
        while not self.ended and (remaining_seconds := deadline - time.perf_counter()) > 0:
            if not select.select([self.child], [], [], remaining_seconds)[0]:
                break
            try:
                data = os.read(self.child.fileno(), 1 << 20)
            except OSError:  # how Linux says that the other end has closed
                data = b""
            self.ended = not data
            chunks.append((time.perf_counter(), data))
            self.raw += data
            if SYNC_QUERY in data:
                self.child.send(SYNC_REPLY)
        return chunks

    def draw(self, data):
        self.stream.feed(UNKNOWN_TO_PYTE.sub(b"", data))

    def iterate_frames(self, seconds):
        """Return (time, screen text) after each frame of the next `seconds`."""
        frames, pending = [], b""
        for timestamp, data in self.read(seconds):
            *complete_frames, pending = (pending + data).split(FRAME_END)
            for frame in complete_frames:
                self.draw(frame)
                frames.append((timestamp, self.text))
        if pending:
            self.draw(pending)
            frames.append((timestamp, self.text))
        return frames

    def wait_for(self, expected, timeout=TIMEOUT_SECONDS):
        """Wait until the screen holds `expected`, a text or a predicate of it. Return the time."""
        predicate = expected if callable(expected) else lambda text: expected in text
        frames, deadline = [(time.perf_counter(), self.text)], time.perf_counter() + timeout
        while (
            timestamp := next((timestamp for timestamp, text in frames if predicate(text)), None)
        ) is None:
            if self.ended or time.perf_counter() > deadline:
                raise AssertionError(f"never saw {expected!r} on this screen:\n{self.text}")
            frames = self.iterate_frames(0.05)
        return timestamp

    def finish(self, timeout=TIMEOUT_SECONDS):
        """Wait until the command exits. Return its status, or minus the signal that killed it."""
        deadline = time.perf_counter() + timeout
        while not self.ended:
            assert time.perf_counter() < deadline, f"it never ended, and shows:\n{self.text}"
            self.iterate_frames(0.05)
        self.child.wait()
        return -self.child.signalstatus if self.child.signalstatus else self.child.exitstatus

    @property
    def cells(self):
        columns, rows = range(self.screen.columns), range(self.screen.lines)
        return [[self.screen.buffer[y][x] for x in columns] for y in rows]

    @property
    def text(self):
        return "\n".join("".join(cell.data for cell in row) for row in self.cells)

    def read_counter(self, word, text=None):
        """Return the number after `word`, as in `step 1,204`, or None."""
        match = re.search(rf"\b{word} +(\d[\d,]*)", self.text if text is None else text)
        return int(match[1].replace(",", "")) if match else None

    def measure_cpu_seconds(self):
        import psutil

        return sum(psutil.Process(self.child.pid).cpu_times()[:2])

    def render_image(self, default_foreground="#dddddd", default_background="#000000"):
        """Render the screen as a Pillow image, 10x20 pixels a cell. Needs the DejaVu fonts."""
        from PIL import Image, ImageDraw, ImageFont

        regular, bold, braille = (
            ImageFont.truetype(f"DejaVuSans{face}.ttf", 17) for face in ("Mono", "Mono-Bold", "")
        )
        image = Image.new("RGB", (self.screen.columns * 10, self.screen.lines * 20))
        canvas, letters = ImageDraw.Draw(image), []
        for y, row in enumerate(self.cells):
            for x, cell in enumerate(row):
                colours = (
                    _to_hex_colour(cell.fg, default_foreground),
                    _to_hex_colour(cell.bg, default_background),
                )
                foreground, background = colours[::-1] if cell.reverse else colours
                canvas.rectangle((x * 10, y * 20, x * 10 + 9, y * 20 + 19), background)
                if parts := _get_block_rectangles(cell.data):
                    for left, top, width, height in parts:
                        left, top = left + x * 10, top + y * 20
                        canvas.rectangle(
                            (left, top, left + width - 1, top + height - 1), foreground
                        )
                elif cell.data != " ":
                    font = (
                        braille if "\u2800" <= cell.data <= "\u28ff" else (regular, bold)[cell.bold]
                    )
                    letters.append(((x * 10, y * 20), cell.data, foreground, font))
        for letter in letters:  # after all the backgrounds, since a letter may overhang its cell
            canvas.text(*letter)
        return image

    def save_picture(self, path, **colours):
        self.render_image(**colours).save(path)


def _get_block_rectangles(glyph):
    """Return (left, top, width, height) for each filled part of a block `glyph`."""
    if len(glyph) != 1 or not "▀" <= glyph <= "▟":
        return []
    name = unicodedata.name(glyph)
    if "▁" <= glyph <= "█":
        height = round(20 * (ord(glyph) - ord("▀")) / 8)
        return [(0, 20 - height, 10, height)]
    if glyph in "▔▕":
        return [(0, 0, 10, 2) if glyph == "▔" else (9, 0, 1, 20)]
    if "QUADRANT" not in name and "HALF" not in name:
        return []
    corners = [
        (f"{row} {side}", row, side) for row in ("UPPER", "LOWER") for side in ("LEFT", "RIGHT")
    ]
    return [
        (5 if side == "RIGHT" else 0, 10 if row == "LOWER" else 0, 5, 10)
        for corner, row, side in corners
        if corner in name or f"{row} HALF" in name or f"{side} HALF" in name
    ]


_NAMES = ["black", "red", "green", "brown", "blue", "magenta", "cyan", "white"]
_NORMAL = "000000 cd0000 00cd00 cdcd00 0000ee cd00cd 00cdcd e5e5e5"
_BRIGHT = "7f7f7f ff0000 00ff00 ffff00 5c5cff ff00ff 00ffff ffffff"
XTERM = dict(zip(_NAMES, _NORMAL.split(), strict=True))
XTERM |= {f"bright{name}": code for name, code in zip(_NAMES, _BRIGHT.split(), strict=True)}
XTERM["bfightmagenta"] = XTERM["brightmagenta"]  # as pyte spells that background


def _to_hex_colour(name, default):
    return default if name == "default" else f"#{XTERM.get(name, name)}"
