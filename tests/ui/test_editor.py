"""The world editor: painting, properties, undo and saving."""

import asyncio
from pathlib import Path

import numpy as np
import pytest
from support.app_driver import launch_app, make_run, run_async_test
from textual import events

from tdtui import cli
from tdtui.solver.path import find_greedy_path
from tdtui.timeline.edits import EditWorld
from tdtui.ui.dialogs.command_palette import list_commands
from tdtui.ui.editor.changes import enter_editor, undo
from tdtui.ui.editor.mouse import interpolate_cells
from tdtui.ui.session import Session
from tdtui.worlds.editing import make_blank_world
from tdtui.worlds.grid import Symbol, Wind, World
from tdtui.worlds.load import load_world

SMALL_WORLD = World("room", (".....", ".....", "S...G"), "Room")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def edit(monkeypatch):
    """Return a function that runs `tdtui edit` with its arguments under Pilot."""

    def run_command(*argv):
        opened = []

        def launch(args, run, start):
            def prepare(session):
                session.editor.legend = args.legend
                start(session)

            opened.append(launch_app(run, prepare=prepare))
            return 0

        monkeypatch.setattr("tdtui.cli.app.launch_app", launch)
        assert cli.main(["edit", *argv]) == 0
        return opened[0]

    return run_command


def launch_editor(world=SMALL_WORLD, size=(80, 24), **settings):
    return launch_app(make_run(world, **settings), size, prepare=enter_editor)


async def press_keys(driver, keys):
    """Press `keys`, and repaint only after the last one or while a dialog is open."""
    for key in keys.split():
        if is_dialog_open(driver):
            await driver.press(key)
        else:
            driver.app.main_screen.handle_key_press(key)
            if is_dialog_open(driver) or driver.session.tasks.foreground_task:
                await driver.wait_until_idle()
    await driver.wait_until_idle()


def get_world_rows(driver):
    return driver.session.run.world.rows


def find_cell_position(driver, cell):
    """Return the first screen position (x, y) that displays `cell`."""
    renderer = driver.app.main_screen.renderer
    region, grid = renderer.regions["lane0"], renderer.lanes.boards[0]
    return next(
        (region.x + x, region.y + y)
        for y in range(region.height)
        for x in range(region.width)
        if grid.get_cell_at(x, y) == cell
    )


async def drag_mouse(driver, *cells, button=1):
    positions = [find_cell_position(driver, cell) for cell in cells]
    kinds = [events.MouseDown, *[events.MouseMove] * (len(cells) - 1), events.MouseUp]
    for kind, (x, y) in zip(kinds, [*positions, positions[-1]], strict=True):
        driver.app.post_message(kind(None, x, y, 0, 0, button, False, False, False))
        await driver.wait_until_idle()


async def edit_property(driver, property_key, keys):
    """Select the property `property_key` in the panel and press `keys`."""
    driver.session.editor.is_panel_focused, driver.session.editor.selected_property = (
        True,
        property_key,
    )
    await press_keys(driver, keys)


def is_dialog_open(driver):
    return driver.app.screen is not driver.app.main_screen


@run_async_test
async def test_symbol_keys_paint_in_either_case_with_undo_and_redo():
    async with launch_app(make_run(SMALL_WORLD)) as driver:
        await driver.press("e")
        assert "# wall" in driver.text
        await driver.press("up # right c right H right x right g up s")
        assert get_world_rows(driver) == ("....S", "#CHXG", "S...G")
        await driver.press("f u u u")
        assert get_world_rows(driver) == (".....", "#CHX.", "S...G")
        await driver.press("r")
        assert get_world_rows(driver)[1] == "#CHXG"
        assert "S back" not in driver.text
        await driver.press("# r")
        assert "nothing to redo" in driver.text
        await driver.press("shift+left shift+left escape s")
        assert (get_world_rows(driver)[0], driver.read_counter("step")) == ("..###", 1)


@run_async_test
async def test_custom_symbols_paint_without_shadowing_reserved_keys():
    symbols = Symbol("T", 5, True, "treasure"), Symbol("U", -2), Symbol("]", -3, name="[/b]")
    async with launch_editor(World("own", SMALL_WORLD.rows, symbols=symbols)) as driver:
        await press_keys(driver, "up t right U right ] right U u n")
        await driver.submit_text("~ -4 ends deep sea")
        await press_keys(driver, "enter")
        world = driver.session.run.world
        assert (world.rows[1], world.symbols[3]) == ("TU]~.", Symbol("~", -4, True, "deep sea"))
        assert "] [/b]" in driver.text


