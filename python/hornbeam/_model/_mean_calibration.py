"""Corrects the predicted total of a boosted model with a log link."""

import math

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._utils._execution import ExecutionContext
from .._utils._typing import Floats
from ._offsets import add_offsets, apply_link

# How far the correction may exceed the one that the held-out rows estimate, in standard errors.
_MAX_STANDARD_ERRORS = 2.0


def compute_total_ratio(
    ensemble: _core.TreeEnsemble,
    dataset: Dataset,
    offsets: Floats | None,
    context: ExecutionContext,
) -> float:
    """Return the weighted total of the targets of `dataset` over that of their predictions."""
    scores = add_offsets(_core.predict_scores(ensemble, dataset.features, context), offsets)
    rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
    y, predictions = dataset.y[rows], apply_link(ensemble, scores)[rows]
    weights = None if dataset.weights is None else dataset.weights[rows] / dataset.weights.max()
    with np.errstate(all="ignore"):
        scale = y.max()
        actual, predicted = (np.average(v / scale, weights=weights) for v in (y, predictions))
        return float(actual / predicted)


def calibrate_mean(
    ensemble: _core.TreeEnsemble,
    variance_power: float,
    total_ratio: float,
    y: Floats,
    weights: Floats | None,
    scores: Floats,
) -> tuple[_core.TreeEnsemble, Floats]:
    """Multiply the predictions by `total_ratio`, within bounds from the held-out rows.

    Newton steps under a log link underpredict the total of a skewed target, often by 20%. `y`,
    `weights` and `scores` are those of the held-out rows, which keep one training outlier from
    scaling every prediction. Return the shifted `ensemble` and the shifted `scores`.
    """
    # Unlike NumPy's exponential, that of the link has the same bits at every vector width.
    precisions = apply_link(ensemble, (2 - variance_power) * (scores - scores.max()))[:, 0]
    if weights is not None:
        precisions = precisions * (weights / weights.max())
    with np.errstate(all="ignore"):
        fractions, ratios = precisions / precisions.sum(), y / apply_link(ensemble, scores)[:, 0]
        # This factor minimizes the held-out deviance.
        estimate = (fractions * ratios).sum()
        margin = _MAX_STANDARD_ERRORS * np.sqrt(np.square(fractions * (ratios - estimate)).sum())
        bounds = np.minimum(1, estimate - margin), np.maximum(1, estimate + margin)
    factor = float(np.clip(total_ratio, *bounds))
    # The factor is undefined if predictions overflow or underflow.
    shift = math.log(factor) if 0 < factor < math.inf else 0.0
    return _core.shift_base_scores(ensemble, shift), scores + shift
