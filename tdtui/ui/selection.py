"""What the user has selected on the main screen."""

from typing import Literal

from tdtui.errors import InputError
from tdtui.rendering.views import VALUES, View, is_drawn_as_slices, list_available_views
from tdtui.settings import WORLD_OVERRIDE_KEYS, find_differing_settings
from tdtui.ui.session_state import SessionState
from tdtui.worlds.grid import Cell, World
from tdtui.worlds.overrides import EffectiveSettings

type Mode = Literal["settings", "grid", "drive", "edit"]  # what the arrow keys control


class Selection:
    """The selected mode, lane, view, graph, setting and cell of a session."""

    def __init__(self, session: SessionState) -> None:
        self._session = session
        self.mode: Mode = "settings"
        self.lane_index = 0  # the lane whose settings and last step are shown
        self.view: View = VALUES
        self.graph: str | None = None  # the measure whose curve is enlarged
        self.setting_key = "algo"
        # A grid's row and column, which survive a resize. In any other MDP, a state and an action.
        self.cursor: Cell = 0, 0
        self.pinned_state: int | None = None  # its slice is shown, and not the agent's
        self.move_cursor_to_state(session.run.lanes[0].state)

    @property
    def cursor_state(self) -> int:
        world = self._session.run.world
        return world.to_state(self.cursor) if isinstance(world, World) else self.cursor[0]

    @property
    def settings(self) -> EffectiveSettings:
        """The selected lane's settings, as the panel shows them."""
        return EffectiveSettings(self._session.run.world, self._session.lane.settings)

    @property
    def is_on_world_override(self) -> bool:
        """Whether the arrow keys change the slip or the step reward."""
        return self.mode == "settings" and self.setting_key in WORLD_OVERRIDE_KEYS

    @property
    def setting_keys(self) -> list[str]:
        """The selectable settings. Uncommon ones come last, unless the lanes differ in them."""
        settings = self.settings
        differing_keys = find_differing_settings(self._session.variants)
        return sorted(
            settings.used_keys,
            key=lambda key: not (settings.get_setting(key).is_common or key in differing_keys),
        )

    def clamp_to_run(self) -> None:
        """Reset whatever no longer exists, since a seek can change the world and the lanes."""
        run = self._session.run
        self.lane_index = min(self.lane_index, len(run.lanes) - 1)
        world, (row, column) = run.world, self.cursor
        height, width = (
            (world.height, world.width) if isinstance(world, World) else world.table.shape
        )
        self.cursor = min(row, height - 1), min(column, width - 1)
        if self.pinned_state is not None and (
            not is_drawn_as_slices(world) or self.pinned_state >= world.state_count
        ):
            self.pinned_state = None
        if self.setting_key not in self.settings.used_keys:
            self.setting_key = "algo"
        if self.view not in list_available_views(run.lanes):
            self.view = VALUES

    def show_view(self, view: View) -> None:
        self.view = view
        self.graph = None

    def select_setting(self, key: str) -> None:
        self.setting_key = key

    def move_cursor(self, cell: Cell) -> None:
        """Move the cursor to `cell`, or to the nearest cell inside the grid."""
        self.cursor = max(0, cell[0]), max(0, cell[1])
        self.clamp_to_run()

    def move_cursor_to_state(self, state: int) -> None:
        world, self.pinned_state = self._session.run.world, None
        self.cursor = world.cell(state) if isinstance(world, World) else (state, self.cursor[1])

    def require_values_at_cursor(self) -> None:
        """Raise InputError if no action can be taken from the cursor's state."""
        world, state = self._session.lane.world, self.cursor_state
        if not world.table.is_actionable[state]:
            name = self.cursor if isinstance(world, World) else world.format_state(state)
            raise InputError(f"no agent acts from {name}, so it has no values.")
