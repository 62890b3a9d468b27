"""The window of steps whose n-step updates are pending."""

from tdtui.learning.kernel.agent import Agent


def add_to_window(agent: Agent, S: int, A: int, R: float) -> None:
    """Drop the n-step window's already updated rows, and append the step (`S`, `A`, `R`)."""
    window, status = agent.window, agent.status
    # Updated steps leave only now, so that the screen could still show them.
    updated_count = status.window_updated_count
    pending_count = status.window_length - updated_count
    if updated_count:
        for i in range(pending_count):
            window.S[i], window.A[i] = window.S[i + updated_count], window.A[i + updated_count]
            window.R[i], window.N[i] = window.R[i + updated_count], window.N[i + updated_count]
    window.S[pending_count], window.A[pending_count], window.R[pending_count] = S, A, R
    window.N[pending_count] = agent.visits[S, A]
    status.window_length, status.window_updated_count = pending_count + 1, 0


def prepare_due_rows(agent: Agent, flush: bool) -> range:
    """Return the rows to update, oldest first: one if the window is full, or all if `flush`.

    Their `partial_returns` and `discount` are filled in.
    """
    window, status, gamma = agent.window, agent.status, float(agent.params.gamma)
    first = status.window_updated_count
    if flush:
        status.window_updated_count = status.window_length
    elif status.window_length >= agent.params.n:
        status.window_updated_count = first + 1
    else:
        return range(0)
    partial_return, discount = 0.0, 1.0
    for i in range(status.window_length - 1, first - 1, -1):
        partial_return, discount = window.R[i] + gamma * partial_return, gamma * discount
        window.partial_returns[i], window.discount[i] = partial_return, discount
    return range(first, status.window_updated_count)
