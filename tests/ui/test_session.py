"""Editing a session's run, and confirming before unsaved work is lost."""

import sys

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.rendering.views import VALUES
from tdtui.timeline.jobs import finish
from tdtui.timeline.saved import open_run
from tdtui.ui.actions.catalogue import ACTION_TABLE
from tdtui.ui.navigator import HistoryRebuilder, Navigator
from tdtui.ui.playback import Playback
from tdtui.ui.selection import Selection
from tdtui.ui.session import Session
from tdtui.ui.speed_controller import SpeedController
from tdtui.ui.status import StatusLine
from tdtui.ui.tasks import TaskScheduler
from tdtui.ui.undo import UndoHistory
from tdtui.ui.update_search import UpdateSearch


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@run_async_test
async def test_edit_at_an_earlier_step_discards_later_steps():
    async with launch_app() as driver:
        await driver.press("n n s N")
        assert (driver.read_counter("episode"), driver.session.lane.episode_step_count) == (3, 0)
        await driver.press("N")
        assert driver.read_counter("episode") == 2
        await driver.press("a")
        assert "later steps. u brings back the old run." in driver.text
        assert driver.session.run.frontier_tick == driver.read_counter("step")


@run_async_test
async def test_any_key_cancels_the_foreground_task():
    async with launch_app() as driver:
        await driver.pilot.press("c")
        assert "Any key stops it" in driver.text
        await driver.pilot.press("v")
        assert driver.session.tasks.foreground_task is None
        assert driver.session.selection.view is VALUES


@run_async_test
async def test_manual_moves_values_and_freezing_apply_and_rewind():
    async with launch_app(algo="q-learning") as driver:
        await driver.press("d right")
        assert "and fell" in driver.status_text
        assert driver.session.lane.values[36, 1] == -50
        await driver.press("d tab equals_sign enter")
        await driver.submit_text("7.5")
        assert driver.session.lane.values[36, 0] == 7.5
        await driver.press("f s s")
        assert "frozen" in driver.text
        await driver.press("home")
        assert not driver.session.lane.values.any()
        assert "frozen" not in driver.text


@run_async_test
async def test_quit_confirms_only_for_unsaved_manual_edits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with launch_app() as driver:
        await driver.press("n r")
        assert driver.read_counter("step") == 0
        await driver.press("d up up d n q")
        assert "lose" in driver.text
        await driver.press("n ctrl+s enter")
        saved = finish(open_run(tmp_path / "cliff.tdrun"))
        assert (saved.tick, saved.lanes[0].values.tolist()) == (
            driver.read_counter("step"),
            driver.session.lane.values.tolist(),
        )
        await driver.press("s ctrl+s enter")
        assert "Replace it?" in driver.text
        await driver.press("n q")
        assert not driver.app.is_running or driver.app._exit
    assert finish(open_run(tmp_path / "cliff.tdrun")).tick == saved.tick


@run_async_test
async def test_digits_select_a_lane_in_drive_mode_unless_they_are_moves():
    async with launch_app(algo=["sarsa", "q-learning"]) as driver:
        await driver.press("d 2")
        assert (driver.read_counter("step"), driver.session.selection.lane_index) == (0, 1)
    async with launch_app(world="windy-king", algo=["sarsa", "q-learning"]) as driver:
        await driver.press("d 3")
        assert driver.session.run.world.cell(driver.session.lane.state) == (4, 1)


@run_async_test
async def test_quit_dialog_accepts_the_save_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with launch_app() as driver:
        await driver.press("d up q")
        assert "ctrl+s saves" in driver.text
        await driver.press("ctrl+s enter")
        assert (tmp_path / "cliff.tdrun").exists()


@run_async_test
async def test_only_the_session_and_its_members_assign_their_attributes(monkeypatch):
    classes = Session, HistoryRebuilder, Playback, Selection, SpeedController, StatusLine
    classes += Navigator, TaskScheduler, UndoHistory, UpdateSearch
    internal_writes, external_writes = set(), set()

    def record_assignment(instance, name, value):
        caller = sys._getframe(1)
        if isinstance(caller.f_locals.get("self"), classes):
            internal_writes.add(name)
        else:
            external_writes.add((caller.f_code.co_filename, name))
        object.__setattr__(instance, name, value)

    for member_class in classes:
        monkeypatch.setattr(member_class, "__setattr__", record_assignment)
    async with launch_app() as driver:
        internal_writes.clear()
        for mode in ("settings", "grid", "drive", "edit"):
            for action in ACTION_TABLE:
                if action.id != "app.quit" and action.group != "lesson":
                    driver.session.set_mode(mode)
                    if action.is_applicable(driver.session.key_context, driver.session):
                        driver.app.main_screen.perform_action(action.id)
                    while driver.app.screen is not driver.app.main_screen:
                        await driver.app.pop_screen()
        driver.session.selection.lane_index = 0  # the detector must report this one, and no other
    assert external_writes == {(__file__, "lane_index")}
    assert internal_writes >= {
        "run",
        "view",
        "cursor",
        "setting_key",
        "is_playing",
        "display",
        "editor",
    }
