"""The state of a quantile regression forest: the training targets in each leaf."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._serialization._records import Storable, StoredAs
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes, Floats
from .._utils._validation import raise_invalid_parameter
from ._conformal import compute_calibration_weights
from ._subsampling import subsample_rows

_POOL_SIZES = (0, 8, 16, 32, 64, 128, 256, 512)
_VALIDATION_QUANTILES = (0.05, 0.95)
# Slightly under the nominal 0.9, since the full forest has higher coverage than its OOB trees.
_MIN_COVERAGE = 0.89
_MIN_VALIDATION_ROWS = 50
_MAX_VALIDATION_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class LeafTargets(Storable, stored_as="LeafTargets"):
    """The targets and weights of the training rows, and the rows in each leaf."""

    #: Each node's end offset and the row indices, from `_core.RowSelection.collect_leaf_rows`.
    leaf_rows: Annotated[tuple[Codes, Codes], StoredAs("members")]
    targets: Annotated[Floats, StoredAs("targets")]
    weights: Annotated[Floats, StoredAs("weights")]
    #: Each node's start offset if leaves are pooled, since their row ranges then overlap.
    start_offsets: Annotated[Codes | None, StoredAs("starts")] = None

    def predict_quantiles(
        self, rows: _core.RowSelection, q: Any, context: ExecutionContext
    ) -> Floats:
        quantiles = np.atleast_1d(q)
        is_numeric = quantiles.ndim == 1 and quantiles.dtype.kind in "iuf" and len(quantiles) > 0
        if not (is_numeric and ((quantiles >= 0) & (quantiles <= 1)).all()):
            raise_invalid_parameter("q", q, "one or more numbers from 0 to 1")
        return rows.predict_quantiles(
            self.leaf_rows,
            self.start_offsets,
            self.targets,
            self.weights,
            quantiles.tolist(),
            context,
        )

    def pool_leaves(
        self, rows: _core.RowSelection, pool_size: int, context: ExecutionContext
    ) -> LeafTargets:
        """Merge the leaves of each subtree that has at most `pool_size` in-bag rows."""
        if pool_size == 0:
            return self
        starts, ends, row_indices = rows.pool_leaf_rows(self.leaf_rows, pool_size, context)
        return replace(self, leaf_rows=(ends, row_indices), start_offsets=starts)


def collect_leaf_targets(
    rows: _core.RowSelection, dataset: Dataset, sampler: _core.BagSampler, context: ExecutionContext
) -> LeafTargets:
    """`rows` must select all of `dataset`, which must include every in-bag row."""
    weights = sampler.compute_tree_weights(dataset.targets)
    return LeafTargets(rows.collect_leaf_rows(sampler, context), dataset.y.copy(), weights)


def select_pool_size(
    ensemble: _core.TreeEnsemble,
    leaf_targets: LeafTargets,
    dataset: Dataset,
    sampler: _core.BagSampler,
    context: ExecutionContext,
) -> int:
    """Return the smallest pool size at which out-of-bag quantiles have their nominal coverage.

    On noisy data, the leaves that a row reaches hold too few distinct targets to span its tails.
    """
    in_bag_rows = np.flatnonzero(np.bincount(leaf_targets.leaf_rows[1]))
    row_indices = subsample_rows(in_bag_rows, _MAX_VALIDATION_ROWS)
    rows = _core.RowSelection(ensemble, dataset.features, row_indices)
    rows = rows.with_in_bag_masks(sampler, row_indices, context)
    # The quantiles are weighted, so their coverage is weighted too.
    y, weights = dataset.y[row_indices], compute_calibration_weights(dataset.weights, row_indices)
    for pool_size in _POOL_SIZES:
        pooled = leaf_targets.pool_leaves(rows, pool_size, context)
        lower, upper = pooled.predict_quantiles(rows, _VALIDATION_QUANTILES, context).T
        is_scored = ~np.isnan(lower)
        if np.count_nonzero(is_scored) < _MIN_VALIDATION_ROWS:
            break
        is_covered = ((lower <= y) & (y <= upper))[is_scored]
        coverage = np.average(is_covered, weights=None if weights is None else weights[is_scored])
        # Pooling more than a quarter of the rows would discard most of what the trees learned.
        if coverage >= _MIN_COVERAGE or 8 * pool_size > len(in_bag_rows):
            break
    return pool_size
