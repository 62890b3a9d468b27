"""A world with its planning settings, and the record of one sweep over it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from tdtui.errors import InputError
from tdtui.formatting import format_significant
from tdtui.learning.fixed_policy import resolve_fixed_policy
from tdtui.planning.divergence import Divergence, find_divergence, find_overestimate
from tdtui.planning.settings import THETA, PlanSettings
from tdtui.planning.sweeper import Sweeper
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.transitions import BoolArray, FloatArray

type Stage = Literal["start", "evaluation", "improvement", "value iteration"]

# Before this sweep, divergence is tested only at convergence, so that no step waits for the test.
DIVERGENCE_TEST_SWEEP = 100

_get_sweeper = lru_cache(maxsize=2)(Sweeper)


@dataclass(frozen=True, eq=False)
class Sweep:
    """The result of a sweep, which is all that the next one needs."""

    index: int  # from 1; sweep 0 has the initial values
    stage: Stage
    V: FloatArray
    Q: FloatArray  # of each backup, by [action, state]; −∞ for a missing action
    policy: BoolArray  # by [state, action]; in value iteration, the maxima of each backup
    max_change: float = 0.0
    is_converged: bool = False  # ignoring the states that have no finite value
    stage_length: int = 0  # the sweeps of this stage so far
    improvement_count: int = 0


class Problem:
    def __init__(self, world: MDP, settings: PlanSettings) -> None:
        """Raise InputError if `settings` do not fit `world`."""
        self.settings, self.gamma = settings, settings.variant.gamma
        self.world = get_effective_world(world, settings.variant)
        self.table = self.world.table
        if self.table.unknown_mask is not None and self.table.unknown_mask.any():
            raise InputError("planning needs a full model, but the trace leaves actions untried.")
        self.states = np.flatnonzero(self.table.is_actionable)  # in the order of a sweep
        self.sweeper = _get_sweeper(self.table, settings.is_in_place)
        self.epsilon = settings.variant.epsilon if settings.uses_epsilon else 0.0
        policy, self.policy_name = np.zeros(self.table.shape, bool), ""
        if settings.method != "value-iteration":
            fixed_policy = resolve_fixed_policy(self.world, settings.variant)
            assert fixed_policy is not None
            policy = fixed_policy.action_mask & self.table.is_available
            self.policy_name = fixed_policy.name
        no_action_values = np.broadcast_to(-np.inf, self.table.shape[::-1])
        self.initial_sweep = Sweep(0, "start", np.zeros(len(policy)), no_action_values, policy)
        self._probability_cache: tuple[BoolArray, FloatArray] | None = None
        self._warning_cache: tuple[Sweep, list[str]] | None = None

    def get_probabilities(self, policy: BoolArray) -> FloatArray:
        """Return π(A|S) by [action, state]: ε-greedy on the actions that `policy` marks."""
        if self._probability_cache is None or self._probability_cache[0] is not policy:
            greedy, uniform = (
                mask.T / np.maximum(1, mask.sum(axis=1))
                for mask in (policy, self.table.is_available)
            )
            pi = (1 - self.epsilon) * greedy + self.epsilon * uniform
            self._probability_cache = policy, np.ascontiguousarray(pi)
        return self._probability_cache[1]

    def compute_action_values(self, V: FloatArray) -> FloatArray:
        """Return Q by [action, state], one step ahead of `V`. A missing action has −∞."""
        sweeper = _get_sweeper(self.table, False)
        return sweeper.sweep_states(V, self.gamma, lambda states, _: V[states])[1]

    def compute_start_value(self, V: FloatArray) -> float:
        return self.table.average_over_starts(V)

    @cached_property
    def _divergence(self) -> Divergence | None:
        if self.gamma < 1:
            return None
        if self.settings.method != "policy-evaluation":
            return find_divergence(self.table, None)
        return find_divergence(self.table, self.get_probabilities(self.initial_sweep.policy).T)

    def get_divergence(self, sweep_index: int) -> Divergence | None:
        """Return the states that have no finite value, if they are known by `sweep_index`."""
        return self._divergence if sweep_index >= DIVERGENCE_TEST_SWEEP else None

    def describe_warning(self, sweep: Sweep) -> list[str]:
        """Return why `sweep` does not lead to the exact values, in a long and a short wording.

        The list is empty if no such cause is known by `sweep`.
        """
        if self._warning_cache is None or self._warning_cache[0] is not sweep:
            self._warning_cache = sweep, self._build_warning(sweep)
        return self._warning_cache[1]

    def _build_warning(self, sweep: Sweep) -> list[str]:
        is_final, remedy = self.is_final(sweep), "Use a γ below 1."
        if divergence := self._divergence if is_final else self.get_divergence(sweep.index):
            name = self.world.format_state(divergence.example_state)
            brief = f"Diverges: at γ 1, {name} has no finite value. {remedy}"
            return [divergence.describe(self.world), brief]
        can_overestimate = is_final and self.gamma == 1 and sweep.stage == "value iteration"
        if can_overestimate and (overestimate := find_overestimate(self.table, sweep.V)):
            name, value = self.world.format_state(overestimate[0]), overestimate[1]
            heading = f"Converged, but the optimal V({name}) is {format_significant(value)}"
            cause = "at γ 1, a loop with no cost keeps an overestimate"
            return [f"{heading}: {cause}. {remedy}", f"{heading}. {remedy}"]
        return []

    def exclude_unbounded(self, sweep_index: int, values: np.ndarray) -> np.ndarray:
        """Return `values`, by state, without those of the states that will never converge."""
        divergence = self.get_divergence(sweep_index)
        return values[~divergence.is_unbounded] if divergence else values

    def record_sweep(
        self, last: Sweep, stage: Stage, V: FloatArray, Q: FloatArray, policy: BoolArray
    ) -> Sweep:
        """Return the sweep after `last`, which produced `V`, `Q` and `policy`."""
        index, changes = last.index + 1, np.abs(V - last.V)
        return Sweep(
            index,
            stage,
            V,
            Q,
            policy,
            max_change=float(changes.max()),
            is_converged=bool(self.exclude_unbounded(index, changes).max(initial=0) < THETA),
            stage_length=last.stage_length + 1 if stage == last.stage else 1,
            improvement_count=last.improvement_count + (stage == "improvement"),
        )

    def is_evaluated(self, sweep: Sweep) -> bool:
        """Return whether `sweep` ends one of policy iteration's evaluations."""
        if (self.settings.method, sweep.stage) != ("policy-iteration", "evaluation"):
            return False
        return sweep.is_converged or sweep.stage_length >= self.settings.evaluation_limit

    def is_final(self, sweep: Sweep) -> bool:
        """Return whether the method's stopping condition holds after `sweep`."""
        if self.settings.method == "policy-iteration":
            return sweep.is_converged and sweep.stage == "improvement"
        return sweep.is_converged
