"""The numeric feature matrix that the core reads: dense, one array per feature, sparse or mixed.

An array is copied only if the core does not support its dtype or alignment.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from .._utils._frozen import frozen_dataclass
from .._utils._typing import Array

# A feature's values and missing mask. NaN and negative category codes are also missing.
type EncodedFeature = tuple[Array, NDArray[np.bool_] | None]


class SparseFeatures(NamedTuple):
    """A CSR matrix with sorted indices and no duplicates. The core reads the fields by position."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: Array
    n_features: int

    def to_csr(self) -> Any:
        shape = (len(self.indptr) - 1, self.n_features)
        return csr_array((self.data, self.indices, self.indptr), shape)


@frozen_dataclass
class MixedFeatures:
    """The features of a table with text: `dense` by ascending index, and CSR token indicators.

    It is indexed like a list of features. A token feature is converted to a dense array on each
    access, so a loop over the rows of all features should use `dense` and `to_token_csr` instead.
    """

    dense: dict[int, EncodedFeature]
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    n_features: int

    @classmethod
    def from_csr(cls, dense: dict[int, EncodedFeature], tokens: Any, n_features: int) -> Self:
        sparse = convert_sparse_matrix(tokens)
        return cls(dense, sparse.indptr, sparse.indices, n_features)

    @classmethod
    def concatenate(cls, chunks: Sequence[MixedFeatures]) -> Self:
        dense = {
            index: concatenate_feature([chunk.dense[index] for chunk in chunks])
            for index in chunks[0].dense
        }
        tokens = vstack([chunk.to_token_csr() for chunk in chunks])
        return cls.from_csr(dense, tokens, chunks[0].n_features)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def to_token_csr(self) -> Any:
        """Return the `(n_rows, n_features)` indicators, which are 0 for the dense features."""
        ones = np.ones(len(self.indices), np.uint8)
        return SparseFeatures(self.indptr, self.indices, ones, self.n_features).to_csr()

    def take_rows(self, rows: Array) -> Self:
        dense = {index: take_feature_rows(feature, rows) for index, feature in self.dense.items()}
        return self.from_csr(dense, self.to_token_csr()[rows], self.n_features)

    def map_arrays(self, transform: Callable[[Array], Array]) -> Self:
        dense = {
            index: (transform(values), None if mask is None else transform(mask))
            for index, (values, mask) in self.dense.items()
        }
        return type(self)(dense, transform(self.indptr), transform(self.indices), self.n_features)

    def __len__(self) -> int:
        return self.n_features

    def __iter__(self) -> Iterator[EncodedFeature]:
        return map(self.__getitem__, range(self.n_features))

    def __getitem__(self, index: int) -> EncodedFeature:
        if index in self.dense:
            return self.dense[index]
        start, stop = self._token_csc.indptr[[index, index + 1]]
        values = np.zeros(self.n_rows, np.uint8)
        values[self._token_csc.indices[start:stop]] = 1
        return values, None

    @cached_property
    def _token_csc(self) -> Any:
        return self.to_token_csr().tocsc()


type FeatureList = list[EncodedFeature] | MixedFeatures
type FeatureMatrix = Array | FeatureList | SparseFeatures

NATIVE_DTYPES = frozenset(map(np.dtype, ["f4", "f8", "u1", "i4", "i8", "u8"]))
# The largest sparse matrix, in rows times features, that `split_features` converts to dense.
_MAX_DENSIFIED_SIZE = 1 << 28


def is_numeric_array(value: object) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def is_string_array(value: object) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "STU"


def parse_numeric_strings(column: Any) -> Any:
    """Parse a string array if all of it is numeric. NumPy coerces mixed-type rows to strings."""
    if is_string_array(column):
        for dtype in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                return column.astype(dtype)
    return column


def convert_dense_matrix(matrix: Array) -> FeatureMatrix:
    """Convert a numeric 2D array, which may be a masked array."""
    values = to_native_dtype(np.ma.getdata(matrix))
    if np.ma.is_masked(matrix):
        masks = _normalize_booleans(np.ascontiguousarray(np.ma.getmaskarray(matrix).T))
        return list(zip(values.T, masks, strict=True))
    return values


