"""Support for user rules, which write to their table directly and report nothing."""

from tdtui.learning.kernel.agent import Agent, Monitor, Status, Workspace
from tdtui.learning.kernel.monitor import record_td_error, record_write
from tdtui.learning.kernel.policy import count_bits, find_available_actions, find_greedy_actions
from tdtui.learning.kernel.update import DIVERGENCE_THRESHOLD
from tdtui.learning.step_record import DRIVEN, EXPLORED, FROM_USER_POLICY
from tdtui.worlds.transitions import FloatArray


def get_step_size(agent: Agent, S: int, A: int) -> float:
    """Return α for (`S`, `A`), after any decay."""
    alpha = agent.status.alpha
    if agent.params.decays_alpha_by_visits:
        alpha /= agent.visits[S, A]
    return alpha


def begin_rule_call(agent: Agent) -> None:
    """Save the values that breakpoints watch, so that `end_rule_call` can detect writes."""
    if agent.monitor is not None:
        save_watched_values(agent.monitor, agent.values)


def end_rule_call(agent: Agent, S: int, A: int, old: float, alpha: float) -> None:
    """Record δ as the change from `old` at (`S`, `A`) divided by `alpha`, and detect divergence."""
    change = agent.values[S, A] - old
    if not abs(change) <= DIVERGENCE_THRESHOLD * alpha:  # true of a NaN too
        agent.status.has_diverged = True
    if agent.monitor is not None:
        record_td_error(agent.monitor, agent.status, S, change / alpha if alpha else 0.0)
        compare_watched_values(agent.monitor, agent.status, agent.values)


def save_watched_values(monitor: Monitor, values: FloatArray) -> None:
    """Copy the entries of `values` that update breakpoints watch to `previous_values`."""
    pairs, previous_values = monitor.masks.watched_pairs, monitor.masks.previous_values
    for i in range(len(previous_values)):
        previous_values[i] = values[pairs[i, 0], pairs[i, 1]]


def compare_watched_values(monitor: Monitor, status: Status, values: FloatArray) -> None:
    """Fire the update breakpoints of the entries that changed since `save_watched_values`."""
    pairs, previous_values = monitor.masks.watched_pairs, monitor.masks.previous_values
    for i in range(len(previous_values)):
        if values[pairs[i, 0], pairs[i, 1]] != previous_values[i]:
            record_write(monitor, status, pairs[i, 0], pairs[i, 1])


def fill_epsilon_greedy(agent: Agent, S: int) -> None:
    """Fill `workspace.pi` with the ε-greedy π(·|S)."""
    pi, epsilon = agent.workspace.pi, agent.status.epsilon
    bits = find_greedy_actions(agent.policy, S)[1]
    action_count, available_bits = len(pi), -1
    if agent.params.has_missing_actions:
        available_bits = find_available_actions(agent, S)
        action_count = count_bits(available_bits)
    exploring, greedy = epsilon / action_count, (1 - epsilon) / max(1, count_bits(bits))
    for a in range(len(pi)):
        pi[a] = exploring * (available_bits >> a & 1) + greedy * (bits >> a & 1)


def sample_from_pi(agent: Agent, S: int) -> int:
    """Sample an action from `workspace.pi`. A non-greedy action counts as exploratory."""
    workspace, status = agent.workspace, agent.status
    A, remainder = 0, agent.rng.random()
    for a in range(len(workspace.pi)):
        probability = workspace.selection_probabilities[a] = workspace.pi[a]
        if remainder >= 0 and probability > 0:
            A, remainder = a, remainder - probability
    status.greedy_bits = find_greedy_actions(agent.policy, S)[1]
    status.selection_flags = FROM_USER_POLICY | (0 if status.greedy_bits >> A & 1 else EXPLORED)
    status.selection_epsilon = workspace.pi[A]
    return A


def record_action_probability(
    workspace: Workspace, agent: Agent, S: int, A: int, events: int
) -> None:
    """Store the probability with which `A` was selected in `S`, if the rule requests it."""
    if not len(workspace.action_probability):
        return
    epsilon, bits = agent.status.selection_epsilon, agent.status.greedy_bits
    if events & DRIVEN:
        probability = 1.0
    elif events & FROM_USER_POLICY:
        probability = epsilon
    else:
        exploring = epsilon / count_bits(find_available_actions(agent, S))
        probability = exploring + (1 - epsilon) / max(1, count_bits(bits)) * (bits >> A & 1)
    workspace.action_probability[0] = probability


def prepare_terminal_row(agent: Agent, S2: int) -> int:
    """Return the row that stands for the terminal state `S2`. Zero it, and fill `pi` for it."""
    Q, pi = agent.workspace.Q, agent.workspace.pi
    if len(Q) > len(agent.values):
        clear_rows(Q, len(Q) - 1, len(Q))
        for a in range(len(pi)):
            pi[a] = 1 / len(pi)
        return len(Q) - 1
    clear_rows(Q, S2, S2 + 1)  # it is nonzero if the rule adds to the whole table
    fill_epsilon_greedy(agent, S2)
    return S2


def clear_rows(table: FloatArray, first: int, end: int) -> None:
    for S in range(first, end):
        for A in range(table.shape[1]):
            table[S, A] = 0.0
