"""The tokens of a text column that the model relies on most, and their effects."""

import numpy as np

from ..._data._column import Column
from ..._data._matrix import EncodedFeature, split_features
from ..._inspection._model_input import create_row_selection, sample_rows
from ..._utils._execution import ExecutionContext
from ..._utils._formatting import format_value
from ..._utils._typing import Array
from .._charts import BarChart, build_bars
from .._context import MAX_PREDICTED_VALUES, ReportContext
from .._formatting import format_amount, format_label, format_percent, quote_name

_MAX_TOKENS = 8
_MAX_ROWS = 300


def find_leading_tokens(context: ReportContext, column: Column) -> list[tuple[str, Array]]:
    """Return a label and a row mask for each of the most important tokens."""
    features = split_features(context.data.matrix)
    return [
        (f"has {label}", features[index][0] == 1)
        for index, label in _rank_tokens(context, column).items()
    ]


def build_token_effect_chart(context: ReportContext, column: Column) -> BarChart:
    """Chart the change in partial dependence from each leading token's absence to its presence."""
    data, labels = context.data, _rank_tokens(context, column)
    max_rows = max(1, min(_MAX_ROWS, MAX_PREDICTED_VALUES // (2 * (data.n_classes or 1))))
    selection = create_row_selection(data.state, data.matrix, sample_rows(len(data.y), max_rows)[0])
    points: list[EncodedFeature] = [(np.array([0, 1], np.uint8), None)]
    execution = ExecutionContext(context.model.n_jobs)
    averages = np.array(
        [selection.compute_partial_dependence([i], points, False, execution) for i in labels]
    ).reshape(len(labels), 2, data.state.ensemble.output_width)
    if data.state.classes is None:
        effects = np.diff(context.to_target_units(averages[..., 0]))[:, 0]
        quantity, value_labels = f"predicted {context.target}", list(map(format_amount, effects))
    else:
        classes, changes = data.state.classes, averages[:, 1] - averages[:, 0]
        index = data.positive_index if len(classes) == 2 else np.abs(changes).sum(axis=0).argmax()
        effects = changes[:, index]
        value_labels = list(map(format_percent, effects))
        quantity = f"probability of {quote_name(format_label(classes[index]))}"
    order = np.argsort(-effects, kind="stable")
    names = list(labels.values())
    bars = build_bars([names[i] for i in order], effects[order], [value_labels[i] for i in order])
    return BarChart(format_value(column.name), bars, f"The change in {quantity} with each word.")


def _rank_tokens(context: ReportContext, column: Column) -> dict[int, str]:
    """Return labels by feature index, in descending order of impurity importance."""
    schema, execution = context.data.state.schema, ExecutionContext(context.model.n_jobs)
    column = context.get_model_column(column)
    first = schema.feature_offsets.item(schema.columns.index(column)) + 1
    importances = context.data.state.ensemble.compute_impurity_importances(execution)
    order = np.argsort(-importances[first : first + len(column.tokens)], kind="stable")
    return {first + i: f"“{format_label(column.tokens[i])}”" for i in order[:_MAX_TOKENS].tolist()}
