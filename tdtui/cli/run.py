"""`tdtui run`: learn without the app."""

import argparse

from tdtui.cli import options, output
from tdtui.experiments.limits import (
    DEFAULT_EPISODE_COUNT,
    EPISODES_SETTING,
    RUNS_SETTING,
    SMOOTH_SETTING,
    STEPS_SETTING,
)
from tdtui.experiments.measures import MEASURES
from tdtui.settings import describe_unused_settings
from tdtui.worlds.load import BUILTIN_WORLDS
lazy from tdtui.experiments.experiment import Experiment
lazy from tdtui.experiments.report import build_run_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_world_arguments(parser)
    for setting, default_text in (
        (EPISODES_SETTING, f" (default: {DEFAULT_EPISODE_COUNT})"),
        (STEPS_SETTING, ""),
        (RUNS_SETTING, " (default: 1)"),
        (SMOOTH_SETTING, " (default: a fiftieth of them)"),
    ):
        parser.add_argument(
            f"--{setting.key}", metavar="N", help=setting.description + default_text
        )
    parser.set_defaults(runs=1)
    parser.add_argument(
        "--sweep",
        metavar="SETTING",
        help="Draw the measure against this setting, in place of the learning curves",
    )
    parser.add_argument("--curves", action="store_true", help="Draw a sweep's learning curves too")
    parser.add_argument(
        "--label",
        nargs="+",
        action="extend",
        default=[],
        metavar="TEXT",
        help="A name for each variant, in the order of the table",
    )
    parser.add_argument(
        "--measure",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help=f"What to show: {', '.join(MEASURES)} "
        "(default: error for prediction, cumulative-reward with --steps, "
        "length where all returns are equal, else return)",
    )
    options.add_setting_arguments(parser)
    options.add_action_order_argument(parser)
    output.add_output_arguments(parser, has_seeds=True)


def main(args: argparse.Namespace) -> int:
    output.validate_output_paths(args, *([] if args.world in BUILTIN_WORLDS else [args.world]))
    world = options.load_world_from_args(args)
    variants = options.build_variants_from_args(args, world)
    experiment = Experiment(
        world,
        variants,
        args.episodes,
        args.runs,
        smoothing_window=args.smooth,
        measures=args.measure,
        step_count=args.steps,
        labels=args.label,
    )
    options.print_warnings(
        describe_unused_settings(options.collect_settings(args), experiment.variants)
    )
    with output.show_progress_bar(args.ascii) as on_progress:
        report = build_run_report(experiment, on_progress, args.sweep, args.curves)
    output.emit_report(report, args)
    return 0
