"""Fits a survival or causal forest for the command, and summarizes it."""

import json
import math
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from .._estimators._causal_forest import CausalForest
from .._estimators._survival_forest import RandomSurvivalForest
from .._inspection._row_origins import RowsOption
from .._report._formatting import quote_name
from .._report._kinds._findings import ReportInput
from .._report._kinds._page import KindReport, find_results
from ._column_params import build_column_params
from ._labeled_table import LabeledTable
from ._read_config import ReadConfig
from ._summary import describe_data, describe_used_columns, format_entries, get_column_types


def fit_kind_model(table: LabeledTable, config: ReadConfig, args: Namespace) -> Any:
    params = build_column_params(table.X.columns, config, args.text) | {"random_state": args.seed}
    model: Any
    if config.event is not None:
        model = RandomSurvivalForest(**params).fit(
            table.X, _get_y(table, config), **table.fit_options
        )
    else:
        if args.max_trimmed_fraction is not None:
            params["max_trimmed_fraction"] = args.max_trimmed_fraction
        model = CausalForest(**params)
        model.fit(table.X, table.y, treatment=table.indicator, **table.fit_options)
    model._state = replace(model._state, read_config=config.to_dict())
    return model


class KindSummary:
    """The results of `fit` or `report` on a model that has a `ModelKind`."""

    def __init__(
        self, model: Any, table: LabeledTable, config: ReadConfig, rows: RowsOption
    ) -> None:
        # A causal forest stores the weights of its rows.
        weights = None if config.event is None else table.weights
        y, self._config = _get_y(table, config), config
        inputs = ReportInput(model, table.X, y, table.y.name, weights, rows, config.treatment)
        self._inputs, self._row_count = inputs.drop_trimmed_rows(), len(table.X)
        self._findings = find_results(self._inputs)

    def write_report(self, notes: list[str], data_path: Path, report_path: Path) -> None:
        KindReport(self._inputs, self._findings, notes, data_path.name).save(report_path)

    def format_text(self, output_paths: Mapping[str, Path | None]) -> str:
        inputs, findings, config = self._inputs, self._findings, self._config
        task = f"survival analysis of {quote_name(inputs.target)}"
        if config.event is not None:
            task += f", with events in {quote_name(config.event)}"
        else:
            cause = "the treatment" if config.treatment is None else quote_name(config.treatment)
            task = f"causal effect of {cause} on {quote_name(inputs.target)}"
        names = findings.importance.significant_features
        entries = [
            ("Data", describe_data(inputs.model.schema_, self._row_count)),
            ("Task", task),
            findings.headline,
            *findings.details,
            ("Uses", "" if names is None else describe_used_columns(list(map(quote_name, names)))),
            *(("Check", f"{diagnostic.title}.") for diagnostic in findings.diagnostics),
        ]
        return format_entries(entries, output_paths)

    def format_json(self, notes: list[str], output_paths: Mapping[str, Path | None]) -> str:
        inputs, findings = self._inputs, self._findings
        metrics, baseline = (
            {name: value if math.isfinite(value) else None for name, value in scores.items()}
            for scores in findings.scores.values()
        )
        results = {
            "task": findings.task,
            "target": inputs.target,
            "rows": self._row_count,
            "columns": get_column_types(inputs.model.schema_),
            "metrics": metrics,
            "baseline": baseline,
            **findings.json_entries,
            "significant_columns": list(map(str, findings.importance.significant_features or ())),
            "worries": [diagnostic._asdict() for diagnostic in findings.diagnostics],
            "notes": notes,
            **{name: path and str(path) for name, path in output_paths.items()},
        }
        return json.dumps(results, allow_nan=False)


def _get_y(table: LabeledTable, config: ReadConfig) -> pl.Series | dict[str, Any]:
    return table.y if config.event is None else {"time": table.y, "event": table.indicator}
