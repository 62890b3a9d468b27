"""The editor's state: the brush, the world's version history, and which versions are saved."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from tdtui.timeline.edits import Change, EditWorld
from tdtui.timeline.run import Run
from tdtui.worlds.grid import WALL, Cell, World
from tdtui.worlds.load import BUILTIN_WORLDS
from tdtui.worlds.mdp import MDP
from tdtui.worlds.policy_grid import PolicyGrid
from tdtui.worlds.transitions import BoolArray
lazy from tdtui.worlds.editing import WindAxis
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

MAX_LIVE_EDIT_CELLS = 2_500  # up to this size, a world is rebuilt and checked within one frame


@dataclass
class Version:
    """A world's node in the undo history."""

    world: MDP
    before: MDP | None = None  # the undo target
    after: MDP | None = None  # the redo target


@dataclass
class PaintedPolicy:
    """A policy that the user is painting, with its undo history and saved versions."""

    versions: list[PolicyGrid]  # the first is the policy before any stroke
    previous_setting: str = "own"  # the `policy` setting that undoing the first stroke restores
    redo_stack: list[PolicyGrid] = field(default_factory=list)
    path: Path | None = None
    saved: set[tuple[tuple[str, ...], ...]] = field(default_factory=set)  # rows of saved versions

    @property
    def arrows(self) -> PolicyGrid:
        """The current version of the policy."""
        return self.versions[-1]

    @property
    def is_unsaved(self) -> bool:
        return len(self.versions) > 1 and self.arrows.rows not in self.saved

    def to_action_mask(self, world: World) -> BoolArray:
        """Return a [state, action] mask for display, all False if `world` has another size."""
        rows = self.arrows.rows
        if (len(rows), len(rows[0])) != (world.height, world.width):
            return np.zeros(world.table.shape, bool)
        cells = np.array(rows).ravel()
        columns = [np.strings.find(cells, ARROW_BY_MOVE[action]) >= 0 for action in world.actions]
        return np.asarray(np.stack(columns, axis=1) & world.accepts_arrow[:, None])


def _list_worlds(run: Run) -> list[MDP]:
    """Return the initial world of `run` and the world of each of its edits."""
    edited = (entry.edit.world for entry in run.all_edits if isinstance(entry.edit, EditWorld))
    return [run.initial_world, *edited]


def resolve_path(path: Path) -> str:
    return os.path.realpath(path)


class Editor:
    """Editor state. Undo starts from the displayed world, so it stays valid after any seek."""

    def __init__(self, run: Run) -> None:
        self.is_panel_focused = False  # if True, arrow keys go to the properties, not the grid
        self.selected_property = ""  # the key of a property
        self.clicked_cell: Cell | None = None
        self.brush = WALL
        self.is_pen_down = False  # if True, arrow keys also paint
        self.has_long_moves = False  # if True, arrow keys move several cells
        self.wind_directions: dict[WindAxis, str] = {}  # most recently selected
        self.painted_policy: PaintedPolicy | None = None
        self.is_painting_policy = False

        worlds, name = _list_worlds(run), run.initial_world.name
        # Keyed by identity: painting and erasing a wall gives an equal world but a new version.
        self._versions = {id(worlds[0]): Version(worlds[0])}
        for before, world in pairwise(worlds):
            self._link_versions(before, world)
        self.edited_world = worlds[-1]  # after a rewind, this is not the displayed world
        self.path = None if name in BUILTIN_WORLDS or name.startswith("gym:") else Path(name)
        self.legend: Sequence[str] | None = None  # the --legend that `path` was read with
        # The worlds that each file is known to contain, by resolved path.
        self.files = {resolve_path(self.path) if self.path else "": worlds}

    def has_version(self, world: MDP) -> bool:
        return id(world) in self._versions

    def close(self) -> None:
        """Reset the focus and the input modes. The undo history is kept."""
        self.clicked_cell = None
        self.is_panel_focused = self.is_painting_policy = False
        self.is_pen_down = self.has_long_moves = False

    @property
    def policy(self) -> PaintedPolicy | None:
        """Return the painted policy while policy painting is active, otherwise None."""
        return self.painted_policy if self.is_painting_policy else None

    @property
    def has_unsaved_policy(self) -> bool:
        return self.painted_policy is not None and self.painted_policy.is_unsaved

    @property
    def has_unsaved_world(self) -> bool:
        return not self.is_saved(self.edited_world)

    def is_saved(self, world: MDP) -> bool:
        """Return whether a known file contains a world equal to `world`."""
        return any(world in worlds for worlds in self.files.values())

    def mark_opened(self, path: Path, world: MDP) -> None:
        """Make `path`, which contains `world`, the only known file and the save target."""
        self.path, self.files = path, {resolve_path(path): [world]}

    def restore_edited_world(self, world: MDP) -> None:
        """Make `world` the most recently edited world, and mark every version as unsaved."""
        self.files = {}
        if world != self.edited_world:
            self.record_edit(self.edited_world, world)

    def mark_run_saved(self, run: Run, path: Path) -> None:
        """Record that the saved run at `path` contains the worlds and policies of `run`."""
        self.files[resolve_path(path)] = _list_worlds(run)
        policies = [variant.policy for variant in run.initial_variants]
        policies += [
            str(entry.edit.value) for entry in run.all_edits if isinstance(entry.edit, Change)
        ]
        if self.painted_policy and self.painted_policy.arrows.text in policies:
            self.painted_policy.saved.add(self.painted_policy.arrows.rows)

    def get_version(self, world: MDP) -> Version:
        """Return the undo history node of `world`, creating it if necessary."""
        return self._versions.setdefault(id(world), Version(world))

    def record_edit(self, before: MDP, world: MDP) -> None:
        """Record an edit from `before` to `world`, which becomes the most recently edited world."""
        self._link_versions(before, world)
        self.edited_world = world

    def _link_versions(self, before: MDP, world: MDP) -> None:
        self.get_version(before).after = world
        self.get_version(world).before = before
