"""Charts of the prediction errors, and of the score by number of trees."""

import numpy as np

from ..._inspection._model_input import sample_rows
from ..._inspection._score_curve import score_curve
from ..._model._weighted._ensemble import WeightedEnsemble
from .._charts import Axis, BarChart, Chart, ConfusionChart, MarkStyle, XYChart, build_bars
from .._context import MAX_INSPECTION_ROWS, ReportContext
from .._formatting import format_label, format_percent, quote_name
from ._ranking_curves import build_ranking_charts

_MAX_POINTS = 1_500
_MAX_OPAQUE_POINTS = 150
_MAX_CONFUSION_CLASSES = 30
_MAX_CONFUSED_PAIRS = 10


def build_score_curve_chart(context: ReportContext) -> XYChart | None:
    """Return `None` for a single tree, and for several models."""
    ensemble = context.data.state.ensemble
    if ensemble.n_trees < 2 or isinstance(ensemble, WeightedEnsemble):
        return None
    scoring_set = context.inspection_set
    curve = score_curve(
        scoring_set.model,
        scoring_set.X,
        scoring_set.y,
        sample_weight=scoring_set.weights,
        offset=scoring_set.offset,
        rows=scoring_set.rows,
        max_rows=min(MAX_INSPECTION_ROWS, context.max_scored_rows or MAX_INSPECTION_ROWS),
    )
    axes = Axis(curve.trees, "trees"), Axis(curve.score, curve.metric)
    caption = f"Once the line is flat, more trees add little. {curve.notes[0]}"
    chart = XYChart("Score by number of trees", *axes, caption)
    return chart.add_mark("line", curve.trees, curve.score)


def build_error_charts(context: ReportContext) -> list[Chart]:
    if context.classes is None:
        return _build_residual_charts(context)
    charts: list[Chart] = []
    if len(context.classes) <= _MAX_CONFUSION_CLASSES and (confusion := context.headline.confusion):
        labels = list(map(format_label, confusion.classes))
        caption = "Each row is an actual class, and each column a predicted class."
        charts.append(ConfusionChart("Confusion matrix", labels, confusion.counts, caption))
    charts.append(_build_calibration_chart(context))
    if len(context.classes) == 2:
        charts += build_ranking_charts(context)
    if len(context.classes) > 4 and (chart := _build_confused_pairs_chart(context)):
        charts.append(chart)
    return charts


def _build_residual_charts(context: ReportContext) -> list[Chart]:
    evaluation = context.headline
    rows, _ = sample_rows(len(evaluation.rows), _MAX_POINTS)
    actual = context.to_target_units(evaluation.actual[rows])
    predicted = context.to_target_units(evaluation.predicted[rows])
    style: MarkStyle = "faint-points" if len(rows) > _MAX_OPAQUE_POINTS else "points"

    values = np.concatenate([actual, predicted])
    limits = [values.min(), values.max()]
    caption = "A perfect model would put every row on the dashed line."
    if len(rows) < len(evaluation.rows):
        caption += f" A sample of {len(rows):,} rows is shown."
    x_axis, y_axis = Axis(values, "predicted"), Axis(values, f"actual {context.target}")
    scatter_chart = XYChart("Actual against predicted", x_axis, y_axis, caption)
    scatter_chart.add_mark(style, predicted, actual).add_mark("reference", limits, limits)

    residuals = actual - predicted
    caption = (
        "Above the line, the prediction is too low. A funnel shape means that errors grow with the "
        "prediction."
    )
    x_axis, y_axis = Axis(predicted, "predicted"), Axis([*residuals, 0], "actual minus predicted")
    residual_chart = XYChart("Residuals", x_axis, y_axis, caption)
    residual_chart.add_mark(style, predicted, residuals)
    residual_chart.add_mark("reference", [x_axis.low, x_axis.high], [0, 0])
    return [scatter_chart, residual_chart]


def _build_calibration_chart(context: ReportContext) -> XYChart:
    """Return a reliability diagram for the positive class, or for the predicted class."""
    evaluation = context.headline
    assert evaluation.classes is not None
    if len(evaluation.classes) == 2:
        positive = context.data.positive_index
        probabilities, outcomes = evaluation.predicted[:, positive], evaluation.actual == positive
        event = quote_name(evaluation.classes[positive])
    else:
        probabilities = evaluation.predicted.max(axis=1)
        outcomes = evaluation.predicted.argmax(axis=1) == evaluation.actual
        event = "the predicted class"
    bin_count = 10 if len(outcomes) >= 1000 else 5
    bins = np.minimum(probabilities * bin_count, bin_count - 1).astype(np.intp)
    weights = context.headline_set.get_weights(evaluation)
    bin_weights = np.bincount(bins, weights)
    is_shown = (np.bincount(bins) >= min(5, len(outcomes) // bin_count)) & (bin_weights > 0)
    means = [
        np.bincount(bins, values * weights)[is_shown] / bin_weights[is_shown]
        for values in (probabilities, outcomes)
    ]
    chart = XYChart(
        "Calibration",
        Axis([0, 1], f"probability of {event}", is_percent=True),
        Axis([0, 1], "observed frequency", is_percent=True),
        "On the dashed line, predicted probabilities match the observed frequencies. Each point "
        "is labeled with its number of rows.",
    )
    count_labels = [f"{count:,}" for count in np.bincount(bins)[is_shown]]
    chart.add_point_labels(means[0], means[1], count_labels)
    chart.add_mark("reference", [0, 1], [0, 1])
    return chart.add_mark("line", means[0], means[1]).add_mark("points", means[0], means[1])


def _build_confused_pairs_chart(context: ReportContext) -> BarChart | None:
    """Chart the largest off-diagonal counts of the confusion matrix; `None` if there is none."""
    evaluation = context.headline
    assert evaluation.classes is not None
    predicted = evaluation.predicted.argmax(axis=1)
    errors = np.column_stack([evaluation.actual, predicted])[predicted != evaluation.actual]
    if not len(errors):
        return None
    pairs, counts = np.unique(errors, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_CONFUSED_PAIRS]
    pairs, counts = pairs[order], counts[order]
    labels = [" predicted as ".join(map(format_label, evaluation.classes[pair])) for pair in pairs]
    bars = build_bars(labels, counts.astype(float), [f"{count:,}" for count in counts])
    caption = f"These are {format_percent(counts.sum() / len(errors))} of {len(errors):,} errors."
    return BarChart("Most frequent errors", bars, caption)
