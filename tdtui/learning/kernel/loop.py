"""The agent-environment loop: select an action, step the environment, apply the update rule.

It runs interpreted or compiled by numba, so it allocates nothing and calls only kernel functions.
Compiled, it supports no negative index.
"""

from collections.abc import Callable

from tdtui.learning.kernel import monitor
from tdtui.learning.kernel.agent import ANY, NONE, Agent, EpisodeTotals, Experience, Status
from tdtui.learning.kernel.metrics import record_episode_metrics, record_step_metrics
from tdtui.learning.kernel.monitor import record_rule_result, record_transition
from tdtui.learning.kernel.workspace import record_action_probability
from tdtui.learning.step_record import TRUNCATED
from tdtui.worlds.transitions import FELL, REACHED_GOAL, TERMINAL, FloatArray, Outcomes

UpdateRule = Callable[[Agent, Experience], None]
ActionSelector = Callable[[Agent, int], int]  # the policy: an action for a state
TransitionTuple = tuple[int, int, float, int, int]  # S, A, R, S′, and the event bits

EPISODE_END = TERMINAL | TRUNCATED
# A decayed α or ε below this is 0: subnormal numbers are very slow.
DECAY_UNDERFLOW_THRESHOLD = 1e-300


def run_steps(
    rule: UpdateRule,
    choose_action: ActionSelector,
    needs_next_action: bool,
    agent: Agent,
    outcomes: Outcomes,
    target_step: int,
    target_episode_count: int,
) -> None:
    """Step until either count is reached, a breakpoint fires, or the values diverge."""
    status = agent.status
    while status.step_count < target_step and status.episode_count < target_episode_count:
        A = select_action(choose_action, agent)
        transition = step_environment(agent, outcomes, A)
        learn_from_transition(rule, choose_action, needs_next_action, agent, outcomes, transition)
        if status.fired_bits or status.has_diverged:
            return


def select_action(choose_action: ActionSelector, agent: Agent) -> int:
    """Return the action that is already selected, or else select one with `choose_action`."""
    status = agent.status
    if status.A == NONE:
        status.A = choose_action(agent, status.S)
    return status.A


def step_environment(agent: Agent, outcomes: Outcomes, A: int) -> TransitionTuple:
    """Take action `A`, sample its outcome, and return the transition."""
    outcome = agent.status.S * agent.policy.shape[1] + A
    if len(outcomes.reward) >= len(outcomes.offsets):  # some pair has more than one
        outcome = sample_outcome(agent, outcomes, outcome)
    return apply_outcome(agent, outcomes, A, outcome)


def apply_outcome(agent: Agent, outcomes: Outcomes, A: int, outcome: int) -> TransitionTuple:
    """Take action `A` with the result `outcome`, an index into `outcomes`."""
    status, params = agent.status, agent.params
    S = status.S
    events = outcomes.events[outcome] | status.selection_flags
    if status.episode_step_count + 1 >= params.max_steps and not events & TERMINAL:
        events |= TRUNCATED
    transition = S, A, outcomes.reward[outcome], outcomes.next_state[outcome], events
    apply_transition(agent, transition, outcomes.landing_state[outcome])
    return transition


def learn_from_transition(
    rule: UpdateRule,
    choose_action: ActionSelector,
    needs_next_action: bool,
    agent: Agent,
    outcomes: Outcomes,
    transition: TransitionTuple,
) -> None:
    """Apply `rule` to `transition`, and end the episode if it terminated or was truncated."""
    S, A, R, S2, events = transition
    terminated, done = events & TERMINAL != 0, events & EPISODE_END != 0
    A2 = select_action(choose_action, agent) if needs_next_action and not terminated else NONE
    rule(agent, (S, A, R, S2, A2, terminated, done))
    if agent.monitor is not None:
        record_rule_result(agent.monitor, agent.status, agent.values, A2)
    if done:
        end_episode(agent, outcomes)
    if agent.metrics is not None:
        record_step_metrics(agent.metrics, agent.status, agent.values, outcomes.start_states)


def replay_steps(
    rule: UpdateRule,
    choose_action: ActionSelector,
    needs_next_action: bool,
    agent: Agent,
    outcomes: Outcomes,
    buffer: FloatArray,
    target_step: int,
    target_episode_count: int,
) -> None:
    """Run as `run_steps` does, but on the transitions in a leader's `buffer`."""
    status = agent.status
    while status.step_count < target_step and status.episode_count < target_episode_count:
        transition = replay_transition(agent, buffer)
        learn_from_transition(rule, choose_action, needs_next_action, agent, outcomes, transition)
        if status.fired_bits or status.has_diverged:
            return


