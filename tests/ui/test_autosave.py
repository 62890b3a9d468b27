"""Manual work survives the end of its process, and belongs to one process at a time."""

import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support.app_driver import make_run
from support.pseudoterminal import Terminal, build_command, needs_terminal

from tdtui import algorithms
from tdtui.errors import InputError
from tdtui.filesystem import get_state_directory
from tdtui.learning.user_rules.loading import load_rule
from tdtui.timeline.edits import Drive, EditWorld, SetValue
from tdtui.timeline.saved import open_saved, save_run
from tdtui.ui.autosave import Autosave, offer_orphans
from tdtui.ui.autosave_files import get_autosave_directory, list_orphans
from tdtui.ui.editor import policy
from tdtui.ui.session import Session
from tdtui.worlds.load import load_world

RELEASED_DRAWINGS = Path(__file__).parent / "released" / "drawings"
TIMEOUT = 60  # seconds
STARTED_AUTOSAVES = []


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def stop_writer_threads():
    yield
    while STARTED_AUTOSAVES:
        STARTED_AUTOSAVES.pop()._executor.shutdown()


def start_instance(run=None):
    session = Session(run or make_run())
    STARTED_AUTOSAVES.append(autosave := Autosave(session))
    return session, autosave


def create_orphan(value):
    """End an instance that has set Q(0,0) to `value`, without saving."""
    session, autosave = start_instance()
    session.apply_edit(SetValue(0, 0, value))
    assert autosave.close() is None


def list_data_files():
    paths = get_state_directory().glob("*/*")
    return sorted(path for path in paths if path.name != "directory.lock")


def wait_until(terminal, predicate):
    deadline = time.monotonic() + TIMEOUT
    while not predicate():
        assert time.monotonic() < deadline, terminal.text
        terminal.iterate_frames(0.05)


def read_autosaved_ticks():
    return [open_saved(path).tick for path in get_autosave_directory().glob("*.tdrun")]


@needs_terminal
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_driving_and_a_drawing_survive_a_signal(signal_name):
    with Terminal(build_command("edit", "cliff")) as terminal:
        terminal.wait_for("EDITING")
        terminal.press("up up # escape d up right right")
        terminal.wait_for("step 3 ")
        if signal_name == "SIGKILL":
            wait_until(terminal, lambda: read_autosaved_ticks() == [3])
        assert list_orphans() == []
        terminal.child.kill(getattr(signal, signal_name))
        expected_statuses = {"SIGTERM": 143, "SIGHUP": -1, "SIGKILL": -9}
        assert terminal.finish() == expected_statuses[signal_name]
    with Terminal(build_command("windy", "--paused")) as terminal:
        terminal.wait_for("was never saved")
        terminal.press("u q")
        terminal.wait_for("the world you drew and what you drove")
        terminal.press("n ctrl+s enter")
        terminal.wait_for("Saved.")
        terminal.press("q")
        assert terminal.finish() == 0
    run = open_saved("cliff.tdrun")
    moves = [run.world.actions[e.edit.action] for e in run.all_edits if isinstance(e.edit, Drive)]
    assert (moves, run.world.rows[1]) == (["up", "right", "right"], "#...........")
    assert list_data_files() == []


@needs_terminal
def test_a_drawing_in_a_lesson_survives_a_closed_terminal():
    with Terminal(build_command("learn", "first-steps")) as terminal:
        terminal.wait_for("esc leave")
        terminal.press("e right H")
        terminal.wait_for(") hole")
        terminal.child.ptyproc.fileobj.close()  # the pseudo-terminal's master side
        deadline = time.monotonic() + TIMEOUT
        while terminal.child.isalive():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert len(list_orphans()) == 1
    with Terminal(build_command("learn", "first-steps")) as terminal:
        terminal.wait_for("esc, then u")
        terminal.press("escape u")
        terminal.wait_for("This is your drawing")
        terminal.press("ctrl+s")
        terminal.wait_for("Saved ")
    (path,) = Path().glob("*.toml")
    assert "H" in "".join(load_world(path).rows)


def test_a_running_instance_owns_its_work():
    first_session, first = start_instance()
    first_session.apply_edit(Drive(0))
    assert first.save_work().result(TIMEOUT) is None
    files = list_data_files()
    second_session, second = start_instance()
    offer_orphans(second_session)
    second.close(is_confirmed_quit=True)
    assert (second_session.status.message, list_data_files()) == (None, files)
    first.close()
    assert len(list_orphans()) == 1


def test_only_one_of_two_instances_restores_an_orphan():
    create_orphan(7)
    (_, first), (_, second) = start_instance(), start_instance()
    (first_entry,), (second_entry,) = list_orphans(), list_orphans()
    first.restore_entry(first_entry)
    with pytest.raises(InputError, match="already restored"):
        second.restore_entry(second_entry)
    second.close(is_confirmed_quit=True)
    first.close()
    assert [entry.read_run().lanes[0].values[0, 0] for entry in list_orphans()] == [7]


def test_orphans_are_kept_until_they_are_restored_and_discarded():
    for value in (1, 2, 3):
        create_orphan(value)
    start_instance()[1].close(is_confirmed_quit=True)
    session, autosave = start_instance()
    for expected in (3, 2):
        autosave.restore_entry(list_orphans()[0])
        assert session.lane.values[0, 0] == expected
        assert not session.undo_history.undo_stack  # so that u restores the next one
    session.undo_history.redo()
    assert session.lane.values[0, 0] == 3
    assert session.describe_unsaved_work() == "what you drove or set"
    autosave.close(is_confirmed_quit=True)
    assert [entry.read_run().lanes[0].values[0, 0] for entry in list_orphans()] == [1]


