"""Identification of the training rows in a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .. import _core
from .._data._duplicates import find_duplicate_groups
from .._model._fingerprint import ShardFingerprint, TrainingFingerprint
from .._model._state import ForestState
from .._utils._typing import Array, Codes
from .._utils._validation import raise_invalid_parameter
from ._labeled_data import LabeledData
from ._model_input import create_row_selection
from ._outputs import map_to_class_indices
from ._overlap import Hashes, Overlap, classify_overlap

type RowsOption = Literal["auto", "new", "train"] | RowOrigins

# With sampled hashes, a table with this fraction of training rows has unhashed ones.
_MIN_TRAINING_FRACTION = 0.1


class UndecidableRowsError(ValueError):
    """Raised when `rows="auto"` cannot determine whether a table holds training rows.

    With a few discrete columns, new rows can equal training rows by chance. Pass `rows="new"` or
    `rows="train"` instead.

    Attributes
    ----------
    cause : str
        Why the table is ambiguous.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"is_member": [0, 1] * 50}, [0, 1] * 50
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> try:
    ...     hb.evaluate(model, {"is_member": [0, 1]}, [0, 1])
    ... except hb.UndecidableRowsError as error:
    ...     print(error.cause)
    2 of its 2 rows equal a training row, but new rows with these columns can also match by chance
    """

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"cannot determine whether X holds training rows: {self.cause}. Pass rows='new' for "
            "rows that the model was not fitted on, or rows='train' for training rows"
        )


@dataclass(frozen=True)
class RowOrigins:
    """Each row's index in the training set, or `UNMATCHED_ROW`.

    With `has_unhashed_rows`, rows marked as new may be training rows whose hash was not stored.
    A model without bags has no use for the indices, which then only mark the training rows.
    """

    indices: Codes
    has_unhashed_rows: bool = False

    @property
    def is_training(self) -> Array:
        return np.asarray(self.indices != _core.UNMATCHED_ROW)

    def take(self, rows: Array) -> RowOrigins:
        """Return the origins of a subset, which alone might be too small to decide."""
        return replace(self, indices=self.indices[rows])


def find_row_origins(data: LabeledData, rows: RowsOption) -> RowOrigins:
    """Identify the training rows among `data`, as the `rows` parameter directs."""
    if isinstance(rows, RowOrigins):
        return rows
    if rows not in ("auto", "new", "train"):
        raise_invalid_parameter("rows", rows, "'auto', 'new' or 'train'")
    state = data.state
    if rows == "new":
        return _mark_training_rows(np.zeros(len(data.y), bool))
    if rows == "train":
        return _locate_training_rows(data)
    if isinstance(state, ForestState) and state.shards:
        return _match_shards(data, state.shards)
    if state.fingerprint is None:
        raise UndecidableRowsError("this model stores no hashes of its training rows")
    return _match_hashes(state.fingerprint, _hash_rows(data))


def find_row_groups(data: LabeledData, origins: RowOrigins) -> Codes | None:
    """Return each row's group from `fit` or, without any, one group for each set of duplicates."""
    bags, is_training = data.state.bags, origins.is_training
    if bags is None or bags.groups is None or not is_training.any():
        return find_duplicate_groups(data.matrix, data.y)
    groups: Codes = np.arange(len(is_training), dtype=np.uint32) + bags.groups.max() + 1
    groups[is_training] = bags.groups[origins.indices[is_training]]
    return groups


def _locate_training_rows(data: LabeledData) -> RowOrigins:
    state, row_count = data.state, len(data.y)
    if state.bags is not None and state.fingerprint is not None:
        origins = RowOrigins(state.fingerprint.match_training_rows(_hash_rows(data)))
        if origins.is_training.all():
            return origins
    if state.bags is not None and row_count != state.bags.n_rows:
        raise ValueError(
            f"rows='train' needs rows that match the training set, or all {state.bags.n_rows:,} "
            f"training rows in their order; X has {row_count:,}"
        )
    return RowOrigins(np.arange(row_count, dtype=np.uint32))