def replay_transition(agent: Agent, buffer: FloatArray) -> TransitionTuple:
    """Apply the next transition in a leader's `buffer`, and select the action that follows it."""
    status, index_mask = agent.status, len(buffer) - 1
    row = (status.step_count + 1) & index_mask
    S, A = int(buffer[row, monitor.STATE]), int(buffer[row, monitor.ACTION])
    S2, events = int(buffer[row, monitor.NEXT_STATE]), int(buffer[row, monitor.EVENTS])
    status.greedy_bits = int(buffer[row, monitor.GREEDY_BITS])
    status.selection_epsilon = buffer[row, monitor.EPSILON]
    transition = S, A, buffer[row, monitor.REWARD], S2, events
    apply_transition(agent, transition, int(buffer[row, monitor.LANDING_STATE]))
    if events & EPISODE_END:
        status.A = int(buffer[row, monitor.NEXT_ACTION])
    else:
        status.A = int(buffer[(row + 1) & index_mask, monitor.ACTION])
    return transition


def apply_transition(agent: Agent, transition: TransitionTuple, landing_state: int) -> None:
    """Update the visit counts, counters and current state for `transition`."""
    S, A, R, S2, events = transition
    status = agent.status
    agent.visits[S, A if agent.visits.shape[1] > 1 else ANY] += 1
    status.step_count += 1
    status.episode_step_count += 1
    status.episode_return += R
    if events & FELL:
        status.fall_count += 1
    if events & REACHED_GOAL:
        status.goal_count += 1
    if agent.monitor is not None:
        record_transition(agent.monitor, status, S, A, R, S2, landing_state, events)
    if agent.workspace is not None:
        record_action_probability(agent.workspace, agent, S, A, events)
    status.S, status.A = S2, NONE


def sample_outcome(agent: Agent, outcomes: Outcomes, pair: int) -> int:
    """Sample an index into `outcomes` for the state-action index `pair`."""
    outcome: int = outcomes.offsets[pair]
    final = outcomes.offsets[pair + 1] - 1
    if outcome < final:
        draw = agent.rng.random() - outcomes.probability[outcome]
        while draw >= 0 and outcome < final:
            outcome += 1
            draw -= outcomes.probability[outcome]
    return outcome


def end_episode(agent: Agent, outcomes: Outcomes) -> None:
    """Record the episode's metrics and totals, sample a new start state, and decay α and ε."""
    status, params = agent.status, agent.params
    if agent.metrics is not None:
        record_episode_metrics(agent.metrics, status, agent.values, outcomes.start_states)
    status.episode_count += 1
    if agent.totals is not None:
        accumulate_totals(agent.totals, status)
    status.episode_step_count, status.episode_return = 0, 0.0
    status.S, status.A = sample_start_state(agent, outcomes), NONE

    status.alpha_age += 1
    status.alpha = apply_decay(
        status.alpha,
        params.alpha,
        params.alpha_decay_factor,
        params.decays_alpha_by_episode,
        status.alpha_age,
    )
    if not params.is_frozen:
        status.epsilon_age += 1
        epsilon = apply_decay(
            status.epsilon,
            params.epsilon,
            params.epsilon_decay_factor,
            params.decays_epsilon_by_episode,
            status.epsilon_age,
        )
        status.epsilon = max(epsilon, params.min_epsilon)


def accumulate_totals(totals: EpisodeTotals, status: Status) -> None:
    """Write the cumulative return, steps and falls to the row of the episode that just ended."""
    row = ((status.episode_count - 1) & (len(totals.steps) - 2)) + 1  # a page has 2ⁿ + 1 rows
    totals.returns[row] = totals.returns[row - 1] + status.episode_return
    totals.steps[row], totals.falls[row] = status.step_count, status.fall_count


def sample_start_state(agent: Agent, outcomes: Outcomes) -> int:
    """Sample a start state. With only one, draw no random number."""
    low, high = 0, len(outcomes.start_states) - 1
    if len(agent.start_cdf):
        draw = agent.rng.random()
        while low < high:  # binary search
            middle = (low + high) // 2
            low, high = (low, middle) if draw < agent.start_cdf[middle] else (middle + 1, high)
    elif high:
        low = int(agent.rng.random() * (high + 1))
    S: int = outcomes.start_states[low]
    return S


def apply_decay(value: float, initial: float, factor: float, by_episode: bool, age: int) -> float:
    """Return α or ε after an episode: `initial` / (`age` + 1), or else `value` × `factor`."""
    if by_episode:
        return initial / (age + 1)
    return value * factor if value > DECAY_UNDERFLOW_THRESHOLD else 0.0
