"""Names for the states and actions of Gymnasium's environments, which have only numbers."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tdtui.worlds.formats.mdp_names import infer_components
from tdtui.worlds.tabular import StateComponent

_TAXI_LOCATIONS = {"R": "red", "G": "green", "Y": "yellow", "B": "blue", "taxi": "in taxi"}


class StateNaming(NamedTuple):
    """How to split a state into components, and what to call them."""

    decode: Callable[[Any], Hashable]  # a state, as a tuple of its components
    component_names: Sequence[str] = ()
    value_names: Mapping[str, str] = {}  # longer names for some values of the components

    def format_tuple(self, state: Hashable) -> str:
        return format_label(self.decode(state))

    def build_components(self, states: Sequence[Hashable]) -> tuple[StateComponent, ...]:
        """Return the components of `states`, or () unless all decode to tuples of one length."""
        components = infer_components(list(map(self.format_tuple, states)), self.component_names)
        return tuple(
            replace(part, labels=tuple(self.value_names.get(label, label) for label in part.labels))
            for part in components
        )


def format_label(label: object) -> str:
    """Format a state or an action, with no spaces between the items of a tuple."""
    return f"({','.join(map(format_label, label))})" if isinstance(label, tuple) else str(label)


def _decode_taxi(state: int) -> tuple[int, int, str, str]:
    letters = list(_TAXI_LOCATIONS)
    return state // 100, state // 20 % 5, letters[state // 4 % 5], letters[state % 4]


def _is_taxi_state(state: Hashable) -> bool:
    return type(state) is int and 0 <= state < 500


def _is_blackjack_state(state: Hashable) -> bool:
    return isinstance(state, tuple) and len(state) == 3


# By the environment's class name.
_ACTION_NAMES = {
    "TaxiEnv": ("south", "north", "east", "west", "pickup", "dropoff"),
    "BlackjackEnv": ("stick", "hit"),
    "CartPoleEnv": ("push-left", "push-right"),
}
_STATE_NAMINGS = {
    "TaxiEnv": (
        _is_taxi_state,
        StateNaming(_decode_taxi, ("row", "column", "passenger", "destination"), _TAXI_LOCATIONS),
    ),
    "BlackjackEnv": (_is_blackjack_state, StateNaming(tuple, ("sum", "dealer", "usable ace"))),
}


def find_action_names(class_name: str, action_count: int) -> tuple[str, ...] | None:
    """Return the action names of the environment `class_name`, if it has `action_count`."""
    names = _ACTION_NAMES.get(class_name, ())
    return names if len(names) == action_count else None


def find_state_naming(class_name: str, states: Sequence[Hashable]) -> StateNaming | None:
    """Return the naming for the environment `class_name`, unless a wrapper changed `states`."""
    if class_name not in _STATE_NAMINGS:
        return None
    is_state, naming = _STATE_NAMINGS[class_name]
    return naming if all(map(is_state, states)) else None
