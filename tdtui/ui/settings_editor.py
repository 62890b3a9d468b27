"""Setting editing that the main screen, the lab and the planning screen share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from tdtui.algorithms import ALGORITHMS, VERSIONS, get_latest_version
from tdtui.settings import Setting, Settings, SettingValue
from tdtui.ui.action_screen import AnyScreen
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import EffectiveSettings


class SettingSelector(ABC):
    """Selects, adjusts and prompts for settings. A subclass stores the values."""

    setting_key: str  # the key of the selected setting

    @property
    @abstractmethod
    def setting_keys(self) -> Sequence[str]:
        """Return the keys of the editable settings, in display order."""

    @abstractmethod
    def get_setting(self, key: str) -> Setting:
        """Return the definition of the setting `key`."""

    @abstractmethod
    def __getitem__(self, key: str) -> SettingValue:
        """Return the displayed value of the setting `key`."""

    @abstractmethod
    def change_setting(self, key: str, value: SettingValue) -> None:
        """Set the setting `key` to `value`, or raise `InputError`."""

    def select_adjacent_setting(self, direction: int) -> None:
        """Select the next (`direction` 1) or previous (-1) setting, wrapping around."""
        keys = self.setting_keys
        self.setting_key = keys[(keys.index(self.setting_key) + direction) % len(keys)]

    def adjust_setting(self, direction: int) -> None:
        """Change the selected setting to its next (`direction` 1) or previous (-1) preset."""
        key = self.setting_key
        self.change_setting(key, self.get_setting(key).get_adjacent_value(self[key], direction))

    def prompt_for_value(self, ui: AnyScreen, key: str) -> None:
        """Open a dialog on `ui` that changes the setting `key`: a text input or a list."""
        setting, current = self.get_setting(key), str(self[key])
        change = partial(self.change_setting, key)
        if setting.bounds is not None:
            description = f"{setting.description}. Type {setting.valid_values_text}."
            ui.show_input_dialog(setting.label, description, setting.parse, change, current)
            return
        if key == "algo":
            choices, current = tuple(ALGORITHMS), get_latest_version(VERSIONS[current]).name
            options = [
                (algorithm.title, algorithm.description) for algorithm in ALGORITHMS.values()
            ]
        else:
            choices = setting.choices
            options = [(setting.format_value(choice), "") for choice in choices]
        # The rule of a saved run may be missing from the choices.
        selected_index = choices.index(current) if current in choices else 0
        ui.show_select_dialog(
            setting.label, options, lambda index: change(choices[index]), selected_index
        )


class SettingsEditor(SettingSelector):
    """Edits a list of variants. A subclass decides to which of them a change applies."""

    variants: list[Settings]

    @abstractmethod
    def is_duplicate(self, candidate: Settings) -> bool:
        """Return whether `candidate` is equivalent to one of `self.variants`."""

    def resolve_overrides(self, world: MDP) -> None:
        """Give the selected setting the number in `world`, in each variant that has no override."""
        self.variants = [
            EffectiveSettings(world, variant).resolve_override(self.setting_key)
            for variant in self.variants
        ]

    def find_differing_variant(
        self, base: Settings, directions: Sequence[int] = (1, -1)
    ) -> Settings | None:
        """Return `base` with the nearest preset of the selected setting that makes a new variant.

        The presets are searched in each of `directions` in turn. Return None if all are in use.
        """
        key = self.setting_key
        setting = self.get_setting(key)
        for direction in directions:
            candidate = base
            for _ in self.variants:  # the others occupy at most len(variants) - 1 presets
                value = setting.get_adjacent_value(candidate[key], direction)
                candidate = candidate.replace_values({key: value})
                if not self.is_duplicate(candidate):
                    return candidate
        return None
