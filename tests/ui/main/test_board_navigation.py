"""The keys and the mouse on slices and tables."""

from support.app_driver import launch_app, run_async_test
from support.mdps import make_mdp


@run_async_test
async def test_paging_pins_a_slice_until_escape_or_a_full_cycle():
    async with launch_app(world="gym:Taxi-v4") as driver:

        def get_slice_lines():
            return [line[50:] for line in driver.text.splitlines()[1:8] if "Slice" in line]

        first_slice = get_slice_lines()
        await driver.press("] s")
        assert "esc follow" in driver.text
        assert get_slice_lines() != first_slice
        await driver.press("escape")
        assert get_slice_lines() == first_slice
        await driver.press("[ ]")
        assert driver.session.selection.pinned_state is None


@run_async_test
async def test_cursor_moves_within_a_slice_and_pages_to_the_same_cell():
    async with launch_app(world="gym:Taxi-v4") as driver:
        world, selection = driver.session.run.world, driver.session.selection
        await driver.press("/")
        await driver.submit_text("0,3,R,G")
        await driver.press("right right down ]")
        assert world.format_state(selection.cursor_state) == "(1,4,R,Y)"


@run_async_test
async def test_table_cursor_follows_keys_and_clicks():
    world = make_mdp([(f"room {i}", "go", 1, f"room {i + 1}", -1) for i in range(100)])
    async with launch_app(world=world) as driver:
        await driver.press("tab down pagedown pagedown")
        assert "[room 21]" in driver.text
        await driver.click(*driver.find("room 19"))
        assert "[room 19]" in driver.text
