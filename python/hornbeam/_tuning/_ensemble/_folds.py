"""The ensemble's validation folds, which respect classes, groups, copied rows and time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._data._dataset import Dataset
from ..._data._folds import assign_folds
from ..._estimators._early_stopping import find_dominant_weights
from ..._utils._typing import Array, Codes

# With `time`, this fraction of the rows precedes every validation fold.
_INITIAL_FRACTION = 0.5
_MAX_TIME_FOLDS = 4
_INNER_FOLD_COUNT = 10


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows of `dataset` that one model trains on, and those that it is scored on."""

    dataset: Dataset
    training_rows: Codes
    validation_rows: Codes
    times: Array | None
    seed: int

    @cached_property
    def training_set(self) -> Dataset:
        """`dataset` with a weight of 0 outside `training_rows`."""
        return self.select_rows(self.training_rows)

    def select_rows(self, rows: Codes) -> Dataset:
        weights = np.zeros(self.dataset.n_rows)
        weights[rows] = 1 if self.dataset.weights is None else self.dataset.weights[rows]
        return self.dataset.copy(weights)

    def assign_inner_folds(self) -> Codes:
        """Partition `training_rows`. With `times`, the parts are in chronological order."""
        rows, groups = self.training_rows, self.dataset.groups
        if self.times is not None:
            return _assign_periods(self.times[rows], _INNER_FOLD_COUNT)
        # Stratification would make a part's statistics depend on its own targets.
        groups = None if groups is None else groups[rows]
        return assign_folds(len(rows), _INNER_FOLD_COUNT, groups=groups, seed=self.seed)


def create_folds(
    dataset: Dataset, fold_count: int, times: Array | None, seed: int, *, has_user_groups: bool
) -> list[Fold]:
    """Return folds with disjoint validation rows. `dataset.groups` includes groups of copies.

    A last fold without validation rows trains on all rows. It is added with `times`, where the
    other folds lack the latest rows, and is the only fold if the rows cannot be split.
    """
    rows = dataset.positive_rows
    if rows is None:
        rows = np.arange(dataset.n_rows, dtype=np.uint32)
    groups = rows if dataset.groups is None else dataset.groups[rows]
    masks: list[tuple[Array, Array]] = []
    if groups.min() < groups.max():
        labels = None if dataset.classes is None else dataset.y[rows]
        if times is not None:
            fold_count = min(fold_count, _MAX_TIME_FOLDS)
        folds = assign_folds(len(rows), fold_count, labels=labels, groups=groups, seed=seed)
        if times is None:
            masks = [(folds != index, folds == index) for index in range(fold_count)]
        elif has_user_groups:
            is_late = _assign_periods(times[rows], 3) == _assign_periods(times[rows], 3).max()
            masks = [
                (~is_late & (folds != index), is_late & (folds == index))
                for index in range(fold_count)
            ]
        else:
            masks = _split_by_time(times[rows], groups, fold_count)
    if dataset.weights is not None:
        masks = _exclude_dominant_rows(
            masks, dataset.weights[rows], groups, is_ordered=times is not None
        )
    splits = [(rows[train], rows[valid]) for train, valid in masks if train.any() and valid.any()]
    if times is not None and not splits:
        raise ValueError(
            "time leaves no validation rows: it needs at least 2 distinct values, and later rows "
            "that share no group with some earlier ones"
        )
    if times is not None or not splits:
        splits.append((rows, rows[:0]))
    return [
        Fold(dataset, *split, times, (seed + 1 + index) % 2**32)
        for index, split in enumerate(splits)
    ]


def _exclude_dominant_rows(
    masks: list[tuple[Array, Array]], weights: Array, groups: Array, *, is_ordered: bool
) -> list[tuple[Array, Array]]:
    """Do not validate a row whose weight alone would determine the loss, nor its group."""
    is_dominant = np.isin(groups, groups[find_dominant_weights(weights)])
    result = [
        (train if is_ordered else train | is_dominant, valid & ~is_dominant)
        for train, valid in masks
    ]
    # With one fold, no model would train on its validation rows.
    return result if sum(valid.any() for _, valid in result) >= 2 else masks


def _split_by_time(times: Array, groups: Array, fold_count: int) -> list[tuple[Array, Array]]:
    """Return expanding windows, the latest first. A copy of a training row is not validated."""
    periods = _assign_periods(times, round(fold_count / (1 - _INITIAL_FRACTION)))
    return [
        (periods < period, (periods == period) & ~np.isin(groups, groups[periods < period]))
        for period in np.unique(periods)[::-1][:fold_count]
    ]


def _assign_periods(times: Array, period_count: int) -> Codes:
    """Return chronological indices of about equally frequent periods. Ties share a period."""
    _, indices, counts = np.unique(times, return_inverse=True, return_counts=True)
    periods = (counts.cumsum() - counts / 2) * period_count // len(times)
    return np.asarray(periods[indices], np.uint32)
