"""`tdtui recorder`: the recorder as one file, for an environment that cannot hold tdtui."""

import argparse
import sys
from importlib.resources import files

from tdtui.filesystem import expand_user_path, write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a new file to write it to, such as tdtui_record.py"
    )
    parser.epilog = "Put it beside your script, and there write: from tdtui_record import record"


def main(args: argparse.Namespace) -> int:
    source = files("tdtui.checker").joinpath("recorder.py").read_bytes()
    if args.file:
        write_atomically(expand_user_path(args.file), source, overwrite=False)
        print(f"Wrote {args.file}.")
    else:
        sys.stdout.write(source.decode())
    return 0
