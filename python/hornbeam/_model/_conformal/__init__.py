"""Conformal prediction intervals and sets.

`_calibration` computes conformal scores during a fit, and `_intervals` and `_sets` apply them.
"""

from ._boosting import HoldoutConformalScores
from ._calibration import compute_holdout_conformal_scores, compute_oob_conformal_scores
from ._coverage import check_coverage, compute_calibration_weights
from ._intervals import RegressionConformalScores
from ._sets import ClassificationConformalScores

__all__ = [
    "ClassificationConformalScores",
    "HoldoutConformalScores",
    "RegressionConformalScores",
    "check_coverage",
    "compute_calibration_weights",
    "compute_holdout_conformal_scores",
    "compute_oob_conformal_scores",
]
