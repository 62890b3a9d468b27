"""The table of an MDP with named states."""

import pickle

import pytest
from support.mdps import COMMUTE, COMMUTE_ROWS, make_mdp

from tdtui.errors import InputError
from tdtui.worlds.load import load_world
from tdtui.worlds.transitions import TERMINAL


def test_state_has_only_its_listed_actions():
    assert COMMUTE.actions == ("walk", "bus", "wait")
    assert COMMUTE.table.is_available.astype(int).tolist() == [
        [1, 1, 0],
        [0, 0, 1],
        [1, 1, 0],
        [0, 0, 0],
    ]


def test_entering_a_state_without_actions_terminates():
    table = COMMUTE.table
    (walk,), (bus,) = (table.get_outcome_range(2, action) for action in (0, 1))
    assert table.outcomes.events[walk] & TERMINAL
    assert not table.outcomes.events[bus] & TERMINAL


def test_start_probabilities_follow_start_states():
    table = make_mdp(COMMUTE_ROWS, {"home": 0.25, "gate": 0.75}).table
    assert table.outcomes.start_states.tolist() == [0, 2]
    assert table.start_probabilities.tolist() == [0.25, 0.75]


def test_equality_compares_transitions():
    assert pickle.loads(pickle.dumps(COMMUTE)) == COMMUTE
    assert make_mdp([("home", "walk", 1, "gate", -6), *COMMUTE_ROWS[1:]], name="commute") != COMMUTE


@pytest.mark.parametrize(
    ("world", "name", "expected", "unknown"),
    [(COMMUTE, " Gate", 2, "park"), (load_world("cliff"), "(3, 1)", 37, "4,0")],
)
def test_find_state_inverts_format_state(world, name, expected, unknown):
    assert world.find_state(name) == world.find_state(world.format_state(expected)) == expected
    with pytest.raises(InputError, match=unknown):
        world.find_state(unknown)
