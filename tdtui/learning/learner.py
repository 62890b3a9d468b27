"""One agent in one world. It learns from its own steps, a user's, a leader's or a recording's."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from typing import Self

from tdtui.errors import InputError
from tdtui.learning import allocation
from tdtui.learning.choices import make_missing_action_error, validate_choice
from tdtui.learning.fixed_policy import FixedPolicy, resolve_fixed_policy, validate_policy
from tdtui.learning.jit import engine
from tdtui.learning.jit.compiler import Kernel
from tdtui.learning.kernel import loop, monitor
from tdtui.learning.kernel.agent import ANY, NONE
from tdtui.learning.learner_state import LearnerState
from tdtui.learning.rule_workspace import fit_workspace
from tdtui.learning.rules import apply_n_step_updates
from tdtui.learning.single_step import SingleStepRunner, set_next_action
from tdtui.learning.step_record import DRIVEN, Step, StepRecord
from tdtui.learning.totals import TotalsStore
from tdtui.learning.triggers import Trigger, build_breakpoint_masks
from tdtui.learning.user_rules import supervisor
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.learning.user_rules.instances import RuleScope
from tdtui.learning.user_rules.user_rule import describe_nondeterminism, get_user_rule
from tdtui.settings import MAX_EPISODES, Settings
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world
from tdtui.worlds.transitions import FloatArray, IntArray

UNLIMITED_STEPS = 2**60
_LEADER_BUFFER_LENGTH = 2048  # steps


class Learner(LearnerState):
    """A LearnerState that steps, and takes edits. Only modules in learning/ use its internals."""

    def __init__(self, world: MDP, settings: Settings, records_steps: bool = True) -> None:
        """Create a learner. Step records, TD errors and triggers need `records_steps`."""
        self.base_world = world  # `self.world` is its current stage, with overrides applied
        world = get_effective_world(world, settings)
        validate_policy(world, settings)
        fixed_policy = resolve_fixed_policy(world, settings)
        policy = fixed_policy.to_preferences(world.table) if fixed_policy else None
        self.world, self.settings = world, settings
        self.record: StepRecord | None = None  # of the last step, if it was taken separately
        self.previous_record: StepRecord | None = None  # of the step before `record`, if driven
        self.rule_error: UserRuleError | None = None  # from the last step; implies `has_diverged`
        self._agent = allocation.create_agent(world.table, settings, policy, records_steps)
        self._rule_scope = RuleScope()
        self.totals = TotalsStore()
        self._fixed_policy_name = fixed_policy.name if fixed_policy else ""
        self._pending_transition: loop.TransitionTuple | None = None  # awaits the user's A′
        self._step_runner: SingleStepRunner | None = None
        # Q and its visit counts while it learns V, or the reverse.
        self._inactive_tables: tuple[FloatArray, IntArray] | None = None
        self._leader = None
        self._is_leader = False
        self._next_change_step = min(world.change_steps, default=UNLIMITED_STEPS)
        self._agent.status.S = int(loop.sample_start_state(self._agent, world.table.outcomes))
        if settings.leader:
            leader_settings = replace(settings.leader, seed=settings.seed)
            self.follow_leader(type(self)(self.base_world, leader_settings))

    def copy(self) -> Self:
        """Return a copy that shares only the episode totals, which a replay rewrites unchanged."""
        other = copy(self)
        other._agent, other._step_runner = allocation.copy_agent(self._agent), None
        other._rule_scope = copy(self._rule_scope)
        other._leader = self._leader.copy() if self._leader else None
        return other

    @property
    def nbytes(self) -> int:
        """The memory that a copy allocates."""
        leader_bytes = self._leader.nbytes if self._leader else 0
        return allocation.count_agent_bytes(self._agent) + leader_bytes

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels that must be compiled for it to run at full speed."""
        kernel = Kernel.from_agent(self.algorithm, self._agent, self._leader is not None)
        leader_kernels = self._leader.kernels if self._leader else []
        return [kernel._replace(has_totals=self._keeps_totals), *leader_kernels]

    # Stepping.

    def advance(
        self, step_count: int = UNLIMITED_STEPS, target_episode_count: int = MAX_EPISODES
    ) -> None:
        """Take `step_count` steps, stopping early at `target_episode_count`, a trigger or
        divergence. Only a `step_count` of 1 produces a `record`."""
        records_step = step_count == 1 and self._agent.monitor is not None and not self._is_leader
        self._advance_steps(step_count, target_episode_count, records_step)

    def _advance_steps(
        self, step_count: int, target_episode_count: int, records_step: bool
    ) -> None:
        status = self._agent.status
        target_step, status.fired_bits = status.step_count + step_count, 0
        while status.step_count < target_step and status.episode_count < target_episode_count:
            if status.fired_bits or status.has_diverged:
                break
            end_step = min(target_step, self._next_change_step)
            if self._leader:
                end_step = self._advance_leader(self._leader, end_step, target_episode_count)
            batch_size = end_step - status.step_count
            end_episode = min(self._ensure_capacity(batch_size), target_episode_count)
            if not batch_size:  # the leader has diverged
                status.has_diverged = True
                self.rule_error = self._leader.rule_error if self._leader else None
            elif records_step or self._pending_transition or self._is_driven:
                self._run_single_step(records_step)
            else:
                self._run_batch(end_step, end_episode)
            if status.step_count == self._next_change_step:
                self._apply_scheduled_change()
            if leader := self._leader:  # it has sampled the start state of any new episode
                is_ahead = leader.step_count > status.step_count
                status.S = int(self._next_leader_row[monitor.STATE] if is_ahead else leader.state)

    def advance_unrecorded(self) -> None:
        """Take one step without the cost of a `record`, unless the step is driven."""
        self._advance_steps(1, MAX_EPISODES, records_step=False)

    def _run_batch(self, end_step: int, end_episode: int) -> None:
        """Run the kernel until the step count is `end_step` or the episode count `end_episode`."""
        self.record, agent, table = None, self._agent, self.world.table
        buffer = self._leader_buffer if self._leader else None
        kernel = Kernel.from_agent(self.algorithm, agent, buffer is not None)
        if agent.workspace is None:
            engine.run_kernel(kernel, agent, table.outcomes, buffer, end_step, end_episode)
            return
        runner = supervisor.BulkStepRunner(kernel, table, buffer, end_episode, self._set_rule_error)
        with self._rule_scope.activate():
            runner.run(agent, end_step, lambda: self._run_single_step(records_step=False))

    def _run_single_step(self, records_step: bool) -> None:
        """Take one interpreted step, after any pending update. Set `record` if `records_step`."""
        # A race compares a driven step's update with one that another lane makes a step later.
        is_driven = self._is_driven and self._agent.monitor is not None and not self._is_leader
        records_step |= is_driven
        self.previous_record = self.record if is_driven else None
        with self._get_rule_context():
            runner = self._begin_step(records_step)
            if self._pending_transition:
                if self._leader:
                    runner.agent.status.A = int(self._next_leader_row[monitor.ACTION])
                runner.apply_pending_update(self._pending_transition)
            transition = runner.take_step(self._leader_buffer if self._leader else None)
            # After a driven step the user chooses A′, so an update that needs it is deferred.
            awaits_user = transition[-1] & (DRIVEN | loop.EPISODE_END) == DRIVEN
            is_pending = self.algorithm.needs_next_action and awaits_user
            self._pending_transition = transition if is_pending else None
            if not is_pending:
                runner.apply_update(transition)
            self.record = None
            if records_step:
                self.record = runner.build_record(self._next_leader_row if self._leader else None)

    def learn_from_step(
        self,
        step: Step,
        recorded_writes: Mapping[tuple[int, int], float] | None = None,
        *,
        alpha: float | None = None,
        epsilon: float | None = None,
        next_start_state: int | None = None,
        records_step: bool = True,
    ) -> None:
        """Learn from `step`, which another agent took.

        `recorded_writes` holds that agent's new values by (state, column). They replace the rule's
        writes, and `record` marks where the two differ.
        """
        self._ensure_capacity(1)
        runner, status = self._begin_step(records_step), self._agent.status
        status.fired_bits = 0
        status.alpha = status.alpha if alpha is None else alpha
        status.epsilon = status.epsilon if epsilon is None else epsilon
        transition = runner.take_external_step(step)
        with self._get_rule_context():
            runner.apply_update(transition, recorded_writes)
        self.record = runner.build_record() if records_step else None
        if recorded_writes is not None:
            status.has_diverged = False  # the recorded agent continued
        if step.is_done and next_start_state is not None:
            status.S = next_start_state
        if status.step_count == self._next_change_step:
            self._update_stage()

    def _apply_pending_update(self) -> None:
        """Apply any update that awaits the user's A′, with the policy's choice instead."""
        if self._pending_transition:
            self._ensure_capacity(1)
            with self._get_rule_context():
                self._begin_step(records_step=False).apply_update(self._pending_transition)
            self._pending_transition = None

    def _flush_updates(self) -> None:
        """Apply every pending update, then empty the window, the traces and the model."""
        self._apply_pending_update()
        status = self._agent.status
        if status.window_length > status.window_updated_count:
            column = status.A if self.algorithm.value_kind == "Q" else ANY
            next_value = self.values.item(status.S, column)
            apply_n_step_updates(engine.to_memoryviews(self._agent), next_value, flush=True)
        status.window_length = status.window_updated_count = 0
        status.trace_count = 0
        allocation.clear_model(self._agent)
        self.record = None  # it describes the previous algorithm

    def _update_stage(self) -> None:
        """Set `world` to the stage of `base_world` at this step, with the settings' overrides."""
        world = get_effective_world(self.base_world, self.settings)
        self.world = world.get_stage(self.step_count)
        later_steps = (step for step in world.change_steps if step > self.step_count)
        self._next_change_step = next(later_steps, UNLIMITED_STEPS)
        self._agent = fit_workspace(self._agent, self.world.table)
        self._set_fixed_policy(resolve_fixed_policy(self.world, self.settings))

    def _apply_scheduled_change(self) -> None:
        """Enter the next stage. An agent that cannot be where it is moves to a start."""
        self._update_stage()
        table, record = self.world.table, self.record
        is_start_lost = (
            not self.episode_step_count and self.state not in table.outcomes.start_states
        )
        if is_start_lost or not table.is_actionable[self.state]:
            if self._defers_updates:
                self._flush_updates()
            self.record = record
            self.set_state(int(loop.sample_start_state(self._agent, table.outcomes)))

    @property
    def _defers_updates(self) -> bool:
        """Whether it may hold updates that assume that its next step is from its current state."""
        return self.algorithm.needs_next_action or self.algorithm.value_kind == "V"

    def _begin_step(self, records_step: bool) -> SingleStepRunner:
        """Return the single-step runner, reset for a new step. Recreate it if it is stale."""
        arguments = self._agent, self.algorithm, self.world
        if self._step_runner is None or not self._step_runner.is_valid_for(*arguments):
            self._step_runner = SingleStepRunner(*arguments)
        self._step_runner.begin_step(records_step)
        return self._step_runner

    @property
    def _keeps_totals(self) -> bool:
        """Whether it stores totals for each episode."""
        return not self._is_leader

    def _ensure_capacity(self, step_count: int) -> int:
        """Grow the arrays for `step_count` more steps and a pending update.

        Return the episode count that the kernel must not pass, where its page of totals ends.
        """
        self._agent = allocation.ensure_capacity(self._agent, step_count + 1)
        if not self._keeps_totals:
            return UNLIMITED_STEPS
        if self._agent.totals is not self.totals.open_columns:
            self._agent = self._agent._replace(totals=self.totals.open_columns)
        return self.totals.open_page_after(self.episode_count)

    def _get_rule_context(self) -> AbstractContextManager[object]:
        """Return the context that the rule must run in: a no-op, unless it is a user's rule."""
        return self._watch_user_rule() if get_user_rule(self.algorithm) else nullcontext()

    @contextmanager
    def _watch_user_rule(self) -> Iterator[None]:
        """Run the block with this learner's rule instance, and store any error in `rule_error`."""
        arguments = self.algorithm, self._agent, self.world.table, self._set_rule_error
        with self._rule_scope.activate(), supervisor.supervise_rule(*arguments):
            yield

    def _set_rule_error(self, rule_error: UserRuleError) -> None:
        self.rule_error = rule_error

    @property
    def _is_driven(self) -> bool:
        """Whether the user chose the next action."""
        if self._leader:
            return bool(int(self._next_leader_row[monitor.EVENTS]) & DRIVEN)
        return self._agent.status.A != NONE and self._agent.status.selection_flags == DRIVEN

    def set_triggers(self, triggers: tuple[Trigger, ...] = ()) -> None:
        """Make `advance` stop after any step that fires one of `triggers`."""
        masks = allocation.NO_BREAKPOINT_MASKS
        if triggers:
            masks = build_breakpoint_masks(triggers, self.values)
        self._agent = self._agent._replace(monitor=self._agent.monitor._replace(masks=masks))
        self._agent.status.fired_bits = 0

    @property
    def has_triggers(self) -> bool:
        return self._agent.monitor.masks.is_active

    def limit_slice(self, step_count: int) -> int:
        """Return the steps to take in one time slice, given that timing suggests `step_count`."""
        return step_count

    @property
    def fired_trigger_indices(self) -> tuple[int, ...]:
        """The indices of the triggers that the last step fired."""
        bits = self._agent.status.fired_bits
        return tuple(i for i in range(bits.bit_length()) if bits >> i & 1)

    def set_state(self, state: int) -> None:
        """Move the agent to `state` without taking a step."""
        self._agent.status.S, self._agent.status.A = state, NONE

    # Following a leader.

    def follow_leader(self, leader: Self) -> None:
        """Take the future steps of `leader`, which must be at the same step.

        A private copy of it runs ahead to generate them, so the two can advance independently.
        """
        self.require_editable()
        if reason := describe_nondeterminism([leader.algorithm]):
            raise InputError(f"others cannot learn from the same steps, because {reason}")
        self._leader = leader_copy = leader.copy()
        leader_copy._is_leader, leader_copy.record = True, None
        long_monitor = allocation.allocate_monitor(self.world.state_count, _LEADER_BUFFER_LENGTH)
        leader_copy._agent = leader_copy._agent._replace(monitor=long_monitor)
        self._store_settings(replace(self.settings, leader=leader.settings))
        self._agent.status.S = leader.state

    def _advance_leader(self, leader: Self, target_step: int, target_episode_count: int) -> int:
        """Run `leader` toward `target_step`, plus a step for A′. Return the last usable step."""
        target_step = min(target_step, self.step_count + _LEADER_BUFFER_LENGTH - 2)
        leader.advance(target_step + 1 - leader.step_count, target_episode_count)
        self._leader_buffer[(leader.step_count + 1) % _LEADER_BUFFER_LENGTH] = NONE
        return min(target_step, leader.step_count)

    # Edits. Those that replace the settings or the world are in mutation.py.

    def require_editable(self) -> None:
        """Check that edits are allowed. Each calls this first; a read-only subclass raises."""

    def force_next_action(self, action: int, outcome: int | None = None) -> None:
        """Make the next step take `action`, instead of any action already selected.

        `outcome` is an index into `table.get_outcome_range(state, action)`, or None to sample one.
        Raise InputError if the current state has no such action or outcome.
        """
        self.require_editable()
        validate_choice(self.world, self.state, action, outcome)
        set_next_action(self._agent, action, DRIVEN)
        self._agent.status.forced_outcome = NONE if outcome is None else outcome

    def force_start_state(self, state: int) -> None:
        """Begin the current episode in `state`. Raise InputError if it has already begun."""
        self.require_editable()
        if self.episode_step_count:
            raise InputError("a start state can be chosen only before an episode's first step.")
        validate_choice(self.world, state)
        self.set_state(state)

    def set_value(self, state: int, action: int, value: float) -> None:
        """Set Q(`state`, `action`) to `value`. A learner of V ignores `action`."""
        self.require_editable()
        column = action if self.algorithm.value_kind == "Q" else ANY
        if self.algorithm.value_kind == "Q" and self.world.table.is_missing[state, action]:
            raise make_missing_action_error(self.world, state, action)
        for table in (self.values, *(self._agent.double_q_tables or ())):
            table[state, column] = value

    def set_policy_frozen(self, frozen: bool) -> None:
        """Act on a copy of the current Q if `frozen`, while Q itself continues to be updated."""
        self.require_editable()
        self._agent = self._agent._replace(params=self._agent.params._replace(is_frozen=frozen))
        if not self._fixed_policy_name:
            self._set_preferences(self.values.copy() if frozen else None)

    def _store_settings(self, settings: Settings) -> None:
        """Store `settings`, and rebuild the world, the kernel's parameters and the fixed policy."""
        is_world_changed = settings.actor.world_overrides != self.settings.actor.world_overrides
        self.settings, old = settings, self._agent.params
        if is_world_changed:
            self._update_stage()
        params = allocation.build_parameters(
            self.world.table, settings, old.is_frozen, old.has_fixed_preferences
        )
        self._agent = self._agent._replace(params=params)
        self._set_fixed_policy(resolve_fixed_policy(self.world, settings))

    def _set_fixed_policy(self, policy: FixedPolicy | None) -> None:
        """Act on `policy`. If it is None, revert from any fixed policy to the learned values."""
        if policy:
            self._set_preferences(policy.to_preferences(self.world.table))
        elif self._fixed_policy_name:
            self._set_preferences(self.values.copy() if self.is_frozen else None)
        self._fixed_policy_name = policy.name if policy else ""

    def _set_preferences(self, preferences: FloatArray | None) -> None:
        """Act ε-greedily on `preferences`, or on the live values if that is None."""
        params = self._agent.params._replace(has_fixed_preferences=preferences is not None)
        policy = self.values if preferences is None else preferences
        self._agent = self._agent._replace(params=params, policy=policy)
