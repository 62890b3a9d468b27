"""Plain value iteration at γ 1 in SciPy, the floor for the solver."""

import numpy as np
from scipy.sparse import csr_array

from tdtui.worlds.transitions import TERMINAL


def iterate_values(table):
    """Return the optimal V of `table`, once no value changes by 1e-12 in a sweep."""
    outcomes, (state_count, action_count) = table.outcomes, table.shape
    state, action = np.divmod(table.pair_index, action_count)
    rows, shape = action * state_count + state, (action_count * state_count, state_count)
    continuing = outcomes.probability * (outcomes.events & TERMINAL == 0)
    P = csr_array((continuing, (rows, outcomes.next_state)), shape=shape)
    R = np.bincount(rows, outcomes.probability * outcomes.reward)
    V = np.zeros(state_count)
    while True:
        previous_V, V = V, (R + P @ V).reshape(action_count, state_count).max(axis=0)
        if np.abs(V - previous_V).max() < 1e-12:
            return V
