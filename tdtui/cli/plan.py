"""`tdtui plan`: the app, on its planning screen."""

import argparse
import time
from dataclasses import replace

from tdtui.cli import app, options
from tdtui.planning.settings import METHODS, PlanSettings
from tdtui.settings import WORLD_OVERRIDE_KEYS, make_default_settings
from tdtui.ui.speeds import parse_speed
lazy from tdtui.timeline.run import Run
lazy from tdtui.ui.plan.actions import show_plan
lazy from tdtui.ui.plan.session import PlanSession


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_world_arguments(parser)
    parser.add_argument(
        "--method",
        metavar="M",
        help=f"{', '.join(METHODS)}. The default is the first, or with --policy the last.",
    )
    options.add_in_place_argument(parser)
    parser.add_argument(
        "--speed", default="auto", metavar="N", help="backups a second, auto (default) or max"
    )
    parser.add_argument("--paused", action="store_true", help=argparse.SUPPRESS)  # it always is
    app.add_display_arguments(parser)
    options.add_setting_arguments(
        parser, ("gamma", "policy", "epsilon", *WORLD_OVERRIDE_KEYS), allow_multiple=False
    )
    options.add_action_order_argument(parser)
    parser.set_defaults(breakpoints=[], epsilon=["0"])


def main(args: argparse.Namespace) -> int:
    world = options.load_world_from_args(args)
    (variant,) = options.build_variants_from_args(args, world)
    method = args.method or ("policy-evaluation" if args.policy else "value-iteration")
    settings = PlanSettings.from_variant(variant, method, args.in_place)
    settings.validate_epsilon()
    # The agent that waits behind this screen learns and explores as usual.
    defaults = make_default_settings(world)
    run = Run.of(world, [replace(variant, policy=defaults.policy, epsilon=defaults.epsilon)])
    plan = PlanSession(run.lanes[0].world, settings, parse_speed(args.speed), time.perf_counter)
    return app.launch_app(args, run, lambda _: None, lambda ui: show_plan(ui, plan))
