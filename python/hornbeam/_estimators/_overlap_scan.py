"""Finds the regions with a sharp boundary in which a treatment never varies.

A propensity forest smooths over a region of under a hundred rows. An exact scan of each feature
finds it. A scan of the predicted treatment finds a region that several features define.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from .._data._dataset import Dataset
from .._data._matrix import MixedFeatures, SparseFeatures, compute_present_mask, get_dense_features
from .._utils._typing import Array, Floats

# Chance cannot explain an absent arm if its overall rate would give the region this many rows.
_MIN_EXPECTED_ROWS = 20
# As many adjacent rows as a range has must have the arm at this fraction of its overall rate, or
# this many times. Otherwise the range is the tail of a smooth propensity, where the effect is
# extrapolated over a short distance.
_MIN_ADJACENT_FRACTION = 0.5
_MIN_ADJACENT_COUNT = 30


def find_constant_treatment_rows(
    dataset: Dataset, treatment: Floats, predictions: Floats, weights: Floats, groups: Array | None
) -> Array:
    """Return a mask of the rows in such regions. `treatment` must be scaled to [0, 1].

    A region is a category, the missing values, or the range at one end of a numeric feature or of
    the treatment's out-of-bag `predictions`. Its size is its number of `groups`, since a treatment
    may be assigned to whole groups.
    """
    is_constant, is_used = np.zeros(dataset.n_rows, bool), weights > 0
    rows = slice(None) if is_used.all() else np.flatnonzero(is_used)
    units = np.arange(dataset.n_rows)[rows] if groups is None else groups[rows]
    for arm in (treatment[rows] > 0, treatment[rows] < 1):
        min_size = _MIN_EXPECTED_ROWS / arm.mean()
        regions = chain(
            _generate_dense_regions(dataset, rows, arm, min_size),
            _generate_sparse_regions(dataset, rows, arm, min_size),
            _generate_ranges(predictions[rows], np.ones(len(arm), bool), arm, min_size),
        )
        for region in regions:
            if len(np.unique(units[region])) >= min_size:
                is_constant[rows] |= region
    return is_constant


def _generate_dense_regions(
    dataset: Dataset, rows: Array | slice, arm: Array, min_size: float
) -> Iterator[Array]:
    if isinstance(dataset.features, SparseFeatures):
        return
    for index, feature in get_dense_features(dataset.features).items():
        is_categorical = dataset.schema.category_counts[index] is not None
        is_present = compute_present_mask(feature, is_categorical=is_categorical)[rows]
        values = np.ascontiguousarray(feature[0][rows])
        if is_categorical:
            codes = np.where(is_present, values.astype(np.intp) + 1, 0)
            yield from _generate_categories(codes, arm, min_size)
        else:
            yield from _generate_ranges(values, is_present, arm, min_size)


def _generate_sparse_regions(
    dataset: Dataset, rows: Array | slice, arm: Array, min_size: float
) -> Iterator[Array]:
    """Scan a sparse matrix, or the tokens of text. Only the candidate features become dense."""
    match dataset.features:
        case SparseFeatures() as features:
            matrix = features.to_csr()[rows].tocsc()
        case MixedFeatures() as features:
            matrix = features.to_token_csr()[rows].tocsc()
        case _:
            return
    for index in np.flatnonzero(_count_uncovered_values(matrix, arm) >= min_size):
        values = matrix[:, [index]].toarray().ravel()
        yield from _generate_ranges(values, values == values, arm, min_size)


def _count_uncovered_values(matrix: Any, arm: Array) -> Array:
    """Count each CSC column's values that are missing, or outside the range of those in `arm`."""
    n_rows, n_features = matrix.shape
    stored_counts, values = np.diff(matrix.indptr), matrix.data.astype(np.float64)
    features, in_arm = np.arange(n_features).repeat(stored_counts), arm[matrix.indices]
    has_zero = np.bincount(features[in_arm], minlength=n_features) < arm.sum()
    lows, highs = np.where(has_zero, 0, np.inf), np.where(has_zero, 0, -np.inf)
    np.fmin.at(lows, features[in_arm], values[in_arm])
    np.fmax.at(highs, features[in_arm], values[in_arm])
    is_covered = (lows[features] <= values) & (values <= highs[features])
    zero_counts = np.where((lows <= 0) & (highs >= 0), 0, n_rows - stored_counts)
    return np.asarray(np.bincount(features[~is_covered], minlength=n_features) + zero_counts)


def _generate_categories(codes: Array, arm: Array, min_size: float) -> Iterator[Array]:
    """Yield a mask of each category that has `min_size` rows and none in `arm`."""
    for code in np.flatnonzero((np.bincount(codes) >= min_size) & (np.bincount(codes, arm) == 0)):
        yield codes == code


def _generate_ranges(
    values: Array, is_present: Array, arm: Array, min_size: float
) -> Iterator[Array]:
    """Yield masks without a row in `arm`: of the missing values, and of each end of `values`."""
    if not arm[~is_present].any():
        yield ~is_present
    if (arm_values := values[arm & is_present]).size == 0:
        yield is_present
        return
    for is_outside, step in ((values < arm_values.min(), 1), (values > arm_values.max(), -1)):
        region = is_outside & is_present
        if (size := region.sum()) >= min_size:
            others = np.flatnonzero(is_present & ~region)
            # Equal values stay together, so that the order of the rows has no effect.
            limit = np.sort(values[others])[::step][:size][-1]
            is_adjacent = values[others] <= limit if step == 1 else values[others] >= limit
            min_rate = min(_MIN_ADJACENT_FRACTION * arm.mean(), _MIN_ADJACENT_COUNT / size)
            if arm[others[is_adjacent]].mean() >= min_rate:
                yield region
