"""What is drawn over the values at one instant, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from tdtui.learning.learner import Learner
from tdtui.learning.step_record import EXPLORED, Step, StepRecord
from tdtui.rendering.board.canvas import Mark
from tdtui.solver.path import GreedyPath
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import SLIPPED, BoolArray

type Stage = Literal["chosen", "moved", "updated"]

_TRAIL_LENGTH = 4  # steps
_MIN_VISIBLE_WEIGHT = 0.05  # of the largest trace
_MAX_NUMBERED_STEPS = 99  # of an n-step window


class Highlight(NamedTuple):
    """A value that the step changed. `action` is None for a state value."""

    state: int
    action: int | None
    weight: float = 1.0  # its trace, as a fraction of the largest


@dataclass(frozen=True)
class BoardOverlay:
    path: GreedyPath | None = None  # drawn only if it reaches a goal
    agent: int | None = None  # the state in which it comes to rest
    step: Step | None = None  # the one that brought it there
    trail: tuple[Step, ...] = ()  # the steps before that, oldest first
    updated: tuple[Highlight, ...] = ()  # the largest weight first
    tags: Mapping[int, tuple[Mark, str]] = field(default_factory=dict)  # by state
    framed: tuple[int, ...] = ()  # the cursor first, and the states that a panel refers to
    cursor_action: int | None = None  # the selected column of a table
    successors: tuple[int, ...] = ()  # the states whose values a backup reads
    needs_whole_tiles: bool = False  # a cursor cannot point at half a line
    painted: BoolArray | None = field(default=None, compare=False)  # arrows, by [state, action]


def build_step_overlay(lane: Learner, path: GreedyPath | None, has_trail: bool) -> BoardOverlay:
    """Return the overlay for the last step of `lane`."""
    record, steps = lane.record, _take_last_episode(lane.recent_steps)
    step = record.step if record else steps[-1] if steps else None
    if step and not step.is_done and lane.state != step.S2:  # a change to the map has moved it
        step = None
    return BoardOverlay(
        path,
        _get_resting_state(step) if step else lane.state,
        step,
        trail=steps[:-1] if has_trail else (),
        updated=_list_updated_values(record) if record else (),
    )


def build_phase_overlay(lane: Learner, path: GreedyPath | None, stage: Stage) -> BoardOverlay:
    """Return the overlay for the last step of `lane` up to `stage`, with tags for its details."""
    assert lane.record is not None
    step, overlay = lane.record.step, build_step_overlay(lane, path, has_trail=False)
    if stage == "chosen":
        return BoardOverlay(path, step.S)
    tags: dict[int, tuple[Mark, str]] = {}
    if lane.eligible_pairs.kind == "window" and not step.is_done:
        pairs = lane.eligible_pairs.pairs[:_MAX_NUMBERED_STEPS]
        tags = {state: (Mark.WINDOW, str(n)) for n, (state, _, _) in enumerate(pairs, 1)}
    if step.events & EXPLORED:
        tags[step.S] = Mark.EXPLORED, "?"
    if step.events & SLIPPED:
        tags[step.S] = Mark.SLIPPED, "~"
    return replace(overlay, tags=tags, updated=overlay.updated if stage == "updated" else ())


def build_path_overlay(world: MDP, path: GreedyPath, move_index: int) -> BoardOverlay:
    """Return the overlay for the agent making one move of `path`, with no update."""
    S, A, outcomes = path.states[move_index], path.actions[move_index], world.table.outcomes
    outcome = world.table.nominal_outcome[S, A]
    S2, landing_state = int(outcomes.next_state[outcome]), int(outcomes.landing_state[outcome])
    reward, events = float(outcomes.reward[outcome]), int(outcomes.events[outcome])
    step = Step(S, A, reward, S2, events, landing_state)
    return BoardOverlay(path, _get_resting_state(step), step)


def _get_resting_state(step: Step) -> int:
    return step.landing_state if step.is_terminated else step.S2


def _take_last_episode(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Return the last few of `steps` that belong to the same episode as the last one."""
    steps = steps[-_TRAIL_LENGTH:]
    ends = [index for index, step in enumerate(steps[:-1]) if step.is_done or step.has_fallen]
    return tuple(steps[ends[-1] + 1 :] if ends else steps)


def _list_updated_values(record: StepRecord) -> tuple[Highlight, ...]:
    largest = max((abs(change.weight) for change in record.changes), default=0) or 1
    highlights = [Highlight(c.state, c.action, abs(c.weight) / largest) for c in record.changes]
    visible = [highlight for highlight in highlights if highlight.weight >= _MIN_VISIBLE_WEIGHT]
    return tuple(sorted(visible, key=lambda highlight: -highlight.weight))
