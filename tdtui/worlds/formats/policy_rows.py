"""Read a policy from a sheet with one row for each state and action."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from tdtui.worlds.formats.mdp_names import make_name_error
from tdtui.worlds.formats.policy_labels import (
    find_action,
    find_states,
    parse_index,
    resolve_action_order,
)
from tdtui.worlds.formats.q_table import parse_values
from tdtui.worlds.formats.sheet import Header, LineError, find_header, iterate_records
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray

# By column, its headings as `fold_heading` reduces them.
_HEADINGS = {
    "state": ("state", "s"),
    "action": ("action", "a", "bestaction", "policy"),
    "value": ("q", "value", "qvalue"),
    "probability": ("probability", "prob", "p"),
}


def find_policy_header(text: str) -> Header | None:
    """Return the header of `text` if it has a state column and an action column."""
    header = find_header(text, _HEADINGS, min_column_count=2)
    return header if header and header.index_by_column.keys() >= {"state", "action"} else None


def parse_policy_rows(
    text: str, header: Header, world: MDP, action_order: Sequence[str] | None
) -> FloatArray:
    """Return preferences [S, A] whose maxima are the listed actions. Unlisted states have NaN.

    With a value column, the rows are a Q-table in long form. With a probability column, the
    actions of a state that have any probability must be equally likely.
    """
    columns = [column for column in _HEADINGS if column in header.index_by_column][:3]
    records = [
        (line, *cells) for line, cells in iterate_records(text, header, columns, []) if cells[1]
    ]
    if not records:
        raise LineError("there are no rows below the header.", header.line)
    lines, state_labels, action_labels, *number_column = zip(*records, strict=True)
    states = np.array(find_states(state_labels, lines, world))
    is_kept = world.table.is_actionable[states]  # a terminal state's row may hold anything
    line_by_label = dict(
        zip(compress(action_labels, is_kept), compress(lines, is_kept), strict=True)
    )
    action_by_label = _find_actions(line_by_label, world, action_order)
    actions = np.array([action_by_label.get(label, 0) for label in action_labels])
    values = np.ones(len(lines))
    if number_column:
        values = parse_values([[cell] for cell in number_column[0]], lines, header.delimiter)[:, 0]
    elif not isinstance(world, World):
        for row in np.flatnonzero(world.table.is_missing[states, actions])[:1]:
            raise LineError(
                f"the state {world.format_state(states[row])} has no action "
                f"{world.actions[actions[row]]}.",
                lines[row],
            )
    preferences = np.full(world.table.shape, np.nan)
    preferences[states] = -np.inf
    preferences[states, actions] = values
    if columns[-1] == "probability":
        for row in np.flatnonzero((values > 0) & (values < preferences.max(axis=1)[states]))[:1]:
            raise LineError(
                "the actions of a state must be equally likely. For exploration, use --epsilon.",
                lines[row],
            )
    return preferences


def _find_actions(
    line_by_label: dict[str, int], world: MDP, action_order: Sequence[str] | None
) -> dict[str, int]:
    """Return the action of each key of `line_by_label`, which is a name or a number."""
    action_by_label = {}
    for label, line in line_by_label.items():
        action, index = find_action(label, world), parse_index(label)
        if action is None and index is not None and index < len(world.actions):
            action = resolve_action_order(world, action_order)[index]
        if action is None:
            raise LineError(str(make_name_error("action", label, world.actions)), line)
        action_by_label[label] = action
    return action_by_label
