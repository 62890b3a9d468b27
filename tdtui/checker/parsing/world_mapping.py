"""Map the states and actions of a trace to those of a known world."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.checker.parsing.trace import Label
from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import format_repr
from tdtui.worlds.formats.gym_names import format_label
from tdtui.worlds.formats.serialization import deserialize_world
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray, IntArray
lazy from tdtui.worlds.formats import gymnasium

type TransitionCounts = Counter[tuple[int, int, int]]  # by S, recorded action and S′
# By recorded action and then world action: the number of steps that the latter cannot produce.
type MismatchCounts = dict[int, list[int]]

UNMAPPED = -1
_WORLD_HINT = "Pass --world with the world that the agent ran in, or leave it out."


@dataclass(frozen=True)
class WorldMapping:
    world: MDP
    states: IntArray  # the world's index of each recorded state, or UNMAPPED
    actions: IntArray
    is_transposed: bool = False  # the trace writes cells as (x, y)

    def map_entries(self, column_count: int) -> IntArray:
        """Return each recorded pair's index in the world's flattened table, or UNMAPPED."""
        if column_count == 1:
            return self.states
        indices = np.add.outer(self.states * len(self.world.actions), self.actions)
        return np.where(
            np.logical_or.outer(self.states < 0, self.actions < 0), UNMAPPED, indices
        ).ravel()

    def map_table(self, table: FloatArray) -> FloatArray:
        """Return the recorded `table` in the world's layout, with NaN for missing entries."""
        column_count = table.shape[1]
        mapped = np.full(
            (self.world.state_count, len(self.world.actions) if column_count > 1 else 1), np.nan
        )
        entries = self.map_entries(column_count)
        mapped.flat[entries[entries >= 0]] = table.ravel()[entries >= 0]
        return mapped


def infer_world_mapping(
    history: AgentHistory, world: MDP | None, action_names: Sequence[str] | None
) -> WorldMapping:
    """Map `history` to `world`, or to the world in its header if `world` is None.

    `action_names` lists the direction of each recorded action; if None, they are inferred. Raise
    InputError if the recorded transitions do not fit the world.
    """
    directions = None
    if world is None:
        world, directions = _read_header_world(history)
    transition_counts = Counter(
        zip(history.S.tolist(), history.A.tolist(), history.S2.tolist(), strict=True)
    )
    used_actions = sorted({A for _, A, _ in transition_counts})
    if len(used_actions) > len(world.actions):
        problem = (
            f"the agent takes {len(used_actions)} actions, "
            f"and {world.name} has {len(world.actions)}."
        )
        raise InputError(f"{problem} {_WORLD_HINT}")
    mismatch_counts, states, is_transposed = _map_states(
        history, world, transition_counts, used_actions
    )
    if action_names is not None:
        actions = _map_actions_by_name(history, world, action_names, used_actions)
        return WorldMapping(world, states, actions, is_transposed)
    if sum(map(min, mismatch_counts.values())) > len(history) // 4:
        raise InputError(
            f"the moves in {history.trace.name} are not those of {world.name}. "
            f"{_WORLD_HINT} "
            "To show it here anyway, name its actions in its own order: "
            f"{_format_actions_example(world, used_actions)}"
        )
    header = history.trace.header
    for labels in (history.actions, directions or header.get("directions")):
        if isinstance(labels, list | tuple) and max(used_actions) < len(labels):
            used_names = [str(labels[A]).lower() for A in used_actions]
            if set(used_names) <= set(world.actions) and len(set(used_names)) == len(used_names):
                actions = _map_actions_by_name(history, world, used_names, used_actions)
                if all(
                    mismatch_counts[A][actions[A]] == min(mismatch_counts[A]) for A in used_actions
                ):
                    known_names = [str(name).lower() for name in labels[: len(actions)]]
                    if set(known_names) <= set(world.actions):
                        actions[: len(known_names)] = [
                            world.actions.index(name) for name in known_names
                        ]
                    return WorldMapping(world, states, actions, is_transposed)
    actions = _infer_action_mapping(history, world, mismatch_counts)
    return WorldMapping(world, states, actions, is_transposed)


def _read_header_world(history: AgentHistory) -> tuple[MDP, Sequence[str] | None]:
    """Return the world in the trace header, and its actions' directions if it specifies them."""
    header = history.trace.header
    if "world" in header:
        return deserialize_world(header["world"]), None
    if isinstance(grid := header.get("gym"), dict):
        rows = grid.get("desc")
        order = gymnasium.CLIFF_ACTIONS if rows is None else gymnasium.LAKE_ACTIONS
        return gymnasium.convert_gym_table(rows, grid.get("P")), order
    raise InputError(f"{history.trace.name} does not describe its world.")


