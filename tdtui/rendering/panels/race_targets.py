"""The Update panel of a race: each lane's target, for the same transition where possible."""

import re
from collections.abc import Sequence

from tdtui.learning import formula
from tdtui.learning.formula import TokenRole
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import StepRecord, Update
from tdtui.rendering.panels.transition import (
    DisplayedTransition,
    find_updated_transition,
    render_transition,
)
from tdtui.rendering.panels.update import UpdateRenderer
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler, measure_width, select_first_fitting
from tdtui.worlds.mdp import MDP

_MIN_BLOCK_HEIGHT = 2  # lines for each lane


def _select_records(lanes: Sequence[Learner]) -> list[StepRecord | None]:
    """Return the record to show for each of `lanes`.

    A lane that waits for the driver's A′ updates one step late. The other lanes then show their
    update of that same transition.
    """
    records = [lane.record for lane in lanes]
    late_transitions = [
        find_updated_transition(record)
        for record in records
        if record and record.is_update_pending and record.updates
    ]
    for index, lane in enumerate(lanes):
        previous, record = lane.previous_record, lane.record
        is_late = record is None or record.is_update_pending
        if previous and not is_late and find_updated_transition(previous) in late_transitions:
            records[index] = previous
    return records


def _render_lane_heading(
    styler: TextStyler,
    world: MDP,
    index: int,
    label: str,
    transition: DisplayedTransition,
    width: int,
) -> Line:
    """Render `transition` after `label`, or after lane `index`'s number if that is too wide."""
    for name in (label, f"lane {index + 1}", f"{index + 1}"):
        line = [styler.style_bold(name, styler.palette.series[index]), styler("  ")]
        line += render_transition(styler, world, transition, width - measure_width(line))
        if measure_width(line) <= width:
            break
    return line


def _render_target(
    styler: TextStyler,
    heading: Line,
    update: Update,
    size: tuple[int, int],
    highlighted_role: TokenRole | None,
    joins_heading: bool,
) -> list[Line]:
    """Render the target of `update` below `heading`, or starting beside it if `joins_heading`."""
    (width, height), indent = size, styler("  ")
    renderer = UpdateRenderer(styler, update, width, highlighted_role)
    equation = formula.build_target_equation(update)
    symbols = renderer.render_tokens(*equation.symbols)
    numbers, change = renderer.render_numbers(equation, 2), renderer.render_change()
    if joins_heading and measure_width([*heading, *symbols]) <= width:
        return [[*heading, *symbols], numbers, change]
    if height == 2:
        return [heading, select_first_fitting(width, [indent, *symbols, *numbers], numbers)]
    compact = renderer.render_tokens(*formula.compact_tokens(equation.symbols))
    return [heading, [indent, *select_first_fitting(width - 2, symbols, compact)], numbers, change]


def render_race_targets(
    styler: TextStyler,
    lanes: Sequence[Learner],
    labels: Sequence[str],
    selected_index: int,
    size: tuple[int, int],
    highlighted_role: TokenRole | None = None,
) -> tuple[Line, list[Line]]:
    """Return a title, and the targets of the `lanes` that fit `size`, with `selected_index`."""
    (width, height), world, records = size, lanes[0].world, _select_records(lanes)
    transitions = [find_updated_transition(record) if record else None for record in records]
    shared = transitions[0] if all(item == transitions[0] for item in transitions) else None
    title, lines = [styler.style_bold("Targets")], list[Line]()
    if shared:
        is_earlier = any(item and item.is_earlier for item in transitions)
        with_action = (item for item in transitions if item and item.next_action is not None)
        line = render_transition(styler, world, next(with_action, shared), width)
        if height > _MIN_BLOCK_HEIGHT * len(lanes):
            title = [styler.style_bold("Targets of an earlier step")] if is_earlier else title
            lines.append(line)
        else:  # the title names the pair, to save a line
            prefix = "Targets of earlier step " if is_earlier else "Targets of "
            title = [styler.style_bold(prefix), line[0]]

    free_height = height - len(lines)
    count = max(1, min(len(lanes), free_height // _MIN_BLOCK_HEIGHT))
    block_height = min(free_height // count, 3 if shared else 4)
    gap_count = free_height - count * block_height
    first = max(0, selected_index + 1 - count)
    if count < len(lanes):
        title = [*title, styler.style_dim(f" {count} of {len(lanes)}")]
    for index in range(first, first + count):
        record, transition = records[index], transitions[index]
        heading = [styler.style_bold(labels[index], styler.palette.series[index]), styler("  ")]
        if transition and not shared:
            heading = _render_lane_heading(styler, world, index, labels[index], transition, width)
            if transition.is_earlier:
                note = styler.style_dim("  earlier")
                heading = select_first_fitting(width, [*heading, note], heading)
        if record and record.updates:
            update, block_size = record.updates[0], (width, block_height)
            block = _render_target(
                styler, heading, update, block_size, highlighted_role, joins_heading=bool(shared)
            )
        else:
            reason = record.no_update_reason if record else "It waits for the other lanes."
            if record and record.source_lines:
                reason = f"A rule file: {index + 1} shows its update."
            text = styler.wrap(reason, width - 2, styler.palette.dim)
            if len(text) >= block_height:  # keep only the first clause
                text = [[styler.style_dim(re.split("[:,]", reason)[0])]]
            block = [heading, *([styler("  "), *line] for line in text)]
        if gap_count >= count - (index > first):
            lines.append([])
        lines += (block + [[] for _ in range(block_height)])[:block_height]
    return title, lines
