"""Export of figures as PNG, SVG or PDF, independent of the user's matplotlib configuration."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

lazy import matplotlib
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import findfont, get_font
lazy from matplotlib.text import Text

from tdtui.errors import InputError, make_missing_extra_error
from tdtui.experiments.report import Report
from tdtui.filesystem import read_file_prefix, write_atomically
from tdtui.rendering.export.matplotlib_figure import build_figure

_CREATOR = "Drawn by tdtui"
_KNOWN_CREATORS = _CREATOR.encode(), b"Matplotlib"  # a figure saved from Python has the second
_CREATOR_FIELDS = {"png": "Software", "svg": "Creator", "pdf": "Creator"}  # by format
_FILE_SIGNATURES = (
    b"\x89PNG",
    b'<?xml version="1.0" encoding="utf-8"',
    b"%PDF-1.4\n%\xac\xdc \xab\xba",
)
_MAX_FILE_SIZE = 50_000_000  # bytes


def is_matplotlib_installed() -> bool:
    return find_spec("matplotlib") is not None


def validate_figure_path(path: Path) -> str:
    """Return the file format of `path`.

    Raise InputError if the format is unsupported, matplotlib is missing, or `path` holds a file
    that is not a chart.
    """
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in _CREATOR_FIELDS:
        raise InputError(
            f"cannot tell what kind of picture {path} is. End it in .png, .svg or .pdf."
        )
    _import_matplotlib()
    existing = read_file_prefix(path, _MAX_FILE_SIZE)
    # A document that embeds a chart also contains the creator string, so check the signature too.
    if existing and not (
        existing.startswith(_FILE_SIGNATURES)
        and any(creator in existing for creator in _KNOWN_CREATORS)
    ):
        raise InputError(
            f"{path} already exists, and is not a chart from tdtui. "
            "Choose another name, or delete it first."
        )
    return file_format


def _import_matplotlib() -> None:
    """Import matplotlib without MPLBACKEND, which a notebook may set to a missing backend."""
    if not is_matplotlib_installed():
        raise make_missing_extra_error("plot", "a picture")
    if "matplotlib" in sys.modules:
        return
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        matplotlib = import_module("matplotlib")
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend
    if backend:
        with suppress(ValueError):  # the caller's own plots still get it, if it exists
            matplotlib.rcParams["backend"] = backend


@contextmanager
def _use_default_rc_params() -> Iterator[None]:
    _import_matplotlib()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams["text.parse_math"] = False  # a title with $ signs stays text
        yield


def create_figure(report: Report) -> Figure:
    with _use_default_rc_params():
        return build_figure(report)


def render_figure(figure: Figure, file_format: str, dpi: int = 170) -> bytes:
    data = io.BytesIO()
    with _use_default_rc_params(), warnings.catch_warnings():
        # `find_font_warnings` reports these once, instead of once per character.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(
            data, format=file_format, dpi=dpi, metadata={_CREATOR_FIELDS[file_format]: _CREATOR}
        )
    return data.getvalue()


def find_font_warnings(figure: Figure) -> list[str]:
    missing: dict[str, None] = {}
    with _use_default_rc_params():
        for text in figure.findobj(Text):
            if isinstance(text, Text) and not text.get_text().isascii():
                font = get_font(findfont(text.get_fontproperties()))
                non_ascii = (char for char in text.get_text() if not char.isascii())
                missing |= {char: None for char in non_ascii if not font.get_char_index(ord(char))}
    if not missing:
        return []
    return [
        f"The picture's font lacks {' '.join(list(missing)[:12])}, so it shows boxes in their "
        "place. Use other characters in the world's name, or change the font from Python."
    ]


def write_figure(report: Report, path: Path) -> list[str]:
    """Write the figure of `report` to `path` atomically, and return any font warnings."""
    file_format, figure = validate_figure_path(path), create_figure(report)
    write_atomically(path, render_figure(figure, file_format))
    return find_font_warnings(figure)
