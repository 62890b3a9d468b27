"""Any world as a Gymnasium environment, stepped from the same table that the app learns from."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import WrapperSpec
from gymnasium.wrappers import TimeLimit

from tdtui.errors import InputError
from tdtui.worlds.formats.serialization import serialize_world
from tdtui.worlds.grid import World
from tdtui.worlds.load import BUILTIN_WORLDS, load_world
from tdtui.worlds.mdp import MDP
from tdtui.worlds.tabular import TabularMDP
from tdtui.worlds.transitions import TERMINAL

# Grid-v0 is registered before its world is known, so this stands in for the world's limit.
_STEP_LIMIT_PLACEHOLDER = 2**62


class GridEnv(gymnasium.Env[int, int]):
    """An observation is a state's index, and an action is an index into world.actions.

    For a world with named states, `info["action_mask"]` marks the actions that the state has.
    Gymnasium lets an agent take any action, so another one acts as the first of those. That leaves
    the optimal values unchanged.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's own form)

    def __init__(
        self,
        world: World | TabularMDP | str | os.PathLike[str] = "cliff",
        legend: Mapping[str, str] | Sequence[str] | None = None,
        render_mode: str | None = None,
        truncate: bool = True,
    ) -> None:
        """Load `world`. With `truncate`, truncate episodes at its max-steps default, if any."""
        if render_mode not in (None, "ansi"):
            raise InputError(f'render_mode must be "ansi" or None, not {render_mode!r}.')
        self.world = world if isinstance(world, World | TabularMDP) else load_world(world, legend)
        self.render_mode = render_mode
        if isinstance(self.world, World):
            self.nrow, self.ncol = self.world.height, self.world.width
        self.observation_space = spaces.Discrete(self.world.state_count)  # type: ignore[assignment]
        self.action_space = spaces.Discrete(len(self.world.actions))  # type: ignore[assignment]
        self._total_step_count = 0  # across resets, for the world's schedule
        self._update_stage()
        self._step_limit = _get_default_step_limit(self.world) if truncate else None
        self._step_count = 0
        self.s: int | None = None

    def _update_stage(self) -> None:
        """Take the table, `P` and the start distribution from the world's current stage."""
        self._table = self.world.get_stage(self._total_step_count).table
        self._outcomes = self._table.outcomes
        self.initial_state_distrib = np.zeros(self.world.state_count)
        self.initial_state_distrib[self._outcomes.start_states] = self._table.start_probabilities
        vars(self).pop("P", None)

    def _sample_start_state(self) -> int:
        return int(self.np_random.choice(self._outcomes.start_states, p=self._table.start_weights))

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """P[state][action] lists (probability, next state, reward, terminated)."""
        table = self._table
        return {
            S: {
                A: [*map(self._get_outcome, self._get_outcome_range(S, A))]
                for A in range(table.shape[1])
            }
            for S in range(table.shape[0])
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s, self._step_count = self._sample_start_state(), 0
        return self.s, self._make_info(self.s, float(self.initial_state_distrib[self.s]))

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take `action`, and return (next state, reward, terminated, truncated, info)."""
        if self.s is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        action_count = len(self.world.actions)
        if action not in range(action_count):
            raise InputError(
                f"an action is a whole number from 0 to {action_count - 1}, not {action}."
            )
        draw = self.np_random.random()
        for index in self._get_outcome_range(self.s, int(action)):
            draw -= self._outcomes.probability[index]
            if draw < 0:
                break
        probability, self.s, reward, terminated = self._get_outcome(index)
        self._step_count += 1
        self._total_step_count += 1
        if self._total_step_count in self.world.change_steps:
            self._update_stage()
            if not (terminated or self._table.is_actionable[self.s]):  # it is now a wall, say
                self.s = self._sample_start_state()
        truncated = self._step_limit is not None and self._step_count >= self._step_limit
        return self.s, reward, terminated, truncated, self._make_info(self.s, probability)

    def render(self) -> Any:
        """Return the map as text, with @ for the agent, or else the name of the agent's state."""
        if self.render_mode is None:
            return None
        if not isinstance(self.world, World):
            return "" if self.s is None else f"{self.world.format_state(self.s)}\n"
        cells = [list(row) for row in self.world.get_stage(self._total_step_count).rows]
        if self.s is not None:
            row, column = self.world.cell(self.s)
            cells[row][column] = "@"
        return "".join("".join(row) + "\n" for row in cells)

    def trace_header(self) -> dict[str, Any]:
        """Return the fields that a recorder stores, so that its trace opens on this world."""
        return {"directions": list(self.world.actions), "world": serialize_world(self.world)}

    def _make_info(self, state: int, probability: float) -> dict[str, Any]:
        if isinstance(self.world, World):
            return {"prob": probability}
        mask = ~self._table.is_missing[state]
        return {"prob": probability, "action_mask": mask.astype(np.int8)}

    def _get_outcome_range(self, state: int, action: int) -> range:
        """Return the indices of the outcomes of `action`, or of the first that `state` has."""
        table = self._table
        if table.is_missing[state, action]:
            action = int(table.is_available[state].argmax())
        return table.get_outcome_range(state, action)

    def _get_outcome(self, index: int) -> tuple[float, int, float, bool]:
        """Return (probability, next state, reward, terminated) for the outcome at `index`."""
        outcomes = self._outcomes
        return (
            float(outcomes.probability[index]),
            int(outcomes.next_state[index]),
            float(outcomes.reward[index]),
            bool(outcomes.events[index] & TERMINAL),
        )


def register_environments() -> None:
    """Register tdtui/Grid-v0 and tdtui/NAME-v0 for each built-in world, once."""
    if "tdtui/Grid-v0" in gymnasium.registry:
        return
    # The limit is left to Gymnasium's wrapper, so that max_episode_steps can change it.
    entry_point = f"{__name__}:GridEnv"
    gymnasium.register(
        "tdtui/Grid-v0",
        entry_point,
        max_episode_steps=_STEP_LIMIT_PLACEHOLDER,
        additional_wrappers=(WrapperSpec("TimeLimit", f"{__name__}:apply_world_time_limit", {}),),
        kwargs={"truncate": False},
    )
    for name in BUILTIN_WORLDS:
        gymnasium.register(
            f"tdtui/{name}-v0",
            entry_point,
            max_episode_steps=_get_default_step_limit(load_world(name)),
            kwargs={"world": name, "truncate": False},
        )


def apply_world_time_limit(env: gymnasium.Env[int, int]) -> gymnasium.Env[int, int]:
    """Replace the placeholder step limit of `env` (Grid-v0) with its world's, if it has one."""
    if not (
        isinstance(env, TimeLimit)
        and env.spec
        and env.spec.max_episode_steps == _STEP_LIMIT_PLACEHOLDER
    ):
        return env
    limit = _get_default_step_limit(env.get_wrapper_attr("world"))
    return env.env if limit is None else TimeLimit(env.env, limit)


def _get_default_step_limit(world: MDP) -> int | None:
    limit = world.defaults.get("max-steps")
    return None if limit is None else int(limit)
