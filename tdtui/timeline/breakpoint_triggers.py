"""Conversion of a run's breakpoints to a learner's triggers."""

from collections.abc import Sequence

from tdtui.learning.step_record import EXPLORED
from tdtui.learning.triggers import Trigger
from tdtui.timeline.breakpoints import Breakpoint
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import FELL, REACHED_GOAL

_EVENT_BY_KIND = {"fall": FELL, "goal": REACHED_GOAL, "explore": EXPLORED}
_INACTIVE_TRIGGER = Trigger("never")


def build_triggers(breakpoints: Sequence[Breakpoint], world: MDP) -> tuple[Trigger, ...]:
    """Convert `breakpoints` to the indices in `world` that the stepping loop tests."""
    return tuple(_build_trigger(breakpoint, world) for breakpoint in breakpoints)


def _build_trigger(breakpoint: Breakpoint, world: MDP) -> Trigger:
    """Convert `breakpoint`. If its state or action no longer exists, the trigger never fires."""
    if breakpoint.kind in _EVENT_BY_KIND:
        return Trigger("event", events=_EVENT_BY_KIND[breakpoint.kind])
    if breakpoint.kind == "error":
        return Trigger("error", error_threshold=breakpoint.value or 0.0)
    if (state := breakpoint.find_state(world)) is None:
        return _INACTIVE_TRIGGER
    if breakpoint.kind != "update":
        return Trigger("enter" if breakpoint.kind == "enter" else "flip", state)
    if breakpoint.action is None:
        return Trigger("update", state)
    if breakpoint.action not in world.actions:
        return _INACTIVE_TRIGGER
    return Trigger("update", state, world.actions.index(breakpoint.action))
