"""Greedy paths in bulk, against those that are followed singly."""

import numpy as np
import pytest

from tdtui.solver.path import find_greedy_path, find_paths_to_goal
from tdtui.worlds.grid import World
from tests.support.mdps import COMMUTE
from tests.support.small_worlds import make_grid


@pytest.mark.parametrize("world", [World("small", (".SH", "C.G"), slip=0.2), COMMUTE])
def test_paths_in_bulk_equal_single_paths(world):
    Q = np.random.default_rng(0).integers(3, size=(300, *world.table.shape)).astype(float)
    lengths, end_states = find_paths_to_goal(world.table, Q)
    paths = [find_greedy_path(world.table, values) for values in Q]
    assert lengths.tolist() == [path.steps or 0 for path in paths]
    assert end_states[lengths > 0].tolist() == [path.end_state for path in paths if path.steps]
    assert lengths.any()


def test_bulk_paths_exclude_a_run_whose_actions_all_tie():
    table = make_grid("G", ".", "S")
    Q = np.zeros((3, *table.shape))
    Q[1:, :, 0] = 1
    assert find_paths_to_goal(table, Q)[0].tolist() == [0, 2, 2]
