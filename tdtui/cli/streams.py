"""The encoding of the standard streams."""

import codecs
import locale
import os
import sys

from tdtui.formatting import ASCII_ERRORS


def configure_streams() -> None:
    """Use the terminal's encoding, and transliterate output that it cannot represent."""
    encoding = _get_locale_encoding()
    if encoding and hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(encoding=encoding, errors="replace")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=encoding, errors=ASCII_ERRORS)


def _get_locale_encoding() -> str | None:
    """Return the locale's encoding, or None if Python's choice of encoding is to be kept.

    Python's default UTF-8 mode ignores the locale, but a Latin-1 terminal cannot display UTF-8.
    """
    is_explicit = (
        os.environ.get("PYTHONIOENCODING", "").partition(":")[0]
        or os.environ.get("PYTHONUTF8")
        or "utf8" in sys._xoptions
    )
    if is_explicit or sys.platform == "win32":  # a Windows console is Unicode in any code page
        return None
    try:
        encoding = codecs.lookup(locale.getencoding()).name
    except LookupError:
        return "ascii"
    # ASCII is the C locale's, which means that no locale is configured. Python assumes UTF-8 there.
    return None if encoding in ("ascii", "utf-8") else encoding
