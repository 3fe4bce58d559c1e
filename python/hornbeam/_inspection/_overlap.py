"""Tests whether a table shares rows with a training set, given only the hashes of both.

With discrete columns a new row often equals a training row, so a match proves nothing by itself.
The null hypothesis is that both tables are independent samples of one population; the repeats
within the training set then estimate how often rows match by chance (Good-Turing).
"""

from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, chdtrc
from scipy.stats import betabinom

from .._utils._typing import Array

type Hashes = NDArray[np.uint64]

_SIGNIFICANCE_LEVEL = 1e-3
# A filtered or shifted test set can match more often than chance, but not by this odds ratio.
_MIN_ODDS_RATIO = 2.0
# A mixed table is split row by row only if at most this fraction of it matches by chance.
_MAX_CHANCE_FRACTION = 0.05
# With this many copies of a row in the training set, one of them barely changes its prediction.
_MIN_FREQUENT_COUNT = 10


class Overlap(Enum):
    """Which rows of a table are training rows."""

    NONE = auto()
    #: Every row that equals a training row.
    ALL_MATCHES = auto()
    #: One copy of each training row. Further copies are new rows.
    TRAINING_SET = auto()
    UNDECIDABLE = auto()


def classify_overlap(training_hashes: Hashes, table_hashes: Hashes) -> Overlap:
    """Decide for the table as a whole which of its rows are training rows."""
    if np.array_equal(training_hashes, table_hashes):
        return Overlap.ALL_MATCHES
    training, table = np.unique_counts(training_hashes), np.unique_counts(table_hashes)
    indices = np.searchsorted(training.values, table.values).clip(max=len(training.values) - 1)
    is_matched = training.values[indices] == table.values
    if not is_matched.any():
        return Overlap.NONE
    # The counts, in each table, of every distinct row that both have.
    training_counts, table_counts = training.counts[indices[is_matched]], table.counts[is_matched]
    row_count, training_count = len(table_hashes), len(training_hashes)
    unmatched_count = row_count - int(table_counts.sum())
    excess_count = np.maximum(table_counts - training_counts, 0).sum()
    shared_count = table_counts.sum() - excess_count
    if shared_count == row_count == training_count or _has_equal_counts(
        training_counts, table_counts
    ):
        return Overlap.ALL_MATCHES

    singleton_count = int(np.count_nonzero(training.counts == 1))
    singleton_match_count = int(table_counts[training_counts == 1].sum())
    # A table filtered to frequent values matches a few singletons, but fewer than training rows do.
    is_representative = (
        singleton_match_count / table_counts.sum() >= singleton_count / training_count / 2
    )
    exceeds_chance = is_representative and _exceeds_chance(
        singleton_match_count,
        unmatched_count,
        singleton_count,
        int(np.count_nonzero(training.counts == 2)),
    )
    if shared_count == row_count:
        table_fraction = row_count / (row_count + training_count)
        if (
            exceeds_chance
            or singleton_count == training_count
            or _compute_subset_probability(training_counts + table_counts, table_fraction)
            < _SIGNIFICANCE_LEVEL
        ):
            return Overlap.ALL_MATCHES
        return (
            Overlap.NONE
            if _has_shifted_frequencies(training_counts, table_counts)
            else Overlap.UNDECIDABLE
        )
    if not exceeds_chance:
        training_fraction = training_count / (row_count + training_count)
        has_training_set = shared_count == training_count and (
            _compute_subset_probability(training_counts + table_counts, training_fraction)
            < _SIGNIFICANCE_LEVEL
        )
        return Overlap.TRAINING_SET if has_training_set else Overlap.NONE
    if unmatched_count == 0:
        # A resample of the training set, unless that set was an aggregate with one row per value.
        return Overlap.ALL_MATCHES if excess_count <= shared_count else Overlap.UNDECIDABLE
    if shared_count == training_count and singleton_count < training_count:
        return Overlap.TRAINING_SET
    chance_count = unmatched_count * (training_count / max(singleton_count, 1) - 1)
    is_separable = max(chance_count, float(excess_count)) <= _MAX_CHANCE_FRACTION * row_count
    return Overlap.ALL_MATCHES if is_separable else Overlap.UNDECIDABLE


def _exceeds_chance(
    singleton_match_count: int, unmatched_count: int, singleton_count: int, pair_count: int
) -> bool:
    """Whether rows match the training set's singletons far more often than new rows would.

    A new row matches a singleton or nothing at odds of `2 * pair_count` to `singleton_count`.
    Rows that match frequent values are ignored, since filtering a test set changes their number.
    """
    if singleton_match_count == 0:
        return False
    # The posterior of the chance rate is Beta(alpha, beta).
    alpha, beta = pair_count + 1, singleton_count / 2 + 1
    if singleton_match_count * beta <= _MIN_ODDS_RATIO * unmatched_count * alpha:
        return False
    p_value = betabinom.cdf(unmatched_count, singleton_match_count + unmatched_count, beta, alpha)
    return bool(p_value < _SIGNIFICANCE_LEVEL)


def _has_equal_counts(training_counts: Array, table_counts: Array) -> bool:
    """Whether each shared row is equally frequent in both tables, too often for chance."""
    if not np.array_equal(training_counts, table_counts):
        return False
    counts = training_counts[training_counts > 1]
    # An upper bound on the probability that 2n copies split evenly.
    return bool(np.prod((np.pi * counts) ** -0.5) < _SIGNIFICANCE_LEVEL)


def _compute_subset_probability(totals: Array, fraction: float) -> float:
    """The probability that one of two independent tables is a sub-multiset of the other.

    `totals` counts each of its distinct rows in both tables, and `fraction` is its size over their
    joint size. The probability is conditional on those rows being present in it.
    """
    absent = (1 - fraction) ** totals
    return float(np.prod((bdtr(totals // 2, totals, fraction) - absent) / (1 - absent)))


def _has_shifted_frequencies(training_counts: Array, table_counts: Array) -> bool:
    """Whether a chi-squared test rejects that frequent rows are a random training subset."""
    if len(training_counts) < 2 or training_counts.min() < _MIN_FREQUENT_COUNT:
        return False
    expected = training_counts * (table_counts.sum() / training_counts.sum())
    statistic = ((table_counts - expected) ** 2 / expected).sum()
    return bool(
        expected.mean() >= 2
        and chdtrc(len(training_counts) - 1, statistic) < _SIGNIFICANCE_LEVEL**2
    )
