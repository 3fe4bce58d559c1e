"""Features that are computed from a table's own, and appended to them."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from ..._data._matrix import (
    FeatureMatrix,
    MixedFeatures,
    get_dense_features,
    split_features,
)
from ..._serialization._records import Storable, StoredAs
from ..._utils._typing import Array, Codes, Floats

type Keys = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class FeatureSubset(Storable, stored_as="FeatureSubset"):
    """Some dense features of a table, which are read as floats."""

    indices: Annotated[Codes, StoredAs("indices")]
    is_categorical: Annotated[NDArray[np.bool_], StoredAs("is_categorical")]

    def read_values(self, matrix: FeatureMatrix) -> Floats:
        """Return `(n_rows, n_indices)` values, with NaN if missing or an unseen category."""
        if isinstance(matrix, np.ndarray):
            values = matrix[:, self.indices].astype(np.float64, copy=False)
        else:
            dense = get_dense_features(matrix)
            features = [dense[index] for index in self.indices.tolist()]
            values = np.array([values for values, _ in features], np.float64).T
            for column, (_, missing_mask) in zip(values.T, features, strict=True):
                if missing_mask is not None:
                    column[missing_mask] = np.nan
        values[self.is_categorical & (values < 0)] = np.nan
        return values

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        if self.indices.ndim != 1 or self.indices.shape != self.is_categorical.shape:
            raise ValueError("the arrays of its feature subset have different shapes")


@dataclass(frozen=True, eq=False)
class FeatureGenerator(Storable):
    """Computes features from `inputs`."""

    inputs: Annotated[FeatureSubset, StoredAs("inputs")]
    #: `(n_generated, n_inputs)`: the fraction of each generated feature's contribution or
    #: importance that is attributed to each input. Each row sums to 1.
    attribution: Annotated[Floats, StoredAs("attribution")]

    def generate_features(self, matrix: FeatureMatrix) -> Array:
        """Return `(n_rows, n_generated)` values."""
        raise NotImplementedError

    @property
    def category_counts(self) -> list[int | None]:
        """The category count of each generated feature; `None` for a numeric one."""
        return [None] * len(self.attribution)

    def extend_matrix(self, matrix: FeatureMatrix) -> FeatureMatrix:
        return append_features(matrix, self.generate_features(matrix))

    def _has_valid_shapes(self, generated_count: int, input_count: int) -> bool:
        raise NotImplementedError

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        shape = (len(self.attribution), len(self.inputs.indices))
        if not (self.attribution.shape == shape and self._has_valid_shapes(*shape)):
            raise ValueError("the arrays of its generated features have inconsistent shapes")


@dataclass(frozen=True, eq=False)
class ArithmeticFeatures(FeatureGenerator, stored_as="ArithmeticFeatures"):
    """The sum, difference, product and ratio of pairs of numeric features."""

    #: `(2, n_pairs)` positions in `inputs`.
    pairs: Annotated[Codes, StoredAs("pairs")]
    #: The divisor of each input in sums and differences.
    scales: Annotated[Floats, StoredAs("scales")]

    def generate_features(self, matrix: FeatureMatrix) -> Array:
        with np.errstate(all="ignore"):  # Trees accept infinities and NaN.
            left, right = (self.inputs.read_values(matrix) / self.scales).T[self.pairs]
            return np.concatenate([left + right, left - right, left * right, left / right]).T

    def _has_valid_shapes(self, generated_count: int, input_count: int) -> bool:
        return (
            self.pairs.shape == (2, generated_count / 4)
            and self.scales.shape == (input_count,)
            and bool((self.pairs < input_count).all())
        )


@dataclass(frozen=True, eq=False)
class CategoryPairs(FeatureGenerator, stored_as="CategoryPairs"):
    """A categorical feature for each pair of categorical inputs."""

    #: `(2, n_pairs)` positions in `inputs`.
    pairs: Annotated[Codes, StoredAs("pairs")]
    #: The category count of each input, plus 1 for a missing or unseen value.
    code_counts: Annotated[Codes, StoredAs("code_counts")]

    @property
    def category_counts(self) -> list[int | None]:
        return list(self.code_counts[self.pairs].prod(axis=0).tolist())

    def generate_features(self, matrix: FeatureMatrix) -> Array:
        left, right = np.fmax(self.inputs.read_values(matrix) + 1, 0).T[self.pairs]
        return np.asarray(left.T * self.code_counts[self.pairs[1]] + right.T, np.int32)

    def _has_valid_shapes(self, generated_count: int, input_count: int) -> bool:
        return (
            self.pairs.shape == (2, generated_count)
            and self.code_counts.shape == (input_count,)
            and bool((self.pairs < input_count).all())
        )


@dataclass(frozen=True, eq=False)
class TargetStatistics(FeatureGenerator, stored_as="TargetStatistics"):
    """The training rows' count and smoothed mean target, by combination of discrete values."""

    #: `(n_combinations, n_inputs)`: 1 for the inputs of each combination, and 0 for the others.
    combinations: Annotated[NDArray[np.uint64], StoredAs("combinations")]
    #: The sorted `hash_combinations` of the training rows.
    keys: Annotated[NDArray[np.uint64], StoredAs("keys")]
    #: `(n_keys, n_statistics)`. Every statistic of an unknown key is 0.
    statistics: Annotated[NDArray[np.float32], StoredAs("statistics")]

    def generate_features(self, matrix: FeatureMatrix) -> Array:
        keys = hash_combinations(self.inputs.read_values(matrix), self.combinations)
        positions = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        is_known = self.keys[positions] == keys
        return flatten_statistics(np.where(is_known[..., None], self.statistics[positions], 0))

    def _has_valid_shapes(self, generated_count: int, input_count: int) -> bool:
        return (
            self.combinations.shape[1:] == (input_count,)
            and self.statistics.shape
            == (*self.keys.shape, generated_count / len(self.combinations))
            and self.keys.ndim == 1 <= len(self.keys)
        )


def hash_combinations(values: Floats, combinations: NDArray[np.uint64]) -> Keys:
    """Return a `(n_combinations, n_rows)` hash of each combination's inputs and their values."""
    # Equal values need equal bits: -0.0 becomes 0.0, and every NaN the same one.
    hashes = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    hashes = hashes + np.arange(1, values.shape[1] + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64.
        hashes = (hashes ^ (hashes >> shift)) * multiplier
    return np.asarray(combinations @ (hashes ^ (hashes >> 31)).T)


def flatten_statistics(statistics: Array) -> Array:
    """Convert `(n_combinations, n_rows, n_statistics)` to `(n_rows, n_generated)`."""
    combination_count, row_count, width = statistics.shape
    return statistics.transpose(0, 2, 1).reshape(combination_count * width, row_count).T


def append_features(matrix: FeatureMatrix, generated: Array) -> FeatureMatrix:
    """Return the features of `matrix`, followed by the columns of `generated`."""
    if isinstance(matrix, np.ndarray) and matrix.dtype == np.float64 and len(matrix) == 1:
        return np.concatenate([matrix, generated], axis=1)  # A list is much slower for one row.
    features = split_features(matrix)
    appended = [(column, None) for column in generated.T]
    if isinstance(features, MixedFeatures):
        dense = features.dense | dict(enumerate(appended, len(features)))
        n_features = len(features) + len(appended)
        return MixedFeatures(dense, features.indptr, features.indices, n_features)
    return [*features, *appended]
