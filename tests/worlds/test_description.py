from dataclasses import replace

import pytest

from tdtui.worlds import description
from tdtui.worlds.grid import Wind, World
from tdtui.worlds.load import BUILTIN_WORLDS, load_world


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ("S#G", "The goal cannot be reached from the start. Only the step limit ends an episode."),
        ("SHG", "The goal cannot be reached from the start."),
        ("SCGG", "No goal can be reached from the start. Only the step limit ends an episode."),
        ("S.H", "This world has no goal (G)."),
        ("GS#G", "The goal at (0,3) cannot be reached."),
        ("GS#S", "No goal can be reached from the start at (0,3)."),
    ],
)
def test_description_warns_of_unreachable_goals(row, warning):
    assert description.describe_reachability_problems(World("w", (row,))) == [warning]


def test_description_accounts_for_wind_in_reachability():
    windless = World("w", ("S.G",))
    assert description.describe_reachability_problems(windless) == []
    windy = replace(windless, winds=(Wind("left", "column", (0, 1, 0)),))
    assert "cannot be reached" in description.describe_reachability_problems(windy)[0]


def test_description_states_world_parameters():
    text_by_world = {
        name: " ".join(description.describe_dynamics(load_world(name))) for name in BUILTIN_WORLDS
    }
    assert (
        "−100 and sends the agent back" in text_by_world["cliff"]
        and "Wind" not in text_by_world["cliff"]
    )
    assert (
        "up by the strength of the column being left: 0 0 0 1 1 1 2 2 1 0" in text_by_world["windy"]
    )
    assert "probability 2/3 a wind" in text_by_world["windy-stochastic"]
    assert "probability 2/3 a move slips" in text_by_world["frozen-lake"]
    assert "stops the agent, with reward −10" in text_by_world["forbidden"]
    assert "+1 each time" in text_by_world["forbidden-continuing"]
