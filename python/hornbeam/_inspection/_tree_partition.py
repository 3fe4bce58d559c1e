"""One tree's predictions on a grid of two features, for `TreeView.plot_partition`."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data._frames import is_scalar
from .._data._schema import Schema
from .._data._targets import convert_regression_targets, encode_labels
from .._estimators._base import BaseTreeModel
from .._model._state import FittedState
from .._plot._decision_regions import GridAxis, plot_decision_regions
from .._utils._formatting import format_value
from .._utils._typing import Array, Floats
from .._utils._validation import raise_invalid_parameter
from ._model_input import convert_to_floats
from ._outputs import check_single_output, map_to_class_indices
from ._split_formatting import format_feature_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_THRESHOLDS = 400
_MAX_TICKS = 30
_MARGIN_FRACTION = 0.03


def plot_tree_partition(
    ax: Axes | None,
    model: BaseTreeModel,
    state: FittedState,
    nodes: _core.TreeNodes,
    features: Any,
    max_depth: int | None,
    X: Any,
    y: Any,
) -> Axes:
    check_single_output(state, "plot_partition")
    schema, arrays = state.schema, nodes.to_arrays()
    indices = _select_features(schema, arrays["feature"], features)
    axes = [_build_axis(state, nodes, arrays, index) for index in indices]
    centers = [axis.edges[:-1] / 2 + axis.edges[1:] / 2 for axis in axes]
    values = _predict_grid(nodes, arrays, indices, centers, max_depth)
    points, targets, classes = None, None, state.classes
    if classes is not None and values.shape[-1] != len(classes):
        # A boosted classifier's tree predicts score updates, which are not comparable to labels.
        classes = y = None
    if X is not None:
        encoded = schema.encode_features(X, model)
        points = [
            convert_to_floats(schema.columns[schema.sources[index]], encoded[index])
            for index in indices
        ]
        targets = None if y is None else _encode_targets(state, y)
    return plot_decision_regions(ax, axes, values, classes, points, targets)


def _predict_grid(
    nodes: _core.TreeNodes,
    arrays: dict[str, Array],
    features: list[int],
    centers: list[Floats],
    max_depth: int | None,
) -> Floats:
    """Predict at the bin `centers` of `features`, averaging other splits by training weight."""
    values = np.zeros((*map(len, centers), arrays["value"].shape[1]))
    stack = [(0, 0, 1.0, [np.arange(len(axis_centers)) for axis_centers in centers])]
    while stack:
        node, depth, weight, bins = stack.pop()
        left, feature = arrays["left"][node], arrays["feature"][node]
        if left < 0 or depth == max_depth:
            values[np.ix_(*bins)] += weight * arrays["value"][node]
        elif feature in features:
            axis = features.index(feature)
            goes_left = nodes.goes_left(node, centers[axis][bins[axis]])
            for child, mask in ((left, goes_left), (left + 1, ~goes_left)):
                if mask.any():
                    child_bins = bins.copy()
                    child_bins[axis] = bins[axis][mask]
                    stack.append((child, depth + 1, weight, child_bins))
        else:
            weights = weight * arrays["weight"][left : left + 2] / arrays["weight"][node]
            stack += [(left + side, depth + 1, weights[side], bins) for side in (0, 1)]
    return values


def _select_features(schema: Schema, split_features: Array, requested: Any) -> list[int]:
    """Resolve the `features` parameter to two feature indices. It may name a date part."""
    counts = schema.category_counts
    if requested is None:
        if len(counts) < 2:
            raise ValueError("plot_partition requires a model of at least two columns, not one")
        candidates = dict.fromkeys([*split_features[split_features >= 0].tolist(), 0, 1])
        return sorted(sorted(candidates, key=lambda index: (counts[index] or 0) > _MAX_TICKS)[:2])
    names = schema.expanded_names
    indices = [
        names.index(key)
        if key in names
        else int(schema.feature_offsets[schema.get_column_index(key)])
        for key in ([requested] if is_scalar(requested) else requested)
    ]
    if len(indices) != 2 or indices[0] == indices[1]:
        raise_invalid_parameter("features", requested, "two different columns")
    return indices


def _build_axis(
    state: FittedState, nodes: _core.TreeNodes, arrays: dict[str, Array], feature: int
) -> GridAxis:
    """Bin `feature` by category, or at the tree's thresholds within the training range."""
    schema = state.schema
    name, column = format_feature_name(schema, feature), schema.columns[schema.sources[feature]]
    if category_count := len(column.levels):
        codes = range(0, category_count, math.ceil(category_count / _MAX_TICKS))
        ticks = {float(code): format_value(column.levels[code]) for code in codes}
        return GridAxis(name, np.arange(-0.5, category_count, dtype=np.float64), ticks)
    thresholds = np.unique(arrays["threshold"][arrays["feature"] == feature])
    values = list(thresholds)
    if state.fingerprint is not None:
        range_keys = state.fingerprint.feature_ranges[feature, :2].tolist()
        values += [nodes.decode_key(feature, key) for key in range_keys]
    values = [value for value in values if np.isfinite(value)] or [0.0]
    low, high = min(values), max(values)
    margin = max((high - low) * _MARGIN_FRACTION or 0.5, abs(values[0]) * 1e-12)
    if len(thresholds) <= _MAX_THRESHOLDS:
        edges = np.array([low - margin, *thresholds[np.isfinite(thresholds)], high + margin])
    else:
        edges = np.linspace(low - margin, high + margin, _MAX_THRESHOLDS)
    if column.kind == "numeric":
        return GridAxis(name, edges, None)
    positions = np.linspace(low, high, 4).round().tolist()
    return GridAxis(
        name, edges, {tick: format_value(schema.decode(feature, tick)) for tick in positions}
    )


def _encode_targets(state: FittedState, y: Any) -> Array:
    if state.classes is None:
        return convert_regression_targets(y)
    labels, codes = encode_labels(y)
    return map_to_class_indices(state.classes, labels)[codes]
