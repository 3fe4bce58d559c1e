"""The statistical tests that tell copied rows from rows that repeat by chance.

A *vector* is a distinct combination of feature values, and a *record* is a distinct combination of
a vector and a target. A vector with several records has a *conflict*. Copies never cause one, but
chance repeats do wherever the target is noisy.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._utils._frozen import frozen_dataclass
from .._utils._typing import Array, Codes, Floats

type Hashes = NDArray[np.uint64]

# Copies change a score if this fraction of the rows has one, or this fraction of one class.
_MIN_COPIED_FRACTION = 0.01
_MIN_CLASS_COPIED_FRACTION = 0.05
#: Fewer copied records are not significant.
MIN_COPIED_RECORDS = 4
#: Fewer records are an enumeration of cases, with no unseen vectors to generalize to.
MIN_RECORDS = 20
# Limits on a vector's count by chance, relative to its observed repeats. Correlated features make
# chance repeats pass a loose limit, and their conflicts would then hide the copies.
_CHANCE_FRACTION_LIMITS = (0.1, 1e-2, 1e-4, 1e-8)
# The limit on observed conflicts, relative to those of randomly assigned targets.
_MAX_CONFLICT_RATIO = 0.05
_MIN_EXPECTED_CONFLICTS = 4
# Improbable vectors must repeat this many times as often as chance predicts for all of them.
_MIN_REPEAT_RATIO = 3
# A copy barely changes the prediction for a vector that has more rows by chance.
_MAX_CHANCE_COUNT = 8
# The limits of `Records.covers_population`.
_MAX_UNSEEN_PROBABILITY = 0.01
_MIN_POPULATION_MEAN_COUNT = 5


class HashCounts(NamedTuple):
    """The distinct values of an array of hashes, in order of first occurrence."""

    #: For each hash, the index of its distinct value.
    indices: Codes
    first_positions: Codes
    counts: Codes


def count_hashes(hashes: Hashes) -> HashCounts:
    return HashCounts(*_core.count_hashes(hashes))


@frozen_dataclass
class Records:
    """The records of a table. Each array has one entry per record."""

    row_counts: Array
    row_hashes: Hashes
    target_hashes: Hashes
    has_classes: bool

    @cached_property
    def targets(self) -> HashCounts:
        return count_hashes(self.target_hashes)

    @cached_property
    def vectors(self) -> HashCounts:
        # A row's hash is a sum of one term for the target and one for each feature.
        return count_hashes(self.row_hashes - self.target_hashes)

    @cached_property
    def vector_row_counts(self) -> Floats:
        return np.bincount(self.vectors.indices, self.row_counts)

    @cached_property
    def target_row_counts(self) -> Floats:
        return np.bincount(self.targets.indices, self.row_counts)

    @property
    def conflict_count(self) -> int:
        return len(self.row_counts) - len(self.vectors.counts)

    @property
    def is_noisy(self) -> bool:
        """Whether equal features often have different targets."""
        repeated_count = int(np.count_nonzero(self.row_counts > 1))
        return self.conflict_count >= max(
            _MIN_EXPECTED_CONFLICTS, _MAX_CONFLICT_RATIO * repeated_count
        )

    @property
    def covers_population(self) -> bool:
        """Whether the rows are random draws of so few records that a new row is one of them too.

        The fraction of rows that occur once estimates the probability of a new record (Good, 1953).
        Random draws give counts whose variance is about their mean or more; replication does not.
        """
        counts = self.row_counts
        return bool(
            np.count_nonzero(counts == 1) <= _MAX_UNSEEN_PROBABILITY * counts.sum()
            and counts.mean() >= _MIN_POPULATION_MEAN_COUNT
            and counts.var() >= counts.mean() / 2
        )

    def select(self, mask: Array) -> Records:
        return Records(
            self.row_counts[mask], self.row_hashes[mask], self.target_hashes[mask], self.has_classes
        )

    def can_change_score(self, is_copied: Array, sampled_fraction: float) -> bool:
        """Whether the records in the mask `is_copied` have enough repeats to bias a score."""
        copied = np.flatnonzero(is_copied & (self.row_counts > 1))
        counts = self.row_counts[copied]
        if len(copied) < MIN_COPIED_RECORDS:
            return False
        # A sample contains a row's copy with probability `sampled_fraction`.
        if counts.sum() >= _MIN_COPIED_FRACTION * sampled_fraction * self.row_counts.sum():
            return True
        if not self.has_classes:
            return False
        labels, class_sizes = self.targets.indices[copied], self.target_row_counts
        fractions = np.bincount(labels, counts, len(class_sizes)) / class_sizes
        is_frequent = fractions >= _MIN_CLASS_COPIED_FRACTION * sampled_fraction
        is_significant = np.bincount(labels, minlength=len(class_sizes)) >= MIN_COPIED_RECORDS
        return bool((is_frequent & is_significant).any())


def find_copied_vectors(
    records: Records,
    repeated: Array,
    chance_counts: Floats,
    sample_chance_counts: Callable[[], Floats],
) -> Array:
    """Return a mask of the vectors that repeat too often for chance, and agree in their targets.

    `chance_counts` are the expected row counts of the vector indices `repeated`, if features are
    independent. `sample_chance_counts` returns the same for the vectors of a random sample of rows.

    Agreement is tested on many vectors at once: selecting each by its own targets would leave the
    conflicting ones ungrouped, and bias the loss upward.
    """
    row_count, counts = records.row_counts.sum(), records.vector_row_counts[repeated]
    chance_fractions = chance_counts / (counts - 1)
    has_conflict = records.vectors.counts[repeated] > 1
    first_targets = records.targets.indices[records.vectors.first_positions[repeated]]
    target_frequencies = records.target_row_counts[first_targets] / row_count
    conflict_probabilities = 1 - target_frequencies ** (counts - 1)
    for limit in _CHANCE_FRACTION_LIMITS:
        is_candidate = chance_fractions <= limit
        expected_conflicts = conflict_probabilities[is_candidate].sum()
        if expected_conflicts < _MIN_EXPECTED_CONFLICTS:
            break
        if has_conflict[is_candidate].sum() > _MAX_CONFLICT_RATIO * expected_conflicts:
            continue
        # Each of many improbable vectors rarely repeats, but some of them do.
        sampled_counts = sample_chance_counts()
        expected_repeats = row_count / 2 * (sampled_counts * (sampled_counts <= limit)).mean()
        if (counts[is_candidate] - 1).sum() >= _MIN_REPEAT_RATIO * expected_repeats:
            return _mark_vectors(records, repeated[is_candidate])
    return np.zeros(len(records.vectors.counts), bool)


def find_rare_vectors(records: Records, repeated: Array, chance_counts: Floats) -> Array:
    """Return a mask of the vectors to group if copies are mixed with chance repeats."""
    return _mark_vectors(records, repeated[chance_counts <= _MAX_CHANCE_COUNT])


def _mark_vectors(records: Records, indices: Array) -> Array:
    """Return a mask of `indices`, without frequent chance repeats such as all missing values."""
    mask = np.zeros(len(records.vectors.counts), bool)
    if len(indices):
        counts = records.vector_row_counts[indices]
        is_frequent = counts > 2 * _MAX_CHANCE_COUNT + 2 * np.median(counts)
        mask[indices] = ~(is_frequent & (records.vectors.counts[indices] > 1))
    return mask


def find_copied_records(records: Records) -> Array:
    """Return a mask of the records that repeat a noisy, continuous target, which chance cannot.

    The features may be discrete. The caller checks `records.is_noisy` and `is_continuous`.
    """
    counts = records.row_counts
    has_unique_target = records.targets.counts[records.targets.indices] == 1
    # Otherwise each vector has a short list of possible targets, such as prices.
    is_open_ended = (counts == 1).mean() >= 0.2 and has_unique_target.mean() >= 0.5
    is_mode = counts > np.maximum(3, records.vector_row_counts[records.vectors.indices] / 2)
    return np.asarray(has_unique_target & (counts > 1) & ~is_mode & is_open_ended)


def is_continuous(y: Array) -> bool:
    """Whether the resolution of the targets is so fine that ties by chance are rare."""
    if y.dtype.kind != "f":
        return False
    # Halving avoids overflow.
    gaps = np.sort(np.diff(np.unique(y / 2)))
    return bool(len(gaps) >= MIN_RECORDS and gaps[len(gaps) // 200] <= 0.04 * gaps[len(gaps) // 2])
