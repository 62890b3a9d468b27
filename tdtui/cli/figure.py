"""`tdtui figure`: reproduce a published experiment."""

import argparse

from tdtui.cli import output
from tdtui.experiments.figures import FIGURES, find_figure
lazy from tdtui.experiments.figure_reports import build_figure_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=", ".join(FIGURES))
    parser.add_argument("--runs", metavar="N", help="Runs of each variant (default: the figure's)")
    output.add_output_arguments(parser)


def main(args: argparse.Namespace) -> int:
    figure = find_figure(args.name)
    output.validate_output_paths(args)

    with output.show_progress_bar(args.ascii) as on_progress:
        report = build_figure_report(figure, args.runs, on_progress)
    output.emit_report(report, args)
    return 0
