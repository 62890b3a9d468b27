"""Access to a learner's scalars and tables, under their keys in a saved run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdtui.errors import InputError
from tdtui.learning import allocation
from tdtui.learning.kernel.agent import MISSING, NONE, Traces, Window
from tdtui.learning.kernel.model import update_model
from tdtui.learning.kernel.priority_queue import push_pair, update_predecessors
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import EVENT_COMBINATION_COUNT
from tdtui.worlds.transitions import FloatArray, IntArray

# The key in a saved run, and the field of `Status` that holds its value.
_STATUS_FIELD_BY_KEY = {
    "step": "step_count",
    "t": "episode_step_count",
    "earned": "episode_return",
    "S": "S",
    "episodes": "episode_count",
    "falls": "fall_count",
    "alpha": "alpha",
    "epsilon": "epsilon",
    "draw": "exploration_sample",
    "coins": "random_bits",
    "alpha_age": "alpha_age",
    "epsilon_age": "epsilon_age",
    "diverged": "has_diverged",
    "rewarded": "has_reward",
}
MEASURE_BY_TOTALS_KEY = {"earned": "return", "steps": "length", "falls": "falls"}


class ColumnBounds(NamedTuple):
    low: float
    high: float
    is_integer: bool = True


def get_scalars(learner: Learner) -> dict[str, Any]:
    """Return the counters, rates and flags of `learner`, by their keys in a saved run."""
    return {
        name: getattr(learner._agent.status, field) for name, field in _STATUS_FIELD_BY_KEY.items()
    }


def set_scalars(learner: Learner, scalars: Mapping[str, Any]) -> None:
    """Restore `scalars`, as `get_scalars` returns them, to `learner`."""
    for name, field in _STATUS_FIELD_BY_KEY.items():
        setattr(learner._agent.status, field, scalars[name])
    if learner.base_world.change_steps:
        learner._update_stage()


def get_generator_state(learner: Learner) -> tuple[int, int]:
    """Return the PCG64 state and increment."""
    state = learner._agent.rng.bit_generator.state["state"]
    return state["state"], state["inc"]


def set_generator_state(learner: Learner, state: int, increment: int) -> None:
    """Set the PCG64 `state` and `increment`. PCG64 requires an odd increment."""
    bits = learner._agent.rng.bit_generator
    bits.state = {**bits.state, "state": {"state": state, "inc": increment | 1}}


def get_tables(learner: Learner) -> dict[str, NDArray[Any]]:
    """Return the arrays of `learner` by their keys in a saved run.

    'acts_on' is the frozen policy's Q, and 'twins' is Double Q's tables, concatenated. A file has
    only finite numbers, so a missing action is stored as 0.
    """
    tables = _list_tables(learner)
    return {key: _zero_missing_actions(np.concatenate(parts)) for key, parts in tables.items()}


def _list_tables(learner: Learner) -> dict[str, Sequence[NDArray[Any]]]:
    """Return, by key, the live arrays of `learner` that are concatenated under that key."""
    agent = learner._agent
    tables: dict[str, Sequence[NDArray[Any]]] = {learner.algorithm.value_kind: [agent.values]}
    tables["visits"] = [agent.visits]
    if learner.is_frozen:
        tables["acts_on"] = [agent.policy]
    if agent.workspace is not None:
        optional_tables = {"z": agent.workspace.z, "M": agent.workspace.M}
        state_count = len(agent.values)  # without any spare row
        tables |= {
            key: [table[:state_count]] for key, table in optional_tables.items() if table.size
        }
    if agent.double_q_tables is not None:
        tables["twins"] = agent.double_q_tables
    return tables


def _zero_missing_actions(table: NDArray[Any]) -> NDArray[Any]:
    return np.where(table == MISSING, 0, table)


def set_tables(learner: Learner, read: Callable[[str, NDArray[Any]], FloatArray]) -> None:
    """Fill each table from `read`, which receives its key and a template of its shape and dtype."""
    for key, parts in _list_tables(learner).items():
        stored_parts = np.split(read(key, np.concatenate(parts)), len(parts))
        for table, stored in zip(parts, stored_parts, strict=True):
            table[:] = np.where(table == MISSING, MISSING, stored) if key != "visits" else stored


# Memory: all other state that the next steps depend on. Version 1 files omit it.


def get_memory_bounds(learner: Learner) -> dict[str, list[ColumnBounds]]:
    """Return the bounds of each column of each memory list, by key.

    'chosen' is the action selected but not yet taken, and 'waiting' is the transition whose update
    awaits A′.
    """
    agent, (states, actions) = learner._agent, learner.world.table.shape
    state, next_state = ColumnBounds(0, states - 1), ColumnBounds(NONE, states - 1)
    action, column = ColumnBounds(0, actions - 1), ColumnBounds(0, agent.values.shape[1] - 1)
    bits, real = (
        ColumnBounds(0, EVENT_COMBINATION_COUNT - 1),
        ColumnBounds(-1e300, 1e300, is_integer=False),
    )
    lists = {
        "chosen": [
            action,
            bits,
            ColumnBounds(0, 2 ** max(16, actions)),
            ColumnBounds(0, 1, is_integer=False),
        ],
        "waiting": [state, action, real, state, bits],
    }
    if agent.window is not None:
        lists["window"] = [state, column, real, ColumnBounds(1, 2**53)]
    if agent.traces is not None:
        lists["traces"] = [state, column, real]
    if agent.model is not None:
        lists["model"] = [state, action, real, next_state]
        if len(agent.model.last_step):
            lists["model"].append(ColumnBounds(0, learner.step_count))
    if agent.queue is not None:
        lists["queue"] = [state, action, real]
    return lists


def get_memory(learner: Learner) -> dict[str, FloatArray]:
    """Return each memory list as an array with one row per entry, by key."""
    agent, status = learner._agent, learner._agent.status
    selection = status.A, status.selection_flags, status.greedy_bits, status.selection_epsilon
    lists: dict[str, Any] = {
        "chosen": [] if status.A == NONE else [selection],
        "waiting": [learner._pending_transition] if learner._pending_transition else [],
    }
    if agent.window is not None:
        pending_rows = slice(status.window_updated_count, status.window_length)
        lists["window"] = np.column_stack([column[pending_rows] for column in agent.window[:4]])
    if agent.traces is not None:
        lists["traces"] = np.column_stack([column[: status.trace_count] for column in agent.traces])
    if (model := agent.model) is not None:
        states = model.states[: status.model_state_count]
        rows, action_indices = np.nonzero(
            np.arange(model.actions.shape[1]) < model.action_counts[states, None]
        )
        S, A = states[rows], model.actions[states[rows], action_indices]
        tables = (table for table in (model.R, model.S2, model.last_step) if len(table))
        lists["model"] = np.column_stack([S, A, *(table[S, A] for table in tables)])
    if (queue := agent.queue) is not None:
        pairs = np.sort(queue.heap[: status.queue_length])
        S, A = np.divmod(pairs, agent.values.shape[1])
        lists["queue"] = np.column_stack([S, A, queue.priority[pairs]])
    return {name: np.array(rows, float) for name, rows in lists.items()}


def set_memory(learner: Learner, lists: Mapping[str, FloatArray]) -> None:
    """Restore `lists`, which must satisfy `get_memory_bounds`: compiled code checks no index."""
    clear_memory(learner)
    status = learner._agent.status
    _validate_actions(learner, lists)
    for A, selection_flags, greedy, epsilon in lists["chosen"][:1].tolist():
        status.A, status.selection_flags = int(A), int(selection_flags)
        status.greedy_bits, status.selection_epsilon = int(greedy), epsilon
    for S, A, R, S2, events in lists["waiting"][:1].tolist():
        learner._pending_transition = int(S), int(A), R, int(S2), int(events)
    if "window" in lists:
        status.window_length = len(lists["window"])
        learner._agent = learner._agent._replace(window=_build_columns(Window, lists["window"]))
    if "traces" in lists:
        traces = _build_columns(Traces, lists["traces"])
        status.trace_count = len(traces.S)
        pairs = np.unique(lists["traces"][:, :2], axis=0)
        if len(pairs) < len(traces.S) or not learner.visits[traces.S, traces.A].all():
            raise InputError("'traces' must list distinct state-action pairs that were visited.")
        learner._agent = learner._agent._replace(traces=traces)
    agent = learner._agent
    for S, A, R, S2, *last_step in lists["model"].tolist() if "model" in lists else ():
        step = int(S), int(A), R, int(S2), NONE, S2 == NONE, False
        if agent.queue is not None:
            update_predecessors(agent, step)
        update_model(agent, step)
        if last_step:
            agent.model.last_step[step[:2]] = last_step[0]
    for S, A, priority in lists["queue"].tolist() if "queue" in lists else ():
        if not agent.model.is_known[int(S), int(A)]:
            raise InputError("'queue' must list state-action pairs that are in 'model'.")
        push_pair(agent, int(S), int(A), priority)


def _validate_actions(learner: Learner, lists: Mapping[str, FloatArray]) -> None:
    """Raise InputError if a row of `lists` has an action that its state lacks."""
    for key, rows in lists.items():
        if len(rows) and (key in ("chosen", "waiting") or learner.algorithm.value_kind == "Q"):
            S, A = (learner.state, rows[:, 0]) if key == "chosen" else rows[:, :2].T
            if learner.world.table.is_missing[np.asarray(S, int), A.astype(int)].any():
                raise InputError(f"'{key}' has an action that its state lacks.")


def _build_columns[Columns: (Window, Traces)](
    columns_type: type[Columns], rows: FloatArray
) -> Columns:
    """Transpose `rows` into a `columns_type`. Fields beyond the width of `rows` are zero."""
    columns = allocation.allocate_columns(columns_type, len(rows))
    for column, numbers in zip(columns, rows.T, strict=False):
        column[:] = numbers
    return columns


def clear_memory(learner: Learner) -> None:
    """Clear the selected action, window, traces and model, and discard any pending update."""
    agent, status = learner._agent, learner._agent.status
    status.A, status.selection_flags, learner._pending_transition = NONE, 0, None
    status.window_length = status.window_updated_count = 0
    status.trace_count = 0
    allocation.clear_model(agent)


def get_inactive_tables(learner: Learner) -> tuple[FloatArray, IntArray] | None:
    """Return the Q and visit tables that are stored while it learns V, or the reverse."""
    if learner._inactive_tables is None:
        return None
    values, visits = learner._inactive_tables
    return _zero_missing_actions(values), visits


def set_inactive_tables(learner: Learner, values: FloatArray, visits: IntArray) -> None:
    """Store `values` and `visits` for the kind of table, Q or V, that is not being learned."""
    values = allocation.mark_missing_actions(values.copy(), learner.world.table)
    learner._inactive_tables = values, visits


def set_goal_count(learner: Learner, goal_count: int) -> None:
    learner._agent.status.goal_count = goal_count
