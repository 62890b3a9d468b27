import pytest

from tdtui.errors import InputError
from tdtui.worlds import editing
from tdtui.worlds.grid import Rewards, Symbol, Wind
from tdtui.worlds.load import load_world

SMALL_WORLD = editing.make_blank_world(2, 3)


def test_paint_cells_sets_symbols():
    assert SMALL_WORLD.rows == ("..G", "S..")
    assert editing.paint_cells(SMALL_WORLD, [(0, 1)], "#").rows == (".#G", "S..")
    assert editing.paint_cells(SMALL_WORLD, [(0, 0), (1, 2)], "h").rows == ("H.G", "S.H")
    assert editing.paint_cells(SMALL_WORLD, [(0, 0)], "S").rows == ("S.G", "S..")


def test_custom_symbol_can_be_added_painted_and_given_reward():
    world = editing.paint_cells(
        editing.set_symbol(SMALL_WORLD, Symbol("t", 5, True)), [(0, 0)], "t"
    )
    assert world.rows[0] == "T.G"
    assert editing.set_reward(world, "T", 9).symbols == (Symbol("T", 9, True),)


def test_add_wind_adds_and_removes_winds():
    world = editing.add_wind(
        editing.add_wind(SMALL_WORLD, "column", 1, "up", 2), "row", 0, "left", 1
    )
    assert world.winds == (Wind("up", "column", (0, 2, 0)), Wind("left", "row", (1, 0)))
    assert editing.get_wind_strengths(world, "column", 1) == {"up": 2}
    assert editing.set_wind_direction(world, "column", "down").winds[0].direction == "down"
    world = editing.add_wind(world, "row", 0, "left", -1)
    assert editing.add_wind(world, "column", 1, "up", -2) == SMALL_WORLD


def test_setters_update_dynamics():
    world = editing.set_gusts(editing.set_slip(SMALL_WORLD, "2/3"), 0.5)
    world = editing.set_reward(editing.set_moves(world, 8, can_stay=True), "edge", -3)
    assert (world.slip, world.gusts, world.rewards) == (2 / 3, 0.5, Rewards(edge=-3))
    assert world.table.shape == (6, 9)
    assert not editing.set_goal_terminal(world, False).table.is_terminal.any()


def test_resize_preserves_top_left_cells_and_wind():
    world = editing.resize_world(editing.add_wind(SMALL_WORLD, "column", 1, "up", 2), 3, 4)
    assert (world.rows, world.winds[0].strengths) == (("..G.", "S...", "...."), (0, 2, 0, 0))
    world = editing.resize_world(world, 2, 2)
    assert (world.rows, world.winds[0].strengths) == (("..", "S."), (0, 2))


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        (editing.paint_cells, [[(1, 0)], "#"], "only start"),
        (editing.paint_cells, [[(-1, 0)], "#"], "outside"),
        (editing.paint_cells, [[(0, 0)], "?"], "unknown symbol"),
        (editing.resize_world, [1, 3], "exclude the start"),
        (editing.resize_world, [10**9, 3], "256"),
        (editing.set_slip, [1.5], "from 0 to 1"),
        (editing.set_moves, [5], "4 or 8"),
        (editing.set_reward, ["step", None], "must be a number"),
        (editing.set_reward, ["gaol", 1], "Did you mean goal"),
    ],
)
def test_invalid_edit_raises_input_error(edit, arguments, message):
    with pytest.raises(InputError, match=message):
        edit(SMALL_WORLD, *arguments)


def test_editing_gymnasium_world_rebuilds_table():
    world = editing.paint_cells(load_world("gym:FrozenLake-v1"), [(0, 1)], "#")
    assert world.transitions is None and world.slip == 2 / 3
    assert not world.table.is_reachable[1]
