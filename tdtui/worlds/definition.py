"""A grid world's rules, as its author states them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from tdtui.worlds.cell_kinds import CELL_KINDS, GOAL, CellKind
from tdtui.worlds.names import strip_directories

MAX_SIDE_LENGTH = 256

MOVE_OFFSETS = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
    "stay": (0, 0),
}

# The actions of a world with this many moves, in their order.
MOVE_SETS = {2: ("left", "right"), 4: tuple(MOVE_OFFSETS)[:4], 8: tuple(MOVE_OFFSETS)[:8]}

# The only action of an exit cell has this index. Its other indices have the same outcome.
EXIT_ACTION = 0

Cell = tuple[int, int]


@dataclass(frozen=True)
class RandomReward:
    """A discrete reward distribution, sampled on each step."""

    values: tuple[float, ...]
    probabilities: tuple[float, ...]

    @property
    def is_uniform(self) -> bool:
        """Whether all values have equal probability."""
        return set(self.probabilities) == {1 / len(self.values)}

    def __float__(self) -> float:
        """Return the mean, so that float(reward) is the expectation of any Reward."""
        pairs = zip(self.values, self.probabilities, strict=True)
        return math.fsum(value * probability for value, probability in pairs)


Reward = float | RandomReward


@dataclass(frozen=True)
class Rewards:
    """The reward of a step, by the kind of cell where it ends. One applies, never a sum."""

    step: Reward = -1.0
    goal: Reward = -1.0
    forbidden: Reward = -10.0
    cliff: Reward = -100.0
    hole: Reward = -100.0
    edge: Reward | None = None  # None: a bump has the reward of the cell where it ends
    wall: Reward | None = None

    @property
    def by_key(self) -> dict[str, Reward | None]:
        """Every reward, by its key under [rewards]."""
        return {key: getattr(self, name) for key, name in REWARD_ATTRIBUTE_BY_KEY.items()}


# Each key under [rewards] in a TOML file, and the attribute of Rewards that holds its value.
REWARD_ATTRIBUTE_BY_KEY = {
    "step": "step",
    "goal": "goal",
    "forbidden": "forbidden",
    "cliff": "cliff",
    "hole": "hole",
    "edge": "edge",
    "wall": "wall",
}


@dataclass(frozen=True)
class Wind:
    """Pushes an agent that leaves column (or row) i by strengths[i] cells."""

    direction: str
    axis: Literal["column", "row"]
    strengths: tuple[int, ...]


@dataclass(frozen=True)
class Symbol:
    """A user-defined kind of cell."""

    letter: str
    reward: Reward
    is_terminal: bool = False
    name: str = ""
    destination: Cell | None = None  # for a teleport, where every action from it leads
    inherits_reward: bool = False  # it has no reward of its own, so `reward` is the step's

    @property
    def cell_kind(self) -> CellKind:
        name = self.name or self.letter
        noun_phrase = self.name or ("the teleport" if self.destination else "the cell")
        return CellKind(
            self.letter, name, None, name, noun_phrase,
            is_terminal=self.is_terminal, destination=self.destination,
        )  # fmt: skip


@dataclass(frozen=True)
class MapChange:
    """After `step` steps of a run, `rows` replace the map. All other rules stay the same."""

    step: int
    rows: tuple[str, ...]


class Transition(NamedTuple):
    """One outcome of an action, in a world with an explicit transition table."""

    probability: float
    next_state: int
    reward: float
    landing_state: int  # differs from next_state when a cliff sends the agent back
    slipped: bool
    bumped: bool


# By state, then action. A state that no agent acts from has no actions.
Transitions = tuple[tuple[tuple[Transition, ...], ...], ...]


@dataclass(frozen=True)
class WorldDefinition:
    name: str
    rows: tuple[str, ...]  # one symbol a cell
    title: str = ""
    description: str = ""
    move_count: int = 4  # a key of MOVE_SETS
    can_stay: bool = False
    winds: tuple[Wind, ...] = ()
    gusts: float = 0.0  # probability that a wind is one weaker or one stronger, half each
    slip: float = 0.0  # probability of moving sideways, half to each side
    rewards: Rewards = Rewards()
    symbols: tuple[Symbol, ...] = ()
    is_goal_terminal: bool = True
    has_exits: bool = False  # whether every terminal cell is an exit: see CellKind.is_exit
    changes: tuple[MapChange, ...] = ()  # the schedule, by increasing step
    defaults: Mapping[str, float | int | str] = field(default_factory=dict, hash=False)
    # A Gymnasium environment's own table. It decides every step; slip and rewards only describe it.
    transitions: Transitions | None = field(default=None, hash=False, repr=False)
    # How the parser resolved ambiguities in the file. Never saved.
    parse_warnings: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def base_name(self) -> str:
        return strip_directories(self.name)

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def size(self) -> int:
        return self.height * self.width

    @cached_property
    def actions(self) -> tuple[str, ...]:
        """The name of each action, in index order."""
        moves = MOVE_SETS[self.move_count]
        return (*moves, "stay") if self.can_stay else moves

    @cached_property
    def cell_kinds(self) -> dict[str, CellKind]:
        """By symbol, the built-in kinds as this world configures them, then its own."""
        goal = replace(CELL_KINDS[GOAL], is_terminal=self.is_goal_terminal)
        custom_kinds = {symbol.letter: symbol.cell_kind for symbol in self.symbols}
        return {
            symbol: replace(kind, is_exit=True) if self.has_exits and kind.is_terminal else kind
            for symbol, kind in (CELL_KINDS | {GOAL: goal} | custom_kinds).items()
        }

    @cached_property
    def used_cell_kinds(self) -> tuple[CellKind, ...]:
        """The kinds that occur on the map, in the order of `cell_kinds`."""
        used_symbols = set("".join(self.rows))
        return tuple(kind for kind in self.cell_kinds.values() if kind.symbol in used_symbols)

    @cached_property
    def terminal_symbols(self) -> frozenset[str]:
        """The symbols of the cells where an episode terminates."""
        return frozenset(kind.symbol for kind in self.cell_kinds.values() if kind.is_terminal)

    @cached_property
    def reward_by_symbol(self) -> dict[str, Reward]:
        """By symbol, the reward for entering such a cell, or for leaving an exit or teleport."""
        return {
            kind.symbol: getattr(self.rewards, REWARD_ATTRIBUTE_BY_KEY[kind.reward_key])
            for kind in CELL_KINDS.values()
            if kind.reward_key
        } | {symbol.letter: symbol.reward for symbol in self.symbols}

    @cached_property
    def goal_symbols(self) -> frozenset[str]:
        """G or, on a map without one, the user-defined terminal symbols with the highest reward."""
        terminal_kinds = [kind for kind in self.used_cell_kinds if kind.is_terminal]
        candidates = [kind.symbol for kind in terminal_kinds if not kind.is_hazard]
        if not candidates or any(GOAL in row for row in self.rows):
            return frozenset(GOAL)
        rewards = self.reward_by_symbol
        best_reward = max(float(rewards[kind.symbol]) for kind in terminal_kinds)
        return frozenset(symbol for symbol in candidates if float(rewards[symbol]) == best_reward)

    @cached_property
    def has_goal(self) -> bool:
        return any(kind.symbol in self.goal_symbols for kind in self.used_cell_kinds)

    def get_cell_kind(self, cell: Cell) -> CellKind:
        return self.cell_kinds[self.rows[cell[0]][cell[1]]]

    def get_state_kind(self, state: int) -> CellKind:
        return self.get_cell_kind(self.cell(state))

    def cell(self, state: int) -> Cell:
        """Convert `state` to (row, column)."""
        return divmod(int(state), self.width)

    def to_state(self, cell: Cell) -> int:
        return cell[0] * self.width + cell[1]
