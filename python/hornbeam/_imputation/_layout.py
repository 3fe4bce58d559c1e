"""Selects the categories and tokens that an imputer's forests read."""

import numpy as np

from .._data._matrix import FeatureList, MixedFeatures
from .._data._schema import Schema
from .._model._imputer_layout import MatrixLayout
from .._utils._typing import Array, Codes

# Each tree stores an order of the categories, so their number would determine the model's size.
_MAX_CATEGORIES = 1024
# Each token is a dense feature of every forest.
_MAX_TOKENS = 32


def select_layout(schema: Schema, features: FeatureList, rows: Array | None) -> MatrixLayout:
    """Keep the most frequent categories in `rows`, and the tokens that vary the most in them."""
    selected_rows, offsets = slice(None) if rows is None else rows, schema.feature_offsets
    is_used = np.ones(offsets[-1], bool)
    if isinstance(features, MixedFeatures):
        tokens = features.to_token_csr()[selected_rows]
        counts = np.bincount(tokens.indices, minlength=offsets[-1])
        minority_counts = np.minimum(counts, tokens.shape[0] - counts)
        for index, column in enumerate(schema):
            if column.kind == "text":
                start, stop = offsets[index] + 1, offsets[index + 1]
                is_used[start:stop] = False
                is_used[start + _select_largest(minority_counts[start:stop], _MAX_TOKENS)] = True
    category_codes: list[Codes | None] = [None] * len(schema)
    for index, column in enumerate(schema):
        if column.levels:
            codes = features[offsets[index]][0][selected_rows]
            category_codes[index] = _select_largest(np.bincount(codes[codes >= 0]), _MAX_CATEGORIES)
    return MatrixLayout(schema, np.flatnonzero(is_used).astype(np.uint32), category_codes)


def _select_largest(counts: Array, limit: int) -> Codes:
    """Return the ascending indices of the largest positive `counts`."""
    indices = np.argsort(-counts, kind="stable")[:limit]
    return np.sort(indices[counts[indices] > 0]).astype(np.uint32)
