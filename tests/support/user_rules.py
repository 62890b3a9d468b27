"""Rule sources and learners that the tests of user rules share."""

import pytest

from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.settings import Settings
from tdtui.worlds.load import load_world

CLIFF = load_world("cliff")
Q_LEARNING_SOURCE = (
    "def update(Q, S, A, R, S2):\n    Q[S, A] += 0.5 * (R + Q[S2].max() - Q[S, A])\n"
)
STORES_VALUE = "\ndef update(Q):\n    Q[0, 0] = get_value()\n"
needs_numba = pytest.mark.skipif(not engine.is_numba_installed(), reason="needs the fast extra")


def make_cliff_learner(algorithm, **settings):
    return Learner(CLIFF, Settings().replace_values({"algo": algorithm.name, **settings}))


def get_stored_value(algorithm):
    """Take one step with `algorithm`, and return the value that it stores in Q[0, 0]."""
    learner = make_cliff_learner(algorithm)
    learner.advance(1)
    assert learner.rule_error is None
    return learner.values[0, 0]
