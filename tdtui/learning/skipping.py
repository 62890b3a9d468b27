"""Counting recorded steps in bulk, without running the rule on them."""

import numpy as np

from tdtui.learning.kernel import monitor
from tdtui.learning.kernel.agent import ANY, NONE
from tdtui.learning.kernel.loop import EPISODE_END
from tdtui.learning.learner import Learner
from tdtui.learning.totals import pack_rows
from tdtui.worlds.transitions import FELL, REACHED_GOAL, FloatArray, IntArray


def skip_steps(learner: Learner, S: IntArray, A: IntArray, R: FloatArray, events: IntArray) -> None:
    """Add the steps in these parallel arrays to the visits, counters and totals of `learner`.

    Its values and TD errors are left to the caller. Its window and eligibility traces are emptied.
    """
    episode_stops = np.flatnonzero(events & EPISODE_END) + 1
    learner._ensure_capacity(1)
    agent, status = learner._agent, learner._agent.status
    np.add.at(agent.visits, (S, A if agent.visits.shape[1] > 1 else np.full_like(A, ANY)), 1)

    returns = status.episode_return + R.cumsum()
    fall_counts = status.fall_count + (events & FELL != 0).cumsum()
    rows = pack_rows(
        learner.get_totals("return")[status.episode_count] + returns[episode_stops - 1],
        status.step_count + episode_stops,
        fall_counts[episode_stops - 1],
    )
    learner.totals.write_rows(status.episode_count + 1, rows)

    if len(episode_stops):
        status.episode_step_count, status.episode_return = 0, 0.0
    unfinished_rewards = R[episode_stops.max(initial=0) :]
    status.episode_step_count += len(unfinished_rewards)
    status.episode_return += float(unfinished_rewards.sum())
    status.step_count += len(S)
    status.episode_count += len(episode_stops)
    status.fall_count = int(fall_counts[-1])
    status.goal_count += int(np.count_nonzero(events & REACHED_GOAL))
    status.has_reward |= bool(status.goal_count or R.any())

    status.window_length = status.window_updated_count = status.trace_count = 0
    agent.monitor.transition_buffer[:, monitor.STATE] = NONE
    learner.record = None
    if status.step_count >= learner._next_change_step:
        learner._update_stage()
