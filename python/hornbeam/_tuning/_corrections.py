"""AutoForest's bias corrections. Each is applied only if it lowers the OOB loss."""

import json
import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._folds import assign_dataset_folds
from .._metrics import compute_accuracy, compute_brier_losses, compute_r2
from .._model._oob import OutOfBag
from .._utils._execution import ExecutionContext
from .._utils._tree_params import TreeParams
from .._utils._typing import Floats
from ._evaluation_set import EvaluationSet, compute_relative_weights

_CALIBRATION_FOLDS = 4
# The limit on rows times classes to which a calibration is fitted.
_MAX_CALIBRATION_VALUES = 100_000
_MIN_RESIDUAL_LEAF_SIZE = 10
# Each fitted coefficient must lower the loss by this fraction, divided by the sample size.
_COEFFICIENT_PENALTY = 3.0


class CorrectionResult(NamedTuple):
    """The model after a correction. `correction` is empty if the correction was rejected."""

    ensemble: _core.TreeEnsemble
    oob: OutOfBag
    #: The OOB loss without and with the correction.
    losses: tuple[float, float]
    correction: dict[str, float]
    #: Whether the link clips any training row's OOB score.
    has_clipped_rows: bool = False


def add_residual_forest(
    forest: _core.TreeEnsemble,
    oob: OutOfBag,
    dataset: Dataset,
    forest_config: tuple[_core.BagSampler, TreeParams, int],
    evaluation_set: EvaluationSet,
    context: ExecutionContext,
) -> CorrectionResult:
    """Fit a second forest to the OOB residuals of `forest`, and combine the two linearly.

    `forest_config` is the sampler, parameters and seed of `forest`. Tree `i` of both forests uses
    the same bag, so a row is out of bag in both or in neither.
    """
    sampler, params, seed = forest_config
    all_weights, scale = compute_relative_weights(dataset), evaluation_set.target_scale
    is_scored = (oob.counts > 0) & (all_weights > 0)
    residuals = np.where(is_scored, dataset.y - oob.predictions, 0.0)
    targets = _core.Targets(dataset.n_rows, residuals, None, dataset.weights)
    # Residuals are mostly noise, so regularize with fewer features and larger leaves.
    params = params._replace(
        min_samples_leaf=max(params.min_samples_leaf, _MIN_RESIDUAL_LEAF_SIZE),
        max_features=math.ceil(params.max_features / 2),
    )
    ranked = dataset.get_ranked_matrix(context)
    residual_forest = _core.fit_forest(
        ranked, targets, sampler, params, forest.n_trees, seed ^ 1, context, 0
    )
    predicted_residuals, _ = residual_forest.predict_oob(dataset.features, sampler, context)
    components = np.array([oob.predictions, predicted_residuals])

    y, weights, groups = dataset.y[is_scored], all_weights[is_scored], dataset.groups
    sample_size = len(y) if groups is None else len(np.unique(groups[is_scored]))
    uncorrected_loss = float(np.average((residuals[is_scored] / scale) ** 2, weights=weights))
    loss, intercept, coefficients = _fit_non_negative_least_squares(
        y / scale, components[:, is_scored] / scale, weights, sample_size
    )
    losses = (uncorrected_loss * scale * scale, loss * scale * scale)
    coefficient_count = 1 + np.count_nonzero(coefficients)
    if not loss * (1 + _COEFFICIENT_PENALTY * coefficient_count / sample_size) < uncorrected_loss:
        return CorrectionResult(forest, oob, losses, {})
    intercept *= scale
    forests = [forest, residual_forest] if coefficients[1] > 0 else [forest]
    scores = intercept + coefficients[0] * components[0] + coefficients[1] * components[1]
    # Unlike a mean of leaves, the corrected score can leave the range of the targets.
    is_non_negative = dataset.y[all_weights > 0].min() >= 0
    predictions = np.maximum(scores, 0.0) if is_non_negative else scores
    link = "non_negative" if is_non_negative else "identity"
    loss = float(np.average(((y - predictions[is_scored]) / scale) ** 2, weights=weights))
    return CorrectionResult(
        _combine_forests(forests, coefficients[: len(forests)], [intercept], link),
        OutOfBag(predictions, oob.counts, compute_r2(y, predictions[is_scored], weights)),
        (losses[0], loss * scale * scale),
        {"intercept": intercept, "forest": coefficients[0], "residual_forest": coefficients[1]},
        has_clipped_rows=bool((predictions != scores)[is_scored].any()),
    )


