"""The boards of MDPs that have no map: slices of tuple states, and the table."""

import re
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from gymnasium.envs.toy_text.taxi import MAP as TAXI_MAP
from rich.cells import cell_len
from support.mdps import COMMUTE, make_mdp

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import compute_reference_solution
from tdtui.rendering import views
from tdtui.rendering.board import (
    BoardOverlay,
    Mark,
    build_step_overlay,
    create_board,
    find_adjacent_state,
    render_legend,
    render_printed_grid,
)
from tdtui.rendering.board.slice_terrain import get_slice_terrain
from tdtui.rendering.slicing import infer_slicing
from tdtui.rendering.styles import DisplayOptions, convert_to_ascii
from tdtui.rendering.text_layout import get_plain_text
from tdtui.settings import make_default_settings
from tdtui.solver.path import find_greedy_path
from tdtui.worlds.formats.mdp_names import infer_components
from tdtui.worlds.load import load_world

DARK = DisplayOptions()
DISPLAYS = [DARK, DisplayOptions(False, 16), DisplayOptions(colour_count=0, is_ascii=True)]
AREAS = [(13, 6), (18, 9), (28, 2), (38, 10), (58, 10), (78, 14), (118, 22), (198, 30)]
COMPASS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}  # as (x, y)


@cache
def load_taxi():
    return load_world("gym:Taxi-v4")


def make_tuple_mdp(rows, **fields):
    rows = [(str(S), A, probability, str(S2), R) for S, A, probability, S2, R in rows]
    mdp = make_mdp(rows, **fields)
    return replace(mdp, components=infer_components(mdp.states))


def list_maze_rows():
    """A room of 4x3 with a pillar at (1, 1), and a door east of (1, 0) that a key opens."""
    rows = []
    for x, y, key in product(range(4), range(3), (0, 1)):
        if (x, y) in ((1, 1), (3, 2)):
            continue
        for action, (east, north) in COMPASS.items():
            cell = x + east, y + north
            is_inside = cell[0] in range(4) and cell[1] in range(3) and cell != (1, 1)
            is_wall = {x, cell[0]} == {1, 2} and not (y == 0 and key)
            cell = cell if is_inside and not is_wall else (x, y)
            rows.append(((x, y, key), action, 1, (*cell, key), 10 if cell == (3, 2) else -1))
        rows.append(((x, y, key), "take", 1, (x, y, int(key or (x, y) == (0, 2))), -1))
    return rows


def make_card_game():
    rows = []
    for total, dealer, ace in product(range(12, 22), range(1, 5), (0, 1)):
        state = total, dealer, ace
        rows.append((state, "stick", 1, (22, dealer, ace), total - 18))
        rows += [(state, "hit", 0.2, (min(22, total + n), dealer, ace), 0) for n in range(1, 6)]
    return make_tuple_mdp(rows)


def make_wide_mdp():
    """An MDP of 32 actions, whose names are long, wide, accented or like markup."""
    prefixes = ["東京駅の近く", "[bold]x[/]", "a very long name " * 4, "e\u0301tat", "हिन्दी"]
    names = [f"{prefixes[index % 5]} {index}" for index in range(40)]
    return make_mdp(
        [
            (name, f"[b]行動 {action}", 0.5, names[(index * 7 + action + offset) % 40], -1234.5)
            for index, name in enumerate(names)
            for action, offset in product(range(32), (1, 2))
            if (index + action) % 3
        ]
    )


def make_learner(world, step_count=0, **settings):
    learner = Learner(world, make_default_settings(world).replace_values(settings))
    learner.advance(step_count)
    return learner


def draw_text(board, layer, overlay):
    lines = board.draw(layer, views.VALUES.compute_scale([layer]), overlay)
    return [get_plain_text(line) for line in lines]


def list_walls(world, state_name, axis):
    slicing = infer_slicing(world)
    slice_index = slicing.slice_indices[world.find_state(state_name)]
    cells = get_slice_terrain(slicing).find_walls(slice_index, axis)
    return {divmod(cell, slicing.shape[1]) for cell in cells.tolist()}