def test_work_on_the_undo_stack_is_kept_and_saved_work_is_not():
    session, autosave = start_instance()
    for value in (1, 2, 3):
        session.restart_variants(session.variants, "")
        session.apply_edit(SetValue(0, 0, value))
        autosave.save_work().result(TIMEOUT)
    save_run(session.run, "third.tdrun")
    session.mark_saved(Path("third.tdrun"))
    autosave.close()
    assert [entry.read_run().lanes[0].values[0, 0] for entry in list_orphans()] == [2, 1]


def test_quitting_a_lesson_keeps_the_work_of_the_main_session():
    session, autosave = start_instance()
    session.apply_edit(Drive(0))
    autosave.sessions.append(Session(make_run()))
    autosave.close(is_confirmed_quit=True)
    assert len(list_orphans()) == 1


def test_a_painted_policy_is_restored():
    session, autosave = start_instance(make_run("windy"))
    policy.start_painting(session)
    policy.paint_arrows(session, [((3, 0), "→")])
    autosave.close()
    session, autosave = start_instance()
    autosave.restore_entry(*list_orphans())
    assert session.editor.painted_policy.arrows.rows[3][0] == "→"
    assert session.describe_unsaved_work() == "the policy you painted"


def test_a_drawing_of_the_released_version_is_restored():
    shutil.copytree(RELEASED_DRAWINGS, get_state_directory() / "drawings")
    session, autosave = start_instance(make_run("windy", algo="q-learning"))
    autosave.restore_entry(*list_orphans())
    assert session.run.world.rows[2] == "#H.........."
    assert session.editor.painted_policy.arrows.rows[1][1] == "↑"
    assert (session.selection.mode, session.lane.settings.algo) == ("edit", "q-learning")
    assert session.describe_unsaved_work() == "the world you drew and the policy you painted"
    assert list_orphans() == []
    autosave.close(is_confirmed_quit=True)
    assert list_data_files() == []


@pytest.mark.parametrize("file_name", ["1-0.tdrun", "1-0.json"])
@pytest.mark.parametrize("content", [b"", b'{"world": 3', b"[]", b"PK\x03\x04\xff"])
def test_a_damaged_file_is_reported_and_does_not_hide_other_work(file_name, content):
    create_orphan(7)
    damaged_path = get_autosave_directory() / file_name
    damaged_path.write_bytes(content)
    session, autosave = start_instance()
    (damaged_entry,) = (entry for entry in list_orphans() if entry.run_path.stem == "1-0")
    with pytest.raises(InputError, match=f"{file_name}.damaged"):
        autosave.restore_entry(damaged_entry)
    assert Path(f"{damaged_path}.damaged").read_bytes() == content
    autosave.restore_entry(*list_orphans())
    assert session.lane.values[0, 0] == 7


@needs_terminal
def test_an_unwritable_directory_is_reported():
    Path("file").touch()
    environment = {"XDG_STATE_HOME": Path("file").absolute()}
    with Terminal(build_command("cliff", "--paused"), env=environment) as terminal:
        terminal.wait_for("step 0")
        terminal.press("d up")
        terminal.wait_for("Autosave failed")
        terminal.press("ctrl+s enter")
        terminal.wait_for("Saved.")
        terminal.press("q")
        assert terminal.finish() == 0


def test_restoring_does_not_run_a_rule_file():
    Path("rule.py").write_text(
        "open('loaded', 'w').close()\n"
        "def update(Q, S, A, R, alpha):\n"
        "    Q[S, A] += alpha * (R - Q[S, A])\n"
    )
    registries = [
        (registry, dict(registry)) for registry in (algorithms.ALGORITHMS, algorithms.VERSIONS)
    ]
    load_rule("rule.py")
    session, autosave = start_instance(make_run(algo="rule.py", alpha=0.5))
    session.apply_edit(Drive(0))
    autosave.close()
    for registry, built_in in registries:  # as in a new process
        registry.clear()
        registry.update(built_in)
    Path("loaded").unlink()
    session, autosave = start_instance()
    autosave.restore_entry(*list_orphans())
    assert session.lane.values[36, 0] == -0.5
    assert "O loads it" in session.status.message.text
    assert not Path("loaded").exists()


def test_restored_drawing_keeps_the_directory_of_its_file(tmp_path):
    path = tmp_path / "maps" / "pond.txt"
    path.parent.mkdir()
    path.write_text("S.G\n...")
    session, autosave = start_instance(make_run(str(path)))
    original = session.run.world
    drawn = replace(original, rows=("S.G", ".#."))
    session.apply_edit(SetValue(0, 0, 7))
    session.apply_edit(EditWorld(drawn), by_painting=True)
    session.editor.record_edit(original, drawn)
    autosave.close()
    session, autosave = start_instance()
    autosave.restore_entry(*list_orphans())
    autosave.close(is_confirmed_quit=True)
    assert (session.editor.path, session.run.world.rows) == (path, drawn.rows)
    assert session.editor.has_unsaved_world and session.editor.edited_world == session.run.world
