import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support.small_worlds import BUILTIN_GRIDS

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import compute_reference_solution
from tdtui.rendering import views
from tdtui.rendering.board import (
    BoardOverlay,
    GridBoard,
    Mark,
    build_path_overlay,
    build_phase_overlay,
    build_step_overlay,
    compute_extent,
    fit_cell_size,
    render_legend,
    render_printed_grid,
)
from tdtui.rendering.board.colours import get_fills
from tdtui.rendering.board.motion import compute_position, find_push_origin
from tdtui.rendering.colormaps import compute_contrast
from tdtui.rendering.styles import DisplayOptions
from tdtui.rendering.text_layout import get_plain_text
from tdtui.settings import make_default_settings
from tdtui.solver.path import find_greedy_path
from tdtui.worlds.grid import Symbol, Wind, World
from tdtui.worlds.load import load_world

AREAS = [(38, 4), (38, 8), (52, 16), (78, 9), (78, 13), (118, 18), (100, 36), (198, 30)]
DARK = DisplayOptions()
DISPLAYS = [
    *(DisplayOptions(is_dark, count) for is_dark in (True, False) for count in (1 << 24, 256, 16)),
    DisplayOptions(colour_count=0),
    DisplayOptions(colour_count=0, is_ascii=True),
    DisplayOptions(is_ascii=True),
]
NUMBER = re.compile(r"≈0|−?\d*\.?\d+(?:e−?\d+|k|M)?")
ARROWS = dict(zip("↑→↓←↗↘↙↖○▲►▼◄", [*range(9), *range(4)], strict=True))
MOVES = ("up", "right", "down", "left", "up-right", "down-right", "down-left", "up-left", "stay")


def make_learner(world, step_count=0, **settings):
    world = load_world(world) if isinstance(world, str) else world
    learner = Learner(world, make_default_settings(world).replace_values(settings))
    learner.advance(step_count)
    return learner


def drive(learner, moves):
    for move in moves.split():
        learner.force_next_action(learner.world.actions.index(move))
        learner.advance(1)
    return learner


@cache
def solve(name):
    learner = make_learner(name, algo="q-learning")
    reference = compute_reference_solution(learner.solver_request)
    layer = views.build_value_layer(learner.world, reference.values)
    return learner.world, layer, reference.solution.path


class RenderedBoard:
    """What a terminal would show of a board."""

    def __init__(self, world, area, layer, overlay, display=DARK, progress=1.0):
        self.board, self.layer = GridBoard(world, *area, display), layer
        self.scale = views.VALUES.compute_scale([layer])
        self.lines = self.board.draw(layer, self.scale, overlay, progress)
        self.characters = [
            (x, y, glyph, style)
            for y, line in enumerate(self.lines)
            for x, (glyph, style) in enumerate((g, part.style) for part in line for g in part.text)
        ]
        self._tiles = {}
        for x, y, glyph, style in self.characters:
            tile = self._tiles.setdefault(self.board.get_cell_at(x, y), {})
            tile.setdefault(y, []).append((glyph, style.bgcolor.name))

    @classmethod
    def from_learner(cls, learner, area, view=views.VALUES, display=DARK, progress=1.0):
        reference = (
            compute_reference_solution(learner.solver_request) if view.needs_solver else None
        )
        path = find_greedy_path(learner.world.table, learner.action_preferences)
        overlay = build_step_overlay(learner, path, has_trail=True)
        layer = view.build_layer(learner, reference)
        return cls(learner.world, area, layer, overlay, display, progress)

    def get_tile_lines(self, cell, background=None):
        return [
            "".join(glyph if background in (None, colour) else " " for glyph, colour in line)
            for line in self._tiles.get(cell, {}).values()
        ]

    def get_tile_text(self, cell, background=None):
        return " ".join(self.get_tile_lines(cell, background))

    def find_cells_with_background(self, colour):
        return {
            cell
            for cell, tile in self._tiles.items()
            if any(background == colour for line in tile.values() for _, background in line)
        }

    @property
    def text(self):
        return "\n".join("".join(part.text for part in line) for line in self.lines)

    @property
    def legend(self):
        return "".join(
            part.text for part in render_legend([self.board], self.layer, self.scale, 200)
        )


