"""Permutation importance, and the groups of correlated columns that share it."""

import numpy as np

from ..._utils._formatting import format_count, format_value
from .._charts import BarChart, build_bars
from .._context import ReportContext

_MAX_BARS = 15


def build_importance_chart(context: ReportContext) -> BarChart | None:
    """Return a bar for each significant column or group; `None` if there is none."""
    result, significant = context.importance, context.significant_columns
    names, groups = {column.name for column in significant}, context.significant_groups
    entries = [(group.label, group.importance, group.stderr) for group in groups]
    rows = zip(result.feature, result.importance, result.stderr, strict=True)
    entries += [
        (format_value(name), value, stderr) for name, value, stderr in rows if name in names
    ]
    if not entries:
        return None
    labels, values, stderrs = zip(
        *sorted(entries, key=lambda row: -row[1])[:_MAX_BARS], strict=True
    )
    value_labels = [f"{value:.4f}" for value in values]
    bars = build_bars(list(labels), np.array(values), value_labels, errors=np.array(stderrs))
    change = "drop in R²" if context.classes is None else "increase in error (Brier score)"
    if "d2" in context.headline.metrics:
        change = result.measure.removesuffix(" when permuted")
    group_note = ""
    if groups:
        group_note = (
            f" on their own and for {format_count(len(groups), 'group')} of correlated columns, "
            "which can replace each other and are shuffled together"
        )
    caption = (
        f"Error bars are one standard error. Importance is significant for {len(significant):,} of "
        f"{format_count(len(context.schema), 'column')}{group_note}, and the others are not shown. "
        f"{result.notes[0]}"
    )
    return BarChart(f"The {change} when a column is shuffled", bars, caption)


def find_redundant_groups(context: ReportContext) -> list[tuple[list[str], float]]:
    """Return each cluster's column names by importance, and their mean absolute correlation."""
    return [
        ([format_value(column.name) for column in columns], correlation)
        for columns, correlation in context.redundant_groups
    ]
