"""Number formatting, sanitizing of untrusted text, and transliteration to ASCII."""

import codecs
import re
from collections.abc import Iterator
from unicodedata import category, combining, east_asian_width
lazy from fractions import Fraction

ASCII_ERRORS = "tdtui-ascii"  # the name of an encoding error handler that transliterates

# What a Japanese or Chinese input method sends for each key. One for one, so columns are preserved.
HALF_WIDTH_TRANSLATION = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)} | str.maketrans(
    {"\u3000": " ", "\xa0": " ", "。": ".", "、": ","}
)

# A spreadsheet evaluates a cell that starts like this. An apostrophe in front keeps it text.
CSV_FORMULA_PATTERN = re.compile(r"'*[=+\-@]")

_ROUNDING_TOLERANCE = 1e-12  # the rounding error of reward sums that should cancel
_EXPONENT_THRESHOLD = 1e12  # larger numbers are more readable with an exponent

_SYMBOL_NAMES = {"α": "alpha", "γ": "gamma", "ε": "epsilon", "λ": "lambda", "δ": "delta", "π": "pi"}
_SYMBOL_NAMES |= {"κ": "kappa", "θ": "theta", "τ": "tau", "√": "sqrt "}
_SYMBOL_NAMES |= {"Σ": "sum ", "…": "...", "±": "+/-", "≥": ">=", "≤": "<=", "∞": "inf"}
# Where per-character replacement would mislead: 10⁹ is not 109, nor is Q ← x a comparison.
_ASCII_PHRASES = {" ← ": " <- ", " · ": " | ", ",·)": ",.)", "(·|": "(.|"}
_SUPERSCRIPT_PATTERN = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ]+")
_GLYPHS_BY_ASCII = {
    "a": "α",
    "g": "γ",
    "e": "ε",
    "l": "λ",
    "d": "δ",
    "p": "π",
    "k": "κ",
    "T": "θ",
    "t": "τ",
    "V": "√",
    "E": "Σ",
    "n": "ⁿₙ",
    "'": "′‘’▀▔",
    "-": "−–—─╌┄╴╶▬",
    "=": "━═▄▅≋",
    "~": "≈∞",
    '"': "“”",
    "|": "│┃║┆▏▎▍▌▐▕▊▋▉",
    "+": "╭╮╯╰┌┐└┘├┤┬┴┼┏┓┗┛✚±",
    "^": "↑▲▴⇑⇡",
    "v": "˅↓▼▾⇓⇣",
    "<": "←◄◀◂‹⇐⇠≤",
    ">": "→►▶▸›»❯⇒⇢≥",
    "/": "↗↙╱",
    "\\": "↖↘╲",
    "@": "●",
    "o": "○∘◦↻",
    "*": "·•★◆✦",
    "x": "×✖✗╳",
    "#": "█▇▆▓■",
    ":": "▒┊",
    ".": "░…",
    "_": "▁▂▃",
    "!": "⚠≠",
    "y": "✓",
} | {str(digit): "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] + "₀₁₂₃₄₅₆₇₈₉"[digit] for digit in range(10)}
_BRAILLE_TRANSLATION = {0x2800 + dots: "*" if dots else " " for dots in range(256)}
_ASCII_TRANSLATION = _BRAILLE_TRANSLATION | {
    ord(glyph): char for char, glyphs in _GLYPHS_BY_ASCII.items() for glyph in glyphs
}


def to_ascii(text: str) -> str:
    """Replace the non-ASCII characters of `text`, preserving its width in terminal cells."""
    text = text.translate(_ASCII_TRANSLATION)
    return text if text.isascii() else "".join(map(_get_ascii_placeholder, text))


def _get_ascii_placeholder(char: str) -> str:
    """Return `char` if it is ASCII, or else a question mark for each cell of its width."""
    if char.isascii():
        return char
    return "" if combining(char) else "??" if east_asian_width(char) in "WF" else "?"


def transliterate_symbols(text: str) -> str:
    """Replace the Greek letters and mathematical symbols in `text` with ASCII names."""
    if text.isascii():
        return text
    for phrase, replacement in _ASCII_PHRASES.items():
        text = text.replace(phrase, replacement)
    return _SUPERSCRIPT_PATTERN.sub(r"^\g<0>", text).translate(str.maketrans(_SYMBOL_NAMES))


def _handle_encoding_error(error: UnicodeError) -> tuple[str, int]:
    """Return ASCII for the text that `error` could not encode, and the index to resume at."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return to_ascii(transliterate_symbols(error.object[error.start : error.end])), error.end


codecs.register_error(ASCII_ERRORS, _handle_encoding_error)


def sanitize_text(text: str) -> str:
    """Replace the control characters in `text`, except newlines, so no terminal executes them."""
    return "".join(
        char if char.isprintable() or char == "\n" else " " if char.isspace() else "?"
        for char in text
    )


def _snap_to_zero(value: float, noise: float) -> float:
    return 0.0 if abs(value) <= noise else float(value)


def _normalize_number_text(text: str) -> str:
    """Give the number in `text` a Unicode minus sign and the shortest exponent."""
    if "e" in text:  # the substitution is slow, and few numbers have an exponent
        text = re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", text)
    return text.replace("-", "−")


def format_significant(value: float, digits: int = 4, noise: float = _ROUNDING_TOLERANCE) -> str:
    """Format `value` to `digits` significant digits, or as 0 if it is within `noise` of zero.

    The integer part is kept in full: −19,999, not −2e+04.
    """
    value = _snap_to_zero(value, noise)
    if 10**digits - 0.5 <= abs(value) < _EXPONENT_THRESHOLD:
        return _normalize_number_text(f"{value:,.0f}" if abs(value) >= 9_999.5 else f"{value:.0f}")
    return _normalize_number_text(f"{value:.{digits}g}")


def format_decimal(
    value: float, decimals: int = 2, sign: bool = False, noise: float = _ROUNDING_TOLERANCE
) -> str:
    """Format `value` to `decimals` places, with a plus sign if `sign` is true.

    A value that is very large, or above `noise` but would show as 0.00, gets two significant
    digits.
    """
    value = _snap_to_zero(value, noise)
    plus = "+" if sign and value >= 0 else ""
    if value and not 10.0**-decimals <= abs(value) < 1e6:
        return plus + format_significant(value, 2, noise)
    return plus + _normalize_number_text(f"{value:.{decimals}f}")


def format_to_width(value: float, width: int, is_integer: bool = False) -> str:
    """Format `value` with as many digits as fit in `width` cells, or return an empty string.

    With `is_integer`, an integral value gets no decimals.
    """
    value = float(value)
    if value == 0:
        return "0"
    if abs(value) <= _ROUNDING_TOLERANCE:
        return "≈0" if width > 1 else "0"
    texts = (
        _iter_fraction_formats(value)
        if abs(value) < 0.995
        else _iter_large_number_formats(value, is_integer and value % 1 == 0)
    )
    return next((text.replace("-", "−") for text in texts if len(text) <= width), "")


# The thresholds below are where rounding adds a digit: 0.0995 rounds to 0.10, and 9.995 to 10.0.
def _iter_fraction_formats(value: float) -> Iterator[str]:
    """Yield successively shorter formats of `value`, whose magnitude is below 1."""
    if abs(value) >= 0.00095:
        text = f"{value:.2f}" if abs(value) >= 0.0995 else f"{value:.3f}"
        yield text
        yield text.replace("0.", ".", 1)
    if abs(value) >= 0.05:
        yield f"{value:.1f}".replace("0.", ".", 1)
    yield _normalize_number_text(f"{value:.0e}")
    yield "≈0" if abs(value) <= 0.5 else f"{value:.0f}"


def _iter_large_number_formats(value: float, is_integer: bool) -> Iterator[str]:
    """Yield successively shorter formats of `value`, whose magnitude is at least 1."""
    if not is_integer:
        if abs(value) < 9.995:
            yield f"{value:.2f}"
        yield f"{value:.1f}"
    yield f"{value:.0f}"
    if abs(value) >= 1e3:
        yield f"{value / 1e3:.0f}k"
    if abs(value) >= 1e6:
        yield f"{value / 1e6:.0f}M"
    yield _normalize_number_text(f"{value:.0e}")


def format_count(amount: int, noun: str) -> str:
    """Format `amount` with `noun` in the singular or plural, as in 3 steps."""
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def normalize_symbol(symbol: str) -> str:
    """Convert `symbol` to its canonical form: half-width and upper case."""
    symbol = symbol.translate(HALF_WIDTH_TRANSLATION)
    upper = symbol.upper()
    return upper if len(upper) == len(symbol) else symbol


def sanitize_line(text: str) -> str:
    """Return `text` with whitespace collapsed to single spaces and control characters replaced."""
    return "".join(
        "\ufffd" if category(char) in ("Cc", "Cs") else char for char in " ".join(text.split())
    )


def escape_markup(text: str) -> str:
    """Hide the * and ` of a name from a lesson's markup. `unescape_markup` restores them."""
    return text.replace("*", "\ue000").replace("`", "\ue001")


def unescape_markup(text: str) -> str:
    return text.replace("\ue000", "*").replace("\ue001", "`")


def escape_csv_formula(text: str) -> str:
    """Add an apostrophe before `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if CSV_FORMULA_PATTERN.match(text) else text


def format_repr(value: object) -> str:
    """Format `value` for an error message: escaped, and truncated to 40 characters."""
    try:
        text = str(value).lower() if isinstance(value, bool) else repr(value)
    except ValueError, RecursionError:  # too many digits or brackets to print
        return "that value"
    return text if len(text) <= 40 else f"{text[:36]}..."


def format_probability(probability: float) -> str:
    """Format `probability` as a decimal (0.2) or a fraction (2/3) that parses to the same float."""
    fraction = Fraction(probability).limit_denominator(100)
    decimal = format_float(probability)
    return str(fraction) if float(fraction) == probability and len(decimal) > 8 else decimal


def format_float(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def locate_offset(text: str, offset: int) -> tuple[int, int]:
    """Convert `offset` in `text` to (line, column), both counted from 1."""
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
