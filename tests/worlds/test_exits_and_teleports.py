"""Exit cells and teleports, and the course grids that use them."""

import json

import numpy as np
import pytest
from support.small_worlds import parse_toml_text

import tdtui
from tdtui.errors import InputError
from tdtui.learning.learner import Learner
from tdtui.learning.mutation import replace_world
from tdtui.settings import make_default_settings
from tdtui.worlds import editing
from tdtui.worlds.formats.serialization import deserialize_world, serialize_world
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_file import load_policy
from tdtui.worlds.policy_grid import PolicyGrid
from tdtui.worlds.transitions import TERMINAL


def list_outcomes(world, cell, action):
    """List (probability, next cell, reward, terminated) for the index `action` in `cell`."""
    outcomes = world.table.outcomes
    return [
        (
            outcomes.probability[index],
            world.cell(outcomes.next_state[index]),
            outcomes.reward[index],
            bool(outcomes.events[index] & TERMINAL),
        )
        for index in world.table.get_outcome_range(world.to_state(cell), action)
    ]


def test_four_by_three_has_russell_and_norvigs_values():
    expected = [0.812, 0.868, 0.918, 1, 0.762, 0, 0.660, -1, 0.705, 0.655, 0.611, 0.388]
    assert pytest.approx(expected, abs=5e-4) == tdtui.solve("four-by-three").V


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("four-by-three", {"step_reward": 0, "gamma": 0.9}, 0.4907),
        ("bridge", {}, -17.28),
        ("discount", {}, 2.9289),
    ],
)
def test_start_value_matches_cs188(name, arguments, expected):
    assert tdtui.solve(name, **arguments).start_value == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "policy", "expected"),
    [
        ("teleport", "random", [3.3, 8.8, 4.4, 5.3, 1.5]),
        ("teleport", None, [22.0, 24.4, 22.0, 19.4, 17.5]),
        ("corners", "random", [0, -14, -20, -22]),
    ],
)
def test_top_row_matches_sutton_and_barto(name, policy, expected):
    top_row = tdtui.solve(name, policy=policy).V[: len(expected)]
    assert top_row == pytest.approx(expected, abs=0.05)


def test_exit_gives_its_reward_on_one_more_step():
    world = parse_toml_text('exits = true\nmap = "SG"\n[rewards]\nstep = -2\ngoal = 7')
    assert list_outcomes(world, (0, 0), 1) == [(1, (0, 1), -2, False)]
    assert all(list_outcomes(world, (0, 1), A) == [(1, (0, 1), 7, True)] for A in range(4))
    assert world.table.is_available[1].sum() == 1 and world.format_action(1, 0) == "exit"
    assert tdtui.solve(world).path.steps == 2


def test_teleport_ignores_slip_wind_and_the_destinations_reward():
    world = parse_toml_text(
        'slip = 0.5\nmap = "SA#G"\n[wind]\ndirection = "left"\ncolumns = [0, 1, 0, 0]\n'
        "[rewards]\ngoal = 50\nedge = -9\n[symbols]\nA = { reward = 10, to = [0, 3] }"
    )
    assert all(list_outcomes(world, (0, 1), A) == [(1, (0, 3), 10, True)] for A in range(4))
    assert list_outcomes(world, (0, 0), 1)[0] == (0.5, (0, 1), -1, False)


def test_greedy_path_does_not_stop_at_a_teleports_tie():
    assert tdtui.solve("teleport").path.outcome == "loops"


@pytest.mark.parametrize(
    ("symbol", "message"),
    [
        ("A = { to = [0, 9] }", r"line 3, column 12: A teleports to \[0, 9\], which is outside"),
        ("a = { to = [-1, 0] }", "line 3, column 12: .* outside"),
        ("A = { to = [0, 2] }", "line 3, column 12: .* is a wall"),
        ("A = { to = [0.5, 1] }", r"line 3, column 12: to must be a cell as \[row, column\]"),
        ('A = { to = "G" }', "line 3, column 12: to must be a cell"),
        ("A = { to = [0, 0], ends = true }", "line 3, .*cannot both end the episode and teleport"),
    ],
)
def test_invalid_teleport_is_reported_at_its_line(symbol, message):
    with pytest.raises(InputError, match=message):
        parse_toml_text(f'map = "SA#G"\n[symbols]\n{symbol}')


@pytest.mark.parametrize("name", ["bridge", "teleport", "blocking-maze"])
def test_world_round_trips_through_json(name):
    world = load_world(name)
    assert deserialize_world(json.loads(json.dumps(serialize_world(world)))) == world


def test_policy_file_needs_no_arrow_in_exits(tmp_path):
    (tmp_path / "book.txt").write_text(">>>G\n^#^H\n^<<<\n")
    policy = PolicyGrid.from_text(load_policy(tmp_path / "book.txt", load_world("four-by-three")))
    solution = tdtui.solve("four-by-three", policy=policy)
    assert solution.start_value == pytest.approx(0.705, abs=5e-4)


def test_resize_drops_only_teleports_with_a_cropped_destination():
    resized = editing.resize_world(load_world("teleport"), 4, 5)
    assert resized.rows[0] == "...B." and [symbol.letter for symbol in resized.symbols] == ["B"]


def test_painting_a_wall_on_a_destination_is_refused_until_the_teleport_is_erased():
    world = load_world("teleport")
    with pytest.raises(InputError, match="is a wall"):
        editing.paint_cells(world, [(4, 1)], "#")
    assert editing.paint_cells(editing.paint_cells(world, [(0, 1)], "."), [(4, 1)], "#")


@pytest.mark.parametrize("algo", ["sarsa", "double-q", "dyna-q", "sarsa-lambda", "n-step-sarsa"])
def test_learner_continues_after_exits_are_edited(algo):
    world = load_world("four-by-three")
    learner = Learner(world, make_default_settings(world).replace_values({"algo": algo}))
    without_exits = editing.set_exits(world, False)
    for edited in (editing.paint_cells(world, [(0, 0)], "H"), without_exits, world):
        learner.advance(200)
        replace_world(learner, edited)
        learner.advance(200)
        assert not learner.has_diverged
        assert (np.isfinite(learner.values) != edited.table.is_missing).all()
