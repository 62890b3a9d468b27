"""The table of the targets that a phased step could have sampled, and their expected value."""

from rich.segment import Segment

from tdtui.formatting import format_significant
from tdtui.learning.rounding import round_update
from tdtui.planning.expected_backup import Branch, ExpectedBackup
from tdtui.planning.rounding import format_factor, is_weighted_sum_exact
from tdtui.rendering.panels.detail_table import DetailTable, render_heading, render_row
from tdtui.rendering.panels.labels import format_action_label, format_state_action
from tdtui.rendering.panels.phases import PhasedStep
from tdtui.rendering.text_layout import TextStyler


def format_expected_value(phased: PhasedStep, backup: ExpectedBackup) -> str:
    """Format the value of `backup`. If it is the sampled target, it is rounded as that is."""
    rounded = round_update(phased.record.updates[0])
    is_constant = all(branch.target == backup.sampled.target for branch in backup.others)
    return rounded.format_value(rounded.target if is_constant else backup.value)


def tabulate_expected_backup(
    phased: PhasedStep, backup: ExpectedBackup, styler: TextStyler, height: int
) -> DetailTable:
    """Tabulate the branches of `backup` in `height` rows. The least probable share one row."""
    rounded, sampled = round_update(phased.record.updates[0]), backup.sampled
    branches, max_count = [sampled, *backup.others], max(2, height - 2)
    rest = branches[max_count - 1 :] if len(branches) > max_count else []
    terms = [
        (
            _format_branch(phased, branch, branches),
            branch.probability,
            rounded.target if branch.target == sampled.target else branch.target,
        )
        for branch in branches[: len(branches) - len(rest)]
    ]
    if rest:
        probability = sum(branch.probability for branch in rest)
        mean = sum(branch.probability * branch.target for branch in rest) / probability
        terms.append((f"{len(rest)} more", probability, mean))
    heading = "A S′" if phased.after.algorithm.value_kind == "V" else "S′"
    heading += " A′" * any(branch.next_action is not None for branch in branches)
    rows = [render_heading(styler, heading, "p", "target", "")]
    for index, (name, probability, target) in enumerate(terms):
        texts = format_factor(probability), rounded.format_value(target), "" if index else "drawn"
        rows.append(render_row(styler, not index, name, *texts))
    total = format_expected_value(phased, backup)
    is_exact = is_weighted_sum_exact([term[1:] for term in terms], total, rounded.decimals)
    total_row: list[Segment] = render_heading(styler, "expected", "=" if is_exact else "≈")
    rows.append([*total_row, styler.style_bold(total), styler("")])
    return DetailTable("Expected backup", rows, "<>><", keep_last=True, optional_column=3)


def _format_branch(phased: PhasedStep, branch: Branch, branches: list[Branch]) -> str:
    """Name `branch`, with its reward if only that tells it from another of `branches`."""
    world, state = phased.after.world, phased.record.step.S
    name = format_state_action(world, branch.next_state, branch.next_action)
    if phased.after.algorithm.value_kind == "V":
        name = f"{format_action_label(world, state, branch.action)} {name}"
    if any(
        (other.action, other.next_state) == (branch.action, branch.next_state)
        and other.reward != branch.reward
        for other in branches
    ):
        name += f" R {format_significant(branch.reward)}"
    return name
