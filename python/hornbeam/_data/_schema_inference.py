"""Schema inference, which also encodes the training table in the same pass."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from .. import _core
from .._utils._exceptions import ColumnError
from .._utils._execution import ExecutionContext
from .._utils._names import check_unique_names, find_column_index, generate_column_names
from .._utils._typing import Array
from ._column import ColumnName
from ._frames import Frame, is_scalar, to_frame
from ._matrix import (
    EncodedFeature,
    FeatureMatrix,
    convert_dense_matrix,
    is_numeric_array,
    is_string_array,
    parse_numeric_strings,
    to_native_dtype,
)
from ._schema import EncodedTable, Schema
from ._text import assemble_features

type CategoricalFeatures = Literal["from_dtype"] | Collection[Any] | None
type TextFeatures = Literal["auto"] | Collection[Any] | None


def infer_schema(
    X: Any,
    categorical_features: CategoricalFeatures = "from_dtype",
    n_jobs: int | None = None,
    text_features: TextFeatures = "auto",
) -> tuple[Schema, FeatureMatrix]:
    """Return the schema and the encoded features of a training table."""
    if isinstance(X, EncodedTable):
        return X
    frame = to_frame(X)
    _check_shape(frame)
    labels = None if frame.names is None else list(map(_normalize_name, frame.names))
    if labels is not None:
        check_unique_names(map(str, labels))
    categorical_indices = _resolve_columns(
        "categorical_features", categorical_features, "from_dtype", frame
    )
    text_indices = _resolve_columns("text_features", text_features, "auto", frame)
    if conflicts := categorical_indices & text_indices:
        name = (labels or generate_column_names(frame.n_columns))[min(conflicts)]
        raise ColumnError(f"column {name!r} is in both categorical_features and text_features")
    declared_indices = categorical_indices | text_indices
    if frame.sparse is not None:
        if declared_indices:
            parameter = "categorical_features" if categorical_indices else "text_features"
            raise ValueError(f"{parameter} cannot apply to a sparse matrix")
        return Schema(frame.n_columns, None, {}), frame.sparse
    if is_numeric_array(frame.matrix) and not declared_indices:
        return Schema(frame.n_columns, None, {}), convert_dense_matrix(frame.matrix)

    # Numeric arrays pass through. The core encodes all other columns in one parallel call.
    features_by_column: list[list[EncodedFeature]] = [[]] * frame.n_columns
    pending_indices, pending_columns = [], []
    for index, name in enumerate(labels or generate_column_names(frame.n_columns)):
        raw_column, is_declared = frame.get_column(index), index in declared_indices
        if not is_declared and is_string_array(frame.matrix):
            raw_column = parse_numeric_strings(raw_column)
        if not is_declared and is_numeric_array(raw_column) and not _is_all_nan(raw_column):
            features_by_column[index] = [(to_native_dtype(raw_column), None)]
        else:
            pending_indices.append(index)
            pending_columns.append((name, raw_column))
    categorical_mask = [index in categorical_indices for index in pending_indices]
    is_text = [
        None if isinstance(text_features, str) else index in text_indices
        for index in pending_indices
    ]
    context = ExecutionContext(n_jobs)
    results = _core.fit_encode_columns(pending_columns, categorical_mask, context, is_text)
    encoders, text_columns = {}, {}
    for index, column, (encoder, features) in zip(
        pending_indices, pending_columns, results, strict=True
    ):
        features_by_column[index] = features
        if not encoder.is_passthrough:
            encoders[index] = encoder
        if encoder.kind == "text":
            text_columns[index] = (*column, encoder)
    schema = Schema(frame.n_columns, labels, encoders)
    return schema, assemble_features(features_by_column, text_columns, context)


def _check_shape(frame: Frame) -> None:
    shape = (frame.n_rows, frame.n_columns)
    for count, noun in zip(shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X has 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")
    limits = (_core.MAX_ROWS, _core.MAX_FEATURES)
    for count, limit, noun in zip(shape, limits, ("rows", "columns"), strict=True):
        if count > limit:
            raise ValueError(f"X has {count:,} {noun}; the limit is {limit:,}")


def _normalize_name(name: Any) -> ColumnName:
    return int(name) if type(name) is int or isinstance(name, np.integer) else str(name)


def _is_all_nan(values: Array) -> bool:
    return bool(values[0] != values[0] and np.isnan(values).all())


def _resolve_columns(parameter: str, value: Any, default: str, frame: Frame) -> set[int]:
    """Convert column names, column indices or a boolean mask to a set of column indices."""
    if value is None or (isinstance(value, str) and value == default):
        return set()
    if is_scalar(value):
        raise ValueError(
            f"{parameter} must be {default!r} or a list of column names, indices or "
            f"booleans, not {value!r}"
        )
    items = list(value)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != frame.n_columns:
            raise ValueError(
                f"{parameter} is a mask of {len(items)} columns, but X has {frame.n_columns}"
            )
        return set(np.flatnonzero(items).tolist())
    names = frame.names or generate_column_names(frame.n_columns)
    try:
        return {find_column_index(names, item) for item in items}
    except ColumnError as error:
        raise ColumnError(f"in {parameter}, {error}") from None
