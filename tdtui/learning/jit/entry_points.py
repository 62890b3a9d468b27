"""The functions that Python calls to enter the compiled loop. This imports numba."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numba
from numba import types
from numba.extending import overload, overload_method

from tdtui.learning import rules
from tdtui.learning.jit import generator, queue_loop
from tdtui.learning.jit.inlining import add_pipeline
from tdtui.learning.jit.views import TupleView, create_view
from tdtui.learning.kernel import (
    eligibility,
    loop,
    metrics,
    model,
    monitor,
    n_step,
    policy,
    priority_queue,
    update,
    workspace,
)

_JIT_MODULES = (
    eligibility,
    loop,
    metrics,
    model,
    monitor,
    n_step,
    policy,
    priority_queue,
    queue_loop,
    rules,
    update,
    workspace,
)
# Without reference counting, and inlined, a step is four times as fast.
_JIT_OPTIONS = add_pipeline({"_nrt": False, "forceinline": True, "error_model": "numpy"})


def create_dispatcher(
    cache_name: str,
    loop_name: Literal["run_steps", "replay_steps", "run_queue"],
    rule: loop.UpdateRule,
    choose: loop.ActionSelector,
    needs_next_action: bool,
    value_width: int,
    policy_width: int,
) -> Any:
    """Return the uncompiled dispatcher of the loop function `loop_name`.

    It takes that function's arguments from `agent` on. The others, and the widths of
    `create_view`, are compiled in as constants.
    """
    _register_kernel_functions()

    def run_steps(agent: Any, outcomes: Any, end_step: int, end_episode: int) -> None:
        view, table = create_view(agent, value_width, policy_width), create_view(outcomes, 0, 0)
        loop.run_steps(rule, choose, needs_next_action, view, table, end_step, end_episode)

    def replay_steps(
        agent: Any, outcomes: Any, buffer: Any, end_step: int, end_episode: int
    ) -> None:
        view, table = create_view(agent, value_width, policy_width), create_view(outcomes, 0, 0)
        loop.replay_steps(
            rule, choose, needs_next_action, view, table, buffer, end_step, end_episode
        )

    def run_queue(
        agent: Any,
        outcomes: Any,
        end_step: int,
        end_episode: int,
        buffers: Any,
        run: int,
        step_limit: int,
    ) -> int:
        view, table = create_view(agent, value_width, policy_width), create_view(outcomes, 0, 0)
        return queue_loop.run_queue(
            rule,
            choose,
            needs_next_action,
            view,
            table,
            end_step,
            end_episode,
            buffers,
            run,
            step_limit,
        )

    entry: Any = {"run_steps": run_steps, "replay_steps": replay_steps, "run_queue": run_queue}[
        loop_name
    ]
    entry.__qualname__ = cache_name
    return numba.njit(nogil=True, _nrt=False, no_cfunc_wrapper=True)(entry)


def skip_call(*arguments: object) -> None:
    """Do nothing. `register_function` substitutes this for a call whose first argument is None."""


@cache
def register_function(function: Callable[..., Any]) -> None:
    """Register `function` with numba. A call whose first argument is None compiles to a no-op."""

    def select_implementation(*arguments: object) -> Callable[..., Any]:
        return skip_call if arguments[0] is types.none else function

    overload(function, jit_options=_JIT_OPTIONS, strict=False)(select_implementation)


@cache
def _register_kernel_functions() -> None:
    """Make `_JIT_MODULES` and `CompiledGenerator.random` callable from compiled code."""

    def select_random(view: TupleView) -> Any:
        is_generator = view.target.instance_class is generator.CompiledGenerator
        return generator.draw_uniform if is_generator else None

    overload_method(TupleView, "random", jit_options=_JIT_OPTIONS, strict=False)(select_random)
    register_function(generator.multiply_high)
    for module in _JIT_MODULES:
        for value in vars(module).values():
            if inspect.isfunction(value) and value.__module__ == module.__name__:
                register_function(value)
