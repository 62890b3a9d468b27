"""The built-in kinds of cell, and what each does to an agent that enters it.

A new kind needs a row in `CELL_KINDS`. If no combination of the flags describes its effect, it
also needs a rule in `transition_builder.build_transition_table`.
"""

from dataclasses import dataclass

START, GOAL, FLOOR, WALL, CLIFF, HOLE, FORBIDDEN = "SG.#CHX"


@dataclass(frozen=True)
class CellKind:
    symbol: str
    name: str  # in legends and the editor
    reward_key: str | None  # the key under [rewards] for a step that ends here, if it has one
    noun: str  # for counts: "3 cliff cells"
    noun_phrase: str  # for sentences: "the cliff"
    is_terminal: bool = False  # the episode terminates here: on entering it, unless `is_exit`
    is_exit: bool = False  # its reward and termination take one more step, the action "exit"
    destination: tuple[int, int] | None = None  # a teleport: every action leads to this cell
    blocks_movement: bool = False  # a move into it leaves the agent where it was
    resets_to_start: bool = False  # entering it moves the agent to a start; the episode continues
    is_fall: bool = False  # entering it counts toward the `falls` measure
    is_hazard: bool = False  # the agent should avoid it, so it never stands in for a missing goal

    @property
    def is_occupiable(self) -> bool:
        """Whether the cell can be the next state of a transition."""
        return not (self.blocks_movement or self.resets_to_start)

    @property
    def is_actionable(self) -> bool:
        """Whether an agent takes actions from the cell."""
        return self.is_occupiable and (self.is_exit or not self.is_terminal)

    @property
    def is_rewarded_on_leaving(self) -> bool:
        """Whether its reward and outcome belong to the step from it, whatever the action."""
        return self.is_exit or self.destination is not None

    @property
    def has_moves(self) -> bool:
        """Whether an agent chooses a direction in the cell, so that a policy has an arrow there."""
        return self.is_actionable and not self.is_rewarded_on_leaving


# By symbol, in the order in which messages and the editor list them.
CELL_KINDS = {
    kind.symbol: kind
    for kind in (
        CellKind(START, "start", "step", "start", "the start"),
        CellKind(GOAL, "goal", "goal", "goal", "the goal", is_terminal=True),
        CellKind(FLOOR, "floor", "step", "floor cell", "the floor"),
        CellKind(WALL, "wall", None, "wall", "a wall", blocks_movement=True),
        CellKind(
            CLIFF, "cliff", "cliff", "cliff cell", "the cliff",
            resets_to_start=True, is_fall=True, is_hazard=True,
        ),
        CellKind(
            HOLE, "hole", "hole", "hole", "a hole",
            is_terminal=True, is_fall=True, is_hazard=True,
        ),
        CellKind(
            FORBIDDEN, "forbidden", "forbidden", "forbidden cell", "a forbidden cell",
            is_hazard=True,
        ),
    )
}  # fmt: skip

SYMBOL_BY_KIND = {kind.name: kind.symbol for kind in CELL_KINDS.values()}
