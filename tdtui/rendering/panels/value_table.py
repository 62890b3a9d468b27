"""The Update panel's table of the action values in both states of a transition."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tdtui.formatting import format_decimal, format_to_width
from tdtui.learning.learner import Learner
from tdtui.learning.rounding import round_update
from tdtui.learning.step_record import StepRecord
from tdtui.rendering.panels.labels import format_action_label, format_state_label
from tdtui.rendering.panels.transition import DisplayedTransition, list_value_reads
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import list_actions

_MIN_LABEL_WIDTH, _MAX_NAME_WIDTH = 7, 12
_MIN_NAMED_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 6, 10


class _StateRow(NamedTuple):
    state: int
    table_name: str  # empty unless there are two tables
    values: Sequence[float]  # by action
    marked_actions: Sequence[int | None]  # those that the update writes or reads
    colour: str


def _build_rows(
    styler: TextStyler, lane: Learner, record: StepRecord, transition: DisplayedTransition
) -> list[_StateRow]:
    """Build a row for each nonterminal state of `transition`, with the values before `record`."""

    def get_old_values(state: int) -> tuple[float, ...]:
        old = {change.column: change.old for change in record.changes if change.state == state}
        return tuple(old.get(a, value) for a, value in enumerate(lane.values[state].tolist()))

    palette, reads = styler.palette, list_value_reads(record)
    values = get_old_values(transition.state) if transition.is_earlier else record.values_at_S
    is_double = bool(record.updates) and record.updates[0].table != "Q"
    updated = [transition.action] if record.updates and not is_double else []
    rows = [
        _StateRow(transition.state, "mean" if is_double else "", values, updated, palette.state)
    ]
    if (next_state := transition.next_state) is not None:
        is_planned = any(update.is_planning for update in record.updates[:1])
        if is_planned or (record.is_update_pending and transition.is_earlier):
            table_name, values = "", get_old_values(next_state)
        else:
            table_name, values = max(
                record.values_at_S2,
                key=lambda table: sum(table[1][read.action or 0] == read.value for read in reads),
            )
        read_actions = [read.action for read in reads]
        table_name = table_name if is_double else ""
        rows.append(_StateRow(next_state, table_name, values, read_actions, palette.next_state))
    return rows


def _allocate_widths(name_widths: list[int], total_width: int) -> list[int]:
    """Split `total_width` into column widths that are constant from step to step.

    Short `name_widths` are met first, then the columns are equalized, and long names get the
    remaining width.
    """
    equal_width = min(_MAX_COLUMN_WIDTH, total_width // len(name_widths))
    widths = [min(equal_width, _MIN_NAMED_COLUMN_WIDTH)] * len(name_widths)
    short_names = [width if width <= _MAX_COLUMN_WIDTH else 0 for width in name_widths]
    for targets in (short_names, [equal_width] * len(widths), name_widths):
        for index, target in enumerate(targets):
            widths[index] += max(0, min(target - widths[index], total_width - sum(widths)))
    return widths


def render_value_table(
    styler: TextStyler,
    lane: Learner,
    record: StepRecord,
    transition: DisplayedTransition,
    width: int,
) -> list[Line]:
    """Render the action values in both states of `transition`, as they were before the update.

    Return [] if `lane` has no action values, or if they do not fit `width`.
    """
    if lane.algorithm.value_kind != "Q":
        return []
    world, rows = lane.world, _build_rows(styler, lane, record, transition)
    labels = []
    for row in rows:
        name = styler.shorten(styler(format_state_label(world, row.state)), _MAX_NAME_WIDTH).text
        labels.append(styler(f"{name} {row.table_name}".rstrip(), row.colour))
    label_width = max(_MIN_LABEL_WIDTH, *(label.cell_length for label in labels))

    # A column is identified by its action and its label, since an exit reuses a move's index.
    columns_by_row = [
        {(a, format_action_label(world, row.state, a)) for a in list_actions(world, row.state)}
        for row in rows
    ]
    columns = sorted(set().union(*columns_by_row), key=lambda item: (item[1] == "exit", item))
    capacity, omitted = (width - label_width) // _MIN_NAMED_COLUMN_WIDTH, []
    if len(columns) > capacity and not isinstance(world, World):
        marked = [action for row in rows for action in row.marked_actions]
        columns.sort(key=lambda item: (item[0] != transition.action, item[0] not in marked))
        omitted = [styler.style_dim(f" +{len(columns) - capacity + 1}")]
        columns = sorted(columns[: max(1, capacity - 1)])

    heading = [*(styler.style_dim(action_label) for _, action_label in columns), *omitted]
    widths = _allocate_widths([cell.cell_length + 1 for cell in heading], width - label_width)
    heading = [styler.shorten(cell, n - 1) for cell, n in zip(heading, widths, strict=True)]
    format_full = round_update(record.updates[0]).format_value if record.updates else format_decimal
    for format_value in (format_full, *(partial(format_to_width, width=n) for n in (5, 4))):
        table = [[styler.style_dim("old Q"), *heading]]
        for label, row, own_columns in zip(labels, rows, columns_by_row, strict=True):
            table.append([label])
            for column in columns:
                text = format_value(row.values[column[0]]) if column in own_columns else ""
                is_marked = column[0] in row.marked_actions
                table[-1].append(
                    styler.style_bold(text, row.colour) if is_marked else styler.style_dim(text)
                )
        cells = (pair for line in table[1:] for pair in zip(line[1:], widths, strict=False))
        if all(cell.cell_length < cell_width for cell, cell_width in cells):
            return [
                [
                    *styler.fit(line[:1], label_width),
                    *(
                        cell._replace(text=" " * (cell_width - cell.cell_length) + cell.text)
                        for cell, cell_width in zip(line[1:], widths, strict=False)
                    ),
                ]
                for line in table
            ]
    return []
