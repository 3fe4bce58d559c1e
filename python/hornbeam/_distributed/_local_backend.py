"""A backend that streams the partitions through the current process."""

from collections.abc import Callable, Iterable
from typing import Any

from .._utils._execution import ExecutionContext
from .._utils._typing import Codes
from ._backend import get_machine_memory
from ._gather import Partition, RowGatherer


class LocalBackend:
    """A `PartitionBackend` that calls `read` once per pass, and holds one partition at a time.

    `on_oob_rows` receives the indices of the OOB-scored rows of the partition just read.
    """

    n_workers = n_slots = 1
    n_jobs: int | None = None

    def __init__(
        self,
        read: Callable[[], Iterable[Partition]],
        on_oob_rows: Callable[[Codes], None] | None = None,
    ) -> None:
        self._read, self._on_oob_rows = read, on_oob_rows
        self.worker_memory = get_machine_memory()

    def map_partitions[T](self, function: Callable[[Partition], T]) -> list[T]:
        return list(map(function, self._read()))

    def run_tasks(
        self,
        gatherer: RowGatherer,
        row_indices: list[list[Codes]],
        context: ExecutionContext,
        on_task_done: Callable[[int], None],
    ) -> tuple[list[int], list[Any]]:
        selections = []
        for partition, rows_by_task in zip(self._read(), row_indices, strict=True):
            selections.append(gatherer.select_rows(partition, rows_by_task))
            if self._on_oob_rows is not None and gatherer.tasks[-1] is None:
                self._on_oob_rows(rows_by_task[-1])
        results = []
        for task_index in range(len(gatherer.tasks)):
            # `pop` releases each task's rows once it has run.
            subsets = [task_subsets.pop(0) for _, task_subsets in selections]
            results.append(gatherer.run_task(task_index, subsets, context))
            on_task_done(task_index)
        return [checksum for checksum, _ in selections], results
