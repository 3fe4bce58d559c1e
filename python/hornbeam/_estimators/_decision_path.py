"""Builds the sparse indicator matrix that `decision_path` returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from ._base import BaseTreeModel

_FILL_CHUNK_SIZE = 1 << 22


def compute_decision_paths(model: BaseTreeModel, X: Any) -> tuple[Any, NDArray[np.int64]]:
    """Return the `(n_samples, n_nodes)` indicator matrix, and the column offset of each tree."""
    state = model._get_state()
    row_offsets, nodes, node_offsets = state.ensemble.compute_decision_paths(
        model._encode_table(state, X), model._create_context()
    )
    matrix_class = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    shape = (len(row_offsets) - 1, node_offsets[-1])
    # Ctrl-C cannot interrupt one large fill, or SciPy's cast of `nodes` to `indptr.dtype`.
    ones = np.empty(len(nodes), np.int64)
    for start in range(0, len(ones), _FILL_CHUNK_SIZE):
        ones[start : start + _FILL_CHUNK_SIZE] = 1
    indptr = row_offsets.astype(np.int32) if len(nodes) < 2**31 else row_offsets
    return matrix_class((ones, nodes, indptr), shape), node_offsets
