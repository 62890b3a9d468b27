"""The loop's data structures, in types that numba can compile. Private to learning/."""

from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tdtui.worlds.transitions import FloatArray, IntArray

NONE = -1  # no action, or no state
ANY = 0  # V is a table with one column, which stands for any action
MISSING = -inf  # in Q and in the policy table, an action that the state lacks: no max selects it

# S, A, R, S′, A′, whether S′ is terminal, and whether the episode ends here for any reason.
Experience = tuple[int, int, float, int, int, bool, bool]


class Parameters(NamedTuple):
    """The settings, as numbers."""

    alpha: float
    gamma: float
    epsilon: float
    n: int
    lam: float
    has_accumulating_traces: bool
    planning_step_count: int
    kappa: float
    theta: float
    epsilon_decay_factor: float
    decays_epsilon_by_episode: bool
    min_epsilon: float
    alpha_decay_factor: float
    decays_alpha_by_episode: bool
    decays_alpha_by_visits: bool
    max_steps: int
    is_frozen: bool
    has_fixed_preferences: bool  # frozen or fixed, so it does not follow the values
    has_fixed_policy: bool
    has_missing_actions: bool  # some entries are MISSING


@dataclass(slots=True)
class Status:
    """The scalars that stepping mutates."""

    step_count: int = 0
    episode_count: int = 0  # finished ones
    episode_step_count: int = 0
    episode_return: float = 0.0
    fall_count: int = 0
    goal_count: int = 0
    S: int = 0
    has_diverged: bool = False
    has_reward: bool = False  # whether any step had a nonzero reward or reached a goal
    fired_bits: int = 0  # a bit for each breakpoint that fired

    # The action chosen but not yet taken, and how it was chosen.
    A: int = NONE
    selection_flags: int = 0  # EXPLORED, DRIVEN or FROM_USER_POLICY
    greedy_bits: int = 0  # a bit for each action that was greedy
    selection_epsilon: float = 0.0  # ε, or with FROM_USER_POLICY the action's probability
    forced_outcome: int = NONE  # of a DRIVEN action: an index among the pair's outcomes

    # Uniform on [0, 1): the next choice explores if this is below ε.
    exploration_sample: float = 0.0
    random_bits: int = 0  # drawn in advance: the bits below the highest

    # After decay. Ages count the episodes since the setting last changed.
    alpha: float = 0.0
    epsilon: float = 0.0
    alpha_age: int = 0
    epsilon_age: int = 0

    # Only for an experiment with a budget of steps, which keeps no totals for each episode.
    sample_count: int = 0
    finished_return: float = 0.0  # the sum over the finished episodes
    finished_fall_count: int = 0

    window_length: int = 0
    window_updated_count: int = 0  # its oldest steps, which have had their update
    trace_count: int = 0
    model_state_count: int = 0
    queue_length: int = 0

    def to_tuple(self) -> tuple[Any, ...]:
        """Return the fields in order. `dataclasses.astuple` and `replace` are far slower."""
        return _read_status_fields(self)


_read_status_fields = attrgetter(*Status.__match_args__)


class Window(NamedTuple):
    """The recent steps of an n-step method, oldest first."""

    S: IntArray
    A: IntArray
    R: FloatArray
    N: IntArray  # which visit to (S, A) this was
    partial_returns: FloatArray  # R + γ·R′ + …, from this step to the newest
    discount: FloatArray  # γ to the power of their number


class Traces(NamedTuple):
    """Only the pairs with a live trace, oldest first, so that a step costs the same on any map."""

    S: IntArray
    A: IntArray
    z: FloatArray


class Model(NamedTuple):
    """Each pair's last outcome."""

    states: IntArray  # in the order first seen
    action_counts: IntArray  # [S]: how many actions
    actions: IntArray  # [S, i]: which
    is_known: IntArray  # [S, A]: 1 once tried
    R: FloatArray
    S2: IntArray  # NONE for a terminal state
    last_step: IntArray  # [S, A]: when it was last taken, or 0; no rows unless it is needed


