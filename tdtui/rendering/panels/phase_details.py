"""The pseudocode of a phased step, and the table of numbers behind each phase."""

from tdtui.formatting import format_count, format_decimal, format_significant
from tdtui.learning.rounding import round_update
from tdtui.learning.step_record import (
    DRIVEN,
    EXPLORED,
    FORCED_OUTCOME,
    TRUNCATED,
    ActionSelection,
    Update,
    ValueChange,
)
from tdtui.rendering.panels.bars import compute_scroll_offset
from tdtui.rendering.panels.detail_table import DetailTable, render_heading, render_row
from tdtui.rendering.panels.labels import (
    build_outcome_step,
    format_action_label,
    format_state_action,
    format_state_label,
    render_events,
)
from tdtui.rendering.panels.phases import PhasedStep
from tdtui.rendering.panels.transition import find_updated_transition
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import TextStyler
from tdtui.worlds.mdp import list_actions
lazy from tdtui.rendering.panels.expected_backup import tabulate_expected_backup

_MAX_OUTCOMES = 64


def render_pseudocode(
    phased: PhasedStep, styler: TextStyler, width: int, height: int
) -> list[Line]:
    """Render the pseudocode, scrolled to the line of the current phase."""
    lines: list[Line] = []
    current = 0
    for phase, code in phased.after.algorithm.pseudocode.items():
        if phase == phased.phase:
            current = len(lines)
        for index, (part,) in enumerate(styler.wrap(code, width - 3)):
            text = f" {part.text}" if index else part.text
            if phase == phased.phase:
                lines.append(
                    [styler.highlight(f"{' ' if index else '▸'}{text} ", styler.palette.accent)]
                )
            else:
                lines.append(
                    [
                        styler(f" {text}")
                        if phase in phased.reached_phases
                        else styler.style_dim(f" {text}")
                    ]
                )
    return lines[compute_scroll_offset(current, len(lines), height) :]


def render_phase_detail(
    phased: PhasedStep, styler: TextStyler, width: int, height: int
) -> tuple[str, list[Line]]:
    """Return a title and a table of the numbers that the current phase uses."""
    if phased.phase == "error" and (backup := phased.expected_backup):
        table = tabulate_expected_backup(phased, backup, styler, height)
    else:
        table = _build_detail_table(phased, styler)
    return table.title, table.render(styler, width, height)


def _build_detail_table(phased: PhasedStep, styler: TextStyler) -> DetailTable:
    record = phased.record
    if phased.phase == "choose":
        return _tabulate_probabilities(
            phased, styler, "Policy in S", record.step.S, record.selection
        )
    if phased.phase == "choose next" and record.next_selection:
        return _tabulate_probabilities(
            phased, styler, "Policy in S′", record.step.S2, record.next_selection
        )
    if phased.phase == "move" or not record.updates:
        return _tabulate_outcomes(phased, styler)
    update = record.updates[0]
    if phased.phase == "plan":
        title = format_count(record.update_count - (not update.is_planning), "replayed step")
        return _tabulate_updates(
            phased,
            styler,
            title,
            [candidate for candidate in record.updates if candidate.is_planning],
        )
    if phased.phase == "update":
        if update.is_planning:
            return _tabulate_updates(phased, styler, "First in the queue", [update])
        if update.weight is not None:
            return _tabulate_traces(phased, styler, update)
        direct_updates = [candidate for candidate in record.updates if not candidate.is_planning]
        if len(direct_updates) == 1 and update.table == "Q" and not update.name:
            return _tabulate_action_values(phased, styler, update)
        title = format_count(record.update_count if len(direct_updates) > 1 else 1, "update")
        return _tabulate_updates(phased, styler, title, direct_updates)
    if find_updated_transition(record).is_earlier:
        return _tabulate_terms(phased, styler, update)
    return _tabulate_next_values(phased, styler, update)


def _tabulate_probabilities(
    phased: PhasedStep, styler: TextStyler, title: str, state: int, selection: ActionSelection
) -> DetailTable:
    if not phased.after.has_known_policy:
        taken_row = render_row(
            styler,
            True,
            format_action_label(phased.after.world, state, selection.action),
            "unknown",
            "taken",
        )
        return DetailTable(title, [render_heading(styler, "a", "π", ""), taken_row], "<><")
    probabilities = [
        (a, selection.probabilities[a]) for a in list_actions(phased.after.world, state)
    ]
    if len(probabilities) > 5:  # the taken one must not be among those that do not fit
        probabilities.sort(key=lambda item: (item[0] != selection.action, -item[1]))
    rows = [render_heading(styler, "a", "π", "")]
    for action, probability in probabilities:
        taken, bar = action == selection.action, "■" * round(probability * 8)
        label = f"{bar} taken".strip() if taken else bar
        rows.append(
            render_row(
                styler,
                taken,
                format_action_label(phased.after.world, state, action),
                f"{probability:.3f}",
                label,
            )
        )
    return DetailTable(title, rows, "<><", optional_column=2)


