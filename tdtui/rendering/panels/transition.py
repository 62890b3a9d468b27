"""The transition that an update is about, and its line in the Update panel."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from rich.segment import Segment

from tdtui.algorithms import Phase
from tdtui.formatting import format_significant
from tdtui.learning.step_record import MAX_RECORDED_ITEMS, Step, StepRecord, ValueRead
from tdtui.rendering.panels.labels import (
    TERMINAL_LABEL,
    format_action_label,
    format_state_label,
    get_pair_separator,
    get_reward_colour,
    render_events,
)
from tdtui.rendering.styles import Line
from tdtui.rendering.text_layout import (
    TextStyler,
    measure_width,
    select_first_fitting,
)
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP

# The widths of a state's name and an action's, tried in turn until a transition fits its line.
_NAME_WIDTHS = ((24, 24), (18, 14), (14, 10), (11, 7), (9, 5), (7, 5), (5, 4))


@dataclass(frozen=True)
class DisplayedTransition:
    """The steps from an updated pair to the state that its target bootstraps from."""

    state: int
    action: int | None
    rewards: tuple[float, ...]
    next_state: int | None  # None if it is terminal
    next_action: int | None = field(compare=False)  # A′, if the algorithm has chosen it
    is_earlier: bool = field(compare=False)  # it starts before the agent's last step


def list_value_reads(record: StepRecord) -> list[ValueRead]:
    """List the values that the first update of `record` bootstraps from."""
    terms = record.updates[0].terms if record.updates else ()
    return [read for term in terms if term.kind == "estimate" for read in term.reads]


def get_last_transition(record: StepRecord) -> DisplayedTransition:
    """Return the step that the agent took in `record`."""
    step = record.step
    next_state = None if step.is_terminated else step.S2
    next_action = record.next_selection.action if record.next_selection else None
    return DisplayedTransition(step.S, step.A, (step.R,), next_state, next_action, is_earlier=False)


def find_updated_transition(
    record: StepRecord, previous: StepRecord | None = None
) -> DisplayedTransition:
    """Return the transition of the first update of `record`, or its step if it has no update.

    A user rule records no terms, so its delayed update needs the `previous` step's record.
    """
    last = get_last_transition(record)
    if previous and record.is_update_pending and record.source_lines:
        return replace(get_last_transition(previous), next_action=record.step.A, is_earlier=True)
    if not record.updates:
        return last
    update = record.updates[0]
    rewards = tuple(term.value for term in update.terms if term.kind == "reward")
    if update.is_planning:
        next_state = next((read.state for read in list_value_reads(record)), None)
        return DisplayedTransition(update.state, update.action, rewards, next_state, None, True)
    if record.is_update_pending:
        next_state, next_action = record.step.S, record.step.A
        return DisplayedTransition(
            update.state, update.action, rewards, next_state, next_action, True
        )
    if len(rewards) > 1:
        return DisplayedTransition(
            update.state, update.action, rewards, last.next_state, last.next_action, True
        )
    return last


def render_transition(
    styler: TextStyler,
    world: MDP,
    transition: DisplayedTransition,
    width: int,
    tags: Line | None = None,
    reached_phases: Collection[Phase] = ("move", "choose next"),
) -> Line:
    """Render `(0,0) →  reward −1  next (0,1) →` up to `reached_phases`, with `tags` if they fit."""
    for name_widths in _NAME_WIDTHS:
        forms = _list_transition_forms(styler, world, transition, reached_phases, name_widths)
        if measure_width(line := select_first_fitting(width, *forms)) <= width:
            break
    if "move" not in reached_phases:
        return line
    return select_first_fitting(width, [*line, styler(" "), *(tags or [])], line)


def _list_transition_forms(
    styler: TextStyler,
    world: MDP,
    transition: DisplayedTransition,
    reached_phases: Collection[Phase],
    name_widths: tuple[int, int],
) -> list[Line]:
    """List the forms of `transition`, the longest first, with names cut to `name_widths`."""
    palette, rewards = styler.palette, transition.rewards

    def render_pair(state: int, action: int | None, colour: str) -> Segment:
        names = [format_state_label(world, state)]
        if action is not None:
            names.append(format_action_label(world, state, action))
        if not isinstance(world, World):
            names = [
                styler.shorten(styler(name), width).text
                for name, width in zip(names, name_widths, strict=False)
            ]
        return styler.style_bold(get_pair_separator(names[0]).join(names), colour)

    source = render_pair(transition.state, transition.action, palette.state)
    if "move" not in reached_phases:
        return [[source]]
    destination = styler.style_bold(TERMINAL_LABEL, palette.next_state)
    if transition.next_state is not None:
        next_action = transition.next_action if "choose next" in reached_phases else None
        destination = render_pair(transition.next_state, next_action, palette.next_state)
    reward, labels = format_significant(rewards[0]), [("reward ", "next "), ("R ", "next ")]
    if len(rewards) > 1:
        # A longer return has one term for all the remaining rewards.
        count = f"{MAX_RECORDED_ITEMS}+" if len(rewards) > MAX_RECORDED_ITEMS else len(rewards)
        reward, labels = f"{count} rewards", [("", "then ")]
    gaps = [(f"  {reward_label}", f"  {next_label}") for reward_label, next_label in labels]
    gaps.append((gaps[-1][0], "  "))
    if not isinstance(world, World):  # whole names matter more than labels
        gaps += [(gaps[-1][0][1:], " "), (" ", " ")]
    reward_segment = styler.style_bold(reward, get_reward_colour(palette, sum(rewards) < 0))
    return [
        [source, styler.style_dim(before), reward_segment, styler.style_dim(after), destination]
        for before, after in gaps
    ]


def render_first_event(styler: TextStyler, world: MDP, step: Step) -> Line:
    """Render the most important event of `step` that its transition's line does not state."""
    events = render_events(styler, world, step)
    return [event for event in events if event.text.strip() != TERMINAL_LABEL][:1]


def render_step_tags(styler: TextStyler, world: MDP, record: StepRecord) -> Line:
    """Render the most important event of the step of `record`, or else which action explored."""
    if events := render_first_event(styler, world, record.step):
        return events
    selections = {"A": record.selection, "A′": record.next_selection}
    names = [name for name, item in selections.items() if item and item.mode == "explored"]
    return [styler(f" {', '.join(names)} exploratory", styler.palette.explore)] if names else []
