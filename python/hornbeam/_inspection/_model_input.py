"""Helpers for passing a table to a fitted model.

A column belongs to the user's table. A feature is an input of the trees: a date column expands to
several features, and any other column to one.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _core
from .._data._column import Column
from .._data._matrix import EncodedFeature, FeatureMatrix, compute_present_mask
from .._data._schema import Schema
from .._estimators._base import BaseTreeModel
from .._model._model_support import check_model_operation
from .._model._state import FittedState
from .._model._weighted._ensemble import WeightedEnsemble
from .._model._weighted._rows import take_matrix_rows
from .._model._weighted._selection import WeightedRowSelection
from .._utils._typing import Codes, Floats
from .._utils._validation import check_optional_integer


def get_fitted_state(model: Any, operation: str | None = None) -> FittedState:
    """Return the state of `model`. A model with a `ModelKind` must list `operation`."""
    check_model_operation(model, operation)
    if not isinstance(model, BaseTreeModel):
        attributes = [name for name in ("best_estimator_", "estimator_") if hasattr(model, name)]
        hint = f"; pass its {attributes[0]} attribute" if attributes else ""
        raise TypeError(f"model must be a hornbeam estimator, not {type(model).__name__}{hint}")
    return model._get_state()


def create_row_selection(
    state: FittedState,
    matrix: FeatureMatrix,
    rows: Codes | None = None,
    offsets: Floats | None = None,
) -> _core.RowSelection:
    """Bind `rows` of `matrix`, or all rows for `None`, to the model's trees."""
    if isinstance(state.ensemble, WeightedEnsemble):
        return WeightedRowSelection(state.ensemble, take_matrix_rows(matrix, rows))
    return _core.RowSelection(state.ensemble, matrix, rows, offsets)


def check_not_empty(n_rows: int) -> None:
    if n_rows == 0:
        raise ValueError("X has no rows")


def sample_rows(n_rows: int, max_rows: int | None, seed: int = 0) -> tuple[Codes, tuple[str, ...]]:
    """Return at most `max_rows` sorted row indices, and a note if they are a sample."""
    check_optional_integer("max_rows", max_rows, 1)
    check_not_empty(n_rows)
    if max_rows is None or n_rows <= max_rows:
        return np.arange(n_rows, dtype=np.uint32), ()
    rows = np.sort(np.random.default_rng(seed).choice(n_rows, max_rows, replace=False))
    note = f"A random sample of {max_rows:,} of the {n_rows:,} rows; max_rows=None uses all."
    return rows.astype(np.uint32), (note,)


def get_feature_indices(schema: Schema, columns: Iterable[int]) -> list[int]:
    """Return the indices of the features that `columns` expand to."""
    offsets = schema.feature_offsets
    return [index for column in columns for index in range(offsets[column], offsets[column + 1])]


def convert_to_floats(column: Column, encoded: EncodedFeature) -> Floats:
    """Return numbers, category codes or timestamps, with NaN for missing and unseen values."""
    is_present = compute_present_mask(encoded, is_categorical=bool(column.levels))
    return np.where(is_present, encoded[0].astype(np.float64), np.nan)
