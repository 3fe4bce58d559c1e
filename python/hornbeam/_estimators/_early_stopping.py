"""Decides whether boosting stops early, and selects its validation rows."""

import math
from typing import Any

import numpy as np

from .._data._dataset import Dataset
from .._data._folds import select_holdout
from .._utils import _validation
from .._utils._typing import Array, Codes, Floats

_MIN_AUTO_ROWS = 50
_MIN_AUTO_GROUPS = 10
# A loss on fewer rows or groups outside the majority class is too noisy to choose a round.
_MIN_VALIDATION_SIZE = 8


def resolve_n_iter_no_change(
    early_stopping: Any, n_iter_no_change: Any, dataset: Dataset, *, has_validation_set: bool
) -> int | None:
    """Return the validated `n_iter_no_change`, or `None` if early stopping is disabled."""
    round_count = _validation.check_optional_integer("n_iter_no_change", n_iter_no_change, 1, 2**31)
    is_auto = _validation.is_auto(early_stopping)
    if not (is_auto or isinstance(early_stopping, bool | np.bool_)):
        _validation.raise_invalid_parameter(
            "early_stopping", early_stopping, "'auto', True or False"
        )
    if has_validation_set and not (early_stopping and round_count):
        raise ValueError(
            "X_val is for early stopping, which early_stopping=False or n_iter_no_change=None "
            "disables"
        )
    if is_auto and not has_validation_set:
        group_count = _count_groups(_list_positive_rows(dataset), dataset)
        has_enough_rows = dataset.n_positive >= _MIN_AUTO_ROWS and group_count >= _MIN_AUTO_GROUPS
        return round_count if has_enough_rows else None
    if early_stopping and round_count is None:
        raise ValueError("early_stopping=True requires an integer n_iter_no_change, not None")
    return round_count if early_stopping else None


def split_holdouts(dataset: Dataset, fraction: float, seed: int) -> list[tuple[Codes, Codes]]:
    """Return the validation rows and the training rows of each stratified split.

    There is one split, unless it has fewer than `_MIN_VALIDATION_SIZE` informative groups.
    """
    positive_rows = rows = _list_positive_rows(dataset)
    if _count_groups(rows, dataset) < 2:
        raise ValueError("early_stopping requires more than 1 sample or group")
    if dataset.weights is not None:
        # In a holdout, a dominant row alone would determine the loss.
        is_excluded = find_dominant_weights(dataset.weights[rows])
        if dataset.groups is not None:
            is_excluded = np.isin(dataset.groups[rows], dataset.groups[rows[is_excluded]])
        if _count_groups(rows[~is_excluded], dataset) >= 2:
            rows = rows[~is_excluded]
    labels = _stratify_targets(dataset.y[rows]) if dataset.classes is None else dataset.y[rows]
    groups = None if dataset.groups is None else dataset.groups[rows]

    def select_mask(index: int) -> Array:
        return select_holdout(
            len(rows), fraction, labels=labels, groups=groups, seed=seed, index=index
        )

    masks = [select_mask(0)]
    is_informative = masks[0]
    if labels is not None:
        is_informative = is_informative & (labels != np.bincount(labels).argmax())
    if validation_size := _count_groups(rows[is_informative], dataset):
        split_count = min(math.ceil(_MIN_VALIDATION_SIZE / validation_size), int(1 / fraction))
        masks += map(select_mask, range(1, split_count))
    return [
        (rows[mask], np.setdiff1d(positive_rows, rows[mask], assume_unique=True)) for mask in masks
    ]


def find_dominant_weights(weights: Floats) -> Array:
    """Return a mask of the positive `weights` that exceed half the sum of the smallest 90%."""
    relative_weights = weights / weights.max()
    is_typical = relative_weights <= np.quantile(relative_weights, 0.9, method="lower")
    return np.asarray(~is_typical & (relative_weights > relative_weights[is_typical].sum() / 2))


def _stratify_targets(y: Floats) -> Codes | None:
    """Return two strata if most of a numeric `y` is one value, as with rare counts; else `None`.

    On a holdout with only that value, the loss falls for as long as the trees overfit.
    """
    differs = y != np.quantile(y, 0.5, method="lower")
    return differs.astype(np.uint32) if 0 < differs.mean() < 0.5 else None


def _list_positive_rows(dataset: Dataset) -> Codes:
    rows = dataset.positive_rows
    return np.arange(dataset.n_rows, dtype=np.uint32) if rows is None else rows


def _count_groups(rows: Codes, dataset: Dataset) -> int:
    """Count the distinct groups in `rows`. Without groups, each row is a group."""
    if dataset.groups is None:
        return len(rows)
    return int(np.count_nonzero(np.bincount(dataset.groups[rows])))
