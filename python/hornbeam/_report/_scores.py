"""The report's metrics for the model and for a constant baseline."""

import math
from typing import NamedTuple

import numpy as np

from .._inspection._evaluation_result import EvaluationResult
from .._inspection._model_input import get_fitted_state
from .._metrics import compute_binary_metrics, compute_metrics
from .._model._fingerprint import compute_prior
from .._model._objective_metrics import METRIC_TITLES, predict_baseline
from .._model._positive_class import IMBALANCE_RATIO
from .._utils._typing import Array, Floats
from ._context import ReportContext, ScoringSet
from ._formatting import format_amount, format_percent

type Scores = dict[str, float]


class MetricLabel(NamedTuple):
    name: str
    description: str


#: In display order.
METRIC_LABELS = {
    "accuracy": MetricLabel("Accuracy", "the fraction of rows predicted correctly"),
    "auc": MetricLabel("AUC", "how well rows are ranked: 0.5 is chance, 1 is perfect"),
    "average_precision": MetricLabel(
        "Average precision", "how well the minority class is ranked first"
    ),
    "recall": MetricLabel("Recall", "the fraction of the minority class that is found"),
    "precision": MetricLabel(
        "Precision", "the fraction of minority-class predictions that are correct"
    ),
    "specificity": MetricLabel("Specificity", "the recall of the minority class"),
    "negative_predictive_value": MetricLabel(
        "Negative predictive value", "the precision of the minority class"
    ),
    "balanced_accuracy": MetricLabel("Balanced accuracy", "the mean of each class's recall"),
    "brier": MetricLabel("Brier score", "the squared error of the probabilities; lower is better"),
    "log_loss": MetricLabel("Log loss", "the error of the probabilities; lower is better"),
    "d2": MetricLabel("D²", "the fraction of the baseline's loss that is removed: 1 is perfect"),
    **{
        name: MetricLabel(title[0].upper() + title[1:], "the model's loss; lower is better")
        for name, title in METRIC_TITLES.items()
    },
    "coverage": MetricLabel("Coverage", "the fraction of rows that are at most their prediction"),
    "r2": MetricLabel("R²", "the fraction of the variance explained: 1 is perfect"),
    "log_r2": MetricLabel("R² on a log scale", "the same for the logarithm of the target"),
    "rmsle": MetricLabel("RMSLE", "the error on a log scale: 0.1 is about 10%"),
    "mae": MetricLabel("Mean absolute error", "the mean distance from the actual value"),
    "rmse": MetricLabel("RMSE", "the root mean squared error, which weights large errors more"),
}
BASELINE = "Baseline"
#: The names of the negative class's recall and precision.
NEGATIVE_CLASS_METRICS = {"recall": "specificity", "precision": "negative_predictive_value"}
_PERCENTAGE_METRICS = (
    "accuracy",
    "balanced_accuracy",
    "coverage",
    *NEGATIVE_CLASS_METRICS,
    *NEGATIVE_CLASS_METRICS.values(),
)
_BINARY_METRICS = ("average_precision", "recall", "precision")


