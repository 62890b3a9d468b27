"""Interpreted execution of one step, which produces its StepRecord."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tdtui.algorithms import Algorithm, Phase
from tdtui.formatting import format_count
from tdtui.learning.inspection import read_buffered_step
from tdtui.learning.jit import engine
from tdtui.learning.jit.compiler import get_rule_and_policy
from tdtui.learning.kernel import loop, monitor
from tdtui.learning.kernel.agent import NONE, Agent, Experience
from tdtui.learning.kernel.loop import TransitionTuple
from tdtui.learning.kernel.policy import find_greedy_actions
from tdtui.learning.step_record import (
    DRIVEN,
    EXPLORED,
    FORCED_OUTCOME,
    FROM_USER_POLICY,
    ActionSelection,
    Step,
    StepRecord,
    Update,
)
from tdtui.learning.update_recorder import UpdateRecorder, format_value_name, merge_writes
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import TERMINAL, FloatArray
lazy from tdtui.learning.user_rules.line_tracer import UserRuleTracer

_MAX_RECORDED_WINDOW = 50_000  # steps; tracing a longer flush would block the UI


def set_next_action(agent: Agent, action: int, selection_flags: int | None = None) -> None:
    """Select `action`. By default, `selection_flags` is EXPLORED unless the action is greedy."""
    status = agent.status
    status.greedy_bits = int(find_greedy_actions(agent.policy, status.S)[1])
    if selection_flags is None:
        selection_flags = 0 if status.greedy_bits >> action & 1 else EXPLORED
    status.A, status.selection_flags = action, selection_flags
    status.selection_epsilon, status.forced_outcome = status.epsilon, NONE


class SingleStepRunner:
    """Runs and records the steps of one agent, one at a time.

    For each step, call `begin_step`, `apply_pending_update` if an update is pending,
    `take_step`, and then `apply_update` unless the update must wait for A′.
    """

    def __init__(self, agent: Agent, algorithm: Algorithm, world: MDP) -> None:
        self._arrays, self._algorithm, self._world = agent, algorithm, world
        self.agent = engine.to_memoryviews(agent)
        self._outcomes = engine.to_memoryviews(world.table.outcomes)
        self._rule, self._choose_action = get_rule_and_policy(algorithm)
        self.begin_step(records_step=False)

    def is_valid_for(self, agent: Agent, algorithm: Algorithm, world: MDP) -> bool:
        """Return whether the runner can be reused. Constructing one costs more than a step."""
        return self._arrays is agent and self._algorithm is algorithm and self._world is world

    def begin_step(self, records_step: bool) -> None:
        """Clear the previous step's data. `records_step` enables what `build_record` needs."""
        status, self._records_step = self._arrays.status, records_step
        self._user_probabilities: tuple[float, ...] = ()  # of A, if a user's policy chose it
        self._is_carried_over = status.A != NONE and status.selection_flags != DRIVEN
        self._pending_recorder: UpdateRecorder | None = None
        self._recorder: UpdateRecorder | None = None
        self._is_overridden = False
        self._rows: tuple[tuple[float, ...], tuple[tuple[str, tuple[float, ...]], ...]] = (), ()

    def apply_pending_update(self, transition: TransitionTuple) -> None:
        """Run the rule on `transition`, an earlier step whose update was waiting for A′."""
        self._pending_recorder = self._run_rule(transition)

    def take_step(self, leader_buffer: FloatArray | None) -> TransitionTuple:
        """Step the environment, or replay the next row of `leader_buffer`. Update no value."""
        status = self._arrays.status
        is_driven = status.A != NONE and status.selection_flags == DRIVEN
        if leader_buffer is not None:
            transition = loop.replay_transition(self.agent, engine.to_memoryviews(leader_buffer))
        elif is_driven and status.forced_outcome != NONE:
            outcome = self._world.table.get_outcome_range(status.S, status.A)[status.forced_outcome]
            status.selection_flags |= FORCED_OUTCOME
            transition = loop.apply_outcome(self.agent, self._outcomes, status.A, outcome)
        else:
            action = loop.select_action(self._choose_action, self.agent)
            transition = loop.step_environment(self.agent, self._outcomes, action)
        self._observe_transition(transition)
        return transition

    def take_external_step(self, step: Step) -> TransitionTuple:
        """Move the agent as in the recorded `step`, and select its A′. Update no value."""
        status = self._arrays.status
        if (status.S, status.A) != (step.S, step.A):
            status.S = step.S
            set_next_action(self._arrays, step.A)
        transition = step.S, step.A, float(step.R), step.S2, step.events | status.selection_flags
        loop.apply_transition(self.agent, transition, step.landing_state)
        self._observe_transition(transition)
        if step.A2 is not None and self._algorithm.needs_next_action and not step.is_terminated:
            set_next_action(self._arrays, step.A2)
        return transition

    def _observe_transition(self, transition: TransitionTuple) -> None:
        """Record the values at S and S′ of `transition`, before they are updated."""
        if not self._records_step:
            return
        S, _, _, S2, events = transition
        agent = self._arrays
        self._user_probabilities = self._get_user_probabilities()
        tables: dict[str, FloatArray] = {self._algorithm.value_kind: agent.values}
        if agent.double_q_tables is not None:
            tables = {"Q₁": agent.double_q_tables.Q1, "Q₂": agent.double_q_tables.Q2}
        at_S2 = tuple((name, tuple(table[S2].tolist())) for name, table in tables.items())
        self._rows = tuple(agent.values[S].tolist()), () if events & TERMINAL else at_S2

    def apply_update(
        self,
        transition: TransitionTuple,
        recorded_writes: Mapping[tuple[int, int], float] | None = None,
    ) -> None:
        """Run the rule on `transition`. Any `recorded_writes` replace the rule's writes."""
        self._is_overridden = recorded_writes is not None
        self._recorder = self._run_rule(transition, recorded_writes)

    def _run_rule(
        self,
        transition: TransitionTuple,
        recorded_writes: Mapping[tuple[int, int], float] | None = None,
    ) -> UpdateRecorder:
        """Run the rule on `transition`, and return the recorder of its TD errors and writes.

        Any `recorded_writes`, keyed by (state, column), replace the rule's writes.
        """
        rule, status = self._rule, self.agent.status
        recorder: UpdateRecorder
        if get_user_rule(self._algorithm):
            recorder = tracer = UserRuleTracer(self.agent, self._algorithm, self._world)
            rule = tracer.run_rule
        else:
            recorder = UpdateRecorder(self.agent, self._algorithm, self._world)
        traces_terms = self._records_step and status.window_length < _MAX_RECORDED_WINDOW

        def run_recorded_rule(agent: Agent, step: Experience) -> None:
            if traces_terms:
                agent = recorder.make_traced_agent()
            elif recorded_writes is not None:
                agent = recorder.make_observed_agent()
            rule(agent, step)
            if recorded_writes is not None:
                recorder.override_writes(recorded_writes)
                if (masks := self._arrays.monitor.masks).is_active:
                    status.fired_bits &= ~int(np.bitwise_or.reduce(masks.update_bits, axis=None))
                    for S, A in recorded_writes:
                        monitor.record_write(agent.monitor, status, S, A)

        needs_next_action = self._algorithm.needs_next_action
        loop.learn_from_transition(
            run_recorded_rule,
            self._choose_action,
            needs_next_action,
            self.agent,
            self._outcomes,
            transition,
        )
        return recorder

    def build_record(self, next_row: list[float] | None = None) -> StepRecord:
        """Build the step's record. `next_row`, from a leader's buffer, describes A′."""
        status, buffer = self._arrays.status, self._arrays.monitor.transition_buffer
        step = read_buffered_step(buffer, status.step_count)
        assert step
        selection = self._read_selection(buffer[status.step_count % len(buffer)].tolist())
        next_selection = None
        if step.A2 is not None and next_row and not step.is_done:
            next_selection = self._read_selection(next_row)
        elif step.A2 is not None:
            next_selection = self._build_selection(
                step.S2,
                step.A2,
                status.selection_flags,
                status.greedy_bits,
                status.selection_epsilon,
            )
        if self._user_probabilities:
            selection = replace(selection, probabilities=self._user_probabilities)
            if next_selection:
                next_selection = replace(
                    next_selection, probabilities=self._get_user_probabilities()
                )

        is_pending, displayed_recorder = (
            self._recorder is None,
            self._recorder or self._pending_recorder,
        )
        updates = (
            displayed_recorder.build_updates(step, self._is_overridden)
            if displayed_recorder
            else ()
        )
        if is_pending:
            updates = tuple(map(self._add_value_name, updates))
        writes = [
            write
            for recorder in (self._pending_recorder, self._recorder)
            if recorder
            for write in recorder.writes
        ]
        return StepRecord(
            step_number=status.step_count,
            step=step,
            selection=replace(
                selection,
                is_carried_over=self._is_carried_over and self._algorithm.needs_next_action,
            ),
            next_selection=next_selection,
            phases=self._list_phases(next_selection, () if is_pending else updates),
            values_at_S=self._rows[0],
            values_at_S2=self._rows[1],
            updates=updates,
            update_count=displayed_recorder.update_count if displayed_recorder else 0,
            changes=merge_writes(writes),
            writes=tuple(writes),
            is_update_pending=is_pending,
            no_update_reason=self._format_no_update_reason(is_pending, updates),
            source_lines=tuple(displayed_recorder.source_lines)
            if isinstance(displayed_recorder, UserRuleTracer)
            else (),
        )

    def _get_user_probabilities(self) -> tuple[float, ...]:
        """Return the probabilities of the last selection, if a user's policy made it."""
        agent = self._arrays
        is_user_policy = self._algorithm.has_policy and not agent.params.has_fixed_policy
        return (
            tuple(agent.workspace.selection_probabilities.tolist())
            if is_user_policy and agent.workspace.selection_probabilities.any()
            else ()
        )

    def _add_value_name(self, update: Update) -> Update:
        """Return `update` with the explicit name of its table entry, such as Q((2,3),↑)."""
        name = format_value_name(self._world, update.table, update.state, update.action)
        return replace(update, name=name)

    def _read_selection(self, row: list[float]) -> ActionSelection:
        """Decode how the action was selected from `row`, a row of a transition buffer."""
        action, events, greedy = row[monitor.ACTION], row[monitor.EVENTS], row[monitor.GREEDY_BITS]
        return self._build_selection(
            int(row[monitor.STATE]), int(action), int(events), int(greedy), row[monitor.EPSILON]
        )

    def _build_selection(
        self, state: int, action: int, events: int, greedy_bits: int, epsilon: float
    ) -> ActionSelection:
        """Describe the ε-greedy selection of `action` in `state`.

        `greedy_bits` has a bit per greedy action. `events` may contain EXPLORED or DRIVEN (chosen
        by the user).
        """
        is_missing = self._world.table.is_missing[state].tolist()
        greedy = tuple(a for a in range(len(is_missing)) if greedy_bits >> a & 1)
        epsilon = 0.0 if events & FROM_USER_POLICY else epsilon
        exploring = epsilon / is_missing.count(False)
        probabilities = [0.0 if missing else exploring for missing in is_missing]
        for a in greedy:
            probabilities[a] += (1 - epsilon) / len(greedy)
        if events & DRIVEN:
            return ActionSelection(action, "driven", greedy, tuple(probabilities), epsilon)
        return ActionSelection(
            action,
            "explored" if events & EXPLORED else "greedy",
            greedy,
            tuple(probabilities),
            epsilon,
        )

    def _list_phases(
        self, next_selection: ActionSelection | None, updates: tuple[Update, ...]
    ) -> tuple[Phase, ...]:
        """List the phases of the algorithm's pseudocode that ran in this step, in order."""
        has_occurred = {
            "choose next": next_selection is not None,
            "error": bool(updates),
            "update": bool(updates) or self._algorithm.is_user_defined,
            "plan": any(update.is_planning for update in updates),
        }
        return tuple(phase for phase in self._algorithm.pseudocode if has_occurred.get(phase, True))

    def _format_no_update_reason(self, is_pending: bool, updates: tuple[Update, ...]) -> str:
        """Return the message that explains why the step shows no update. Empty if it has one."""
        params, window_length = self._arrays.params, self._arrays.status.window_length
        if is_pending:
            return (
                "The update waits for A′: its target needs Q(S′,A′), and your next key chooses A′."
            )
        if updates:
            return ""
        if self._arrays.queue is not None:
            cause = "no |δ| is above θ" if params.planning_step_count else "planning is 0"
            return f"No update: {cause}."
        if self._arrays.window is None:
            return "No update was made."
        steps = format_count(window_length, "step")
        if self._arrays.status.window_updated_count:
            return f"The window's {steps} are too many to work through here."
        until = "the episode's end" if params.n >= params.max_steps else f"{params.n:,}"
        return f"No update yet: the window holds {steps} and waits for {until}."
