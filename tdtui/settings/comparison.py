"""Expansion of setting values into variants, and labels that distinguish variants."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from tdtui.algorithms import ALGORITHMS
from tdtui.errors import InputError
from tdtui.settings.definitions import (
    ALGORITHM_SPECIFIC_KEYS,
    SETTINGS,
    WORLD_OVERRIDE_KEYS,
    find_setting,
    get_rule_settings,
)
from tdtui.settings.setting import SettingValue
from tdtui.settings.variant import HasDefaults, Settings, make_default_settings

MAX_VARIANTS = 1_000
SHARED_STEP_KEYS = ("seed", *WORLD_OVERRIDE_KEYS)  # a follower has its leader's values


def variants(world: HasDefaults, values_by_name: Mapping[str, Sequence[object]]) -> list[Settings]:
    """Return a variant for each combination of `values_by_name`, based on the defaults of `world`.

    A setting with several values multiplies only the algorithms that use it.
    """
    base = make_default_settings(world)
    values_by_key = {
        find_setting(name).key: raw_values for name, raw_values in values_by_name.items()
    }
    if empty_keys := [key for key, raw_values in values_by_key.items() if not raw_values]:
        raise InputError(f"{empty_keys[0]} needs at least one value")
    unique_variants: dict[tuple[SettingValue, ...], Settings] = {}  # by their used values
    for algo in values_by_key.pop("algo", [base.algo]):
        algorithm_defaults = base.replace_values({"algo": algo})
        axes = [
            _parse_axis_values(algorithm_defaults, key, raw_values)
            for key, raw_values in values_by_key.items()
        ]
        if len(unique_variants) + math.prod(map(len, axes)) > MAX_VARIANTS:
            raise InputError(f"these settings make more than {MAX_VARIANTS:,} variants")
        for combination in product(*axes):
            variant = algorithm_defaults.replace_values(
                dict(zip(values_by_key, combination, strict=True))
            )
            unique_variants.setdefault(tuple(variant[key] for key in variant.used_keys), variant)
    return list(unique_variants.values())


def _parse_axis_values(
    variant: Settings, key: str, raw_values: Sequence[object]
) -> list[SettingValue]:
    """Parse and deduplicate `raw_values`, keeping only the first if `variant` cannot use `key`."""
    values = list(dict.fromkeys(map(variant.get_setting(key).parse, raw_values)))
    is_optional = key in ALGORITHM_SPECIFIC_KEYS or key not in SETTINGS
    return values[:1] if is_optional and not variant.uses_setting(key) else values


def share_transitions(variants: Sequence[Settings]) -> list[Settings]:
    """Return copies of `variants` that all learn from the transitions of the first."""
    leader, *others = unshare_transitions(variants)
    shared_values = {key: leader[key] for key in SHARED_STEP_KEYS}
    return [
        leader,
        *(replace(variant.replace_values(shared_values), leader=leader) for variant in others),
    ]


def find_unshareable_key(variants: Sequence[Settings]) -> str | None:
    """Return a key in which `variants` differ, although shared transitions need one value."""
    return next((key for key in find_differing_settings(variants) if key in SHARED_STEP_KEYS), None)


def unshare_transitions(variants: Sequence[Settings]) -> list[Settings]:
    """Return copies of `variants` that each generate their own transitions."""
    return [replace(variant, leader=None) for variant in variants]


def describe_unused_settings(names: Iterable[str], variants: Sequence[Settings]) -> list[str]:
    """Return a warning for each setting in `names` that none of `variants` uses."""
    warnings = []
    for key in (find_setting(name).key for name in names):
        if any(variant.uses_setting(key) for variant in variants):
            continue
        algorithm_names = [
            algorithm.unversioned_name
            for name, algorithm in ALGORITHMS.items()
            if Settings(algo=name).uses_setting(key)
        ]
        reason = (
            f"only {' or '.join(algorithm_names)} uses it" if algorithm_names else "no rule has it"
        )
        if key == "epsilon-min" and any(variant.uses_setting("epsilon") for variant in variants):
            reason = "ε is constant without epsilon-decay"
        elif key.startswith("epsilon") and key in SETTINGS:
            is_random = variants[0].policy == "random"
            reason = (
                "the policy is random already"
                if is_random
                else "the rule's policy does not ask for it"
            )
        warnings.append(f"{key} changes nothing here: {reason}.")
    return warnings


def list_setting_keys(variants: Sequence[Settings]) -> list[str]:
    """Return every built-in key, followed by the rule parameter keys of `variants`."""
    rule_keys = (key for variant in variants for key in get_rule_settings(variant.algorithm))
    return list(dict.fromkeys([*SETTINGS, *rule_keys]))


def find_differing_settings(variants: Sequence[Settings]) -> list[str]:
    """Return the keys whose values differ between the `variants` that use them."""
    return [
        key
        for key in list_setting_keys(variants)
        if len({variant[key] for variant in variants if variant.uses_setting(key)}) > 1
    ]


def format_labels(variants: Sequence[Settings]) -> list[str]:
    """Return a label for each of `variants`: its algorithm's title and the settings that differ."""
    keys = [key for key in find_differing_settings(variants) if key != "algo"]

    def format_label(variant: Settings) -> str:
        used_keys = filter(variant.uses_setting, keys)
        return ", ".join([variant.algorithm.title, *map(variant.describe_setting, used_keys)])

    return [format_label(variant) for variant in variants]