@run_async_test
async def test_mouse_paints_with_the_brush_and_a_drag_is_one_undo_step():
    async with launch_editor() as driver:
        await driver.click(*driver.find("H hole"))
        assert "▸H hole" in driver.text
        await driver.click(*find_cell_position(driver, (0, 1)))
        await driver.click(*driver.find("# wall"))
        await drag_mouse(driver, (1, 0), (1, 3), (2, 3), (2, 0))
        assert get_world_rows(driver) == (".H...", "####.", "S###G")
        assert "The goal cannot be reached" in driver.text
        await drag_mouse(driver, (2, 1), (2, 3), button=3)
        assert (get_world_rows(driver)[2], "cannot be reached" in driver.text) == ("S...G", False)
        await press_keys(driver, "u u")
        assert get_world_rows(driver) == (".H...", ".....", "S...G")
        await driver.click(*find_cell_position(driver, (2, 0)))
        assert "only start" in driver.text
        await driver.click(*driver.find("row wind"))
        assert driver.session.run.world.winds == (Wind("right", "row", (0, 0, 1)),)


@run_async_test
async def test_mouse_drag_paints_a_policy_and_click_cycles_an_arrow():
    async with launch_editor(policy="random") as driver:
        await press_keys(driver, "p")
        await drag_mouse(driver, (2, 0), (1, 0), (1, 2))
        await drag_mouse(driver, (0, 0))
        await drag_mouse(driver, (0, 0))
        await drag_mouse(driver, (1, 1), button=3)
        arrows = driver.session.lane.settings.policy.split("\n")[1:]
        first_columns = [row.split()[:2] for row in arrows]
        assert first_columns == [["→", "↑→↓←"], ["→", "↑→↓←"], ["↑", "↑→↓←"]]
        assert get_world_rows(driver) == SMALL_WORLD.rows


def test_interpolate_cells_returns_a_4_connected_line():
    for end in np.ndindex(9, 9):
        cells = np.array([(4, 4), *interpolate_cells((4, 4), end)])
        assert tuple(cells[-1]) == end
        assert (abs(np.diff(cells, axis=0)).sum(axis=1) == 1).all()


@run_async_test
async def test_edited_properties_are_saved():
    async with launch_editor(make_blank_world(3, 4, "gym:none")) as driver:
        await press_keys(driver, "] ] right ] tab down right right down down left down right")
        for label in ("moves", "stay", "columns", "goal ends", "reward edge"):
            await edit_property(driver, label, "right")
        await edit_property(driver, "gusts", "enter")
        await driver.submit_text("2")
        assert "from 0 to 1" in driver.text
        await driver.submit_text("/3")
        await edit_property(driver, "reward goal", "enter")
        await driver.submit_text("7.5")
        await press_keys(driver, "z")
        await driver.submit_text("4 x 5")
        await press_keys(driver, "} ctrl+s")
        await driver.submit_text("mine")
        world = load_world("mine.toml")
        assert world.winds == (
            Wind("up", "column", (2, 0, 0, 0, 0)),
            Wind("right", "column", (0, 1, 0, 0, 0)),
            Wind("up-right", "row", (0, 0, 1, 0)),
        )
        assert (world.slip, world.gusts, len(world.actions)) == (0.05, 2 / 3, 9)
        assert (world.rewards.goal, world.rewards.edge, world.is_goal_terminal) == (
            7.5,
            -0.5,
            False,
        )
        assert world.rows == ("...G.", ".....", "S....", ".....")


@run_async_test
async def test_agent_relearns_after_a_live_edit_and_seeking_restores_each_world():
    async with launch_app(
        make_run(SMALL_WORLD, algo="q-learning"), (120, 40), speed=2000
    ) as driver:
        session, solver = driver.session, driver.app.main_screen.solver

        async def measure_path_lengths():
            await driver.wait_for_solver()
            exact = solver.get_reference(
                0, session.lane, session.playback.episode_count
            ).solution.solution.path
            return find_greedy_path(session.run.world.table, session.lane.values).steps, exact.steps

        def learn_until(tick):
            while session.run.tick < tick:
                driver.advance_frames(0.05)

        await press_keys(driver, "space")
        learn_until(2000)
        assert await measure_path_lengths() == (4, 4)
        Q, tick = session.lane.values.copy(), session.run.tick
        await press_keys(driver, "e right right # up #")
        assert session.playback.is_playing
        assert np.array_equal(session.lane.values, Q)
        assert await measure_path_lengths() == (None, 8)
        learn_until(tick + 3000)
        await press_keys(driver, "space")
        assert await measure_path_lengths() == (8, 8)
        screen = driver.app.main_screen
        curve_lines = screen.panes.lines_by_pane["curves"]
        assert any("┃" in part.text for line in curve_lines for part in line)

        end, learned = session.run.tick, session.lane.values.copy()
        await press_keys(driver, "escape")
        await driver.jump(str(tick - 1))
        assert (get_world_rows(driver), await measure_path_lengths()) == (SMALL_WORLD.rows, (4, 4))
        await driver.jump(str(end))
        assert get_world_rows(driver) == (".....", "..#..", "S.#.G")
        assert np.array_equal(session.lane.values, learned)


