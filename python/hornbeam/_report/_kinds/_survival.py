"""The findings on a survival forest."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import issparse

from ..._data._survival_targets import convert_survival_targets
from ..._inspection._survival_evaluation import SurvivalEvaluation, evaluate_survival
from ..._model._survival import ConcordanceScorer, SurvivalKind
from ..._utils._formatting import format_count, format_value
from .._charts import Axis, XYChart
from .._checks._diagnostic import Diagnostic
from .._formatting import format_amount, format_percent, quote_name
from .._scores import BASELINE
from ._findings import Findings, ReportInput

_MAX_SCORED_ROWS = 100_000
_MIN_EVENTS = 50
_MAX_PLAUSIBLE_CONCORDANCE = 0.95
# A column leaks the event if it is present, or missing, in this fraction of the events or more...
_MIN_EVENT_RATE = 0.5
# ...and in censored rows at less than this fraction of that rate.
_MAX_RATE_RATIO = 0.02
# With fewer events or censored rows, chance can explain the difference.
_MIN_LEAKAGE_ROWS = 20
_METRIC_LABELS = {
    "concordance": ("Concordance", "how well rows are ranked by risk: 0.5 is chance, 1 is perfect"),
    "integrated_brier": (
        "Integrated Brier score",
        "the squared error of the survival curves; lower is better",
    ),
}


def find_survival_results(kind: SurvivalKind, inputs: ReportInput) -> Findings:
    model, X, y, target, sample_weight, rows, _ = inputs
    result = evaluate_survival(kind, model, X, y, sample_weight, rows, _MAX_SCORED_ROWS)
    metrics, row_count = result.metrics, len(result.rows)
    event_count = int(result.actual[:, 1].sum())
    headline = (
        f"Concordance is {metrics['concordance']:.3f}, where chance gives 0.5. The integrated "
        f"Brier score up to time {format_amount(result.times[-1])} is "
        f"{metrics['integrated_brier']:.3g}, against {result.baseline['integrated_brier']:.3g} "
        "for one curve for all rows."
    )
    events = (
        f"{format_count(event_count, 'event')} in {format_count(row_count, 'scored row')}; "
        f"{format_percent(1 - event_count / row_count)} of the rows are censored."
    )
    is_training_table = result.n_train == row_count
    importance = inputs.compute_importance()
    return Findings(
        task="survival",
        page_title=f"Survival analysis of {format_value(target)}",
        question="How good is it?",
        headline=("Score", headline),
        details=[("", " ".join(result.notes[:-1])), ("Events", events)],
        scores={
            "Out of bag" if is_training_table else "New rows": metrics,
            BASELINE: result.baseline,
        },
        metric_labels=_METRIC_LABELS,
        baseline_note="The baseline predicts the Kaplan-Meier curve of the training rows.",
        diagnostics=[
            *_check_event_leakage(inputs),
            *_run_checks(result, event_count, importance.feature[0]),
        ],
        charts=[_build_risk_group_chart(result, target), _build_brier_chart(result, target)],
        importance=importance,
        plotted_result=result,
        json_entries={
            "events": event_count,
            "measured_on": "out_of_bag" if is_training_table else "new_rows",
        },
    )


def _run_checks(result: SurvivalEvaluation, event_count: int, leading: object) -> list[Diagnostic]:
    diagnostics = []
    concordance = result.metrics["concordance"]
    _, influences = ConcordanceScorer(result.actual, None, 1).compute_influences(result.predicted)
    stderr = float(np.sqrt((influences**2).sum()))
    if event_count < _MIN_EVENTS:
        title = f"There are only {format_count(event_count, 'event')}"
        detail = "The number of events, not of rows, limits what the model can learn and show."
        diagnostics.append(Diagnostic("few_events", title, detail))
    if concordance - 0.5 <= 2 * stderr:
        detail = f"The concordance is {concordance:.3f}, with a standard error of {stderr:.3f}."
        diagnostics.append(Diagnostic("weak", "The model ranks no better than chance", detail))
    elif concordance > _MAX_PLAUSIBLE_CONCORDANCE:
        detail = (
            f"A concordance of {concordance:.3f} is rare. Check that the column is known at time "
            "0: an end date, a cause of the event or a running total is not."
        )
        diagnostics.append(
            Diagnostic("leak", f"{format_value(leading)!r} may leak the time", detail)
        )
    return diagnostics


def _check_event_leakage(inputs: ReportInput) -> Iterator[Diagnostic]:
    """Find the columns whose missingness reveals whether a row had the event."""
    schema, is_event = inputs.model.schema_, convert_survival_targets(inputs.y)[:, 1] == 1
    if min(is_event.sum(), (~is_event).sum()) < _MIN_LEAKAGE_ROWS or issparse(inputs.X):
        return
    features = schema.encode_features(inputs.X, inputs.model)
    for column, offset in zip(schema, schema.feature_offsets, strict=False):
        is_missing = column.is_missing(features[offset]) & ~column.is_unseen(features[offset])
        for state, mask in (("present", ~is_missing), ("missing", is_missing)):
            event_rate, censored_rate = np.mean(mask[is_event]), np.mean(mask[~is_event])
            if event_rate >= _MIN_EVENT_RATE and censored_rate < _MAX_RATE_RATIO * event_rate:
                detail = (
                    f"It is {state} almost only in rows that had the event, so it was probably "
                    "recorded after time 0. Drop it unless it is known then."
                )
                yield Diagnostic("leak", f"{quote_name(column.name)} may leak the event", detail)


def _build_risk_group_chart(result: SurvivalEvaluation, target: str) -> XYChart:
    y_axis = Axis(np.append(list(result.risk_groups.values()), 1), "no event yet", is_percent=True)
    chart = XYChart(
        "Survival by quartile of the risk score",
        Axis(result.times, format_value(target)),
        y_axis,
        "Lines are observed (Kaplan-Meier), and points are the mean predicted curve.",
    )
    for index, (name, (observed, predicted)) in enumerate(result.risk_groups.items()):
        chart.add_mark("line", result.times, observed, index, name)
        chart.add_mark("points", result.times[::4], predicted[::4], index)
    return chart


def _build_brier_chart(result: SurvivalEvaluation, target: str) -> XYChart:
    x_axis, y_axis = Axis(result.times, format_value(target)), Axis(result.brier_scores, "Brier")
    caption = "The squared error of the predicted probability of no event by each time."
    chart = XYChart("Error over time", x_axis, y_axis, caption)
    return chart.add_mark("line", result.times, result.brier_scores)
