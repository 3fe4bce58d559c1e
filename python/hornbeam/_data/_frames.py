"""Adapters from each supported table container to `Frame`.

No dataframe library is imported here: if `X` belongs to one, it is already in `sys.modules`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from .. import _core
from .._utils._exceptions import ColumnError
from .._utils._typing import Array
from ._matrix import SparseFeatures, convert_sparse_matrix, count_rows, split_features


class RawColumn(NamedTuple):
    """A column's values, with the metadata that a NumPy array cannot represent.

    `missing` is a boolean mask. If `codes` is set, `values` are the categories that it indexes. If
    `zone` is set, `values` are UTC timestamps. The core reads the fields by name.
    """

    values: Any
    missing: Array | None = None
    codes: Array | None = None
    ordered: bool = False
    zone: tzinfo | None = None


class Frame(NamedTuple):
    """A container-independent view of a table.

    `get_column(index)` converts a column lazily, so an unused column may have any dtype. `matrix`
    or `sparse` is set if the table is a single 2D array.
    """

    names: Sequence[Any] | None
    n_rows: int
    n_columns: int
    get_column: Callable[[int], Any]
    matrix: Array | None = None
    sparse: SparseFeatures | None = None


def to_frame(X: Any) -> Frame:
    """Wrap `X` in a `Frame`, without copying its data where the container allows."""
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if is_library_instance(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if is_library_instance(X, "polars", "DataFrame"):
        return Frame(X.columns, X.height, X.width, lambda i: _convert_polars_column(X.to_series(i)))
    if is_library_instance(X, "polars", "LazyFrame"):
        raise TypeError("X is a LazyFrame; pass X.collect()")
    if issparse(X):  # This precedes the next check, since the DOK format is a Mapping.
        return _from_sparse(X)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, list | tuple):
        return X if isinstance(X, Frame) else _from_rows(X)

    is_stream = hasattr(X, "__arrow_c_stream__") and not is_library_instance(X, "pandas", "Series")
    if is_stream and (table := _core.read_arrow_table(X)):
        return _from_arrow(*table)
    return _from_array(np.asarray(X))


def to_raw_column(values: Any) -> Any:
    """Convert a 1D container to the core's input: a list, array, Arrow stream or `RawColumn`."""
    pandas_types = ("Series", "Index", "Categorical")
    if any(is_library_instance(values, "pandas", name) for name in pandas_types):
        return _convert_pandas_column(values)
    if is_library_instance(values, "polars", "Series"):
        return _convert_polars_column(values)
    if is_library_instance(values, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([values])
    if isinstance(values, Sequence):
        return list(values)
    if hasattr(values, "__arrow_c_stream__"):
        return values
    array = np.asanyarray(values)
    if array.ndim != 1:
        raise ValueError(f"expected one column of values, but got the shape {array.shape}")
    return _convert_numpy_column(array)


def is_library_instance(value: object, library: str, type_name: str) -> bool:
    """Return `isinstance(value, library.type_name)` without importing `library`."""
    return isinstance(value, getattr(sys.modules.get(library), type_name, ()))


def is_scalar(value: object) -> bool:
    """Return whether `value` is a single value, as opposed to a container."""
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _from_pandas(X: Any) -> Frame:
    # The private method avoids constructing a Series, which dominates the cost of a short column.
    get_array = getattr(X, "_get_column_array", lambda index: X.iloc[:, index])
    names = X.columns.tolist()
    return Frame(names, len(X), len(names), lambda i: _convert_pandas_column(get_array(i)))


def _from_arrow(names: list[str], columns: list[_core.ArrowColumn], n_rows: int) -> Frame:
    # pandas stores an unnamed index as a column with this prefix. An index is not a feature.
    indices = [i for i, name in enumerate(names) if not name.startswith("__index_level_")]
    return Frame([names[i] for i in indices], n_rows, len(indices), lambda i: columns[indices[i]])


def _from_sparse(X: Any) -> Frame:
    sparse = convert_sparse_matrix(X)
    densify = cache(lambda: split_features(sparse))
    n_rows = count_rows(sparse)
    return Frame(None, n_rows, sparse.n_features, lambda i: densify()[i][0], sparse=sparse)


def _from_array(array: Array) -> Frame:
    if array.ndim == 1 and (names := array.dtype.names):
        return Frame(names, len(array), len(names), lambda i: to_raw_column(array[names[i]]))
    if array.ndim != 2:
        raise ValueError(
            f"X must be a 2D array of rows and columns, but has shape {array.shape}. Reshape your "
            "data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    matrix = array if np.ma.is_masked(array) else np.asarray(array)
    n_rows, n_columns = matrix.shape
    return Frame(None, n_rows, n_columns, lambda i: _convert_numpy_column(matrix[:, i]), matrix)


def _from_mapping(X: Mapping[Any, Any]) -> Frame:
    """A mapping of scalars is one row, and a mapping of containers is a table."""
    names, values = list(X), list(X.values())
    if any(map(is_scalar, values)):
        return Frame(names, 1, len(names), lambda i: [values[i]])
    n_rows = len(values[0]) if values else 0
    for name, column in X.items():
        if len(column) != n_rows:
            raise ColumnError(
                f"column {name!r} has {len(column)} rows, but column {names[0]!r} has {n_rows}"
            )
    return Frame(names, n_rows, len(names), lambda i: to_raw_column(values[i]))


def _from_rows(rows: Sequence[Any]) -> Frame:
    if rows and isinstance(rows[0], Mapping):
        if not all(issubclass(row_type, Mapping) for row_type in set(map(type, rows))):
            raise ValueError("X mixes dicts with rows of another type")
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        return Frame(
            names, len(rows), len(names), lambda i: _core.get_values_by_key(rows, names[i])
        )
    if rows and isinstance(rows[0], np.ndarray) and rows[0].dtype.kind in "biuf":
        return _from_array(np.asarray(rows))
    # The object dtype preserves each column's own type.
    array = np.array(rows, dtype=object)
    if array.ndim == 1 and not all(map(is_scalar, rows)):
        raise ValueError("the rows of X differ in length")
    return _from_array(array)


def _convert_numpy_column(array: Array) -> Any:
    if not np.ma.is_masked(array):
        return np.asarray(array)
    values, missing_mask = np.ma.getdata(array), np.ma.getmaskarray(array)
    if values.dtype.kind in "OSTU":
        return np.where(missing_mask, np.array(None), values.astype(object))
    return RawColumn(values, missing_mask)


def _convert_pandas_column(values: Any) -> Any:
    """`values` is a Series, an Index, or the underlying array of either."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(values)
    pandas, array = sys.modules["pandas"], getattr(values, "array", values)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return array.__arrow_array__()
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = _convert_pandas_column(dtype.categories)
        return RawColumn(categories, codes=array.codes, ordered=bool(dtype.ordered))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return RawColumn(np.asarray(array.tz_convert(None)), zone=dtype.tz)
    if isinstance(dtype, pandas.PeriodDtype):
        return np.asarray(array.to_timestamp())
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return RawColumn(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    return np.asarray(array)


def _convert_polars_column(series: Any) -> Any:
    match type(series.dtype).__name__:
        case "Null":  # Polars exports this dtype with a buffer, which the Arrow format forbids.
            return np.full(len(series), np.nan, np.float32)
        case "Object" | "Int128" | "UInt128":  # These have no Arrow equivalent.
            return series.to_list()
    return series
