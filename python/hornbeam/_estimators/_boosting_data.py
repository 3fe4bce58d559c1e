"""The rows of a boosting fit: the training rows with their offsets, and any validation set."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._matrix import EncodedFeature, FeatureMatrix, count_rows
from .._data._row_subset import RowSubset, concatenate_subsets
from .._data._targets import convert_sample_weight, encode_targets
from .._model._offsets import convert_offsets
from .._utils._typing import Array, Codes, Floats


class ValidationSet(NamedTuple):
    """`X_val`, `y_val`, `sample_weight_val` and `offset_val`, encoded as the training rows are."""

    features: FeatureMatrix
    y: Array
    weights: Floats | None
    offsets: Floats | None


class BoostingData(NamedTuple):
    """All rows that the core sees. Those of a `ValidationSet` follow the training rows."""

    dataset: Dataset
    offsets: Floats | None
    #: The training rows of positive weight; `None` for all rows.
    training_rows: Codes | None
    #: The validation set's rows of positive weight; `None` without one.
    validation_rows: Codes | None = None


def read_validation_set(
    model: object, dataset: Dataset, X: Any, y: Any, sample_weight: Any, offset: Any
) -> ValidationSet | None:
    """Encode the validation arguments of `fit`. They do not affect the schema of `dataset`."""
    if all(argument is None for argument in (X, y, sample_weight, offset)):
        return None
    if X is None or y is None:
        raise ValueError("a validation set requires both X_val and y_val")
    try:
        features = dataset.schema.encode_table(X, model)
        if (n_rows := count_rows(features)) == 0:
            raise ValueError("X has no rows")
        labels, _, targets = encode_targets(y, "one", classify=dataset.classes is not None)
        weights = convert_sample_weight(sample_weight, n_rows)
        # The constructor validates the lengths and values of the targets and weights.
        _core.Targets(n_rows, targets, None if labels is None else len(labels), weights)
    except ValueError as error:
        raise ValueError(f"X_val, y_val or sample_weight_val is invalid: {error}") from None
    if labels is not None and dataset.classes is not None:
        indices = {label: index for index, label in enumerate(dataset.classes.tolist())}
        if unseen := [label for label in labels.tolist() if label not in indices]:
            raise ValueError(f"y_val has classes that are not in y: {unseen[:10]}")
        targets = np.array([indices[label] for label in labels.tolist()], np.uint32)[targets]
    if offset is not None:
        offset = convert_offsets(offset, n_rows, dataset.output_width, "offset_val")
    return ValidationSet(features, targets, weights, offset)


def append_validation_set(
    dataset: Dataset, offsets: Floats | None, validation: ValidationSet | None
) -> BoostingData:
    """Combine the training rows, whose class weights are already applied, with `validation`."""
    if validation is None:
        return BoostingData(dataset, offsets, dataset.positive_rows)
    if (offsets is None) != (validation.offsets is None):
        raise ValueError("with X_val, pass both offset and offset_val, or neither")
    if offsets is not None and validation.offsets is not None:
        offsets = np.concatenate([offsets, validation.offsets])
    n_rows, validation_count = dataset.n_rows, len(validation.y)
    training = dataset.to_subset()
    # Overridden features are constants, and validation rows reach no split on them.
    overrides: dict[int, EncodedFeature] = {
        index: (np.full(validation_count, values[0]), None)
        for index, (values, _) in training.overrides.items()
    }
    appended = RowSubset(validation.features, validation.y, None, None, overrides)
    if training.fit_weights is not None or validation.weights is not None:
        training = training._replace(
            weights=_fill_weights(training.weights, n_rows),
            fit_weights=_fill_weights(training.fit_weights, n_rows),
        )
        appended = _weight_validation_rows(appended, validation.weights, training, dataset)
    groups = dataset.groups
    if groups is not None:
        groups = np.pad(groups, (0, validation_count))
    rows = concatenate_subsets([training, appended])
    combined = Dataset(dataset.schema, dataset.classes, None, rows, groups)
    positive_rows = combined.positive_rows
    if positive_rows is None:
        positive_rows = np.arange(combined.n_rows, dtype=np.uint32)
    return BoostingData(combined, offsets, *np.split(positive_rows, [dataset.n_positive]))


def _fill_weights(weights: Floats | None, n_rows: int) -> Floats:
    return np.ones(n_rows) if weights is None else weights


def _weight_validation_rows(
    rows: RowSubset, weights: Floats | None, training: RowSubset, dataset: Dataset
) -> RowSubset:
    """Apply the training rows' class weights to `rows`, and match the scale of their weights."""
    assert training.weights is not None
    assert training.fit_weights is not None
    weights = _fill_weights(weights, len(rows.y))
    fit_weights = weights / weights.max()
    if dataset.classes is not None:
        class_weights, is_weighted = np.ones(len(dataset.classes)), training.weights > 0
        class_weights[training.y[is_weighted]] = (
            training.fit_weights[is_weighted] / training.weights[is_weighted]
        )
        fit_weights *= class_weights[rows.y]
        if not fit_weights.any():
            raise ValueError("class_weight is zero for every row of y_val")
    # The core scales all weights by the largest, which must remain that of a training row.
    fit_weights = fit_weights / fit_weights.max() * training.fit_weights.max()
    return rows._replace(weights=weights, fit_weights=fit_weights)
