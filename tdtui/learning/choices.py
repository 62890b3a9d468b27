"""Validation of a state, an action and an outcome that the user chooses."""

from tdtui.errors import InputError
from tdtui.formatting import format_count
from tdtui.worlds.mdp import MDP


def validate_choice(
    world: MDP, state: int, action: int | None = None, outcome: int | None = None
) -> None:
    """Raise InputError unless an agent in `state` can take `action` and get `outcome`.

    `outcome` is an index among the pair's outcomes. None is any action, or any outcome.
    """
    table = world.table
    if not 0 <= state < world.state_count:
        raise InputError(f"there is no state {state}: this world has {world.state_count:,}.")
    if not table.is_actionable[state]:
        raise InputError(f"no agent acts from {world.format_state(state)}.")
    if action is None:
        return
    if not (0 <= action < len(world.actions) and table.is_available[state, action]):
        raise make_missing_action_error(world, state, action)
    outcome_count = len(table.get_outcome_range(state, action))
    if outcome is not None and not 0 <= outcome < outcome_count:
        raise InputError(
            f"there is no outcome {outcome + 1}: {world.actions[action]} in "
            f"{world.format_state(state)} has {format_count(outcome_count, 'outcome')}."
        )


def make_missing_action_error(world: MDP, state: int, action: int) -> InputError:
    """Return the error for `action`, which `state` lacks."""
    name = world.actions[action] if 0 <= action < len(world.actions) else action
    available = (world.actions[a] for a in world.table.is_available[state].nonzero()[0])
    return InputError(
        f"{world.format_state(state)} has no action {name}. It has {', '.join(available)}."
    )