class PriorityQueue(NamedTuple):
    """Pairs are indices S·action_count + A. An unused integer is NONE."""

    heap: IntArray  # the queued pairs
    heap_index: IntArray  # [pair]
    priority: FloatArray  # [pair]
    first_predecessor: IntArray  # [S]: a pair that the model says leads to S
    next_predecessor: IntArray  # [pair]: another that leads to the same state


class DoubleQTables(NamedTuple):
    Q1: FloatArray
    Q2: FloatArray


class Workspace(NamedTuple):
    """The arrays that a user's rule can request. An unrequested one has no rows.

    A rule relies on a row of zeros at the end of an episode. If an outcome can terminate in a state
    that has values, the tables have a spare last row, which is that step's S′.
    """

    Q: FloatArray  # `Agent.values` is a view of this, without any spare row
    N: IntArray  # and `Agent.visits` of this
    z: FloatArray
    M: FloatArray
    actions: IntArray  # [S]: its action count, then its actions; no rows if none is missing
    pi: FloatArray  # [A]: the action probabilities in the last queried state
    selection_probabilities: FloatArray  # [A]: those that the last action was drawn by
    action_probability: FloatArray  # one number: that of the last action taken
    rule_parameters: FloatArray


class EpisodeTotals(NamedTuple):
    """A page of prefix sums over episodes, so that the sum over any range is one subtraction."""

    returns: FloatArray
    steps: IntArray
    falls: IntArray


class BreakpointMasks(NamedTuple):
    """Lookup tables from a step's properties to the bits of the breakpoints that it fires."""

    is_active: bool
    enter_bits: IntArray  # [S]
    update_bits: IntArray  # [S, A]
    event_bits: IntArray  # [a step's events]
    flips: IntArray  # rows of S, the bit, and the greedy actions there so far
    error_thresholds: FloatArray  # with the bits in error_bits
    error_bits: IntArray
    # A user's rule does not report its writes, so the values that `update` watches are compared.
    watched_pairs: IntArray  # rows of S and A
    previous_values: FloatArray  # their values before the rule ran


class Monitor(NamedTuple):
    """Data for the debugger. Experiments omit it."""

    transition_buffer: FloatArray  # the latest steps: a ring, whose columns are in monitor.py
    td_errors: FloatArray  # [S]: the last δ
    masks: BreakpointMasks


class MetricBuffers(NamedTuple):
    """Metrics at each point: an episode's end, or a sample step. One not requested has no rows."""

    reference_values: FloatArray  # shaped like the values
    error_mask: FloatArray  # 1 where an error counts, else 0
    squared_error: FloatArray  # [point]: the sum
    start_value: FloatArray  # [point]
    start_weights: FloatArray  # of each start state, in any unit
    greedy_bits: np.ndarray[Any, np.dtype[np.uint32]]  # a ring, [point, S]: a bit for each action
    sample_steps: IntArray  # the step count at each point, if those are steps; then always NONE
    step_totals: FloatArray  # [point, total]: the columns are in metrics.py


class Agent(NamedTuple):
    """All the state of one learner. An unused component is None, despite its annotation."""

    params: Parameters
    status: Status
    rng: np.random.Generator
    values: FloatArray  # Q[S, A], or V[S, ANY]
    visits: IntArray  # shaped like the values
    policy: FloatArray  # [S, A]: acted on ε-greedily. It is Q itself, unless it is frozen or fixed.
    start_cdf: FloatArray  # the start states' cumulative probabilities; empty if they are equal
    window: Window
    traces: Traces
    model: Model
    queue: PriorityQueue
    double_q_tables: DoubleQTables  # `values` is their mean
    workspace: Workspace
    totals: EpisodeTotals
    monitor: Monitor
    metrics: MetricBuffers
    recorder: Any  # an UpdateRecorder, during a recorded step
