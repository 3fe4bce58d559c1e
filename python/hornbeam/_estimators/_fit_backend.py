"""Fits a forest's trees on the whole dataset or, for small bags, on row subsets.

A tree depends only on its rows, the `ForestSpec` and its index. A batch of trees can therefore be
fitted on only the rows that it samples, in any process, with a bit-identical result.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._model._bootstrap import BootstrapConfig
from .._utils._execution import ExecutionContext
from .._utils._tree_params import TreeParams
from .._utils._typing import Codes

# The size of one batch's feature matrix, small enough to be ranked in the CPU cache.
MAX_BATCH_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class ForestSpec:
    """The parameters that determine a tree, apart from the dataset and the tree index."""

    bags: BootstrapConfig
    tree_params: TreeParams
    ccp_alpha: float

    @cached_property
    def sampler(self) -> _core.BagSampler:
        return self.bags.create_sampler()

    def collect_required_rows(
        self, tree_indices: range, extreme_rows: Codes, context: ExecutionContext
    ) -> Codes:
        """Return the sorted union of `extreme_rows` and the rows that these trees sample."""
        sampled_rows = self.sampler.collect_sampled_rows(
            tree_indices.start, tree_indices.stop, context
        )
        indices = sampled_rows.searchsorted(extreme_rows)
        is_absent = sampled_rows.take(indices, mode="clip") != extreme_rows
        return np.insert(sampled_rows, indices[is_absent], extreme_rows[is_absent])

    def fit_trees(
        self, dataset: Dataset, rows: Codes | None, tree_indices: range, context: ExecutionContext
    ) -> _core.TreeEnsemble:
        """Fit these trees. `dataset` has these `rows` of the training data, or all for `None`."""
        sampler = self.sampler if rows is None else self.sampler.restrict_to_rows(rows)
        ranked, seed = dataset.get_ranked_matrix(context), self.bags.seed
        ensemble = _core.fit_forest(
            ranked,
            dataset.targets,
            sampler,
            self.tree_params,
            len(tree_indices),
            seed,
            context,
            tree_indices.start,
        )
        return (
            _core.prune_ensemble(ensemble, self.ccp_alpha, "impurity", context)
            if self.ccp_alpha > 0
            else ensemble
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bags, self.tree_params, self.ccp_alpha)


type FitBackend = Callable[[Any, ForestSpec, range, ExecutionContext], _core.TreeEnsemble]


def fit_trees_locally(
    dataset: Dataset, spec: ForestSpec, tree_indices: range, context: ExecutionContext
) -> _core.TreeEnsemble:
    """Fit the trees in this process: in batches on row subsets, if that ranks fewer rows."""
    n_rows, bag_size = dataset.n_rows, max(1, spec.sampler.bag_size)
    if dataset.is_ranked or 2 * bag_size > n_rows:
        return spec.fit_trees(dataset, None, tree_indices, context)
    n_bytes, thread_count = dataset.to_subset().n_bytes, context.get_thread_count()
    batch_size = thread_count * max(
        1, MAX_BATCH_BYTES * n_rows // (n_bytes * bag_size * thread_count)
    )
    is_memory_limited = 0 < _core.get_memory_limit() < 8 * n_bytes
    # Batches normally must rank fewer rows in total; with little memory, only fewer at a time.
    tree_count = min(batch_size, len(tree_indices)) if is_memory_limited else len(tree_indices)
    if bag_size * tree_count > n_rows:
        return spec.fit_trees(dataset, None, tree_indices, context)
    ensembles = []
    with track_batches(context, len(tree_indices)) as batch_context:
        for batch in split_into_batches(tree_indices, batch_size):
            rows = spec.collect_required_rows(batch, dataset.extreme_rows, batch_context)
            ensembles.append(spec.fit_trees(dataset.take_rows(rows), rows, batch, batch_context))
            batch_context.advance(len(batch))
    return concatenate_ensembles(ensembles)


def split_into_batches(tree_indices: range, batch_size: int) -> list[range]:
    return [
        tree_indices[start : start + batch_size]
        for start in range(0, len(tree_indices), batch_size)
    ]


def concatenate_ensembles(ensembles: Sequence[_core.TreeEnsemble]) -> _core.TreeEnsemble:
    if len(ensembles) == 1:
        return ensembles[0]
    middle = len(ensembles) // 2
    return concatenate_ensembles(ensembles[:middle]).concatenate(
        concatenate_ensembles(ensembles[middle:])
    )


class BatchContext(ExecutionContext):
    """Reports the progress of consecutive batches as the progress of one parent context."""

    def __init__(self, context: ExecutionContext, total: int) -> None:
        super().__init__(context.get_thread_count())
        self._parent, self._done, self._total = context, 0, total

    def advance(self, tree_count: int) -> None:
        self._done += tree_count
        self.report_progress(0, 0)

    def report_progress(self, done: int, total: int) -> None:
        self._parent.report_progress(self._done + done, self._total)


@contextmanager
def track_batches(context: ExecutionContext, total: int) -> Iterator[BatchContext]:
    batch_context = BatchContext(context, total)
    try:
        yield batch_context
    finally:
        context.close()
