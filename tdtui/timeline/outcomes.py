"""The outcomes of an action as a user tells them apart: by next state and reward."""

from dataclasses import dataclass

from tdtui.worlds.mdp import MDP


@dataclass(frozen=True)
class Outcome:
    """A result of an action. It has no index, since lanes may be in different states."""

    next_state: int
    reward: float


def group_outcomes(world: MDP, state: int, action: int) -> dict[Outcome, tuple[int, float]]:
    """Map each outcome of the pair to its first index in the table and its total probability.

    The most probable outcome comes first.
    """
    table, groups = world.table, dict[Outcome, tuple[int, float]]()
    for index in table.get_outcome_range(state, action):
        outcome = Outcome(table.outcomes.next_state.item(index), table.outcomes.reward.item(index))
        first_index, probability = groups.get(outcome, (index, 0.0))
        groups[outcome] = first_index, probability + table.outcomes.probability.item(index)
    return dict(sorted(groups.items(), key=lambda item: -item[1][1]))


def find_outcome_offset(world: MDP, state: int, action: int, outcome: Outcome) -> int | None:
    """Return the offset of `outcome` among those of the pair, or None if it is impossible.

    The next state alone is enough if it fixes the reward, as in a lane with another step reward.
    """
    groups = group_outcomes(world, state, action)
    matches = [candidate for candidate in groups if candidate.next_state == outcome.next_state]
    match = matches[0] if len(matches) == 1 else outcome
    if match not in groups:
        return None
    return groups[match][0] - world.table.get_outcome_range(state, action).start
