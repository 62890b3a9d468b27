"""The thread pool for an experiment's batches, which decides when to compile or use processes."""

import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from queue import SimpleQueue

from tdtui.experiments.batch import BatchPlan, BatchResult, run_batch
from tdtui.experiments.worker_process import WorkerProcess
from tdtui.learning.jit import compiler, compiler_process, engine
from tdtui.learning.jit.compiler import Kernel
from tdtui.learning.user_rules import watchdog
from tdtui.worlds.mdp import MDP

# The startup costs of compiled code and of worker processes.
_IMPORT_SECONDS = 0.4
_CACHE_LOAD_SECONDS = 0.2
_FIRST_COMPILE_SECONDS, _LATER_COMPILE_SECONDS = 1.8, 0.8
_SPAWN_SECONDS = 0.5
_CALIBRATION_SECONDS = 0.1  # CPU time after which the measured rate replaces the estimate
_COMPILER_DELAY_SECONDS = 0.3  # the first results have the GIL to themselves for this long
_PREVIEW_RUN_COUNT = 5  # enough for a confidence band
# Setting up and summarizing a batch hold the GIL, so more threads than this may queue for it.
_MAX_USEFUL_THREADS = 2
_MIN_RUNS_FOR_PROCESSES = 10_000
_JOIN_INTERVAL, _JOIN_ATTEMPTS = 0.25, 40  # seconds, and a count: 10 s for a thread to exit


