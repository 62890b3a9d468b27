"""Load a policy from any kind of file, and convert it to and from the `policy` setting's text.

That text is a name on the first line, and then a `PolicyGrid`'s arrows or, for a world with named
states, a JSON object with the actions of each state. It needs no file, so a saved run can hold it.
"""

import json
import math
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path, read_file_prefix
from tdtui.formatting import format_count, sanitize_line
from tdtui.worlds.formats.text_file import MAX_FILE_BYTES, read_text_file
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.policy_grid import PolicyGrid
from tdtui.worlds.transitions import BoolArray, FloatArray
lazy from tdtui.worlds.formats import policy_rows, q_table
lazy from tdtui.worlds.formats.policy import parse_policy_cells
lazy from tdtui.worlds.formats.policy_labels import ActionOrderError
lazy from tdtui.worlds.parser import locate_error

_MAX_BYTES_PER_PAIR = 64  # np.savetxt writes up to 26, and UTF-16 doubles that


def load_policy(
    path: str | os.PathLike[str], world: MDP, action_order: Sequence[str] | None = None
) -> str:
    """Return the setting text of the arrows, state and action rows, or Q-table at `path`.

    `action_order` names the actions of a file that only numbers them. Raise ActionOrderError if
    that is needed, and InputError if the file does not fit `world`.
    """
    path = expand_user_path(path)
    name, text = sanitize_line(path.name), None
    if read_file_prefix(path, len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
        max_megabytes = math.ceil(_MAX_BYTES_PER_PAIR * math.prod(world.table.shape) / 2**20)
        text = read_text_file(path, "policy", max_megabytes * 2**20)
    try:
        policy = _parse_policy(path, text, world, action_order)
        if isinstance(policy, np.ndarray):
            return _encode_greedy_policy(name, world, policy)
    except ActionOrderError as error:
        raise ActionOrderError(str(locate_error(error, path))) from None
    except InputError as error:
        raise locate_error(error, path) from None
    decode_policy(policy.text, world)
    return policy.text


def convert_q_table(
    name: str, Q: np.ndarray, world: MDP, action_order: Sequence[str] | None
) -> str:
    """Return the setting text of the greedy policy of the array `Q`."""
    return _encode_greedy_policy(name, world, q_table.convert_q_array(Q, world, action_order))


def _parse_policy(
    path: Path, text: str | None, world: MDP, action_order: Sequence[str] | None
) -> PolicyGrid | FloatArray:
    """Parse `text`, or the .npy file `path` if it is None, as arrows or as preferences [S, A]."""
    if text is None:
        return q_table.convert_q_array(q_table.load_npy_table(path), world, action_order)
    arrow_error = None
    if isinstance(world, World) and len(text) <= MAX_FILE_BYTES:
        try:
            return PolicyGrid(sanitize_line(path.name), parse_policy_cells(text, world))
        except InputError as error:
            arrow_error = error
    if header := policy_rows.find_policy_header(text):
        return policy_rows.parse_policy_rows(text, header, world, action_order)
    delimiter = q_table.find_numeric_delimiter(text)
    # Numbering and action numbers are unsigned integers, and few Q-tables have only those.
    is_ambiguous = arrow_error and not re.search(r"\d[.,]\d\d|\d\.\d|[-−]\d", text)
    if delimiter:
        try:
            return q_table.parse_q_sheet(text, delimiter, world, action_order)
        except InputError as error:
            if isinstance(error, ActionOrderError) or not is_ambiguous:
                raise
    raise arrow_error or InputError(
        f"a policy for {world.base_name} must have the header state,action and a row for each "
        "state, or be a Q-table."
    )


def _encode_greedy_policy(name: str, world: MDP, preferences: FloatArray) -> str:
    """Return the setting text for the row maxima of `preferences`, among available actions."""
    table = world.table
    if isinstance(world, World):
        is_available, is_required = np.ones(table.shape, bool), world.needs_arrow
    else:
        is_available, is_required = table.is_available, _mark_decision_states(world)
    values = np.where(is_available, preferences, -np.inf)
    incomplete_states = np.flatnonzero(is_required & np.isnan(values).any(axis=1))
    for state in incomplete_states[:1].tolist():
        action = world.actions[np.isnan(values[state]).argmax()]
        problem = "no row" if np.isnan(preferences[state]).all() else f"no value for {action}"
        other_count = len(incomplete_states) - 1
        others = f", nor for {format_count(other_count, 'other')}" if other_count else ""
        raise InputError(f"it has {problem} for the state {world.format_state(state)}{others}.")
    chosen = is_available & (values == values.max(axis=1, keepdims=True))
    return encode_policy(name, world, chosen)


def _mark_decision_states(world: MDP) -> BoolArray:
    """Mark the reachable states that have more than one action."""
    mask: BoolArray = world.table.is_reachable & (world.table.is_available.sum(axis=1) > 1)
    return mask


def encode_policy(name: str, world: MDP, chosen: BoolArray) -> str:
    """Return the setting text of the policy `name`, which takes the actions in `chosen` [S, A]."""
    if isinstance(world, World):
        return PolicyGrid.from_action_mask(name, world, chosen).text
    actions_by_state: dict[str, list[str]] = {}
    for state, action in np.argwhere(chosen & world.table.is_available).tolist():
        actions_by_state.setdefault(world.format_state(state), []).append(world.actions[action])
    return f"{name}\n{json.dumps(actions_by_state, separators=(',', ':'))}"


def decode_policy(text: str, world: MDP) -> tuple[str, BoolArray]:
    """Return the name and the action mask [S, A] of the setting `text`.

    A state that the policy need not cover gets all its actions. Raise InputError if the policy
    does not fit `world`.
    """
    name, _, body = text.partition("\n")
    name, has_named_states = sanitize_line(name), body.startswith("{")
    if isinstance(world, World) and not has_named_states:
        return name, PolicyGrid.from_text(text).to_action_mask(world)
    if isinstance(world, World) or not has_named_states:
        content, verb = ("named states", "is") if has_named_states else ("arrows", "is not")
        raise InputError(f"the policy {name} has {content}, but {world.base_name} {verb} a grid.")
    try:
        return name, _decode_named_actions(body, world)
    except InputError as error:
        raise InputError(f"the policy {name} does not fit {world.base_name}: {error}") from None


@lru_cache(maxsize=4)  # every lane and every seed resolves its policy
def _decode_named_actions(body: str, world: MDP) -> BoolArray:
    table, is_required = world.table, _mark_decision_states(world)
    index_by_action = {action: index for index, action in enumerate(world.actions)}
    chosen = np.zeros(table.shape, bool)
    try:
        actions_by_state = json.loads(body)
        for state in range(world.state_count):
            for action in actions_by_state.get(world.format_state(state), ()):
                chosen[state, index_by_action[action]] = True
    except ValueError, KeyError, TypeError, RecursionError:
        raise InputError("it must list actions of that world for each state.") from None
    chosen &= table.is_available
    is_unset = ~chosen.any(axis=1)
    for state in np.flatnonzero(is_required & is_unset)[:1].tolist():
        raise InputError(f"it has no action for the state {world.format_state(state)}.")
    chosen[is_unset] = ~table.is_missing[is_unset]
    return chosen
