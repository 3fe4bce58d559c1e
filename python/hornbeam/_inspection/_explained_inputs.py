"""Copies and formats the input values that an explanation displays."""

import numpy as np

from .._data._column import Column
from .._data._matrix import (
    EncodedFeature,
    FeatureMatrix,
    compute_present_mask,
    count_rows,
    split_features,
    take_feature_rows,
)
from .._data._schema import Schema
from .._utils._formatting import format_value


def copy_first_features(matrix: FeatureMatrix, schema: Schema) -> FeatureMatrix:
    """Copy the first feature of each column, since `matrix` may share memory with `X`."""
    first_features = schema.feature_offsets[:-1]
    if isinstance(matrix, np.ndarray):
        return matrix.copy() if matrix.shape[1] == len(schema) else matrix[:, first_features]
    features, rows = split_features(matrix), np.arange(count_rows(matrix))
    return [take_feature_rows(features[index], rows) for index in first_features]


def format_encoded_values(column: Column, encoded: EncodedFeature) -> list[str]:
    is_present = compute_present_mask(encoded, is_categorical=bool(column.levels))
    placeholders = np.where(column.is_unseen(encoded), "unseen category", "missing").tolist()
    return [
        format_value(column.decode(value), 6) if has_value else placeholder
        for value, has_value, placeholder in zip(
            encoded[0].tolist(), is_present, placeholders, strict=True
        )
    ]
