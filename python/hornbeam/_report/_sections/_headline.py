"""The sentences that state the headline score, and how it was measured."""

import math

from ..._model._objective import Objective
from ..._model._objective_metrics import METRIC_TITLES
from ..._utils._formatting import format_count
from .._context import ReportContext
from .._formatting import format_amount, format_percent, quote_name
from .._scores import (
    NEGATIVE_CLASS_METRICS,
    Scores,
    compute_headline_scores,
    compute_total_ratio,
    format_score,
    get_baseline_prediction,
    sum_weights_by_class,
)


def describe_score(context: ReportContext) -> str:
    """Compare the model's headline score with the baseline's."""
    scores, baseline = compute_headline_scores(context)
    if (classes := context.headline.classes) is not None:
        majority = quote_name(classes[get_baseline_prediction(context).argmax()])
        return (
            f"{_describe_imbalance(context, scores, baseline)}"
            f"The model is right for {format_percent(scores['accuracy'])} of rows. Always "
            f"predicting {majority} would be right for {format_percent(baseline['accuracy'])}."
        )
    objective = context.data.state.objective
    if objective is not None and objective.metric_name in METRIC_TITLES:
        return _describe_loss(context, objective, scores, baseline)
    details, constant = f"R² {scores['r2']:.3f}", "average"
    if objective is not None and objective.quantile is not None:
        constant = "median"
    if context.data.offsets is not None:
        constant = "offset plus a constant"
    if context.log_target is not None:
        details += f", or {scores['log_r2']:.3f} on a log scale; RMSLE {scores['rmsle']:.3f}"
        constant = "typical value"
    return (
        f"Predictions are off by {format_amount(scores['mae'])} on average ({details}). Always "
        f"predicting the {constant} would be off by {format_amount(baseline['mae'])}."
    )


def _describe_loss(
    context: ReportContext, objective: Objective, scores: Scores, baseline: Scores
) -> str:
    """Compare a pinball loss or a deviance, for which the mean error would be misleading."""
    name = objective.metric_name or ""
    title, constant = METRIC_TITLES[name], "the best constant"
    if context.log_target is not None:
        title += " on a log scale"
    if context.data.offsets is not None:
        constant += " plus the offset" if objective.variance_power is None else " rate"
    sentence = (
        f"The mean {title} is {format_score(name, scores[name])} (D² {scores['d2']:.3f}), against "
        f"{format_score(name, baseline[name])} for {constant}."
    )
    if objective.quantile is None:
        return sentence
    return (
        f"{format_percent(scores['coverage'])} of rows are at most their predicted "
        f"{objective.quantile:g} quantile. {sentence}"
    )


def _describe_imbalance(context: ReportContext, scores: Scores, baseline: Scores) -> str:
    """Return the sentences that precede accuracy, which is misleading for imbalanced classes."""
    if "balanced_accuracy" in scores:
        return (
            f"The classes are imbalanced: balanced accuracy is "
            f"{format_percent(scores['balanced_accuracy'])}, where chance gives "
            f"{format_percent(baseline['balanced_accuracy'])}. "
        )
    recall, precision = (
        scores.get(name, scores.get(negative, math.nan))
        for name, negative in NEGATIVE_CLASS_METRICS.items()
    )
    if math.isnan(recall) or math.isnan(scores["auc"]):
        return ""
    assert context.classes is not None
    index, headline = sum_weights_by_class(context).argmin(), context.headline
    minority, detection = quote_name(context.classes[index]), "never predicts it"
    if not math.isnan(precision):
        detection = (
            f"finds {format_percent(recall)} of them (recall), with a precision of "
            f"{format_percent(precision)}"
        )
    weights = context.headline_set.get_weights(headline)
    prevalence = format_percent(weights[headline.actual == index].sum() / weights.sum())
    return (
        f"AUC is {scores['auc']:.3f}, where chance gives 0.5. Only {prevalence} of rows are "
        f"{minority}, and the model {detection}. "
    )


def describe_totals(context: ReportContext) -> str:
    """Describe the bias of summed predictions under a log target; otherwise return `""`."""
    if (ratio := compute_total_ratio(context)) is None:
        return ""
    return (
        f"Predictions are typical values, not means: they add up to {ratio:.0%} of the actual "
        "total. To predict totals, use the squared error loss, without --log-target."
    )


def describe_evaluation_method(context: ReportContext) -> str:
    rows = format_count(len(context.headline.rows), "row")
    if (row_count := len(context.headline_set.y)) > (context.max_scored_rows or math.inf):
        rows += f" (a sample of {row_count:,})"
    has_holdout = context.holdout_evaluation is not None
    if has_holdout and context.time is not None:
        order = "" if context.time_name is None else f" by {quote_name(context.time_name)}"
        return (
            f"Measured on the latest {rows}{order}, with a model trained only on the earlier "
            "rows. The final model was trained on all rows."
        )
    if has_holdout or not context.is_training_table:
        if count := context.headline.n_train:
            return f"Measured on {rows}; the {count:,} seen in training were scored out of bag."
        return f"Measured on {rows} that the model was not trained on."
    if context.grouped_evaluation is not None:
        return (
            f"Measured out of bag on {rows}, with a refit: each is predicted by trees that saw "
            "neither it nor a duplicate of it."
        )
    if context.has_oob_rows:
        return f"Measured out of bag on {rows}: each is predicted by trees that never saw it."
    return f"Measured by cross-validation on {rows}: each is predicted by a refit without it."
