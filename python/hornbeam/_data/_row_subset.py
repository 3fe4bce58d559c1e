"""Selection and concatenation of encoded training rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import vstack

from .._utils._typing import Array, Codes, Floats
from ._matrix import (
    EncodedFeature,
    FeatureMatrix,
    MixedFeatures,
    SparseFeatures,
    concatenate_feature,
    convert_sparse_matrix,
    split_features,
)


class RowSubset(NamedTuple):
    """The per-row arrays of a `Dataset`. It can be pickled and sent to another process."""

    features: FeatureMatrix
    y: Array
    weights: Floats | None
    fit_weights: Floats | None
    overrides: dict[int, EncodedFeature]

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in (*get_feature_arrays(self.features), self.y))

    def take_rows(self, rows: Codes) -> Self:
        row_indices = rows.astype(np.intp)
        features: FeatureMatrix
        if isinstance(self.features, SparseFeatures):
            features = convert_sparse_matrix(self.features.to_csr()[row_indices])
        elif isinstance(self.features, MixedFeatures):
            features = self.features.take_rows(row_indices)
        else:
            return self._map_arrays(lambda array: _take_array_rows(array, row_indices))
        return self._replace(features=[]).take_rows(rows)._replace(features=features)

    def align_arrays(self) -> Self:
        """Copy unaligned arrays. A deserialized array can be a view into a network buffer."""
        return self._map_arrays(lambda array: np.require(array, requirements="A"))

    def _map_arrays(self, transform: Callable[[Array], Array]) -> Self:
        def transform_optional(array: Array | None) -> Array | None:
            return None if array is None else transform(array)

        def transform_feature(feature: EncodedFeature) -> EncodedFeature:
            return transform(feature[0]), transform_optional(feature[1])

        features = self.features
        if isinstance(features, SparseFeatures):
            indptr, indices, data = map(transform, get_feature_arrays(features))
            features = SparseFeatures(indptr, indices, data, features.n_features)
        elif isinstance(features, MixedFeatures):
            features = features.map_arrays(transform)
        elif isinstance(features, list):
            features = list(map(transform_feature, features))
        else:
            features = transform(features)
        overrides = {index: transform_feature(each) for index, each in self.overrides.items()}
        weights = transform_optional(self.weights), transform_optional(self.fit_weights)
        return type(self)(features, transform(self.y), *weights, overrides)


def concatenate_subsets(subsets: Sequence[RowSubset]) -> RowSubset:
    """Concatenate the rows of `subsets`, which must not be empty."""
    matrices, y, weights, fit_weights, overrides = zip(*subsets, strict=True)
    features: FeatureMatrix
    if all(isinstance(matrix, SparseFeatures) for matrix in matrices):
        features = convert_sparse_matrix(vstack([matrix.to_csr() for matrix in matrices]))
    elif all(isinstance(matrix, MixedFeatures) for matrix in matrices):
        features = MixedFeatures.concatenate(matrices)
    elif all(isinstance(matrix, np.ndarray) for matrix in matrices):
        features = np.concatenate(matrices)
    else:
        features = list(map(concatenate_feature, zip(*map(split_features, matrices), strict=True)))
    return RowSubset(
        features,
        np.concatenate(y),
        None if weights[0] is None else np.concatenate(weights),
        None if fit_weights[0] is None else np.concatenate(fit_weights),
        {i: concatenate_feature([each[i] for each in overrides]) for i in overrides[0]},
    )


def get_feature_arrays(features: FeatureMatrix) -> list[Array]:
    """Return all arrays that back `features`, including masks and sparse indices."""
    if isinstance(features, SparseFeatures):
        return [features.indptr, features.indices, features.data]
    if isinstance(features, MixedFeatures):
        dense = get_feature_arrays(list(features.dense.values()))
        return [*dense, features.indptr, features.indices]
    if isinstance(features, list):
        return [array for feature in features for array in feature if array is not None]
    return [features]


def _take_array_rows(array: Array, row_indices: Array) -> Array:
    # `take` is faster than indexing, but first copies all of a non-contiguous array.
    return array.take(row_indices, axis=0) if array.flags.c_contiguous else array[row_indices]