def _fit_non_negative_least_squares(
    y: Floats, components: Floats, weights: Floats, sample_size: int
) -> tuple[float, float, list[float]]:
    """Regress `y` on the two `components`. Return the loss, the intercept and the coefficients.

    OOB predictions are negatively correlated with their own row's noise, so a negative coefficient
    would lower the OOB loss and raise the loss on new rows.
    """
    fractions = weights / weights.sum()
    centered = np.vstack([components, y])
    means = (centered * fractions).sum(axis=1)
    centered -= means[:, None]
    covariance = np.array([[(a * b * fractions).sum() for a in centered] for b in centered])
    candidates = []
    for active in (list(active) for size in range(3) for active in combinations(range(2), size)):
        coefficients = np.zeros(2)
        coefficients[active] = _solve_normal_equations(
            covariance[np.ix_(active, active)].tolist(), covariance[active, 2].tolist()
        )
        if (coefficients >= 0).all():
            residuals = centered[2] - coefficients[0] * centered[0] - coefficients[1] * centered[1]
            loss = float((residuals**2 * fractions).sum())
            penalized_loss = loss * (1 + _COEFFICIENT_PENALTY * len(active) / sample_size)
            candidates.append((penalized_loss, loss, coefficients.tolist()))
    _, loss, best = min(candidates)
    return loss, float(means[2] - best[0] * means[0] - best[1] * means[1]), best


def _solve_normal_equations(matrix: list[list[float]], rhs: list[float]) -> list[float]:
    """Solve up to two equations, or return NaN if `matrix` is nearly singular.

    LAPACK is avoided because its rounding depends on the processor.
    """
    if len(rhs) < 2:
        return [value / matrix[0][0] if matrix[0][0] > 1e-24 else math.nan for value in rhs]
    (a, b), (_, d) = matrix
    determinant = a * d - b * b
    if min(a, d) <= 1e-24 or determinant <= 1e-9 * a * d:
        return [math.nan] * 2
    return [(d * rhs[0] - b * rhs[1]) / determinant, (a * rhs[1] - b * rhs[0]) / determinant]


def calibrate_probabilities(
    forest: _core.TreeEnsemble,
    oob: OutOfBag,
    dataset: Dataset,
    evaluation_set: EvaluationSet,
    context: ExecutionContext,
) -> CorrectionResult:
    """Fit a power link to the OOB probabilities. Each row is scored by a link fitted without it."""
    weights = compute_relative_weights(dataset)
    folds = assign_dataset_folds(dataset, _CALIBRATION_FOLDS)
    scored_rows = np.flatnonzero((oob.counts > 0) & (weights > 0))
    max_rows = max(2000, _MAX_CALIBRATION_VALUES // dataset.output_width)
    # A systematic sample in class order is stratified.
    rows_by_class = scored_rows[dataset.y[scored_rows].argsort(kind="stable")]
    rows = np.sort(rows_by_class[:: math.ceil(len(scored_rows) / max_rows)])
    # One weight vector excludes each fold, and the last excludes none.
    fold_weights = weights[rows] * (folds[rows] != np.arange(_CALIBRATION_FOLDS + 1)[:, None])
    *fold_links, final_link = _core.fit_calibrations(
        oob.predictions[rows], dataset.y[rows], fold_weights, evaluation_set.class_prior, context
    )
    predictions = np.empty_like(oob.predictions)
    for fold, fold_link in enumerate(fold_links):
        is_in_fold = folds == fold
        predictions[is_in_fold] = _core.apply_calibration(oob.predictions[is_in_fold], fold_link)

    weights = weights[scored_rows]

    def compute_brier_score(probabilities: Floats) -> float:
        losses = compute_brier_losses(dataset.y, probabilities)[scored_rows]
        return float(np.average(losses, weights=weights))

    losses = compute_brier_score(oob.predictions), compute_brier_score(predictions)
    if not losses[1] < losses[0]:
        return CorrectionResult(forest, oob, losses, {})
    link = json.loads(final_link)
    # The reported score has the sample weights, without the class weights.
    rows = np.flatnonzero(oob.counts > 0)
    sample_weights = None if dataset.weights is None else dataset.weights[rows]
    accuracy = compute_accuracy(dataset.y[rows], predictions.argmax(1)[rows], sample_weights)
    return CorrectionResult(
        _combine_forests([forest], [1.0], [0.0] * dataset.output_width, link),
        OutOfBag(predictions, oob.counts, accuracy),
        losses,
        {name: link["power"][name] for name in ("exponent", "floor")},
    )


def _combine_forests(
    forests: list[_core.TreeEnsemble], weights: list[float], base_scores: list[float], link: Any
) -> _core.TreeEnsemble:
    """Return the ensemble that applies `link` to `base_scores` plus the weighted `forests`."""
    terms = [{"output": 0, "weight": weight} for weight in weights]
    aggregation = {"terms": terms, "averages": True, "base": base_scores, "link": link}
    return _core.aggregate_ensembles(forests, json.dumps(aggregation))
