"""A policy as arrows on a map: what a policy file, a setting and a saved run all hold."""

from dataclasses import dataclass

from tdtui.errors import InputError
from tdtui.formatting import format_count, format_repr, sanitize_line
from tdtui.worlds.grid import FLOOR, MAX_SIDE_LENGTH, World
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE, parse_arrows
lazy from tdtui.worlds.transitions import BoolArray

_MOVE_BY_ARROW = {arrow: move for move, arrow in ARROW_BY_MOVE.items()}
_NO_ARROW = "."


@dataclass(frozen=True)
class PolicyGrid:
    name: str
    rows: tuple[tuple[str, ...], ...]  # each cell's arrows: none, one, or several that tie

    @classmethod
    def from_action_mask(cls, name: str, world: World, chosen: BoolArray) -> PolicyGrid:
        """Build a policy from `chosen`, a boolean mask indexed [state, action]."""
        cells = [""] * world.size
        for state, action in zip(*chosen.nonzero(), strict=True):
            if world.accepts_arrow[state]:
                cells[state] += ARROW_BY_MOVE[world.actions[action]]
        starts = range(0, world.size, world.width)
        rows = (tuple(map(parse_arrows, cells[start : start + world.width])) for start in starts)
        return cls(sanitize_line(name), tuple(rows))

    @classmethod
    def from_text(cls, text: str) -> PolicyGrid:
        """Parse `text` in the format of the `text` property."""
        name, *lines = text.split("\n")
        rows = [line.split() for line in lines]
        widths = {len(row) for row in rows}
        used = set("".join(lines)) - {" ", _NO_ARROW}
        is_grid = (
            len(widths) == 1
            and 1 <= min(widths) <= MAX_SIDE_LENGTH
            and len(rows) <= MAX_SIDE_LENGTH
        )
        if not is_grid or not used <= _MOVE_BY_ARROW.keys():
            raise InputError(
                f"the policy {format_repr(name)} must be 1 to {MAX_SIDE_LENGTH} rows of arrows, "
                "all of one length."
            )
        return cls(sanitize_line(name), tuple(tuple(map(parse_arrows, row)) for row in rows))

    @property
    def text(self) -> str:
        """The name and then the rows, which `from_text` reads back with no file or world."""
        lines = (" ".join(cell or _NO_ARROW for cell in row) for row in self.rows)
        return "\n".join([self.name, *lines])

    def to_action_mask(self, world: World) -> BoolArray:
        """Return the chosen actions as a mask [state, action]. Raise InputError unless it fits
        `world`.

        A state that needs no arrow and has none gets every action.
        """
        self._check_size(world)
        chosen = world.table.is_available | ~world.table.is_actionable[:, None]
        for state, cell in enumerate(cell for row in self.rows for cell in row):
            location = world.format_state(state)
            if world.needs_arrow[state] and not cell:
                raise self._make_mismatch_error(
                    f"it has no arrow at {location}. Put one in each cell where an agent can stand."
                )
            if not cell or not world.accepts_arrow[state]:
                continue
            moves = [_MOVE_BY_ARROW[arrow] for arrow in cell]
            for move in moves:
                if move not in world.actions:
                    raise self._make_mismatch_error(
                        f"it says {move} at {location}, "
                        f"but this world's moves are {', '.join(world.actions)}."
                    )
            if world.has_moves[state]:
                chosen[state] = [action in moves for action in world.actions]
        return chosen

    def to_map_text(self, world: World) -> str:
        """Format as a policy file for `world`. Spaces separate cells if any has several arrows."""
        self._check_size(world)
        rows = [list(row) for row in world.rows]
        for state in world.accepts_arrow.nonzero()[0].tolist():
            row, column = world.cell(state)
            rows[row][column] = self.rows[row][column] or FLOOR
        cell_width = max(len(cell) for row in rows for cell in row)
        separator = " " if cell_width > 1 else ""
        lines = (separator.join(cell.ljust(cell_width) for cell in row).rstrip() for row in rows)
        return "\n".join(lines) + "\n"

    def _check_size(self, world: World) -> None:
        """Raise InputError unless this policy has the height and width of `world`."""
        height, width = len(self.rows), len(self.rows[0])
        if (height, width) != (world.height, world.width):
            raise self._make_mismatch_error(
                f"it has {format_count(height, 'row')} of {format_count(width, 'cell')}, "
                f"and the map has {world.height} of {world.width}."
            )

    def _make_mismatch_error(self, cause: str) -> InputError:
        return InputError(f"the policy {self.name} does not fit the map: {cause}")
