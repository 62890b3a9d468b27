"""Value updates. Rules write only through these, so that every write is recorded."""

from typing import Any

from tdtui.learning.kernel.agent import Agent
from tdtui.learning.kernel.monitor import record_td_error, record_write
from tdtui.worlds.transitions import FloatArray

DIVERGENCE_THRESHOLD = 1e9  # |δ| above this stops the run
LATEST_VISIT = 0  # as `visit`: use the pair's current visit count


def update_value(agent: Agent, Q: FloatArray, S: int, A: int, target: float) -> None:
    """Apply Q(S,A) += α·[target − Q(S,A)]."""
    delta = compute_td_error(agent, Q, S, A, target)
    increment_value(agent, Q, S, A, delta, 1.0, LATEST_VISIT)


def compute_td_error(agent: Agent, Q: FloatArray, S: int, A: int, target: float) -> float:
    """Return δ = target − Q(S,A), record it, and detect divergence."""
    delta = float(target - Q[S, A])
    if abs(delta) > DIVERGENCE_THRESHOLD:
        agent.status.has_diverged = True
    if agent.monitor is not None:
        record_td_error(agent.monitor, agent.status, S, delta)
        if agent.recorder is not None:
            report_td_error(agent.recorder, Q, S, A, target, delta)
    return delta


def increment_value(
    agent: Agent, Q: FloatArray, S: int, A: int, delta: float, z: float, visit: int
) -> None:
    """Apply Q(S,A) += α·δ·z. If α decays by visits, it is divided by the count `visit`."""
    alpha = agent.status.alpha
    if agent.params.decays_alpha_by_visits:
        # Dyna-Q+ also plans pairs that have no visit.
        alpha /= max(1, agent.visits[S, A]) if visit == LATEST_VISIT else visit
    old = Q[S, A]
    Q[S, A] = old + alpha * delta * z
    if agent.monitor is not None:
        record_write(agent.monitor, agent.status, S, A)
        if agent.recorder is not None:
            report_value_change(agent.recorder, Q, S, A, old, alpha, z)


# numba could not compile a method call on a recorder that is None, but it can leave a function out.
def report_td_error(
    recorder: Any, Q: FloatArray, S: int, A: int, target: float, delta: float
) -> None:
    recorder.record_td_error(Q, S, A, target, delta)


def report_value_change(
    recorder: Any, Q: FloatArray, S: int, A: int, old: float, alpha: float, z: float
) -> None:
    recorder.record_value_change(Q, S, A, old, alpha, z)