def assert_number_matches(text, value):
    """Check that `text` is `value`, rounded to the digits that it shows."""
    if text == "≈0":
        assert abs(value) <= 0.5
        return
    mantissa, _, exponent = (
        text.replace("−", "-").replace("k", "e3").replace("M", "e6").partition("e")
    )
    unit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    assert abs(float(mantissa) * 10.0 ** int(exponent or 0) - value) <= 0.5001 * unit, (text, value)


@pytest.mark.parametrize("name", BUILTIN_GRIDS)
def test_no_mark_displaces_another_in_any_world_size_or_step(name):
    """Every floor tile clear of the agent keeps its whole number, its arrow and its wind."""
    rng, learner, checked_count = np.random.default_rng(0), make_learner(name, 1), 0
    world = learner.world
    for index, area in enumerate(AREAS * 3):
        learner.advance(int(rng.choice([1, 3, 20, 1500])))
        learner.advance(1)
        rendered = RenderedBoard.from_learner(learner, area, display=DISPLAYS[index % 7])
        step, size = learner.record.step, rendered.board.size
        agent_cell, push_origin = world.cell(step.landing_state), find_push_origin(world, step)
        covered = {agent_cell, world.cell(step.S2)}
        if push_origin is not None:  # the push's arrow replaces the greedy arrows that it crosses
            covered |= {(row, agent_cell[1]) for row in range(world.height)}
        for state in np.flatnonzero(np.isfinite(rendered.layer.values)).tolist():
            row, column = cell = world.cell(state)
            if cell in covered or world.rows[row][column] != ".":
                continue
            if size.is_overview or not (text := rendered.get_tile_text(cell)):
                continue
            values = learner.values[state]
            if size.value_width:
                [number] = NUMBER.findall(text)
                assert_number_matches(number, values.max())
            if len(values) > 1 and (values == values.max()).sum() == 1:
                arrows = [MOVES[ARROWS[glyph]] for glyph in text if glyph in ARROWS]
                assert arrows == [world.actions[values.argmax()]], (area, cell, text)
            if world.winds and size.width >= 5:
                assert text.count("^") == world.winds[0].strengths[column], (area, cell, text)
            checked_count += 1
    assert checked_count > 20


@pytest.mark.parametrize("progress", [0.15, 0.4, 0.6, 0.85])
def test_moving_agent_hides_numbers_whole_or_not_at_all(progress):
    learner = make_learner("cliff", 3000)
    for _ in range(8):
        learner.advance(1)
        rendered = RenderedBoard.from_learner(learner, (118, 18), progress=progress)
        numbers = [
            (number, learner.values[state].max())
            for state in range(36)
            for number in NUMBER.findall(rendered.get_tile_text(learner.world.cell(state)))
        ]
        assert len(numbers) >= 34
        for number, value in numbers:
            assert_number_matches(number, value)


@pytest.mark.parametrize("name", BUILTIN_GRIDS)
def test_every_view_stays_within_its_area(name):
    learner = make_learner(name, 600)
    learner.advance(1)
    reference = compute_reference_solution(learner.solver_request)
    path = find_greedy_path(learner.world.table, learner.action_preferences)
    overlay = replace(build_phase_overlay(learner, path, "updated"), framed=(1, 2))
    for view_index, view in enumerate(views.list_available_views([learner])):
        layer = view.build_layer(learner, reference)
        scale = view.compute_scale([layer])
        for index, (width, height) in enumerate(AREAS):
            board = GridBoard(learner.world, width, height, DISPLAYS[(view_index + index) % 9])
            lines = board.draw(layer, scale, overlay, index / 7)
            assert len(lines) <= height
            for line in [*lines, render_legend([board], layer, scale, width)]:
                assert sum(segment.cell_length for segment in line) <= width


@pytest.mark.parametrize("name", ["cliff", "windy", "frozen-lake", "forbidden"])
@pytest.mark.parametrize("display", DISPLAYS[:6], ids=str)
@pytest.mark.parametrize("view", [views.VALUES, views.ACTIONS], ids=lambda view: view.tab)
def test_all_text_has_enough_contrast(name, display, view):
    learner = make_learner(name, 600)
    learner.advance(1)
    rendered = RenderedBoard.from_learner(learner, (118, 30), view, display)
    styles = {
        style for _, _, glyph, style in rendered.characters if glyph.isalnum() or glyph in ARROWS
    }
    assert min(compute_contrast(style.color.name, style.bgcolor.name) for style in styles) >= 4.5


