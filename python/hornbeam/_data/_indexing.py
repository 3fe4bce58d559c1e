"""Row counts and row selection that preserve the container type of a table or column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._utils._typing import Array
from ._frames import to_frame


def count_container_rows(container: Any) -> int:
    if isinstance(container, Mapping):
        return to_frame(container).n_rows
    return int(container.shape[0]) if hasattr(container, "shape") else len(container)


def take_rows(container: Any, row_indices: Array) -> Any:
    if isinstance(container, Mapping):
        return {name: take_rows(column, row_indices) for name, column in container.items()}
    if isinstance(container, Sequence):
        return [container[index] for index in row_indices.tolist()]
    if issparse(container):
        return container.tocsr()[row_indices]
    # Positional indexing is `take` in pandas and Arrow, and `[]` in NumPy and Polars.
    has_take = hasattr(container, "take") and not isinstance(container, np.ndarray)
    return container.take(row_indices) if has_take else container[row_indices]
