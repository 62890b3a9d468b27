"""`tdtui open FILE`: a saved run or a recorded trace, in the debugger."""

import argparse
import sys
import time
from contextlib import closing
from pathlib import Path

from tdtui.cli import options
from tdtui.cli.app import add_app_arguments, launch_app, require_terminal
from tdtui.errors import InputError
lazy from tdtui.checker.diagnose import parse_declared_settings
lazy from tdtui.checker.replay.follower import FollowedTrace, TraceFollower
lazy from tdtui.checker.replay.learner import open_trace
lazy from tdtui.checker.replay.recording import TraceOptions
lazy from tdtui.learning.user_rules.loading import is_rule_file_spec, load_rule
lazy from tdtui.timeline.run import Run
lazy from tdtui.timeline.saved import is_saved_run, open_saved
lazy from tdtui.ui.file_loading import report_opened_file
lazy from tdtui.ui.live_trace import POLL_INTERVAL_SECONDS, LiveTrace
lazy from tdtui.ui.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a saved run, or a trace")
    add_app_arguments(parser)
    options.add_world_arguments(parser, "--world")
    parser.add_argument(
        "--actions",
        nargs="+",
        metavar="NAME",
        help="what a trace's actions 0, 1, … do, such as: up down left right",
    )
    parser.add_argument(
        "--follow", action="store_true", help="show a trace while it is being written"
    )
    options.add_setting_arguments(parser, allow_multiple=False)


def main(args: argparse.Namespace) -> int:
    if args.follow:
        return _follow_trace(args)
    run = _open_saved_run(args) if is_saved_run(args.file) else _open_trace_run(args)

    def start_session(session: Session) -> None:
        report_opened_file(session, args.file)
        if args.breakpoints and not args.paused:
            session.navigator.open_at_breakpoint()

    return launch_app(args, run, start_session)


def _open_saved_run(args: argparse.Namespace) -> Run:
    """Open the saved run `args.file`, first loading the rule files that --algo names."""
    values_by_key = options.collect_settings(args)
    rules = values_by_key.pop("algo", [])
    if args.world or args.actions or values_by_key or not all(map(is_rule_file_spec, rules)):
        raise InputError("a saved run brings its own world and settings. Change them in the app.")
    for rule in rules:
        load_rule(rule)
    return open_saved(args.file)


def _open_trace_run(args: argparse.Namespace) -> Run:
    """Return a one-lane run that replays the recorded trace `args.file`."""
    world = options.load_world_from_args(args) if args.world else None
    return Run([open_trace(args.file, world, args.actions, options.collect_settings(args))])


def _follow_trace(args: argparse.Namespace) -> int:
    """Open the app on the trace `args.file` once it has a step, and keep reading it."""
    if args.file.exists() and is_saved_run(args.file):
        raise InputError(f"--follow is for traces, and {args.file} is a saved run.")
    world = options.load_world_from_args(args) if args.world else None
    declared_settings = parse_declared_settings(options.collect_settings(args))
    require_terminal()
    trace_options = TraceOptions(world, args.actions, declared_settings)
    with closing(TraceFollower(args.file, trace_options)) as follower:
        live_trace = LiveTrace(follower, _wait_for_recording(follower))

        def start_session(session: Session) -> None:
            live_trace.start_session(session)
            if not args.paused:
                session.playback.play()

        return launch_app(args, live_trace.run, start_session, live_trace.start_polling)


def _wait_for_recording(follower: TraceFollower) -> FollowedTrace:
    """Poll `follower` until it has something to show, and say why it has not."""
    printed_reason = None
    while not (followed := follower.poll()).recording:
        if follower.is_unusable and not follower.has_backlog:
            raise InputError(followed.error)
        if not follower.has_backlog:
            if printed_reason is None or bool(followed.error) != bool(printed_reason):
                printed_reason = followed.error
                reason = f" So far, {printed_reason}" if printed_reason else ""
                print(
                    f"Waiting for steps in {follower.path}; ctrl+c stops.{reason}", file=sys.stderr
                )
            time.sleep(POLL_INTERVAL_SECONDS)
    return followed
