"""Checks on the scores: no skill, a worse score on later rows, rare classes and low recall."""

from collections.abc import Iterator

import numpy as np

from ..._inspection._evaluation_result import EvaluationResult
from ..._metrics import compute_mean_and_stderr
from ..._model._objective_metrics import choose_objective_metric
from ..._utils._formatting import format_count
from .._context import ReportContext
from .._formatting import join_names, quote_name
from .._scores import (
    METRIC_LABELS,
    format_score,
    get_default_metric,
    get_display_metric,
    get_oob_score,
)
from ._diagnostic import Diagnostic

_MIN_CLASS_ROWS = 10
_MIN_RECALL = 0.2


def check_skill(context: ReportContext) -> Iterator[Diagnostic]:
    """Test whether the headline score is significantly better than the baseline's."""
    evaluation = context.headline
    if context.classes is None:
        # By chance, R² is at most z²/n for n independent rows; z = 2 here.
        row_count = len(evaluation.rows) * (1 - context.duplicate_count / context.n_rows)
        margin = max(0.005, 4 / row_count)
        name = _get_regression_metric(evaluation)
        has_skill = evaluation.metrics[name] > max(evaluation.baseline[name], 0) + min(margin, 0.2)
    elif np.ptp(evaluation.actual):
        has_skill = evaluation.metrics["auc"] - 0.5 > max(0.02, 2 * _compute_auc_stderr(evaluation))
    else:
        has_skill = evaluation.metrics["accuracy"] > evaluation.baseline["accuracy"]
    if not has_skill:
        yield Diagnostic(
            "no_skill",
            "The model is no better than a constant prediction",
            "The columns have little information about the target, or there are too few rows."
            if context.is_training_table
            else "What it learned from the training rows does not hold for these rows.",
        )


def _get_regression_metric(evaluation: EvaluationResult) -> str:
    """Return the name of the fraction of the model's loss that is explained."""
    return "d2" if "d2" in evaluation.metrics else "r2"


def _compute_auc_stderr(evaluation: EvaluationResult) -> float:
    """Return the standard error of the AUC of random predictions (Mann-Whitney)."""
    row_count, counts = len(evaluation.actual), np.unique_counts(evaluation.actual).counts
    variances = (row_count + 1) / (12 * counts * (row_count - counts))
    # Two classes have one ROC curve, and more have a mean of nearly independent ones.
    return float(np.sqrt(variances.mean() / (len(counts) - 1)))


def check_score_gap(context: ReportContext) -> Iterator[Diagnostic]:
    """Compare the headline score with the out-of-sample score on the training rows."""
    headline = context.headline
    if context.is_training_table:
        name = _get_regression_metric(headline) if context.classes is None else "brier"
        reference = (context.grouped_evaluation or context.out_of_sample).metrics[name]
    elif (oob_score := get_oob_score(context)) is not None:
        name, reference = get_default_metric(context), oob_score
    else:
        return
    score, weights = headline.metrics[name], context.headline_set.get_weights(headline)
    objective, metric_name = context.data.state.objective, None if name == "d2" else name
    metric = choose_objective_metric(
        objective, metric_name, headline.actual, weights, context.data.n_classes
    )
    losses = metric.compute_losses(headline.actual, headline.predicted.reshape(len(weights), -1))
    stderr = compute_mean_and_stderr(losses, weights)[1] * metric.scale
    if name == "d2":
        stderr /= headline.baseline[metric.name] or 1.0
    reference_loss, loss = (
        1 - value if metric.higher_is_better or name == "d2" else value
        for value in (reference, score)
    )
    if loss - reference_loss > max(0.01, 0.15 * reference_loss, 2 * stderr):
        rows = "new" if context.time is None or context.holdout_evaluation is None else "later"
        yield Diagnostic(
            "gap",
            f"The model does worse on {rows} rows",
            f"{METRIC_LABELS[get_display_metric(context, name)].name} goes from "
            f"{format_score(name, reference)} among the training rows to "
            f"{format_score(name, score)}. Expect the second value, and refit as new rows arrive.",
        )


def check_rare_classes(context: ReportContext) -> Iterator[Diagnostic]:
    if (classes := context.classes) is None:
        return
    counts = np.bincount(context.data.y, minlength=len(classes))
    is_rare = (counts > 0) & (counts < max(_MIN_CLASS_ROWS, 0.1 * context.n_rows / len(counts)))
    if not is_rare.any():
        return
    indices, evaluation = np.flatnonzero(is_rare), context.out_of_sample
    names = [
        f"{quote_name(classes[index])} ({format_count(int(counts[index]), 'row')})"
        for index in indices[counts[indices].argsort(kind="stable")]
    ]
    is_correct = evaluation.predicted.argmax(axis=1) == evaluation.actual
    is_correct = is_correct[is_rare[evaluation.actual]]
    yield Diagnostic(
        "rare_class",
        f"{join_names(names)} {'is a rare class' if len(names) == 1 else 'are rare classes'}",
        f"The model finds {is_correct.sum():,} of these {format_count(len(is_correct), 'row')}, "
        "which barely affects accuracy. Rank by the probabilities, or collect more such rows.",
    )


def check_recall(context: ReportContext) -> Iterator[Diagnostic]:
    """Find classes that have low recall because they are rarely predicted."""
    evaluation = context.headline
    if evaluation.classes is None:
        return
    class_count, actual = len(evaluation.classes), evaluation.actual
    predicted = evaluation.predicted.argmax(axis=1)
    counts = np.bincount(actual, minlength=class_count)
    true_positives = np.bincount(actual[predicted == actual], minlength=class_count)
    predicted_counts = np.bincount(predicted, minlength=class_count)
    has_low_recall = (true_positives < _MIN_RECALL * counts) & (predicted_counts < 0.5 * counts)
    indices = np.flatnonzero(has_low_recall & (counts >= _MIN_CLASS_ROWS))
    if len(indices):
        indices = indices[np.argsort(-counts[indices], kind="stable")]
        names = join_names([quote_name(label) for label in evaluation.classes[indices]])
        frequency = "rarely" if predicted_counts[indices].any() else "never"
        yield Diagnostic(
            "low_recall",
            f"The model {frequency} predicts {names}: it finds {true_positives[indices].sum():,} "
            f"of {format_count(int(counts[indices].sum()), 'row')}",
            "Another class is nearly always more probable, which accuracy hides. Rank rows by "
            'their probabilities, lower the threshold, or fit with class_weight="balanced".',
        )
