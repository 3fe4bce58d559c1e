"""Fold and holdout assignment for internal validation: stratified, grouped and seeded.

scikit-learn's splitters are not used: `_model` imports this module and must load without it, and
`StratifiedGroupKFold` loops over the groups in Python.
"""

import numpy as np

from .._utils._execution import ExecutionContext
from .._utils._typing import Array, Codes
from ._dataset import Dataset


def assign_folds(
    row_count: int,
    fold_count: int,
    *,
    labels: Array | None = None,
    groups: Array | None = None,
    seed: int = 0,
) -> Codes:
    """Return each row's fold index. `labels` are class indices; a group is never split."""
    group_indices, order, _ = _shuffle_groups(row_count, labels, groups, seed)
    if len(order) < 2:
        raise ValueError("cross-validation needs two rows or groups")
    group_folds = np.empty(len(order), np.uint32)
    group_folds[order] = np.arange(len(order)) % fold_count
    return group_folds[group_indices]


def select_holdout(
    row_count: int,
    fraction: float,
    *,
    labels: Array | None = None,
    groups: Array | None = None,
    seed: int = 0,
    index: int = 0,
) -> Array:
    """Return a boolean mask of `fraction` of each class's rows or groups.

    A class with two or more rows or groups occurs in both sets; any other is not held out. With one
    `seed`, each `index` selects different rows until a class is exhausted.
    """
    group_indices, order, sizes = _shuffle_groups(row_count, labels, groups, seed)
    if len(order) < 2:
        raise ValueError("a holdout split needs two rows or groups")
    if sizes.max() == 1:
        sizes = np.array([len(order)])
    positions = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    holdout_sizes = np.minimum(np.maximum(np.rint(fraction * sizes), 1), sizes - 1).astype(np.intp)
    holdout_sizes, sizes = np.repeat(holdout_sizes, sizes), np.repeat(sizes, sizes)
    is_held_out = np.empty(len(order), bool)
    is_held_out[order] = (positions - index * holdout_sizes) % sizes < holdout_sizes
    return is_held_out[group_indices]


def find_validation_groups(dataset: Dataset, n_jobs: int | None = 1) -> Codes | None:
    """Return the user's groups or, without any, one group for each row and its copies."""
    if dataset.groups is not None:
        return dataset.groups
    return dataset.find_duplicate_groups(ExecutionContext(n_jobs))


def group_duplicates(dataset: Dataset, n_jobs: int | None = 1) -> Dataset:
    """Return `dataset`, or a shallow copy whose `groups` keep copied rows together."""
    groups = find_validation_groups(dataset, n_jobs)
    if groups is dataset.groups:
        return dataset
    grouped = dataset.copy()
    grouped.groups = groups
    return grouped


def assign_dataset_folds(dataset: Dataset, fold_count: int, seed: int = 0) -> Codes:
    """`assign_folds` by class and `find_validation_groups`. Rows of weight 0 get fold 0."""
    rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
    groups = find_validation_groups(dataset)
    has_labels = dataset.classes is not None and dataset.y.ndim == 1
    folds = np.zeros(dataset.n_rows, np.uint32)
    folds[rows] = assign_folds(
        dataset.n_positive,
        fold_count,
        labels=dataset.y[rows] if has_labels else None,
        groups=None if groups is None else groups[rows],
        seed=seed,
    )
    return folds


def _shuffle_groups(
    row_count: int, labels: Array | None, groups: Array | None, seed: int
) -> tuple[Array, Array, Array]:
    """Return each row's group index, the groups shuffled within strata, and the strata's sizes.

    A group's stratum is the rarest class among its rows.
    """
    if groups is None:
        group_indices, group_count = np.arange(row_count), row_count
    else:
        unique_groups, group_indices = np.unique(groups, return_inverse=True)
        group_count = len(unique_groups)
    order = np.random.default_rng(seed).permutation(group_count)
    if labels is None:
        return group_indices, order, np.array([group_count])
    strata = labels
    if groups is not None:
        frequency_ranks = np.bincount(labels).argsort(kind="stable").argsort()
        strata = np.full(group_count, len(frequency_ranks))
        np.minimum.at(strata, group_indices, frequency_ranks[labels])
    sizes = np.bincount(strata)
    return group_indices, order[strata[order].argsort(kind="stable")], sizes[sizes > 0]
