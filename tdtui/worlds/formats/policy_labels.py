"""Match the state and action labels of a policy file or a Q-table to those of a world."""

import re
from collections import Counter
from collections.abc import Sequence

from tdtui.errors import InputError
from tdtui.formatting import format_count, format_repr
from tdtui.worlds.formats.mdp_names import clean_name, fold_name, format_names, make_name_error
from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE, Notation, parse_arrows
from tdtui.worlds.formats.sheet import LineError
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
lazy from tdtui.worlds.formats.gymnasium import CLIFF_ACTIONS, LAKE_ACTIONS, get_gym_action_order

_COMPASS_MOVES = {"north": "up", "east": "right", "south": "down", "west": "left"}
_COMPASS_MOVES |= {name[0]: move for name, move in _COMPASS_MOVES.items()}
_AFFIX_PATTERN = re.compile(  # as in Q_left, Q(s,left) and "action left"
    r"^(q|action|move)[\W_]+(s\s*,\s*)?|[\W_]+(q|value)$|[])]$", re.IGNORECASE
)


class ActionOrderError(InputError):
    """A file numbers its actions, and neither it nor the world says which is which."""


def find_action(label: str, world: MDP) -> int | None:
    """Return the action that `label` names. A move may be an arrow, `L` or `west`."""
    if label in world.actions:
        return world.actions.index(label)
    for text in (label, _AFFIX_PATTERN.sub("", label)):
        for to_key in (_fold_label, _convert_to_arrow):
            if key := to_key(text):
                matches = [A for A, name in enumerate(world.actions) if to_key(name) == key]
                if len(matches) == 1:
                    return matches[0]
    return None


def _convert_to_arrow(label: str) -> str:
    """Return the arrow of the move that `label` names, or an empty string."""
    label = _COMPASS_MOVES.get(fold_name(label), label)
    arrow = parse_arrows(label, Notation(is_pair_diagonal=True))
    return arrow if arrow in ARROW_BY_MOVE.values() else ""


def _fold_label(label: str) -> str:
    """Fold `label` as `fold_name` does, and drop the brackets and quotes of a printed tuple."""
    label = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", clean_name(label))  # NumPy's repr of a scalar
    return re.sub(r"""[][()'"_]""", "", fold_name(label))


def resolve_action_order(
    world: MDP, order: Sequence[str] | None, allow_default: bool = True
) -> list[int]:
    """Return the actions of `world` that a file numbers 0, 1, ...

    They are the names in `order`, or else, if `allow_default`, those of the world's environment.
    """
    if order:
        return _parse_action_order(world, order)
    numbers = [str(number) for number in range(len(world.actions))]
    default: Sequence[str] | None = numbers if sorted(numbers) == sorted(world.actions) else None
    if len(world.actions) == 1:
        return [0]
    if allow_default and (default := default or get_gym_action_order(world)):
        return [world.actions.index(name) for name in default]
    example = " ".join(f'"{name}"' if " " in name else name for name in world.actions)
    if set(world.actions) == set(LAKE_ACTIONS):
        example = (
            f"{' '.join(LAKE_ACTIONS)} (Gymnasium's FrozenLake) "
            f"or {' '.join(CLIFF_ACTIONS)} (CliffWalking)"
        )
    raise ActionOrderError(
        "no header names its actions, and programs order them differently. "
        f"State its order with --actions (in Python, actions=), as in: --actions {example}"
    )


def _parse_action_order(world: MDP, order: Sequence[str]) -> list[int]:
    labels = list(order)
    if len(labels) == 1 < len(world.actions):
        labels = re.split(r"\s*,\s*" if "," in labels[0] else r"\s+", labels[0].strip())
    actions = [find_action(label.removesuffix(","), world) for label in labels]
    for label, action in zip(labels, actions, strict=True):
        if action is None:
            raise make_name_error("action", label, world.actions)
    if len(actions) != len(world.actions) or len(set(actions)) != len(actions):
        raise InputError(
            f"the order must name each of the {format_count(len(world.actions), 'action')} once: "
            f"{format_names(world.actions, len(world.actions))}."
        )
    return [action for action in actions if action is not None]


def find_states(labels: Sequence[str], lines: Sequence[int], world: MDP) -> list[int]:
    """Return the state of each of `labels`: all names, or else all indices.

    Indices start at 0, or at 1 if they end at the state count. `lines` locates them in errors.
    """
    names = [*map(world.format_state, range(world.state_count))]
    state_by_name = {name: state for state, name in enumerate(names)}
    if not state_by_name.keys() >= set(labels):
        keys = [*map(_fold_label, names)]
        key_counts = Counter(keys)
        state_by_key = {key: state for state, key in enumerate(keys) if key_counts[key] == 1}
        for label in set(labels) - state_by_name.keys():
            if (state := state_by_key.get(_fold_label(label))) is not None:
                state_by_name[label] = state
    if state_by_name.keys() >= set(labels):
        return [state_by_name[label] for label in labels]
    indices = [*map(parse_index, labels)]
    if None not in indices and not any(name.isdecimal() for name in names):
        first = int(0 not in indices and world.state_count in indices)
        states = [index - first for index in indices if index is not None]
        for state, line in zip(states, lines, strict=True):
            if state >= world.state_count:
                raise LineError(
                    f"there is no state {state + first}: "
                    f"{world.base_name} has {format_count(world.state_count, 'state')}.",
                    line,
                )
        return states
    is_numbered = indices.count(None) < len(labels) / 2
    row = next(row for row, label in enumerate(labels) if label not in state_by_name)
    row = indices.index(None) if is_numbered and None in indices else row
    if isinstance(world, World):
        raise LineError(
            f"{format_repr(labels[row])} is not a state's number or a cell.", lines[row]
        )
    raise LineError(str(make_name_error("state", labels[row], names)), lines[row])


def parse_index(label: str) -> int | None:
    """Return the non-negative integer in `label`, which NumPy may have written as 3.000e+00."""
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number >= 0 and number.is_integer() else None
