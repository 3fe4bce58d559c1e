"""How rare each category and each missing value is in an isolation forest's training data.

A random threshold cannot isolate a value that has no position on an axis. Two things make up for
that. Trees split a categorical column on the logarithm of the category's frequency. And a row's
path length is multiplied by a factor below 1 for each value that is improbable in the whole table.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data._matrix import FeatureMatrix, MixedFeatures, SparseFeatures, count_rows, split_features
from .._data._schema import Schema
from .._serialization._records import Storable, StoredAs
from .._utils._typing import Array, Floats

# A value is improbable if fewer than this fraction of rows have any value that is as rare.
_MAX_IMPROBABLE_FRACTION = 0.05
# With this exponent, a value in 1% of the rows scores like the outer 1% of a normal distribution.
_FACTOR_EXPONENT = 0.2
# Categories of at least this frequency get distinct coordinates even if their frequencies are
# equal, so that trees can isolate a rare combination of frequent categories.
_MIN_DISTINCT_FREQUENCY = 1 / 256
_MAX_COORDINATE_SHIFT = 0.5
# A category's index in a lookup table is its code plus this. Index 0 is unseen, and 1 is missing.
_CODE_OFFSET = -_core.UNSEEN_CODE


@dataclass(frozen=True, eq=False)
class CategoryRarity(Storable, stored_as="CategoryRarity"):
    """The lookup tables of one column."""

    #: The values that trees split on; `None` for an ordered column, where those are the codes.
    coordinates: Annotated[Floats | None, StoredAs("coordinates")]
    factors: Annotated[Floats, StoredAs("factors")]


@dataclass(frozen=True, eq=False)
class TableRarity(Storable, stored_as="TableRarity"):
    """The coordinates of categories, and the path length factors of all values."""

    #: The index of each column's first feature.
    feature_indices: Annotated[Array, StoredAs("feature_indices")]
    #: `(2, n_columns)`: the factor of a present value, and of a missing value.
    missing_factors: Annotated[Floats, StoredAs("missing_factors")]
    #: By column index.
    categories: Annotated[dict[int, CategoryRarity], StoredAs("categories")]

    def matches_schema(self, schema: Schema) -> bool:
        """Return whether the tables have the shapes that `schema` requires, and valid factors."""
        sizes = _count_categories(schema)
        factors = [self.missing_factors, *(each.factors for each in self.categories.values())]
        return (
            self.feature_indices.dtype.kind == "i"
            and np.array_equal(self.feature_indices, schema.feature_offsets[:-1])
            and self.missing_factors.shape == (2, len(schema))
            and self.categories.keys() == sizes.keys()
            and all(
                table is None or table.shape == (sizes[column] + _CODE_OFFSET,)
                for column, rarity in self.categories.items()
                for table in (rarity.coordinates, rarity.factors)
            )
            and all(((each > 0) & (each <= 1)).all() for each in factors)
        )

    def build_tree_input(self, features: FeatureMatrix) -> FeatureMatrix:
        """Replace each unordered category code with its coordinate, and each token with 0."""
        if isinstance(features, MixedFeatures):
            constant = np.zeros(features.n_rows, np.uint8), None
            features = [features.dense.get(index, constant) for index in range(len(features))]
        if not self.categories:
            return features
        result = list(split_features(features))
        for column, rarity in self.categories.items():
            if rarity.coordinates is not None:
                index = self.feature_indices[column]
                result[index] = rarity.coordinates[_get_table_indices(result[index][0])], None
        return result

    def generate_factors(self, features: FeatureMatrix) -> Iterator[tuple[int, Floats]]:
        """Yield a column index and each row's factor. A column of only ones may be omitted."""
        present_factors, missing_factors = self.missing_factors
        is_relevant = (present_factors < 1) | (missing_factors < 1)
        is_relevant[list(self.categories)] = False
        masks = dict(_generate_missing_masks(features, self.feature_indices, is_relevant))
        for column in sorted({*masks, *np.flatnonzero(is_relevant & (present_factors < 1))}):
            mask = masks.get(column, np.zeros(count_rows(features), bool))
            yield column, np.where(mask, missing_factors[column], present_factors[column])
        split = split_features(features) if self.categories else []
        for column, rarity in self.categories.items():
            table = rarity.factors * present_factors[column]
            table[_CODE_OFFSET - 1] = missing_factors[column]
            yield column, table[_get_table_indices(split[self.feature_indices[column]][0])]


