"""The dense matrix that an imputer's forests read, and its relation to the table's features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from .._data._matrix import EncodedFeature, FeatureList, compute_present_mask, take_feature_rows
from .._data._schema import Schema
from .._serialization._records import Storable, StoredAs
from .._utils._memory import check_memory
from .._utils._typing import Array, Codes, Floats

type Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class MatrixLayout(Storable, stored_as="ImputerLayout"):
    """The features and categories of `schema` that the matrix has."""

    schema: Annotated[Schema, StoredAs("schema")]
    #: The ascending indices of the features, which are all but some tokens of each text column.
    feature_indices: Annotated[Codes, StoredAs("feature_indices")]
    #: For each column, the ascending codes of the categories; `None` if it has no categories.
    category_codes: Annotated[list[Codes | None], StoredAs("category_codes")]

    @cached_property
    def offsets(self) -> list[int]:
        """Column `i` of the table is `offsets[i]:offsets[i + 1]` in each row of the matrix."""
        return list(self.feature_indices.searchsorted(self.schema.feature_offsets).tolist())

    @cached_property
    def category_counts(self) -> list[int | None]:
        """The number of unordered categories of each feature of the matrix, or `None`."""
        counts: list[int | None] = [None] * len(self.feature_indices)
        for column, codes, offset in zip(
            self.schema, self.category_codes, self.offsets, strict=False
        ):
            if codes is not None and column.kind == "categorical":
                counts[offset] = len(codes)
        return counts

    def get_slice(self, column: int) -> slice:
        return slice(*self.offsets[column : column + 2])

    def build_matrix(self, features: FeatureList, rows: Array | None) -> Floats:
        """Copy `rows` of `features` to a row-major matrix, with NaN for a missing value.

        A category becomes its index in `category_codes`, or NaN if it is not among them.
        """
        shape = len(features[0][0] if rows is None else rows), len(self.feature_indices)
        subject = f"imputing {shape[0]:,} rows by {shape[1]:,} features"
        # Training and prediction each copy the rows that they read.
        check_memory(3 * 8 * shape[0] * shape[1], subject, "Pass fewer rows.")
        matrix = np.empty(shape)
        for position, index in enumerate(self.feature_indices.tolist()):
            feature = features[index] if rows is None else take_feature_rows(features[index], rows)
            matrix[:, position] = self._convert_feature(feature, self.schema.sources[index])
        for index, column in enumerate(self.schema):
            if column.kind == "text":
                matrix[np.isnan(matrix[:, self.offsets[index]]), self.get_slice(index)] = np.nan
        return matrix

    def _convert_feature(self, feature: EncodedFeature, column: int) -> Array:
        values, codes = feature[0], self.category_codes[column]
        is_present = compute_present_mask(feature, is_categorical=codes is not None)
        if codes is not None:
            index_by_code = np.full(len(self.schema.columns[column].levels), np.nan)
            index_by_code[codes] = np.arange(len(codes))
            values = index_by_code.take(values, mode="clip")
        return np.where(is_present, values, np.nan)

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        schema, indices = self.schema, self.feature_indices
        has_valid_features = (
            np.array_equal(indices, np.intersect1d(indices, np.arange(len(schema.sources))))
            and np.isin(schema.feature_offsets[:-1], indices).all()
        )
        has_valid_codes = len(self.category_codes) == len(schema) and all(
            not column.levels
            if codes is None
            else codes.ndim == 1 and (codes < len(column.levels)).all()
            for column, codes in zip(schema, self.category_codes, strict=True)
        )
        if not (has_valid_features and has_valid_codes):
            raise ValueError("its imputer's features do not match its columns")


def find_missing_values(schema: Schema, features: FeatureList) -> Mask:
    """Return a `(n_rows, n_columns)` mask. An unseen category is observed, not missing."""
    first_features = [features[index] for index in schema.feature_offsets[:-1]]
    masks = [
        column.is_missing(feature) & ~column.is_unseen(feature)
        for column, feature in zip(schema, first_features, strict=True)
    ]
    return np.array(masks).T
