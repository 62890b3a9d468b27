"""Every patch to Textual, and every use of its private interfaces.

tests/ui/test_textual_compat.py checks each assumption that these make about Textual.
"""

import codecs
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from rich.style import Style
from textual import constants, events
from textual._xterm_parser import XTermParser
from textual.driver import Driver
from textual.filter import ANSIToTruecolor
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import measure_width

_ESCAPE = "\x1b"
_INTRODUCERS = ("[", "O")  # after ESC, these start a sequence of more than two characters
_SEQUENCE_BOUNDARY = re.compile(r"(?=\x1b)|(?<=\x1b[^\[O\x1b])")
# rxvt and PuTTY encode alt with a cursor or function key as ESC and then that key's sequence.
_ALT_PREFIXED_SEQUENCE = re.compile(r"\x1b\x1b(?:\[[A-DFH]|\[\d\d?~|O[A-Z])")
_XTERM_MODIFIED_KEY = re.compile(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_KITTY_KEY_WITH_TEXT = re.compile(r"\x1b\[(\d{1,7});(\d{1,3});([\d:]+)u")
_COMMAND_MODIFIERS = 0b111110  # alt, ctrl, super, hyper and meta; not shift or the lock keys


def _normalize_kitty_key(match: re.Match[str]) -> str:
    """Rewrite `match`, a key in the kitty keyboard protocol, so that Textual parses it correctly.

    Remove the text of a modified key, or the modifiers of a composed character (AltGr).
    """
    code, modifiers, text = match.groups()
    if not (int(modifiers) - 1) & _COMMAND_MODIFIERS:
        return match[0]
    is_letter = ord("a") <= int(code) <= ord("z")
    if text == code or (is_letter and text == str(ord(chr(int(code)).upper()))):
        return f"\x1b[{code};{modifiers}u"
    return f"\x1b[{code};1;{text}u"


class KeyParser(XTermParser):
    """An input parser that never reports a modified key as the unmodified key.

    Textual's parser reports the bytes of an unknown escape sequence as separate keys, and ignores
    the alt modifier of a key that has text. Either makes alt+r arrive as r. A terminal writes each
    key at once, so here ESC and r are alt+r only within a single read.
    """

    _ends_with_escape = False

    def tick(self) -> Iterator[Message]:
        """Report a lone ESC that timed out, and discard any other incomplete sequence."""
        messages = list(super().tick())
        if [message.key for message in messages if isinstance(message, events.Key)] == ["escape"]:
            yield from messages

    def _end_sequence(self) -> Iterator[Message]:
        """Expire the timeout of the pending escape sequence, if there is one."""
        if self._timeout_time is not None:
            self._timeout_time = -float("inf")
            yield from self.tick()

    def feed(self, data: str) -> Iterator[Message]:
        """Parse `data`, the text of one read. An empty string is the end of the input."""
        if not data:
            yield from super().feed(data)
            return
        if self._ends_with_escape and not data.startswith(_INTRODUCERS):
            yield from self._end_sequence()
        self._ends_with_escape = data.endswith(_ESCAPE)
        data = _ALT_PREFIXED_SEQUENCE.sub("", data)
        data = _XTERM_MODIFIED_KEY.sub("\x1b[\\2;\\1u", data)
        data = _KITTY_KEY_WITH_TEXT.sub(_normalize_kitty_key, data)
        for index, part in enumerate(_SEQUENCE_BOUNDARY.split(data)):
            if index:
                yield from self._end_sequence()
            if part:
                yield from super().feed(part)


def install_key_parser(driver_class: type[Driver]) -> None:
    """Make `driver_class` parse its input with `KeyParser`."""
    module_name = "textual.drivers.win32" if sys.platform == "win32" else driver_class.__module__
    vars(sys.modules[module_name])["XTermParser"] = KeyParser


def install_lenient_decoder(driver_class: type[Driver], encoding: str) -> None:
    """Make `driver_class` decode its input as `encoding`, replacing invalid bytes.

    Textual decodes strict UTF-8, so one é from a Latin-1 terminal would crash the app.
    """
    decoder_factory = partial(codecs.getincrementaldecoder(encoding), "replace")
    vars(sys.modules[driver_class.__module__])["getincrementaldecoder"] = lambda _: decoder_factory


def enable_kitty_key_parsing() -> None:
    """Make the parser accept the kitty keyboard protocol. Call this after the driver has started.

    The CLI sets TEXTUAL_DISABLE_KITTY_KEY, so that the driver does not request that protocol.
    The Windows driver requests it regardless, and the parser would then reject its keys.
    """
    vars(constants)["DISABLE_KITTY_KEY"] = False


def make_interruptible_driver(
    driver_class: type[Driver], handle_interrupt: Callable[[], bool]
) -> type[Driver]:
    """Subclass `driver_class` to call `handle_interrupt` on ctrl+c, and drop the key if it is true.

    The call is made on the input thread, so it happens even while the event loop is blocked.
    """

    def process_message(self: Driver, message: Message) -> None:
        is_ctrl_c = isinstance(message, events.Key) and message.key == "ctrl+c"
        if not (is_ctrl_c and handle_interrupt()):
            driver_class.process_message(self, message)

    # The install functions find the module to patch through `__module__`.
    members = {"process_message": process_message, "__module__": driver_class.__module__}
    return type(driver_class.__name__, (driver_class,), members)


class UndecoratedWidget(Widget):
    """Displays `build_line` with no border or padding, on which Textual spends most of a frame."""

    def __init__(self) -> None:
        super().__init__()
        self._strips: dict[int, Strip] = {}  # a cache, by row

    def build_line(self, y: int) -> Line:
        raise NotImplementedError

    @property
    def blank_style(self) -> Style:
        return self.visual_style.rich_style

    def refresh_rows(self, end_by_row: Mapping[int, int]) -> None:
        """Repaint each row of `end_by_row` up to that column. Textual always starts at the left."""
        for y in end_by_row:
            self._strips.pop(y, None)
        if end_by_row:
            self.refresh(*(Region(0, y, end, 1) for y, end in end_by_row.items()))

    def refresh_all_rows(self) -> None:
        self._strips.clear()
        self.refresh()

    def notify_style_update(self) -> None:
        self._strips.clear()
        super().notify_style_update()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the strips within `crop`, bypassing Textual's style cache."""
        width, strips = self.outer_size.width, self._strips
        for y in crop.line_range:
            if y not in strips or strips[y].cell_length != width:
                strips[y] = self._build_strip(self.build_line(y), width)
        return [strips[y].crop(crop.x, crop.right) for y in crop.line_range]

    def _build_strip(self, line: Line, width: int) -> Strip:
        """Pad or crop `line` to `width`, and apply the filters that the style cache would."""
        strip = Strip(line, measure_width(line))
        if strip.cell_length != width:
            strip = strip.adjust_cell_length(width, self.blank_style)
        for line_filter in self.get_line_filters():
            if not isinstance(line_filter, ANSIToTruecolor):  # a line has only RGB colours
                strip = strip.apply_filter(line_filter, self.background_colors[1])
        return strip
