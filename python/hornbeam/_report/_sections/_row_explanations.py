"""Waterfall charts of the SHAP values of three representative rows."""

import numpy as np

from ..._data._indexing import take_rows
from ..._inspection._explain import explain
from ..._model._offsets import to_offset_argument
from .._charts import BarChart, build_bars
from .._context import ReportContext
from .._explanation_steps import compute_explanation_steps
from .._formatting import format_amount, format_label

_MAX_STEPS = 7
_QUANTILES = np.array([0.05, 0.5, 0.95])
# SHAP values take time in proportion to nodes x classes: minutes for thousands of classes.
_MAX_CLASSES = 100


def build_explanation_charts(context: ReportContext) -> list[BarChart]:
    """Explain the rows at `_QUANTILES` of the prediction, or of its confidence if multiclass."""
    if (context.data.n_classes or 0) > _MAX_CLASSES:
        return []
    evaluation, classes = context.out_of_sample, context.classes
    scores = evaluation.predicted
    titles = ["A low prediction", "A median prediction", "A high prediction"]
    if classes is not None and len(classes) == 2:
        scores = scores[:, context.data.positive_index]
    elif classes is not None:
        scores = scores.max(axis=1)
        titles = ["An uncertain prediction", "A typical prediction", "A confident prediction"]
    ranks = np.unique((_QUANTILES * len(scores)).astype(np.intp))
    rows = evaluation.rows[scores.argsort(kind="stable")[ranks]]
    X = take_rows(context.full_set.X, rows)
    offset = to_offset_argument(context.data.get_offsets(rows))
    explanation, row_numbers = explain(context.model, X), rows
    if (pipeline := context.pipeline) is not None:
        raw_X = take_rows(context.full_set.raw_X, rows)
        explanation = pipeline.mapping.sum_explanation(explanation, raw_X, X)
        row_numbers = rows if pipeline.holdout_rows is None else pipeline.holdout_rows[rows]
    explanations = compute_explanation_steps(
        context.model, X, context.to_target_units, _MAX_STEPS, offset, explanation
    )
    charts = []
    for row, number, title, steps in zip(rows, row_numbers, titles, explanations, strict=False):
        target = context.full_set.y[row]
        if classes is None:
            actual = format_amount(float(context.to_target_units(target)))
        else:
            actual = format_label(target)
        bars = build_bars(steps.labels, steps.totals[1:], steps.changes, steps.totals[:-1])
        caption = f"{steps.summary} Actual: {actual}."
        charts.append(BarChart(f"{title}: row {number:,}", bars, caption))
    return charts
