"""Partial dependence charts: bars for categories, and lines for numbers and dates."""

from collections.abc import Sequence

import numpy as np
from sklearn.pipeline import make_pipeline

from ..._data._column import Column
from ..._inspection._partial_dependence import partial_dependence
from ..._model._offsets import describe_zero_offset
from ..._utils._formatting import format_value
from ..._utils._typing import Array, Floats
from .._charts import Axis, BarChart, Chart, FixedTickAxis, XYChart, build_bars
from .._context import MAX_PREDICTED_VALUES, ReportContext
from .._formatting import format_amount, format_label, format_percent, quote_name
from ._tokens import build_token_effect_chart

_MAX_CURVES = 4
_MAX_ROWS = 500
# With more classes, a curve's color is not its class's color, since those become too similar.
_MAX_DISTINCT_COLORS = 8


def build_dependence_chart(context: ReportContext, column: Column) -> Chart:
    if column.kind == "text":
        return build_token_effect_chart(context, column)
    grid_size = 10 if column.kind == "categorical" else 20
    row_limit = max(1, MAX_PREDICTED_VALUES // (grid_size * (context.data.n_classes or 1)))
    max_rows = min(_MAX_ROWS, row_limit)
    model, X, name = context.log_target or context.model, context.full_set.X, column.name
    if (pipeline := context.pipeline) is not None:
        if context.schema.columns.index(column) < len(pipeline.mapping.raw_indices):
            model, X = make_pipeline(pipeline.steps, model), context.full_set.raw_X
        else:
            name = context.get_model_column(column).name
    result = partial_dependence(model, X, name, grid_size, max_rows=max_rows)
    grid, classes = result.grid, result.classes
    if classes is None:
        labels, color_indices, quantity = [""], [0], f"predicted {context.target}"
        curves = result.average[:, None]
    else:
        by_range = np.argsort(-np.ptp(result.average, axis=0), kind="stable")
        positive = context.data.positive_index
        class_indices = [positive] if len(classes) == 2 else by_range[:_MAX_CURVES].tolist()
        labels = list(map(format_label, classes[class_indices]))
        curves, quantity = (
            result.average[:, class_indices],
            f"probability of {quote_name(labels[0])}",
        )
        has_class_colors = 2 < len(classes) <= _MAX_DISTINCT_COLORS
        color_indices = class_indices if has_class_colors else list(range(len(class_indices)))
    if context.data.state.has_offset:
        quantity += f" {describe_zero_offset(context.data.state)}"
    return build_curve_chart(
        column, grid, curves, quantity, labels, color_indices, is_percent=classes is not None
    )


def build_curve_chart(
    column: Column,
    grid: Array,
    curves: Floats,
    quantity: str,
    labels: Sequence[str] = ("",),
    color_indices: Sequence[int] = (0,),
    *,
    is_percent: bool = False,
) -> Chart:
    """Chart `curves`, which has a row for each grid point and a column for each of `labels`."""
    if column.levels or grid.dtype == bool:
        return _build_category_chart(column, grid, curves[:, 0], quantity, is_percent)
    is_outlier = _find_outliers(grid) if column.kind == "numeric" else np.zeros(len(grid), bool)
    outliers = ", ".join(map(format_value, grid[is_outlier]))
    caption = f"Outliers not shown: {outliers}." if outliers else ""
    (x_values, x_axis), curves = _build_grid_axis(column, grid[~is_outlier]), curves[~is_outlier]
    has_legend = len(labels) > 1
    y_axis = Axis(curves, "probability" if has_legend else quantity, is_percent=is_percent)
    chart = XYChart(format_value(column.name), x_axis, y_axis, caption)
    for color_index, label, curve in zip(color_indices, labels, curves.T, strict=True):
        chart.add_mark("line", x_values, curve, color_index, label if has_legend else "")
        chart.add_mark("points", x_values, curve, color_index)
    return chart


def _build_category_chart(
    column: Column, categories: Array, values: Floats, quantity: str, is_percent: bool
) -> BarChart:
    caption = f"{quantity[0].upper()}{quantity[1:]}."
    if column.kind == "categorical":
        order = np.argsort(-values, kind="stable")
        categories, values = categories[order], values[order]
        if len(column.levels) > len(categories):
            caption += f" The {len(categories)} most frequent of {len(column.levels):,} categories."
    value_labels = list(map(format_percent if is_percent else format_amount, values))
    bars = build_bars(list(map(format_label, categories)), values, value_labels)
    return BarChart(format_value(column.name), bars, caption)


def _find_outliers(grid: Array) -> Array:
    """Return a mask of the end points that would compress the axis, such as the year 1000."""
    if len(grid) < 10:
        return np.zeros(len(grid), bool)
    values = grid.astype(float)
    max_distance = 10 * (values[-2] - values[1])
    is_inside = (values >= values[1] - max_distance) & (values <= values[-2] + max_distance)
    return np.asarray(~is_inside)


def _build_grid_axis(column: Column, grid: Array) -> tuple[Floats, Axis]:
    """Return `grid` as numbers, and an axis whose labels are in the column's own type."""
    if column.kind == "numeric":
        return grid.astype(float), Axis(grid)
    values = column.encode(grid)[0][0].astype(float)
    tick_values = np.unique(values[0] + np.ptp(values) * np.array([0.1, 0.5, 0.9]))
    first_day, last_day = (format_value(column.decode(x))[:10] for x in (values[0], values[-1]))
    # Show the date alone, unless all values fall on one day.
    length = 10 if column.kind == "datetime" and first_day != last_day else 19
    ticks = [(x, format_value(column.decode(x)).split(".")[0][:length]) for x in tick_values]
    return values, FixedTickAxis(values, ticks)
