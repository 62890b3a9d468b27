"""A learned table of states by actions as a matplotlib plot, for a world that has no grid."""

import numpy as np
lazy from matplotlib.axes import Axes

from tdtui.experiments.plots import GridPlot
from tdtui.formatting import format_to_width, sanitize_text
from tdtui.rendering.styles import LIGHT
from tdtui.worlds.mdp import MDP

_MAX_ROWS, _MAX_COLUMNS = 16, 8
_MAX_LABEL_LENGTH = 18
ROW_HEIGHT = 0.22  # inches


def select_states(world: MDP, grid: GridPlot) -> tuple[list[int], str]:
    """Return the states to draw, and a note on the selection if they are not all."""
    states = np.flatnonzero(world.table.is_actionable & world.table.is_reachable).tolist()
    if len(states) <= _MAX_ROWS:
        return states, ""
    if grid.path and len(grid.path.actions) > 1:
        shown = list(grid.path.states[:-1][:_MAX_ROWS])
        return shown, f"{len(shown)} of {len(states):,} states, along the greedy path"
    return states[:_MAX_ROWS], f"the first {_MAX_ROWS} of {len(states):,} states"


def draw_value_table(axes: Axes, world: MDP, grid: GridPlot, width: float) -> str:
    """Draw the values of `grid` on `axes`, of `width` inches, with the greedy ones in bold.

    Return a note on what was omitted.
    """
    tables, colour = grid.tables, LIGHT.series[grid.colour_index]
    states, note = select_states(world, grid)
    headings = ["V"] if tables.has_state_values else world.actions[:_MAX_COLUMNS]
    if len(world.actions) > _MAX_COLUMNS and not tables.has_state_values:
        note = "; ".join(filter(None, [note, f"the first {_MAX_COLUMNS} actions"]))
    font_size = min(8, 15 * width / (min(len(world.actions), _MAX_COLUMNS) + 2))
    for row, state in enumerate(states):
        is_available = world.table.is_available[state]
        preferences = np.where(is_available, tables.action_preferences[state], -np.inf)
        has_policy = not tables.has_state_values and tables.visits[state].any()
        for column in range(len(headings)):
            if not (tables.has_state_values or is_available[column]):
                continue
            is_greedy = has_policy and preferences[column] == preferences.max()
            axes.text(
                column,
                row,
                format_to_width(tables.values[state, column], 5),
                ha="center",
                va="center",
                size=font_size,
                weight="bold" if is_greedy else "normal",
                color=colour if is_greedy else LIGHT.foreground,
            )
    axes.hlines(np.arange(len(states)) - 0.5, -0.5, len(headings) - 0.5, LIGHT.panel, lw=0.8)
    axes.set(xlim=(-0.5, len(headings) - 0.5), ylim=(len(states) - 0.5, -0.5))
    axes.set_xticks(range(len(headings)), [*map(_shorten_label, headings)])
    axes.set_yticks(range(len(states)), [_shorten_label(world.format_state(S)) for S in states])
    axes.xaxis.tick_top()
    axes.tick_params(length=0, labelsize=font_size, labelcolor=LIGHT.dim)
    axes.spines[:].set_visible(False)
    return note


def _shorten_label(name: str) -> str:
    name = sanitize_text(name)
    return name if len(name) <= _MAX_LABEL_LENGTH else f"{name[: _MAX_LABEL_LENGTH - 1]}…"
