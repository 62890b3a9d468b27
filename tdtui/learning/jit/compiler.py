"""Compilation of the loop with numba, specialized for one algorithm and set of components."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import numba
lazy from numba.core.errors import NumbaError

from tdtui.algorithms import Algorithm
from tdtui.learning import allocation, rules
from tdtui.learning.jit import seed_queue
from tdtui.learning.jit.packing import PackedStatus
from tdtui.learning.kernel import loop, policy
from tdtui.learning.kernel.agent import Agent, EpisodeTotals, MetricBuffers, Workspace
from tdtui.learning.user_rules.user_rule import get_user_rule
from tdtui.settings import Settings
from tdtui.worlds.transitions import Outcomes, TransitionTable
lazy from tdtui.learning.jit import entry_points
lazy from tdtui.learning.user_rules import compilation

# The source that is compiled in, layouts and constants included. It is read at import, in case it
# is edited later.
_HASHED_PATTERNS = (
    "learning/jit/*.py",
    "learning/kernel/*.py",
    "learning/rules.py",
    "learning/step_record.py",
    "learning/user_rules/adapter.py",
    "learning/user_rules/compilation.py",
    "learning/user_rules/translation/guards.py",
    "learning/user_rules/translation/ragged.py",
    "worlds/transitions.py",
)
_DIGEST = hashlib.sha256(
    b"".join(
        file.read_bytes()
        for pattern in _HASHED_PATTERNS
        for file in sorted(Path(__file__).parents[2].glob(pattern))
    )
).hexdigest()[:16]

# The compiler unrolls loops for these: a grid's and Taxi's. Each is one more compilation.
_UNROLLED_ACTION_COUNTS = (4, 6)


class Kernel(NamedTuple):
    """One specialization of the loop. Each compiles separately, in about a second."""

    algorithm: Algorithm
    has_monitor: bool  # for the screen and for breakpoints
    collects_metrics: bool
    has_totals: bool
    is_follower: bool  # it takes another agent's steps
    unrolled_action_count: int  # one of _UNROLLED_ACTION_COUNTS, or 0 for any
    has_ragged_tables: bool  # a user's rule, in an MDP whose states have different actions
    has_seed_queue: bool = False  # it runs on a SeedQueue, with a CompiledGenerator

    @classmethod
    def from_agent(cls, algorithm: Algorithm, agent: Agent, is_follower: bool) -> Kernel:
        """Return the specialization for `algorithm` and the components that `agent` has."""
        component_flags = (
            agent.monitor is not None,
            agent.metrics is not None,
            agent.totals is not None,
        )
        action_count = get_unrolled_action_count(agent.policy.shape[1])
        is_ragged = agent.workspace is not None and agent.params.has_missing_actions
        return cls(algorithm, *component_flags, is_follower, action_count, is_ragged)

    @property
    def is_built_in(self) -> bool:
        return self.algorithm.rule is None

    @property
    def is_portable(self) -> bool:
        """Whether another process can compile it and numba can cache it."""
        rule = get_user_rule(self.algorithm)
        return rule.is_portable if rule else self.is_built_in

    @property
    def cache_name(self) -> str:
        """The key in numba's cache. It has a source digest, since numba ignores other modules."""
        flags = "".join(str(int(option)) for option in self[1:])
        rule = get_user_rule(self.algorithm)
        name = rule.compiled_name if rule else self.algorithm.name.replace("-", "_")
        return f"{name}_{flags}_{_DIGEST}"


def get_unrolled_action_count(action_count: int) -> int:
    """Return `Kernel.unrolled_action_count` for an MDP with `action_count` actions."""
    return action_count if action_count in _UNROLLED_ACTION_COUNTS else 0


def get_rule_and_policy(algorithm: Algorithm) -> tuple[loop.UpdateRule, loop.ActionSelector]:
    """Return the uncompiled update rule and action selector of `algorithm`."""
    if rule := get_user_rule(algorithm):
        return rule.adapters.rule, rule.adapters.choose_action
    update_rule = algorithm.rule or getattr(rules, algorithm.name.replace("-", "_"))
    return update_rule, policy.choose_epsilon_greedy


def call_compiled(compiled: Callable[..., None], agent: Agent, *arguments: object) -> None:
    """Call `compiled` on `agent`, and update its status."""
    status = PackedStatus(agent.status)
    try:
        compiled(status.attach(agent), *arguments)
    finally:  # a user's rule can raise, and the status then says at which step
        status.unpack_into(agent.status)