def test_tiles_show_the_optimal_values_of_the_cliff():
    world, layer, path = solve("cliff")
    rendered = RenderedBoard(world, (118, 18), layer, BoardOverlay(path))
    for row, column in np.ndindex(3, 12):
        [number] = NUMBER.findall(rendered.get_tile_text((row, column)))
        assert float(number.replace("−", "-")) == -(11 - column) - (3 - row)


@pytest.mark.parametrize("area", [(78, 13), (118, 18), (198, 30)])
def test_greedy_path_is_one_unbroken_line(area):
    world, layer, path = solve("cliff")
    rendered = RenderedBoard(world, area, layer, BoardOverlay(path))
    assert re.search("(►─+){11}▼", rendered.text)
    assert "│" in rendered.get_tile_text((2, 11))
    assert "greedy path" in rendered.legend


def test_path_that_reaches_no_goal_is_not_drawn():
    rendered = RenderedBoard.from_learner(make_learner("cliff", 25), (118, 18))
    assert not set("─│►▲▼◄") & set(rendered.text)
    assert "greedy path" not in rendered.legend


@pytest.mark.parametrize("area", [(78, 13), (118, 18)])
def test_updated_tile_shows_max_q_and_not_the_updated_action(area):
    learner = drive(make_learner("cliff", algo="q-learning"), "up right down up")
    assert learner.values[25, 2] == -50
    learner = drive(learner, "right down")
    rendered = RenderedBoard.from_learner(learner, area)
    assert rendered.get_tile_text((2, 1), get_fills(DARK).updated).split() == ["0"]
    assert "✖" in rendered.get_tile_text((3, 1))
    assert "just updated" in rendered.legend and "fell" in rendered.legend


def test_agent_hides_all_marks_of_its_tile():
    learner = drive(make_learner("cliff", 3000), "up")
    cell = learner.world.cell(learner.state)
    rendered = RenderedBoard.from_learner(learner, (118, 18))
    assert rendered.find_cells_with_background(get_fills(DARK).agent) == {cell}
    assert set(rendered.get_tile_text(cell)) <= set(" •▔▕▘▝▀▖▌▞▛▗▚▐▜▄▙▟")


def test_every_cell_with_a_trace_is_highlighted():
    learner = make_learner("cliff", algo="q-lambda", epsilon=0, **{"lambda": 1})
    drive(learner, "up right right right right")
    rendered = RenderedBoard.from_learner(learner, (118, 18))
    cells = rendered.find_cells_with_background(get_fills(DARK).updated)
    assert cells >= {(3, 0), (2, 0), (2, 1), (2, 2)}


def test_phases_number_the_window_and_the_default_grid_does_not():
    learner = drive(make_learner("cliff", algo="n-step-sarsa", n=8), "up right right")
    layer = views.VALUES.build_layer(learner, None)
    overlay = build_phase_overlay(learner, None, "moved")
    rendered = RenderedBoard(learner.world, (118, 18), layer, overlay)
    assert [rendered.get_tile_lines(cell)[0][-1] for cell in [(3, 0), (2, 0)]] == ["1", "2"]
    assert Mark.WINDOW not in RenderedBoard.from_learner(learner, (118, 18)).board.marks


@pytest.mark.parametrize("area", [(52, 16), (100, 23)])
def test_push_is_one_arrow_from_the_intended_cell(area):
    learner = drive(make_learner("windy", algo="q-learning"), "right right right right")
    step = learner.record.step
    assert compute_position(learner.world, step, 0.5) == (3, 4)
    assert compute_position(learner.world, step, 1.0) == (2, 4)
    rendered = RenderedBoard.from_learner(learner, area)
    assert rendered.text.count("▲") == 1 and "▲" in rendered.get_tile_text((3, 4))
    assert "pushed" in rendered.legend


def test_wind_against_the_edge_shows_no_push():
    learner = drive(make_learner("windy", algo="q-learning"), "up up up right right right right")
    assert learner.world.cell(learner.state) == (0, 4)
    assert "pushed" not in RenderedBoard.from_learner(learner, (100, 23)).legend


