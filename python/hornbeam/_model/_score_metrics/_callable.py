"""A user's metric function or scikit-learn scorer, with jackknife standard errors."""

import inspect
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, override

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ..._utils._typing import Array, Floats
from ._base import ScoreMetric, UndefinedMetricError

_JACKKNIFE_BLOCKS = 20


@dataclass(frozen=True, kw_only=True)
class CallableMetric(ScoreMetric):
    """`function(y_true, y_pred)` or, if `is_scorer`, `function(estimator, X, y_true)`."""

    function: Callable[..., Any]
    classes: Array | None
    is_scorer: bool
    takes_labels: bool = False
    is_maximized: bool = True
    #: The class of two whose probability `function` receives.
    positive_index: int = 1

    @property
    @override
    def loss_title(self) -> str:
        return f"negative {self.title}" if self.is_maximized else self.title

    @property
    @override
    def higher_is_better(self) -> bool:
        return self.is_maximized

    @property
    @override
    def max_sample_size(self) -> float:
        return _JACKKNIFE_BLOCKS

    @override
    def to_score(self, mean_loss: Floats) -> Floats:
        return -mean_loss if self.is_maximized else mean_loss

    def call_function(self, y: Array, predicted: Floats, weights: Floats) -> float:
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        classes = self.classes
        y_true = y if classes is None else classes[y]
        if self.is_scorer:
            estimator = _IdentityRegressor() if classes is None else _IdentityClassifier(classes)
            return float(self.function(estimator, predicted, y_true, **options))
        if classes is None:
            y_pred = predicted[:, 0]
        elif self.takes_labels:
            y_pred = classes[predicted.argmax(axis=1)]
        else:
            y_pred = predicted[:, self.positive_index] if len(classes) == 2 else predicted
        return float(self.function(y_true, y_pred, **options))

    @override
    def _compute_loss(self, y: Array, predicted: Floats, weights: Floats) -> float:
        score = self.call_function(y, predicted, weights)
        if not math.isfinite(score):
            raise UndefinedMetricError(f"metric {self.name} returned {score} for {len(y):,} rows")
        return -score if self.is_maximized else score

    @override
    def _compute_pseudo_values(
        self, y: Array, predicted: Floats, weights: Floats, units: Array
    ) -> Floats:
        loss, units = self._compute_loss(y, predicted, weights), np.unique_inverse(units)[1]
        block_count = min(_JACKKNIFE_BLOCKS, int(units.max()) + 1)
        unit_blocks = np.random.default_rng(0).permutation(units.max() + 1) % block_count
        blocks, changes = unit_blocks[units], np.zeros(block_count)
        # A block can hold the only rows of a class, without which the metric is undefined.
        with warnings.catch_warnings(action="ignore"):
            for block in range(block_count if block_count > 1 else 0):
                rows = blocks != block
                with suppress(ValueError):
                    remaining_loss = self._compute_loss(y[rows], predicted[rows], weights[rows])
                    changes[block] = loss - remaining_loss
        # A block's jackknife term is spread over its units so that their squares sum to its own.
        terms = (changes - changes.mean()) * math.sqrt(1 - 1 / block_count)
        unit_fractions = np.bincount(units, weights / weights.sum())
        deviations = (terms / np.sqrt(np.bincount(unit_blocks, unit_fractions**2)))[blocks]
        return np.asarray(loss + deviations - np.average(deviations, weights=weights))


class _IdentityRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Passes predictions that are already computed to a scorer, which receives them as `X`."""

    def predict(self, X: Floats) -> Floats:
        return X[:, 0]


class _IdentityClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """As `_IdentityRegressor`, for class probabilities."""

    def __init__(self, classes: Array) -> None:
        self.classes = self.classes_ = classes

    def predict(self, X: Floats) -> Array:
        return self.classes_[X.argmax(axis=1)]

    def predict_proba(self, X: Floats) -> Floats:
        return X


def find_metric_function(name: str, classes: Array | None) -> Callable[..., Any] | None:
    """Return scikit-learn's function for a metric `name` that has no per-row loss."""
    if classes is None:
        return metrics.root_mean_squared_error if name == "rmse" else None
    if name in ("precision", "recall", "f1"):
        average = "binary" if len(classes) == 2 else "macro"
        return partial(getattr(metrics, f"{name}_score"), average=average, zero_division=0)
    return metrics.balanced_accuracy_score if name == "balanced_accuracy" else None


