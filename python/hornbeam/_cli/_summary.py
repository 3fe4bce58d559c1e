"""The results of `fit` and `report`: the HTML report, and a summary as text or as JSON."""

import json
import math
import shutil
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._data._schema import Schema
from .._report._checks._diagnostic import Diagnostic
from .._report._checks._runner import run_checks
from .._report._context import ReportContext
from .._report._formatting import join_names, quote_name
from .._report._scores import compute_headline_scores, compute_total_ratio, get_oob_score
from .._report._sections._headline import (
    describe_evaluation_method,
    describe_score,
    describe_totals,
)
from .._utils._formatting import format_count, format_value

_COLUMN_TYPES = {
    "categorical": "categorical",
    "ordered": "categorical",
    "datetime": "datetime",
    "text": "text",
}
_LABEL_WIDTH = 8
_MAX_LINE_WIDTH = 100


def check_and_write_report(
    context: ReportContext, notes: list[str], data_path: Path, report_path: Path | None
) -> list[Diagnostic]:
    """Return the diagnostics, and write the HTML report if `report_path` is given."""
    if report_path is None:
        return run_checks(context)
    from .._report._page import Report  # Only the page needs Jinja and the chart modules.

    report = Report(context, notes, data_path.name)
    report.save(report_path)
    return report.worries


@dataclass(frozen=True)
class Summary:
    """`row_count` is the file's, of which `context` may hold a sample."""

    context: ReportContext
    diagnostics: list[Diagnostic]
    row_count: int
    output_paths: Mapping[str, Path | None]

    def format_text(self, task_reason: str = "") -> str:
        context = self.context
        task = f"{self._task} of {quote_name(context.target)}"
        names = [quote_name(column.name) for column in context.leading_columns]
        uses = describe_used_columns(names)
        if groups := context.significant_groups[:3]:
            first_names = join_names([quote_name(group.columns[0].name) for group in groups])
            joint_uses = f"{first_names}, jointly with correlated columns"
            uses = f"{joint_uses}; also {join_names(names)}" if names else f"mostly {joint_uses}"
        entries = [
            ("Data", describe_data(context.schema, self.row_count)),
            ("Task", f"{task}, {task_reason}" if task_reason else task),
            ("Score", describe_score(context)),
            ("", describe_evaluation_method(context)),
            ("Totals", describe_totals(context)),
            ("Uses", uses),
            *(("Check", f"{diagnostic.title}.") for diagnostic in self.diagnostics),
        ]
        return format_entries(entries, self.output_paths)

    def format_json(self, notes: list[str]) -> str:
        context = self.context
        metrics, baseline = (
            {name: value if math.isfinite(value) else None for name, value in scores.items()}
            for scores in compute_headline_scores(context)
        )
        method = "out_of_bag" if context.has_oob_rows else "cross_validation"
        results = {
            "task": self._task,
            "target": context.target,
            "rows": self.row_count,
            "columns": get_column_types(context.schema),
            "oob_score": get_oob_score(context),
            "measured_on": method if context.holdout_evaluation is None else "latest_rows",
            "metrics": metrics,
            "baseline": baseline,
            "total_ratio": compute_total_ratio(context),
            "significant_columns": [str(column.name) for column in context.significant_columns],
            "worries": [diagnostic._asdict() for diagnostic in self.diagnostics],
            "notes": notes,
            **{name: path and str(path) for name, path in self.output_paths.items()},
        }
        return json.dumps(results, allow_nan=False)

    @property
    def _task(self) -> str:
        return "regression" if self.context.classes is None else "classification"


def get_column_types(schema: Schema) -> dict[str, str]:
    return {str(column.name): _COLUMN_TYPES.get(column.kind, "numeric") for column in schema}


def describe_data(schema: Schema, row_count: int) -> str:
    type_counts = Counter(get_column_types(schema).values()).most_common()
    types = ", ".join(f"{count:,} {name}" for name, count in type_counts)
    return f"{format_count(row_count, 'row')}, {format_count(len(schema), 'column')} ({types})"


def describe_used_columns(names: list[str]) -> str:
    return f"mostly {join_names(names)}" if names else "no single column significantly"


def format_entries(entries: list[tuple[str, str]], output_paths: Mapping[str, Path | None]) -> str:
    """Format each label and its text, if that is not empty, followed by the output paths."""
    lines = [_wrap_entry(label, text) for label, text in entries if text]
    for name, path in output_paths.items():
        if path is not None:
            lines.append(f"{name.capitalize():{_LABEL_WIDTH}}{path}")
    return "\n".join(lines)


def _wrap_entry(label: str, text: str) -> str:
    return textwrap.fill(
        format_value(text),
        min(shutil.get_terminal_size((_MAX_LINE_WIDTH, 0)).columns, _MAX_LINE_WIDTH),
        initial_indent=label.ljust(_LABEL_WIDTH),
        subsequent_indent=" " * _LABEL_WIDTH,
        break_on_hyphens=False,
    )
