"""An experiment's metrics, computed inside the loop for speed."""

from tdtui.learning.kernel.agent import MetricBuffers, Status
from tdtui.learning.kernel.policy import find_greedy_actions, get_max_value
from tdtui.worlds.transitions import FloatArray, IntArray

# The columns of `step_totals`. All but the first count only the finished episodes.
STEP_TOTAL_NAMES = ("reward", "episodes", "return", "length", "falls")
_REWARD, _EPISODES, _RETURN, _LENGTH, _FALLS = range(len(STEP_TOTAL_NAMES))


def record_episode_metrics(
    buffers: MetricBuffers, status: Status, values: FloatArray, start_states: IntArray
) -> None:
    """Measure `values` as an episode ends, or add it to the totals if the points are steps."""
    if len(buffers.step_totals):
        status.finished_return += status.episode_return
        status.finished_fall_count = status.fall_count
    else:
        record_value_metrics(buffers, status.episode_count, values, start_states)


def record_step_metrics(
    buffers: MetricBuffers, status: Status, values: FloatArray, start_states: IntArray
) -> None:
    """Store the totals and measure `values`, if the step just taken is the next sample step."""
    point, totals = status.sample_count, buffers.step_totals
    if status.step_count == buffers.sample_steps[point]:
        totals[point, _REWARD] = status.finished_return + status.episode_return
        totals[point, _EPISODES] = status.episode_count
        totals[point, _RETURN] = status.finished_return
        totals[point, _LENGTH] = status.step_count - status.episode_step_count
        totals[point, _FALLS] = status.finished_fall_count
        record_value_metrics(buffers, point, values, start_states)
        status.sample_count += 1


def record_value_metrics(
    buffers: MetricBuffers, point: int, values: FloatArray, start_states: IntArray
) -> None:
    """Store, for `point`, the squared error, mean start value and greedy actions of `values`.

    A metric whose array in `buffers` is empty is skipped.
    """
    state_count, column_count = values.shape
    if len(buffers.squared_error):
        total = 0.0
        for S in range(state_count):
            state_total = 0.0  # summed apart, so that the processor can do several states at once
            for A in range(column_count):
                error = values[S, A] - buffers.reference_values[S, A]
                state_total += error * error if buffers.error_mask[S, A] else 0.0
            total += state_total
        buffers.squared_error[point] = total
    if len(buffers.start_value):
        total = total_weight = 0.0
        for i in range(len(start_states)):
            total += buffers.start_weights[i] * get_max_value(values, start_states[i])
            total_weight += buffers.start_weights[i]
        buffers.start_value[point] = total / total_weight
    if len(buffers.greedy_bits):
        row = point % len(buffers.greedy_bits)
        for S in range(state_count):
            buffers.greedy_bits[row, S] = find_greedy_actions(values, S)[1]
