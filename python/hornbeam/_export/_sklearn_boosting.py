"""Exports boosted trees as `HistGradientBoosting*`, which supports missing values and float64."""

from functools import partial
from itertools import batched
from typing import Any, assert_never

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from ._arrays import ExportModel, FixedLink, Mean, PowerLink, Sum, WeightedMean
from ._sklearn import set_fitted_attributes
from ._sklearn_internals import clip_boosting_predictions, set_boosting_rounds

# One node of an `ExportTree` and scikit-learn's record of it.
_NODE_BYTES = 120


def export_sklearn_boosting(model: ExportModel) -> Any:
    """Export a model that sums its trees."""
    match model.aggregation:
        case Sum(output_indices, base_scores):
            baseline = np.take(base_scores, output_indices)
        case Mean() | WeightedMean():
            raise ValueError("scikit-learn's boosting sums its trees, but this model averages them")
        case _:
            assert_never(model.aggregation)
    estimator = _create_estimator(model)
    model.check_memory(node_bytes=_NODE_BYTES, value_copies=1)
    rounds = list(batched(model.iter_trees(), len(output_indices), strict=True))
    set_boosting_rounds(estimator, rounds, baseline)
    estimator.max_iter = len(rounds)
    return set_fitted_attributes(estimator, model)


def _create_estimator(model: ExportModel) -> Any:
    """Return a fitted estimator with the link of `model`, whose trees are to be replaced."""
    match model.link:
        case FixedLink.IDENTITY:
            return _fit_placeholder(HistGradientBoostingRegressor, model)
        case FixedLink.NON_NEGATIVE:
            estimator = _fit_placeholder(HistGradientBoostingRegressor, model)
            clip_boosting_predictions(estimator)
            return estimator
        # The loss selects the link, and has no other effect on predictions.
        case FixedLink.LOG:
            return _fit_placeholder(partial(HistGradientBoostingRegressor, loss="poisson"), model)
        # scikit-learn selects between these two by the number of classes, as the core does.
        case FixedLink.LOGISTIC | FixedLink.SOFTMAX:
            if model.state.ensemble.output_width == 1:
                raise ValueError("scikit-learn's boosting needs two classes, but y had only one")
            return _fit_placeholder(HistGradientBoostingClassifier, model)
        case PowerLink():
            raise ValueError("scikit-learn's boosting cannot express this model's calibration")
        case _:
            assert_never(model.link)


def _fit_placeholder(estimator_class: Any, model: ExportModel) -> Any:
    # scikit-learn warns if the number of classes exceeds half the number of rows.
    y = np.arange(max(2, model.state.ensemble.output_width)).repeat(2)
    X = np.zeros((len(y), model.n_features))
    return estimator_class(max_iter=1, early_stopping=False).fit(X, y)
