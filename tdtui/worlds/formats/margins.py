"""Strip the numbering and margins that spreadsheets and pandas put around a map."""

from tdtui.formatting import format_count
from tdtui.worlds.formats.delimited import ParseError, SheetRow, is_index_sequence
from tdtui.worlds.formats.legend import EMPTY_SYMBOL, Alphabet
from tdtui.worlds.grid import FLOOR, GOAL, START, WALL


def strip_numbering(rows: list[SheetRow], alphabet: Alphabet) -> tuple[list[SheetRow], list[str]]:
    """Drop row and column numbers from `rows`. Return the remaining rows and any warnings."""
    header, *body = rows
    if not body or not all(row.cells for row in rows):
        return rows, []

    def drop_first_column(rows: list[SheetRow]) -> list[SheetRow]:
        return [SheetRow(row.line_number, row.cells[1:], row.column_offset + 1) for row in rows]

    width = len(body[0].cells) - 1
    corner, numbers = header.cells[:-width], header.cells[-width:]
    corner_is_a_cell = any(cell and alphabet.resolve_symbol(cell) for cell in corner)
    numbered = is_index_sequence(numbers) and is_index_sequence([row.cells[0] for row in body])
    if width > 1 and numbered and len(corner) <= 1 and not corner_is_a_cell:
        return drop_first_column(body), [
            f"Line {header.line_number} and the first column were taken for numbering, "
            "and left out."
        ]
    edges = {
        f"line {header.line_number}": (header.cells, body),
        "the first column": ([row.cells[0] for row in rows], drop_first_column(rows)),
    }
    for name, (edge, rest) in edges.items():
        if len(edge) < 2 or not is_index_sequence(edge):
            continue
        on_edge = set(map(alphabet.resolve_symbol, edge))
        inside = {alphabet.resolve_symbol(cell) for row in rest for cell in row.cells}
        if None in inside or START not in inside or GOAL in on_edge - inside:
            continue  # the rest is no map without it
        if None in on_edge:
            return rest, [f"{name.capitalize()} was taken for numbering, and left out."]
        if len(edge) == 2:  # too common in a real map to refuse
            return rows, [f"{name.capitalize()} was read as cells. If it is numbering, delete it."]
        raise ParseError(
            f"{name} counts {', '.join(edge[:3])}, like a header or an index, but could be cells. "
            "Delete it (in pandas, save with header=False, index=False). "
            "If it is part of the map, put the map in a TOML file.",
            header.line_number,
            1,
        )
    return rows, []


def strip_margin(rows: list[SheetRow], alphabet: Alphabet) -> list[SheetRow]:
    """Drop the empty cells around `rows` if the map has explicit floor or a wall all around.

    Otherwise they are floor.
    """
    filled = [index for index, row in enumerate(rows) if any(row.cells)]
    if not filled or all(all(row.cells) for row in rows):
        return rows
    inner = rows[filled[0] : filled[-1] + 1]
    used = {index for row in inner for index, cell in enumerate(row.cells) if cell}
    left, right = min(used), max(used) + 1
    inner = [
        SheetRow(row.line_number, row.cells[left:right], row.column_offset + left) for row in inner
    ]
    cells = {cell for row in inner for cell in row.cells}
    border = {*inner[0].cells, *inner[-1].cells}
    border.update(cell for row in inner for cell in row.cells[:1] + row.cells[-1:])
    has_explicit_floor = EMPTY_SYMBOL not in cells and FLOOR in map(alphabet.resolve_symbol, cells)
    walled_in = set(map(alphabet.resolve_symbol, border)) == {WALL}
    return inner if has_explicit_floor or walled_in else rows


def describe_empty_edges(rows: list[SheetRow]) -> list[str]:
    """Return a warning about outer rows and columns of `rows` that are empty but count as floor."""
    filled_rows = [any(row.cells) for row in rows]
    filled_columns = [any(column) for column in zip(*(row.cells for row in rows), strict=True)]
    if not any(filled_rows):
        return []
    sides = [
        (filled_rows.index(True), "empty row", "at the top"),
        (filled_rows[::-1].index(True), "empty row", "at the bottom"),
        (filled_columns.index(True), "empty column", "on the left"),
        (filled_columns[::-1].index(True), "empty column", "on the right"),
    ]
    descriptions = [
        f"{format_count(line_count, noun)} {side}" for line_count, noun, side in sides if line_count
    ]
    if not descriptions:
        return []
    return [
        f"Taken for floor: {', '.join(descriptions)}. "
        "If that is only a margin, delete it, or write . in every floor cell."
    ]
