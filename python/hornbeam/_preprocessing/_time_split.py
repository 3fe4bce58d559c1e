"""A chronological train/validation split."""

import math
from datetime import date
from typing import Any

import numpy as np

from .. import _core
from .._data._column import Column
from .._data._frames import is_scalar, to_frame, to_raw_column
from .._data._indexing import count_container_rows, take_rows
from .._utils._exceptions import ColumnError
from .._utils._execution import ExecutionContext
from .._utils._names import find_column_index, generate_column_names
from .._utils._typing import Array
from .._utils._validation import is_float, is_integer, raise_invalid_parameter


def time_split(X: Any, y: Any, *, by: Any, n_valid: float = 0.2) -> tuple[Any, Any, Any, Any]:
    """Split a table chronologically, holding out the latest rows for validation.

    Unlike a random split or an out-of-bag score, this out-of-time validation estimates the
    performance on future data.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        The table, in any container that the estimators accept.
    y : array-like of shape (n_rows,)
        The target.
    by : str, int or array-like of shape (n_rows,)
        The name or index of the time column, or each row's time: dates, numbers, ordered
        categories or ISO 8601 strings. Missing values are an error.
    n_valid : int or float, default=0.2
        The size of the validation set: a row count, or a fraction that is rounded up. Rows of equal
        time are never separated, so the split moves to the nearest boundary between distinct times.

    Returns
    -------
    X_train, X_valid, y_train, y_valid : tuple
        The two parts of `X` and of `y`, in their original container types, stably sorted by time.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.time_split([[2021], [2019], [2020]], ["c", "a", "b"], by=0, n_valid=1)
    ([[2019], [2020]], [[2021]], ['a', 'b'], ['c'])
    """
    times = encode_times(X, by, "by")
    n_rows = len(times)
    for name, container in (("X", X), ("y", y)):
        if (count := count_container_rows(container)) != n_rows:
            raise ValueError(f"{name} has {count} rows, but `by` has {n_rows}")
    # `round` removes floating-point error: 0.07 * 100 is 7.000000000000001.
    is_fraction = is_float(n_valid) and 0 < n_valid < 1
    valid_count = math.ceil(round(n_valid * n_rows, 6)) if is_fraction else n_valid
    if not (is_integer(valid_count) and 0 < valid_count < n_rows):
        expected = f"a count or fraction that selects from 1 to {n_rows - 1} of the {n_rows} rows"
        raise_invalid_parameter("n_valid", n_valid, expected)
    order = _argsort_stable(times)
    train, valid = np.split(order, [_find_split_index(times[order], n_rows - int(valid_count))])
    return take_rows(X, train), take_rows(X, valid), take_rows(y, train), take_rows(y, valid)


def _find_split_index(sorted_times: Array, requested_index: int) -> int:
    """Return the boundary between distinct times that is nearest to `requested_index`.

    Distance is measured in the log ratio of the two set sizes, which avoids a very small set.
    """
    time, row_count = sorted_times[requested_index], len(sorted_times)
    bounds = (sorted_times.searchsorted(time, "left"), sorted_times.searchsorted(time, "right"))
    candidates = [int(index) for index in bounds if 0 < index < row_count]
    if not candidates:
        raise ValueError(f"all {row_count:,} rows have the same time, so none is later than others")
    requested_ratio = requested_index / (row_count - requested_index)
    return min(
        candidates, key=lambda index: abs(math.log(index / (row_count - index) / requested_ratio))
    )


def encode_times(X: Any, by: Any, parameter_name: str) -> Array:
    """Return a numeric sort key for each row."""
    if is_scalar(by):
        frame = to_frame(X)
        index = find_column_index(frame.names or generate_column_names(frame.n_columns), by)
        name, raw_column = by, frame.get_column(index)
    else:
        name, raw_column = parameter_name, to_raw_column(by)
    context = ExecutionContext()
    [(encoder, features)] = _core.fit_encode_columns([(name, raw_column)], [False], context)
    if encoder.kind == "categorical":
        # Lexicographic order is not chronological, so parse the strings with a date encoder.
        [(encoder, _)] = _core.fit_encode_columns([(name, [date.min])], [False], context)
        [features] = _core.encode_columns([(name, raw_column)], [encoder], context)
    if missing_count := np.count_nonzero(Column(name, encoder).is_missing(features[0])):
        raise ColumnError(
            f"column {name!r} has no time in {missing_count:,} of its rows; drop or fill them"
        )
    return features[0][0]


def _argsort_stable(times: Array) -> Array:
    """Replace `argsort(kind="stable")`, which has no SIMD path and is several times slower."""
    order = times.argsort()
    sorted_times = times[order]
    # Pack the dense rank into the high 32 bits, so that a second sort breaks ties by row index.
    order[1:] |= (sorted_times[1:] != sorted_times[:-1]).cumsum() << 32
    order.sort()
    return order & 0xFFFF_FFFF
