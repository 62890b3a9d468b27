"""Running a user's rule: catching its errors, and verifying its compiled form against Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

import numpy as np

from tdtui.algorithms import Algorithm
from tdtui.learning import allocation
from tdtui.learning.inspection import are_values_finite
from tdtui.learning.jit import engine
from tdtui.learning.jit.compiler import Kernel
from tdtui.learning.kernel.agent import Agent, EpisodeTotals, Status
from tdtui.learning.user_rules import watchdog
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.learning.user_rules.user_rule import UserRule, get_user_rule
from tdtui.worlds.transitions import FloatArray, TransitionTable

type ErrorCallback = Callable[[UserRuleError], object]

_VERIFICATION_STEP_COUNT = 400
_MAX_TRACED_STEPS = 8  # below this, bisection switches to tracing
_GUARD_FAILURE = "compiled, it fails at a step that Python can take"
NO_OP_EPISODE_THRESHOLD = 2  # by then even Monte Carlo has changed a value


def _require_user_rule(algorithm: Algorithm) -> UserRule:
    rule = get_user_rule(algorithm)
    assert rule
    return rule


@contextmanager
def supervise_rule(
    algorithm: Algorithm, agent: Agent, table: TransitionTable, on_error: ErrorCallback
) -> Iterator[watchdog.RuleExecution]:
    """Run the block's calls of the rule of `algorithm`, and pass any error to `on_error`.

    Within the block, the terminal states of `table` have the value 0 in `agent`, whatever the
    initial value.
    """
    rule, values = _require_user_rule(algorithm), agent.values
    terminal, before = values[table.is_terminal], values.copy() if rule.needs_no_op_check else None
    values[table.is_terminal] = 0
    try:
        with watchdog.track_execution() as execution, np.errstate(all="ignore"):
            yield execution
    finally:
        values[table.is_terminal] = terminal
    rule.detect_state_mutation()
    if reason := rule.nondeterminism_reason:
        engine.warn_once(algorithm, "unrepeatable", f"cannot be rewound or repeated: {reason}.")
    if before is not None and rule.needs_no_op_check:
        _warn_if_no_op(algorithm, agent, before)
    if execution.error is not None:
        on_error(rule.source.wrap_exception(execution.error, agent.status.step_count))


def compute_policy_probabilities(
    algorithm: Algorithm, agent: Agent, table: TransitionTable, state: int
) -> FloatArray:
    """Return the probabilities of the user's policy in `state`, without modifying `agent`."""
    if get_user_rule(algorithm) is None:  # a placeholder for a saved run's rule
        return np.full(table.shape[1], np.nan)
    agent = allocation.copy_agent(agent)
    agent.status.has_diverged = False
    with supervise_rule(algorithm, agent, table, lambda _: None) as execution:
        execution.is_silent = True
        _require_user_rule(algorithm).adapters.fill_pi(engine.to_memoryviews(agent), state)
    return agent.workspace.pi