def test_taxi_axes_moves_and_walls_agree_with_its_map():
    slicing = infer_slicing(load_taxi())
    assert (slicing.row_axis.name, slicing.column_axis.name) == ("row", "column")
    assert slicing.action_marks == ("down", "up", "right", "left", "P", "D")
    assert len(slicing.occupiable_slices) == 16
    cells = product(range(5), range(4))
    expected = {(row, column) for row, column in cells if TAXI_MAP[row + 1][2 * column + 2] == "|"}
    assert list_walls(load_taxi(), "(0,0,R,G)", axis=1) == expected
    assert not list_walls(load_taxi(), "(0,0,R,G)", axis=0)


@pytest.mark.parametrize(
    ("state_name", "expected"),
    [
        ("(2,2,Y,G)", {"passenger": (4, 0), "destination": (0, 4)}),
        ("(2,2,taxi,B)", {"destination": (4, 3)}),
    ],
)
def test_landmarks_locate_the_passenger_and_the_destination(state_name, expected):
    terrain = get_slice_terrain(infer_slicing(load_taxi()))
    landmarks = terrain.find_landmarks(load_taxi().find_state(state_name))
    assert {item.component.name: divmod(item.cell_index, 5) for item in landmarks} == expected


def test_north_points_up_and_a_door_is_a_wall_only_without_its_key():
    world = make_tuple_mdp(list_maze_rows())
    slicing = infer_slicing(world)
    assert slicing.row_axis.labels == ("2", "1", "0")
    assert slicing.action_marks == ("up", "right", "down", "left", "T")
    assert list_walls(world, "(0,0,0)", axis=1) == {(0, 1), (2, 1)}
    assert list_walls(world, "(0,0,1)", axis=1) == {(0, 1)}
    beyond_pillar = find_adjacent_state(world, world.find_state("(0,1,1)"), "right")
    assert world.format_state(beyond_pillar) == "(2, 1, 1)"


def test_untried_actions_make_no_walls():
    rows = [row for row in list_maze_rows() if row[0] != row[3] or row[1] == "take"]
    world = make_tuple_mdp(rows)
    assert not any(list_walls(world, "(0,0,0)", axis) for axis in (0, 1))


def test_a_clock_is_no_axis_and_slips_keep_their_arrows():
    offsets = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    rows = [
        ((time, row, column), f"action {action}", 1 / 3, (time + 1, *cell), 0)
        for time, row, column, action in product(range(9), range(4), range(4), range(4))
        for down, right in (offsets[(action + turn) % 4] for turn in (-1, 0, 1))
        for cell in [np.clip((row + down, column + right), 0, 3).tolist()]
    ]
    slicing = infer_slicing(make_tuple_mdp(rows))
    assert [part.name for part in slicing.others] == ["s[0]"]
    assert slicing.moves == ("up", "right", "down", "left")


def test_without_moves_the_components_with_most_values_form_the_grid():
    slicing = infer_slicing(make_card_game())
    assert (slicing.shape, slicing.action_marks) == ((4, 11), ("S", "H"))


def test_values_that_only_terminal_states_have_share_one_column():
    rows = [((x, 0), "draw", 0.25, (x + n, 0), 0) for x in range(4) for n in range(1, 5)]
    assert infer_slicing(make_tuple_mdp(rows)).column_axis.labels == ("0", "1", "2", "3", "…")


def test_each_tile_of_a_slice_shows_the_value_of_the_state_under_it():
    world = load_taxi()
    board = create_board(world, 118, 22, DARK)
    board.follow(world.find_state("(0,0,Y,B)"))
    layer = replace(views.build_value_layer(world, np.arange(100.0, 600)[:, None]), is_integer=True)
    shown = {
        board.get_state_at(match.start(), y): int(match[0]) - 100
        for y, line in enumerate(draw_text(board, layer, BoardOverlay()))
        for match in re.finditer(r"\d{3}", line)
    }
    assert list(shown) == list(shown.values())
    assert {world.format_state(state)[5:] for state in shown} == {"Y,B)"}
    assert len(shown) == 25