@run_async_test
async def test_undo_and_redo_start_from_the_rewound_world():
    async with launch_app(make_run(SMALL_WORLD)) as driver:
        await press_keys(driver, "s e up # escape s e up # escape S e")
        assert (get_world_rows(driver)[:2], "earlier version" in driver.text) == (
            (".....", "#...."),
            True,
        )
        await press_keys(driver, "c")
        assert get_world_rows(driver)[:2] == ("C....", "#....")
        await press_keys(driver, "u")
        assert (get_world_rows(driver)[:2], driver.session.run.frontier_tick) == (
            (".....", "#...."),
            2,
        )
        await press_keys(driver, "u")
        assert get_world_rows(driver) == SMALL_WORLD.rows
        await press_keys(driver, "r")
        assert get_world_rows(driver)[:2] == ("#....", "#....")
        await press_keys(driver, "u")
        assert get_world_rows(driver)[:2] == (".....", "#....")


@pytest.mark.parametrize("extra_keys", ["", "escape r", "escape home r"])
@run_async_test
async def test_quit_confirms_an_unsaved_world(extra_keys):
    async with launch_app() as driver:
        await press_keys(driver, f"s e up # {extra_keys}")
        assert not is_dialog_open(driver)
        await press_keys(driver, "q")
        assert "lose the world you drew?" in driver.text
        await press_keys(driver, f"n {'' if extra_keys else 'escape'} w down enter q")
        assert driver.session.run.world.name == "windy"
        assert "lose the world you drew?" in driver.text
        await press_keys(driver, "n u e r ctrl+s enter")
        assert load_world("my-cliff.toml").rows[2] == "#..........."
        assert driver.session.describe_unsaved_work() is None


@run_async_test
async def test_undone_or_saved_edit_is_not_unsaved_work():
    async with launch_editor("cliff") as driver:
        await press_keys(driver, "up # u")
        assert driver.session.describe_unsaved_work() is None
        await press_keys(driver, "r escape ctrl+s enter")
        assert driver.session.describe_unsaved_work() is None
        await press_keys(driver, "e up #")
        assert driver.session.describe_unsaved_work()


@run_async_test
async def test_new_file_starts_blank_and_switches_to_toml_for_wind(edit):
    async with edit("new.txt") as driver:
        assert (driver.session.playback.is_playing, Path("new.txt").exists()) == (False, False)
        await press_keys(driver, "up # ctrl+s up # ctrl+s")
        map_text = Path("new.txt").read_text()
        assert map_text.split()[3:] == ["#........", "#........", "S........"]
        await press_keys(driver, "] ctrl+s")
        assert "cannot hold this world's wind" in driver.text
        await press_keys(driver, "enter ] ctrl+s")
        assert load_world("new.toml").winds[0].strengths[0] == 2
        assert (Path("new.txt").read_text(), is_dialog_open(driver)) == (map_text, False)


@pytest.mark.parametrize(
    ("name", "text", "legend", "expected_loss"),
    [
        ("a.toml", '# mine\nmap = "S.G"\n', "", "its comments"),
        ("a.txt", "s . g\n", "", "its layout"),
        ("a.txt", "203\n", "--legend start=2 floor=0 goal=3", "its own symbols"),
        ("a.txt", "S.G\n", "--legend cliff=X", "its own symbols"),
    ],
)
@run_async_test
async def test_save_confirms_losing_comments_layout_or_legend(
    edit, name, text, legend, expected_loss
):
    Path(name).write_text(text)
    async with edit(name, *legend.split()) as driver:
        await press_keys(driver, "right x ctrl+s")
        assert f"lose {expected_loss}" in driver.text
        await press_keys(driver, "escape")
        assert (Path(name).read_text(), driver.session.editor.has_unsaved_world) == (text, True)
        await press_keys(driver, "ctrl+s down enter h ctrl+s")
        assert (load_world(name).rows, is_dialog_open(driver)) == (("SHG",), False)


