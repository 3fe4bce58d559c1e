"""Writes imputed values into a copy of a table, which keeps its container and dtypes.

No dataframe library is imported here: if a table belongs to one, it is already in `sys.modules`.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._data._frames import is_library_instance, is_scalar, to_frame
from .._model._imputed_values import ImputedValues, parse_type_name
from .._utils._exceptions import ColumnError
from .._utils._typing import Array


class TableEditor(NamedTuple):
    """Access to a table's columns in their own containers, by their index in its `Frame`."""

    get_column: Callable[[int], Any]
    #: Returns a copy of the table with these columns.
    replace_columns: Callable[[dict[int, Any]], Any]


def normalize_table(X: Any) -> Any:
    """Return `X` if `create_editor` supports its container, and otherwise an array."""
    frame = to_frame(X)
    if frame.sparse is not None:
        raise TypeError("ForestImputer does not support a sparse X; pass X.toarray()")
    if frame.matrix is None:
        if not (_is_arrow_table(X) or _is_dataframe(X)) and hasattr(X, "__arrow_c_stream__"):
            raise TypeError(f"cannot impute a {type(X).__name__}; pass pyarrow.table(X)")
        return X
    if isinstance(X, list | tuple) and set(map(type, frame.matrix.flat)) <= {float, int}:
        return np.array(X)
    return X if isinstance(X, np.ma.MaskedArray) else frame.matrix


def create_editor(X: Any) -> TableEditor:
    """Return the editor for a result of `normalize_table`."""
    names = list(to_frame(X).names or ())
    if is_library_instance(X, "pandas", "DataFrame"):
        return TableEditor(lambda index: X.iloc[:, index], lambda new: _replace_in_pandas(X, new))
    if is_library_instance(X, "polars", "DataFrame"):
        return TableEditor(X.to_series, lambda new: X.with_columns(list(new.values())))
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return TableEditor(lambda index: X[:, index], lambda new: _replace_in_matrix(X, new))

    def replace_by_name(columns: dict[int, Any]) -> Any:
        return _replace_by_name(X, {names[index]: column for index, column in columns.items()})

    if isinstance(X, list | tuple):
        return TableEditor(lambda index: [row.get(names[index]) for row in X], replace_by_name)
    if _is_single_row(X):
        return TableEditor(lambda index: [X[names[index]]], replace_by_name)
    return TableEditor(lambda index: X[names[index]], replace_by_name)


def get_dtype_name(column: Any) -> str:
    """Return the name of a column's dtype, which is empty for a list."""
    if isinstance(column, np.ndarray):
        return str(column.dtype.name)
    return str(column.type if _is_arrow_column(column) else getattr(column, "dtype", ""))


def list_example_values(column: Any, rows: Array) -> list[Any]:
    """Return the values in `rows` or, if the dtype gives all of them one type, only the first."""
    if parse_type_name(get_dtype_name(column)) is not None:
        return _convert_to_list(getattr(column, "iloc", column)[rows.item(0) : rows.item(0) + 1])
    values = _convert_to_list(column)
    return [values[row] for row in rows.tolist()]


def fill_column(column: Any, imputed: ImputedValues) -> Any:
    """Return a copy of `column` with the imputed values."""
    value_type = parse_type_name(get_dtype_name(column))
    if is_library_instance(getattr(column, "dtype", None), "pandas", "CategoricalDtype"):
        return _fill_pandas_categorical(column, imputed)
    # Without a dtype that can hold the values, such as strings in a column of only NaN, they keep
    # the type that they had in training.
    values = None
    if value_type is not None and imputed.is_representable_as(value_type):
        values = imputed.to_array(value_type)
    if is_library_instance(column, "pandas", "Series"):
        return _fill_pandas(column, imputed, values)
    if is_library_instance(column, "polars", "Series"):
        return _fill_polars(column, imputed, values)
    if _is_arrow_column(column):
        return _fill_arrow(column, imputed, values)
    if isinstance(column, list | tuple):
        return type(column)(_fill_list(column, imputed))
    return _fill_numpy(np.asanyarray(column), imputed, values)


def _is_dataframe(X: Any) -> bool:
    return any(is_library_instance(X, library, "DataFrame") for library in ("pandas", "polars"))


def _is_arrow_table(X: Any) -> bool:
    return any(is_library_instance(X, "pyarrow", name) for name in ("Table", "RecordBatch"))


def _is_arrow_column(column: Any) -> bool:
    return any(is_library_instance(column, "pyarrow", name) for name in ("Array", "ChunkedArray"))


def _is_single_row(X: Any) -> bool:
    return isinstance(X, Mapping) and any(map(is_scalar, X.values()))


def _convert_to_list(column: Any) -> list[Any]:
    if _is_arrow_column(column):
        return list(column.to_pylist())
    return list(column)


def _replace_in_pandas(X: Any, columns: dict[int, Any]) -> Any:
    result = X.copy()
    for index, column in columns.items():
        result.isetitem(index, column)
    return result


def _replace_in_matrix(X: Array, columns: dict[int, Array]) -> Array:
    result = X.astype(_promote_dtype(X.dtype, *(column.dtype for column in columns.values())))
    for index, column in columns.items():
        result[:, index] = column
    return result


