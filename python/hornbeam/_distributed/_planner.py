"""Divides the trees into batches and passes that fit in the workers' memory."""

import math
from dataclasses import dataclass

from .._estimators._fit_backend import split_into_batches
from ._backend import PartitionBackend, get_machine_memory

# The limit on the gathered rows that one worker holds during a pass.
_MAX_PASS_BYTES = 1 << 29
# The target size of the rows of one batch of trees. Each batch reads from every partition.
_BATCH_BYTES = 1 << 25


@dataclass(frozen=True)
class MemoryPlanner:
    """The memory budget for a dataset of `n_rows` rows and `n_bytes` encoded bytes."""

    backend: PartitionBackend
    n_rows: int
    n_bytes: int

    @property
    def fits_on_worker(self) -> bool:
        return 4 * self.n_bytes <= self.backend.worker_memory

    @property
    def max_fetched_rows(self) -> int:
        """The limit on rows that are concatenated on a worker and sent to this process."""
        return self._count_rows(min(self.backend.worker_memory, get_machine_memory()) // 4)

    def plan_passes(self, bag_size: int, trees: range, thread_count: int) -> list[list[range]]:
        """Return the batches of `trees` to fit in each pass over the partitions."""
        backend = self.backend
        memory, n_workers, n_slots = backend.worker_memory, backend.n_workers, backend.n_slots
        max_bag_size = self._count_rows(memory * n_workers // (4 * n_slots))
        if min(bag_size, self.n_rows) > max_bag_size:
            raise ValueError(
                f"each tree would sample {bag_size:,} rows of a {self.n_bytes / 1e9:,.2f} GB "
                f"table, but a worker has {memory / 1e9:,.2f} GB of memory; "
                f"set max_samples to {max_bag_size:,} or less"
            )
        rows_per_pass = self._count_rows(min(memory // 8, _MAX_PASS_BYTES)) * n_workers
        trees_per_pass = max(1, rows_per_pass // bag_size)
        batch_size = min(
            self._count_rows(_BATCH_BYTES) // bag_size, min(trees_per_pass, len(trees)) // n_slots
        )
        # A single slot fits each batch on all threads, so batches are multiples of their count.
        step = thread_count if n_slots == 1 and thread_count * bag_size <= max_bag_size else 1
        batches = split_into_batches(trees, max(step, batch_size - batch_size % step))
        max_batches = n_slots * max(1, trees_per_pass // (len(batches[0]) * n_slots))
        # Balance the passes, keeping the batches per pass a multiple of `n_slots`.
        pass_count = math.ceil(len(batches) / max_batches)
        size = n_slots * math.ceil(len(batches) / pass_count / n_slots)
        return [batches[start : start + size] for start in range(0, len(batches), size)]

    def _count_rows(self, n_bytes: int) -> int:
        """Return the number of rows of average size that fit in `n_bytes`."""
        return n_bytes * self.n_rows // self.n_bytes
