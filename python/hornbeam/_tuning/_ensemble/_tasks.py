"""Runs the folds' fits on concurrent threads, with progress, a deadline and Ctrl-C."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from time import monotonic
from typing import override

from ..._utils._execution import ExecutionContext

_POLL_SECONDS = 0.05
_PROGRESS_STEPS = 1000


class TaskContext(ExecutionContext):
    """Stops the core's work at its next progress report, once cancelled or past the deadline."""

    def __init__(self, n_jobs: int, cancellation: Event, deadline: float) -> None:
        super().__init__(n_jobs)
        self._cancellation, self._deadline = cancellation, deadline

    def check_cancelled(self) -> None:
        if self._cancellation.is_set() or monotonic() > self._deadline:
            raise TimeoutError

    @override
    def report_progress(self, completed: int, total: int) -> None:
        self.check_cancelled()


class TaskRunner:
    """One small fit scales poorly over threads, so the threads are divided among several."""

    def __init__(self, progress: ExecutionContext) -> None:
        self._progress, self.thread_count = progress, progress.get_thread_count()
        self._completed_fraction = 0.0

    def run_tasks[Item, Result](
        self,
        task: Callable[[Item, TaskContext], Result],
        items: Sequence[Item],
        progress_fraction: float,
        deadline: float = math.inf,
    ) -> list[Result]:
        """Return the result for each item, or raise `TimeoutError` at the `monotonic` `deadline`.

        The items together are `progress_fraction` of the whole fit.
        """
        cancellation, start = Event(), self._completed_fraction
        worker_count = max(1, min(self.thread_count, len(items)))

        def run_task(item: Item) -> Result:
            context = TaskContext(self.thread_count // worker_count, cancellation, deadline)
            context.check_cancelled()
            return task(item, context)

        with ThreadPoolExecutor(worker_count) as pool:
            try:
                pending = futures = [pool.submit(run_task, item) for item in items]
                while pending:
                    done, not_done = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                    pending = list(not_done)
                    for future in done:
                        future.result()
                    self.set_progress(start + progress_fraction * (1 - len(pending) / len(items)))
            finally:
                cancellation.set()
        return [future.result() for future in futures]

    def set_progress(self, fraction: float) -> None:
        self._completed_fraction = fraction
        self._progress.report_progress(round(fraction * _PROGRESS_STEPS), _PROGRESS_STEPS)
