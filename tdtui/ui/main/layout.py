"""The layout of the main screen. Panels depend on its size and the activity, not on the world."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from textual.geometry import Region

from tdtui.rendering.board import Board, create_board
from tdtui.rendering.styles import DisplayOptions
from tdtui.ui.pane import Regions
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

_GAP = 2  # columns between panels
_TOOLBAR_HEIGHT = 3
_TALL_TERMINAL = 30  # lines, from which the task has a line and the panels a gap below them
_MIN_ESTIMATES_HEIGHT = 7
_MAX_PAGE_WIDTH = 118
_MIN_EVIDENCE_HEIGHT = 5
_MIN_STEP_WIDTH, _MIN_CURVE_WIDTH = 34, 26

type Activity = Literal["watching", "inspecting", "editing", "graph", "reading"]


@dataclass(frozen=True)
class PageRequest:
    measure_height: Callable[[int, bool], int]  # of a width, and whether paragraphs are spaced
    evidence: str  # see `SidePage.beside`
    hides_evidence: bool = False  # the page covers its region, so that the grids do not move


@dataclass(frozen=True)
class LayoutRequest:
    world: MDP  # it arranges only the grids, within their area
    lane_count: int
    activity: Activity = "watching"
    has_long_message: bool = False
    has_wide_curves: bool = False  # a race's chart also takes the update's place
    page: PageRequest | None = None  # while reading


def compute_layout(width: int, height: int, request: LayoutRequest) -> Regions:
    """Return the region of each visible pane, on a terminal of `width` by `height`."""
    regions = {"status": Region(0, 0, width, 1), "footer": Region(0, height - 1, width, 1)}
    # A long message borrows the timeline's line, so that nothing else moves.
    regions["narrator"] = Region(0, height - 3, width, 1 + request.has_long_message)
    if not request.has_long_message:
        regions["timeline"] = Region(0, height - 2, width, 1)
    body = Region(1, 1, width - 2, height - 4)
    if request.activity == "graph":
        return regions | {"graph": body}
    is_tall, is_race = height >= _TALL_TERMINAL, request.lane_count > 1
    if request.activity == "editing":
        regions["toolbar"], body = body.split_horizontal(_TOOLBAR_HEIGHT)
    elif is_tall and not is_race:
        regions["tabs"], body = body.split_horizontal(1)
    if request.activity == "reading" and request.page:
        grids, panels = _arrange_page(body, height, request, request.page)
        grids = grids.shrink((0, 0, is_tall, 0))
    else:
        body = body.shrink((0, 0, is_tall and not is_race, 0))
        grids, strip = body.split_horizontal(-_choose_panel_height(height, request))
        panels = _arrange_panels(strip, request)
    return regions | _arrange_grids(grids, request) | panels


def _is_single_row(world: MDP) -> bool:
    return isinstance(world, World) and world.height == 1


def _choose_panel_height(terminal_height: int, request: LayoutRequest) -> int:
    if terminal_height >= 46:
        return 14
    if terminal_height >= 36:
        return 9 if request.lane_count > 1 and request.activity == "watching" else 11
    is_compact = request.activity == "watching" and request.lane_count == 1
    return 5 if is_compact and terminal_height < _TALL_TERMINAL else 8


def _split_columns(area: Region, *widths: int) -> list[Region]:
    """Split `area` into columns of `widths` and one for the rest, with gaps between."""
    columns = []
    for width in widths:
        column, area = area.split_vertical(width)
        columns.append(column)
        _, area = area.split_vertical(_GAP + (area.width >= 50))
    return [*columns, area]


def _arrange_panels(area: Region, request: LayoutRequest) -> Regions:
    side_width = min(max(23, area.width // 4), 40)
    step_width = min(max(32, area.width * 7 // 16), 66)
    if request.activity == "editing":
        rules, curves = _split_columns(area, min(44, area.width // 2))
        return {"rules": rules, "curves": curves}
    if request.activity == "inspecting":
        if area.width < 110:
            step, detail = _split_columns(area, area.width - 31)
            return {"step": step, "detail": detail}
        context, step, detail = _split_columns(area, side_width, step_width)
        return {"context": context, "step": step, "detail": detail}
    if request.has_wide_curves:
        settings, curves = _split_columns(area, side_width)
        return {"settings": settings, "curves": curves}
    if area.width < 76:
        settings, step = _split_columns(area, side_width)
        return {"settings": settings, "step": step}
    settings, step, curves = _split_columns(area, side_width, step_width)
    return {"settings": settings, "step": step, "curves": curves}


def _arrange_page(
    body: Region, terminal_height: int, request: LayoutRequest, page: PageRequest
) -> tuple[Region, Regions]:
    """Split `body` into the area of the grids and legend, and the regions of `page` below it.

    The evidence goes beside the page or below it, whichever takes fewer lines. It is omitted if
    the grids would not fit, and a page that still does not fit scrolls.
    """
    is_tall, is_step = terminal_height >= _TALL_TERMINAL, page.evidence == "step"
    world = request.world
    row_count = world.height if isinstance(world, World) else world.state_count
    grid_height = max(row_count + 2, 4 * request.lane_count * _is_single_row(world))
    max_height = body.height - 1 - is_tall - min(grid_height, body.height * 3 // 5)
    evidence_height = (
        _choose_panel_height(terminal_height, request) if is_tall else _MIN_EVIDENCE_HEIGHT
    )
    min_width = _MIN_STEP_WIDTH if is_step else _MIN_CURVE_WIDTH
    evidence_width = max(min_width, body.width * 7 // 16 if is_tall else 0)
    full_width = min(body.width, _MAX_PAGE_WIDTH)
    narrow_width = min(body.width - evidence_width - _GAP - 1, full_width)
    # On a tall terminal, a blank line follows the page.
    page_height = page.measure_height(full_width, is_tall) + is_tall
    beside_height = max(page.measure_height(narrow_width, is_tall) + is_tall, evidence_height)
    height = min(beside_height, page_height + evidence_height)
    if page.evidence in ("", "values") or height > max_height:
        grids, strip = body.split_horizontal(-min(page_height, max_height))
        margin = (strip.width - full_width) // 2
        return grids, {"page": strip.shrink((0, margin, 0, margin))}
    grids, strip = body.split_horizontal(-height)
    if height == beside_height:
        text, evidence = _split_columns(strip, narrow_width)
    else:
        text, evidence = strip.split_horizontal(page_height)
    if page.hides_evidence:
        return grids, {"page": strip.split_vertical(full_width)[0]}
    return grids, {"page": text, "step" if is_step else "curves": evidence}


def _arrange_grids(area: Region, request: LayoutRequest) -> Regions:
    """Tile `area` with the lanes, arranged for the largest cells, and put the legend below."""
    area = area.shrink((0, 0, 1, 0))
    world, lane_count, regions = request.world, request.lane_count, dict[str, Region]()
    heading_height = int(lane_count > 1)
    allows_chart = request.activity != "editing" and (
        request.page is None or request.page.evidence in ("values", "error")
    )
    if _is_single_row(world) and allows_chart:  # a row leaves space for a chart
        lanes_height = lane_count * (heading_height + (4 if lane_count <= 2 else 3))
        if area.height - lanes_height >= _MIN_ESTIMATES_HEIGHT:
            regions["estimates"], area = area.split_horizontal(-lanes_height - heading_height)

    def compute_lane_size(column_count: int) -> tuple[int, int]:
        width = (area.width + 1) // column_count - 1
        return width, area.height // math.ceil(lane_count / column_count)

    def create_lane_board(column_count: int) -> Board:
        width, height = compute_lane_size(column_count)
        return create_board(world, width, height - heading_height, DisplayOptions())

    column_count = max(
        {1, lane_count, math.ceil(lane_count / 2)},
        key=lambda column_count: create_lane_board(column_count).legibility,
    )
    width, height = compute_lane_size(column_count)
    board = create_lane_board(column_count)
    grid_height = height if board.is_scrollable else board.extent[1]
    height, row_count = (
        min(height, heading_height + grid_height),
        math.ceil(lane_count / column_count),
    )
    top = area.y + (area.height - row_count * height) // 2
    for lane in range(lane_count):
        row, column = divmod(lane, column_count)
        region = Region(area.x + column * (width + 1), top + row * height, width, height)
        if heading_height:
            regions[f"heading{lane}"], region = region.split_horizontal(1)
        regions[f"lane{lane}"] = region
    return regions | {"legend": Region(area.x, top + row_count * height, area.width, 1)}
