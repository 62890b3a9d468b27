"""The variants and the experiment size that the lab compares, and the operations that edit them."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace

from tdtui.errors import InputError
from tdtui.experiments.experiment import Experiment
from tdtui.experiments.limits import EPISODES_SETTING, RUNS_SETTING, STEPS_SETTING
from tdtui.experiments.measures import (
    has_only_terminal_reward,
    list_measures,
    select_primary_measure,
)
from tdtui.learning.budget import Budget
from tdtui.learning.learner import Learner
from tdtui.settings import (
    WORLD_OVERRIDE_KEYS,
    Setting,
    Settings,
    SettingValue,
    find_differing_settings,
    find_unshareable_key,
    format_labels,
    share_transitions,
    unshare_transitions,
)
from tdtui.solver.exact import compute_greedy_mask
from tdtui.ui.settings_editor import SettingsEditor
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import EffectiveSettings
from tdtui.worlds.policy_file import encode_policy

MAX_VARIANTS = 8  # one for each colour
SAME_STEPS = "same-steps"
# A rule parameter can be named steps or budget, but no key of one has a hyphen.
_BUDGET, _STEPS = "run-for", "step-count"
_BUDGET_KEY_BY_CHOICE = {"episodes": "episodes", "steps": _STEPS}

_DEFAULT_ALGORITHMS = {
    "Q": ("sarsa", "q-learning", "expected-sarsa"),
    "V": ("td", "n-step-td", "monte-carlo"),
}
_CHANGING_WORLD_ALGORITHMS = ("dyna-q", "dyna-q-plus")
_DEFAULT_STEP_COUNT, _MIN_SCHEDULE_STEP_COUNT = 10_000, 3_000
_MAX_STEP_COUNT = 10_000_000
_SMALL_MAZE_CELLS = 64  # cells
_ROUND_NUMBERS = tuple(digit * 10**power for power in range(5) for digit in (1, 2, 5))
_DEFAULT_COUNTS: dict[str, int] = {"episodes": 500, "seeds": 100}
# Settings of the experiment rather than of a variant. Their bounds are lower than those of
# `tdtui run`, so that the chart always renders quickly.
_EXPERIMENT_SETTINGS = {
    "episodes": replace(
        EPISODES_SETTING, presets=(*_ROUND_NUMBERS[3:], 100_000), bounds=(1, 100_000)
    ),
    _STEPS: replace(
        STEPS_SETTING,
        description="Steps in each run",
        presets=(100, 200, 500, 1_000, 2_000, 3_000, 6_000, *(10 * n for n in _ROUND_NUMBERS[9:])),
        bounds=(1, _MAX_STEP_COUNT),
    ),
    _BUDGET: Setting(
        _BUDGET,
        "run for",
        "Whether each run has a number of episodes or of steps, which is also the chart's x axis",
        (*_BUDGET_KEY_BY_CHOICE,),
        choices=(*_BUDGET_KEY_BY_CHOICE,),
    ),
    "seeds": replace(
        RUNS_SETTING,
        key="seeds",
        label="seeds",
        description="Runs of each variant; four times as many halve the bands",
        presets=_ROUND_NUMBERS[:13],
        bounds=(1, 10_000),
    ),
    SAME_STEPS: Setting(
        SAME_STEPS,
        "same steps",
        "If yes, only variant 1 acts, and all variants learn from its transitions",
        ("no", "yes"),
        choices=("no", "yes"),
    ),
}


def list_lane_variants(lanes: Sequence[Learner]) -> list[Settings]:
    """Return the current settings of `lanes`, converting frozen policies to fixed policies."""
    name_by_mask: dict[bytes, str] = {}
    variants = []
    for lane in lanes:
        settings = lane.settings
        if lane.is_frozen and settings.policy == "own" and lane.algorithm.value_kind == "Q":
            greedy_mask = compute_greedy_mask(lane.action_preferences)
            new_name = f"frozen {len(name_by_mask) + 1}" if name_by_mask else "frozen"
            name = name_by_mask.setdefault(greedy_mask.tobytes(), new_name)
            settings = replace(settings, policy=encode_policy(name, lane.world, greedy_mask))
        if lane.is_frozen:  # freezing also stops the decay of ε
            settings = replace(settings, epsilon=lane.epsilon, epsilon_decay="none")
        variants.append(settings)
    return variants


def _list_default_algorithms(world: MDP, variant: Settings) -> Sequence[str]:
    """Return the algorithms to compare with `variant`, if it is the only one."""
    if world.change_steps and variant.algo in _CHANGING_WORLD_ALGORITHMS:
        return _CHANGING_WORLD_ALGORITHMS
    return _DEFAULT_ALGORITHMS[variant.algorithm.value_kind]


def _choose_episode_count(world: MDP, variants: Sequence[Settings]) -> int:
    """Return an episode count at which both early learning and convergence are visible."""
    default_count = _DEFAULT_COUNTS["episodes"]
    if all(variant.algorithm.value_kind == "V" for variant in variants):
        return default_count // 5
    if world.table.has_random_moves:
        return default_count * 4
    is_small_maze = world.state_count <= _SMALL_MAZE_CELLS and has_only_terminal_reward(world)
    return default_count // 10 if is_small_maze else default_count


def _choose_step_count(world: MDP) -> int:
    """Return a step count that shows the recovery from any last change of `world`."""
    if not world.change_steps:
        return _DEFAULT_STEP_COUNT
    step_count = max(_MIN_SCHEDULE_STEP_COUNT, 2 * world.change_steps[-1])
    return min(step_count, _MAX_STEP_COUNT)


class LabPlan(SettingsEditor):
    """The editable definition of the lab's experiment, with the selected variant and setting."""

    def __init__(self, world: MDP, variants: Sequence[Settings], selected_index: int = 0) -> None:
        """Start from `variants`, adding default algorithms if there is only one.

        All variants run on the same seeds, so those that differ only in their seed are merged.
        """
        seed = min(variant.seed for variant in variants)
        normalized = [replace(variant, seed=seed) for variant in unshare_transitions(variants)]
        self.world, self.variants = world, list(dict.fromkeys(normalized))
        self.variant_index = self.variants.index(normalized[selected_index])
        if len(self.variants) == 1:
            algorithms = _list_default_algorithms(world, normalized[0])
            self.variants += [
                normalized[0].replace_values({"algo": algo})
                for algo in algorithms
                if algo != normalized[0].algo
            ]
        # Offered in the dialog.
        self.policies = list(dict.fromkeys(variant.policy for variant in normalized))
        self.setting_key = "alpha"
        self.selected_measure: str | None = None  # None selects the primary measure

        episode_count = _choose_episode_count(world, normalized)
        shared = "yes" if any(variant.leader for variant in variants) else "no"
        self._experiment_values: dict[str, SettingValue] = {
            **_DEFAULT_COUNTS,
            "episodes": episode_count,
            _STEPS: _choose_step_count(world),
            _BUDGET: "steps" if world.change_steps else "episodes",
            SAME_STEPS: shared,
        }

    @property
    def shares_steps(self) -> bool:
        return self._experiment_values[SAME_STEPS] == "yes"

    @property
    def _effective_variants(self) -> list[Settings]:
        return share_transitions(self.variants) if self.shares_steps else self.variants

    @property
    def measure(self) -> str:
        return self.selected_measure or select_primary_measure(
            self.world, self._effective_variants, self.budget.is_in_steps
        )

    @property
    def measures(self) -> list[str]:
        """The measures that have a tab."""
        return list_measures(self.world)

    @property
    def budget(self) -> Budget:
        if self[_BUDGET] == "steps":
            return Budget(int(self[_STEPS]), "step")
        return Budget(int(self["episodes"]))

    @property
    def experiment(self) -> Experiment:
        budget = self.budget
        return Experiment(
            self.world,
            tuple(self._effective_variants),
            episode_count=None if budget.is_in_steps else budget.count,
            step_count=budget.count if budget.is_in_steps else None,
            run_count=int(self["seeds"]),
            smoothing_window=budget.count // 25 if budget.count >= 100 else 1,
            measures=(self.measure,),
        )

    def list_adjacent_experiments(self) -> list[Experiment]:
        """List the experiments that result from stepping the selected setting up and down."""
        experiments = []
        for direction in (1, -1):
            plan = copy(self)
            plan.variants, plan.policies = list(self.variants), list(self.policies)
            plan._experiment_values = dict(self._experiment_values)
            with suppress(InputError):
                plan.adjust_setting(direction)
                experiments.append(plan.experiment)
        return experiments

    # The rows of the settings panel.

    @property
    def setting_keys(self) -> list[str]:
        """Return the keys of the settings panel's rows, common settings first."""
        used = dict.fromkeys(
            key
            for variant in self.variants
            for key in EffectiveSettings(self.world, variant).used_keys
        )
        first = [key for key in ("alpha", "epsilon") if key in used]
        rest = [key for key in used if key not in ("algo", "seed", *first)]
        differing = find_differing_settings(self.variants)
        common = [key for key in rest if self.get_setting(key).is_common or key in differing]
        count_key = _BUDGET_KEY_BY_CHOICE[str(self[_BUDGET])]
        experiment_keys = count_key, "seeds", SAME_STEPS, _BUDGET
        return [*first, *common, *experiment_keys, *(key for key in rest if key not in common)]

    def get_setting(self, key: str) -> Setting:
        if key in _EXPERIMENT_SETTINGS:
            return _EXPERIMENT_SETTINGS[key]
        setting = self._find_settings(key).get_setting(key)
        if key == "policy":
            choices = tuple(dict.fromkeys([*setting.choices, *self.policies]))
            has_fixed_policy = any(variant.policy != "own" for variant in self.variants)
            return replace(setting, presets=choices, choices=choices, is_common=has_fixed_policy)
        return setting

    def __getitem__(self, key: str) -> SettingValue:
        if key in _EXPERIMENT_SETTINGS:
            return self._experiment_values[key]
        return self._find_settings(key)[key]

    def _find_settings(self, key: str) -> EffectiveSettings:
        """Return the settings of the variant whose value of `key` the panel shows."""
        return EffectiveSettings(self.world, self.variants[self._find_variant_index(key)])

    def _is_differing(self, key: str) -> bool:
        """Return whether the variants differ in `key`, so that an edit applies to only one."""
        return key in find_differing_settings(self.variants)

    def _find_variant_index(self, key: str) -> int:
        """Return the index of a variant that uses `key`, preferring the selected one."""
        order = (self.variant_index, *range(len(self.variants)))
        return next(index for index in order if self.variants[index].uses_setting(key))

    # Changes.

    def select_variant(self, index: int) -> None:
        if 0 <= index < len(self.variants):
            self.variant_index = index

    def change_setting(self, key: str, value: SettingValue) -> None:
        """Set `key` to `value` in all variants that use it, or in one if they differ in it."""
        if (key, value) == (SAME_STEPS, "yes") and (
            shared_key := find_unshareable_key(self.variants)
        ):
            raise _make_shared_steps_error(shared_key)
        if key in _EXPERIMENT_SETTINGS:
            self._experiment_values[key] = value
            return
        target_index = self._find_variant_index(key) if self._is_differing(key) else None
        changed = [
            variant.replace_values({key: value})
            if variant.uses_setting(key) and target_index in (None, index)
            else variant
            for index, variant in enumerate(self.variants)
        ]
        if _has_duplicates(changed):
            raise InputError("another variant already has these settings.")
        self.variants = changed
        if key == "policy":
            self.policies.append(str(value))

    def adjust_setting(self, direction: int) -> None:
        """Step the selected setting in `direction`, skipping presets that another variant has."""
        if not self._is_differing(self.setting_key):
            super().adjust_setting(direction)
            return
        self.resolve_overrides(self.world)
        index = self._find_variant_index(self.setting_key)
        if variant := self.find_differing_variant(self.variants[index], [direction]):
            self.variants[index] = variant

    def toggle_shared_steps(self) -> None:
        self.change_setting(SAME_STEPS, "no" if self.shares_steps else "yes")

    def is_duplicate(self, candidate: Settings) -> bool:
        return _has_duplicates([*self.variants, candidate])

    def add_variant(self) -> None:
        label = self.get_setting(self.setting_key).label
        if self.setting_key in _EXPERIMENT_SETTINGS:
            raise InputError(f"variants cannot differ in {label}. Choose a setting such as α.")
        if self.shares_steps and self.setting_key in WORLD_OVERRIDE_KEYS:
            raise _make_shared_steps_error(self.setting_key)
        self.resolve_overrides(self.world)
        base = self.variants[self._find_variant_index(self.setting_key)]
        variant = self.find_differing_variant(base)
        if variant is None:
            raise InputError(f"every {label} is here. Choose another setting.")
        self._append_variant(variant)

    def toggle_algorithm(self, algo: str) -> None:
        """Remove the variants of `algo`, or add one with the selected variant's settings."""
        if any(variant.algo == algo for variant in self.variants):
            self._retain_variants([variant for variant in self.variants if variant.algo != algo])
        else:
            self._append_variant(self.variants[self.variant_index].replace_values({"algo": algo}))

    def remove_variant(self) -> None:
        self._retain_variants(
            [variant for index, variant in enumerate(self.variants) if index != self.variant_index]
        )

    def _append_variant(self, variant: Settings) -> None:
        if len(self.variants) == MAX_VARIANTS:
            raise InputError(f"the lab holds {MAX_VARIANTS} variants. X drops the chosen one.")
        self.variant_index = len(self.variants)
        self.variants.append(variant)

    def _retain_variants(self, remaining: list[Settings]) -> None:
        """Reduce the variants to `remaining`, keeping the selected variant and setting valid."""
        if not remaining:
            raise InputError("the lab needs one variant. Add another first, with a or x.")
        selected, self.variants = self.variants[self.variant_index], remaining
        self.variant_index = (
            remaining.index(selected)
            if selected in remaining
            else min(self.variant_index, len(remaining) - 1)
        )
        self.reset_unused_selection()

    def reset_unused_selection(self) -> None:
        """Select the first setting if no variant uses the selected one."""
        if self.setting_key not in self.setting_keys:
            self.setting_key = self.setting_keys[0]


def _make_shared_steps_error(key: str) -> InputError:
    return InputError(f"variants that learn from the same steps cannot differ in {key}.")


def _has_duplicates(variants: Sequence[Settings]) -> bool:
    """Return whether two of `variants` have the same label. Labels omit unused settings."""
    return len(set(format_labels(variants))) < len(variants)
