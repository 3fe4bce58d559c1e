"""Row selection from any kind of feature matrix."""

import numpy as np

from ..._data._matrix import FeatureMatrix, count_rows
from ..._data._row_subset import RowSubset
from ..._utils._typing import Array


def take_matrix_rows(matrix: FeatureMatrix, rows: Array | None) -> FeatureMatrix:
    """Return `rows` of `matrix`, or all rows for `None`."""
    if rows is None:
        return matrix
    placeholder = np.empty(count_rows(matrix), np.uint8)
    return RowSubset(matrix, placeholder, None, None, {}).take_rows(rows).features
