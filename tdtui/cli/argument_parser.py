"""An argument parser that raises InputError, and accepts a world after a multi-value option."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.worlds.load import BUILTIN_WORLDS, load_world


class CommandParser(argparse.ArgumentParser):
    def __init__(self, prog: str, **options: Any) -> None:
        self.declared_actions: list[argparse.Action] = []  # argparse has no public list of them
        super().__init__(prog, allow_abbrev=False, **options)

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        self.declared_actions.append(action := super().add_argument(*names, **options))
        return action

    def add_argument_group(self, *arguments: Any, **options: Any) -> Any:
        """Return a group whose `add_argument` also records its action in `declared_actions`."""
        group = super().add_argument_group(*arguments, **options)
        add_to_group = group.add_argument

        def add_argument(*names: str, **options: Any) -> argparse.Action:
            self.declared_actions.append(action := add_to_group(*names, **options))
            return action

        group.add_argument = add_argument  # type: ignore[method-assign]
        return group

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse would hide a failure to write

    def parse_command_line(self, argv: list[str]) -> argparse.Namespace:
        """Parse `argv`. Raise InputError for an unknown option or an extra argument."""
        args, unparsed = self._parse_with_misplaced_input(argv) or self.parse_known_args(argv)
        if unparsed and unparsed[0].startswith("--"):
            option_names = [
                option for action in self.declared_actions for option in action.option_strings
            ]
            raise make_unknown_name_error("option", unparsed[0].partition("=")[0], option_names)
        if unparsed:
            self.error(f"did not expect {unparsed[0]!r}")
        return args

    def _parse_with_misplaced_input(
        self, argv: list[str]
    ) -> tuple[argparse.Namespace, list[str]] | None:
        """Parse `argv` with a positional argument that a multi-value option would consume.

        In `--legend wall=1 moat.txt`, argparse gives both values to --legend. A value that names a
        world or file is moved to the front, unless the command has another. Return None if there is
        no such value.
        """
        if not argv or not argv[0].startswith("-"):
            return None
        multi_value_options = {
            name
            for action in self.declared_actions
            if action.nargs == "+"
            for name in action.option_strings
        }
        option, value_count = "", 0
        for index, argument in enumerate(argv):
            if argument.startswith("--"):
                option, value_count = argument, 0
                continue
            value_count += 1
            if (
                option in multi_value_options
                and value_count > 1
                and _is_input_name(argument, option)
            ):
                args, unparsed = self.parse_known_args(
                    [argument, *argv[:index], *argv[index + 1 :]]
                )
                has_other_input = bool(unparsed) and not unparsed[0].startswith("--")
                if not has_other_input and (option != "--policy" or _is_world(argument, args)):
                    return args, unparsed
        return None


def _is_input_name(argument: str, option: str) -> bool:
    """Return whether `argument`, which follows `option`, looks like a world or a file."""
    if argument in BUILTIN_WORLDS or argument.startswith("gym:"):
        return True
    if option in ("--legend", "--gym-arg") and os.path.lexists(argument):
        return True
    suffix = Path(argument).suffix
    return suffix[1:].isalpha() and suffix != ".py" and "=" not in argument


def _is_world(argument: str, args: argparse.Namespace) -> bool:
    """Return whether `argument` loads as a world. A policy file does not: it has no start cell."""
    if argument.startswith("gym:") or argument.lower().endswith(".toml"):
        return True
    try:
        load_world(argument, getattr(args, "legend", None))
    except InputError:
        return False
    return True
