"""What each symbol in a map means."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import HALF_WIDTH_TRANSLATION, format_repr, normalize_symbol
from tdtui.worlds.grid import FLOOR, SYMBOL_BY_KIND

EMPTY_SYMBOL = ""  # an empty cell in a spreadsheet, or a space that the legend has given a meaning
MAX_SYMBOL_LENGTH = 32

Legend = dict[str, str]  # from the symbol in the file to the one in the world


def parse_legend(entries: Mapping[str, str] | Sequence[str] | None) -> Legend:
    """Parse `entries`: strings such as wall=1, or a mapping from kind of cell to symbol."""
    if isinstance(entries, Mapping):
        entries = [f"{kind}={symbol}" for kind, symbol in entries.items()]
    legend: Legend = {}
    for entry in entries.split() if isinstance(entries, str) else entries or ():
        kind, _, symbol = entry.translate(HALF_WIDTH_TRANSLATION).partition("=")
        if symbol.lower() in ("space", " "):
            symbol = EMPTY_SYMBOL
        elif symbol.split() != [symbol] or len(symbol) > MAX_SYMBOL_LENGTH:
            raise InputError(
                f"a legend takes KIND=SYMBOL, such as wall=1 floor=space, not {format_repr(entry)}."
            )
        if kind.lower() not in SYMBOL_BY_KIND:
            if symbol.lower() in SYMBOL_BY_KIND:
                raise InputError(f"the kind comes first in a legend: {f'{symbol}={kind}'!r}.")
            raise make_unknown_name_error("kind of cell", kind[:40], SYMBOL_BY_KIND)
        if legend.setdefault(symbol, SYMBOL_BY_KIND[kind.lower()]) != SYMBOL_BY_KIND[kind.lower()]:
            raise InputError(f"the legend gives {symbol or 'space'!r} two meanings. Keep one.")
    return legend


class Alphabet:
    """The built-in and user-defined symbols, in either case, overridden by a legend."""

    def __init__(self, legend: Legend, custom_symbols: Iterable[str] = ()) -> None:
        self.legend = legend
        self.letters = (*SYMBOL_BY_KIND.values(), *custom_symbols)
        self._meanings = {"F": FLOOR, EMPTY_SYMBOL: FLOOR} | {
            letter: letter for letter in self.letters
        }
        # The exact spellings go in last, so that w and W can be given different meanings.
        self._meanings |= {
            normalize_symbol(symbol): letter for symbol, letter in legend.items()
        } | legend
        self.symbol_by_number = {
            float(symbol): letter for symbol, letter in self._meanings.items() if is_number(symbol)
        }

    def resolve_symbol(self, symbol: str) -> str | None:
        """Return the world's letter for a file's `symbol`, or None if it is unknown."""
        letter = self._meanings.get(symbol) or self._meanings.get(normalize_symbol(symbol))
        if letter or not is_number(symbol):
            return letter
        return self.symbol_by_number.get(float(symbol))  # NumPy and pandas save 2 as 2.0


def is_number(symbol: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?", symbol) is not None
