"""Functions that read an agent's arrays, and return algorithm-independent values."""

import numpy as np

from tdtui.algorithms import Algorithm
from tdtui.learning.kernel import monitor
from tdtui.learning.kernel.agent import NONE, Agent
from tdtui.learning.kernel.eligibility import MIN_TRACE
from tdtui.learning.step_record import EligiblePairs, Step
from tdtui.settings import Settings
from tdtui.worlds.transitions import FloatArray, TransitionTable

_MAX_ELIGIBLE_PAIRS = 512


def read_buffered_step(buffer: FloatArray, step_number: int) -> Step | None:
    """Read step `step_number` from the transition ring `buffer`. Return None for an empty row."""
    row = buffer[step_number % len(buffer)].tolist()
    if row[monitor.STATE] == NONE:
        return None
    return Step(
        S=int(row[monitor.STATE]),
        A=int(row[monitor.ACTION]),
        R=row[monitor.REWARD],
        S2=int(row[monitor.NEXT_STATE]),
        events=int(row[monitor.EVENTS]),
        landing_state=int(row[monitor.LANDING_STATE]),
        A2=None if row[monitor.NEXT_ACTION] == NONE else int(row[monitor.NEXT_ACTION]),
    )


def list_recent_steps(agent: Agent) -> list[Step]:
    """List the steps in `agent`'s transition buffer, oldest first."""
    buffer, step_count = agent.monitor.transition_buffer, agent.status.step_count
    step_numbers = range(max(1, step_count - len(buffer) + 1), step_count + 1)
    return [step for number in step_numbers if (step := read_buffered_step(buffer, number))]


def find_eligible_pairs(agent: Agent, algorithm: Algorithm) -> EligiblePairs:
    """Return the newest pairs in `agent`'s window or traces, with their weights."""
    status = agent.status
    if agent.window is not None:
        rows = slice(max(0, status.window_length - _MAX_ELIGIBLE_PAIRS), status.window_length)
        S, A = agent.window.S[rows], agent.window.A[rows]
        weights = agent.params.gamma ** np.arange(len(S) - 1.0, -1, -1)
    elif agent.traces is not None:
        rows = slice(max(0, status.trace_count - _MAX_ELIGIBLE_PAIRS), status.trace_count)
        S, A, weights = agent.traces.S[rows], agent.traces.A[rows], agent.traces.z[rows]
    elif agent.workspace is not None and agent.workspace.z.size:
        z = agent.workspace.z[: len(agent.values)]
        largest = np.argsort(z, axis=None, kind="stable")[-_MAX_ELIGIBLE_PAIRS:]
        S, A = np.divmod(largest[z.flat[largest] >= MIN_TRACE], z.shape[1])
        weights = z[S, A]
    else:
        return EligiblePairs()
    actions = A.tolist() if algorithm.value_kind == "Q" else [None] * len(A)
    pairs = tuple(zip(S.tolist(), actions, weights.tolist(), strict=True))
    return EligiblePairs("window" if agent.window is not None else "traces", pairs)


def are_values_finite(values: FloatArray, table: TransitionTable) -> bool:
    """Return whether `values`, which is Q or V, is finite except for `table`'s missing actions."""
    is_finite = np.isfinite(values)
    if table.action_mask is not None and values.shape == table.shape:
        is_finite |= table.is_missing
    return bool(is_finite.all())


def format_policy_name(settings: Settings, fixed_policy_name: str, is_frozen: bool) -> str:
    """Return the behaviour policy's display name. Empty if it is ε-greedy on the learned values."""
    if settings.leader:
        return f"{settings.leader.algorithm.title}'s steps"
    if fixed_policy_name in ("random", "optimal"):
        return f"{fixed_policy_name} policy"
    if fixed_policy_name or is_frozen:
        return fixed_policy_name or "frozen policy"
    return "its own policy" if settings.algorithm.has_policy else ""
