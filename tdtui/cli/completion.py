"""`tdtui completion SHELL`: tab completion, through argcomplete."""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence

lazy import argcomplete
lazy from argcomplete.completers import FilesCompleter

from tdtui.algorithms import ALGORITHMS
from tdtui.cli.argument_parser import CommandParser
from tdtui.settings import SETTINGS
from tdtui.worlds.load import BUILTIN_WORLDS
lazy from tdtui.experiments.figures import FIGURES
lazy from tdtui.experiments.measures import MEASURES
lazy from tdtui.learning.user_rules.templates import TEMPLATE_NAMES
lazy from tdtui.lessons.catalogue import BUILTIN_LESSONS
lazy from tdtui.planning.settings import METHODS

_SHELLS = ("bash", "zsh", "fish", "powershell")
# The names that an argument takes, by its `dest`. They are functions, to import only one table.
_NAME_SOURCES: Mapping[str, Callable[[], Iterable[str]]] = {
    **{key: lambda key=key: SETTINGS[key].choices for key in SETTINGS},
    "algo": lambda: ALGORITHMS,
    "world": lambda: BUILTIN_WORLDS,
    "lesson": lambda: BUILTIN_LESSONS,
    "measure": lambda: MEASURES,
    "method": lambda: METHODS,
    "name": lambda: FIGURES,
    "template": lambda: TEMPLATE_NAMES,
}
_FILE_DESTINATIONS = ("algo", "world", "lesson", "policy")  # they take a file as well as a name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_SHELLS, metavar="SHELL", help=", ".join(_SHELLS))
    parser.epilog = (
        'In ~/.bashrc: eval "$(tdtui completion bash)". '
        'In ~/.zshrc: autoload -U compinit && compinit && eval "$(tdtui completion zsh)". '
        "In fish: tdtui completion fish | source. "
        "In PowerShell: tdtui completion powershell | Out-String | Invoke-Expression"
    )


def main(args: argparse.Namespace) -> int:
    print(argcomplete.shellcode(["tdtui"], shell=args.shell))
    return 0


def complete_arguments(parser: CommandParser, command_names: Sequence[str]) -> None:
    """Write the shell's completions for `parser`, and exit. `command_names` join the worlds."""
    for action in parser.declared_actions:
        if action.dest in _NAME_SOURCES:
            action.completer = _make_completer(action.dest, command_names)  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False)


def _make_completer(destination: str, command_names: Sequence[str]) -> Callable[..., list[str]]:
    def list_completions(prefix: str, **arguments: object) -> list[str]:
        names = [*_NAME_SOURCES[destination](), *(command_names if destination == "world" else ())]
        if prefix and destination in _FILE_DESTINATIONS:
            names += FilesCompleter()(prefix=prefix, **arguments)
        return names

    return list_completions
