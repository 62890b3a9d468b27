"""The exception for invalid user input, and builders of common error messages."""

from collections.abc import Iterable
from difflib import get_close_matches

from tdtui.installation import format_install_command


class InputError(ValueError):
    """Invalid user input. The message names the cause and, if possible, the fix."""


def make_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Build the error for an unknown `name`, with the closest of `valid_names` or else all."""
    names = list(valid_names)
    close_matches = get_close_matches(name.lower(), names, n=1)
    hint = (
        f"Did you mean {close_matches[0]}?" if close_matches else f"Choose from {', '.join(names)}."
    )
    return InputError(f"unknown {kind} {name!r}. {hint}")


def make_missing_extra_error(extra: str, feature: str) -> InputError:
    """Build the error for a `feature` whose optional dependency `extra` is not installed."""
    return InputError(
        f"{feature} needs the {extra} extra. To add it, run: {format_install_command(extra)}"
    )


def format_speedup_hint() -> str:
    return f"The fast extra would speed this up. To add it, run: {format_install_command('fast')}"
