"""The compiled loop over the runs of a SeedQueue. This imports numba."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tdtui.learning.jit.seed_queue import QueueBuffers
from tdtui.learning.kernel.loop import ActionSelector, UpdateRule, run_steps, sample_start_state
from tdtui.worlds.transitions import Outcomes


def run_queue(
    rule: UpdateRule,
    choose_action: ActionSelector,
    needs_next_action: bool,
    agent: Any,
    outcomes: Outcomes,
    target_step: int,
    target_episode_count: int,
    buffers: QueueBuffers,
    run: int,
    step_limit: int,
) -> int:
    """Call `run_steps` for `run`, and return the run that `agent` is then in.

    A nonzero `step_limit` bounds the steps of all runs. Until then, each run that reaches a target
    or diverges is stored and the next is started, except for the last.
    """
    status = agent.status
    while True:
        start_step = status.step_count
        end_step = min(target_step, start_step + step_limit) if step_limit else target_step
        stack_agent = _copy_status_to_stack(agent)
        run_steps(
            rule,
            choose_action,
            needs_next_action,
            stack_agent,
            outcomes,
            end_step,
            target_episode_count,
        )
        _copy_record(status, stack_agent.status)
        step_limit -= status.step_count - start_step
        if step_limit <= 0 or run + 1 == len(buffers.seed_states):
            return run
        switch_run(buffers, run)
        run += 1
        agent.rng.words[0] = buffers.seed_states[run, 0]
        agent.rng.words[1] = buffers.seed_states[run, 1]
        status.exploration_sample = agent.rng.random()
        status.S = sample_start_state(agent, outcomes)


def switch_run(buffers: QueueBuffers, run: int) -> None:
    """Store the results of `run`, and restore the initial state."""
    offset = run * buffers.results.shape[1]
    for array in buffers.result_arrays:
        _copy_words(buffers.results, offset, array, 0, len(array))
        offset += len(array)
    offset = 0
    for array in buffers.state_arrays:
        _copy_words(array, 0, buffers.initial_state, offset, len(array))
        offset += len(array)


@intrinsic
def _copy_words(
    typing_context: Any, target: Any, target_start: Any, source: Any, source_start: Any, count: Any
) -> Any:
    """Copy `count` items between flat indices. A slice would allocate; a loop compiles slowly."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            builder.gep(context.make_helper(builder, array_type, array).data, [start])
            for array_type, array, start in ((target, *arguments[:2]), (source, *arguments[2:4]))
        ]
        cgutils.raw_memcpy(builder, *pointers, arguments[4], target.dtype.bitwidth // 8)

    return types.none(target, types.intp, source, types.intp, types.intp), generate_ir


@intrinsic
def _copy_status_to_stack(typing_context: Any, agent: Any) -> Any:
    """Return a TupleView like `agent`, whose status is a copy on the caller's stack.

    No array can alias the copy, so the compiler keeps its fields in registers.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        copy = cgutils.alloca_once_value(builder, builder.load(arguments[0]))
        field = cgutils.gep_inbounds(builder, copy, 0, agent.target.fields.index("status"))
        record = agent.get_field_type("status")
        status = cgutils.alloca_once(builder, context.get_data_type(record))
        status.align = record.dtype.alignment
        cgutils.raw_memcpy(builder, status, builder.load(field), cgutils.intp_t(record.size), 1)
        builder.store(status, field)
        return copy

    return agent(agent), generate_ir


@intrinsic
def _copy_record(typing_context: Any, target: Any, source: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cgutils.raw_memcpy(builder, *arguments, cgutils.intp_t(source.size), 1)

    return types.none(target, source), generate_ir
