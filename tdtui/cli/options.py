"""The arguments that several commands share."""

import argparse
import json
import os
import re
import sys
from collections.abc import Collection, Iterable
lazy import glob

from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path
from tdtui.formatting import sanitize_text
from tdtui.preferences import load_preference
from tdtui.settings import SETTINGS, Settings, get_parameter_key
from tdtui.worlds.load import load_world
from tdtui.worlds.mdp import MDP
from tdtui.worlds.variant_builder import build_variants
lazy from tdtui.learning.user_rules.loading import load_rules_in_settings
lazy from tdtui.worlds import description


def add_world_arguments(parser: argparse.ArgumentParser, name: str = "world") -> None:
    """Add the world argument and its options. `name` is \"world\" if positional, or \"--world\"."""
    description = "a built-in world (see tdtui list), a file, or gym:ID"
    if name == "world":
        parser.add_argument(name, nargs="?", default="cliff", metavar="WORLD", help=description)
    else:
        parser.add_argument(name, metavar="WORLD", help=description)
    add_legend_argument(parser)
    parser.add_argument(
        "--gym-arg",
        nargs="+",
        action="extend",
        metavar="KEY=VALUE",
        help="a keyword argument for a gym: world",
    )


def add_legend_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--legend",
        nargs="+",
        action="extend",
        metavar="KIND=SYMBOL",
        help="a map's own symbols, such as wall=1 floor=0",
    )


def add_setting_arguments(
    parser: argparse.ArgumentParser, keys: Collection[str] = SETTINGS, allow_multiple: bool = True
) -> None:
    """Add an option for each setting in `keys`. With `allow_multiple`, each takes a list."""
    group = parser.add_argument_group(
        "settings", "Several values after a flag compare them." if allow_multiple else None
    )
    for key in keys:
        setting = SETTINGS[key]
        group.add_argument(
            f"--{key}",
            dest=key,
            nargs="+" if allow_multiple else 1,
            action="extend" if allow_multiple else "store",
            metavar="X",
            help=f"{setting.description}. Takes {setting.valid_values_text}.",
        )
    if "algo" in keys:
        group.add_argument(
            "--set",
            nargs="+",
            action="extend",
            metavar="NAME=X",
            help="A keyword argument of your own rule, as in --set sigma=0 0.5 1.",
        )
    if allow_multiple:
        group.add_argument(
            "--same-steps",
            action="store_true",
            help="The first variant acts, and all learn from its steps.",
        )


def add_in_place_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--in-place", action="store_true", help="let a sweep read each new value at once"
    )


def add_action_order_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--actions",
        dest="action_order",
        nargs="+",
        metavar="NAME",
        help="what actions 0, 1, … of a Q-table in --policy are, such as: left down right up",
    )


def add_ascii_argument(parser: argparse.ArgumentParser) -> None:
    """Add --ascii and --no-ascii. On a terminal, the default is the app's last choice."""
    parser.add_argument(
        "--ascii",
        action=argparse.BooleanOptionalAction,
        default=sys.stdout.isatty() and load_preference("ascii"),
        help="draw with ASCII characters only; the app remembers it",
    )


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Replace each pattern in `arguments` by its sorted matches, which Windows shells do not do.

    The name of an existing file is never a pattern. A rule's `:FUNCTION` suffix is kept.
    """
    expanded = []
    for argument in arguments:
        rule_match = re.fullmatch(r"(.+\.py)(:\w*)", argument, re.IGNORECASE)
        pattern, suffix = rule_match.groups() if rule_match else (argument, "")
        if set(pattern).isdisjoint("*?[") or os.path.lexists(expand_user_path(pattern)):
            expanded.append(argument)
        elif matches := glob.glob(str(expand_user_path(pattern))):  # noqa: PTH207 (it may be absolute)
            expanded += [match + suffix for match in sorted(matches)]
        else:
            raise InputError(f"no file matches {pattern}.")
    return expanded


def collect_settings(args: argparse.Namespace) -> dict[str, list[str]]:
    """Return the unparsed values of the setting options and --set, by key. No rule is loaded."""
    values_by_key = {key: values for key in SETTINGS if (values := getattr(args, key, None))}
    for key in values_by_key.keys() & {"algo", "policy"}:
        values_by_key[key] = expand_wildcards(values_by_key[key])
    name = ""
    for argument in getattr(args, "set", None) or ():
        value = argument
        if "=" in argument:
            name, _, value = argument.partition("=")
        if not name:
            raise InputError(f"--set takes NAME=X, as in --set sigma=0.5, not {argument!r}.")
        key = get_parameter_key(name)
        values_by_key[key] = [*values_by_key.get(key, []), *filter(None, [value])]
    return values_by_key


def load_world_from_args(args: argparse.Namespace) -> MDP:
    """Load the world that `args` names, and print its warnings."""
    if args.world.lower().endswith(".py"):
        raise InputError(f"{args.world} is not a world. For a rule, write --algo {args.world}")
    world = load_world(args.world, args.legend, args.gym_arg)
    print_warnings(
        [
            *description.describe_parse_result(world),
            *description.describe_reachability_problems(world),
        ]
    )
    return world


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"tdtui: {sanitize_text(warning)}", file=sys.stderr)


def build_variants_from_args(args: argparse.Namespace, world: MDP) -> list[Settings]:
    """Load the rule files that `args` names, and return the variants of its settings."""
    same_steps = getattr(args, "same_steps", False)
    values_by_key = load_rules_in_settings(collect_settings(args))
    variants = build_variants(world, values_by_key, same_steps, getattr(args, "action_order", None))
    if same_steps and len(variants) == 1:
        print_warnings(
            ["--same-steps changes nothing here. Give several variants, as in --algo td sarsa."]
        )
    return variants


def print_json(data: object) -> None:
    print(json.dumps(data, allow_nan=False))
