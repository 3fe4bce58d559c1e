"""Calibrates the intervals and sets of a boosted model on its early-stopping rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

import numpy as np

from ..._data._dataset import Dataset
from ..._utils._typing import Codes, Floats
from .._objective import Objective
from .._subsampling import subsample_rows
from ._calibration import MAX_CALIBRATION_ROWS, build_classification_scores
from ._coverage import compute_calibration_weights, compute_quantiles
from ._intervals import RegressionConformalScores, _WidthModel
from ._sets import ClassificationConformalScores

_FOLD_COUNT = 10
# The constant part of an interval's width, relative to the mean of the part that grows.
_SCALE_OFFSETS = (0.03, 0.25, 1.0, 3.0, 100.0)
_SELECTION_COVERAGE = 0.8


@dataclass(frozen=True, eq=False)
class HoldoutConformalScores(RegressionConformalScores, stored_as="HoldoutErrors"):
    """Residuals that are each scored with widths fitted to the other rows.

    Widths fit their own rows too well, which would cost about 1.5 points of coverage.
    """

    @cached_property
    @override
    def _calibrated_model(self) -> tuple[_WidthModel, Floats]:
        if self.predictions is None or len(self.residuals) < _FOLD_COUNT:
            return super()._calibrated_model
        model = min(map(self._fit_width_model, _SCALE_OFFSETS), key=self._compute_interval_score)
        folds, widths = np.arange(len(self.residuals)) % _FOLD_COUNT, np.empty((2, len(self.stds)))
        for rows in (folds == fold for fold in range(_FOLD_COUNT)):
            others = replace(
                self,
                residuals=self.residuals[~rows],
                stds=self.stds[~rows],
                predictions=self.predictions[~rows],
                weights=None if self.weights is None else self.weights[~rows],
            )
            fold_model = others._fit_width_model(model.std_offset)
            widths[:, rows] = fold_model.compute_widths(self.predictions[rows], self.stds[rows])
        return model, self._normalize_residuals(widths)

    def _normalize_residuals(self, widths: Floats) -> Floats:
        return np.asarray(np.maximum(-self.residuals / widths[0], self.residuals / widths[1]))

    def _compute_interval_score(self, model: _WidthModel) -> float:
        """Return the mean width plus a penalty on misses, which true conditional bounds minimize.

        The width alone would favor intervals that miss the rows with large errors.
        """
        assert self.predictions is not None
        widths = model.compute_widths(self.predictions, self.stds)
        scores = self._normalize_residuals(widths)
        below, above = widths * compute_quantiles(scores, self.weights, _SELECTION_COVERAGE)
        misses = np.maximum(np.maximum(-self.residuals - below, self.residuals - above), 0)
        penalties = 2 / (1 - _SELECTION_COVERAGE) * misses
        return float(np.average(below + above + penalties, weights=self.weights))


def compute_boosting_conformal_scores(
    objective: Objective, dataset: Dataset, rows: Codes, predictions: Floats
) -> RegressionConformalScores | ClassificationConformalScores:
    """`predictions` has the outputs for `rows` of `dataset`, by trees that never saw them."""
    y, weights = dataset.y[rows], None if dataset.weights is None else dataset.weights[rows]
    if dataset.classes is not None:
        return build_classification_scores(predictions, y, weights, np.arange(len(rows)))
    sample = subsample_rows(np.arange(len(rows)), MAX_CALIBRATION_ROWS)
    means = predictions[sample, 0]
    positive_rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
    is_nonnegative = bool(dataset.y[positive_rows].min() >= 0)
    return HoldoutConformalScores(
        y[sample] - means,
        compute_error_scales(objective, means, is_nonnegative=is_nonnegative),
        means,
        compute_calibration_weights(weights, sample),
        is_nonnegative=is_nonnegative,
    )


def compute_error_scales(
    objective: Objective, predictions: Floats, *, is_nonnegative: bool
) -> Floats:
    """Return how errors may grow with `predictions`, in place of a forest's per-tree spread.

    Calibration decides how much of this growth applies. Saved models store scores on this scale,
    so its definition is part of the file format.
    """
    if not is_nonnegative:
        return np.zeros(len(predictions))
    return np.asarray(np.maximum(predictions, 0) ** ((objective.variance_power or 2) / 2))
