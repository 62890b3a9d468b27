"""What can be read from a learner: its values, its behaviour policy and its progress."""

from typing import Self

import numpy as np

from tdtui.algorithms import Algorithm
from tdtui.learning import inspection
from tdtui.learning.kernel import monitor
from tdtui.learning.kernel.agent import Agent
from tdtui.learning.reference_solution import SolverRequest
from tdtui.learning.step_record import FROM_USER_POLICY, EligiblePairs, Step
from tdtui.learning.totals import TotalsColumn, TotalsStore
from tdtui.learning.user_rules import supervisor
from tdtui.learning.user_rules.instances import RuleScope
from tdtui.settings import Settings
from tdtui.solver.exact import compute_epsilon_greedy_policy, compute_greedy_mask
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray, IntArray

CUMULATIVE_MEASURES = ("return", "length", "falls")


class LearnerState:
    """The read-only part of a Learner, which sets these attributes.

    An action that a state lacks (`world.table.is_missing`) is −∞ in `values`, `action_preferences`
    and the step record's rows, and has probability 0. So `max` and `argmax` need no mask, but sums,
    minima and displays do: `np.isfinite` gives it. Exact values have NaN there.
    """

    world: MDP
    settings: Settings
    totals: TotalsStore
    _agent: Agent
    _rule_scope: RuleScope
    _fixed_policy_name: str
    _leader: Self | None  # a private copy of the learner whose steps it takes

    # Only a recorded agent sets these two.
    unknown_keys: frozenset[str] = frozenset()  # their values in `settings` are placeholders
    contradiction = ""  # the first difference between its steps and `world.table`

    @property
    def algorithm(self) -> Algorithm:
        return self.settings.algorithm

    # Learned values.

    @property
    def values(self) -> FloatArray:
        """[state, column]: Q has a column for each action, and V has one."""
        return self._agent.values

    @property
    def state_values(self) -> FloatArray:
        """V, or max Q. Reduced by column, since NumPy is slow at reducing many short rows."""
        maxima: FloatArray = np.maximum.reduce(list(self.values.T))
        return maxima

    @property
    def visits(self) -> IntArray:
        return self._agent.visits

    @property
    def td_errors(self) -> FloatArray:
        """Each state's last δ."""
        return self._agent.monitor.td_errors

    @property
    def eligible_pairs(self) -> EligiblePairs:
        """The recent state-action pairs that the next TD error will update, with their weights."""
        return inspection.find_eligible_pairs(self._agent, self.algorithm)

    # The behaviour policy.

    @property
    def action_preferences(self) -> FloatArray:
        """[state, action], whose maxima are displayed: Q, unless it is frozen or learns V."""
        has_q = self.algorithm.value_kind == "Q"
        uses_values = has_q and (self._fixed_policy_name or not self.is_frozen)
        return self.values if uses_values else self._agent.policy

    def compute_action_probabilities(self, state: int) -> FloatArray:
        """Return π(·|`state`), or NaNs if calling a user's policy would alter the run."""
        if self.algorithm.has_policy and not self._fixed_policy_name:
            if (scope := self._rule_scope.fork_policy()) is None:
                return np.full(len(self.world.actions), np.nan)
            with scope.activate():
                return supervisor.compute_policy_probabilities(
                    self.algorithm, self._agent, self.world.table, state
                )
        greedy_mask = compute_greedy_mask(self._agent.policy[state : state + 1])
        is_missing = self.world.table.is_missing[state : state + 1]
        return compute_epsilon_greedy_policy(greedy_mask, self.epsilon, is_missing).ravel()

    @property
    def has_known_policy(self) -> bool:
        """Whether the action probabilities are independent of `unknown_keys`."""
        return self.unknown_keys.isdisjoint(("epsilon", "policy"))

    @property
    def policy_name(self) -> str:
        """Empty while it is ε-greedy on its learned values."""
        if "policy" in self.unknown_keys:
            return "unknown policy"
        return inspection.format_policy_name(self.settings, self._fixed_policy_name, self.is_frozen)

    @property
    def is_frozen(self) -> bool:
        return self._agent.params.is_frozen

    @property
    def solver_request(self) -> SolverRequest:
        """The request for the exact values that it converges to."""
        return self._build_solver_request(self.epsilon)

    def _build_solver_request(self, epsilon: float) -> SolverRequest:
        """Build `solver_request` for the exploration rate `epsilon`, including any leader's."""
        fixed = request = None
        if self._agent.params.has_fixed_preferences:
            fixed = self._fixed_policy_name or "frozen", compute_greedy_mask(self._agent.policy)
        if leader := self._leader:
            # The leader runs ahead, and may be in a later episode with a smaller ε.
            is_ahead = leader.episode_count != self.episode_count
            is_ahead = (
                is_ahead and not int(self._next_leader_row[monitor.EVENTS]) & FROM_USER_POLICY
            )
            leader_epsilon = self._next_leader_row[monitor.EPSILON] if is_ahead else leader.epsilon
            request = leader._build_solver_request(leader_epsilon)
        return SolverRequest.from_settings(self.world, self.settings, epsilon, fixed, request)

    # Progress. `alpha` and `epsilon` include any decay, and `episode_count` counts finished ones.

    @property
    def alpha(self) -> float:
        return self._agent.status.alpha

    @property
    def epsilon(self) -> float:
        return self._agent.status.epsilon

    @property
    def state(self) -> int:
        return self._agent.status.S

    @property
    def step_count(self) -> int:
        return self._agent.status.step_count

    @property
    def episode_count(self) -> int:
        return self._agent.status.episode_count

    @property
    def episode_step_count(self) -> int:
        return self._agent.status.episode_step_count

    @property
    def episode_return(self) -> float:
        return self._agent.status.episode_return

    @property
    def fall_count(self) -> int:
        return self._agent.status.fall_count

    @property
    def goal_count(self) -> int:
        return self._agent.status.goal_count

    @property
    def has_reward(self) -> bool:
        """Whether any step had a nonzero reward or reached a goal."""
        return self._agent.status.has_reward

    @property
    def has_diverged(self) -> bool:
        return self._agent.status.has_diverged

    @property
    def recent_steps(self) -> list[Step]:
        return inspection.list_recent_steps(self._agent)

    @property
    def last_step(self) -> Step:
        """The newest of `recent_steps`, which must not be empty."""
        step = inspection.read_buffered_step(self._agent.monitor.transition_buffer, self.step_count)
        assert step
        return step

    def get_totals(self, measure: str) -> TotalsColumn:
        """Return the cumulative sums of `measure`, indexed by the number of finished episodes."""
        return TotalsColumn(self.totals, CUMULATIVE_MEASURES.index(measure))

    # Its leader's steps.

    @property
    def _leader_buffer(self) -> FloatArray:
        """The ring buffer of the leader's transitions, which this learner replays."""
        assert self._leader
        return self._leader._agent.monitor.transition_buffer

    @property
    def _next_leader_row(self) -> list[float]:
        """The row of the leader's buffer for this learner's next step."""
        index = (self.step_count + 1) % len(self._leader_buffer)
        row: list[float] = self._leader_buffer[index].tolist()
        return row
