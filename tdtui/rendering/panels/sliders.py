"""The settings list with sliders. Uncommon settings are hidden until one is selected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tdtui.formatting import sanitize_text
from tdtui.rendering.panels.bars import compute_scroll_offset, render_adjustable_value
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting
from tdtui.settings import WORLD_OVERRIDE_KEYS, Setting, SettingValue

_MAX_SLIDER_LENGTH, _MIN_SLIDER_LENGTH = 20, 5
_MAX_ROW_WIDTH = 48  # keeps each value close to its name
_NAME_WIDTH = len("ε exploration ")
_VALUE_WIDTH = 4  # columns for a number after its slider
_EXTRA_REWARD_WIDTH = len("-0.025") - _VALUE_WIDTH
_COMMON_SECTION, _UNCOMMON_SECTION, _WORLD_SECTION = range(3)  # each expands when it is selected


class SettingsSource(Protocol):
    def get_setting(self, key: str) -> Setting: ...
    def __getitem__(self, key: str) -> SettingValue: ...


def compute_slider_position(setting: Setting, value: SettingValue) -> float | None:
    """Return the position of `value` from 0 to 1, or None if `setting` has no slider."""
    presets = [preset for preset in setting.presets if not isinstance(preset, str)]
    if isinstance(value, str) or len(presets) < 2 or len(presets) < len(setting.presets):
        return None
    if setting.bounds == (0, 1):
        return value
    return min(1.0, sum(preset < value for preset in presets) / (len(presets) - 1))


@dataclass(frozen=True)
class RenderedSettings:
    lines: list[Line]
    key_by_row: dict[int, str]  # by the row that they are on
    sliders: dict[int, range]  # the columns of each, by its row

    def get_value_at(self, setting: Setting, x: int, y: int) -> SettingValue | None:
        """Return the preset of `setting` nearest to (`x`, `y`), or None off its slider."""
        positions = {preset: compute_slider_position(setting, preset) for preset in setting.presets}
        if x not in (slider := self.sliders.get(y, range(0))):
            return None
        fraction = (x - slider.start) / (len(slider) - 1)
        return min(positions, key=lambda preset: abs((positions[preset] or 0.0) - fraction))


@dataclass(frozen=True)
class SettingsView:
    settings: SettingsSource
    keys: Sequence[str]  # in the order that the arrows go through them
    selected_key: str
    is_focused: bool
    decayed: Mapping[str, float] = field(default_factory=dict)  # the current α and ε
    differing_keys: Sequence[str] = ()  # those that differ between the lanes of a race
    lane: int | None = None  # in a race
    noun: str = "lane"
    unknown_keys: frozenset[str] = frozenset()  # shown with no value and no slider

    def draw(self, styler: TextStyler, width: int, height: int) -> RenderedSettings:
        """Render the panel at `width` by `height`, scrolled to the selected setting."""
        row_count, listed_keys = height - 1, self._list_keys()
        first = compute_scroll_offset(
            listed_keys.index(self.selected_key), len(listed_keys), row_count
        )
        visible_keys = listed_keys[first : first + row_count]
        pitch = 2 if 2 * (len(visible_keys) + 1) <= row_count else 1
        body: list[Line] = [[] for _ in range(row_count)]
        key_by_row, sliders = {}, {}
        for index, key in enumerate(visible_keys, 1):
            y = index * pitch
            body[y - 1], sliders[y] = self._render_row(styler, key, min(width, _MAX_ROW_WIDTH))
            key_by_row[y] = key

        hint = "↑↓ ←→" if self.is_focused else ""
        if (next_index := self.keys.index(visible_keys[-1]) + 1) < len(self.keys):
            hidden_keys = self.keys[next_index:]
            agent_keys = [key for key in hidden_keys if self._get_section(key) < _WORLD_SECTION]
            more_count = len(agent_keys or hidden_keys)
            more, y = f"↓ {more_count} more", (len(visible_keys) + 1) * pitch
            if y <= row_count:
                body[y - 1] = [styler.style_dim(more)]
            else:
                y, hint = 0, f"←→ {more}" if self.is_focused and self.lane is None else more
            key_by_row[y] = self.keys[next_index]
        title = [styler.style_bold("Settings")]
        if self.lane is not None:
            title.append(
                styler(f" of {self.noun} {self.lane + 1}", styler.palette.series[self.lane])
            )
        lines = styler.draw_panel(
            title, body, width, height, [styler.style_dim(hint)] if hint else None
        )
        return RenderedSettings(lines, key_by_row, sliders)

    def _list_keys(self) -> list[str]:
        """List the keys in the section of `selected_key`, and in the sections before it."""
        section = self._get_section(self.selected_key)
        return [key for key in self.keys if self._get_section(key) <= section]

    def _get_section(self, key: str) -> int:
        if self.settings.get_setting(key).is_common or key in self.differing_keys:
            return _COMMON_SECTION
        return _WORLD_SECTION if key in WORLD_OVERRIDE_KEYS else _UNCOMMON_SECTION

    def _format_value(self, key: str) -> str:
        if key in self.unknown_keys:
            return "unknown"
        value = self.settings[key]
        text = sanitize_text(self.settings.get_setting(key).format_value(value)).replace("\n", " ")
        if not isinstance(value, str):
            text = text.replace("-", "−")
        if self.decayed.get(key, value) != value:
            text += f" now {self.decayed[key]:.2g}"
        return text

    def _render_row(self, styler: TextStyler, key: str, width: int) -> tuple[Line, range]:
        """Render the setting `key` at `width`. Also return the columns of its slider, if any."""
        palette, text = styler.palette, self._format_value(key)
        setting, is_active = (
            self.settings.get_setting(key),
            key == self.selected_key and self.is_focused,
        )
        colour = palette.series[self.lane or 0] if key in self.differing_keys else None
        style_name = styler.style_bold if is_active else styler.style_dim
        # In ASCII, the Greek letters are spelled out, which leaves no space for the long label.
        long_label = "" if styler.display.is_ascii else setting.long_label
        name = [style_name(f"{setting.label} {long_label}".rstrip())]
        right = [styler(text, colour, bold=is_active)]

        # The step reward's presets are longer, so its slider starts earlier and ends earlier.
        extra_width = _EXTRA_REWARD_WIDTH if key == "step-reward" else 0
        name_width, value_width = _NAME_WIDTH - extra_width, _VALUE_WIDTH + extra_width
        has_gap = width > name_width + _MIN_SLIDER_LENGTH + value_width
        end = width - value_width - has_gap
        slider = range(max(name_width, measure_width(name) + 1, end - _MAX_SLIDER_LENGTH), end)
        position = compute_slider_position(setting, self.settings[key])
        if position is None or len(text) > value_width or len(slider) < _MIN_SLIDER_LENGTH:
            slider = range(0)
            if is_active and measure_width(name + right) + 3 <= width:
                right = render_adjustable_value(styler, text, colour)
            short_name = [style_name(setting.label)]
            name = select_first_fitting(width - measure_width(right) - 1, name, short_name, [])
        else:
            if len(text) == width - end:  # leave a column between the slider and the value
                slider = slider[:-1]
            knob = round(position * (len(slider) - 1))
            track = "─" * (len(slider) - 1 - knob)
            name = [
                *styler.fit(name, slider.start),
                styler(
                    "━" * knob + "●", palette.accent if is_active else colour or palette.positive
                ),
                styler.style_border(track),
            ]
        line = styler.align_ends(name, styler.fit(right, min(measure_width(right), width)), width)
        return styler.apply_band(line) if is_active else line, slider
