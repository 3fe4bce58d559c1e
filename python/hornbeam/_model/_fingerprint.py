"""Row hashes and feature ranges, which identify the training data without storing it."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data._dataset import Dataset
from .._data._schema import Schema
from .._serialization._records import Storable, StoredAs
from .._utils._execution import ExecutionContext
from .._utils._frozen import frozen_dataclass
from .._utils._typing import Array, Codes, Floats


@frozen_dataclass
class TrainingFingerprint(Storable, stored_as="Recall"):
    """A summary of the training data, for matching training rows and detecting shift."""

    n_rows: Annotated[int, StoredAs("n_rows")]
    #: The indices of the hashed rows, or `None` for all rows.
    rows: Annotated[Codes | None, StoredAs("rows")]
    #: One hash of the features and target of each of `rows`.
    hashes: Annotated[NDArray[np.uint64], StoredAs("hashes")]
    #: `(n_features, 3)`: minimum ordered key, maximum ordered key and missing-value count.
    feature_ranges: Annotated[NDArray[np.uint64], StoredAs("spans")]
    #: The mean target, or the class frequencies.
    prior: Annotated[Floats, StoredAs("prior")]

    def match_training_rows(self, hashes: NDArray[np.uint64]) -> Codes:
        """Return the training row index of each hash, or `_core.UNMATCHED_ROW`."""
        indices = _core.match_training_rows(self.hashes, hashes)
        if self.rows is not None:
            is_matched = indices != _core.UNMATCHED_ROW
            indices[is_matched] = self.rows[indices[is_matched]]
        return indices

    def expand_to_dataset(self, rows: Codes, n_rows: int) -> TrainingFingerprint:
        """Return this fingerprint of the sample `rows` as one of a dataset of `n_rows` rows."""
        ranges = self.feature_ranges.copy()
        ranges[:, 2] = np.ceil(ranges[:, 2] * (n_rows / len(rows)))
        return TrainingFingerprint(n_rows, rows, self.hashes, ranges, self.prior)

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        hash_count = self.n_rows if self.rows is None else len(self.rows)
        if self.hashes.shape != (hash_count,) or self.feature_ranges.shape[1:] != (3,):
            raise ValueError("the arrays of its training fingerprint have invalid shapes")


@frozen_dataclass
class ShardFingerprint(Storable, stored_as="ShardFingerprint"):
    """The fingerprint of one merged forest, with the encoding that its hashes depend on."""

    schema: Annotated[Schema, StoredAs("schema")]
    #: A single-leaf ensemble that carries the forest's numeric key encodings.
    stub: Annotated[_core.TreeEnsemble, StoredAs("stub")]
    classes: Annotated[Array | None, StoredAs("classes")]
    fingerprint: Annotated[TrainingFingerprint, StoredAs("fingerprint")]


def get_fingerprint(
    ensemble: _core.TreeEnsemble, dataset: Dataset, context: ExecutionContext
) -> TrainingFingerprint:
    """Return the fingerprint of `dataset` in the key encodings of `ensemble`."""
    cached = dataset.get_row_hashes(context)
    if cached.has_key_encodings_of(ensemble):
        return _build_fingerprint(dataset, cached.hashes, cached.feature_ranges)
    # The ensemble was fitted on other rows, whose large integers have another origin.
    rows = _core.RowSelection(ensemble, dataset.features)
    return _build_fingerprint(dataset, *rows.compute_fingerprint(dataset.targets, context))


def _build_fingerprint(
    dataset: Dataset, hashes: NDArray[np.uint64], ranges: NDArray[np.uint64]
) -> TrainingFingerprint:
    if dataset.y.ndim > 1:
        prior = compute_prior(dataset.build_target_matrix(), None, dataset.weights)
    else:
        n_classes = None if dataset.classes is None else len(dataset.classes)
        prior = compute_prior(dataset.y, n_classes, dataset.weights)
    return TrainingFingerprint(dataset.n_rows, None, hashes, ranges, prior)


def compute_prior(y: NDArray[Any], n_classes: int | None, weights: Floats | None) -> Floats:
    """Return the best constant prediction: the weighted mean or class frequencies of `y`."""
    fractions = np.ones(len(y)) if weights is None or not weights.any() else weights / weights.max()
    fractions /= fractions.sum()
    if n_classes is None:
        return np.array((y.T * fractions).sum(axis=-1), ndmin=1)
    return np.bincount(y, fractions, n_classes).astype(np.float64)
