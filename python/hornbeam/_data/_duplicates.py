"""Detection of copied rows, which leak their target when a validation split separates them.

Rows of a discrete table also repeat by chance. Those are independent samples, and new rows repeat
them too, so they are not grouped. `_duplicate_rules` has the tests that tell the two apart.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._frozen import frozen_dataclass
from .._utils._typing import Array, Codes, Floats
from ._duplicate_rules import (
    MIN_COPIED_RECORDS,
    MIN_RECORDS,
    HashCounts,
    Hashes,
    Records,
    count_hashes,
    find_copied_records,
    find_copied_vectors,
    find_rare_vectors,
    is_continuous,
)
from ._matrix import FeatureMatrix, MixedFeatures, SparseFeatures, split_features
from ._near_repeats import has_excess_repeats
from ._row_subset import RowSubset, concatenate_subsets

# The number of rows from which value frequencies are estimated.
_MAX_REFERENCE_ROWS = 4096
# Limits on the features and values in which rows are compared with their neighbors.
_MAX_COMPARED_FEATURES = 512
_MAX_COMPARED_VALUES = 1 << 18


@frozen_dataclass
class DuplicateDetector:
    """Finds the copies in a table from its row hashes, and reads only a few of its rows."""

    #: The hash of each row's features and target.
    row_hashes: Hashes
    #: Returns `_core.hash_targets` of these rows.
    hash_targets: Callable[[Codes], Hashes]
    #: Returns these ascending rows, in one or more chunks.
    read_rows: Callable[[Codes], Iterable[RowSubset]]
    #: The rows to compare, or `None` for all.
    rows: Codes | None
    has_classes: bool
    context: ExecutionContext

    def find_groups(self, sampled_fraction: float = 1.0) -> Codes | None:
        """Return a group index for each row, shared by copies, or `None` without enough copies.

        The rows that are not compared form one last group. If the table is a random sample of a
        larger one, `sampled_fraction` lowers the required number of copies.
        """
        hashes = self.row_hashes if self.rows is None else self.row_hashes[self.rows]
        distinct = count_hashes(hashes)
        record_count = len(distinct.counts)
        if not MIN_RECORDS <= record_count <= len(hashes) - MIN_COPIED_RECORDS:
            return None
        first_rows = self._get_row_indices(distinct.first_positions)
        records = Records(
            distinct.counts,
            self.row_hashes[first_rows],
            self.hash_targets(first_rows),
            self.has_classes,
        )
        if not records.can_change_score(distinct.counts > 1, sampled_fraction):
            return None
        replica_count = self._count_replicas(records)
        if replica_count > 1:
            records = replace(records, row_counts=records.row_counts // replica_count)
        elif records.covers_population:
            return None
        is_copied, originals = self._find_originals(records, first_rows)
        if replica_count == 1 and not records.can_change_score(is_copied, sampled_fraction):
            return None
        groups = _assign_groups(distinct, is_copied, originals, replica_count)
        if self.rows is None:
            return groups
        all_groups = np.full(len(self.row_hashes), groups.max() + 1, np.uint32)
        all_groups[self.rows] = groups
        return all_groups

    @cached_property
    def _reference(self) -> RowSubset:
        """A fixed sample of the compared rows."""
        row_count = len(self.row_hashes if self.rows is None else self.rows)
        size = min(row_count, _MAX_REFERENCE_ROWS)
        positions = np.random.default_rng(0).choice(row_count, size, replace=False)
        return self._read_subset(self._get_row_indices(np.sort(positions).astype(np.uint32)))

    def _read_subset(self, rows: Codes) -> RowSubset:
        first_chunk, *chunks = self.read_rows(rows)
        return concatenate_subsets([first_chunk, *chunks]) if chunks else first_chunk

    def _get_row_indices(self, positions: Codes) -> Codes:
        return positions if self.rows is None else self.rows[positions]

    def _count_replicas(self, records: Records) -> int:
        """Return how many times the whole table was replicated, or 1."""
        # `MIN_RECORDS` counts have a common divisor by chance with probability about 1e-6.
        divisor = 1 if records.row_counts.min() == 1 else int(np.gcd.reduce(records.row_counts))
        # Equal counts with a discrete, noise-free target may be a balanced design.
        if divisor > 1 and (records.conflict_count or is_continuous(self._reference.y)):
            return divisor
        return 1

    def _find_originals(self, records: Records, first_rows: Codes) -> tuple[Array, Array]:
        """Return a mask of the copied records, and for each the first record of its group."""
        vectors, row_count = records.vectors, records.row_counts.sum()
        repeated = np.flatnonzero(records.vector_row_counts > 1)
        originals = np.arange(len(first_rows))
        if not len(repeated):
            return np.zeros(len(first_rows), bool), originals

        def compute_chance_counts(subset: RowSubset) -> Floats:
            reference = self._reference.features
            logs = _core.compute_log_probabilities(reference, subset.features, self.context)
            return np.asarray(row_count * np.exp(logs))

        chunks = self.read_rows(first_rows[vectors.first_positions[repeated]])
        chance_counts = np.concatenate(list(map(compute_chance_counts, chunks)))
        is_vector_copied = find_copied_vectors(
            records, repeated, chance_counts, lambda: compute_chance_counts(self._reference)
        )
        is_copied = np.zeros(len(first_rows), bool)
        if records.is_noisy and is_continuous(self._reference.y):
            is_copied = find_copied_records(records)
        if records.conflict_count and not is_copied.any():
            is_rare = find_rare_vectors(records, repeated, chance_counts)
            is_undecided = (is_rare & ~is_vector_copied)[vectors.indices]
            if records.can_change_score(is_undecided, 1.0) and self._has_excess_repeats(
                records, first_rows
            ):
                is_vector_copied |= is_rare
        in_copied_vector = is_vector_copied[vectors.indices]
        originals[in_copied_vector] = vectors.first_positions[vectors.indices[in_copied_vector]]
        return is_copied | in_copied_vector, originals

    def _has_excess_repeats(self, records: Records, first_rows: Codes) -> bool:
        """Call `has_excess_repeats` on a sample of the vectors."""
        feature_count = _count_features(self._reference.features)
        if feature_count > _MAX_COMPARED_FEATURES:
            return False
        vector_count = len(records.vectors.counts)
        fraction = min(1.0, _MAX_COMPARED_VALUES / (feature_count * vector_count))
        if fraction < 1:
            is_sampled = np.random.default_rng(0).random(vector_count) < fraction
            mask = is_sampled[records.vectors.indices]
            records, first_rows = records.select(mask), first_rows[mask]
        subset = self._read_subset(first_rows[records.vectors.first_positions])
        features = list(split_features(subset.features))
        return has_excess_repeats(records, features, fraction, self.context)


def create_detector(
    subset: RowSubset,
    targets: _core.Targets,
    rows: Codes | None,
    context: ExecutionContext,
    row_hashes: Hashes | None = None,
) -> DuplicateDetector:
    """Return the detector of a table in memory. `row_hashes` are computed unless they are given."""
    if row_hashes is None:
        row_hashes = hash_features(subset.features, targets, context, is_inferred=True)
    return DuplicateDetector(
        row_hashes,
        lambda indices: _core.hash_targets(targets, indices),
        lambda indices: [subset.take_rows(indices)],
        rows,
        subset.y.dtype.kind != "f" and subset.y.ndim == 1,
        context,
    )


def hash_features(
    features: FeatureMatrix, targets: _core.Targets, context: ExecutionContext, *, is_inferred: bool
) -> Hashes:
    """Return row hashes for comparing rows, with category codes read as numbers."""
    category_counts = [None] * _count_features(features)
    return _core.RowHashes(features, category_counts, targets, is_inferred, context).hashes


def _count_features(features: FeatureMatrix) -> int:
    if isinstance(features, SparseFeatures | MixedFeatures):
        return features.n_features
    return len(features) if isinstance(features, list) else int(features.shape[1])


def find_duplicate_groups(
    features: FeatureMatrix, y: Array, rows: Codes | None = None
) -> Codes | None:
    """`DuplicateDetector.find_groups` for float targets or class indices without a `Dataset`."""
    class_count = None if y.dtype.kind == "f" else int(y.max()) + 1
    y = np.ascontiguousarray(y, np.float64 if class_count is None else np.uint32)
    subset, targets = (
        RowSubset(features, y, None, None, {}),
        _core.Targets(len(y), y, class_count, None, None if y.ndim == 1 else y.shape[1]),
    )
    return create_detector(subset, targets, rows, ExecutionContext(1)).find_groups()


def _assign_groups(
    distinct: HashCounts, is_copied: Array, originals: Array, replica_count: int
) -> Codes:
    """Return group indices in order of first occurrence.

    The rows of a record that is not in `is_copied` form groups of `replica_count` rows.
    """
    positions = np.arange(len(distinct.indices), dtype=np.uint32)
    representatives = positions.copy()
    if replica_count > 1:
        replicas = distinct.indices.argsort(kind="stable").reshape(-1, replica_count)
        representatives[replicas] = replicas[:, :1]
    has_copy = is_copied[distinct.indices]
    representatives[has_copy] = distinct.first_positions[originals][distinct.indices[has_copy]]
    groups: Codes = (np.cumsum(representatives == positions, dtype=np.uint32) - 1)[representatives]
    return groups
