"""Fits gradient boosted trees, and assembles their state."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._folds import group_duplicates
from .._model._boosting_state import BoostingHistory, BoostingState
from .._model._bootstrap import BootstrapConfig
from .._model._conformal._boosting import compute_boosting_conformal_scores
from .._model._fingerprint import get_fingerprint
from .._model._mean_calibration import calibrate_mean, compute_total_ratio
from .._model._offsets import apply_link
from .._model._quantile_calibration import calibrate_quantile
from .._model._subsampling import subsample_rows
from .._utils._execution import ExecutionContext
from .._utils._typing import Floats
from .._utils._validation import check_optional_integer, is_auto
from ._boosting_data import BoostingData, ValidationSet, append_validation_set
from ._boosting_params import BoostingParams, build_boosting_params, resolve_objective
from ._token_screening import screen_tokens
from ._tree_params import resolve_monotonic_constraints

# The fit whose residuals determine `huber_delta="auto"`.
_PILOT_ROUNDS = 30
_PILOT_LEARNING_RATE = 0.2
_MAX_PILOT_RESIDUALS = 10_000
# In units of the median absolute residual. For normal noise that is 1.35 standard deviations, at
# which Huber's estimator is 95% efficient.
_HUBER_DELTA_FACTOR = 2.0


def fit_boosting(
    model: Any, dataset: Dataset, offsets: Floats | None, validation: ValidationSet | None
) -> BoostingState:
    """Fit with the parameters of `model`. `dataset` may be modified."""
    objective = resolve_objective(model, dataset, has_offset=offsets is not None)
    objective.check_targets(dataset.y, dataset.weights)
    if validation is not None:
        objective.check_targets(validation.y, validation.weights, "y_val")
    dataset = group_duplicates(dataset, model.n_jobs)
    if dataset.classes is not None:
        dataset.apply_class_weight(model.class_weight)
    constraints = []
    if model.monotonic_cst is not None:
        constraints = resolve_monotonic_constraints(model.monotonic_cst, dataset)
    data = append_validation_set(dataset, offsets, validation)
    params, sampler = build_boosting_params(model, objective, dataset, data, constraints)
    context = model._create_context("Boosting")
    max_bins = check_optional_integer("max_bins", model.max_bins, 2, 2**31)
    screened = data.dataset
    if is_auto(model.text_features):
        screened = screen_tokens(data, sampler, params, model.n_jobs)
    ranked = screened.build_binned_matrix(max_bins, data.training_rows, context)
    if objective.loss == "huber" and objective.parameter is None:
        delta = _estimate_huber_delta(data, ranked, sampler, params, context)
        objective = replace(objective, parameter=delta)
        params = params._replace(loss={"huber": delta})
    ensemble, arrays, has_clipped_rows = _core.fit_boosting(
        ranked, data.dataset.targets, sampler, params, context
    )
    train_losses, oob_improvements, validation_losses, holdout_scores = arrays

    conformal_scores = None
    if params.holdouts:
        rows = np.concatenate([rows for rows, _ in params.holdouts])
        scores = holdout_scores.reshape(len(rows), -1)
        if objective.loss == "quantile" and objective.quantile is not None:
            ensemble, scores = calibrate_quantile(
                ensemble, objective.quantile, data.dataset, rows, scores
            )
        elif (power := objective.variance_power) is not None:
            ratio = compute_total_ratio(ensemble, dataset, offsets, context)
            weights = None if data.dataset.weights is None else data.dataset.weights[rows]
            ensemble, scores = calibrate_mean(
                ensemble, power, ratio, data.dataset.y[rows], weights, scores
            )
        predictions = apply_link(ensemble, scores)
        conformal_scores = compute_boosting_conformal_scores(
            objective, data.dataset, rows, predictions
        )
    context.label = "Hashing rows"
    return BoostingState(
        dataset.schema,
        ensemble,
        dataset.classes,
        # Each tree depends on every row through the previous trees, so no row is out of bag.
        bags=BootstrapConfig(0, dataset.n_rows, dataset.positive_rows, dataset.groups, None, False),
        fingerprint=get_fingerprint(ensemble, dataset, context),
        objective=objective,
        conformal_scores=conformal_scores,
        history=BoostingHistory(
            train_losses,
            oob_improvements,
            validation_losses,
            params.learning_rate,
            has_clipped_rows,
        ),
    )


def _estimate_huber_delta(
    data: BoostingData,
    ranked: _core.RankedMatrix,
    sampler: _core.BagSampler,
    params: BoostingParams,
    context: ExecutionContext,
) -> float:
    """Return a threshold on the scale of the noise, from a short fit of the absolute error.

    The spread of `y` would not do: it includes the signal, and outliers are often smaller.
    """
    dataset, rows = data.dataset, data.training_rows
    params = params._replace(
        loss="absolute_error",
        max_rounds=_PILOT_ROUNDS,
        learning_rate=_PILOT_LEARNING_RATE,
        holdouts=[] if params.trains_on_holdouts else params.holdouts,
        n_iter_no_change=None if params.trains_on_holdouts else _PILOT_ROUNDS,
    )
    ensemble, _, _ = _core.fit_boosting(ranked, dataset.targets, sampler, params, context)
    rows = subsample_rows(np.arange(dataset.n_rows) if rows is None else rows, _MAX_PILOT_RESIDUALS)
    offsets = None if data.offsets is None else data.offsets[rows]
    predictions = _core.RowSelection(ensemble, dataset.features, rows, offsets).predict(context)
    errors = np.abs(dataset.y[rows] - predictions[:, 0])
    return _HUBER_DELTA_FACTOR * float(np.median(errors) or errors.mean()) or 1.0
