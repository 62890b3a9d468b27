"""Script commands."""

from tdtui.lessons.script import ScriptCommand
from tdtui.settings import Settings
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.worlds.grid import World

ROW_WORLD = World("row", (".S.G",), move_count=2)


def test_back_freeze_and_unfreeze_commands():
    run, states = Run.of(ROW_WORLD, [Settings()]), []
    for text in ("step 9", "back 4", "freeze", "unfreeze"):
        finish(ScriptCommand.parse(text).execute(run))
        states.append((run.tick, run.lanes[0].is_frozen))
    assert states == [(9, False), (5, False), (5, True), (5, False)]
