"""`tdtui [WORLD]`: the app."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

lazy from rich.console import Console

from tdtui.cli import options
from tdtui.errors import InputError
from tdtui.preferences import load_preference, save_preference
from tdtui.timeline.breakpoints import BREAKPOINT_KINDS, parse_breakpoint
from tdtui.ui.speeds import parse_speed
lazy from tdtui.learning.jit.engine import enable_auto_compilation
lazy from tdtui.rendering.styles import detect_display_options
lazy from tdtui.timeline.run import Run
lazy from tdtui.ui.action_screen import AnyScreen
lazy from tdtui.ui.app import TdtuiApp, preserve_signal_handlers
lazy from tdtui.ui.autosave import Autosave, offer_orphans
lazy from tdtui.ui.file_loading import describe_loaded_world
lazy from tdtui.ui.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_world_arguments(parser)
    add_app_arguments(parser)
    options.add_setting_arguments(parser)
    options.add_action_order_argument(parser)


def add_app_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the playback, breakpoint and display options to `parser`."""
    parser.add_argument("--paused", action="store_true", help="wait for a key before learning")
    parser.add_argument(
        "--speed", default="auto", metavar="N", help="steps a second, auto (default) or max"
    )
    examples = ", ".join(example for example, _ in BREAKPOINT_KINDS.values())
    parser.add_argument(
        "--break",
        dest="breakpoints",
        nargs="+",
        action="extend",
        default=[],
        metavar="WHEN",
        help=f"set breakpoints and, unless --paused, open just before the first hit: {examples}",
    )
    add_display_arguments(parser)


def add_display_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--light", action="store_true", help="use the light theme from now on")
    parser.add_argument("--dark", action="store_false", dest="light", help="use the dark one again")
    parser.set_defaults(light=load_preference("light"))
    options.add_ascii_argument(parser)


def main(args: argparse.Namespace) -> int:
    """Open the app on the world and variants of `args`, and return its exit status."""
    world = options.load_world_from_args(args)

    def start_session(session: Session) -> None:
        if message := describe_loaded_world(world):
            session.status.show_message(message, "notice")
        if args.breakpoints and not args.paused:
            session.navigator.open_at_breakpoint()
        elif not args.paused:
            session.playback.play()

    return launch_app(
        args, Run.of(world, options.build_variants_from_args(args, world)), start_session
    )


def require_terminal() -> None:
    """Raise InputError unless the standard streams are a terminal that the app can draw on."""
    streams = sys.stdin, sys.stdout, sys.stderr  # Textual draws on the last, except on Windows
    if (
        not all(stream and stream.isatty() for stream in streams)
        or os.environ.get("TERM") == "dumb"
    ):
        raise InputError("the app needs a terminal. To learn without one, try: tdtui run cliff")


def launch_app(
    args: argparse.Namespace,
    run: Run,
    start_session: Callable[[Session], None],
    on_screen_ready: Callable[[AnyScreen], None] | None = None,
) -> int:
    """Open the app on `run`, and return its exit status.

    `start_session` is called before the first frame, and `on_screen_ready` once a screen is
    mounted.
    """
    speed = parse_speed(args.speed)
    for text in args.breakpoints:
        run.add_breakpoint(parse_breakpoint(text, run.world))
    require_terminal()
    save_preference("light", args.light)
    save_preference("ascii", args.ascii)

    gc.disable()  # imports create no garbage, but would trigger many collections
    enable_auto_compilation()
    # The same console options as Textual's.
    display = detect_display_options(Console(legacy_windows=False), args.ascii)
    session = Session(run, speed, display=replace(display, is_dark=not args.light))
    session.editor.legend = getattr(args, "legend", None)
    session.playback.show_speedup_hint()
    start_session(session)
    offer_orphans(session, "esc, then u" if session.selection.mode == "edit" else "u")
    autosave = Autosave(session)
    app = TdtuiApp(session, autosave, on_screen_ready)
    gc.freeze()
    gc.enable()
    with preserve_signal_handlers():
        try:
            app.run()
        finally:
            if error := autosave.close(is_confirmed_quit=bool(app.return_value)):
                with suppress(OSError):  # the terminal may be closed
                    print(f"tdtui: autosave failed: {error}", file=sys.stderr)
    return app.return_code or 0
