"""Recording of recent transitions and TD errors, and detection of breakpoint hits."""

from tdtui.learning.kernel.agent import NONE, Monitor, Status
from tdtui.learning.kernel.policy import find_greedy_actions
from tdtui.worlds.transitions import REACHED_GOAL, FloatArray

# The transition buffer's columns. Its length is a power of two, and step k is in row k % length.
STATE, ACTION, REWARD, NEXT_STATE, LANDING_STATE = range(5)
EVENTS, NEXT_ACTION, GREEDY_BITS, EPSILON = range(5, 9)
BUFFER_COLUMN_COUNT = 9
# The columns of `BreakpointMasks.flips`, whose rows watch for a change of greedy actions.
_FLIP_STATE, _FLIP_BREAKPOINT_BIT, _FLIP_GREEDY_BITS = range(3)


def record_transition(
    monitor: Monitor,
    status: Status,
    S: int,
    A: int,
    R: float,
    S2: int,
    landing_state: int,
    events: int,
) -> None:
    """Write a step to the ring buffer, and fire the breakpoints on its `events` and entered states.

    `landing_state` is where the move ended. It differs from `S2` when a cliff resets the agent.
    """
    buffer, masks = monitor.transition_buffer, monitor.masks
    row = status.step_count & (len(buffer) - 1)
    buffer[row, STATE], buffer[row, ACTION], buffer[row, REWARD] = S, A, R
    buffer[row, NEXT_STATE], buffer[row, LANDING_STATE], buffer[row, EVENTS] = (
        S2,
        landing_state,
        events,
    )
    buffer[row, NEXT_ACTION] = NONE
    buffer[row, GREEDY_BITS], buffer[row, EPSILON] = status.greedy_bits, status.selection_epsilon
    if R != 0 or events & REACHED_GOAL:
        status.has_reward = True
    if masks.is_active:
        status.fired_bits |= masks.event_bits[events]
        if landing_state != S:
            status.fired_bits |= masks.enter_bits[landing_state] | masks.enter_bits[S2]


def record_td_error(monitor: Monitor, status: Status, S: int, delta: float) -> None:
    """Store `delta` as the last δ of `S`, and fire the breakpoints whose threshold |δ| exceeds."""
    monitor.td_errors[S] = delta
    masks = monitor.masks
    if masks.is_active:
        for i in range(len(masks.error_thresholds)):
            if abs(delta) > masks.error_thresholds[i]:
                status.fired_bits |= masks.error_bits[i]


def record_write(monitor: Monitor, status: Status, S: int, A: int) -> None:
    """Fire the breakpoints that watch for an update of the value at (`S`, `A`)."""
    if monitor.masks.is_active:
        status.fired_bits |= monitor.masks.update_bits[S, A]


def record_rule_result(monitor: Monitor, status: Status, values: FloatArray, A2: int) -> None:
    """Record the next action `A2`, and fire the breakpoints whose greedy actions changed."""
    buffer = monitor.transition_buffer
    buffer[status.step_count & (len(buffer) - 1), NEXT_ACTION] = A2
    if not monitor.masks.is_active:
        return
    flips = monitor.masks.flips
    for i in range(len(flips)):
        greedy = find_greedy_actions(values, flips[i, _FLIP_STATE])[1]
        if greedy != flips[i, _FLIP_GREEDY_BITS]:
            flips[i, _FLIP_GREEDY_BITS] = greedy
            status.fired_bits |= flips[i, _FLIP_BREAKPOINT_BIT]