def compile_kernel(kernel: Kernel, skip_cache: bool = False) -> Callable[..., None]:
    """Compile `kernel`, or load it from numba's cache unless `skip_cache`."""
    if get_user_rule(kernel.algorithm):
        with compilation.cache_compilation_errors(
            kernel.algorithm, kernel.has_ragged_tables, _get_cache_directory(), kernel.cache_name
        ):
            return _compile_with_cache(kernel, skip_cache)
    return _compile_with_cache(kernel, skip_cache)


def _compile_with_cache(kernel: Kernel, skip_cache: bool) -> Callable[..., None]:
    """Compile `kernel`. On a cache error, delete its files and retry, and then bypass the cache."""
    if kernel.is_portable and not skip_cache:
        for _ in range(2):
            try:
                return _compile_dispatcher(kernel, _enable_caching(_create_dispatcher(kernel)))
            except NumbaError:
                raise
            except Exception:  # a corrupt file can raise anything; other errors recur below
                for file in list_cache_files(kernel):
                    with suppress(OSError):
                        file.unlink()
    return _compile_dispatcher(kernel, _create_dispatcher(kernel))


def list_cache_files(kernel: Kernel) -> list[Path]:
    """List numba's index (.nbi) and data (.nbc) files for `kernel`."""
    directory = _get_cache_directory()
    return list(directory.glob(f"*.{kernel.cache_name}-*.nb?")) if directory else []


@cache
def _get_cache_directory() -> Path | None:
    """Return numba's cache directory for this package, or None if none is writable."""
    with suppress(RuntimeError):  # no directory is writable
        return Path(numba.njit(cache=True)(entry_points.skip_call).stats.cache_path)
    return None


def _enable_caching(dispatcher: Any) -> Any:
    dispatcher.enable_caching()
    return dispatcher


def _compile_dispatcher(kernel: Kernel, dispatcher: Any) -> Callable[..., None]:
    """Compile `dispatcher` for the argument types of `kernel`, and return its entry point."""
    # The dispatcher would work out these types again at every call, which takes longer than a run.
    types = tuple(map(numba.typeof, _make_example_arguments(kernel)))
    compiled: Callable[..., None] = dispatcher.compile(types)
    return compiled


def _create_dispatcher(kernel: Kernel) -> Any:
    """Return the uncompiled numba dispatcher of the loop, specialized for `kernel`."""
    algorithm, register = kernel.algorithm, entry_points.register_function
    rule, choose = get_rule_and_policy(algorithm)
    if user_rule := get_user_rule(algorithm):
        rule, choose, _ = compilation.get_compiled_adapters(
            user_rule, kernel.has_ragged_tables, register
        )
    elif algorithm.rule:
        register(rule)
    return entry_points.create_dispatcher(
        kernel.cache_name,
        "replay_steps"
        if kernel.is_follower
        else "run_queue"
        if kernel.has_seed_queue
        else "run_steps",
        rule,
        choose,
        algorithm.needs_next_action,
        value_width=1 if algorithm.value_kind == "V" else kernel.unrolled_action_count,
        policy_width=kernel.unrolled_action_count,
    )


def _make_example_arguments(kernel: Kernel) -> tuple[object, ...]:
    """Return arguments of the types that `kernel` is called with."""
    outcomes, mask = allocation.allocate_columns(Outcomes, 2), np.ones(1, bool)
    transition_table = TransitionTable(outcomes, mask, ~mask, outcomes.reward)
    agent = allocation.create_agent(transition_table, Settings(), None, kernel.has_monitor)
    agent = agent._replace(**allocation.allocate_algorithm_memory(kernel.algorithm, agent.values))
    if kernel.algorithm.is_user_defined:
        table, integers, row = agent.values, agent.visits, np.zeros(1)
        workspace = Workspace(table, integers, table, table, integers, row, row, row, row)
        agent = agent._replace(workspace=workspace)
    if kernel.has_totals:
        agent = agent._replace(totals=allocation.allocate_columns(EpisodeTotals, 1))
    if kernel.collects_metrics:
        table, row = np.zeros((1, 1)), np.zeros(1)
        bits, steps = np.zeros((1, 1), np.uint32), np.zeros(1, np.int64)
        agent = agent._replace(
            metrics=MetricBuffers(table, table, row, row, row, bits, steps, table)
        )
    if kernel.has_seed_queue:
        queue = seed_queue.SeedQueue(agent, [0], 0)
        return queue.pack_agent(agent), outcomes, 0, 0, queue.buffers, 0, 0
    buffer = [np.zeros((1, 1))] if kernel.is_follower else []
    return PackedStatus(agent.status).attach(agent), outcomes, *buffer, 0, 0
