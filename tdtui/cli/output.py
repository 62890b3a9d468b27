"""The output options and the progress bar of `tdtui run` and `tdtui figure`."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from rich.console import Console

from tdtui.cli.options import add_ascii_argument, print_json, print_warnings
from tdtui.errors import InputError, format_speedup_hint
from tdtui.filesystem import expand_user_path
from tdtui.formatting import sanitize_text, to_ascii
lazy from tdtui.experiments.export import serialize_report, validate_csv_overwrite, write_csv
lazy from tdtui.experiments.report import Report
lazy from tdtui.learning.jit.engine import is_installable
lazy from tdtui.rendering.export.figure_export import validate_figure_path, write_figure
lazy from tdtui.rendering.export.terminal_report import render_report
lazy from tdtui.rendering.styles import detect_display_options, print_lines

_PROGRESS_DELAY_SECONDS = 0.4  # a shorter job shows no bar
_MIN_ESTIMATE_SECONDS = 0.5  # of measured progress, before the remaining time is shown
_BAR_WIDTH = 30
_MIN_REPORT_WIDTH = 30
_SPEEDUP_HINT_SECONDS = 30  # a longer job suggests installing the fast extra


def add_output_arguments(parser: argparse.ArgumentParser, has_seeds: bool = False) -> None:
    """Add the output options. With `has_seeds`, the CSV file can have a row for each seed."""
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON instead of drawing")
    group.add_argument(
        "--csv", type=expand_user_path, metavar="FILE", help="write the curves as a tidy table"
    )
    parser.set_defaults(per_seed=False)
    if has_seeds:
        group.add_argument(
            "--per-seed", action="store_true", help="give --csv a row for each run, not the curves"
        )
    group.add_argument(
        "--plot", type=expand_user_path, metavar="FILE", help="draw to a .png, .svg or .pdf file"
    )
    add_ascii_argument(parser)


def validate_output_paths(args: argparse.Namespace, *input_paths: str) -> None:
    """Raise InputError if --csv or --plot is unwritable or would overwrite `input_paths`.

    Call it before the experiment, so that a mistyped path wastes no work.
    """
    if args.per_seed and not args.csv:
        raise InputError("--per-seed chooses the rows of a CSV file. Add --csv FILE.")
    description_by_path = {
        os.path.realpath(expand_user_path(name)): "the world's file" for name in input_paths
    }
    for option, path in (("--csv", args.csv), ("--plot", args.plot)):
        if path is None:
            continue
        real_path = os.path.realpath(path)
        if real_path in description_by_path:
            raise InputError(
                f"{option} {path} would overwrite {description_by_path[real_path]}. "
                "Choose another name."
            )
        description_by_path[real_path] = f"the {option} file"
        _validate_writable(path, Path(real_path))
    if args.csv:
        validate_csv_overwrite(args.csv)
    if args.plot:
        validate_figure_path(args.plot)


def _validate_writable(path: Path, real_path: Path) -> None:
    """Raise InputError if `path`, which resolves to `real_path`, cannot be written."""
    try:
        if path.is_dir():
            cause = "it is a directory"
        elif path.exists() and not os.access(path, os.W_OK):
            cause = "it is read-only"
        elif path.exists() and not path.is_file():
            return
        elif not real_path.parent.is_dir():
            cause = f"there is no directory {path.parent}"
        elif not os.access(real_path.parent, os.W_OK):
            cause = f"the directory {path.parent} is read-only"
        else:
            return
    except OSError as error:
        cause = str(error.strerror)
    raise InputError(f"cannot write {path}: {cause}.")


@contextmanager
def show_progress_bar(ascii_only: bool) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction, and draws a bar if stderr is a TTY."""
    start_time = time.monotonic()
    first_sample: tuple[float, float] | None = None
    line_width = 0
    is_hint_shown = not is_installable()

    def draw_line(line: str) -> None:
        nonlocal line_width
        line = (to_ascii(line) if ascii_only else line)[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line.ljust(line_width)}\r", end="", file=sys.stderr, flush=True)
        line_width = len(line)

    def report_progress(fraction: float) -> None:
        nonlocal first_sample, is_hint_shown
        now = time.monotonic()
        first_sample = first_sample or (now, fraction)  # earlier time was spent compiling
        if now - start_time < _PROGRESS_DELAY_SECONDS or not sys.stderr.isatty():
            return
        filled_width = round(fraction * _BAR_WIDTH)
        line = f"{'█' * filled_width}{'░' * (_BAR_WIDTH - filled_width)} {fraction:4.0%}"
        first_time, first_fraction = first_sample
        if fraction > first_fraction and now - first_time > _MIN_ESTIMATE_SECONDS:
            remaining_seconds = (1 - fraction) * (now - first_time) / (fraction - first_fraction)
            line += (
                f"  {remaining_seconds:.0f} s left"
                if remaining_seconds < 100
                else f"  {remaining_seconds / 60:,.0f} min left"
            )
            if remaining_seconds > _SPEEDUP_HINT_SECONDS and not is_hint_shown:
                is_hint_shown = True
                print(format_speedup_hint().ljust(line_width), file=sys.stderr)
        draw_line(line)

    try:
        yield report_progress
    finally:
        if line_width:
            draw_line("")


def emit_report(report: Report, args: argparse.Namespace) -> None:
    """Print `report`, then write the files that `args` names, so a write error loses no output."""
    try:
        _print_report(report, args)
    finally:  # a closed pipe, as in `tdtui run | head`, must not prevent the writes
        if not isinstance(sys.exception(), KeyboardInterrupt):
            if args.csv:
                write_csv(report, args.csv, args.per_seed)
                _print_written_path(args.csv)
            if args.plot:
                print_warnings(write_figure(report, args.plot))
                _print_written_path(args.plot)


def _print_written_path(path: Path) -> None:
    with suppress(OSError):
        print(f"Wrote {sanitize_text(str(path))}", file=sys.stderr)


def _print_report(report: Report, args: argparse.Namespace) -> None:
    if args.json:
        print_json(serialize_report(report))
        return
    console = Console(highlight=False)
    display = detect_display_options(console, args.ascii)
    with console.capture() as capture:
        print_lines(
            console, display, render_report(report, display, max(console.width, _MIN_REPORT_WIDTH))
        )
    print(capture.get(), end="", flush=True)
