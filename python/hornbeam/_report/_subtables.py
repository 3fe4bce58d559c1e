"""Subsets of the encoded rows and columns, as tables that an estimator accepts."""

from collections.abc import Iterable

from .._data._column import Column
from .._data._matrix import EncodedFeature, take_feature_rows
from .._inspection._labeled_data import to_masked_array
from .._inspection._model_input import sample_rows
from .._utils._typing import Array


def build_table(
    features: dict[Column, EncodedFeature], columns: Iterable[Column], rows: Array
) -> tuple[dict[str, Array], list[str]]:
    """Return `rows` of `columns` by name, and the names of the categorical columns."""
    table, categorical = {}, []
    for column in columns:
        name, category_count = str(column.name), None
        if column.kind == "categorical":
            category_count = len(column.levels)
            categorical.append(name)
        table[name] = to_masked_array(take_feature_rows(features[column], rows), category_count)
    return table, categorical


def sample_table(
    features: dict[Column, EncodedFeature], columns: Iterable[Column], max_rows: int
) -> tuple[dict[str, Array], list[str]]:
    """Call `build_table` on a random sample of at most `max_rows` rows."""
    row_count = len(next(iter(features.values()))[0])
    return build_table(features, columns, sample_rows(row_count, max_rows)[0])
