"""The interface that every kind of world implements."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Protocol, Self

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import format_repr
from tdtui.settings import SettingValue
lazy from tdtui.worlds.transitions import TransitionTable


class MDP(Protocol):
    """A finite Markov decision process: a grid `World`, or a `TabularMDP`.

    States and actions are indices from 0. An implementation must be immutable, and picklable for
    experiments that use worker processes.
    """

    @property
    def name(self) -> str: ...

    @property
    def base_name(self) -> str:
        """`name` without its directories, for anything that is written to a file."""

    @property
    def title(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def parse_warnings(self) -> Sequence[str]:
        """How the parser resolved ambiguities in the world's file."""

    @property
    def state_count(self) -> int: ...

    @property
    def state_noun(self) -> str:
        """What messages call a state: "cell" or "state"."""

    @property
    def actions(self) -> Sequence[str]:
        """The name of each action. `table.is_available` says which of them a state has."""

    @property
    def table(self) -> TransitionTable:
        """The transitions and start states. The same object on every access: caches key on it."""

    @property
    def defaults(self) -> Mapping[str, SettingValue]:
        """Default values of settings, by setting key."""

    @property
    def change_steps(self) -> Sequence[int]:
        """The increasing step counts at which the world changes. `table` holds until the first."""

    def get_stage(self, step_count: int) -> Self:
        """Return the world as it is after `step_count` steps, with the same states and actions."""

    def __hash__(self) -> int: ...

    def format_state(self, state: int) -> str:
        """Return the name of `state`, for formulas and messages."""

    def format_action(self, state: int, action: int) -> str:
        """Return the name of `action` in `state`: `actions[action]`, or "exit" in an exit cell."""

    def find_state(self, name: str) -> int:
        """Return the state that a user means by `name`, or raise InputError."""


def find_optional_state(world: MDP, name: str) -> int | None:
    """Return the state called `name`, or None if `world` has none."""
    try:
        return world.find_state(name)
    except InputError:
        return None


def list_stages[M: MDP](world: M) -> list[M]:
    """List `world` as it is at step 0 and after each of its changes."""
    return [world.get_stage(step_count) for step_count in (0, *world.change_steps)]


def split_by_stage[M: MDP](world: M, start: int, stop: int) -> list[tuple[M, slice]]:
    """Divide the steps with indices `start` to `stop` among the stages in which they are taken.

    The slices count from `start`.
    """
    bounds = [start, *(step for step in world.change_steps if start < step < stop), stop]
    return [
        (world.get_stage(low), slice(low - start, high - start)) for low, high in pairwise(bounds)
    ]


def select_stage[M: MDP](world: M, step_count: object) -> M:
    """Return the stage of `world` after `step_count` steps, a value that a user gave."""
    if not isinstance(step_count, Integral) or step_count < 0:
        raise InputError(f"at-step must be a whole number from 0, not {format_repr(step_count)}.")
    return world.get_stage(int(step_count))


def describe_stage(world: MDP, step_count: int) -> str:
    """Return a phrase for the map after `step_count` steps, or "" if `world` never changes."""
    steps = world.change_steps
    if not steps:
        return ""
    index = bisect_right(steps, step_count)
    period = f"after step {steps[index - 1]:,}" if index else f"up to step {steps[0]:,}"
    return f"map {index + 1} of {len(steps) + 1}, {period}"


def list_actions(world: MDP, state: int) -> list[int]:
    """List the actions that `state` has, in index order."""
    actions: list[int] = world.table.is_available[state].nonzero()[0].tolist()
    return actions


def find_action(world: MDP, state: int, name: str) -> int:
    """Return the action of `state` called `name`, in any case, or raise InputError."""
    actions = {world.format_action(state, action): action for action in list_actions(world, state)}
    if name in actions:
        return actions[name]
    matches = [action for text, action in actions.items() if text.casefold() == name.casefold()]
    if len(matches) == 1:
        return matches[0]
    if not actions:
        raise InputError(f"no agent acts from {world.format_state(state)}, so it has no actions.")
    if name not in world.actions:
        raise make_unknown_name_error("action", name, actions)
    raise InputError(
        f"{world.format_state(state)} has no action {format_repr(name)}. "
        f"Choose from {', '.join(actions)}."
    )
