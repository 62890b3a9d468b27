"""Stop conditions for a learner, and their encoding as bit masks: trigger i is bit i."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from tdtui.learning.kernel.agent import BreakpointMasks
from tdtui.learning.kernel.policy import find_greedy_actions
from tdtui.learning.step_record import EVENT_COMBINATION_COUNT
from tdtui.worlds.transitions import FloatArray


class Trigger(NamedTuple):
    kind: Literal["event", "enter", "update", "flip", "error", "never"]
    state: int = 0
    action: int | None = None  # None is any
    events: int = 0
    error_threshold: float = 0.0  # |δ|


def build_breakpoint_masks(triggers: tuple[Trigger, ...], values: FloatArray) -> BreakpointMasks:
    """Encode `triggers` as the kernel's lookup tables.

    A 'flip' trigger fires when its state's greedy actions differ from those now in `values`.
    """
    flips = [
        (trigger.state, 1 << i, find_greedy_actions(values, trigger.state)[1])
        for i, trigger in enumerate(triggers)
        if trigger.kind == "flip"
    ]
    masks = _build_static_masks(triggers, values.shape)
    return masks._replace(
        flips=np.array(flips, np.int64).reshape(-1, 3),
        previous_values=np.zeros(len(masks.watched_pairs)),
    )


@lru_cache(maxsize=4)
def _build_static_masks(triggers: tuple[Trigger, ...], shape: tuple[int, int]) -> BreakpointMasks:
    """Build the masks that do not depend on the values, for a table of `shape`."""
    enter, update = np.zeros(shape[0], np.int64), np.zeros(shape, np.int64)
    events = np.zeros(EVENT_COMBINATION_COUNT, np.int64)
    errors: dict[int, float] = {}
    for i, trigger in enumerate(triggers):
        bit = 1 << i
        if trigger.kind == "event":
            events[np.arange(EVENT_COMBINATION_COUNT) & trigger.events != 0] |= bit
        elif trigger.kind == "enter":
            enter[trigger.state] |= bit
        elif trigger.kind == "update":
            any_column = trigger.action is None or shape[1] == 1
            update[trigger.state, slice(None) if any_column else trigger.action] |= bit
        elif trigger.kind == "error":
            errors[bit] = trigger.error_threshold
    thresholds, bits = np.array(list(errors.values()), float), np.array(list(errors), np.int64)
    flips, pairs = np.zeros((0, 3), np.int64), np.ascontiguousarray(np.argwhere(update))
    return BreakpointMasks(True, enter, update, events, flips, thresholds, bits, pairs, np.zeros(0))