class BatchPool:
    """A thread per core, which runs batches itself or delegates them to a worker process."""

    def __init__(
        self,
        world: MDP,
        kernels: Sequence[Kernel],
        run_count: int,
        core_count: int,
        in_background: bool,
    ) -> None:
        # A user's rule that is not portable may keep state, which threads would share.
        self._is_portable = all(kernel.is_portable for kernel in kernels)
        self.core_count = core_count if self._is_portable else 1
        self.point_count = 0  # of the runs' curves, finished so far
        self._world, self._kernels, self._run_count = world, kernels, run_count
        self._in_background = in_background
        self._start_time = time.monotonic()
        # Daemon threads, because ThreadPoolExecutor's are joined at exit: a rule that is blocked
        # in a system call would keep the program from ending.
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[tuple[BatchPlan, Future[BatchResult]] | None] = SimpleQueue()
        self._may_run = threading.Event()
        self._may_run.set()
        self._closed = self._uses_processes = False
        self._worker_failed = False
        self._seconds_by_thread: dict[int, float] = {}
        self._compile_request_time: float | None = None
        self._compiler_delay_seconds = (
            _CACHE_LOAD_SECONDS if "numba" in sys.modules else _IMPORT_SECONDS + _CACHE_LOAD_SECONDS
        )

    @property
    def is_compiling(self) -> bool:
        """Whether compilation of the kernels has been requested and is unfinished."""
        is_requested = self._compile_request_time is not None and engine.can_compile()
        return is_requested and engine.is_pending(self._kernels)

    def adjust_execution_mode(
        self, fraction_done: float, estimated_seconds: float, finished_run_count: int
    ) -> None:
        """Start compiling or using worker processes once that would finish the job sooner.

        `estimated_seconds` is the whole job's uncompiled run time, and `finished_run_count` is the
        number of runs that every variant has finished.
        """
        remaining_seconds = self._estimate_remaining_seconds(fraction_done, estimated_seconds)
        if engine.can_compile() and engine.is_compiled(self._kernels):
            is_gil_bound = (
                self.core_count > _MAX_USEFUL_THREADS and self._run_count >= _MIN_RUNS_FOR_PROCESSES
            )
            self._enable_processes_if(is_gil_bound and not self._in_background)
        elif not engine.can_compile() or self._has_compilation_failed:
            is_useful = self._in_background or (self.core_count > 1 and self._run_count > 1)
            self._enable_processes_if(is_useful and remaining_seconds > _SPAWN_SECONDS)
        elif (
            self._compile_request_time is None and remaining_seconds > self._compiler_delay_seconds
        ):
            if not self._in_background:
                self._may_run.clear()  # interpreted runs would starve numba of the GIL
                _run_interruptibly(lambda: self._load_kernels_if_faster(remaining_seconds))
            elif (
                finished_run_count or time.monotonic() - self._start_time > _COMPILER_DELAY_SECONDS
            ):
                self._compile_request_time = time.monotonic()
                engine.load_kernels_in_background(self._kernels, "experiment")

        if finished_run_count and self._should_pause_for_compiler(
            remaining_seconds, finished_run_count
        ):
            self._may_run.clear()
        else:
            self._may_run.set()

    def _estimate_remaining_seconds(self, fraction_done: float, estimated_seconds: float) -> float:
        """Extrapolate the remaining CPU time from `fraction_done`, or else `estimated_seconds`.

        Unlike wall time, CPU time is independent of system load.
        """
        cpu_seconds = sum(tuple(self._seconds_by_thread.values()))
        if cpu_seconds < _CALIBRATION_SECONDS:
            return estimated_seconds / 2  # conservative, until the rate is measured
        return cpu_seconds * (1 - fraction_done) / fraction_done if fraction_done else math.inf

    @property
    def _has_compilation_failed(self) -> bool:
        return engine.is_compilation_finished(self._kernels) and not engine.is_compiled(
            self._kernels
        )

    def _should_pause_for_compiler(self, remaining_seconds: float, finished_run_count: int) -> bool:
        """Return whether the threads should pause for the background compiler.

        They pause while it may be loading its cache, and afterwards if a preview is ready and
        interpreting the rest would take longer than compiling.
        """
        if self._compile_request_time is None or not self.is_compiling:
            return False
        elapsed_seconds = time.monotonic() - self._compile_request_time
        if elapsed_seconds < self._compiler_delay_seconds:
            return True
        return (
            finished_run_count >= _PREVIEW_RUN_COUNT
            and remaining_seconds > _estimate_compile_seconds(len(self._kernels))
        )

    def _enable_processes_if(self, condition: bool) -> None:
        if condition and self._is_portable:
            self._uses_processes = True

    def _load_kernels_if_faster(self, remaining_seconds: float) -> None:
        """Load or compile the kernels, if that should take less than `remaining_seconds`."""
        try:
            uncached_count = sum(not compiler.list_cache_files(kernel) for kernel in self._kernels)
        except Exception:  # a broken numba can raise anything, and loading will report it
            uncached_count = 0
        self._compiler_delay_seconds = _estimate_compile_seconds(uncached_count)
        if remaining_seconds > self._compiler_delay_seconds:
            self._compile_request_time = time.monotonic()
            engine.load_kernels(self._kernels)

    def submit(self, plan: BatchPlan) -> Future[BatchResult]:
        """Queue `plan` for the next free thread."""
        future: Future[BatchResult] = Future()
        self._queue.put((plan, future))
        if len(self._threads) < self.core_count:
            self._threads.append(threading.Thread(target=self._run_queued_plans, daemon=True))
            self._threads[-1].start()
        return future

    def _run_queued_plans(self) -> None:
        """Run queued plans until the pool closes. If a worker process fails, use this thread."""
        worker: WorkerProcess | None = None
        while (task := self._queue.get()) and not self._closed:
            plan, future = task
            try:
                batch = None
                if self._uses_processes and not self._worker_failed:
                    try:
                        worker = worker or WorkerProcess(self._world)
                        batch = self._run_in_worker(worker, plan)
                    except OSError:  # it did not start, exited or timed out
                        self._worker_failed = True
                future.set_result(batch or run_batch(self._world, plan, self._record_progress))
            except BaseException as error:
                future.set_exception(error)
        if worker:
            worker.close()

    def _run_in_worker(self, worker: WorkerProcess, plan: BatchPlan) -> BatchResult:
        """Run `plan` in `worker`. If that fails, subtract its points from the progress."""
        point_count = 0

        def record_progress(new_count: int) -> None:
            nonlocal point_count
            point_count += new_count
            self._record_progress(new_count)

        try:
            return worker.run(plan, record_progress, lambda: self._closed)
        except OSError:
            self.point_count -= point_count
            raise

    def check_threads(self) -> None:
        """Raise InputError if a thread's rule is past the time limit and cannot be interrupted."""
        for thread in self._threads:
            watchdog.raise_if_blocked(thread)

    def _record_progress(self, new_count: int) -> None:
        """Count `new_count` as finished. Block while paused; raise CancelledError if closed."""
        self.point_count += new_count
        self._seconds_by_thread[threading.get_ident()] = time.thread_time()
        if not self._may_run.is_set():
            self._may_run.wait()
        if self._closed:
            raise CancelledError

    def close(self) -> None:
        """Cancel all plans and join the threads, except those that are blocked in a rule."""
        self._closed = True
        self._may_run.set()
        if sys.exception() and not self._in_background:
            watchdog.interrupt_rules()  # so that ctrl+c ends a user's rule that never returns
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            for _ in range(_JOIN_ATTEMPTS):
                call = watchdog.get_current_call(thread)
                thread.join(_JOIN_INTERVAL)
                if not thread.is_alive() or (call and call is watchdog.get_current_call(thread)):
                    break


def _estimate_compile_seconds(kernel_count: int) -> float:
    """Estimate the time to compile `kernel_count` kernels in parallel processes."""
    seconds = _LATER_COMPILE_SECONDS if engine.is_compiler_warm() else _FIRST_COMPILE_SECONDS
    return seconds * math.ceil(
        kernel_count / min(engine.count_cores(), compiler_process.MAX_PROCESS_COUNT)
    )


def _run_interruptibly(function: Callable[[], None]) -> None:
    """Run `function` in another thread, because numba's compiler can swallow KeyboardInterrupt."""
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.05)