def _match_hashes(fingerprint: TrainingFingerprint, hashes: Hashes) -> RowOrigins:
    sample = fingerprint.rows
    if (
        sample is not None
        and len(hashes) == fingerprint.n_rows
        and np.array_equal(hashes[sample], fingerprint.hashes)
    ):
        indices = np.full(len(hashes), _core.UNMATCHED_ROW, np.uint32)
        indices[sample] = sample
        return RowOrigins(indices, has_unhashed_rows=True)
    overlap = classify_overlap(fingerprint.hashes, hashes)
    if overlap is Overlap.NONE:
        return _mark_training_rows(np.zeros(len(hashes), bool))
    origins = RowOrigins(fingerprint.match_training_rows(hashes))
    if overlap is Overlap.UNDECIDABLE:
        raise UndecidableRowsError(
            f"{origins.is_training.sum():,} of its {len(hashes):,} rows equal a training row, "
            "but new rows with these columns can also match by chance"
        )
    if overlap is Overlap.TRAINING_SET:
        first_copies = np.unique(origins.indices, return_index=True)[1]
        indices = np.full_like(origins.indices, _core.UNMATCHED_ROW)
        indices[first_copies] = origins.indices[first_copies]
        origins = RowOrigins(indices)
    if sample is None or origins.is_training.all():
        return origins
    min_fraction = _MIN_TRAINING_FRACTION * len(sample) / fingerprint.n_rows
    return replace(origins, has_unhashed_rows=bool(origins.is_training.mean() >= min_fraction))


def _match_shards(data: LabeledData, shards: Sequence[ShardFingerprint]) -> RowOrigins:
    """Match the table against each forest of a merge, in that forest's own encoding."""
    row_count = len(data.y)
    # How many copies of each row the table has, and how many all shards have together.
    _, inverse, counts = np.unique(_hash_rows(data), return_inverse=True, return_counts=True)
    training_counts = np.zeros(row_count, np.intp)
    has_training_rows = has_unhashed_rows = False
    error = None
    for shard in shards:
        hashes, stored = _hash_rows_for_shard(data, shard), np.sort(shard.fingerprint.hashes)
        training_counts += stored.searchsorted(hashes, "right") - stored.searchsorted(hashes)
        try:
            origins = _match_hashes(shard.fingerprint, hashes)
        except UndecidableRowsError as shard_error:
            error = shard_error
        else:
            has_training_rows |= bool(origins.is_training.any())
            has_unhashed_rows |= origins.has_unhashed_rows
    if has_training_rows or np.array_equal(training_counts, counts[inverse]):
        origins = _mark_training_rows(training_counts > 0)
        return replace(origins, has_unhashed_rows=has_unhashed_rows)
    if error is not None:
        raise error
    return _mark_training_rows(np.zeros(row_count, bool))


def _mark_training_rows(is_training: Array) -> RowOrigins:
    return RowOrigins(np.where(is_training, np.uint32(0), np.uint32(_core.UNMATCHED_ROW)))


def _hash_rows(data: LabeledData) -> Hashes:
    selection = create_row_selection(data.state, data.matrix)
    return selection.compute_fingerprint(data.create_targets(), data.model._create_context(""))[0]


def _hash_rows_for_shard(data: LabeledData, shard: ShardFingerprint) -> Hashes:
    y, class_count = data.y, None
    if shard.classes is not None and data.classes is not None:
        y, class_count = (
            map_to_class_indices(shard.classes, data.classes)[y],
            len(shard.classes) + 1,
        )
    selection = _core.RowSelection(shard.stub, shard.schema.encode_table(data.X, data.model))
    targets = _core.Targets(len(y), y, class_count, None)
    return selection.compute_fingerprint(targets, data.model._create_context(""))[0]
