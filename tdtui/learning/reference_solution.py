"""The exact values that a learner converges to, and the error of its estimates."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Self, cast

import numpy as np

from tdtui.learning.fixed_policy import (
    BUILTIN_POLICY_NAMES,
    resolve_fixed_policy,
    validate_policy_terminates,
)
from tdtui.settings import Settings
from tdtui.solver import exact
from tdtui.solver.exact import CancelCheck, NoFiniteSolutionError, Solution
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.transitions import BoolArray, FloatArray, TransitionTable

_MIN_EPSILON = 1e-12  # an ε that has decayed below this counts as 0
# results: a solution and a return for each lane of a race, before and after a change
_CACHE_SIZE = 16

_cache: dict[Hashable, object] = {}  # in LRU order; an error is stored as its message
_lock = Lock()


@dataclass(frozen=True)
class SolverRequest:
    """The inputs of a reference solution. Equal requests have equal solutions."""

    world: MDP = field(compare=False)
    table: TransitionTable
    value_kind: str
    is_on_policy: bool
    gamma: float
    epsilon: float
    max_steps: int
    policy_name: str = ""  # of a frozen or given policy
    policy: bytes = b""  # its chosen actions, [S, A]
    leader: SolverRequest | None = None  # that of the learner whose steps it takes
    uses_sampled_actions: bool = False  # its target depends on the behaviour policy
    has_user_policy: bool = False  # a user's policy function, which the solver cannot evaluate
    # If `table` is estimated from a trace: a mask [S] of the states that have enough data.
    estimated_states: bytes = b""

    @classmethod
    def from_settings(
        cls,
        world: MDP,
        settings: Settings,
        epsilon: float | None = None,
        fixed_policy: tuple[str, BoolArray] | None = None,
        leader: SolverRequest | None = None,
    ) -> Self:
        """Build the request for `settings`.

        `epsilon` overrides the initial ε. `fixed_policy` is a frozen policy's name and action mask.
        """
        world, algorithm = get_effective_world(world, settings), settings.algorithm
        epsilon = settings.effective_epsilon if epsilon is None else epsilon
        name, action_mask = fixed_policy or resolve_fixed_policy(world, settings) or ("", None)
        if settings.leader and leader is None:
            leader = cls.from_settings(world, settings.leader)
        has_user_policy = algorithm.has_policy and settings.policy == "own"
        return cls(
            world=world,
            table=world.table,
            value_kind=algorithm.value_kind,
            is_on_policy=algorithm.is_on_policy,
            gamma=settings.gamma,
            epsilon=epsilon if epsilon > _MIN_EPSILON else 0.0,
            max_steps=settings.actor.max_steps,
            policy_name=name,
            policy=b"" if action_mask is None else action_mask.tobytes(),
            leader=leader,
            uses_sampled_actions=algorithm.needs_next_action or algorithm.value_kind == "V",
            has_user_policy=leader.has_user_policy if leader else has_user_policy,
        )

    @property
    def without_epsilon(self) -> Self:
        """This request with ε = 0, to match an earlier solution while ε decays."""
        leader = self.leader.without_epsilon if self.leader else None
        return replace(self, epsilon=0.0, leader=leader)


@dataclass(frozen=True, eq=False)
class ReferenceSolution:
    """The exact values that a learner's estimates are compared with."""

    name: str
    solution: Solution
    values: FloatArray  # shaped like the learner's, but NaN for a missing action
    behaviour_policy: FloatArray  # π(a|S) of the policy that is then followed
    expected_return: float | None  # its expected undiscounted return, if that can be known
    is_estimated: bool = False  # solved on a model estimated from a trace; NaN where data are few

    @property
    def qualifier(self) -> str:
        """The word that labels its values on the screen."""
        return "est. true" if self.is_estimated else "true"

    @property
    def is_optimal(self) -> BoolArray:
        """[state, action]: whether the action has the highest exact Q in its state."""
        return self.solution.best

    @property
    def state_values(self) -> FloatArray:
        """V, or max Q: what the cells show."""
        best: FloatArray = np.fmax.reduce(self.values, axis=1)
        return best

    @property
    def error_mask(self) -> BoolArray:
        """The finite values, in cells that an agent can reach and act from."""
        table = self.solution.table
        return np.isfinite(self.values) & (table.is_actionable & table.is_reachable)[:, None]

    def compute_state_errors(self, values: FloatArray) -> FloatArray:
        """Return each state's largest signed error in `values`, or NaN outside `error_mask`."""
        mask = self.error_mask
        error = np.where(mask, values - self.values, 0.0)
        largest = error[np.arange(len(values)), np.abs(error).argmax(axis=1)]
        return np.where(mask.any(axis=1), largest, np.nan)

    def compute_rms_error(self, values: FloatArray) -> float:
        """Return the root mean square error of `values` over the entries in `error_mask`."""
        with np.errstate(over="ignore"):  # a user's rule can write any number
            return float(np.sqrt(np.mean(np.square((values - self.values)[self.error_mask]))))

    def find_suboptimal_states(self, values: FloatArray) -> BoolArray:
        """Return a mask of the states with a suboptimal greedy action, unless all actions tie."""
        greedy = exact.compute_greedy_mask(values)
        is_tied = (greedy | self.solution.table.is_missing).all(axis=1)
        is_comparable = (self.error_mask & self.is_optimal).any(axis=1) & ~is_tied
        return np.asarray(is_comparable & (greedy & ~self.is_optimal).any(axis=1))


