"""The kinds of setting: how each parses, formats and steps through its values."""

import math
from contextlib import suppress
from dataclasses import dataclass
lazy from fractions import Fraction

from tdtui.algorithms import ALGORITHMS, VERSIONS, get_latest_version
from tdtui.errors import InputError, make_unknown_name_error

type SettingValue = str | int | float

NO_OVERRIDE = "own"  # the value of a setting that leaves a rule of the world as it is


@dataclass(frozen=True)
class Setting:
    """The definition of one setting: its key, labels and valid values."""

    key: str
    label: str
    description: str
    presets: tuple[SettingValue, ...]  # what ← and → step through
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None  # the numeric range, if numbers are valid
    is_integer: bool = False
    has_exclusive_minimum: bool = False  # the lower bound itself is invalid
    long_label: str = ""  # shown beside a label that is only a symbol
    is_common: bool = True  # the settings panel collapses the others

    @property
    def field_name(self) -> str:
        """The name of the `Settings` field, which is also the Python API's keyword."""
        return "lam" if self.key == "lambda" else self.key.replace("-", "_")

    @property
    def valid_values_text(self) -> str:
        """A description of the valid values, for help and error messages."""
        choices = list(self.choices)
        if self.bounds:
            low, high = (f"{bound:,.0f}" for bound in self.bounds)
            range_text = (
                f"above {low}, up to {high}"
                if self.has_exclusive_minimum
                else f"from {low} to {high}"
            )
            kind = "a whole number" if self.is_integer else "a number"
            choices.insert(0, f"{kind} {range_text}")
        return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))

    def parse(self, raw_value: object) -> SettingValue:
        """Convert `raw_value` to a valid value of this setting, or raise InputError."""
        text = str(raw_value).strip().lower().replace("−", "-")
        if text in self.choices:
            return math.inf if text == "inf" else text
        if self.bounds is None:
            raise make_unknown_name_error(self.label, str(raw_value), self.choices)
        with suppress(ValueError):
            number, (low, high) = float(text), self.bounds
            is_in_bounds = low <= number <= high and not (
                self.has_exclusive_minimum and number == low
            )
            if is_in_bounds and (number.is_integer() or not self.is_integer):
                return int(number) if self.is_integer else number
        message = f"{self.key} must be {self.valid_values_text}, not {str(raw_value)!r}"
        if "," in text:
            message += ". Write numbers without commas, such as 0.5 or 10000."
        raise InputError(message)

    def format_value(self, value: SettingValue) -> str:
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    def get_adjacent_value(self, value: SettingValue, direction: int) -> SettingValue:
        """Return the preset after (`direction` +1) or before (−1) `value`.

        Named choices wrap around; numeric presets are clamped at both ends.
        """
        presets = self.presets
        if not presets:
            return max(0, int(value) + direction)
        if value in presets:
            index = presets.index(value) + direction
            wraps = self.bounds is None
            return presets[index % len(presets) if wraps else min(max(index, 0), len(presets) - 1)]
        if value == NO_OVERRIDE:  # the world's own value is not a number, but a distribution
            value = 0.0
        numeric_presets = [preset for preset in presets if not isinstance(preset, str)]
        candidates = [
            preset for preset in numeric_presets if (preset - float(value)) * direction > 0
        ]
        end_preset = presets[-1 if direction > 0 else 0]
        fallback = end_preset if isinstance(end_preset, str) else value
        return min(candidates, key=lambda preset: abs(preset - float(value)), default=fallback)


class AlgorithmSetting(Setting):
    """The `algo` setting, whose choices are read from the registry on every use."""

    def _make_choice_setting(self) -> Setting:
        """Return an ordinary setting whose choices are the currently registered algorithms."""
        return Setting(
            self.key, self.label, self.description, (*ALGORITHMS,), choices=(*ALGORITHMS,)
        )

    @property
    def valid_values_text(self) -> str:
        built_in = [name for name, algorithm in ALGORITHMS.items() if not algorithm.is_user_defined]
        return f"{', '.join(built_in)} or a rule of your own in FILE.py"

    def parse(self, raw_value: object) -> SettingValue:
        """Return the registered name for `raw_value`, a name or a user rule's unversioned name.

        No rule file is loaded here, so a data file cannot cause code to run.
        """
        if str(raw_value) in VERSIONS:
            return str(raw_value)
        name_by_title = {
            algorithm.unversioned_name: name
            for name, algorithm in ALGORITHMS.items()
            if algorithm.is_user_defined
        }
        return name_by_title.get(str(raw_value)) or self._make_choice_setting().parse(raw_value)

    def format_value(self, value: SettingValue) -> str:
        return VERSIONS[str(value)].title

    def get_adjacent_value(self, value: SettingValue, direction: int) -> SettingValue:
        return self._make_choice_setting().get_adjacent_value(
            get_latest_version(VERSIONS[str(value)]).name, direction
        )


class PolicySetting(Setting):
    """The `policy` setting, which also accepts a policy grid: a name line, then a line per row."""

    @property
    def valid_values_text(self) -> str:
        return f"{', '.join(self.choices)} or a policy file or Q-table"

    def parse(self, raw_value: object) -> SettingValue:
        return str(raw_value) if "\n" in str(raw_value) else super().parse(raw_value)

    def format_value(self, value: SettingValue) -> str:
        """Return the policy's name, which is the first line of `value`."""
        return str(value).partition("\n")[0]

    def get_adjacent_value(self, value: SettingValue, direction: int) -> SettingValue:
        if value in self.choices:
            return super().get_adjacent_value(value, direction)
        return self.choices[0 if direction > 0 else -1]


class ProbabilitySetting(Setting):
    """A setting that also accepts a fraction, such as Frozen Lake's slip of 2/3."""

    def parse(self, raw_value: object) -> SettingValue:
        numerator, _, denominator = str(raw_value).partition("/")
        with suppress(ValueError, ZeroDivisionError, InputError):
            return super().parse(float(numerator) / float(denominator))
        return super().parse(raw_value)

    def format_value(self, value: SettingValue) -> str:
        """Format `value` as a decimal, or as a simple fraction if that is exact and shorter."""
        text = super().format_value(value)
        if isinstance(value, float) and float(text) != value:
            fraction = Fraction(value).limit_denominator(12)
            return str(fraction) if float(fraction) == value else text
        return text
