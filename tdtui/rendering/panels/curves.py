"""A run's curves: a sparkline in a small panel, else a line chart with every lane on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tdtui.experiments.measures import MEASURES
from tdtui.formatting import format_count, format_to_width
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.rendering.charts.axes import round_range_outward
from tdtui.rendering.charts.line_chart import (
    ReferenceLine,
    Series,
    get_series_marker,
    render_chart,
)
from tdtui.rendering.charts.sparkline import SCALE_WIDTH, render_sparkline
from tdtui.rendering.panels.run_statistics import RunStatistics
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting
from tdtui.worlds.transitions import FloatArray, IntArray

GRAPHS = ("return", "length", "progress", "error")  # the curves that can be enlarged
_PROGRESS_TITLES: tuple[str, ...] = ("episodes against time steps", "episodes")
_MIN_CHART_WIDTH, _MIN_CHART_HEIGHT = 28, 8  # heading included
_MIN_SPARKLINE_HEIGHT = 5
_MIN_PAIR_WIDTH, _MIN_RACE_PAIR_WIDTH = 80, 120  # for two charts side by side
_PAIR_GAP = 3
_MEAN_WIDTH = 5
_MAX_MEAN_HINT_WIDTH = len("mean of last 100: ") + _MEAN_WIDTH
_MIN_EPISODES_FOR_CLIPPING = 20


@dataclass(frozen=True)
class RenderedCurve:
    lines: list[Line]
    get_episode_at: Callable[[int, int], float | None] = lambda x, y: None


def format_mean(value: float) -> str:
    """Format `value` as all panels show a mean over episodes. Return '' if it is not finite."""
    return format_to_width(value, _MEAN_WIDTH) if np.isfinite(value) else ""


def _compute_window_starts(ends: IntArray, window: int) -> IntArray:
    """Return the start of the smoothing window that ends at each of `ends`.

    Early windows are shorter than `window`, or episode 1 would distort the curve for that long.
    """
    return np.asarray(ends - (ends // 2).clip(1, window), np.int64)


@dataclass(frozen=True, eq=False)
class CurveRenderer:
    styler: TextStyler
    statistics: RunStatistics
    marks: Sequence[int]  # the episodes in which something was changed

    @property
    def _is_race(self) -> bool:
        return len(self.statistics.lanes) > 1

    def draw_measures(
        self, measures: Sequence[str], width: int, height: int, shows_mean: bool
    ) -> RenderedCurve:
        """Render the first of `measures`, and the second if both fit.

        The value error, if it is second, replaces the first where only one fits.
        """
        if len(measures) > 1 and width >= (
            _MIN_RACE_PAIR_WIDTH if self._is_race else _MIN_PAIR_WIDTH
        ):
            offset = (width + _PAIR_GAP) // 2
            left = self.draw(measures[0], offset - _PAIR_GAP, height, shows_mean)
            right = self.draw(measures[1], width - offset, height, shows_mean)
            return RenderedCurve(
                self.styler.join_columns((left.lines, offset), (right.lines, width - offset)),
                lambda x, y: (
                    left.get_episode_at(x, y) if x < offset else right.get_episode_at(x - offset, y)
                ),
            )
        if "error" not in measures[1:2]:
            return self.draw(measures[0], width, height, shows_mean)
        if self._is_race or height < 2 * _MIN_SPARKLINE_HEIGHT:
            return self.draw("error", width, height)
        top = self.draw(measures[0], width, height // 2, shows_mean)
        bottom = self.draw("error", width, height - height // 2)
        return RenderedCurve(
            [*top.lines, *[[]] * (height // 2 - len(top.lines)), *bottom.lines],
            lambda x, y: (top if y < height // 2 else bottom).get_episode_at(x, y),
        )

    def draw(
        self,
        measure: str,
        width: int,
        height: int,
        shows_mean: bool = True,
        is_enlarged: bool = False,
    ) -> RenderedCurve:
        """Render `measure` under a heading, which has the recent mean if `shows_mean`."""
        styler = self.styler
        fits_chart = width >= _MIN_CHART_WIDTH and height >= _MIN_CHART_HEIGHT
        has_several_series = self._is_race or bool(self.statistics.previous)
        title = self._render_title(measure, width)
        hints = self._list_hints(measure) if shows_mean or measure == "error" else [[]]
        hint = select_first_fitting(width - measure_width(title) - 3, *hints)
        if not self.statistics.episode_count:
            body = RenderedCurve(styler.wrap("No episode has ended.", width, styler.palette.dim))
        elif fits_chart or has_several_series or measure == "progress":
            body = self._render_chart(measure, width, height - 1, is_enlarged)
        elif measure != "error" and width < _MIN_CHART_WIDTH:  # the hint gets its own line
            body = self._render_sparkline(measure, width, height - 2)
            caption = styler.align_ends([], select_first_fitting(width - 1, *hints), width)
            body, hint = RenderedCurve([caption, *body.lines], body.get_episode_at), []
        else:
            body = self._render_sparkline(measure, width, height - 1)
        lines = styler.draw_panel(title, body.lines, width, height, hint)
        return RenderedCurve(lines, body.get_episode_at)

    def _render_title(self, measure: str, width: int) -> Line:
        """Render the title of `measure`, which says "mean" if `width` leaves the hint no space."""
        if measure == "progress":
            names, hint_width = _PROGRESS_TITLES, _MEAN_WIDTH + 1
        elif measure == "error":
            names = (MEASURES[measure].titles[0], "RMS value error", "RMS error")
            hint_width = _MEAN_WIDTH + 1
        else:
            names = (*MEASURES[measure].titles, f"mean {MEASURES[measure].heading}")
            hint_width = _MAX_MEAN_HINT_WIDTH
        name = next((name for name in names if len(name) + 3 + hint_width <= width), names[-1])
        return [self.styler.style_bold(name[0].upper() + name[1:])]

    def _list_hints(self, measure: str) -> list[Line]:
        """List the heading's hints, longest first: which episodes are recent, and their mean."""
        styler, statistics = self.styler, self.statistics
        if not statistics.episode_count or measure == "progress":
            return [[]]
        count = statistics.recent_episode_count
        captions = [f"mean of last {count:,}", f"last {count:,}"] if count > 1 else ["latest"]
        captions = ["now"] if measure == "error" else captions
        if self._is_race:  # the means follow the lanes' names
            return [*([styler.style_dim(caption)] for caption in captions), []]
        if not (mean := format_mean(statistics.compute_recent_means(measure)[0])):
            return [[]]
        return [
            *([styler.style_dim(f"{caption}: "), styler(mean)] for caption in captions),
            [styler(mean)],
        ]

    def _get_colour(self, lane: int, measure: str) -> str:
        palette = self.styler.palette
        if self._is_race:
            return palette.series[lane]
        return {"length": palette.series[2], "falls": palette.danger}.get(
            measure, palette.series[0]
        )

    def _compute_y_range(
        self, measure: str, curves: Sequence[FloatArray | IntArray]
    ) -> tuple[float, float]:
        """Return a range that includes zero and `curves`, except for extreme first episodes."""
        values = np.concatenate([[0.0], *curves])
        values = values[np.isfinite(values)]
        low, high = float(values.min()), float(values.max())
        is_long = self.statistics.episode_count >= _MIN_EPISODES_FOR_CLIPPING
        if is_long and measure in ("return", "length"):
            later = np.concatenate([[0.0], *(curve[len(curve) // 4 :] for curve in curves)])
            later = later[np.isfinite(later)]
            margin = float(np.ptp(later)) / 3 or high - low
            low, high = max(low, later.min() - margin), min(high, later.max() + margin)
        return (low, high) if high - low > 1e-100 else (0.0, 1.0)

    def _render_sparkline(self, measure: str, width: int, height: int) -> RenderedCurve:
        statistics, width = self.statistics, width - SCALE_WIDTH
        bar_count = min(width, statistics.episode_count)
        edges = np.arange(bar_count + 1) * statistics.episode_count // bar_count
        column_count = min(width, 3 * bar_count)  # a few episodes get wide bars
        bar_by_column = np.arange(column_count) * bar_count // column_count
        starts = _compute_window_starts(edges[1:], statistics.recent_episode_count)
        means = statistics.compute_means(0, measure, starts, edges[1:])[bar_by_column]
        marked_bars = np.searchsorted(edges[1:], self.marks, "right").clip(0, bar_count - 1)
        lines = render_sparkline(
            self.styler,
            means,
            round_range_outward(*self._compute_y_range(measure, [means])),
            height,
            self._get_colour(0, measure),
            set(np.searchsorted(bar_by_column, marked_bars).tolist()),
        )

        def get_episode_at(x: int, y: int) -> float | None:
            column = x - SCALE_WIDTH
            return float(edges[bar_by_column[column] + 1]) if 0 <= column < column_count else None

        return RenderedCurve(lines, get_episode_at)

    def _build_series(
        self, measure: str, labels: Sequence[str], width: int, smoothing: int
    ) -> list[Series]:
        statistics = self.statistics
        points = min(2 * width, statistics.episode_count)
        ends = np.arange(1, points + 1) * statistics.episode_count // points
        series = []
        for i, (lane, reference) in enumerate(
            zip(statistics.lanes, statistics.references, strict=True)
        ):
            label, colour = labels[i], self._get_colour(i, measure)
            if measure == "progress":
                done = np.concatenate([[0], ends])
                series.append(Series(label, colour, lane.get_totals("length")[done], done))
            elif measure == "error":
                series.append(Series(label, colour, reference.episodes, reference.error))
            else:
                means = statistics.compute_means(
                    i, measure, _compute_window_starts(ends, smoothing), ends
                )
                series.append(Series(label, colour, ends, means))
        return series

    def _build_previous_series(
        self, measure: str, template: Series, smoothing: int
    ) -> list[Series]:
        """Build dimmed series of the lanes before their rule was edited, at the x of `template`."""
        ends = template.x.astype(np.int64)
        starts, series = _compute_window_starts(ends, smoothing), list[Series]()
        for lane in self.statistics.previous if measure in CUMULATIVE_MEASURES else ():
            means = self.statistics.compute_previous_means(lane, measure, starts, ends)
            series.append(Series("" if series else "before", self.styler.palette.dim, ends, means))
        return [curve for curve in series if np.isfinite(curve.y).any()]

    def _build_greedy_series(self, low: float) -> list[Series]:
        """Build a dashed series of each lane's greedy return, with gaps where it is below `low`."""
        palette = self.styler.palette
        return [
            Series(
                "",
                palette.series[lane] if self._is_race else palette.foreground,
                reference.episodes,
                np.where(reference.greedy_return < low, np.nan, reference.greedy_return),
                is_dashed=True,
            )
            for lane, reference in enumerate(self.statistics.references)
            if np.isfinite(reference.greedy_return).any()
        ]

    def _build_reference_lines(self) -> list[ReferenceLine]:
        """Build a line at each lane's expected return with true values, exploration included."""
        palette, lanes = self.styler.palette, self.statistics.lanes
        names = {"Q": "if Q were exact", "V": "expected"}
        return [
            ReferenceLine(
                f"{names[lanes[lane].algorithm.value_kind]}: {format_mean(level)}",
                palette.series[lane] if self._is_race else palette.dim,
                level,
            )
            for lane, reference in enumerate(self.statistics.references)
            if (level := reference.expected_return) is not None
        ]

    def _list_labels(self, measure: str, max_width: int) -> list[str]:
        """List each racing lane's name and recent mean, padded to one width up to `max_width`."""
        statistics, styler = self.statistics, self.styler
        if not self._is_race:
            return ["now" if statistics.previous else ""]
        means = [""] * len(statistics.lanes)
        if measure != "progress":
            means = [
                f" {format_mean(mean):>{_MEAN_WIDTH}}"
                for mean in statistics.compute_recent_means(measure)
            ]
        names = [[styler(label)] for label in statistics.labels]
        if max(map(measure_width, names)) + len(means[0]) > max_width:
            names = [[styler(f"lane {lane + 1}")] for lane in range(len(names))]
        return [styler(name[0].text + mean).text for name, mean in zip(names, means, strict=True)]

    def _render_legend(self, series: Sequence[Series], width: int) -> list[Line]:
        """Render the labels of `series` in their colours, on as few lines as fit `width`."""
        styler, lines = self.styler, list[Line]()
        for index, curve in enumerate(series):
            if curve.label:
                marker = get_series_marker(index, styler.display) or ""
                entry = styler.style_bold(marker + curve.label, curve.colour)
                if lines and measure_width(lines[-1]) + 2 + entry.cell_length <= width:
                    lines[-1] += [styler("  "), entry]
                else:
                    lines.append([entry])
        return lines

    def _render_chart(
        self, measure: str, width: int, height: int, is_enlarged: bool
    ) -> RenderedCurve:
        """Chart `measure`. `is_enlarged` adds the greedy policy's return and a line of notes."""
        styler, statistics, by_steps = self.styler, self.statistics, measure == "progress"
        smoothing = statistics.recent_episode_count  # so each curve ends at its displayed mean
        marker_width = len(get_series_marker(0, styler.display) or "")
        labels = self._list_labels(measure, width - marker_width)
        series = self._build_series(measure, labels, width, smoothing)
        series += self._build_previous_series(measure, series[0], smoothing)
        low, high = self._compute_y_range(measure, [curve.y for curve in series])

        levels, notes = [], []
        if smoothing > 1 and measure in CUMULATIVE_MEASURES:
            notes.append(f"smoothed over up to {format_count(smoothing, 'episode')}")
        if measure == "return" and (is_enlarged or not self._is_race):
            levels = self._build_reference_lines()
            low = min([low, *(level.y for level in levels)])
            high = max([high, *(level.y for level in levels)])
        if measure == "return" and is_enlarged and (greedy := self._build_greedy_series(low)):
            series += greedy
            high = float(np.fmax.reduce(np.concatenate([g.y for g in greedy]), initial=high))
            notes.insert(0, "dashed curve: greedy policy, with gaps where it loops or falls")
        footer: list[Line] = []
        if is_enlarged and notes:
            forms = ([styler.style_dim(text)] for text in (" · ".join(notes), notes[0]))
            footer = [select_first_fitting(width, *forms, [])]

        # Names go at the ends of the lines if there is space, and else above the plot.
        name_width = max(styler(curve.label).cell_length for curve in series) + 1 + marker_width
        has_end_labels = name_width <= width // 3 and len(labels) + 4 <= height
        legend = [] if has_end_labels else self._render_legend(series, width)
        height -= len(legend) + len(footer)
        has_x_axis = height >= 6 and width >= _MIN_CHART_WIDTH
        steps = statistics.lanes[0].get_totals("length")
        chart = render_chart(
            series,
            width,
            height if has_x_axis else height + 2,
            styler.display,
            x_label="time step" if by_steps else "episode",
            levels=levels,
            marks=[float(steps[mark]) if by_steps else mark for mark in self.marks],
            x_range=None if by_steps else (0, max(statistics.episode_count, 2)),
            y_range=(low, high) if height >= 4 else round_range_outward(low, high),
            legend=False,
            label_lines=has_end_labels,
        )

        def get_episode_at(x: int, y: int) -> float | None:
            value = chart.get_x_value(x)
            if value is None or not by_steps:
                return value
            return float(np.searchsorted(steps[: statistics.episode_count], value))

        plot = [styler.apply_base_style(line) for line in chart.lines[:height]]
        return RenderedCurve([*legend, *plot, *footer], get_episode_at)
