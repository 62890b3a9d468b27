"""The name under which a world is written to files."""

from pathlib import PureWindowsPath


def strip_directories(name: str) -> str:
    """Return the last component of the path `name`. A Gymnasium id is returned whole."""
    # A Windows path splits at both kinds of slash, so this also serves names saved elsewhere.
    return name if name.startswith("gym:") else PureWindowsPath(name).name
