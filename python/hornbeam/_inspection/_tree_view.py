"""One tree of a model as text, a table or a plot."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._estimators._base import BaseTreeModel
from .._model._state import FittedState
from .._utils._formatting import format_count, format_number, format_value
from .._utils._typing import Array
from .._utils._validation import check_optional_integer, is_integer, raise_invalid_parameter
from ._model_input import get_fitted_state
from ._outputs import get_output_labels
from ._result import ColumnDict, TabularResult
from ._split_formatting import (
    create_threshold_formatter,
    format_category_conditions,
    format_feature_name,
)
from ._tree_summary import TreeSummary
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DISPLAY_DEPTH = 3
# Deeper nodes show their depth as a number, so that the text is linear in the number of nodes.
_MAX_INDENT_DEPTH = 40


class NodeDescription(NamedTuple):
    """One node of a tree. See `TreeView.iterate_nodes`."""

    node: int
    parent: int | None
    depth: int
    condition: str
    split: str | None
    left_codes: Array | None = None


class TreeView(TabularResult):
    """One tree of a model, returned by `view_tree`. Node indices are those of `apply`.

    Attributes
    ----------
    index : int
        The index of the tree in the model.
    classes : ndarray or None
        The model's classes, or `None` if the tree predicts numbers, as in boosting.
    arrays : dict of str to ndarray
        By node: "left" (-1 for a leaf; the right child is `left + 1`), "feature", "threshold",
        "missing_left", "value", "rows", "weight" and "impurity".

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> hb.view_tree(model).arrays["left"].tolist()
    [1, -1, -1]
    """

    def __init__(self, model: BaseTreeModel, state: FittedState, index: int) -> None:
        # The trees of boosted and multi-output classifiers are regression trees.
        is_classification = state.ensemble.select_tree(index).n_classes is not None
        self.index, self.classes = index, state.classes if is_classification else None
        self._model, self._state, self._nodes = model, state, _core.TreeNodes(state.ensemble, index)
        self.arrays = self._nodes.to_arrays()

    @property
    def title(self) -> str:
        """The tree's index and number of leaves."""
        n_leaves = (len(self.arrays["left"]) + 1) // 2
        return f"Tree {self.index}, with {n_leaves:,} {'leaf' if n_leaves == 1 else 'leaves'}"

    def iterate_nodes(self, max_depth: int | None = None) -> Iterator[NodeDescription]:
        """Iterate over the nodes in preorder.

        Parameters
        ----------
        max_depth : int, optional
            The maximum depth to visit. The root has depth 0.

        Yields
        ------
        named tuple
            `node`, `parent`, `depth`, the `condition` that leads to the node from its parent, its
            `split` (the condition for its left child, or `None` for a leaf), and for a categorical
            split the `left_codes` of the categories that go left.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> [node.condition for node in hb.view_tree(model).iterate_nodes()]
        ['all', 'age ≤ 22.5', 'age > 22.5']
        """
        check_optional_integer("max_depth", max_depth, 0)
        schema, fingerprint = self._state.schema, self._state.fingerprint
        get_left, get_feature, get_threshold = (
            self.arrays[name].item for name in ("left", "feature", "threshold")
        )
        get_formatter = cache(partial(create_threshold_formatter, schema))
        missing_counts = np.zeros(0) if fingerprint is None else fingerprint.feature_ranges[:, 2]
        features_with_missing = set(np.flatnonzero(missing_counts).tolist())
        # The last item maps each categorical feature split above to the codes that reach the node.
        stack: list[tuple[int, int | None, int, str, dict[int, Array]]] = [(0, None, 0, "all", {})]
        while stack:
            node, parent, depth, condition, node_codes = stack.pop()
            if (left := get_left(node)) < 0:
                yield NodeDescription(node, parent, depth, condition, None)
                continue
            feature, left_codes, right_codes = get_feature(node), node_codes, node_codes
            if (count := schema.category_counts[feature]) is None:
                threshold = self._nodes.get_integer_threshold(node) or get_threshold(node)
                conditions = get_formatter(feature)(threshold)
            else:
                codes = node_codes[feature] if feature in node_codes else np.arange(float(count))
                goes_left = self._nodes.goes_left(node, codes)
                left_codes = node_codes | {feature: codes[goes_left]}
                right_codes = node_codes | {feature: codes[~goes_left]}
                conditions = format_category_conditions(
                    schema, feature, left_codes[feature], right_codes[feature]
                )
            if feature in features_with_missing:
                conditions = self._add_missing_direction(node, conditions)
            yield NodeDescription(
                node, parent, depth, condition, conditions[0], left_codes.get(feature)
            )
            if depth != max_depth:
                stack.append((left + 1, node, depth + 1, conditions[1], right_codes))
                stack.append((left, node, depth + 1, conditions[0], left_codes))

    def format_prediction(self, node: int) -> str:
        """Format the prediction of one node.

        Parameters
        ----------
        node : int
            The index of the node.

        Returns
        -------
        str
            The predicted value, or the predicted class and its probability.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.view_tree(model).format_prediction(1)
        '9'
        """
        return next(self._format_predictions([node]))

    def to_text(self, max_depth: int | None = None) -> str:
        """Format the tree with one line for each node, indented by depth.

        Parameters
        ----------
        max_depth : int, optional
            The maximum depth to include. The default is the whole tree.

        Returns
        -------
        str
            Each node's condition, prediction and number of rows.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> print(hb.view_tree(model).to_text())
        all → 5, 4 rows
        │  age ≤ 22.5 → 9, 2 rows
        │  age > 22.5 → 1, 2 rows
        """
        descriptions = list(self.iterate_nodes(max_depth))
        nodes = np.array([description.node for description in descriptions])
        sizes = map(cache(partial(format_count, noun="row")), self.arrays["rows"][nodes].tolist())
        lines, format_indent = [], cache(_format_indent)
        predictions = self._format_predictions(nodes)
        for description, prediction, size in zip(descriptions, predictions, sizes, strict=True):
            _, _, depth, condition, split, _ = description
            suffix = " …" if depth == max_depth and split is not None else ""
            lines.append(f"{format_indent(depth)}{condition} → {prediction}, {size}{suffix}")
        return "\n".join(lines)

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each node.

        Returns
        -------
        dict of str to array-like
            "node", "depth", "feature", "split" (the condition for the left child, with at most 8
            categories), "left_levels" (all its categories), "left", "right", "missing" (the child
            for missing values), "rows", "weight", "impurity" and "value". A classification tree
            also has "probability". For multiple outputs, one column for each replaces "value".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.view_tree(model).to_dict()["split"]
        ['age ≤ 22.5', None, None]
        """
        descriptions, arrays = sorted(self.iterate_nodes()), self.arrays
        left, values, is_leaf = arrays["left"], arrays["value"], arrays["left"] < 0
        predictions = {"value": values[:, 0]}
        if self._state.n_outputs > 1:
            labels = np.asarray(get_output_labels(self._state)).tolist()
            predictions = dict(zip(labels, values.T, strict=True))
        elif self.classes is not None:
            predictions = {
                "value": self.classes[values.argmax(axis=1)],
                "probability": values.max(axis=1),
            }
        features = set(arrays["feature"][~is_leaf])
        names = {feature: format_feature_name(self._state.schema, feature) for feature in features}
        missing_sides = np.where(arrays["missing_left"], "left", "right")
        return {
            "node": np.arange(len(left)),
            "depth": [description.depth for description in descriptions],
            "feature": list(map(names.get, arrays["feature"])),
            "split": [description.split for description in descriptions],
            "left_levels": list(map(self._get_left_categories, descriptions)),
            "left": left,
            "right": np.where(is_leaf, -1, left + 1),
            "missing": np.where(is_leaf, np.array(None), missing_sides),
            **{name: arrays[name] for name in ("rows", "weight", "impurity")},
            **predictions,
        }

    def summary(self) -> TreeSummary:
        """Summarize the tree in the style of R's `summary.rpart`. Requires one output.

        Returns
        -------
        TreeSummary
            The pruning path, importances, nodes, and competing and surrogate splits.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.view_tree(model).summary().importance["importance"]
        array([100.])
        """
        state, index = self._state, self.index
        if self.classes is None and state.classes is not None and state.n_outputs == 1:
            # A boosted classifier's tree is summarized as a regression tree.
            state = replace(state, classes=None, ensemble=state.ensemble.select_tree(index))
            index = 0
        return TreeSummary(state, index, self.arrays, self.to_dict(), self.title)

    def plot(self, ax: Axes | None = None, max_depth: int | None = 3) -> Axes:
        """Plot the tree from left to right, with nodes colored by their prediction.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_depth : int or None, default=3
            The maximum depth to plot. Nodes whose children are omitted have a dashed border.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> ax = hb.view_tree(model).plot()
        """
        from .._plot._tree import NodeBox, plot_tree

        boxes = []
        for node, parent, depth, condition, split, _ in self.iterate_nodes(max_depth):
            size = format_count(self.arrays["rows"][node], "row")
            prediction = f"{self.format_prediction(node)} · {size}"
            is_truncated = split is not None and depth == max_depth
            boxes.append(NodeBox(node, parent, depth, condition, prediction, is_truncated))
        values = self.arrays["value"][[box.node for box in boxes]]
        return plot_tree(ax, boxes, values, is_classification=self.classes is not None)

    def plot_partition(
        self,
        X: Any = None,
        y: Any = None,
        *,
        features: Any = None,
        max_depth: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the tree's decision regions in the plane of two columns.

        Splits on other columns are averaged by their training weights.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), optional
            Rows to plot as points. At most 2,000 are shown.
        y : array-like of shape (n_rows,), optional
            Targets that determine the colors of the points.
        features : list of two str or int, optional
            The two columns or date parts. The default is the first two that the tree splits on,
            preferring those with at most 30 categories.
        max_depth : int, optional
            The depth at which to truncate the tree.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.view_tree(model).plot_partition(X, y, features=[2, 3])
        """
        from ._tree_partition import plot_tree_partition

        return plot_tree_partition(
            ax, self._model, self._state, self._nodes, features, max_depth, X, y
        )

    def __repr__(self) -> str:
        return f"{self.title}\n{self.to_text(_MAX_DISPLAY_DEPTH)}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _get_left_categories(self, description: NodeDescription) -> list[str] | None:
        if description.left_codes is None:
            return None
        schema, feature = self._state.schema, self.arrays["feature"][description.node]
        categories = schema.columns[schema.sources[feature]].levels
        return [str(categories[code]) for code in description.left_codes.astype(int).tolist()]

    def _format_predictions(self, nodes: Array | list[int]) -> Iterator[str]:
        values = self.arrays["value"][nodes]
        if self.classes is not None:
            labels, probabilities = self.classes[values.argmax(axis=1)], values.max(axis=1).tolist()
            pairs = zip(labels, probabilities, strict=True)
            return (f"{format_value(label)} ({probability:.0%})" for label, probability in pairs)
        outputs = (map(format_number, output) for output in values.T.tolist())
        return map(", ".join, zip(*outputs, strict=True))

    def _add_missing_direction(self, node: int, conditions: tuple[str, str]) -> tuple[str, str]:
        """Append "or missing" to the condition of the child that receives missing values."""
        left, right = conditions
        if left.endswith(" missing"):
            return conditions
        if self.arrays["missing_left"][node]:
            return f"{left} or missing", right
        return left, f"{right} or missing"


def _format_indent(depth: int) -> str:
    indent = "│  " * min(depth, _MAX_INDENT_DEPTH)
    return f"{indent}[{depth}] " if depth > _MAX_INDENT_DEPTH else indent


@accept_wrappers()
def view_tree(model: Any, index: int = 0) -> TreeView:
    """Select one tree of a model to print, tabulate, summarize or plot.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    index : int, default=0
        The index of the tree. A negative index counts from the end.

    Returns
    -------
    TreeView
        The tree, with splits expressed in the table's column names, categories and dates.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> hb.view_tree(model)
    Tree 0, with 2 leaves
    all → 5, 4 rows
    │  age ≤ 22.5 → 9, 2 rows
    │  age > 22.5 → 1, 2 rows
    """
    state = get_fitted_state(model, "view_tree")
    n_trees = state.ensemble.n_trees
    if not (is_integer(index) and -n_trees <= index < n_trees):
        raise_invalid_parameter("index", index, f"an integer from {-n_trees} to {n_trees - 1}")
    return TreeView(model, state, int(index) % n_trees)
