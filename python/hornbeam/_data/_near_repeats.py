"""Detects copies among chance repeats, by comparison with rows that differ in one feature.

If a feature has no effect on the target, then without copies two rows that differ only in it agree
in their targets as often as two equal rows do. Copies make equal rows both more frequent and more
alike than that, whichever feature is left out.
"""

from collections.abc import Iterator

import numpy as np

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._typing import Array, Floats
from ._duplicate_rules import Hashes, Records, count_hashes
from ._matrix import EncodedFeature

# A feature is tested if at least this many rows have a neighbor that differs only in it.
_MIN_NEIGHBOR_ROWS = 30
# Every tested feature must show the excess, so there is no correction for multiplicity.
_MIN_Z_SCORE = 1.0
_MIN_MEDIAN_Z_SCORE = 2.0
# Equal rows must conflict at most this often, relative to neighbors.
_MAX_CONFLICT_RATIO = 0.95


def has_excess_repeats(
    records: Records,
    features: list[EncodedFeature],
    sampled_fraction: float,
    context: ExecutionContext,
) -> bool:
    """Whether `records` have copies. `features` has one row for each of their vectors.

    The vectors are a random sample of `sampled_fraction` of those in the table.
    """
    terms = list(_hash_feature_bundles(features, context))
    vector_hashes = np.sum(terms, axis=0, dtype=np.uint64)
    z_scores = []
    for term in terms:
        z_score = _compare_with_neighbors(records, vector_hashes - term, term, sampled_fraction)
        if z_score is None:
            continue
        if z_score < _MIN_Z_SCORE:
            return False
        z_scores.append(z_score)
    return bool(z_scores and np.median(z_scores) >= _MIN_MEDIAN_Z_SCORE)


def _hash_feature_bundles(
    features: list[EncodedFeature], context: ExecutionContext
) -> Iterator[Hashes]:
    """Yield the hashes of each feature, or of each run of mutually exclusive (one-hot) features."""
    row_count = len(features[0][0])
    bundles: list[list[EncodedFeature]] = []
    is_occupied = np.ones(row_count, bool)
    for feature in features:
        is_nonzero = feature[0] != 0
        if not bundles or (is_occupied & is_nonzero).any():
            bundles.append([])
            is_occupied[:] = False
        bundles[-1].append(feature)
        is_occupied |= is_nonzero
    targets = _core.Targets(row_count, np.zeros(row_count), None, None)
    for index, bundle in enumerate(bundles):
        hashes = _core.RowHashes(bundle, [None] * len(bundle), targets, True, context).hashes
        # Equal values of different bundles need unrelated hashes.
        yield hashes * np.uint64(pow(0x9E3779B97F4A7C15, index, 1 << 64))


def _compare_with_neighbors(
    records: Records, other_hashes: Hashes, value_hashes: Hashes, sampled_fraction: float
) -> float | None:
    """Return the smaller z-score of the excess of equal rows and of their equal targets.

    The hashes are those of each vector without one feature, and of that feature. Returns `None` if
    too few rows have a neighbor. A stratum has the rows that agree in all other features. Each of
    its ordered pairs of rows has the weight 1 / (size - 1), so that each row counts once.
    """
    vector_strata = count_hashes(other_hashes).indices
    record_strata = vector_strata[records.vectors.indices]
    vector_sizes, record_sizes = records.vector_row_counts, records.row_counts.astype(np.float64)
    stratum_sizes = np.bincount(vector_strata, vector_sizes)
    weights = 1 / np.maximum(stratum_sizes - 1, 1)

    def count_pairs(strata: Array, sizes: Floats) -> Floats:
        return np.bincount(strata, sizes * (sizes - 1)) * weights

    pairs = np.where(stratum_sizes > 1, stratum_sizes, 0)
    equal_pairs = count_pairs(vector_strata, vector_sizes)
    neighbor_pairs = pairs - equal_pairs
    if neighbor_pairs.sum() < _MIN_NEIGHBOR_ROWS:
        return None

    value_counts = np.bincount(count_hashes(value_hashes).indices, vector_sizes)
    chance_rate = ((value_counts / value_counts.sum()) ** 2).sum()
    # A vector's neighbor is in the sample with probability `sampled_fraction`.
    rate, residuals = _estimate_rate(equal_pairs, equal_pairs + neighbor_pairs / sampled_fraction)
    if (count_z_score := _compute_z_score(rate - chance_rate, residuals)) < _MIN_Z_SCORE:
        return count_z_score

    outcomes = count_hashes(other_hashes[records.vectors.indices] + records.target_hashes)
    outcome_sizes = np.bincount(outcomes.indices, record_sizes)
    conflicts = pairs - count_pairs(record_strata[outcomes.first_positions], outcome_sizes)
    equal_conflicts = equal_pairs - count_pairs(record_strata, record_sizes)
    equal_rate, equal_residuals = _estimate_rate(equal_conflicts, equal_pairs)
    neighbor_rate, neighbor_residuals = _estimate_rate(conflicts - equal_conflicts, neighbor_pairs)
    if equal_rate >= _MAX_CONFLICT_RATIO * neighbor_rate:
        return 0.0
    residuals = neighbor_residuals - equal_residuals
    return min(count_z_score, _compute_z_score(neighbor_rate - equal_rate, residuals))


def _compute_z_score(difference: float, residuals: Floats) -> float:
    return float(difference / max(np.sqrt((residuals**2).sum()), 1e-12))


def _estimate_rate(counts: Floats, totals: Floats) -> tuple[float, Floats]:
    """Return the pooled rate, and each stratum's contribution to its sampling error."""
    total = totals.sum() or 1.0
    rate = float(counts.sum() / total)
    return rate, (counts - rate * totals) / total