def _tabulate_outcomes(phased: PhasedStep, styler: TextStyler) -> DetailTable:
    step, world = phased.record.step, phased.after.world
    if phased.after.contradiction or world.table.is_estimated:
        recorded = render_row(
            styler, True, format_state_label(world, step.S2), format_significant(step.R)
        )
        return DetailTable("Recorded outcome", [render_heading(styler, "S′", "R"), recorded], "<>")
    if len(world.table.get_outcome_range(step.S, step.A)) == 1:
        note = styler.style_dim("Only one: probability 1")
        return DetailTable("Possible outcomes", [[note]], "<")
    outcomes, rows = world.table.outcomes, [render_heading(styler, "S′", "R", "p", "")]
    for i in world.table.get_outcome_range(step.S, step.A)[:_MAX_OUTCOMES]:
        events, S2 = int(outcomes.events[i]), int(outcomes.next_state[i])
        has_same_events = events == step.events & ~(TRUNCATED | DRIVEN | EXPLORED | FORCED_OUTCOME)
        happened = has_same_events and (S2, outcomes.reward[i]) == (step.S2, step.R)
        labels = render_events(styler, world, build_outcome_step(world, step.S, step.A, i))
        cause = labels[0].text.strip() if labels else ""
        texts = (
            format_state_label(world, S2),
            format_significant(outcomes.reward[i]),
            f"{outcomes.probability[i]:.2f}",
        )
        rows.insert(1 if happened else len(rows), render_row(styler, happened, *texts, cause))
    return DetailTable("Possible outcomes", rows, "<>><", optional_column=3)


def _tabulate_next_values(phased: PhasedStep, styler: TextStyler, update: Update) -> DetailTable:
    title, tables = "Values at S′", phased.record.values_at_S2
    if not tables:
        return DetailTable(title, [[styler.style_dim("S′ is terminal: value 0")]], "<")
    estimates = [term for term in update.terms if term.kind == "estimate"]
    weights = {read.action or 0: read.weight for term in estimates for read in term.reads}
    rows = [render_heading(styler, "a", *(name for name, _ in tables), "weight")]
    world, state = phased.after.world, phased.record.step.S2
    has_actions = phased.after.algorithm.value_kind == "Q"
    columns = list_actions(world, state) if has_actions else [0]
    format_value = round_update(update).format_value
    for column in sorted(columns, key=lambda index: len(columns) > 5 and index not in weights):
        texts = [format_value(values[column]) for _, values in tables]
        name = format_action_label(world, state, column) if has_actions else ""
        weight = format_significant(weights[column]) if column in weights else ""
        rows.append(render_row(styler, column in weights, name, *texts, weight))
    return DetailTable(title, rows, "<" + ">" * (len(tables) + 1))


def _tabulate_action_values(phased: PhasedStep, styler: TextStyler, update: Update) -> DetailTable:
    """Tabulate the action values of the state of `update`, after it."""
    rows, format_value = ([render_heading(styler, "a", "Q", "")], round_update(update).format_value)
    world, actions = phased.after.world, list_actions(phased.after.world, update.state)
    for action in sorted(actions, key=lambda a: len(actions) > 9 and a != update.action):
        is_updated, value = action == update.action, phased.record.values_at_S[action]
        label = format_action_label(world, update.state, action)
        texts = (format_value(update.new), "updated") if is_updated else (format_value(value), "")
        rows.append(render_row(styler, is_updated, label, *texts))
    return DetailTable("Values at S", rows, "<><", optional_column=2)


def _tabulate_terms(phased: PhasedStep, styler: TextStyler, update: Update) -> DetailTable:
    rows = [render_heading(styler, "from", "value", "weight")]
    format_value = round_update(update).format_value
    for term in update.terms:
        name, value = term.symbol, format_value(term.value)
        if term.kind == "reward":
            value = format_significant(term.value)
            for read in term.reads[:1]:
                name = format_state_action(phased.after.world, read.state, read.action)
        rows.append(
            render_row(
                styler, term.kind == "estimate", name, value, format_significant(term.weight)
            )
        )
    return DetailTable("Terms of the return", rows, "<>>", keep_last=True)


def _tabulate_updates(
    phased: PhasedStep, styler: TextStyler, title: str, updates: list[Update]
) -> DetailTable:
    rows = [render_heading(styler, "", "old", "δ", "new")]
    for update in updates:
        rounded = round_update(update)
        texts = (
            rounded.format_value(update.old),
            rounded.format_value(rounded.delta, show_sign=True),
            rounded.format_value(update.new),
        )
        rows.append(
            render_row(
                styler,
                False,
                format_state_action(phased.after.world, update.state, update.action),
                *texts,
            )
        )
    return DetailTable(title, rows, "<>>>", optional_column=2)


def _tabulate_traces(phased: PhasedStep, styler: TextStyler, update: Update) -> DetailTable:
    rows = [render_heading(styler, "", "z", "old", "new")]
    format_value = round_update(update).format_value
    primary_change = ValueChange(
        update.state, update.action, update.old, update.new, update.weight or 0.0
    )
    for change in (primary_change, *update.other_changes):
        texts = (format_decimal(change.weight), format_value(change.old), format_value(change.new))
        rows.append(
            render_row(
                styler,
                False,
                format_state_action(phased.after.world, change.state, change.action),
                *texts,
            )
        )
    return DetailTable(format_count(len(rows) - 1, "live trace"), rows, "<>>>", optional_column=2)
