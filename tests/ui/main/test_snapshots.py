"""The main screens, as text. `TDTUI_UPDATE_SNAPSHOTS=1 pytest` rewrites the files to review."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
from support.app_driver import launch_app, run_async_test

from tdtui.rendering.styles import DisplayOptions

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
RACE = {"algo": ["sarsa", "q-learning"]}
TAXI = {"world": "gym:Taxi-v4", "algo": "q-learning"}


class Scenario(NamedTuple):
    size: tuple[int, int]
    settings: dict
    position: str = ""  # to jump to first
    keys: str = ""


SCENARIOS = {
    "cliff-first-frame": Scenario((80, 24), {}),
    "cliff-first-episode": Scenario((120, 40), {}, "24", "s"),
    "cliff-learned": Scenario((80, 24), {}, "e300", "s s s"),
    "cliff-learned-large": Scenario((200, 50), {}, "e300", "s s s"),
    "cliff-action-values": Scenario((120, 40), {}, "e300", "s A"),
    "cliff-phases": Scenario((120, 40), {}, "e300", "s m m m m"),
    "cliff-ascii": Scenario((80, 24), {"display": DisplayOptions(is_ascii=True)}, "e300", "s"),
    "race": Scenario((120, 40), RACE, "e500", "s s s"),
    "race-small": Scenario((80, 24), RACE, "e500", "s s s"),
    "windy-push": Scenario((80, 24), {"world": "windy"}, "e200", "s s s s s"),
    "random-walk": Scenario((120, 40), {"world": "random-walk"}, "e30", "s"),
    "student": Scenario((80, 24), {"world": "student"}, "e60", "s"),
    "student-large": Scenario((120, 40), {"world": "student"}, "e60", "s"),
    "taxi": Scenario((80, 24), TAXI, "e400", "s s"),
    "taxi-large": Scenario((120, 40), TAXI, "e400", "s s"),
    "help": Scenario((80, 24), {}, keys="?"),
}


@pytest.mark.parametrize("name", SCENARIOS)
@run_async_test
async def test_screen_matches_snapshot(name):
    scenario = SCENARIOS[name]
    async with launch_app(size=scenario.size, **scenario.settings) as driver:
        if scenario.position:
            await driver.jump(scenario.position)
        await driver.press(scenario.keys)
        await driver.wait_for_solver()
        actual = "".join(f"{line.rstrip()}\n" for line in driver.text.splitlines())
    path = SNAPSHOT_DIRECTORY / f"{name}.txt"
    if os.environ.get("TDTUI_UPDATE_SNAPSHOTS"):
        path.write_text(actual, encoding="utf-8")
    assert actual == path.read_text(encoding="utf-8")
