"""Build the variants to run from the user's setting values, loading any policy files."""

import os
from collections.abc import Mapping, Sequence

lazy import numpy as np

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.filesystem import expand_user_path
from tdtui.formatting import sanitize_line
from tdtui.settings import (
    Settings,
    find_differing_settings,
    find_setting,
    find_unshareable_key,
    share_transitions,
    variants,
)
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import EffectiveSettings, get_effective_world
from tdtui.worlds.policy_grid import PolicyGrid
lazy from tdtui.worlds.policy_file import convert_q_table, load_policy


def build_variants(
    world: MDP,
    values: Mapping[str, Sequence[object]],
    same_steps: bool = False,
    action_order: Sequence[str] | None = None,
) -> list[Settings]:
    """Return every combination of `values`, by setting key. A policy may be a keyword, a path, a
    Q array, a PolicyGrid or its text. `action_order` names the actions that it only numbers.

    With `same_steps`, all variants learn from the first one's transitions.
    """
    if "policy" in values:
        values = {**values, "policy": _load_policies(values["policy"], world, action_order)}
    if action_order and not any("\n" in str(policy) for policy in values.get("policy", ())):
        raise InputError("--actions gives the action order of a file in --policy. Leave it out.")
    combinations = variants(world, values)
    for variant in combinations:  # reject a world that cannot be overridden
        if get_effective_world(world, variant) is not world:
            break
    for key in find_differing_settings(combinations):  # so that labels and axes have numbers
        resolved = (
            EffectiveSettings(world, variant).resolve_override(key) for variant in combinations
        )
        combinations = list(dict.fromkeys(resolved))
    if not same_steps:
        return combinations
    if shared_key := find_unshareable_key(combinations):
        raise InputError(
            f"variants that learn from the same steps share a {shared_key}. Give only one."
        )
    return share_transitions(combinations)


def _load_policies(
    values: Sequence[object], world: MDP, action_order: Sequence[str] | None
) -> list[object]:
    """Replace each path, PolicyGrid or array in `values` with the policy's text."""
    paths = [*map(_get_policy_path, values)]
    text_by_path = {path: load_policy(path, world, action_order) for path in paths if path}
    names = [text.partition("\n")[0] for text in text_by_path.values()]
    policies: list[object] = []
    for index, (value, path) in enumerate(zip(values, paths, strict=True)):
        if path:
            name, _, body = text_by_path[path].partition("\n")
            is_unique = names.count(name) == 1  # otherwise only their directories differ
            value = f"{name if is_unique else sanitize_line(path)}\n{body}"
        elif isinstance(value, PolicyGrid):
            value = value.text
        elif not isinstance(value, str) and isinstance(value, np.ndarray):
            name = f"Q-table {index + 1}" if len(values) > 1 else "Q-table"
            value = convert_q_table(name, value, world, action_order)
        policies.append(value)
    return policies


def _get_policy_path(policy: object) -> str | None:
    """Return the path that `policy` names, or None. A keyword such as random is never a path."""
    if isinstance(policy, os.PathLike):
        return str(os.fspath(policy))
    choices = find_setting("policy").choices
    if not isinstance(policy, str) or "\n" in policy or policy.strip().lower() in choices:
        return None
    path = expand_user_path(policy)
    if not policy or (path.stem == policy and not os.path.lexists(path)):
        raise InputError(
            f"{make_unknown_name_error('policy', policy, choices)} No file has that name either."
        )
    return policy