def compute_reference_solution(
    request: SolverRequest, is_cancelled: CancelCheck = None
) -> ReferenceSolution:
    """Solve `request`. Raise NoFiniteSolutionError, or abort once `is_cancelled` returns True."""
    if request.has_user_policy and request.is_on_policy:
        raise NoFiniteSolutionError("there is no exact answer for a rule's own policy.")
    table = request.table
    fixed_probabilities = None
    if request.policy:
        fixed_probabilities = exact.compute_epsilon_greedy_policy(
            np.frombuffer(request.policy, bool).reshape(table.shape),
            request.epsilon,
            table.is_missing,
        )
    leader_probabilities = None
    if request.leader and not request.has_user_policy:
        leader_probabilities = compute_reference_solution(
            request.leader, is_cancelled
        ).behaviour_policy

    if (
        request.is_on_policy
        and request.uses_sampled_actions
        and request.leader
        and leader_probabilities is not None
    ):
        policy_name = request.leader.policy_name or "acting"
        name, solution = (
            _format_solution_name(policy_name),
            _evaluate_policy(request, policy_name, leader_probabilities, is_cancelled),
        )
    elif request.is_on_policy and fixed_probabilities is not None:
        name = _format_solution_name(request.policy_name)
        solution = _evaluate_policy(request, request.policy_name, fixed_probabilities, is_cancelled)
    else:
        solver_epsilon = request.epsilon if request.is_on_policy else 0.0
        name = (
            f"best ε-greedy values, ε {request.epsilon:.3g}" if solver_epsilon else "optimal values"
        )
        solution = _get_or_compute(
            (table, request.gamma, solver_epsilon),
            lambda: exact.solve_mdp(table, request.gamma, solver_epsilon, is_cancelled),
        )

    behaviour = leader_probabilities if leader_probabilities is not None else fixed_probabilities
    if behaviour is None:
        behaviour = exact.compute_epsilon_greedy_policy(
            solution.chosen, request.epsilon, table.is_missing
        )
    expected_return = None
    if not request.has_user_policy:
        expected_return = _get_or_compute(
            ("expected_return", table, behaviour.tobytes(), request.max_steps),
            lambda: exact.compute_expected_return(
                table, behaviour, request.max_steps, is_cancelled
            ),
        )
    values = solution.Q if request.value_kind == "Q" else solution.V[:, None]
    if request.estimated_states:
        has_data = np.zeros(len(values), bool)
        has_data[: len(request.estimated_states)] = np.frombuffer(request.estimated_states, bool)
        values = np.where(has_data[:, None], values, np.nan)
    is_estimated = bool(request.estimated_states)
    return ReferenceSolution(name, solution, values, behaviour, expected_return, is_estimated)


def compute_greedy_return(
    world: MDP, action_preferences: FloatArray, max_steps: int, is_cancelled: CancelCheck = None
) -> float:
    """Compute the expected undiscounted return of the greedy policy, with ties split evenly."""
    greedy_mask = exact.compute_greedy_mask(action_preferences)
    policy = exact.compute_epsilon_greedy_policy(greedy_mask, 0.0, world.table.is_missing)
    return exact.compute_expected_return(world.table, policy, max_steps, is_cancelled)


def _format_solution_name(name: str) -> str:
    """Return the display name for the values of the policy called `name`."""
    if name in BUILTIN_POLICY_NAMES:
        return f"{name} policy's values"
    return f"values of {name}"


def _evaluate_policy(
    request: SolverRequest, name: str, policy: FloatArray, is_cancelled: CancelCheck
) -> Solution:
    """Return the cached exact values of `policy` [state, action]. Errors refer to it as `name`."""

    def evaluate() -> Solution:
        try:
            return exact.evaluate_policy(request.table, policy, request.gamma, is_cancelled)
        except NoFiniteSolutionError:
            validate_policy_terminates(request.world, name, policy)  # its error names the state
            raise

    return _get_or_compute((request.table, request.gamma, policy.tobytes()), evaluate)


def _get_or_compute[Result: (Solution, float)](
    key: Hashable, compute: Callable[[], Result]
) -> Result:
    """Return the cached result for `key`, or call `compute`. Solver errors are cached too."""
    with _lock:
        result = _cache.pop(key, None)
    if result is None:
        try:
            result = compute()
        except NoFiniteSolutionError as error:
            result = str(error)
    with _lock:
        _cache[key] = result
        if len(_cache) > _CACHE_SIZE:
            del _cache[next(iter(_cache))]
    if isinstance(result, str):
        raise NoFiniteSolutionError(result)
    return cast(Result, result)
