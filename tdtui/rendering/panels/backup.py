"""The panel that shows one Bellman backup: each action's outcomes, its Q, and the result.

If the outcomes do not all fit, only those of one action are shown. The other actions then take a
row each, or else share a few rows.
"""

from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.segment import Segment

from tdtui.formatting import format_count
from tdtui.planning.backup import ActionBackup, Backup
from tdtui.planning.rounding import (
    choose_precision,
    format_factor,
    format_fixed,
    is_action_sum_exact,
    is_weighted_sum_exact,
)
from tdtui.rendering.panels.labels import format_action_label, format_state_label, get_reward_colour
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import (
    TextStyler,
    measure_width,
    select_first_fitting,
    shorten_name,
)
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import TransitionTable

_MIN_NAME_WIDTH = 5
_MAX_SAMPLED_VALUES = 50  # of a table's distinct rewards and probabilities, to measure columns
_MIN_OUTCOME_ROWS = 3  # beside the shared rows of actions


class BackupShape(NamedTuple):
    """The most that a backup needs, so that rows and columns stay in place from state to state."""

    action_count: int
    outcome_count: int  # of one action
    probability_width: int
    reward_width: int
    max_reward: float

    @property
    def full_height(self) -> int:
        """The lines of a panel that shows every outcome."""
        return self.action_count * self.outcome_count + 3


@lru_cache(maxsize=4)
def measure_backups(table: TransitionTable) -> BackupShape:
    def measure_widest(values: np.ndarray) -> int:
        # np.unique alone would import numpy.ma, which delays the first frame.
        samples = np.unique_counts(values).values[:_MAX_SAMPLED_VALUES].tolist()
        return max(len(format_factor(value)) for value in samples)

    outcomes = table.outcomes
    return BackupShape(
        int(table.is_available.sum(axis=1).max()),
        int(np.diff(outcomes.offsets).max()),
        measure_widest(outcomes.probability),
        measure_widest(outcomes.reward),
        float(np.abs(outcomes.reward).max()),
    )


class ActionRegion(NamedTuple):
    y: int
    columns: range
    action: int