def format_score(metric: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if metric in ("mae", "rmse", *METRIC_TITLES):
        return format_amount(value, 4)
    if metric in _PERCENTAGE_METRICS:
        return format_percent(value)
    return f"{round(value, 3) + 0.0:.3f}"  # Adding 0.0 removes the sign of -0.0.


def get_default_metric(context: ReportContext) -> str:
    """Return the name of the metric in `oob_score_`."""
    return "r2" if context.classes is None else "accuracy"


def get_display_metric(context: ReportContext, name: str) -> str:
    """Return the key in `METRIC_LABELS` of a metric of `context.model`, which may be on logs."""
    return "log_r2" if name == "r2" and context.log_target is not None else name


def get_oob_score(context: ReportContext) -> float | None:
    """Return the model's `oob_score_`, or `None` if it is absent or uses a custom metric.

    It is also omitted for a pipeline, whose steps may have seen the targets of out-of-bag rows.
    """
    if context.pipeline is not None:
        return None
    is_custom = callable(getattr(context.model, "oob_score", None))
    score = math.nan if is_custom else getattr(context.model, "oob_score_", math.nan)
    return None if math.isnan(score) else float(score)


def compute_headline_scores(context: ReportContext) -> tuple[Scores, Scores]:
    """Return the scores of the model and of the baseline."""
    arguments = context, context.headline, context.headline_set
    return _compute_scores(*arguments), _compute_scores(*arguments, is_baseline=True)


def build_score_table(context: ReportContext) -> dict[str, Scores]:
    """Return the scores by evaluation method. The last two are the headline and the baseline."""
    table, full_set = {}, context.full_set
    out_of_sample = _compute_scores(context, context.out_of_sample, full_set)
    if context.in_sample is not None:
        table["Training rows"] = _compute_scores(context, context.in_sample, full_set)
        table["Out of bag" if context.has_oob_rows else "Cross-validated"] = out_of_sample
        if (grouped := context.grouped_evaluation) is not None:
            table["Out of bag, copies grouped"] = _compute_scores(context, grouped, full_set)
    else:
        if (oob_score := get_oob_score(context)) is not None:
            table["Out of bag, at fit"] = {
                get_display_metric(context, get_default_metric(context)): oob_score
            }
        table["New rows"] = out_of_sample
    headline, baseline = compute_headline_scores(context)
    if context.holdout_evaluation is not None:
        table["Validation rows" if context.time is None else "Latest rows"] = headline
    return table | {BASELINE: baseline}


def compute_total_ratio(context: ReportContext) -> float | None:
    """Return the predicted total divided by the actual total; `None` without a log target."""
    if context.log_target is None:
        return None
    headline = context.headline
    weights = context.headline_set.get_weights(headline)
    actual_total, predicted_total = (
        float(context.to_target_units(values) @ weights)
        for values in (headline.actual, headline.predicted)
    )
    return predicted_total / actual_total if actual_total else None


def get_baseline_prediction(context: ReportContext) -> Floats:
    """Return the mean target or the class priors that `evaluate` uses as its baseline."""
    if (fingerprint := get_fitted_state(context.headline_set.model).fingerprint) is not None:
        return fingerprint.prior
    return compute_prior(context.headline.actual, context.data.n_classes, None)


def sum_weights_by_class(context: ReportContext) -> Floats:
    data = context.data
    return np.asarray(np.bincount(data.y, data.weights, data.n_classes or 0))


def find_minority_class(context: ReportContext) -> int | None:
    """Return the index of the smallest class, or `None` if the target is balanced."""
    class_weights = sum_weights_by_class(context)
    if class_weights.max() < IMBALANCE_RATIO * class_weights[class_weights > 0].min():
        return None
    return int(class_weights.argmin())


def _compute_scores(
    context: ReportContext,
    evaluation: EvaluationResult,
    scoring_set: ScoringSet,
    *,
    is_baseline: bool = False,
) -> Scores:
    """Extend the metrics of `evaluation` with those for a log target or imbalanced classes."""
    scores = evaluation.baseline if is_baseline else evaluation.metrics
    actual, predicted = evaluation.actual, evaluation.predicted
    weights = scoring_set.get_weights(evaluation)
    if context.log_target is not None:
        if is_baseline:
            predicted = np.full(len(actual), get_baseline_prediction(context)[0])
            if (objective := context.data.state.objective) and objective.metric_name:
                predicted = predict_baseline(objective, actual, weights, None)[:, 0]
        actual = context.to_target_units(actual)
        predicted = context.to_target_units(predicted)[:, None]
        log_scores = compute_metrics(
            np.log1p(actual), np.log1p(predicted), weights, is_classification=False
        )
        unit_scores = compute_metrics(actual, predicted, weights, is_classification=False)
        scores = scores | unit_scores | {"log_r2": scores["r2"], "rmsle": log_scores["rmse"]}
    elif context.classes is not None:
        if is_baseline:
            prior = get_baseline_prediction(context)
            prior = np.pad(prior, (0, predicted.shape[1] - len(prior)))
            predicted = np.broadcast_to(prior, predicted.shape)
        # The report has these only for the minority class of an imbalanced target.
        scores = {name: value for name, value in scores.items() if name not in _BINARY_METRICS}
        scores |= _compute_imbalance_scores(context, actual, predicted, weights)
    return {name: scores[name] for name in METRIC_LABELS if name in scores}


def _compute_imbalance_scores(
    context: ReportContext, actual: Array, probabilities: Floats, weights: Floats
) -> Scores:
    """Return the metrics for an imbalanced target, and none for a balanced one."""
    if (minority := find_minority_class(context)) is None:
        return {}
    predicted, class_count = probabilities.argmax(axis=1), context.data.n_classes or 0
    if class_count > 2:
        support = np.bincount(actual, weights, class_count)
        true_positives = np.bincount(actual, weights * (predicted == actual), class_count)
        recalls = true_positives[support > 0] / support[support > 0]
        return {"balanced_accuracy": float(recalls.mean())}
    scores = compute_binary_metrics(actual, probabilities, weights, minority)
    is_defined = minority in predicted and minority in actual
    scores = scores if is_defined else scores | {"precision": math.nan}
    if minority == context.data.positive_index:
        return scores
    # "recall" and "precision" always refer to the positive class, as in `evaluate`.
    return {negative: scores[name] for name, negative in NEGATIVE_CLASS_METRICS.items()}
