"""A backend that runs a fit as Dask tasks.

Every task is a pure function of the graph, and nothing is scattered. The scheduler can therefore
recompute the tasks of a lost worker with the same result.
"""

import math
import warnings
from collections.abc import Callable
from operator import getitem
from typing import Any

from dask.delayed import delayed
from distributed import Client, as_completed, get_worker

from .. import _core
from .._data._dataset import Dataset
from .._distributed._backend import get_machine_memory
from .._distributed._gather import Partition, RowGatherer
from .._estimators._fit_backend import (
    ForestSpec,
    concatenate_ensembles,
    fit_trees_locally,
    split_into_batches,
    track_batches,
)
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes

# Several batches per slot balance the load, and limit the work lost when a worker fails.
_BATCHES_PER_SLOT = 4


class DaskBackend:
    """A `PartitionBackend` over delayed `partitions`. Each worker thread is one slot."""

    def __init__(self, client: Client, partitions: list[Any]) -> None:
        client.wait_for_workers(1)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.worker_memory = min(
            (worker["memory_limit"] or get_machine_memory() for worker in workers),
            default=get_machine_memory(),
        )
        self.n_workers = max(1, len(workers))
        self.n_slots = max(1, sum(worker["nthreads"] for worker in workers))
        self.n_jobs: int | None = math.ceil(self.n_slots / self.n_workers)
        self._client, self._partitions = client, partitions

    def fit_trees(
        self, dataset: Dataset, spec: ForestSpec, trees: range, context: ExecutionContext
    ) -> _core.TreeEnsemble:
        """Distribute `trees` over the workers, each of which receives all of `dataset`."""
        batch_size = math.ceil(len(trees) / (_BATCHES_PER_SLOT * self.n_slots))
        batches = split_into_batches(trees, batch_size)
        shared = _share_value(dataset), _share_value(spec)
        tasks = [delayed(_fit_batch)(*shared, batch) for batch in batches]
        with track_batches(context, len(trees)) as progress:
            ensembles = self._compute(tasks, lambda index: progress.advance(len(batches[index])))
        return concatenate_ensembles(ensembles)

    def map_partitions[T](self, function: Callable[[Partition], T]) -> list[T]:
        shared = _share_value([function])
        tasks = [delayed(_call_boxed)(shared, partition) for partition in self._partitions]
        results: list[T] = self._compute([delayed(list)(tasks)], lambda _: None)[0]
        return results

    def run_tasks(
        self,
        gatherer: RowGatherer,
        row_indices: list[list[Codes]],
        context: ExecutionContext,
        on_task_done: Callable[[int], None],
    ) -> tuple[list[int], list[Any]]:
        shared, task_count = _share_value(gatherer), len(gatherer.tasks)
        selections = [
            delayed(_select_rows)(shared, partition, rows_by_task)
            for partition, rows_by_task in zip(self._partitions, row_indices, strict=True)
        ]

        def get_items(index: int) -> list[Any]:
            # Each item has its own key, so a worker receives only the rows of its own tasks.
            return [delayed(getitem)(selection, index) for selection in selections]

        tasks = [delayed(_run_task)(shared, index, get_items(index)) for index in range(task_count)]
        tasks.append(delayed(list)(get_items(task_count)))
        *results, checksums = self._compute(
            tasks, lambda index: on_task_done(index) if index < task_count else None
        )
        return checksums, results

    def _compute(self, tasks: list[Any], on_task_done: Callable[[int], None]) -> list[Any]:
        """Fetch each result as it completes, so that the workers can release it."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._client.compute(tasks)
        index_by_key, results = {future.key: index for index, future in enumerate(futures)}, {}
        try:
            for future in as_completed(futures):
                results[index_by_key[future.key]] = future.result()
                future.release()
                on_task_done(index_by_key[future.key])
        finally:
            for future in futures:
                future.release()
        return [results[index] for index in range(len(tasks))]


def get_worker_thread_count() -> int | None:
    """Return the size of the thread pool that this worker's tasks share; `None` off a worker."""
    try:
        return int(get_worker().state.nthreads)
    except ValueError:
        return None


def _share_value(value: object) -> Any:
    """Put `value` under one key, which Dask sends to each worker once for all of its tasks."""
    return delayed(value, traverse=False, pure=False)


def _fit_batch(dataset: Dataset, spec: ForestSpec, trees: range) -> _core.TreeEnsemble:
    return fit_trees_locally(dataset, spec, trees, ExecutionContext(get_worker_thread_count()))


def _call_boxed[T](box: list[Callable[[Partition], T]], partition: Partition) -> T:
    return box[0](partition)


def _select_rows(
    gatherer: RowGatherer, partition: Partition, rows_by_task: list[Codes]
) -> list[Any]:
    checksum, subsets = gatherer.select_rows(partition, rows_by_task)
    return [*subsets, checksum]


def _run_task(gatherer: RowGatherer, task_index: int, subsets: list[Any]) -> Any:
    return gatherer.run_task(task_index, subsets, ExecutionContext(get_worker_thread_count()))
