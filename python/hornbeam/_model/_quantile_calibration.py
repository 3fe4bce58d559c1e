"""Corrects the coverage of a boosted quantile model on its early-stopping rows."""

import math

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._utils._typing import Codes, Floats
from ._conformal._coverage import compute_calibration_weights, count_effective_rows
from ._offsets import apply_link


def calibrate_quantile(
    ensemble: _core.TreeEnsemble, quantile: float, dataset: Dataset, rows: Codes, scores: Floats
) -> tuple[_core.TreeEnsemble, Floats]:
    """Shift the base score until `quantile` of the held-out `rows` are at most their prediction.

    Trees have that coverage on their training rows, so on new rows they err toward the median.
    Return the shifted `ensemble` and the shifted `scores` of `rows`.
    """
    weights = compute_calibration_weights(dataset.weights, rows)
    stderr = math.sqrt(quantile * (1 - quantile) / count_effective_rows(len(rows), weights))
    # A coverage within one standard error, on the side of the nearer tail, needs no correction.
    center = quantile + np.sign(quantile - 0.5) * stderr / 2
    levels = np.clip([center - stderr / 2, center + stderr / 2], 0, 1)
    residuals = dataset.y[rows] - apply_link(ensemble, scores)[:, 0]
    low, high = np.quantile(residuals, levels, method="inverted_cdf", weights=weights)
    # Too few rows bound an extreme quantile on one side only.
    shift = float(np.clip(0, low if levels[0] > 0 else -np.inf, high if levels[1] < 1 else np.inf))
    return _core.shift_base_scores(ensemble, shift), scores + shift
