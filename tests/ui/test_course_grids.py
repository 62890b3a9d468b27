"""Exits, teleports and scheduled changes on the screen and in the editor."""

from support.app_driver import launch_app, run_async_test
from support.small_worlds import parse_toml_text

from tdtui.ui.editor.changes import enter_editor, paste

DOOR_WORLD = 'map = ["S#G", "..."]\n[[change]]\nstep = 3\nmap = ["S.G", "..."]'


@run_async_test
async def test_exit_step_is_named_and_has_no_arrow():
    world = parse_toml_text('exits = true\nmap = "SG"\n[rewards]\ngoal = 7')
    async with launch_app(world=world, size=(120, 40), algo="q-learning") as driver:
        assert "exit +7" in driver.text
        while not driver.session.lane.episode_count:
            await driver.press("s")
        assert "took the exit" in driver.status_text and "exit at (0,1)" in driver.status_text


@run_async_test
async def test_board_and_message_follow_the_schedule_in_both_directions():
    async with launch_app(world=parse_toml_text(DOOR_WORLD)) as driver:
        await driver.press("s s")
        assert "wall" in driver.text and "changed" not in driver.status_text
        await driver.press("s")
        assert "wall" not in driver.text
        assert driver.status_text == "The world changed after step 3: (0,1) is now floor."
        await driver.press("S")
        assert "wall" in driver.text and "changed" not in driver.status_text


@run_async_test
async def test_editor_paints_the_current_map_and_reports_a_lost_schedule():
    async with launch_app(world=parse_toml_text(DOOR_WORLD)) as driver:
        await driver.press("s s s e")
        driver.session.selection.move_cursor((1, 2))
        await driver.press("X")
        assert [stage.rows[1] for stage in driver.session.run.world.stages] == ["...", "..X"]
        paste(driver.app.main_screen, "S.G")
        assert "removed 1 scheduled change" in driver.session.status.message.text


@run_async_test
async def test_editor_creates_a_teleport_and_moves_its_destination():
    world = parse_toml_text('map = ["S...", "...G"]')
    async with launch_app(world=world, prepare=enter_editor) as driver:
        await driver.press("right t")
        await driver.submit_text("1,2 10")
        assert "A +10" in driver.text and "teleport to A′" in driver.text
        await driver.press("t")
        await driver.submit_text("1,0")
        (symbol,) = driver.session.run.world.symbols
        assert (symbol.letter, symbol.reward, symbol.destination) == ("A", 10, (1, 0))


@run_async_test
async def test_world_picker_skips_group_headings():
    async with launch_app(world="shortcut-maze") as driver:
        await driver.press("w")
        assert "Sutton & Barto" in driver.text
        await driver.press("down enter")
        assert driver.session.run.world.name == "four-by-three"
