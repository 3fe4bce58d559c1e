"""Evaluation metrics. Importing this module does not import scikit-learn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ._utils._typing import Array, Floats
from ._utils._validation import check_option

# The core's per-row loss for each metric. The first metric of each task is its default.
_REGRESSION_LOSSES = {"r2": "squared", "mse": "squared", "mae": "absolute"}
_CLASSIFICATION_LOSSES = {"brier": "squared", "accuracy": "mistake", "log_loss": "log"}
_TITLES = {
    "r2": "R²",
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "brier": "Brier score",
    "log_loss": "log loss",
}
# `resolve_metric` implements these, which are not the mean of a per-row loss.
_OTHER_REGRESSION_METRICS = ("rmse",)
_OTHER_CLASSIFICATION_METRICS = (
    "auc",
    "average_precision",
    "precision",
    "recall",
    "f1",
    "balanced_accuracy",
)
_MAX_CHUNK_VALUES = 1 << 20
_MAX_TARGET_RANGE = 1e140
_MIN_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Metric:
    """A metric that is an affine function of the mean of a per-row `loss`."""

    #: Whether the core can compute `loss`, for permutation importance and score curves.
    has_core_loss: ClassVar[bool] = True

    name: str
    loss: str
    scale: float
    is_classification: bool

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, self.name)

    @property
    def loss_title(self) -> str:
        return "error rate" if self.name == "accuracy" else self.title

    @property
    def max_sample_size(self) -> float:
        """The most independent values from which a standard error is estimated."""
        return math.inf

    @property
    def higher_is_better(self) -> bool:
        return self.name in ("r2", "accuracy")

    @property
    def core_loss(self) -> str | dict[str, float]:
        """The core's per-row loss, with its parameter if it has one."""
        return self.loss

    def to_score(self, mean_loss: Floats) -> Floats:
        return 1 - mean_loss * self.scale if self.higher_is_better else mean_loss * self.scale

    def bind_rows(
        self, weights: Floats, clusters: Array | None, unlearned_classes: Sequence[int]
    ) -> Self:
        """Return the metric for other rows. A per-row loss does not depend on them."""
        return self

    def compute_mean_loss(self, y: Array, predicted: Floats, weights: Floats) -> float:
        return compute_mean_and_stderr(self.compute_losses(y, predicted), weights)[0]

    def compute_losses(self, y: Array, predicted: Floats) -> Floats:
        """Return the loss of each row of `predicted`, `(n_rows, n_outputs)`. NaN propagates."""
        if not self.is_classification:
            return np.asarray(np.abs(y - predicted[:, 0]) ** (2 if self.loss == "squared" else 1))
        if self.name == "brier":
            return compute_brier_losses(y, predicted)
        true_class_probabilities = predicted[np.arange(len(y)), y]
        if self.name == "log_loss":
            return np.asarray(-np.log(np.maximum(true_class_probabilities, _MIN_PROBABILITY)))
        # `argmax` copies a broadcast matrix, so it is applied in chunks.
        chunks = split_into_chunks(*predicted.shape)
        labels = np.concatenate([predicted[chunk].argmax(axis=1) for chunk in chunks])
        return np.where(np.isnan(true_class_probabilities), np.nan, labels != y)


class ScoreCounts(NamedTuple):
    """The weight fractions of positive and negative rows at each unique score, highest first."""

    scores: Floats
    positives: Floats
    negatives: Floats
    #: Each row's index into `scores`.
    indices: Array

    @classmethod
    def from_scores(cls, is_positive: Array, scores: Floats, weights: Floats) -> Self:
        unique, indices = np.unique(-scores, return_inverse=True)
        fractions = weights / weights.sum()
        positives = np.bincount(indices, fractions * is_positive)
        return cls(-unique, positives, np.bincount(indices, fractions * ~is_positive), indices)

    def compute_auc(self) -> float:
        """Return the probability that a positive row outranks a negative one. Ties count half."""
        positives_above = self.positives.cumsum() - self.positives / 2
        pairs = self.positives.sum() * self.negatives.sum()
        return min(float((positives_above * self.negatives).sum() / pairs), 1.0)


def choose_metric(name: str | None, y: Array, weights: Floats, n_classes: int | None) -> Metric:
    """Resolve the `metric` parameter. The default is R² or the Brier score, a proper score."""
    losses = _REGRESSION_LOSSES if n_classes is None else _CLASSIFICATION_LOSSES
    name = next(iter(losses)) if name is None else name
    other_names = _OTHER_REGRESSION_METRICS if n_classes is None else _OTHER_CLASSIFICATION_METRICS
    check_option("metric", name, losses, "a callable", *map(repr, other_names))
    if n_classes is None and losses[name] == "squared":
        _check_target_range(y)
    scale = 0.5 if name == "brier" and n_classes == 2 else 1.0
    if name == "r2":
        offsets = y - y[0]
        variance = np.average((offsets - np.average(offsets, weights=weights)) ** 2, 0, weights)
        scale = float(1 / variance) if variance > 0 else 1.0
    return Metric(name, losses[name], scale, n_classes is not None)