@run_async_test
async def test_save_confirms_overwriting_another_or_modified_file(edit):
    for name in ("a.txt", "b.txt"):
        Path(name).write_text("S.G\n")
    async with edit("a.txt") as driver:
        await press_keys(driver, "right x a")
        await driver.submit_text("b.txt")
        assert "lose the world that it holds" in driver.text
        Path("a.txt").write_text("S..G\n")
        await press_keys(driver, "escape ctrl+s")
        assert "changes made to it elsewhere" in driver.text
        await press_keys(driver, "enter enter")
        first_rows = [load_world(name).rows[0] for name in ("a.txt", "b.txt", "a.toml")]
        assert first_rows == ["S..G", "S.G", "SXG"]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("a.png", "ends in one of"),
        ("no/a.txt", "no directory"),
        ("a --legend wall=1", "holds none"),
    ],
)
def test_edit_command_rejects_an_unsavable_path(capsys, arguments, expected_error):
    assert cli.main(["edit", *arguments.split()]) == 2
    assert expected_error in capsys.readouterr().err


@run_async_test
async def test_large_world_has_long_moves_and_background_warnings():
    async with launch_editor(make_blank_world(256, 256)) as driver:
        await driver.press("ctrl+up pageup end")
        assert "(235,10)" in driver.text
        await press_keys(driver, "j")
        await driver.submit_text("0,254")
        await drag_mouse(driver, (0, 254), (1, 254), (1, 255))
        assert [row[-3:] for row in get_world_rows(driver)[:2]] == [".#G", ".##"]
        async with asyncio.timeout(30):
            while "cannot be reached" not in driver.text:
                await driver.pilot.pause(0.05)


@run_async_test
async def test_help_and_palette_list_only_editor_actions():
    async with launch_editor(size=(120, 40)) as driver:
        commands = {item.name: item.choose() for item in list_commands(driver.app.main_screen)}
        assert "Take one step" not in commands
        await press_keys(driver, "up")
        driver.app.main_screen.run_and_redraw(commands["Paint hole"])
        assert get_world_rows(driver)[1] == "H...."
        await press_keys(driver, "?")
        assert ("Save the world" in driver.text, "Take one step" in driver.text) == (True, False)


def test_edits_in_an_opened_run_are_not_unsaved_work():
    run = make_run(SMALL_WORLD)
    run.apply(EditWorld(make_blank_world()))
    session = Session(run)
    assert session.describe_unsaved_work() is None
    undo(session)
    assert run.world is SMALL_WORLD


@run_async_test
async def test_pen_and_long_moves_need_no_modifier_keys():
    async with launch_editor(make_blank_world(30, 30)) as driver:
        assert "EDITING" in driver.text
        await press_keys(driver, "right d up up d up l right up")
        assert [row[1] for row in get_world_rows(driver)[-4:]] == [".", "#", "#", "#"]
        assert driver.session.selection.cursor == (16, 11)


@pytest.mark.parametrize(
    "text", ["S.#\r\n..G\r\n", "S\t.\t#\r.\t.\tG", 'map = """\nS.#\n..G\n"""'], ids=repr
)
@run_async_test
async def test_pasted_map_replaces_the_world_and_can_be_undone(text):
    async with launch_editor() as driver:
        driver.app.post_message(events.Paste(text))
        await driver.wait_until_idle()
        assert get_world_rows(driver) == ("S.#", "..G")
        assert "2 rows by 3 columns" in driver.text
        driver.app.post_message(events.Paste("S.?\n..G"))
        await driver.wait_until_idle()
        assert (get_world_rows(driver), "line 1, column 3" in driver.text) == (("S.#", "..G"), True)
        await press_keys(driver, "u escape")
        driver.app.post_message(events.Paste(text))
        await driver.wait_until_idle()
        assert get_world_rows(driver) == SMALL_WORLD.rows


@run_async_test
async def test_random_reward_and_painting_are_saved_for_random_walk():
    async with launch_editor("random-walk") as driver:
        await edit_property(driver, "reward step", "enter")
        await driver.submit_text("-1 or 2")
        await press_keys(driver, "tab right h ctrl+s enter")
        world = load_world("my-random-walk.toml")
        assert (world.rewards.step.values, world.actions) == ((-1, 2), ("left", "right"))
        assert world.rows[0][4] == "H"


@run_async_test
async def test_toolbar_lists_the_teleport_tool_at_80_columns():
    async with launch_editor("cliff") as driver:
        assert "d pen down" in driver.text and "t teleport" in driver.text
