"""Converts a layer and an overlay from an MDP's states to the cells of one slice.

The grid's drawing functions then apply unchanged.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdtui.learning.step_record import Step
from tdtui.rendering.board.overlay import BoardOverlay
from tdtui.rendering.slicing import NO_STATE, Slicing
from tdtui.rendering.views import Layer, to_bitmask
from tdtui.solver.path import GreedyPath
from tdtui.worlds.grid import World
from tdtui.worlds.transitions import REACHED_GOAL, TERMINAL

_MAX_PATH_LENGTH = 500  # steps that are searched for the end of the episode


@dataclass(frozen=True)
class Plane(World):
    """The cells of a slice, as an empty grid. Its actions are `Slicing.action_marks`."""

    action_marks: tuple[str, ...] = ()

    @cached_property
    def actions(self) -> tuple[str, ...]:
        return self.action_marks


class SliceProjection:
    def __init__(self, slicing: Slicing, slice_index: int) -> None:
        self.slicing, self.slice_index = slicing, slice_index
        self.states = slicing.list_states(slice_index)

    def contains(self, state: int) -> bool:
        return bool(self.slicing.slice_indices[state] == self.slice_index)

    def to_cell_index(self, state: int) -> int:
        return int(self.slicing.cell_indices[state])

    def _project_states(self, states: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.to_cell_index(state) for state in states if self.contains(state))

    def _project_array[T: np.generic](
        self, array: np.typing.NDArray[T], fill: float
    ) -> np.typing.NDArray[T]:
        projected = array[self.states]
        projected[self.states == NO_STATE] = fill
        return projected

    def project_layer(self, layer: Layer) -> Layer:
        action_values, outliers, optimal = (
            layer.action_values,
            layer.is_outlier,
            layer.optimal_arrows,
        )
        return replace(
            layer,
            values=self._project_array(layer.values, np.nan),
            arrows=self._project_array(layer.arrows, 0),
            action_values=None
            if action_values is None
            else self._project_array(action_values, np.nan),
            is_outlier=None if outliers is None else self._project_array(outliers, False),
            optimal_arrows=None if optimal is None else self._project_array(optimal, 0),
        )

    def _project_step(self, step: Step) -> Step:
        S, S2 = self.to_cell_index(step.S), self.to_cell_index(step.S2)
        # Any termination counts as a goal, but only an unusual reward gets the goal's animation.
        events = step.events if self.slicing.usual_reward < step.R else step.events & ~REACHED_GOAL
        return replace(step, S=S, S2=S2, landing_state=S2, events=events)

    def project_overlay(self, overlay: BoardOverlay) -> BoardOverlay:
        """Return the marks of `overlay` that lie in this slice, with no path."""
        agent, step, moves = overlay.agent, overlay.step, self.slicing.moves
        if agent is not None and not self.contains(find_displayed_state(overlay)):
            agent = step = None
        return BoardOverlay(
            agent=None if agent is None else self.to_cell_index(agent),
            step=self._project_step(step) if step else None,
            trail=tuple(
                self._project_step(step)
                for step in overlay.trail
                if self.contains(step.S) and moves[step.A]
            ),
            updated=tuple(
                item._replace(state=self.to_cell_index(item.state))
                for item in overlay.updated
                if self.contains(item.state)
            ),
            tags={
                self.to_cell_index(state): tag
                for state, tag in overlay.tags.items()
                if self.contains(state)
            },
            framed=self._project_states(overlay.framed),
            successors=self._project_states(overlay.successors),
        )

    def find_path(self, layer: Layer, state: int) -> GreedyPath | None:
        """Return the greedy moves from `state` in this slice, if the policy ends the episode."""
        table, moves = self.slicing.world.table, self.slicing.moves
        if table.has_random_moves or not layer.has_greedy_arrows:
            return None
        action_by_state: dict[int, int] = {}
        while state not in action_by_state and len(action_by_state) < _MAX_PATH_LENGTH:
            bits = int(layer.arrows[state])
            if not bits or (bits.bit_count() > 1 and not layer.lists_ties):
                return None
            action = action_by_state[state] = (bits & -bits).bit_length() - 1
            outcome = table.nominal_outcome[state, action]
            state = int(table.outcomes.next_state[outcome])
            if table.outcomes.events[outcome] & TERMINAL:
                states, actions = [*action_by_state, state], [*action_by_state.values()]
                length = next(
                    (
                        i
                        for i, A in enumerate(actions)
                        if not (moves[A] and self.contains(states[i]))
                    ),
                    len(actions),
                )
                cells = tuple(map(self.to_cell_index, states[: length + 1]))
                return GreedyPath(cells, tuple(actions[:length]), "goal", cells[-1])
        return None


def find_displayed_state(overlay: BoardOverlay) -> int:
    """Return a state in the agent's slice. An episode ends in the slice of its last step."""
    step = overlay.step
    return step.S if step and step.is_terminated else overlay.agent or 0


def select_moves(layer: Layer, moves: tuple[str | None, ...], grid: World) -> Layer:
    """Return the action view's `layer` with the actions of `grid`. `moves` are its own actions."""
    assert layer.action_values is not None and layer.is_outlier is not None
    actions = np.array([moves.index(move) if move in moves else -1 for move in grid.actions])
    exists = actions >= 0
    return replace(
        layer,
        arrows=to_bitmask((layer.arrows[:, None] >> actions.clip(0) & 1 > 0) & exists),
        action_values=np.where(exists, layer.action_values[:, actions], np.nan),
        is_outlier=layer.is_outlier[:, actions],
    )
