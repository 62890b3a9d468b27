"""Allocation, resizing and copying of an agent's arrays."""

import math
from functools import cache
from typing import Any, cast, get_type_hints

import numpy as np

from tdtui.algorithms import Algorithm
from tdtui.learning.kernel.agent import (
    MISSING,
    NONE,
    Agent,
    BreakpointMasks,
    DoubleQTables,
    EpisodeTotals,
    Model,
    Monitor,
    Parameters,
    PriorityQueue,
    Status,
    Traces,
    Window,
)
from tdtui.learning.kernel.monitor import BUFFER_COLUMN_COUNT
from tdtui.learning.rule_workspace import attach_workspace, copy_workspace
from tdtui.settings import Settings
from tdtui.worlds.transitions import FloatArray, IntArray, Outcomes, TransitionTable

ABSENT: Any = None  # an unused component of an Agent
TRANSITION_BUFFER_LENGTH = 16  # recent steps that the UI can display
_PADDING_ROWS = 16  # so that two threads' short windows share no cache line
_INITIAL_RNG_STATE, RNG_JUMP_SIZE = np.random.PCG64(0).state, 0x9E3779B97F4A7C15F39CC0605CEDC835


def _allocate_ints(*shape: int) -> IntArray:
    return np.zeros(shape, np.int64)


NO_BREAKPOINT_MASKS = BreakpointMasks(
    False,
    _allocate_ints(0),
    _allocate_ints(0, 0),
    _allocate_ints(0),
    _allocate_ints(0, 3),
    np.zeros(0),
    _allocate_ints(0),
    _allocate_ints(0, 2),
    np.zeros(0),
)


@cache
def _get_column_dtypes(columns_type: type) -> list[type]:
    return [
        np.int64 if hint == IntArray else np.float64
        for hint in get_type_hints(columns_type).values()
    ]


def allocate_columns[Columns: (Window, Traces, EpisodeTotals, Outcomes)](
    columns_type: type[Columns], length: int
) -> Columns:
    """Return a `columns_type` whose fields are zeroed arrays of `length` rows."""
    # mypy does not treat a class as hashable.
    dtypes = _get_column_dtypes(columns_type)  # type: ignore[arg-type]
    arrays: list[Any] = [np.zeros(length, dtype) for dtype in dtypes]
    return columns_type(*arrays)


def resize_columns[Columns: (Window, Traces, EpisodeTotals, Outcomes)](
    old: Columns, length: int, copied_row_count: int
) -> Columns:
    """Return columns of `length` rows that start with `copied_row_count` rows of `old`.

    Unwritten rows use no physical memory.
    """
    new = allocate_columns(type(old), length)
    for source, target in zip(old, new, strict=True):
        target[:copied_row_count] = source[:copied_row_count]
    return new


def build_parameters(
    table: TransitionTable, settings: Settings, is_frozen: bool, has_fixed_preferences: bool
) -> Parameters:
    """Convert `settings` to the numeric form that the kernel reads.

    `has_fixed_preferences` means that actions are chosen from a frozen or fixed table, not from the
    live values.
    """

    def get_decay_factor(decay: str | float) -> float:
        """Return the per-episode multiplier: `decay`, or 1 if it names a schedule."""
        return 1.0 if isinstance(decay, str) else decay

    n = settings.n if settings.uses_setting("n") else math.inf
    return Parameters(
        alpha=float(settings.alpha),
        gamma=float(settings.gamma),
        epsilon=float(settings.effective_epsilon),
        n=int(min(n, settings.actor.max_steps)),
        lam=float(settings.lam),
        has_accumulating_traces=settings.trace == "accumulating",
        planning_step_count=settings.planning,
        kappa=float(settings.kappa),
        theta=float(settings.theta),
        epsilon_decay_factor=get_decay_factor(settings.epsilon_decay),
        decays_epsilon_by_episode=settings.epsilon_decay == "episode",
        min_epsilon=float(settings.effective_epsilon_min),
        alpha_decay_factor=get_decay_factor(settings.alpha_decay),
        decays_alpha_by_episode=settings.alpha_decay == "episode",
        decays_alpha_by_visits=settings.alpha_decay == "visits",
        max_steps=settings.actor.max_steps,
        is_frozen=is_frozen,
        has_fixed_preferences=has_fixed_preferences,
        has_fixed_policy=settings.policy != "own",
        has_missing_actions=table.action_mask is not None,
    )


