"""Checks, before a forest is fitted, that its trees and out-of-bag results fit in memory."""

from collections.abc import Callable

from .. import _core
from ._memory import check_memory, fits_in_memory
from ._tree_params import TreeParams

# Upper bounds for a tree with one output.
_MAX_NODE_BYTES = 48
_MAX_TREE_OVERHEAD_BYTES = 1024


def check_forest_memory(
    n_trees: int,
    rows_per_tree: int,
    params: TreeParams,
    fit_trees: Callable[[int], _core.TreeEnsemble],
) -> None:
    """If the upper bound on the forest's size is too large, extrapolate from `fit_trees(1)`."""
    max_leaf_count = max(1, rows_per_tree // params.min_samples_leaf)
    max_leaf_count = min(max_leaf_count, params.max_leaf_nodes or max_leaf_count)
    if params.max_depth is not None:
        max_leaf_count = min(max_leaf_count, 1 << min(params.max_depth, 32))
    max_bytes = n_trees * (2 * max_leaf_count * _MAX_NODE_BYTES + _MAX_TREE_OVERHEAD_BYTES)
    if fits_in_memory(max_bytes):
        return
    check_memory(
        n_trees * fit_trees(1).byte_count,
        f"a forest with n_estimators={n_trees:,}",
        "Lower n_estimators, max_samples or max_depth, or raise min_samples_leaf.",
    )


def check_oob_memory(n_rows: int, output_width: int) -> None:
    """Out-of-bag predictions are a float64 array of shape `(n_rows, output_width)`."""
    subject = f"out-of-bag results for {n_rows:,} rows by {output_width:,} outputs"
    check_memory(8 * n_rows * output_width, subject, "Set oob_score=False.")
