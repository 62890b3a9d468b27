"""The ε-greedy policy. It explores over the state's actions, and tied actions share the rest."""

from tdtui.learning.kernel.agent import MISSING, Agent
from tdtui.learning.step_record import EXPLORED
from tdtui.worlds.transitions import FloatArray


def choose_epsilon_greedy(agent: Agent, S: int) -> int:
    """Sample an ε-greedy action in state `S`, and record in `agent.status` how it was selected."""
    status = agent.status
    first, bits = find_greedy_actions(agent.policy, S)
    status.greedy_bits, status.selection_epsilon = bits, status.epsilon
    if status.exploration_sample < status.epsilon:
        status.selection_flags, status.exploration_sample = EXPLORED, agent.rng.random()
        if agent.params.has_missing_actions:
            return sample_set_bit(agent, 0, find_available_actions(agent, S))
        return int(agent.rng.random() * agent.policy.shape[1])
    # The sample is now uniform on [ε, 1), so it can be rescaled and reused.
    status.selection_flags = 0
    status.exploration_sample = (status.exploration_sample - status.epsilon) / (1 - status.epsilon)
    if status.exploration_sample >= 1:  # by rounding
        status.exploration_sample = agent.rng.random()
    return first if bits == 1 << first else sample_set_bit(agent, first, bits)


def find_available_actions(agent: Agent, S: int) -> int:
    """Return a bit mask of the actions that state `S` has."""
    bits = 0
    for a in range(agent.policy.shape[1]):
        bits |= (agent.policy[S, a] != MISSING) << a
    return max(bits, 1)  # a user's rule can write −∞, which is reported after the batch


def has_action(agent: Agent, S: int, A: int) -> bool:
    return bool(agent.policy[S, A] != MISSING)


def get_max_value(Q: FloatArray, S: int) -> float:
    """Return max Q(S,·)."""
    best: float = Q[S, 0]
    for a in range(1, Q.shape[1]):
        value = Q[S, a]
        if value > best:
            best = value
    return best


def sample_argmax(agent: Agent, Q: FloatArray, S: int) -> int:
    """Return an action that maximizes Q(S,·), breaking ties at random."""
    first, bits = find_greedy_actions(Q, S)
    return first if bits == 1 << first else sample_set_bit(agent, first, bits)


def compute_expected_value(agent: Agent, Q: FloatArray, S: int) -> float:
    """Return Σ π(a|S)·Q(S,a)."""
    epsilon = agent.status.epsilon
    first, bits = find_greedy_actions(agent.policy, S)
    total: float = 0.0
    greedy: float = Q[S, first]
    action_count, has_every_action = 0, not agent.params.has_missing_actions
    for a in range(Q.shape[1]):
        if has_every_action or has_action(agent, S, a):
            total, action_count = total + Q[S, a], action_count + 1
    if agent.params.has_fixed_preferences:  # only then can the tied actions differ in Q
        for a in range(first + 1, Q.shape[1]):
            if has_every_action or has_action(agent, S, a):
                greedy += (bits >> a & 1) * (Q[S, a] - Q[S, first]) / count_bits(bits)
    return (1 - epsilon) * greedy + epsilon / action_count * total


def find_greedy_actions(Q: FloatArray, S: int) -> tuple[int, int]:
    """Return the first action that maximizes Q(S,·), and a bit mask of all that do."""
    best, first, bits = Q[S, 0], 0, 1
    for a in range(1, Q.shape[1]):
        value = Q[S, a]
        if value > best:  # with no `elif`, this compiles to no jump that could be mispredicted
            best, first, bits = value, a, 0
        bits |= (value == best) << a
    return first, bits


def sample_set_bit(agent: Agent, first: int, bits: int) -> int:
    """Sample uniformly from the actions in the mask `bits`, of which none is below `first`."""
    A = first
    skip = int(agent.rng.random() * count_bits(bits)) + 1 - (bits >> A & 1)
    while skip:
        A += 1
        skip -= bits >> A & 1
    return A


def count_bits(bits: int) -> int:
    count = 0
    while bits:
        count, bits = count + 1, bits & bits - 1
    return count


def draw_random_bit(agent: Agent) -> bool:
    """Return a uniform random bit. One draw from the generator supplies 32."""
    status = agent.status
    bits = status.random_bits if status.random_bits > 1 else int((1 + agent.rng.random()) * 2**32)
    status.random_bits = bits >> 1
    return bits & 1 == 0
