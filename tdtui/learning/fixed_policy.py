"""Fixed behaviour policies: random, optimal, or read from a file."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tdtui.errors import InputError
from tdtui.learning.allocation import mark_missing_actions
from tdtui.settings import Settings
from tdtui.solver import exact
from tdtui.worlds.mdp import MDP, list_stages
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.transitions import (
    TERMINAL,
    BoolArray,
    FloatArray,
    TransitionTable,
    find_reachable_states,
)
lazy from tdtui.worlds.policy_file import decode_policy

# Any other name is that of a policy file.
BUILTIN_POLICY_NAMES = ("random", "optimal", "frozen", "acting")


class FixedPolicy(NamedTuple):
    name: str  # random, optimal, or the file's name
    action_mask: BoolArray  # [S, A]: the actions that it takes when it does not explore

    def to_preferences(self, table: TransitionTable) -> FloatArray:
        """Return a table for the MDP `table` whose greedy actions are those of `action_mask`."""
        return mark_missing_actions(self.action_mask.astype(float), table)


def resolve_fixed_policy(world: MDP, settings: Settings) -> FixedPolicy | None:
    """Return the fixed policy that `settings` select, or None if the learner acts on its Q.

    A learner of V cannot act on its values, so it defaults to the optimal policy. Raise InputError
    if the policy is invalid for `world`.
    """
    world = get_effective_world(world, settings)
    if settings.policy == "own" and settings.algorithm.value_kind == "Q":
        return None
    if settings.algorithm.value_kind == "V" and settings.leader:  # it never acts
        return resolve_fixed_policy(world, settings.leader) or _make_random_policy(world.table)
    if settings.policy == "random":
        return _make_random_policy(world.table)
    if settings.policy not in ("own", "optimal"):
        return FixedPolicy(*decode_policy(settings.policy, world))
    try:
        return _solve_optimal_policy(world.table, settings.gamma)
    except exact.NoFiniteSolutionError as error:
        if settings.policy == "own":
            return _make_random_policy(world.table)
        raise InputError(f"there is no optimal policy to follow: {error}") from None


def find_greedy_action_source(world: MDP, settings: Settings) -> Settings | None:
    """Return the variant whose Q defines the greedy actions: `settings`, or for V its actor.

    Return None if a fixed policy defines them.
    """
    if settings.algorithm.value_kind == "Q":
        return settings
    return None if resolve_fixed_policy(world, settings.actor) else settings.actor


def _make_random_policy(table: TransitionTable) -> FixedPolicy:
    return FixedPolicy("random", ~table.is_missing)


@lru_cache(maxsize=4)
def _solve_optimal_policy(table: TransitionTable, gamma: float) -> FixedPolicy:
    return FixedPolicy("optimal", exact.solve_mdp(table, gamma).chosen)


def validate_policy_fits(world: MDP, settings: Settings) -> None:
    """Raise InputError if the fixed policy is invalid for any stage of `world`."""
    for stage in list_stages(get_effective_world(world, settings)):
        resolve_fixed_policy(stage, settings)


def validate_policy(world: MDP, settings: Settings) -> None:
    """Raise InputError if the fixed policy is invalid for `world`, or has no finite values."""
    if world.change_steps:  # a later stage must not fail in mid-run
        validate_policy_fits(world, settings)
    owner = settings.actor if settings.algorithm.value_kind == "V" else settings
    fixed_policy = resolve_fixed_policy(world, owner)
    if fixed_policy and settings.gamma == 1 and owner.policy not in ("own", "random", "optimal"):
        validate_policy_terminates(
            get_effective_world(world, settings),
            fixed_policy.name,
            exact.compute_epsilon_greedy_policy(
                fixed_policy.action_mask, owner.effective_epsilon, world.table.is_missing
            ),
        )


def validate_policy_terminates(world: MDP, name: str, policy: FloatArray) -> None:
    """Raise NoFiniteSolutionError if `policy` can loop forever, which has no value at γ = 1."""
    state = _find_nonterminating_state(world, policy)
    if state is None:
        return
    advice = "Use a γ below 1."
    if not policy[~world.table.is_missing].all():
        advice = "Change its action there, or use a γ below 1 or an ε above 0."
    subject = f"the {name} policy" if name in BUILTIN_POLICY_NAMES else f"the policy {name}"
    raise exact.NoFiniteSolutionError(
        f"{subject} never ends once it reaches {world.format_state(state)}, so at γ 1 it "
        f"has no value. {advice}"
    )


def _find_nonterminating_state(world: MDP, policy: FloatArray) -> int | None:
    """Find a state on a cycle that `policy` can enter and from which it never terminates."""
    table, outcomes = world.table, world.table.outcomes
    taken = policy.ravel()[table.pair_index] > 0
    source, target = table.pair_index[taken] // table.shape[1], outcomes.next_state[taken]
    terminates = outcomes.events[taken] & TERMINAL != 0
    terminating_states = source[terminates]
    source, target = source[~terminates], target[~terminates]

    def find_reachable(roots: list[int], tails: np.ndarray, heads: np.ndarray) -> BoolArray:
        """Mark the states reachable from `roots` along the edges `tails[i]` → `heads[i]`."""
        order = np.argsort(tails, kind="stable")
        first = np.searchsorted(tails[order], np.arange(world.state_count + 1))
        return find_reachable_states(roots, first.tolist(), heads[order].data)

    reached = find_reachable(outcomes.start_states.tolist(), source, target)
    trapped_states = np.flatnonzero(
        reached & ~find_reachable(terminating_states.tolist(), target, source)
    )
    if not len(trapped_states):
        return None
    successor = dict(zip(source.tolist(), target.tolist(), strict=True))
    state, seen = int(trapped_states[0]), set()
    while state not in seen:
        seen.add(state)
        state = successor[state]
    return state
