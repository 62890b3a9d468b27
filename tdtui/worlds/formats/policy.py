"""Read a policy's arrows, as people type them, spreadsheets save them and Python prints them.

Each layout of the text, in each notation, is a candidate. The candidates that fit the world
must agree.
"""

from typing import NamedTuple

from tdtui.errors import InputError
from tdtui.formatting import format_repr
from tdtui.worlds.formats.policy_layout import Layout, generate_layouts
from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE, list_notations, parse_arrows
from tdtui.worlds.grid import Cell, World


class _Candidate(NamedTuple):
    layout: Layout
    arrows: dict[Cell, str]


def parse_policy_cells(text: str, world: World) -> tuple[tuple[str, ...], ...]:
    """Return each cell's arrows. Raise InputError if `text` fits `world` in no way, or in two."""
    acting_cells = [world.cell(state) for state in world.accepts_arrow.nonzero()[0].tolist()]
    required_cells = [cell for cell in acting_cells if world.needs_arrow[world.to_state(cell)]]
    candidates: list[_Candidate] = []
    error = None
    try:
        for layout in generate_layouts(text, world):
            try:
                candidates += _parse_layout(layout, world, acting_cells, required_cells)
            except InputError as cell_error:
                error = cell_error
    except InputError as shape_error:
        error = shape_error
    if error and not candidates:
        raise error
    first, *others = candidates
    for other in others:
        for cell in required_cells:
            if first.arrows[cell] != other.arrows[cell]:
                raise _make_ambiguity_error(first, other, cell)
    return tuple(
        tuple(first.arrows.get((row, column), "") for column in range(world.width))
        for row in range(world.height)
    )


def _parse_layout(
    layout: Layout, world: World, acting_cells: list[Cell], required_cells: list[Cell]
) -> list[_Candidate]:
    """Parse `layout` in each notation that fits. Each of `required_cells` must have an arrow."""
    required_tokens = set()
    for row, column in required_cells:
        token = layout[row].cells[column]
        if not token:
            raise _make_missing_arrow_error(layout, (row, column))
        required_tokens.add(token)
    tokens = {(row, column): layout[row].cells[column] for row, column in acting_cells}
    candidates = []
    for notation in list_notations(required_tokens, world.actions):
        parsed = {token: parse_arrows(token, notation) for token in set(tokens.values())}
        arrows = {}
        for (row, column), token in tokens.items():
            arrows[row, column] = "" if token == world.rows[row][column] else parsed[token]
        missing_cell = next((cell for cell in required_cells if not arrows[cell]), None)
        if missing_cell is None:
            candidates.append(_Candidate(layout, arrows))
    if missing_cell and not candidates:
        raise _make_missing_arrow_error(layout, missing_cell)
    return candidates


def _make_missing_arrow_error(layout: Layout, cell: Cell) -> InputError:
    row, column = cell
    token = layout[row].cells[column]
    advice = "Use ^ > v <, or a move's name."
    if token.isdecimal():
        advice = f"Programs number their actions differently. {advice}"
    return InputError(
        f"line {layout[row].line_number} has {format_repr(token) if token else 'nothing'} "
        f"for the cell ({row},{column}), which needs an arrow. {advice}"
    )


def _make_ambiguity_error(first: _Candidate, second: _Candidate, cell: Cell) -> InputError:
    """Build the error for a `cell` that the candidates `first` and `second` parse differently."""
    row, column = cell
    first_token, second_token = (
        candidate.layout[row].cells[column] for candidate in (first, second)
    )
    first_moves, second_moves = (
        [move for move, arrow in ARROW_BY_MOVE.items() if arrow in candidate.arrows[cell]]
        for candidate in (first, second)
    )
    if first_token == second_token:
        fix = f"Write {'/'.join(first_moves)} or {'/'.join(second_moves)} instead."
    else:
        fix = "Put a comma between each two cells."
    first_meaning, second_meaning = (
        f"a tie of {' and '.join(moves)}" if len(moves) > 1 else f"the move {moves[0]}"
        for moves in (first_moves, second_moves)
    )
    return InputError(
        f"line {first.layout[row].line_number} is ambiguous at {format_repr(first_token)}: "
        f"the cell ({row},{column}) can be {first_meaning}, or {second_meaning}. {fix}"
    )
