"""The effective world of a variant: a grid with its `slip` and `step-reward` settings applied."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import cast

from tdtui.errors import InputError
from tdtui.settings import NO_OVERRIDE, WORLD_OVERRIDE_KEYS, Setting, Settings, SettingValue
from tdtui.worlds.grid import Reward, World
from tdtui.worlds.mdp import MDP
lazy from tdtui.worlds.editing import drop_explicit_transitions
lazy from tdtui.worlds.validation import validate_world

_CACHE_SIZE = 8  # worlds: one for each lane of a race, before and after a change


def get_effective_world[M: MDP](world: M, settings: Settings) -> M:
    """Return `world` as if its file gave the slip and the step reward that `settings` override.

    The result is `world` itself if they change nothing, so applying them twice is harmless. A
    variant that learns from a leader's steps has the leader's world. Raise InputError if `world`
    has no such rules to override.
    """
    overrides = settings.actor.world_overrides
    if not overrides:
        return world
    if not isinstance(world, World):
        raise InputError(
            f"{next(iter(overrides))} applies only to a grid, and {world.name} is a table of "
            "transitions. Change the probabilities or rewards in that table."
        )
    slip = float(overrides.get("slip", world.slip))
    step_reward = overrides.get("step-reward", world.rewards.step)
    if (slip, step_reward) == (world.slip, world.rewards.step):
        return world
    return cast(M, _replace_rules(world, slip, step_reward))


# Cached, since solutions and compiled policies are keyed on the identity of a world's table.
@lru_cache(maxsize=_CACHE_SIZE)
def _replace_rules(world: World, slip: float, step_reward: Reward) -> World:
    """Return a copy of `world` with `slip` and `step_reward`, and no explicit table."""
    try:
        world = drop_explicit_transitions(world)
    except InputError:
        raise InputError(
            f"{world.name} has rules that a map cannot express, so slip and step-reward cannot "
            "override them. Configure it with --gym-arg."
        ) from None
    rewards = replace(world.rewards, step=step_reward)
    return validate_world(replace(world, slip=slip, rewards=rewards))


def _get_own_values(world: MDP) -> dict[str, Reward]:
    """Return the value in `world` of each setting that can override it, by key."""
    if not isinstance(world, World):
        return {}
    return {"slip": world.slip, "step-reward": world.rewards.step}


def drop_edited_overrides(settings: Settings, old: MDP, new: MDP) -> Settings:
    """Return `settings` without the overrides of values that differ between `old` and `new`.

    Otherwise editing a world's slip or step reward would have no effect.
    """
    old_values, new_values = _get_own_values(old), _get_own_values(new)
    edited_keys = [key for key in settings.world_overrides if old_values[key] != new_values[key]]
    if not edited_keys:
        return settings
    leader = drop_edited_overrides(settings.leader, old, new) if settings.leader else None
    return replace(settings.replace_values(dict.fromkeys(edited_keys, NO_OVERRIDE)), leader=leader)


@dataclass(frozen=True)
class EffectiveSettings:
    """`settings` as a panel shows them for `world`: an unset override has the world's value."""

    world: MDP
    settings: Settings

    @property
    def used_keys(self) -> list[str]:
        """`settings.used_keys`, without the overrides if `world` is not a grid."""
        is_grid = isinstance(self.world, World)
        return [key for key in self.settings.used_keys if is_grid or key not in WORLD_OVERRIDE_KEYS]

    def __getitem__(self, key: str) -> SettingValue:
        value = self.settings[key]
        own_value = _get_own_values(self.world).get(key) if value == NO_OVERRIDE else None
        return float(own_value) if isinstance(own_value, int | float) else value

    def get_setting(self, key: str) -> Setting:
        """Return the definition of `key`. An override is common while it is set."""
        setting = self.settings.get_setting(key)
        if key not in WORLD_OVERRIDE_KEYS:
            return setting
        # Courses set the grids with exits as exercises in varying these.
        has_exits = isinstance(self.world, World) and self.world.has_exits
        return replace(setting, is_common=has_exits or key in self.settings.world_overrides)

    def resolve_override(self, key: str) -> Settings:
        """Return `settings` with a number for `key` in place of NO_OVERRIDE, for use in a label."""
        if key not in WORLD_OVERRIDE_KEYS:
            return self.settings
        return self.settings.replace_values({key: self[key]})
