"""Eligibility traces: the weight of the next TD error for each recent state-action pair."""

from tdtui.learning.kernel.agent import Agent
from tdtui.learning.kernel.update import LATEST_VISIT, increment_value
from tdtui.worlds.transitions import FloatArray

MIN_TRACE = 1e-9  # a trace below this is dropped


def update_traces(agent: Agent, S: int, A: int) -> None:
    """Decay z ← γλ·z, then set z(S,A) ← 1, or z(S,A) + 1 if traces accumulate."""
    traces, status, params = agent.traces, agent.status, agent.params
    if status.episode_step_count == 1:  # no trace outlives its episode
        status.trace_count = 0
    decay = float(params.gamma) * params.lam
    live_count, current_trace = 0, 1.0
    for i in range(status.trace_count):
        s, a, z = traces.S[i], traces.A[i], decay * traces.z[i]
        if s == S and a == A:
            current_trace += z if params.has_accumulating_traces else 0.0
        elif z >= MIN_TRACE:
            traces.S[live_count], traces.A[live_count], traces.z[live_count] = s, a, z
            live_count += 1
    traces.S[live_count], traces.A[live_count], traces.z[live_count] = S, A, current_trace
    status.trace_count = live_count + 1


def apply_td_error(agent: Agent, Q: FloatArray, delta: float) -> None:
    """Apply Q ← Q + α·δ·z."""
    traces = agent.traces
    for i in range(agent.status.trace_count):
        increment_value(agent, Q, traces.S[i], traces.A[i], delta, traces.z[i], LATEST_VISIT)


def clear_traces(agent: Agent) -> None:
    """Set z ← 0."""
    agent.status.trace_count = 0
