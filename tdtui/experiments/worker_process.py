"""Subprocesses that run batches, for when threads would wait for the GIL."""

from collections.abc import Callable

from tdtui.experiments.batch import BatchPlan, BatchResult, list_batch_kernels, run_batch
from tdtui.learning.jit import engine
from tdtui.learning.seed_runs import ProgressCallback
from tdtui.subprocesses import Subprocess
from tdtui.worlds.mdp import MDP

PROGRESS_TIMEOUT = 60.0  # seconds without a progress report

_world: MDP  # in the subprocess, where its table of outcomes is computed only once


class WorkerProcess(Subprocess):
    def __init__(self, world: MDP) -> None:
        super().__init__()
        self._unsent_world: MDP | None = world

    def run(
        self, plan: BatchPlan, on_progress: ProgressCallback, is_cancelled: Callable[[], bool]
    ) -> BatchResult:
        """Run `plan`, reporting its points to `on_progress`. Raise as `Subprocess.call` does."""
        world, self._unsent_world = self._unsent_world, None
        return self.call(
            _run_plan,
            world,
            plan,
            timeout=PROGRESS_TIMEOUT,
            is_cancelled=is_cancelled,
            on_progress=on_progress,
        )


def _run_plan(world: MDP | None, plan: BatchPlan, on_progress: ProgressCallback) -> BatchResult:
    """Run `plan` in the subprocess, on `world` or, if that is None, on the previous world."""
    global _world
    if world is not None:
        _world = world
    engine.load_kernels(list_batch_kernels(_world, plan.settings, plan.measures, plan.budget))
    return run_batch(_world, plan, on_progress)
