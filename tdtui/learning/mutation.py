"""Changing a learner's settings or world between steps, without losing its learned values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdtui.learning import allocation
from tdtui.learning.fixed_policy import validate_policy_fits
from tdtui.learning.kernel.agent import ANY, MISSING
from tdtui.learning.kernel.loop import sample_start_state
from tdtui.learning.learner import Learner
from tdtui.learning.rule_workspace import attach_workspace, get_rule_parameter_values
from tdtui.learning.user_rules.instances import RuleScope
from tdtui.settings import Settings
from tdtui.worlds.grid import World
from tdtui.worlds.overrides import drop_edited_overrides, get_effective_world
from tdtui.worlds.transitions import FloatArray, IntArray


def replace_settings(learner: Learner, new: Settings) -> None:
    """Make `learner` continue with the settings `new`. A changed α or ε restarts its decay."""
    learner.require_editable()
    validate_policy_fits(learner.base_world, new)  # raises before anything is modified
    old, status = learner.settings, learner._agent.status
    is_window_changed = (new.n, new.max_steps) != (old.n, old.max_steps)
    if new.algorithm != old.algorithm or (is_window_changed and learner._agent.window is not None):
        learner._flush_updates()
        if new.algorithm.value_kind != old.algorithm.value_kind:
            _swap_tables(learner, new)
        memory = allocation.allocate_algorithm_memory(new.algorithm, learner.values)
        learner._agent = learner._agent._replace(**memory)
    if new.algorithm != old.algorithm:
        learner._agent = attach_workspace(learner._agent, learner.world.table, new)
        learner._rule_scope = RuleScope()
    elif new.rule_overrides != old.rule_overrides:
        learner._agent.workspace.rule_parameters[:] = get_rule_parameter_values(new)
    if (new.alpha, new.alpha_decay) != (old.alpha, old.alpha_decay):
        status.alpha, status.alpha_age = float(new.alpha), 0
    if (new.effective_epsilon, new.epsilon_decay) != (old.effective_epsilon, old.epsilon_decay):
        status.epsilon, status.epsilon_age = float(new.effective_epsilon), 0
    status.epsilon = max(status.epsilon, new.effective_epsilon_min)
    if new.q0 != old.q0:
        _replace_initial_value(learner, old.q0, new.q0)
    if new.seed != old.seed:
        learner._agent = learner._agent._replace(rng=allocation.create_generator(new.seed))
        status.exploration_sample, status.random_bits = learner._agent.rng.random(), 0
    status.has_diverged, learner.rule_error = False, None
    learner._store_settings(new)


def replace_world(learner: Learner, base_world: World) -> None:
    """Make `learner` continue in `base_world`. Each remaining cell and action keeps its value."""
    learner.require_editable()
    settings = drop_edited_overrides(learner.settings, learner.base_world, base_world)
    world = get_effective_world(base_world, settings).get_stage(learner.step_count)
    validate_policy_fits(base_world, settings)
    old, algorithm = learner.world, learner.algorithm
    assert isinstance(old, World)
    state = _remap_state(learner.state, old, world)
    is_reshaped = (old.width, old.size, old.actions) != (world.width, world.size, world.actions)
    # An exit that appears or disappears changes which actions its cell has.
    is_reshaped = is_reshaped or (old.table.is_missing != world.table.is_missing).any()
    if is_reshaped or (state is None and learner._defers_updates):
        learner._flush_updates()
        if is_reshaped:
            _remap_tables(learner, old, world)
        memory = allocation.allocate_algorithm_memory(algorithm, learner.values)
        learner._agent = learner._agent._replace(**memory)
    learner.base_world, learner.settings = base_world, settings
    learner._update_stage()
    if is_reshaped:  # the kernel's parameters depend on the table
        learner._store_settings(settings)
    if state is None:
        learner.set_state(int(sample_start_state(learner._agent, world.table.outcomes)))
    elif is_reshaped:
        learner.set_state(state)


def _replace_initial_value(learner: Learner, old: float, new: float) -> None:
    """Write `new` to each unvisited entry that still equals `old`."""
    is_initial = (learner.visits == 0) & (learner.values == old)
    for table in (learner.values, *(learner._agent.double_q_tables or ())):
        table[is_initial] = new
    if learner._inactive_tables:
        values, visits = learner._inactive_tables
        learner._inactive_tables = np.where((visits == 0) & (values == old), new, values), visits


def _swap_tables(learner: Learner, settings: Settings) -> None:
    """Exchange the Q and V tables, allocating those for `settings` on first use."""
    table = learner.world.table
    values, visits = learner._inactive_tables or allocation.allocate_tables(table, settings)
    learner._inactive_tables = learner.values, learner.visits
    # Copies of the learner share the inactive tables, so those must not be written to.
    learner._agent = learner._agent._replace(values=values.copy(), visits=visits.copy())


def _remap_state(state: int, old: World, new: World) -> int | None:
    """Return the state in `new` with the cell of `state`, or None if it is not actionable."""
    row, column = old.cell(state)
    if row >= new.height or column >= new.width:
        return None
    state = new.to_state((row, column))
    return state if new.table.is_actionable[state] else None


def _remap_tables(learner: Learner, old: World, world: World) -> None:
    """Reindex all of `learner`'s tables for the cells and actions of `world`."""

    def remap_table(table: NDArray[Any], fill_value: float) -> NDArray[Any]:
        return _reindex_table(table, old, world, fill_value)

    def remap_values(values: FloatArray) -> FloatArray:
        q0 = learner.settings.q0
        values = remap_table(np.where(values == MISSING, q0, values), q0)
        return allocation.mark_missing_actions(values, world.table)

    agent = learner._agent
    values, visits = remap_values(agent.values), remap_table(agent.visits, 0)
    policy = values
    if learner.is_frozen and not learner._fixed_policy_name:
        policy = remap_values(agent.policy)
    remapped = agent._replace(values=values, visits=visits, policy=policy)
    learner._agent = attach_workspace(remapped, world.table, learner.settings)
    if agent.workspace is not None and agent.workspace.M.size:
        learner._agent.workspace.M[: world.size] = remap_table(agent.workspace.M, 0)
    if agent.monitor is not None:
        learner._agent = learner._agent._replace(monitor=allocation.allocate_monitor(world.size))
        learner.td_errors[:] = remap_table(agent.monitor.td_errors[:, None], 0).ravel()
    if learner._inactive_tables:
        values, visits = learner._inactive_tables
        learner._inactive_tables = remap_values(values), remap_table(visits, 0)


def _reindex_table(table: NDArray[Any], old: World, new: World, fill_value: float) -> NDArray[Any]:
    """Reindex `table` from `old` to `new`. New cells and actions get `fill_value`."""
    rows, columns = np.indices((min(old.height, new.height), min(old.width, new.width)))
    shared_actions = [action for action in old.actions if action in new.actions]
    has_action_columns = table.shape[1] > 1

    def get_indices(world: World) -> tuple[IntArray, list[int]]:
        """Return the indices, in a table for `world`, of the shared cells and actions."""
        states = (rows * world.width + columns).reshape(-1, 1)
        actions = [world.actions.index(action) for action in shared_actions]
        return states, actions if has_action_columns else [ANY]

    shape = new.size, len(new.actions) if has_action_columns else 1
    result = np.full(shape, fill_value, table.dtype)
    result[get_indices(new)] = table[get_indices(old)]
    return result
