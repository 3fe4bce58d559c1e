"""Predictions of a `Pipeline` after a column of its raw input is set to a constant."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..._data._column import Column
from ..._data._frames import is_library_instance, to_frame
from ..._data._matrix import EncodedFeature, split_features
from ..._data._schema_inference import infer_schema
from ..._estimators._log_target import LogTargetRegressor
from ..._utils._typing import Floats
from .._model_input import create_row_selection
from ._steps import get_inner_model


def find_raw_columns(X: Any, keys: list[Any]) -> list[tuple[int, Column, EncodedFeature]] | None:
    """Return the index, encoding and first feature of each column; `None` if `X` lacks one."""
    with suppress(ValueError, TypeError):  # The input of a vectorizer is not a table.
        schema, matrix = infer_schema(X)
        indices = [schema.get_column_index(key) for key in keys]
        features = split_features(matrix)
        return [(i, schema.columns[i], features[schema.feature_offsets[i]]) for i in indices]
    return None


def predict_outputs(model: Any, table: Any) -> Floats:
    """Return `(n_rows, n_outputs)` predictions or probabilities for a transformed `table`."""
    inner = get_inner_model(model)
    state = inner._get_state()
    selection = create_row_selection(state, state.schema.encode_table(table, inner))
    outputs: Floats = selection.predict(inner._create_context(""))
    if state.kind is not None:
        outputs = state.kind.convert_outputs(outputs)
    return model.from_log(outputs) if isinstance(model, LogTargetRegressor) else outputs


def fill_column(X: Any, index: int, value: Any) -> Any:
    """Return a copy of `X` with `value` in every row of one column. `X` is not modified."""
    value = value.item() if isinstance(value, np.number | np.str_) else value
    if is_library_instance(X, "pandas", "DataFrame"):
        import pandas

        dtype, table = X.dtypes.iloc[index], X.copy(deep=False)
        is_number = dtype.kind in "biuf"
        table.isetitem(index, pandas.Series(value, X.index, None if is_number else dtype))
        return table
    if isinstance(X, Mapping):
        return {**X, list(X)[index]: [value] * to_frame(X).n_rows}
    if issparse(X):
        table = X.astype(float).tolil()
        table[:, index] = value
        return table.tocsr()
    if isinstance(X, np.ndarray | list | tuple):
        is_numeric = np.asarray(X).dtype.kind in "biuf"
        table = np.array(X, np.result_type(np.asarray(X), value) if is_numeric else object)
        table[:, index] = value
        return table
    import polars

    table = polars.DataFrame(X)
    name, dtype = list(table.schema.items())[index]
    literal = polars.lit(value.item() if isinstance(value, np.generic) else value)
    return table.with_columns((literal if dtype.is_numeric() else literal.cast(dtype)).alias(name))
