"""A decision tree of depth 3 that summarizes the table. It is fitted apart from the model."""

from typing import NamedTuple

import numpy as np

from ..._data._column import Column
from ..._estimators._decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from ..._inspection._model_input import sample_rows
from ..._inspection._tree_view import view_tree
from ..._utils._typing import Array
from .._charts import Axis, get_color
from .._context import ReportContext
from .._formatting import format_amount

_MAX_ROWS = 20_000
_MAX_COLUMNS = 30
_MAX_CATEGORIES = 30


class SummaryNode(NamedTuple):
    condition: str
    prediction: str
    row_fraction: float
    color: str
    children: list[SummaryNode]


def build_summary_tree(context: ReportContext) -> SummaryNode | None:
    """Fit on the significant columns with few categories; return `None` if there is none."""
    columns = [
        column for column in context.influential_columns if len(column.levels) <= _MAX_CATEGORIES
    ]
    if not columns:
        return None
    rows, classes = context.out_of_sample.rows, context.classes
    rows = rows[sample_rows(len(rows), _MAX_ROWS)[0]]
    table = {
        str(column.name): _decode_column(context, column, rows) for column in columns[:_MAX_COLUMNS]
    }
    estimator_class = DecisionTreeRegressor if classes is None else DecisionTreeClassifier
    model = estimator_class(
        max_depth=3,
        min_samples_leaf=max(1, len(rows) // 100),
        random_state=0,
        text_features=[
            str(column.name) for column in columns[:_MAX_COLUMNS] if column.kind == "text"
        ],
    )
    tree = view_tree(model.fit(table, context.full_set.y[rows], context.data.weights[rows]))
    values, row_counts = tree.arrays["value"], tree.arrays["rows"]
    color_scale, nodes = Axis(values[:, 0], margin=0), dict[int, SummaryNode]()
    for description in tree.iterate_nodes():
        index = description.node
        if classes is None or tree.classes is None:
            prediction = format_amount(float(context.to_target_units(values[index, 0])))
            percentage = color_scale.to_positions(values[index, 0])
            color = f"color-mix(in srgb, {get_color(1)} {percentage}%, {get_color(0)})"
        else:
            prediction = tree.format_prediction(index)
            color = get_color(classes.tolist().index(tree.classes[values[index].argmax()]))
        row_fraction = row_counts[index] / row_counts[0]
        nodes[index] = SummaryNode(description.condition, prediction, row_fraction, color, [])
        if description.parent is not None:
            nodes[description.parent].children.append(nodes[index])
    return nodes[0]


def _decode_column(context: ReportContext, column: Column, rows: Array) -> Array:
    """Return the original values, so that the tree's conditions show categories and dates."""
    if column.kind == "text":
        return np.asarray(context.table_columns[column][0][rows])
    values = context.get_values(column)[rows]
    if column.kind == "numeric":
        return values
    codes, inverse = np.unique(values, return_inverse=True)
    decoded = np.fromiter(map(column.decode, codes.tolist()), object, len(codes))
    return np.asarray(decoded[inverse])
