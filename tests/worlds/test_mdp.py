"""The learner, the solver and experiments on an MDP that is not a grid."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from tdtui.errors import InputError
from tdtui.experiments.experiment import Experiment
from tdtui.learning.learner import Learner
from tdtui.learning.update_recorder import format_value_name
from tdtui.settings import make_default_settings
from tdtui.solver import exact
from tdtui.worlds.transitions import REACHED_GOAL, TERMINAL, Outcomes, TransitionTable

NEW, WORN, SOLD = range(3)
# By state, then action (run, sell, repair): a list of (probability, next state, reward).
TRANSITIONS = [
    [[(0.5, NEW, 5), (0.5, WORN, 5)], [(1, SOLD, 5)], [(1, NEW, -1)]],
    [[(1, WORN, 0)], [(1, SOLD, 4)], [(1, NEW, -1)]],
    [[(1, SOLD, 0)]] * 3,
]
# At γ 0.5 it is optimal to run a new machine and sell a worn one. So V(worn) = 4, and
# V(new) = 5 + 0.5·(V(new) + 4)/2 = 8.
EXPECTED_Q = np.array([[8, 5, -1 + 8 / 2], [0 + 4 / 2, 4, -1 + 8 / 2], [0, 0, 0]])
EXPECTED_RETURN = 2 * 5 + 4  # undiscounted: two runs on average, then the sale


def build_table():
    pairs = [outcomes for actions in TRANSITIONS for outcomes in actions]
    probability, next_state, reward = np.concatenate(pairs, dtype=float).T.copy()
    next_state = next_state.astype(np.int64)
    outcomes = Outcomes(
        offsets=np.cumsum([0, *map(len, pairs)]),
        probability=probability,
        next_state=next_state,
        reward=reward,
        events=np.where(next_state == SOLD, TERMINAL | REACHED_GOAL, 0),
        landing_state=next_state,
        start_states=np.array([NEW]),
    )
    is_terminal = np.arange(3) == SOLD
    return TransitionTable(outcomes, ~is_terminal, is_terminal, mean_reward=reward)


@dataclass(frozen=True, eq=False)
class MachineMDP:
    """Has the members of the `MDP` protocol and no others."""

    name = base_name = "machine"
    state_count = 3
    change_steps = ()
    actions = ("run", "sell", "repair")
    defaults = frozendict(algo="q-learning", gamma=0.5, alpha=0.01, epsilon=1)
    table: TransitionTable = field(default_factory=build_table)

    def get_stage(self, step_count):
        return self

    def format_action(self, state, action):
        return self.actions[action]

    def format_state(self, state):
        return ("new", "worn", "sold")[state]


MACHINE = MachineMDP()
SETTINGS = make_default_settings(MACHINE)


def test_solver_matches_hand_computed_values():
    solution = exact.solve_mdp(MACHINE.table, SETTINGS.gamma)
    np.testing.assert_allclose(solution.Q, EXPECTED_Q)
    actual_return = exact.compute_expected_return(MACHINE.table, solution.policy, 1_000)
    assert actual_return == pytest.approx(EXPECTED_RETURN)


def test_learner_converges_to_hand_computed_values():
    learner = Learner(MACHINE, SETTINGS)
    learner.advance(15_000)
    np.testing.assert_allclose(learner.values, EXPECTED_Q, atol=0.25)


def test_experiment_converges_to_hand_computed_values():
    measures = ["greedy-return", "error"]
    (result,) = Experiment(MACHINE, [SETTINGS], 5_000, 2, measures=measures).run(core_count=1)
    np.testing.assert_allclose(result.q, EXPECTED_Q, atol=0.25)
    np.testing.assert_allclose(result.v, [8, 4, 0], atol=0.25)
    assert result.mean_greedy_return[-1] == pytest.approx(EXPECTED_RETURN)
    assert result.curve("error").mean[-1] < 0.25


def test_value_names_use_state_and_action_names():
    assert format_value_name(MACHINE, "Q", WORN, 1) == "Q(worn,sell)"


def test_learner_rejects_arrow_policy():
    with pytest.raises(InputError, match="machine is not a grid"):
        Learner(MACHINE, SETTINGS.replace_values({"policy": "arrows.txt\n→ → ."}))
