"""The seeds of a batch and their results, laid out so that compiled code can run them in turn.

Python between two runs would take as long as a short run, and would hold the GIL.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdtui.learning import allocation
from tdtui.learning.jit import generator
from tdtui.learning.jit.generator import CompiledGenerator
from tdtui.learning.jit.packing import PADDING_BYTES, PackedStatus
from tdtui.learning.kernel.agent import Agent
from tdtui.worlds.transitions import IntArray

_PADDING_WORDS = PADDING_BYTES // 8
_METRIC_NAMES = ("squared_error", "start_value", "step_totals")


class QueueBuffers(NamedTuple):
    """A SeedQueue for compiled code. Arrays are flat int64 views, so that they have one type."""

    state_arrays: tuple[IntArray, ...]  # the agent's arrays that each run restores
    initial_state: IntArray  # their first contents, concatenated
    result_arrays: tuple[IntArray, ...]  # the agent's arrays that each run stores
    results: IntArray  # [run]: their last contents, concatenated
    seed_states: NDArray[np.uint64]  # [run, high or low half]


class SeedQueue:
    """Runs of one agent on each of `seeds` in turn. `run` is the index of the current one.

    `results` has a record for each run. Its fields are `status`, `values`, those of EpisodeTotals
    if the agent has totals, and `_METRIC_NAMES` if it has metrics.
    """

    def __init__(self, agent: Agent, seeds: Sequence[int], episode_count: int) -> None:
        """`agent` must not have taken a step. Any totals must hold `episode_count` episodes."""
        self.run, self._seeds, self._episode_count = 0, seeds, episode_count
        self._status = PackedStatus(agent.status)
        words = np.zeros(4 + 2 * _PADDING_WORDS, np.uint64)[_PADDING_WORDS:-_PADDING_WORDS]
        self._rng: Any = CompiledGenerator(words)
        arrays = self._get_result_arrays(agent).items()
        self.results = np.empty(len(seeds), [(name, a.dtype, a.shape) for name, a in arrays])
        self.buffers = QueueBuffers(
            state_arrays=(),
            initial_state=np.concatenate(_list_state_arrays(agent, self._status)),
            result_arrays=(),
            results=_view_words(self.results).reshape(len(seeds), -1),
            seed_states=generator.compute_seed_states(seeds),
        )
        self._bound_values: object = None
        self._bind_arrays(agent)

    def _bind_arrays(self, agent: Agent) -> None:
        """Point `buffers` at the arrays of `agent`. A new stage can reallocate a user rule's."""
        if agent.values is self._bound_values:
            return
        self._bound_values = agent.values
        self.buffers = self.buffers._replace(
            state_arrays=_list_state_arrays(agent, self._status),
            result_arrays=tuple(map(_view_words, self._get_result_arrays(agent).values())),
        )

    def start_run(self, agent: Agent, run: int) -> None:
        """Restore the status and the tables of `agent`, and seed its generator for `run`."""
        self._bind_arrays(agent)
        self.run, start = run, 0
        for array in self.buffers.state_arrays:
            array[:] = self.buffers.initial_state[start : start + len(array)]
            start += len(array)
        self._status.unpack_into(agent.status)
        allocation.seed_generator(agent.rng, self._seeds[run])

    def store_result(self, agent: Agent) -> None:
        """Copy the results of the current run from `agent`."""
        self._bind_arrays(agent)
        self._status.pack_from(agent.status)
        np.concatenate(self.buffers.result_arrays, out=self.buffers.results[self.run])

    def call_compiled(
        self, compiled: Callable[..., int], agent: Agent, *arguments: object, step_limit: int = 0
    ) -> None:
        """Call `compiled`, a compiled `run_queue`, and update `agent` and `run`."""
        self.run = compiled(self.pack_agent(agent), *arguments, self.buffers, self.run, step_limit)
        self._status.unpack_into(agent.status)
        generator.import_state(agent.rng, self._rng)

    def pack_agent(self, agent: Agent) -> Agent:
        """Return `agent` with copies of its status and generator that compiled code can use."""
        self._status.pack_from(agent.status)
        generator.export_state(agent.rng, self._rng)
        return Agent(agent.params, self._status.array[0], self._rng, *agent[3:])

    def _get_result_arrays(self, agent: Agent) -> dict[str, NDArray[Any]]:
        """Return the arrays of `agent` that a run stores, by their field names in `results`."""
        arrays = {"status": self._status.array, "values": agent.values}
        if agent.totals is not None:
            for name, column in agent.totals._asdict().items():
                arrays[name] = column[: self._episode_count + 1]
        if agent.metrics is not None:
            arrays |= {name: getattr(agent.metrics, name) for name in _METRIC_NAMES}
        return arrays


def _list_state_arrays(agent: Agent, status: PackedStatus) -> tuple[IntArray, ...]:
    """List the arrays that a run must restore. `status` has the length of a window or of traces."""
    components = agent.double_q_tables, agent.model, agent.queue
    memory = (array for component in components for array in component or ())
    return tuple(map(_view_words, (status.array, agent.values, agent.visits, *memory)))


def _view_words(array: NDArray[Any]) -> IntArray:
    return array.reshape(-1, copy=False).view(np.int64)