def test_table_omits_missing_actions_and_marks_the_best_available_one():
    Q = np.array([[-5.0, -4, 0], [0, 0, -3], [-1, -6, 0], [0, 0, 0]])  # walk, bus, wait
    layer = views.build_value_layer(COMMUTE, Q)
    lines = render_printed_grid(COMMUTE, layer, None, DARK, 80)
    rows = [re.findall(r"►|−[\d.]+|[a-z]+", get_plain_text(line)) for line in lines[1:5]]
    assert rows == [
        ["home", "−4.00", "−5.00", "►", "−4.00"],
        ["queue", "−3.00", "►", "−3.00"],
        ["gate", "−1.00", "►", "−1.00", "−6.00"],
        ["work", "terminal"],
    ]


def test_diagram_lists_the_outcomes_and_highlights_the_one_taken():
    learner = make_learner(COMMUTE)
    for action in ("bus", "wait"):
        learner.force_next_action(COMMUTE.actions.index(action))
        learner.advance(1)
    board, overlay = create_board(COMMUTE, 60, 10, DARK), build_step_overlay(learner, None, False)
    lines = draw_text(board, views.VALUES.build_layer(learner, None), overlay)
    outcomes = re.findall(r"0\.5 ([─━])+► (\w+) +−1", "\n".join(lines))
    next_name = COMMUTE.format_state(overlay.step.S2)
    assert outcomes == [("━" if name == next_name else "─", name) for name in ("gate", "queue")]


def test_table_scrolls_to_the_agent_and_to_its_action():
    learner = make_learner(make_wide_mdp(), epsilon=1)
    board = create_board(learner.world, 118, 12, DARK)
    for _ in range(20):
        learner.advance(1)
        overlay = build_step_overlay(learner, None, False)
        board.follow_agent(overlay)
        lines = draw_text(board, views.VALUES.build_layer(learner, None), overlay)
        [agent_y] = [y for y, line in enumerate(lines) if "• •" in line]
        assert board.get_state_at(board.indent, agent_y) == learner.state
        assert board.left <= overlay.step.A < board.left + board.geometry.column_count


@pytest.mark.parametrize("algo", ["sarsa-lambda", "td"])
@pytest.mark.parametrize(
    "make_world",
    [
        load_taxi,
        make_card_game,
        make_wide_mdp,
        lambda: make_tuple_mdp(list_maze_rows()),
        lambda: load_world("student"),
        lambda: make_mdp([("a", "go", 1, "b", 1)]),
    ],
)
def test_every_view_fits_every_area(make_world, algo):
    world = make_world()
    learner = make_learner(world, 150, algo=algo, gamma=0.9, alpha=0.1)
    reference = compute_reference_solution(learner.solver_request)
    path = find_greedy_path(world.table, learner.action_preferences)
    overlay = build_step_overlay(learner, path, has_trail=True)
    state = overlay.step.S
    overlay = replace(
        overlay, framed=(state,), successors=(state,), tags={state: (Mark.BREAKPOINT, "◆")}
    )
    for index, (view, (width, height)) in enumerate(
        product(views.list_available_views([learner]), AREAS)
    ):
        board = create_board(world, width, height, DISPLAYS[index % 3])
        board.follow_agent(overlay)
        layer = view.build_layer(learner, reference)
        scale = view.compute_scale([layer])
        lines = board.draw(layer, scale, overlay, progress=index % 5 / 4)
        widths = {cell_len(get_plain_text(line)) for line in lines if line}
        assert len(widths) == 1 and max(widths) <= width, (view.title, width)
        assert len(lines) <= max(height, 3)
        legend = render_legend([board], layer, scale, 78)
        assert all(get_plain_text(convert_to_ascii(line)).isascii() for line in (*lines, legend))
