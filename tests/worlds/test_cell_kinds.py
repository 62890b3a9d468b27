import pytest

from tdtui.worlds.cell_kinds import CELL_KINDS, CellKind
from tdtui.worlds.description import describe_dynamics
from tdtui.worlds.grid import World
from tdtui.worlds.transitions import BUMPED, FELL, TERMINAL


@pytest.mark.parametrize(
    ("flags", "next_state", "reward", "events", "is_actionable"),
    [
        ({}, 2, -10, 0, True),
        ({"is_terminal": True}, 2, -10, TERMINAL, False),
        ({"is_terminal": True, "is_fall": True}, 2, -10, TERMINAL | FELL, False),
        ({"blocks_movement": True}, 1, -1, BUMPED, False),
        ({"resets_to_start": True}, 0, -10, 0, False),
    ],
)
def test_new_kind_needs_only_a_row(monkeypatch, flags, next_state, reward, events, is_actionable):
    kind = CellKind("E", "exit", "forbidden", "exit", "an exit", **flags)
    monkeypatch.setitem(CELL_KINDS, "E", kind)
    world = World("w", ("S.EG",))
    outcomes = world.table.outcomes
    (index,) = world.table.get_outcome_range(1, world.actions.index("right"))
    assert outcomes.next_state[index] == next_state
    assert outcomes.reward[index] == reward
    assert outcomes.events[index] == events
    assert world.table.is_actionable[2] == is_actionable
    assert kind.blocks_movement or "An exit gives reward −10" in " ".join(describe_dynamics(world))
