"""The interface between a partitioned dataset and the processes that hold its partitions."""

from collections.abc import Callable
from typing import Any, Protocol

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes
from ._gather import Partition, RowGatherer

# Assumed on platforms where the memory limit cannot be read.
_DEFAULT_MEMORY_BYTES = 1 << 32


class PartitionBackend(Protocol):
    """Workers that read partitions and run tasks."""

    #: The memory of one worker, in bytes.
    worker_memory: int
    n_workers: int
    #: The number of tasks that can run concurrently on all workers together.
    n_slots: int
    #: The number of threads that encode one partition.
    n_jobs: int | None

    def map_partitions[T](self, function: Callable[[Partition], T]) -> list[T]:
        """Return the result of `function` for each partition, in order."""

    def run_tasks(
        self,
        gatherer: RowGatherer,
        row_indices: list[list[Codes]],
        context: ExecutionContext,
        on_task_done: Callable[[int], None],
    ) -> tuple[list[int], list[Any]]:
        """Run `gatherer.tasks` in one pass, calling `on_task_done(t)` after task `t`.

        Task `t` receives the rows `row_indices[p][t]` of each partition `p`. Returns each
        partition's checksum and each task's result.
        """


def get_machine_memory() -> int:
    return _core.get_memory_limit() or _DEFAULT_MEMORY_BYTES
