"""The backgrounds on the grid that do not stand for a value."""

from dataclasses import dataclass
from functools import cache

from tdtui.rendering.board.canvas import Mark
from tdtui.rendering.styles import DisplayOptions, blend


@dataclass(frozen=True)
class Fills:
    floor: str  # a cell with no value to show
    wall: str
    hazard: str  # cliffs and holes
    forbidden: str
    goal: str
    terminal: str  # any other terminal cell
    warning: str
    agent: str
    updated: str


# For each fill: true colour, 256 colours and 16 colours, each on a dark and then a light theme.
_COLOURS = {
    "floor": ("#222835", "#e6e4dc", "#303030", "#e4e4e4", "#555555", "#aaaaaa"),
    "wall": ("#667088", "#5b6170", "#808080", "#585858", "#aaaaaa", "#555555"),
    "hazard": ("#7d2029", "#b5303c", "#5f0000", "#af0000", "#aa0000", "#aa0000"),
    "forbidden": ("#6b3a1c", "#f6c9a0", "#875f00", "#ffd7af", "#aa5500", "#aa5500"),
    "goal": ("#f3edd3", "#1c7524", "#ffffd7", "#008700", "#55ff55", "#55ff55"),
    "terminal": ("#3d465a", "#b4b3ab", "#585858", "#585858", "#aaaaaa", "#aaaaaa"),
    "warning": ("#f2555a", "#d92b3a", "#ff5f5f", "#d70000", "#ff5555", "#ff5555"),
    "agent": ("#ffcf56", "#ffb000", "#ffd75f", "#ffaf00", "#ffff55", "#ffff55"),
    "updated": ("#6fe9f5", "#19d3e6", "#5fffff", "#00d7d7", "#55ffff", "#55ffff"),
}


@cache
def get_fills(display: DisplayOptions) -> Fills:
    """Return the fills for the theme and colour depth of `display`."""
    index = {256: 2, 16: 4}.get(display.colour_count, 0) + (not display.is_dark)
    return Fills(**{name: colours[index] for name, colours in _COLOURS.items()})


def get_tag_colour(display: DisplayOptions, mark: Mark) -> str:
    """Return the background of a tag in a tile's corner."""
    palette, fills = display.palette, get_fills(display)
    colours = {Mark.EXPLORED: palette.explore, Mark.SLIPPED: palette.wind}
    colours |= {Mark.BREAKPOINT: fills.warning, Mark.SUCCESSOR: palette.next_state}
    return colours.get(mark, palette.dim)


def fade(display: DisplayOptions, colour: str, target: str, fraction: float) -> str:
    """Blend `colour` toward `target`, in few steps so that styles are reused, if it can blend."""
    return blend(colour, target, round(fraction * 16) / 16) if display.can_blend else colour