def test_wind_strengths_are_listed_under_their_columns():
    rendered = RenderedBoard.from_learner(make_learner("windy"), (52, 16))
    assert rendered.text.splitlines()[-1].split() == ["wind", *"111221"]


def test_action_values_lie_toward_their_sides_with_gaps_between_tiles():
    learner = make_learner("cliff", algo="q-learning")
    for action, value in enumerate([-11, -12, -13, -14]):
        learner.set_value(13, action, value)
        learner.set_value(14, action, value)
    rendered = RenderedBoard.from_learner(learner, (118, 18), views.ACTIONS)
    lines = [line.split() for line in rendered.get_tile_lines((1, 1))]
    assert lines == [["−11"], ["−14", "−12"], ["−13"], []]
    assert "−14 −12  −14 −12" in rendered.text
    assert rendered.get_tile_text((1, 1), DARK.palette.foreground).split() == ["−11"]


@pytest.mark.parametrize("area", [(78, 13), (118, 18)])
def test_action_view_marks_moves_off_the_cliff(area):
    learner = make_learner("cliff", 60_000, algo="q-learning", epsilon=0.5)
    rendered = RenderedBoard.from_learner(learner, area, views.ACTIONS)
    marked = rendered.find_cells_with_background(get_fills(DARK).hazard)
    assert {cell for cell in marked if cell[0] < 3} | {learner.world.cell(learner.state)} >= {
        (2, column) for column in range(1, 11)
    }
    assert not any(row < 2 for row, _ in marked)


def test_trail_restarts_with_each_episode():
    learner = drive(make_learner(World("row", ("S.G",)), algo="q-learning"), "right right right")
    assert build_step_overlay(learner, None, has_trail=True).trail == ()
    assert len(build_step_overlay(drive(learner, "left"), None, has_trail=True).trail) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [("forbidden", "forbidden −10"), ("maze", "wall"), ("frozen-lake", "hole"), ("windy", "wind")],
)
def test_legend_names_the_terrain_of_small_tiles(name, expected):
    assert expected in RenderedBoard.from_learner(make_learner(name), (20, 8)).legend


def test_legend_of_an_untrained_cliff_is_empty():
    assert RenderedBoard.from_learner(make_learner("cliff"), (118, 18)).legend == ""


def test_error_view_shows_a_wrong_arrow_with_an_optimal_one():
    learner = make_learner("cliff", algo="q-learning")
    learner.set_value(30, 2, 5.0)
    rendered = RenderedBoard.from_learner(learner, (118, 18), views.ERRORS)
    assert "↓≠→" in rendered.get_tile_text((2, 6))


@pytest.mark.parametrize("width", [78, 118])
def test_long_row_shows_every_state_value(width):
    learner = make_learner("random-walk-19", 20_000, algo="td")
    layer = views.VALUES.build_layer(learner, None)
    rendered = RenderedBoard(learner.world, (width, 5), layer, BoardOverlay())
    for column in range(1, 20):
        [number] = NUMBER.findall(rendered.get_tile_text((0, column)))
        assert_number_matches(number, learner.values[column, 0])


def test_framed_tile_keeps_its_arrow_and_value():
    world, layer, _ = solve("cliff")
    rendered = RenderedBoard(world, (78, 13), layer, BoardOverlay(framed=(30,)))
    assert re.search(r"\[ *→ *\].*−6", rendered.get_tile_text((2, 6)))


def test_painted_arrows_replace_learned_ones():
    world, layer, _ = solve("cliff")
    painted = np.zeros((48, 4), bool)
    painted[14, 3] = True
    rendered = RenderedBoard(world, (118, 18), layer, BoardOverlay(painted=painted))
    assert [glyph for glyph in rendered.text if glyph in ARROWS] == ["←"]


def test_path_overlay_ends_on_the_goal():
    world, _, path = solve("windy")
    assert world.cell(build_path_overlay(world, path, path.steps - 1).agent) == (3, 7)


