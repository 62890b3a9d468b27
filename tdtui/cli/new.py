"""`tdtui new FILE.py`: write an update rule to start from."""

import argparse
import shlex

from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path, write_atomically
from tdtui.formatting import sanitize_text
from tdtui.learning.user_rules import templates


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.py", help="the file to write; it must not exist yet")
    parser.add_argument(
        "--from",
        dest="template",
        default="sarsa",
        metavar="NAME",
        help=f"the rule to start from: {', '.join(templates.TEMPLATE_NAMES)} (default: sarsa)",
    )


def main(args: argparse.Namespace) -> int:
    """Write the rule template `args.template` to `args.file`, and print how to run it."""
    if not args.file.endswith(".py"):
        raise InputError(f"a rule's file ends in .py. Try: tdtui new {args.file}.py")
    shell_path = sanitize_text(args.file).replace("\n", " ")
    shell_path = shlex.quote(shell_path) if " " in shell_path else shell_path
    source = templates.render_template(args.template.lower(), shell_path)
    write_atomically(expand_user_path(args.file), source.encode(), overwrite=False)
    print(f"Wrote {shell_path}. To race it, and see each change as you save it:")
    baseline = templates.get_baseline_algorithm(args.template.lower())
    print(f"  tdtui cliff --algo {baseline} {shell_path}")
    return 0
