"""The layout of the planning screen. It depends on the terminal and the world, not on the step."""

from textual.geometry import Region

from tdtui.rendering.board import create_board
from tdtui.rendering.panels.backup import measure_backups
from tdtui.rendering.styles import DisplayOptions
from tdtui.ui.pane import Regions
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_TALL_TERMINAL = 30  # lines, from which the method has a line and the panels a gap around them
_WIDE_TERMINAL = 110  # columns, from which three panels fit side by side
_GAP = 2
_MIN_PANEL_HEIGHT, _USUAL_PANEL_HEIGHT, _MAX_PANEL_HEIGHT = 6, 11, 16
_SETTINGS_WIDTH, _SIDE_BACKUP_WIDTH, _INLINE_CHANGE_WIDTH = 24, 42, 28


def compute_layout(width: int, height: int, world: MDP, display: DisplayOptions) -> Regions:
    """Return the region of each visible pane, on a terminal of `width` by `height`."""
    regions = {
        "status": Region(0, 0, width, 1),
        "message": Region(0, height - 2, width, 1),
        "footer": Region(0, height - 1, width, 1),
    }
    body, is_tall = Region(1, 1, width - 2, height - 3), height >= _TALL_TERMINAL
    if is_tall:
        regions["method"], body = body.shrink((0, 0, 1, 0)).split_horizontal(1)
    backup_height = measure_backups(world.table).full_height

    def fits_board(area: Region) -> bool:
        board = create_board(world, *area.size, display)
        return board.fits_values and not board.is_scrollable

    # Below the board, the panels get the height that leaves its values visible.
    max_height = min(max(backup_height, _USUAL_PANEL_HEIGHT if is_tall else 8), _MAX_PANEL_HEIGHT)
    layouts = [
        _arrange_below(body, panel_height, is_tall)
        for panel_height in range(min(max_height, body.height // 2), _MIN_PANEL_HEIGHT - 1, -1)
    ]
    fallback = layouts[
        max(0, layouts[0]["backup"].height - (_USUAL_PANEL_HEIGHT if is_tall else 8))
    ]
    if not is_tall and isinstance(world, World):
        layouts.insert(0, _arrange_beside(body))
    return regions | next((item for item in layouts if fits_board(item["board"])), fallback)


def _arrange_below(body: Region, panel_height: int, is_tall: bool) -> Regions:
    """Put the panels in a row below the board."""
    area, strip = body.split_horizontal(-panel_height)
    board, legend = area.shrink((0, 0, is_tall, 0)).split_horizontal(-1)
    is_wide = body.width >= _WIDE_TERMINAL - 2
    settings, backup = _split_with_gap(strip, _SETTINGS_WIDTH + 4 * is_wide, _GAP + is_wide)
    if is_wide:
        backup, change = _split_with_gap(backup, max(58, backup.width * 5 // 8), _GAP + 1)
    else:
        legend, change = legend.split_vertical(-_INLINE_CHANGE_WIDTH)
    return {
        "board": board,
        "legend": legend,
        "settings": settings,
        "backup": backup,
        "change": change,
    }


def _arrange_beside(body: Region) -> Regions:
    """Put the backup beside a small board, where it has room for every outcome."""
    backup_width = max(_SIDE_BACKUP_WIDTH, body.width // 2)
    left, right = _split_with_gap(body, max(1, body.width - backup_width - _GAP), _GAP)
    area, settings = left.split_horizontal(-_MIN_PANEL_HEIGHT)
    board, legend = area.shrink((0, 0, 1, 0)).split_horizontal(-1)
    backup, change = right.split_horizontal(-4)
    return {
        "board": board,
        "legend": legend,
        "settings": settings,
        "backup": backup.shrink((1, 0, 1, 0)),
        "change": change,
    }


def _split_with_gap(area: Region, width: int, gap: int) -> tuple[Region, Region]:
    left, right = area.split_vertical(width)
    return left, right.shrink((0, 0, 0, gap))