def _promote_dtype(dtype: np.dtype[Any], *others: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if set(others) <= {dtype} else np.result_type(dtype, *others)


def _replace_by_name(X: Any, columns: dict[Any, Any]) -> Any:
    if _is_arrow_table(X):
        for name, column in columns.items():
            index = X.schema.get_field_index(name)
            X = X.set_column(index, X.schema.field(index).with_type(column.type), column)
        return X
    if isinstance(X, np.ndarray):
        names = X.dtype.names or ()
        result = X.astype([(name, columns.get(name, X[name]).dtype) for name in names])
        for name, column in columns.items():
            result[name] = column
        return result
    if isinstance(X, list | tuple):
        return [
            {**row, **{name: column[index] for name, column in columns.items()}}
            for index, row in enumerate(X)
        ]
    if _is_single_row(X):
        return {**X, **{name: column[0] for name, column in columns.items()}}
    return {**X, **columns}


def _fill_list(column: Any, imputed: ImputedValues) -> list[Any]:
    result = _convert_to_list(column)
    values = imputed.to_objects(result)
    for row, value in zip(imputed.rows.tolist(), values, strict=True):
        result[row] = value
    return result


def _fill_numpy(column: Array, imputed: ImputedValues, values: Array | None) -> Array:
    if values is None:
        return np.fromiter(_fill_list(column, imputed), object)
    # A fixed-width string dtype may be too short.
    dtype = values.astype(str).dtype if column.dtype.kind == "U" else column.dtype
    result = column.astype(_promote_dtype(column.dtype, dtype))
    result[imputed.rows] = values
    return result


def _fill_pandas(column: Any, imputed: ImputedValues, values: Array | None) -> Any:
    pandas, dtype = sys.modules["pandas"], column.dtype
    if values is None:
        objects = np.fromiter(_fill_list(column, imputed), object)
        result = pandas.Series(objects, column.index, object, column.name)
        return result if dtype == np.dtype(object) else result.infer_objects()
    if isinstance(dtype, pandas.ArrowDtype):
        filled = _fill_arrow(column.array.__arrow_array__(), imputed, values)
        return pandas.Series(filled, column.index, dtype, column.name)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        values = pandas.DatetimeIndex(values, tz="UTC").as_unit(dtype.unit)
    elif isinstance(dtype, pandas.PeriodDtype):
        values = pandas.DatetimeIndex(values)
    result = column.copy()
    result.iloc[imputed.rows] = pandas.Series(values).astype(dtype).array
    return result


def _fill_pandas_categorical(column: Any, imputed: ImputedValues) -> Any:
    """Fill a categorical Series. A predicted category that its dtype lacks is added."""
    categories, dtype = column.cat.categories, column.dtype
    values = imputed.to_objects(categories)
    new_categories = [value for value in dict.fromkeys(values) if value not in categories]
    if new_categories and dtype.ordered:
        raise _build_category_error(imputed, new_categories[0])
    result = column.cat.add_categories(new_categories) if new_categories else column.copy()
    result.iloc[imputed.rows] = values
    return result


def _fill_polars(column: Any, imputed: ImputedValues, values: Array | None) -> Any:
    polars = sys.modules["polars"]
    if values is None:
        dtype = polars.Object if column.dtype == polars.Object else None
        return polars.Series(column.name, _fill_list(column, imputed), dtype)
    is_enum = isinstance(column.dtype, polars.Enum)
    if is_enum and (new_categories := set(values.tolist()) - set(column.dtype.categories)):
        raise _build_category_error(imputed, min(new_categories))
    new_values = polars.Series(column.name, values.tolist() if values.dtype == object else values)
    combined = polars.concat([column, new_values.cast(column.dtype)])
    return combined.gather(_build_take_indices(len(column), imputed.rows))


def _fill_arrow(column: Any, imputed: ImputedValues, values: Array | None) -> Any:
    arrow = sys.modules["pyarrow"]
    chunks = getattr(column, "chunks", [column])
    if values is None:
        result = arrow.chunked_array([_fill_list(column, imputed)])
    else:
        new_values = arrow.array(values)
        if arrow.types.is_dictionary(column.type):
            new_values = new_values.cast(column.type.value_type).dictionary_encode()
        elif arrow.types.is_decimal(column.type):
            new_values = arrow.array(values.astype(np.float64))
        combined = arrow.chunked_array([*chunks, new_values.cast(column.type, safe=False)])
        result = combined.take(_build_take_indices(len(column), imputed.rows))
    return result if hasattr(column, "chunks") else result.combine_chunks()


def _build_take_indices(n_rows: int, missing_rows: Array) -> Array:
    """Return the indices that select a filled column from it and its appended imputed values."""
    indices = np.arange(n_rows)
    indices[missing_rows] = n_rows + np.arange(len(missing_rows))
    return indices


def _build_category_error(imputed: ImputedValues, category: object) -> ColumnError:
    return ColumnError(
        f"column {imputed.column.name!r} has an ordered dtype that lacks the imputed category "
        f"{category!r}; give it the dtype that it had in fit"
    )
