"""Driving by named actions, chosen outcomes and starts, and the panels on named states."""

from support.app_driver import launch_app, make_run, run_async_test
from support.mdps import make_crowded_mdp

from tdtui.ui.autosave import Autosave
from tdtui.ui.autosave_files import list_orphans
from tdtui.ui.file_loading import switch_world
from tdtui.worlds.load import load_world


@run_async_test
async def test_user_dictates_actions_and_an_outcome_by_name():
    async with launch_app(make_run("student", algo="sarsa", alpha=0.5)) as driver:
        await driver.press("d h 1")
        assert "In class 2, press  1 study · 2 sleep" in driver.status_text
        assert "waits for A′" in driver.text
        await driver.press("1 3")
        assert "No action in class 3 has the key 3" in driver.status_text
        await driver.press("2")
        assert "class 1  reward 1, probability 0.2" in driver.text
        await driver.press("end enter")
        assert "In class 1" in driver.status_text and "chosen outcome" not in driver.text
        await driver.press("1")
        assert "earlier step chosen" in driver.text
        assert driver.session.lane.values[2, 3] == 0.5 * (1 + 0.5 * -2)  # Q(class 3, pub)
        await driver.press("d e")
        assert "grid" in driver.status_text and driver.session.selection.mode == "settings"


@run_async_test
async def test_driving_on_a_lake_asks_for_outcomes_only_on_request():
    async with launch_app(make_run("frozen-lake")) as driver:
        await driver.press("d up")
        assert driver.session.run.tick == 1
        await driver.press("S h right")
        assert "probability 0.333, slipped" in driver.text
        await driver.press("enter")
        assert driver.session.lane.state == 1 and "chosen" in driver.text


@run_async_test
async def test_any_arrow_leaves_by_an_exit():
    async with launch_app(make_run("four-by-three", slip=0)) as driver:
        await driver.press("d up up right right right left")
        assert driver.session.run.episode_count == 1


@run_async_test
async def test_taxi_is_driven_by_arrows_and_numbers_from_a_typed_start():
    async with launch_app(make_run("gym:Taxi-v4")) as driver:
        await driver.press("d @")
        await driver.submit_text("1,0,R,G")
        assert "↑↓←→ move · 1 pickup · 2 dropoff" in driver.status_text
        await driver.press("up 1")
        assert driver.session.lane.record.step.R == -1  # an illegal pickup has reward −10


@run_async_test
async def test_32_actions_and_markup_in_names_fit_the_smallest_screen():
    async with launch_app(make_run(make_crowded_mdp(), algo="q-learning")) as driver:
        await driver.press("d @ home enter")
        assert driver.status_text.startswith("In [red]s*[/], press  1 [b]go · 2 進む")
        assert driver.status_text.endswith("enter more")
        await driver.press("enter end enter")
        assert driver.session.lane.record.step.A == 31
        assert "Q ← Q + α[R + γ·max" in driver.text
        await driver.press("b")
        assert "enters a state" in driver.text and "fall" not in driver.text


@run_async_test
async def test_state_panel_lists_only_the_actions_of_its_state():
    async with launch_app(make_run("student", epsilon=0.5, alpha=0.5), (120, 40)) as driver:
        await driver.press("tab down = enter")
        await driver.submit_text("8")  # Q(class 2, study)
        await driver.press("up")
        await driver.wait_for_solver()
        region = driver.app.main_screen.renderer.regions["step"]
        lines = driver.strips[region.y : region.bottom]
        text = " ".join(" ".join(line.crop(region.x, region.right).text for line in lines).split())
        assert "State class 1" in text and "phone" in text and "sleep" not in text
        # The target of study is −2 + 8 with probability 3/4, and else −2.
        assert "SARSA 4.00 ±3.46" in text


@run_async_test
async def test_driving_on_named_states_is_autosaved_and_survives_a_change_of_world():
    async with launch_app(make_run("student")) as driver:
        session = driver.session
        await driver.press("d h 1 1 2 end enter d tab B")
        expected = session.lane.values.tolist()
        switch_world(session, load_world("cliff"))
        assert session.run.breakpoints == []
        assert Autosave(session).close() is None
        run = list_orphans()[0].read_run()
        assert run.lanes[0].values.tolist() == expected and run.lanes[0].state == 0
        await driver.press("u")
        assert [item.text for item in session.run.breakpoints] == ["enter=class 1"]
