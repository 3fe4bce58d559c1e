"""Factorization of class labels and groups into integer codes.

Labels keep their Python type and sort order, which `classes_` exposes. Groups need neither, so they
use the core's category encoder, as feature columns do.
"""

from typing import Any

import numpy as np

from .. import _core
from .._utils._exceptions import RowError
from .._utils._execution import ExecutionContext
from .._utils._typing import Array, Codes
from ._frames import is_scalar, to_frame, to_raw_column

# Integers whose range is below this, or below their count, are factorized without sorting.
_MAX_COUNTING_RANGE = 1 << 12
_BLOCK_SIZE = 1 << 16


def factorize(array: Array, name: str) -> tuple[Array, Codes]:
    """Return the sorted unique values and each row's index into them, as `np.unique` would.

    Missing values are errors, whose messages refer to the array as `name`.
    """
    kind = array.dtype.kind
    if kind in "fmM" and not np.isfinite(array).all():
        row_index = np.isfinite(array).argmin()
        raise RowError(f"{name} holds NaN, NaT or infinity in row {row_index}")
    if kind in "OSTU":
        return _factorize_by_hashing(array, name)
    if kind in "biuf" and len(array):
        minimum, maximum = int(array.min()), int(array.max())
        has_small_range = maximum - minimum < max(_MAX_COUNTING_RANGE, len(array))
        can_count = has_small_range and max(maximum, -minimum) < 2**53
        if can_count and (result := _factorize_by_counting(array, minimum, maximum)):
            return result
    unique_values, codes = np.unique(array, return_inverse=True)
    return unique_values, codes.astype(np.uint32)


def encode_groups(groups: Any) -> Codes | None:
    """Return each row's group index. If `groups` is a table, each distinct row is a group."""
    if groups is None:
        return None
    if is_scalar(groups):
        raise ValueError(f"groups must have a value for each row, such as a column; got {groups!r}")
    is_row_list = isinstance(groups, list | tuple) and groups and not is_scalar(groups[0])
    if is_row_list or len(getattr(groups, "shape", ())) == 2:
        frame = to_frame(groups)
        columns = [("groups", frame.get_column(index)) for index in range(frame.n_columns)]
    else:
        columns = [("groups", to_raw_column(groups))]
    results = _core.fit_encode_columns(columns, [True] * len(columns), ExecutionContext())
    codes = np.column_stack([features[0][0] for _, features in results])
    if len(missing_rows := np.flatnonzero(~(codes >= 0).all(axis=1))):
        raise RowError(f"groups holds a missing value in row {missing_rows[0]}")
    if len(columns) > 1:
        codes = np.unique(codes, axis=0, return_inverse=True)[1]
    return codes.ravel().astype(np.uint32)


def _factorize_by_counting(array: Array, minimum: int, maximum: int) -> tuple[Array, Codes] | None:
    """Return `None` if a value is not an integer. Blocks bound the size of temporary arrays."""
    codes, is_present = np.empty(len(array), np.uint32), np.zeros(maximum - minimum + 1, bool)
    blocks = [slice(start, start + _BLOCK_SIZE) for start in range(0, len(array), _BLOCK_SIZE)]
    for block in blocks:
        integers = array[block].astype(np.int64)
        if array.dtype.kind == "f" and (integers != array[block]).any():
            return None
        integers -= minimum
        codes[block], is_present[integers] = integers, True
    if not is_present.all():
        dense_codes = (is_present.cumsum() - 1).astype(np.uint32)
        for block in blocks:
            codes[block] = dense_codes[codes[block]]
    return (np.flatnonzero(is_present) + minimum).astype(array.dtype), codes


def _factorize_by_hashing(array: Array, name: str) -> tuple[Array, Codes]:
    items = array.tolist()
    try:
        unique_items = set(items)
        if any(map(_is_missing, unique_items)):
            row_index = next(index for index, item in enumerate(items) if _is_missing(item))
            raise RowError(f"{name} holds a missing value (None or NaN) in row {row_index}")
        item_codes = {item: code for code, item in enumerate(sorted(unique_items))}
    except TypeError:
        type_names = ", ".join(sorted({type(item).__name__ for item in items}))
        raise ValueError(f"{name} holds values that cannot be sorted: {type_names}") from None
    codes = np.fromiter(map(item_codes.__getitem__, items), np.uint32, len(items))
    return np.fromiter(item_codes, object, len(item_codes)).astype(array.dtype), codes


def _is_missing(item: Any) -> bool:
    # NaN and NaT are not equal to themselves, and a comparison with pandas' NA returns NA.
    is_equal = item == item
    return item is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)