class BackupPanel:
    """Renders `backup` into `lines`.

    `magnitude` is the largest absolute value in the sweep. `selected_action` is the one whose
    outcomes are shown if not all fit; by default it is the best.
    """

    def __init__(
        self,
        styler: TextStyler,
        world: MDP,
        backup: Backup,
        size: tuple[int, int],
        magnitude: float,
        selected_action: int | None = None,
    ) -> None:
        self._styler, self._world, self._backup = styler, world, backup
        self._width, height = size
        self._shape, self._precision = (
            measure_backups(world.table),
            choose_precision(backup, magnitude),
        )
        best = max(backup.actions, key=lambda item: (item.probability, item.value))
        self.selected = next((a for a in backup.actions if a.action == selected_action), best)
        self.expanded_actions = backup.actions  # those whose outcomes are shown
        self.action_regions: list[ActionRegion] = []
        self._measure_columns(magnitude)
        self.lines = self._render_panel(height)

    @property
    def has_hidden_outcomes(self) -> bool:
        return len(self.expanded_actions) < len(self._backup.actions)

    def _measure_columns(self, magnitude: float) -> None:
        """Set the column widths. If the row is too wide, drop its spaces and then shorten names."""
        backup, shape, world = self._backup, self._shape, self._world
        outcomes = [outcome for item in backup.actions for outcome in item.outcomes]
        states = [outcome.next_state for outcome in outcomes]
        if isinstance(world, World):
            states.append(world.state_count - 1)
        self._name_width = max(cell_len(format_state_label(world, state)) for state in states)
        self._label_width = max(cell_len(self._format_label(item)) for item in backup.actions)
        self._probability_width = max(
            shape.probability_width, *(len(format_factor(item.probability)) for item in outcomes)
        )
        self._reward_width = max(
            shape.reward_width, *(len(format_factor(item.reward)) for item in outcomes)
        )
        decimals = self._precision.decimals
        self._operand_width = len(format_fixed(-magnitude, decimals + 1))
        self._value_width = len(format_fixed(-magnitude - shape.max_reward, decimals))
        self._note_width = max(3, *(len(self._format_note(item)) for item in backup.actions))
        for self._space in (" ", ""):
            if (excess := measure_width(self._render_row(self.selected, -1)) - self._width) <= 0:
                self._value_width += bool(excess and not self._space)  # a gap before a minus sign
                return
        self._operand_width = max(
            len(format_fixed(value, self._precision.operand_decimals))
            for item in backup.actions
            for value in item.next_values
        )
        self._value_width = max(len(format_fixed(item.value, decimals)) for item in backup.actions)
        excess = measure_width(self._render_row(self.selected, -1)) - self._width
        while excess > 0 and max(self._name_width, self._label_width) > _MIN_NAME_WIDTH:
            is_name_wider = self._name_width >= self._label_width
            self._name_width -= is_name_wider
            self._label_width -= not is_name_wider
            excess -= 1
        if excess > 0:  # the board shows the successors
            self._note_width *= excess <= self._name_width or backup.stage == "evaluation"
            self._name_width = 0

    def _render_panel(self, height: int) -> list[Line]:
        styler, backup, row_count = self._styler, self._backup, height - 1
        rows = self._arrange_rows(row_count)
        has_header, has_result_row = len(rows) < row_count, len(rows) + 2 <= row_count
        self.action_regions = [
            region._replace(y=region.y + 1 + has_header) for region in self.action_regions
        ]
        body = [self._render_header(), *rows] if has_header else rows
        result, detail = self._render_result()
        if has_result_row:
            body += [[]] * (len(body) + 2 <= row_count)
            body.append(select_first_fitting(self._width, result + detail, result))
        title = [
            styler.style_bold("Backup of " if backup.is_done else "Next backup of "),
            styler.style_bold(format_state_label(self._world, backup.state), styler.palette.state),
        ]
        if (count := len({region.action for region in self.action_regions})) < len(backup.actions):
            title.append(styler.style_dim(f" {count} of {len(backup.actions)}"))
        return styler.draw_panel(
            title, body, self._width, height, None if has_result_row else result
        )

    def _arrange_rows(self, row_count: int) -> list[Line]:
        """Return at most `row_count` rows, and set `expanded_actions` and `action_regions`."""
        actions, slot_count = self._backup.actions, self._shape.outcome_count
        if sum(len(item.outcomes) for item in actions) > row_count:
            self.expanded_actions = [self.selected]
            if len(actions) - 1 + min(len(self.selected.outcomes), _MIN_OUTCOME_ROWS) > row_count:
                return self._arrange_shared_rows(row_count)
        has_slots = self._shape.full_height - 1 <= row_count
        rows: list[Line] = []
        for item in actions:
            block = [self._render_summary_row(item, format_count(len(item.outcomes), "outcome"))]
            if item in self.expanded_actions:
                block = self._render_outcomes(item, row_count - len(actions) + 1)
            self.action_regions += [
                ActionRegion(y, range(self._width), item.action)
                for y in range(len(rows), len(rows) + len(block))
            ]
            rows += block + [[]] * (slot_count - len(block) if has_slots else 0)
        return rows

    def _arrange_shared_rows(self, row_count: int) -> list[Line]:
        """Return the Q of several actions on each row, and then the selected action's outcomes."""
        styler, actions = self._styler, self._backup.actions
        entries = [self._render_entry(item) for item in actions]
        entry_width = max(map(measure_width, entries)) + 1
        max_columns = max(1, (self._width + 1) // entry_width)
        shared_count = min(
            -(-len(actions) // max_columns),
            max(1, row_count - min(self._shape.outcome_count, _MIN_OUTCOME_ROWS)),
        )
        column_count = min(max_columns, -(-len(actions) // shared_count))
        entry_width = min(entry_width + 2, (self._width + 1) // column_count)
        page_size = shared_count * column_count
        first = actions.index(self.selected) // page_size * page_size
        indices = range(len(actions))[first : first + page_size]
        rows: list[Line] = [[] for _ in range(shared_count)]
        for y, row_indices in enumerate(batched(indices, column_count, strict=False)):
            for column, index in enumerate(row_indices):
                columns = range(column * entry_width, min((column + 1) * entry_width, self._width))
                self.action_regions.append(ActionRegion(y, columns, actions[index].action))
                rows[y] += styler.fit(entries[index], len(columns))
        return rows + self._render_outcomes(self.selected, row_count - shared_count)

    def _render_entry(self, item: ActionBackup) -> Line:
        """Render an action with its Q, after its probability unless all actions have the same."""
        styler, backup = self._styler, self._backup
        is_uniform = all(other.probability == item.probability for other in backup.actions)
        has_weight = backup.stage == "evaluation" and not is_uniform
        weight = f"{self._format_note(item)}×" if has_weight else ""
        value = format_fixed(item.value, self._precision.decimals)
        style_value = styler.style_bold if self._is_chosen(item) else styler.style_dim
        entry = [*self._render_label(item), styler.style_dim(f" {weight}"), style_value(value)]
        return styler.apply_band(entry) if item is self.selected else entry

    def _render_outcomes(self, item: ActionBackup, max_rows: int) -> list[Line]:
        """Render a row for each outcome. The last of `max_rows` stands for all that remain."""
        count = len(item.outcomes)
        if count <= max_rows:
            return [self._render_row(item, index) for index in range(count)]
        rows = [self._render_row(item, index) for index in range(max_rows - 1)]
        text = f"+ {count - len(rows)} more outcomes" if rows else format_count(count, "outcome")
        return [*rows, self._render_summary_row(item, text, has_label=not rows)]

    def _render_row(self, item: ActionBackup, index: int) -> Line:
        """Render outcome `index` of `item`. The first row names the action, and the last has Q."""
        styler, palette, space = self._styler, self._styler.palette, self._space
        outcome, gamma = item.outcomes[index], self._backup.gamma
        is_last = outcome is item.outcomes[-1]
        name = format_state_label(self._world, outcome.next_state)
        name = shorten_name(name, self._name_width or 1)
        next_value = format_fixed(item.next_values[index], self._precision.operand_decimals)
        plus = ("+" if index else " ") + space if self._shape.outcome_count > 1 else ""
        discount = f"{space}+{space}{format_factor(gamma)}{space}×{space}"
        line = [
            *(self._render_label(item) if index == 0 else [self._render_brace(is_last)]),
            styler(f" {space}"),
            *styler.fit([styler(name, palette.next_state)], self._name_width),
            styler.style_dim(f" {space}{plus}"),
            styler(format_factor(outcome.probability).rjust(self._probability_width)),
            styler.style_dim(" × (" if space else "("),
            styler(
                format_factor(outcome.reward).rjust(self._reward_width),
                get_reward_colour(palette, outcome.reward < 0),
            ),
            styler.style_dim(discount if space or gamma != 1 else " +"),
            styler(
                ("0" if outcome.is_terminal else next_value).rjust(self._operand_width),
                palette.next_state,
            ),
            styler.style_dim(")"),
        ]
        return line + self._render_total(item) if is_last else line

    def _render_brace(self, is_last: bool) -> Segment:
        """Render the line that joins an outcome to its action's label."""
        return self._styler.style_border(("╰" if is_last else "│").ljust(self._label_width))

    def _render_summary_row(self, item: ActionBackup, text: str, has_label: bool = True) -> Line:
        styler, total = self._styler, self._render_total(item)
        label = self._render_label(item) if has_label else [self._render_brace(True)]
        width = measure_width(self._render_row(self.selected, -1)) - measure_width(total)
        return [*styler.fit([*label, styler.style_dim(f" {self._space}{text}")], width), *total]

    def _render_total(self, item: ActionBackup) -> Line:
        styler, is_exact = (
            self._styler,
            is_action_sum_exact(item, self._backup.gamma, self._precision),
        )
        value = format_fixed(item.value, self._precision.decimals).rjust(self._value_width)
        note = f" {self._space}{self._format_note(item):>{self._note_width}}"
        return [
            styler.style_dim(f" {'=' if is_exact else '≈'}{self._space}"),
            styler(value, bold=self._is_chosen(item)),
            styler(note if self._note_width else ""),
        ]

    def _render_header(self) -> Line:
        """Render the symbol of each column above its numbers."""
        row = self._render_row(self.selected, -1)
        *_, probability, open_bracket, reward, plus, operand, _, equals, value, note = row
        styler, width, successor = self._styler, self._width, "S′" if self._name_width else ""
        line = styler.fit(
            [styler.style_dim(f"{'A':<{self._label_width}} {self._space}{successor}")],
            measure_width(row[:-9]),
        )
        discount = format_factor(self._backup.gamma)
        gamma_column = plus.text.rfind(discount) + len(discount) if "×" in plus.text else 0
        symbols = [
            ("p", probability.cell_length),
            ("R", open_bracket.cell_length + reward.cell_length),
            ("γ" * bool(gamma_column), gamma_column),
            ("V(S′)", plus.cell_length - gamma_column + operand.cell_length),
            ("Q", 1 + equals.cell_length + value.cell_length),
            (styler("π").text * (self._backup.stage == "evaluation"), note.cell_length),
        ]
        # Not through `styler`, which spells out γ in ASCII and would shift the columns.
        text = "".join(symbol.rjust(symbol_width) for symbol, symbol_width in symbols)
        return styler.fit([*line, styler.style_dim("")._replace(text=text)], width)

    def _render_result(self) -> tuple[Line, Line]:
        """Return the assignment that the backup makes, and a note on what it replaces."""
        styler, backup, decimals = self._styler, self._backup, self._precision.decimals
        if backup.stage == "improvement":
            new_actions = [item.action for item in backup.actions if item.probability]
            new, old = map(self._format_actions, (new_actions, backup.old_actions))
            formula = "π stays " if new_actions == backup.old_actions else "π ← argmax Q = "
            detail = "" if new_actions == backup.old_actions else f"   was {old}"
        else:
            new, formula = format_fixed(backup.new_value, decimals), "V ← max Q = "
            detail = f"   was {format_fixed(backup.old_value, decimals)}"
            if backup.stage == "evaluation":
                terms = [(item.probability, item.value) for item in backup.actions]
                formula = f"V ← Σπ·Q {'=' if is_weighted_sum_exact(terms, new, decimals) else '≈'} "
        result = [styler.style_dim(formula), styler.style_bold(new, styler.palette.state)]
        return result, [styler.style_dim(detail)]

    def _format_actions(self, actions: list[int]) -> str:
        labels = [format_action_label(self._world, self._backup.state, a) for a in actions]
        return ("" if isinstance(self._world, World) else ", ").join(labels)

    def _format_label(self, item: ActionBackup) -> str:
        return format_action_label(self._world, self._backup.state, item.action)

    def _render_label(self, item: ActionBackup) -> Line:
        label = shorten_name(self._format_label(item), self._label_width)
        return self._styler.fit([self._styler.style_bold(label)], self._label_width)

    def _is_chosen(self, item: ActionBackup) -> bool:
        return item.probability > 0 and self._backup.stage != "evaluation"

    def _format_note(self, item: ActionBackup) -> str:
        if self._backup.stage == "evaluation":
            return format_factor(item.probability)
        return "max" if item.probability else ""
