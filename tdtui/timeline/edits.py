"""User edits to a run. Each is logged, so that a replay applies it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from tdtui.errors import InputError
from tdtui.formatting import format_count, format_decimal
from tdtui.learning.choices import make_missing_action_error
from tdtui.learning.fixed_policy import validate_policy_fits
from tdtui.learning.learner import Learner
from tdtui.settings import MAX_VALUE, SettingValue, find_setting
from tdtui.timeline.outcomes import Outcome, find_outcome_offset
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP, list_stages


@dataclass(frozen=True)
class Change:
    """Sets the setting `key` to `value`."""

    key: str
    value: SettingValue
    lane: int | None = None  # None is every lane

    def describe(self, world: MDP) -> str:
        setting = find_setting(self.key)
        return f"{setting.label} → {setting.format_value(setting.parse(self.value))}"


@dataclass(frozen=True)
class Drive:
    """Takes one step with `action`, which has `outcome` unless that is None.

    A lane that is waiting ignores it. One that lacks the action selects its own, and one for which
    the outcome is impossible samples another.
    """

    action: int
    lane: int | None = None
    outcome: Outcome | None = None

    def describe(self, world: MDP) -> str:
        suffix = f" to {world.format_state(self.outcome.next_state)}" if self.outcome else ""
        return f"drove {_format_action(world, self.action)}{suffix}"

    def apply(self, learner: Learner) -> None:
        """Force as much of the next step of `learner` as is possible in its state."""
        world, state, action = learner.world, learner.state, int(self.action)
        if world.table.is_available[state, action]:
            outcome = self.outcome
            offset = find_outcome_offset(world, state, action, outcome) if outcome else None
            learner.force_next_action(action, offset)


@dataclass(frozen=True)
class ChooseStart:
    """Begins the episode in `state`. A lane that is in the middle of an episode ignores it."""

    state: int
    lane: int | None = None

    def describe(self, world: MDP) -> str:
        return f"started in {world.format_state(self.state)}"


@dataclass(frozen=True)
class SetValue:
    """Overwrites the learned value of `action` in `state`."""

    state: int
    action: int
    value: float
    lane: int | None = None

    def describe(self, world: MDP) -> str:
        pair = f"{world.format_state(self.state)}, {_format_action(world, self.action)}"
        return f"set the value of {pair} to {format_decimal(self.value)}"


@dataclass(frozen=True)
class Freeze:
    """Freezes or unfreezes the behaviour policy. The values go on being updated."""

    is_frozen: bool
    lane: int | None = None

    def describe(self, world: MDP) -> str:
        return "froze the policy" if self.is_frozen else "unfroze the policy"


@dataclass(frozen=True)
class EditWorld:
    """Replaces the world with `world`, keeping what has been learned."""

    world: World
    lane: int | None = None  # a race has one world, so this is always None

    def describe(self, world: MDP) -> str:
        return "edited the world"


@dataclass(frozen=True)
class ClearMemory:
    """Marks where a run resumed from a version 1 file before its history was rebuilt."""

    lane: int | None = None

    def describe(self, world: MDP) -> str:
        return "went on from the saved values"


Edit = Change | Drive | ChooseStart | SetValue | Freeze | EditWorld | ClearMemory
# EditWorld is excluded: an edited world outlives its run, so the editor tracks it.
MANUAL_EDIT_TYPES = (Drive, ChooseStart, SetValue)


@dataclass(frozen=True)
class LoggedEdit:
    tick: int  # the first tick that reflects the edit: for a Drive, the step that it takes
    episode_count: int  # finished episodes when the edit was applied
    edit: Edit

    @property
    def issued_tick(self) -> int:
        """The run's tick when the edit was issued."""
        return self.tick - 1 if isinstance(self.edit, Drive) else self.tick


def validate_edit(edit: Edit, world: MDP, lane_count: int) -> None:
    """Raise InputError unless `edit` is valid for `world` and a run of `lane_count` lanes."""
    if edit.lane is not None and not 0 <= edit.lane < lane_count:
        raise InputError(
            f"there is no lane {edit.lane + 1}: this run has {format_count(lane_count, 'lane')}."
        )
    if isinstance(edit, Change):
        find_setting(edit.key).parse(edit.value)
    if isinstance(edit, EditWorld) and edit.lane is not None:
        raise InputError("all lanes share one world, so it cannot be edited for one alone.")
    if isinstance(edit, EditWorld) and not isinstance(world, World):
        raise InputError(f"only a grid can be edited, and {world.base_name} is not one.")
    if isinstance(edit, Drive | SetValue) and not 0 <= edit.action < len(world.actions):
        raise InputError(
            f"there is no action {edit.action}: "
            f"this world's actions are {', '.join(world.actions)}."
        )
    if isinstance(edit, Drive) and edit.outcome:
        _validate_state(edit.outcome.next_state, world)
    if isinstance(edit, ChooseStart):
        _validate_state(edit.state, world)
    if isinstance(edit, SetValue):
        _validate_state(edit.state, world)
        if not any(stage.table.is_actionable[edit.state] for stage in list_stages(world)):
            name = world.format_state(edit.state)
            raise InputError(f"no agent acts from {name}, so it has no values.")
        if not abs(edit.value) <= MAX_VALUE:
            raise InputError(
                f"a value must be a number from -{MAX_VALUE:,} to {MAX_VALUE:,}, "
                f"not {edit.value:g}."
            )


def _validate_state(state: int, world: MDP) -> None:
    if not 0 <= state < world.state_count:
        raise InputError(f"there is no state {state}: this world has {world.state_count:,}.")


def validate_edit_effect(edit: Edit, learners: Sequence[Learner]) -> None:
    """Raise InputError if all `learners`, the lanes that step next, would ignore `edit`."""
    if isinstance(edit, Drive) and learners:
        action, outcome = edit.action, edit.outcome
        able = [lane for lane in learners if lane.world.table.is_available[lane.state, action]]
        if not able:
            raise make_missing_action_error(learners[0].world, learners[0].state, action)
        if outcome and all(
            find_outcome_offset(lane.world, lane.state, action, outcome) is None for lane in able
        ):
            world, state = able[0].world, able[0].state
            raise InputError(
                f"{world.format_action(state, action)} in {world.format_state(state)} cannot lead "
                f"to {world.format_state(outcome.next_state)} with reward {outcome.reward:g}."
            )
    if isinstance(edit, ChooseStart) and learners:
        world = learners[0].world
        if edit.state not in world.table.outcomes.start_states:
            raise InputError(f"no episode starts in {world.format_state(edit.state)}.")
        require_episode_start(learners)


def require_episode_start(learners: Sequence[Learner]) -> None:
    """Raise InputError if all of `learners` are in the middle of an episode."""
    if all(lane.episode_step_count for lane in learners):
        raise InputError("a start state can be chosen only before an episode's first step.")


def validate_edit_policy(edit: Edit, learner: Learner) -> None:
    """Raise InputError if `edit` would make `learner`'s fixed policy invalid for its world."""
    if isinstance(edit, Change):
        settings = learner.settings.replace_values({edit.key: edit.value})
        validate_policy_fits(learner.base_world, settings)
    if isinstance(edit, EditWorld):
        validate_policy_fits(edit.world, learner.settings)


def _format_action(world: MDP, action: int) -> str:
    """Return the name of `action`, or its index if `world` no longer has it."""
    return world.actions[action] if action < len(world.actions) else f"action {action}"