def _map_states(
    history: AgentHistory, world: MDP, transition_counts: TransitionCounts, used_actions: list[int]
) -> tuple[MismatchCounts, IntArray, bool]:
    """Map states as (row, column) or, transposed, as (x, y), whichever has fewer mismatches."""
    candidates = []
    for is_transposed in (False, True):
        states = [find_world_state(world, state, is_transposed) for state in history.states]
        mapped_counts = Counter(
            {(states[S], A, states[S2]): count for (S, A, S2), count in transition_counts.items()}
        )
        if all(S != UNMAPPED != S2 for S, _, S2 in mapped_counts):
            mismatch_counts = _count_mismatches(world, mapped_counts, used_actions)
            candidates.append((mismatch_counts, np.array(states), is_transposed))
    if not candidates:
        visited = (history.states[S] for S in (*history.S, *history.S2))
        label = next(state for state in visited if find_world_state(world, state) == UNMAPPED)
        problem = f"a state of {world.name}"
        if isinstance(world, World):
            problem = (
                f"a cell of {world.name}, which has {world.height} rows and {world.width} columns"
            )
        raise InputError(f"the state {format_repr(label)} is not {problem}. {_WORLD_HINT}")
    return min(candidates, key=lambda candidate: sum(map(min, candidate[0].values())))


def find_world_state(world: MDP, label: Label, is_transposed: bool = False) -> int:
    """Return the state of `world` that has the index or the name `label`, or UNMAPPED."""
    if type(label) is int:
        return label if 0 <= label < world.state_count else UNMAPPED
    if is_transposed and isinstance(label, tuple):
        label = label[::-1]
    try:
        return world.find_state(format_label(label))
    except InputError:
        return UNMAPPED


def _count_mismatches(
    world: MDP, transition_counts: TransitionCounts, used_actions: list[int]
) -> MismatchCounts:
    """Count, for each recorded action and world action, the transitions that are impossible."""
    table, outcomes = world.table, world.table.outcomes
    mismatch_counts = {A: [0] * len(world.actions) for A in used_actions}
    for (S, A, S2), count in transition_counts.items():
        for world_action in range(len(world.actions)):
            outcome_range = table.get_outcome_range(S, world_action)
            if not any(
                S2 in (outcomes.next_state[i], outcomes.landing_state[i]) for i in outcome_range
            ):
                mismatch_counts[A][world_action] += count
    return mismatch_counts


def _format_actions_example(world: MDP, used_actions: list[int]) -> str:
    """Return an example --actions option with enough directions of `world` for `used_actions`."""
    action_count = (
        max(used_actions) + 1 if max(used_actions) < len(world.actions) else len(used_actions)
    )
    return f"--actions {' '.join(world.actions[:action_count])}"


def _map_actions_by_name(
    history: AgentHistory, world: MDP, names: Sequence[str], used_actions: list[int]
) -> IntArray:
    """Return the world's index of each recorded action, from the directions in `names`.

    `names` covers either all actions from the first, or only `used_actions`.
    """
    directions = [
        direction for name in names for direction in name.lower().replace(",", " ").split()
    ]
    for direction in directions:
        if direction not in world.actions:
            raise make_unknown_name_error("direction", direction, world.actions)
    named_actions = (
        list(range(len(directions))) if len(directions) > max(used_actions) else used_actions
    )
    if len(set(directions)) < len(directions) or len(named_actions) != len(directions):
        raise InputError(
            "--actions must name each of the agent's actions once, in its own order, such as: "
            + _format_actions_example(world, used_actions)
        )
    mapping = dict(zip(named_actions, map(world.actions.index, directions), strict=True))
    return np.array([mapping.get(A, UNMAPPED) for A in range(len(history.actions))])


def _infer_action_mapping(
    history: AgentHistory, world: MDP, mismatch_counts: MismatchCounts
) -> IntArray:
    """Assign each recorded action the unassigned direction with the fewest mismatches."""
    mapping: dict[int, int] = {}
    unassigned = list(range(len(world.actions)))
    while pending := [A for A in mismatch_counts if A not in mapping]:
        ranked = {A: sorted(unassigned, key=mismatch_counts[A].__getitem__) for A in pending}
        unambiguous = [
            A
            for A, directions in ranked.items()
            if len(directions) == 1
            or mismatch_counts[A][directions[0]] < mismatch_counts[A][directions[1]]
        ]
        if not unambiguous:
            raise InputError(
                f"the trace does not show which way action {history.actions[pending[0]]} goes. "
                "Name the actions in its own order, such as: "
                f"{_format_actions_example(world, list(mismatch_counts))}"
            )
        A = min(unambiguous, key=lambda A: mismatch_counts[A][ranked[A][0]])
        mapping[A] = ranked[A][0]
        unassigned.remove(mapping[A])
    # An action never taken has a direction only if no other is left for it.
    remaining = (
        unassigned[0] if len(unassigned) == len(history.actions) - len(mapping) == 1 else UNMAPPED
    )
    return np.array([mapping.get(A, remaining) for A in range(len(history.actions))])
