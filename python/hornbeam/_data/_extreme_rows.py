"""The rows with the minimum and maximum targets, weights and 64-bit integer features.

The core derives its scales and offsets from these values. A row subset must include these rows,
even if no bag does, to produce the same trees as the full dataset.
"""

from collections.abc import Iterable

import numpy as np

from .._utils._typing import Array, Codes
from ._matrix import EncodedFeature, FeatureMatrix, SparseFeatures, get_dense_features
from ._row_subset import RowSubset, get_feature_arrays

_MAX_EXACT_FLOAT64_INTEGER = 2**53


def find_extreme_target_rows(subset: RowSubset) -> Codes:
    """Return the rows with the extreme targets and weights, among rows of positive weight."""
    y, weights = subset.y, subset.fit_weights
    is_excluded = None if weights is None or weights.all() else weights == 0
    arrays = list(y.reshape(len(y), -1).T) if y.dtype.kind == "f" else []
    arrays += [] if weights is None else [weights]
    return _find_extreme_rows((values, is_excluded) for values in arrays)


def has_large_integers(features: FeatureMatrix) -> bool:
    """Return whether an integer exceeds 2**53, in which case the core offsets its feature."""
    arrays = (
        [features.data] if isinstance(features, SparseFeatures) else get_feature_arrays(features)
    )
    return any(
        max(int(array.max()), -int(array.min())) > _MAX_EXACT_FLOAT64_INTEGER
        for array in arrays
        if array.size and _is_64_bit_integer(array)
    )


def find_extreme_integer_rows(features: FeatureMatrix, extra_indices: Iterable[int] = ()) -> Codes:
    """Return the rows with the extremes of each 64-bit integer feature, and of `extra_indices`."""
    if isinstance(features, SparseFeatures):
        matrix = features.to_csr()
        return np.union1d(matrix.argmin(axis=0), matrix.argmax(axis=0)).astype(np.uint32)
    extra_index_set = set(extra_indices)
    return _find_extreme_rows(
        feature
        for index, feature in get_dense_features(features).items()
        if index in extra_index_set or _is_64_bit_integer(feature[0])
    )


def _is_64_bit_integer(array: Array) -> bool:
    return array.dtype.kind in "iu" and array.itemsize == 8


def _find_extreme_rows(features: Iterable[EncodedFeature]) -> Codes:
    rows: set[np.intp] = set()
    for values, is_excluded in features:
        extremes = values.argmin(), values.argmax()
        if is_excluded is not None or np.isnan(values[extremes[0]]):
            included = np.flatnonzero(~(np.isnan(values) if is_excluded is None else is_excluded))
            if len(included) == 0:
                continue
            extremes = included[values[included].argmin()], included[values[included].argmax()]
        rows.update(extremes)
    return np.array(sorted(rows), np.uint32)
