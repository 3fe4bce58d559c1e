"""The training rows on which hyperparameter candidates are scored."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._matrix import FeatureMatrix
from .._model._fingerprint import compute_prior
from .._model._subsampling import subsample_rows
from .._utils._typing import Codes, Floats

_MAX_ROWS = 100_000
# The limit on rows times classes.
_MAX_PREDICTED_VALUES = 2_000_000


class EvaluationSet(NamedTuple):
    """The `rows` of a dataset to score. The core reads these fields by name."""

    matrix: FeatureMatrix
    targets: _core.Targets
    rows: Codes
    #: The relative weight of each of `rows`.
    weights: Floats
    #: The class frequencies, whose power a calibration applies; empty for regression.
    class_prior: list[float]
    #: Residuals are divided by this before squaring, to prevent overflow and underflow.
    target_scale: float


def select_evaluation_set(dataset: Dataset) -> EvaluationSet:
    """Select the rows with positive weight, or a fixed sample of them if there are many."""
    weights = compute_relative_weights(dataset)
    max_rows = min(_MAX_ROWS, max(1000, _MAX_PREDICTED_VALUES // dataset.output_width))
    rows = subsample_rows(np.flatnonzero(weights), max_rows)
    prior, scale = [], 1.0
    if dataset.classes is None:
        scale = float(np.ptp(dataset.y[weights > 0])) or 1.0
    else:
        prior = _compute_calibration_prior(dataset).tolist()
    return EvaluationSet(dataset.features, dataset.targets, rows, weights[rows], prior, scale)


def _compute_calibration_prior(dataset: Dataset) -> Floats:
    """Return the class frequencies or, with class weights, their normalized reciprocals.

    Pure leaves respond little to weights, so the calibration must be able to apply the rest.
    """
    prior = compute_prior(dataset.y, dataset.output_width, dataset.weights)
    weighted = compute_prior(dataset.y, dataset.output_width, dataset.fit_weights)
    if np.allclose(prior, weighted, atol=0):
        return prior
    reciprocals = np.divide(prior, weighted, out=np.ones(len(prior)), where=weighted > 0)
    return np.asarray(reciprocals / reciprocals.sum())


def compute_relative_weights(dataset: Dataset) -> Floats:
    """Return each row's sample weight times its class weight, divided by the maximum."""
    weights = dataset.fit_weights
    return np.ones(dataset.n_rows) if weights is None else weights / weights.max()
