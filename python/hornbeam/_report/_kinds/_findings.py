"""What a model kind contributes to its report, and to the summary of the command."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._data._indexing import take_rows
from ..._inspection._importance import ImportanceResult, importance
from ..._inspection._result import TabularResult
from ..._inspection._row_origins import RowsOption
from .._charts import Chart
from .._checks._diagnostic import Diagnostic
from .._scores import Scores

_MAX_IMPORTANCE_ROWS = 5_000
_IMPORTANCE_REPEATS = 2


class ReportInput(NamedTuple):
    """The arguments of `report`. `treatment` is the name of a causal forest's treatment."""

    model: Any
    X: Any
    y: Any
    target: str
    sample_weight: Any = None
    rows: RowsOption = "auto"
    treatment: str | None = None

    def drop_trimmed_rows(self) -> ReportInput:
        """Keep the rows for which a causal forest has an effect estimate."""
        if not hasattr(self.model, "predict_overlap"):
            return self
        has_overlap = self.model.predict_overlap(self.X)
        if has_overlap.all():
            return self
        rows = np.flatnonzero(has_overlap)
        y = None if self.y is None else take_rows(self.y, rows)
        return self._replace(X=take_rows(self.X, rows), y=y)

    def compute_importance(self) -> ImportanceResult:
        return importance(
            self.model,
            self.X,
            self.y,
            n_repeats=_IMPORTANCE_REPEATS,
            max_rows=_MAX_IMPORTANCE_ROWS,
            sample_weight=self.sample_weight,
            rows=self.rows,
        )


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The statements and charts that are specific to one kind of model."""

    #: An identifier, such as "survival".
    task: str
    page_title: str
    #: The heading of the first section.
    question: str
    #: The label and the text of the headline.
    headline: tuple[str, str]
    #: More statements, each with a short label, which may be empty.
    details: list[tuple[str, str]]
    #: The values of the metrics, by table column. The last column is "Baseline".
    scores: dict[str, Scores]
    #: The name and the description of each metric.
    metric_labels: dict[str, tuple[str, str]]
    baseline_note: str
    diagnostics: list[Diagnostic]
    charts: list[Chart]
    importance: ImportanceResult
    #: The result that `Report.plot` draws.
    plotted_result: TabularResult
    #: More entries for `hornbeam fit --json`.
    json_entries: dict[str, Any] = field(default_factory=dict)
