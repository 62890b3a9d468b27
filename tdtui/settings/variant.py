"""One variant: an algorithm, and a value for every setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from tdtui.algorithms import VERSIONS, Algorithm, register_algorithm
from tdtui.settings.definitions import (
    ALGORITHM_SPECIFIC_KEYS,
    SETTINGS,
    WORLD_OVERRIDE_KEYS,
    find_setting,
    get_parameter_key,
    get_rule_settings,
)
from tdtui.settings.setting import NO_OVERRIDE, Setting, SettingValue


@dataclass(frozen=True)
class Settings:
    """An algorithm and a value for every setting. Index it by setting key."""

    algo: str = "sarsa"
    alpha: float = 0.5
    gamma: float = 1.0
    epsilon: float = 0.1
    n: float = 4  # an integer, or math.inf
    lam: float = 0.6
    trace: str = "replacing"
    planning: int = 10
    kappa: float = 0.001
    theta: float = 0.0001
    epsilon_decay: str | float = "none"
    epsilon_min: float = 0.0
    alpha_decay: str | float = "none"
    q0: float = 0.0
    max_steps: int = 10_000
    seed: int = 0
    policy: str = "own"
    slip: str | float = NO_OVERRIDE
    step_reward: str | float = NO_OVERRIDE
    leader: Settings | None = None  # the variant whose transitions this one learns from
    # The rule parameters whose values differ from their defaults, sorted by key.
    rule_overrides: tuple[tuple[str, SettingValue], ...] = ()

    @property
    def algorithm(self) -> Algorithm:
        return VERSIONS[self.algo]

    @property
    def actor(self) -> Settings:
        """The variant whose policy selects the actions: the leader, or else this one."""
        return self.leader or self

    @property
    def effective_epsilon(self) -> float:
        """ε, or 0 if the behaviour policy does not use it."""
        return self.epsilon if self.uses_setting("epsilon") else 0.0

    @property
    def effective_epsilon_min(self) -> float:
        """The lower bound of a decaying ε. It never raises ε above its initial value."""
        return min(self.epsilon_min, self.epsilon) if self.uses_setting("epsilon-min") else 0.0

    @property
    def world_overrides(self) -> dict[str, float]:
        """The values that replace the world's own, by setting key."""
        values = zip(WORLD_OVERRIDE_KEYS, (self.slip, self.step_reward), strict=True)
        return {key: value for key, value in values if not isinstance(value, str)}

    def __getitem__(self, key: str) -> SettingValue:
        """Return the value of the rule parameter or built-in setting `key`."""
        for parameter in self.algorithm.rule_parameters:
            if get_parameter_key(parameter.name) == key:
                return dict(self.rule_overrides).get(key, parameter.default)
        value: SettingValue = getattr(self, SETTINGS[key].field_name)
        return value

    @property
    def used_keys(self) -> list[str]:
        """The keys of the settings that this variant uses, with rule parameters after ε."""
        order = [*SETTINGS]
        index = order.index("epsilon") + 1
        order[index:index] = get_rule_settings(self.algorithm)
        return [key for key in dict.fromkeys(order) if self.uses_setting(key)]

    def get_setting(self, key: str) -> Setting:
        """Return the definition of `key`, preferring this algorithm's rule parameters."""
        return get_rule_settings(self.algorithm).get(key) or find_setting(key)

    def describe_setting(self, key: str) -> str:
        """Return the label and the value of the setting `key`, as in `α 0.5`."""
        setting = self.get_setting(key)
        return f"{setting.label} {setting.format_value(self[key])}"

    def uses_setting(self, key: str) -> bool:
        """Return whether the setting `key` affects this variant."""
        algorithm = self.algorithm
        if key == "epsilon-min":
            return self.epsilon_decay != "none" and self.uses_setting("epsilon")
        if key in ("epsilon", "epsilon-decay"):
            if algorithm.has_policy and self.policy == "own":
                return "epsilon" in algorithm.setting_keys
            return self.policy != "random"
        if key in SETTINGS and key not in ALGORITHM_SPECIFIC_KEYS:
            return True
        return key in algorithm.setting_keys or key in get_rule_settings(algorithm)

    def replace_values(self, changes: Mapping[str, object]) -> Settings:
        """Return a copy with `changes` parsed and applied. Other rules' parameters are dropped."""
        algo = SETTINGS["algo"].parse(changes.get("algo", self.algo))
        rule_settings = get_rule_settings(VERSIONS[str(algo)])
        rule_values = {name: value for name, value in self.rule_overrides if name in rule_settings}
        field_values: dict[str, Any] = {}
        for name, value in changes.items():
            if name in rule_settings:
                rule_values[name] = rule_settings[name].parse(value)
            elif (setting := find_setting(name)).key in SETTINGS:
                field_values[setting.field_name] = setting.parse(value)
        defaults = {
            get_parameter_key(parameter.name): parameter.default
            for parameter in VERSIONS[str(algo)].rule_parameters
        }
        overrides = sorted(
            (name, value) for name, value in rule_values.items() if value != defaults[name]
        )
        return replace(self, **field_values, rule_overrides=tuple(overrides))

    def replace_rule_version(self, algorithm: Algorithm) -> Settings:
        """Return a copy in which `algorithm` replaces other versions of it, in the leader too."""
        leader = self.leader.replace_rule_version(algorithm) if self.leader else None
        algo = algorithm.name if self.algorithm.is_version_of(algorithm) else self.algo
        return replace(self.replace_values({"algo": algo}), leader=leader)

    def to_data(self) -> dict[str, SettingValue]:
        """Return the values by key, valid as strict JSON. `replace_values` accepts the result."""
        keys = [*SETTINGS, *get_rule_settings(self.algorithm)]
        return {key: "inf" if self[key] == math.inf else self[key] for key in keys}

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle a user rule with the settings, since the receiver has not registered it."""
        return _unpickle_settings, (vars(self), self.algorithm if self.algorithm.rule else None)


def _unpickle_settings(fields: dict[str, Any], algorithm: Algorithm | None) -> Settings:
    """Rebuild `Settings` from `fields`, registering `algorithm` if it is unknown."""
    if algorithm and algorithm.name not in VERSIONS:
        register_algorithm(algorithm)
    return Settings(**fields)


class HasDefaults(Protocol):
    """The part of an MDP that determines its default settings."""

    @property
    def state_count(self) -> int: ...
    @property
    def defaults(self) -> Mapping[str, SettingValue]: ...


def make_default_settings(world: HasDefaults) -> Settings:
    """Return the default settings for `world`. The step limit grows with its size."""
    return Settings(max_steps=max(10_000, 100 * world.state_count)).replace_values(world.defaults)
