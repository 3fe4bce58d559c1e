"""Fits the feature generators of one fold, on its training rows only."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from ..._data._matrix import SparseFeatures, get_dense_features
from ..._model._weighted._generators import (
    ArithmeticFeatures,
    CategoryPairs,
    FeatureGenerator,
    FeatureSubset,
    TargetStatistics,
    flatten_statistics,
    hash_combinations,
)
from ..._utils._typing import Array, Floats
from ._folds import Fold

#: A generator, and its features for every row of the dataset.
type GeneratedFeatures = tuple[FeatureGenerator, Array]

# The limit on rows times generated features, which bounds memory and the model's size.
_MAX_GENERATED_VALUES = 24_000_000
_MAX_HASHED_VALUES = 2_000_000
_MAX_ARITHMETIC_INPUTS = 7
_MAX_DISCRETE_INPUTS = 8
_MAX_COMBINATIONS = 48
_MAX_ENCODED_CLASSES = 4
# The limit on the category count of each input of a pair.
_MAX_PAIRED_CATEGORIES = 8
_MIN_PAIRED_INPUTS = 3
# The fraction of all importance that the inputs of the pairs must have.
_MIN_PAIRED_IMPORTANCE = 2 / 3
# A mean is shrunk toward the overall mean, as if by this many rows.
_PRIOR_WEIGHT = 10.0
_MAX_SAMPLE_ROWS = 20_000


def select_inputs(fold: Fold, indices: list[int]) -> FeatureSubset:
    counts = fold.dataset.schema.category_counts
    is_categorical = np.array([counts[index] is not None for index in indices], bool)
    return FeatureSubset(np.array(indices, np.uint32), is_categorical)


def iterate_leading_features(fold: Fold, importances: Floats) -> Iterator[tuple[int, float, bool]]:
    """Yield each used dense feature by importance: its index, rows per value and if it's numeric.

    The number of rows per distinct value is that of a sample of the training rows.
    """
    if isinstance(fold.dataset.features, SparseFeatures):
        return
    dense, counts = get_dense_features(fold.dataset.features), fold.dataset.schema.category_counts
    rows = fold.training_rows[:: 1 + len(fold.training_rows) // _MAX_SAMPLE_ROWS]
    for index in np.argsort(-importances, kind="stable").tolist():
        if index in dense and importances[index] > 0:
            yield index, len(rows) / len(np.unique(dense[index][0][rows])), counts[index] is None


def fit_arithmetic_features(fold: Fold, importances: Floats) -> GeneratedFeatures | None:
    """Combine the leading numeric features in pairs; `None` if there are fewer than two."""
    leading = iterate_leading_features(fold, importances)
    numeric = (index for index, _, is_numeric in leading if is_numeric)
    indices = list(islice(numeric, _MAX_ARITHMETIC_INPUTS))
    pairs = [(left, right) for right in range(len(indices)) for left in range(right)]
    pairs = pairs[: _MAX_GENERATED_VALUES // (4 * fold.dataset.n_rows)]
    if not pairs:
        return None
    inputs = select_inputs(fold, indices)
    values = inputs.read_values(fold.dataset.features)[fold.training_rows]
    scales = np.array([_compute_spread(column) for column in values.T])
    attribution = _compute_attribution(pairs * 4, importances[indices])
    generator = ArithmeticFeatures(inputs, attribution, np.array(pairs, np.uint32).T, scales)
    return generator, generator.generate_features(fold.dataset.features)


def fit_category_pairs(fold: Fold, importances: Floats) -> GeneratedFeatures | None:
    """Combine the leading features of few categories in pairs; `None` if they matter little."""
    counts = fold.dataset.schema.category_counts
    candidates = {
        index: count
        for index in np.argsort(-importances, kind="stable").tolist()
        if (count := counts[index]) and count <= _MAX_PAIRED_CATEGORIES and importances[index] > 0
    }
    indices = list(islice(candidates, _MAX_DISCRETE_INPUTS))
    is_important = importances[indices].sum() >= _MIN_PAIRED_IMPORTANCE * importances.sum()
    if len(indices) < _MIN_PAIRED_INPUTS or not is_important:
        return None
    pairs = list(combinations(range(len(indices)), 2))
    generator = CategoryPairs(
        select_inputs(fold, indices),
        _compute_attribution(pairs, importances[indices]),
        np.array(pairs, np.uint32).T,
        np.array([candidates[index] + 1 for index in indices], np.uint32),
    )
    return generator, generator.generate_features(fold.dataset.features)


def fit_target_statistics(
    fold: Fold, importances: Floats, max_order: int
) -> GeneratedFeatures | None:
    """Encode combinations of up to `max_order` leading discrete features; `None` if too few.

    A training row's statistics come from the other inner folds, or with `times` the earlier ones.
    """
    dataset, rows = fold.dataset, fold.training_rows
    leading = iterate_leading_features(fold, importances)
    discrete = (index for index, rows_per_value, _ in leading if rows_per_value >= 3)
    indices = list(islice(discrete, _MAX_DISCRETE_INPUTS))
    has_one_group = dataset.groups is not None and np.ptp(dataset.groups[rows]) == 0
    if len(indices) < min(max_order, 2) or has_one_group:
        return None
    targets = _encode_targets(fold)
    subsets = [
        subset
        for order in range(1, max_order + 1)
        for subset in sorted(combinations(range(len(indices)), order), key=sum)
    ]
    limit = max(_MAX_DISCRETE_INPUTS, min(_MAX_COMBINATIONS, _MAX_HASHED_VALUES // len(rows)))
    subsets = subsets[:limit]
    attribution = _compute_attribution(subsets, importances[indices])
    masks, inputs = (attribution > 0).astype(np.uint64), select_inputs(fold, indices)
    hashes = hash_combinations(inputs.read_values(dataset.features)[rows], masks)

    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    weights = weights / weights.max()
    encoder = _InnerFoldEncoder(fold, targets, weights / np.median(weights))
    keys, statistics, out_of_fold = zip(*map(encoder.encode_keys, hashes), strict=True)
    all_keys = np.concatenate(keys)
    order = all_keys.argsort()
    generator = TargetStatistics(
        inputs,
        attribution.repeat(1 + targets.shape[1], axis=0),
        masks,
        all_keys[order],
        np.concatenate(statistics)[order],
    )
    generated = np.zeros((dataset.n_rows, len(generator.attribution)), np.float32, order="F")
    generated[rows] = flatten_statistics(np.array(out_of_fold))
    if len(fold.validation_rows):
        validation = dataset.to_subset().take_rows(fold.validation_rows)
        generated[fold.validation_rows] = generator.generate_features(validation.features)
    return generator, generated


class _InnerFoldEncoder:
    """Computes counts and smoothed deviations from the mean target, by key."""

    def __init__(self, fold: Fold, targets: Floats, weights: Floats) -> None:
        self._parts, self._is_ordered = fold.assign_inner_folds(), fold.times is not None
        self._part_count = int(self._parts.max()) + 1
        self._addends = [weights, *(weights * targets.T)]
        totals = np.array([np.bincount(self._parts, addend) for addend in self._addends])
        others = self._sum_other_parts(totals)[:, self._parts]
        self._means = totals[1:].sum(axis=1, keepdims=True) / totals[0].sum()
        self._row_means = others[1:] / np.where(others[0] > 0, others[0], 1)

    def encode_keys(self, hashes: Array) -> tuple[Array, Array, Array]:
        """Return the distinct keys, their statistics, and each row's out-of-fold statistics."""
        keys, indices = np.unique(hashes, return_inverse=True)
        bins, bin_count = indices * self._part_count + self._parts, len(keys) * self._part_count
        by_bin = np.array([np.bincount(bins, addend, bin_count) for addend in self._addends])
        sums = by_bin.reshape(len(by_bin), len(keys), self._part_count)
        row_sums = self._sum_other_parts(sums).reshape(len(sums), -1)[:, bins]
        statistics = _smooth_sums(sums.sum(axis=2), self._means)
        return keys, statistics, _smooth_sums(row_sums, self._row_means)

    def _sum_other_parts(self, sums: Floats) -> Floats:
        """Sum on the last axis. Subtracting a part would leave its rounding error in the result."""
        others = np.zeros_like(sums)
        others[..., 1:] = sums[..., :-1].cumsum(axis=-1)
        if not self._is_ordered:
            others[..., :-1] += sums[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        return others


def _smooth_sums(sums: Floats, means: Floats) -> Array:
    deviations = (sums[1:] - sums[0] * means) / (sums[0] + _PRIOR_WEIGHT)
    return np.vstack([np.minimum(sums[0], 1e30), deviations]).T.astype(np.float32)


def _encode_targets(fold: Fold) -> Floats:
    """Return the training rows' scaled targets, or indicators of the most frequent classes."""
    y = fold.dataset.y[fold.training_rows]
    if fold.dataset.classes is None:
        return np.asarray((y / (np.ptp(y) or 1.0))[:, None])
    if len(fold.dataset.classes) == 2:
        return y[:, None].astype(np.float64)
    classes = np.argsort(-np.bincount(y), kind="stable")[:_MAX_ENCODED_CLASSES]
    return np.asarray(y[:, None] == classes, np.float64)


def _compute_attribution(subsets: Sequence[tuple[int, ...]], importances: Floats) -> Floats:
    """Divide each generated feature among its inputs, in proportion to their importances."""
    fractions = np.zeros((len(subsets), len(importances)))
    for row, subset in zip(fractions, map(list, subsets), strict=True):
        row[subset] = importances[subset] / importances[subset].sum()
    return fractions


def _compute_spread(values: Floats) -> float:
    """Return a positive scale of `values` that outliers do not affect."""
    values = values[np.isfinite(values)] / 2
    if not len(values):
        return 1.0
    low, high = np.quantile(values, [0.05, 0.95])
    return float(high - low or np.ptp(values) or 1.0)