def create_callable_metric(
    function: Callable[..., Any],
    y: Array,
    weights: Floats,
    classes: Array | None,
    positive_index: int,
) -> CallableMetric:
    """Infer the direction and the input of `function` from accurate and inaccurate predictions.

    It receives probabilities if its value depends on them, and otherwise predicted labels.
    """
    parameters = inspect.signature(function).parameters
    named = function.func if isinstance(function, partial) else function
    name = getattr(named, "__name__", "score").replace("<lambda>", "score")
    if np.ptp(weights) and not parameters.keys() & {"sample_weight", "kwargs"}:
        raise TypeError(f"the rows have unequal weights, so metric {name} must take sample_weight")
    required = [item for item in parameters.values() if item.default is item.empty]
    is_scorer = sum(item.kind is item.POSITIONAL_OR_KEYWORD for item in required) == 3
    metric = CallableMetric(
        name,
        "",
        1.0,
        classes is not None,
        weights=weights,
        function=function,
        classes=classes,
        is_scorer=is_scorer,
    )
    if is_scorer:  # A scorer is maximized by definition.
        return metric
    probes = _create_probe_predictions(y, classes)
    if classes is not None:
        if len(classes) == 2 and "pos_label" in parameters:
            metric = _bind_pos_label(metric, classes.tolist(), positive_index)
        with suppress(ValueError, TypeError):
            if gain := _measure_gain(metric, y, *probes):
                return replace(metric, is_maximized=gain > 0)
        metric = replace(metric, takes_labels=True)
    if gain := _measure_gain(metric, y, *probes):
        return replace(metric, is_maximized=gain > 0)
    raise ValueError(
        f"metric {name} does not distinguish accurate from inaccurate predictions of y, so its "
        "direction is unknown; pass sklearn.metrics.make_scorer(metric, greater_is_better=...)"
    )


def _bind_pos_label(metric: CallableMetric, labels: list[Any], index: int) -> CallableMetric:
    """Pass the positive class as `pos_label`, unless the user chose one, and its probability."""
    function = metric.function
    label = inspect.signature(function).parameters["pos_label"].default
    is_bound = isinstance(function, partial) and "pos_label" in function.keywords
    if not is_bound and (label == 1 or label not in labels):  # 1 is scikit-learn's default.
        label = labels[index]
    index = labels.index(label) if label in labels else index
    return replace(metric, function=partial(function, pos_label=label), positive_index=index)


def _create_probe_predictions(y: Array, classes: Array | None) -> tuple[Floats, Floats]:
    """Return accurate and inaccurate predictions, which stay in the range of valid values."""
    if classes is None:
        farthest = np.where(y - y.min() < y.max() - y, y.max(), y.min())
        # The Poisson deviance rejects a prediction of 0.
        return (y + (y.mean() - y) / 1000)[:, None], ((farthest + y.mean()) / 2)[:, None]

    def favor_classes(indices: Array) -> Floats:
        probabilities = np.full((len(y), len(classes)), 0.1 / len(classes))
        probabilities[np.arange(len(y)), indices] += 0.9
        return probabilities

    return favor_classes(y), favor_classes((y + 1) % len(classes))


def _measure_gain(metric: CallableMetric, y: Array, accurate: Floats, inaccurate: Floats) -> float:
    """Return the difference of the two scores, or 0 if it is undefined."""
    with warnings.catch_warnings(action="ignore"):
        high, low = (metric.call_function(y, p, metric.weights) for p in (accurate, inaccurate))
    return 0.0 if math.isnan(high - low) else high - low
