"""The action table, the palette, the world picker, the file browser and screenshots."""

from itertools import chain, groupby, product
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.app_driver import launch_app, make_run, run_async_test

from tdtui.lessons.catalogue import BUILTIN_LESSONS
from tdtui.lessons.parser import load_lesson
from tdtui.timeline.edits import Drive
from tdtui.timeline.saved import save_run
from tdtui.ui.actions.catalogue import ACTION_TABLE
from tdtui.ui.actions.table import ALL_CONTEXTS, GROUP_TITLES, ActionTable
from tdtui.ui.dialogs.command_palette import list_commands
from tdtui.ui.dialogs.search import filter_items
from tdtui.ui.lessons.session import LessonSession
from tdtui.ui.session import Session
from tdtui.worlds.editing import make_blank_world


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_main_sessions(monkeypatch):
    """Yield sessions that together enable every action outside a lesson."""
    session = Session(make_run("windy-king", algo=["sarsa", "sarsa-lambda"]))
    yield session
    session.show_graph("return")
    session.editor.is_panel_focused = True
    yield session
    yield Session(make_run(make_blank_world(30, 30)))
    for world in ("student", "gym:Taxi-v4"):
        yield Session(make_run(world))
    pinned_session = Session(make_run("student"))
    pinned_session.selection.pinned_state = 0
    yield pinned_session
    for owner, property_name in ((Session, "recording"), (type(session.rebuilder), "has_mismatch")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, property_name, True)
            yield session


def generate_lesson_sessions():
    """Yield sessions that together enable every action of a lesson."""
    outer_session = Session(make_run())
    outer_session.apply_edit(Drive(0))  # unsaved work enables lesson.quit
    page_by_kind = {}
    for lesson in map(load_lesson, BUILTIN_LESSONS):
        for index, page in enumerate(lesson.pages):
            if page.question:
                page_by_kind.setdefault(page.question.kind, (lesson, index))
    for kind in ("choices", "number", "cell"):
        lesson, index = page_by_kind[kind]
        session = LessonSession(lesson, outer_session)
        yield session  # no page is open yet, which enables lesson.return
        session.open_page(index)
        while session.is_preparing:
            session.playback.advance_frame()
        yield session


def test_every_action_is_triggered_by_its_first_key(monkeypatch):
    unreached_ids = {action.id for action in ACTION_TABLE}
    for session in chain(generate_main_sessions(monkeypatch), generate_lesson_sessions()):
        for action, context in product(ACTION_TABLE, ALL_CONTEXTS):
            if context in ("edit", "policy") and session.run.world.state_noun != "cell":
                continue  # only a grid has these contexts
            if ACTION_TABLE.find_action(action.keys[0], context, session) is action:
                unreached_ids.discard(action.id)
    assert unreached_ids == set()


def test_action_table_lists_each_group_once_in_title_order():
    groups = [group for group, _ in groupby(action.group for action in ACTION_TABLE)]
    assert groups == list(GROUP_TITLES)


def test_action_table_rejects_a_duplicate_id():
    with pytest.raises(ValueError, match=r"app\.quit"):
        ActionTable(*ACTION_TABLE, ACTION_TABLE["app.quit"])


def test_key_labels_exclude_keys_that_terminals_intercept():
    labels = [action.key_label for action in ACTION_TABLE if action.is_listed]
    intercepted = ("shift+", "ctrl+p", "ctrl+→", "home", "end", "page", "f1")
    assert [key for key in labels if key.startswith(intercepted)] == []


@run_async_test
async def test_palette_ranks_the_expected_command_first():
    async with launch_app() as driver:
        items = list(list_commands(driver.app.main_screen))
    for query, expected in [
        ("fall", "Stop when the agent falls"),
        ("wind", "Edit the world: its cells, wind"),
        ("windy", "Go to the world windy"),
        ("truth", "View true values"),
        ("trace", "View traces"),
        ("open", "Open a world's file"),
        ("undo", "Undo"),
        ("alpha", "Set α"),
        ("screenshot", "Save a picture"),
    ]:
        assert filter_items(items, query)[0].name.startswith(expected), query
    assert "Learn by SARSA(λ)" in [item.name for item in filter_items(items, "trace")]


@run_async_test
async def test_palette_runs_the_selected_command():
    async with launch_app() as driver:
        await driver.press(":")
        await driver.submit_text("no such thing")
        assert "Nothing has those words" in driver.text
        await driver.press("escape :")
        await driver.submit_text("fall")
        await driver.press("c")
        assert driver.session.lane.fall_count == 1


@run_async_test
async def test_world_picker_preselects_and_previews_the_current_world():
    async with launch_app(world="windy", alpha=0.2) as driver:
        await driver.press("s w")
        assert "crosswind" in driver.text
        await driver.press("enter")
        assert driver.read_counter("step") == 1
        await driver.press("w up")
        assert "crosswind" not in driver.text
        await driver.submit_text("maze")
        assert (driver.session.run.world.name, driver.session.lane.settings.alpha) == ("maze", 0.2)


@run_async_test
async def test_file_browser_navigates_directories_and_opens_maps_and_saved_runs():
    Path("maps").mkdir()
    Path("maps/[b]moat.txt").write_text("S.C\n..G\n")
    Path("maps/bad.txt").write_text("S.?\n")
    Path("notes.pdf").touch()
    run = make_run("windy")
    run.forward(77)
    save_run(run, "mine.tdrun")
    async with launch_app() as driver:
        await driver.press("o")
        assert ("mine.tdrun" in driver.text, "notes.pdf" in driver.text) == (True, False)
        assert "at step 77" in driver.text
        await driver.press("down enter")
        assert "2x3" in driver.text
        await driver.press("down enter")
        assert driver.app.screen is not driver.app.main_screen and "line 1" in driver.text
        await driver.press("up enter")
        assert driver.session.run.world.rows == ("S.C", "..G")
        assert "2 rows by 3 columns" in driver.text
        await driver.press("s o")
        await driver.submit_text("maps/../mi")
        assert (driver.session.run.world.name, driver.read_counter("step")) == ("windy", 77)
        await driver.press("u")
        assert driver.session.run.world.rows == ("S.C", "..G")


@run_async_test
async def test_screenshot_does_not_overwrite_an_existing_file():
    Path("cliff-step-1.svg").write_text("mine")
    async with launch_app() as driver:
        await driver.press("s P")
        svg_text = " ".join(ElementTree.parse("cliff-step-1-2.svg").getroot().itertext())
        assert "Cliff Walking" in svg_text.replace("\xa0", " ")
        assert Path("cliff-step-1.svg").read_text() == "mine"
