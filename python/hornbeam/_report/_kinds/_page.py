"""Renders the findings on a model kind, with the sections that all kinds share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._data._indexing import take_rows
from ..._data._matrix import count_rows, split_features
from ..._inspection._model_input import convert_to_floats, get_fitted_state, sample_rows
from ..._inspection._partial_dependence import partial_dependence
from ..._inspection._row_origins import RowsOption
from ..._model._causal import CausalKind
from ..._model._kind import ModelKind
from ..._model._survival import SurvivalKind
from ..._utils._formatting import format_count, format_value
from .._charts import BarChart, Chart, build_bars
from .._explanation_steps import compute_explanation_steps
from .._formatting import format_amount
from .._page import Report, render_template
from .._sections._columns import profile_values
from .._sections._partial_dependence import build_curve_chart
from ._causal import find_causal_results
from ._findings import Findings, ReportInput
from ._survival import find_survival_results

_FINDERS: dict[type[ModelKind], Callable[[Any, ReportInput], Findings]] = {
    SurvivalKind: find_survival_results,
    CausalKind: find_causal_results,
}
_MAX_BARS = 15
_MAX_CHARTED_COLUMNS = 6
_MAX_PROFILED_COLUMNS = 200
_MAX_SAMPLED_ROWS = 500
_MAX_STEPS = 7
_EXAMPLE_QUANTILES = {"low": 0.05, "median": 0.5, "high": 0.95}


def find_results(inputs: ReportInput) -> Findings:
    kind = inputs.model._get_state().kind
    return _FINDERS[type(kind)](kind, inputs)


def build_kind_report(
    model: Any,
    X: Any,
    y: Any,
    target: str | None,
    rows: RowsOption,
    *,
    valid: tuple[Any, ...] | None,
    sample_weight: Any,
    **unsupported: Any,
) -> Report:
    """Build the result of `report`. With `valid`, all of the page describes those rows."""
    kind = get_fitted_state(model, "report").kind
    assert kind is not None
    if names := [name for name, value in unsupported.items() if value is not None]:
        raise ValueError(f"{names[0]} has no meaning in the report on {kind.model_name}; omit it")
    if valid is not None:
        if isinstance(kind, CausalKind):
            raise ValueError("valid has no meaning for a causal forest: effects are not observed")
        (X, y), sample_weight, rows = valid, None, "new"
    default_name = "the time" if isinstance(kind, SurvivalKind) else "the outcome"
    name = target or str(getattr(y, "name", None) or default_name)
    inputs = ReportInput(model, X, y, name, sample_weight, rows).drop_trimmed_rows()
    return KindReport(inputs, find_results(inputs))


class KindReport(Report):
    """The `Report` on a survival or causal forest."""

    def __init__(
        self,
        inputs: ReportInput,
        findings: Findings,
        read_notes: Sequence[str] = (),
        file_name: str = "",
    ) -> None:
        self.scores, self.worries = findings.scores, findings.diagnostics
        self._headline, self._title = findings.plotted_result, findings.headline[1]
        details = [_join_detail(label, text) for label, text in findings.details]
        self.notes = (*details, *(f"Check: {each.title}." for each in self.worries))
        model = inputs.model
        state = model._get_state()
        schema, name = state.schema, state.kind.prediction_name
        features = split_features(schema.encode_features(inputs.X, model))
        row_count = count_rows(features)
        ranked = [schema.get_column_index(each) for each in findings.importance.feature]
        values = {
            index: convert_to_floats(schema.columns[index], features[schema.feature_offsets[index]])
            for index in sorted(ranked[:_MAX_PROFILED_COLUMNS])
        }
        significant = findings.importance.significant
        shown = ranked if significant is None else np.compress(significant, ranked).tolist()
        charted = [
            index
            for index in shown[:_MAX_CHARTED_COLUMNS]
            if schema.columns[index].kind != "text" and np.isfinite(values.get(index, [])).any()
        ]
        counts = format_count(row_count, "row"), format_count(len(schema), "column")
        self.html = render_template(
            "kind_page.html",
            findings=findings,
            details=details,
            subtitle_parts=[format_value(part) for part in (file_name, *counts) if part],
            prediction_name=name,
            format_score=lambda value: "\N{EN DASH}" if math.isnan(value) else format_amount(value),
            importance_chart=_build_importance_chart(findings),
            dependence_charts=[_build_dependence_chart(inputs, index, name) for index in charted],
            explanation_charts=_build_explanation_charts(inputs, row_count, name),
            read_notes=read_notes,
            profiles=[profile_values(schema.columns[index], values[index]) for index in values],
            omitted_column_count=len(schema) - len(values),
            model_name=type(model).__name__,
            tree_count=format_count(state.ensemble.n_trees, "tree"),
            version=_core.VERSION,
        )


def _join_detail(label: str, text: str) -> str:
    """A statement that starts in lower case continues its label."""
    return f"{label} {text}" if text[0].islower() else text


def _build_importance_chart(findings: Findings) -> BarChart | None:
    """Return a bar for each column, or for each significant one if they were tested."""
    result = findings.importance
    is_shown = result.importance > 0 if result.significant is None else result.significant
    if len(indices := np.flatnonzero(is_shown)[:_MAX_BARS]) == 0:
        return None
    values, labels = result.importance[indices], [format_value(result.feature[i]) for i in indices]
    bars = build_bars(
        labels, values, list(map(format_amount, values)), errors=result.stderr[indices]
    )
    caption = " ".join(("Error bars are one standard error.", *result.notes))
    return BarChart(f"The {result.measure}", bars, caption)


def _build_dependence_chart(inputs: ReportInput, index: int, quantity: str) -> Chart:
    column = inputs.model.schema_.columns[index]
    grid_size = 10 if column.kind == "categorical" else 20
    result = partial_dependence(
        inputs.model, inputs.X, column.name, grid_size, max_rows=_MAX_SAMPLED_ROWS
    )
    return build_curve_chart(column, result.grid, result.average[:, None], quantity)


def _build_explanation_charts(inputs: ReportInput, row_count: int, name: str) -> list[BarChart]:
    sample = sample_rows(row_count, _MAX_SAMPLED_ROWS)[0]
    order = inputs.model.predict(take_rows(inputs.X, sample)).argsort(kind="stable")
    rows = sample[order[[int(q * len(order)) for q in _EXAMPLE_QUANTILES.values()]]]
    explanations = compute_explanation_steps(
        inputs.model, take_rows(inputs.X, rows), np.asarray, _MAX_STEPS
    )
    return [
        BarChart(
            f"A {level} {name}: row {row:,}",
            build_bars(steps.labels, steps.totals[1:], steps.changes, steps.totals[:-1]),
            steps.summary,
        )
        for level, row, steps in zip(_EXAMPLE_QUANTILES, rows, explanations, strict=True)
    ]
