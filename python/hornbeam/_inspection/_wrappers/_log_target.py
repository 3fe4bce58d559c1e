"""Calls of an inspection function on the inner estimator of a `LogTargetRegressor`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._data._targets import convert_regression_targets, convert_sample_weight
from ..._metrics import compute_metrics
from ..._model._score_metrics._resolve import TargetUnitsOption
from ..._utils._typing import Floats

#: Calls an inspection function with its arguments by name, of which `model` has a log target.
type LogTargetHandler = Callable[[Callable[..., Any], dict[str, Any]], Any]


def add_notes(result: Any, *notes: str) -> Any:
    """Append `notes` to a result that stores notes."""
    if "notes" not in getattr(result, "__dataclass_fields__", ()):
        return result
    return replace(result, notes=(*result.notes, *notes))


def call_on_log_scale(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """An explicit `metric` is computed in the original units, and the rest on the log scale."""
    model, metric = arguments["model"], arguments.get("metric")
    if metric is not None:
        option = TargetUnitsOption(metric, model.from_log)
        return _call_inner_estimator(function, arguments | {"metric": option})
    result = _call_inner_estimator(function, arguments)
    return add_notes(result, f"The target is {'log(1 + y)' if model.offset_ else 'log(y)'}.")


def explain_log_target(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    result = call_on_log_scale(function, arguments)
    return replace(result, scale="log") if result.scale == "prediction" else result


def evaluate_log_target(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Return the metrics of `predict`, in the original units."""
    model, result = arguments["model"], _call_inner_estimator(function, arguments)
    y = convert_regression_targets(arguments["y"])
    weights = convert_sample_weight(arguments.get("sample_weight"), len(y))
    actual = y[result.rows]
    row_weights = np.ones(len(actual)) if weights is None else weights[result.rows] / weights.max()
    fingerprint = model.estimator_._get_state().fingerprint
    prior = result.actual.mean() if fingerprint is None else fingerprint.prior[0]

    def compute_scores(log_predicted: Floats) -> dict[str, float]:
        predicted = model.from_log(log_predicted)[:, None]
        unit_scores, log1p_scores, log_scores = (
            compute_metrics(targets, values, row_weights, is_classification=False)
            for targets, values in (
                (actual, predicted),
                (np.log1p(actual), np.log1p(predicted)),
                (result.actual, log_predicted[:, None]),
            )
        )
        return unit_scores | {"rmsle": log1p_scores["rmse"], "log_r2": log_scores["r2"]}

    result = replace(
        result,
        metrics=compute_scores(result.predicted),
        baseline=compute_scores(np.full(len(actual), prior)),
        actual=actual,
        predicted=model.from_log(result.predicted),
    )
    return add_notes(result, "The baseline's mean is geometric. log_r2 is R² on the log scale.")


def compute_log_target_dependence(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Average in the original units, which requires each row's curve."""
    result = _call_inner_estimator(function, arguments | {"ice": True})
    curves = arguments["model"].from_log(result.individual)
    individual = curves if arguments.get("ice") else None
    return replace(result, average=curves.mean(axis=0), individual=individual)


def _call_inner_estimator(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    model = arguments["model"]
    check_is_fitted(model)
    if arguments.get("y") is not None:
        arguments = arguments | {"y": model.to_log(arguments["y"])}
    return function(**arguments | {"model": model.estimator_})
