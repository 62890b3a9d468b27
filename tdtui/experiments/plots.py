"""Backend-independent plot data, rendered in the terminal or with matplotlib."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdtui.errors import InputError
from tdtui.experiments.batch import LearnedTables
from tdtui.experiments.measures import MEASURES
from tdtui.experiments.result import Curve, Result
from tdtui.settings import (
    Setting,
    Settings,
    SettingValue,
    find_differing_settings,
    find_setting,
    format_labels,
    get_parameter_key,
)
from tdtui.solver.path import GreedyPath, find_greedy_path
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FloatArray

type TextRows = list[list[str]]  # the first row is the header

EXACT_COLOUR_INDEX = 7  # grey, the last of the lines' colours
_UNSWEEPABLE_KEYS = ("seed", "epsilon-decay", "alpha-decay")  # not purely numeric quantities
_MIN_SWEEP_VALUES = 3
_MIN_LOG_AXIS_RATIO = 16  # of the largest x value to the smallest
_OUTLIER_DISTANCE = 1.5  # from the middle of the y range, in multiples of its height


class PlotLine(NamedTuple):
    label: str
    x: FloatArray
    y: Curve
    is_exact: bool = False  # computed, not learned: it is drawn dashed


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    lines: Sequence[PlotLine]
    title: str = ""
    y_range: tuple[float, float] | None = None  # None: one that leaves out far outliers
    has_log_x: bool = False
    # For a discrete x axis: the label at each position.
    point_labels: Mapping[float, str] | None = None
    # Exact values to compare with, and their labels.
    reference_levels: Sequence[tuple[str, float]] = ()
    tables: Sequence[TextRows] = ()  # printed under it

    @property
    def clipped_lines(self) -> list[PlotLine]:
        """The lines, without confidence bands at points far outside `y_range`.

        Such bands could cover the whole plot.
        """
        if self.y_range is None:
            return list(self.lines)
        (bottom, top), lines = self.y_range, []
        for line in self.lines:
            mean, low, high = line.y
            if low is not None and high is not None and top > bottom:
                is_outlier = np.abs(mean - (top + bottom) / 2) > _OUTLIER_DISTANCE * (top - bottom)
                low, high = np.where(is_outlier, np.nan, low), np.where(is_outlier, np.nan, high)
            lines.append(line._replace(y=Curve(mean, low, high)))
        return lines

    def select_ticks(self, max_count: int) -> dict[float, str]:
        """Return the `point_labels` that are at least 1/`max_count` of the axis apart."""
        points = self.point_labels or {}
        positions = {x: math.log(x) if self.has_log_x else x for x in points}
        min_distance = (max(positions.values()) - min(positions.values())) / max_count
        ticks: list[float] = []
        for x in sorted(points, reverse=True):
            if not ticks or positions[ticks[-1]] - positions[x] >= min_distance:
                ticks.append(x)
        return {x: points[x] for x in reversed(ticks)}


class GridPlot(NamedTuple):
    tables: LearnedTables
    title: str
    colour_index: int  # that of the line with this index
    path: GreedyPath | None
    caption: str = ""  # replaces the description of the path's outcome
    footnote: str = ""  # for a matplotlib figure, which has no table
    shows_policy: bool = False  # beside V, every action that `tables` prefers has an arrow

    @classmethod
    def from_tables(
        cls, world: MDP, tables: LearnedTables, title: str, colour_index: int
    ) -> GridPlot:
        """Build a grid of `tables` with its greedy path. State values have no greedy path."""
        path = (
            None
            if tables.has_state_values
            else find_greedy_path(world.table, tables.action_preferences)
        )
        return cls(tables, title, colour_index, path)


class FigureContent(NamedTuple):
    """The plots, grids and notes of a figure."""

    plots: Sequence[Plot]
    grids: Sequence[GridPlot] = ()
    notes: Sequence[str] = ()
    reports_divergence: bool = False  # `notes` already mentions diverged runs


def build_curves_plot(results: Sequence[Result], measure: str = "return") -> Plot:
    """Plot the smoothed mean of `measure`, with a line for each of `results`."""
    lines, budget = [], results[0].budget
    for result in results:
        curve = result.curve(measure, smoothed=True)
        lines.append(PlotLine(result.label, budget.axis[: len(curve.mean)].astype(float), curve))
    smoothing_window = results[0].get_smoothing_window(measure)
    y_label = MEASURES[measure].label
    if smoothing_window > 1:
        y_label += f", smoothed over {budget.count_units(smoothing_window):,}"
    return Plot(budget.unit, y_label, lines)


def select_sweep_setting(variants: Sequence[Settings], name: str | None = None) -> Setting | None:
    """Return the x-axis setting: `name`, or else the numeric one with most values, if 3 or more."""
    settings = {key: variant.get_setting(key) for variant in variants for key in variant.used_keys}
    value_counts = {
        key: len({variant[key] for variant in variants if variant.uses_setting(key)})
        for key in find_differing_settings(variants)
        if _is_quantity(settings[key], variants)
    }
    if name is None:
        best_key = max(value_counts, key=value_counts.__getitem__, default=None)
        return (
            settings[best_key] if best_key and value_counts[best_key] >= _MIN_SWEEP_VALUES else None
        )
    if (parameter_key := get_parameter_key(name)) in value_counts:
        return settings[parameter_key]
    setting = settings.get(name) or find_setting(name)
    if not _is_quantity(setting, variants):
        raise InputError(f"cannot sweep {setting.key}, which is not a quantity. Try alpha.")
    if setting.key not in value_counts:
        raise InputError(
            f"a sweep of {setting.key} needs two or more values after --{setting.key}, "
            "and an algorithm that uses it."
        )
    return setting


def _is_quantity(setting: Setting, variants: Sequence[Settings]) -> bool:
    """Return whether the values of `setting` in `variants` can be positions on an axis."""
    values = {variant[setting.key] for variant in variants if variant.uses_setting(setting.key)}
    is_numeric = len(values) < 2 or not any(isinstance(value, str) for value in values)
    return bool(setting.bounds) and setting.key not in _UNSWEEPABLE_KEYS and is_numeric


def build_sweep_plot(
    results: Sequence[Result],
    setting: Setting,
    measure: str = "return",
    skip_diverged: bool = False,
) -> Plot:
    """Plot `measure` against `setting`, with a line for each combination of the other settings.

    An algorithm that does not use `setting` gets a horizontal line.
    """
    position_by_value, plot = build_setting_axis(results, setting)
    x, lines = np.array(list(position_by_value.values())), []
    for label, group in group_sweep_results(results, setting):
        mean, margin = np.full((2, len(x)), np.nan)
        for result in group:
            estimate = result.estimate(measure)
            if estimate is None or (skip_diverged and result.diverged):
                continue
            mask = np.ones(len(x), bool)
            if result.settings.uses_setting(setting.key):
                mask = x == position_by_value[float(result.settings[setting.key])]
            mean[mask] = estimate.mean
            margin[mask] = np.nan if estimate.margin is None else estimate.margin
        has_band = np.isfinite(margin).any()
        curve = Curve(mean, mean - margin, mean + margin) if has_band else Curve(mean)
        lines.append(PlotLine(label, x, curve))
    means = np.concatenate([line.y.mean for line in lines])
    finite_means = means[np.isfinite(means)]
    definition, budget_text = MEASURES[measure], results[0].budget.describe()
    return replace(
        plot,
        y_label=f"{definition.heading} after {budget_text}"
        if definition.is_cumulative
        else f"mean {definition.heading} over {budget_text}",
        lines=lines,
        y_range=(float(finite_means.min()), float(finite_means.max()))
        if len(finite_means)
        else None,
    )


def group_sweep_results(
    results: Sequence[Result], setting: Setting
) -> list[tuple[str, list[Result]]]:
    """Group the `results` that differ only in `setting`, and label each group."""
    groups: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        settings = result.settings
        other_values = tuple(settings[key] for key in settings.used_keys if key != setting.key)
        groups.setdefault(other_values, []).append(result)
    value = next(
        result.settings[setting.key]
        for result in results
        if result.settings.uses_setting(setting.key)
    )
    representatives = [
        _replace_if_used(group[0].settings, setting, value) for group in groups.values()
    ]
    return list(zip(format_labels(representatives), groups.values(), strict=True))


def _replace_if_used(settings: Settings, setting: Setting, value: SettingValue) -> Settings:
    return (
        settings.replace_values({setting.key: value})
        if settings.uses_setting(setting.key)
        else settings
    )


def build_setting_axis(
    results: Sequence[Result], setting: Setting
) -> tuple[dict[float, float], Plot]:
    """Return the x position of each value of `setting`, and an empty plot with that axis.

    If one value is infinite, the values are evenly spaced.
    """
    key = setting.key
    values = sorted(
        {result.settings[key] for result in results if result.settings.uses_setting(key)}
    )
    numbers = list(map(float, values))
    has_infinity = numbers[-1] == math.inf
    position_by_value = {
        value: float(i) if has_infinity else value for i, value in enumerate(numbers)
    }
    points = dict(zip(position_by_value.values(), map(setting.format_value, values), strict=True))
    log_x = not has_infinity and 0 < numbers[0] <= numbers[-1] / _MIN_LOG_AXIS_RATIO
    return position_by_value, Plot(setting.label, "", [], has_log_x=log_x, point_labels=points)
