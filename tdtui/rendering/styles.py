"""Palettes, styles and the terminal's display capabilities."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from rich.color import Color, blend_rgb
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from tdtui.formatting import to_ascii

type Line = list[Segment]  # the one type of styled text, in the app and on the command line


@dataclass(frozen=True)
class Palette:
    """Colours by meaning. Each is legible on `background`, and usable as a highlight."""

    background: str
    panel: str  # close to the background: tiles, bands, unvisited cells
    border: str  # borders and axes
    dim: str  # labels
    foreground: str
    accent: str  # keys, and whatever has the focus
    agent: str
    state: str  # S, A and the value that changes
    next_state: str  # S′, and the values that are read there
    reward: str
    path: str  # the greedy path
    danger: str  # falls, costly moves and errors
    explore: str
    wind: str
    positive: str  # the sign of an error
    negative: str
    series: tuple[str, ...]  # one for each variant


DARK = Palette(
    background="#10131a",
    panel="#1e2430",
    border="#3d465a",
    dim="#97a1b5",
    foreground="#e8ebf2",
    accent="#ffcf56",
    agent="#ffcf56",
    state="#6fe9f5",
    next_state="#ff8ad0",
    reward="#8fe58a",
    path="#b6c6df",
    danger="#ff6b6b",
    explore="#c9a2ff",
    wind="#9dbdf5",
    positive="#62b6ff",
    negative="#ff9d4d",
    series=("#62b6ff", "#ff9d4d", "#5fdc9b", "#d79bff", "#ffe066", "#ff7f96", "#6fe3e1", "#c2c8d6"),
)
LIGHT = Palette(
    background="#fbfaf6",
    panel="#e9e7df",
    border="#b4b3ab",
    dim="#5d6370",
    foreground="#1c2029",
    accent="#9a5b00",
    agent="#a85a00",
    state="#00707f",
    next_state="#b8157f",
    reward="#1c7524",
    path="#46536e",
    danger="#c1202f",
    explore="#7235c9",
    wind="#3a62ad",
    positive="#0b62c4",
    negative="#b84a00",
    series=("#0b62c4", "#b84a00", "#0d7a48", "#7b35c2", "#857000", "#c1204f", "#00777a", "#4c5260"),
)


@dataclass(frozen=True)
class DisplayOptions:
    is_dark: bool = True
    colour_count: int = 1 << 24  # or 256, 16, 0
    is_ascii: bool = False

    @property
    def palette(self) -> Palette:
        return _get_palette(self.is_dark, self.colour_count)

    @property
    def can_blend(self) -> bool:
        """Tell whether blends are safe. With 256 colours, a blend may map to an unrelated hue."""
        return self.colour_count > 256

    @property
    def needs_textures(self) -> bool:
        """Tell whether characters must substitute for colours or block glyphs."""
        return self.is_ascii or not self.colour_count


@cache
def _get_palette(is_dark: bool, colour_count: int) -> Palette:
    if colour_count == 16:
        return _build_16_colour_palette(is_dark)
    if colour_count != 256:
        return DARK if is_dark else LIGHT
    # Tinted greys would turn into strong blues and yellows here.
    if is_dark:
        palette = replace(
            DARK, background="#121212", panel="#262626", border="#585858", dim="#a8a8a8"
        )
        return replace(palette, foreground="#eeeeee")
    return replace(LIGHT, background="#ffffff", panel="#e4e4e4", border="#a8a8a8", dim="#585858")


def _build_16_colour_palette(is_dark: bool) -> Palette:
    """Use Rich's exact ANSI values, since nearest-colour matching can give yellow on white."""
    black, grey, silver, white = "#000000", "#555555", "#aaaaaa", "#ffffff"
    if is_dark:
        red, green, yellow = "#ff5555", "#55ff55", "#ffff55"
        blue, magenta, cyan = "#5555ff", "#ff55ff", "#55ffff"
        background, panel, dim, foreground, path = black, black, silver, white, white
        accent, positive, negative, agent, wind = yellow, cyan, yellow, yellow, silver
        state, reward = cyan, green
        series = cyan, yellow, green, magenta, red, white, blue, silver
    else:
        red, green, brown = "#aa0000", "#00aa00", "#aa5500"
        blue, magenta, cyan = "#0000aa", "#aa00aa", "#00aaaa"
        background, panel, dim, foreground, path = white, silver, grey, black, black
        accent, positive, negative, agent, wind = blue, blue, red, brown, blue
        state, reward = blue, black  # cyan and green are too pale on white
        series = blue, red, green, magenta, cyan, black, "#5555ff", grey
    return Palette(
        background=background,
        panel=panel,
        border=grey,
        dim=dim,
        foreground=foreground,
        accent=accent,
        agent=agent,
        state=state,
        next_state=magenta,
        reward=reward,
        path=path,
        danger=red,
        explore=magenta,
        wind=wind,
        positive=positive,
        negative=negative,
        series=series,
    )


@cache
def blend(colour: str, other: str, fraction: float) -> str:
    """Interpolate from `colour` to `other` by `fraction`, and return a hex colour."""
    first_rgb, second_rgb = (Color.parse(name).get_truecolor() for name in (colour, other))
    return blend_rgb(first_rgb, second_rgb, fraction).hex


@cache
def make_style(
    foreground: str | None = None, background: str | None = None, bold: bool = False
) -> Style:
    return Style(color=foreground, bgcolor=background, bold=bold)


def detect_display_options(console: Console, ascii_only: bool = False) -> DisplayOptions:
    depth = {"truecolor": 1 << 24, "256": 256, None: 0}.get(console.color_system, 16)
    supports_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    return DisplayOptions(
        colour_count=0 if console.no_color else depth, is_ascii=ascii_only or not supports_unicode
    )


def convert_to_ascii(line: Line) -> Line:
    """Replace each non-ASCII character of `line` by a substitute of the same width."""
    return [Segment(to_ascii(segment.text), segment.style) for segment in line]


def print_lines(console: Console, display: DisplayOptions, lines: Iterable[Line]) -> None:
    """Print `lines` unwrapped. A segment without a style has the terminal's own colours."""
    for line in lines:
        segments = convert_to_ascii(line) if display.is_ascii else line
        console.print(Segments([*segments, Segment.line()]), soft_wrap=True)
