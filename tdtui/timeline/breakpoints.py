"""Breakpoints, and the parser for their text form."""

import math
import re
import unicodedata
from dataclasses import dataclass

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.formatting import format_significant
from tdtui.settings import MAX_EPISODES
from tdtui.worlds.grid import Cell, World
from tdtui.worlds.mdp import MDP, find_action, find_optional_state, list_stages
lazy from tdtui.worlds.transitions import FELL, REACHED_GOAL

MAX_BREAKPOINTS = 60  # the stepping loop has a bit for each

# By kind: an example of its text form, and when it fires, on a grid.
BREAKPOINT_KINDS = {
    "fall": ("fall", "the agent falls off a cliff or into a hole"),
    "goal": ("goal", "the agent reaches a goal"),
    "explore": ("explore", "the agent makes an exploratory move"),
    "enter": ("enter=2,3", "the agent enters a cell (row, column)"),
    "update": ("update=2,3,up", "a cell's values, or one action's, are updated"),
    "flip": ("flip=2,3", "a cell's greedy action changes"),
    "error": ("error=10", "|δ| is above a value"),
    "episode": ("episode=50", "an episode begins"),
}
_PARAMETERLESS_DESCRIPTIONS = {"fall": "a fall", "goal": "a goal", "explore": "an exploratory move"}
_TEXT_PATTERN = re.compile(r"[\s=:,()]*([^\s=:,()＝：，（]*)\s*[=:,＝：，]?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Breakpoint:
    """A stop condition. It names its state and action, so it survives a resize of a grid."""

    kind: str
    state_name: str | None = None  # as `MDP.format_state` returns it
    action: str | None = None
    value: float | None = None

    @property
    def text(self) -> str:
        """The form that `parse_breakpoint` accepts."""
        value = None if self.value is None else str(self.value).removesuffix(".0")
        state = self.state_name and re.sub(r"^\((\d+,\d+)\)$", r"\1", self.state_name)
        parts = [part for part in (state, self.action, value) if part is not None]
        return f"{self.kind}={','.join(parts)}" if parts else self.kind

    def find_state(self, world: MDP) -> int | None:
        """Return the state that it watches, or None if it watches none that `world` has."""
        return None if self.state_name is None else find_optional_state(world, self.state_name)

    def describe(self, world: MDP) -> str:
        match self.kind:
            case "enter":
                return f"entering {self.state_name}"
            case "update":
                action = f", {self.action}" if self.action else ""
                return f"an update to {self.state_name}{action}"
            case "flip":
                return f"a change of greedy action at {self.state_name}"
            case "error":
                return f"|δ| above {format_significant(self.value or 0.0, 6)}"
            case "episode":
                return f"the start of episode {self.value:,.0f}"
            case "goal" if not isinstance(world, World):
                return "a terminal state"
        return _PARAMETERLESS_DESCRIPTIONS[self.kind]


def list_breakpoint_kinds(world: MDP | None) -> dict[str, tuple[str, str]]:
    """Return the entries of `BREAKPOINT_KINDS` that can fire in `world`, in its own terms."""
    if world is None or isinstance(world, World):  # the editor can add any event to a grid
        return BREAKPOINT_KINDS
    table = world.table
    state = table.outcomes.start_states.item(0)
    name, action = world.format_state(state), world.actions[table.is_available[state].argmax()]
    kinds = BREAKPOINT_KINDS | {
        "goal": ("goal", "the agent reaches a terminal state"),
        "explore": ("explore", "the agent takes an exploratory action"),
        "enter": (f"enter={name}", "the agent enters a state"),
        "update": (f"update={name},{action}", "a state's or an action's value is updated"),
        "flip": (f"flip={name}", "a state's greedy action changes"),
    }
    for kind, event in (("fall", FELL), ("goal", REACHED_GOAL)):
        if not (table.outcomes.events & event).any():
            del kinds[kind]
    return kinds


def _split_kind(text: str) -> tuple[str, str]:
    """Split `text` into a key of `BREAKPOINT_KINDS` and the unparsed text of its arguments."""
    match = _TEXT_PATTERN.fullmatch(text)
    assert match
    kind = unicodedata.normalize("NFKC", match[1]).lower()
    if not kind:
        examples = ", ".join(example for example, _ in BREAKPOINT_KINDS.values())
        raise InputError(f"a breakpoint is one of {examples}.")
    kind = "error" if kind in ("delta", "δ") else kind
    if kind not in BREAKPOINT_KINDS:
        raise make_unknown_name_error("breakpoint", kind, BREAKPOINT_KINDS)
    return kind, match[2].strip()


def parse_breakpoint(text: str, world: MDP | None) -> Breakpoint:
    """Parse `text`, such as `enter=2,3`, and check that it can fire in `world`.

    If `world` is None, a state must be a cell of a grid, and is not validated.
    """
    kind, argument_text = _split_kind(text)
    kinds = list_breakpoint_kinds(world)
    if kind not in kinds:
        raise InputError(
            f"a {kind} breakpoint would never fire in this world. Choose from {', '.join(kinds)}."
        )
    arguments = re.findall(r"[^\s=:,()]+", unicodedata.normalize("NFKC", argument_text).lower())
    try:
        if kind in _PARAMETERLESS_DESCRIPTIONS:
            if not arguments:
                return Breakpoint(kind)
        elif kind == "error":
            (threshold,) = map(float, arguments)
            if 0 <= threshold < math.inf:
                return Breakpoint(kind, value=threshold)
        elif kind == "episode":
            if re.fullmatch(r"\d+(,\d{3})*", ",".join(arguments)):
                return _make_episode_breakpoint(int("".join(arguments)))
        elif world is None or isinstance(world, World):
            row, column = map(int, arguments[:2])
            if len(arguments) <= 2 + (kind == "update"):
                action = arguments[2] if arguments[2:] else None
                if world is None:
                    return Breakpoint(kind, f"({row},{column})", action)
                state = _find_occupiable_state(world, (row, column))
                return make_state_breakpoint(world, kind, state, action)
        elif argument_text:
            return _parse_named_arguments(world, kind, argument_text)
    except InputError:
        raise
    except ValueError:
        pass
    example, description = kinds[kind]
    raise InputError(
        f"cannot read the breakpoint {text!r}. To stop when {description}, write {example}"
    )


def _make_episode_breakpoint(episode: int) -> Breakpoint:
    if not 2 <= episode <= MAX_EPISODES:
        raise InputError(f"a run begins in episode 1, so choose one from 2 to {MAX_EPISODES:,}.")
    return Breakpoint("episode", value=episode)


def _parse_named_arguments(world: MDP, kind: str, text: str) -> Breakpoint:
    """Parse `text` as STATE or, for an update, STATE,ACTION. Either name may contain commas."""
    if kind == "update" and find_optional_state(world, text) is None:
        for comma in reversed([*re.finditer(",", text)][-8:]):
            if (state := find_optional_state(world, text[: comma.start()].strip())) is not None:
                return make_state_breakpoint(world, kind, state, text[comma.end() :].strip())
    return make_state_breakpoint(world, kind, world.find_state(text))


def _find_occupiable_state(world: World, cell: Cell) -> int:
    """Return the state of `cell`. Raise InputError if it is off the map or a wall."""
    row, column = cell
    if not (0 <= row < world.height and 0 <= column < world.width):
        raise InputError(
            f"{cell} is off the map: rows go from 0 to {world.height - 1} "
            f"and columns from 0 to {world.width - 1}."
        )
    cell_kind = world.get_cell_kind(cell)
    if all(stage.get_cell_kind(cell).blocks_movement for stage in world.stages):
        raise InputError(
            f"{cell} is {cell_kind.noun_phrase}, so this would never fire. Choose another cell."
        )
    return world.to_state(cell)


def make_state_breakpoint(
    world: MDP, kind: str, state: int, action_name: str | None = None
) -> Breakpoint:
    """Create a `kind` breakpoint on `state`. Raise InputError if it cannot fire in `world`."""
    name, table = world.format_state(state), world.table
    is_actionable = any(stage.table.is_actionable[state] for stage in list_stages(world))
    if kind != "enter" and not is_actionable:
        raise InputError(
            f"no agent acts from {name}, so it has no values. Try {Breakpoint('enter', name).text}"
        )
    if kind == "flip" and table.is_available[state].sum() == 1:
        raise InputError(f"{name} has only one action, so this would never fire.")
    if kind == "enter" and not isinstance(world, World):
        is_from_elsewhere = table.pair_index // table.shape[1] != state
        if not (table.outcomes.next_state[is_from_elsewhere] == state).any():
            raise InputError(
                f"no step leads to {name} from another state, so this would never fire. "
                f"Try {Breakpoint('update', name).text}"
            )
    if action_name is None:
        return Breakpoint(kind, name)
    return Breakpoint(kind, name, world.actions[find_action(world, state, action_name)])
