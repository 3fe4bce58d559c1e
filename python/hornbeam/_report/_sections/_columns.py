"""Descriptive statistics: each column's type and range, and the target grouped by a column."""

from typing import NamedTuple

import numpy as np

from ..._data._column import Column
from ..._utils._formatting import format_value
from ..._utils._typing import Array, Floats
from .._charts import BarChart, Chart, MosaicChart, MosaicRow, MosaicTile, build_bars, get_color
from .._context import ReportContext
from .._formatting import format_amount, format_label, format_percent
from ._tokens import find_leading_tokens

_MAX_GROUPS = 8
_MAX_CLASSES = 30
_OTHER_CLASSES_COLOR = "#8b929c"
_KIND_LABELS = {
    "numeric": "number",
    "categorical": "category",
    "datetime": "date",
    "duration": "time",
}


class ColumnProfile(NamedTuple):
    """The formatted entries of one row in the table of columns."""

    name: str
    kind: str
    missing: str
    values: str


def profile_column(context: ReportContext, column: Column) -> ColumnProfile:
    return profile_values(column, context.get_values(column))


def profile_values(column: Column, values: Floats) -> ColumnProfile:
    present = values[~np.isnan(values)]
    return ColumnProfile(
        format_value(column.name),
        _KIND_LABELS.get(column.kind, column.kind),
        format_percent(1 - len(present) / len(values)) if len(present) < len(values) else "",
        column.describe()
        if column.levels or column.tokens or not len(present)
        else _format_range(column, present),
    )


def build_class_legend(context: ReportContext) -> list[tuple[str, str]]:
    """Return the label and color of each class in the mosaic charts."""
    tiles = _build_tiles(context, np.ones(context.n_rows, bool))
    return [(tile.label, tile.color) for tile in tiles]


def build_target_chart(context: ReportContext, column: Column) -> Chart:
    """Chart the mean target, or the class fractions, in groups of the values of `column`."""
    title, weights = format_value(column.name), context.data.weights
    masks = {label: mask for label, mask in _group_rows(context, column) if weights[mask].any()}
    if context.classes is not None:
        rows = [
            MosaicRow(label, mask.mean(), _build_tiles(context, mask))
            for label, mask in masks.items()
        ]
        return MosaicChart(title, rows)
    y = context.to_target_units(context.data.y)
    means = np.array([np.average(y[mask], weights=weights[mask]) for mask in masks.values()])
    labels = [f"{label} ({mask.sum():,})" for label, mask in masks.items()]
    return BarChart(title, build_bars(labels, means, list(map(format_amount, means))))


def _group_rows(context: ReportContext, column: Column) -> list[tuple[str, Array]]:
    """Return a label and a row mask for each frequent category, leading token or quantile bin."""
    values = context.get_values(column)
    is_missing = np.isnan(values)
    unique_values, counts = np.unique(values[~is_missing], return_counts=True)
    if column.tokens:
        groups = find_leading_tokens(context, column)
    elif column.kind == "categorical":
        codes = unique_values[np.argsort(-counts, kind="stable")[:_MAX_GROUPS]]
        groups = [(format_label(column.decode(code)), values == code) for code in codes]
        is_other = ~np.isin(values, codes) & ~is_missing
        groups.append((f"{len(unique_values) - len(codes):,} others", is_other))
    else:
        lower_edges = unique_values
        if len(unique_values) > _MAX_GROUPS:
            quantiles = (counts.cumsum() - counts / 2) / counts.sum()
            _, first_indices = np.unique((quantiles * _MAX_GROUPS).astype(int), return_index=True)
            lower_edges = unique_values[first_indices]
        bins = np.where(is_missing, 0, np.searchsorted(lower_edges, values, "right"))
        masks = [bins == index for index in range(1, len(lower_edges) + 1)]
        groups = [(_format_range(column, values[mask]), mask) for mask in masks]
    return [*groups, ("(missing)", is_missing)]


def _build_tiles(context: ReportContext, mask: Array) -> list[MosaicTile]:
    assert context.classes is not None
    y, weights = context.data.y, context.data.weights
    class_indices = np.sort(np.argsort(-np.bincount(y), kind="stable")[:_MAX_CLASSES])
    fractions = np.bincount(y[mask], weights[mask], len(context.classes)) / weights[mask].sum()
    tiles = [
        MosaicTile(format_label(context.classes[index]), get_color(index), fractions[index])
        for index in class_indices.tolist()
    ]
    remainder = 1 - fractions[class_indices].sum()
    tiles.append(MosaicTile("other classes", _OTHER_CLASSES_COLOR, remainder))
    return [tile for tile in tiles if tile.fraction > 1e-9]


def _format_range(column: Column, values: Floats) -> str:
    low, high = (format_value(column.decode(float(end)), 5) for end in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"
