"""Masking of rare categories and identifier columns, on which a single tree would overfit."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from .._utils._typing import Array
from .._utils._validation import check_integer, is_auto
from ._dataset import Dataset
from ._matrix import EncodedFeature, compute_present_mask, get_dense_features

type MinCategoryRows = int | Literal["auto"]

# In a very small table, most categories of an ordinary feature also occur only once.
_MIN_IDENTIFIER_SINGLETONS = 30


def mask_rare_categories(dataset: Dataset, min_level_rows: Any) -> None:
    """Mark categories with fewer than `min_level_rows` rows as missing, like unseen categories."""
    if is_auto(min_level_rows):
        min_level_rows = min(20, max(2, math.isqrt(dataset.n_positive)))
    min_frequency = check_integer("min_level_rows", min_level_rows, 1, "'auto'")
    for index, codes, frequencies in _iterate_category_frequencies(dataset):
        dataset.override_features({index: (codes, frequencies < min_frequency)})


def mask_identifier_features(dataset: Dataset) -> None:
    """Mark a feature as entirely missing if most rows have a unique category.

    Most new rows would have an unseen category. Nothing is masked if no other feature varies.
    """
    overrides, rows = {}, _get_positive_rows(dataset)
    for index, codes, frequencies in _iterate_category_frequencies(dataset):
        n_singletons = np.count_nonzero(frequencies[rows] == 1)
        if n_singletons >= _MIN_IDENTIFIER_SINGLETONS and 2 * n_singletons > dataset.n_positive:
            overrides[index] = codes, np.ones(dataset.n_rows, bool)
    features = enumerate(dataset.get_training_features()) if overrides else ()
    if not all(_is_constant(each, rows) for index, each in features if index not in overrides):
        dataset.override_features(overrides)


def _iterate_category_frequencies(dataset: Dataset) -> Iterator[tuple[int, Array, Array]]:
    """Yield `(feature_index, codes, frequencies)` for each unordered categorical feature.

    `frequencies` has, for each row, the row count of its category, or 0 if its value is missing.
    """
    category_counts = dataset.schema.category_counts
    features = get_dense_features(dataset.get_training_features()) if any(category_counts) else {}
    for index, feature in features.items():
        if n_categories := category_counts[index]:
            codes, is_present = feature[0], compute_present_mask(feature, is_categorical=True)
            bins = np.where(is_present, codes, n_categories).astype(np.intp)
            frequencies = np.bincount(bins[_get_positive_rows(dataset)], minlength=n_categories + 1)
            frequencies[n_categories] = 0
            yield index, codes, frequencies[bins]


def _get_positive_rows(dataset: Dataset) -> Array | slice:
    return slice(None) if dataset.positive_rows is None else dataset.positive_rows


def _is_constant(feature: EncodedFeature, rows: Array | slice) -> bool:
    is_present = compute_present_mask(feature, is_categorical=False)[rows]
    values = feature[0][rows][is_present]
    return bool(len(values) == 0 or (is_present.all() and values.min() == values.max()))