def create_generator(seed: int) -> np.random.Generator:
    """Create a generator for `seed`. PCG64 is explicit, in case NumPy's default changes."""
    rng = np.random.Generator(np.random.PCG64(0))
    seed_generator(rng, seed)
    return rng


def seed_generator(rng: np.random.Generator, seed: int) -> None:
    """Set `rng` to `PCG64(0).jumped(seed)` in place: a new one costs a tenth of a short run."""
    bits = cast(np.random.PCG64, rng.bit_generator)
    bits.state = _INITIAL_RNG_STATE
    bits.advance(seed * RNG_JUMP_SIZE)


def mark_missing_actions(values: FloatArray, table: TransitionTable) -> FloatArray:
    """Write MISSING to the entries of `values` that `table` lacks, unless it is V. Return it."""
    if table.action_mask is not None and values.shape == table.shape:
        values[table.is_missing] = MISSING
    return values


def allocate_tables(table: TransitionTable, settings: Settings) -> tuple[FloatArray, IntArray]:
    """Allocate the value and visit tables for the states and actions of `table`."""
    state_count, action_count = table.shape
    width = action_count if settings.algorithm.value_kind == "Q" else 1
    values = np.full((state_count, width), float(settings.q0))
    return mark_missing_actions(values, table), _allocate_ints(state_count, width)


def allocate_algorithm_memory(algorithm: Algorithm, values: FloatArray) -> dict[str, Any]:
    """Allocate the empty window, traces, model or tables of `algorithm`, by Agent field name."""
    memory_kinds, state_count = algorithm.memory_kinds, len(values)
    components: dict[str, Any] = dict.fromkeys(
        ("window", "traces", "model", "queue", "double_q_tables")
    )
    if "window" in memory_kinds:
        components["window"] = allocate_columns(Window, 0)
    if "traces" in memory_kinds:
        components["traces"] = allocate_columns(Traces, 0)
    if "two tables" in memory_kinds:
        components["double_q_tables"] = DoubleQTables(values.copy(), values.copy())
    if "model" in memory_kinds:
        pairs = values.shape
        components["model"] = Model(
            states=_allocate_ints(state_count),
            action_counts=_allocate_ints(state_count),
            actions=_allocate_ints(*pairs),
            is_known=_allocate_ints(*pairs),
            R=np.zeros(pairs),
            S2=_allocate_ints(*pairs),
            last_step=_allocate_ints(state_count if "timestamps" in memory_kinds else 0, pairs[1]),
        )
    if "queue" in memory_kinds:
        components["queue"] = PriorityQueue(
            heap=np.full(values.size, NONE),
            heap_index=np.full(values.size, NONE),
            priority=np.zeros(values.size),
            first_predecessor=np.full(state_count, NONE),
            next_predecessor=np.full(values.size, NONE),
        )
    return components


def clear_model(agent: Agent) -> None:
    """Empty any model and priority queue of `agent` in place."""
    agent.status.model_state_count = agent.status.queue_length = 0
    if agent.model is not None:
        for array in (agent.model.action_counts, agent.model.is_known, agent.model.last_step):
            array.fill(0)
    if agent.queue is not None:
        agent.queue.heap_index.fill(NONE)
        agent.queue.first_predecessor.fill(NONE)


def allocate_monitor(state_count: int, buffer_length: int = TRANSITION_BUFFER_LENGTH) -> Monitor:
    """Allocate the debugger's data: a ring of `buffer_length` transitions and a δ per state."""
    return Monitor(
        np.full((buffer_length, BUFFER_COLUMN_COUNT), float(NONE)),
        np.zeros(state_count),
        NO_BREAKPOINT_MASKS,
    )


