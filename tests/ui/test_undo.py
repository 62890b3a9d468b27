"""Undo and redo restore every discarded run."""

import pytest
from support.app_driver import launch_app, make_run, run_async_test

from tdtui.timeline.edits import Drive
from tdtui.ui import undo
from tdtui.ui.session import Session
from tdtui.worlds.load import load_world


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def snapshot_run(session):
    lanes = [(lane.values.tolist(), lane.settings) for lane in session.run.lanes]
    totals = session.lane.get_totals("return")[: session.playback.episode_count + 1].tolist()
    return session.run.tick, session.run.frontier_tick, lanes, totals


@pytest.mark.parametrize(
    "keys",
    ["home right", "N d up", "r", "R", "x", "w down enter", "home e up #", "home f"],
)
@run_async_test
async def test_undo_and_redo_restore_a_discarded_run(keys):
    async with launch_app() as driver:
        await driver.press("n n d up up right d")
        original_state = snapshot_run(driver.session)
        await driver.press(keys)
        assert driver.session.run.frontier_tick < original_state[1]
        assert "u brings back" in driver.text
        await driver.press("escape n n n")  # overwrites the totals of the same episodes
        replacement_state = snapshot_run(driver.session)
        await driver.press("u end")
        assert snapshot_run(driver.session) == original_state
        await driver.press("U")
        assert snapshot_run(driver.session) == replacement_state
        await driver.press("ctrl+z")
        assert snapshot_run(driver.session) == original_state


@run_async_test
async def test_quit_confirms_for_unsaved_edits_on_the_undo_stack():
    async with launch_app() as driver:
        await driver.press("d up d r q")
        assert "lose what you drove or set?" in driver.text
        assert "in a discarded run" in driver.text
        await driver.press("n u n N s right")  # the discarded future has the same driving
        assert driver.session.describe_unsaved_work()
        await driver.press("ctrl+s enter")
        assert driver.session.describe_unsaved_work() is None
        await driver.press("d down d home right ctrl+s enter y")  # this driving is in no file
        assert driver.session.describe_unsaved_work() == "what you drove or set"


def test_undo_stack_evicts_old_runs_unless_they_have_manual_edits():
    session = Session(make_run())
    session.apply_edit(Drive(0))
    edited_run = session.run
    for _ in range(undo.MAX_UNDO_ENTRIES + 5):
        session.restart_variants(session.variants, "")
        session.playback.take_step()
    session.undo_history.undo()
    session.restart_variants(session.variants, "")  # what could be redone is not lost either
    for _ in range(undo.MAX_UNDO_ENTRIES + 1):
        session.undo_history.undo()
    assert session.run is edited_run
    assert not session.undo_history.undo_stack


def test_run_with_no_steps_is_not_pushed_on_the_undo_stack():
    session = Session(make_run())
    session.playback.take_step()
    for world in ("windy", "maze"):
        session.restart(load_world(world), session.variants)
    session.undo_history.undo()
    assert (session.run.world.name, session.run.tick) == ("cliff", 1)