def compute_metrics(
    y: Array,
    predicted: Floats,
    weights: Floats,
    *,
    is_classification: bool,
    auc_excluded_classes: Sequence[int] = (),
) -> dict[str, float]:
    """Return every metric of the task by name. `predicted` is `(n_rows, n_outputs)`."""
    if not is_classification:
        errors = np.abs(y - predicted[:, 0])
        scale = errors.max() or 1.0
        return {
            "rmse": float(np.sqrt(np.average((errors / scale) ** 2, weights=weights)) * scale),
            "mae": float(np.average(errors, weights=weights)),
            "r2": compute_r2(y, predicted[:, 0], weights),
        }
    scores = {}
    for name in ("accuracy", "log_loss", "brier"):
        metric = choose_metric(name, y, weights, predicted.shape[1])
        mean_loss = np.average(metric.compute_losses(y, predicted), 0, weights)
        scores[name] = float(metric.to_score(mean_loss))
    return scores | {"auc": compute_auc(y, predicted, weights, auc_excluded_classes)}


def compute_binary_metrics(
    y: Array, probabilities: Floats, weights: Floats, positive_index: int
) -> dict[str, float]:
    """Return the average precision, precision and recall of one class.

    The precision is 0 if the class is never predicted. The others are NaN if it does not occur.
    """
    from sklearn.metrics import average_precision_score

    is_positive, is_predicted = y == positive_index, probabilities.argmax(axis=1) == positive_index
    true_positives = float(weights[is_positive & is_predicted].sum())
    precision = true_positives / float(weights[is_predicted].sum() or 1)
    if not is_positive.any():
        return {"average_precision": math.nan, "precision": precision, "recall": math.nan}
    scores = probabilities[:, positive_index]
    return {
        "average_precision": float(
            average_precision_score(is_positive, scores, sample_weight=weights)
        ),
        "precision": precision,
        "recall": true_positives / float(weights[is_positive].sum()),
    }


def compute_r2(y: Floats, predicted: Floats, weights: Floats | None) -> float:
    """Return scikit-learn's `r2_score`, without overflow at any scale of `y` or `weights`."""
    if y.ndim > 1:
        outputs = zip(y.T, predicted.T, strict=True)
        return float(np.mean([compute_r2(*output, weights) for output in outputs]))
    if len(y) < 2:
        return math.nan
    weights = _normalize_weights(weights)
    errors, offsets = y - predicted, y - y[0]
    scale = np.abs(offsets).max()
    if scale == 0:
        # The mean of equal leaf values can have a rounding error.
        return float(np.abs(errors).max() <= 1e-12 * abs(y[0]))
    offsets /= scale
    offsets -= np.average(offsets, weights=weights)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        mean_squared_error = np.average((errors / scale) ** 2, weights=weights)
        r2 = float(1 - mean_squared_error / np.average(offsets**2, weights=weights))
    # A prediction of the mean has only a rounding error.
    return 0.0 if abs(r2) < 1e-14 else r2


def compute_accuracy(y: Array, predicted: Array, weights: Floats | None) -> float:
    """Return the accuracy of predicted labels; for multiple outputs, the subset accuracy."""
    is_correct = y == predicted if y.ndim == 1 else (y == predicted).all(axis=1)
    return float(np.average(is_correct, weights=_normalize_weights(weights)))


def compute_brier_losses(y: Array, probabilities: Floats) -> Floats:
    """Return each row's squared error, summed over the classes. `y` holds class indices."""
    squared_norms = np.empty(len(y))
    for chunk in split_into_chunks(*probabilities.shape):
        squared_norms[chunk] = (probabilities[chunk] ** 2).sum(axis=1)
    return np.asarray(squared_norms - 2 * probabilities[np.arange(len(y)), y] + 1)


def compute_auc(
    y: Array, probabilities: Floats, weights: Floats, excluded_classes: Sequence[int] = ()
) -> float:
    """Return the one-vs-rest ROC AUC, macro-averaged over the class indices that occur in `y`.

    Rows of `excluded_classes` count only as negatives of the other classes.
    """
    labels = np.setdiff1d(np.flatnonzero(np.bincount(y)), np.array(excluded_classes, np.intp))
    if len(labels) < 2:
        return math.nan
    areas = []
    for label in labels[1:] if probabilities.shape[1] == 2 else labels:
        scores = probabilities[:, label]
        # A baseline's scores are constant, and need no sort. scikit-learn's `roc_auc_score` takes
        # milliseconds to validate each call, which for many classes is most of a report's time.
        is_constant = not np.ptp(scores)
        areas.append(
            0.5
            if is_constant
            else ScoreCounts.from_scores(y == label, scores, weights).compute_auc()
        )
    return float(np.mean(areas))


def compute_mean_and_stderr(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted mean and its standard error, ignoring NaN."""
    is_valid = ~np.isnan(values)
    values, fractions = values[is_valid], weights[is_valid] / weights[is_valid].sum()
    mean = (values * fractions).sum()
    return float(mean), float(np.hypot.reduce((values - mean) * fractions, initial=0.0))


def split_into_chunks(row_count: int, width: int) -> list[slice]:
    """Return consecutive row ranges of a matrix, each small enough to copy."""
    size = max(1, _MAX_CHUNK_VALUES // width)
    return [slice(start, min(start + size, row_count)) for start in range(0, row_count, size)]


def _check_target_range(y: Array) -> None:
    target_range = np.ptp(y)
    if target_range and not 1 / _MAX_TARGET_RANGE <= target_range <= _MAX_TARGET_RANGE:
        raise ValueError(
            f"y spans {target_range:.3g}, whose square is outside the range of float64; "
            "rescale y or use metric='mae'"
        )


def _normalize_weights(weights: Floats | None) -> Floats | None:
    return None if weights is None else weights / weights.max()
