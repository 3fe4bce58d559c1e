"""Text columns: their sparse token features, and their strings in a raw table."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._typing import Array
from ._matrix import EncodedFeature, FeatureList, MixedFeatures

#: A text column's name, raw values and encoder.
type TextColumn = tuple[str | int, Any, _core.Field]


def assemble_features(
    features_by_column: Sequence[list[EncodedFeature]],
    text_columns: dict[int, TextColumn],
    context: ExecutionContext,
) -> FeatureList:
    """Concatenate the columns' dense features, with each text column's tokens after its length."""
    if not text_columns:
        return [feature for features in features_by_column for feature in features]
    token_counts = {index: encoder.n_tokens for index, (*_, encoder) in text_columns.items()}
    widths = [len(each) + token_counts.get(i, 0) for i, each in enumerate(features_by_column)]
    offsets = [0, *accumulate(widths)]
    dense = {
        index: feature
        for offset, features in zip(offsets, features_by_column, strict=False)
        for index, feature in enumerate(features, offset)
    }
    token_rows = _core.encode_tokens(
        [(name, values) for name, values, _ in text_columns.values()],
        [encoder for *_, encoder in text_columns.values()],
        context,
    )
    # Each block spans the features from the end of the previous block to its last token.
    blocks, start = [], 0
    for index, (indptr, indices) in zip(text_columns, token_rows, strict=True):
        indices += offsets[index] + 1 - start
        shape = len(indptr) - 1, offsets[index + 1] - start
        blocks.append(csr_array((np.ones(len(indices), np.uint8), indices, indptr), shape))
        start = offsets[index + 1]
    tokens = blocks[0] if len(blocks) == 1 else hstack(blocks, format="csr")
    return MixedFeatures.from_csr(dense, tokens, offsets[-1])


def read_strings(name: str | int, raw_column: Any) -> Array:
    """Return a raw column as an object array of strings, with `None` for missing values."""
    columns = [(name, raw_column)]
    [(encoder, [(codes, _)])] = _core.fit_encode_columns(columns, [True], ExecutionContext())
    if encoder.kind == "empty":
        return np.full(len(codes), None)
    strings = np.array([*map(str, encoder.get_categories()), None], object)
    return np.asarray(strings[codes])