def compute_table_rarity(
    schema: Schema, features: FeatureMatrix, weights: Floats | None
) -> TableRarity:
    """Measure the weighted frequencies of the training table's categories and missing values."""
    n_rows = count_rows(features) if weights is None else np.count_nonzero(weights)
    weights = None if weights is None else weights / weights.max()
    total_weight = n_rows if weights is None else weights.sum()
    category_counts, feature_indices = _count_categories(schema), schema.feature_offsets[:-1]
    missing_rates = np.zeros(len(schema))
    is_numeric = np.ones(len(schema), bool)
    is_numeric[list(category_counts)] = False
    for column, mask in _generate_missing_masks(features, feature_indices, is_numeric):
        weight = np.count_nonzero(mask) if weights is None else weights[mask].sum()
        missing_rates[column] = min(1.0, weight / total_weight)

    frequencies, tails, coordinates = {}, {}, {}
    split = split_features(features) if category_counts else []
    for column, count in category_counts.items():
        indices = _get_table_indices(split[feature_indices[column]][0])
        row_counts = np.bincount(
            indices if weights is None else indices[weights > 0], None, count + _CODE_OFFSET
        )
        totals = row_counts if weights is None else np.bincount(indices, weights, len(row_counts))
        frequencies[column] = frequency = totals / total_weight
        if schema.columns[column].kind == "categorical":
            coordinates[column] = _compute_coordinates(frequency, row_counts)
        missing_rates[column], frequency[_CODE_OFFSET - 1] = (
            min(1.0, frequency[_CODE_OFFSET - 1]),
            0,
        )
        tails[column] = tail = _sum_up_to(frequency, frequency)(frequency)
        # Good-Turing: a new category is as probable as all those that occurred once.
        tail[row_counts == 0] = tail[row_counts == 1].max(initial=0)

    missing_frequencies = np.stack([1 - missing_rates, missing_rates])
    missing_tails = np.where(missing_frequencies < 0.5, missing_frequencies, 1.0)
    # Among many columns, some value of a row is often rare. So a value is scored by the expected
    # number of values in a row whose tail probabilities are at most its own.
    get_expected_count = _sum_up_to(
        np.concatenate([missing_tails.ravel(), *tails.values()]),
        np.concatenate([missing_frequencies.ravel(), *frequencies.values()]),
    )

    def compute_factors(tail: Floats) -> Floats:
        ratios = (get_expected_count(tail) + 1 / (n_rows + 1)) / _MAX_IMPROBABLE_FRACTION
        return _map_unique(lambda ratio: min(1.0, ratio**_FACTOR_EXPONENT), ratios)

    categories = {
        column: CategoryRarity(coordinates.get(column), compute_factors(tail))
        for column, tail in tails.items()
    }
    return TableRarity(feature_indices, compute_factors(missing_tails), categories)


def _compute_coordinates(frequencies: Floats, row_counts: Array) -> Floats:
    # A category that never occurred is placed just below the rarest.
    floor = frequencies[frequencies > 0].min() / 2
    coordinates = _map_unique(math.log, np.where(frequencies > 0, frequencies, max(floor, 5e-324)))
    frequent = np.flatnonzero((frequencies >= _MIN_DISTINCT_FREQUENCY) & (row_counts > 1))
    ascending = frequent[frequencies[frequent].argsort(kind="stable")]
    coordinates[ascending] += np.linspace(0, _MAX_COORDINATE_SHIFT, len(frequent) + 1)[1:]
    return coordinates


def _sum_up_to(keys: Floats, values: Floats) -> Callable[[Floats], Floats]:
    """Return a function that sums the `values` whose keys are at most its argument."""
    order = keys.argsort(kind="stable")
    sorted_keys, sums = keys[order], np.concatenate([[0], values[order].cumsum()])
    return lambda limits: np.asarray(sums[sorted_keys.searchsorted(limits, "right")])


def _map_unique(function: Callable[[float], float], values: Floats) -> Floats:
    """Apply a scalar function, since NumPy's `log` and `pow` can depend on the vector width."""
    unique, inverse = np.unique(values, return_inverse=True)
    return np.array(list(map(function, unique.tolist())))[inverse]


def _count_categories(schema: Schema) -> dict[int, int]:
    """Return the number of categories of each categorical or ordered column."""
    return {
        column: encoder.n_categories
        for column, encoder in sorted(schema._encoders.items())
        if encoder.kind in ("categorical", "ordered")
    }


def _get_table_indices(codes: Array) -> Array:
    # The codes of a single row are floats, with NaN for a missing value.
    if codes.dtype.kind == "f":
        codes = np.nan_to_num(codes, nan=-1)
    return np.add(codes, _CODE_OFFSET, dtype=np.intp, casting="unsafe")


def _generate_missing_masks(
    features: FeatureMatrix, feature_indices: Array, is_selected: NDArray[np.bool_]
) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Yield each selected non-categorical column that has a missing value, and its mask."""
    columns, indices = np.flatnonzero(is_selected), feature_indices[is_selected]
    if isinstance(features, list | MixedFeatures):
        for column, index in zip(columns.tolist(), indices.tolist(), strict=True):
            values, mask = features[index]
            if _has_nan(values):
                mask = np.isnan(values) if mask is None else mask | np.isnan(values)
            if mask is not None and mask.any():
                yield column, mask
        return
    if not _has_nan(features.data if isinstance(features, SparseFeatures) else features):
        return
    if isinstance(features, SparseFeatures):
        is_nan = features._replace(data=np.isnan(features.data)).to_csr().tocsc()[:, indices]
        for position in np.flatnonzero(is_nan.sum(axis=0)):
            yield int(columns[position]), is_nan[:, [position]].toarray().ravel()
        return
    is_nan = np.isnan(features)
    for position in np.flatnonzero(is_nan.any(axis=0)[indices]):
        yield int(columns[position]), is_nan[:, indices[position]]


def _has_nan(values: Array) -> bool:
    return values.dtype.kind == "f" and math.isnan(values.min(initial=0))