def test_large_world_is_an_overview_until_a_cursor_needs_whole_tiles():
    world = World("large", ("S" + "." * 59, *["." * 60] * 58, "." * 59 + "G"))
    layer, board = views.build_empty_layer(world), GridBoard(world, 78, 30, DARK)
    scale = views.VALUES.compute_scale([layer])
    lines = board.draw(layer, scale, BoardOverlay(agent=1))
    assert board.size.is_overview and not board.is_scrollable
    assert "★" in "".join(part.text for part in lines[-1])
    board.draw(layer, scale, BoardOverlay(framed=(3599,), needs_whole_tiles=True))
    assert not board.size.is_overview and board.viewport.is_visible(3599)


def test_unchanged_lines_are_reused_and_throttled_frames_catch_up():
    learner = make_learner("cliff", 600)
    board, layer = GridBoard(learner.world, 198, 30, DARK), views.VALUES.build_layer(learner, None)
    scale, overlay = views.VALUES.compute_scale([layer]), BoardOverlay()
    first, second = board.draw(layer, scale, overlay), board.draw(layer, scale, overlay)
    assert all(old is new for old, new in zip(first, second, strict=True) if old)
    learner.advance(5000)
    layer = views.VALUES.build_layer(learner, None)
    for _ in range(30):
        throttled = board.draw(layer, scale, overlay, is_throttled=True)
    assert throttled == GridBoard(learner.world, 198, 30, DARK).draw(layer, scale, overlay)


@pytest.mark.parametrize("name", BUILTIN_GRIDS)
def test_world_fits_the_extent_that_it_reports(name):
    world = load_world(name)
    for area in AREAS[2:]:
        size = fit_cell_size(world, *area)
        assert not GridBoard(world, *compute_extent(world, size), DARK, size).is_scrollable


def test_printed_grid_needs_no_colours():
    world, layer, path = solve("cliff")
    display = DisplayOptions(colour_count=0)
    text = "\n".join(
        get_plain_text(line) for line in render_printed_grid(world, layer, path, display, 80)
    )
    assert "−13" in text and "cliff −100" in text and "greedy path: 13 steps" in text


def generate_unusual_world(rng):
    height, width = rng.choice([1, 2, 3, 7, 40]), rng.choice([2, 3, 6, 25, 70])
    cells = rng.choice(list(".....#CHXkz"), height * width)
    cells[rng.choice(len(cells), 2, replace=False)] = "S", "G"
    winds = [
        Wind(direction, axis, tuple(rng.integers(0, 4, length).tolist()))
        for direction, axis, length in (("down", "column", width), ("left", "row", height))
        if rng.random() < 0.4
    ]
    return World(
        "unusual",
        tuple("".join(row) for row in cells.reshape(height, width)),
        move_count=int(rng.choice([2, 4, 8])),
        can_stay=bool(rng.integers(2)),
        winds=tuple(winds),
        slip=0.2 * int(rng.integers(2)),
        symbols=(Symbol("k", 1e9, False, "宝箱"), Symbol("z", -0.5, True, "a long way down")),
        is_goal_terminal=bool(rng.integers(2)),
    )


@pytest.mark.parametrize("seed", range(60))
def test_unusual_worlds_stay_within_random_areas(seed):
    rng = np.random.default_rng(seed)
    world = generate_unusual_world(rng)
    algo = rng.choice(["expected-sarsa", "n-step-sarsa", "sarsa-lambda", "dyna-q", "td-lambda"])
    learner = make_learner(world, algo=str(algo), policy="random", gamma=0.9)
    for _ in range(12):
        learner.advance(1)
        width, height = int(rng.integers(8, 200)), int(rng.integers(2, 50))
        board = GridBoard(world, width, height, DISPLAYS[rng.integers(len(DISPLAYS))])
        board.scroll_to(*rng.integers(0, 30, 2).tolist())
        view = rng.choice([views.VALUES, views.ACTIONS, views.VISITS, views.TRACES])
        layer, state = view.build_layer(learner, None), int(rng.integers(world.size))
        path = find_greedy_path(world.table, learner.action_preferences)
        overlay = replace(
            build_step_overlay(learner, path, has_trail=True),
            framed=(state,),
            needs_whole_tiles=rng.random() < 0.5,
            tags={state: (Mark.BREAKPOINT, "◆")},
        )
        scale = view.compute_scale([layer])
        lines = board.draw(layer, scale, overlay, rng.random())
        assert len(lines) <= height
        for line in [*lines, render_legend([board], layer, scale, width)]:
            assert sum(segment.cell_length for segment in line) <= width
