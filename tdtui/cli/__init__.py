"""The command line. Each command is a module here, with `add_arguments` and `main`."""

import argparse
import errno
import gc
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType

from tdtui.cli.argument_parser import CommandParser
from tdtui.cli.streams import configure_streams
from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import sanitize_text
from tdtui.version import __version__
from tdtui.worlds.load import BUILTIN_WORLDS
lazy from tdtui.cli.completion import complete_arguments

COMMANDS = {
    "learn": "take a short lesson, from nothing to understanding SARSA",
    "run": "learn without the app, over one seed or many",
    "solve": "compute the exact values and the best policy",
    "plan": "watch value iteration and policy iteration, one backup at a time",
    "figure": "reproduce a published experiment",
    "list": "list the worlds, algorithms, measures, figures and lessons",
    "edit": "draw a world",
    "new": "write an update rule of your own, to start from",
    "open": "open a saved run or a recorded trace in the debugger",
    "check": "find what is wrong with your own agent or rule",
    "recorder": "print the recorder as one file, to put beside your script",
    "completion": "print the script that sets up tab completion in a shell",
}
EXIT_BAD_INPUT, EXIT_INTERRUPTED = 2, 130
# As in `tdtui run | head`; Windows reports EINVAL.
_BROKEN_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL)
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
EXAMPLES = {
    "tdtui": "watch an agent learn; ? for keys",
    "tdtui cliff --algo sarsa q-learning": "race two algorithms",
    "tdtui run cliff --alpha 0.1 0.5 --runs 50": "compare settings over 50 seeds",
    "tdtui edit mine.txt": "draw your own world",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: `sys.argv[1:]`), and return the exit status."""
    configure_streams()
    gc.set_threshold(20_000)  # garbage collection during imports only slows startup
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would busy-wait
    # Textual reads these when it is imported, which a command may cause before it opens the app.
    # With the kitty protocol on, text from a Japanese or Chinese input method is lost.
    os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
    os.environ.setdefault("TEXTUAL_FPS", "240")  # paint without delay: we set the frame rate
    try:
        try:
            status = _dispatch_command([*(sys.argv[1:] if argv is None else argv)])
        finally:
            sys.stdout.flush()  # also after --help, which raises SystemExit
    except InputError as error:
        _print_error(str(error))
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except OSError as error:
        if error.filename or error.errno not in (*_BROKEN_PIPE_ERRNOS, *_DISK_FULL_ERRNOS):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails
        if error.errno in _BROKEN_PIPE_ERRNOS:
            return 0
        _print_error(f"cannot write the output: {error.strerror}.")
        return EXIT_BAD_INPUT
    gc.freeze()  # or the collection at exit would traverse all of numba's objects
    return status


def _print_error(message: str) -> None:
    with suppress(OSError):  # stderr may be redirected to the same full disk
        print(f"tdtui: {sanitize_text(message)}", file=sys.stderr)


def _dispatch_command(argv: list[str]) -> int:
    """Run the command that `argv` starts with, or else the app, and return its exit status."""
    if "_ARGCOMPLETE" in os.environ:  # the shell wants completions
        _complete_command_line(os.environ.get("COMP_LINE", "")[: int(os.environ["COMP_POINT"])])
    if argv and argv[0] in COMMANDS:
        name = argv.pop(0)
    else:
        _reject_misspelt_command(argv)
        name = "app"
    command, parser = _load_command(name)
    status: int = command.main(parser.parse_command_line(argv))
    return status


def _load_command(name: str) -> tuple[ModuleType, CommandParser]:
    """Import the module of the command `name`, and build its parser."""
    if name in COMMANDS:
        parser = CommandParser(f"tdtui {name}", description=f"{COMMANDS[name].capitalize()}.")
    else:
        parser = _build_app_parser()
    command = import_module(f"tdtui.cli.{name}")
    command.add_arguments(parser)
    return command, parser


def _complete_command_line(line: str) -> None:
    """Write the completions of `line`, which ends at the cursor, and exit."""
    match = re.match(r"\s*\S+\s+(\S+)\s", line)
    if match and match[1] in COMMANDS:
        os.environ["_ARGCOMPLETE"] = "2"  # the number of words before the arguments
        complete_arguments(_load_command(match[1])[1], ())
    complete_arguments(_load_command("app")[1], () if match else list(COMMANDS))


def _reject_misspelt_command(argv: list[str]) -> None:
    """Raise InputError if `argv[0]` resembles a command and is no world or existing path."""
    close_matches = argv and get_close_matches(argv[0], COMMANDS, cutoff=0.66)
    if close_matches and argv[0] not in BUILTIN_WORLDS and not Path(argv[0]).exists():
        raise make_unknown_name_error("command", argv[0], close_matches)


def _build_app_parser() -> CommandParser:
    sections = [
        "Watch temporal-difference learning happen in your terminal.",
        _format_help_section("examples", EXAMPLES),
        _format_help_section("commands, each with its own --help", COMMANDS),
    ]
    parser = CommandParser(
        "tdtui",
        usage="tdtui [WORLD] [options]\n       tdtui COMMAND ...",
        description="\n\n".join(sections),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tdtui {__version__}")
    return parser


def _format_help_section(heading: str, entries: Mapping[str, str]) -> str:
    name_width = max(map(len, entries))
    lines = [f"  {name:<{name_width}}  {description}" for name, description in entries.items()]
    return "\n".join([f"{heading}:", *lines])
