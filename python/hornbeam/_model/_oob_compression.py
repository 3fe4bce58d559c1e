"""The stored form of OOB predictions: a bit mask and the nonzero values of the scored rows.

With many classes, nearly all OOB probabilities are zero.
"""

import math
from collections.abc import Mapping
from operator import index
from typing import Any

import numpy as np

from .._utils._forest_memory import check_oob_memory
from .._utils._typing import Codes, Floats


def compress_predictions(predictions: Floats, counts: Codes) -> dict[str, Any]:
    """Return the stored form of `counts` and of the `predictions` whose count is positive."""
    # Comparing the bits preserves -0.0. Masking avoids a copy of the scored rows.
    is_nonzero = predictions.view(np.uint64) != 0
    is_nonzero[counts == 0] = False
    return {
        "counts": counts.astype(np.min_scalar_type(counts.max())),
        "row_shape": predictions.shape[1:],
        "nonzero": np.packbits(is_nonzero[counts > 0]),
        "values": predictions[is_nonzero],
    }


def decompress_predictions(state: Mapping[str, Any]) -> Floats:
    """Invert `compress_predictions`. Rows whose count is 0 are NaN."""
    is_scored, row_shape = state["counts"] > 0, state["row_shape"]
    check_oob_memory(len(is_scored), math.prod(row_shape))
    scored_shape = (np.count_nonzero(is_scored), *row_shape)
    bits = np.unpackbits(state["nonzero"], count=math.prod(scored_shape))
    is_nonzero = np.zeros((len(is_scored), *row_shape), bool)
    is_nonzero[is_scored] = bits.view(bool).reshape(scored_shape)
    predictions = np.zeros(is_nonzero.shape)
    predictions[is_nonzero] = state["values"]
    predictions[~is_scored] = np.nan
    return predictions


def check_compressed(state: Mapping[str, Any]) -> None:
    """Raise `ValueError` unless the counts, the mask and the values have consistent sizes."""
    counts, bits = state["counts"], np.unpackbits(state["nonzero"])
    value_count = np.count_nonzero(counts) * math.prod(map(index, state["row_shape"]))
    is_mask_valid = len(bits) // 8 == (value_count + 7) // 8 and counts.ndim == 1
    if not (is_mask_valid and state["values"].shape == (bits[:value_count].sum(),)):
        raise ValueError("its out-of-bag predictions do not match their counts")