@dataclass
class BulkStepRunner:
    """Runs many steps of a user's rule in one kernel call, and bisects to locate a failure."""

    kernel: Kernel
    table: TransitionTable
    transition_buffer: FloatArray | None
    target_episode_count: int
    on_error: ErrorCallback
    failed_trial_step: int | None = None  # where compiled code raised during verification

    def run(self, agent: Agent, target_step: int, run_traced_step: Callable[[], None]) -> None:
        """Advance `agent` to `target_step`.

        If compiled code fails or a value becomes non-finite, restore a checkpoint and bisect to
        that step. `run_traced_step` then takes it in Python, which can report the line.
        """
        status = agent.status
        is_compiled = engine.is_compiled([self.kernel]) and self._verify_compiled_kernel(
            agent, target_step
        )
        checkpoint = allocation.copy_agent(agent)
        if self._try_run(agent, target_step, is_compiled, self.on_error):
            failed_step = self.failed_trial_step
            if (
                failed_step is not None
                and status.step_count > failed_step
                and not status.has_diverged
            ):
                engine.disable_compilation(self.kernel, _GUARD_FAILURE)
            return
        # A replay would differ.
        if (rule := _require_user_rule(self.kernel.algorithm)).nondeterminism_reason:
            _discard_nonfinite(agent, checkpoint)
            message = "a value became infinite or NaN, at this step or an earlier one."
            self.on_error(
                rule.source.make_error(message, rule.first_line, step_number=status.step_count)
            )
            return

        target_step = min(target_step, status.step_count + 1)  # a policy fails before its step
        _restore_agent(agent, checkpoint)
        while status.step_count < target_step and status.episode_count < self.target_episode_count:
            if status.has_diverged or status.fired_bits:
                return
            if target_step - status.step_count <= _MAX_TRACED_STEPS:
                run_traced_step()
                continue
            checkpoint, midpoint = (
                allocation.copy_agent(agent),
                (status.step_count + target_step) // 2,
            )
            if not self._try_run(agent, midpoint, is_compiled, self.on_error):
                target_step = midpoint
                _restore_agent(agent, checkpoint)
        if is_compiled and not status.has_diverged:
            engine.disable_compilation(self.kernel, _GUARD_FAILURE)

    def _try_run(
        self, agent: Agent, target_step: int, is_compiled: bool, on_error: ErrorCallback
    ) -> bool:
        """Advance `agent` to `target_step`. Return False if compiled code raises or a value is
        non-finite.

        An error in the interpreted rule goes to `on_error`, and does not count as a failure.
        """
        arguments = (
            self.table.outcomes,
            self.transition_buffer,
            target_step,
            self.target_episode_count,
        )
        with supervise_rule(self.kernel.algorithm, agent, self.table, on_error):
            try:
                engine.run_kernel(self.kernel, agent, *arguments, force_interpreter=not is_compiled)
            except Exception:
                if not is_compiled:
                    raise
                return False
        return are_values_finite(agent.values, self.table)

    def _verify_compiled_kernel(self, agent: Agent, target_step: int) -> bool:
        """Return whether the compiled and interpreted kernels give identical results.

        Both run towards `target_step` on copies of `agent`, with noise added to the values to
        expose differences in rounding.
        """
        rule, status = _require_user_rule(self.kernel.algorithm), agent.status
        configuration = (
            self.kernel,
            agent.values.shape,
            agent.params,
            agent.workspace.rule_parameters.tobytes(),
        )
        verified_count = rule.verified_step_counts.get(configuration, 0)
        if verified_count >= _VERIFICATION_STEP_COUNT:
            return True
        target_step = min(target_step, status.step_count + _VERIFICATION_STEP_COUNT)
        if target_step - status.step_count <= engine.MAX_INTERPRETED_STEPS:
            return False
        noise = np.random.default_rng(verified_count).random(agent.values.shape)
        copies = allocation.copy_agent(agent), allocation.copy_agent(agent)
        successes, errors = [], list[UserRuleError]()
        for is_compiled, copy in zip((True, False), copies, strict=True):
            copy.values[:] += noise
            if agent.totals is not None:
                totals = allocation.allocate_columns(EpisodeTotals, len(agent.totals.steps))
                copy = copy._replace(totals=totals)
            successes.append(self._try_run(copy, target_step, is_compiled, errors.append))
            if not successes[0]:  # the interpreted rule might not terminate at this step
                self.failed_trial_step = copy.status.step_count
                return False
        if errors or not _are_agents_equal(*copies):
            engine.disable_compilation(self.kernel, "compiled, it gives slightly different numbers")
            return False
        rule.verified_step_counts[configuration] = (
            verified_count + copies[0].status.step_count - status.step_count
        )
        return True


def _warn_if_no_op(algorithm: Algorithm, agent: Agent, before: FloatArray) -> None:
    """Warn if the values of `agent` still equal `before` after episodes with a nonzero return."""
    rule, status = _require_user_rule(algorithm), agent.status
    if not np.array_equal(before, agent.values):
        rule.needs_no_op_check = False
    elif (
        status.episode_count >= NO_OP_EPISODE_THRESHOLD
        and agent.totals
        and agent.totals.returns.any()
    ):
        rule.needs_no_op_check = False
        table, index = algorithm.value_kind, "S, A" if algorithm.value_kind == "Q" else "S"
        hint = f"It must change {table} in place, as in {table}[{index}] += …"
        engine.warn_once(
            algorithm, "idle", f"has changed nothing in {status.step_count:,} steps. {hint}"
        )


def _are_agents_equal(first: Agent, second: Agent) -> bool:
    """Return whether `first` and `second` have equal status, values and workspace. NaNs match."""
    tables = zip((first.values, *first.workspace), (second.values, *second.workspace), strict=True)
    return first.status == second.status and all(
        np.array_equal(a, b, equal_nan=True) for a, b in tables
    )


def _discard_nonfinite(agent: Agent, checkpoint: Agent) -> None:
    """Stop `agent`, and replace each of its non-finite values with the one in `checkpoint`."""
    agent.status.has_diverged = True
    tables = [
        (agent.values, checkpoint.values),
        *zip(agent.workspace, checkpoint.workspace, strict=True),
    ]
    if agent.monitor is not None:
        tables.append((agent.monitor.td_errors, checkpoint.monitor.td_errors))
    for table, saved_table in tables:
        np.copyto(table, saved_table, where=~np.isfinite(table))


def _restore_agent(agent: Agent, checkpoint: Agent) -> None:
    """Copy the state of `checkpoint` into `agent` in place."""
    for field in fields(Status):
        setattr(agent.status, field.name, getattr(checkpoint.status, field.name))
    agent.rng.bit_generator.state = checkpoint.rng.bit_generator.state
    tables = [(agent.values, checkpoint.values), (agent.visits, checkpoint.visits)]
    tables += zip(agent.workspace, checkpoint.workspace, strict=True)
    if agent.monitor is not None:
        tables += zip(agent.monitor[:2], checkpoint.monitor[:2], strict=True)
        tables.append((agent.monitor.masks.flips, checkpoint.monitor.masks.flips))
    for table, saved_table in tables:
        table[:] = saved_table