def create_agent(
    table: TransitionTable, settings: Settings, policy: FloatArray | None, has_monitor: bool
) -> Agent:
    """Create an agent whose action preferences are `policy`, or its values if that is None."""
    values, visits = allocate_tables(table, settings)
    params = build_parameters(
        table, settings, is_frozen=False, has_fixed_preferences=policy is not None
    )
    rng = create_generator(settings.seed)
    agent = Agent(
        params=params,
        status=Status(alpha=params.alpha, epsilon=params.epsilon, exploration_sample=rng.random()),
        rng=rng,
        values=values,
        visits=visits,
        policy=values if policy is None else policy,
        start_cdf=np.cumsum([] if table.start_weights is None else table.start_weights),
        workspace=ABSENT,
        totals=ABSENT,
        monitor=allocate_monitor(len(values)) if has_monitor else ABSENT,
        metrics=ABSENT,
        recorder=None,
        **allocate_algorithm_memory(settings.algorithm, values),
    )
    return attach_workspace(agent, table, settings)


def ensure_capacity(agent: Agent, step_count: int) -> Agent:
    """Return `agent` with window and trace capacity for `step_count` more steps."""
    status = agent.status
    if agent.window is not None:
        rows = min(max(agent.params.n, status.window_length + 1), status.window_length + step_count)
        if len(agent.window.S) < rows:
            window = resize_columns(agent.window, 2 * rows + _PADDING_ROWS, status.window_length)
            agent = agent._replace(window=window)
    if agent.traces is not None:
        rows = min(agent.values.size, status.trace_count + step_count)
        if len(agent.traces.S) < rows:
            agent = agent._replace(
                traces=resize_columns(agent.traces, 2 * rows, status.trace_count)
            )
    return agent


def copy_agent(agent: Agent) -> Agent:
    """Return an independent copy of `agent`, without totals. A fixed policy is shared."""
    if agent.workspace is None:
        agent = agent._replace(values=agent.values.copy(), visits=agent.visits.copy())
    else:
        agent = copy_workspace(agent)
    status = agent.status
    rng = np.random.Generator(np.random.PCG64(0))
    rng.bit_generator.state = agent.rng.bit_generator.state
    components: dict[str, Any] = {}
    if agent.window is not None:
        components["window"] = resize_columns(
            agent.window, status.window_length, status.window_length
        )
    if agent.traces is not None:
        components["traces"] = resize_columns(agent.traces, status.trace_count, status.trace_count)
    for name in ("model", "queue", "double_q_tables"):
        if (arrays := getattr(agent, name)) is not None:
            components[name] = arrays._make(array.copy() for array in arrays)
    if agent.monitor is not None:
        buffer, td_errors, masks = agent.monitor
        if masks.is_active:
            masks = masks._replace(
                flips=masks.flips.copy(), previous_values=masks.previous_values.copy()
            )
        components["monitor"] = Monitor(buffer.copy(), td_errors.copy(), masks)
    return agent._replace(
        status=Status(*status.to_tuple()),
        rng=rng,
        policy=agent.policy if agent.params.has_fixed_preferences else agent.values,
        totals=ABSENT,
        **components,
    )


def count_agent_bytes(agent: Agent) -> int:
    """Count the bytes that a copy of `agent` allocates."""
    arrays = (
        agent.values,
        agent.visits,
        agent.window,
        agent.traces,
        agent.model,
        agent.queue,
        agent.double_q_tables,
    )
    rule_tables = agent.workspace and (agent.workspace.z, agent.workspace.M)
    return _count_bytes((*arrays, rule_tables, agent.monitor))


def _count_bytes(data: object) -> int:
    if isinstance(data, np.ndarray):
        return data.nbytes
    return sum(map(_count_bytes, data)) if isinstance(data, tuple) else 0
