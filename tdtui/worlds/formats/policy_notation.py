"""Parse one cell of a policy file, and list the notations that a file's cells can be in."""

import re
from collections.abc import Collection
from itertools import product
from typing import NamedTuple

ARROW_BY_MOVE = {
    "up": "↑",
    "right": "→",
    "down": "↓",
    "left": "←",
    "up-right": "↗",
    "down-right": "↘",
    "down-left": "↙",
    "up-left": "↖",
    "stay": "○",
}
_OTHER_SPELLINGS = {
    "↑": "^uUˆ∧▲⬆⇧",
    "→": ">rR▶►➡⮕⇨",
    "↓": "vVdD∨▼⬇⇩",
    "←": "<lL◀◄⬅⇦",
    "↗": "⬈",
    "↘": "⬊",
    "↙": "⬋",
    "↖": "⬉",
    "○": "oO◯↻",
}
_SPELLINGS = {
    spelling: arrow for arrow, others in _OTHER_SPELLINGS.items() for spelling in arrow + others
}
_DIAGONALS = {"ur": "↗", "dr": "↘", "dl": "↙", "ul": "↖"}
_DIRECTION = "(up|down|left|right|[udlr])"
_DIRECTION_PAIR = re.compile(rf"{_DIRECTION}([-_]|\s*){_DIRECTION}", re.IGNORECASE)
_DIRECTION_LIST = re.compile(rf"(?:{_DIRECTION}\s*){{2,}}", re.IGNORECASE)
_TIE_SEPARATOR = re.compile(r"\s*[+/]\s*")
_PADDING = "._-*·"
_STAY_OR_PADDING = "oO"


class Notation(NamedTuple):
    """The meaning of the two spellings that differ between programs."""

    is_pair_diagonal: bool = False  # `DR` and `down right` are one move, not a tie of two
    is_o_padding: bool = False  # the `o` in `ooo>` is not the stay action


_DEFAULT_NOTATION = Notation()


def parse_arrows(cell: str, notation: Notation = _DEFAULT_NOTATION) -> str:
    """Return the arrows that `cell` names, each once and in the order of ARROW_BY_MOVE."""
    padding = _PADDING + _STAY_OR_PADDING if notation.is_o_padding and len(cell) > 1 else _PADDING
    arrows = set()
    for part in _TIE_SEPARATOR.split(cell):
        diagonal = _parse_diagonal(part)
        if diagonal and (notation.is_pair_diagonal or not _is_ambiguous_pair(part)):
            arrows.add(diagonal)
            continue
        for word in part.split():
            characters = set(word).difference(padding)
            if word.lower() in ARROW_BY_MOVE:
                arrows.add(ARROW_BY_MOVE[word.lower()])
            elif characters <= _SPELLINGS.keys():
                arrows.update(_SPELLINGS[character] for character in characters)
            else:
                return ""
    return "".join(arrow for arrow in ARROW_BY_MOVE.values() if arrow in arrows)


def list_notations(cells: Collection[str], actions: Collection[str]) -> list[Notation]:
    """List the notations, at least one, that fit both a file's `cells` and a world's `actions`."""
    meanings = product(_list_pair_meanings(cells, actions), _list_o_meanings(cells, actions))
    return [Notation(*meaning) for meaning in meanings]


def _parse_diagonal(text: str) -> str:
    """Return the arrow for a vertical and a horizontal direction in either order, or else ""."""
    match = _DIRECTION_PAIR.fullmatch(text)
    initials = (match[1][0] + match[3][0]).lower() if match else ""
    return _DIAGONALS.get(initials) or _DIAGONALS.get(initials[::-1], "")


def _is_ambiguous_pair(text: str) -> bool:
    """Test for `DR` or `down right`, which unlike `down-right` can also be a tie of two moves."""
    return bool(_parse_diagonal(text)) and (len(text) == 2 or len(text.split()) == 2)


def _list_pair_meanings(cells: Collection[str], actions: Collection[str]) -> list[bool]:
    """List the values of `is_pair_diagonal` that fit. A tie needs evidence in `cells`."""
    if "up-right" not in actions:
        return [False]
    for part in {part for cell in cells for part in _TIE_SEPARATOR.split(cell)}:
        if _is_ambiguous_pair(part):
            suggests_tie = part[0] in "lLrR"  # a diagonal's name has the vertical direction first
        else:
            is_explicit_diagonal = not set(parse_arrows(part)).isdisjoint(_DIAGONALS.values())
            suggests_tie = is_explicit_diagonal or bool(_DIRECTION_LIST.fullmatch(part))
        if suggests_tie:
            return [True, False]
    return [True]


def _list_o_meanings(cells: Collection[str], actions: Collection[str]) -> list[bool]:
    """List the values of `is_o_padding` that fit."""
    symbolic_cells = [cell for cell in cells if set(cell) <= _SPELLINGS.keys()]
    if any(cell.lower().count("o") > 1 for cell in symbolic_cells):
        return [True]  # a tie names each move once
    has_fixed_width = len({len(cell) for cell in cells}) == 1
    if not has_fixed_width or not any("o" in cell.lower() for cell in symbolic_cells):
        return [False]
    return [False, True] if "stay" in actions else [True]
