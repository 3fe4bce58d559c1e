"""Computes conformal scores from out-of-bag or held-out predictions."""

import math
from typing import Any

import numpy as np

from ... import _core
from ..._data._dataset import Dataset
from ..._data._targets import convert_sample_weight
from ..._utils._execution import ExecutionContext
from ..._utils._typing import Array, Codes, Floats
from .._oob import OutOfBag
from .._subsampling import subsample_rows
from ._coverage import compute_calibration_weights
from ._intervals import RegressionConformalScores
from ._sets import ClassificationConformalScores

# With this many regression rows, the standard error of the coverage is about 0.3%.
MAX_CALIBRATION_ROWS = 10_000


def compute_oob_conformal_scores(
    ensemble: _core.TreeEnsemble,
    dataset: Dataset,
    sampler: _core.BagSampler,
    oob: OutOfBag,
    context: ExecutionContext,
) -> RegressionConformalScores | ClassificationConformalScores | None:
    """Calibrate on the rows with an OOB prediction and a positive weight, if there are any."""
    predictions, counts, weights = oob.predictions, oob.counts, dataset.weights
    has_weight = slice(None) if weights is None else weights > 0
    rows: Array = np.flatnonzero(counts > 0 if weights is None else (counts > 0) & has_weight)
    if len(rows) == 0:
        return None
    if dataset.classes is not None:
        scores = build_classification_scores(predictions, dataset.y[rows], weights, rows)
        _impute_zero_votes(scores.probabilities, scores.labels, counts[rows], ensemble.n_rounds)
        return scores
    if (groups := dataset.find_duplicate_groups(context)) is not None:
        # Copies would count as independent rows, and the width model would overfit them.
        rows = np.sort(rows[np.unique(groups[rows], return_index=True)[1]])
    rows = subsample_rows(rows, MAX_CALIBRATION_ROWS)
    selection = _core.RowSelection(ensemble, dataset.features, rows)
    stds = selection.with_in_bag_masks(sampler, rows, context).predict_with_std(context)[:, 1]
    rows, stds = _drop_missing_stds(rows, stds)
    residuals = dataset.y[rows] - predictions[rows]
    return RegressionConformalScores(
        residuals * _estimate_shrinkage(residuals, stds, counts[rows], ensemble.n_trees),
        stds,
        predictions[rows],
        compute_calibration_weights(weights, rows),
        is_nonnegative=bool(dataset.y[has_weight].min() >= 0),
    )


def compute_holdout_conformal_scores(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    classes: Array | None = None,
    offset: Floats | None = None,
) -> RegressionConformalScores | ClassificationConformalScores | None:
    """Calibrate the fitted, single-output `model` on rows that it was not trained on.

    The scores may be used by another model of the same type, whose labels are `classes`. These must
    include the labels in `y` and `model.classes_`. Returns `None` if no row has a positive weight.
    `offset` is for a boosted regressor.
    """
    y = np.asarray(y)
    weights = convert_sample_weight(sample_weight, len(y))
    rows: Array = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if len(rows) == 0:
        return None
    if hasattr(model, "classes_"):
        classes = model.classes_ if classes is None else classes
        index_by_label = {label: index for index, label in enumerate(classes.tolist())}
        probabilities = np.zeros((len(y), len(classes)))
        model_indices = [index_by_label[label] for label in model.classes_.tolist()]
        probabilities[:, model_indices] = model.predict_proba(X)
        labels = np.array([index_by_label[label] for label in y[rows].tolist()])
        return build_classification_scores(probabilities, labels, weights, rows)
    state = model._get_state()
    # The model's OOB scores record whether any training target was negative.
    oob_scores = getattr(state, "conformal_scores", None)
    is_nonnegative = y[rows].min() >= 0 and (oob_scores is None or oob_scores.is_nonnegative)
    rows = subsample_rows(rows, MAX_CALIBRATION_ROWS)
    offsets = None if offset is None else offset[rows, None]
    selection = _core.RowSelection(
        state.ensemble, state.schema.encode_table(X, model), rows, offsets
    )
    context = model._create_context("Predicting")
    predictions, stds = np.full((2, len(y)), np.nan)
    predictions[rows], stds[rows] = selection.predict_with_std(context).T
    if not hasattr(model, "predict_std"):
        stds[:] = 0
    rows, stds = _drop_missing_stds(rows, stds[rows])
    return RegressionConformalScores(
        y[rows].astype(np.float64) - predictions[rows],
        stds,
        predictions[rows],
        compute_calibration_weights(weights, rows),
        is_nonnegative=bool(is_nonnegative),
    )


def build_classification_scores(
    probabilities: Floats, labels: Array, weights: Floats | None, rows: Array
) -> ClassificationConformalScores:
    """`labels` is aligned with `rows`, which index `probabilities` and `weights`."""
    true_probabilities = probabilities[rows, labels].astype(np.float32)
    true_probabilities[probabilities.argmax(axis=1)[rows] == labels] = np.inf
    relative = None
    if weights is not None:
        relative = np.maximum(weights[rows] / weights[rows].max(), 1e-37).astype(np.float32)
    label_dtype = np.min_scalar_type(probabilities.shape[1])
    return ClassificationConformalScores(labels.astype(label_dtype), true_probabilities, relative)


def _drop_missing_stds(rows: Codes, stds: Floats) -> tuple[Codes, Floats]:
    """Drop the rows whose std is NaN. If over 10% are, as with very few trees, zero every std."""
    has_std = ~np.isnan(stds)
    if has_std.mean() < 0.9:
        return rows, np.zeros(len(rows))
    return rows[has_std], stds[has_std]


def _estimate_shrinkage(residuals: Floats, stds: Floats, oob_counts: Array, n_trees: int) -> float:
    """Estimate the ratio of the full forest's error to the OOB error.

    An OOB prediction averages only `oob_counts` of the `n_trees` trees, so it has more variance.
    """
    if not (stds.any() and residuals.any()):
        return 1.0
    scales = stds + stds.mean()
    excess_variance = ((stds / scales) ** 2 * (1 / oob_counts - 1 / n_trees)).mean()
    variance_ratio = 1 - excess_variance / ((residuals / scales) ** 2).mean()
    return math.sqrt(max(variance_ratio, oob_counts.mean() / n_trees))


def _impute_zero_votes(
    probabilities: Array, labels: Array, oob_counts: Array, n_trees: int
) -> None:
    """Set zero `probabilities` to one vote, in as many rows as the full forest would vote for.

    A row's class gets no vote from its OOB trees more often than from all trees. Uncorrected, a
    rare class would need a threshold of 0 and be in every set. The number of zero-vote rows decays
    as a power of the tree count, with an exponent of about (one-vote rows) / (zero-vote rows).
    """
    zero_rows, n_classes = np.flatnonzero(probabilities == 0), int(labels.max()) + 1
    zero_rows = zero_rows[labels[zero_rows].argsort(kind="stable")]
    zero_labels = labels[zero_rows]
    zero_counts = np.bincount(zero_labels, minlength=n_classes)
    one_counts = np.bincount(labels[np.rint(probabilities * oob_counts) == 1], minlength=n_classes)
    exponents = np.minimum(one_counts / (zero_counts + 1), 1)
    imputed_counts = np.floor(zero_counts * (1 - (oob_counts.mean() / n_trees) ** exponents))
    ranks_in_class = np.arange(len(zero_rows)) - (zero_counts.cumsum() - zero_counts)[zero_labels]
    probabilities[zero_rows[ranks_in_class < imputed_counts[zero_labels]]] = 1 / n_trees