def convert_sparse_matrix(matrix: Any) -> SparseFeatures:
    """Convert any SciPy sparse matrix or array, without modifying it."""
    if matrix.ndim != 2:
        raise ValueError(f"X must be 2-dimensional, but is sparse with shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X is sparse with dtype {matrix.dtype}")
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    indptr = np.ascontiguousarray(csr.indptr, np.int64)
    indices = np.ascontiguousarray(csr.indices, np.int32)
    return SparseFeatures(indptr, indices, to_native_dtype(csr.data), csr.shape[1])


def split_features(features: FeatureMatrix) -> FeatureList:
    """Return one dense array per feature. A dense matrix is not copied."""
    if isinstance(features, SparseFeatures):
        if count_rows(features) * features.n_features > _MAX_DENSIFIED_SIZE:
            raise ValueError(
                f"this operation needs dense features, and a sparse X of {count_rows(features):,} "
                f"rows by {features.n_features:,} columns is too large to convert; pass fewer rows "
                "or columns"
            )
        return split_features(features.to_csr().toarray("F"))
    return (
        [(values, None) for values in features.T] if isinstance(features, np.ndarray) else features
    )


def get_dense_features(features: FeatureMatrix) -> dict[int, EncodedFeature]:
    """Return each feature that is not a token, by index."""
    if isinstance(features, MixedFeatures):
        return features.dense
    return dict(enumerate(split_features(features)))


def replace_features(
    features: FeatureMatrix, overrides: Mapping[int, EncodedFeature]
) -> FeatureList:
    """Return `features` with the `overrides`, by index, of features that are not tokens."""
    dense = {**get_dense_features(features), **overrides}
    if isinstance(features, MixedFeatures):
        return replace(features, dense=dense)
    return list(dense.values())


def take_submatrix(features: FeatureMatrix, indices: Sequence[int], rows: Array) -> FeatureList:
    """Return `rows` of the features at the ascending `indices`."""
    available = get_dense_features(features)
    dense = {
        position: take_feature_rows(available[index], rows)
        for position, index in enumerate(indices)
        if index in available
    }
    if not isinstance(features, MixedFeatures) or len(dense) == len(indices):
        return list(dense.values())
    return MixedFeatures.from_csr(dense, features.to_token_csr()[rows][:, indices], len(indices))


def compute_present_mask(feature: EncodedFeature, *, is_categorical: bool) -> Array:
    """Return a mask of the values that are not missing."""
    values, missing_mask = feature
    is_present = values >= 0 if is_categorical else values == values
    return np.asarray(is_present if missing_mask is None else is_present & ~missing_mask)


def take_feature_rows(feature: EncodedFeature, row_indices: Array) -> EncodedFeature:
    values, missing_mask = feature
    return values[row_indices], None if missing_mask is None else missing_mask[row_indices]


def concatenate_feature(chunks: Sequence[EncodedFeature]) -> EncodedFeature:
    """Concatenate the row chunks of one feature."""
    values = np.concatenate([values for values, _ in chunks])
    if all(mask is None for _, mask in chunks):
        return values, None
    masks = [np.zeros(len(chunk), bool) if mask is None else mask for chunk, mask in chunks]
    return values, np.concatenate(masks)


def count_rows(features: FeatureMatrix) -> int:
    if isinstance(features, SparseFeatures | MixedFeatures):
        return len(features.indptr) - 1
    return len(features[0][0] if isinstance(features, list) else features)


def to_native_dtype(array: Array) -> Array:
    """Return an aligned array of one of `NATIVE_DTYPES`. Any conversion is lossless."""
    if array.dtype in NATIVE_DTYPES and array.flags.aligned:
        return array
    kind, itemsize = array.dtype.kind, array.dtype.itemsize
    if kind == "b":
        return _normalize_booleans(array).view(np.uint8)
    if kind == "f" and itemsize > 8:
        with np.errstate(over="ignore"):
            converted = array.astype(np.float64)
        if not np.array_equal(converted, array, equal_nan=True):
            raise ValueError(
                f"X holds {array.dtype} values that float64 cannot represent; convert it first"
            )
        return converted
    dtype = array.dtype.newbyteorder("=")
    if dtype not in NATIVE_DTYPES:
        dtype = np.dtype("f4" if kind == "f" else "i4" if itemsize < 4 else "i8")
    return np.require(array, dtype, "A")


def _normalize_booleans(array: Array) -> Array:
    """Return `array` with each true byte equal to 1. Pillow, for example, stores 255."""
    as_bytes = array.view(np.uint8)
    return array if as_bytes.max(initial=0) <= 1 else np.not_equal(as_bytes, 0)
