"""Stratified and grouped folds and holdouts."""

import numpy as np
import pytest

from hornbeam._data._folds import assign_folds, select_holdout


@pytest.mark.parametrize("group_size", [1, 5])
def test_folds_are_stratified_and_do_not_split_groups(group_size):
    labels, groups = (np.arange(200) % 25 == 0).astype(np.uint32), np.arange(200) // group_size
    for seed in range(5):
        folds = assign_folds(200, 4, labels=labels, groups=groups, seed=seed)
        assert np.bincount(folds).tolist() == [50] * 4
        assert np.bincount(folds, labels).tolist() == [2] * 4
        assert not np.ptp(folds.reshape(-1, group_size), axis=1).any()


def test_holdouts_are_stratified_and_disjoint():
    labels = np.repeat([0, 1, 2], [190, 8, 1])
    masks = np.array([select_holdout(199, 0.1, labels=labels, index=index) for index in range(8)])
    assert [np.bincount(labels, mask).tolist() for mask in masks] == [[19, 1, 0]] * 8
    assert masks.sum(axis=0).max() == 1


def test_one_group_cannot_be_split():
    with pytest.raises(ValueError, match="two rows or groups"):
        assign_folds(3, 2, groups=np.zeros(3))
    with pytest.raises(ValueError, match="two rows or groups"):
        select_holdout(1, 0.5)
