"""The view of one state: a description, its learned and true values, and their history."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from rich.segment import Segment

from tdtui.algorithms import ALGORITHMS
from tdtui.formatting import format_count, format_decimal, format_significant
from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.rendering.charts.line_chart import Series, render_chart
from tdtui.rendering.panels.bars import compute_scroll_offset
from tdtui.rendering.panels.labels import (
    build_outcome_step,
    format_action_label,
    format_state_label,
    get_reward_colour,
    render_events,
)
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, align_table, measure_width
from tdtui.timeline.outcomes import group_outcomes
from tdtui.timeline.samples import ValueSample
from tdtui.timeline.search import PastUpdate
from tdtui.worlds.grid import MOVE_OFFSETS, World
from tdtui.worlds.mdp import list_actions
lazy from tdtui.experiments.theory import compute_target_distributions

_MAX_OUTCOMES = 12
_MIN_TABLE_ROWS = 3  # with fewer lines, the actions become columns
_WIDE_COLUMN_WIDTH = 9  # the width for each column that allows a wide gap between them


def find_worst_state(lane: Learner, reference: ReferenceSolution) -> int:
    """Return the most visited state with a suboptimal action, else that with the largest error."""
    visits = lane.visits.sum(axis=1)
    if (is_suboptimal := reference.find_suboptimal_states(lane.values)).any():
        return int(np.where(is_suboptimal, visits, -1).argmax())
    return int(
        np.nan_to_num(np.abs(reference.compute_state_errors(lane.values)), nan=-1.0).argmax()
    )


class CellView:
    def __init__(
        self, styler: TextStyler, lane: Learner, state: int, reference: ReferenceSolution | None
    ) -> None:
        self.styler, self.lane, self.world, self.state = styler, lane, lane.world, state
        self.reference = reference
        self.has_action_values = lane.algorithm.value_kind == "Q"
        # The arrays below have an entry for each of these columns of the lane's table.
        self.actions = list_actions(self.world, state) if self.has_action_values else [0]
        self.learned, self.visits = (
            lane.values[state, self.actions],
            lane.visits[state, self.actions],
        )
        if reference and reference.is_estimated and np.isnan(reference.values[state]).all():
            reference = None  # too few data
        self.true = None if reference is None else reference.values[state, self.actions]
        self.is_estimated = reference is not None and reference.is_estimated
        self.true_label = reference.qualifier if reference else ""
        self.is_optimal = np.zeros(len(self.actions), bool)
        if reference is not None and self.has_action_values:
            self.is_optimal = reference.is_optimal[state, self.actions]
        sizes = np.abs([*self.learned, *([] if self.true is None else self.true)])
        self.decimals = 2 if sizes[np.isfinite(sizes)].max(initial=0.0) >= 1 else 4

    def _get_colour(self, action: int) -> str:
        """Return the colour of `action` in the table and the chart. Later actions share one."""
        series = self.styler.palette.series
        index = self.actions.index(action) if action in self.actions else len(series)
        return series[index] if index < len(series) else self.styler.palette.foreground

    def _render_action(self, action: int) -> Segment:
        label = format_action_label(self.world, self.state, action)
        return self.styler.style_bold(label, self._get_colour(action))

    def _describe_action(self, index: int) -> str:
        """Return a gerund phrase for `self.actions[index]`."""
        world, action = self.world, self.actions[index]
        name = world.format_action(self.state, action)
        if isinstance(world, World) and name in MOVE_OFFSETS:
            return "staying" if name == "stay" else f"going {name}"
        return f"taking {format_action_label(world, self.state, action)}"

    def _format_value(self, value: float, sign: bool = False) -> str:
        if not np.isfinite(value):
            return "–"
        return format_decimal(round(value, self.decimals) if sign else value, self.decimals, sign)

    def _subtract_rounded(self, minuend: float, subtrahend: float) -> float:
        """Return `minuend` − `subtrahend`, each rounded as it is displayed."""
        return round(float(minuend), self.decimals) - round(float(subtrahend), self.decimals)

    def describe(self) -> str:
        world = self.world
        state_label = format_state_label(world, self.state)
        if not world.table.is_actionable[self.state]:
            return f"No agent acts from {state_label}, so it has no values."
        if not self.visits.any() and np.ptp(self.learned) == 0:
            return f"The agent has never acted from {state_label}, so it has only initial values."
        best = int(self.learned.argmax())
        value = self._format_value(self.learned[best])
        if not self.has_action_values:
            visits = format_count(int(self.visits[0]), "visit")
            suffix = (
                ""
                if self.true is None
                else f" The {self.true_label} value is {self._format_value(self.true[0])}."
            )
            return f"After {visits} it expects {value} from {state_label}.{suffix}"
        sentence = f"From {state_label} it expects {value} by {self._describe_action(best)}"
        if not self.visits[best]:
            sentence += ", which it has never tried"
        if self.true is None or not self.is_optimal.any() or len(self.actions) == 1:
            return f"{sentence}."
        if self.is_optimal[best]:
            verdict = "is estimated to be" if self.is_estimated else "truly is"
            return f"{sentence}. That {verdict} best."
        optimal_action = int(self.is_optimal.argmax())
        gain = self._format_value(
            self._subtract_rounded(self.true[optimal_action], self.true[best])
            or self.true[optimal_action] - self.true[best]
        )
        alternative = self._describe_action(optimal_action)
        if self.is_estimated:
            return f"{sentence}. {alternative} is estimated to be {gain} better."
        return f"{sentence}. Wrong: {alternative} is truly {gain} better."

    def render(self, width: int, height: int, show_probabilities: bool = True) -> list[Line]:
        """Render the description and the value table, with π(a|s) if `show_probabilities`."""
        styler = self.styler
        description = styler.wrap(self.describe(), width)
        if not self.world.table.is_actionable[self.state]:
            return description
        heading, *body = self._render_value_table(width, show_probabilities)
        available = height - len(description) - 1
        if available < min(len(body), _MIN_TABLE_ROWS):
            table = self._render_transposed_table()
            if max(map(measure_width, table)) <= width:
                return table
            if height <= _MIN_TABLE_ROWS:
                return description
            description, available = [], height - 1
        if len(body) > available:  # the actions that look best, and those that are, matter most
            order = np.argsort(-self.learned, kind="stable").tolist()
            if self.is_optimal.any():
                optimal_action = int(self.is_optimal.argmax())
                order.sort(key=lambda action, first=order[0]: action not in (first, optimal_action))
            more = [styler.style_dim(f" and {len(body) - available + 1} more")]
            body = [*(body[action] for action in order[: max(0, available - 1)]), more]
        parts = [description, [heading, *body]]
        spread_table = (
            self._render_target_spread()
            if self.has_action_values and available - len(body) >= 4
            else []
        )
        if spread_table and max(map(measure_width, spread_table)) <= width:
            parts.append(spread_table)
        unused_rows, lines = height - sum(map(len, parts)), list(description)
        for index, part in enumerate(parts[1:]):
            lines += [[], *part] if index < unused_rows else part
        return lines

    def _render_transposed_table(self) -> list[Line]:
        """Render one column per action, in at most four lines."""
        columns = self._build_columns(show_probabilities=False)
        rows = [[self.styler.style_dim(name), *cells] for name, cells in columns.items()][:4]
        if self.has_action_values:
            rows[1][0] = self.styler.style_dim("Q")  # shorter than the column's name
        return align_table(rows, "<" + ">" * len(self.learned), 1, self.styler.base_style)

    def _render_target_spread(self) -> list[Line]:
        """Render the mean and spread of each algorithm's target for the greedy action."""
        styler, lane, best = self.styler, self.lane, self.actions[self.learned.argmax()]
        if lane.contradiction or "gamma" in lane.unknown_keys or not lane.has_known_policy:
            return []
        table, gamma = self.world.table, lane.settings.gamma
        rows = [
            [
                styler.style_dim(f"target of {format_action_label(self.world, self.state, best)}"),
                styler.style_dim("mean"),
                styler.style_dim("spread"),
            ]
        ]
        for distribution in compute_target_distributions(
            table, lane.values, lane.compute_action_probabilities, gamma, self.state, best
        ):
            numbers = (
                self._format_value(distribution.mean),
                f"±{self._format_value(round(distribution.sd, self.decimals))}",
            )
            rows.append(
                [styler.style_dim(ALGORITHMS[distribution.algo].title), *map(styler, numbers)]
            )
        return styler.format_table(rows, "<>>")

    def _build_columns(self, show_probabilities: bool) -> dict[str, list[Segment]]:
        """Build the value table's columns by name, with π(a|s) if `show_probabilities`."""
        styler, palette, state = self.styler, self.styler.palette, self.state
        columns: dict[str, list[Segment]] = {"": [styler("V")]}
        if self.has_action_values:
            columns[""] = list(map(self._render_action, self.actions))
        columns["learned"] = self._highlight_best(self.learned, self.learned == self.learned.max())
        if self.true is not None:
            columns[self.true_label] = self._highlight_best(self.true, self.is_optimal)
            columns["error"] = [
                styler(
                    self._format_value(error, sign=True),
                    palette.positive if error > 0 else palette.negative,
                )
                for error in map(self._subtract_rounded, self.learned, self.true, strict=True)
            ]
        columns["visits"] = [styler(f"{visit_count:,}") for visit_count in self.visits.tolist()]
        if self.has_action_values and show_probabilities and self.lane.has_known_policy:
            probabilities = self.lane.compute_action_probabilities(state)[self.actions]
            if np.isfinite(probabilities).all():  # NaN if the rule's policy cannot be called
                columns["π(a|s)"] = [styler(f"{probability:.3f}") for probability in probabilities]
        return columns

    def _render_value_table(self, width: int, show_probabilities: bool) -> list[Line]:
        """Render one row per action, dropping columns from the right to fit `width`."""
        styler, columns = self.styler, self._build_columns(show_probabilities)
        while True:
            rows = [
                [styler.style_dim(name) for name in columns],
                *zip(*columns.values(), strict=True),
            ]
            gap = 2 if width > _WIDE_COLUMN_WIDTH * len(columns) else 1
            table = styler.fit_table(rows, "<" + ">" * (len(columns) - 1), gap, width)
            if measure_width(table[0]) <= width or len(columns) == 2:
                break
            columns.popitem()
        available = width - measure_width(table[0]) - 2
        if not self.has_action_values or available < 10 or self.lane.contradiction:
            return table
        outcome_lines = [
            [styler.style_dim("observed" if self.world.table.is_estimated else "to, reward")],
            *(self._render_outcomes(a, available) for a in self.actions),
        ]
        return [
            [*line, styler("  "), *outcomes]
            for line, outcomes in zip(table, outcome_lines, strict=True)
        ]

    def _highlight_best(self, values: Iterable[float], best: Iterable[bool]) -> list[Segment]:
        styler = self.styler
        return [
            styler.style_bold(self._format_value(value), styler.palette.accent)
            if is_best
            else styler(self._format_value(value))
            for value, is_best in zip(values, best, strict=True)
        ]

    def _render_outcomes(self, action: int, width: int) -> Line:
        """Render the likeliest outcomes of `action` that fit, merged by next state and reward."""
        styler, groups = self.styler, group_outcomes(self.world, self.state, action)
        if not self.world.table.is_known[self.state, action]:
            return [styler.style_dim("not sampled")]
        span = self.world.table.get_outcome_range(self.state, action)
        line: Line = []
        for outcome, (_, probability) in islice(groups.items(), _MAX_OUTCOMES):
            colour = get_reward_colour(styler.palette, outcome.reward < 0)
            label = styler(f"{format_state_label(self.world, outcome.next_state)} ")
            part = [label, styler(format_significant(outcome.reward), colour)]
            if len(groups) > 1:
                part.insert(0, styler.style_dim(f"{'  ' if line else ''}{probability:.0%} "))
            if measure_width(line + part) > width:
                return line or [styler.style_dim(format_count(len(groups), "outcome"))]
            line += part
        step = build_outcome_step(self.world, self.state, action, span[0])
        events = render_events(styler, self.world, step) if len(span) == 1 else []
        return line + events if measure_width(line + events) <= width else line

    def render_history(self, samples: Sequence[ValueSample], width: int, height: int) -> list[Line]:
        """Chart each of the state's values by episode, from `samples`."""
        if not self.actions:
            return []
        lane, is_mid_episode = self.lane, self.lane.episode_step_count > 0
        past = [
            sample
            for sample in samples
            if sample.values.shape == lane.values.shape
            and sample.world.format_state(self.state) == self.world.format_state(self.state)
            and (is_mid_episode or sample.episode_count < lane.episode_count)
        ]
        x = np.array(
            [*(sample.episode_count for sample in past), lane.episode_count + is_mid_episode]
        )
        values = np.array(
            [*(sample.values[self.state, self.actions] for sample in past), self.learned]
        )
        series = [
            Series("", self._get_colour(a), x, values[:, i]) for i, a in enumerate(self.actions)
        ]
        low, high = float(values.min()), float(values.max())
        y_range = (low, high) if high > low else None
        chart = render_chart(
            series, width - 1, height, self.styler.display, y_range=y_range, legend=False
        )
        return [self.styler.apply_base_style(line) for line in chart.lines]

    def render_updates(
        self, updates: Sequence[PastUpdate] | None, selected_index: int, width: int, height: int
    ) -> tuple[list[Line], Sequence[PastUpdate]]:
        """Render a table of `updates`. Also return the visible ones, for clicks."""
        styler = self.styler
        if updates is None:
            return [[styler.style_dim(" Searching the past…")]], ()
        if not updates:
            return [[styler.style_dim(" None yet.")]], ()
        first = compute_scroll_offset(selected_index, len(updates), height - 1)
        listed = updates[first : first + height - 1]
        table = [[styler.style_dim(name) for name in ("step", "", "old", "new", "δ")]]
        table += [
            self._render_update_row(update, update is updates[selected_index]) for update in listed
        ]
        for column_count, gap in ((5, 2), (5, 1), (4, 1)):
            rows = [row[:column_count] for row in table]
            lines = styler.fit_table(rows, "><>>>"[:column_count], gap, width)
            if measure_width(lines[0]) <= width:
                break
        return lines, listed

    def _render_update_row(self, update: PastUpdate, is_selected: bool) -> list[Segment]:
        styler = self.styler
        colour = styler.palette.accent if is_selected else None
        delta = "by hand" if update.delta is None else self._format_value(update.delta, sign=True)
        texts = self._format_value(update.old), self._format_value(update.new), delta
        return [
            styler(f"{'▸' if is_selected else ''}{update.tick:,}", colour, is_selected),
            styler("") if update.action is None else self._render_action(update.action),
            *(styler(text, colour, is_selected) for text in texts),
        ]
