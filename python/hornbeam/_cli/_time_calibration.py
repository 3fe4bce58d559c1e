"""Calibrates the conformal intervals and sets of `hornbeam fit --time` on the latest rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model._boosting_state import BoostingState
from .._model._conformal import RegressionConformalScores, compute_holdout_conformal_scores
from .._model._state import ForestState

if TYPE_CHECKING:
    from .._report._context import ScoringSet


def calibrate_on_later_rows(model: Any, later: ScoringSet) -> None:
    """Replace the conformal scores of `model`, which understate errors on future rows.

    `later` holds the latest rows, and a model that was fitted on the earlier ones.
    """
    state = model._state
    if not isinstance(state, ForestState | BoostingState) or state.conformal_scores is None:
        return
    scores = compute_holdout_conformal_scores(
        later.model, later.X, later.y, later.weights, classes=state.classes, offset=later.offset
    )
    if isinstance(scores, RegressionConformalScores):
        scores = _regularize_scores(scores)
    model._state = replace(state, conformal_scores=scores or state.conformal_scores)


def _regularize_scores(scores: RegressionConformalScores) -> RegressionConformalScores:
    """Make the intervals symmetric, and shrink their widths halfway toward a constant.

    The sign of one period's errors and their relation to the standard deviation across trees do
    not persist into the next period, and their relation to the prediction persists only partly.
    """
    magnitudes, predictions = np.abs(scores.residuals), scores.predictions
    # Alternating by rank gives both signs, and both halves, the same distribution of magnitudes.
    # Replicating the rows would too, but would inflate the sample size of the conformal quantile.
    ranks = magnitudes.argsort(kind="stable").argsort()
    if predictions is not None:
        permuted = np.random.default_rng(0).permutation(predictions)
        predictions = np.where(ranks % 4 < 2, predictions, permuted)
    residuals = np.where(ranks % 2, -magnitudes, magnitudes)
    return replace(scores, residuals=residuals, stds=np.zeros(len(ranks)), predictions=predictions)
