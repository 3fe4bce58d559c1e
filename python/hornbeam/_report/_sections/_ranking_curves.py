"""The ROC and precision-recall charts of a binary classifier."""

import numpy as np

from ..._inspection._threshold_curve import compute_threshold_curve
from .._charts import Axis, XYChart
from .._context import ReportContext
from .._formatting import format_percent, quote_name
from .._scores import find_minority_class

_MAX_POINTS = 300


def build_ranking_charts(context: ReportContext) -> list[XYChart]:
    """Chart the minority class of an imbalanced target, and otherwise the positive class."""
    evaluation, minority = context.headline, find_minority_class(context)
    assert evaluation.classes is not None
    positive = context.data.positive_index if minority is None else minority
    is_positive, label = evaluation.actual == positive, evaluation.classes[positive]
    if is_positive.all() or not is_positive.any():
        return []
    weights = context.headline_set.get_weights(evaluation)
    curve = compute_threshold_curve(is_positive, evaluation.predicted[:, positive], weights, label)
    # The points are evenly spaced along the ROC curve, which keeps the page small.
    distances = 2 - curve.recall - curve.false_positive_rate
    points = np.unique(np.searchsorted(distances, np.linspace(0, 2, _MAX_POINTS)))
    default_index = np.searchsorted(curve.threshold, 0.5, "right" if positive else "left")
    default = [min(int(default_index), len(distances) - 1)]

    def create_axis(title: str) -> Axis:
        return Axis([0, 1], title, is_percent=True)

    recall_title, prevalence = f"recall of {quote_name(label)}", curve.precision[0]
    caption = "Each point is a threshold on the probability, and the dot is the default of 50%."
    roc_chart = XYChart(
        "ROC curve",
        create_axis("false positive rate"),
        create_axis(recall_title),
        f"{caption} The dashed line is chance.",
    )
    roc_chart.add_mark("reference", [0, 1], [0, 1])
    roc_chart.add_mark("line", curve.false_positive_rate[points], curve.recall[points])
    roc_chart.add_mark("marker", curve.false_positive_rate[default], curve.recall[default], 1)
    precision_chart = XYChart(
        "Precision-recall curve",
        create_axis(recall_title),
        create_axis("precision"),
        f"The dashed line is chance, {format_percent(prevalence)}. A lower threshold raises the "
        "recall; hornbeam.threshold_curve selects one by cost.",
    )
    # The precision of the last threshold, which selects no row, is undefined.
    precisions = np.append(curve.precision[:-1], np.nan)
    precision_chart.add_mark("reference", [0, 1], [prevalence, prevalence])
    precision_chart.add_mark("line", curve.recall[points], precisions[points])
    precision_chart.add_mark("marker", curve.recall[default], precisions[default], 1)
    return [roc_chart, precision_chart]
