"""The thread count and progress callbacks that Python passes to each call into the core."""

from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any

from ._progress import Verbose, create_progress_bar, should_show_bar
from ._threads import resolve_thread_count


class ExecutionContext:
    """Resolves `n_jobs` and displays progress, for one call into the core at a time.

    It is cheap to construct, and the core calls none of its methods for a small workload.
    """

    __slots__ = ("_progress_bar", "_start_time", "label", "n_jobs", "verbose")

    _progress_bar: Any
    _start_time: float

    def __init__(self, n_jobs: int | None = None, verbose: Verbose = 0, label: str = "") -> None:
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.label = label

    def get_thread_count(self) -> int:
        """Return the thread count and reset the progress state. Called when the work starts."""
        self._progress_bar = None
        self._start_time = monotonic()
        return resolve_thread_count(self.n_jobs)

    def report_progress(self, completed: int, total: int) -> None:
        """Update the progress bar. Called on the calling thread, about 20 times per second."""
        if self._progress_bar is not None:
            self._progress_bar.total = total
            self._progress_bar.update(completed - self._progress_bar.n)
        elif total and should_show_bar(self.verbose, monotonic() - self._start_time):
            leave = self.verbose != "auto"
            self._progress_bar = create_progress_bar(self.label, completed, total, leave=leave)

    def close(self) -> None:
        """Close the progress bar. Called when the work succeeds, fails or is cancelled."""
        if self._progress_bar is not None:
            self._progress_bar.close()


def iterate_with_progress[T](items: Sequence[T], context: ExecutionContext) -> Iterator[T]:
    """Yield `items`, and report the number completed to `context`."""
    context.get_thread_count()
    try:
        for completed, item in enumerate(items):
            context.report_progress(completed, len(items))
            yield item
    finally:
        context.close()
