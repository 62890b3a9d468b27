"""Allocation and copying of the arrays that a user's rule receives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdtui.learning.kernel.agent import Agent, Workspace
from tdtui.settings import Settings, get_parameter_key
from tdtui.worlds.transitions import FloatArray, IntArray, TransitionTable


def attach_workspace(agent: Agent, table: TransitionTable, settings: Settings) -> Agent:
    """Return `agent` with a new workspace, or with none if the algorithm is built in."""
    workspace: Any = None
    if settings.algorithm.is_user_defined:
        state_count, width = agent.values.shape
        z, M = (
            np.zeros((state_count if name in settings.algorithm.memory_kinds else 0, width))
            for name in ("z", "M")
        )
        workspace = Workspace(
            Q=agent.values,
            N=agent.visits,
            z=z,
            M=M,
            actions=np.zeros((0, 0), np.int64),
            pi=np.zeros(table.shape[1]),
            selection_probabilities=np.zeros(table.shape[1]),
            action_probability=np.ones(int("prob" in settings.algorithm.memory_kinds)),
            rule_parameters=get_rule_parameter_values(settings),
        )
    return fit_workspace(agent._replace(workspace=workspace), table)


def fit_workspace(agent: Agent, table: TransitionTable) -> Agent:
    """Return `agent` with the spare row and the action lists that a rule needs for `table`."""
    if (workspace := agent.workspace) is None:
        return agent
    state_count = len(agent.values)
    row_count = state_count + bool(table.terminates_in_actionable_state.any())

    def resize_table(array: NDArray[Any]) -> NDArray[Any]:
        if len(array) in (0, row_count):
            return array
        return np.pad(array[:state_count], ((0, row_count - state_count), (0, 0)))

    Q, N, z, M = map(resize_table, workspace[:4])
    actions = _list_actions(table, row_count)
    return _link_tables(agent, workspace._replace(Q=Q, N=N, z=z, M=M, actions=actions))


def copy_workspace(agent: Agent) -> Agent:
    """Return `agent` with copies of its workspace, and of the values and visits within it."""
    actions = agent.workspace.actions  # never modified, so copies share it
    arrays = (array if array is actions else array.copy() for array in agent.workspace)
    return _link_tables(agent, Workspace._make(arrays))


def get_rule_parameter_values(settings: Settings) -> FloatArray:
    """Return the values in `settings` of the extra parameters that a user's rule declares."""
    keys = [get_parameter_key(parameter.name) for parameter in settings.algorithm.rule_parameters]
    return np.array([settings[key] for key in keys], float)


def _link_tables(agent: Agent, workspace: Workspace) -> Agent:
    """Return `agent` with `workspace`, and with views of its Q and N as values and visits."""
    values, visits = workspace.Q[: len(agent.values)], workspace.N[: len(agent.values)]
    policy = agent.policy if agent.params.has_fixed_preferences else values
    return agent._replace(workspace=workspace, values=values, visits=visits, policy=policy)


def _list_actions(table: TransitionTable, row_count: int) -> IntArray:
    """Build `Workspace.actions` with `row_count` rows, or with none if no action is missing."""
    if table.action_mask is None:
        return np.zeros((0, 0), np.int64)
    is_missing = np.pad(table.is_missing, ((0, row_count - table.shape[0]), (0, 0)))
    columns = np.argsort(is_missing, axis=1, kind="stable")
    return np.column_stack([(~is_missing).sum(axis=1), columns])
